"""Faults found while exploring, and the limits."""

import pytest

import mdpdsl
from mdpdsl import Limits


def faults(text, **options):
    return mdpdsl.check("discount 0.9\n" + text, **options)


def test_a_fault_comes_with_its_draws_and_a_shortest_path():
    (fault,) = faults("""
        var x : 0..9
        start x = 0
        action creep { x' = min(x + 1, 9) }
        action leap { let length ~ 0.5: 0 | 0.5: 4; x' = x + length }
    """)
    assert fault.message == "x would be 12, outside 0..9, on leap in x=8"
    assert fault.notes == (
        "with length = 4",
        "a shortest path from the start: x=0 --leap--> x=4 --leap--> x=8",
    )


def test_a_long_path_is_abridged():
    (fault,) = faults("var x : 0..50\nstart x = 0\naction go { x' = x + 1 }")
    assert "(42 more steps)" in fault.notes[0]


def test_independent_faults_are_reported_together():
    found = faults("""
        var x : 0..3
        start x = 0
        action up { x' = x + 1 }
        action rest { reward 1 / (x - 2) }
    """)
    assert {fault.code for fault in found} == {"outside-domain", "division-by-zero"}


def test_a_rule_across_stages_reports_its_state():
    (fault,) = faults("""
        var x : 0..2
        start x = 0
        action go { }
        then { x' = min(x + 1, 2) }
        reward 1 / (x' - x)
    """)
    assert "on go in x=2" in fault.message
    assert fault.notes[-1].endswith("x=0 --go--> x=1 --go--> x=2")


def test_assignments_that_exclude_each_other_are_fine():
    assert not faults("var x : 0..3\naction go { if x < 2 { x' = 3 }\n if x >= 2 { x' = 0 } }")


@pytest.mark.parametrize(
    "expression",
    [
        "2**63 // 2 // x",
        "x * 2**61 * 2",
        "2**62 + 2**61 * x",
        "-(2**62) - 2**61 * x - 1",
        "x ** 63",
        "exp(400 * x)",
        "floor(1e19 * x)",
    ],
)
def test_overflow_is_a_fault(expression):
    assert [
        fault.code for fault in faults(f"var x : 2..2\naction go {{ reward {expression} }}")
    ] == ["overflow"]


@pytest.mark.parametrize(
    ("text", "limits", "option"),
    [
        (
            "var x : 0..10**9\nstart x = 0\naction go { x' = x + 1 }",
            Limits(max_states=100),
            "states",
        ),
        (
            "var x : 0..29\naction go { x' ~ uniform(0..29) }",
            Limits(max_transitions=200),
            "transitions",
        ),
        ("action go(n : 0..10**12) { }", Limits(), "items"),
        ("var x : 1..1\naction go(n : 0..x * 10**12) { }", Limits(), "items"),
        ("var x : 1..1\naction go { reward ~ uniform(0..x * 10**12) }", Limits(), "items"),
        ("action go { let n ~ geometric(1e-9); reward n }", Limits(max_items=1000), "items"),
        ("var x : 0..10**7\naction go(n : 0..999) { }", Limits(), "transitions"),
        ("horizon 9223372036854775807\naction go { reward step }", Limits(), "transitions"),
        ("horizon 10**9\naction go { }", Limits(), "transitions"),
    ],
)
def test_limits_say_how_to_raise_them(text, limits, option):
    (fault,) = faults(text, limits=limits)
    assert fault.code == "too-large"
    assert f"--max-{option}" in fault.hint
    assert fault.span


def test_a_model_exactly_at_the_limits_is_accepted():
    text = "var x : 0..9\nstart x = 0\naction go { x' = (x + 1) % 10 }"
    assert not faults(text, limits=Limits(max_states=10, max_transitions=10))


def test_every_faulty_policy_is_reported():
    found = mdpdsl.check("""
        discount 0.9
        states a, b
        actions go, stay
        transitions { a, go -> b; b, stay -> b }
        policy idle { * -> stay }
        policy half { a -> go }
    """)
    assert [each.code for each in found] == ["policy-unavailable", "policy-gap"]


def test_a_fault_shows_a_draw_that_is_no_longer_read():
    (fault,) = mdpdsl.check("""
        discount 0.9
        var stock : 0..5
        start stock = 5
        action sell {
          let demand ~ uniform(0..9)
          let left = stock - demand // 2
          let returned ~ uniform(0..1)
          stock' = left + returned
        }
    """)
    assert fault.notes == ("with demand = 0, left = 5, returned = 1",)


def test_the_search_for_further_faults_is_short(caplog):
    caplog.set_level("DEBUG", "mdpdsl.progress")
    (fault,) = faults("""
        var x : 0..10**9
        var y : 0..10**9
        start x = 0, y = 0
        action east { x' = x + 1; reward 1 / (x + 9 * y - 5) }
        action north { y' = y + 1 }
    """)
    assert fault.code == "division-by-zero"
    assert int(caplog.messages[-1].split()[1].replace(",", "")) < 2_000_000
