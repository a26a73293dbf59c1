"""The part of a problem around a few nodes, with the values of all other nodes held fixed.

A policy often has its last changes in one small region, such as near a threshold, and a round over
the whole problem may move that threshold by just one state. Solving the region on its own takes
the place of many such rounds. It is one step of block Gauss-Seidel iteration.
"""

from dataclasses import dataclass, replace

import numpy as np

from mdpdsl.jit.kernel import Kernel, inlined
from mdpdsl.model.arrays import Floats, Integers, members, offsets
from mdpdsl.solvers.graph.transition_graph import ForwardArrays
from mdpdsl.solvers.problem import Problem

# A region is grown from the nodes whose residual is more than this share of the largest. With less,
# there are seldom few enough of them. With more, solving the region leaves more to be done.
_SEED_SHARE = 1 / 64

# It has this many nodes for each that it is grown from, and at least so many in all. In a
# larger one an improvement can spread further, and it takes longer to solve.
_NODES_PER_SEED = 16
_FEWEST_NODES = 1000

# It is not solved if its border has more than this many nodes for each of its own. The fixed values
# then decide nearly everything, and a backup does as much.
_MAX_BORDER_SHARE = 1 / 2


@dataclass(frozen=True, eq=False, repr=False)
class Subproblem:
    """A *region* of nodes with all their pairs. Its *border* of other successors is terminal."""

    problem: Problem
    nodes: Integers  # The original of each node, in ascending order.
    pairs: Integers  # Likewise of each pair.

    @classmethod
    def around(
        cls, whole: Problem, residuals: Floats, values: Floats, max_share: float, gain: float = 0.0
    ) -> "Subproblem | None":
        """Around the nodes whose `residuals` are largest. None if that is not worth solving.

        The residuals are magnitudes. The region has at most `max_share` of the problem's work, and
        its border keeps the `values`. If all of those are off by a constant, `gain` is what a
        backup adds to each on that account. The region is not paid it.
        """
        is_seed = residuals > _SEED_SHARE * residuals.max()
        size = max(_NODES_PER_SEED * int(np.count_nonzero(is_seed)), _FEWEST_NODES)
        if size > max_share * whole.node_count or not is_seed.any():
            return None
        seeds = np.flatnonzero(is_seed)
        most_work = int(max_share * whole.work)
        found = np.empty(whole.node_count, np.int32)
        found[: len(seeds)] = seeds
        rank = np.zeros(whole.node_count, np.int32)
        rank[seeds] = 1
        grow = _grow.sized(most_work)
        size, count = grow(whole.forward, found, len(seeds), rank, size, most_work)
        if count - size > _MAX_BORDER_SHARE * size:
            return None

        region = np.sort(found[:size])
        for node in (0, whole.ended):  # Every problem has a state, and the end.
            count = _add(node, found, count, rank)
        nodes = np.sort(found[:count])
        rank[nodes] = np.arange(len(nodes))
        pair_counts = np.zeros(len(nodes), np.int32)
        pair_counts[rank[region]] = whole.first_pair[region + 1] - whole.first_pair[region]
        pairs = members(whole.first_pair, region)
        terminal_values = np.where(pair_counts > 0, 0.0, values[nodes])
        part = whole.with_pairs(offsets(pair_counts), pairs, terminal_values)
        part = replace(
            part,
            columns=rank[part.columns],
            stage_ends=tuple(nodes.searchsorted(whole.stage_ends).tolist()),
            is_one_of_many=True,
        )
        part.payoffs[: part.first_pair[part.ended]] -= gain
        return cls(part, nodes, pairs)

    def write_back(
        self, values: Floats, pairs: Integers, whole_values: Floats, whole_pairs: Integers
    ) -> None:
        """Put the region's values and policy into those of the whole problem."""
        has_pair = pairs >= 0
        whole_values[self.nodes[has_pair]] = values[has_pair]
        whole_pairs[self.nodes[has_pair]] = self.pairs[pairs[has_pair]]


@inlined
def _add(node: int, found: Integers, count: int, is_found: Integers) -> int:
    if is_found[node]:
        return count
    is_found[node] = 1
    found[count] = node
    return count + 1


@Kernel
def _grow(
    graph: ForwardArrays, found: Integers, count: int, is_found: Integers, size: int, most_work: int
) -> tuple[int, int]:
    """Breadth-first search from the first `count` of `found`, which is its queue.

    Returns how many nodes it has expanded, at most `size`, and how many it has found. Reversing
    the graph would cost too much, so the nodes with adjacent numbers stand in for predecessors.
    """
    first_pair, first_entry, columns = graph
    expanded = work = 0
    while expanded < min(count, size) and work < most_work:
        node = int(found[expanded])
        expanded += 1
        for entry in range(first_entry[first_pair[node]], first_entry[first_pair[node + 1]]):
            count = _add(int(columns[entry]), found, count, is_found)
            work += 1
        count = _add(max(node - 1, 0), found, count, is_found)
        count = _add(min(node + 1, len(found) - 1), found, count, is_found)
    return expanded, count
