"""Where a sweep's points run: in this process while they are small and quick, then on workers."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from statistics import median
from time import process_time
from typing import Any

from mdpdsl.diagnostics import Diagnostic
from mdpdsl.jit.kernel import expect_many_calls
from mdpdsl.parallel.cluster import cluster_workers
from mdpdsl.parallel.jobs import WorkerLost, Workers, run_jobs
from mdpdsl.parallel.processes import local_workers
from mdpdsl.sweeps.points import PointResult, declared_states, run_point
from mdpdsl.sweeps.study import Point, Study
from mdpdsl.system import progress
from mdpdsl.system.cores import usable_cores

Waiting = deque[tuple[int, Point]]  # Each point with its row of the table.
Finish = Callable[[int, PointResult], None]  # Takes a row and its result.

# A larger point might exhaust the memory, which should end a worker and not the sweep.
_SMALL = {"max_states": 100_000, "max_transitions": 10_000_000}
_SMALL_BYTES = 1_000_000
_SECONDS_WORTH_PROCESSES = 4.0  # With less work left, starting workers costs more than it saves.
_SECONDS_TO_WARM_UP = 1.0  # The first point also pays for imports, which the others will not.
_POINTS_TIMED = 5  # The time still to come is estimated from this many recent points.


def run_points(
    study: Study,
    waiting: Waiting,
    finish: Finish,
    jobs: int | None,
    threads: int | None,
    cluster: Any,
) -> None:
    """Run the points on up to `jobs` processes of `threads` threads each, or on the `cluster`."""
    processes = jobs or max(len(usable_cores()) // (threads or 1), 1)
    if cluster is None:
        _run_here(study, waiting, finish, processes, threads)
    if not waiting:
        return
    if cluster is None:
        place = local_workers(len(waiting), processes, threads)
    else:
        place = cluster_workers(cluster, threads)
    with place as workers:
        _run_on(workers, study, waiting, finish)


def _run_here(
    study: Study, waiting: Waiting, finish: Finish, processes: int, threads: int | None
) -> None:
    """Work in this process for as long as starting others would cost more than it saves.

    A point that is large enough to endanger this process stays `waiting`, with all after it.
    """
    if not waiting or _is_plainly_large(study, waiting[0][1]):
        return
    limits = study.reading["limits"]
    lowered = replace(limits, **{name: min(n, getattr(limits, name)) for name, n in _SMALL.items()})
    small_study = replace(study, reading={**study.reading, "limits": lowered})
    is_own_status = partial(_is_status_from, threading.get_ident())
    recent_seconds = deque[float](maxlen=_POINTS_TIMED)
    while waiting:
        row, point = waiting[0]
        began = process_time() + (0 if recent_seconds else _SECONDS_TO_WARM_UP)
        with progress.muted([progress.LOGGER], is_own_status):  # It would cover the sweep's.
            result = run_point(small_study, point, threads)
        if lowered != limits and any(each.code == "too-large" for each in result.diagnostics):
            return
        waiting.popleft()
        finish(row, result)
        recent_seconds.append(process_time() - began)
        seconds_to_come = median(recent_seconds) * len(waiting)
        if min(processes, len(waiting)) > 1 and seconds_to_come > _SECONDS_WORTH_PROCESSES:
            return
        expect_many_calls(seconds_to_come)


def _is_plainly_large(study: Study, point: Point) -> bool:
    """Finding that out by trying would load machine code here, and then again in each worker."""
    return study.size > _SMALL_BYTES or declared_states(study, point) > _SMALL["max_states"]


def _is_status_from(thread: int, record: logging.LogRecord) -> bool:
    return record.levelno == logging.DEBUG and record.thread == thread


def _run_on(workers: Workers, study: Study, waiting: Waiting, finish: Finish) -> None:
    # Points mostly grow along an axis, and the longest should not be the last to begin. So the
    # last two rounds run in reverse.
    last_rounds = [waiting.pop() for _ in range(min(2 * workers.capacity(), len(waiting)))]
    order = [*waiting, *last_rounds]
    jobs = [partial(run_point, study, point) for _, point in order]
    for index, result in run_jobs(workers, jobs):
        row, _ = order[index]
        finish(row, _worker_died() if isinstance(result, WorkerLost) else result)


def _worker_died() -> PointResult:
    message = "the worker died on this point, and again when it ran alone"
    hint = "it may have run out of memory; `--max-states` stops such a point sooner"
    return PointResult(None, (Diagnostic("worker-died", message, hint=hint),))
