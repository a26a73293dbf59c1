"""Copy rows of users' matrices into a stage, checking them on the way."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpdsl.diagnostics import DataError, Limits
from mdpdsl.jit.kernel import Kernel
from mdpdsl.model.arrays import Flags, Floats, Integers, offsets
from mdpdsl.model.transitions.stage import Stage
from mdpdsl.model.variables import SUM_TOLERANCE
from mdpdsl.system.threads import in_blocks, share_evenly


class Block(NamedTuple):
    """Row `rows[i]` of a dense or sparse matrix belongs to the pair `pairs[i]`."""

    matrix: Any
    rows: Integers
    pairs: Integers


class CompressedRows(NamedTuple):
    """The three arrays of a CSR matrix."""

    first_entry: Integers
    columns: Integers
    values: Floats


def is_sparse(matrix: Any) -> bool:
    """Without importing SciPy."""
    return hasattr(matrix, "tocsr")


def numeric(name: str, values: Any) -> NDArray[Any]:
    """`values` as an array of real numbers, not copied if it is one."""
    try:
        array = np.asarray(values.toarray() if is_sparse(values) else values)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError):
        raise DataError.of("bad-data", f"{name} is not a rectangular array of numbers") from None
    if array.dtype.kind not in "biuf":
        raise DataError.of("bad-data", f"{name} must hold real numbers, not {array.dtype}")
    return array


def sum_tolerance(dtype: np.dtype[Any]) -> float:
    """How far from 1 a sum may be: 32-bit probabilities are only as exact as they can be."""
    rounding = 8 * float(np.finfo(dtype).eps) if dtype.kind == "f" else 0.0
    return max(SUM_TOLERANCE, rounding)


def gather_stage(
    blocks: Sequence[Block], pair_count: int, describe: Callable[[int], str], limits: Limits
) -> Stage:
    """A stage that shares no memory with the blocks. `describe` names a pair in errors."""
    sources = [compress(block.matrix) for block in blocks]
    first_entry = _first_entries(blocks, sources, pair_count, limits)
    entries = int(first_entry[-1])
    state_count = blocks[0].matrix.shape[1]
    target = CompressedRows(first_entry, np.empty(entries, np.int32), np.empty(entries))
    is_sound = np.empty(pair_count, np.bool_)
    tolerance = max(sum_tolerance(block.matrix.dtype) for block in blocks)
    copy_rows = _copy_rows.sized(2 * entries)

    def copy_part(block: Block, source: CompressedRows, begin: int, end: int) -> int:
        last_end = np.zeros(state_count, np.int32)
        rows, pairs = block.rows[begin:end], block.pairs[begin:end]
        return copy_rows(source, rows, pairs, target, tolerance, is_sound, last_end)

    zeros = 0
    for block, source in zip(blocks, sources, strict=True):
        copy = partial(copy_part, block, source)
        zeros += sum(share_evenly(copy, len(block.rows), len(source.columns)))

    if not is_sound.all():
        pair = int(is_sound.argmin())
        raise _row_error(blocks, pair, describe(pair), int(np.count_nonzero(~is_sound)))
    stage = Stage(*target, state_count + 1)
    if not zeros:
        return stage
    matrix = stage.to_scipy()
    matrix.eliminate_zeros()
    return Stage.from_scipy(matrix)


def _first_entries(
    blocks: Sequence[Block], sources: Sequence[CompressedRows], pair_count: int, limits: Limits
) -> Integers:
    """Where each pair's row will start, and the total."""
    require_room = partial(limits.require, "max_transitions")
    rows, given = blocks[0].rows, sources[0].first_entry
    if rows is blocks[0].pairs and len(rows) == pair_count == len(given) - 1:
        require_room(int(given[-1] - given[0]), "P has {count} entries")
        return np.subtract(given, int(given[0])).astype(np.int32, copy=False)
    lengths = np.zeros(pair_count, np.result_type(*(each.first_entry for each in sources)))

    def measure(block: Block, first_entry: Integers, part: slice) -> None:
        rows = block.rows[part].astype(np.intp)
        lengths[block.pairs[part]] = first_entry[1:][rows] - first_entry[rows]

    for block, source in zip(blocks, sources, strict=True):
        in_blocks(partial(measure, block, source.first_entry), len(block.rows))
    require_room(int(lengths.sum(dtype=np.int64)), "P has {count} entries")
    return offsets(lengths)


def compress(matrix: Any) -> CompressedRows:
    """A dense or sparse matrix in CSR form. The arrays of a CSR matrix are not copied."""
    if not is_sparse(matrix):
        filled = matrix != 0
        first_entry = np.append(0, np.cumsum(np.count_nonzero(filled, axis=1)))
        columns = np.broadcast_to(np.arange(matrix.shape[1]), matrix.shape)[filled]
        return CompressedRows(first_entry, columns, matrix[filled].astype(np.float64, copy=False))
    matrix = matrix.tocsr()
    first_entry = matrix.indptr
    stored = min(len(matrix.indices), len(matrix.data))
    if first_entry[0] < 0 or first_entry[-1] > stored or (first_entry[1:] < first_entry[:-1]).any():
        raise DataError.of("bad-data", "P is a damaged sparse matrix: its rows overlap")
    values = numeric("P", matrix.data).astype(np.float64, copy=False)
    return CompressedRows(first_entry, matrix.indices, values)


def _row_error(blocks: Sequence[Block], pair: int, pair_name: str, faulty_rows: int) -> DataError:
    """Say why a pair's row is no distribution."""
    block = next(block for block in blocks if pair in block.pairs)
    source = compress(block.matrix)
    row = block.rows[block.pairs == pair][0]
    entries = slice(source.first_entry[row], source.first_entry[row + 1])
    columns = source.columns[entries]
    values = source.values[entries]
    notes = [f"{faulty_rows:,} rows of P are at fault"] if faulty_rows > 1 else []
    if ((columns < 0) | (columns >= block.matrix.shape[1])).any():
        return DataError.of("bad-data", f"an outcome of {pair_name} is outside the columns of P")
    is_probability = (values >= 0) & np.isfinite(values)
    if not is_probability.all():
        entry = is_probability.argmin()
        outcome = f"state {columns[entry]} with probability {values[entry]:.12g}"
        return DataError.of("bad-probability", f"{pair_name} leads to {outcome}", notes=notes)
    hint = "divide each row by its sum; rows are the states left, and columns the states reached"
    if not values.any():
        hint = "mark an unavailable action with a reward of -inf, or list the state in `terminal=`"
    message = f"the outcomes of {pair_name} sum to {values.sum():.12g}, not 1"
    return DataError.of("sum-not-one", message, hint=hint, notes=notes)


@Kernel
def _copy_rows(
    source: CompressedRows,
    rows: Integers,
    pairs: Integers,
    target: CompressedRows,
    tolerance: float,
    is_sound: Flags,
    last_end: Integers,
) -> int:
    """Copy each of `rows` to its pair's row of `target`, scaled to sum to 1.

    A repeated column is added to its first entry, and leaves a zero. Returns how many zeros there
    are. A pair is sound if its row sums to 1, with no negative entry or column out of range.
    `last_end` is scratch, at first 0: the place in `target` after each column's last entry.
    """
    first_entry, columns, values = source
    new_first_entry, new_columns, new_values = target
    zeros = 0
    for item in range(len(rows)):
        # Unsigned indices spare the compiled loop a test for negative ones.
        begin = np.uintp(first_entry[rows[item]])
        end = np.uintp(first_entry[rows[item] + 1])
        new_begin = np.uintp(new_first_entry[pairs[item]])
        total = 0.0
        last_column = -1
        is_clean = True  # Positive values, in ascending columns.
        for entry in range(begin, end):
            total += values[entry]
            is_clean &= (values[entry] > 0) & (columns[entry] > last_column)
            last_column = columns[entry]
            new_columns[np.uintp(entry) - begin + new_begin] = last_column
        scale = np.divide(1.0, total)
        for entry in range(begin, end):
            new_values[np.uintp(entry) - begin + new_begin] = values[entry] * scale
        if not (is_clean and last_column < len(last_end)):
            for entry in range(begin, end):
                column = columns[entry]
                place = np.intp(np.uintp(entry) - begin + new_begin)
                if values[entry] < 0 or column < 0 or column >= len(last_end):
                    total = np.nan
                elif values[entry] == 0:
                    zeros += 1
                elif np.intp(new_begin) < last_end[column] <= place:
                    new_values[last_end[column] - 1] += new_values[place]
                    new_values[place] = 0.0
                    zeros += 1
                else:
                    last_end[column] = place + 1
        is_sound[pairs[item]] = abs(total - 1) <= tolerance
    return zeros
