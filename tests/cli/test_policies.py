from pathlib import Path

import pytest


def test_one_policy_gets_values_q_values_features_and_occupancies(mdpsolve):
    report = mdpsolve("evaluate", "inventory.mdp", "--policy", "refill", "--q", "--json").json
    assert report["certified"] and report["feature_totals"]["lost"] > 0
    assert sum(row["occupancy"] for row in report["rows"]) == pytest.approx(1 / (1 - 0.95))
    assert report["rows"][0]["q"]["order(20)"] == pytest.approx(report["start_value"])


def test_a_saved_policy_is_compared_with_others(mdpsolve):
    mdpsolve("corridor.mdp", "-o", "best.csv")
    arguments = "evaluate", "corridor.mdp", "--policy", "uniform", "--policy", "best.csv"
    ran = mdpsolve(*arguments)
    assert ["L1", "-2.250000", "5.263158"] in ran.rows and "best.csv dominates uniform" in ran.out
    report = mdpsolve(*arguments, "--json").json
    assert [each["loss"] for each in report["policies"]] == pytest.approx([2.25 + 1 / 0.19, 0])
    assert report["relations"][0]["dominant"] == "best.csv"
    assert "q(Left)" in mdpsolve(*arguments, "--q").out


def test_evaluate_needs_a_policy_and_names_those_there_are(mdpsolve):
    ran = mdpsolve("evaluate", "inventory.mdp")
    assert ran.status == 2 and "refill, uniform, optimal" in ran.err


def test_policies_are_ranked_and_saved(mdpsolve, tmp_path):
    ran = mdpsolve("policies", "corridor.mdp", "-o", "ranking.csv")
    assert ["2", "Right", "Right", "-8.000000", "-8.000000", "-10.000000"] in ran.rows
    assert len((tmp_path / "ranking.csv").read_text().splitlines()) == 5
    report = mdpsolve("policies", "corridor.mdp", "--top", "1", "--json").json
    assert report["count"] == 4
    assert [each["actions"] for each in report["policies"]] == [{"L1": "Right", "L2": "Left"}]


def test_totals_with_no_limit_are_ranked_too(mdpsolve):
    text = "discount 1\nvar x : 0..1\nstart x = 0\naction up { x' = 1 - x; reward 1 }\n"
    ran = mdpsolve("policies", "-", text=text + "action down { x' = 1 - x; reward -1 }")
    assert [row[3] for row in ran.rows[3:7]] == ["inf", "-inf", "undefined", "undefined"]


def test_too_many_policies_are_refused_with_their_count(mdpsolve):
    ran = mdpsolve("policies", "gridworld4x4.mdp")
    assert ran.status == 1 and f"{4**14:,} deterministic policies" in ran.err


@pytest.mark.parametrize("saved", ["best.csv", "best.json"])
@pytest.mark.parametrize(
    "line",
    [
        "evaluate",
        "simulate",
        "learn --algo td0 --steps 100",
        "sweep --algo td0 --steps 100 --over seed=1,2",
    ],
)
def test_a_policy_comes_from_standard_input(mdpsolve, saved, line):
    mdpsolve("forest.mdp", "-o", saved)
    line = *line.split(), "forest.mdp", "--policy"
    piped = mdpsolve(*line, "-", text=Path(saved).read_text())
    assert piped.status == 0
    assert piped.out.replace("<stdin>", saved).split() == mdpsolve(*line, saved).out.split()


def test_standard_input_is_read_only_once(mdpsolve):
    ran = mdpsolve("evaluate", "-", "--policy", "-", text=Path("forest.mdp").read_text())
    assert ran.status == 2 and "only one of the files" in ran.err
