"""The certificate that needs no discount: a vector on each side of the optimum.

With no discount, a small Bellman residual proves nothing. Two inequalities do:

- If no pair has a positive advantage over `upper`, no policy that terminates is worth more.
- If each pair of a policy has a positive advantage over `lower`, the policy is worth at least that.
  It does terminate: a recurrent class would earn a positive mean, which `upper` has ruled out.

Policies that never terminate are left to the graph analysis that comes first. The search for the
two vectors is in `total_reward/bracketing.py`.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpdsl.model.arrays import Floats, Integers, largest_magnitude
from mdpdsl.solvers.certificates.advantages import (
    advantages,
    discount_complement,
    no_pair_gains,
    policy_gains,
)
from mdpdsl.solvers.certificates.answer import Answer, is_policy, is_value_function
from mdpdsl.solvers.certificates.tolerance import EPSILON, ROUND_UP
from mdpdsl.solvers.problem import Problem


class Bracket(NamedTuple):
    """What a solver claims: `lower` <= the value of `pairs` <= the optimum <= `upper`."""

    lower: Floats  # (nodes,)
    estimate: Floats  # (nodes,): the best guess, which needs no checking
    upper: Floats  # (nodes,)
    pairs: Integers  # (nodes,)


def check_bracket(problem: Problem, bracket: Bracket) -> Answer:
    """Bound the error by the bracket's width, if both inequalities hold."""
    if not _holds(problem, problem, bracket):
        return Answer.unverified(bracket.estimate, bracket.pairs)
    widths = _widths(problem, bracket)
    values = _clipped_estimate(bracket)
    return Answer(values, bracket.pairs, float(widths.max()), 1.0, widths, bracket.lower)


def error_problems(problem: Problem, values: Floats) -> tuple[Problem, Problem]:
    """Two problems whose values lie below and above the error of `values`, under any policy.

    That error is the expected total of the advantages over `values`, which are rounded down in the
    first problem and up in the second.
    """
    advantage, error = advantages(problem, values)
    unpaid = replace(problem, terminal_values=np.zeros(problem.node_count))
    return replace(unpaid, payoffs=advantage - error), replace(unpaid, payoffs=advantage + error)


def check_correction(problem: Problem, values: Floats, errors: Bracket) -> Answer:
    """Iterative refinement: bracket the error of `values`, and add it. That doubles the digits."""
    if not (
        is_value_function(problem, values) and _holds(*error_problems(problem, values), errors)
    ):
        return Answer.unverified(values, errors.pairs)
    corrected = values + _clipped_estimate(errors)
    widths = _widths(problem, errors) + EPSILON * np.abs(corrected)
    return Answer(corrected, errors.pairs, float(widths.max()), np.inf, widths)


def check_between(policy: Answer, relaxation: Answer) -> Answer:
    """The optimum lies between a policy's value and the optimum of a more generous problem."""
    if policy.node_bounds is None or relaxation.node_bounds is None:
        return Answer.unverified(policy.values, policy.pairs)
    distance = np.abs(relaxation.values - policy.values)
    widths = (distance + policy.node_bounds + relaxation.node_bounds) * ROUND_UP
    return Answer(policy.values, policy.pairs, float(widths.max()), 1.0, widths)


def _holds(below: Problem, above: Problem, bracket: Bracket) -> bool:
    """Whether `lower` bounds the policy's value in `below`, and `upper` the optimum of `above`."""
    return (
        is_policy(below, bracket.pairs)
        and is_value_function(below, bracket.lower)
        and is_value_function(above, bracket.upper)
        and no_pair_gains(above, bracket.upper)
        and policy_gains(below, bracket.pairs, bracket.lower)
    )


def _widths(problem: Problem, bracket: Bracket) -> Floats:
    """The inequalities used the discount's float, so allow for the discount as it was written."""
    widths: Floats = (bracket.upper - bracket.lower) * ROUND_UP
    if problem.discount < 1:
        horizon_error = abs(1 - (1 - problem.discount) / discount_complement(problem.discount))
        size = max(largest_magnitude(bracket.lower), largest_magnitude(bracket.upper))
        widths += 2 * horizon_error * size
    return widths


def _clipped_estimate(bracket: Bracket) -> Floats:
    """The estimate, moved inside the bracket even if it is NaN. One inside is not copied."""
    if (bracket.lower <= bracket.estimate).all() and (bracket.estimate <= bracket.upper).all():
        return bracket.estimate
    return np.fmin(np.fmax(bracket.estimate, bracket.lower), bracket.upper)
