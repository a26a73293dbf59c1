"""Finds at once which of many guards may hold, by looking up each variable's value in a table.

A guard allows each small variable only some values. A table has a word for each value, with a bit
for each guard that allows it, so one pass over the variables leaves the few guards worth trying.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from mdpdsl.compiler.codegen.assembler import Label
from mdpdsl.compiler.codegen.expressions import Expressions
from mdpdsl.compiler.vm import opcodes as op
from mdpdsl.model.arrays import Flags
from mdpdsl.semantics import ir
from mdpdsl.semantics.expressions.constant_folding import COMPARISONS

_LARGEST_DOMAIN = 512  # A table has a word for each value, and should stay in the cache.
_FEWEST_GUARDS = 3  # Fewer are quicker to test one by one.
_GUARDS_PER_WORD = 63
_LARGEST_VALUE = 2**40  # A table's address is offset by its first value, which must not overflow.
_PLACES = [(op.DE_BRUIJN << bit) % 2**64 >> 58 for bit in range(_GUARDS_PER_WORD)]  # Of the bits.


class Needs(NamedTuple):
    """A necessary condition: wherever a slot's code is not `allowed`, a condition is false.

    It is false there without a fault, so skipping its code changes nothing.
    """

    allowed: dict[int, Flags]  # For some slots, a flag for each code.
    exact: bool = False  # It holds everywhere else.
    safe: bool = False  # It never faults.
    never: bool = False  # It is false everywhere.


class Guard(NamedTuple):
    """Conditions that must all hold, and a further need of the code that they guard."""

    conditions: Sequence[ir.Expression]
    further: Needs = Needs({})


class Guards:
    """Writes the tests of many guards, skipping those that a table has ruled out."""

    def __init__(self, expressions: Expressions) -> None:
        self.expressions = expressions
        self.out = expressions.out
        self.frame = expressions.frame
        self._needs: dict[ir.Expression, Needs] = {}

    def each_that_holds(self, guards: Sequence[Guard], write_case: Callable[[int], None]) -> None:
        """Run the case of every guard that holds, in order."""
        for first in range(0, len(guards), _GUARDS_PER_WORD):
            group = guards[first : first + _GUARDS_PER_WORD]
            needs = [all_of([*map(self.needs, each.conditions), each.further]) for each in group]
            labels = [Label() for _ in range(len(group) + 1)]
            sieve = None
            if sum(bool(each.allowed) for each in needs) >= _FEWEST_GUARDS:
                sieve = self._sieve(needs, labels)
                self.out.emit(op.NEXT_CASE, 0, *sieve)
            for number, guard in enumerate(group):
                skip = Label()
                self.out.place(labels[number])
                with self.expressions.branch():
                    for condition in self._undecided(guard) if sieve else guard.conditions:
                        self.expressions.jump(condition, False, skip)
                    write_case(first + number)
                self.out.place(skip)
                if sieve:
                    self.out.emit(op.NEXT_CASE, 0, *sieve)
            self.out.place(labels[-1])

    def needs(self, node: ir.Expression | None) -> Needs:
        """None is a condition that always holds."""
        if node is None:
            return Needs({}, exact=True, safe=True)
        if node not in self._needs:
            self._needs[node] = self._find_needs(node)
        return self._needs[node]

    def _sieve(self, needs: Sequence[Needs], labels: Sequence[Label]) -> tuple[int, int]:
        """A register with a bit for each guard that may hold, and the table that jumps by them."""
        out = self.out
        words = []
        for slot in sorted({slot for each in needs for slot in each.allowed}):
            domain = self.frame.domain(self.frame.slots[slot])
            table = np.full(len(domain), (1 << len(needs)) - 1, np.int64)
            for bit, each in enumerate(needs):
                if slot in each.allowed:
                    table[~each.allowed[slot]] &= ~(1 << bit)
            words += [out.table(table) - int(domain[0]), self.expressions.variables + slot]
        cases = {_PLACES[bit]: label for bit, label in enumerate(labels[:-1])}
        jumps = out.words([cases.get(place, labels[-1]) for place in range(op.CASE_TABLE_LENGTH)])
        return out.compute(op.SIEVE, out.words(words), len(words) // 2), jumps

    def _undecided(self, guard: Guard) -> Iterable[ir.Expression]:
        """The conditions that must still be tested once the table has let a guard through."""
        safe = True
        for condition in guard.conditions:
            needs = self.needs(condition)
            if not (safe and needs.exact):
                yield condition
            safe &= needs.safe

    def _find_needs(self, node: ir.Expression) -> Needs:
        match node:
            case ir.Constant(value=value):
                return Needs({}, exact=bool(value), safe=True, never=not value)
            case ir.Local():
                return Needs({}, safe=True)
            case ir.Read(primed=False, offset=None):
                return self._compared(node, operator.ne, 0)
            case ir.Apply(operator="and"):
                return all_of(map(self.needs, node.operands))
            case ir.Apply(operator="or"):
                return any_of(map(self.needs, node.operands))
            case ir.Apply(operator="not"):
                allowed, exact, safe, _ = self.needs(node.operands[0])
                if exact and len(allowed) == 1:
                    return Needs({slot: ~codes for slot, codes in allowed.items()}, exact, safe)
                return Needs({}, safe=safe)
            case ir.Apply(operands=(left, right)) if node.operator in COMPARISONS:
                return self._comparison(left, COMPARISONS[node.operator], right)
            case ir.Cases():
                tests = map(self.needs, (*node.conditions, None))
                cases = zip(tests, map(self.needs, node.values), strict=True)
                return any_of(map(all_of, cases))._replace(exact=False)
        return Needs({})

    def _comparison(
        self, left: ir.Expression, holds: Callable[[Any, Any], Any], right: ir.Expression
    ) -> Needs:
        match left, right:
            case ir.Read(primed=False, offset=None) as read, ir.Constant(value=value):
                return self._compared(read, holds, value)
            case ir.Constant(value=value), ir.Read(primed=False, offset=None) as read:
                return self._compared(read, lambda values, other: holds(other, values), value)
        return Needs({}, safe=self.needs(left).safe and self.needs(right).safe)

    def _compared(self, read: ir.Read, holds: Callable[..., Flags], value: float) -> Needs:
        domain = self.frame.domain(self.frame.slots[read.slot])
        is_small = len(domain) <= _LARGEST_DOMAIN and abs(domain[0]) <= _LARGEST_VALUE
        if not (isinstance(domain, range) and is_small):
            return Needs({}, safe=True)
        codes = holds(np.arange(domain.start, domain.stop), value)
        return Needs({read.slot: codes}, exact=True, safe=True)


def conjuncts(condition: ir.Expression | None) -> Sequence[ir.Expression]:
    if isinstance(condition, ir.Apply) and condition.operator == "and":
        return condition.operands
    return (condition,) if condition else ()


def all_of(parts: Iterable[Needs]) -> Needs:
    """For conditions tried from the left: none after one that may fault can rule anything out."""
    allowed: dict[int, Flags] = {}
    exact = True
    for part in parts:
        if part.never:
            return part
        for slot, codes in part.allowed.items():
            allowed[slot] = allowed[slot] & codes if slot in allowed else codes
        if not part.safe:
            return Needs(allowed)
        exact &= part.exact
    return Needs(allowed, exact, safe=True)


def any_of(parts: Iterable[Needs]) -> Needs:
    """For alternatives: only a slot that every one of them restricts is restricted."""
    possible = [part for part in parts if not part.never]
    if not possible:
        return Needs({}, safe=True, never=True)
    common = set.intersection(*(set(part.allowed) for part in possible))
    allowed = {
        slot: reduce(operator.or_, (part.allowed[slot] for part in possible)) for slot in common
    }
    exact = len(common) == 1 and all(part.exact and len(part.allowed) == 1 for part in possible)
    return Needs(allowed, exact, all(part.safe for part in possible))
