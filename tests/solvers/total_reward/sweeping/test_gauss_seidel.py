"""The sliding window, whose ring and threads must not show in its results."""

import numpy as np
import pytest

from benchmarks import workloads
from benchmarks.contestants import our_model
from mdpdsl.model.objective import Objective
from mdpdsl.solvers.bellman import backup
from mdpdsl.solvers.problem import Problem
from mdpdsl.solvers.total_reward.sweeping import gauss_seidel_kernels
from mdpdsl.solvers.total_reward.sweeping.gauss_seidel import SweepSchedule
from mdpdsl.system import threads
from tests.solvers.exact import in_three_stages
from tests.solvers.shapes import build, garnet, grid


def rooms(count=3000):
    """A row of components of many sizes, each with one-way doors to the next."""
    random = np.random.default_rng(0)
    first = np.maximum.accumulate(np.where(random.random(count) < 0.02, np.arange(count), 0))
    steps = np.arange(count)[:, None, None] + random.integers(-2, 3, (count, 2, 3))
    successors = np.clip(steps, first[:, None, None], count - 1)
    return build(successors, 1 / 3, -random.random((count, 2)), Objective(discount=0.99))


SHAPES = {
    "drift": lambda: grid(40, 0.999),
    "renumbered": lambda: grid(40, 0.999, stops=[820], seed=1),
    "stages": lambda: in_three_stages(grid(30, 0.99)),
    "band": lambda: garnet(1500, 3, 3, 0.99, band=5),
    "shallow": lambda: garnet(1500, 3, 3, 0.9, stops=[0]),
    "rooms": rooms,
}


def swept(model, thread_count=1, passes=1):
    problem = Problem.of(model, thread_count)
    values = np.where(problem.nonterminal, -1 / (1 - problem.discount), problem.terminal_values)
    schedule = SweepSchedule.of(problem, values)
    for _ in range(passes):
        schedule.sweep(problem, values, np.zeros(problem.node_count), schedule.width)
    return problem, values


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("stretch", "thread_count"), [(7, 1), (300, 1), (300, 2)])
def test_a_ring_that_turns_gives_what_a_whole_copy_does(monkeypatch, shape, stretch, thread_count):
    model = SHAPES[shape]()
    _, whole = swept(model)
    monkeypatch.setattr(gauss_seidel_kernels, "_ENTRIES_PER_CHUNK", stretch)
    monkeypatch.setattr(threads, "_WORK_PER_THREAD", 100)
    assert np.array_equal(swept(model, thread_count)[1], whole)


@pytest.mark.parametrize("shape", SHAPES)
def test_sweeps_from_below_stay_below(shape):
    problem, values = swept(SHAPES[shape]())
    assert backup(problem, values).min_change >= -1e-12


@pytest.mark.parametrize("slip", [0.1, 0.25])
def test_two_passes_solve_a_grid_however_weak_its_drift(slip):
    problem, values = swept(grid(120, 0.999, slip=slip), passes=2)
    assert backup(problem, values).max_change <= 1e-9


def test_a_window_that_nearly_settles_does_not_narrow():
    model = our_model(workloads.grid(40, 0.999, dimensions=3, centred=True))
    problem = Problem.of(model)
    values = np.where(problem.nonterminal, -1000.0, 0.0)
    schedule = SweepSchedule.of(problem, backup(problem, values).values)
    schedule.sweep(problem, values, np.zeros(problem.node_count), schedule.width)
    assert backup(problem, values).max_change <= 1e-3
