"""Compiling a function, with all that it calls, to machine code that Python can call.

An algorithm is written against *hooks*: functions with a signature and no body, such as a model's
step. Linking binds each hook to what it stands for, and LLVM inlines that into the algorithm.
"""

import ctypes
import math
import struct
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any, Generic, NamedTuple, ParamSpec, Protocol, TypeVar, runtime_checkable

import numpy as np
from llvmlite import binding as llvm

from mdpdsl.jit.host import host_machine
from mdpdsl.jit.llvm import operators
from mdpdsl.jit.llvm.assembly import (
    FunctionWriter,
    Kind,
    Type,
    Value,
    annotated_type,
    constant,
    pointer,
)
from mdpdsl.jit.llvm.translator import WriteCall, signature_of, translate

P = ParamSpec("P")
R = TypeVar("R")

# For each hook, one of: another function of the subset; `Generated` code; a `NativeFunction`; a
# `Called` function; or the number, array or `Record` that it always returns.
Bindings = Mapping[Any, Any]

# An effort between LLVM's levels 0 and 1: inline, fold constants and allocate registers well. Where
# the data stays in memory anyway, that makes code as fast as level 1 does, in half the time.
TIDY = 0.5
_TIDYING_PASSES = ("sroa", "simplify_cfg", "always_inliner", "instruction_combine", "simplify_cfg")

_C_TYPES: dict[Type, Any] = {
    Kind.NONE: None,
    Kind.INT: ctypes.c_int64,
    Kind.UNSIGNED: ctypes.c_uint64,
    Kind.FLOAT: ctypes.c_double,
}
_DTYPES: dict[Type, Any] = {Kind.INTS: np.int64, Kind.FLOATS: np.float64}


@runtime_checkable
class Generated(Protocol):
    """A function whose instructions come from elsewhere than Python source."""

    def write(self, write_call: WriteCall) -> FunctionWriter: ...


class Called(NamedTuple):
    """A binding for a function that is used so often that inlining it would slow the compiler."""

    function: Callable[..., Any]


class Record:
    """A named tuple as generated code reads it: a word for each number, or each array's address."""

    def __init__(self, fields: Any) -> None:
        self._parts = _with_records(fields)  # Keeps the arrays alive.
        kinds = map(annotated_type, type(fields).__annotations__.values())
        self.words = np.array(list(map(_as_word, self._parts, kinds)), np.int64)


class NativeFunction(Generic[P, R]):
    """Machine code with the signature of `function`. Calls release the GIL."""

    def __init__(self, function: Callable[P, R], bindings: Bindings, *, effort: float = 2) -> None:
        """`effort` is LLVM's level of optimisation, from 0 to 2, or `TIDY`."""
        self._signature = signature_of(function)
        self._bindings = bindings  # Keeps alive all that the code points to.
        self._engine = self._compile(_Linker(bindings).module(function), effort)
        self.address: int = self._engine.get_function_address("entry")
        self._call = c_function_type(function)(self.address)

    def _compile(self, assembly: str, effort: float) -> Any:
        """An execution engine that holds the machine code."""
        machine = host_machine(effort)
        engine = llvm.create_mcjit_compiler(optimised(assembly, machine, effort), machine)
        engine.finalize_object()
        return engine

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> R:
        return self.with_arguments(*arguments, **keywords)()

    def with_arguments(self, *arguments: P.args, **keywords: P.kwargs) -> Callable[[], R]:
        """A call that is quick to repeat, since its arrays' addresses are looked up once."""
        held = _with_records(arguments)
        words = [
            each if kind in _C_TYPES else _as_word(each, kind)
            for each, kind in zip(held, self._signature.parameters, strict=True)
        ]

        def call(_keep_alive: object = (self, held), function: Any = self._call) -> R:
            result: R = function(*words)
            return result

        return call


def c_function_type(function: Callable[..., Any]) -> Any:
    """The `ctypes` type of machine code with this function's signature."""
    parameters, result = signature_of(function)
    arguments = [_C_TYPES.get(kind, ctypes.c_void_p) for kind in parameters]
    return ctypes.CFUNCTYPE(_C_TYPES[result], *arguments)


def _with_records(values: Sequence[Any]) -> list[Any]:
    return [Record(each) if isinstance(each, tuple) else each for each in values]


def _as_word(value: Any, kind: Type) -> int:
    if isinstance(value, Record):
        return int(value.words.ctypes.data)
    if kind in _DTYPES:
        if value.dtype != _DTYPES[kind] or not value.flags.c_contiguous:
            raise TypeError(f"generated code takes a contiguous {kind}, not {value.dtype}")
        return int(value.ctypes.data)
    code = {Kind.FLOAT: "d", Kind.UNSIGNED: "Q"}.get(kind, "q")  # type: ignore[arg-type]
    return int(struct.unpack("q", struct.pack(code, value))[0])


class _Linker:
    """Gathers the definitions of a function and of all that it calls."""

    def __init__(self, bindings: Bindings) -> None:
        self.bindings = bindings
        self.names: dict[Any, str] = {}
        self.definitions = list(operators.DECLARATIONS)

    def module(self, entry: Callable[..., Any]) -> str:
        body = self._body(self.bindings.get(entry, entry), signature_of(entry).parameters)
        return "\n".join([body.definition("@entry", exported=True), *self.definitions])

    def _body(self, function: Any, given: Sequence[Type]) -> FunctionWriter:
        if isinstance(function, FunctionType):
            return translate(function, given, self._write_call)
        generated: Generated = function
        return generated.write(self._write_call)

    def _write_call(self, out: FunctionWriter, function: Any, given: Sequence[Value]) -> Value:
        result = signature_of(function).result
        bound = self.bindings.get(function, function)
        if isinstance(bound, NativeFunction):
            return out.call(pointer(Kind.INTS, bound.address).text, result, given)
        if isinstance(bound, np.ndarray | Record):
            return pointer(result, _as_word(bound, result))
        is_inlined = not isinstance(bound, Called)
        if isinstance(bound, Called):
            bound = bound.function
        if not isinstance(bound, FunctionType | Generated):
            return out.convert(constant(bound), result)
        types = tuple(value.type for value in given)
        if (bound, types) not in self.names:
            name = self.names[bound, types] = f"@function{len(self.names)}"
            body = self._body(bound, types)
            self.definitions.append(body.definition(name, exported=False, inlined=is_inlined))
        return out.call(self.names[bound, types], result, given)


def optimised(assembly: str, machine: Any, effort: float) -> Any:
    """An LLVM module that is ready to become machine code."""
    module = llvm.parse_assembly(assembly)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    if effort:
        options = llvm.create_pipeline_tuning_options(math.ceil(effort))
        builder = llvm.create_pass_builder(machine, options)
        passes = _tidying_passes() if effort == TIDY else builder.getModulePassManager()
        passes.run(module, builder)
    return module


def _tidying_passes() -> Any:
    passes = llvm.create_new_module_pass_manager()
    for name in _TIDYING_PASSES:
        getattr(passes, f"add_{name}_pass")()
    return passes
