"""The states of a model, packed into sorted integer keys.

A value's *code* is its place in its variable's domain. A state's *key* holds the codes of all its
variables as bit fields, in one or more 64-bit words.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpdsl.diagnostics import DataError, did_you_mean
from mdpdsl.model.arrays import Integers
from mdpdsl.model.variables import Value, Variable, spell

WORD_BITS = 63  # The sign bit stays clear, so that words sort as unsigned numbers do.


class Field(NamedTuple):
    """Where a variable's code sits in a key."""

    word: int
    shift: int
    mask: int


def layout(sizes: Sequence[int]) -> list[Field]:
    """Give earlier variables the higher bits, so that sorted keys are in declaration order."""
    fields = []
    word = 0
    free_bits = WORD_BITS
    for size in sizes:
        bits = (size - 1).bit_length()
        if bits > free_bits:
            word += 1
            free_bits = WORD_BITS
        free_bits -= bits
        fields.append(Field(word, free_bits if bits else 0, (1 << bits) - 1))
    return fields


def pack(variables: Sequence[Variable], codes: Sequence[Integers], count: int) -> Integers:
    """Keys of shape (count, words) from a column of codes for each variable."""
    fields = layout([len(variable.values) for variable in variables])
    word_count = fields[-1].word + 1 if fields else 1
    keys = np.zeros((count, word_count), np.int64)
    for field, column in zip(fields, codes, strict=True):
        keys[:, field.word] |= np.asarray(column, np.int64) << field.shift
    return keys


class State(dict[str, Any]):
    """One state's variables, read as `state["x"]` or `state.x`; an array's value is a tuple."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"no variable is called {name}")
        return self[name]

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __str__(self) -> str:
        def show(value: Any) -> str:
            return f"[{', '.join(map(spell, value))}]" if isinstance(value, tuple) else spell(value)

        return ", ".join(f"{name}={show(value)}" for name, value in self.items()) or "()"


class StateReader:
    """Turns a code for each variable into a `State`, or in a table into the state's name."""

    def __init__(self, variables: Sequence[Variable], *, with_hidden: bool = True) -> None:
        # For each name, the domain and the place among the codes of each of its variables.
        self._parts: dict[str, list[tuple[Sequence[Value], int]]] = {}
        for place, variable in enumerate(variables):
            if with_hidden or not variable.hidden:
                name = variable.array or variable.name
                self._parts.setdefault(name, []).append((variable.values, place))
        self._arrays = {variable.array for variable in variables}
        self._is_table = list(self._parts) == ["state"] and "state" not in self._arrays

    def __call__(self, codes: Sequence[int]) -> Any:
        state = State()
        for name, parts in self._parts.items():
            items = [values[codes[place]] for values, place in parts]
            state[name] = tuple(items) if name in self._arrays else items[0]
        return state["state"] if self._is_table else state


@dataclass(frozen=True, eq=False, repr=False)
class StateSpace:
    """A sequence of states: names for a table, `State` objects for a model with variables.

    In a `clocked` space the first variable is the step, which queries take as 0 unless given.
    """

    variables: tuple[Variable, ...]
    keys: Integers  # (states, words), sorted and distinct
    clocked: bool = False

    @classmethod
    def named(cls, names: Sequence[Value]) -> "StateSpace":
        """A table's states; pass a range where they are only numbered."""
        variables = (Variable("state", names if isinstance(names, range) else tuple(names)),)
        (field,) = layout([len(names)])
        keys = np.arange(len(names), dtype=np.int64)
        keys <<= field.shift
        return cls(variables, keys[:, None])

    @classmethod
    def empty(cls, variables: Sequence[Variable], clocked: bool = False) -> "StateSpace":
        """A space with no states, which can still turn values into codes with `codes_of`."""
        return cls(tuple(variables), np.empty((0, 1), np.int64), clocked)

    @classmethod
    def distinct(
        cls, variables: Sequence[Variable], codes: Sequence[Integers], count: int
    ) -> tuple["StateSpace", Integers]:
        """The states that occur in `count` rows of codes, and the state of each row."""
        keys, states = distinct_rows(pack(variables, codes, count))
        return cls(tuple(variables), keys), states

    @property
    def is_table(self) -> bool:
        """Whether states are just names, as in a table of transitions."""
        return [variable.name for variable in self.variables] == ["state"]

    @cached_property
    def _fields(self) -> list[Field]:
        return layout([len(variable.values) for variable in self.variables])

    @cached_property
    def _reader(self) -> StateReader:
        return StateReader(self.variables)

    def __len__(self) -> int:
        return len(self.keys)

    def __repr__(self) -> str:
        return f"<{len(self):,} states of ({', '.join(v.name for v in self.variables)})>"

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        key = self.keys[index].tolist()
        return self._reader([key[word] >> shift & mask for word, shift, mask in self._fields])

    def label(self, index: int) -> str:
        """A state as people read it, such as `x=1, y=2`."""
        return spell(self[index])

    def codes(self, position: int, rows: Integers | slice = slice(None)) -> Integers:
        """For each state, the place of one variable's value in its domain."""
        word, shift, mask = self._fields[position]
        return self.keys[rows, word] >> shift & mask

    def column(self, position: int, rows: Integers | slice = slice(None)) -> NDArray[Any]:
        """For each state, one variable's value; names are Python objects."""
        values = self.variables[position].values
        codes = self.codes(position, rows)
        if isinstance(values, range):
            return values.start + codes * values.step
        has_names = any(isinstance(value, str) for value in values)
        return np.array(values, dtype=object if has_names else None)[codes]

    def find(self, codes: Sequence[Integers], count: int) -> Integers:
        """The state of each of `count` rows of codes, or -1 where there is none."""
        known = _sortable(self.keys)
        wanted = _sortable(pack(self.variables, codes, count))
        places = np.minimum(np.searchsorted(known, wanted), len(self) - 1)
        return np.where(known[places] == wanted, places, -1).astype(np.int32)

    def index(self, state: Any = None, /, **values: Any) -> int:
        """The number of a state given as a name, a mapping, a tuple of values or keywords."""
        codes = self.codes_of(state, **values)
        if (index := int(self.find([np.array([code]) for code in codes], 1)[0])) < 0:
            given = State(self._by_variable(state, values))
            raise DataError.of("unknown-state", f"{given} is not reachable from the start")
        return index

    def codes_of(self, state: Any = None, /, **values: Any) -> list[int]:
        """Each variable's code in a state given as for `index`, which need not be in the space."""
        given = self._by_variable(state, values)
        codes = []
        for variable in self.variables:
            if variable.name not in given:
                raise DataError.of("unknown-state", f"the state needs a value for {variable.name}")
            value = given[variable.name]
            if (code := variable.code(value)) is None:
                raise DataError.of(
                    "unknown-state",
                    f"{variable.name} cannot be {spell(value)}: "
                    f"its values are {variable.describe_domain()}",
                    hint=did_you_mean(value, variable.values) if isinstance(value, str) else None,
                )
            codes.append(code)
        return codes

    def _by_variable(self, state: Any, values: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments of `index` as a value for each variable, with arrays split up."""
        names = list(dict.fromkeys(each.array or each.name for each in self.variables))
        given: dict[str, Any] = {"step": 0} if self.clocked else {}
        if isinstance(state, Mapping):
            given |= state
        elif state is not None:
            wanted = names[1:] if self.clocked else names
            is_sequence = isinstance(state, tuple | list) and len(wanted) != 1
            parts = state if is_sequence else (state,)
            if len(parts) != len(wanted):
                raise DataError.of("unknown-state", f"a state has values for {', '.join(wanted)}")
            given |= zip(wanted, parts, strict=True)
        given |= values
        for name, value in list(given.items()):
            if elements := [each.name for each in self.variables if each.array == name]:
                items = list(value) if np.ndim(value) else [value] * len(elements)
                if len(items) != len(elements):
                    raise DataError.of("unknown-state", f"{name} has {len(elements)} elements")
                given |= zip(elements, items, strict=True)
                del given[name]
            elif all(name != each.name for each in self.variables):
                message = f"no variable is called {name}"
                raise DataError.of("unknown-state", message, hint=did_you_mean(str(name), names))
        return given


def split_step(
    variables: Sequence[Variable], horizon: int | None, state: Any, values: dict[str, Any]
) -> tuple[Any, dict[str, Any], int]:
    """A query's state and values without its step, and that step; 0 if it is itself a variable."""
    if horizon is None or any(each.name == "step" for each in variables):
        return state, values, 0
    if isinstance(state, Mapping):
        state, values = None, {**state, **values}
    step = values.get("step", 0)
    if step not in range(horizon + 1):
        raise DataError.of("unknown-state", f"step must be from 0 to {horizon}, not {step}")
    return state, {name: value for name, value in values.items() if name != "step"}, int(step)


def distinct_rows(keys: Integers) -> tuple[Integers, Integers]:
    """The rows that occur, sorted if no word is negative, and each row's place among them."""
    _, first, inverse = np.unique(_sortable(keys), return_index=True, return_inverse=True)
    return keys[first], inverse.astype(np.int32)


def _sortable(keys: Integers) -> NDArray[Any]:
    """One comparable item per key: big-endian bytes order as the words do."""
    if keys.shape[1] == 1:
        return keys[:, 0]
    return np.ascontiguousarray(keys, ">i8").view(f"S{8 * keys.shape[1]}")[:, 0]
