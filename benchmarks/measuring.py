"""Running a process for its time and peak memory, and remembering the peers' results."""

import json
import os
import re
import signal
import subprocess
import sys
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from tempfile import TemporaryFile
from threading import Timer
from time import perf_counter
from typing import Any

ROOT = Path(__file__).parent.parent


@dataclass(frozen=True)
class Measurement:
    seconds: float
    cpu: float
    megabytes: float
    problem: str | None = None  # Why it does not count: wrong, stopped or failed.
    value: float = 0.0
    error: float = 0.0
    bound: float = 0.0
    states: int = 0
    compiled: bool = False  # Whether it said that it was compiling.

    def __str__(self) -> str:
        if self.problem:
            return self.problem
        return f"{self.seconds:.3g} s ({self.cpu:.3g} s of CPU), {self.megabytes:,.0f} MB"


def run_job(name: str, timeout: float, **arguments: Any) -> Measurement:
    """A function of `benchmarks.jobs`, which may time just a part of itself."""
    return _run(["benchmarks.jobs", name, json.dumps(arguments)], timeout)


def run_command(
    path: Path,
    params: Mapping[str, Any],
    timeout: float,
    property: str | None = None,
    environment: Mapping[str, str] = {},
) -> Measurement:
    """`mdpsolve FILE`, as a whole process."""
    command = ["mdpdsl", "solve", str(path), "--json", "--top", "1"]
    command += [f"--set={name}={json.dumps(value)}" for name, value in params.items()]
    return _run(command + (["--property", property] if property else []), timeout, environment)


def with_warm_kernels(measure: Callable[[], Measurement]) -> Measurement:
    """Measure again if the first time compiled anything."""
    found = measure()
    return measure() if found.compiled else found


def run_module(
    command: Sequence[str], timeout: float, environment: Mapping[str, str] = {}
) -> tuple[Measurement, str]:
    """`python -m COMMAND` as a whole process, and the end of what it printed."""
    with TemporaryFile("w+", errors="replace") as output, TemporaryFile("w+") as errors:
        began = perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", *command],
            stdout=output,
            stderr=errors,
            cwd=ROOT,
            env={**os.environ, **environment},
        )
        watchdog = Timer(timeout, process.send_signal, [signal.SIGALRM])
        watchdog.daemon = True
        watchdog.start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = perf_counter() - began
        watchdog.cancel()
        process.returncode = os.waitstatus_to_exitcode(status)
        # A child's peak memory starts at its parent's, so a long output stays unread.
        output.seek(max(output.seek(0, os.SEEK_END) - 2**20, 0))
        errors.seek(0)
        printed, said = output.read(), errors.read().strip()
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    whole = Measurement(
        seconds, usage.ru_utime + usage.ru_stime, megabytes, compiled="compil" in said
    )
    if process.returncode:
        reasons = {-signal.SIGALRM: "too slow", 3: "not certified"}
        failure = f"failed: {said.splitlines()[-1][:100] if said else process.returncode}"
        whole = replace(whole, problem=reasons.get(process.returncode, failure))
    return whole, printed


def _run(
    command: Sequence[str], timeout: float, environment: Mapping[str, str] = {}
) -> Measurement:
    whole, printed = run_module(command, timeout, environment)
    if whole.problem:
        return whole
    # Storm prints its warnings on standard output, before the report.
    report = json.loads("{" + f"\n{printed}".rpartition("\n{")[2])
    report.setdefault("value", report.get("start_value"))
    known = {part.name for part in fields(Measurement)}
    return replace(whole, **{name: report[name] for name in known & set(report)})


class Store:
    """Measurements by name, in a file each, so that runs can share a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._of_this_run: dict[str, Measurement] = {}

    def path(self, key: str, suffix: str) -> Path:
        readable = re.sub(r"[^\w.]+", "-", key)
        return self._folder / f"{readable}-{zlib.crc32(key.encode()):08x}{suffix}"

    def get(self, key: str) -> Measurement | None:
        """A failure is not remembered: a peer may have been installed since."""
        path = self.path(key, ".json")
        found = Measurement(**json.loads(path.read_text())) if path.exists() else None
        return None if found and str(found.problem).startswith("failed") else found

    def obtain(self, key: str, measure: Callable[[], Measurement], reuse: bool) -> Measurement:
        """Nothing is measured twice in a run; with `reuse`, nor is what an earlier run measured."""
        if key not in self._of_this_run:
            stored = self.get(key) if reuse else None
            found = self._of_this_run[key] = stored or measure()
            self.path(key, ".json").write_text(json.dumps(asdict(found)))
            print(f"{key}: {found}{' (stored)' * bool(stored)}", file=sys.stderr)
        return self._of_this_run[key]
