"""Sieved guards against Python's own evaluation of them."""

import random
from itertools import pairwise

import pytest

import mdpdsl

DOMAINS = {"a": range(-2, 2), "b": range(3), "c": range(5, 8)}
HEAD = "discount 0.5\nvar a : -2..1\nvar b : 0..2\nvar c : 5..7\nvar f : bool\naction idle { }\n"


def condition(rng, depth):
    if depth and rng.random() < 0.7:
        p, q, r = (f"({condition(rng, depth - 1)})" for _ in range(3))
        shapes = [f"{p} and {q} and {r}", f"{p} and {q}", f"{p} or {q}", f"not {p}"]
        return rng.choice([*shapes, f"{p} if {q} else {r}"])
    name = rng.choice(list(DOMAINS))
    value, sign = rng.choice(DOMAINS[name]), rng.choice(["==", "!=", "<", "<=", ">", ">="])
    plain = [f"{name} {sign} {value}", f"{value} {sign} {name}", f"{name} {sign} {value + 0.5}"]
    return rng.choice([*plain, *plain, "f", f"a {sign} b", f"a + b {sign} 1"])


@pytest.mark.parametrize("seed", range(6))
def test_exactly_the_actions_whose_guards_hold_are_available(seed):
    rng = random.Random(seed)
    guards = [condition(rng, 2) for _ in range(70 if seed else 3)]
    lines = [
        f"action g{k} when {guard} {{ }}"
        if k % 3
        else f"action g{k}(n : {{1, 2}}) when ({guard}) and n == 2 {{ }}"
        for k, guard in enumerate(guards)
    ]
    model = mdpdsl.loads(HEAD + "\n".join(lines))
    for state, (first, last) in zip(model.states, pairwise(model.first_pair), strict=True):
        found = [model.actions[action].name for action in model.pair_action[first + 1 : last]]
        assert found == [f"g{k}" for k, guard in enumerate(guards) if eval(guard, {}, state)]


def test_a_guard_that_faults_before_it_fails_is_not_sieved_away():
    guards = ["b == 1", "b == 2", "c == 5", "1 / b > 0 and b == 1"]
    with pytest.raises(mdpdsl.ModelError, match="zero"):
        mdpdsl.loads(HEAD + "".join(f"action g{k} when {g} {{ }}\n" for k, g in enumerate(guards)))


@pytest.mark.parametrize("seed", range(3))
def test_exactly_the_options_whose_conditions_hold_are_available(seed):
    """Thirty actions have more options than one sieve holds."""
    rng = random.Random(seed)
    actions = [[condition(rng, 1) for _ in range(4)] for _ in range(30)]
    lines = [
        f"action g{k}(n : [i for i in 0..2 if (({p}) if i == 0 else ({q}) if i == 1 else ({r}))]) "
        f"when {guard} {{ reward n + a + b }}"
        for k, (p, q, r, guard) in enumerate(actions)
    ]
    model = mdpdsl.loads(HEAD + "\n".join(lines))
    for state, (first, last) in zip(model.states, pairwise(model.first_pair), strict=True):
        expected = [
            (f"g{k}({n})", n + state["a"] + state["b"])
            for k, (*options, guard) in enumerate(actions)
            for n, option in enumerate(options)
            if eval(f"({option}) and ({guard})", {}, state)
        ]
        names = [str(model.actions[action]) for action in model.pair_action[first + 1 : last]]
        assert list(zip(names, model.rewards[first + 1 : last], strict=True)) == expected
