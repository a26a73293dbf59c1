"""A backward pass that keeps the values of only a few steps, and stops once they are steady.

Let d be the change in the values from one step to the step before. If d is one number c in every
state, then each earlier step changes them by the discount times the last change, and has the same
best actions. So the rest of the pass is known without making it. In floats d is never quite even,
and what is left over counts as a residual at each of those steps.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mdpdsl.model.arrays import Floats, largest_magnitude
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.solvers.certificates.horizon import backup_terms, steady_change, steady_residual
from mdpdsl.solvers.finite_horizon.backward_induction import RowPass, final_values, largest_value
from mdpdsl.solvers.finite_horizon.steps import entry_count, steps_per_call
from mdpdsl.solvers.problem import Problem
from mdpdsl.system import progress

if TYPE_CHECKING:
    from mdpdsl.solvers.finite_horizon.sliced_pass import SlicedPass

_CHECKPOINTS = 12  # More take more memory, and make the first query about a step quicker.
_ENTRIES_PER_BLOCK = 1_000_000  # With fewer, Python's own time would show in a replay.

# Steadiness is tested after this many steps, and then whenever the steps taken have grown by this
# factor. A test costs about as much as a step or two.
_FIRST_TEST = 8
_TEST_GROWTH = 1.25


class Stretch(NamedTuple):
    """Consecutive steps, as `check_backward_pass` takes them."""

    length: int
    size: float
    largest_change: float


class Checkpoints(NamedTuple):
    """What a pass leaves. Values are signed so that more is better."""

    values: dict[int, Floats]  # By step: the horizon, `last_step`, and some multiples of `block`.
    block: int  # How many steps to work out together.
    last_step: int  # Where the pass stopped: 0, unless the values had become steady.
    change: float  # The steady change, at that step.
    stretches: list[Stretch]


def checkpointed_pass(model: Model, policy: Policy | None, threads: int) -> Checkpoints:
    """The optimal values, or those of `policy`, for a model in which the step is no variable."""
    horizon = model.objective.horizon or 0
    block = max(_ENTRIES_PER_BLOCK // entry_count(model), 1)
    spacing = block * math.ceil(horizon / (block * _CHECKPOINTS))
    kept_steps = {0, min(block, horizon), *range(0, horizon, spacing)}
    terms = backup_terms(model, policy)
    problem = Problem.of(model, threads)

    at_horizon, on_ending = final_values(model)
    kept = {horizon: at_horizon}
    stretches = [Stretch(1, largest_magnitude(at_horizon), 0.0)]

    # States that were not explored have values only at the horizon, so that step is unlike others.
    rows = RowPass(model, policy, threads)
    rows.start(horizon, at_horizon, on_ending)
    step = horizon - 1
    stretches.append(Stretch(1, rows.advance(step), 0.0))
    current = _sliced(model, problem, policy) or rows
    current.start(step, rows.values, on_ending)

    is_stationary = policy is None or policy.is_stationary
    next_test = horizon - _FIRST_TEST if is_stationary else -1
    while True:
        if step in kept_steps:
            kept[step] = current.values
        if step == 0:
            return Checkpoints(kept, block, 0, 0.0, stretches)
        progress.report(f"step {horizon - step:,} of {horizon:,}")
        is_test = step == next_test
        following = current.values if is_test else at_horizon
        stops = [step - (1 if is_test else steps_per_call(model)), next_test, *kept_steps]
        stop = max(each for each in stops if each < step)

        # The terms of a backup are its result and the values that it reads.
        size = max(current.advance(stop), stretches[-1].size * model.objective.discount)
        stretches.append(Stretch(step - stop, size, 0.0))
        step = stop
        if is_test and step > 0:
            values = current.values
            change = steady_change(values, following, terms, problem.can_terminate)
            if change is not None:
                kept[step] = values
                shift = total_change(change, model.objective.discount, step)
                extremes = np.fmin.reduce(values), np.fmax.reduce(values)
                size = max([size, *(abs(float(each) + shift) for each in extremes if shift)])
                leftover = steady_residual(values, following, change, terms)
                stretches.append(Stretch(step, size, leftover))
                return Checkpoints(kept, block, step, change, stretches)
            next_test = min(horizon - int((horizon - step) * _TEST_GROWTH), step)


def total_change(change: float, discount: float, steps: int) -> float:
    """What a steady change adds up to over earlier steps: change * (g + g^2 + ... + g^steps)."""
    if discount in (0, 1):
        return change * discount * steps
    return change * discount * -math.expm1(steps * math.log(discount)) / (1 - discount)


def _sliced(model: Model, problem: Problem, policy: Policy | None) -> "SlicedPass | None":
    """The faster kind of pass, if each step takes a maximum over the same pairs."""
    from mdpdsl.solvers.finite_horizon.sliced_pass import SlicedPass

    if problem.discount == 0:
        return None
    if policy is not None:
        if not (policy.is_stationary and policy.is_deterministic):
            return None
        later_pairs = np.arange(model.pair_count, problem.pair_count)
        problem = problem.policy_chain(np.concatenate([policy.pairs(), [-1], later_pairs]))
    sliced = SlicedPass(problem, largest_value(model.objective))
    return sliced if sliced.is_worthwhile else None
