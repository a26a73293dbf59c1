"""The way into the solvers: check the options, and pick a solver from the table.

No solver imports this module.
"""

from dataclasses import replace
from functools import partial
from math import inf
from numbers import Real

from mdpdsl.diagnostics import ModelError, OptionError, did_you_mean
from mdpdsl.model.behaviour import Behaviour
from mdpdsl.model.model import Model, require_model
from mdpdsl.model.objective import METHODS, Aspect, Support, require_single_value
from mdpdsl.model.policy import Policy
from mdpdsl.model.solution import Solution
from mdpdsl.solvers.certificates.model_error import with_model_error
from mdpdsl.solvers.unconstrained import (
    TOTALS,
    UNCONSTRAINED_SOLVERS,
    SolveOptions,
    Solver,
    solve_unconstrained,
    solve_with,
)
from mdpdsl.solvers.warm_start import pass_on, warm_start
from mdpdsl.system.cores import at_most_cores, check_core_count

MAX_TRACED_STATES = 1000  # A trace keeps every state's value at every iteration.


def _constrained(model: Model, options: SolveOptions) -> Solution:
    from mdpdsl.solvers.constrained.solve import solve_constrained

    return solve_constrained(model, method=options.method, tol=options.tol)


_WITH_CONSTRAINTS = *TOTALS, Aspect.AVERAGE, Aspect.HORIZON, Aspect.CONSTRAINTS

_SOLVERS = (
    *UNCONSTRAINED_SOLVERS,
    Solver(Support("the solver for constraints", *_WITH_CONSTRAINTS), _constrained),
)


def solve_model(
    model: Model,
    *,
    method: str = "auto",
    tol: float = 1e-6,
    trace: bool = False,
    threads: int | None = None,
    initial: Policy | None = None,
) -> Solution:
    """As `mdpdsl.solve`, with `initial` already made into a policy for this model."""
    check_options(model, method, tol, trace, threads)
    model.require_markov()
    options = SolveOptions(method, float(tol), trace, threads)
    with at_most_cores(threads):
        if model.objective.is_formula:
            return _solve_formula(model, options, initial)
        model.require_objective()
        solution = _solve_objective(model, options, initial)
    return replace(solution, find_behaviour=_find_behaviour)


def _solve_objective(model: Model, options: SolveOptions, initial: Policy | None) -> Solution:
    method, tol, trace, threads, _ = options
    if model.objective.timed:
        return _solve_timed(model, options, initial)
    if initial is not None:
        check_takes_initial(model, method)
    if model.is_factored:
        from mdpdsl.solvers.factored.solve import solve_unless_listed

        if found := solve_unless_listed(model, None, method, tol, trace):
            return found
    if trace and method != "lp":
        from mdpdsl.solvers.textbook import is_traced_here

        if is_traced_here(model.objective):
            return _with_trace(solve_model(model, tol=tol, threads=threads), method, initial)
    start = warm_start(model) if method == "auto" and not trace else None
    if initial is not None:
        from mdpdsl.solvers.policies.evaluation import evaluate_allowing_infinite

        start = evaluate_allowing_infinite(initial, tol)

    def find(tolerance: float) -> Solution:
        return solve_with(_SOLVERS, model, options._replace(tol=tolerance, start=start))

    solution = with_model_error(model, tol, find, solve_unconstrained)
    pass_on(solution)
    return solution


def _with_trace(answer: Solution, method: str, initial: Policy | None) -> Solution:
    from mdpdsl.solvers.policies.evaluation import evaluate_allowing_infinite
    from mdpdsl.solvers.textbook import with_policy_iteration, with_value_iteration

    if method == "pi":
        evaluate = partial(evaluate_allowing_infinite, tol=answer.tol)
        return with_policy_iteration(answer, initial, evaluate)
    return with_value_iteration(answer, "vi" if method == "auto" else method)


def _solve_formula(model: Model, options: SolveOptions, initial: Policy | None) -> Solution:
    from mdpdsl.solvers.properties.solve import solve_question

    if options.trace or initial is not None:
        require_single_value(model.objective, "a trace or an initial policy")
    return solve_question(model, options)


def _find_behaviour(policy: Policy) -> Behaviour:
    """Imported late, since most solutions are never asked."""
    from mdpdsl.solvers.policies.long_run import find_behaviour

    return find_behaviour(policy)


def _solve_timed(model: Model, options: SolveOptions, initial: Policy | None) -> Solution:
    from mdpdsl.solvers.semi_markov import Equivalent, lends_time, through_equivalent

    method, tol, trace, threads, _ = options

    def find(equivalent: Equivalent, tolerance: float) -> Solution:
        return solve_model(
            equivalent.model,
            method=method,
            tol=tolerance,
            trace=trace,
            threads=threads,
            initial=initial and equivalent.adopt(initial),
        )

    if not (model.objective.constraints and lends_time(model)):
        return through_equivalent(model, tol, find)
    from mdpdsl.solvers.constrained.instant_steps import INNER_SHARE, certified_by_duality

    return certified_by_duality(through_equivalent(model, INNER_SHARE * tol, find), tol)


def optimum_if_any(model: Model, tol: float) -> Solution | None:
    """The optimum, or None if the model has none: it may be unbounded, or infeasible."""
    try:
        return solve_model(model, tol=tol)
    except ModelError:
        return None


def check_options(model: Model, method: str, tol: object, trace: bool, threads: object) -> None:
    require_model(model)
    if method not in METHODS:
        message = f"no method is called {method}; there are {', '.join(METHODS)}"
        raise OptionError.of("bad-option", message, hint=did_you_mean(str(method), METHODS))
    if not (isinstance(tol, Real) and 0 < float(tol) < inf):
        message = f"tol must be a positive number, not {tol!r}"
        raise OptionError.of("bad-option", message, hint="the default is 1e-6")
    check_core_count("threads", threads)
    if trace and len(model.states) > MAX_TRACED_STATES:
        raise OptionError.of(
            "bad-option",
            f"a trace is for models of up to {MAX_TRACED_STATES:,} states, "
            f"and {model.name} has {len(model.states):,}",
            hint="trace a smaller instance, or solve without a trace",
        )


def check_takes_initial(model: Model, method: str) -> None:
    """Refuse an initial policy wherever policy iteration is not what solves the model."""
    if model.objective.constraints:
        message = "`initial` does not apply to a model with constraints"
        hint = "leave it out: policy iteration cannot keep to `subject to`"
        raise OptionError.of("bad-option", message, hint=hint)
    if method != "pi":
        message = f"`initial` is the first policy of policy iteration, and the method is {method}"
        raise OptionError.of("bad-option", message, hint="choose the method pi, or leave it out")
