"""One pass of the sliding window that `gauss_seidel.py` describes.

    layers:   base ....... tail ............ head ....... ready .......
              | converged  |     the window     |  packed   | being packed

A node is swept many times while the window passes over it. So its rows are first packed, in the
order of use, into a ring buffer that fits the cache. That is done a *chunk* of layers at a time: a
second thread packs the next chunk while the first sweeps.

A node's *place* is its position in the order, and its pairs have consecutive *slots* in the ring.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mdpdsl.jit.kernel import Kernel, inlined, prefetch
from mdpdsl.model.arrays import Flags, Floats, Integers
from mdpdsl.solvers.certificates.tolerance import EPSILON
from mdpdsl.solvers.graph.layout import Layout
from mdpdsl.solvers.graph.transition_graph import Unsigned, unsigned
from mdpdsl.solvers.linear.system import (
    PREFETCH_ROWS,
    RowSource,
    Unknowns,
    prefetch_rows,
    write_row,
)
from mdpdsl.solvers.problem import Problem
from mdpdsl.system.threads import ahead, worthwhile

# Larger chunks outgrow the cache, and smaller ones spend their time in Python. Each is packed in
# pieces, so that the thread that sweeps can help when it has caught up.
_ENTRIES_PER_CHUNK = 250_000
_PIECES_PER_CHUNK = 6

# The kernel returns to Python after about this many entries, so that Ctrl-C is seen in a moment.
_ENTRIES_PER_CALL = 20_000_000

# A full window whose tail has not converged may *wait*: sweep again without moving. That solves a
# weak drift in one pass, and is wasted where an evaluation will be needed anyway. So waiting is
# paid for from a credit of node backups, which starts at this share of the pass's own.
_CREDIT_SHARE = 1 / 8
# Each move that leaves only converged layers behind earns this many sweeps of the window, but no
# more than so many backups for each node of the new layer: thin layers are cheap to factorise.
_SWEEPS_EARNED_PER_MOVE = 6
_BACKUPS_EARNED_PER_NODE = 8

# Sweeping is futile if the tail still changes by this share of the head's change. The window then
# narrows, down to this width, which saves time and leaves more for the evaluations to do.
_FUTILE_SHARE = 0.01
_NARROWEST = 4

# A layer maximises over its pairs in one sweep of this many. In the others each node keeps its last
# choice, which is several times cheaper. With more, the choices go stale.
_GREEDY_PERIOD = 6

_BONUS_SHARE = 1 / 8  # A change within this share of a node's bonus is negligible too.


class _Layers(NamedTuple):
    first: Unsigned  # (layers + 1,): the place at which each starts
    starts_component: Flags  # (layers + 1,): True at the end too
    slots: Unsigned  # (places + 1,): adds up each node's pairs, and one more slot for their end
    entries: Unsigned  # (places + 1,): adds up each node's entries


@dataclass(frozen=True, eq=False, repr=False)
class Route:
    """The nonterminal nodes in layers, in the order in which the window passes over them."""

    unknowns: Unknowns
    layers: _Layers

    @classmethod
    def of(cls, problem: Problem, order: Integers, first: Integers, labels: Integers) -> "Route":
        """The nonterminal nodes of `order`, in layers that start at the places `first`.

        `labels` are the nodes' strong components.
        """
        slot_counts = np.diff(problem.first_pair) + 1
        entry_counts = np.diff(problem.first_entry[problem.first_pair])
        layout = Layout.of(order, problem.nonterminal, slot_counts, entry_counts)
        components = labels[layout.nodes[first[:-1]]]
        layers = _Layers(
            first=unsigned(first),
            starts_component=np.concatenate([[True], components[1:] != components[:-1], [True]]),
            slots=unsigned(layout.first_pair),
            entries=unsigned(layout.first_entry),
        )
        return cls(Unknowns(layout.nodes, layout.place), layers)

    @property
    def size(self) -> int:
        return len(self.unknowns.order)

    @property
    def first(self) -> Unsigned:
        """(layers + 1,): the place at which each layer starts."""
        return self.layers.first

    def chunk_starts(self) -> list[int]:
        """The layers at which chunks start, and the end."""
        entries = self.layers.entries
        marks = np.arange(0, entries[-1], _ENTRIES_PER_CHUNK, dtype=np.uint32)
        places = entries.searchsorted(marks).astype(np.uint32)
        return sorted({*self.first.searchsorted(places).tolist(), len(self.first) - 1})


class _Ring(NamedTuple):
    """The packed rows, with self-loops solved out and with places in place of nodes.

    Slots and entries wrap round at half the length of their arrays. A node's rows stay together,
    and may run on past that point into the second half.
    """

    first_slot: Unsigned  # (places,)
    negligible: Floats  # (places,): the largest change that counts as none
    choice: Unsigned  # (places,): the slot that was best when the node last maximised
    first_entry: Unsigned  # (slots,)
    constants: Floats  # (slots,)
    columns: Unsigned  # (entries,)
    weights: Floats  # (entries,)


class _Limits(NamedTuple):
    max_width: int
    max_credit: int
    backups_per_call: int


class _Window(NamedTuple):
    """Where a pass has got to. The first three are layers."""

    base: int  # The start of the current component.
    head: int  # The newest in the window. It runs on past the component's end, to let that drain.
    unconverged: int  # The first that changed in the last sweep.
    width: int
    sweeps: int  # So far.
    credit: int  # The node backups that are left for waiting.


def slide_window(
    problem: Problem, route: Route, values: Floats, bonus: Floats, width: int, negligible: float
) -> None:
    """One pass, which updates `values` in place."""
    chunk_starts = route.chunk_starts()
    ring = _empty_ring(route, np.array(chunk_starts), width)
    source = RowSource.of(problem, route.unknowns, values)
    pack = partial(_pack.sized(problem.work), source, route.layers, bonus, negligible, ring)
    slide = _slide.sized(width * problem.work)
    threads = worthwhile(problem.threads, problem.work)
    limits = _Limits(
        max_width=width,
        max_credit=int(_CREDIT_SHARE * route.size * width),
        backups_per_call=_ENTRIES_PER_CALL * route.size // problem.work + 1,
    )

    def pack_remaining(pieces: Iterator[tuple[int, int]]) -> None:
        for begin, end in pieces:
            pack(begin, end)

    place_values = values[route.unknowns.order]
    window = _Window(0, 0, 0, width, 0, limits.max_credit)
    for ready, chunk_end in pairwise([*chunk_starts, chunk_starts[-1]]):
        pieces = _pieces(route.first[ready], route.first[chunk_end])
        finish_packing = ahead(partial(pack_remaining, pieces), threads)
        while _can_slide(route.layers, window.base, window.head, ready):
            window = _Window(*slide(route.layers, ring, place_values, limits, ready, window))
        pack_remaining(pieces)
        finish_packing()
    values[route.unknowns.order] = place_values


def _pieces(begin: int, end: int) -> Iterator[tuple[int, int]]:
    """Runs of places. Two threads can share a list's iterator, each taking the next."""
    bounds = np.linspace(begin, end, _PIECES_PER_CHUNK + 1, dtype=int).tolist()
    return iter([(low, high) for low, high in pairwise(bounds) if low < high])


def _empty_ring(route: Route, chunk_starts: Integers, width: int) -> _Ring:
    """Room for a window, the chunk that its head is in, and the next chunk."""
    oldest = route.first[np.maximum(chunk_starts[:-1] - width, 0)]
    newest = route.first[np.append(chunk_starts[2:], chunk_starts[-1])]
    slots, entries = (
        2 * int((totals[newest] - totals[oldest]).max())
        for totals in (route.layers.slots, route.layers.entries)
    )
    return _Ring(
        first_slot=np.empty(route.size, np.uint32),
        negligible=np.empty(route.size),
        choice=np.empty(route.size, np.uint32),
        first_entry=np.empty(slots, np.uint32),
        constants=np.empty(slots),
        columns=np.empty(entries, np.uint32),
        weights=np.empty(entries),
    )


@Kernel
def _pack(
    source: RowSource,
    layers: _Layers,
    bonus: Floats,
    negligible: float,
    ring: _Ring,
    begin: int,
    end: int,
) -> None:
    """Write the rows of the places from `begin` to `end` into the ring."""
    first_pair = source.problem.first_pair
    order = source.order
    slot_wrap = np.uint32(len(ring.constants) // 2)
    entry_wrap = np.uint32(len(ring.weights) // 2)
    for place in range(np.uint32(begin), np.uint32(end)):
        if place + 3 * PREFETCH_ROWS < len(order):
            prefetch(first_pair, order[place + 3 * PREFETCH_ROWS])
            later = order[place + 2 * PREFETCH_ROWS]
            soon = order[place + PREFETCH_ROWS]
            prefetch_rows(source.problem, first_pair[later], first_pair[soon], first_pair[soon + 1])

        node = order[place]
        slot = np.uint32(layers.slots[place] % slot_wrap)
        entry = np.uint32(layers.entries[place] % entry_wrap)
        ring.first_slot[place] = slot
        ring.negligible[place] = negligible + _BONUS_SHARE * abs(bonus[node])
        ring.first_entry[slot] = entry
        for pair in range(first_pair[node], first_pair[np.uint32(node + 1)]):
            entry, constant, _ = write_row(source, node, pair, ring.columns, ring.weights, entry)
            ring.constants[slot] = constant + bonus[node]
            slot = np.uint32(slot + 1)
            ring.first_entry[slot] = entry


@inlined
def _can_slide(layers: _Layers, base: int, head: int, ready: int) -> bool:
    """Whether the next sweep has layers to do, and needs none from `ready` on."""
    return base < ready and (head < ready or bool(layers.starts_component[ready]))


@Kernel
def _slide(
    layers: _Layers, ring: _Ring, values: Floats, limits: _Limits, ready: int, window: _Window
) -> tuple[int, int, int, int, int, int]:
    """Sweep and move the window for a while, within the layers before `ready`. Returns the window.

    `values` has one for each place.
    """
    first = layers.first
    base, head, unconverged, width, sweeps, credit = window
    backups_left = limits.backups_per_call
    end = max(base, head - width)
    while backups_left > 0 and _can_slide(layers, base, head, ready):
        # The window ends after its head, or with the component.
        while end == base or not (layers.starts_component[end] or end > head):
            end += 1
        at_component_end = layers.starts_component[end]
        # Until then it leaves out the converged layers, but for the one next to a change.
        tail = max(base, head - width + 1, base if at_component_end else unconverged - 1)

        unconverged = end
        tail_change = change = 0.0
        for layer in range(tail, end):
            maximises = (sweeps - layer) % _GREEDY_PERIOD == 0 or layer == head or at_component_end
            while True:
                change = _sweep_layer(layers, ring, values, layer, maximises)
                if change > 0 or maximises or unconverged < end:
                    break
                maximises = True  # A layer is left behind only if no other choice would change it.
            if change > 0 and unconverged == end:
                unconverged = layer
                tail_change = change
        backups = int(np.int64(first[end] - first[tail]))
        backups_left -= backups
        sweeps += 1

        is_full = unconverged <= head - width + 1  # Moving would leave a changing layer behind.
        is_single_node = first[end] - first[base] == 1
        is_solved = at_component_end and (is_single_node or unconverged == end)
        if is_full and not is_solved and credit >= backups:
            credit -= backups
            continue
        if is_solved or not (is_full or at_component_end):
            size = int(np.int64(first[end] - first[end - 1]))
            per_node = _SWEEPS_EARNED_PER_MOVE * limits.max_width
            earned = size * min(per_node, _BACKUPS_EARNED_PER_NODE * size)
            credit = min(credit + earned, limits.max_credit)

        head += 1
        is_futile = is_full and tail_change > _FUTILE_SHARE * change
        width = min(max(width - 1, _NARROWEST) if is_futile else width + 1, limits.max_width)
        has_drained = at_component_end and head - width + 1 >= end
        if is_solved or has_drained:
            base = head = unconverged = end
            width = limits.max_width
    return base, head, unconverged, width, sweeps, credit


@inlined
def _sweep_layer(
    layers: _Layers, ring: _Ring, values: Floats, layer: int, maximises: bool
) -> float:
    """Back up the layer's nodes in turn. Returns by how much a change was more than negligible."""
    largest_excess = 0.0
    for place in range(layers.first[layer], layers.first[layer + 1]):
        if maximises:
            slot = choice = ring.first_slot[place]
            end = np.uint32(slot + layers.slots[place + 1] - layers.slots[place] - 1)
            best = -np.inf
            while slot < end:
                q = _q_value(ring, slot, values)
                choice = slot if q > best else choice
                best = q if q > best else best
                slot = np.uint32(slot + 1)
            ring.choice[place] = choice
        else:
            best = _q_value(ring, ring.choice[place], values)
        excess = abs(best - values[place]) - ring.negligible[place] - EPSILON * abs(best)
        largest_excess = excess if excess > largest_excess else largest_excess
        values[place] = best
    return largest_excess


@inlined
def _q_value(ring: _Ring, slot: Any, values: Floats) -> float:
    entry = ring.first_entry[slot]
    end = ring.first_entry[np.uint32(slot + 1)]
    expected = 0.0
    while entry < end:
        expected += ring.weights[entry] * values[ring.columns[entry]]
        entry = np.uint32(entry + 1)
    q: float = ring.constants[slot] + expected
    return q
