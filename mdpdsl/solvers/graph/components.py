"""Strongly connected components, and which of them are closed, in linear time.

`allowed` is a mask of the pairs that count as edges, by default all of them.
"""

from typing import NamedTuple

import numpy as np

from mdpdsl.jit.kernel import Kernel, prefetch
from mdpdsl.model.arrays import Flags, Integers
from mdpdsl.solvers.graph.transition_graph import (
    Edges,
    ForwardArrays,
    TransitionGraph,
    Unsigned,
    grouped,
)

_LABELLED = 2**32 - 2  # The mark of component 0. It is even, and above every other mark.
_PREFETCH_EDGES = 8  # Of each new node. More are evicted before the search comes back for them.


class DepthFirstSearch(NamedTuple):
    labels: Integers  # (nodes,): the strong components; an edge never leads to a higher label
    order: Integers  # (nodes,): the nodes by label, and then in the order in which they were left
    back_edges: int  # How many entries lead to a node that is later in that order.


class _TarjanStacks(NamedTuple):
    unlabelled: Unsigned  # (nodes,): the nodes that are finished and have no component yet
    path: Unsigned  # (nodes, 3): for each open call, its node, its lowlink and its next edge


def strong_components(graph: TransitionGraph, allowed: Flags | None = None) -> Integers:
    """A label for each node, from 0 up, in reverse topological order."""
    return depth_first(graph, allowed).labels


def depth_first(graph: TransitionGraph, allowed: Flags | None = None) -> DepthFirstSearch:
    count = graph.node_count
    marks = np.zeros(count, np.uint32)
    order = np.empty(count, np.int32)
    stacks = _TarjanStacks(np.empty(count, np.uint32), np.empty((count, 3), np.uint32))
    back_edges = _tarjan.sized(2 * graph.work)(graph.edges(allowed), marks, order, stacks)
    np.subtract(np.uint32(_LABELLED), marks, out=marks)
    marks >>= 1
    return DepthFirstSearch(marks.view(np.int32), order, back_edges)


def closed_components(
    graph: TransitionGraph, allowed: Flags | None = None
) -> tuple[Integers, Flags]:
    """The strong components, and for each whether no allowed pair can leave it."""
    labels = strong_components(graph, allowed)
    return labels, closed_labels(graph, labels, allowed)


def closed_labels(graph: TransitionGraph, labels: Integers, allowed: Flags | None = None) -> Flags:
    """For each label, whether no allowed pair leads from its nodes to those of another."""
    closed = np.ones(int(labels.max(initial=-1)) + 1, np.bool_)
    can_leave = drop_leaving_pairs(graph, labels, graph.pair_mask(allowed))
    closed[labels[can_leave]] = False
    return closed


def count_closed_classes(graph: TransitionGraph, state_count: int) -> int:
    """How many closed components hold one of the first `state_count` nodes."""
    labels, closed = closed_components(graph)
    holds_state = np.zeros(len(closed), np.bool_)
    holds_state[labels[:state_count]] = True
    return int(np.count_nonzero(closed & holds_state))


def drop_leaving_pairs(graph: TransitionGraph, labels: Integers, allowed: Flags) -> Flags:
    """Clear in `allowed` each pair that may lead to another label. Returns who lost a pair."""
    lost_pair = np.zeros(graph.node_count, np.bool_)
    _drop_leaving.sized(graph.work)(graph.forward, labels, allowed, lost_pair)
    return lost_pair


def representatives(labels: Integers) -> Integers:
    """For each node, the first node with the same label, or itself where the label is -1."""
    labelled = np.flatnonzero(labels >= 0)
    first_with_label = np.full(len(labels), len(labels))
    np.minimum.at(first_with_label, labels[labelled], labelled)
    representative = np.arange(len(labels), dtype=np.int32)
    representative[labelled] = first_with_label[labels[labelled]]
    return representative


def next_members(representative: Integers) -> Integers:
    """For each node, the next one with the same representative, or -1."""
    _, by_group = grouped(representative)
    same_group = representative[by_group[1:]] == representative[by_group[:-1]]
    next_member = np.full(len(representative), -1, np.int32)
    next_member[by_group[:-1][same_group]] = by_group[1:][same_group]
    return next_member


@Kernel
def _tarjan(edges: Edges, marks: Unsigned, order: Integers, stacks: _TarjanStacks) -> int:
    """Tarjan's algorithm, with one mark for each node (Pearce, 2016) and without recursion.

    The k-th node that is visited gets the number 2k + 1. A node's mark is
    - 0 until it is visited;
    - its number, which is odd, while it is on the search path;
    - its number less 1 once it is finished;
    - `_LABELLED` less twice its label once its component is complete.

    Returns the number of back edges: those that lead to another node on the path.
    """
    first_edge, successors = edges
    unlabelled, path = stacks
    visited = labelled = unlabelled_count = label = back_edges = 0
    for root in range(len(marks)):
        if marks[root]:
            continue
        node = np.uint32(root)
        depth = 0
        edge = lowlink = np.uint32(0)
        while True:
            end = first_edge[np.uint32(node + 1)]
            if not marks[node]:
                visited += 1
                lowlink = np.uint32(2 * visited + 1)
                marks[node] = lowlink
                edge = first_edge[node]
                for later in range(edge, min(end, np.uint32(edge + _PREFETCH_EDGES))):
                    prefetch(marks, successors[later])
                    prefetch(first_edge, successors[later])

            # Read on through the node's edges, up to the next unvisited child.
            while edge < end and marks[successors[edge]]:
                mark = marks[successors[edge]]
                lowlink = min(lowlink, np.uint32(mark | 1))
                back_edges += int(mark & 1) & int(successors[edge] != node)
                edge = np.uint32(edge + 1)

            if edge < end:  # Descend.
                path[depth, 0] = node
                path[depth, 1] = lowlink
                path[depth, 2] = edge + 1
                depth += 1
                node = successors[edge]
                continue

            number = marks[node]
            marks[node] = number - 1
            unlabelled[unlabelled_count] = node
            unlabelled_count += 1
            if lowlink == number:  # The node is the root of a component.
                bottom = unlabelled_count - 1
                while bottom and marks[unlabelled[bottom - 1]] > number:
                    bottom -= 1
                for place in range(bottom, unlabelled_count):
                    marks[unlabelled[place]] = _LABELLED - 2 * label
                    order[labelled] = unlabelled[place]
                    labelled += 1
                unlabelled_count = bottom
                label += 1

            if depth == 0:
                break
            depth -= 1  # Return to the parent.
            node = path[depth, 0]
            lowlink = min(lowlink, path[depth, 1])
            edge = path[depth, 2]
    return back_edges


@Kernel
def _drop_leaving(graph: ForwardArrays, labels: Integers, allowed: Flags, lost_pair: Flags) -> None:
    first_pair, first_entry, columns = graph
    for node in range(len(labels)):
        for pair in range(first_pair[node], first_pair[node + 1]):
            if allowed[pair]:
                for entry in range(first_entry[pair], first_entry[pair + 1]):
                    if labels[columns[entry]] != labels[node]:
                        allowed[pair] = False
                        lost_pair[node] = True
