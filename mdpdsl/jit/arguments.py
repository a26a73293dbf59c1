"""A kernel's arguments as its machine code takes them: one after another, with no tuples.

An array goes as the Python object, whose address and shape the code reads, and a number goes as a
64-bit one. `compiling/entry.py` writes the code that puts them together again.
"""

import ctypes
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np


def flatten(values: Sequence[Any], flat: list[Any], kinds: list[Hashable]) -> None:
    """Add the values to `flat`, and to `kinds` all about them that the machine code depends on."""
    for value in values:
        if isinstance(value, np.ndarray):
            flags = value.flags
            layout = "C" if flags.c_contiguous else "F" if flags.f_contiguous else "any"
            kinds += value.dtype, value.ndim, layout, flags.writeable
            flat.append(value)
        elif isinstance(value, tuple):
            kinds += type(value), len(value)
            flatten(value, flat, kinds)
        elif isinstance(value, int | float | np.number | np.bool_):
            kinds.append(np.dtype(type(value)))  # So Python's and NumPy's numbers share code.
            flat.append(value.item() if isinstance(value, np.generic) else value)
        elif isinstance(value, np.void):  # A record, as a view of its bytes.
            kinds += "record", value.dtype
            flat.append(np.frombuffer(value, np.uint8))
        elif value is None:
            kinds.append(None)
            flat.append(None)
        else:
            kinds.append("generator")
            flat.append(value.bit_generator.ctypes.bit_generator)


def c_type(flat_value: Any) -> Any:
    """The `ctypes` type for one of the values that `flatten` gives."""
    if isinstance(flat_value, np.ndarray):
        return ctypes.py_object
    if isinstance(flat_value, float):
        return ctypes.c_double
    return ctypes.c_int64 if isinstance(flat_value, int) else ctypes.c_void_p


def describe(kinds: Sequence[Hashable]) -> str:
    """The same text in every process. Machine code holds the places of a named tuple's fields."""
    return repr([(kind, getattr(kind, "_fields", None)) for kind in kinds])
