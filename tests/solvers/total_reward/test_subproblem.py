"""Solving a region of a problem with the rest held fixed."""

import numpy as np
import pytest

from benchmarks import workloads
from benchmarks.contestants import our_model
from mdpdsl import solve
from mdpdsl.solvers.bellman import backup
from mdpdsl.solvers.problem import Problem
from mdpdsl.solvers.total_reward.policy_iteration import solve_region
from mdpdsl.solvers.total_reward.subproblem import Subproblem


def spike(problem, node):
    return np.where(np.arange(problem.node_count) == node, 1.0, 0.0)


@pytest.mark.parametrize("level", [0.0, -30.0])
def test_a_region_recovers_optimal_values_from_its_border(level):
    model = our_model(workloads.band(10_000, 0.9))
    problem = Problem.of(model)
    optimal = np.append(solve(model, tol=1e-10).values + level, 0.0)
    best_pairs = backup(problem, optimal).pairs
    values, pairs = optimal.copy(), best_pairs.copy()
    values[4900:5100] -= 7
    pairs[4900:5100] = problem.first_pair[4900:5100]

    region = Subproblem.around(problem, spike(problem, 5000), values, 0.2, gain=-0.1 * level)
    solve_region(region, values, pairs, 1e-12)
    assert region.problem.node_count < 1100
    assert values == pytest.approx(optimal, abs=1e-9)
    assert (pairs == best_pairs).all()


def test_a_random_graph_has_no_region_worth_solving():
    problem = Problem.of(our_model(workloads.garnet(10_000, 0.9, actions=2, branching=2)))
    assert Subproblem.around(problem, spike(problem, 5), problem.terminal_values, 0.2) is None
