"""A routine that explores, as machine code that stands in for the interpreter.

The code works in the machine's own memory and calls the interpreter's own functions, so either can
go on from where the other stopped. It stops before an instruction that would fault or lacks room,
and before the few that it does not have. The interpreter runs that one, so the model and its
faults are the same with generated code as without.
"""

import ast
from collections.abc import Callable
from typing import Any

from mdpdsl.compiler.codegen.assembler import Routine
from mdpdsl.compiler.native.registers import Registers
from mdpdsl.compiler.native.translation import FAULT, Translation, label
from mdpdsl.compiler.vm import interpreter
from mdpdsl.compiler.vm import opcodes as op
from mdpdsl.compiler.vm.backtracking import next_option
from mdpdsl.compiler.vm.distributions import check_sum, push_option
from mdpdsl.compiler.vm.summation import add_gain
from mdpdsl.jit.llvm import operators
from mdpdsl.jit.llvm.assembly import FunctionWriter, Kind, Value, constant
from mdpdsl.jit.llvm.linker import TIDY, Called, NativeFunction
from mdpdsl.jit.llvm.translator import WriteCall, signature_of
from mdpdsl.model.arrays import Integers

# A draw or a merge takes far longer than handing it over. The others call a library of mathematics,
# and LLVM's may differ from Numba's in the last digit.
_INTERPRETED = (op.DRAW, op.MERGE, op.FUNCTION, op.POWER_REAL, op.FLOOR_DIVIDE_REAL, op.MODULO_REAL)
_JUMPS = range(op.JUMP, op.REPEAT + 1)

# The labels of code that many instructions share.
_STOP = FAULT  # A fault hands control back to the interpreter, as any other stop does.
_DISPATCH = "dispatch"
_EMIT = "emit"
_BACKTRACK = "backtrack"


def _run(ints: Integers, nodes: Integers, fuel: int) -> int:
    """Go on from `PC` for about `fuel` instructions at most, and give the fuel that is left."""
    raise NotImplementedError


def generate(routine: Routine) -> NativeFunction[..., int]:
    long_functions = (interpreter.open_row, interpreter.branch, add_gain, check_sum)
    bindings: dict[Any, Any] = {each: Called(each) for each in long_functions}
    return NativeFunction(_run, bindings | {_run: _Code(routine)}, effort=TIDY)


class _Code:
    def __init__(self, routine: Routine) -> None:
        self.routine = routine

    def write(self, write_call: WriteCall) -> FunctionWriter:
        return _ExploringTranslation(self.routine, write_call).out


class _ExploringTranslation(Translation):
    """Translates the instructions that log rows, branch and backtrack, and counts the fuel."""

    def __init__(self, routine: Routine, write_call: WriteCall) -> None:
        out = FunctionWriter(signature_of(_run))
        self.ints, self.nodes, fuel = out.arguments
        self.reals = Value(Kind.FLOATS, self.ints.text)
        super().__init__(Registers(out, routine, self.ints), write_call, keeps_faults=True)
        self.fuel = out.new_slot(Kind.INT)
        self.uncounted = 0  # Instructions written since the fuel was last reduced.
        self.case_tables: set[tuple[int, int]] = set()
        out.store(fuel, self.fuel)
        out.jump(_DISPATCH)

        entry_points = self._entry_points()
        self._write_code(entry_points)
        out.jump(_STOP)
        self._write_next_cases()
        self._write_backtracking()
        self._write_dispatch(entry_points)
        out.place(_STOP)
        out.end_block(f"ret {out.load(Kind.INT, self.fuel)}")

    def _entry_points(self) -> set[int]:
        """Where the code can be entered. From elsewhere, the interpreter runs up to one of them."""
        entry_points = {0, interpreter.NODE_START, *self.routine.stored_labels}
        for pc, (operation, a, _, _) in enumerate(self.code):
            if operation in (op.CALL, *_INTERPRETED) or (operation in (op.BRANCH, op.FORK) and a):
                entry_points.add(pc + 1)
            elif operation in (op.ROW, op.REPEAT):
                entry_points.add(a)
        return entry_points

    def _begin_block(self) -> None:
        self._use_fuel()
        super()._begin_block()

    def _instruction(self, operation: int, a: int, b: int, c: int) -> None:
        if operation in _INTERPRETED:
            self._use_fuel()
            self._jump_with_pc(_STOP, constant(self.pc))
        elif operation in (op.NEXT_NODE, op.ROW, op.EMIT):
            self._use_fuel()
            self._logging_instruction(operation, a, b, c)
        else:
            self.uncounted += 1
            if operation in _JUMPS or operation > op.EMIT:
                self._use_fuel()
            self._other_instruction(operation, a, b, c)

    def _logging_instruction(self, operation: int, a: int, b: int, c: int) -> None:
        """An instruction that may find no more nodes or no more room, and then uses no fuel."""
        if operation == op.EMIT and not a:
            self._jump_with_pc(_EMIT, constant(self.pc))
            return
        if operation == op.NEXT_NODE and self.pc:
            self.out.jump(label(0))
            return
        if operation == op.NEXT_NODE:
            self._require(self._has_fuel())
            self._require(self._call(interpreter.next_node, self.ints, self.nodes))
        elif operation == op.ROW:
            action = self.registers.get(b)
            self._require(self._on_memory(interpreter.open_row, action, c, a))
        else:
            self._require(self._call(interpreter.emit, self.ints))
        self.uncounted += 1
        if operation == op.NEXT_NODE:
            self._use_fuel()
            self.out.jump(label(interpreter.NODE_START))

    def _other_instruction(self, operation: int, a: int, b: int, c: int) -> None:
        out = self.out
        get = self.registers.get
        match operation:
            case op.JUMP_TO:
                self._jump_with_pc(_DISPATCH, get(b))
            case op.SIEVE:
                self.registers.set(a, self._sieve(b, c))
            case op.NEXT_CASE:
                self.case_tables.add((b, c))
                out.jump(f"cases{c}")
            case op.GAIN:
                self._on_memory(add_gain, a, get(b, Kind.FLOAT))
            case op.OPTION:
                self._on_memory(push_option, get(b), get(c, Kind.FLOAT))
            case op.CHECK_SUM:
                self._require(self._on_memory(check_sum, a, get(b)))
            case op.BRANCH | op.FORK:
                numbers = map(constant, (a, b, c, self.pc + 1))
                self._call(interpreter.branch, constant(operation), self.ints, self.reals, *numbers)
                out.jump(_BACKTRACK)
            case op.BACKTRACK:
                out.jump(_BACKTRACK)
            case _:
                super()._instruction(operation, a, b, c)

    def _sieve(self, first: int, count: int) -> Value:
        bits = constant(-1)
        for table, index in self.memory[first : first + 2 * count].reshape(-1, 2).tolist():
            word = self.registers.location(table, self.registers.get(index))
            bits = operators.arithmetic(self.out, ast.BitAnd(), bits, self.out.load(Kind.INT, word))
        return bits

    def _loop_back(self, goes_on: Value, target: int) -> None:
        """A loop may be long, so it stops when the fuel runs out."""
        again, done = self.out.new_label(), self.out.new_label()
        self.out.branch(goes_on, again, done)
        self.out.place(again)
        self.registers.set(op.PC, constant(target))
        self.out.branch(self._has_fuel(), label(target), _STOP, is_likely=True)
        self.out.place(done)

    # Code that many instructions share

    def _write_next_cases(self) -> None:
        for register, table in sorted(self.case_tables):
            self.out.place(f"cases{table}")
            place = self._call(interpreter.take_lowest_bit, self.ints, constant(register))
            labels = map(label, self.memory[table : table + op.CASE_TABLE_LENGTH].tolist())
            self.out.switch(place, dict(enumerate(labels)), _STOP)

    def _write_backtracking(self) -> None:
        out = self.out
        emitted, exhausted, waiting, finished = (out.new_label() for _ in range(4))
        out.place(_EMIT)
        out.branch(self._call(interpreter.emit, self.ints), emitted, _STOP, is_likely=True)
        out.place(emitted)
        self._use_fuel(1)
        out.place(_BACKTRACK)
        pc = self._on_memory(next_option)
        self.registers.set(op.PC, pc)
        out.branch(out.convert(pc, Kind.BOOL), _DISPATCH, exhausted)
        out.place(exhausted)
        out.branch(out.convert(self.registers.get(op.POOLED), Kind.BOOL), waiting, finished)
        out.place(waiting)  # The interpreter has the pool, and counts a BACKTRACK of its own.
        self._use_fuel(-1)
        self._jump_with_pc(_STOP, constant(interpreter.AFTER_FAULT))
        out.place(finished)
        self._jump_with_pc(_DISPATCH, self._call(interpreter.close_row, self.ints))

    def _write_dispatch(self, entry_points: set[int]) -> None:
        out = self.out
        goes_on = out.new_label()
        out.place(_DISPATCH)
        out.branch(self._has_fuel(), goes_on, _STOP, is_likely=True)
        out.place(goes_on)
        out.switch(self.registers.get(op.PC), {pc: label(pc) for pc in sorted(entry_points)}, _STOP)

    def _jump_with_pc(self, shared: str, pc: Value) -> None:
        self.registers.set(op.PC, pc)
        self.out.jump(shared)

    def _on_memory(self, function: Callable[..., Any], *more: Value | int) -> Value:
        values = (each if isinstance(each, Value) else constant(each) for each in more)
        return self._call(function, self.ints, self.reals, *values)

    def _has_fuel(self) -> Value:
        return operators.compare(self.out, ast.Gt, self.out.load(Kind.INT, self.fuel), constant(0))

    def _use_fuel(self, more: int = 0) -> None:
        """Take the instructions so far from the fuel, as must be done before any jump."""
        if count := self.uncounted + more:
            fuel = self.out.load(Kind.INT, self.fuel)
            left = operators.arithmetic(self.out, ast.Sub(), fuel, constant(count))
            self.out.store(left, self.fuel)
        self.uncounted = 0
