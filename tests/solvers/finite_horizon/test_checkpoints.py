"""Large passes, forced on small models, against the pass that keeps every step."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mdpdsl
from mdpdsl.model.objective import Objective
from mdpdsl.model.step_table import StepTable
from mdpdsl.solvers.finite_horizon import checkpoints, replay, sliced_pass, solve
from mdpdsl.solvers.finite_horizon.backward_induction import backward_pass
from tests.solvers.exact import tables

QUEUE = """
param most = 150
param steps = 60
horizon steps
var stock : 0..most
start stock = 0
action order(n : 0..min(3, most - stock)) { stock' = stock + n; cost n; feature bought = n }
then { let d ~ binomial(2, 0.4); stock' = max(stock - d, 0); reward 3 * min(stock, d) }
final reward stock * stock / 40
"""


@pytest.fixture(autouse=True, scope="module")
def every_pass_is_large():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(solve, "_SMALL_PASS", 0)
        patch.setattr(checkpoints, "_ENTRIES_PER_BLOCK", 100)
        patch.setattr(checkpoints, "_CHECKPOINTS", 2)
        patch.setattr(replay, "_KEPT_CELLS", 0)
        patch.setattr(sliced_pass, "_MOST_PADDING", 100)
        yield


def whole(model, policy=None):
    found = backward_pass(model, policy)
    return model.objective.sign * found.values + 0.0, found.pairs


def random_model(seed, horizon, discount):
    generator = np.random.default_rng(seed)
    P = generator.random((3, 21, 21)) * (generator.random((3, 21, 21)) < 0.3) + np.eye(21) / 9
    P /= P.sum(axis=2, keepdims=True)
    return mdpdsl.from_arrays(P, generator.normal(size=(21, 3)), horizon=horizon, discount=discount)


objectives = st.builds(
    lambda kind, horizon, minimize: Objective(*kind, horizon, minimize),
    st.sampled_from(
        [("sum", 1.0), ("sum", 0.5), ("sum", 0.0), ("probability", 1.0), ("until", 1.0)]
    ),
    st.sampled_from([12, 13, 90]),
    st.booleans(),
)


@settings(deadline=None)
@given(tables(objectives), st.booleans())
def test_every_objective_gets_the_values_of_the_whole_pass(table, staged):
    model = table.model(staged)
    solution = mdpdsl.solve(model)
    assert solution.certified and isinstance(solution.step_values, StepTable)
    close = {"rtol": 0, "atol": solution.error_bound}
    np.testing.assert_allclose(np.asarray(solution.step_values), whole(model)[0], **close)
    np.testing.assert_allclose(whole(model, solution.policy)[0], whole(model)[0], **close)


@pytest.mark.parametrize("threads", [1, 2])
def test_rows_are_the_same_to_the_last_bit_in_any_order(threads, monkeypatch):
    monkeypatch.setattr(sliced_pass, "_WORK_PER_CELL", 1e4)
    model = mdpdsl.loads(QUEUE, params={"most": 400})
    assert model.has_unexplored_states
    values, pairs = whole(model)
    solution = mdpdsl.solve(model, threads=threads)
    for step in [*range(60), *np.random.default_rng(0).permutation(60)]:
        np.testing.assert_array_equal(solution.step_values[step], values[step])
        np.testing.assert_array_equal(solution.policy.pairs(step), pairs[step])
    assert len(solution.step_values._row_of_step.__self__._blocks) <= replay._FEWEST_BLOCKS


@pytest.mark.parametrize("discount", [1.0, 0.999, 0.5])
@pytest.mark.parametrize("seed", range(3))
def test_a_steady_change_is_carried_on_within_the_bound(seed, discount):
    model = random_model(seed, 3000, discount)
    assert checkpoints.checkpointed_pass(model, None, 1).last_step > 2500
    solution = mdpdsl.solve(model)
    values, pairs = whole(model)
    assert solution.certified
    assert np.abs(solution.step_values - values).max() <= solution.error_bound
    assert (solution.policy.rows == pairs).all()


def test_a_hundred_million_steps_match_the_closed_form():
    text = (
        "horizon 100000000\nvar x : 0..1\nstart x = 0\naction go { x' ~ bernoulli(0.25); reward x }"
    )
    solution = mdpdsl.solve(mdpdsl.loads(text))
    assert solution.certified
    assert abs(solution.value(x=0, step=7) - (10**8 - 8) / 4) <= solution.error_bound


def test_a_tiny_probability_that_still_grows_is_not_steady():
    text = """horizon 400\nmaximize probability of x == 30\nvar x : 0..30\nstart x = 0
        action go { let up ~ binomial(1, 0.001); x' = x + up }"""
    model = mdpdsl.loads(text)
    assert 0 < mdpdsl.solve(model).start_value == whole(model)[0][0, 0] < 1e-40


@pytest.mark.parametrize("kind", ["uniform", "first", "optimal"])
def test_policies_are_evaluated_from_checkpoints_too(kind):
    model = mdpdsl.loads(QUEUE, params={"most": 20})
    given = {"uniform": "uniform", "first": lambda state: "order(0)"}
    evaluation = mdpdsl.evaluate(model, given.get(kind) or mdpdsl.solve(model).policy)
    expected = whole(model, evaluation.policy)[0]
    assert evaluation.certified and evaluation.occupancy.sum() == pytest.approx(60)
    assert np.abs(evaluation.step_values - expected).max() <= evaluation.error_bound


def test_an_overflow_is_refused():
    text = "horizon 5000\nvar x : 0..1\naction go { reward 1e305 }"
    with pytest.raises(mdpdsl.ModelError, match="too large for 64-bit"):
        mdpdsl.solve(mdpdsl.loads(text))


def test_a_solution_is_used_as_any_other(tmp_path):
    model = mdpdsl.loads(QUEUE, params={"most": 6, "steps": 15})
    solution = pickle.loads(pickle.dumps(mdpdsl.solve(model)))
    model = solution.model
    values, pairs = whole(model)
    kept = replace(solution, step_values=values, policy=replace(solution.policy, rows=pairs))
    assert solution.q(stock=2, step=9) == kept.q(stock=2, step=9)
    assert solution.step_values[-1, 2] == values[-1, 2]
    np.testing.assert_array_equal(solution.step_values[3:9:2, 1], values[3:9:2, 1])
    assert solution._repr_html_() == kept._repr_html_()
    for name, each in (("lazy.json", solution), ("kept.json", kept)):
        mdpdsl.save(each, tmp_path / name)
    assert (tmp_path / "lazy.json").read_text() == (tmp_path / "kept.json").read_text()
    assert solution.to_pandas(q=True).equals(kept.to_pandas(q=True))
    runs = [mdpdsl.simulate(model, each.policy, episodes=5, seed=1) for each in (solution, kept)]
    assert runs[0].returns.tolist() == runs[1].returns.tolist()


def test_only_what_needs_all_steps_is_limited():
    model = mdpdsl.loads(QUEUE, params={"most": 20}, limits=mdpdsl.Limits(max_transitions=1000))
    solution = mdpdsl.solve(model)
    assert solution.action(stock=3, step=30)
    assert mdpdsl.evaluate(model, solution.policy).start_value == pytest.approx(
        solution.start_value
    )
    for needs_all in (solution.to_pandas, lambda: mdpdsl.solve(model, method="pi")):
        with pytest.raises(mdpdsl.LimitError, match="all steps at once"):
            needs_all()


@pytest.mark.parametrize("final_reward", ["stock * stock / 40", "0"])
def test_threads_that_share_each_step_find_the_same_tables(final_reward, monkeypatch):
    monkeypatch.setattr("mdpdsl.system.threads._WORK_PER_THREAD", 10)
    model = mdpdsl.loads(QUEUE.replace("stock * stock / 40", final_reward))
    for alone, shared in zip(backward_pass(model), backward_pass(model, threads=3), strict=True):
        assert np.array_equal(alone, shared, equal_nan=True)
