"""One pass in topological order gives values and a bracket, or hands over to policy iteration."""

import numpy as np
import pytest
from scipy.sparse import eye_array
from scipy.sparse.linalg import spsolve

from mdpdsl import solve
from mdpdsl.model.objective import Objective
from mdpdsl.solvers.total_reward import topological
from mdpdsl.system import threads
from tests.solvers.counting import counting
from tests.solvers.shapes import CHANCE, build

COUNT = 2000
PLACE = np.arange(COUNT)


def forwards(rewards, outcomes=1):
    """Acyclic. With whole rewards and one outcome, gains and losses often cancel exactly."""
    random = np.random.default_rng(0)
    steps = random.integers(1, 900, (COUNT, 2, outcomes))
    successors = np.minimum(PLACE[:, None, None] + steps, COUNT - 1)
    rewards = random.choice(rewards, (COUNT, 2))
    return build(successors, 1 / outcomes, rewards, Objective(), [COUNT - 1])


def rooms(leave):
    """A row of small components. The first action stays in the room, and is sometimes free."""
    random = np.random.default_rng(0)
    successors = (PLACE // 5 * 5)[:, None, None] + random.integers(0, 5, (COUNT, 3, 3))
    successors[:, 1:, 2] = np.minimum(successors[:, 1:, 2] + 100, COUNT - 1)
    chances = [(1 - leave) / 2, (1 - leave) / 2, leave]
    rewards = -random.random((COUNT, 3))
    rewards[PLACE % 50 < 5, 0] = 0.0
    return build(successors, chances, rewards, Objective("until"), targets=[COUNT - 1])


def retries(chance):
    """A sequence of steps that may each fail, and that is all tried again with this chance."""
    successors = np.stack([np.minimum(PLACE + 1, COUNT - 1), np.full(COUNT, COUNT - 1)], 1)[:, None]
    chances = np.broadcast_to([1 - 1e-5, 1e-5], successors.shape).copy()
    successors[-3], chances[-3] = (0, COUNT - 2), (chance, 1 - chance)
    return build(successors, chances, 0.0, CHANCE, [COUNT - 1], [COUNT - 2])


def assert_optimal(solution):
    """The values are those of the policy, by elimination, and no action improves on them."""
    model, values = solution.model, solution.values
    acting = model.acting_states
    pairs = model.find_pairs(acting, solution.policy.actions()[acting])
    rows = model.transitions.to_scipy()[pairs][:, : model.ended]
    constants = model.payoffs[pairs] + rows @ (model.final_payoffs * model.has_no_pairs)
    exact = spsolve((eye_array(len(acting)) - rows[:, acting]).tocsc(), constants)
    assert solution.certified
    assert np.abs(values[acting] - exact).max() <= solution.error_bound + 1e-13
    assert (model.payoffs + model.expect(values) <= values[model.pair_state] + 1e-10).all()


@pytest.mark.parametrize(
    "model", [forwards([-2, 1], 3), forwards([-1, -1, 0, 0, 1]), rooms(0.6), retries(0.1)]
)
def test_one_pass_is_enough(model):
    with counting() as counts:
        assert_optimal(solve(model))
    assert not counts


@pytest.mark.parametrize("model", [rooms(0.01), retries(0.999)])
def test_slow_cycles_are_left_to_policy_iteration(model):
    with counting() as counts:
        assert_optimal(solve(model))
    assert counts["passes"]


def test_threads_do_not_change_the_answer(monkeypatch):
    model = rooms(0.6)
    alone = solve(model, threads=1)
    monkeypatch.setattr(threads, "_WORK_PER_THREAD", 100)
    shared = solve(model, threads=3)
    assert np.array_equal(alone.values, shared.values)
    assert np.array_equal(alone.policy.actions(), shared.policy.actions())


def test_too_small_a_bonus_is_caught_by_the_check(monkeypatch):
    sweep = topological._sweep_components
    monkeypatch.setattr(sweep, "sized", lambda _: sweep.uncompiled)
    monkeypatch.setattr(topological, "_BONUS", -1.0)
    with counting() as counts:
        assert_optimal(solve(forwards([-1, 0, 0, 1])))
    assert counts["passes"]
