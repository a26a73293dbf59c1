"""Find rows of a matrix that repeat, so that each is stored and multiplied once.

They are common: in an inventory, all orders that bring the stock to one level have the same row.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mdpdsl.diagnostics import Limits
from mdpdsl.formats.arrays.matrices import Block, CompressedRows, compress, gather_stage, is_sparse
from mdpdsl.jit.kernel import Kernel
from mdpdsl.model.arrays import Integers
from mdpdsl.model.transitions.stage import Stage
from mdpdsl.system.threads import share_evenly

# The extra stage costs an entry a pair, which pays only if rows are long and repeat often.
_SHORTEST_MEAN_ROW = 16
_FEWEST_MEAN_REPEATS = 8


class _Classes(NamedTuple):
    """Rows sorted into classes of equal ones."""

    of_row: Integers
    examples: Integers  # For each class, the place of its first row.


def gather_stages(
    blocks: Sequence[Block], pair_count: int, describe: Callable[[int], str], limits: Limits
) -> tuple[Stage, ...]:
    """Like `gather_stage`; where rows repeat, a first stage picks among the distinct ones."""
    matrix, rows, _ = blocks[0]
    classes = None
    if len(blocks) == 1 and is_sparse(matrix) and matrix.nnz > _SHORTEST_MEAN_ROW * matrix.shape[0]:
        classes = _find_classes(compress(matrix), rows, pair_count // _FEWEST_MEAN_REPEATS)
    if classes is None:
        return (gather_stage(blocks, pair_count, describe, limits),)
    class_of_pair, examples = classes
    count = len(examples)
    distinct = Block(matrix, rows[examples], np.arange(count, dtype=np.int32))
    one_entry_each = np.arange(pair_count + 1, dtype=np.int32)
    return (
        Stage(one_entry_each, class_of_pair, np.ones(pair_count), count),
        gather_stage([distinct], count, lambda row: describe(examples[row]), limits),
    )


def _find_classes(matrix: CompressedRows, rows: Integers, most: int) -> _Classes | None:
    """None if there are more than `most`.

    Threads classify a part of the rows each, and then their examples are classified together.
    """
    kernel = _classify.sized(len(matrix.columns))
    of_row = np.empty(len(rows), np.int32)

    def classify(some_rows: Integers, their_classes: Integers) -> Integers:
        examples = np.empty(most, np.int32)
        buckets = np.zeros(4 << most.bit_length(), np.int32)
        return examples[: kernel(matrix, some_rows, their_classes, examples, buckets)]

    def classify_part(begin: int, end: int) -> _Classes:
        return _Classes(of_row[begin:end], begin + classify(rows[begin:end], of_row[begin:end]))

    parts = share_evenly(classify_part, len(rows), len(matrix.columns))
    if not all(len(part.examples) for part in parts):
        return None
    examples = np.concatenate([part.examples for part in parts])
    class_of_example = np.empty(len(examples), np.int32)
    distinct = classify(rows[examples], class_of_example)
    if not len(distinct):
        return None
    first_example = 0
    for part in parts:
        part.of_row[:] = class_of_example[first_example:].take(part.of_row)
        first_example += len(part.examples)
    return _Classes(of_row, examples[distinct])


@Kernel
def _classify(
    matrix: CompressedRows, rows: Integers, classes: Integers, examples: Integers, buckets: Integers
) -> int:
    """Fill in `classes` and `examples`, and return how many classes there are, or 0 to give up.

    `buckets` is an open-addressed hash table of 1 + class, with 0 for an empty bucket. The hash
    reads only a row's first and middle entries, so it gives up if rows collide too often.
    """
    first_entry, columns, values = matrix
    count = 0
    collisions = 0
    for item in range(len(rows)):
        begin = np.uintp(first_entry[rows[item]])
        length = first_entry[rows[item] + 1] - first_entry[rows[item]]
        if length == 0:
            return 0
        middle = begin + np.uintp(length // 2)
        key = (values[begin] + values[middle]) * 1e6 + (columns[middle] + length / 1009) * 7919
        bucket = int(key) % len(buckets) if 0 <= key < 1e18 else 0
        while buckets[bucket]:
            known_row = rows[examples[buckets[bucket] - 1]]
            known_begin = np.uintp(first_entry[known_row])
            same = first_entry[known_row + 1] - first_entry[known_row] == length
            for offset in range(np.uintp(length if same else 0)):
                here = begin + np.uintp(offset)
                there = known_begin + np.uintp(offset)
                same &= (columns[here] == columns[there]) & (values[here] == values[there])
            if same:
                break
            collisions += 1
            bucket = (bucket + 1) % len(buckets)
        is_new = buckets[bucket] == 0
        if collisions > len(rows) or (is_new and count == len(examples)):
            return 0
        if is_new:
            examples[count] = item
            count += 1
            buckets[bucket] = count
        classes[item] = buckets[bucket] - 1
    return count
