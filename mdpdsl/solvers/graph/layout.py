"""Where some of a graph's nodes, and their rows, go when they are stored in a new order."""

from typing import NamedTuple

import numpy as np

from mdpdsl.jit.kernel import Kernel
from mdpdsl.model.arrays import Flags, Integers


class Layout(NamedTuple):
    """A node's *place* is its position in the new order."""

    nodes: Integers  # (places,): the node in each place
    place: Integers  # (nodes,): the place of each node, or -1
    first_pair: Integers  # (places + 1,)
    first_entry: Integers  # (places + 1,): where the entries of the node's first pair start

    @classmethod
    def of(
        cls, order: Integers, is_kept: Flags, pair_counts: Integers, entry_counts: Integers
    ) -> "Layout":
        """The nodes that are kept, as they come in `order`. Each argument has shape (nodes,)."""
        size = int(np.count_nonzero(is_kept))
        layout = cls(
            nodes=np.empty(size, np.int32),
            place=np.full(len(order), -1, np.int32),
            first_pair=np.zeros(size + 1, np.int32),
            first_entry=np.zeros(size + 1, np.int32),
        )
        _lay_out.sized(len(order))(order, is_kept, pair_counts, entry_counts, layout)
        return layout


@Kernel
def _lay_out(
    order: Integers, is_kept: Flags, pair_counts: Integers, entry_counts: Integers, layout: Layout
) -> None:
    place = pairs = entries = 0
    for node in order:
        if is_kept[node]:
            layout.nodes[place] = node
            layout.place[node] = place
            place += 1
            pairs += int(pair_counts[node])
            entries += int(entry_counts[node])
            layout.first_pair[place] = pairs
            layout.first_entry[place] = entries
