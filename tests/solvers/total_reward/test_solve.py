"""Every method's value, bound and policy against all policies in exact arithmetic."""

from fractions import Fraction
from math import inf
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mdpdsl
from mdpdsl import ModelError, solve
from mdpdsl.model.objective import Objective
from mdpdsl.solvers.problem import Problem
from mdpdsl.solvers.total_reward import solve as total_reward
from tests.solvers.exact import optimum, policy_values, tables


def objectives(**fields):
    quantities = st.sampled_from(["reward", "cost"])
    return st.builds(Objective, minimize=st.booleans(), quantity=quantities, **fields)


DISCOUNTS = st.sampled_from([0.0, 0.5, 0.9, 0.99, 0.99999, 1 - 1e-7])
FAMILIES = {
    "discounted": tables(objectives(discount=DISCOUNTS)),
    "scaled": tables(
        objectives(discount=st.just(0.9)), rewards=(0, 1e-9, 2e-9, -1e-9, 1e12, -1e12)
    ),
    "total": tables(objectives()),
    "losses": tables(st.just(Objective()), rewards=(0, 0, -1, -2)),
    "mixed": tables(st.just(Objective()), rewards=(-1, -2, -3, 0, 1)),
    "probability": tables(objectives(criterion=st.just("probability"))),
    "until": tables(objectives(criterion=st.just("until"), miss_is_infinite=st.booleans())),
}


def distance(found, exact):
    return (
        0
        if found == exact
        else inf
        if inf in (abs(found), abs(exact))
        else abs(Fraction(found) - exact)
    )


def check_against_all_policies(table, staged, method):
    model, best = table.model(staged), optimum(table)
    if isinstance(best, str):
        with pytest.raises(ModelError) as caught:
            solve(model, method=method)
        assert caught.value.diagnostics[0].code == best
        return
    solution = solve(model, method=method)
    assert solution.certified
    achieved, _ = policy_values(table, solution.policy.actions())
    for exact, value, own in zip(best, solution.values, achieved, strict=True):
        assert distance(value, exact) <= solution.error_bound
        assert distance(own, exact) <= solution.error_bound


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=70)
@given(
    data=st.data(),
    staged=st.booleans(),
    small=st.booleans(),
    method=st.sampled_from(["auto", "auto", "vi", "pi", "mpi", "lp"]),
)
def test_value_bound_and_policy(family, data, staged, small, method):
    with (
        patch.object(Problem, "is_small", small),
        patch.object(total_reward, "_MIN_NODES_TO_ORDER", 1500 if small else 1),
    ):
        check_against_all_policies(data.draw(FAMILIES[family]), staged, method)


def test_a_discount_near_1_counts_as_written_and_not_as_the_nearest_float():
    solution = mdpdsl.solve(mdpdsl.loads("discount 0.999999\naction go { reward 1 }"))
    assert abs(solution.start_value - 10**6) <= solution.error_bound <= 1e-6
