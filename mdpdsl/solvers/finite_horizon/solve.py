"""Objectives with a horizon, by backward induction (Puterman 1994, section 4.5).

Policy iteration and the linear program are here too, for comparison. Whatever the method, the
answer is that of a last backward pass, whose error `certificates/horizon.py` bounds.
"""

from dataclasses import replace

import numpy as np

from mdpdsl.diagnostics import ModelError
from mdpdsl.model.arrays import Floats, largest_magnitude
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.model.solution import Iteration, Solution
from mdpdsl.model.step_table import require_room_for_steps
from mdpdsl.solvers.certificates.horizon import backup_terms, check_backward_pass, residual
from mdpdsl.solvers.certificates.tolerance import Verdict, allowed_error
from mdpdsl.solvers.finite_horizon.backward_induction import BackwardPass, backward_pass
from mdpdsl.solvers.finite_horizon.steps import entries_per_pass
from mdpdsl.system.cores import usable_cores

# Policy iteration may need a round for every step, so backward induction takes over after these.
_MAX_ROUNDS = 64

# A pass with fewer steps, or fewer entries in all, keeps its whole tables: they are small, and it
# is over before a faster form of the matrix would have paid for itself.
_SHORT_HORIZON = 12
_SMALL_PASS = 5_000_000


def solve_horizon(
    model: Model, method: str, tol: float, trace: bool, threads: int, start: Solution | None
) -> Solution:
    """Optimal values and a policy for each step.

    One backward pass evaluates a policy exactly, so `mpi` is `pi`. `start` is the evaluation of the
    policy that `pi` is to begin with.
    """
    if method in ("auto", "vi"):
        return _by_one_pass(model, None, tol, trace, threads)
    if method == "lp":
        return _by_linear_program(model, tol, trace)
    first_policy = _first_declared(model) if start is None else start.policy
    return _policy_iteration(first_policy, method, tol, trace)


def evaluate_horizon(policy: Policy, tol: float, trace: bool) -> Solution:
    """The values of a policy at each step."""
    return _by_one_pass(policy.model, policy, tol, trace, len(usable_cores()))


def _by_one_pass(
    model: Model, policy: Policy | None, tol: float, trace: bool, threads: int = 1
) -> Solution:
    if trace or _keeps_all_steps(model):
        solution = _checked(model, backward_pass(model, policy, threads=threads), policy, tol)
        return replace(solution, trace=_steps_as_iterations(solution)) if trace else solution

    from mdpdsl.solvers.finite_horizon.checkpoints import checkpointed_pass
    from mdpdsl.solvers.finite_horizon.replay import Replay

    found = checkpointed_pass(model, policy, threads)
    lengths, sizes, changes = np.array(found.stretches, np.float64).T
    verdict = check_backward_pass(model, sizes, backup_terms(model, policy), tol, changes, lengths)
    values, pairs = Replay(model, policy, found).tables(float(sizes.max()))
    followed = policy or Policy(model, pairs, "optimal")
    return _solution(values, followed, verdict, tol, is_optimal=policy is None)


def _keeps_all_steps(model: Model) -> bool:
    is_short = (model.objective.horizon or 0) < _SHORT_HORIZON
    return model.states.clocked or is_short or entries_per_pass(model) < _SMALL_PASS


def _by_linear_program(model: Model, tol: float, trace: bool) -> Solution:
    """The program decides in the states that it visits, and policy iteration in the rest."""
    from mdpdsl.solvers.occupancy_lp import planned_pairs

    pairs = planned_pairs(model, _first_declared(model).rows) if model.pair_count else None
    if pairs is None:
        return _by_one_pass(model, None, tol, trace)
    solution = _policy_iteration(Policy(model, pairs), "lp", tol, trace=True)
    planned_values = solution.trace[0].values
    allowed = allowed_error(tol, largest_magnitude(solution.values))
    if solution.method == "lp" and residual(planned_values, solution.values) > allowed:
        solution = replace(solution, method="lp+auto")
    return solution if trace else replace(solution, trace=())


def _policy_iteration(policy: Policy, method: str, tol: float, trace: bool) -> Solution:
    """Each round evaluates the policy, and improves it at all steps at once."""
    model = policy.model
    rounds: list[Iteration] = []
    for _ in range(_MAX_ROUNDS):
        values = backward_pass(model, policy).values
        first_pairs = policy.rows[0].copy() if policy.is_deterministic else None
        rounds.append(Iteration(model.objective.signed(values[0]), first_pairs))
        greedy = backward_pass(model, next_values=values)
        if policy.is_deterministic and (greedy.pairs == policy.rows).all():
            largest_change = residual(values, greedy.values)
            solution = replace(_checked(model, greedy, None, tol, largest_change), method=method)
            break
        policy = Policy(model, greedy.pairs)
    else:
        solution = _by_one_pass(model, None, tol, trace=False)
    return replace(solution, iterations=len(rounds), trace=tuple(rounds) if trace else ())


def _first_declared(model: Model) -> Policy:
    require_room_for_steps(model)
    rows = 1 if model.states.clocked else model.objective.horizon or 1
    pairs = np.where(np.diff(model.first_pair) > 0, model.first_pair[:-1], -1)
    return Policy(model, np.tile(pairs.astype(np.int32), (rows, 1)))


def _checked(
    model: Model, found: BackwardPass, policy: Policy | None, tol: float, largest_change: float = 0
) -> Solution:
    """The solution that a pass gives. Its values are put in the objective's units, in place."""
    objective = model.objective
    terms = backup_terms(model, policy)
    verdict = check_backward_pass(model, found.sizes, terms, tol, largest_change)
    values = found.values
    values *= objective.sign
    values += 0.0  # No negative zeros.
    followed = policy or Policy(model, found.pairs, "optimal")
    return _solution(values, followed, verdict, tol, is_optimal=policy is None)


def _solution(
    values: Floats, policy: Policy, verdict: Verdict, tol: float, *, is_optimal: bool
) -> Solution:
    model = policy.model
    if not np.isfinite(verdict.bound):
        message = "the values are too large for 64-bit floats"
        raise ModelError.of("too-large", message, model.objective_span, hint="scale the rewards")
    return Solution(
        model=model,
        step_values=values,
        policy=policy,
        error_bound=verdict.bound,
        certified=verdict.certified,
        headroom=verdict.headroom,
        tol=tol,
        method="vi",
        iterations=model.objective.horizon or 0,
        optimal=is_optimal,
    )


def _steps_as_iterations(solution: Solution) -> tuple[Iteration, ...]:
    """The steps in the order in which they are solved, the last first."""
    model = solution.model
    iterations = []
    for step in reversed(range(model.objective.horizon or 0)):
        if model.states.clocked:
            is_solved = model.states.codes(0) >= step
            values = np.where(is_solved, solution.values, np.nan)
            pairs = np.where(is_solved, solution.policy.pairs(), -1) if solution.optimal else None
        else:
            values = solution.step_values[step]
            pairs = solution.policy.pairs(step) if solution.optimal else None
        iterations.append(Iteration(values, pairs))
    return tuple(iterations)
