"""Instructions that Numba does not offer: a prefetch, a call to a given address, and atomics."""

from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from mdpdsl.jit.marks import compare_and_swap, load_shared, store_shared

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
    address = builder.bitcast(_item_address(context, builder, signature, arguments), _POINTER)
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


@cache
def compile_atomics() -> None:
    """They take an array of 64-bit integers, an index, and such integers."""
    word = types.int64
    type_callable(load_shared)(lambda context: lambda array, index: word)
    type_callable(store_shared)(lambda context: lambda array, index, value: types.none)
    type_callable(compare_and_swap)(lambda context: lambda array, index, old, new: types.boolean)
    lower_builtin(load_shared, types.Array, types.Integer)(_emit_load)
    lower_builtin(store_shared, types.Array, types.Integer, word)(_emit_store)
    lower_builtin(compare_and_swap, types.Array, types.Integer, word, word)(_emit_swap)


def _emit_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load_atomic(_item_address(context, builder, signature, arguments), "acquire", 8)


def _emit_store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address = _item_address(context, builder, signature, arguments)
    builder.store_atomic(arguments[2], address, "release", 8)
    return context.get_dummy_value()


def _emit_swap(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address = _item_address(context, builder, signature, arguments)
    return builder.extract_value(builder.cmpxchg(address, *arguments[2:], "seq_cst"), 1)


def _item_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of the item that the first two arguments, a flat array and an index, stand for."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(array.data, [index])
