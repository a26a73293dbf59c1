"""One policy's equations, `x = constants + weights @ x`, in compact form."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpdsl.model.arrays import Floats, Integers
from mdpdsl.resources.kernels import Kernel, inlined
from mdpdsl.solvers.graphs import unsigned
from mdpdsl.solvers.problem import Problem


@dataclass(frozen=True, eq=False, repr=False)
class Chain:
    """A square matrix of weights with no diagonal; each row and its `leak` sum to 1.

    Self-loops are solved out by dividing by the chance of moving, which is added up and never
    found by subtraction, so that rare moves keep their digits.
    """

    first_entry: Any  # uint32 (size + 1,)
    columns: Any  # uint32 (entries,)
    weights: Floats  # (entries,)
    leak: Floats  # (size,)

    @classmethod
    def empty(cls, size: int, entries: int) -> "Chain":
        """Room for a kernel to fill; only what it writes takes up memory."""
        indices = np.zeros(size + 1, np.uint32), np.empty(entries, np.uint32)
        return cls(*indices, np.empty(entries), np.empty(size))

    @property
    def size(self) -> int:
        return len(self.leak)

    @property
    def work(self) -> int:
        return self.size + int(self.first_entry[-1])

    @property
    def arrays(self) -> tuple[Any, Any, Floats]:
        return self.first_entry, self.columns, self.weights

    def apply(self, values: Floats, result: Floats) -> None:
        """`result = values - weights @ values`."""
        _apply.sized(self.work)(*self.arrays, self.leak, values, result)


def ranks(order: Integers, nodes: int) -> Integers:
    """Each node's place in `order`, or -1."""
    rank = np.full(nodes, -1, np.int32)
    rank[order] = np.arange(len(order), dtype=np.int32)
    return rank


def chain_of(
    problem: Problem, order: Integers, pairs: Integers, values: Floats
) -> tuple[Chain, Floats]:
    """The chain and constants for the nodes in `order`; other nodes are held at their `values`."""
    chosen = pairs[order]
    entries = int((problem.first_entry[1:][chosen] - problem.first_entry[chosen]).sum())
    chain, constants = Chain.empty(len(order), entries), np.empty(len(order))
    _extract.sized(entries + len(order))(
        *problem.arrays[1:],
        problem.discount,
        problem.layers[0],
        unsigned(order),
        unsigned(chosen),
        ranks(order, problem.nodes),
        values,
        *chain.arrays,
        chain.leak,
        constants,
    )
    return chain, constants


@Kernel
def _extract(
    first_entry: Integers,
    columns: Integers,
    probabilities: Floats,
    payoffs: Floats,
    discount: float,
    discounted_nodes: int,
    order: Integers,
    chosen: Integers,
    rank: Integers,
    values: Floats,
    new_first_entry: Integers,
    new_columns: Integers,
    weights: Floats,
    leak: Floats,
    constants: Floats,
) -> None:
    rows, copies = (first_entry, columns, probabilities, payoffs), (new_columns, weights)
    for row in range(len(order)):
        node, slot = order[row], new_first_entry[row]
        factor = discount if node < discounted_nodes else 1.0
        condensed = condense(rows, node, chosen[row], factor, rank, values, copies, slot)
        new_first_entry[row + 1], constants[row], leak[row] = condensed


@inlined
def condense(
    rows: tuple[Integers, Integers, Floats, Floats],
    node: Any,
    pair: Any,
    factor: float,
    rank: Integers,
    values: Floats,
    copies: tuple[Integers, Floats],
    begin: Any,
) -> tuple[Any, float, float]:
    """Copy a pair's row from slot `begin`, as what repeating the pair until it moves comes to.

    Columns become ranks, and nodes with no rank are held at their `values`. Returns where the row
    ends, its constant and its leak.
    """
    (first_entry, columns, probabilities, payoffs), (new_columns, weights) = rows, copies
    constant, leaving, moving, slot = payoffs[pair], 1 - factor, 0.0, begin
    for entry in range(first_entry[pair], first_entry[np.uint32(pair + 1)]):
        other, weight = columns[entry], factor * probabilities[entry]
        if rank[other] < 0:
            constant += weight * values[other]
            leaving += weight
        elif other != node:
            new_columns[slot], weights[slot] = rank[other], weight
            moving += weight
            slot = np.uint32(slot + 1)
    scale = 1 / np.float64(leaving + moving)  # Infinite for a pair that never moves.
    while begin < slot:
        weights[begin] *= scale
        begin = np.uint32(begin + 1)
    return slot, constant * scale, leaving * scale


@Kernel
def _apply(
    first_entry: Integers,
    columns: Integers,
    weights: Floats,
    leak: Floats,
    values: Floats,
    result: Floats,
) -> None:
    for row in range(len(result)):
        own = values[row]
        total = leak[row] * own
        for entry in range(first_entry[row], first_entry[row + 1]):
            total += weights[entry] * (own - values[columns[entry]])
        result[row] = total
