"""The search's arrays grow without losing anything."""

import numpy as np

import mdpdsl
from mdpdsl.compiler.explore import buffers

RING = """
    discount 0.9
    var x : 0..4999
    start x = 0
    action go { x' = (x + 1) % 5000; reward x }
    then { x' ~ 0.25: (2 * x) % 5000 | else: x }
"""


def test_arrays_double_beyond_the_last_size(monkeypatch):
    monkeypatch.setattr(buffers, "_SIZES", (16,))
    monkeypatch.setattr(buffers, "_NODE_SIZES", (16,))
    model, x = mdpdsl.loads(RING), np.arange(5000)
    first, second = model.stages
    after = (x + 1) % 5000
    expected = 0.25 * (2 * after % 5000) + 0.75 * after
    assert np.array_equal(first.expect(second.expect(np.arange(5001.0))), expected)
    assert np.array_equal(model.rewards, x)


def test_states_are_in_order_when_threads_sort_them(monkeypatch):
    monkeypatch.setattr("mdpdsl.system.threads._WORK_PER_THREAD", 100)
    monkeypatch.setattr("mdpdsl.system.threads._BLOCK", 700)
    monkeypatch.setattr("mdpdsl.compiler.explore.bfs.usable_cores", lambda: range(2))
    model, x = mdpdsl.loads(RING), np.arange(5000)
    assert np.array_equal(model.states.column(0), x)
    assert np.array_equal(model.stages[0].columns, (x + 1) % 5000)
