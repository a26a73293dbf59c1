"""The quotient of a problem: a smaller one with the same optimum, and the way back from it.

Nodes whose values are already known become terminal, and each end component in which moving is
free becomes a single node.
"""

from dataclasses import dataclass, replace

import numpy as np

from mdpdsl.model.arrays import Flags, Floats, Integers, offsets
from mdpdsl.solvers.bellman import bellman_residuals
from mdpdsl.solvers.graph.components import representatives
from mdpdsl.solvers.graph.end_components import EndComponents
from mdpdsl.solvers.graph.reachability import can_reach
from mdpdsl.solvers.problem import Problem
from mdpdsl.solvers.reduction.proper_policies import goal_directed_policy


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
            self.values = np.where(nodes, value, self.values)
            if pairs is not None:
                self.pairs[nodes] = pairs[nodes]

    @property
    def open_pairs(self) -> Flags:
        """The mask of the undecided nodes' pairs."""
        return self.problem.pairs_of(~self.decided)


@dataclass(frozen=True, eq=False, repr=False)
class Quotient:
    """A node that is decided, or merged into another, has no pairs.

    Until the quotient is `compacted`, every node is still there and has its own number.
    """

    problem: Problem  # The smaller problem. The original is `known.problem`.
    known: DecidedNodes
    merged: EndComponents | None = None  # None if no nodes are merged.
    leader: Integers | None = None  # (nodes,): the quotient's node for each. None if the same.
    source: Integers | None = None  # Each pair's original, or -1 for stopping. None if the same.

    @classmethod
    def of(
        cls,
        known: DecidedNodes,
        allowed: Flags,
        merged: EndComponents | None = None,
        may_stop: Flags | None = None,
    ) -> "Quotient":
        """Keep the `allowed` pairs of the undecided nodes, and merge each of the end components.

        The nodes that `may_stop` get one more pair, which ends the episode and pays nothing.
        """
        original = known.problem
        kept = allowed & known.open_pairs
        if merged and not merged.inside.any():
            merged = None
        stoppers = np.flatnonzero([] if may_stop is None else may_stop & ~known.decided)
        if kept.all() and not merged and not len(stoppers):
            return cls(original, known)

        source = np.flatnonzero(kept & ~merged.inside if merged else kept).astype(np.int32)
        owner = original.owner[source]
        original.forget_backward()
        leader = representatives(merged.labels) if merged else None
        if leader is not None:
            owner = leader[owner]
            stoppers = stoppers[leader[stoppers] == stoppers]
        if merged or len(stoppers):
            owner = np.concatenate([owner, stoppers], dtype=np.int32)
            source = np.append(source, np.full(len(stoppers), -1, np.int32))
            source = source[np.argsort(owner, kind="stable")]

        # No kept pair leads to a node of infinite value, so any finite value can stand in for it.
        is_finite = np.isfinite(known.values)
        terminal_values = known.values if is_finite.all() else np.where(is_finite, known.values, 0)
        first_pair = offsets(np.bincount(owner, minlength=original.node_count))
        problem = original.with_pairs(first_pair, source, terminal_values)
        if leader is not None:
            problem.columns[:] = leader[problem.columns]
        return cls(problem, known, merged, leader, source)

    def compacted(self, wanted: Integers) -> "Quotient":
        """Without the nodes that have no pairs, unless they are `wanted` or a pair leads to them.

        Every vector and every pass of the solver is then only as long as what is left to solve.
        The rest stay in order. This quotient must not be used afterwards.
        """
        problem = self.problem
        if self.source is None:
            return self
        is_kept = problem.nonterminal.copy()
        is_kept[problem.nonterminal.argmin()] = True  # Shows that the problem can terminate.
        is_kept[[0, problem.ended]] = True
        is_kept[wanted if self.leader is None else self.leader[wanted]] = True
        is_kept[problem.columns] = True
        places = np.cumsum(is_kept, dtype=np.int32) - 1  # A dropped node's is of no account.
        problem.columns[:] = places[problem.columns]
        smaller = replace(
            problem,
            first_pair=problem.first_pair[np.append(is_kept, True)],
            terminal_values=problem.terminal_values[is_kept],
            stage_ends=tuple(int(places[end - 1]) + 1 for end in problem.stage_ends),
        )
        leader = places if self.leader is None else places[self.leader]
        return replace(self, problem=smaller, leader=leader)

    def values(self, reduced: Floats) -> Floats:
        """The original nodes' values, from those of the quotient."""
        shared = reduced if self.leader is None else reduced[self.leader]
        return np.where(self.known.decided, self.known.values, shared)

    def reduced_values(self, original: Floats) -> Floats:
        """The quotient's values, from the original ones. A merged node takes its best member's."""
        best = original
        if self.leader is not None:
            is_open = ~self.known.decided
            best = np.full(self.problem.node_count, -np.inf)
            np.fmax.at(best, self.leader[is_open], original[is_open])
        return np.where(self.problem.nonterminal, best, self.problem.terminal_values)

    def pairs(self, reduced: Integers, lower: Floats | None = None) -> Integers:
        """The original problem's policy, from one for the quotient.

        In a merged end component, one member takes the chosen exit and the others head for that
        member. Given verified `lower` bounds, a member takes an exit of its own if that is as good.
        """
        original = self.known.problem
        pairs = self.known.pairs.copy()
        chosen = reduced[reduced >= 0]
        if self.source is None:
            pairs[reduced >= 0] = chosen
        else:
            chosen = self.source[chosen]
            chosen = chosen[chosen >= 0]
            pairs[original.owner[chosen]] = chosen

        if self.merged:
            is_member = self.merged.labels >= 0
            if lower is not None:
                pairs = np.where(pairs < 0, self._own_exits(is_member, lower), pairs)
            to_exit = can_reach(original, is_member & (pairs >= 0), self.merged.inside)
            approach = goal_directed_policy(original, to_exit)
            stay_forever = original.first_allowed(self.merged.inside)
            inner_pairs = np.where(to_exit.reached, approach, stay_forever)
            pairs = np.where(is_member & (pairs < 0), inner_pairs, pairs)
        return np.where((pairs < 0) & original.nonterminal, original.first_pair[:-1], pairs)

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
