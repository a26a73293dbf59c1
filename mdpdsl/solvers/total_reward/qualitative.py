"""Qualitative analysis: what the graph alone decides when there is no discount.

This finds the states of probability 0 and 1, of infinite value and of value exactly 0, and merges
the end components in which moving is free (Baier and Katoen, 2008, section 10.6). What is left is
a stochastic shortest path problem: some policy is proper, and each improper one is worth -inf
somewhere. So its optimality equations have exactly one solution.
"""

import numpy as np

from mdpdsl.model.arrays import Flags
from mdpdsl.model.model import Model
from mdpdsl.solvers.graph.end_components import end_components
from mdpdsl.solvers.graph.reachability import can_reach, cannot_avoid, pairs_avoiding, surely_reach
from mdpdsl.solvers.problem import Problem
from mdpdsl.solvers.reduction.proper_policies import goal_directed_policy
from mdpdsl.solvers.reduction.quotient import DecidedNodes, Reduction
from mdpdsl.solvers.total_reward.unbounded_cycles import refuse_endless_gains


def reduce_undiscounted(model: Model, problem: Problem) -> tuple[Reduction, bool]:
    """What is left to solve, and whether it may have improper policies."""
    objective = model.objective
    known = DecidedNodes.of(problem)
    target = np.zeros(problem.node_count, np.bool_)
    target[: model.ended] = model.target
    if objective.is_plain_sum:
        return _total(model, known), True
    if objective.is_probability:
        reduce = _min_probability if objective.minimize else _max_probability
        return reduce(known, target), False
    if objective.miss_is_infinite and not objective.minimize:
        return _until_with_infinite_misses(known, target), False
    return _until(model, known, target), True


def _max_probability(known: DecidedNodes, target: Flags) -> Reduction:
    problem = known.problem
    sure = surely_reach(problem, target)
    known.decide(~sure.possible, 0.0)
    to_target = goal_directed_policy(problem, sure.attractor)
    known.decide(sure.attractor.reached & ~target, 1.0, to_target)
    free = end_components(problem, known.open_pairs & sure.cycling)
    return Reduction(known, known.open_pairs, free)


def _min_probability(known: DecidedNodes, target: Flags) -> Reduction:
    """Every end component can avoid the target, so none is left to merge."""
    problem = known.problem
    forced = cannot_avoid(problem, target)
    known.decide(~forced.reached, 0.0, problem.first_allowed(forced.avoiding))
    may_escape = can_reach(problem, ~forced.reached).reached
    known.decide(~may_escape, -1.0)  # Probability 1, in a problem that is maximised.
    return Reduction(known, known.open_pairs)


def _until(model: Model, known: DecidedNodes, target: Flags) -> Reduction:
    """A policy that may miss the target is worth -inf."""
    problem = known.problem
    sure = surely_reach(problem, target)
    known.decide(~sure.attractor.reached, -np.inf)
    refuse_endless_gains(model, problem, sure.safe)
    _decide_zeros(known, sure.safe)
    free = end_components(problem, sure.safe & known.open_pairs & (problem.payoffs == 0))
    return Reduction(known, sure.safe, free)


def _until_with_infinite_misses(known: DecidedNodes, target: Flags) -> Reduction:
    """PRISM's maximal reward: a policy that may miss the target is worth +inf, and so is best."""
    _decide_misses(known, target)
    _decide_zeros(known, known.open_pairs)
    return Reduction(known, known.problem.pair_mask())


def _total(model: Model, known: DecidedNodes) -> Reduction:
    """With no target, staying forever at no reward is one more way to stop."""
    problem = known.problem
    if model.objective.miss_is_infinite and not (problem.payoffs < 0).any():
        _decide_endless_gains(known)
    else:
        refuse_endless_gains(model, problem, problem.pair_mask())
    _decide_zeros(known, known.open_pairs)
    free = end_components(problem, known.open_pairs & (problem.payoffs == 0))
    may_idle = free.labels >= 0
    loses_forever = ~surely_reach(problem, known.decided | may_idle).attractor.reached
    known.decide(loses_forever, -np.inf)
    return Reduction(known, pairs_avoiding(problem, loses_forever), free, may_stop=may_idle)


def _decide_endless_gains(known: DecidedNodes) -> None:
    """With no losses, the total is +inf wherever an end component that pays may be reached."""
    problem = known.problem
    inside = end_components(problem).inside
    paying = problem.first_allowed(inside & (problem.payoffs > 0))
    if (paying < 0).all():
        return
    returning = can_reach(problem, paying >= 0, inside)
    approaching = can_reach(problem, returning.reached)
    pairs = np.where(paying >= 0, paying, goal_directed_policy(problem, returning))
    pairs = np.where(returning.reached, pairs, goal_directed_policy(problem, approaching))
    known.decide(approaching.reached, np.inf, pairs)


def _decide_misses(known: DecidedNodes, target: Flags) -> None:
    """Where some policy may miss the target, take that policy, for a value of +inf."""
    problem = known.problem
    forced = cannot_avoid(problem, target)
    may_miss = can_reach(problem, ~forced.reached)
    escape = goal_directed_policy(problem, may_miss)
    stay_away = problem.first_allowed(forced.avoiding)
    known.decide(may_miss.reached, np.inf, np.where(forced.reached, escape, stay_away))


def _decide_zeros(known: DecidedNodes, allowed: Flags) -> None:
    """Where nothing can be gained and terminating is free, the value is exactly 0."""
    problem = known.problem
    free = allowed & (problem.payoffs == 0)
    state_pairs = slice(problem.first_pair[problem.ended])
    if not free[state_pairs].any():
        return
    gains = (known.values > 0) | (problem.first_allowed(allowed & (problem.payoffs > 0)) >= 0)
    may_gain = can_reach(problem, gains, allowed).reached
    free &= problem.pairs_of(~may_gain)
    if free.any():
        to_zero = surely_reach(problem, known.decided & (known.values == 0), free).attractor
        known.decide(to_zero.depth > 0, 0.0, goal_directed_policy(problem, to_zero))
