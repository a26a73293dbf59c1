"""Two instructions that Numba does not offer: a prefetch, and a call to a given address."""

from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

_WORD = ir.IntType(64)
_POINTER = ir.IntType(8).as_pointer()
_CALLEE = ir.FunctionType(_WORD, [_POINTER, _WORD, _WORD])

# The arguments of `llvm.prefetch` that follow the address.
_FOR_READING = ir.IntType(32)(0)
_HIGHEST_LOCALITY = ir.IntType(32)(3)
_DATA_CACHE = ir.IntType(32)(1)


@cache
def compile_as_prefetch(function: Callable[..., None]) -> None:
    """Have Numba compile each call `function(array, index)` to a prefetch of `array[index]`."""
    type_callable(function)(lambda context: lambda array, index: types.none)
    lower_builtin(function, types.Array, types.Integer)(_emit_prefetch)


def _emit_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    address = builder.bitcast(builder.gep(array.data, [index]), _POINTER)
    operands = [address, _FOR_READING, _HIGHEST_LOCALITY, _DATA_CACHE]
    function_type = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
    intrinsic = builder.module.declare_intrinsic("llvm.prefetch", [address.type], function_type)
    builder.call(intrinsic, operands)
    return context.get_dummy_value()


@cache
def compile_as_native_call(function: Callable[..., int]) -> None:
    """Have Numba compile `function(address, record, first, second)` to an indirect call."""
    type_callable(function)(lambda context: lambda address, record, first, second: types.int64)
    lower_builtin(function, *[types.Integer] * 4)(_emit_call)


def _emit_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address, record, first, second = (
        context.cast(builder, argument, kind, types.int64)
        for argument, kind in zip(arguments, signature.args, strict=True)
    )
    callee = builder.inttoptr(address, _CALLEE.as_pointer())
    return builder.call(callee, [builder.inttoptr(record, _POINTER), first, second])
