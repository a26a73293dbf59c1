"""The Bellman operator of one policy, v <- r + discount * P v, applied over and over.

It works on the *correction* d to the values u for which the policy was greedy:

    d <- (Tu - u) + discount * P d

A few digits of that are enough, since the next full backup finds what is missing (iterative
refinement). So it is held in 32-bit floats, and so is a compact copy of the policy's rows. In that
copy the rows of `LANES` consecutive nodes, a *slice*, are padded to one length and interleaved, to
suit vector registers. A row that is far longer than the others in its slice has a separate *tail*.
"""

from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpdsl.jit.kernel import Kernel, inlined
from mdpdsl.jit.lanes import LANES, add_product, broadcast, gather, load, raise_to, store, subtract
from mdpdsl.jit.lockstep import Claims, all_finish, claim, finish, in_lockstep, no_claims
from mdpdsl.model.arrays import Floats, Integers
from mdpdsl.solvers.bellman import Backup, usual_change
from mdpdsl.solvers.certificates.span import change_range
from mdpdsl.solvers.graph.transition_graph import Unsigned
from mdpdsl.solvers.problem import Discounting, Problem, ProblemArrays
from mdpdsl.system.threads import in_blocks, share, worthwhile

Singles = NDArray[np.float32]

_SWEEPS_PER_WAKING = 4  # About how many share the cost of waking a thread.
_MOST_PADDING = 2  # Cells for each entry. With fewer, more entries are added one by one, in tails.
_NOISE = 1e-5  # A span that stops falling below this share of the first is taken to be rounding.


class _PolicyRows(NamedTuple):
    """Each node has room for its longest row, so a change of policy copies only the new ones.

    A node's *place* is its number plus `offset`, which makes the first stage end with a slice.
    """

    offset: int
    pairs: Integers  # (nodes,): the pair whose row is held, or -1
    lengths: Integers  # (nodes,): of that row
    first_cell: Integers  # (slices + 1,)
    end_cell: Integers  # (slices,): where the longest row that is held ends, less any tail
    first_tail_cell: Integers  # (places + 1,): after all the slices. Empty if there are no tails.
    columns: Unsigned  # (cells,): nodes
    weights: Singles  # (cells,): discounted probabilities, and 0 as padding
    residuals: Singles  # (places,): Tu - u. NaN where there is no value, to keep it out of spans.
    constants: Singles  # (places,): those plus the tails' sums. With no tails, the same array.


class _Plan(NamedTuple):
    """What the threads share during a run of sweeps."""

    cuts: Integers  # (stages, threads + 1)
    claims: Claims  # (sweeps * stages, threads)
    extremes: Singles  # (sweeps, threads, 2 * LANES)
    spans: Floats  # (sweeps,)
    enough: float


class PolicyBackup:
    """Applies the operator of the policy that it was last started with."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        offset = -problem.stage_ends[0] % LANES
        longest = np.pad(problem.longest_rows, (offset, -(offset + problem.node_count) % LANES))
        first_cell, first_tail_cell = _lay_out(longest)
        cells = int(first_tail_cell[-1] if len(first_tail_cell) else first_cell[-1])
        residuals = np.zeros(len(longest), np.float32)
        residuals[:offset] = np.nan
        residuals[offset + problem.ended] = 0.0 if problem.can_terminate else np.nan
        self._rows = _PolicyRows(
            offset=offset,
            pairs=np.full(problem.node_count, -1, np.int32),
            lengths=np.zeros(problem.node_count, np.int32),
            first_cell=first_cell,
            end_cell=first_cell[:-1].copy(),
            first_tail_cell=first_tail_cell,
            columns=np.zeros(cells, np.uint32),
            weights=np.zeros(cells, np.float32),
            residuals=residuals,
            constants=np.empty_like(residuals) if len(first_tail_cell) else residuals,
        )
        self._states = slice(offset, offset + problem.ended)
        self._work = cells + problem.node_count
        self._cuts = _cuts(problem, self._rows)
        self._vectors = list(np.zeros((2, len(longest)), np.float32))  # The current one first.

        # The correction is `_level + _unit * corrections`, which keeps the last of those near 1.
        self._start_values = problem.terminal_values
        self._unit = 1.0
        self._level = self._usual_change = 0.0

    @property
    def corrections(self) -> Singles:
        """(states,): those of the last sweep, up to a shift and a scale. They may be changed."""
        corrections: Singles = self._vectors[0][self._states]
        return corrections

    def start(self, values: Floats, step: Backup) -> float:
        """Go on from `step`, the backup of `values`. Returns the share of pairs that are new."""
        problem = self._problem
        least, greatest = change_range(problem, step)
        self._start_values = values
        self._unit = greatest - least or 1.0
        self._level = self._usual_change = usual_change(problem, values, step)
        residuals = self._rows.residuals[self._states]
        backed_up, before = step.values[: problem.ended], values[: problem.ended]

        def set_residuals(block: slice) -> None:
            changes = backed_up[block] - before[block]
            changes -= self._usual_change
            np.multiply(changes, 1 / self._unit, out=residuals[block], casting="same_kind")

        in_blocks(set_residuals, problem.ended)
        self._vectors[0][:] = self._rows.residuals

        kernel = _copy_changed_rows.sized(self._work)
        run = partial(kernel, problem.arrays, problem.discounting, step.pairs, self._rows)
        changed = share(run, self._rows.first_cell, self._work, problem.threads)
        return sum(changed) / problem.node_count

    def apply(self, sweeps: int, enough: float = -np.inf) -> list[float]:
        """Sweep so many times. Returns the span of the changes in each sweep.

        Given a span that is small `enough`, it stops there, or where rounding stops the fall.
        """
        stage_count, threads = self._cuts[:, 1:].shape
        plan = _Plan(
            cuts=self._cuts,
            claims=no_claims(sweeps * stage_count, threads),
            extremes=np.empty((sweeps, threads, 2 * LANES), np.float32),
            spans=np.empty(sweeps),
            enough=enough / self._unit,
        )
        kernel = _sweep.compiled() if threads > 1 else _sweep.sized(sweeps * self._work)
        current, spare = self._vectors
        count = max(in_lockstep(partial(kernel, self._rows, plan, current, spare), threads))
        if count % 2:
            self._vectors.reverse()
        for _ in range(count):
            self._level = self._usual_change + self._problem.discount * self._level
        spans: list[float] = (self._unit * plan.spans[:count]).tolist()
        return spans

    def values(self) -> Floats:
        """The corrected values, as a new array. Those of later stages are not up to date."""
        values = np.empty(self._problem.node_count)
        states = slice(self._problem.ended)
        values[states.stop :] = self._start_values[states.stop :]

        def correct(block: slice) -> None:
            result = values[states][block]
            np.multiply(self.corrections[block], self._unit, out=result, dtype=np.float64)
            result += self._level
            result += self._start_values[states][block]

        in_blocks(correct, states.stop)
        return values


def _lay_out(longest: Integers) -> tuple[Integers, Integers]:
    """`first_cell` and `first_tail_cell`, given the longest row at each place."""
    lanes = longest.reshape(-1, LANES).T
    widths = reduce(np.maximum, lanes)
    has_tails = LANES * int(widths.sum()) > _MOST_PADDING * int(longest.sum())
    if has_tails:
        widths = np.minimum(widths, _MOST_PADDING * reduce(np.add, lanes) // LANES)
    first_cell = np.append(0, np.cumsum(widths, dtype=np.int64) * LANES)
    if not has_tails:
        return first_cell, first_cell[:0]
    tails = np.maximum(longest - widths.repeat(LANES), 0)
    return first_cell, np.cumsum(np.append(first_cell[-1], tails))


def _cuts(problem: Problem, rows: _PolicyRows) -> Integers:
    """For each stage, in the order of a backup, the slices at which the threads' parts start.

    A slice that two later stages share is computed with each, and is right the second time.
    """
    work = rows.first_cell + LANES * np.arange(len(rows.first_cell))
    if len(rows.first_tail_cell):
        work += rows.first_tail_cell[::LANES] - rows.first_tail_cell[0]
    threads = worthwhile(problem.threads, _SWEEPS_PER_WAKING * int(work[-1]))
    cuts = []
    for begin, end in [*problem.later_stages, (0, problem.stage_ends[0])]:
        low = work[(begin + rows.offset) // LANES]
        high = work[(end + rows.offset + LANES - 1) // LANES]
        cuts.append(work.searchsorted(low + (high - low) * np.arange(threads + 1) // threads))
    return np.array(cuts)


@Kernel
def _copy_changed_rows(
    problem: ProblemArrays,
    discounting: Discounting,
    pairs: Integers,
    rows: _PolicyRows,
    begin: int,
    end: int,
) -> int:
    """Copy the rows of the nodes in these slices whose pair has changed. Returns how many."""
    changed = 0
    for part in range(begin, end):
        first_node = part * LANES - rows.offset
        first_cell = rows.first_cell[part]
        longest = 0
        for node in range(
            np.uint32(max(first_node, 0)), np.uint32(min(first_node + LANES, len(pairs)))
        ):
            if pairs[node] != rows.pairs[node] and pairs[node] >= 0:
                discount = discounting.discount if node < discounting.end else 1.0
                _copy_row(problem, np.uint32(pairs[node]), discount, rows, node)
                changed += 1
            longest = max(longest, int(rows.lengths[node]))
        rows.end_cell[part] = min(first_cell + longest * LANES, rows.first_cell[part + 1])
    return changed


@inlined
def _copy_row(
    problem: ProblemArrays, pair: Any, discount: float, rows: _PolicyRows, node: Any
) -> None:
    """Write the pair's row over the node's last one, and clear what is left of that."""
    place = np.uint32(node + rows.offset)
    part = np.uint32(place // LANES)
    cell = np.uint64(rows.first_cell[part] + place % LANES)
    end_of_slice = np.uint64(rows.first_cell[part + 1])
    stride = np.uint64(LANES)
    entry = problem.first_entry[pair]
    end = problem.first_entry[np.uint32(pair + 1)]
    length = np.int32(end - entry)
    for _ in range(max(length, rows.lengths[node])):
        if cell >= end_of_slice and stride > 1:
            cell = np.uint64(rows.first_tail_cell[place])
            stride = np.uint64(1)
        if entry < end:
            rows.columns[cell] = problem.columns[entry]
            rows.weights[cell] = discount * problem.probabilities[entry]
        else:
            rows.weights[cell] = 0.0
        entry = np.uint32(entry + 1)
        cell += stride
    rows.pairs[node] = pair
    rows.lengths[node] = length


@Kernel
def _sweep(rows: _PolicyRows, plan: _Plan, current: Singles, spare: Singles, thread: int) -> int:
    """Do one thread's share of the planned sweeps, and any part that no other has claimed.

    Returns how many sweeps there were, or 0 if this thread left before the end.
    """
    stage_count = len(plan.cuts)
    threads = plan.claims.shape[1]
    for sweep in range(len(plan.spans)):
        for stage in range(stage_count):
            claims = plan.claims[sweep * stage_count + stage]
            result = spare if stage == stage_count - 1 else current
            for turn in range(threads):
                part = (thread + turn) % threads
                if claim(claims, part):
                    begin, end = plan.cuts[stage, part], plan.cuts[stage, part + 1]
                    if len(rows.first_tail_cell):
                        _add_tails(rows, begin, end, current)
                    _back_up_slices(rows, begin, end, current, result, plan.extremes[sweep, part])
                    finish(claims, part)
            if not all_finish(claims, len(rows.columns) // threads):
                return 0
        current, spare = spare, current

        span = plan.spans[sweep] = _span(plan.extremes[sweep])
        is_rounding = sweep > 0 and plan.spans[sweep - 1] <= span < _NOISE
        if span <= plan.enough or (is_rounding and plan.enough > 0):
            return sweep + 1
    return len(plan.spans)


@inlined
def _back_up_slices(
    rows: _PolicyRows, begin: int, end: int, current: Singles, result: Singles, extremes: Singles
) -> None:
    """Fill in `result`, and `extremes` with the greatest rise and then fall in each lane."""
    of_node = current[rows.offset :]
    rises = falls = broadcast(np.float32(-np.inf))
    for part in range(np.uint32(begin), np.uint32(end)):
        total = load(rows.constants, part * LANES)
        cell = rows.first_cell[part]
        while cell < rows.end_cell[part]:
            successors = gather(of_node, rows.columns, cell)
            total = add_product(total, load(rows.weights, cell), successors)
            cell += LANES
        before = load(current, part * LANES)
        store(result, part * LANES, total)
        rises = raise_to(rises, subtract(total, before))
        falls = raise_to(falls, subtract(before, total))
    store(extremes, 0, rises)
    store(extremes, LANES, falls)


@inlined
def _add_tails(rows: _PolicyRows, begin: int, end: int, current: Singles) -> None:
    """Fill in `rows.constants` for these slices."""
    of_node = current[rows.offset :]
    for place in range(np.uint32(begin * LANES), np.uint32(end * LANES)):
        total = rows.residuals[place]
        cell = np.uint64(rows.first_tail_cell[place])
        while cell < np.uint64(rows.first_tail_cell[place + 1]):
            total += rows.weights[cell] * of_node[rows.columns[cell]]
            cell += np.uint64(1)
        rows.constants[place] = total


@inlined
def _span(extremes: Singles) -> float:
    """The greatest change of a sweep less the least, from a row of extremes for each part."""
    rise = fall = -np.inf
    for part in range(len(extremes)):
        for lane in range(LANES):
            rise = max(rise, float(extremes[part, lane]))
            fall = max(fall, float(extremes[part, LANES + lane]))
    return rise + fall
