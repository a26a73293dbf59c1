"""Makes a model, or its outcomes, from a finished search."""

from collections.abc import Sequence

import numpy as np

from mdpdsl.compiler.explore.action_names import order_actions
from mdpdsl.compiler.explore.bfs import Search
from mdpdsl.compiler.explore.matrices import NodeOrder
from mdpdsl.compiler.vm import opcodes as op
from mdpdsl.diagnostics import ModelError
from mdpdsl.model.arrays import Flags, Floats, Integers
from mdpdsl.model.model import Model
from mdpdsl.model.transitions.outcomes import Outcomes, OutcomeStage
from mdpdsl.model.transitions.stage import Stage
from mdpdsl.model.variables import Action


def assemble_model(search: Search, order: NodeOrder, extra_gains: Floats | None) -> Model:
    """`extra_gains`, (channels, pairs), are added to the search's. The search loses its arrays."""
    program = search.frame.program
    mark_bits = np.zeros(len(order.states), np.int8)
    mark_bits[order.marked] = op.MARK - search.graph.row_actions[order.marks]
    terminal = mark_bits & op.TERMINAL > 0
    final_rewards = np.zeros(len(order.states))
    final_rewards[order.marked] = search.graph.row_gains[0, order.marks]
    start = _start(search, order, terminal)

    stages, row_gains, _ = order.take_stages(search)
    stage_rows = order.stage_slices(order.rows)
    totals = [
        _over_whole_step(stages, [channel[rows] for rows in stage_rows], search.threads)
        for channel in row_gains
    ]
    if extra_gains is not None:
        totals = [total + extra for total, extra in zip(totals, extra_gains, strict=True)]
    if not all(np.isfinite(total).all() for total in (*totals, final_rewards)):
        message = "the rewards of one step add up to more than a 64-bit number holds"
        raise ModelError.of("overflow", message, program.objective_span, hint="use smaller units")

    actions, pair_action = _pair_actions(search, order)
    return Model(
        name=program.name,
        objective=program.objective,
        states=search.frame.states(order.state_keys),
        actions=actions,
        first_pair=order.first_pair,
        pair_action=pair_action,
        stages=stages,
        rewards=totals[0],
        start=start,
        terminal=terminal,
        target=mark_bits & op.TARGET > 0,
        final_rewards=final_rewards,
        features=dict(zip(program.features, totals[1:], strict=True)),
        objective_span=program.objective_span,
        program=program,
        limits=search.limits,
    )


def require_start(search: Search) -> None:
    """The root's first row must have an entry."""
    if search.graph.row_sizes[0] == 0:
        hint = "check the condition against the variables' domains"
        span = search.frame.program.start_span
        raise ModelError.of("empty-start", "no state satisfies the start", span, hint=hint)


def assemble_outcomes(search: Search) -> Outcomes:
    """From a search that kept each outcome's gains."""
    order = NodeOrder.of(search)
    channels = 1 + len(search.frame.program.features)
    matrices, _, entry_gains = order.take_stages(search)
    outcomes = []
    for matrix, entries in zip(matrices, order.stage_slices(order.entries), strict=True):
        kept = np.column_stack([column[entries] for column in entry_gains])
        noise = kept[:, channels:].copy()
        noise[:, :1] **= 0.5  # From a variance to a deviation.
        outcomes.append(OutcomeStage(matrix, np.ascontiguousarray(kept[:, :channels]), noise))
    return tuple(outcomes)


def _pair_actions(search: Search, order: NodeOrder) -> tuple[tuple[Action, ...], Integers]:
    """The model's actions, and the place among them of each pair's."""
    actions, places = order_actions(search.frame.program, search.action_keys, search.taken)
    first_pair = order.first_pair
    pairs = order.rows._replace(starts=order.rows.starts[: len(order.states)], first=first_pair)
    return actions, pairs.gather(search.graph.row_actions, places)


def _start(search: Search, order: NodeOrder, terminal: Flags) -> Floats:
    """The root's first row. With no `start`, terminal states are left out unless all are."""
    program = search.frame.program
    entries = slice(search.graph.row_sizes[0])
    states = order.places[search.graph.columns[entries]]
    weights = search.graph.probabilities[entries]
    if program.start is None and not program.start_when and not terminal[states].all():
        weights = np.where(terminal[states], 0.0, weights)
    start = np.zeros(len(terminal))
    start[states] = weights / weights.sum()
    return start


def _over_whole_step(stages: Sequence[Stage], gains: Sequence[Floats], threads: int) -> Floats:
    """Add each stage's expected later gains to its own, in place; the first's are the totals."""
    total = gains[-1]
    for stage, own in zip(stages[-2::-1], gains[-2::-1], strict=True):
        total = stage.add_expected(total, own, threads)
    return total
