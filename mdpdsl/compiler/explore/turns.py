"""The search's inner loop: how threads take turns to run machines, without returning to Python.

The *leader* hands out *jobs*, each a run of nodes from the queue, to the machines in rotation. Any
thread may take the next job and run it. The leader alone enters the logs, in the order of the jobs,
and goes on with a job that stopped short. It never waits for a job that no thread has taken.

Work is counted in instructions and logged words.
"""

from typing import Any, NamedTuple

from mdpdsl.compiler.explore import state_graph as g
from mdpdsl.compiler.explore.state_graph import StateGraph, claim, enter_log, logged, unclaimed
from mdpdsl.compiler.vm import opcodes as op
from mdpdsl.compiler.vm.backtracking import MergePool
from mdpdsl.compiler.vm.interpreter import Memory, run
from mdpdsl.jit.kernel import Kernel, inlined
from mdpdsl.jit.marks import compare_and_swap, load_shared, store_shared
from mdpdsl.model.arrays import Integers

MOST_MACHINES = 8  # One thread enters every log, and cannot keep up with more.

# The places in `Rotation.turns`.
(
    HANDED_OUT,  # How many jobs have been,
    TAKEN,
    ENTERED,  # and likewise.
    DISMISSED,  # Whether the helpers are to return.
    STOPPED,  # From here on, for each machine: one more than the latest job that it has run.
) = range(5)

_NO_JOB = -1
# How often a thread looks for work before it returns: about a millisecond. With less it must be
# woken more often, and with more it keeps a core from others for longer.
_PATIENCE = 500_000


class Rotation(NamedTuple):
    """Job `j` is for machine `j % size`. The tuples are padded to `MOST_MACHINES`."""

    memories: tuple[Memory, ...]
    pools: tuple[MergePool, ...]
    size: int  # A power of two.
    turns: Integers
    least_work: int  # Of a job, unless it is the only one,
    most_work: int  # and unless it has only one node.


@Kernel
def explore(rotation: Rotation, graph: StateGraph, fuel: int, is_leader: bool) -> int:
    """Take turns until the search is DONE, the fuel is used, or Python must see to something.

    RUNNING means that the thread has run out of patience. A helper has `fuel` for each job.
    """
    turns = rotation.turns
    last = rotation.size - 1
    idle = 0
    while idle < _PATIENCE and not load_shared(turns, DISMISSED):
        job = _NO_JOB
        if is_leader:
            if not idle:
                _hand_out(rotation, graph.counts)
            earliest = turns[ENTERED]
            if earliest == turns[HANDED_OUT]:
                return op.DONE
            if load_shared(turns, STOPPED + (earliest & last)) > earliest:
                job = earliest
                memory = rotation.memories[job & last]
                if memory.ints[op.STATUS] != op.RUNNING:
                    fuel -= logged(memory.ints)[1]
                    status = _enter(memory, graph, turns)
                    if status != op.RUNNING:
                        return status
                    if fuel > 0:
                        idle = 0
                        continue
            if fuel <= 0:
                return op.PAUSED
        if job == _NO_JOB:
            job = _take_job(turns)
        if job == _NO_JOB:
            idle += 1
            continue
        idle = 0
        place = job & last
        fuel_left = run(rotation.memories[place], rotation.pools[place], graph.keys, fuel)
        store_shared(turns, STOPPED + place, job + 1)
        if is_leader:
            fuel = fuel_left
    return op.RUNNING


@inlined
def _hand_out(rotation: Rotation, counts: Integers) -> None:
    """Give each free machine an even share of the nodes that are yet to be entered."""
    turns = rotation.turns
    work_per_node = counts[g.WORK_PER_NODE]
    while turns[HANDED_OUT] < turns[ENTERED] + rotation.size and unclaimed(counts):
        job = turns[HANDED_OUT]
        if job > turns[ENTERED] and unclaimed(counts) * work_per_node < rotation.least_work:
            return
        waiting = unclaimed(counts) + counts[g.CLAIMED] - counts[g.BEGUN]
        share = waiting * work_per_node // rotation.size
        work = min(max(share, rotation.least_work), rotation.most_work)
        claim(rotation.memories[job & rotation.size - 1].ints, counts, 1 + work // work_per_node)
        store_shared(turns, HANDED_OUT, job + 1)


@inlined
def _take_job(turns: Integers) -> Any:
    job = load_shared(turns, TAKEN)
    if job < load_shared(turns, HANDED_OUT) and compare_and_swap(turns, TAKEN, job, job + 1):
        return job
    return _NO_JOB


@inlined
def _enter(memory: Memory, graph: StateGraph, turns: Integers) -> int:
    """Enter the earliest job's log. The status is RUNNING unless Python must see to something."""
    ints = memory.ints
    if not enter_log(ints, memory.reals, graph):
        return op.GRAPH_FULL
    status = int(ints[op.STATUS])
    ints[op.STATUS] = op.RUNNING
    if status == op.DONE:
        turns[ENTERED] += 1
    return op.RUNNING if status <= op.LOG_FULL else status
