"""State variables, actions, and how their values are spelt. Loads no NumPy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Self

Value = bool | int | float | str

DECIMAL_TOLERANCE = 1e-9
SUM_TOLERANCE = 1e-9  # How far from 1 a distribution's sum may be.
ELSE_TOLERANCE = 1e-12  # An `else` this close to zero is zero.


def as_written(probability: float) -> float:
    """Restore a small probability that a subtraction from 1 has blurred.

    In floats `1 - 0.999999` has ten correct digits, which a long horizon would magnify. Such a
    result is known by having no bits below those of 1, and lying that close to a short decimal.
    """
    if not ELSE_TOLERANCE / 2 < probability < 1e-3:
        return probability
    short, grains = math.floor(probability * 1e12 + 0.5) / 1e12, probability * 2.0**53
    is_blurred = grains == math.floor(grains) and abs(short - probability) <= 2.0**-52
    return short if is_blurred else probability


def left_for_else(total: float) -> float:
    """The probability of `else`, given the sum of the others."""
    return as_written(1 - total) if 1 - total > ELSE_TOLERANCE else 0.0


def completed(chances: Sequence[float | None]) -> list[float]:
    """The probabilities of a distribution in which None is `else`; they may not sum to 1."""
    rest = left_for_else(math.fsum(each for each in chances if each)) if None in chances else 0.0
    return [rest if each is None else as_written(each) for each in chances]


def spell(value: object) -> str:
    """A value as a model would write it, without quotes."""
    if isinstance(value, bool):
        return "true" if value else "false"
    return f"{value:.12g}" if isinstance(value, float) else str(value)


@dataclass(frozen=True)
class Variable:
    """A variable with its domain in declared order. Array elements are named like `up[0]`."""

    name: str
    values: Sequence[Value]  # A range or a tuple.
    hidden: bool = False

    @property
    def array(self) -> str | None:
        return self.name.partition("[")[0] if self.name.endswith("]") else None

    @cached_property
    def _codes(self) -> dict[object, int]:
        spelt: dict[object, int] = {spell(value): code for code, value in enumerate(self.values)}
        return spelt | {value: code for code, value in enumerate(self.values)}

    def code(self, value: object) -> int | None:
        """The place of a value, or of its spelling, in the domain; None if it is not there."""
        if not isinstance(self.values, range):
            if isinstance(value, str | Real) and value in self._codes:
                return self._codes[value]
            if isinstance(self.values[0], bool):
                return self._codes.get({"0": False, "1": True}.get(str(value), str(value).lower()))
        try:
            number = float(value)  # type: ignore[arg-type]
            whole = int(str(value)) if str(value).lstrip("-").isdecimal() else round(number)
        except (TypeError, ValueError, OverflowError):
            return None
        if isinstance(self.values, range):
            matches = abs(number - whole) <= DECIMAL_TOLERANCE and whole in self.values
            return self.values.index(whole) if matches else None
        for code, known in enumerate(self.values):
            if not isinstance(known, str) and abs(known - number) <= DECIMAL_TOLERANCE:
                return code
        return None

    def describe_domain(self) -> str:
        if isinstance(self.values, range):
            return f"{self.values[0]}..{self.values[-1]}"
        shown = [spell(value) for value in self.values[:8]] + ["..."] * (len(self.values) > 8)
        return "{" + ", ".join(shown) + "}"


class Action(str):
    """An action's printed form, such as `go(-1, 0)`, that also knows its parts."""

    name: str
    arguments: tuple[Value, ...]

    def __new__(cls, name: str, arguments: tuple[Value, ...] = ()) -> Self:
        text = f"{name}({', '.join(map(spell, arguments))})" if arguments else name
        action = super().__new__(cls, text)
        action.name, action.arguments = name, arguments
        return action
