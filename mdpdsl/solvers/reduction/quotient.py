"""The quotient of a problem: a smaller one with the same optimum, and the way back from it.

Nodes whose values are already known become terminal, and each end component in which moving is
free becomes a single node.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mdpdsl.model.arrays import Flags, Floats, Integers, offsets
from mdpdsl.solvers.bellman import bellman_residuals
from mdpdsl.solvers.graph.components import next_members, representatives
from mdpdsl.solvers.graph.end_components import EndComponents
from mdpdsl.solvers.graph.layout import Layout
from mdpdsl.solvers.graph.reachability import can_reach
from mdpdsl.solvers.problem import Problem
from mdpdsl.solvers.reduction.copying import Census, Selection, copy_pairs
from mdpdsl.solvers.reduction.proper_policies import goal_directed_policy
from mdpdsl.system.threads import in_blocks


@dataclass(eq=False, repr=False)
class DecidedNodes:
    """The nodes whose optimal values are known so far, with no numerical work."""

    problem: Problem
    decided: Flags  # (nodes,)
    values: Floats  # (nodes,), 0 where undecided
    pairs: Integers  # (nodes,): an optimal pair, or -1 where any will do

    @classmethod
    def of(cls, problem: Problem) -> "DecidedNodes":
        """At first, only the terminal nodes."""
        any_pair = np.full(problem.node_count, -1, np.int32)
        return cls(problem, ~problem.nonterminal, problem.terminal_values, any_pair)

    def decide(self, nodes: Flags, value: float, pairs: Integers | None = None) -> None:
        """Record that these nodes are worth `value`, and the policy that achieves it."""
        if nodes.any():
            self.decided = self.decided | nodes
            if self.values is self.problem.terminal_values:
                self.values = self.values.copy()
            np.copyto(self.values, value, where=nodes)
            if pairs is not None:
                np.copyto(self.pairs, pairs, where=nodes)

    @property
    def open_pairs(self) -> Flags:
        """The mask of the undecided nodes' pairs."""
        return self.problem.pairs_of(~self.decided)


class Reduction(NamedTuple):
    """What a quotient is made of: the `allowed` pairs of the undecided nodes.

    Each `merged` end component becomes one node. The nodes that `may_stop` get one more pair, which
    ends the episode and pays nothing.
    """

    known: DecidedNodes
    allowed: Flags
    merged: EndComponents | None = None
    may_stop: Flags | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Lifting:
    """The way back from a quotient's values and policy to the original's."""

    known: DecidedNodes  # The original is `known.problem`.
    merged: EndComponents | None = None  # None if no nodes are merged.
    # These two are None if the quotient is the original.
    leader: Integers | None = None  # (nodes,): the quotient's node for each, or -1 if it is dropped
    source: Integers | None = None  # Each pair's original, or -1 for stopping.

    def values(self, reduced: Floats, decided: Floats | None = None) -> Floats:
        """The original nodes' values, from those of the quotient and those that are `decided`."""
        known = self.known
        decided = known.values if decided is None else decided
        values = np.empty(known.problem.node_count)

        def fill(block: slice) -> None:
            shared = reduced[block] if self.leader is None else reduced.take(self.leader[block])
            values[block] = np.where(known.decided[block], decided[block], shared)

        in_blocks(fill, len(values))
        return values

    def pairs(self, reduced: Integers, lower: Floats | None = None) -> Integers:
        """The original problem's policy, from one for the quotient.

        In a merged end component, one member takes the chosen exit and the others head for that
        member. Given verified `lower` bounds, a member takes an exit of its own if that is as good.
        """
        original = self.known.problem
        pairs = self._own_pairs(reduced)
        if self.merged:
            is_member = self.merged.labels >= 0
            if lower is not None:
                pairs = np.where(pairs < 0, self._own_exits(is_member, lower), pairs)
            to_exit = can_reach(original, is_member & (pairs >= 0), self.merged.inside)
            approach = goal_directed_policy(original, to_exit)
            stay_forever = original.first_allowed(self.merged.inside)
            inner_pairs = np.where(to_exit.reached, approach, stay_forever)
            pairs = np.where(is_member & (pairs < 0), inner_pairs, pairs)
        np.copyto(pairs, original.first_pair[:-1], where=(pairs < 0) & original.nonterminal)
        return pairs

    def _own_pairs(self, reduced: Integers) -> Integers:
        """For each original node, its pair that is chosen here or is known to be best, or -1."""
        first_pair = self.known.problem.first_pair
        pairs = self.known.pairs.copy()
        source = self.source
        if source is not None and len(source):
            reduced = np.where(reduced >= 0, source.take(reduced), np.int32(-1))

        def fill(block: slice) -> None:
            chosen = reduced[block] if self.leader is None else reduced.take(self.leader[block])
            is_own = (first_pair[:-1][block] <= chosen) & (chosen < first_pair[1:][block])
            pairs[block] = np.where(is_own, chosen, pairs[block])

        in_blocks(fill, len(pairs))
        return pairs

    def _own_exits(self, is_member: Flags, lower: Floats) -> Integers:
        """For each member, an exit with a positive residual on `lower`, or -1."""
        assert self.source is not None
        original = self.known.problem
        exits = np.sort(self.source[self.source >= 0])
        exits = exits[is_member[original.owner[exits]]]
        first_pair = offsets(np.bincount(original.owner[exits], minlength=original.node_count))
        only_exits = original.with_pairs(first_pair, exits, original.terminal_values)
        residuals = bellman_residuals(only_exits, self.values(lower))
        best_exits = np.append(exits, np.int32(-1))[residuals.pairs]
        return np.where(residuals.lower > 0, best_exits, np.int32(-1))


@dataclass(frozen=True, eq=False, repr=False)
class Quotient:
    """The smaller problem, in which a node that is decided has no pairs."""

    problem: Problem
    lifting: Lifting
    nodes: Integers | None = None  # Each node's original. None if the problem is the original.

    @classmethod
    def of(
        cls, reduction: Reduction, wanted: Integers | None = None, order: Integers | None = None
    ) -> "Quotient":
        """By default the nodes that are not merged into others are all still there, in order.

        Given the `wanted` nodes, any other is dropped if it has no pairs and no pair leads to it.
        Given an `order` of the original nodes, they are numbered in that order, and form one stage.
        """
        known, allowed, merged, may_stop = reduction
        original = known.problem
        kept = allowed & known.open_pairs
        if merged and not merged.inside.any():
            merged = None
        stoppers = np.flatnonzero([] if may_stop is None else may_stop & ~known.decided)
        if order is None and kept.all() and not merged and not len(stoppers):
            return cls(original, Lifting(known))
        original.forget_backward()

        if merged:
            kept &= ~merged.inside
        selection = _selection(original, kept, merged, stoppers, wanted, order)
        problem, source = copy_pairs(original, selection)
        nodes = selection.layout.nodes
        # No kept pair leads to a node of infinite value, so any finite value can stand in for it.
        terminal_values = known.values[nodes]
        terminal_values[np.isinf(terminal_values)] = 0.0
        stage_ends = [len(nodes)]
        if order is None:
            stage_ends = nodes.searchsorted(np.array(original.stage_ends, np.int32)).tolist()
        problem = replace(problem, terminal_values=terminal_values, stage_ends=tuple(stage_ends))
        return cls(problem, Lifting(known, merged, selection.layout.place, source), nodes)

    def reduced_values(self, original: Floats) -> Floats:
        """The quotient's values, from the original ones. A merged node takes its best member's."""
        best = original
        if (leader := self.lifting.leader) is not None:
            is_open = ~self.lifting.known.decided
            best = np.full(self.problem.node_count, -np.inf)
            np.fmax.at(best, leader[is_open], original[is_open])
        return np.where(self.problem.nonterminal, best, self.problem.terminal_values)


def _selection(
    problem: Problem,
    kept: Flags,
    merged: EndComponents | None,
    stoppers: Integers,
    wanted: Integers | None,
    order: Integers | None,
) -> Selection:
    """Which nodes the quotient has, and where. The first of an end component stands for all."""
    pair_counts, entry_counts, is_needed = Census.of(problem, kept)
    is_needed[slice(None) if wanted is None else wanted] = True
    is_needed[[0, problem.ended, int(problem.nonterminal.argmin())]] = True  # It can still end.
    next_member = followers = leaders = np.empty(0, np.int32)
    if merged:
        representative = representatives(merged.labels)
        next_member = next_members(representative)
        followers = next_member[next_member >= 0]
        leaders = representative[followers]
        for counts in pair_counts, entry_counts:
            np.add.at(counts, leaders, counts[followers])
            counts[followers] = 0
        stoppers = stoppers[representative[stoppers] == stoppers]
    pair_counts[stoppers] += 1
    entry_counts[stoppers] += 1

    is_needed |= pair_counts > 0
    is_needed[leaders] = True
    is_needed[followers] = False
    if order is None:
        order = np.arange(problem.node_count, dtype=np.int32)
    else:
        order = np.append(order[order != problem.ended], np.int32(problem.ended))
    layout = Layout.of(order, is_needed, pair_counts, entry_counts)
    layout.place[followers] = layout.place[leaders]
    return Selection(kept, layout, next_member)
