"""The search for a lower and an upper vector, which `certificates/bracket.py` then checks.

Solving the problem again with a small bonus on every move gives a vector over which no pair has an
advantage. Its excess over the values, mirrored below them, gives the lower vector. Nothing here is
trusted: a poor guess costs time, or gives an infinite bound.
"""

from dataclasses import replace

import numpy as np

from mdpdsl.model.arrays import Floats, Integers, largest_magnitude
from mdpdsl.solvers.bellman import Residuals, bellman_residuals
from mdpdsl.solvers.certificates.answer import Answer
from mdpdsl.solvers.certificates.bracket import (
    Bracket,
    check_bracket,
    check_correction,
    error_problems,
)
from mdpdsl.solvers.certificates.tolerance import TINY
from mdpdsl.solvers.problem import Problem
from mdpdsl.solvers.total_reward.policy_iteration import PolicyIteration, two_sided_test

LEAST_BONUS = 1e-305  # Just above the subnormal floats, whose rounding is not relative.

# The bonus as a multiple of the residual. More widens the bound; less needs an exact second solve.
_BONUS_PER_RESIDUAL = 3
_ALLOWED_SHARE_OF_BONUS = 0.4  # The residual that the second solve may leave.
_USELESS_WIDTH = 1e-4  # As a share of the values. Giving up here saves a long, futile search.
_MAX_PAYOFF_RATIO = 16  # How unequal payoffs may be for the values to count steps, within a factor.
_CORRECTION_DIGITS = 1e-13  # How much smaller a negligible residual is in the error's own problem.
# Ever slighter gains from ever longer waiting can go on for hours, and would prove nothing.
_CORRECTION_PATIENCE = 30


def bracket_values(solver: PolicyIteration, values: Floats, negligible: float) -> Answer:
    """Find and check a bracket around `values`. A residual up to `negligible` counts as none.

    The answer's policy is greedy, and takes the first declared of tied pairs.
    """
    problem = solver.problem
    bonus, pairs = _bonus(problem, values, negligible)
    answer = Answer.unverified(values, pairs)
    if (upper := _upper_by_scaling(problem, values, pairs, bonus)) is not None:
        answer = check_bracket(problem, mirrored(values, upper, pairs))
    if answer.bound == np.inf:
        upper = _upper_by_solving(solver, values, pairs, bonus, largest_magnitude(values))
        answer = check_bracket(problem, mirrored(values, upper, pairs))
    if answer.bound == np.inf:
        return answer
    return answer._replace(rounding_steps=answer.bound / bonus.max())


def bracket_errors(
    solver: PolicyIteration, values: Floats, pairs: Integers, negligible: float
) -> Answer:
    """Iterative refinement: solve for the error of `values`, and bracket that.

    This doubles the digits, for horizons that are too long for one float a value.
    """
    below, above = error_problems(solver.problem, values)
    negligible = max(negligible * _CORRECTION_DIGITS, LEAST_BONUS)

    def solver_for(payoffs: Floats) -> PolicyIteration:
        return replace(solver.with_payoffs(payoffs), patience=_CORRECTION_PATIENCE)

    errors = np.zeros(len(values))
    midway = solver_for((below.payoffs + above.payoffs) / 2)
    pairs = midway.improve(errors, two_sided_test(lambda _: negligible), pairs=pairs)
    bonus = np.maximum(*(_bonus(side, errors, negligible, pairs)[0] for side in (below, above)))
    upper = _upper_by_solving(
        solver_for(above.payoffs), errors, pairs, bonus, largest_magnitude(values)
    )
    return check_correction(solver.problem, values, mirrored(errors, upper, pairs))


def mirrored(values: Floats, upper: Floats, pairs: Integers) -> Bracket:
    """The lower vector is twice as far from the values, so that the policy gains strictly on it."""
    lower = values - upper
    lower *= 2
    lower += values
    return Bracket(lower, values, upper, pairs)


def _bonus(
    problem: Problem, values: Floats, negligible: float, pairs: Integers | None = None
) -> tuple[Floats, Integers]:
    """For each node, a bonus for moving on that outweighs its residual and its rounding.

    That is for the policy `pairs`, by default the greedy one, which is returned too.
    """
    residuals = bellman_residuals(problem, values, pairs, np.inf)
    bonus = np.negative(residuals.lower, out=residuals.lower)
    for at_least in residuals.upper, residuals.noise, negligible:
        np.maximum(bonus, at_least, out=bonus)
    bonus *= _BONUS_PER_RESIDUAL
    bonus *= problem.nonterminal
    return bonus, residuals.pairs


def _upper_by_solving(
    solver: PolicyIteration, values: Floats, pairs: Integers, bonus: Floats, size: float
) -> Floats:
    """Solve again, roughly, with the bonus; give up on a rise that is large beside `size`."""

    def stopping_test(current: Floats, residuals: Residuals) -> tuple[Floats, Floats]:
        # Rounding grows with the values, and the bonus must stay ahead of it.
        is_outgrown = bonus < (_BONUS_PER_RESIDUAL - 1) * residuals.noise
        np.multiply(residuals.noise, _BONUS_PER_RESIDUAL, out=bonus, where=is_outgrown)
        is_useless = not largest_magnitude(current - values) <= max(_USELESS_WIDTH * size, TINY)
        # An infinite residual ends the search.
        residual = np.add(residuals.upper, np.inf if is_useless else bonus, out=residuals.upper)
        return residual, bonus * _ALLOWED_SHARE_OF_BONUS

    upper = values.copy()
    solver.improve(upper, stopping_test, bonus=bonus, pairs=pairs, may_have_positive_cycle=True)
    return upper


def _upper_by_scaling(
    problem: Problem, values: Floats, pairs: Integers, bonus: Floats
) -> Floats | None:
    """Where every move pays or costs much the same, the values themselves count the moves left.

    Then the total of the bonus is a multiple of the values, and no second solve is needed.
    """
    payoffs = problem.payoffs[pairs[problem.nonterminal]]
    smallest, largest = sorted((float(payoffs.min()), float(payoffs.max())), key=abs)
    are_alike = smallest * largest > 0 and abs(largest) <= _MAX_PAYOFF_RATIO * abs(smallest)
    if not are_alike or problem.is_small:
        return None
    terminal_values = problem.terminal_values[~problem.nonterminal]
    origin = terminal_values.min() if smallest > 0 else terminal_values.max()
    margin: Floats = np.abs(values - origin)
    margin *= problem.nonterminal
    margin *= bonus.max() / abs(smallest)
    return values + margin
