"""The bias of a policy, from relative values h that solve its average-reward equations.

It is h - P*h, where P*h is the long-run mean of h from each state (Puterman's P* is the limiting
matrix). That mean is the gain of the policy's chain when each state pays its own h.
"""

from functools import partial

import numpy as np

from mdpdsl.model.arrays import Floats
from mdpdsl.model.factored.backup import Bellman, DecisionRule, Quantity
from mdpdsl.model.factored.model import Factoring
from mdpdsl.solvers.factored.stationary import DAMPING, StallDetector, StoppingRule, evaluate
from mdpdsl.solvers.total_reward.sweeping.anderson import AndersonMixing
from mdpdsl.system.threads import in_blocks

# Where closed classes have different means, stop once a step changes this share of the tolerance.
_SETTLED = 0.01
_NO_GAINS = Quantity(channel=0, scale=0.0)


class _Paying(Bellman):
    """The backups of a chain in which each state pays a given amount, and nothing else does."""

    def __init__(self, factoring: Factoring, amounts: Floats) -> None:
        super().__init__(factoring, _NO_GAINS, discount=1.0)
        self.amounts = amounts

    def follow(self, rule: DecisionRule, values: Floats, step: int) -> Floats:
        return super().follow(rule, values, step) + self.amounts


def bias_from(factoring: Factoring, rule: DecisionRule, relative: Floats, tol: float) -> Floats:
    """To about `tol`. As with a listed model, it has no certificate."""
    found = evaluate(_Paying(factoring, relative), rule, StoppingRule(tol=0.0, span=2 * tol))
    if found.checked.span <= max(2 * tol, found.checked.noise):
        return relative - found.checked.shift
    return relative - _means_by_state(factoring, rule, relative, tol)


def _means_by_state(
    factoring: Factoring, rule: DecisionRule, relative: Floats, tol: float
) -> Floats:
    """P*h, where it differs between states, or NaN if the chain mixes too slowly to tell.

    No step x <- Px changes P*x, nor does damping or mixing such steps, so they lead to it.
    """
    no_gains = Bellman(factoring, _NO_GAINS, discount=1.0)
    rule = no_gains.prepared(rule)
    mixing = AndersonMixing(len(relative), is_relative=False)
    stall = StallDetector(no_gains)
    means = relative
    while True:
        following = no_gains.follow(rule, means, 0)
        change = max(in_blocks(partial(_damp, means, following), len(means)))
        if change <= _SETTLED * tol:
            return following
        if stall.is_stalled(change):
            return following if change <= tol else np.full(len(means), np.nan)
        mixing.begin(means)
        mixing.end(following)
        means = following


def _damp(means: Floats, following: Floats, block: slice) -> float:
    """Shorten a step. Gives its largest change."""
    changes = following[block] - means[block]
    changes *= DAMPING
    np.add(means[block], changes, out=following[block])
    return float(max(changes.max(), -changes.min()))
