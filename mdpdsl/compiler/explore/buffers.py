"""The arrays of a search's graph, and how they grow."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mdpdsl.compiler.codegen.state_layout import Frame
from mdpdsl.compiler.explore import state_graph as g
from mdpdsl.compiler.explore.state_graph import StateGraph
from mdpdsl.compiler.vm.hash_table import KeyTable, empty_buckets, index_keys
from mdpdsl.model.arrays import Integers, lengthened
from mdpdsl.model.states import WORD_BITS

# The sizes, in words, that an array takes before it starts to double. Copying is slow, and spare
# room costs nothing until it is used. Nodes get less, since their buckets spread over all of
# theirs.
_FIRST_SIZE = 4096
_SIZES = (_FIRST_SIZE, 1 << 22, 1 << 25)
_NODE_SIZES = (_FIRST_SIZE, 1 << 21, 1 << 23)
_LARGEST_INDEX = 2**31 - 2

# A bucket for every possible key saves hashing, and is worth up to so many buckets for each key
# held.
_DIRECT_BUCKETS_PER_KEY = 8

_NODE_ARRAYS = ("first_rows", "first_entries", "last_entries", "parent_rows")
_ROW_ARRAYS = ("row_actions", "row_sizes", "row_gains")
_ENTRY_ARRAYS = ("columns", "probabilities", "errors", "entry_gains")
_ZEROED = ("last_entries", "row_gains")


def new_graph(frame: Frame, keys: Integers, actions: Integers, spreads: bool) -> StateGraph:
    """A graph whose nodes are `keys`; unless it `spreads`, only they are ever claimed."""
    counts = np.zeros(g.COUNTS, np.int64)
    counts[g.NODES] = len(keys)
    counts[g.ACTIONS] = len(actions)
    counts[g.WORK_PER_NODE] = 1
    counts[g.MOST_CLAIMED] = _LARGEST_INDEX if spreads else len(keys)
    arrays: dict[str, Any] = dict.fromkeys(StateGraph._fields, np.empty(0, np.int32))
    arrays |= {
        "counts": counts,
        "keys": keys.ravel(),
        "actions": actions.ravel(),
        "taken": np.empty(0, np.bool_),
        "row_gains": np.empty((frame.channels, 0)),
        "probabilities": np.empty(0),
        "errors": np.empty(0),
        "entry_gains": np.empty((frame.kept_gains, 0)),
    }
    *_, graph = growing(StateGraph(**arrays), frame, 1, 1)
    return graph


def growing(graph: StateGraph, frame: Frame, rows: int, entries: int) -> Iterator[StateGraph]:
    """Graphs of which the last can take a log of this size, and at least one more action.

    They come an array at a time, so that the caller can let go of each old one.
    """
    sizes = _new_sizes(graph, frame, rows, entries)
    for name, size in sizes.items():
        array = getattr(graph, name)
        if name == "errors":  # Only the open row's are in use, and the rest was never written to.
            array = array[: graph.counts[g.ENTRIES] - graph.counts[g.ROW_START]]
        graph = graph._replace(**{name: lengthened(array, size, zeroed=name in _ZEROED)})
        del array
        yield graph
    if size := sizes.get("first_rows", 0):
        keys = lengthened(graph.keys, size * frame.key_width)
        graph = graph._replace(keys=keys, buckets=np.empty(0, np.int32))
        yield graph
        graph = graph._replace(buckets=_node_buckets(keys, frame, graph.counts))
        yield graph
    actions = int(graph.counts[g.ACTIONS])
    if actions * frame.action_width == len(graph.actions):
        size = max(2 * actions, _FIRST_SIZE)
        keys = lengthened(graph.actions, size * frame.action_width)
        buckets = empty_buckets(4 * size)
        index_keys(KeyTable(keys, buckets, frame.action_width, 0), actions)
        taken = lengthened(graph.taken, size, zeroed=True)
        yield graph._replace(actions=keys, action_buckets=buckets, taken=taken)


def _new_sizes(graph: StateGraph, frame: Frame, rows: int, entries: int) -> dict[str, int]:
    """The length for each array that is too short. Each entry may lead to a new node."""
    counts = graph.counts.tolist()
    sizes: dict[str, int] = {}
    for names, needed, steps, words in (
        (_NODE_ARRAYS, counts[g.NODES] + entries + 1, _NODE_SIZES, frame.key_width),
        (_ROW_ARRAYS, counts[g.ROWS] + rows + 1, _SIZES, frame.channels),
        (_ENTRY_ARRAYS, counts[g.ENTRIES] + entries, _SIZES, frame.kept_gains),
    ):
        if needed > len(getattr(graph, names[0])):
            sizes |= dict.fromkeys(names, _next_size(needed, steps, words or 1))
    return sizes


def _next_size(needed: int, steps: tuple[int, ...], words: int) -> int:
    """A power of two that holds `needed` items of so many words each."""
    if needed > _LARGEST_INDEX:
        raise MemoryError("32-bit indices cannot hold this model")
    least = next((step // words for step in steps if step // words >= needed), needed)
    return min(1 << int(least - 1).bit_length(), _LARGEST_INDEX)


def _node_buckets(keys: Integers, frame: Frame, counts: Integers) -> Integers:
    """New buckets for the nodes: one for every possible key if keys are short, and else hashed."""
    capacity = len(keys) // frame.key_width
    spreads = counts[g.MOST_CLAIMED] == _LARGEST_INDEX
    affordable_bits = min((_DIRECT_BUCKETS_PER_KEY * capacity).bit_length(), 32)
    if spreads and frame.key_bits < affordable_bits:
        shift = WORD_BITS - frame.key_bits
        buckets: Integers = np.zeros(1 << frame.key_bits, np.int32)
    else:
        shift = 0
        buckets = empty_buckets(capacity)
    counts[g.SHIFT] = shift
    index_keys(KeyTable(keys, buckets, frame.key_width, shift), int(counts[g.NODES]))
    return buckets
