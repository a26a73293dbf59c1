"""The vector instructions that the functions of `lanes.py` are compiled to."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from mdpdsl.jit import lanes
from mdpdsl.jit.lanes import LANES

_INDEX = ir.IntType(32)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        number = manager.lookup(lanes_type.dtype).get_value_type()
        super().__init__(manager, lanes_type, ir.VectorType(number, LANES))


@cache
def compile_lanes_as_vectors() -> None:
    _compile_as(lanes.broadcast, _emit_broadcast)
    _compile_as(lanes.load, _emit_load)
    _compile_as(lanes.store, _emit_store, has_result=False)
    _compile_as(lanes.gather, _emit_gather)
    _compile_as(lanes.add_product, _emit_add_product)
    _compile_as(lanes.subtract, _emit_subtract)
    _compile_as(lanes.raise_to, _emit_raise_to)
    _compile_as(lanes.maximum, _emit_maximum)
    _compile_as(lanes.widen, _emit_widen)


def _compile_as(
    function: Callable[..., Any], emit: Callable[..., Any], *, has_result: bool = True
) -> None:
    """Have Numba compile calls of a function to `emit(builder, *arguments)`.

    An array comes as the address of its first item, and a whole number with 64 bits. The result
    has the same kind of floats as the first argument.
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
        return emitted if has_result else context.get_dummy_value()

    @wraps(function)  # Numba reads its signature.
    def result_type(first: Any, *others: Any) -> Any:
        return _LanesType(getattr(first, "dtype", first)) if has_result else types.none

    type_callable(function)(lambda context: result_type)
    lower_builtin(function, types.VarArg(types.Any))(lower)


def _address(builder: Any, array: Any, start: Any) -> Any:
    vector = ir.VectorType(array.type.pointee, LANES)
    return builder.bitcast(builder.gep(array, [start]), vector.as_pointer())


def _vector_of(builder: Any, numbers: list[Any]) -> Any:
    vector = ir.VectorType(numbers[0].type, LANES)(ir.Undefined)
    for lane, number in enumerate(numbers):
        vector = builder.insert_element(vector, number, _INDEX(lane))
    return vector


def _emit_broadcast(builder: Any, number: Any) -> Any:
    return _vector_of(builder, [number] * LANES)


def _emit_load(builder: Any, array: Any, start: Any) -> Any:
    return builder.load(_address(builder, array, start), align=4)


def _emit_store(builder: Any, array: Any, start: Any, vector: Any) -> None:
    builder.store(vector, _address(builder, array, start), align=4)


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


def _emit_subtract(builder: Any, left: Any, right: Any) -> Any:
    return builder.fsub(left, right)


def _emit_raise_to(builder: Any, numbers: Any, vector: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", vector, numbers), vector, numbers)


def _emit_maximum(builder: Any, left: Any, right: Any) -> Any:
    larger = _emit_raise_to(builder, left, right)
    return builder.select(builder.fcmp_unordered("uno", right, right), right, larger)


def _emit_widen(builder: Any, sizes: Any, vector: Any, ceiling: Any) -> Any:
    negated = builder.fneg(vector)
    size = builder.select(builder.fcmp_ordered(">", negated, vector), negated, vector)
    is_larger = builder.fcmp_ordered(">", size, sizes)
    counts = builder.fcmp_ordered("<=", size, ceiling)
    return builder.select(builder.and_(is_larger, counts), size, sizes)
