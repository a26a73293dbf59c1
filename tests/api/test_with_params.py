import gc
import pickle
import weakref

import numpy as np
import pytest

import mdpdsl
from mdpdsl.solvers.problem import Problem

QUEUE = """
param size = 5
param arrival = 0.4
param fees = [1.0, 2.0]
discount 0.9
var x : 0..size
start x = 0
action serve(k : 0..1) { x' = max(x - k, 0); cost fees[k] + x }
then { let came ~ binomial(1, arrival); x' = min(x + came, size) }
"""


@pytest.mark.parametrize("changes", [{"arrival": 0.7}, {"arrival": 0}, {"size": 150}, {}])
def test_the_answers_are_those_of_a_fresh_load(changes):
    given = {"fees": [0.5, 3.0], "size": 8}
    changed = mdpdsl.loads(QUEUE, params=given, discount=0.95).with_params(**changes)
    fresh = mdpdsl.loads(QUEUE, params=given | changes, discount=0.95)
    ours, theirs = mdpdsl.solve(changed), mdpdsl.solve(fresh)
    assert ours.certified and len(changed.states) == len(fresh.states)
    assert np.abs(ours.values - theirs.values).max() <= ours.error_bound + theirs.error_bound


def test_changes_add_up_and_outlast_pickling_the_file_and_the_callers_arrays(tmp_path):
    path = tmp_path / "queue.mdp"
    path.write_text(QUEUE)
    fees = np.array([0.5, 3.0])
    model = mdpdsl.load(path, params={"fees": fees})
    path.unlink()
    fees[:] = 9
    changed = pickle.loads(pickle.dumps(model.with_params({"size": 7}))).with_params(arrival=0.5)
    fresh = mdpdsl.loads(QUEUE, params={"fees": [0.5, 3.0], "size": 7, "arrival": 0.5})
    assert changed.name == "queue" and len(model.states) == 6
    assert mdpdsl.solve(changed).start_value == mdpdsl.solve(fresh).start_value


def test_an_unlisted_model_stays_so_and_can_still_be_changed_once_listed():
    model = mdpdsl.loads(QUEUE, params={"size": 10**12}, explore=False)
    small = model.with_params(size=3)
    assert not model.is_listed and not small.is_listed
    assert len(small.states) == 4 and len(small.with_params(size=4).states) == 5


def test_a_constant_of_a_prism_model():
    text = "dtmc const int N; module m x : [0..N]; [] x<N -> (x'=x+1); endmodule"
    model = mdpdsl.loads(text, name="m.prism", params={"N": 2}, property="P=? [ F x=N ]")
    assert len(model.with_params(N=5).states) == 6


def test_one_of_many_does_not_use_dense_elimination():
    model = mdpdsl.loads(QUEUE, params={"size": 150})
    assert Problem.of(model).is_small and not Problem.of(model.with_params()).is_small


def test_mistakes_are_named():
    with pytest.raises(mdpdsl.OptionError, match="arrival"):
        mdpdsl.loads(QUEUE).with_params(arival=0.5)
    with pytest.raises(mdpdsl.OptionError, match="expected a dict"):
        mdpdsl.loads(QUEUE).with_params(0.5)
    with pytest.raises(mdpdsl.OptionError, match="has no parameters"):
        mdpdsl.from_arrays(np.ones((1, 1, 1)), np.ones((1, 1)), discount=0.5).with_params(a=1)


def test_a_solve_starts_from_the_one_before_and_is_repeatable():
    model = mdpdsl.loads(QUEUE, params={"size": 150}, discount=0.99)
    cold = mdpdsl.solve(model.with_params(arrival=0.41))
    again = model.with_params(arrival=0.41)
    warm = mdpdsl.solve(again)
    assert warm.certified and warm.iterations == 1 < cold.iterations
    nearby = model.with_params(arrival=0.42)
    first = mdpdsl.solve(nearby)
    mdpdsl.solve(model.with_params(arrival=0.9))
    assert np.array_equal(mdpdsl.solve(nearby).values, first.values)


@pytest.mark.parametrize("size", [4, 150])
def test_a_misleading_earlier_answer_changes_no_answer(size):
    model = mdpdsl.loads(QUEUE, params={"size": size})
    random = np.random.default_rng(0)
    for _ in range(6):
        fees = (random.normal(size=2) * 10.0 ** random.integers(-3, 12)).tolist()
        changes = {"fees": fees, "arrival": random.random(), "size": size + random.integers(5) // 4}
        ours = mdpdsl.solve(model.with_params(changes))
        theirs = mdpdsl.solve(mdpdsl.loads(QUEUE, params=changes))
        assert ours.certified
        assert np.abs(ours.values - theirs.values).max() <= ours.error_bound + theirs.error_bound


def test_passing_an_answer_on_keeps_no_earlier_model_alive():
    model = mdpdsl.loads(QUEUE)
    earlier = weakref.ref(mdpdsl.solve(model.with_params(arrival=0.1)).model)
    later = model.with_params(arrival=0.2)
    gc.collect()
    assert later.earlier_answer is not None and earlier() is None
