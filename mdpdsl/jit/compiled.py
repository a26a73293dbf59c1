"""A kernel's machine code: one version for each kind of arguments, kept in the user's cache.

Importing Numba takes several times as long as loading LLVM and the code, so only compiling does it.
"""

import ctypes
import json
import os
import struct
import threading
import zlib
from collections.abc import Callable, Hashable, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mdpdsl.jit.arguments import c_type, describe, flatten
from mdpdsl.jit.fingerprint import fingerprint
from mdpdsl.jit.marks import KernelError
from mdpdsl.system import progress
from mdpdsl.system.cache import cached_in, private_folder

_lock = threading.Lock()


class CompiledKernel:
    """Calling it runs the version for the arguments, which is first loaded or compiled."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._name = f"{function.__name__}_{fingerprint(function, _compiler_version())}"
        self._versions: dict[tuple[Hashable, ...], _Version] = {}

    @cached_property
    def is_cached(self) -> bool:
        """Whether some version is."""
        folder = _folder()
        return folder is not None and any(folder.glob(f"{self._name}.*"))

    def __call__(self, *arguments: Any) -> Any:
        flat: list[Any] = []
        kinds: list[Hashable] = []
        flatten(arguments, flat, kinds)
        key = tuple(kinds)
        if key not in self._versions:
            with _lock:
                if key not in self._versions:
                    self._versions[key] = self._load(arguments, flat, key)
        return self._versions[key].call(flat)

    def _load(
        self, arguments: Sequence[Any], flat: Sequence[Any], kinds: Sequence[Hashable]
    ) -> "_Version":
        from mdpdsl.jit.host import load_object, processor

        recipe = repr((self._name, describe(kinds), processor()))
        entry = f"{self._name}_{zlib.crc32(recipe.encode()):08x}"
        stored = cached_in(_folder(), self._name, recipe, lambda: self._compile(arguments, entry))
        heading, _, code = stored.partition(b"\n")
        facts = json.loads(heading)
        if facts["needs_numba"]:
            from mdpdsl.jit.compiling.object_code import load_numba_functions

            load_numba_functions()
        function_type = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, *map(c_type, flat))
        function = function_type(load_object(code, entry))
        return _Version(function, facts["result_format"], facts["returns_tuple"])

    def _compile(self, arguments: Sequence[Any], entry: str) -> bytes:
        """A line of JSON that says how to call the code, and then the code."""
        if _folder():
            progress.announce("compiling inner loops; this happens once after installing")
        else:
            progress.announce(
                "compiling inner loops; to keep them, set NUMBA_CACHE_DIR to a folder"
            )
        from mdpdsl.jit.compiling.object_code import compile_kernel

        code, facts = compile_kernel(self._function, arguments, entry)
        return json.dumps(facts).encode() + b"\n" + code


class _Version:
    """Machine code for one kind of arguments."""

    def __init__(self, function: Any, result_format: str, returns_tuple: bool) -> None:
        self._function = function
        self._results = struct.Struct(result_format)
        self._new_results = ctypes.c_char * self._results.size
        self._returns_tuple = returns_tuple

    def call(self, flat: Sequence[Any]) -> Any:
        results = self._new_results()
        if self._function(results, *flat):
            raise KernelError
        numbers = self._results.unpack(results)
        return numbers if self._returns_tuple else next(iter(numbers), None)


@cache
def _folder() -> Path | None:
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    return private_folder("kernels", chosen and str(Path(chosen).absolute()))


@cache
def _compiler_version() -> dict[str, object]:
    """What the code depends on besides the kernel. Numba is no part of that, once it is made."""
    here = Path(__file__).parent
    files = [here / "arguments.py", *sorted(here.glob("compiling/*.py"))]
    return {
        "source": [zlib.crc32(file.read_bytes()) for file in files],
        "layout": (np.__version__.split(".")[0], object.__basicsize__),
    }
