"""From a proposal to a certified answer: improve it, then try ever dearer ways to bound it.

With a discount, one backup bounds the error. With none, the values are bracketed. If rounding
leaves either bound too wide, the error of the values is solved for and bracketed in its turn.
"""

from dataclasses import dataclass

import numpy as np

from mdpdsl.model.arrays import Flags, Floats, Integers, largest_magnitude
from mdpdsl.solvers.bellman import Residuals, backup
from mdpdsl.solvers.certificates.answer import Answer
from mdpdsl.solvers.certificates.bracket import check_between
from mdpdsl.solvers.certificates.span import change_range, check_span
from mdpdsl.solvers.certificates.tolerance import (
    Verdict,
    allowed_error,
    judge_probability,
    judge_values,
    rounding,
)
from mdpdsl.solvers.graph.components import DepthFirstSearch
from mdpdsl.solvers.problem import Problem
from mdpdsl.solvers.reduction.proper_policies import make_proper
from mdpdsl.solvers.reduction.quotient import DecidedNodes, Quotient, Reduction
from mdpdsl.solvers.total_reward.bracketing import LEAST_BONUS, bracket_errors, bracket_values
from mdpdsl.solvers.total_reward.methods import Proposal, propose
from mdpdsl.solvers.total_reward.policy_iteration import PolicyIteration, two_sided_test

# The share of the tolerance that the search aims for. Less costs rounds; more risks a second try.
_SEARCH_SHARE = 1 / 8
# The same for modified policy iteration with no discount, where the horizon is not yet known.
_UNDISCOUNTED_SEARCH_SHARE = 1e-4
_MIN_WORK_FOR_SWEEPS = 500_000  # Below this, exact ties are worth more than the time that is saved.
_MAX_WORK_FOR_LAST_DIGITS = 2_000_000  # Up to this, refine even a bound that rounding excuses.
_MAX_DISTANCE_PER_HORIZON = 0.25  # A goal any further off is discounted too much to steer by.
_ITERATIONS_IF_UNMIXED = 2  # Modified policy iteration gives up so soon only if nothing mixes.
_ROUNDS_BEFORE_CAPPING = 12  # Most problems are solved by then, and need no second kind of bound.


@dataclass(frozen=True, eq=False)
class ProbabilityGoal:
    """What a probability adds: a relative tolerance at the start, and a best possible value."""

    start_nodes: Integers
    start_weights: Floats
    best_value: float  # Signed: 1 to maximise, and 0 to minimise.

    def at_start(self, values: Floats | Flags) -> float:
        """The magnitude of the values' mean over the start."""
        return abs(float(np.sum(self.start_weights * values[self.start_nodes])))


@dataclass
class Certifier:
    """Improves a problem's values until their checked bound meets `tol`, or can get no better."""

    problem: Problem
    tol: float
    probability: ProbabilityGoal | None = None
    rounds: int = 0  # Of improvement, so far.

    def verdict(self, answer: Answer) -> Verdict:
        terms = self.problem.backup_terms
        overall = judge_values(
            answer.bound, self.tol, answer.values, horizon=answer.rounding_steps, terms=terms
        )
        if self.probability is None or answer.node_bounds is None:
            return overall
        start_value = self.probability.at_start(answer.values)
        start_bound = self.probability.at_start(answer.node_bounds)
        return judge_probability(
            overall, self.tol, start_value, start_bound, answer.rounding_steps, terms
        )

    def discounted(self, proposal: Proposal) -> Answer:
        """For a discount below 1. This overwrites the proposal's values."""
        problem = self.problem
        values = proposal.values
        answer = check_span(problem, values, proposal.step)
        # On a small model an exact finish is cheap, and lets every method see the same ties.
        wants_exact_finish = problem.is_small and not proposal.is_exact
        # A method that has converged and yet misses `tol` was stopped by rounding.
        is_at_limit = proposal.converged and self._needs_no_refining(answer)
        if (is_at_limit or self._meets_tol_outright(answer)) and not wants_exact_finish:
            return answer
        is_uninformative = not problem.is_small and answer.bound > np.ptp(values[: problem.ended])
        del answer

        # Improvement is quickest from below, so start from the span's lower bound.
        least_change, _ = change_range(problem, proposal.step)
        values[problem.nonterminal] += least_change / (1 - problem.discount)
        solver = PolicyIteration.of(problem, values)
        distance_per_horizon = (1 - problem.discount) * len(solver.schedule.route.first)
        if is_uninformative and distance_per_horizon < _MAX_DISTANCE_PER_HORIZON:
            # Such values are short-sighted. From level ones, sweeps find the way to the goal.
            values[problem.nonterminal] = values[problem.nonterminal].min()
        share = _SEARCH_SHARE * (1 - problem.discount) / len(problem.stage_ends)

        def negligible(current: Floats) -> float:
            return share * allowed_error(self.tol, largest_magnitude(current))

        if is_uninformative and proposal.iterations <= _ITERATIONS_IF_UNMIXED:
            # One pass often solves such a model, and then no node's own residual is ever needed.
            solver.sweep_once(values, negligible(values))
            answer = check_span(problem, values, backup(problem, values))
            if self._meets_tol_outright(answer):
                self.rounds += solver.rounds
                return answer
            del answer
        solver.improve(values, two_sided_test(negligible), pairs=proposal.step.pairs)
        self.rounds += solver.rounds
        answer = check_span(problem, values, backup(problem, values))
        return self._refined(solver, values, answer.pairs, answer)

    def undiscounted(
        self,
        proposal: Proposal | None,
        has_improper_policies: bool,
        search: DepthFirstSearch | None,
    ) -> Answer:
        """For no discount. With no proposal that has converged, it starts from below."""
        problem = self.problem
        values = proposal.values if proposal and proposal.converged else _pessimistic(problem)
        solver = PolicyIteration.of(problem, values, has_improper_policies, search)
        if proposal is None and (answer := self._by_parallel_sweeps(solver)):
            return answer
        pairs, answer = self._improve_and_bracket(solver, values)
        return self._refined(solver, values, pairs, answer)

    def in_order(self, labels: Integers, has_improper_policies: bool) -> Answer:
        """For no discount, where the nodes are numbered by the `labels` of their components."""
        from mdpdsl.solvers.total_reward.topological import solve_in_order

        values = _pessimistic(self.problem)
        answer = solve_in_order(self.problem, labels, values)
        self.rounds += 1
        if answer and self._needs_no_refining(answer):
            return answer
        del answer
        solver = PolicyIteration.of(self.problem, values, has_improper_policies)
        pairs, answer = self._improve_and_bracket(solver, values)
        return self._refined(solver, values, pairs, answer)

    def _meets_tol_outright(self, answer: Answer) -> bool:
        """Whether it meets `tol` with no excuse for rounding at all."""
        return judge_values(answer.bound, self.tol, answer.values, terms=0).certified

    def _meets_tol(self, answer: Answer) -> bool:
        return self.verdict(answer).certified

    def _meets_tol_strictly(self, answer: Answer) -> bool:
        """Without the excuse of rounding over a long horizon."""
        return self._meets_tol(answer._replace(rounding_steps=1.0))

    def _needs_no_refining(self, answer: Answer) -> bool:
        is_modest = self.problem.work < _MAX_WORK_FOR_LAST_DIGITS
        return self._meets_tol_strictly(answer) if is_modest else self._meets_tol(answer)

    def _by_parallel_sweeps(self, solver: PolicyIteration) -> Answer | None:
        """On a large, broad graph, modified policy iteration on every core is the quickest."""
        problem = self.problem
        if problem.work < _MIN_WORK_FOR_SWEEPS or not solver.schedule.is_broad:
            return None
        tol = self.tol * _UNDISCOUNTED_SEARCH_SHARE
        proposal = propose(problem, "auto", tol)
        self.rounds += proposal.iterations
        if not proposal.converged:
            return None
        values = proposal.values
        del proposal
        answer = bracket_values(solver, values, self._negligible(values))
        return answer if self._meets_tol_strictly(answer) else None

    def _improve_and_bracket(
        self, solver: PolicyIteration, values: Floats
    ) -> tuple[Integers, Answer]:
        """Improve `values` in place. Returns the policy that the search ended on, and an answer."""
        first_round = solver.rounds
        may_cap = self.probability is not None and solver.problem is self.problem
        usual_test = two_sided_test(self._negligible)

        def stopping_test(current: Floats, residuals: Residuals) -> tuple[Floats, Floats]:
            residual, allowed = usual_test(current, residuals)
            if may_cap and solver.rounds > first_round + _ROUNDS_BEFORE_CAPPING:
                residual[self._almost_sure(current)] = 0.0
            return residual, allowed

        pairs = solver.improve(values, stopping_test)
        self.rounds += solver.rounds - first_round
        answer = bracket_values(solver, values, self._negligible(values))
        if may_cap and not self._meets_tol(answer):
            capped = self._capped(values)
            if capped is not None and capped.bound < answer.bound:
                return pairs, capped
        return pairs, answer

    def _refined(
        self, solver: PolicyIteration, values: Floats, pairs: Integers, answer: Answer
    ) -> Answer:
        """The answer if it is good enough, and otherwise the better of it and its refinement."""
        if self._needs_no_refining(answer):
            return answer
        if not self._meets_tol(answer):
            solver.evaluator.prefers_exact = True
        if solver.has_improper_policies:  # A loss too slight to see can pass for a tie.
            pairs = make_proper(solver.problem, pairs)
        refined = bracket_errors(solver, values, pairs, self._negligible(values))
        return refined if refined.bound <= answer.bound else answer

    def _capped(self, values: Floats) -> Answer | None:
        """Bound a probability of reaching the target, where optimal policies may take very long.

        From below: a slight cost on each move gives a policy that arrives sooner. From above:
        counting the nodes that are almost sure as successes can only raise the optimum. Both have
        short horizons.
        """
        assert self.probability is not None
        problem = self.problem
        almost_sure = self._almost_sure(values)
        if not almost_sure.any():
            return None
        pairs, prompt_values = self._prompt_policy()
        of_policy = self._solved_exactly(problem.policy_chain(pairs), prompt_values)
        if of_policy.node_bounds is None:
            return None
        decided = DecidedNodes.of(problem)
        decided.decide(almost_sure, self.probability.best_value)
        relaxation = Quotient.of(Reduction(decided, problem.pair_mask())).problem
        of_relaxation = self._solved_exactly(relaxation, prompt_values)
        answer = check_between(of_policy._replace(pairs=pairs), of_relaxation)
        return answer if self._meets_tol(answer) else None

    def _prompt_policy(self) -> tuple[Integers, Floats]:
        """The best policy, and its values, when each move costs far less than the tolerance."""
        problem = self.problem
        move_cost = np.where(problem.nonterminal, (_SEARCH_SHARE * self.tol) ** 2, 0.0)

        def stopping_test(_: Floats, residuals: Residuals) -> tuple[Floats, Floats]:
            return np.abs(residuals.upper - move_cost), np.maximum(residuals.noise, move_cost / 2)

        values = _pessimistic(problem)
        solver = PolicyIteration.of(problem, values)
        return solver.improve(values, stopping_test, bonus=-move_cost), values

    def _solved_exactly(self, problem: Problem, guess: Floats) -> Answer:
        """The answer to another problem on the same nodes, with exact policy evaluations."""
        if not problem.pair_count:
            return Answer.without_choices(problem)
        values = np.where(problem.nonterminal, guess, problem.terminal_values)
        solver = PolicyIteration.of(problem, values)
        solver.evaluator.prefers_exact = True
        pairs, answer = self._improve_and_bracket(solver, values)
        return self._refined(solver, values, pairs, answer)

    def _almost_sure(self, values: Floats) -> Flags:
        """The nodes whose probability is the best possible, to well within the tolerance."""
        assert self.probability is not None
        margin = _SEARCH_SHARE * self.tol * self._scale(values)
        return self.problem.nonterminal & (values > self.probability.best_value - margin)

    def _scale(self, values: Floats) -> float:
        """What `tol` is in proportion to."""
        if self.probability and self.probability.at_start(self.problem.nonterminal):
            return self.probability.at_start(values)
        return min(largest_magnitude(values), 1.0)

    def _negligible(self, values: Floats) -> float:
        """A residual that does not matter, however tiny the value beside it."""
        return max(rounding(self._scale(values), 1), LEAST_BONUS)


def _pessimistic(problem: Problem) -> Floats:
    """Values that are probably too low, from which the greedy policy is one that stops soon."""
    long_episode = 4 * problem.node_count
    loss = min(float(problem.payoffs.min()), 0.0) * long_episode
    terminal_values = problem.terminal_values
    return np.where(problem.nonterminal, terminal_values.min() + loss, terminal_values)
