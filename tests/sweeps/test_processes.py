import itertools
import signal
import sys
from pathlib import Path

import pytest

import mdpdsl
from mdpdsl.parallel import processes
from mdpdsl.sweeps import running

OVER = {"ages": [2, 3, 0, 5, 6]}


@pytest.fixture
def on_workers(monkeypatch):
    """Sweep with every point counted as large, and with `statements` run before each."""

    def sweep(statements="pass", **options):
        patch = (
            "import os, time, mdpdsl.sweeps.points as p\n"
            "def run(study, point, threads, real=p.run_point):\n"
            f"    {statements}\n"
            "    return real(study, point, threads)\n"
            "p.run_point = run\n"
        )
        monkeypatch.setattr(running, "_SMALL", {"max_states": 1})
        monkeypatch.setattr(processes, "_PROGRAM", patch + processes._PROGRAM)
        return mdpdsl.sweep("forest.mdp", OVER, **{"jobs": 2} | options)

    return sweep


def test_workers_give_the_same_table_and_share_the_cores(on_workers):
    here = mdpdsl.sweep("forest.mdp", OVER)
    there = on_workers(
        "print('noise'); open(f'{point[\"ages\"]}-{threads}-{os.getpid()}.ran', 'w')"
    )
    assert there.rows == here.rows and str(there.diagnostics[0]) == str(here.diagnostics[0])
    runs = [list(map(int, path.stem.split("-"))) for path in Path().glob("*.ran")]
    cores = len(processes.usable_cores())
    shares = {ages: max(cores // 2, 1) for ages in OVER["ages"]} | {3: cores}
    assert {ages: threads for ages, threads, _ in runs} == shares
    assert len({process for *_, process in runs}) == 2


def test_a_worker_that_dies_once_loses_nothing(on_workers):
    rows = mdpdsl.sweep("forest.mdp", OVER).rows
    once = "point['ages'] == 3 and not os.path.exists('died')"
    assert on_workers(f"if {once}: open('died', 'w'); os._exit(9)").rows == rows
    assert Path("died").exists()


def test_a_point_that_kills_its_workers_is_a_row(on_workers):
    rows = mdpdsl.sweep("forest.mdp", OVER).rows
    first, *others = on_workers("if point['ages'] == 2: os._exit(9)").rows
    assert first["error"].startswith("worker-died") and others == rows[1:]


def test_when_memory_runs_short_a_point_gives_way(on_workers, monkeypatch):
    rows = mdpdsl.sweep("forest.mdp", OVER).rows
    readings = itertools.chain([1000], itertools.repeat(1))
    monkeypatch.setattr(processes, "free_memory", lambda: next(readings))
    deaths, lose = [], processes.LocalWorkers._lose

    def noted(workers, process):
        lose(workers, process)
        deaths.append(process)
        Path("gave-way").touch()

    monkeypatch.setattr(processes.LocalWorkers, "_lose", noted)
    assert on_workers("while not os.path.exists('gave-way'): time.sleep(0.01)").rows == rows
    assert len(deaths) == 1


def test_large_points_leave_llvm_to_the_workers(launch):
    Path("script.py").write_text(
        "import sys, mdpdsl\n"
        "table = mdpdsl.sweep('forest.mdp', {'ages': [100_001]})\n"
        "print(table.certified, 'llvmlite' in sys.modules)"
    )
    assert launch.finish(launch("script"))[:2] == (0, "True False\n")


def test_small_points_start_no_process_and_load_nothing_heavy(launch):
    line = ["mdpdsl", "sweep", "forest.mdp", "--over", "ages=2..9"]
    status, _, err = launch.finish(launch(*line, environment={"PYTHONPROFILEIMPORTTIME": "1"}))
    loaded = [line.split("|")[-1].strip() for line in err.splitlines()]
    assert status == 0 and loaded.count("numpy") == 1
    assert not {"llvmlite", "scipy", "pandas", "distributed", "matplotlib"} & set(loaded)


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals")
@pytest.mark.parametrize("stop", [signal.SIGINT, getattr(signal, "SIGKILL", None)])
def test_workers_end_with_the_sweep(launch, stop):
    psutil = pytest.importorskip("psutil")
    line = ["sweep", "forest.mdp", "--over", "ages=100001,100002", "--jobs", 2]
    process = launch("mdpdsl", *line, "--algo", "sarsa", "--steps", "1e12")
    children = psutil.Process(process.pid).children
    workers = launch.wait_until(lambda: len(found := children()) == 2 and found, process)
    try:
        launch.wait_until(lambda: all(each.cpu_times().user > 0.5 for each in workers), process)
        process.send_signal(stop)
        _, _, err = launch.finish(process)  # The workers hold its standard error open.
        assert "Traceback" not in err
    finally:
        for each in filter(psutil.Process.is_running, workers):
            each.kill()
