"""Proper policies: those that reach a terminal node with probability 1."""

from functools import partial
from typing import NamedTuple

import numpy as np

from mdpdsl.jit.kernel import Kernel
from mdpdsl.model.arrays import Flags, Floats, Integers
from mdpdsl.solvers.certificates.tolerance import EPSILON
from mdpdsl.solvers.graph.reachability import Attractor, can_reach
from mdpdsl.solvers.problem import Problem, ProblemArrays
from mdpdsl.system.threads import share

_ROUNDINGS_IN_A_TIE = 4  # Expected distances that differ by no more than this are equal.


class _Distances(NamedTuple):
    depth: Integers  # (nodes,): the fewest steps to the goal, or more than any if there is no way
    expected: Floats  # (nodes,): a state's depth, and between two stages the next state's mean
    unreached: int  # The depth of a node that has no way.
    first_later_node: int


def goal_directed_policy(problem: Problem, attractor: Attractor) -> Integers:
    """Of each node's pairs that may move closer to the goal, the one that gets closest on average.

    Any of them would arrive in the end, but one that only slips the right way can take
    exponentially long. The policy has no pair in the goal or outside the attractor.
    """
    pairs = np.full(problem.node_count, -1, np.int32)
    unreached = int(attractor.depth.max()) + 1
    if unreached <= 1:
        return pairs
    depth = np.where(attractor.reached, attractor.depth, np.int32(unreached))
    distances = _Distances(depth, depth.astype(np.float64), unreached, problem.stage_ends[0])
    allowed = problem.pair_mask() if attractor.allowed is None else attractor.allowed
    kernel = _choose_closest.sized(problem.work)
    for begin, end in [*problem.later_stages, (0, problem.stage_ends[0])]:
        run = partial(kernel, problem.arrays, allowed, distances, pairs, begin)
        share(run, problem.first_pair[begin : end + 1], problem.work, problem.threads)
    return pairs


def make_proper(problem: Problem, pairs: Integers) -> Integers:
    """The policy, redirected wherever it can never terminate. A proper one is not even copied."""
    may_terminate = can_reach(problem, ~problem.nonterminal, problem.mask_of(pairs)).reached
    if may_terminate.all():
        return pairs
    way_out = goal_directed_policy(problem, can_reach(problem, may_terminate))
    return np.where(may_terminate, pairs, way_out)


@Kernel
def _choose_closest(
    problem: ProblemArrays,
    allowed: Flags,
    distances: _Distances,
    pairs: Integers,
    stage_begin: int,
    begin: int,
    end: int,
) -> None:
    """Fill in `pairs` for these nodes of a stage, once the stages after it have been done."""
    first_pair, first_entry, columns, probabilities, _ = problem
    depth, expected, unreached, first_later_node = distances
    for node in range(np.uint32(stage_begin + begin), np.uint32(stage_begin + end)):
        if not 0 < depth[node] < unreached:
            continue
        to_beat = np.inf
        for pair in range(first_pair[node], first_pair[node + 1]):
            mean = 0.0
            nearest = depth[node]
            for entry in range(first_entry[pair], first_entry[pair + 1]):
                mean += probabilities[entry] * expected[columns[entry]]
                nearest = min(nearest, depth[columns[entry]])
            if allowed[pair] & (nearest < depth[node]) & (mean < to_beat):
                pairs[node] = pair
                terms = float(first_entry[pair + 1] - first_entry[pair])
                to_beat = mean - _ROUNDINGS_IN_A_TIE * (terms + 4) * EPSILON * mean
                if node >= first_later_node:
                    expected[node] = mean
