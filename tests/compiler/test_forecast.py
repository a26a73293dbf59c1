"""A search that cannot fit stops early, and one that can is left alone."""

import pytest

import mdpdsl
from mdpdsl.api.actors import simulator_of
from mdpdsl.sampling.census import states_at_least

COINS = """discount 0.9
var coin[1..{}] : bool
start coin = false
terminal when all(coin)
action toss {{ for i in 1..len(coin) {{ coin'[i] ~ bernoulli(0.9 if coin[i] else 0.01) }} }}"""
DIGITS = """discount 0.9
var digit[1..{0}] : 0..9
start digit = 0
action push(d : 0..9) {{ digit' = [digit[i] for i in 2..{0}] + [d] }}"""


@pytest.fixture
def early(monkeypatch):
    monkeypatch.setattr("mdpdsl.compiler.forecast._FIRST_LOOK", 400_000)


@pytest.mark.parametrize(
    ("text", "things"),
    [
        (COINS.format(40), "states"),
        (COINS.format(16), "transitions"),
        (DIGITS.format(12), "states"),
    ],
    ids=["rare outcomes", "wide steps", "narrow steps"],
)
def test_a_hopeless_search_stops_early(text, things, early):
    with pytest.raises(mdpdsl.LimitError, match=f"a sample shows .* {things}") as caught:
        mdpdsl.loads(text, engine="explicit")
    assert "explore=False" in str(caught.value)


@pytest.mark.parametrize(
    ("name", "params"), [("grid", {"n": 100_000}), ("de_moor", {"life": 6})], ids=["far", "staged"]
)
def test_states_that_are_far_off_or_rare_are_foreseen(name, params, early):
    limits = mdpdsl.Limits(max_states=4_000_000, max_transitions=10_000_000)
    with pytest.raises(mdpdsl.LimitError, match="a sample shows"):
        mdpdsl.loads(mdpdsl.example(name), params=params, limits=limits, engine="explicit")


def test_nodes_with_no_transitions_do_not_hide_the_wide_ones(early):
    text = """discount 0.9
    var s[1..5] : 0..9
    start s = 9
    action wait { }
    action quit { end }
    then { for i in 1..5 { s'[i] ~ binomial(s[i], 0.8) } }"""
    with pytest.raises(mdpdsl.LimitError, match=r"a sample shows .* transitions"):
        mdpdsl.loads(text, limits=mdpdsl.Limits(max_transitions=10_000_000), engine="explicit")


@pytest.mark.parametrize("text", [COINS.format(10), DIGITS.format(5)], ids=["coins", "digits"])
def test_a_model_at_its_limits_is_built(text, early):
    model = mdpdsl.loads(text)
    limits = mdpdsl.Limits(len(model.states), len(model.transitions.columns))
    assert len(mdpdsl.loads(text, limits=limits).states) == len(model.states)


@pytest.mark.parametrize("digits", [3, 5, 7])
def test_the_census_is_a_close_lower_bound_where_states_are_alike(digits):
    simulator = simulator_of(mdpdsl.loads(DIGITS.format(digits), explore=False))
    assert 10**digits / 5 < states_at_least(simulator, 64) <= 10**digits


def test_coins_whose_chances_depend_on_the_state_are_counted_beforehand(monkeypatch):
    monkeypatch.delattr("mdpdsl.compiler.build.Search")
    with pytest.raises(mdpdsl.LimitError, match="at least 1,099,511,627,776 states"):
        mdpdsl.loads(mdpdsl.example("ring"), params={"n": 40})


CLIMB = """{objective}
var flag[1..40] : bool
var height : 0..{top}
start flag = false, height = 0
terminal when height == {top}
action climb(mark : bool) {{ flag'[height + 1] = mark; height' = height + 1 }}
action fall(how : 1..20) {{ end }}"""


@pytest.mark.parametrize("objective", ["discount 0.9", "horizon 40"])
def test_states_that_no_random_walk_reaches_are_foreseen(objective, early):
    with pytest.raises(mdpdsl.LimitError, match="a sample shows"):
        mdpdsl.loads(CLIMB.format(objective=objective, top=40), engine="explicit")


@pytest.mark.parametrize(("objective", "top"), [("discount 0.9", 15), ("horizon 15", 40)])
def test_beams_refuse_no_model_at_its_limits(objective, top, early):
    limits = mdpdsl.Limits(max_states=2**16, max_transitions=23 * 2**15)
    model = mdpdsl.loads(
        CLIMB.format(objective=objective, top=top), limits=limits, engine="explicit"
    )
    assert len(model.states) == 2**16 - 1
