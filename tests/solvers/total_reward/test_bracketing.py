"""The search finds a bracket around nearly right values, and whatever it returns is true."""

from math import inf

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from mdpdsl.model.objective import Objective
from mdpdsl.solvers.bellman import bellman_residuals
from mdpdsl.solvers.total_reward.bracketing import bracket_errors, bracket_values
from mdpdsl.solvers.total_reward.policy_iteration import PolicyIteration
from tests.solvers.certificates.rational import by_node, problem_of, true_error
from tests.solvers.exact import optimum, tables

MODELS = st.one_of(
    tables(st.builds(Objective, discount=st.sampled_from([0.5, 0.99])), (-1, 1, 2)),
    tables(st.just(Objective()), (-1, -2, -3)),
)


def of_errors(solver, values, negligible):
    greedy = bellman_residuals(solver.problem, values).pairs
    return bracket_errors(solver, values, greedy, negligible)


@pytest.mark.parametrize(
    ("search", "wrongness", "widest"),
    [(bracket_values, 1e-12, 1e-8), (of_errors, 1e-8, 1e-11), (of_errors, 1.0, 1e-9)],
)
@given(table=MODELS, seed=st.integers(0, 100))
def test_the_bound_is_true_and_narrow(search, wrongness, widest, table, seed):
    problem = problem_of(table)
    best = optimum(table)
    assume(problem.pair_count and -inf not in best and any(best))
    errors = wrongness * np.random.default_rng(seed).uniform(-1, 1, problem.node_count)
    values = by_node(*best) + errors * problem.nonterminal
    solver = PolicyIteration.of(problem, values, has_improper_policies=problem.discount == 1)
    with np.errstate(all="ignore"):
        answer = search(solver, values, 1e-15)
    assert true_error(table, answer) <= answer.bound < widest
