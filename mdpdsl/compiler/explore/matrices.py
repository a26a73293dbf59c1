"""Puts a finished search's nodes in declaration order and cuts its rows into stages."""

from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpdsl.compiler.codegen.state_layout import Frame
from mdpdsl.compiler.explore import state_graph as g
from mdpdsl.compiler.explore.bfs import Search
from mdpdsl.compiler.vm import opcodes as op
from mdpdsl.compiler.vm.hash_table import look_up
from mdpdsl.jit.kernel import Kernel, prefetch
from mdpdsl.model.arrays import Floats, Integers
from mdpdsl.model.transitions.stage import Stage
from mdpdsl.system.threads import in_blocks, run_all, share, worthwhile

_BATCH = 1 << 22  # Of nodes, between returns to Python.
_PREFETCH_RUNS = 16  # More hides slower memory, and evicts more that is in use.
_NO_TABLE = np.empty(0, np.int32)


class Runs(NamedTuple):
    """For each node in order, where its rows or its entries are, and where they belong."""

    starts: Integers  # (nodes,), in the search's arrays
    first: Integers  # (nodes + 1,), in the sorted arrays
    threads: int

    @classmethod
    def of(cls, first: Integers, nodes: Integers, skipped: Integers, threads: int) -> "Runs":
        """`skipped` are places among `nodes` whose first item is left out."""
        starts = np.empty(len(nodes), np.int32)
        new_first = np.zeros(len(nodes) + 1, np.int32)
        sizes = new_first[1:]
        locate = _locate.sized(len(nodes))
        in_blocks(lambda part: locate(first, nodes[part], starts[part], sizes[part]), len(nodes))
        starts[skipped] += 1
        sizes[skipped] -= 1
        return cls(starts, _accumulated(new_first), threads)

    def gather(self, items: NDArray[Any], table: Integers = _NO_TABLE) -> NDArray[Any]:
        """A copy of the items in order, each looked up in `table` unless that is empty."""
        gathered = np.empty(self.first[-1], items.dtype)
        self.gather_into(gathered, items, table)
        return gathered

    def gather_into(self, target: NDArray[Any], items: NDArray[Any], table: Integers) -> None:
        """Items go as 32-bit words, so that one compiled form serves whole numbers and reals."""
        total = int(self.first[-1])
        run = _gather.sized(total)
        width = items.itemsize // 4
        words, target = items.view(np.int32), target.view(np.int32)

        def gather_part(begin: int, end: int) -> None:
            for at in range(begin, end, _BATCH):
                starts = self.starts[at : min(at + _BATCH, end)]
                run(words, width, table, starts, self.first[at:], target)

        share(gather_part, self.first, total, self.threads)

    def gather_gains(self, gains: Floats, count: int) -> list[Floats]:
        """Each channel of (channels, items), of which the first `count` items are in use."""
        total = self.first[-1]
        # Zeros that are never written take no memory.
        return [self.gather(each) if each[:count].any() else np.zeros(total) for each in gains]


class Matrices(NamedTuple):
    stages: tuple[Stage, ...]
    row_gains: list[Floats]  # For each channel, the rows of all stages.
    entry_gains: list[Floats]  # For each kept gain, the entries of all stages.


@dataclass(frozen=True, eq=False)
class NodeOrder:
    """The nodes sorted by stage and then by key, which is the order of declaration."""

    states: Integers  # The node of each state.
    state_keys: Integers  # (states, words)
    places: Integers  # Each node's place in its stage.
    stage_starts: list[int]  # Where each stage's nodes start among all, and where the last end.
    rows: Runs
    entries: Runs
    marked: Integers  # The states whose first row is a mark, which `rows` leaves out.

    @classmethod
    def of(cls, search: Search) -> "NodeOrder":
        """The search loses its hash table, and its nodes' first entries."""
        count = search.count(g.NODES)
        nodes, stage_starts, state_keys = _sorted_nodes(search)
        search.release("buckets")
        graph = search.graph
        graph.first_rows[count] = search.count(g.ROWS)
        graph.first_entries[count] = search.count(g.ENTRIES)
        places = np.full(count, stage_starts[1], np.int32)  # The ended node comes after the states.
        for begin, end in pairwise(stage_starts):
            places[nodes[begin:end]] = np.arange(end - begin, dtype=np.int32)

        mark_rows = np.flatnonzero(graph.row_actions[: search.count(g.ROWS)] <= op.MARK)
        mark_nodes = graph.first_rows[:count].searchsorted(mark_rows.astype(np.int32), "right") - 1
        marked = places[mark_nodes]
        rows = Runs.of(graph.first_rows, nodes, marked, search.threads)
        entries = Runs.of(graph.first_entries, nodes, marked[:0], search.threads)
        search.release("first_entries")
        states = nodes[: stage_starts[1]]
        return cls(states, state_keys, places, stage_starts, rows, entries, marked)

    @property
    def first_pair(self) -> Integers:
        return self.rows.first[: len(self.states) + 1]

    @property
    def marks(self) -> Integers:
        """The search's row for each of `marked`."""
        return self.rows.starts[self.marked] - 1

    def stage_slices(self, runs: Runs) -> list[slice]:
        """Each stage's share of the rows or of the entries, once they are in order."""
        return list(starmap(slice, pairwise(runs.first[self.stage_starts].tolist())))

    def take_stages(self, search: Search) -> Matrices:
        """Sort the search's arrays. It loses each one before the next is copied."""
        rows, entries = self.rows, self.entries
        first_entry = np.zeros(rows.first[-1] + 1, np.int32)
        rows.gather_into(first_entry[1:], search.graph.row_sizes, _NO_TABLE)
        _accumulated(first_entry)
        search.release("row_sizes")
        row_gains = rows.gather_gains(search.graph.row_gains, search.count(g.ROWS))
        search.release("row_gains")
        entry_gains = entries.gather_gains(search.graph.entry_gains, search.count(g.ENTRIES))
        search.release("entry_gains")
        columns = entries.gather(search.graph.columns, self.places)
        search.release("columns")
        probabilities = entries.gather(search.graph.probabilities)
        search.release("probabilities")

        # A stage's columns are the next stage's nodes, and the last's are the states and `ended`.
        widths = [*np.diff(self.stage_starts[1:]).tolist(), len(self.states) + 1]
        parts = zip(self.stage_slices(rows), self.stage_slices(entries), widths, strict=True)
        stages = []
        for own_rows, own_entries, width in parts:
            first = first_entry[own_rows.start : own_rows.stop + 1]
            if own_entries.start:
                first = first - own_entries.start
            stages.append(Stage(first, columns[own_entries], probabilities[own_entries], width))
        return Matrices(tuple(stages), row_gains, entry_gains)


def _accumulated(sizes: Integers) -> Integers:
    return np.cumsum(sizes, dtype=sizes.dtype, out=sizes)


def _sorted_nodes(search: Search) -> tuple[Integers, list[int], Integers]:
    """The nodes by stage and then by key, where each stage starts, and the states' keys.

    Sorting plain numbers and looking them up again is much faster than finding their order.
    """
    frame = search.frame
    keys = search.keys
    if frame.key_width == 1:
        keys = _sorted(keys[:, 0], search.threads)[:, None]
    else:
        keys = keys.take(np.lexsort(keys.T[::-1]), axis=0)
    stages = _by_stage(frame, keys)
    stage_starts = np.cumsum([0, *map(len, stages)]).tolist()
    nodes = np.empty(stage_starts[-1], np.int32)
    for own_keys, (begin, end) in zip(stages, pairwise(stage_starts), strict=True):
        look_up(search.key_table, own_keys, nodes[begin:end])
    return nodes, stage_starts, stages[0]


def _by_stage(frame: Frame, keys: Integers) -> list[Integers]:
    """Each stage's keys. Large temporary arrays would take longer than the rest."""
    stages = np.empty(len(keys), np.min_scalar_type(-frame.stage_count - 1))
    in_blocks(lambda part: np.copyto(stages[part], frame.stage_of(keys[part])), len(keys))
    whole_keys = keys.view(f"V{keys.itemsize * frame.key_width}").ravel()
    return [
        whole_keys[stages == stage].view(np.int64).reshape(-1, frame.key_width)
        for stage in range(frame.stage_count)
    ]


def _sorted(numbers: Integers, threads: int) -> Integers:
    """With threads, the lower and the upper half are sorted apart."""
    if worthwhile(threads, len(numbers)) == 1:
        return np.sort(numbers)
    middle = len(numbers) // 2
    numbers = np.partition(numbers, middle)
    run_all([numbers[:middle].sort, numbers[middle:].sort], threads)
    return numbers


@Kernel
def _locate(first: Integers, nodes: Integers, starts: Integers, sizes: Integers) -> None:
    for place in range(len(nodes)):
        node = np.uint32(nodes[place])
        starts[place] = first[node]
        sizes[place] = first[node + 1] - first[node]


@Kernel
def _gather(
    source: Integers,
    width: int,
    table: Integers,
    starts: Integers,
    first: Integers,
    target: Integers,
) -> None:
    """Copy each run, whose items have `width` words."""
    for run in range(len(starts)):
        if run + _PREFETCH_RUNS < len(starts):
            prefetch(source, width * np.int64(starts[run + _PREFETCH_RUNS]))
        at = width * np.int64(starts[run])
        place = width * np.int64(first[run])
        end = width * np.int64(first[run + 1])
        while place < end:
            word = source[np.uint64(at)]
            target[np.uint64(place)] = table[np.uint32(word)] if len(table) else word
            at += 1
            place += 1
