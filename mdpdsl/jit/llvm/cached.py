"""Machine code that is the same for every model, and so is kept in the user's own cache."""

from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import binding as llvm

from mdpdsl.jit.host import host_machine, processor
from mdpdsl.jit.llvm.linker import NativeFunction, optimised
from mdpdsl.system.cache import cached


@cache
def native(function: Callable[..., Any]) -> NativeFunction[..., Any]:
    """A function of the subset that needs no hooks, compiled once for each user and processor."""
    return _StoredFunction(function, {})


class _StoredFunction(NativeFunction[..., Any]):
    def _compile(self, assembly: str, effort: float) -> Any:
        machine = host_machine(effort)
        recipe = repr((assembly, effort, processor(), llvm.llvm_version_info))

        def build() -> bytes:
            return bytes(machine.emit_object(optimised(assembly, machine, effort)))

        code = cached("machine-code", "function", recipe, build)
        engine = llvm.create_mcjit_compiler(optimised("", machine, 0), machine)
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        return engine
