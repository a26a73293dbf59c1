"""Qualitative reachability: what may, must or can surely be reached, in about linear time.

`goal` has a flag for each node. `allowed` is a mask of the pairs that may be used, by default all.
"""

from typing import NamedTuple

import numpy as np

from mdpdsl.jit.kernel import Kernel, prefetch
from mdpdsl.model.arrays import Flags, Integers
from mdpdsl.solvers.graph.components import next_members, representatives
from mdpdsl.solvers.graph.end_components import end_components
from mdpdsl.solvers.graph.transition_graph import (
    BackwardArrays,
    ForwardArrays,
    TransitionGraph,
    grouped,
)

# The backward search misses the cache at each of three dependent look-ups, so it begins them four,
# two and one times this many nodes early. More hides slower memory, and evicts more that is in use.
_PREFETCH_NODES = 4
_ARRIVALS_PER_LINE = 16  # Of the cache.


class Attractor(NamedTuple):
    """The result of a breadth-first search backwards from a goal."""

    reached: Flags  # (nodes,), the goal included
    depth: Integers  # (nodes,): the fewest steps to the goal, or -1
    allowed: Flags | None  # The pairs that it could use.

    def nearest_first(self) -> Integers:
        """All nodes in order of depth and then of number."""
        return grouped(self.depth + 1)[1]


class Forced(NamedTuple):
    """Where every policy may reach a goal."""

    reached: Flags  # (nodes,), the goal included
    avoiding: Flags  # (pairs,): the allowed pairs that cannot enter a reached node


class AlmostSure(NamedTuple):
    """Where some policy reaches a goal with probability 1."""

    attractor: Attractor  # Those nodes, and the ways from them to the goal.
    safe: Flags  # (pairs,): those that keep the probability at 1
    cycling: Flags  # (pairs,): includes those of each end component with a probability in (0, 1)
    possible: Flags  # (nodes,): where the probability can be above 0


class _Groups(NamedTuple):
    """Sets of nodes that join an attractor together. With empty lists, each node is its own."""

    representative: Integers  # (nodes,) or empty: the first node of the group
    next_member: Integers  # (nodes,) or empty: the next node of the group, or -1


_SINGLE_NODES = _Groups(np.empty(0, np.int32), np.empty(0, np.int32))


def reachable_from(graph: TransitionGraph, sources: Flags) -> Flags:
    """The nodes that some run from one of the `sources` may pass, the sources included."""
    reached = sources.copy()
    stack = np.empty(graph.node_count, np.int32)
    _search_forward.sized(graph.work)(graph.forward, reached, stack)
    return reached


def can_reach(graph: TransitionGraph, goal: Flags, allowed: Flags | None = None) -> Attractor:
    """Where some policy reaches the goal with positive probability."""
    depth = np.subtract(goal, 1, dtype=np.int32)  # 0 in the goal, and elsewhere -1.
    if goal.any() and not goal.all():
        if graph.has_backward or not (allowed is None or allowed.all()):
            _grow(graph.backward, depth, graph.pair_mask(allowed))
        else:
            _grow(graph.predecessors, depth, np.ones(graph.node_count, np.bool_))
    return Attractor(depth >= 0, depth, allowed)


def cannot_avoid(graph: TransitionGraph, goal: Flags, allowed: Flags | None = None) -> Forced:
    """Where every policy reaches the goal with positive probability."""
    if allowed is None:
        pair_counts = np.diff(graph.first_pair)
    else:
        pair_counts = np.bincount(graph.owner[allowed], minlength=graph.node_count)
    return _forced(graph, goal, graph.pair_mask(allowed), pair_counts, _SINGLE_NODES)


def surely_reach(graph: TransitionGraph, goal: Flags, allowed: Flags | None = None) -> AlmostSure:
    """Where some policy reaches the goal with probability 1.

    A node is *lost* if none does. Once each end component counts as one node, a node is lost just
    when each of its pairs may enter a lost one. So one search backwards from the nodes of
    probability 0 is enough (de Alfaro, 1997).
    """
    allowed = graph.pair_mask(allowed) & ~graph.pairs_of(goal)
    attractor = can_reach(graph, goal, allowed)
    possible = attractor.reached
    no_pairs = np.zeros(graph.pair_count, np.bool_)
    if possible.all():
        return AlmostSure(attractor, allowed, no_pairs, possible)
    at_risk = can_reach(graph, ~possible, allowed).reached & possible
    if not at_risk.any():
        return AlmostSure(attractor, allowed & graph.pairs_of(possible), no_pairs, possible)

    # What is lost even without merging is in no end component, and is far quicker to find.
    lost = cannot_avoid(graph, ~possible, allowed)
    labels, inside = end_components(graph, lost.avoiding & graph.pairs_of(at_risk & ~lost.reached))
    if inside.any():
        representative = representatives(labels)
        exits = allowed & ~inside
        exit_counts = np.bincount(representative[graph.owner[exits]], minlength=graph.node_count)
        groups = _Groups(representative, next_members(representative))
        lost = _forced(graph, ~possible, exits, exit_counts, groups)
    safe = (lost.avoiding | inside) & graph.pairs_of(~lost.reached)
    return AlmostSure(can_reach(graph, goal, safe), safe, inside, possible)


def pairs_avoiding(graph: TransitionGraph, nodes: Flags) -> Flags:
    """The mask of the pairs that cannot enter any of these nodes in one step."""
    allowed = graph.pair_mask()
    if nodes.any():
        entries = np.flatnonzero(nodes[graph.columns])
        allowed[np.searchsorted(graph.first_entry, entries, "right") - 1] = False
    return allowed


def _forced(
    graph: TransitionGraph, goal: Flags, allowed: Flags, pair_counts: Integers, groups: _Groups
) -> Forced:
    """A group joins once all of its pairs may enter. `allowed` becomes the result's `avoiding`."""
    depth = np.maximum(pair_counts, 1).astype(np.int32, copy=False)
    np.negative(depth, out=depth)
    depth[goal] = 0
    _grow(graph.backward, depth, allowed, groups)
    return Forced(depth >= 0, allowed)


def _grow(
    backward: BackwardArrays, depth: Integers, avoiding: Flags, groups: _Groups = _SINGLE_NODES
) -> None:
    search = _search_backward.sized(len(depth) + len(backward.arrivals))
    search(backward, groups, depth, avoiding, np.empty(len(depth), np.int32))


@Kernel
def _search_forward(graph: ForwardArrays, reached: Flags, stack: Integers) -> None:
    first_pair, first_entry, columns = graph
    height = 0
    for node in range(len(reached)):
        if reached[node]:
            stack[height] = node
            height += 1
    while height:
        height -= 1
        source = stack[height]
        for entry in range(first_entry[first_pair[source]], first_entry[first_pair[source + 1]]):
            if not reached[columns[entry]]:
                reached[columns[entry]] = True
                stack[height] = columns[entry]
                height += 1


@Kernel
def _search_backward(
    backward: BackwardArrays, groups: _Groups, depth: Integers, avoiding: Flags, queue: Integers
) -> None:
    """Breadth-first search from the nodes of depth 0. It clears the pairs that enter what it finds.

    Until a group joins, its representative's `depth` is minus the number of pairs that have yet to.
    """
    first_arrival, arrivals, owner = backward
    representative, next_member = groups
    head = tail = 0
    for node in range(len(depth)):
        if depth[node] == 0:
            queue[tail] = node
            tail += 1

    while head < tail:
        if head + 4 * _PREFETCH_NODES < tail:
            prefetch(first_arrival, queue[head + 4 * _PREFETCH_NODES])
            later = first_arrival[queue[head + 2 * _PREFETCH_NODES]]
            prefetch(arrivals, later)
            prefetch(arrivals, later + _ARRIVALS_PER_LINE - 1)
            soon = first_arrival[queue[head + _PREFETCH_NODES]]
            if soon < len(arrivals):
                prefetch(owner, arrivals[soon])
                prefetch(avoiding, arrivals[soon])

        target = np.uint32(queue[head])
        head += 1
        for arrival in range(first_arrival[target], first_arrival[target + 1]):
            pair = arrivals[arrival]
            if not avoiding[pair]:  # It is not allowed, or has been counted already.
                continue
            avoiding[pair] = False
            source = owner[pair]
            member = np.uint32(representative[source]) if len(representative) else source
            if depth[member] < -1:
                depth[member] += 1
            elif depth[member] == -1:
                while True:
                    depth[member] = depth[target] + 1
                    queue[tail] = member
                    tail += 1
                    if not len(next_member) or next_member[member] < 0:
                        break
                    member = np.uint32(next_member[member])
