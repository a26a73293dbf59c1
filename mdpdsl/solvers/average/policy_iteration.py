"""Multichain policy iteration for average reward (Puterman 1994, section 9.2).

A pair is better than the policy's own if it leads to a higher gain or, failing that, has a higher
advantage over the bias. That spreads good news by only one step a round, so on a large model each
improvement also looks further ahead.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mdpdsl.model.arrays import Floats, Integers, largest_magnitude
from mdpdsl.model.model import Model
from mdpdsl.model.solution import Solution
from mdpdsl.solvers.average.gain_and_bias import LongRun
from mdpdsl.solvers.bellman import bellman_residuals
from mdpdsl.solvers.certificates.advantages import Bias, advantages
from mdpdsl.solvers.certificates.stopping import best_component
from mdpdsl.solvers.certificates.tolerance import allowed_error
from mdpdsl.solvers.linear.policy_system import FillLevel
from mdpdsl.solvers.problem import Problem
from mdpdsl.solvers.total_reward.solve import solve_total_reward
from mdpdsl.solvers.total_reward.sweeping.gauss_seidel import SweepSchedule
from mdpdsl.system.cores import usable_cores

# A discount that stands in for none. Any nearer to 1, and rounding costs more rounds than it saves.
FAR_SIGHTED_DISCOUNT = 1 - 1e-6

_SAME_GAIN = 1e-12  # Gains that differ by this share of their size differ by rounding.
_ROUTE_ACCURACY = 2.5e-9  # As a share of the gains. Any finer, and long routes go uncertified.
_EVALUATION_SHARE = 1e-3  # Of the tolerance: the residual that a rough evaluation may leave.
_HOLDING_SHARE = 1 / 16  # Of the regret that ends the search: below this, a state keeps its pair.
_LOOK_AHEAD_PASSES = 3  # Each costs about as much as an evaluation, and carries news further.
# Rounds without progress, before evaluating by elimination, and before giving up. Elimination can
# be dear on a large graph, but rough evaluations can go round in circles.
_IDLE_ROUNDS_BEFORE_EXACT = 2
_IDLE_ROUNDS = 40


class Evaluation(NamedTuple):
    """A deterministic policy with its gain and bias, all by node."""

    pairs: Integers
    gains: Floats
    bias: Bias


def solve_total(model: Model, tol: float) -> Solution:
    """The solver for the total rewards that arise within this one."""
    return solve_total_reward(model, "auto", tol, len(usable_cores()))


@dataclass
class PolicyIteration:
    """Policy iteration for one problem. `fill` keeps how full the chains' factors must be."""

    problem: Problem
    tol: float
    record: Callable[[Floats, Integers], None]  # Is given each round's gains and policy.
    looks_ahead: bool
    fill: FillLevel = field(default_factory=FillLevel)

    def improve(self, pairs: Integers) -> Evaluation:
        """Iterate until no pair is enough better to matter, or only rounding moves the policy."""
        problem = self.problem
        progress = _Progress()
        is_rough = not problem.is_small
        while True:
            evaluation, long_run = self.evaluate(pairs)
            self.record(evaluation.gains, pairs)
            progress.note(evaluation)

            regrets = pair_regrets(problem, evaluation.gains, evaluation.bias)
            own_regrets = np.append(regrets, 0.0)[pairs]
            harmless = self._harmless_regret(evaluation.gains)
            if own_regrets.max() <= harmless:
                return evaluation
            is_kept = own_regrets <= _HOLDING_SHARE * harmless
            pairs = np.where(is_kept, pairs, problem.first_allowed(regrets <= 0))
            if self.looks_ahead:
                pairs = self._look_ahead(evaluation, long_run, pairs)
            del long_run  # Its factors are large.

            if is_rough and progress.is_stuck(pairs, _IDLE_ROUNDS_BEFORE_EXACT):
                self.turn_to_elimination()
                is_rough = False
                progress = _Progress()
            elif progress.is_stuck(pairs, _IDLE_ROUNDS):
                return evaluation

    def evaluate(self, pairs: Integers) -> tuple[Evaluation, LongRun]:
        long_run = LongRun.of(self.problem.policy_chain(pairs), self.fill)
        accuracy = 0.0 if self.problem.is_small else _EVALUATION_SHARE * min(self.tol, 1e-6)
        return Evaluation(pairs, *long_run.gain_and_bias(accuracy)), long_run

    def turn_to_elimination(self) -> None:
        """A chain can mix too slowly for residuals to guide a solver. Elimination still works."""
        self.fill = FillLevel(drop_tolerance=0.0)

    def with_best_routes(self, pairs: Integers) -> Evaluation:
        """The policy, or a better one that takes other routes to the same recurrent classes."""
        evaluation, long_run = self.evaluate(pairs)
        classes = long_run.classes
        if not (np.isfinite(evaluation.gains).all() and _classes_differ(evaluation, classes)):
            return evaluation
        routes = self._better_routes(evaluation, classes)
        if routes is None:
            return evaluation
        other, _ = self.evaluate(routes)
        return other if other.gains.sum() > evaluation.gains.sum() else evaluation

    def first_of_ties(self, evaluation: Evaluation) -> Evaluation:
        """Prefer the first declared of equal actions, unless they fail to collect the bias."""
        problem = self.problem
        regrets = pair_regrets(problem, evaluation.gains, evaluation.bias)
        first_pairs = problem.first_allowed(regrets <= 0)
        if np.array_equal(first_pairs, evaluation.pairs):
            return evaluation
        other, _ = self.evaluate(first_pairs)
        losses = np.append(evaluation.bias.high - other.bias.high, evaluation.gains - other.gains)
        is_as_good = largest_magnitude(losses) <= _SAME_GAIN * largest_magnitude(problem.payoffs)
        return other if is_as_good else evaluation

    def _harmless_regret(self, gains: Floats) -> float:
        """A regret that the certificate can absorb. A small model is solved to the last digit."""
        if self.problem.is_small:
            return 0.0
        allowed = allowed_error(self.tol, largest_magnitude(gains))
        return allowed / 4 / len(self.problem.stage_ends)

    def _look_ahead(self, evaluation: Evaluation, long_run: LongRun, pairs: Integers) -> Integers:
        """A policy that is likely to be better than `pairs`, the one-step improvement."""
        classes = long_run.classes
        if not _classes_differ(evaluation, classes):
            return self._swept(evaluation, long_run.shares, pairs)
        routes = self._better_routes(evaluation, classes)
        return pairs if routes is None else routes

    def _swept(self, evaluation: Evaluation, shares: Floats, pairs: Integers) -> Integers:
        """The greedy policy after Gauss-Seidel sweeps on what each pair gains over the policy."""
        problem = self.problem
        advantage = advantages(problem, evaluation.bias).value
        advantage -= np.append(advantage, 0.0)[evaluation.pairs][problem.owner]
        shaped = replace(problem, payoffs=advantage, discount=FAR_SIGHTED_DISCOUNT)
        values = np.zeros(problem.node_count)
        no_bonus = np.zeros(problem.node_count)
        schedule = SweepSchedule.of(shaped, shares)  # It heads for the most visited node.
        for _ in range(_LOOK_AHEAD_PASSES):
            schedule.sweep(shaped, values, no_bonus, schedule.width)
        return bellman_residuals(shaped, values, pairs).pairs

    def _better_routes(self, evaluation: Evaluation, classes: Integers) -> Integers | None:
        """The policy with the best routes to its recurrent classes, if it lacks them."""
        gains = evaluation.gains
        size = largest_magnitude(gains)
        class_gains = np.zeros(classes.max() + 1)
        class_gains[classes[classes >= 0]] = gains[classes >= 0]
        labels = np.where(self.problem.nonterminal, classes, -1)
        best = best_component(
            self.problem, labels, class_gains, _ROUTE_ACCURACY * size, solve_total
        )
        # With exact evaluations to judge it by, even an uncertified route is worth a try.
        doubt = _SAME_GAIN * size + (0.0 if self.fill.is_exact else best.bound)
        is_better = (best.values > gains + doubt) & (best.pairs >= 0)
        return np.where(is_better, best.pairs, evaluation.pairs) if is_better.any() else None


def pair_regrets(problem: Problem, gains: Floats, bias: Bias) -> Floats:
    """How far each pair surely falls short of its node's best; infinitely, if it loses gain."""
    advantage, error = advantages(problem, bias)
    if np.ptp(gains[: problem.ended]) > 0 or problem.can_terminate:
        unpaid = replace(problem, payoffs=np.zeros(problem.pair_count))
        gain_change = advantages(unpaid, gains).value
        best_change = _best_of_node(problem, gain_change)
        advantage[gain_change < best_change - _SAME_GAIN * largest_magnitude(gains)] = -np.inf
    doubt = 2 * error  # Once more, for the rounding in the bias itself.
    return np.fmax(_best_of_node(problem, advantage - doubt) - (advantage + doubt), 0.0)


def _best_of_node(problem: Problem, numbers: Floats) -> Floats:
    """For each pair, the largest number among its node's pairs."""
    best = np.full(problem.node_count, -np.inf)
    np.maximum.at(best, problem.owner, numbers)
    return best[problem.owner]


def _classes_differ(evaluation: Evaluation, classes: Integers) -> bool:
    """Whether some recurrent class has a higher gain than another."""
    gains = evaluation.gains
    return bool(np.ptp(gains[classes >= 0]) > _SAME_GAIN * largest_magnitude(gains))


@dataclass
class _Progress:
    """In exact arithmetic each policy has a higher gain than the last, or else a higher bias."""

    seen: set[int] = field(default_factory=set)
    best_gain: float = -np.inf  # Summed over the nodes, as is the bias.
    best_bias: float = -np.inf
    idle_rounds: int = 0

    def note(self, evaluation: Evaluation) -> None:
        self.seen.add(hash(evaluation.pairs.tobytes()))
        gain = float(evaluation.gains.sum())
        bias = float(evaluation.bias.high.sum())
        if abs(gain - self.best_gain) <= _SAME_GAIN * abs(gain):
            gain = self.best_gain
        if (gain, bias) > (self.best_gain, self.best_bias):
            self.best_gain, self.best_bias = gain, bias
            self.idle_rounds = 0
        else:
            self.idle_rounds += 1

    def is_stuck(self, next_pairs: Integers, patience: int) -> bool:
        return hash(next_pairs.tobytes()) in self.seen or self.idle_rounds > patience
