"""Estimating how many states lie ahead of a search, from narrow copies of it.

Random steps miss the states that take a long run of rare draws, or of the few actions that do
anything. A *beam* goes on from the search's queue, breadth first, but keeps only some of the nodes
that are new to it and to the search. So it spreads as the search would, whatever the probabilities.
How seldom independent beams meet then tells how many states there are, as in `sampling/census.py`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mdpdsl.compiler.codegen.state_layout import Frame
from mdpdsl.compiler.explore import state_graph as g
from mdpdsl.compiler.explore.bfs import Search
from mdpdsl.compiler.vm import opcodes as op
from mdpdsl.model.arrays import Flags, Floats, Integers, members, offsets
from mdpdsl.sampling.census import unseen_at_least
from mdpdsl.sampling.random_numbers import substream

_BEAMS = 64
_MOST_WIDTH = 64  # The nodes that a beam expands at a level. More can tell a larger count.
_KEPT_PER_EXPANDED = 4  # The others stand in for nodes that lead to nothing new.
_LEVELS_PER_SEARCH = 8  # So many levels take about as much work as the search has done.
_CODES_TOLD_APART = 1024  # Of one variable.
_STEPS = (2, 4, 8, 16, 32)  # After so many, the states are counted.


class _Nodes(NamedTuple):
    """Nodes that beams have met."""

    keys: Integers  # (nodes, words)
    beams: Integers

    def at(self, chosen: Integers | Flags) -> "_Nodes":
        return _Nodes(self.keys[chosen], self.beams[chosen])


def affordable_width(search: Search) -> int:
    """How many nodes each beam may expand at a level; 0 if the search has expanded too few."""
    if search.count(g.BEGUN) == search.count(g.NODES):
        return 0
    return min(round(search.count(g.BEGUN) / (_LEVELS_PER_SEARCH * _BEAMS)), _MOST_WIDTH)


def acting_states_at_least(search: Search, width: int, seeks_rare: bool) -> Iterator[int]:
    """Lower bounds on the states before any horizon, which hold but for a small chance.

    Each looks twice as far ahead as the one before, and takes twice as long. Beams keep any
    nodes alike, unless they seek those with rare values.
    """
    frame = search.frame
    begun, found = search.count(g.BEGUN), search.count(g.NODES)
    levels = _STEPS[-1] * frame.stage_count
    if (horizon := frame.program.objective.horizon) is not None:
        levels = min(levels, (horizon - 1) * frame.stage_count + 1 - search.count(g.DEPTH))

    random = np.random.default_rng(begun)
    beams = np.arange(_BEAMS).repeat(width)
    waiting = _Nodes(search.keys[random.integers(begun, found, len(beams))], beams)
    known = np.sort(_digests(search.keys))
    met = np.zeros(1, np.uint64)  # Digests plus the beams' numbers,
    states: list[Integers] = []  # and likewise for the states at each level.
    for level in range(1, levels + 1):
        is_expanded = _ranks(waiting.beams) < width
        successors = _successors(search, waiting.at(is_expanded))
        if successors is None:
            return
        digests = _digests(successors.keys)
        is_known = _is_among(digests, known)
        digests += successors.beams.astype(np.uint64)
        new = np.flatnonzero(~is_known & ~_is_among(digests, met))
        commonness = _commonness(frame, successors.at(new)) if seeks_rare else 0.0
        new = new[np.argsort(commonness - random.gumbel(size=len(new)))]
        new = new[_ranks(successors.beams[new]) < _KEPT_PER_EXPANDED * width]
        met = np.sort(np.append(met, digests[new]))
        states.append(digests[new][frame.stage_of(successors.keys[new]) == 0])
        both = zip(successors.at(new), waiting.at(~is_expanded), strict=True)
        waiting = _Nodes(*map(np.concatenate, both))
        waiting = waiting.at(_ranks(waiting.beams) < _KEPT_PER_EXPANDED * width)
        if not len(waiting.beams):
            return
        if level / frame.stage_count in _STEPS or level == levels:
            # Beams meet most often at first, which would hide how seldom they do later.
            yield max(_count(states[level * quarters // 4 :]) for quarters in range(3))


def _successors(search: Search, nodes: _Nodes) -> _Nodes | None:
    """Each beam's distinct ones; None after a fault, or as much work as the search's."""
    _, examples, places = np.unique(_digests(nodes.keys), return_index=True, return_inverse=True)
    keys = nodes.keys[examples]
    aside = search.aside(keys)
    while (status := aside.advance()) != op.DONE:
        work = aside.count(g.WORK) + aside.count(g.OPEN_WORK)
        if status == op.FAULT or work > search.count(g.WORK):
            return None
    first_entries = np.append(aside.graph.first_entries[: len(keys)], aside.count(g.ENTRIES))
    columns = aside.graph.columns[members(first_entries, places)].astype(np.int64)
    pairs = np.sort(columns * _BEAMS + nodes.beams.repeat(np.diff(first_entries)[places]))
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    return _Nodes(aside.keys[pairs // _BEAMS], pairs % _BEAMS)


def _commonness(frame: Frame, nodes: _Nodes) -> Floats:
    """The sum of the logarithms of how often each node's values occur in its beam.

    Drawing nodes with the inverse weights keeps a beam from the few states that most paths reach.
    But with many variables, it draws all beams to the same extremes.
    """
    states = frame.states(nodes.keys)
    total = np.zeros(len(nodes.beams))
    for slot in range(len(frame.slots)):
        kinds = states.codes(slot) % _CODES_TOLD_APART * _BEAMS + nodes.beams
        total += np.log(np.bincount(kinds)[kinds])
    return total


def _ranks(beams: Integers) -> Integers:
    """For each node, how many of its beam come before it."""
    order = np.argsort(beams.astype(np.uint8), kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - offsets(np.bincount(beams))[beams[order]]
    return ranks


def _digests(keys: Integers) -> Any:
    """A hash of each key. It is a multiple of `_BEAMS`, so that a beam's number can be added."""
    mixed: Any = np.zeros(len(keys), np.uint64)
    for words in keys.T:
        mixed = substream(mixed, words)
    return mixed // _BEAMS * _BEAMS


def _is_among(digests: Integers, ordered: Any) -> Flags:
    is_among: Flags = ordered.take(ordered.searchsorted(digests), mode="clip") == digests
    return is_among


def _count(levels: list[Integers]) -> int:
    _, beams = np.unique(np.concatenate(levels) // _BEAMS, return_counts=True)
    once, twice = (np.count_nonzero(beams == count) for count in (1, 2))
    return len(beams) + int(unseen_at_least(once, twice, _BEAMS))
