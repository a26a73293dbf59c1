"""Maximal end components: the sets of nodes in which a policy can stay, and move about, forever."""

from typing import NamedTuple

import numpy as np

from mdpdsl.jit.kernel import Kernel
from mdpdsl.model.arrays import Flags, Integers
from mdpdsl.solvers.graph.components import depth_first, drop_leaving_pairs
from mdpdsl.solvers.graph.transition_graph import BackwardArrays, ForwardArrays, TransitionGraph

# The entries that one local search may read, at first and as a factor for each later pass. More
# finds larger closed sets without another whole pass, and wastes more on the searches that fail.
_FIRST_SEARCH_BUDGET = 16
_SEARCH_BUDGET_GROWTH = 4

_SPLIT_OFF = -1  # In place of a search's number, for a node whose closed set has been found.


class EndComponents(NamedTuple):
    labels: Integers  # (nodes,): from 0 up with no gaps, or -1 outside every component
    inside: Flags  # (pairs,): the pairs that stay in their component


class _SearchBuffers(NamedTuple):
    roots: Integers  # (nodes,): a stack of the nodes to search from
    last_search: Integers  # (nodes,): the number of the last search that met the node
    found: Integers  # (nodes,): the queue of the current search


def end_components(graph: TransitionGraph, allowed: Flags | None = None) -> EndComponents:
    """The maximal end components among the `allowed` pairs, by default among all.

    The usual algorithm: find the strong components, drop the pairs that may leave theirs, and
    repeat until none does. Between those passes, short searches split off small closed sets, so a
    long chain does not need a pass for each link (after Chatterjee and Henzinger, 2011).
    """
    inside = graph.pair_mask(allowed)
    budget = _FIRST_SEARCH_BUDGET
    while inside.any():
        labels = depth_first(graph, inside).labels
        lost_pair = drop_leaving_pairs(graph, labels, inside)
        if not lost_pair.any():
            return EndComponents(_without_gaps(labels, graph.owner[inside]), inside)
        if not inside.any():
            break
        buffers = _SearchBuffers(*np.zeros((3, graph.node_count), np.int32))
        split_off = _split_off_closed_sets.sized(2 * graph.work)
        split_off(graph.forward, graph.backward, inside, lost_pair, budget, buffers)
        budget = min(_SEARCH_BUDGET_GROWTH * budget, graph.work)
    return EndComponents(np.full(graph.node_count, -1, np.int32), inside)


def _without_gaps(labels: Integers, members: Integers) -> Integers:
    """Number the labels that the `members` have from 0 up, and replace the others by -1."""
    is_used = np.zeros(len(labels), np.bool_)
    is_used[labels[members]] = True
    new_labels: Integers = np.where(is_used, np.cumsum(is_used, dtype=np.int32) - 1, -1)
    return new_labels[labels]


@Kernel
def _split_off_closed_sets(
    graph: ForwardArrays,
    backward: BackwardArrays,
    allowed: Flags,
    lost_pair: Flags,
    budget: int,
    buffers: _SearchBuffers,
) -> None:
    """Search forward from each node that lost a pair, to see if it is now shut in a small set.

    No pair that enters such a set from outside can be in an end component. So those pairs are
    dropped, and their owners are searched from in turn. A search gives up after `budget` entries,
    or at its first step once the failed searches have cost as much as a whole pass.
    """
    first_pair, first_entry, columns = graph
    first_arrival, arrivals, owner = backward
    roots, last_search, found = buffers
    root_count = 0
    for node in range(len(lost_pair)):
        if lost_pair[node]:
            roots[root_count] = node
            root_count += 1

    search = 0
    credit = len(columns)
    while root_count:
        root_count -= 1
        root = roots[root_count]
        lost_pair[root] = False
        if last_search[root] == _SPLIT_OFF:
            continue

        search += 1
        last_search[root] = search
        found[0] = root
        found_count = 1
        expanded = spent = 0
        limit = budget if credit > 0 else 0
        while expanded < found_count and spent <= limit:
            for pair in range(first_pair[found[expanded]], first_pair[found[expanded] + 1]):
                if allowed[pair]:
                    for entry in range(first_entry[pair], first_entry[pair + 1]):
                        spent += 1
                        if last_search[columns[entry]] != search:
                            last_search[columns[entry]] = search
                            found[found_count] = columns[entry]
                            found_count += 1
                    if spent > limit and found_count > expanded + 1:
                        break
            expanded += 1
        if expanded < found_count:  # The search gave up.
            credit -= spent
            continue

        for place in range(found_count):
            last_search[found[place]] = _SPLIT_OFF
        for place in range(found_count):
            for arrival in range(first_arrival[found[place]], first_arrival[found[place] + 1]):
                source = owner[arrivals[arrival]]
                if allowed[arrivals[arrival]] and last_search[source] != _SPLIT_OFF:
                    allowed[arrivals[arrival]] = False
                    if not lost_pair[source]:
                        lost_pair[source] = True
                        roots[root_count] = source
                        root_count += 1
