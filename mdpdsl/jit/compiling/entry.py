"""The function by which Python enters a kernel's machine code.

It takes a place for the results, and then the arguments as `arguments.py` flattens them. It returns
whether the kernel raised an exception. It calls nothing of Python's or Numba's, so it needs neither
the GIL nor the import of Numba.
"""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

_WORD = ir.IntType(64)
_DOUBLE = ir.DoubleType()

# The places of words in NumPy's `PyArrayObject`, after Python's own header, and in its `bitgen_t`.
# Both are fixed by NumPy's C interface.
_DATA, _, _SHAPE, _STRIDES = range(object.__basicsize__ // 8, object.__basicsize__ // 8 + 4)
_GENERATOR_FIELDS = ("state", "fnptr_next_uint64", "fnptr_next_uint32", "fnptr_next_double")


def write_entry(compiled: Any, name: str) -> ir.Module:
    """A module with the entry to a function that Numba has compiled."""
    context, signature = compiled.target_context, compiled.signature
    module = context.create_module(name)
    parameters = [_WORD.as_pointer(), *_flat_types(signature.args)]
    entry = ir.Function(module, ir.FunctionType(_WORD, parameters), name)
    builder = ir.IRBuilder(entry.append_basic_block())
    results, *flat = entry.args

    reader = _ArgumentReader(context, builder, iter(flat))
    with context.push_code_library(compiled.library):
        arguments = [reader.read(kind) for kind in signature.args]
    kernel = context.declare_function(module, compiled.fndesc)
    status, result = context.call_conv.call_function(
        builder, kernel, signature.return_type, signature.args, arguments
    )

    is_tuple = isinstance(signature.return_type, types.BaseTuple)
    for place, kind in enumerate(_parts(signature.return_type)):
        number = builder.extract_value(result, place) if is_tuple else result
        is_float = isinstance(kind, types.Float)
        number = context.cast(builder, number, kind, types.float64 if is_float else types.int64)
        builder.store(builder.bitcast(number, _WORD), builder.gep(results, [_WORD(place)]))
    builder.ret(builder.zext(status.is_error, _WORD))
    return module


def result_format(result_type: Any) -> str:
    """How `struct` reads the results that the entry stores, a word for each."""
    return "=" + "".join(map(_format_code, _parts(result_type)))


def _format_code(kind: Any) -> str:
    if isinstance(kind, types.Float):
        return "d"
    if isinstance(kind, types.Integer):
        return "q" if kind.signed else "Q"
    if isinstance(kind, types.Boolean):
        return "?7x"
    raise TypeError(f"a kernel returns numbers, not {kind}")


def _parts(result_type: Any) -> list[Any]:
    if isinstance(result_type, types.BaseTuple):
        return list(result_type)
    return [] if result_type == types.none else [result_type]


def _flat_types(kinds: Any) -> Iterator[ir.Type]:
    for kind in kinds:
        if isinstance(kind, types.BaseTuple):
            yield from _flat_types(kind)
        else:
            yield _DOUBLE if isinstance(kind, types.Float) else _WORD


class _ArgumentReader:
    """Makes Numba's values from the entry's flat arguments, which it takes in turn."""

    def __init__(self, context: Any, builder: Any, flat: Iterator[Any]) -> None:
        self.context = context
        self.builder = builder
        self.flat = flat

    def read(self, kind: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            return self.context.make_tuple(self.builder, kind, [self.read(each) for each in kind])
        given = next(self.flat)
        if isinstance(kind, types.Array):
            return self._array(kind, given)
        if isinstance(kind, types.Record):
            data = self._word(given, _DATA)
            return self.builder.inttoptr(data, self.context.get_value_type(kind))
        if isinstance(kind, types.NumPyRandomGeneratorType):
            return self._generator(kind, given)
        if kind == types.none:
            return self.context.get_dummy_value()
        given_type = types.float64 if isinstance(kind, types.Float) else types.int64
        return self.context.cast(self.builder, given, given_type, kind)

    def _array(self, kind: Any, address: Any) -> Any:
        array = self.context.make_array(kind)(self.context, self.builder)
        item_type = self.context.get_data_type(kind.dtype)
        shape, strides = self._word(address, _SHAPE), self._word(address, _STRIDES)
        populate_array(
            array,
            data=self.builder.inttoptr(self._word(address, _DATA), item_type.as_pointer()),
            shape=[self._word(shape, axis) for axis in range(kind.ndim)],
            strides=[self._word(strides, axis) for axis in range(kind.ndim)],
            itemsize=self.context.get_abi_sizeof(item_type),
            meminfo=None,
        )
        return array._getvalue()

    def _generator(self, kind: Any, address: Any) -> Any:
        bits_type = types.NumPyRandomBitGeneratorType("NumPyRandomBitGeneratorType")
        bits = cgutils.create_struct_proxy(bits_type)(self.context, self.builder)
        for place, field in enumerate(_GENERATOR_FIELDS):
            setattr(bits, field, self._word(address, place))
        generator = cgutils.create_struct_proxy(kind)(self.context, self.builder)
        generator.bit_generator = bits._getvalue()
        return generator._getvalue()

    def _word(self, address: Any, place: int) -> Any:
        words = self.builder.inttoptr(address, _WORD.as_pointer())
        return self.builder.load(self.builder.gep(words, [_WORD(place)]))
