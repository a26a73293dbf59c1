"""The graph of an MDP: which successors each action may have, whatever the probabilities.

A *node* owns *pairs* (its state-action pairs), and a pair owns *entries* (its possible successors).
Both levels are stored as compressed sparse rows. A set of pairs is a mask with a flag for each
pair. A policy is an array with a pair for each node, or -1 where it has none.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mdpdsl.jit.kernel import Kernel
from mdpdsl.model.arrays import Flags, Integers

Unsigned = Any
"""An array of uint32. Kernels index with these, which spares Numba's test for a negative index."""


def unsigned(indices: Integers) -> Unsigned:
    """The same indices as uint32, without a copy if they are contiguous int32."""
    return np.ascontiguousarray(indices, np.int32).view(np.uint32)


class ForwardArrays(NamedTuple):
    """A graph as kernels take it."""

    first_pair: Unsigned  # (nodes + 1,)
    first_entry: Unsigned  # (pairs + 1,)
    columns: Unsigned  # (entries,)


class Edges(NamedTuple):
    """A plain directed graph, in which it does not matter which pair leads where."""

    first_edge: Unsigned  # (nodes + 1,)
    successors: Unsigned  # (edges,), or longer


class BackwardArrays(NamedTuple):
    """The reversed graph: for each node, the pairs that may lead to it."""

    first_arrival: Unsigned  # (nodes + 1,): where each node's part of `arrivals` starts
    arrivals: Unsigned  # (entries,): pairs
    owner: Unsigned  # (pairs,): the node that each pair belongs to


@dataclass(frozen=True, eq=False, repr=False)
class TransitionGraph:
    """Nodes, their pairs and the pairs' successors, in int32 arrays."""

    first_pair: Integers  # (nodes + 1,): node n owns the pairs from first_pair[n] up to the next
    first_entry: Integers  # (pairs + 1,): likewise, the entries of each pair
    columns: Integers  # (entries,): the successor node

    @property
    def node_count(self) -> int:
        return len(self.first_pair) - 1

    @property
    def pair_count(self) -> int:
        return len(self.first_entry) - 1

    @property
    def work(self) -> int:
        """About how many steps of an inner loop one pass over the graph takes."""
        return self.node_count + len(self.columns)

    @cached_property
    def nonterminal(self) -> Flags:
        """(nodes,): whether the node has a pair."""
        return self.first_pair[1:] > self.first_pair[:-1]

    @cached_property
    def owner(self) -> Integers:
        """(pairs,): the node that each pair belongs to."""
        owner = np.zeros(self.pair_count + 1, np.int32)
        _fill_owners.sized(self.node_count + self.pair_count)(unsigned(self.first_pair), owner)
        return owner[:-1]

    @property
    def forward(self) -> ForwardArrays:
        return ForwardArrays(
            unsigned(self.first_pair), unsigned(self.first_entry), unsigned(self.columns)
        )

    @cached_property
    def backward(self) -> BackwardArrays:
        first_arrival, arrivals = _reversed(self.first_entry, self.columns, self.node_count)
        return BackwardArrays(first_arrival, arrivals, unsigned(self.owner))

    @property
    def has_backward(self) -> bool:
        """Whether the reversed graph has been built."""
        return "backward" in self.__dict__

    @cached_property
    def predecessors(self) -> BackwardArrays:
        """The reversed graph as if each node had just one pair. It is quicker to build and read."""
        first_arrival, arrivals = _reversed(*self.edges(), self.node_count)
        return BackwardArrays(first_arrival, arrivals, np.arange(self.node_count, dtype=np.uint32))

    def forget_backward(self) -> None:
        """Free the memory of the reversed graph. It is built again if it is needed."""
        for name in ("backward", "predecessors", "owner"):
            self.__dict__.pop(name, None)

    def edges(self, allowed: Flags | None = None) -> Edges:
        """Each node's successors under its `allowed` pairs, by default under all of them."""
        if allowed is None:
            return Edges(unsigned(self.first_entry[self.first_pair]), unsigned(self.columns))
        first_edge = np.zeros(self.node_count + 1, np.uint32)
        edges = Edges(first_edge, np.empty(len(self.columns), np.uint32))
        _copy_edges.sized(self.work)(self.forward, allowed, edges)
        return edges

    def pairs_of(self, nodes: Flags) -> Flags:
        """A new mask of all the pairs of these nodes."""
        has_pairs = nodes & self.nonterminal
        if not has_pairs.any():
            return np.zeros(self.pair_count, np.bool_)
        return self.pair_mask() if (has_pairs == self.nonterminal).all() else nodes[self.owner]

    def pair_mask(self, allowed: Flags | None = None) -> Flags:
        """A new mask that the caller may change: a copy of `allowed`, by default of all pairs."""
        return np.ones(self.pair_count, np.bool_) if allowed is None else allowed.copy()

    def mask_of(self, pairs: Integers) -> Flags:
        """The mask of the given pairs, among which -1 stands for none."""
        allowed = np.zeros(self.pair_count, np.bool_)
        allowed[pairs[pairs >= 0]] = True
        return allowed

    def first_allowed(self, allowed: Flags) -> Integers:
        """The policy that takes each node's first allowed pair."""
        pairs = np.empty(self.node_count, np.int32)
        _first_allowed.sized(self.work)(unsigned(self.first_pair), allowed, pairs)
        return pairs


def grouped(keys: Integers) -> tuple[Integers, Integers]:
    """Where each key's group starts, and the keys' places, sorted stably. Keys count from 0."""
    places = np.arange(len(keys) + 1, dtype=np.uint32)
    first, order = _reversed(places, keys, int(keys.max(initial=0)) + 1)
    return first.view(np.int32), order.view(np.int32)


def _reversed(first_entry: Any, columns: Any, column_count: int) -> tuple[Unsigned, Unsigned]:
    """The transpose of a sparse matrix: where each column's rows start, and those rows."""
    first_arrival = np.zeros(column_count + 2, np.uint32)
    arrivals = np.empty(len(columns), np.uint32)
    reverse = _reverse.sized(2 * (len(columns) + column_count))
    reverse(unsigned(first_entry), unsigned(columns), first_arrival, arrivals)
    return first_arrival[:-1], arrivals


@Kernel
def _reverse(
    first_entry: Unsigned, columns: Unsigned, first_arrival: Unsigned, arrivals: Unsigned
) -> None:
    """Counting sort of the entries by column.

    Counts go two places up, so that filling `arrivals` moves each offset to its final value.
    """
    for entry in range(len(columns)):
        first_arrival[columns[entry] + 2] += 1
    total = np.uint32(0)
    for column in range(len(first_arrival)):
        total = np.uint32(total + first_arrival[column])
        first_arrival[column] = total
    for row in range(len(first_entry) - 1):
        for entry in range(first_entry[row], first_entry[row + 1]):
            cursor = columns[entry] + 1
            arrivals[first_arrival[cursor]] = row
            first_arrival[cursor] += 1


@Kernel
def _fill_owners(first_pair: Unsigned, owner: Integers) -> None:
    """Mark each node's first pair, and carry the marks on. That has no branch to mispredict."""
    for node in range(len(first_pair)):
        owner[first_pair[node]] = node
    latest = np.int32(0)
    for pair in range(len(owner)):
        latest = max(latest, owner[pair])
        owner[pair] = latest


@Kernel
def _first_allowed(first_pair: Unsigned, allowed: Flags, pairs: Integers) -> None:
    for node in range(len(pairs)):
        pairs[node] = -1
        for pair in range(first_pair[node], first_pair[node + 1]):
            if allowed[pair]:
                pairs[node] = pair
                break


@Kernel
def _copy_edges(graph: ForwardArrays, allowed: Flags, edges: Edges) -> None:
    first_pair, first_entry, columns = graph
    count = np.uint32(0)
    for node in range(len(first_pair) - 1):
        for pair in range(first_pair[node], first_pair[node + 1]):
            if allowed[pair]:
                for entry in range(first_entry[pair], first_entry[pair + 1]):
                    edges.successors[count] = columns[entry]
                    count = np.uint32(count + 1)
        edges.first_edge[node + 1] = count
