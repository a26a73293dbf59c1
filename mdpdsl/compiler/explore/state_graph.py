"""What a search has found, and how a machine's log is entered in it.

Logs are entered in the order of their nodes, so every number in the graph is the same however many
machines ran.
"""

from typing import Any, NamedTuple

import numpy as np

from mdpdsl.compiler.vm import opcodes as op
from mdpdsl.compiler.vm.hash_table import KeyTable, Words, copy_words, find_bucket, intern
from mdpdsl.compiler.vm.summation import add_probability
from mdpdsl.jit.kernel import inlined, prefetch
from mdpdsl.model.arrays import Flags, Floats, Integers

# The places in `StateGraph.counts`.
(
    NODES,
    ROWS,
    ENTRIES,
    ACTIONS,
    BEGUN,  # How many nodes have their first row and entry noted.
    CLAIMED,  # How many have gone to a machine.
    MOST_CLAIMED,
    DEPTH,  # Of the latest log's nodes.
    LEVEL_END,  # The first node that is deeper.
    WORK,  # Instructions and logged words, for the claims that are finished.
    OPEN_WORK,  # Likewise, for one of which only a part has been entered.
    WORK_PER_NODE,  # In the latest log.
    ROW_START,  # The latest row's first entry.
    SHIFT,  # Of the nodes' buckets, as in `KeyTable`.
    COUNTS,
) = range(15)

_CONTINUED = -1  # In place of a logged row's node: the graph has the row's first part.
_PREFETCH_ENTRIES = 16  # More hides slower memory, and evicts more that is in use.


class StateGraph(NamedTuple):
    """Nodes have rows and rows have entries, each in one run. All arrays have room to spare."""

    counts: Integers
    # For each node:
    keys: Integers  # (nodes * words,)
    buckets: Integers  # The hash table of `keys`.
    last_entries: Integers  # The latest entry that leads to it, plus one.
    parent_rows: Integers  # The first row that leads to it.
    first_rows: Integers
    first_entries: Integers
    # For each action:
    actions: Integers  # (actions * words,): a declaration's number, then the arguments
    action_buckets: Integers
    taken: Flags  # Whether it has a row.
    # For each row:
    row_actions: Integers
    row_sizes: Integers
    row_gains: Floats  # (channels, rows)
    # For each entry:
    columns: Integers
    probabilities: Floats
    errors: Floats  # What rounding took from the probabilities of the latest row, from its start.
    entry_gains: Floats  # (kept gains, entries)


@inlined
def unclaimed(counts: Integers) -> Any:
    """How many nodes wait in the queue."""
    return min(counts[NODES], counts[MOST_CLAIMED]) - counts[CLAIMED]


@inlined
def claim(ints: Integers, counts: Integers, most: Any) -> None:
    """Give a machine up to `most` of the next nodes, all of one depth."""
    first = counts[CLAIMED]
    is_deeper = first >= counts[LEVEL_END]
    left_in_level = most if is_deeper else counts[LEVEL_END] - first
    counts[CLAIMED] += min(most, unclaimed(counts), left_in_level)
    ints[op.NODE] = first - 1
    ints[op.FIRST_NODE] = first
    ints[op.END_NODE] = counts[CLAIMED]
    ints[op.DEPTH] = counts[DEPTH] + (1 if is_deeper else 0)
    ints[op.WORK] = 0


@inlined
def logged(ints: Integers) -> tuple[Any, Any]:
    """How many rows and entries are in a machine's log."""
    row_words = np.uint32(ints[op.ROW_TOP] - ints[op.ROW_LOG])
    entry_words = np.uint32(ints[op.ENTRY_TOP] - ints[op.ENTRY_LOG])
    rows = row_words // np.uint32(ints[op.ROW_WIDTH])
    entries = entry_words // np.uint32(1 + ints[op.FRAME_WIDTH])
    return np.int64(rows), np.int64(entries)


@inlined
def enter_log(ints: Integers, reals: Floats, graph: StateGraph) -> bool:
    """Move a machine's log to the graph; false if that might lack room for it."""
    counts = graph.counts
    rows, entries = logged(ints)
    if (
        counts[NODES] + entries >= len(graph.first_rows)
        or counts[ENTRIES] + entries > len(graph.columns)
        or counts[ROWS] + rows >= len(graph.row_actions)
    ):
        return False
    if ints[op.DEPTH] > counts[DEPTH]:
        counts[DEPTH] = ints[op.DEPTH]
        counts[LEVEL_END] = counts[NODES]
    if not _number_actions(ints, graph):
        return False

    known = counts[NODES]
    table = KeyTable(graph.keys, graph.buckets, ints[op.KEY_WIDTH], counts[SHIFT])
    successors = graph.columns[counts[ENTRIES] : counts[ENTRIES] + entries]
    first_key = ints[op.ENTRY_LOG] + 1
    counts[NODES] = intern(table, known, ints, first_key, 1 + ints[op.FRAME_WIDTH], successors)
    _enter_rows(ints, reals, graph, successors, known)
    _empty_log(ints)

    nodes_run = max(ints[op.NODE] + 1 - ints[op.FIRST_NODE], 1)
    counts[WORK_PER_NODE] = 1 + ints[op.WORK] // nodes_run
    counts[OPEN_WORK] = ints[op.WORK]
    if ints[op.STATUS] == op.DONE:
        counts[WORK] += ints[op.WORK]
        counts[OPEN_WORK] = 0
    return True


@inlined
def _number_actions(ints: Integers, graph: StateGraph) -> bool:
    """Note each logged row's action; false if there is no room for a new one.

    The first actions in the table are the declarations themselves, so a model in which none has
    parameters needs no look-up.
    """
    counts = graph.counts
    width = ints[op.ACTION_WIDTH]
    row_width = ints[op.ROW_WIDTH]
    row = counts[ROWS]
    at, top = ints[op.ROW_LOG], ints[op.ROW_TOP]
    while at < top:
        key = at + op.ROW_ACTION
        number = ints[np.uint64(key)]
        if width > 1 and number >= 0:
            bucket = find_bucket(
                graph.actions, width, graph.action_buckets, Words(ints, key, width)
            )
            if not graph.action_buckets[bucket]:
                if counts[ACTIONS] * width == len(graph.actions):
                    return False
                copy_words(graph.actions, counts[ACTIONS] * width, ints, key, width)
                counts[ACTIONS] += 1
                graph.action_buckets[bucket] = counts[ACTIONS]
            number = graph.action_buckets[bucket] - 1
        if number >= 0:
            graph.taken[np.uint64(number)] = True
        if ints[np.uint64(at + op.ROW_NODE)] != _CONTINUED:
            graph.row_actions[np.uint64(row)] = number
            row += 1
        at += row_width
    return True


@inlined
def _enter_rows(
    ints: Integers, reals: Floats, graph: StateGraph, successors: Integers, known: Any
) -> None:
    """Entries of a row that lead to one node add up, unless each keeps its own gains.

    `successors` has each logged entry's node; those from the number `known` on are new.
    """
    counts = graph.counts
    last_entries = graph.last_entries
    kept_gains = len(graph.entry_gains)
    rows, entries = counts[ROWS], counts[ENTRIES]
    row_start = counts[ROW_START]
    begun = counts[BEGUN]
    row_width = ints[op.ROW_WIDTH]
    entry_width = 1 + ints[op.FRAME_WIDTH]
    at, top = ints[op.ROW_LOG], ints[op.ROW_TOP]  # The address of the logged row, and the end.
    outcome = ints[op.ENTRY_LOG]  # The address of the logged entry,
    place = 0  # and its place in `successors`.
    while True:
        owner = ints[np.uint64(at + op.ROW_NODE)] if at < top else ints[op.NODE]
        while begun <= owner:
            graph.first_rows[np.uint64(begun)] = rows
            graph.first_entries[np.uint64(begun)] = entries
            begun += 1
        if at == top:
            break
        if owner != _CONTINUED:
            rows += 1
            row_start = entries
        row = np.uint64(rows - 1)
        at += row_width
        end = ints[np.uint64(at + op.ROW_ENTRIES)] if at < top else ints[op.ENTRY_TOP]
        while outcome < end:
            node = np.uint32(successors[np.uint64(place)])
            probability = reals[np.uint64(outcome)]
            outcome += entry_width
            place += 1
            if place + _PREFETCH_ENTRIES < len(successors):
                prefetch(last_entries, np.uint32(successors[np.uint64(place + _PREFETCH_ENTRIES)]))
            if node == known:
                graph.parent_rows[node] = row
                known += 1
            elif last_entries[node] > row_start and not kept_gains:
                same = np.uint32(last_entries[node] - 1)
                in_row = np.uint32(same - row_start)
                add_probability(graph.probabilities, same, graph.errors, in_row, probability)
                continue
            entry = np.uint64(entries)
            graph.columns[entry] = node
            graph.probabilities[entry] = probability
            graph.errors[np.uint32(entries - row_start)] = 0.0
            entries += 1
            last_entries[node] = entries
            for channel in range(kept_gains):
                graph.entry_gains[channel, entry] = reals[outcome - kept_gains + channel]
        graph.row_sizes[row] = entries - row_start
        for channel in range(len(graph.row_gains)):
            gain = reals[np.uint64(at - 1 - channel)]
            if gain or owner == _CONTINUED:  # Zeros take no memory until one is written.
                graph.row_gains[channel, row] = gain
    counts[ROWS], counts[ENTRIES] = rows, entries
    counts[ROW_START] = row_start
    counts[BEGUN] = begun


@inlined
def _empty_log(ints: Integers) -> None:
    """An open row stays, so that its gains add up as if the log had not been cut."""
    first = ints[op.ROW_LOG]
    width = ints[op.ROW_WIDTH]
    ints[op.WORK] += ints[op.ROW_TOP] - first + ints[op.ENTRY_TOP] - ints[op.ENTRY_LOG]
    if ints[op.AFTER_ROW]:
        copy_words(ints, first, ints, ints[op.ROW_TOP] - width, width)
        ints[first + op.ROW_NODE] = _CONTINUED
    ints[op.ROW_TOP] = first + width if ints[op.AFTER_ROW] else first
    ints[op.ENTRY_TOP] = ints[op.ENTRY_LOG]
