"""Modified policy iteration as `auto` runs it, with Anderson's acceleration.

Each *round* takes a greedy policy and applies its Bellman operator a number of times. The rate at
which the span of the changes falls tells how quickly the model mixes, and so whether this method
will finish before one that uses the graph's order would.
"""

import numpy as np

from mdpdsl.model.arrays import Floats
from mdpdsl.solvers.bellman import Backup
from mdpdsl.solvers.problem import Problem
from mdpdsl.solvers.total_reward.sweeping.anderson import AndersonMixing
from mdpdsl.solvers.total_reward.sweeping.policy_backup import PolicyBackup

# A round has up to so many blocks of sweeps, with an extrapolation after each. Longer blocks leave
# fewer modes for it to cancel. More blocks save full backups, and may be spent on a poor policy.
_SWEEPS_PER_BLOCK = 8
_BLOCKS_PER_ROUND = 4
_BLOCKS_PER_SETTLED_ROUND = 12  # If the policy has not changed.

# A block that shrinks the span to this share has no slow modes yet, and gets no extrapolation.
_QUICK_BLOCK_REDUCTION = 1 / 3

# A round ends once the span has shrunk to this, times the share of the policy that changed. So a
# policy that is still changing gets few sweeps. Less wastes sweeps, and more wastes full backups.
_ROUND_REDUCTION = 1 / 4
_LEAST_ROUND_REDUCTION = 1 / 16  # However much changed, the span must shrink to this.

# A round is slow if, at its rate, the goal is more sweeps away than this, which is about the cost
# of a few exact evaluations. A model that does not mix at all gets fewer, because one Gauss-Seidel
# pass is likely to solve it.
_AFFORDABLE_SWEEPS = 1000
_AFFORDABLE_UNMIXED_SWEEPS = 150

# Give up when slow rounds outnumber quick ones by this. One alone may be due to an early policy.
_MAX_SLOW_ROUNDS = 2

_RATE_ROUNDING = 1e-5  # A rate this near the discount is the discount.

# A plateau holds this share of a sample of the states. With less, a coarse slope passes for one.
_PLATEAU_SHARE = 1 / 16
_SAMPLE_SIZE = 1000


class AcceleratedSweeps:
    """The evaluation step of modified policy iteration, which also judges its own progress."""

    def __init__(self, problem: Problem, backup_cost: float) -> None:
        """`backup_cost` is how many times dearer than usual the full backup of each round is."""
        self._problem = problem
        self._affordable_sweeps = _AFFORDABLE_SWEEPS / max(backup_cost, 1)
        self._policy = PolicyBackup(problem)
        self._anderson = AndersonMixing(problem.ended, not problem.can_terminate, np.float32)
        self._is_first_block = True
        self._slow_rounds = 0  # Less the quick ones since.

    @property
    def is_worthwhile(self) -> bool:
        return self._slow_rounds < _MAX_SLOW_ROUNDS

    @property
    def is_slow(self) -> bool:
        return self._slow_rounds > 0

    def run_round(self, values: Floats, step: Backup, span: float, goal: float) -> Floats:
        """New values, from the backup `step` of the last. Its `span` is to fall to `goal`."""
        changed_share = self._policy.start(values, step)
        self._anderson.forget()
        reduction = min(changed_share * _ROUND_REDUCTION, _LEAST_ROUND_REDUCTION)
        enough = max(goal / 2, span * reduction)
        blocks = _BLOCKS_PER_ROUND if changed_share else _BLOCKS_PER_SETTLED_ROUND
        rate = self._sweep(blocks, enough, goal)
        self._is_first_block = False

        if not rate <= 1:
            self._slow_rounds = _MAX_SLOW_ROUNDS
        elif span * rate**self._affordable_sweeps <= goal:
            self._slow_rounds = max(self._slow_rounds - 1, 0)
        else:
            self._slow_rounds += 1
        return self._policy.values()

    def _sweep(self, blocks: int, enough: float, goal: float) -> float:
        """Returns the factor by which each sweep shrinks the span of the changes.

        That rate is 0 if the span has become small `enough`, or is only rounding. It is infinite if
        going on is no use.
        """
        spans: list[float] = []
        for _ in range(blocks):
            self._anderson.begin(self._policy.corrections)
            spans += self._policy.apply(_SWEEPS_PER_BLOCK, enough)
            if spans[-1] <= enough or len(spans) % _SWEEPS_PER_BLOCK:
                return 0.0
            if self._is_first_block and self._is_unmixed(spans, goal):
                return np.inf
            self._is_first_block = False
            if spans[-1] > spans[-_SWEEPS_PER_BLOCK] * _QUICK_BLOCK_REDUCTION:
                self._anderson.end(self._policy.corrections)
        half = len(spans) // 2  # The quick modes of the first half say nothing of what is ahead.
        return float((min(spans) / min(spans[:half])) ** (1 / half))

    def _is_unmixed(self, spans: list[float], goal: float) -> bool:
        """Whether only the discount has shrunk the spans, and it is too near 1 to finish them."""
        discount = self._problem.discount
        by_discount_alone = spans[0] * discount ** (len(spans) - 1)
        if spans[-1] < by_discount_alone * (1 - _RATE_ROUNDING):
            return False
        return spans[0] * discount**_AFFORDABLE_UNMIXED_SWEEPS > goal and self._has_plateau()

    def _has_plateau(self) -> bool:
        """Whether many states have risen alike. A long, even slope is left to the extrapolation."""
        corrections = self._policy.corrections
        sample = np.sort(corrections[:: len(corrections) // _SAMPLE_SIZE + 1])
        width = max(int(_PLATEAU_SHARE * len(sample)), 1)
        return bool((sample[width:] - sample[:-width]).min(initial=np.inf) <= _RATE_ROUNDING)
