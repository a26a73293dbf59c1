"""Discounted and average reward, by value iteration with Anderson's acceleration.

Where choosing actions is most of a backup's cost, each greedy backup is followed by cheaper ones
of its policy, which is modified policy iteration. Under average reward the values are relative.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpdsl.model.arrays import Floats
from mdpdsl.model.factored.backup import Bellman, DecisionRule
from mdpdsl.solvers.certificates.one_backup import Arithmetic, Checked, check_backup
from mdpdsl.solvers.total_reward.sweeping.anderson import AndersonMixing
from mdpdsl.system import progress
from mdpdsl.system.threads import in_blocks

DAMPING = 0.9  # Any step below 1 makes every chain aperiodic, and a smaller one slows the rest.
_PATIENCE = 8  # Accelerated steps with no new least span, before plain ones take over for a while.
# Give up if so many backups, and a few more for each level of the breadth-first search, do not
# shrink the span to this share.
_STALL_STEPS = 200
_STALL_STEPS_PER_LEVEL = 4
_STALL_SHRINKAGE = 0.9
_FEWEST_POLICY_STEPS = 8  # If fewer cost as much as two greedy ones, none is taken.
_MOST_POLICY_STEPS = 400
_POLICY_SHRINKAGE = 1e-3  # Following a policy further is wasted, since it will change.
_WORK_PER_STATE = 12  # Of checking and mixing, in passes of a plain loop.


class LastBackup(NamedTuple):
    """The last backup."""

    values: Floats  # What it read.
    backup: Floats  # What it wrote.
    rule: DecisionRule
    checked: Checked
    iterations: int


class StoppingRule(NamedTuple):
    """Iteration stops when any of these is met."""

    tol: float
    span: float = 0.0
    steps: float = math.inf


def optimise(bellman: Bellman, tol: float, method: str) -> LastBackup:
    """Value iteration, or modified policy iteration where the greedy step costs most.

    With the `method` `vi`, the steps are the textbook's, with no acceleration.
    """
    timeline = bellman.timeline
    policy_work = bellman.factoring.step.work + _WORK_PER_STATE * len(timeline.keys)
    policy_steps = min(int(2 * timeline.counts.sum() / policy_work), _MOST_POLICY_STEPS)
    if method == "mpi":
        policy_steps = max(policy_steps, _FEWEST_POLICY_STEPS)
    elif method == "vi" or policy_steps < _FEWEST_POLICY_STEPS:
        policy_steps = 0
    stepper = _Stepper(bellman, accelerates=method != "vi" and not policy_steps)

    def follow_greedy(last: LastBackup) -> Floats:
        stopping = StoppingRule(tol / 4, _POLICY_SHRINKAGE * last.checked.span, policy_steps)
        return stepper.next_values(
            evaluate(bellman, last.rule, stopping, stepper.next_values(last))
        )

    next_values = follow_greedy if policy_steps else stepper.next_values
    return _iterate(bellman, None, next_values, _first_values(bellman), StoppingRule(tol))


def evaluate(
    bellman: Bellman, rule: DecisionRule, stopping: StoppingRule, start: Floats | None = None
) -> LastBackup:
    """Iterative policy evaluation, with Anderson's acceleration."""
    values = _first_values(bellman) if start is None else start
    next_values = _Stepper(bellman, accelerates=True).next_values
    last = _iterate(bellman, bellman.prepared(rule), next_values, values, stopping)
    return last._replace(rule=rule)  # A solution keeps its rule, and need not keep the selections.


def _first_values(bellman: Bellman) -> Floats:
    return np.nan_to_num(bellman.stopped_values(0), posinf=0.0)


def _iterate(
    bellman: Bellman,
    given_rule: DecisionRule | None,
    next_values: Callable[[LastBackup], Floats],
    values: Floats,
    stopping: StoppingRule,
) -> LastBackup:
    """Back up until the stopping rule is met. With no `given_rule` the backups are greedy."""
    stopped = np.flatnonzero(bellman.timeline.terminal)
    can_stop = bellman.factoring.can_stop
    stall = StallDetector(bellman)
    iterations = 0
    while True:
        if given_rule:
            rule = given_rule
            backup = bellman.follow(rule, values, 0)
        else:
            backup, rule = bellman.greedy(values, 0)
        iterations += 1
        sums = Arithmetic(bellman.term_count(rule), bellman.term_size(rule))
        checked = check_backup(values, backup, bellman.discount, can_stop, sums, stopping.tol)
        outcome = LastBackup(values, backup, rule, checked, iterations)
        is_settled = not checked.span > max(stopping.span, checked.noise / 4)
        if checked.verdict.certified or is_settled or iterations >= stopping.steps:
            return outcome
        if stall.is_stalled(checked.span):
            return outcome
        if stopping.steps == math.inf:
            progress.report(f"solving: {iterations:,} backups, within {checked.verdict.bound:.1g}")
        values = next_values(outcome)
        values[stopped] = backup[stopped]


class StallDetector:
    """Watches a span that should tend to 0. Under a discount, plain steps always shrink it."""

    def __init__(self, bellman: Bellman) -> None:
        levels = int(bellman.timeline.depths.max())
        self.window = _STALL_STEPS + _STALL_STEPS_PER_LEVEL * levels
        if bellman.discount < 1:
            self.window += int(min(1 / (1 - bellman.discount), 1e4))
        self.span_to_beat = math.inf
        self.steps_left = self.window

    def is_stalled(self, span: float) -> bool:
        self.steps_left -= 1
        if span < self.span_to_beat:
            self.span_to_beat = _STALL_SHRINKAGE * span
            self.steps_left = self.window
        return self.steps_left <= 0


class _Stepper:
    """Chooses the next values. If acceleration stops helping, it goes back to the best so far."""

    def __init__(self, bellman: Bellman, accelerates: bool) -> None:
        self.discount = bellman.discount
        is_relative = not bellman.factoring.can_stop
        count = len(bellman.timeline.keys)
        self.mixing = AndersonMixing(count, is_relative) if accelerates else None
        self.least_span = math.inf
        self.best: LastBackup | None = None  # The one with that span.
        self.steps_since_best = 0
        self.plain_steps_left = 0
        self.setbacks = 0

    def next_values(self, last: LastBackup) -> Floats:
        if not self.mixing:
            return self._plain_step(last)
        self.steps_since_best += 1
        if last.checked.span < self.least_span or self.plain_steps_left:
            self.least_span = last.checked.span
            self.best = last
            self.steps_since_best = 0
        if self.best and self.steps_since_best >= _PATIENCE:
            self.setbacks += 1
            self.plain_steps_left = _PATIENCE * self.setbacks
            self.mixing.forget()
            return self._plain_step(self.best)
        values = self._plain_step(last)
        if self.plain_steps_left:
            self.plain_steps_left -= 1
        else:
            self.mixing.begin(last.values)
            self.mixing.end(values)
        return values

    def _plain_step(self, last: LastBackup) -> Floats:
        """Adding a constant changes no span. This one keeps the values where they will end."""
        values = np.empty(len(last.values))
        shift = last.checked.shift

        def step(block: slice) -> None:
            if self.discount < 1:
                np.add(last.backup[block], shift, out=values[block])
            else:
                change = last.backup[block] - last.values[block] - shift
                np.add(last.values[block], DAMPING * change, out=values[block])

        in_blocks(step, len(values))
        return values
