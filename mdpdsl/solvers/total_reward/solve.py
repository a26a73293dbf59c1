"""Solving a total with no horizon: discounted or not, up to a target, or as a probability.

1. With no discount, graph analysis decides what it can and leaves a quotient (`qualitative.py`).
   One that is nearly acyclic is numbered and solved in topological order (`topological.py`).
2. The chosen method proposes values for that (`methods.py`).
3. The values are improved until a checked bound meets the tolerance (`certify.py`).
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from mdpdsl.model.arrays import Floats, Integers, largest_magnitude
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.model.solution import Solution
from mdpdsl.solvers.certificates.answer import Answer
from mdpdsl.solvers.certificates.tolerance import Verdict, allowed_error
from mdpdsl.solvers.graph.components import DepthFirstSearch, depth_first
from mdpdsl.solvers.problem import Problem
from mdpdsl.solvers.reduction.quotient import DecidedNodes, Lifting, Quotient
from mdpdsl.solvers.total_reward.certify import Certifier, ProbabilityGoal
from mdpdsl.solvers.total_reward.methods import Proposal, propose, propose_by_linear_program
from mdpdsl.system.threads import ahead, worthwhile

_MIN_NODES_TO_ORDER = 1500  # Fewer are solved by elimination, which shows ties truly.


class _Reduced(NamedTuple):
    """The problem that is left to solve, and what graph analysis has learnt about it."""

    quotient: Quotient
    has_improper_policies: bool = False  # Whether it may have some.
    labels: Integers | None = None  # Its nodes' strong components, if it is numbered by those.
    search: DepthFirstSearch | None = None  # Of its graph, if one is at hand.


class _Solved(NamedTuple):
    lifting: Lifting
    answer: Answer  # To the quotient.
    verdict: Verdict
    method: str  # What really gave the answer.
    iterations: int


@np.errstate(all="ignore")  # The certificate judges whatever overflows.
def solve_total_reward(
    model: Model,
    method: str,
    tol: float,
    threads: int,
    start: Solution | None = None,
) -> Solution:
    """`start` has the values to begin with: for policy iteration, those of its first policy."""
    # The quotient's rows are freed before the answer is lifted, which lowers the peak memory.
    lifting, answer, verdict, method, iterations = _solve_quotient(
        model, method, tol, threads, start
    )
    pairs = lifting.pairs(answer.pairs, answer.lower)[None, : model.ended]
    trivial_bound = 1.0 if model.objective.is_probability else np.inf
    return Solution(
        model=model,
        step_values=_state_values(model, lifting, answer.values)[None],
        policy=Policy(model, pairs.astype(np.int32, copy=False), "optimal"),
        error_bound=float(answer.bound if answer.bound < trivial_bound else trivial_bound),
        certified=verdict.certified,
        headroom=verdict.headroom,
        solver_bounds=_state_bounds(model, lifting, answer),
        tol=tol,
        method=method,
        iterations=iterations,
    )


def _solve_quotient(
    model: Model, method: str, tol: float, threads: int, start: Solution | None
) -> _Solved:
    reduced = _reduce(model, Problem.of(model, threads), method)
    quotient = reduced.quotient
    problem = quotient.problem
    start_values = None if start is None else _node_values(start, quotient)
    proposal = None
    if problem.pair_count and method == "lp":
        proposal = propose_by_linear_program(problem)
    elif problem.pair_count and method != "auto":
        proposal = propose(problem, method, tol, start_values)
    # A copy, since the certifier works in place.
    proposed_values = None if proposal is None else proposal.values.copy()

    certifier = Certifier(problem, tol, _probability_goal(model, quotient.lifting))
    answer = _certified(certifier, proposal, reduced, start_values)
    if proposal is None or (problem.discount == 1 and not proposal.converged):
        method = "auto"  # The method gave nothing, or the certifier started afresh.
    elif not _is_unchanged(certifier, proposed_values, answer):
        method += "+auto"
    iterations = (proposal.iterations if proposal else 0) + certifier.rounds
    return _Solved(quotient.lifting, answer, certifier.verdict(answer), method, iterations)


def _reduce(model: Model, problem: Problem, method: str) -> _Reduced:
    if problem.discount < 1:
        return _Reduced(Quotient(problem, Lifting(DecidedNodes.of(problem))))
    from mdpdsl.solvers.total_reward.qualitative import reduce_undiscounted
    from mdpdsl.solvers.total_reward.topological import suits_topological_order

    # The analysis uses one thread. A topological order of the whole is one of any quotient, too.
    threads = worthwhile(problem.threads, problem.work) if method == "auto" else 1
    finish_search = ahead(partial(depth_first, problem), threads)
    reduction, has_improper_policies = reduce_undiscounted(model, problem)
    starts = np.flatnonzero(model.start)
    if method != "auto" or np.count_nonzero(~reduction.known.decided) < _MIN_NODES_TO_ORDER:
        return _Reduced(Quotient.of(reduction, starts), has_improper_policies)

    search = finish_search()
    if suits_topological_order(problem, search):
        quotient = Quotient.of(reduction, starts, search.order)
        return _Reduced(quotient, has_improper_policies, labels=search.labels[quotient.nodes])
    quotient = Quotient.of(reduction, starts)
    is_unchanged = quotient.problem is problem
    return _Reduced(quotient, has_improper_policies, search=search if is_unchanged else None)


def _certified(
    certifier: Certifier,
    proposal: Proposal | None,
    reduced: _Reduced,
    start_values: Floats | None,
) -> Answer:
    """The answer that `auto` finds, from a named method's proposal if there is one."""
    problem = certifier.problem
    if not problem.pair_count:
        return Answer.without_choices(problem)
    if reduced.labels is not None:
        return certifier.in_order(reduced.labels, reduced.has_improper_policies)
    if problem.discount == 1:
        return certifier.undiscounted(proposal, reduced.has_improper_policies, reduced.search)
    if proposal is None:
        proposal = propose(problem, "auto", certifier.tol, start=start_values)
        certifier.rounds += proposal.iterations
    return certifier.discounted(proposal)


def _is_unchanged(certifier: Certifier, proposed: Floats | None, answer: Answer) -> bool:
    """Whether a method's own values are the answer's, to within the tolerance.

    Where nothing terminates, the methods find values up to a constant, which the bound supplies.
    """
    assert proposed is not None
    problem = certifier.problem
    changes = (answer.values - proposed)[: problem.ended]
    if not problem.can_terminate:
        changes -= changes[0]
    allowed = allowed_error(certifier.tol, largest_magnitude(answer.values))
    if np.isfinite(answer.bound):
        allowed = max(allowed, answer.bound)
    return bool(np.abs(changes).max() <= allowed)


def _probability_goal(model: Model, lifting: Lifting) -> ProbabilityGoal | None:
    if not model.objective.is_probability:
        return None
    starts = np.flatnonzero(model.start)
    nodes = starts if lifting.leader is None else lifting.leader[starts]
    return ProbabilityGoal(nodes, model.start[starts], 0.0 if model.objective.minimize else 1.0)


def _state_values(model: Model, lifting: Lifting, values: Floats) -> Floats:
    """The values of the model's own states, in the objective's units."""
    objective = model.objective
    values = lifting.values(values)[: model.ended]
    values *= objective.sign
    values += 0.0  # This turns -0.0 into 0.0.
    return np.clip(values, 0.0, 1.0, out=values) if objective.is_probability else values


def _state_bounds(model: Model, lifting: Lifting, answer: Answer) -> Floats | None:
    """The answer's bound for each state, if it has one. What the graph decided has no error."""
    if answer.node_bounds is None:
        return None
    no_error = np.broadcast_to(0.0, lifting.known.problem.node_count)
    return lifting.values(answer.node_bounds, no_error)[: model.ended]


def _node_values(start: Solution, quotient: Quotient) -> Floats:
    """The values of a given policy, on the quotient. The next backup fills in later stages.

    Where the policy is improper they are infinite. Any finite stand-in will do there, since
    policy iteration makes each greedy policy proper. The least value steers it away.
    """
    signed = start.model.objective.sign * start.values
    is_finite = np.isfinite(signed)
    values = np.zeros(quotient.lifting.known.problem.node_count)
    values[: len(signed)] = np.where(is_finite, signed, signed.min(where=is_finite, initial=0.0))
    return quotient.reduced_values(values)
