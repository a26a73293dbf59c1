"""Options, traces, ties and messages, through models as people write them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from mdpdsl import ModelError, OptionError, load, loads, solve
from mdpdsl.solvers.certificates.tolerance import allowed_error
from mdpdsl.solvers.dispatch import METHODS
from tests.solvers.shapes import grid

MODELS = Path(__file__).parents[2] / "models"
every_method = pytest.mark.parametrize("method", METHODS)


def table(header, *rows):
    return loads("\n".join([header, "transitions {", *rows, "}"]))


@pytest.mark.parametrize(
    "options",
    [{"method": "fast"}, {"tol": 0}, {"tol": np.nan}, {"tol": "1e-6"}, {"threads": 0}],
    ids=str,
)
def test_bad_options(options):
    with pytest.raises(OptionError, match=next(iter(options))):
        solve(grid(2, 0.9), **options)


def test_a_large_model_is_not_traced():
    with pytest.raises(OptionError, match="1,600"):
        solve(grid(40, 0.9), trace=True)


def test_the_trace_of_value_iteration():
    trace = solve(load(MODELS / "corridor.mdp"), trace=True).trace
    assert np.allclose([each.values for each in trace[:3]], [[1, 0], [1, 0.9], [1.81, 0.9]])
    assert np.allclose(trace[-1].values, [100 / 19, 90 / 19])


def test_the_trace_of_policy_iteration():
    trace = solve(load(MODELS / "corridor.mdp"), method="pi", trace=True).trace
    assert np.allclose([each.values for each in trace], [[-10, -9], [100 / 19, 90 / 19]])
    assert [each.pairs.tolist() for each in trace] == [[0, 2], [1, 2]]


@every_method
@pytest.mark.parametrize("discount", [0.99, 1.0])
def test_ties_go_to_the_first_declared(method, discount):
    """On the diagonal, up and left are equally good."""
    actions = solve(grid(8, discount), method=method).policy.actions()
    assert (actions[9::9] == 2).all()


@every_method
def test_each_state_of_a_free_cycle_takes_its_own_way_out(method):
    model = table(
        "discount 1\nstates a, b, c, won\nactions swap, go\nterminal won",
        *("a, swap -> b", "b, swap -> c", "c, swap -> a"),
        *("a, go -> won reward 1", "b, go -> won reward 1", "c, go -> won reward 0.5"),
    )
    solution = solve(model, method=method)
    assert [str(solution.action(state)) for state in "abc"] == ["go", "go", "swap"]


def test_a_sure_arrival_heads_for_the_target_rather_than_slipping_there():
    model = loads(
        "maximize probability of x == 30\nvar x : 0..30\nstart x = 0\n"
        "action back { x' ~ 0.9: max(x - 1, 0) | else: x + 1 }\n"
        "action on { x' ~ 0.1: max(x - 1, 0) | else: x + 1 }"
    )
    assert (solve(model).policy.actions()[:-1] == 1).all()


def test_a_rare_exit_keeps_its_digits():
    rows = "up, run reward 1 -> 1e-11: down | else: up"
    solution = solve(table("discount 1\nstates up, down\nactions run\nterminal down", rows))
    assert solution.certified
    assert solution.value("up") == pytest.approx(1e11, rel=1e-12)


@every_method
def test_a_discount_next_to_one(method):
    discount = 1 - 2.0**-40
    solution = solve(load(MODELS / "corridor.mdp", discount=discount), method=method)
    assert solution.certified
    assert solution.value("L1") == pytest.approx(2.0**40 / (1 + discount), rel=1e-12)


@every_method
def test_values_beyond_floats_are_not_certified(method):
    model = loads("discount 0.99\nvar x : 0..1\naction go { x' = 1 - x; reward 1e307 }")
    assert not solve(model, method=method).certified


@pytest.mark.parametrize(("back", "code"), [(-1, "unbounded"), (-2, "undefined")])
def test_the_cycle_is_named(back, code):
    model = table(
        "discount 1\nstates far, high, low\nactions go",
        *("far, go -> high", "high, go -> low reward 2", f"low, go -> high reward {back}"),
    )
    with pytest.raises(ModelError, match=f"{code}.*high -go-> low -go-> high"):
        solve(model)


def test_the_tolerance_rule():
    assert allowed_error(1e-6, 500.0) == 1e-6
    assert allowed_error(1e-6, 1e-3) == pytest.approx(1e-9)
    assert 1e-6 < allowed_error(1e-6, 1e12, horizon=10) < 1
    assert allowed_error(1e-6, 1.0, horizon=1e30) == 1e-6


def test_small_models_load_nothing_heavy(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))  # Cached kernels would be worth loading.
    script = (
        "import sys, mdpdsl\n"
        "assert all(mdpdsl.solve(mdpdsl.load(path)).certified for path in sys.argv[1:])\n"
        "assert not {'llvmlite', 'scipy', 'cvxpy'} & set(sys.modules)"
    )
    paths = [MODELS / f"{name}.mdp" for name in ("corridor", "world4x3", "inventory")]
    subprocess.run([sys.executable, "-c", script, *paths], check=True)
