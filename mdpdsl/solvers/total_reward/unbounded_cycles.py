"""Refusing a total that has no finite value, and naming the cycle that is to blame.

The total is *unbounded* if some end component has a positive mean payoff. It is *undefined* if the
best mean is 0 but the payoffs are not, so that the partial sums have no limit.
"""

import numpy as np

from mdpdsl.diagnostics import ModelError
from mdpdsl.model.arrays import Flags
from mdpdsl.model.model import Model
from mdpdsl.solvers.bellman import bellman_residuals
from mdpdsl.solvers.certificates.tolerance import CANCELLED, rounding
from mdpdsl.solvers.graph.end_components import end_components
from mdpdsl.solvers.graph.reachability import can_reach
from mdpdsl.solvers.problem import Problem
from mdpdsl.solvers.reduction.proper_policies import goal_directed_policy
from mdpdsl.solvers.reduction.quotient import DecidedNodes, Quotient, Reduction
from mdpdsl.solvers.total_reward.policy_iteration import (
    PolicyIteration,
    nonlosing_cycles,
    two_sided_test,
)

_STEPS_SHOWN = 8  # Of a cycle, in a message.

# A discount reveals a clear gain while the values are still small enough to compute. Each of these
# costs a solve, and starts the next from nearer its answer.
_RISING_DISCOUNTS = (1 - 1e-2, 1 - 1e-4, 1 - 1e-7, 1.0)


def refuse_endless_gains(model: Model, problem: Problem, allowed: Flags) -> None:
    """Raise unless each `allowed` end component with a positive payoff loses on average."""
    positive = allowed & (problem.payoffs > 0)
    if not positive.any():
        return
    labels, inside = end_components(problem, allowed)
    if not (positive & inside).any():
        return
    never_losing = end_components(problem, inside & (problem.payoffs >= 0)).inside
    if (positive & never_losing).any():
        raise _unbounded(model, problem, never_losing)
    has_both_signs = np.isin(labels, labels[problem.owner[positive & inside]])
    _refuse_by_mean_payoff(model, problem, has_both_signs, inside)


def _refuse_by_mean_payoff(model: Model, problem: Problem, nodes: Flags, inside: Flags) -> None:
    """Decide the end components with both gains and losses, as an optimal stopping problem.

    Each of their states may stop for nothing. If a cycle beats stopping even when all payoffs are
    a little worse, its mean is positive. If one does so when they are a little better, it is 0.
    """
    known = DecidedNodes.of(problem)
    known.decide(~nodes, 0.0)
    inside = inside & known.open_pairs
    free = end_components(problem, inside & (problem.payoffs == 0))
    is_state = np.arange(problem.node_count) < model.ended
    stopping = Quotient.of(Reduction(known, inside, free, may_stop=nodes & is_state))
    solver = PolicyIteration.of(
        stopping.problem, stopping.problem.terminal_values, has_improper_policies=True
    )
    trials = (-CANCELLED, _RISING_DISCOUNTS, _unbounded), (CANCELLED, (1.0,), _undefined)
    for nudge, discounts, error in trials:
        cycles = _cycles_that_beat_stopping(solver, nudge, discounts)
        if cycles.any():
            assert stopping.lifting.source is not None
            pairs = problem.mask_of(stopping.lifting.source[cycles]) | free.inside
            raise error(model, problem, end_components(problem, pairs).inside)


def _cycles_that_beat_stopping(
    solver: PolicyIteration, nudge: float, discounts: tuple[float, ...]
) -> Flags:
    """The mask of their pairs, once each payoff is raised by the share `nudge` of its size."""
    payoffs = solver.problem.payoffs + nudge * np.abs(solver.problem.payoffs)
    nudged = solver.with_payoffs(payoffs).problem
    negligible = rounding(float(payoffs[payoffs > 0].min()), 1)
    values = np.zeros(nudged.node_count)
    pairs = None
    for discount in discounts:
        pairs = solver.with_payoffs(payoffs, discount).improve(
            values, two_sided_test(lambda _: negligible), pairs=pairs, may_have_positive_cycle=True
        )
        cycles = nonlosing_cycles(nudged, bellman_residuals(nudged, values, pairs))
        if cycles.any():
            break
    return cycles


def _unbounded(model: Model, problem: Problem, pairs: Flags) -> ModelError:
    direction = "lowers" if model.objective.minimize else "adds to"
    cycle = _describe_cycle(model, problem, pairs)
    return ModelError.of(
        "unbounded",
        f"the total {model.objective.quantity} is unbounded: "
        f"a policy can repeat {cycle} forever, and that {direction} it",
        model.objective_span,
        hint="use a discount below 1, a `horizon`, or `average`; or make the cycle end",
    )


def _undefined(model: Model, problem: Problem, pairs: Flags) -> ModelError:
    cycle = _describe_cycle(model, problem, pairs)
    return ModelError.of(
        "undefined",
        f"the total {model.objective.quantity} is undefined: a policy can repeat "
        f"{cycle} forever, and its gains and losses cancel with no limit",
        model.objective_span,
        hint="use a discount below 1, a `horizon`, or `average`; or charge a little for each step",
    )


def _describe_cycle(model: Model, problem: Problem, pairs: Flags) -> str:
    """A shortest cycle of these pairs through the one that pays the most."""
    pair = int(np.argmax(np.where(pairs, problem.payoffs, -np.inf)))
    node = home = int(problem.owner[pair])
    way_home = can_reach(problem, np.arange(problem.node_count) == home, pairs)
    homeward = goal_directed_policy(problem, way_home)
    steps: list[str] = []
    while len(steps) < _STEPS_SHOWN:
        if node < model.ended:
            action = model.actions[model.pair_action[pair]]
            steps.append(f"{_label(model, node)} -{action}->")
        successors = problem.columns[problem.first_entry[pair] : problem.first_entry[pair + 1]]
        successors = successors[way_home.reached[successors]]
        # A self-loop counts as the farthest, so a pair that may move on is shown moving on.
        distance = np.where(successors == node, problem.node_count, way_home.depth[successors])
        node = int(successors[np.argmin(distance)])
        if node == home:
            return " ".join([*steps, _label(model, home)])
        pair = int(homeward[node])
    return " ".join([*steps, "... ->", _label(model, home)])


def _label(model: Model, state: int) -> str:
    label = model.states.label(state)
    return label if model.states.is_table or label == "()" else f"({label})"
