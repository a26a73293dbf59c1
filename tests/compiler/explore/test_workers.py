"""Nothing that a search finds depends on how its work is cut up or shared."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mdpdsl
from mdpdsl.compiler.codegen.routines import Writer
from mdpdsl.compiler.codegen.state_layout import Frame
from mdpdsl.compiler.explore import bfs, buffers, workers
from mdpdsl.compiler.explore.state_graph import logged
from mdpdsl.compiler.native import exploring
from mdpdsl.compiler.vm import memory
from mdpdsl.compiler.vm import opcodes as op

BRANCHING = """
    {objective}
    var x : 0..40
    var y : 0..40
    start x = 0, y = 0
    terminal when x == 40 and y == 40
    action go(n : 1..1 + x % 3) {{
      let k ~ binomial(4, 0.3)
      x' = min(x + n, 40)
      y' = {y}
      reward 0.1 * k
      feature moved = n
    }}
    action rest when y > 3 {{ y' ~ 0.5: y - 1 | 0.2: y - 1 | else: y }}
    {more}
    reward 1 when x == 37 and y == 11
    final reward x
    policy first {{ else -> go(1) }}
"""
PLAIN = "discount 0.9\nvar x : 0..3\naction go { x' ~ 0.5: min(x + 1, 3) | 0.5: x }"
MODELS = {
    "plain": {},
    "horizon": {"objective": "horizon 9"},
    "stages": {"more": "then { choose { 0.1: end\n else: x' = max(x - 1, 0) } }\nreward x' * y"},
}


def text(objective="discount 0.9", y="min(y + k, 40)", more=""):
    return BRANCHING.format(objective=objective, y=y, more=more)


@pytest.fixture(params=[(1, 7, 50), (2, 1 << 15, 1 << 12), (3, 40, 60)], ids=str)
def cut_up(request, monkeypatch):
    """Threads for the least work, and logs that fill in the middle of rows."""

    def apply():
        threads, short, long = request.param
        bfs.explore.compiled()
        monkeypatch.setattr(bfs, "usable_cores", lambda: range(threads))
        monkeypatch.setattr(bfs, "_FUEL_COMPILED", 20_000)  # Helpers join only after a pause.
        sizes = {"LEAST_WORK": 30, "_MOST_WORK": 300, "_SHORT_LOG": short, "_LONG_LOG": long}
        for name, value in sizes.items():
            monkeypatch.setattr(workers, name, value)

    return apply


@pytest.fixture
def generate(monkeypatch):
    """Generated code from the first moment, with frequent stops."""

    def apply():
        bfs.explore.compiled()
        monkeypatch.setattr(bfs.Search, "_generating_pays", lambda _: True)
        monkeypatch.setattr(bfs, "usable_cores", lambda: range(1))  # Or it would come too late.
        monkeypatch.setattr(bfs, "_FUEL_COMPILED", 1000)
        monkeypatch.setattr(workers, "_SHORT_LOG", 200)

    return apply


def arrays(model):
    matrices = [*model.stages, *(stage.matrix for stage in model.outcomes)]
    return [
        *(model.states.keys, model.first_pair, model.pair_action, model.final_rewards),
        *(model.rewards, *model.features.values(), *model.policies.values()),
        *(stage.gains for stage in model.outcomes),
        *(part for m in matrices for part in (m.first_entry, m.columns, m.probabilities)),
    ]


@pytest.mark.parametrize("name", MODELS)
def test_the_model_is_the_same_to_the_bit(name, cut_up):
    whole = mdpdsl.loads(text(**MODELS[name]))
    expected = arrays(whole)
    cut_up()
    model = mdpdsl.loads(text(**MODELS[name]))
    assert all(map(np.array_equal, arrays(model), expected))
    assert model.actions == whole.actions
    assert list(map(str, model.warnings)) == list(map(str, whole.warnings))


def test_faults_keep_their_shortest_paths(cut_up):
    def report():
        with pytest.raises(mdpdsl.ModelError) as caught:
            mdpdsl.loads(text(y="y + k"))
        return str(caught.value)

    expected = report()
    cut_up()
    assert report() == expected and "(2 more steps)" in expected


EVERY_KIND = """
    discount 0.9
    var x : 0..19
    var c[0..1] : {0, 2, 7}
    var mode : {slow, fast, off}
    start when x < 3
    let rate = {slow: 0.999999, fast: 0.5, off: 0}
    action a when mode == slow and x < 9 { x' ~ rate[mode]: x + 1 | 1 - rate[mode]: 0 }
    action b when mode == fast { c'[x % 2] = 7; reward x ** 1.5 + log(1 + x) }
    action d(m : {slow, fast, off}) when x > 1 {
      let p ~ binomial(3, 1 / x)
      let q ~ uniform(0..2)
      let r ~ bernoulli(x / 20)
      x' = clamp(x + p * q - floor(r * 2.5), 0, 19)
      mode' = m
    }
    action e { c' = [c[1], c[0]]; cost x // 3 }
"""


@pytest.mark.parametrize("source", [text(**MODELS["stages"]), EVERY_KIND], ids=["stages", "all"])
def test_generated_code_finds_the_same_model(source, generate):
    expected = arrays(mdpdsl.loads(source))
    generate()
    assert all(map(np.array_equal, arrays(mdpdsl.loads(source)), expected))


@pytest.mark.parametrize("source", [text(y="y + k"), EVERY_KIND.replace("1 - rate", "rate")])
def test_generated_code_meets_the_same_fault(source, generate):
    def report():
        with pytest.raises(mdpdsl.ModelError) as caught:
            mdpdsl.loads(source)
        return str(caught.value.diagnostics[0])

    expected = report()
    generate()
    assert report() == expected


def test_generated_code_runs_a_plain_routine_with_no_help():
    frame = Frame.of(mdpdsl.loads(PLAIN).program, fused=False)
    routine = Writer(frame, mdpdsl.Limits(), []).pairs_only()
    machine = memory.Machine(routine, 100)
    machine.ints[op.END_NODE] = 1
    exploring.generate(routine)(machine.ints, frame.key(), 1000)
    assert machine[op.PC] == 0 and logged(machine.ints) == (1, 2)


def test_outcomes_merge_alike_however_small_the_pool_begins(monkeypatch):
    """Each machine grows a pool of its own, at whichever state it meets first."""
    source = """
        discount 0.9
        var x : 0..9
        action go {
          let a ~ binomial(9, 0.4)
          let b ~ binomial(9, 0.3)
          let c ~ uniform(0..2)
          x' = (a * b + c + x) % 10
          reward a + c
        }
    """
    expected = arrays(mdpdsl.loads(source))
    monkeypatch.setattr(memory, "_FIRST_HEAP_WORDS", 8)
    monkeypatch.setattr(memory, "_FIRST_POOL_SIZE", 4)
    monkeypatch.setattr(buffers, "_FIRST_SIZE", 8)
    assert all(map(np.array_equal, arrays(mdpdsl.loads(source)), expected))


@pytest.mark.parametrize(
    ("limit", "things"), [("max_states", "states"), ("max_transitions", "transitions")]
)
def test_a_limit_is_reported_alike(limit, things, cut_up):
    def report():
        with pytest.raises(mdpdsl.LimitError) as caught:
            mdpdsl.loads(text(), limits=mdpdsl.Limits(**{limit: 900}))
        return str(caught.value)

    expected = report()
    cut_up()
    assert report() == expected and f"at least 901 {things}" in expected


def test_too_many_actions_are_blamed_on_their_declaration():
    source = "discount 0.9\nvar x : 0..99\naction rest { }\naction go(n : 9 * x..9 * x + 8) { }"
    (fault,) = mdpdsl.check(source, limits=mdpdsl.Limits(max_items=500))
    assert "at least 501 actions" in fault.message and "go" in fault.span.text


def test_exploring_goes_on_where_no_thread_can_start(cut_up, monkeypatch):
    def refuse(*_):
        raise RuntimeError("cannot schedule new futures after interpreter shutdown")

    expected = arrays(mdpdsl.loads(text()))
    cut_up()
    monkeypatch.setattr(ThreadPoolExecutor, "submit", refuse)
    assert all(map(np.array_equal, arrays(mdpdsl.loads(text())), expected))


@pytest.mark.parametrize(
    "jump",
    [
        "x' ~ uniform(0..99); reward x'",
        "let a ~ uniform(0..9); let b ~ uniform(0..9); x' = a * b; let c ~ uniform(0..2); reward c",
    ],
    ids=["plain", "merging"],
)
def test_uneven_work_is_shared_out_again_to_the_same_machines(jump, cut_up, monkeypatch):
    """A machine that was dropped would also forget which rules it had seen apply."""
    rules = "\n".join(f"reward 1 when x == {x}" for x in range(50, 3000, 100))
    source = f"""
        discount 0.9
        var x : 0..2999
        action halve {{ x' = x // 2 }}
        action jump when x % 100 < 9 {{ {jump} }}
        {rules}
    """
    expected, made = arrays(mdpdsl.loads(source)), []
    cut_up()
    monkeypatch.setattr(workers, "Machine", lambda *given: made.append(1) or memory.Machine(*given))
    model = mdpdsl.loads(source)
    assert not model.warnings and len(made) <= 8
    assert (len(made) > 1) == (len(bfs.usable_cores()) > 1)
    assert all(map(np.array_equal, arrays(model), expected))


def test_many_threads_on_the_smallest_jobs_lose_none(monkeypatch):
    source = mdpdsl.example("grid")
    expected = arrays(mdpdsl.loads(source, params={"n": 150}))
    monkeypatch.setattr(bfs, "usable_cores", lambda: range(4))
    monkeypatch.setattr(bfs, "_FUEL_COMPILED", 100_000)
    monkeypatch.setattr(workers, "LEAST_WORK", 1)
    monkeypatch.setattr(workers, "_MOST_WORK", 100)
    assert all(map(np.array_equal, arrays(mdpdsl.loads(source, params={"n": 150})), expected))
