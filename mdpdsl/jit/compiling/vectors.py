"""The vector instructions that the functions of `lanes.py` are compiled to."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from mdpdsl.jit import lanes
from mdpdsl.jit.lanes import LANES

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(32)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        super().__init__(manager, lanes_type, _VECTOR)


_LANES = _LanesType()


@cache
def compile_lanes_as_vectors() -> None:
    _compile_as(lanes.broadcast, _emit_broadcast, _LANES)
    _compile_as(lanes.load, _emit_load, _LANES)
    _compile_as(lanes.store, _emit_store, types.none)
    _compile_as(lanes.gather, _emit_gather, _LANES)
    _compile_as(lanes.add_product, _emit_add_product, _LANES)
    _compile_as(lanes.maximum, _emit_maximum, _LANES)
    _compile_as(lanes.widen, _emit_widen, _LANES)


def _compile_as(function: Callable[..., Any], emit: Callable[..., Any], result: Any) -> None:
    """Have Numba compile calls of a function to `emit(builder, *arguments)`.

    An array comes as the address of its first item, and a whole number with 64 bits.
    """

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = []
        for kind, value in zip(signature.args, arguments, strict=True):
            if isinstance(kind, types.Array):
                operands.append(context.make_array(kind)(context, builder, value).data)
            elif isinstance(kind, types.Integer):
                operands.append(context.cast(builder, value, kind, types.intp))
            else:
                operands.append(value)
        emitted = emit(builder, *operands)
        return context.get_dummy_value() if result is types.none else emitted

    typer = wraps(function)(lambda *operands: result)  # Numba reads its signature.
    type_callable(function)(lambda context: typer)
    lower_builtin(function, types.VarArg(types.Any))(lower)


def _address(builder: Any, array: Any, start: Any) -> Any:
    return builder.bitcast(builder.gep(array, [start]), _VECTOR.as_pointer())


def _vector_of(builder: Any, numbers: list[Any]) -> Any:
    vector = _VECTOR(ir.Undefined)
    for lane, number in enumerate(numbers):
        vector = builder.insert_element(vector, number, _INDEX(lane))
    return vector


def _emit_broadcast(builder: Any, number: Any) -> Any:
    return _vector_of(builder, [number] * LANES)


def _emit_load(builder: Any, array: Any, start: Any) -> Any:
    return builder.load(_address(builder, array, start), align=8)


def _emit_store(builder: Any, array: Any, start: Any, vector: Any) -> None:
    builder.store(vector, _address(builder, array, start), align=8)


def _emit_gather(builder: Any, array: Any, places: Any, start: Any) -> Any:
    """By single loads, since gather instructions are slower on many processors."""
    first = builder.gep(places, [start])
    numbers = []
    for lane in range(LANES):
        place = builder.zext(builder.load(builder.gep(first, [_INDEX(lane)])), start.type)
        numbers.append(builder.load(builder.gep(array, [place])))
    return _vector_of(builder, numbers)


def _emit_add_product(builder: Any, total: Any, left: Any, right: Any) -> Any:
    return builder.fadd(total, builder.fmul(left, right))


def _emit_maximum(builder: Any, left: Any, right: Any) -> Any:
    larger = builder.select(builder.fcmp_ordered(">", right, left), right, left)
    return builder.select(builder.fcmp_unordered("uno", right, right), right, larger)


def _emit_widen(builder: Any, sizes: Any, vector: Any, ceiling: Any) -> Any:
    negated = builder.fneg(vector)
    size = builder.select(builder.fcmp_ordered(">", negated, vector), negated, vector)
    is_larger = builder.fcmp_ordered(">", size, sizes)
    counts = builder.fcmp_ordered("<=", size, ceiling)
    return builder.select(builder.and_(is_larger, counts), size, sizes)
