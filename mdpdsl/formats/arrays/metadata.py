"""What comes beside a user's arrays: the names, the start and the terminal states."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from mdpdsl.diagnostics import DataError, Limits, OptionError
from mdpdsl.formats.arrays.duplicate_rows import gather_stages
from mdpdsl.formats.arrays.matrices import Block, numeric, sum_tolerance
from mdpdsl.model.arrays import Flags, Floats, Integers, offsets
from mdpdsl.model.from_outcomes import default_start
from mdpdsl.model.model import Model
from mdpdsl.model.objective import Objective
from mdpdsl.model.states import StateSpace
from mdpdsl.model.variables import Action, Value, spell
from mdpdsl.system.cores import usable_cores
from mdpdsl.system.threads import ahead, worthwhile


class Given(NamedTuple):
    """The keywords of `from_arrays` that are about particular states and actions, unchecked."""

    state_names: Sequence[Value] | None
    action_names: Sequence[Value] | None
    start: Any
    terminal: Any


@dataclass(frozen=True)
class Metadata:
    """All of a model but its transitions and rewards."""

    name: str
    objective: Objective
    states: StateSpace
    actions: tuple[Action, ...]
    start: Floats
    terminal: Flags
    limits: Limits

    @classmethod
    def of(
        cls, name: str, objective: Objective, shape: tuple[int, int], given: Given, limits: Limits
    ) -> "Metadata":
        """Check what the user gave, for a model of (states, actions)."""
        state_count, action_count = shape
        limits.require("max_states", state_count, "P has {count} states")
        states = StateSpace.named(_names("state", given.state_names, state_count))
        action_names = _names("action", given.action_names, action_count)
        actions = tuple(Action(spell(each)) for each in action_names)
        terminal = _terminal(states, given.terminal)
        if objective.is_average and terminal.any():
            message = "a model with terminal states has no long-run average"
            raise OptionError.of("bad-option", message)
        start = start_distribution(states, given.start, terminal)
        return cls(name, objective, states, actions, start, terminal, limits)

    @property
    def unavailable(self) -> float:
        """The reward, or cost, that marks an unavailable action."""
        return -self.objective.sign * np.inf

    def describe(self, state: int, action: int) -> str:
        return f"action {self.actions[action]} in state {self.states.label(state)}"

    def build(
        self, blocks: Sequence[Block], states: Integers, actions: Integers, payoffs: Floats
    ) -> Model:
        """The model with these pairs, which are sorted by state and then by action."""
        threads = worthwhile(len(usable_cores()), len(states))
        finish_rewards = ahead(partial(self._rewards, payoffs), threads)
        counts = np.bincount(states, minlength=len(self.states))
        stuck = (counts == 0) & ~self.terminal
        if stuck.any():
            raise DataError.of(
                "bad-data",
                f"state {self.states.label(int(stuck.argmax()))} has no available action",
                hint="give it one, or list it in `terminal=`",
            )

        def describe(pair: int) -> str:
            return self.describe(states[pair], actions[pair])

        first_pair = offsets(counts)
        pair_action = actions.astype(np.int32)
        rewards = finish_rewards()
        if rewards is None:
            pair = int(np.isfinite(payoffs).argmin())
            message = f"the {self.objective.quantity} of {describe(pair)} is {payoffs[pair]}"
            hint = f"{self.unavailable} marks an unavailable action"
            raise DataError.of("bad-data", message, hint=hint)
        return Model(
            name=self.name,
            objective=self.objective,
            states=self.states,
            actions=self.actions,
            first_pair=first_pair,
            pair_action=pair_action,
            stages=gather_stages(blocks, len(states), describe, self.limits),
            rewards=rewards,
            start=self.start,
            terminal=self.terminal,
            target=np.zeros(len(self.states), np.bool_),
            final_rewards=np.zeros(len(self.states)),
        )

    def _rewards(self, payoffs: Floats) -> Floats | None:
        """A signed copy, with no negative zeros. None if a payoff is not finite."""
        from_zero = np.subtract if self.objective.minimize else np.add
        return from_zero(0.0, payoffs, dtype=np.float64) if np.isfinite(payoffs).all() else None


def _names(kind: str, given: Sequence[Value] | None, count: int) -> Sequence[Value]:
    if given is None:
        return range(count)
    plain = (each.item() if isinstance(each, np.generic) else each for each in given)
    names = [each if type(each) is int else normalize("NFC", spell(each)) for each in plain]
    if len(names) != count:
        raise DataError.of("bad-data", f"there are {count:,} {kind}s but {len(names):,} names")
    repeated, times = Counter(map(str, names)).most_common(1)[0]
    if times > 1:
        raise DataError.of("bad-data", f"{times} {kind}s are called `{repeated}`")
    return names


def _place(states: StateSpace, state: Any) -> int:
    """A state given by its name or, failing that, by its number."""
    is_number = isinstance(state, int | np.integer) and 0 <= state < len(states)
    if is_number and states.variables[0].code(state) is None:
        return int(state)
    return states.index(state)


def _terminal(states: StateSpace, given: Any) -> Flags:
    """From a list or set of states, or from a mask."""
    terminal = np.zeros(len(states), np.bool_)
    if given is None:
        return terminal
    listed = np.atleast_1d(sorted(given, key=str) if isinstance(given, set | frozenset) else given)
    if listed.dtype.kind == "b" and listed.shape == terminal.shape:
        return listed.copy()
    if listed.dtype.kind == "b" or len(np.unique(listed)) != len(listed):
        message = f"terminal must be a list of distinct states, or {len(states):,} booleans"
        raise DataError.of("bad-data", message)
    terminal[[_place(states, state) for state in listed.tolist()]] = True
    return terminal


def start_distribution(states: StateSpace, given: Any, terminal: Flags) -> Floats:
    """From a state, a mapping or a vector; from None, uniform over the non-terminal states."""
    if given is None:
        return default_start(terminal)
    if not isinstance(given, Mapping) and np.ndim(given) == 0:
        given = {np.asarray(given).item(): 1.0}
    if isinstance(given, Mapping):
        weights = numeric("start", list(given.values()))
        start = np.zeros(len(states))
        np.add.at(start, [_place(states, state) for state in given], weights)
    else:
        weights = numeric("start", given)
        start = weights.astype(np.float64)
    if start.shape != (len(states),):
        message = f"start must be a state or {len(states):,} probabilities, not {start.shape}"
        raise DataError.of("bad-data", message)
    if not (start >= 0).all():
        state = int(np.argmin(start >= 0))
        message = f"state {states.label(state)} starts with probability {start[state]:.12g}"
        raise DataError.of("bad-probability", message)
    if abs(start.sum() - 1) > sum_tolerance(weights.dtype):
        raise DataError.of("sum-not-one", f"the start sums to {start.sum():.12g}, not 1")
    return start / float(start.sum())
