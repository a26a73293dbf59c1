"""Sweeps of one policy, against the same sweeps in SciPy."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import workloads
from benchmarks.contestants import our_model
from mdpdsl.jit.lockstep import all_finish, claim, finish, no_claims
from mdpdsl.model.transitions.stage import Stage
from mdpdsl.solvers.bellman import backup
from mdpdsl.solvers.problem import Problem
from mdpdsl.solvers.total_reward.sweeping.policy_backup import PolicyBackup
from mdpdsl.system import threads


def ragged_stage(random, height, width, spare_columns):
    lengths = random.integers(1, 4, height)
    lengths[::26] = width  # Rows with tails.
    first_entry = np.append(0, np.cumsum(lengths)).astype(np.int32)
    columns = np.concatenate([random.choice(width, each, replace=False) for each in lengths])
    weights = np.concatenate([random.dirichlet(np.ones(each)) for each in lengths])
    return Stage(first_entry, columns.astype(np.int32), weights, width + spare_columns)


def ragged_model(states, later_heights, can_end):
    random = np.random.default_rng(states)
    heights = [3 * states, *later_heights]
    stages = [
        ragged_stage(random, *shape, 0) for shape in zip(heights, later_heights, strict=False)
    ]
    stages.append(ragged_stage(random, heights[-1], states + can_end, not can_end))
    model = our_model(workloads.garnet(states, 0.9, actions=3, branching=1))
    return replace(model, stages=tuple(stages))


@pytest.mark.parametrize("can_end", [False, True])
@pytest.mark.parametrize(("states", "later_heights"), [(7, []), (40, []), (21, [13, 5, 30])])
def test_sweeps_agree_with_scipy_on_any_number_of_threads(
    monkeypatch, states, later_heights, can_end
):
    monkeypatch.setattr(threads, "_WORK_PER_THREAD", 10)
    model = ragged_model(states, later_heights, can_end)
    matrix = model.transitions.to_scipy()[:, :states]
    results = []
    for count in (1, 3):
        problem = Problem.of(model, count)
        policy = PolicyBackup(problem)
        assert len(policy._rows.first_tail_cell) or states != 40
        for seed in range(3):  # Each policy's rows overwrite the last one's.
            values = np.zeros(problem.node_count)
            values[:states] = 100 + 5 * np.random.default_rng(seed).random(states)
            step = backup(problem, values)
            policy.start(values, step)
            spans = policy.apply(5)

            pairs = step.pairs[:states]
            expected = step.values[:states]
            for span in spans:
                before, expected = expected, model.rewards[pairs] + 0.9 * matrix[pairs] @ expected
                changes = np.append(expected - before, [0.0] * problem.can_terminate)
                assert span == pytest.approx(np.ptp(changes), abs=1e-4)
            assert policy.values()[:states] == pytest.approx(expected, abs=1e-4)
        results.append(policy.values())
    assert (results[0] == results[1]).all()


def test_sweeps_stop_where_rounding_hides_the_changes():
    problem = Problem.of(our_model(workloads.garnet(200, 0.99)))
    policy = PolicyBackup(problem)
    policy.start(problem.terminal_values, backup(problem, problem.terminal_values))
    spans = policy.apply(100, enough=1e-30)
    assert len(spans) < 30
    assert spans[-1] < 1e-5


def test_a_thread_stops_waiting_for_a_part_that_another_does_not_finish():
    (claims,) = no_claims(1, 2)
    assert [claim(claims, 0), claim(claims, 1), claim(claims, 1)] == [True, True, False]
    finish(claims, 0)
    assert not all_finish(claims, -999_990)
    finish(claims, 1)
    assert all_finish(claims, 0)
