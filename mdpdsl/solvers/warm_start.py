"""Starting a solve from the answer to a like model. No certificate depends on where it starts."""

from math import inf

import numpy as np

from mdpdsl.model.family import EarlierAnswer
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.model.solution import Solution


def pass_on(solution: Solution) -> None:
    """Let the models that `with_params` makes from now on start from this solution."""
    model = solution.model
    if solution.certified and _can_start_warm(model):
        model.family.latest = EarlierAnswer(
            model.states.keys, model.first_pair, solution.values, solution.policy.rows
        )


def warm_start(model: Model) -> Solution | None:
    """The answer that the model was handed, as a guess at its own, if states and choices agree."""
    earlier = model.earlier_answer
    if earlier is None or not _can_start_warm(model):
        return None
    has_same_states = np.array_equal(earlier.keys, model.states.keys)
    if not (has_same_states and np.array_equal(earlier.first_pair, model.first_pair)):
        return None
    return Solution(
        model=model,
        step_values=earlier.values[None],
        policy=Policy(model, earlier.policy_rows),
        error_bound=inf,
        certified=False,
        tol=inf,
        method="guess",
    )


def _can_start_warm(model: Model) -> bool:
    """Only a discounted total gains. The other solvers' own starts are as good, or better."""
    objective = model.objective
    is_discounted_total = objective.discount < 1 and objective.horizon is None
    return model.reload is not None and is_discounted_total and not objective.constraints
