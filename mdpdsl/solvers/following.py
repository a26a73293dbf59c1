"""Backups of one fixed policy, which cost a fraction of a backup of every pair."""

from functools import partial
from itertools import pairwise

import numpy as np

from mdpdsl.model.arrays import Floats, Integers
from mdpdsl.resources.kernels import Kernel
from mdpdsl.resources.threads import share
from mdpdsl.solvers.graphs import unsigned
from mdpdsl.solvers.problem import Problem


class Follower:
    """Holds `values`, and the `previous` ones, as it backs them up again and again."""

    def __init__(self, problem: Problem, pairs: Integers, values: Floats) -> None:
        chain, constants = problem.following(pairs), problem.resting.copy()
        constants[chain.acting] = chain.payoffs
        self._problem, self._first = problem, chain.first_entry[chain.first_pair]
        self._arrays = (
            unsigned(self._first),
            unsigned(chain.columns),
            chain.probabilities,
            constants,
        )
        self.values, self.previous = values.copy(), values.copy()

    def step(self) -> float:
        """Back up once, and return the span of the changes."""
        problem, values = self._problem, self.values
        for begin, end in reversed(list(pairwise(problem.layers))):
            self._run(begin, end, 1.0, values)
        changes = self._run(0, problem.ended, problem.discount, self.previous)
        self.values, self.previous = self.previous, values
        least, greatest = zip(*changes, *[(0.0, 0.0)] * problem.can_stop, strict=True)
        return float(max(greatest) - min(least))

    def leap(self, rate: float) -> None:
        """Go to the limit of changes that shrink at this rate (Aitken's extrapolation)."""
        states = slice(self._problem.ended)
        self.values[states] += (self.values[states] - self.previous[states]) * (rate / (1 - rate))

    def _run(
        self, begin: int, end: int, factor: float, result: Floats
    ) -> list[tuple[float, float]]:
        first = self._first[begin : end + 1]
        work = int(first[-1] - first[0]) + end - begin
        run = partial(_follow.sized(work), *self._arrays, factor, self.values, result, begin)
        return share(run, first, work, self._problem.threads)


@Kernel
def _follow(
    first_entry: Integers,
    columns: Integers,
    probabilities: Floats,
    constants: Floats,
    factor: float,
    values: Floats,
    result: Floats,
    origin: int,
    begin: int,
    end: int,
) -> tuple[float, float]:
    least, greatest = np.inf, -np.inf
    for node in range(np.uint32(origin + begin), np.uint32(origin + end)):
        expected = 0.0
        for entry in range(first_entry[node], first_entry[np.uint32(node + 1)]):
            expected += probabilities[entry] * values[columns[entry]]
        worth = constants[node] + factor * expected
        change, result[node] = worth - values[node], worth
        least = change if change < least else least
        greatest = change if change > greatest else greatest
    return least, greatest
