"""Threads that go through the *phases* of a kernel together, without returning to Python.

Waking a thread takes as long as a short phase does. So each thread enters the kernel once:

    for phase in range(len(claims)):
        for part in its own part, and then the others:
            if claim(claims[phase], part):
                ...
                finish(claims[phase], part)
        if not all_finish(claims[phase], work_per_part):
            return

A part goes to whichever thread claims it, so one thread can do all the work. Another may come late,
or leave when it has waited too long, as it will on a machine that is busy with other things.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from mdpdsl.jit.marks import compare_and_swap, inlined, load_shared, store_shared
from mdpdsl.system.threads import ahead

R = TypeVar("R")
Claims = NDArray[np.int64]

_FREE, _CLAIMED, _FINISHED = range(3)

# Beside the time that a part takes, a thread waits for this many passes of a loop, which is under a
# millisecond. With fewer it leaves at a slight delay. More take the core from other processes.
_SPARE_PATIENCE = 1_000_000


def no_claims(phases: int, parts: int) -> Claims:
    return np.full((phases, parts), _FREE, np.int64)


def in_lockstep(run: Callable[[int], R], threads: int) -> list[R]:
    """Call `run(thread)` for each thread. With more than one, its kernel must be compiled."""
    others = [ahead(partial(run, thread), threads) for thread in range(1, threads)]
    return [run(0), *(result() for result in others)]


@inlined
def claim(claims: Claims, part: int) -> bool:
    return compare_and_swap(claims, part, _FREE, _CLAIMED)


@inlined
def finish(claims: Claims, part: int) -> None:
    store_shared(claims, part, _FINISHED)


@inlined
def all_finish(claims: Claims, work_per_part: int) -> bool:
    """Wait for every part. If that takes too long, the thread that has one will go on alone."""
    patience = work_per_part + _SPARE_PATIENCE
    for part in range(len(claims)):
        while load_shared(claims, part) != _FINISHED:
            patience -= 1
            if patience < 0:
                return False
    return True
