"""Value iteration, policy iteration, modified policy iteration and the linear program.

They are as Puterman (1994, chapter 6) has them. The first three share one loop: back up the values,
stop if the span of the changes is small, and otherwise go on from that backup in the method's own
way. A method only proposes values. `certify.py` checks them, and improves them if it must.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mdpdsl.model.arrays import Floats, largest_magnitude
from mdpdsl.solvers.bellman import Backup, backup, usual_change
from mdpdsl.solvers.certificates.span import change_range
from mdpdsl.solvers.certificates.tolerance import allowed_error, rounding
from mdpdsl.solvers.linear.evaluator import PolicyEvaluator
from mdpdsl.solvers.linear.system import Unknowns
from mdpdsl.solvers.problem import Problem
from mdpdsl.solvers.reduction.proper_policies import make_proper
from mdpdsl.solvers.total_reward.policy_iteration import MAX_REGION_SHARE, solve_region
from mdpdsl.solvers.total_reward.subproblem import Subproblem
from mdpdsl.system import progress

if TYPE_CHECKING:  # Small models need neither.
    from mdpdsl.solvers.total_reward.sweeping.modified_policy_iteration import AcceleratedSweeps
    from mdpdsl.solvers.total_reward.sweeping.policy_backup import PolicyBackup

# How many iterations in a row may fail to halve the span. More lets a slow method finish by itself,
# and keeps its user waiting for longer. Policy iteration always ends.
STALL_LIMITS = {"vi": 1000, "mpi": 200, "pi": np.inf, "auto": 16}
_SMALL_AUTO_STALL_LIMIT = 4  # There each iteration is a dense solve, and a sweep may do better.

MPI_SWEEPS = 20  # For each policy, in the method `mpi`. More saves backups, and wastes sweeps.

# With no discount a small span proves nothing, so the methods aim for this share of the tolerance.
# It is enough for episodes of about 100 steps. Less takes longer on those that are shorter.
_UNDISCOUNTED_SHARE = 1e-2

# Policy iteration leaves residuals within this share of the goal for the span, or shrinks them by
# this factor. Looser evaluations are quicker, and may lead to other policies than the textbook's.
_EVALUATION_SHARE = 1 / 16
_EVALUATION_REDUCTION = 1e-12

# From about this many pairs for each node, a backup costs more than evaluating a policy does.
_MANY_PAIRS_PER_NODE = 8

# While sweeps do well, a region that is any larger costs more to solve than they do.
_MAX_REGION_SHARE_AMID_SWEEPS = 1 / 64


class Proposal(NamedTuple):
    values: Floats  # (nodes,)
    step: Backup  # The backup of `values`.
    iterations: int
    converged: bool  # Whether the method met its own stopping rule.
    is_exact: bool  # Whether the values are those of a policy.


def propose(
    problem: Problem,
    method: str,
    tol: float,
    start: Floats | None = None,
) -> Proposal:
    """Run an iterative method until it converges or stalls, from the `start` values or its own."""
    iteration = _METHODS[method](problem, tol)
    values = iteration.initial_values() if start is None else start
    is_small_auto = method == "auto" and problem.is_small
    stall_limit = _SMALL_AUTO_STALL_LIMIT if is_small_auto else STALL_LIMITS[method]
    count = stalled = 0
    span_when_halved = np.inf
    while True:
        step = backup(problem, values)
        count += 1
        span = iteration.span(step)
        progress.report(f"solving: iteration {count:,}, change {span:.1e}")
        if span < span_when_halved / 2:
            span_when_halved = span
            stalled = 0
        else:
            stalled += 1

        # On a small problem, `auto` ends only on the exact values of a policy.
        goal = iteration.goal(step)
        converged = span <= goal and (iteration.is_exact or not is_small_auto)
        is_over = converged or stalled > stall_limit
        next_values = None if is_over else iteration.advance(values, step, goal)
        if next_values is None:
            return Proposal(values, step, count, converged, iteration.is_exact)
        values = next_values


def propose_by_linear_program(problem: Problem) -> Proposal | None:
    """The least values that no backup raises. None if HiGHS does not find them."""
    from scipy.sparse import csr_array

    from mdpdsl.solvers.highs import optimal_values

    discounts = np.repeat(problem.pair_discounts, np.diff(problem.first_entry))
    rows = problem.probabilities * discounts, problem.columns, problem.first_entry
    matrix = csr_array(rows, shape=(problem.pair_count, problem.node_count), copy=True)
    unknowns = np.flatnonzero(problem.nonterminal)
    first_pair = np.append(problem.first_pair[unknowns], problem.pair_count)
    payoffs = problem.payoffs + matrix @ problem.terminal_values
    solved = optimal_values(first_pair, matrix[:, unknowns], payoffs, 1.0)
    if solved is None:
        return None
    values = problem.terminal_values.copy()
    values[unknowns] = solved
    return Proposal(values, backup(problem, values), iterations=1, converged=True, is_exact=False)


class _Method(ABC):
    """A way to go on from a backup."""

    is_exact = False  # Whether it has evaluated a policy in full.

    def __init__(self, problem: Problem, tol: float) -> None:
        self.problem = problem
        self.tol = tol

    def initial_values(self) -> Floats:
        return self.problem.terminal_values.copy()

    @abstractmethod
    def advance(self, values: Floats, step: Backup, goal: float) -> Floats | None:
        """The next values, from the backup of the last. None if the method cannot go on."""

    def span(self, step: Backup) -> float:
        least, greatest = change_range(self.problem, step)
        return greatest - least

    def goal(self, step: Backup) -> float:
        """The span at which to stop: half the tolerance over the horizon, if floats allow."""
        size = largest_magnitude(step.values)
        discount = self.problem.discount
        share = (1 - discount) / 2 if discount < 1 else _UNDISCOUNTED_SHARE
        return max(share * allowed_error(self.tol, size), rounding(size, self.problem.backup_terms))


class _ValueIteration(_Method):
    """v <- Tv"""

    def advance(self, values: Floats, step: Backup, goal: float) -> Floats:
        return step.values


class _ModifiedPolicyIteration(_Method):
    """v <- Tv, and then a fixed number of backups of the policy that was greedy for v."""

    @cached_property
    def _policy(self) -> "PolicyBackup":
        from mdpdsl.solvers.total_reward.sweeping.policy_backup import PolicyBackup

        return PolicyBackup(self.problem)

    def advance(self, values: Floats, step: Backup, goal: float) -> Floats:
        self._policy.start(values, step)
        self._policy.apply(MPI_SWEEPS)
        return self._policy.values()


class _PolicyIteration(_Method):
    """v <- the values of the policy that is greedy for v, made proper if there is no discount."""

    def __init__(self, problem: Problem, tol: float) -> None:
        super().__init__(problem, tol)
        self._evaluated: set[int] = set()  # Hashes of policies, so that ties cannot cause a cycle.

    @cached_property
    def _evaluator(self) -> PolicyEvaluator:
        nodes = np.flatnonzero(self.problem.nonterminal).astype(np.int32)
        return PolicyEvaluator(self.problem, Unknowns.of(nodes, self.problem.node_count))

    def initial_values(self) -> Floats:
        """Those of the first declared actions."""
        problem = self.problem
        first_declared = problem.first_allowed(problem.pair_mask())
        step = Backup(problem.terminal_values, first_declared, 0.0, 0.0)
        values = self.advance(problem.terminal_values, step, self.goal(step))
        return problem.terminal_values.copy() if values is None else values

    def advance(self, values: Floats, step: Backup, goal: float) -> Floats | None:
        problem = self.problem
        self.is_exact = True
        pairs = step.pairs if problem.discount < 1 else make_proper(problem, step.pairs)
        key = hash(pairs.tobytes())
        if key in self._evaluated:
            return None
        self._evaluated.add(key)

        values = step.values.copy()
        no_bonus = np.zeros(problem.node_count)
        allowed = np.full(problem.node_count, _EVALUATION_SHARE * goal)
        if not self._evaluator.evaluate(pairs, values, no_bonus, allowed, _EVALUATION_REDUCTION):
            return None
        return values


class _Auto(_PolicyIteration):
    """Accelerated modified policy iteration, for as long as it converges quickly.

    It uses policy iteration where an evaluation is cheap beside a backup: on a small problem, and
    on one with many actions that mixes slowly. On any other it gives up early. If all that is slow
    to settle is a small region, it solves that on its own.
    """

    def __init__(self, problem: Problem, tol: float) -> None:
        super().__init__(problem, tol)
        self._previous_span = np.inf
        self._span_at_last_region = np.inf

    @property
    def _backup_cost(self) -> float:
        return self.problem.pair_count / self.problem.node_count / _MANY_PAIRS_PER_NODE

    @cached_property
    def _sweeps(self) -> "AcceleratedSweeps":
        from mdpdsl.solvers.total_reward.sweeping.modified_policy_iteration import AcceleratedSweeps

        return AcceleratedSweeps(self.problem, self._backup_cost)

    def initial_values(self) -> Floats:
        return self.problem.terminal_values.copy()

    def advance(self, values: Floats, step: Backup, goal: float) -> Floats | None:
        if self.problem.is_small:
            return super().advance(values, step, goal)
        if not self._sweeps.is_worthwhile and self._backup_cost < 1:
            return None
        span = self.span(step)

        # Regions are tried after a slow round, and again only once the span has halved.
        may_try_region = self._previous_span / 2 < span < self._span_at_last_region / 2
        self._previous_span = span
        if may_try_region and (region := self._unsettled_region(values, step)):
            self._span_at_last_region = span
            improved = step.values.copy()
            solve_region(region, improved, step.pairs.copy(), _EVALUATION_SHARE * goal)
            # If it fell, the usual change was misjudged, and the rest would now look too good.
            if improved[region.nodes].sum() >= step.values[region.nodes].sum():
                return improved
        if self._sweeps.is_worthwhile:
            return self._sweeps.run_round(values, step, span, goal)
        return super().advance(values, step, goal)

    def _unsettled_region(self, values: Floats, step: Backup) -> Subproblem | None:
        """The part around the states that the backup changes unlike the rest, if they are few."""
        problem = self.problem
        if problem.discount == 1:
            return None
        changes = (step.values - values)[: problem.ended]
        usual = usual_change(problem, values, step)
        np.abs(np.subtract(changes, usual, out=changes), out=changes)
        max_share = MAX_REGION_SHARE if self._sweeps.is_slow else _MAX_REGION_SHARE_AMID_SWEEPS
        return Subproblem.around(problem, changes, step.values, max_share, problem.discount * usual)


_METHODS: dict[str, Callable[[Problem, float], _Method]] = {
    "vi": _ValueIteration,
    "mpi": _ModifiedPolicyIteration,
    "pi": _PolicyIteration,
    "auto": _Auto,
}
