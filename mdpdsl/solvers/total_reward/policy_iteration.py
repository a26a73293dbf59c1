"""Gauss-Seidel value iteration, then policy iteration once a pass stops cutting the residual.

This is the solver that finishes every total-reward problem. Each *round* computes the Bellman
residuals and a greedy policy, and then does one of two things:

- a Gauss-Seidel pass, for as long as each one cuts the residual sharply;
- after that, an evaluation of the policy, followed by a short pass if the policy has changed.
  Where the large residuals lie in a small region, that is solved first (`subproblem.py`).

It converges fastest from values that are too low, which both kinds of round then only raise.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mdpdsl.model.arrays import Flags, Floats, Integers
from mdpdsl.solvers.bellman import Residuals, bellman_residuals
from mdpdsl.solvers.certificates.tolerance import TINY
from mdpdsl.solvers.graph.components import DepthFirstSearch
from mdpdsl.solvers.graph.end_components import end_components
from mdpdsl.solvers.linear.evaluator import PolicyEvaluator
from mdpdsl.solvers.linear.policy_system import FillLevel
from mdpdsl.solvers.problem import Problem
from mdpdsl.solvers.reduction.proper_policies import make_proper
from mdpdsl.solvers.total_reward.subproblem import Subproblem
from mdpdsl.solvers.total_reward.sweeping.gauss_seidel import SweepSchedule
from mdpdsl.system import progress

StoppingTest = Callable[[Floats, Residuals], tuple[Floats, Floats]]
"""From values and their residuals: each node's residual as it counts, and how large that may be.

It may overwrite the residuals' `upper`.
"""

# Sweep again only if the last pass cut the residual this many times. A pass costs about as much as
# an evaluation, which gains more than a pass that does less well.
_MIN_RESIDUAL_CUT = 50

# A pass ignores changes up to this share of the allowed residual, and so leaves a layer sooner.
# With more, what it leaves behind adds up to another pass.
_NEGLIGIBLE_SHARE = 0.25

# A graph whose nodes are all nearer the goal than this mixes quickly, and its LU factors fill up.
# So they start by dropping more, at the price of a few more steps of BiCGSTAB.
_SHALLOW_DEPTH = 48
_SHALLOW_DROP_TOLERANCE = 0.08

# How much an evaluation shrinks the residual. A policy that is still changing is not worth more.
_ROUGH_REDUCTION = 1e-3
_FINAL_REDUCTION = 1e-9

# The sweeps after an evaluation. They spread an improvement along many states, where a round alone
# spreads it by one. A search that has taken more than the usual rounds is held up by just that.
_USUAL_ROUNDS = 8
_SWEEPS_PER_ROUND = 2
_SWEEPS_PER_LATE_ROUND = 16

# Give up after so many rounds without progress, in a row or in all. More may get through a patch
# where rounding misleads the search, and takes longer to admit that floats can do no better.
_MAX_IDLE_IN_A_ROW = 5
_MAX_IDLE_IN_ALL = 30

# A region is solved on its own only if it is at most this share of the problem. That takes several
# rounds, so a larger one would cost more than the rounds that it saves.
MAX_REGION_SHARE = 1 / 8

_HUGE_RISE = 1e100  # A cap that keeps a sum of rises finite.


@dataclass
class PolicyIteration:
    """Solves one problem, perhaps several times over with different bonuses."""

    problem: Problem
    schedule: SweepSchedule
    evaluator: PolicyEvaluator
    has_improper_policies: bool = False  # Whether there may be some, and there is no discount.
    rounds: int = 0  # In all calls of `improve`.
    use_sweeps: bool = True  # Until passes alone turn out to be slow.
    patience: float = np.inf  # The rounds that may raise values yet fail to halve the residual.

    @classmethod
    def of(
        cls,
        problem: Problem,
        values: Floats,
        has_improper_policies: bool = False,
        search: DepthFirstSearch | None = None,
    ) -> "PolicyIteration":
        """`values` are a rough guess, which helps to order the sweeps, as does a `search`."""
        schedule = SweepSchedule.of(problem, values, search)
        is_shallow = 0 < schedule.distance < _SHALLOW_DEPTH
        fill = FillLevel(_SHALLOW_DROP_TOLERANCE) if is_shallow else FillLevel()
        evaluator = PolicyEvaluator(problem, schedule.route.unknowns, fill)
        return cls(problem, schedule, evaluator, has_improper_policies)

    def with_payoffs(self, payoffs: Floats, discount: float | None = None) -> "PolicyIteration":
        """A solver for the same graph with other payoffs, and terminal values of 0."""
        problem = replace(
            self.problem,
            payoffs=payoffs,
            terminal_values=np.zeros(self.problem.node_count),
            discount=self.problem.discount if discount is None else discount,
        )
        evaluator = replace(self.evaluator, problem=problem, fill=replace(self.evaluator.fill))
        has_improper_policies = self.has_improper_policies and problem.discount == 1
        return PolicyIteration(problem, self.schedule, evaluator, has_improper_policies)

    def improve(
        self,
        values: Floats,
        stopping_test: StoppingTest,
        *,
        bonus: Floats | None = None,
        pairs: Integers | None = None,
        may_have_positive_cycle: bool = False,
    ) -> Integers:
        """Improve `values` in place until they pass the test, or floats can do no better.

        Returns the last greedy policy. `pairs` is the one to start from. Each node's `bonus` is
        added to each move from it. If there may be a positive cycle, finding one ends the search.
        """
        problem = self.problem
        may_solve_regions = problem.discount < 1 and bonus is None
        bonus = np.zeros(problem.node_count) if bonus is None else bonus
        pairs = self.schedule.pairs if pairs is None else pairs
        history = _History(self.patience)
        first_round = self.rounds
        while True:
            residuals = bellman_residuals(problem, values, pairs)
            residual, allowed = stopping_test(values, residuals)
            excess = float(residual.max(where=~(residual <= allowed), initial=0.0))
            history.add_round(excess, int(np.count_nonzero(pairs != residuals.pairs)))
            pairs = residuals.pairs
            # A small problem ends on an exact evaluation, which is cheap and shows ties truly.
            if excess == 0 and (history.has_evaluated or not problem.is_small):
                return pairs
            if history.is_stuck(values, allowed):
                return pairs
            self.rounds += 1
            progress.report(f"solving: round {self.rounds}, residual {excess:.1e}")

            self.use_sweeps = self.use_sweeps and history.is_converging_fast
            if self.has_improper_policies and not self.use_sweeps:
                pairs = make_proper(problem, pairs)
                may_be_in_cycle = may_have_positive_cycle and pairs is not residuals.pairs
                if may_be_in_cycle and nonlosing_cycles(problem, residuals, bonus).any():
                    return pairs

            # Each vector that is held through a pass adds to the peak memory.
            del residuals
            if self.use_sweeps:
                negligible = self._negligible_change(allowed)
                del residual, allowed
                self._sweep(values, bonus, self.schedule.width, negligible)
                self.use_sweeps = not problem.is_small
                continue

            history.add_evaluation(values, self.evaluator.is_direct)
            is_unsettled = may_solve_regions and history.switches
            region = is_unsettled and Subproblem.around(problem, residual, values, MAX_REGION_SHARE)
            if region:
                solve_region(region, values, pairs, float(allowed.min()))
            del residual, region
            reduction = _ROUGH_REDUCTION if history.switches else _FINAL_REDUCTION
            succeeded = self.evaluator.evaluate(pairs, values, bonus, allowed, reduction)
            del allowed
            is_settling = problem.discount < 1 and history.switches_have_halved
            if not succeeded or (history.switches and not is_settling):
                is_late = self.rounds > first_round + _USUAL_ROUNDS
                self._sweep(values, bonus, _SWEEPS_PER_LATE_ROUND if is_late else _SWEEPS_PER_ROUND)

    def sweep_once(self, values: Floats, allowed: float) -> None:
        """A round of one full pass, in place, for a caller that checks the result itself."""
        self.rounds += 1
        no_bonus = np.zeros(self.problem.node_count)
        self._sweep(values, no_bonus, self.schedule.width, _NEGLIGIBLE_SHARE * allowed)

    def _negligible_change(self, allowed: Floats) -> float:
        if self.problem.discount == 1:  # What is allowed at first reflects the far too low start.
            return 0.0
        return _NEGLIGIBLE_SHARE * float(allowed[self.problem.nonterminal].min())

    def _sweep(self, values: Floats, bonus: Floats, width: int, negligible: float = 0.0) -> None:
        if self.problem.is_small:  # Its sweeps are not compiled, and so are dear.
            width = 1
        self.schedule.sweep(self.problem, values, bonus, width, negligible)


def solve_region(region: Subproblem, values: Floats, pairs: Integers, negligible: float) -> None:
    """Solve a part of a discounted problem, and update the whole's `values` and policy `pairs`."""
    region_values = values[region.nodes]
    solver = PolicyIteration.of(region.problem, region_values)
    region_pairs = solver.improve(region_values, two_sided_test(lambda _: negligible))
    region.write_back(region_values, region_pairs, values, pairs)


def two_sided_test(negligible: Callable[[Floats], float]) -> StoppingTest:
    """Residuals of either sign may be as large as the noise, or as `negligible(values)`."""

    def stopping_test(values: Floats, residuals: Residuals) -> tuple[Floats, Floats]:
        magnitude = np.maximum(residuals.upper, -residuals.lower, out=residuals.upper)
        return magnitude, np.maximum(residuals.noise, negligible(values))

    return stopping_test


def nonlosing_cycles(problem: Problem, residuals: Residuals, bonus: Floats | float = 0.0) -> Flags:
    """The pairs of the greedy policy's end components in which no residual is negative.

    The mean payoff of such a component is its mean residual, and so is not negative either.
    """
    is_nonlosing = residuals.lower + bonus >= -residuals.noise
    return end_components(problem, problem.mask_of(residuals.pairs[is_nonlosing])).inside


class _History:
    """How one call of `improve` is getting on.

    The *excess* of a round is the largest residual that is not allowed, or 0. Its *switches* are
    the nodes whose greedy pair is a new one.
    """

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._excess = self._previous_excess = np.inf
        self.switches = self._previous_switches = 0
        self._values_before_evaluation: Floats | None = None
        self._repeated_evaluations = 0  # Direct ones, in a row, of an unchanged policy.
        self._excess_when_halved = np.inf
        self._rounds_since_halved = 0
        self._excess_at_progress = np.inf
        self._idle_in_a_row = self._idle_in_all = 0

    def add_round(self, excess: float, switches: int) -> None:
        self._previous_excess = self._excess
        self._excess = excess
        self._previous_switches = self.switches
        self.switches = switches

    def add_evaluation(self, values: Floats, is_direct: bool) -> None:
        """Call this just before one."""
        self._values_before_evaluation = values.copy()
        is_repeat = is_direct and not self.switches
        self._repeated_evaluations = self._repeated_evaluations + 1 if is_repeat else 0

    @property
    def has_evaluated(self) -> bool:
        return self._values_before_evaluation is not None

    @property
    def is_converging_fast(self) -> bool:
        return 0 < self._excess * _MIN_RESIDUAL_CUT <= self._previous_excess

    @property
    def switches_have_halved(self) -> bool:
        """Then improvements have spread as far as they will, and sweeps would add little."""
        return 2 * self.switches <= self._previous_switches

    def is_stuck(self, values: Floats, allowed: Floats) -> bool:
        """Judge the round, once. Progress is half the excess, or a new policy that lifts values."""
        self._rounds_since_halved += 1
        if self._excess < self._excess_when_halved / 2:
            self._excess_when_halved = self._excess
            self._rounds_since_halved = 0

        has_halved = self._excess < self._excess_at_progress / 2
        if has_halved or (self.switches and self._have_risen(values, allowed)):
            self._excess_at_progress = self._excess
            self._idle_in_a_row = 0
        else:
            self._idle_in_a_row += 1
            self._idle_in_all += 1
        return (
            not np.isfinite(self._excess)
            or self._rounds_since_halved > self._patience
            or self._idle_in_a_row > _MAX_IDLE_IN_A_ROW
            or self._idle_in_all > _MAX_IDLE_IN_ALL
            or (self._repeated_evaluations > 1 and not self.switches)
        )

    def _have_risen(self, values: Floats, allowed: Floats) -> bool:
        """Whether some value rose by more than is allowed, and most of the change is a rise."""
        if self._values_before_evaluation is None:
            return False
        rise = (values - self._values_before_evaluation) / (allowed + TINY)
        np.clip(rise, -_HUGE_RISE, _HUGE_RISE, out=rise)
        return bool(rise.max() > 1 and rise.sum() > np.abs(rise).sum() / 2)
