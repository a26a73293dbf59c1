"""Copying the pairs that a quotient keeps, in one pass, to nodes that may have new numbers."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpdsl.jit.kernel import Kernel, prefetch
from mdpdsl.model.arrays import Flags, Integers
from mdpdsl.solvers.graph.layout import Layout
from mdpdsl.solvers.graph.transition_graph import ForwardArrays
from mdpdsl.solvers.problem import Problem, ProblemArrays
from mdpdsl.system.threads import share

# A node's rows are three dependent look-ups away, which are begun three, two and one times this
# many nodes early. More hides slower memory, and evicts more that is in use.
_PREFETCH_NODES = 8


class Census(NamedTuple):
    """What the kept pairs come to. Each array has shape (nodes,)."""

    pair_counts: Integers
    entry_counts: Integers
    is_entered: Flags  # Whether a kept pair may lead to the node.

    @classmethod
    def of(cls, problem: Problem, kept: Flags) -> "Census":
        count = problem.node_count
        census = cls(
            np.empty(count, np.int32), np.empty(count, np.int32), np.zeros(count, np.bool_)
        )
        run = partial(_count.sized(problem.work), problem.forward, kept, census)
        share(run, problem.first_pair, problem.work, problem.threads)
        return census


class Selection(NamedTuple):
    """What goes where. The layout's `place` is the same for all the members of a merged node."""

    kept: Flags  # (pairs,)
    layout: Layout
    next_member: Integers  # (nodes,), or empty if no nodes are merged


def copy_pairs(problem: Problem, selection: Selection) -> tuple[Problem, Integers]:
    """The new problem, and each of its pairs' original.

    If the layout has room for one more pair in a node, that goes straight to `ended` and pays
    nothing. Its original is -1.
    """
    layout = selection.layout
    pair_count = int(layout.first_pair[-1])
    entry_count = int(layout.first_entry[-1])
    copy = replace(
        problem,
        first_pair=layout.first_pair,
        first_entry=np.zeros(pair_count + 1, np.int32),
        columns=np.empty(entry_count, np.int32),
        probabilities=np.empty(entry_count),
        payoffs=np.zeros(pair_count),  # Zeros that are never written take up no memory.
    )
    source = np.empty(pair_count, np.int32)
    kernel = _copy.sized(entry_count + len(layout.nodes))
    run = partial(kernel, problem.arrays, selection, problem.ended, copy.arrays, source)
    share(run, layout.first_entry, entry_count, problem.threads)
    return copy, source


@Kernel
def _count(graph: ForwardArrays, kept: Flags, census: Census, begin: int, end: int) -> None:
    first_pair, first_entry, columns = graph
    for node in range(np.uint32(begin), np.uint32(end)):
        pairs = entries = 0
        for pair in range(first_pair[node], first_pair[node + 1]):
            if kept[pair]:
                pairs += 1
                for entry in range(first_entry[pair], first_entry[pair + 1]):
                    entries += 1
                    census.is_entered[columns[entry]] = True
        census.pair_counts[node] = pairs
        census.entry_counts[node] = entries


@Kernel
def _copy(
    problem: ProblemArrays,
    selection: Selection,
    ended: int,
    copy: ProblemArrays,
    source: Integers,
    begin: int,
    end: int,
) -> None:
    """Fill in the rows of the places from `begin` to `end`."""
    first_pair, first_entry, columns, probabilities, payoffs = problem
    kept, layout, next_member = selection
    row = np.uint32(layout.first_pair[begin])
    written = np.uint32(layout.first_entry[begin])
    for place in range(begin, end):
        if place + 3 * _PREFETCH_NODES < end:
            prefetch(first_pair, layout.nodes[place + 3 * _PREFETCH_NODES])
            later_pair = first_pair[layout.nodes[place + 2 * _PREFETCH_NODES]]
            prefetch(first_entry, later_pair)
            prefetch(payoffs, later_pair)
            prefetch(kept, later_pair)
            soon_entry = first_entry[first_pair[layout.nodes[place + _PREFETCH_NODES]]]
            prefetch(columns, soon_entry)
            prefetch(probabilities, soon_entry)

        member = layout.nodes[place]
        while member >= 0:
            for pair in range(first_pair[member], first_pair[member + 1]):
                if not kept[pair]:
                    continue
                for entry in range(first_entry[pair], first_entry[pair + 1]):
                    copy.columns[written] = layout.place[columns[entry]]
                    copy.probabilities[written] = probabilities[entry]
                    written = np.uint32(written + 1)
                if payoffs[pair]:
                    copy.payoffs[row] = payoffs[pair]
                source[row] = pair
                row = np.uint32(row + 1)
                copy.first_entry[row] = written
            member = next_member[member] if len(next_member) else np.int32(-1)

        if row < copy.first_pair[place + 1]:
            copy.columns[written] = layout.place[ended]
            copy.probabilities[written] = 1.0
            written = np.uint32(written + 1)
            source[row] = -1
            row = np.uint32(row + 1)
            copy.first_entry[row] = written
