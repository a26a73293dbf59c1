"""Plain Python that means something more in a compiled kernel."""

import ctypes
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_NATIVE_CALL = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)

unregistered: list[Callable[..., Any]] = []  # Inlined functions that Numba has not yet seen.


class KernelError(Exception):
    """How a kernel stops early. Machine code tells its caller no more than that it has raised."""


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """Let kernels call `function`, which stays an ordinary function for everyone else."""
    unregistered.append(function)
    return function


def prefetch(array: Any, index: Any) -> None:
    """In a compiled kernel, start to fetch an item of a flat array. Any index is harmless."""


def call_native(address: int, record: int, first: int, second: int) -> int:
    """Call a `NativeFunction` of a record and two integers, given its address and the record's."""
    return int(_NATIVE_CALL(address)(record, first, second))


# Compiled, these three are atomic, and a thread that reads a word with them also sees all that its
# writer had written before. A kernel that runs as Python must be the only one to use the array.


def load_shared(array: Any, index: Any) -> Any:
    return array[index]


def store_shared(array: Any, index: Any, value: Any) -> None:
    array[index] = value


def compare_and_swap(array: Any, index: Any, expected: Any, value: Any) -> bool:
    """Store the value if the word is as expected, and say whether it was."""
    is_expected = bool(array[index] == expected)
    if is_expected:
        array[index] = value
    return is_expected
