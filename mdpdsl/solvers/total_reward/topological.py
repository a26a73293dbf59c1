"""Topological value iteration with no discount, which finds the values and a bracket at once.

The nodes are numbered by strong component, in reverse topological order, and within a component in
postorder. A component of one node is then solved by one backup, and any other is swept in place
until it stops changing. That is quick if the components are small, or have few edges that lead
back, as in most protocols.

Each backup also updates an upper vector: the values when every move gets a bonus of a few
roundings. So the rows are read once for both, where `bracketing.py` needs a second solve. Nothing
here is trusted: `certificates/bracket.py` checks the result.
"""

from typing import Any, NamedTuple

import numpy as np

from mdpdsl.jit.kernel import Kernel, inlined
from mdpdsl.model.arrays import Flags, Floats, Integers, largest_magnitude
from mdpdsl.solvers.certificates.answer import Answer
from mdpdsl.solvers.certificates.bracket import check_bracket
from mdpdsl.solvers.certificates.tolerance import EPSILON
from mdpdsl.solvers.graph.components import DepthFirstSearch
from mdpdsl.solvers.problem import Problem, ProblemArrays
from mdpdsl.solvers.total_reward.bracketing import LEAST_BONUS, mirrored
from mdpdsl.solvers.total_reward.sweeping.gauss_seidel import is_nearly_acyclic
from mdpdsl.system import progress

# A component of up to this many nodes is swept whatever its shape. In a larger one, the order of
# the nodes matters enough to repay finding a better one.
_SMALL_COMPONENT = 256

# These count in *units*: the most that rounding can misstate a pair's value. The bonus must cover
# the rounding of the check, which is up to 2 units, and a tie, and a change that is ignored.
_BONUS = 5.0
_TIE = 2.0
_IGNORED_CHANGE = 0.5

# Where gains and losses cancel, the upper vector's rounding is that of its margin over the values.
# So this share of the margin counts towards the unit.
_SHARE_OF_MARGIN = 1e-12

# Sweeps are paid for from a credit of node backups. It starts at so many for each node of the
# problem, and each component adds so many for each of its own. With more, sweeps solve slower
# cycles, and waste more where policy iteration will be needed anyway.
_CREDIT_AT_START = 4
_CREDIT_PER_COMPONENT = 36

# A sweep skips a block of this many nodes if none of their successors has changed, at this share of
# the cost. Smaller blocks are skipped more often, and take longer to test.
_BLOCK = 32
_SKIPS_PER_BACKUP = 4

# The kernel returns to Python after about this many entries, so that Ctrl-C is seen in a moment.
_ENTRIES_PER_CALL = 20_000_000


class _Vectors(NamedTuple):
    """Each has shape (nodes,)."""

    values: Floats
    upper: Floats
    pairs: Integers
    has_changed: Flags  # Whether the last sweep that passed the node changed it.


class _Position(NamedTuple):
    """Where the sweeps have got to."""

    begin: int  # The first node of the current component.
    end: int  # Its end, or `begin` if it is yet to be swept.
    credit: int


def suits_topological_order(problem: Problem, search: DepthFirstSearch) -> bool:
    """Whether sweeps in the search's order are likely to solve the problem, or any quotient."""
    if is_nearly_acyclic(problem, search):
        return True
    return bool(np.bincount(search.labels).max() <= _SMALL_COMPONENT)


def solve_in_order(problem: Problem, labels: Integers, values: Floats) -> Answer | None:
    """Improve `values` in place, and bound their error. None if a component converges slowly.

    `labels` are the nodes' components, each of which is a run of numbers.
    """
    count = problem.node_count
    no_pairs = np.full(count, -1, np.int32)
    vectors = _Vectors(values, values.copy(), no_pairs, np.zeros(count, np.bool_))
    position = _Position(0, 0, _CREDIT_AT_START * count)
    while position.begin < count:
        if position.credit < 0:
            return None
        progress.report(f"solving: {position.begin / count:.0%} of the states")
        sweep = _sweep_components.sized(4 * problem.work)
        position = _Position(*sweep(problem.arrays, labels, vectors, position))
    answer = check_bracket(problem, mirrored(values, vectors.upper, vectors.pairs))
    if answer.bound == np.inf:
        return answer
    largest_bonus = _BONUS * _unit(largest_magnitude(values), problem.backup_terms)
    return answer._replace(rounding_steps=answer.bound / largest_bonus)


@Kernel
def _sweep_components(
    problem: ProblemArrays, labels: Integers, vectors: _Vectors, position: _Position
) -> tuple[int, int, int]:
    """Sweep components for a while, or until the credit runs out. Returns the new position."""
    begin, end, credit = position
    backups_left = _ENTRIES_PER_CALL * len(labels) // (len(labels) + len(problem.columns))
    while begin < len(labels) and credit >= 0 and backups_left >= 0:
        is_first_sweep = begin == end
        if is_first_sweep:
            while end < len(labels) and labels[end] == labels[begin]:
                end += 1
            credit += _CREDIT_PER_COMPONENT * (end - begin)

        has_changed = False
        low = begin
        while low < end:
            high = min(low + _BLOCK, end)
            if is_first_sweep or _reads_a_change(problem, vectors.has_changed, low, high):
                has_changed |= _sweep_block(problem, vectors, low, high)
                credit -= high - low
            else:
                for node in range(np.uint32(low), np.uint32(high)):
                    vectors.has_changed[node] = False
                credit -= (high - low) // _SKIPS_PER_BACKUP
            low = high

        backups_left -= end - begin
        if end == begin + 1 or not has_changed:
            vectors.has_changed[begin] = False
            begin = end
    return begin, end, credit


@inlined
def _reads_a_change(problem: ProblemArrays, has_changed: Flags, begin: int, end: int) -> bool:
    """Whether any of these nodes has a successor that has changed."""
    first_pair, first_entry, columns, _, _ = problem
    entry = first_entry[first_pair[begin]]
    stop = first_entry[first_pair[end]]
    while entry < stop and not has_changed[columns[entry]]:
        entry = np.uint32(entry + 1)
    return bool(entry < stop)


@inlined
def _sweep_block(problem: ProblemArrays, vectors: _Vectors, begin: int, end: int) -> bool:
    """Back up these nodes in turn. Returns whether any changed."""
    has_changed = False
    for node in range(np.uint32(begin), np.uint32(end)):
        pair = choice = problem.first_pair[node]
        end_of_pairs = problem.first_pair[np.uint32(node + 1)]
        if pair == end_of_pairs:
            continue
        best = best_upper = to_beat = -np.inf
        chosen_unit = 0.0
        while pair < end_of_pairs:
            q, q_upper, unit = _q_values(problem, vectors, node, pair)
            unit += _SHARE_OF_MARGIN * (q_upper - q)
            q_upper += _BONUS * unit
            best = q if q > best else best
            best_upper = q_upper if q_upper > best_upper else best_upper
            if q > to_beat:
                choice = pair
                chosen_unit = unit
                to_beat = q + _TIE * unit
            pair = np.uint32(pair + 1)

        # A change that is ignored is not made either, or such changes could add up unseen.
        change = abs(best - vectors.values[node]) + abs(best_upper - vectors.upper[node])
        vectors.has_changed[node] = change > _IGNORED_CHANGE * chosen_unit
        if vectors.has_changed[node]:
            vectors.values[node] = best
            vectors.upper[node] = best_upper
            has_changed = True
        vectors.pairs[node] = choice
    return has_changed


@inlined
def _q_values(
    problem: ProblemArrays, vectors: _Vectors, node: Any, pair: Any
) -> tuple[float, float, float]:
    """What repeating a pair until the process moves is worth under each vector, and its unit.

    A pair that never moves is worth NaN or -inf, and so is never the best.
    """
    entry = problem.first_entry[pair]
    end = problem.first_entry[np.uint32(pair + 1)]
    q = q_upper = problem.payoffs[pair]
    size = abs(q)
    successor = problem.columns[entry]
    if end == entry + 1 and successor != node:  # Most pairs are so, and need no division.
        size += abs(vectors.values[successor])
        return q + vectors.values[successor], q + vectors.upper[successor], _unit(size, 1.0)

    terms = float(end - entry)
    leaving = 0.0
    while entry < end:
        successor = problem.columns[entry]
        if successor != node:
            probability = problem.probabilities[entry]
            q += probability * vectors.values[successor]
            q_upper += probability * vectors.upper[successor]
            size += probability * abs(vectors.values[successor])
            leaving += probability
        entry = np.uint32(entry + 1)
    repeats = 1 / np.float64(leaving)
    return q * repeats, q_upper * repeats, _unit(size * repeats, terms)


@inlined
def _unit(size: float, terms: float) -> float:
    """The most that rounding can misstate a sum of `terms` whose magnitudes add up to `size`."""
    return (terms + 4) * EPSILON * size + LEAST_BONUS
