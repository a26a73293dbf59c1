"""Models from arrays, in the layouts of pymdptoolbox and QuantEcon."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mdpdsl.diagnostics import DEFAULT_LIMITS, DataError, Limits
from mdpdsl.formats.arrays.layouts import (
    Layout,
    by_action,
    find_layout,
    is_matrix_list,
    reward_table,
)
from mdpdsl.formats.arrays.matrices import Block, is_sparse, numeric
from mdpdsl.formats.arrays.metadata import Given, Metadata
from mdpdsl.formats.objectives import given_objective
from mdpdsl.model.arrays import Integers, members, owners
from mdpdsl.model.model import Model
from mdpdsl.model.transitions.outcomes import OutcomeStage
from mdpdsl.model.variables import Value
from mdpdsl.system.threads import in_blocks


def from_arrays(
    P: Any,
    R: Any,
    *,
    discount: float | None = None,
    horizon: int | None = None,
    average: bool = False,
    minimize: bool = False,
    layout: Layout | None = None,
    start: Any = None,
    terminal: Any = None,
    state_names: Sequence[Value] | None = None,
    action_names: Sequence[Value] | None = None,
    name: str = "arrays",
    limits: Limits = DEFAULT_LIMITS,
) -> Model:
    """A model from `P[a][s, s']`, dense or sparse, or from QuantEcon's dense `P[s, a, s']`.

    `R` is (states, actions), (states,) or shaped like `P`; -inf marks an unavailable action.
    With `minimize` it holds costs, and the mark is inf. `start` is a state or a distribution, and
    `terminal` a list of states or a mask. The model shares no memory with its arguments.
    """
    objective = given_objective(name, discount, horizon, minimize=minimize, average=average)
    layout = find_layout(P, R, layout)
    matrices = by_action("P", P, layout)
    shape = (matrices[0].shape[0], len(matrices))
    given = Given(state_names, action_names, start, terminal)
    metadata = Metadata.of(name, objective, shape, given, limits)
    is_by_outcome = is_matrix_list(R) or numeric("R", R).ndim == 3
    payoffs = np.zeros(shape) if is_by_outcome else reward_table(numeric("R", R), shape)

    available = (payoffs != metadata.unavailable) & ~metadata.terminal[:, None]
    pair_of = np.cumsum(available, dtype=np.int32).reshape(shape) - 1
    blocks = []
    for action, matrix in enumerate(matrices):
        rows = np.flatnonzero(available[:, action]).astype(np.int32)
        blocks.append(Block(matrix, rows, pair_of[rows, action]))
    states, actions = np.nonzero(available)
    model = metadata.build(blocks, states, actions, payoffs[available])
    if is_by_outcome:
        return _with_outcome_rewards(model, blocks, by_action("R", R, layout))
    return model


def from_pairs(
    P: Any,
    R: Any,
    *,
    states: Any,
    actions: Any,
    discount: float | None = None,
    horizon: int | None = None,
    average: bool = False,
    minimize: bool = False,
    start: Any = None,
    terminal: Any = None,
    state_names: Sequence[Value] | None = None,
    action_names: Sequence[Value] | None = None,
    name: str = "arrays",
    limits: Limits = DEFAULT_LIMITS,
) -> Model:
    """A model in which row `i` of `P` and `R` is for `actions[i]` in `states[i]`, in any order.

    `P` is (pairs, states), dense or sparse. The other arguments are as for `from_arrays`.
    """
    objective = given_objective(name, discount, horizon, minimize=minimize, average=average)
    if not is_sparse(P):
        P = numeric("P", P)
    R = numeric("R", R)
    if P.ndim != 2 or 0 in P.shape:
        raise DataError.of("bad-data", f"P must be (pairs, states), but its shape is {P.shape}")
    row_count, state_count = P.shape
    if R.shape not in ((row_count,), (row_count, 1)):
        raise DataError.of("bad-data", f"P has {row_count:,} rows, but R's shape is {R.shape}")
    most_actions = limits.max_items if action_names is None else len(action_names)
    states = _indices("states", states, state_count, row_count)
    actions = _indices("actions", actions, most_actions, row_count)
    action_count = int(actions.max()) + 1 if action_names is None else most_actions
    given = Given(state_names, action_names, start, terminal)
    metadata = Metadata.of(name, objective, (state_count, action_count), given, limits)

    payoffs = R.ravel()
    kept = payoffs != metadata.unavailable
    if metadata.terminal.any():
        kept &= ~metadata.terminal[states]
    rows = np.arange(row_count, dtype=np.int32)
    if not _is_sorted(states, actions):
        rows = _sorted_rows(metadata, states, actions)
        rows = rows[kept[rows]]
    elif kept.all():  # The usual case, which needs no copies.
        return metadata.build([Block(P, rows, rows)], states, actions, payoffs)
    else:
        rows = rows[kept]
    block = Block(P, rows, np.arange(len(rows), dtype=np.int32))
    return metadata.build([block], *(_taken(each, rows) for each in (states, actions, payoffs)))


def _taken(array: Any, rows: Integers) -> Any:
    """`array[rows]`, on every core."""
    result = np.empty(len(rows), array.dtype)
    in_blocks(lambda block: array.take(rows[block], out=result[block], mode="clip"), len(rows))
    return result


def _is_sorted(states: Integers, actions: Integers) -> bool:
    """Whether the pairs are in order of state and then of action, with none repeated."""

    def follow_in_order(block: slice) -> bool:
        state, next_state = states[:-1][block], states[1:][block]
        is_later_action = (next_state == state) & (actions[1:][block] > actions[:-1][block])
        return bool(((next_state > state) | is_later_action).all())

    return all(in_blocks(follow_in_order, len(states) - 1))


def _sorted_rows(metadata: Metadata, states: Integers, actions: Integers) -> Integers:
    """The rows in order of state and then of action. No two may be for the same pair."""
    keys = states * len(metadata.actions) + actions
    rows = np.argsort(keys, kind="stable").astype(np.int32)
    repeats = np.flatnonzero(np.diff(keys[rows]) == 0)
    if len(repeats):
        one, other = rows[repeats[0] : repeats[0] + 2]
        pair_name = metadata.describe(states[one], actions[one])
        raise DataError.of("bad-data", f"rows {one} and {other} are both for {pair_name}")
    return rows


def _indices(name: str, given: Any, bound: int, count: int) -> Integers:
    """`count` whole numbers from 0 to below `bound`."""
    array = numeric(name, given)
    if array.shape != (count,):
        raise DataError.of("bad-data", f"P has {count:,} rows, but {name} has shape {array.shape}")

    def is_in_range(block: slice) -> bool:
        return bool(array[block].min() >= 0 and array[block].max() < bound)

    if array.dtype.kind != "f" and all(in_blocks(is_in_range, count)):
        return array.astype(np.intp, copy=False)
    is_index = (array >= 0) & (array < bound)
    if array.dtype.kind == "f":
        is_index &= array == np.floor(array)
    if not is_index.all():
        row = is_index.argmin()
        message = f"{name}[{row}] is {array[row]}, not a whole number from 0 to {bound - 1:,}"
        raise DataError.of("bad-data", message)
    return array.astype(np.intp, copy=False)


def _with_outcome_rewards(model: Model, blocks: Sequence[Block], tables: Sequence[Any]) -> Model:
    """Give each outcome the reward in its cell of its action's (states, states) table."""
    if len(tables) != len(blocks) or tables[0].shape != blocks[0].matrix.shape:
        raise DataError.of("bad-data", "R has three dimensions, but not those of P")
    stage = model.transitions
    pair_of = owners(stage.first_entry)
    payoffs = np.empty(len(stage.columns))
    for block, table in zip(blocks, tables, strict=True):
        entries = members(stage.first_entry, block.pairs)
        if len(entries):
            cells = (model.pair_state[pair_of[entries]], stage.columns[entries])
            payoffs[entries] = np.ravel((table.tocsr() if is_sparse(table) else table)[cells])
    if not np.isfinite(payoffs).all():
        entry = np.isfinite(payoffs).argmin()
        state = model.states.label(model.pair_state[pair_of[entry]])
        action = model.actions[model.pair_action[pair_of[entry]]]
        raise DataError.of(
            "bad-data",
            f"an outcome of action {action} in state {state} "
            f"has a {model.objective.quantity} of {payoffs[entry]}",
            hint="only an R of shape (states, actions) can mark unavailable actions",
        )
    rewards = model.objective.signed(payoffs)
    return replace(
        model,
        stages=(stage,),
        rewards=np.add.reduceat(rewards * stage.probabilities, stage.first_entry[:-1]),
        build_outcomes=partial(tuple, (OutcomeStage.noiseless(stage, rewards[:, None]),)),
    )
