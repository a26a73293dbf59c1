"""The machines of a search, and the threads that help to run them."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import cached_property

import numpy as np

from mdpdsl.compiler.codegen.assembler import Routine
from mdpdsl.compiler.explore import state_graph as g
from mdpdsl.compiler.explore import turns as t
from mdpdsl.compiler.explore.turns import MOST_MACHINES, Rotation
from mdpdsl.compiler.vm import opcodes as op
from mdpdsl.compiler.vm.memory import Machine
from mdpdsl.model.arrays import Integers
from mdpdsl.system.threads import ThreadGroup

# The work of one job, in instructions and logged words.
LEAST_WORK = 3000  # With less, passing it to another core takes much of what that would save.
_MOST_WORK = 50_000  # With more, its log would leave the processor's cache.
_OVERRUN = 10  # A job that has taken so many times the most has been misjudged.
_JOBS_WORTH_HELP = 4  # So many of the least must be waiting.

# In words. A helper stops at a full log, but most searches are small and have only the first.
_SHORT_LOG = 1 << 15
_LONG_LOG = 1 << 19


class Workers:
    """While the queue is short, one machine works alone."""

    def __init__(self, routine: Routine, threads: int) -> None:
        self._routine = routine
        self._threads = min(threads, MOST_MACHINES)
        self.machines = [Machine(routine, _SHORT_LOG)]
        self._turns = np.zeros(t.STOPPED + MOST_MACHINES, np.int64)
        self._helpers: list[Future[int]] = []

    @property
    def current(self) -> Machine:
        """That of the earliest job. After a fault, or a full heap or pool, no helper has it."""
        return self.machines[int(self._turns[t.ENTERED]) % len(self.machines)]

    def rotation(self, generated: int) -> Rotation:
        """`generated` is as in `Memory`."""
        memories = [machine.memory(generated) for machine in self.machines]
        pools = [machine.pool for machine in self.machines]
        padding = MOST_MACHINES - len(self.machines)
        return Rotation(
            memories=(*memories, *memories[:1] * padding),
            pools=(*pools, *pools[:1] * padding),
            size=len(self.machines),
            turns=self._turns,
            least_work=LEAST_WORK,
            most_work=_MOST_WORK,
        )

    def needs_help(self, counts: Integers) -> bool:
        """Whether enough work is waiting. If so, there are machines for it from now on."""
        waiting = int(min(counts[g.NODES], counts[g.MOST_CLAIMED]) - counts[g.BEGUN])
        if self._threads == 1 or waiting * counts[g.WORK_PER_NODE] < _JOBS_WORTH_HELP * LEAST_WORK:
            return False
        if len(self.machines) == 1:
            self._add_machines()
        return True

    def call_helpers(self, job: Callable[[], int], busy_threads: int) -> None:
        """Offer the job to each thread that is neither helping already nor busy."""
        self._helpers = [each for each in self._helpers if not each.done()]
        while len(self._helpers) + busy_threads < self._threads:
            self._helpers.append(self._group.offer(job))

    def dismiss_helpers(self) -> None:
        """Wait until they have returned, as they must before any array is replaced."""
        self._turns[t.DISMISSED] = True
        for helper in self._helpers:
            if not helper.cancel():
                helper.result()
        self._helpers.clear()
        self._turns[t.DISMISSED] = False

    def take_back_overrun(self, counts: Integers) -> None:
        """If nodes are far more work than was thought, share out anew those that are not begun."""
        if counts[g.OPEN_WORK] < _OVERRUN * _MOST_WORK:
            return
        current = self.current
        node = current[op.NODE] + 1
        if node == current[op.END_NODE]:
            return
        self.dismiss_helpers()
        counts[g.CLAIMED] = current.ints[op.END_NODE] = node
        for machine in self.machines:
            if machine is not current:
                machine.rewind()
        self._turns[[t.HANDED_OUT, t.TAKEN]] = self._turns[t.ENTERED] + 1
        self._turns[t.STOPPED :].clip(max=self._turns[t.TAKEN], out=self._turns[t.STOPPED :])

    @cached_property
    def _group(self) -> ThreadGroup:
        return ThreadGroup(self._threads)

    def _add_machines(self) -> None:
        """Jobs are numbered anew, so that the first machine keeps the one that it has."""
        count = MOST_MACHINES if self._threads > 2 else MOST_MACHINES // 2
        self.machines += [Machine(self._routine, _LONG_LOG) for _ in range(count - 1)]
        self._turns[[t.HANDED_OUT, t.TAKEN, t.ENTERED, t.STOPPED]] -= self._turns[t.ENTERED]
