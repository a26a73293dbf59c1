"""Machine code gets the same arguments, and gives the same results, as the plain function."""

from typing import Any, NamedTuple

import numpy as np
import pytest

from mdpdsl.jit.kernel import Kernel, KernelError


class Numbers(NamedTuple):
    narrow: Any
    wide: Any
    single: Any
    flag: Any


@Kernel
def echo(plain, numbers):
    return plain[0], plain[1], plain[2], numbers.narrow, numbers.wide, numbers.single, numbers.flag


@Kernel
def weighted_sum(matrix):
    total = 0.0
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1]):
            total += (10 * row + column) * matrix[row, column]
    return total


@Kernel
def draw_into(record, generator):
    record["real"] = generator.random() + generator.standard_normal()
    record["whole"] += int(1000 * generator.random())


@Kernel
def refuse(number):
    if number:
        raise KernelError
    return 0


def test_numbers_keep_their_values():
    numbers = Numbers(np.int32(-7), np.uint64(2**64 - 1), np.float32(0.25), np.False_)
    results = echo.compiled()((-(2**63), -0.1, True), numbers)
    assert results == (-(2**63), -0.1, True, -7, 2**64 - 1, 0.25, False)
    assert [type(each) for each in results] == [int, float, bool, int, int, float, bool]


def test_each_layout_and_type_of_array_has_its_own_code():
    matrix = np.arange(24.0).reshape(4, 6)
    for each in (matrix, matrix.T, matrix[::-1, 1::2], matrix.astype(np.int32), matrix[:0]):
        assert weighted_sum.compiled()(each) == weighted_sum.uncompiled(each)


def test_a_record_and_a_generator_are_changed_in_place():
    found = []
    for form in (draw_into.uncompiled, draw_into.compiled()):
        records = np.ones(3, [("real", float), ("whole", np.int64)])
        generator = np.random.default_rng(5)
        assert form(records[1], generator) is None
        found.append((records.tolist(), generator.random()))
    assert found[0] == found[1]
    assert found[1][0][1] != (1.0, 1)


def test_an_exception_is_not_lost():
    assert refuse.compiled()(0) == 0
    with pytest.raises(KernelError):
        refuse.compiled()(1)
