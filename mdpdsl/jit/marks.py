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
