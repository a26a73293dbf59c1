"""Value iteration, policy iteration and modified policy iteration, as Puterman (1994) has them.

They only propose values. Each ends at its goal or when it stops getting nearer, and the general
solver takes over from there.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpdsl.model.arrays import Floats, Integers
from mdpdsl.resources import progress
from mdpdsl.solvers.bellman import Backup, backup
from mdpdsl.solvers.bounds import extremes
from mdpdsl.solvers.extrapolation import Extrapolation
from mdpdsl.solvers.following import Follower
from mdpdsl.solvers.heading import made_proper
from mdpdsl.solvers.linear import Evaluator
from mdpdsl.solvers.problem import Problem
from mdpdsl.solvers.tolerance import allowed_error, rounding, size_of

Recorder = Callable[[Floats, Integers], None]

# How many iterations in a row may fail to halve the change. Policy iteration ends by itself.
_PATIENCE = {"vi": 1000, "mpi": 200, "pi": np.inf, "auto": 16}
_SMALL_PATIENCE = 4
_SWEEPS_PER_POLICY = 20
_SWEEPS_PER_STRETCH, _STRETCHES_PER_POLICY = 8, 4
_UNMIXED_SWEEPS, _AFFORDABLE_SWEEPS, _STRIKES = 150, 1000, 2  # What `auto` will wait for.
_MANY_PAIRS_PER_NODE = 8
_FEW_CHANGES = 1e-3  # Of the nodes.


class Proposal(NamedTuple):
    values: Floats
    step: Backup  # The backup of `values`.
    iterations: int
    arrived: bool
    is_exact: bool  # Whether the values are those of a policy.


def propose(problem: Problem, method: str, tol: float, trace: Recorder | None = None) -> Proposal:
    """`auto` is modified policy iteration if the model mixes quickly, and gives up early if not."""
    if method == "lp":
        values = _linear_program(problem)
        return Proposal(values, backup(problem, values), 1, True, False)
    run = _Run(problem, tol, trace)
    advance = {"vi": run.back_up, "mpi": run.modify, "pi": run.evaluate, "auto": run.adapt}[method]
    values = run.start_policy() if method == "pi" else problem.resting.copy()
    patience = _SMALL_PATIENCE if method == "auto" and problem.is_small else _PATIENCE[method]
    count, idle, least = 0, 0, np.inf
    while True:
        step, count = backup(problem, values), count + 1
        span, goal = run.span(step), run.goal(step)
        progress.report(f"solving: iteration {count:,}, change {span:.1e}")
        idle, least = (0, span) if span < least / 2 else (idle + 1, least)
        arrived = span <= goal and (run.is_exact or method != "auto" or not problem.is_small)
        if arrived or idle > patience or (following := advance(step)) is None:
            if method in ("vi", "mpi"):
                run.record(step.values, step.pairs)
            return Proposal(values, step, count, arrived, run.is_exact)
        values = following


@dataclass
class _Run:
    """The ways to go on from a backup; each gives None when it cannot."""

    problem: Problem
    tol: float
    trace: Recorder | None
    is_exact: bool = False  # Whether policies are evaluated in full.
    span_before: float = np.inf
    changed: float = 1.0  # The share of the nodes that switched pairs in the last round.
    strikes: int = 0  # Against sweeping: slow rounds, less the quick ones since.

    @property
    def bulk(self) -> float:
        """From 1 up, a backup is dear beside anything that is done with one policy."""
        return self.problem.pair_count / self.problem.nodes / _MANY_PAIRS_PER_NODE

    def record(self, values: Floats, pairs: Integers) -> None:
        if self.trace:
            self.trace(values, pairs)

    def span(self, step: Backup) -> float:
        """A trace goes on until the values themselves settle, not just their differences."""
        least, greatest = extremes(self.problem, step)
        return max(greatest, 0.0) - min(least, 0.0) if self.trace else greatest - least

    def goal(self, step: Backup) -> float:
        """With no discount, no change is small enough to prove anything."""
        size, share = size_of(step.values), (1 - self.problem.discount) / 2 or 1e-2
        return max(share * allowed_error(self.tol, size), rounding(size, self.problem.terms))

    def back_up(self, step: Backup) -> Floats:
        self.record(step.values, step.pairs)
        return step.values

    def modify(self, step: Backup) -> Floats:
        self._follower.adopt(step.pairs)
        values = step.values.copy()
        for _ in range(_SWEEPS_PER_POLICY):
            values, _ = self._follower.step(values)
        self.record(values, step.pairs)
        return values

    def start_policy(self) -> Floats:
        """The values of the first declared actions."""
        problem = self.problem
        pairs = problem.first_of(problem.every_pair())
        values = self.evaluate(Backup(problem.resting.copy(), pairs, 0.0, 0.0))
        return problem.resting.copy() if values is None else values

    def evaluate(self, step: Backup) -> Floats | None:
        """Ties cannot make this go round in circles, because no policy is evaluated twice."""
        problem, values, self.is_exact = self.problem, step.values.copy(), True
        pairs = step.pairs if problem.discount < 1 else made_proper(problem, step.pairs)
        if (key := hash(pairs.tobytes())) in self._tried:
            return None
        self._tried.add(key)
        allowed = np.full(problem.nodes, self.goal(step) / 16)
        if not self._evaluator.evaluate(pairs, values, np.zeros(problem.nodes), allowed, 1e-12):
            return None
        self.record(values, pairs)
        return values

    def adapt(self, step: Backup) -> Floats | None:
        """Sweep if that converges quickly; else evaluate, if that is cheap beside a backup."""
        problem = self.problem
        if self.strikes < _STRIKES and not problem.is_small:
            return self._sweep(step)
        if problem.is_small or self.bulk >= 1:
            return self.evaluate(step)
        return None

    def _sweep(self, step: Backup) -> Floats:
        """The less the policy has changed, the further it is worth following."""
        before, changed_before = self.span_before, self.changed
        self.span_before, self.changed = self.span(step), self._follower.adopt(step.pairs)
        span, goal, changed = self.span_before, self.goal(step), self.changed
        if changed:
            self._extrapolation.forget()
        values, rate = self._follow(step, max(goal / 2, span * changed / 16), before == np.inf)
        # News that travels one state a round is carried further by sweeps in place.
        crawls = 0 < 0.75 * changed_before < changed < _FEW_CHANGES and span > before / 4
        is_slow = crawls or not span * rate ** (_AFFORDABLE_SWEEPS / max(self.bulk, 1)) <= goal
        self.strikes = max(self.strikes + (1 if is_slow else -1), 0) if rate <= 1 else _STRIKES
        return values

    def _follow(self, step: Backup, enough: float, is_first: bool) -> tuple[Floats, float]:
        """The values, and the rate at which their changes shrink.

        It is 0 once they are small `enough`, and infinite if nothing mixes, so that only the
        discount shrinks them: there the general solver is at its best.
        """
        values, states, discount = step.values.copy(), self.problem.ended, self.problem.discount
        spans = []
        for _ in range(_STRETCHES_PER_POLICY):
            self._extrapolation.begin(values[:states])
            for _ in range(_SWEEPS_PER_STRETCH):
                values, span = self._follower.step(values)
                if span <= enough:
                    return values, 0.0
                spans.append(span)
            is_unmixed = spans[-1] >= spans[0] * discount ** (len(spans) - 1) * (1 - 1e-9)
            if is_first and is_unmixed and spans[0] * discount**_UNMIXED_SWEEPS > self.goal(step):
                return values, np.inf
            self._extrapolation.end(values[:states])
        half = len(spans) // 2  # The quick modes of the first half say nothing of what is ahead.
        return values, (min(spans) / min(spans[:half])) ** (1 / half)

    @cached_property
    def _follower(self) -> Follower:
        return Follower(self.problem)

    @cached_property
    def _extrapolation(self) -> Extrapolation:
        return Extrapolation(self.problem.ended, not self.problem.can_stop)

    @cached_property
    def _tried(self) -> set[int]:
        return set()

    @cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self.problem, np.flatnonzero(self.problem.acting).astype(np.int32))


def _linear_program(problem: Problem) -> Floats:
    from scipy.sparse import csr_array

    from mdpdsl.solvers.linear_program import optimal_values

    factors = problem.pair_discounts
    weights = problem.probabilities * np.repeat(factors, np.diff(problem.first_entry))
    shape, nodes = (problem.pair_count, problem.nodes), np.flatnonzero(problem.acting)
    matrix = csr_array((weights, problem.columns, problem.first_entry), shape=shape, copy=True)
    first_pair = np.append(problem.first_pair[nodes], problem.pair_count)
    values, payoffs = problem.resting.copy(), problem.payoffs + matrix @ problem.resting
    values[nodes] = optimal_values(first_pair, matrix[:, nodes], payoffs, 1.0)
    return values
