"""Each strategy of `auto`, on a model that needs it. Without the strategy, its limit is exceeded.

A strategy that no model needs should be deleted. Every solve here must also end certified.
"""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import block_diag

from benchmarks import workloads
from benchmarks.contestants import our_model
from mdpdsl import solve
from mdpdsl.model.objective import Objective
from mdpdsl.solvers.bellman import backup
from mdpdsl.solvers.problem import Problem
from tests.solvers.counting import work_to_solve
from tests.solvers.shapes import build, garnet, grid, lake


def workload(name, *arguments, **options):
    return our_model(getattr(workloads, name)(*arguments, **options))


def random_graph(count):
    """Each step stops with the same chance, and every state is a few steps from every other."""
    random = np.random.default_rng(0)
    successors = random.integers(2, count, (count, 3, 4))
    successors[..., 0] = random.random((count, 3)) < 0.5
    costs = random.random((count, 3))
    return build(successors, [0.1, 0.3, 0.3, 0.3], costs, Objective(minimize=True), [0, 1])


def protocol(count, discount=1.0):
    """A long sequence that seldom retries, and that may be cut short at any step."""
    place = np.arange(count)
    skip_or_retry = np.where(place % 100 == 99, place // 2, place + 2)
    successors = np.minimum(np.stack([place + 1, place + count, skip_or_retry], 1), count - 1)
    rewards = -np.random.default_rng(0).random((count, 1))
    return build(
        successors[:, None],
        [0.98, 0.001, 0.019],
        rewards,
        Objective(discount=discount),
        [count - 1],
    )


def islands(count, side):
    """Separate grids, each with a goal that is absorbing and not terminal."""
    one = workloads.grid(side, 0.999)
    arrays = replace(
        one,
        P=block_diag([one.P] * count, format="csr"),
        R=np.tile(one.R, count),
        states=np.repeat(np.arange(count * side * side), 4),
        actions=np.tile(one.actions, count),
    )
    return our_model(arrays)


def ladder(length):
    """The first action may slip upwards, and takes exponentially long to reach the top."""
    place = np.arange(length + 1)
    moves = np.stack([np.maximum(place - 1, 0), np.minimum(place + 1, length)], 1)
    chances = np.array([[0.9, 0.1], [0.45, 0.55]])
    return build(np.stack([moves, moves], 1), chances, -1.0, Objective(), [length])


def average(model):
    return replace(model, objective=Objective("average"))


# For each strategy: a model, and the most work of each kind that it may take.
STRATEGIES = {
    "modified policy iteration on a model that mixes quickly": (
        lambda: workload("garnet", 2000, 0.99),
        {"passes": 0},
    ),
    "few sweeps for a policy that is still changing": (
        lambda: workload("garnet", 2000, 0.99),
        {"policy_sweeps": 45},
    ),
    "Anderson's acceleration": (
        lambda: garnet(4000, 3, 4, 0.999, stops=[0, 1]),
        {"evaluations": 3},
    ),
    "one slow round is forgiven": (lambda: workload("aimless_grid", 60, 0.99), {"evaluations": 2}),
    "giving up at once where nothing mixes": (
        lambda: workload("grid", 60, 0.99),
        {"policy_sweeps": 8},
    ),
    "an early turn to policy iteration where there are many actions": (
        lambda: workload("inventory", 800, 0.99),
        {"policy_sweeps": 100, "backups": 6, "passes": 0},
    ),
    "solving the region where a threshold moves": (
        lambda: workload("forest", 70_000, 0.99),
        {"backups": 5},
    ),
    "plain sweeps on a broad graph": (lambda: random_graph(45_000), {"evaluations": 3}),
    "the sliding window": (lambda: grid(60, 1.0), {"evaluations": 0}),
    "an upper bound by scaling the values": (lambda: grid(60, 1.0), {"passes": 1}),
    "waiting for the window's tail": (lambda: grid(80, 1.0, slip=0.32), {"passes": 5}),
    "further passes while they cut the residual": (
        lambda: grid(80, 1.0, slip=0.32),
        {"evaluations": 0},
    ),
    "narrowing a window that achieves little": (
        lambda: ladder(800),
        {"rows": 100_000},
    ),
    "maximising in only some sweeps, and ignoring negligible changes": (
        lambda: grid(30, 0.99),
        {"rows": 66_000},
    ),
    "postorder on a nearly acyclic graph": (lambda: protocol(3000, 0.99999), {"evaluations": 0}),
    "the values and their bracket in one topological pass": (lambda: protocol(3000), {"passes": 0}),
    "a goal in each closed class": (lambda: islands(4, 30), {"evaluations": 0}),
    "the best state as a goal": (
        lambda: average(workload("aimless_grid", 80, 0.9)),
        {"evaluations": 12},
    ),
    "a first policy that heads for the goal, and an exact solve if a thin system fails": (
        lambda: ladder(5000),
        {"krylov_steps": 100},
    ),
    "sweeps between evaluations, and more of them in late rounds": (
        lambda: workload("band", 5000, 0.99999),
        {"evaluations": 24},
    ),
    "level values to start from, where the horizon is far longer than the way to the goal": (
        lambda: workload("band", 5000, 0.99999),
        {"evaluations": 22},
    ),
    "no sweeps once the switches dwindle": (lambda: workload("band", 5000, 0.999), {"passes": 4}),
    "nearly exact factors of a thin matrix": (
        lambda: workload("band", 5000, 0.999),
        {"krylov_steps": 10},
    ),
    "rough evaluations of a changing policy": (
        lambda: workload("tandem", 60, 0.99999),
        {"krylov_steps": 95},
    ),
    "cheap steps past the goal": (lambda: grid(40, 1.0, slip=0.4), {"evaluations": 9}),
    "sparser factors on a shallow graph": (
        lambda: garnet(4000, 3, 4, 0.999, stops=[0, 1]),
        {"factor_entries": 50_000},
    ),
    "fuller factors after a slow solve": (
        lambda: workload("grid", 150, 1, slip=0.99),
        {"krylov_steps": 250},
    ),
}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_work_that_a_strategy_saves(strategy):
    make, limits = STRATEGIES[strategy]
    counts = work_to_solve(make(), rows="rows" in limits)
    assert not {kind: counts[kind] for kind, limit in limits.items() if counts[kind] > limit}


def test_extrapolation_solves_a_slope_that_does_not_mix():
    place = np.arange(2000)
    model = build(place[:, None, None], 1.0, -0.01 * place[:, None], Objective(discount=0.999))
    assert work_to_solve(model)["passes"] == 0


def test_capping_certifies_a_lake_where_success_is_almost_sure():
    assert solve(lake(80, hole_share=0.07, seed=3)).certified


def test_a_backup_does_not_read_the_rows_that_pay_too_little():
    """Their probabilities are spoiled, so reading one would show."""
    rewards = np.where(np.arange(20) == 0, 10.0, 0.0)
    problem = Problem.of(build(np.zeros((1, 20, 1), int), 1.0, rewards, Objective(discount=0.5)))
    spoiled = replace(problem, probabilities=np.where(rewards > 0, 1.0, 1000.0))
    assert backup(spoiled, np.array([2.0, 0.0])).values[0] == 11
