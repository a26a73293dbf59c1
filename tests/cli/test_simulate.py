from pathlib import Path

import pytest


def test_the_mean_return_stands_beside_the_exact_value(mdpsolve):
    facts = mdpsolve("simulate", "corridor.mdp", "--episodes", "5", "--json").json
    assert facts["mean_return"] == pytest.approx(1 / 0.19, abs=1e-4)
    assert facts["exact_value"] == pytest.approx(1 / 0.19)
    assert (facts["policy"], facts["truncated"], len(facts["returns"])) == ("optimal", 5, 5)


def test_a_short_cut_says_what_it_leaves_out(mdpsolve):
    ran = mdpsolve("simulate", "corridor.mdp", "--episodes", "1", "--steps", "2", "-o", "log.csv")
    assert "Truncation leaves about 4.263 out" in ran.out
    assert Path("log.csv").read_text().splitlines() == [
        "episode,step,state,action,reward,next_state,terminated,truncated",
        "0,0,L1,Right,1.0,L2,false,false",
        "0,1,L2,Left,0.0,L1,false,true",
    ]


def test_hidden_variables_are_written_on_request(mdpsolve):
    for options, present in ([], False), (["--hidden"], True):
        assert mdpsolve("simulate", "wet_floor.mdp", "-o", "log.csv", *options).status == 0
        assert ("wet" in Path("log.csv").read_text()) == present


def test_the_seed_decides_the_output(mdpsolve):
    outputs = [mdpsolve("simulate", "world4x3.mdp", "--seed", seed).out for seed in "112"]
    assert outputs[0] == outputs[1] != outputs[2]


@pytest.mark.parametrize("name", ["steps.json", "steps.XLSX"])
def test_csv_is_never_saved_under_another_format_s_name(mdpsolve, name):
    ran = mdpsolve("simulate", "forest.mdp", "-o", name)
    assert ran.status == 2 and ".csv" in ran.err and not Path(name).exists()
