"""A model as the solvers see it: one sparse MDP whose payoffs are always maximised."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mdpdsl.jit.kernel import Kernel
from mdpdsl.model.arrays import Floats, Integers, offsets
from mdpdsl.model.model import Model
from mdpdsl.solvers.graph.transition_graph import (
    ForwardArrays,
    TransitionGraph,
    Unsigned,
    unsigned,
)
from mdpdsl.system.threads import in_blocks, share

# Up to these sizes, dense elimination and uncompiled kernels are too quick to wait for a compiler.
# Elimination is cubic in the nodes, and a pass of an uncompiled kernel is linear in the work.
_SMALL_STATES = 700
_SMALL_NODES = 1500
_SMALL_WORK = 50_000
_SMALL_NODES_AMONG_MANY = 100  # Where many solves share the cost of loading it.


class ProblemArrays(NamedTuple):
    """A problem's rows, as kernels take them."""

    first_pair: Unsigned  # (nodes + 1,)
    first_entry: Unsigned  # (pairs + 1,)
    columns: Unsigned  # (entries,)
    probabilities: Floats  # (entries,)
    payoffs: Floats  # (pairs,)


class Discounting(NamedTuple):
    """A step is discounted once, in its first stage: so only the nodes below `end` discount."""

    discount: float
    end: int


@dataclass(frozen=True, eq=False, repr=False)
class Problem(TransitionGraph):
    """The optimality equations, over the nodes of a graph.

        v(node) = max over its pairs of  payoff + discount * sum of probability * v(successor)
        v(node) = its terminal value, if it has no pairs

    The nodes are the model's states, then the terminal node `ended`, then one for each row of each
    later stage (a `then` block). Such a node has one pair, no payoff and no discount. So stages are
    never multiplied out, and the model's states and pairs keep their numbers.
    """

    probabilities: Floats  # (entries,)
    payoffs: Floats  # (pairs,): rewards, or costs with their sign changed
    terminal_values: Floats  # (nodes,), 0 where there are pairs
    discount: float
    stage_ends: tuple[int, ...]  # Where the nodes of each stage end.
    threads: int = 1
    is_one_of_many: bool = False

    @classmethod
    def of(cls, model: Model, threads: int = 1) -> "Problem":
        """The problem of a model. If that has one stage, the two share their large arrays."""
        model.require_equal_steps("this computation")
        first, *later = model.stages
        stage_ends = np.cumsum([model.ended + 1, *(stage.height for stage in later)]).tolist()
        later_nodes = stage_ends[-1] - stage_ends[0]
        later_first_pair = model.pair_count + np.arange(later_nodes + 1, dtype=np.int32)

        # A stage's columns number the next stage's rows, and the last stage's number the states.
        column_shifts = [*stage_ends[:-1], 0]
        entry_shifts = np.cumsum([0, *(len(stage.columns) for stage in model.stages[:-1])]).tolist()
        first_entries = [first.first_entry, *(stage.first_entry[1:] for stage in later)]

        terminal_values = np.zeros(stage_ends[-1])
        stopped = np.flatnonzero(model.has_no_pairs)
        terminal_values[stopped] = model.objective.sign * model.final_payoffs[stopped]
        return cls(
            first_pair=np.append(model.first_pair, later_first_pair),
            first_entry=_joined(first_entries, entry_shifts),
            columns=_joined([stage.columns for stage in model.stages], column_shifts),
            probabilities=_joined([stage.probabilities for stage in model.stages]),
            payoffs=_joined([_signed_payoffs(model), *(np.zeros(stage.height) for stage in later)]),
            terminal_values=terminal_values,
            discount=float(model.objective.discount),
            stage_ends=tuple(stage_ends),
            threads=threads,
            is_one_of_many=model.is_one_of_many,
        )

    @property
    def ended(self) -> int:
        """The node that stands for the end of the episode. It is also the number of states."""
        return self.stage_ends[0] - 1

    @property
    def later_stages(self) -> list[tuple[int, int]]:
        """The nodes of each stage but the first, as (begin, end), in the order of a backup."""
        return list(pairwise(self.stage_ends))[::-1]

    @property
    def arrays(self) -> ProblemArrays:
        return ProblemArrays(*self.forward, self.probabilities, self.payoffs)

    @property
    def discounting(self) -> Discounting:
        return Discounting(float(self.discount), self.stage_ends[0])

    @property
    def pair_discounts(self) -> Floats:
        """(pairs,): the discount in the first stage, and 1 in the others."""
        return np.where(self.owner < self.stage_ends[0], self.discount, 1.0)

    @cached_property
    def longest_rows(self) -> Integers:
        """(nodes,): the most entries that one of the node's pairs has."""
        longest = np.empty(self.node_count, np.int32)
        run = partial(_longest_rows.sized(self.work), self.forward, longest)
        share(run, self.first_pair, self.pair_count, self.threads)
        return longest

    @cached_property
    def backup_terms(self) -> int:
        """The most terms that one backup adds up, over all stages. Its rounding grows with this."""
        stages = pairwise([0, *self.stage_ends])
        return sum(int(self.longest_rows[begin:end].max(initial=0)) + 1 for begin, end in stages)

    @cached_property
    def can_terminate(self) -> bool:
        """Whether some state is terminal, or some step may end the episode."""
        if not self.nonterminal[: self.ended].all():
            return True
        may_end = np.zeros(self.node_count, np.bool_)
        may_end[self.ended] = True
        for begin, end in [*self.later_stages, (0, self.stage_ends[0])]:
            first_pair = self.first_pair[begin : end + 1]
            low, high = self.first_entry[first_pair[[0, -1]]]
            columns = self.columns[low:high]
            # Mostly no column is as high as `ended`, and then one pass over them is enough.
            lowest = may_end.argmax()
            highest = columns.max(initial=-1)
            if highest >= lowest and may_end[columns.min() : highest + 1].any():
                entries = low + np.flatnonzero(may_end[columns])
                nodes = begin + np.searchsorted(self.first_entry[first_pair], entries, "right") - 1
                may_end[nodes] = True
        return bool(may_end[: self.ended].any())

    @property
    def is_small(self) -> bool:
        """Whether dense linear algebra is quicker than loading a compiler."""
        most_nodes = _SMALL_NODES_AMONG_MANY if self.is_one_of_many else _SMALL_NODES
        has_few_nodes = self.ended <= _SMALL_STATES and self.node_count <= most_nodes
        return has_few_nodes and self.work <= _SMALL_WORK

    def policy_chain(self, pairs: Integers) -> "Problem":
        """The Markov chain of a policy: a problem with only its pair, if any, in each node."""
        has_pair = pairs >= 0
        first_pair = offsets(has_pair.view(np.int8))
        return self.with_pairs(first_pair, pairs[has_pair], self.terminal_values)

    def with_pairs(
        self, first_pair: Integers, pairs: Integers, terminal_values: Floats
    ) -> "Problem":
        """A problem on the same nodes with copies of `pairs`, which `first_pair` shares out.

        The pair -1 is a new one, which goes straight to `ended` and pays nothing.
        """
        pairs = pairs.astype(np.int32, copy=False)
        is_stop = pairs < 0
        lengths = self.first_entry[1:][pairs] - self.first_entry[pairs]
        first_entry = offsets(np.where(is_stop, 1, lengths))
        # Zeros that are never written take up no memory.
        payoffs = self.payoffs[pairs] if self.payoffs.any() else np.zeros(len(pairs))
        payoffs[is_stop] = 0.0
        copy = replace(
            self,
            first_pair=first_pair,
            first_entry=first_entry,
            columns=np.empty(first_entry[-1], np.int32),
            probabilities=np.empty(first_entry[-1]),
            payoffs=payoffs,
            terminal_values=terminal_values,
        )

        stop_entries = first_entry[:-1][is_stop]
        copy.columns[stop_entries] = self.ended
        copy.probabilities[stop_entries] = 1.0
        rows = _Rows(unsigned(first_entry), unsigned(copy.columns), copy.probabilities)
        run = partial(_copy_rows.sized(len(copy.columns)), self.arrays, pairs, rows)
        share(run, first_entry, len(copy.columns), self.threads)
        return copy


class _Rows(NamedTuple):
    first_entry: Unsigned
    columns: Unsigned
    probabilities: Floats


def _signed_payoffs(model: Model) -> Floats:
    """The payoffs, signed so that more is better. The usual objectives need no copy."""
    objective = model.objective
    if objective.is_probability or not objective.minimize:
        return model.payoffs
    if objective.quantity == "cost" and "cost" not in model.features:
        return model.rewards
    return 0.0 - model.payoffs


def _joined(parts: Sequence[Any], shifts: Sequence[int] = ()) -> Any:
    """The arrays end to end, each with its shift added. A single one is not copied."""
    if len(parts) == 1:
        return np.ascontiguousarray(parts[0])
    ends = np.cumsum([len(part) for part in parts])
    whole = np.empty(ends[-1], parts[0].dtype)
    places = np.split(whole, ends[:-1])

    def copy(part: Any, place: Any, shift: int, block: slice) -> None:
        np.add(part[block], shift, out=place[block])

    for part, place, shift in zip(parts, places, shifts or [0] * len(parts), strict=True):
        in_blocks(partial(copy, part, place, shift), len(part))
    return whole


@Kernel
def _longest_rows(graph: ForwardArrays, longest: Integers, begin: int, end: int) -> None:
    first_pair, first_entry, _ = graph
    for node in range(np.uint32(begin), np.uint32(end)):
        most = np.uint32(0)
        for pair in range(first_pair[node], first_pair[node + 1]):
            length = np.uint32(first_entry[pair + 1] - first_entry[pair])
            most = length if length > most else most
        longest[node] = most


@Kernel
def _copy_rows(problem: ProblemArrays, pairs: Integers, copy: _Rows, begin: int, end: int) -> None:
    _, first_entry, columns, probabilities, _ = problem
    for row in range(begin, end):
        if pairs[row] >= 0:
            written = int(copy.first_entry[row])
            for entry in range(first_entry[pairs[row]], first_entry[pairs[row] + 1]):
                copy.columns[written] = columns[entry]
                copy.probabilities[written] = probabilities[entry]
                written += 1
