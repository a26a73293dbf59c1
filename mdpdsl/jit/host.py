"""This machine's processor as LLVM sees it, and loading object code that was made for it."""

import math
import threading
from functools import cache
from typing import Any

from llvmlite import binding as llvm

_loading = threading.Lock()


@cache
def processor() -> tuple[str, str, str]:
    """The system, the processor's name and its features. Machine code is made for all three."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def host_machine(effort: float) -> Any:
    """`effort` is LLVM's level of optimisation, from 0 to 3."""
    triple, name, features = processor()
    level = max(math.ceil(effort), 2) if effort >= 1 else math.ceil(effort)
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu=name, features=features, opt=level, jit=True)


def load_object(code: bytes, name: str) -> int:
    """The address of a function in object code, which stays loaded. Its `name` must be unique."""
    with _loading:
        engine = _engine()
        if not engine.get_function_address(name):
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
        return int(engine.get_function_address(name))


@cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), host_machine(0))
