"""Where a policy spends its time, found by carrying probabilities forwards through the factors.

That skips whatever has no probability, so it is quick for a policy that keeps to few states.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from mdpdsl.model.arrays import Floats
from mdpdsl.model.factored.backup import Bellman, DecisionRule
from mdpdsl.solvers.factored.stationary import DAMPING, StallDetector
from mdpdsl.solvers.total_reward.sweeping.anderson import AndersonMixing
from mdpdsl.system.threads import in_blocks

_PRECISION = 1e-9  # In total probability. As with a listed model, occupancies have no bound.


def stationary_occupancy(bellman: Bellman, rule: DecisionRule, start: Floats) -> Floats:
    """The discounted visits to each state, or with no discount its share of the long run."""
    discount = bellman.discount

    def finish_step(shares: Floats, moved: Floats, block: slice) -> float:
        """Restart what the discount takes, or else damp the step. Gives the total change."""
        if discount < 1:
            moved[block] = discount * moved[block] + (1 - discount) * start[block]
        else:
            moved[block] = DAMPING * moved[block] + (1 - DAMPING) * shares[block]
        return float(np.abs(moved[block] - shares[block]).sum())

    mixing = AndersonMixing(len(start), is_relative=False)
    stall = StallDetector(bellman)
    shares = start
    while True:
        moved = bellman.forward(rule, shares, 0)
        change = sum(in_blocks(partial(finish_step, shares, moved), len(start)))
        if change <= _PRECISION * (1 - discount or 1) or stall.is_stalled(change):
            return np.maximum(moved, 0.0) / (1 - discount or 1)
        mixing.begin(shares)
        mixing.end(moved)
        shares = moved


def horizon_occupancy(
    bellman: Bellman, rule_at: Callable[[int], DecisionRule], start: Floats
) -> Floats:
    """The discounted visits to each state before the horizon."""
    visits = np.zeros(len(start))
    present = start
    for step in range(bellman.timeline.horizon or 0):
        visits += present
        present = bellman.discount * bellman.forward(rule_at(step), present, step)
    return visits
