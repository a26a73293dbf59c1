"""Compiling a kernel, with all that it calls, to object code that stands by itself."""

from collections.abc import Callable, Sequence
from typing import Any

import numba
from llvmlite import binding as llvm
from numba.core.registry import cpu_target
from numba.extending import register_jitable

from mdpdsl.jit.compiling.entry import result_format, write_entry
from mdpdsl.jit.compiling.inlining import InliningCompiler
from mdpdsl.jit.compiling.intrinsics import (
    compile_as_native_call,
    compile_as_prefetch,
    compile_atomics,
)
from mdpdsl.jit.compiling.vectors import compile_lanes_as_vectors
from mdpdsl.jit.host import host_machine
from mdpdsl.jit.marks import call_native, prefetch, unregistered

# Without Numba's runtime a kernel cannot allocate, copy slices or return arrays, but it counts no
# references either, which made calls between functions four times slower.
_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "forceinline": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": InliningCompiler,
}
_EFFORT = 3
_NUMBA_SYMBOLS = ("numba_", "NRT_")  # How the names of Numba's own C functions begin.


def compile_kernel(
    function: Callable[..., Any], arguments: Sequence[Any], name: str
) -> tuple[bytes, dict[str, Any]]:
    """Code for arguments like these, whose entry has this `name`, and what its caller must know."""
    compile_as_prefetch(prefetch)
    compile_as_native_call(call_native)
    compile_atomics()
    compile_lanes_as_vectors()
    while unregistered:
        register_jitable(**_OPTIONS)(unregistered.pop())
    dispatcher = numba.njit(function, no_cpython_wrapper=True, **_OPTIONS)
    signature = tuple(map(numba.typeof, arguments))
    dispatcher.compile(signature)
    compiled = dispatcher.overloads[signature]

    module = llvm.parse_assembly(str(write_entry(compiled, name)))
    module.link_in(compiled.library.whole, preserve=True)
    machine = host_machine(_EFFORT)
    _optimise(module, name, machine)
    result_type = compiled.signature.return_type
    calls = [each.name for each in module.functions if each.is_declaration]
    return machine.emit_object(module), {
        "result_format": result_format(result_type),
        "returns_tuple": isinstance(result_type, numba.types.BaseTuple),
        "needs_numba": any(each.startswith(_NUMBA_SYMBOLS) for each in calls),
    }


# CPython frees a block of its stack whenever calls return from it, and Numba's deep recursion would
# spend a sixth of its time on that. A large frame at the bottom makes one block hold all the rest.
compile_kernel.__code__ = compile_kernel.__code__.replace(co_stacksize=1 << 15)


def load_numba_functions() -> None:
    """Let code that is loaded from now on call Numba's own C functions."""
    cpu_target.target_context.refresh()


def _optimise(module: Any, entry: str, machine: Any) -> None:
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != entry:
            symbol.linkage = "internal"
    options = llvm.create_pipeline_tuning_options(_EFFORT)
    options.loop_vectorization = True
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
