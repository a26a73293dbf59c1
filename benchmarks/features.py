"""Time every feature on a small input, a usual one and one ten times that, as a Markdown table.

The command is timed as a whole process, and the library as the best of two or three calls, each on
a new copy of its input. Growth is the large input's time and peak memory over the usual one's, in
bold beyond fifteen times. Needs Linux, to measure the memory of one call. The exit status is 1 if
anything failed.
"""

import argparse
import ctypes
import gc
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from fnmatch import fnmatch
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from time import perf_counter, process_time

from benchmarks import report
from benchmarks.feature_inputs import Family, Inputs
from benchmarks.feature_rows import ROWS, Row
from benchmarks.measuring import Measurement, run_module, with_warm_kernels

MOST_GROWTH = 15
# Below these, a figure is noise, so growth is counted from them.
LEAST_SECONDS, LEAST_MEGABYTES = 0.005, 5
MOST_RUNS, ENOUGH_SECONDS = 3, 0.7


@cache
def _inputs(folder: str, family: Family, objective: str, size: int) -> Inputs:
    return Inputs(Path(mkdtemp(dir=folder)), family, objective, size)


def _sized_inputs(row: Row, folder: str, scale: float) -> list[Inputs]:
    usual = max(round(row.usual * scale), row.small)
    sizes = (row.small, usual, 10 * usual)
    return [_inputs(folder, row.family, row.objective, size) for size in sizes]


def time_library(name: str, folder: str, scale: float) -> list[Measurement]:
    row, inputs = ROWS[name], _sized_inputs(ROWS[name], folder, scale)
    row.prepare(inputs[1])()  # Imports, and loads or compiles the kernels.
    return [_best_run(row, given) for given in inputs]


def _best_run(row: Row, given: Inputs) -> Measurement:
    """In a virtual machine, a first run can pay dearly for pages that the host has taken back."""
    runs = [_measure(row.prepare(given)) for _ in range(2)]
    while len(runs) < MOST_RUNS and sum(run.seconds for run in runs[1:]) < ENOUGH_SECONDS:
        runs.append(_measure(row.prepare(given)))
    best = min(runs, key=lambda run: run.seconds)
    return replace(best, megabytes=max(run.megabytes for run in runs[1:]))


def command_lines(name: str, folder: str, scale: float) -> list[list[str]]:
    def filled(word: str, given: Inputs) -> str:
        if re.fullmatch(r"\d+N", word):
            return str(int(word[:-1]) * given.size)
        return str(given.file(word)) if "." in word else word

    row = ROWS[name]
    inputs = _sized_inputs(row, folder, scale) if row.command else []
    return [[filled(word, given) for word in str(row.command).split()] for given in inputs]


def _measure(call: Callable[[], object]) -> Measurement:
    gc.collect()
    gc.freeze()  # Earlier rows' objects would slow this one's collections.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    # Python keeps pages for small objects, and a call that reused them would seem to need none.
    ballast, full = [], _peak_megabytes() + 2
    while _peak_megabytes() < full:
        ballast.append([bytes(400) for _ in range(2000)])
    held, began, used = _peak_megabytes(), perf_counter(), process_time()
    result = call()
    found = perf_counter() - began, process_time() - used, _peak_megabytes() - held
    return Measurement(*found, None if getattr(result, "certified", True) else "not certified")


def _peak_megabytes() -> float:
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def time_command(line: Sequence[str]) -> Measurement:
    return with_warm_kernels(lambda: run_module(["mdpdsl", *line], timeout=60)[0])


def cells(found: Sequence[Measurement], clock: str) -> Iterator[str]:
    """The three times, and the growth in time and in memory."""
    problem = next((each.problem for each in found if each.problem), None)
    if problem or not found:
        yield from (problem or "", "")
        return
    seconds = [getattr(each, clock) for each in found]
    yield " / ".join(f"{each:.{3 if each < 0.1 else 2}f}" for each in seconds)
    time = seconds[2] / max(seconds[1], LEAST_SECONDS)
    memory = found[2].megabytes / max(found[1].megabytes, LEAST_MEGABYTES)
    yield ", ".join(f"**{x:.0f}x**" if x > MOST_GROWTH else f"{x:.1f}x" for x in (time, memory))


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.features", description=__doc__, epilog=f"Rows: {' '.join(ROWS)}"
    )
    add = parser.add_argument
    add("rows", nargs="*", default=["*"], metavar="ROW", help="names, or patterns such as 'read-*'")
    add(
        "--cpu", dest="clock", action="store_const", const="cpu", default="seconds", help="CPU time"
    )
    add("--only", choices=["command", "library"])
    add("--scale", type=float, default=1, help="multiplies the usual sizes")
    options = parser.parse_args()
    for pattern in options.rows:
        if not any(fnmatch(name, pattern) for name in ROWS):
            parser.error(f"no row is called {pattern}")
    options.rows = [name for name in ROWS if any(fnmatch(name, each) for each in options.rows)]
    return options


def main() -> int:
    options, failed = read_options(), False
    print(
        f"{'CPU seconds' if options.clock == 'cpu' else 'Seconds'} for the small / usual / large "
        f"input, then the growth of time and of memory from at least {LEAST_SECONDS} s and "
        f"{LEAST_MEGABYTES} MB.\n{report.machine()}\n"
    )
    titles = ("feature", "usual size", "command", "growth", "library", "growth")
    print(*report.heading(*titles), sep="\n")
    # The models live in a worker, since a command's peak memory starts at its parent's.
    with TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as worker:
        for name in options.rows:
            job, library, command = (name, folder, options.scale), [], []
            try:
                if options.only != "command":
                    library = worker.submit(time_library, *job).result()
                if options.only != "library":
                    command = list(map(time_command, worker.submit(command_lines, *job).result()))
            except Exception as error:  # One broken feature leaves the other rows their figures.
                library = [Measurement(0, 0, 0, f"failed: {str(error).partition(chr(10))[0]}")]
            failed |= any(each.problem for each in command + library)
            shown = [*cells(command, options.clock), *cells(library, options.clock)]
            print(report.line(name, f"{ROWS[name].usual * options.scale:,.0f}", *shown), flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
