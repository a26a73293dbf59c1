"""Arithmetic on `LANES` floats at once, which compiled kernels do in vector registers.

Each function's body says what it means, and is what an uncompiled kernel runs. Each lane is rounded
exactly as the same operation on one float would be. `compiling/vectors.py` has the instructions.
The floats have 64 bits or 32, and all those in one operation have the same number.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[Any]

LANES = 8  # LLVM splits them over as many registers as the processor needs.


def broadcast(number: float | np.float32) -> Floats:
    return np.full(LANES, number)


def load(array: Floats, start: int) -> Floats:
    return array[start : start + LANES].copy()


def store(array: Floats, start: int, lanes: Floats) -> None:
    array[start : start + LANES] = lanes


def gather(array: Floats, places: Any, start: int) -> Floats:
    """`places` holds unsigned integers."""
    gathered: Floats = array[places[start : start + LANES]]
    return gathered


def add_product(total: Floats, left: Floats, right: Floats) -> Floats:
    result: Floats = total + left * right
    return result


def subtract(left: Floats, right: Floats) -> Floats:
    difference: Floats = left - right
    return difference


def raise_to(numbers: Floats, lanes: Floats) -> Floats:
    """`numbers`, raised to each lane that is greater, which a NaN is not."""
    return np.where(lanes > numbers, lanes, numbers)


def maximum(left: Floats, right: Floats) -> Floats:
    """NaN if either is."""
    return np.maximum(left, right)


def widen(sizes: Floats, lanes: Floats, ceiling: Floats) -> Floats:
    """`sizes`, raised to the magnitude of each lane that is no more than the `ceiling`."""
    return np.where(np.abs(lanes) <= ceiling, np.maximum(sizes, np.abs(lanes)), sizes)
