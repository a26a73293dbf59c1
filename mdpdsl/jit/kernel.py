"""Inner loops written once: plain Python on small inputs, and machine code on large ones.

Loading even cached machine code takes longer than solving a small model, so nothing does that
until a loop is worth it.
"""

from collections.abc import Callable
from functools import cached_property
from time import thread_time
from typing import TYPE_CHECKING, Generic, ParamSpec, TypeVar, cast

import numpy as np

from mdpdsl.jit.marks import KernelError, call_native, inlined, prefetch

if TYPE_CHECKING:
    from mdpdsl.jit.compiled import CompiledKernel

__all__ = ["Kernel", "KernelError", "call_native", "expect_many_calls", "inlined", "prefetch"]

P = ParamSpec("P")
R = TypeVar("R")

# How long a kernel may run as Python before it changes to machine code. With less, small models
# wait for loading or compiling. With more, mid-size ones run in Python.
_SECONDS_BEFORE_COMPILING = 0.3  # That takes seconds, but only once.
_SECONDS_BEFORE_LOADING = 0.03  # For a kernel that is in the cache: LLVM must be loaded too.
_SECONDS_AFTER_THE_FIRST = 0.002  # Once another kernel has changed.
_SECONDS_PER_ITEM = 1e-6  # One pass of a typical inner loop, uncompiled.


def expect_many_calls(seconds: float) -> None:
    """Prefer machine code if `seconds` of uncompiled work lie ahead, and not after wasting some."""
    if seconds > 4 * _SECONDS_BEFORE_COMPILING:
        Kernel.is_job_large = True


class Kernel(Generic[P, R]):
    """A loop over arrays and numbers. Compiled, it releases the GIL, so threads can share work."""

    is_job_large = False  # Whether this process has had work that is worth machine code.

    def __init__(self, function: Callable[P, R]) -> None:
        self._function = function
        self._is_compiled = False
        self._seconds_uncompiled = 0.0

    def sized(self, items: float) -> Callable[P, R]:
        """The faster form for about `items` passes of the inner loop. Both give the same result.

        A kernel runs as Python until that has taken, in all, as long as loading it would.
        """
        in_python = self._seconds_uncompiled + items * _SECONDS_PER_ITEM
        if self._is_compiled or self._is_worth_machine_code(in_python):
            return self.compiled()
        return self.uncompiled

    def uncompiled(self, *arguments: P.args, **keywords: P.kwargs) -> R:
        """Run as plain Python. As in machine code, overflow and division by 0 pass silently."""
        began = thread_time()  # Not the clock: a busy machine would also load code more slowly.
        with np.errstate(all="ignore"):
            result = self._function(*arguments, **keywords)
        self._seconds_uncompiled += thread_time() - began
        return result

    def compiled(self) -> Callable[P, R]:
        """The compiled form, whatever the size of the input. It takes no keywords."""
        self._is_compiled = Kernel.is_job_large = True
        return cast("Callable[P, R]", self._machine_code)

    def _is_worth_machine_code(self, in_python: float) -> bool:
        if Kernel.is_job_large:
            return in_python > _SECONDS_AFTER_THE_FIRST
        if in_python > _SECONDS_BEFORE_LOADING and self._machine_code.is_cached:
            return True
        return in_python > _SECONDS_BEFORE_COMPILING

    @cached_property
    def _machine_code(self) -> "CompiledKernel":
        from mdpdsl.jit.compiled import CompiledKernel

        return CompiledKernel(self._function)
