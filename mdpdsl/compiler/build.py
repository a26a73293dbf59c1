"""From a checked program to a model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpdsl.compiler.codegen.assembler import Routine
from mdpdsl.compiler.codegen.dataflow import spanning_rules, statements_in, step_blocks
from mdpdsl.compiler.codegen.routines import Writer
from mdpdsl.compiler.codegen.state_layout import Frame
from mdpdsl.compiler.codegen.tail_plan import WIDEST_CUT, TailPlan
from mdpdsl.compiler.declared_policies import declared_policies
from mdpdsl.compiler.explore import state_graph as g
from mdpdsl.compiler.explore.action_names import declared_keys
from mdpdsl.compiler.explore.assembly import assemble_model, assemble_outcomes, require_start
from mdpdsl.compiler.explore.bfs import GeneratedCode, Search
from mdpdsl.compiler.explore.counterexamples import Paths, complete
from mdpdsl.compiler.explore.matrices import NodeOrder
from mdpdsl.compiler.explore.overflow import memory_as_limit
from mdpdsl.compiler.forecast import Forecast
from mdpdsl.compiler.lints import lints
from mdpdsl.compiler.size_bounds import refuse_countable, refuse_found
from mdpdsl.compiler.tails.analysis import TailAnalysis
from mdpdsl.compiler.tails.measurement import measure
from mdpdsl.compiler.tails.planning import first_plan, refinement
from mdpdsl.compiler.timed import finish_timed
from mdpdsl.diagnostics import DEFAULT_LIMITS, LimitError, Limits, ModelError
from mdpdsl.model.arrays import Floats
from mdpdsl.model.model import Model
from mdpdsl.model.transitions.outcomes import Outcomes
from mdpdsl.semantics import ir
from mdpdsl.system.gc import collector_paused

# The machine's instructions that a second search may take, to follow tails further. More would
# certify larger models, and waste more time on those that are too large for it.
_OPTIONAL_WORK = 30_000_000
_ESSENTIAL_WORK = 1_000_000_000
_ESSENTIAL_GROWTH = 30  # Or this many times the first search's, if that is more.
_TRIAL_WORK = 20_000_000  # About a tenth of a second.


class Built(NamedTuple):
    model: Model
    work: int


class _Explored(NamedTuple):
    search: Search
    silent_rules: list[ir.Rule]  # Those that never applied.


@collector_paused()
@memory_as_limit()
def compile_program(program: ir.Program, limits: Limits = DEFAULT_LIMITS) -> Model:
    """Explore a program's states, checking it on the way.

    A model with hidden variables that proves Markov comes back over its visible states.
    """
    refuse_countable(program, limits)
    analysis = TailAnalysis(program)
    build = partial(build_listed, analysis, limits)
    model = build_with_tails(analysis, first_plan(analysis), build)
    if program.question:
        from mdpdsl.compiler.state_expressions import StateExpressions

        return StateExpressions(model).model_asking(program.question)
    if program.objective.timed:
        assert model.build_outcomes
        return finish_timed(program, model, *model.build_outcomes())
    if any(slot.variable.hidden for slot in program.slots):
        if program.objective.partially_observable:
            from mdpdsl.compiler.hidden.partial_observation import keep_hidden

            return keep_hidden(model, program)
        from mdpdsl.compiler.hidden.markov_check import hide

        return hide(model, program.slots, limits)
    return model


@memory_as_limit()
def build_outcomes(program: ir.Program, limits: Limits, tails: TailPlan) -> Outcomes:
    """Explore again, keeping apart the outcomes whose gains differ."""
    _require_listed_noise(program)
    fused = program.objective.timed or bool(spanning_rules(program))
    frame = Frame.of(program, fused=fused, keep_outcomes=True, tails=tails)
    return assemble_outcomes(_explore(frame, limits, program.rules).search)


def _require_listed_noise(program: ir.Program) -> None:
    for block in step_blocks(program):
        for each in statements_in(block):
            if isinstance(each, ir.Noise) and each.arguments:
                message = (
                    f"this needs a list of outcomes, which cannot hold `{each.distribution}` noise"
                )
                hint = "round the amount to a grid with `discretize`, or write its mean"
                raise ModelError.of("unsupported", message, each.span, hint=hint)


def is_quick_to_list(program: ir.Program, limits: Limits) -> bool:
    """Whether a short search comes to its end, or to a fault."""
    analysis = TailAnalysis(program)
    try:
        build_listed(analysis, limits, first_plan(analysis), _TRIAL_WORK)
    except (ModelError, LimitError) as error:
        return not isinstance(error, LimitError)
    return True


def build_with_tails(
    analysis: TailAnalysis, plan: TailPlan, build: Callable[[TailPlan, float], Built]
) -> Model:
    """Follow the tails as far as they matter, or else as far as can be done.

    A fault or a limit that is met only beyond the widest cut is no error. The model that stops
    short of it is kept, and its error bound allows for the rest. `build` takes a plan, and the most
    work that it may do.
    """
    try:
        built = build(plan, math.inf)
    except (ModelError, LimitError) as error:
        if plan.cut == WIDEST_CUT and not plan.keeps_graph:
            raise
        widest = replace(plan, cut=WIDEST_CUT, keeps_graph=False)
        return _warn_of(error, build(widest, math.inf).model)

    further = refinement(analysis, plan, built.model)
    if further is None or (not further.is_essential and 2 * built.work > _OPTIONAL_WORK):
        return built.model
    most_work = _OPTIONAL_WORK
    if further.is_essential:
        most_work = max(_ESSENTIAL_WORK, _ESSENTIAL_GROWTH * built.work)
    try:
        return build(further.plan, most_work).model
    except (ModelError, LimitError) as error:
        return _warn_of(error, built.model)


def _warn_of(error: ModelError | LimitError, model: Model) -> Model:
    """The model, with a warning of the first fault that lies in the far tail of a draw."""
    if isinstance(error, LimitError):
        return model
    fault = error.diagnostics[0]
    note = (
        f"this takes a draw with a probability below {WIDEST_CUT:g}, so it is left out, "
        "and an answer that it could change is not certified"
    )
    warning = replace(fault, severity="warning", notes=(*fault.notes, note))
    vars(model)["warnings"] = (*model.warnings, warning)  # A copy would list a factored model.
    return model


@memory_as_limit()
def build_listed(
    analysis: TailAnalysis, limits: Limits, tails: TailPlan, most_work: float = math.inf
) -> Built:
    program = analysis.program
    spanning = spanning_rules(program)
    rules = [rule for rule in program.rules if rule not in spanning]
    frame = Frame.of(program, fused=False, tails=tails)
    search, silent_rules = _explore(frame, limits, rules, most_work)
    order = NodeOrder.of(search)
    refuse_found(program, limits, len(order.states))
    spanning_gains = None
    if spanning:
        spanning_gains, also_silent = _spanning_gains(search, order, spanning)
        silent_rules += also_silent
    if not program.policies:  # Only their faults could still need a path.
        search.release("first_rows", "parent_rows")
    model = assemble_model(search, order, spanning_gains)
    policies = declared_policies(model, order.states, Paths(search))
    declarations_taken = search.action_keys[search.taken, 0]
    all_workers = [search.workers, *search.rerun_workers]
    machines = [machine for workers in all_workers for machine in workers.machines]
    model = replace(
        model,
        policies=policies,
        build_outcomes=partial(build_outcomes, program, limits, tails),
        warnings=(*program.warnings, *lints(program, model, declarations_taken, silent_rules)),
        approximation=measure(analysis, model, machines),
    )
    return Built(model, search.count(g.WORK))


def _explore(
    frame: Frame, limits: Limits, rules: Sequence[ir.Rule], most_work: float = math.inf
) -> _Explored:
    """Search from the root, to the end."""
    writer = Writer(frame, limits, rules)
    root = frame.key(stage=frame.stage_count)[None]
    search = Search(frame, writer.exploration(), limits, root, declared_keys(frame))
    search.most_work = most_work
    search.watch = Forecast(search, compile_program)
    search.generate = _generate
    complete(search)
    require_start(search)
    search.release("last_entries", "errors")
    return _Explored(search, _silent_rules(writer, search))


def _generate(routine: Routine) -> GeneratedCode:
    from mdpdsl.compiler.native.exploring import generate

    return generate(routine)


def _spanning_gains(
    search: Search, order: NodeOrder, rules: Sequence[ir.Rule]
) -> tuple[Floats, list[ir.Rule]]:
    """Each pair's expected gains from rules that need the stages multiplied out on the fly.

    The gains are (channels, pairs), and come with those of the rules that never applied.
    """
    frame = Frame.of(search.frame.program, fused=True, tails=search.frame.tails)
    writer = Writer(frame, search.limits, rules, only_rules=True)
    acting = order.states[np.diff(order.first_pair) > 0]
    fused = search.rerun(writer.pairs_only(), frame, acting)
    complete(fused, Paths(search))
    return fused.graph.row_gains[:, : fused.count(g.ROWS)], _silent_rules(writer, fused)


def _silent_rules(writer: Writer, search: Search) -> list[ir.Rule]:
    return writer.silent_rules([machine.ints for machine in search.workers.machines])
