"""Backward induction: from the horizon back to step 0,

    v[t](s) = max over a of  r(s, a) + discount * sum_s' p(s' | s, a) * v[t + 1](s'),

or the same with a given policy in place of the maximum. Values are signed so that more is better.
"""

from sys import float_info
from typing import NamedTuple

import numpy as np

from mdpdsl.jit.kernel import Kernel, inlined
from mdpdsl.model.arrays import Floats, Integers, largest_magnitude
from mdpdsl.model.model import Model
from mdpdsl.model.objective import Objective
from mdpdsl.model.policy import Policy
from mdpdsl.model.step_table import require_room_for_steps
from mdpdsl.solvers.bellman import raised_if_greater
from mdpdsl.solvers.certificates.horizon import backup_terms
from mdpdsl.solvers.certificates.tolerance import rounding
from mdpdsl.solvers.finite_horizon.steps import (
    Matrix,
    PolicyTables,
    StepLayout,
    batches,
    entries_per_pass,
)
from mdpdsl.system.threads import share, worthwhile


class BackwardPass(NamedTuple):
    """The tables have one row if the step is a state variable. NaN marks an unexplored future."""

    values: Floats  # (horizon + 1, states)
    pairs: Integers  # (horizon, states)
    sizes: Floats  # (horizon + 1,): the largest term at each step, which bounds rounding


class _Work(NamedTuple):
    """What stays the same through a pass, besides the layout."""

    payoffs: Floats  # (pairs,)
    vector: Floats  # The next step's values, laid out as `steps.py` says.
    tie: float  # A later action must win by this share of the terms' size.
    ceiling: float  # Values beyond it do not count towards the size.
    maximises: bool  # If so, the policy's table is written and not read.


class _Tables(NamedTuple):
    """Rows for the steps from `first_step` on. A table with one row has it serve every step."""

    first_step: int
    values: Floats
    next_values: Floats  # The table that each step reads: usually `values` itself.
    sizes: Floats


class _Part(NamedTuple):
    """Ranges of steps and of states. Over several steps, it has all the states."""

    first_step: int
    end_step: int
    first_state: int
    end_state: int


class RowPass:
    """A pass that is under way, one row of the matrix at a time. It takes any model and policy."""

    def __init__(self, model: Model, policy: Policy | None, threads: int = 1) -> None:
        objective = model.objective
        self._model = model
        self._policy = policy
        self._layout = StepLayout.of(model)
        self._work = _Work(
            payoffs=model.payoffs if objective.sign > 0 else 0.0 - model.payoffs,
            vector=np.zeros(self._layout.states_begin + model.ended + 1),
            tie=rounding(1.0, backup_terms(model, policy)),
            ceiling=largest_value(objective),
            maximises=policy is None,
        )
        self._step = 0
        # Threads share a step's states, which are all of them unless the step is a variable.
        self._entries = len(model.stages[0].columns)
        self._threads = 1 if model.states.clocked else worthwhile(threads, self._entries)

    def start(self, step: int, values: Floats, on_ending: float) -> None:
        """`values` are those of the states at `step`."""
        self._work.vector[self._layout.states_begin : -1] = values
        self._work.vector[-1] = on_ending
        self._step = step

    @property
    def values(self) -> Floats:
        """At the step that the pass has come to."""
        return self._work.vector[self._layout.states_begin : -1].copy()

    def advance(self, step: int) -> float:
        """Go back to `step`. Returns the largest term on the way."""
        count = self._model.ended
        sizes = np.zeros(1)
        self.record(step, np.empty((1, count)), np.empty((1, count), np.int32), sizes)
        return float(sizes[0])

    def record(
        self,
        step: int,
        values: Floats,
        pairs: Integers,
        sizes: Floats,
        next_values: Floats | None = None,
    ) -> None:
        """Go back to `step`, and fill in tables whose first row is for that step."""
        if self._policy is None:
            policy = PolicyTables.deterministic(pairs)
        else:
            policy = PolicyTables.of(self._policy, step, self._step)
        tables = _Tables(step, values, values if next_values is None else next_values, sizes)
        if self._threads == 1:
            kernel = _back_up_steps.sized(entries_per_pass(self._model))
            steps = _Part(step, self._step, 0, self._model.ended)
            kernel(self._layout, policy, self._work, tables, steps)
        else:
            for each in reversed(range(step, self._step)):
                self._share_step(each, policy, tables)
        self._step = step

    def _share_step(self, step: int, policy: PolicyTables, tables: _Tables) -> None:
        """Each thread works out all of the later stages, and its own part of the states."""
        kernel = _back_up_steps.compiled()
        layout = self._layout
        if not (self._work.vector[-2] or self._work.vector.any()):
            # As at most horizons. Every expectation is 0, so the rows may as well be empty.
            no_entries = np.zeros_like(layout.first_stage.first_entry)
            layout = layout._replace(
                first_stage=layout.first_stage._replace(first_entry=no_entries)
            )

        def run(begin: int, end: int) -> float:
            own = tables._replace(sizes=np.zeros(1))
            kernel(layout, policy, self._work, own, _Part(step, step + 1, begin, end))
            return float(own.sizes[0])

        sizes = share(run, self._model.first_pair, self._entries, self._threads)
        row = step - tables.first_step
        size_row = min(row, len(tables.sizes) - 1)
        tables.sizes[size_row] = max(tables.sizes[size_row], *sizes)
        next_values = tables.next_values[min(row, len(tables.values) - 1)]
        self._work.vector[self._layout.states_begin : -1] = next_values


def final_values(model: Model) -> tuple[Floats, float]:
    """The values at the horizon, and that of an episode that has ended."""
    objective = model.objective
    values = objective.sign * model.final_payoffs
    if not objective.must_reach_target:
        return values, 0.0
    on_ending = objective.sign * objective.value_of_miss
    values[~model.target] = on_ending
    return values, on_ending


def largest_value(objective: Objective) -> float:
    """Infinity where that can only be an overflow. Where it means a miss, the largest float."""
    return float_info.max if objective.must_reach_target else np.inf


def backward_pass(
    model: Model, policy: Policy | None = None, next_values: Floats | None = None, threads: int = 1
) -> BackwardPass:
    """The optimal values and policy, or the values of `policy`, for all steps.

    Given `next_values`, each step reads that table, which makes this one backup of all steps.
    """
    require_room_for_steps(model)
    horizon = model.objective.horizon or 0
    is_clocked = model.states.clocked
    at_horizon, on_ending = final_values(model)
    values = np.empty((1 if is_clocked else horizon + 1, model.ended))
    values[-1] = at_horizon
    pair_rows = 1 if is_clocked or policy is not None else max(horizon, 1)
    pairs = np.full((pair_rows, model.ended), -1, np.int32)
    sizes = np.zeros(horizon + 1)
    sizes[-1] = largest_magnitude(at_horizon)
    read = values if next_values is None else next_values

    rows = RowPass(model, policy, threads)
    rows.start(horizon, at_horizon, on_ending)
    for _, done in batches(model):
        step = horizon - done
        row = 0 if is_clocked else step
        rows.record(step, values[row:], pairs[row:], sizes[step:], read[row:])
    return BackwardPass(values, pairs, sizes)


@inlined
def _expectation(matrix: Matrix, row: int, vector: Floats) -> float:
    total = 0.0
    for entry in range(matrix.first_entry[row], matrix.first_entry[row + 1]):
        total += matrix.probabilities[entry] * vector[matrix.columns[entry]]
    return total


@inlined
def _future(layout: StepLayout, pair: int, vector: Floats) -> float:
    """With a discount of 0 it does not matter if the future is unknown or infinite."""
    future = layout.discount * _expectation(layout.first_stage, pair, vector)
    return future if layout.discount else 0.0


@inlined
def _best_of(layout: StepLayout, work: _Work, begin: int, end: int) -> tuple[float, float, int]:
    """The best value of these pairs, the size of its terms, and the first pair that ties for it."""
    best = chosen_q = to_beat = -np.inf
    chosen = np.int64(begin)
    is_unknown = begin == end
    for pair in range(np.uint32(begin), np.uint32(end)):
        future = _future(layout, pair, work.vector)
        q = work.payoffs[pair] + future
        q_size = abs(q) if abs(q) > abs(future) else abs(future)

        # Which pair wins is too random to predict, so these lines have no branch.
        is_unknown |= q != q
        best = q if q > best else best
        chosen += (q > to_beat) * (np.int64(pair) - chosen)
        chosen_q = raised_if_greater(q, to_beat, chosen_q, q)
        to_beat = raised_if_greater(q, to_beat, to_beat, q + work.tie * q_size)
    if is_unknown:
        return np.nan, 0.0, -1
    size = max(abs(chosen_q), abs(chosen_q - work.payoffs[np.uint32(chosen)]))
    return best, size, chosen  # type: ignore[return-value]


@inlined
def _mean_of(layout: StepLayout, work: _Work, weights: Floats, state: int) -> tuple[float, float]:
    """A state's value under a randomised rule, and the size of its terms."""
    value = 0.0
    size = 0.0
    acts = False
    for pair in range(layout.first_pair[state], layout.first_pair[state + 1]):
        if weights[pair] != 0:
            future = _future(layout, pair, work.vector)
            value += weights[pair] * (work.payoffs[pair] + future)
            size += weights[pair] * (abs(work.payoffs[pair]) + abs(future))
            acts = True
    return value if acts else np.nan, size


@Kernel
def _back_up_steps(
    layout: StepLayout, policy: PolicyTables, work: _Work, tables: _Tables, part: _Part
) -> None:
    vector = work.vector
    for step in range(part.end_step - 1, part.first_step - 1, -1):
        group = min(step, len(layout.first_state) - 2)
        row = step - tables.first_step
        policy_row = min(row, len(policy.pairs) + len(policy.weights) - 1)
        values = tables.values[min(row, len(tables.values) - 1)]
        next_values = tables.next_values[min(row, len(tables.values) - 1)]
        for place in range(layout.first_later[group], layout.first_later[group + 1]):
            later = layout.later_order[place]
            vector[later] = _expectation(layout.later_stages, later, vector)

        size_row = min(row, len(tables.sizes) - 1)
        largest = tables.sizes[size_row]
        low = np.uint32(max(layout.first_state[group], part.first_state))
        high = np.uint32(min(layout.first_state[group + 1], part.end_state))
        for state in range(low, high):
            if layout.stopped[state]:
                values[state] = vector[layout.states_begin + state]
                continue
            if len(policy.weights):
                value, size = _mean_of(layout, work, policy.weights[policy_row], state)
            elif work.maximises:
                first, last = layout.first_pair[state], layout.first_pair[state + 1]
                value, size, policy.pairs[policy_row, state] = _best_of(layout, work, first, last)
            else:
                pair = policy.pairs[policy_row, state]
                value, size, _ = _best_of(layout, work, pair, pair + (pair >= 0))
            values[state] = value
            size = abs(value) if abs(value) > size else size
            largest = size if largest < size <= work.ceiling else largest
        tables.sizes[size_row] = largest
        if part.end_state - part.first_state == len(values):  # Or other threads still read it.
            for state in range(low, high):
                vector[layout.states_begin + state] = next_values[state]
