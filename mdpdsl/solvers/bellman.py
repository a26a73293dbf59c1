"""The Bellman optimality operator T, and the residuals Tv - v, for all nodes at once.

    (Tv)(node) = max over its pairs of  payoff + discount * sum of probability * v(successor)

Threads share the nodes, and no node's result depends on which thread computes it.
"""

from collections.abc import Callable
from dataclasses import replace
from math import copysign, sqrt
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mdpdsl.jit.kernel import Kernel, inlined
from mdpdsl.model.arrays import Floats, Integers
from mdpdsl.solvers.certificates.tolerance import EPSILON, rounding
from mdpdsl.solvers.problem import Discounting, Problem, ProblemArrays
from mdpdsl.system.threads import share

R = TypeVar("R")

# Pairs whose values differ by no more than this many roundings are tied. With fewer, rounding
# decides between equal actions. With more, a slightly worse action may be chosen.
_ROUNDINGS_IN_A_TIE = 4

# A node with more pairs than this skips those that pay too little to be best. Among fewer, the
# mispredicted branches cost more than the rows that they save.
_MANY_PAIRS = 8

# By default a policy keeps its pair unless another is better by this share of the noise. With less,
# rounding makes it switch back and forth. With more, it may stop above the noise.
_SWITCH_MARGIN = 0.25

_SAMPLING_STRIDE = 61  # It is prime, so as not to fall in step with the rows of a grid.


class Backup(NamedTuple):
    """The result of applying T to values v."""

    values: Floats  # (nodes,): Tv
    pairs: Integers  # (nodes,): a greedy policy; of tied pairs it takes the first
    min_change: float  # The least change that `pairs` make to a nonterminal state.
    max_change: float  # The greatest of Tv - v over those states.


class Residuals(NamedTuple):
    """Bounds on the Bellman residual of each node, with self-loops solved out.

    A pair's residual is what the node's value would rise by if the pair were repeated until the
    process moved. All four arrays have shape (nodes,). At a terminal node the first three are 0.
    """

    upper: Floats  # No pair's residual is greater, rounding included.
    lower: Floats  # The residual of the chosen pair is at least this.
    noise: Floats  # The least residual that floats can tell from 0.
    pairs: Integers  # The chosen pair.


class _BackupSettings(NamedTuple):
    discount: float
    ceiling: float  # No pair's discounted expectation is above this.
    tie_share: float  # Pairs are tied if they differ by no more than this share of their size.


class _ChoiceRule(NamedTuple):
    tie_roundings: float
    switch_margin: float


def backup(problem: Problem, values: Floats) -> Backup:
    """Apply T once. On the way, this updates the nodes of the later stages in `values`."""
    result = np.empty(problem.node_count)
    pairs = np.empty(problem.node_count, np.int32)
    relative_rounding = rounding(1.0, problem.backup_terms)
    if not (problem.later_stages or values[0] or values.any()):
        # As in most first backups. Every expectation is 0, so the rows may as well be empty.
        problem = replace(problem, first_entry=np.zeros(problem.pair_count + 1, np.int32))

    def back_up_stage(begin: int, end: int, discount: float) -> list[tuple[float, float]]:
        highest = discount * float(values.max())
        settings = _BackupSettings(
            discount=discount,
            ceiling=highest + relative_rounding * abs(highest),
            tie_share=_ROUNDINGS_IN_A_TIE * relative_rounding,
        )
        return _run_on_nodes(_back_up.sized, problem, begin, end, settings, values, result, pairs)

    for begin, end in problem.later_stages:
        back_up_stage(begin, end, 1.0)
        values[begin:end] = result[begin:end]
    changes = back_up_stage(0, problem.stage_ends[0], float(problem.discount))
    min_changes, max_changes = zip(*changes, strict=True)
    return Backup(result, pairs, float(min(min_changes)), float(max(max_changes)))


def usual_change(problem: Problem, values: Floats, step: Backup) -> float:
    """The part of a backup's changes that comes from all values being off by a constant.

    It is estimated by the median of a sample. Terminal values leave no room for a constant.
    """
    if problem.can_terminate:
        return 0.0
    sample = slice(0, problem.ended, _SAMPLING_STRIDE)
    changes = np.sort(step.values[sample] - values[sample])
    return float(changes[len(changes) // 2])


def bellman_residuals(
    problem: Problem,
    values: Floats,
    current: Integers | None = None,
    switch_margin: float = _SWITCH_MARGIN,
) -> Residuals:
    """The residuals of `values`, and a greedy policy.

    That policy keeps the pair of the `current` one unless another is better by `switch_margin`
    times the noise. With no current policy it takes the first of tied pairs.

    Residuals are computed from differences of values. So rows count as summing to exactly 1, and
    rounding is bounded node by node, however much larger the values are elsewhere.
    """
    count = problem.node_count
    if current is None:
        pairs = np.full(count, -1, np.int32)
        rule = _ChoiceRule(float(_ROUNDINGS_IN_A_TIE), float(switch_margin))
    else:
        pairs = current.copy()
        rule = _ChoiceRule(0.0, float(switch_margin))
    result = Residuals(np.zeros(count), np.zeros(count), np.zeros(count), pairs)
    _run_on_nodes(_residuals.sized, problem, 0, count, problem.discounting, rule, values, result)
    return result


def _run_on_nodes(
    sized: Callable[[float], Callable[..., R]],
    problem: Problem,
    begin: int,
    end: int,
    *arguments: Any,
) -> list[R]:
    """Call `kernel(problem.arrays, low, high, *arguments)` on each thread's part of the nodes."""
    first_pair = problem.first_pair[begin : end + 1]
    entries = int(problem.first_entry[first_pair[-1]] - problem.first_entry[first_pair[0]])
    work = max(entries, int(first_pair[-1] - first_pair[0]))
    kernel = sized(work + end - begin)

    def run(low: int, high: int) -> R:
        return kernel(problem.arrays, begin + low, begin + high, *arguments)

    return share(run, first_pair, work, problem.threads)


@inlined
def raised_if_greater(left: float, right: float, old: float, new: float) -> float:
    """`max(old, new) if left > right else old`, which as written would compile to a branch."""
    cap = -copysign(np.inf, right - left)
    capped = cap if cap < new else new
    return capped if capped > old else old


@Kernel
def _back_up(
    problem: ProblemArrays,
    begin: int,
    end: int,
    settings: _BackupSettings,
    values: Floats,
    result: Floats,
    pairs: Integers,
) -> tuple[float, float]:
    """Fill in `result` and `pairs` for these nodes. Returns the least and the greatest change."""
    first_pair, first_entry, columns, probabilities, payoffs = problem
    discount, ceiling, tie_share = settings
    min_change = np.inf
    max_change = -np.inf
    for node in range(np.uint32(begin), np.uint32(end)):
        best_q = chosen_q = to_beat = -np.inf
        choice = -1
        has_many_pairs = first_pair[node + 1] - first_pair[node] > _MANY_PAIRS
        for pair in range(first_pair[node], first_pair[node + 1]):
            if has_many_pairs and payoffs[pair] + ceiling <= best_q:
                continue
            expected = 0.0
            for entry in range(first_entry[pair], first_entry[pair + 1]):
                expected += probabilities[entry] * values[columns[entry]]
            expected *= discount
            q = payoffs[pair] + expected
            best_q = q if q > best_q else best_q

            # Which pair wins is too random to predict, so these lines have no branch.
            top_of_tie = q + tie_share * (abs(payoffs[pair]) + abs(expected))
            choice += (q > to_beat) * (np.int64(pair) - choice)
            chosen_q = raised_if_greater(q, to_beat, chosen_q, q)
            to_beat = raised_if_greater(q, to_beat, to_beat, top_of_tie)

        pairs[node] = choice
        value = values[node]
        if choice < 0:
            result[node] = value
        else:
            result[node] = best_q
            min_change = chosen_q - value if chosen_q - value < min_change else min_change
            max_change = best_q - value if best_q - value > max_change else max_change
    return min_change, max_change


@Kernel
def _residuals(
    problem: ProblemArrays,
    begin: int,
    end: int,
    discounting: Discounting,
    rule: _ChoiceRule,
    values: Floats,
    result: Residuals,
) -> None:
    """Fill in `result`, whose `pairs` hold the current policy at first.

    With discount g, and sums over the successors other than the node itself, a pair's residual is

        (payoff + g * sum p * (v(successor) - v(node)) - (1 - g) * v(node)) / (1 - g + g * sum p)
    """
    first_pair, first_entry, columns, probabilities, payoffs = problem
    for node in range(np.uint32(begin), np.uint32(end)):
        discount = discounting.discount if node < discounting.end else 1.0
        value = values[node]
        current = result.pairs[node]
        upper = chosen_lower = current_lower = to_beat = -np.inf
        upper_noise = chosen_noise = 0.0
        choice = -1
        for pair in range(first_pair[node], first_pair[node + 1]):
            drift = magnitude = leaving = 0.0
            for entry in range(first_entry[pair], first_entry[pair + 1]):
                if columns[entry] != node:
                    term = probabilities[entry] * (values[columns[entry]] - value)
                    drift += term
                    magnitude += abs(term)
                    leaving += probabilities[entry]
            leaving = 1 - discount + discount * leaving
            if leaving == 0:  # An endless loss: graph analysis has removed other endless loops.
                continue
            repeats = 1 / leaving
            decay = (1 - discount) * value
            residual = (payoffs[pair] + discount * drift - decay) * repeats

            # `error` bounds the rounding of this sum. `resolution` adds that of the stored values.
            terms = float(first_entry[pair + 1] - first_entry[pair])
            error = (terms + 4) * EPSILON * (abs(payoffs[pair]) + magnitude + abs(decay)) * repeats
            resolution = error + (sqrt(terms) + 4) * EPSILON * abs(value)
            noise = resolution + 3 * error

            if not residual + error <= upper:  # A NaN is passed on.
                upper = residual + error
                upper_noise = noise
            if residual > to_beat:
                choice = pair
                chosen_lower = residual - error
                chosen_noise = noise
                to_beat = residual + rule.tie_roundings * resolution
            if pair == current:
                current_lower = residual - error

        noise = upper_noise if upper_noise > chosen_noise else chosen_noise
        if current >= 0 and not chosen_lower - current_lower > rule.switch_margin * noise:
            choice = current
            chosen_lower = current_lower
        if first_pair[node] < first_pair[node + 1]:
            result.upper[node] = upper
            result.lower[node] = chosen_lower
            result.noise[node] = noise
            result.pairs[node] = choice
