"""The interpreter of the register machine that explores a model.

For each node that it has claimed it runs the code, which logs a row per action and an entry per
outcome. All of its state is in its arrays, so it can stop before any instruction, for more room or
to let Python run, and go on from there. `opcodes` says what each instruction does.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpdsl.compiler.vm import opcodes as op
from mdpdsl.compiler.vm import operations
from mdpdsl.compiler.vm.backtracking import (
    MergePool,
    next_option,
    next_waiting,
    open_choice,
    wait_at,
)
from mdpdsl.compiler.vm.distributions import check_sum, push_cells, push_distribution, push_option
from mdpdsl.compiler.vm.hash_table import copy_words
from mdpdsl.compiler.vm.summation import add_gain, two_sum
from mdpdsl.jit.kernel import call_native, inlined
from mdpdsl.model.arrays import Floats, Integers
from mdpdsl.model.laws.continuous import NORMAL

# Every routine begins with NEXT_NODE and BACKTRACK.
AFTER_FAULT = 1
NODE_START = 2


class Memory(NamedTuple):
    code: NDArray[np.uint32]  # (4 * instructions,)
    ints: Integers
    reals: Floats  # A view of `ints`.
    generated: int  # The address of the code as `native/exploring.py` compiles it, or 0.


@inlined
def run(memory: Memory, pool: MergePool, nodes: Integers, fuel: int) -> int:
    """Like `execute`. Any generated code does what it can, and the interpreter does the rest."""
    ints = memory.ints
    while True:
        allowed = fuel
        if memory.generated:
            fuel = call_native(memory.generated, ints.ctypes.data, nodes.ctypes.data, fuel)
            ints[op.WORK] += allowed - fuel
            allowed = 1
        fuel += execute(memory, pool, nodes, allowed) - allowed
        if fuel <= 0 or ints[op.STATUS] != op.PAUSED:
            return max(fuel, 0)


@inlined
def execute(memory: Memory, pool: MergePool, nodes: Integers, fuel: int) -> int:
    """Run at most `fuel` instructions, note in STATUS why it stopped, and give the fuel left.

    `nodes` has the keys of the nodes. The commonest instructions stand in this one function, which
    Numba compiles to a jump table.
    """
    code, ints, reals, _ = memory
    status = op.PAUSED
    pc = following = np.uint32(ints[op.PC])
    ints[op.WORK] += fuel
    while fuel:
        fuel -= 1
        pc = following
        following = np.uint32(pc + 1)
        at = 4 * int(pc)
        operation = int(code[at])
        a, b, c = code[at + 1], code[at + 2], code[at + 3]
        status = op.FAULT  # What a `break` means unless it says otherwise.
        if operation == op.MOVE:
            ints[a] = ints[b]
        elif operation == op.LOAD:
            ints[a] = ints[np.uint64(b + ints[c])]
        elif operation == op.JUMP:
            following = a
        elif operation == op.CALL:
            ints[b] = following
            following = a
        elif operation == op.JUMP_TO:
            following = np.uint32(ints[b])
        elif operation == op.SWITCH:
            case = min(np.uint64(ints[b]) - np.uint64(ints[c]), np.uint64(ints[c + 1]))
            following = np.uint32(ints[np.uint64(c + 2) + case])
        elif operation == op.SIEVE:
            ints[a] = _sieve(ints, b, c)
        elif operation == op.NEXT_CASE:
            following = np.uint32(ints[np.uint64(c + take_lowest_bit(ints, b))])
        # Storing the address makes each a true branch, which the processor can predict.
        elif operation == op.IF_EQUAL:
            if ints[b] == ints[c]:
                ints[op.PC] = following = a
        elif operation == op.IF_UNEQUAL:
            if ints[b] != ints[c]:
                ints[op.PC] = following = a
        elif operation == op.IF_LESS:
            if ints[b] < ints[c]:
                ints[op.PC] = following = a
        elif operation == op.IF_AT_MOST:
            if ints[b] <= ints[c]:
                ints[op.PC] = following = a
        elif operation == op.REPEAT:
            if ints[b] < ints[c]:
                ints[b] += 1
                following = a
        elif operation == op.ADD:
            if not _store(ints, a, operations.add(ints[b], ints[c])):
                break
        elif operation == op.SUBTRACT:
            if not _store(ints, a, operations.subtract(ints[b], ints[c])):
                break
        elif operation == op.MULTIPLY:
            if not _store(ints, a, operations.multiply(ints[b], ints[c])):
                break
        elif operation == op.MIN:
            _store(ints, a, operations.minimum(ints[b], ints[c]))
        elif operation == op.MAX:
            _store(ints, a, operations.maximum(ints[b], ints[c]))
        elif operation == op.CLAMP:
            ints[a] = operations.clamp(ints[b], ints[c], ints[c + 1])
        elif operation == op.ADD_REAL:
            if not _store(reals, a, operations.add_real(reals[b], reals[c])):
                break
        elif operation == op.MULTIPLY_REAL:
            if not _store(reals, a, operations.multiply_real(reals[b], reals[c])):
                break
        elif operation == op.TO_REAL:
            _store(reals, a, operations.to_real(ints[b]))
        elif operation == op.BOUNDS:
            if not 0 <= ints[b] < ints[c]:
                break
        elif operation == op.PLACE:
            ints[a] = operations.place_among_close_keys(
                ints[b], ints[c], ints[c + 1], ints[c + 2], ints
            )
        elif operation == op.GET:
            _get(ints, a, ints[b], c)
        elif operation == op.SET:
            if not _set(ints, ints[a], b):
                break
        elif operation == op.PUT:
            ints[a] = ints[a] & ints[b] | ints[c]
        elif operation == op.GAIN:
            add_gain(ints, reals, a, reals[b])
        elif operation == op.OPTION:
            push_option(ints, reals, ints[b], reals[c])
        elif operation == op.NEXT_NODE:
            if not next_node(ints, nodes):
                status = op.DONE
                break
            following = np.uint32(NODE_START)
        elif operation == op.ROW:
            if not open_row(ints, reals, ints[b], c, a):
                status = op.LOG_FULL
                break
        elif operation == op.CHECK_SUM:
            if not check_sum(ints, reals, a, ints[b]):
                break
        elif operation >= op.EMIT:
            if operation == op.EMIT:
                if not emit(ints):
                    status = op.LOG_FULL
                    break
            elif operation == op.MERGE:
                if ints[op.POOLED] == len(pool.probabilities):
                    status = op.POOL_FULL
                    break
                wait_at(np.int64(a), ints, reals, pool)
            elif operation != op.BACKTRACK:
                branch(operation, ints, reals, a, b, c, following)
            if operation != op.EMIT or not a:
                following = np.uint32(_backtrack(ints, reals, pool))
        elif operation <= op.IF_AT_MOST_REAL:
            if _compare_reals(operation, reals[b], reals[c]):
                following = a
        else:
            status = _rare(operation, ints, reals, a, b, c)
            if status != op.RUNNING:
                break
        status = op.PAUSED
    ints[op.PC] = following if status == op.PAUSED else pc
    ints[op.STATUS] = status
    ints[op.WORK] -= fuel
    return fuel


@inlined
def _sieve(ints: Integers, first: Any, count: Any) -> Any:
    bits = -1
    at = int(first)
    end = first + 2 * count
    while at < end and bits:  # The second test also keeps the loop from slow vector code.
        table = ints[np.uint64(at)]
        index = ints[np.uint64(ints[np.uint64(at + 1)])]
        bits &= ints[np.uint64(table + index)]
        at += 2
    return bits


@inlined
def take_lowest_bit(ints: Integers, register: Any) -> int:
    """Clear a register's lowest bit, and give that bit's place in the table of a NEXT_CASE."""
    bit = ints[register] & -ints[register]
    ints[register] &= ints[register] - 1
    return int(np.int64(np.uint64(bit) * np.uint64(op.DE_BRUIJN) >> np.uint64(58)))


@inlined
def _rare(operation: int, ints: Integers, reals: Floats, a: Any, b: Any, c: Any) -> int:
    """Run an instruction from SEARCH to FAIL, and give the machine's status."""
    if operation == op.SEARCH:
        ints[a] = operations.search(ints[b], c, ints, ints)
    elif operation == op.SEARCH_REAL:
        ints[a] = operations.search(reals[b], c, ints, reals)
    elif operation <= op.ROUND:
        is_valid = _store(ints, a, _rare_whole(operation, ints, reals, b, c))
        return op.RUNNING if is_valid else op.FAULT
    elif operation <= op.FUNCTION:
        return op.RUNNING if _store(reals, a, _rare_real(operation, reals, b, c)) else op.FAULT
    elif operation == op.DRAW and a >= NORMAL:
        return push_cells(int(a), ints, reals, int(b), int(c))
    elif operation == op.DRAW:
        return push_distribution(a, ints, reals, b, c)
    else:
        return op.FAULT
    return op.RUNNING


@inlined
def _rare_whole(operation: int, ints: Integers, reals: Floats, b: Any, c: Any) -> tuple[int, bool]:
    if operation == op.FLOOR_DIVIDE:
        return operations.floor_divide(ints[b], ints[c])
    if operation == op.MODULO:
        return operations.modulo(ints[b], ints[c])
    if operation == op.POWER:
        return operations.power(ints[b], ints[c])
    if operation == op.FLOOR:
        return operations.floor(reals[b])
    return operations.round_to_even(reals[b])


@inlined
def _rare_real(operation: int, reals: Floats, b: Any, c: Any) -> tuple[float, bool]:
    if operation == op.SUBTRACT_REAL:
        return operations.subtract_real(reals[b], reals[c])
    if operation == op.DIVIDE:
        return operations.divide(reals[b], reals[c])
    if operation == op.FLOOR_DIVIDE_REAL:
        return operations.floor_divide_real(reals[b], reals[c])
    if operation == op.MODULO_REAL:
        return operations.modulo_real(reals[b], reals[c])
    if operation == op.POWER_REAL:
        return operations.power_real(reals[b], reals[c])
    if operation == op.MIN_REAL:
        return operations.minimum_real(reals[b], reals[c])
    if operation == op.MAX_REAL:
        return operations.maximum_real(reals[b], reals[c])
    return operations.apply_function(c, reals[b])


@inlined
def _store(memory: Any, register: Any, checked: tuple[Any, bool]) -> bool:
    """Keep a result if it is valid. After a fault, its message needs the operands as they were."""
    result, is_valid = checked
    if is_valid:
        memory[register] = result
    return is_valid


@inlined
def _compare_reals(operation: int, left: float, right: float) -> bool:
    if operation <= op.IF_UNEQUAL_REAL:
        return (left == right) == (operation == op.IF_EQUAL_REAL)
    return left < right if operation == op.IF_LESS_REAL else left <= right


@inlined
def _get(ints: Integers, first: Any, field: Any, count: Any) -> None:
    """Unpack `count` consecutive fields into the registers from `first`."""
    for register in range(first, first + count):
        at = np.uint32(field)
        word = ints[np.uint32(ints[at + op.WORD])]
        code = operations.code_in_word(word, ints[at + op.SHIFT], ints[at + op.MASK])
        value = operations.value_of_code(code, ints[at + op.LOW], ints[at + op.VALUES], ints)
        ints[np.uint32(register)] = value
        field += op.FIELD_LENGTH


@inlined
def _set(ints: Integers, field: Any, value: Any) -> bool:
    """Pack the value at `value` into a field; false if it is outside the field's domain."""
    at = np.uint32(field)
    code, is_inside = operations.code_of_value(ints[value], ints[at + op.LOW], ints[at + op.SIZE])
    if is_inside:
        word = np.uint32(ints[at + op.WORD])
        ints[word] = operations.word_with_code(
            ints[word], code, ints[at + op.SHIFT], ints[at + op.MASK]
        )
    return is_inside


@inlined
def next_node(ints: Integers, nodes: Integers) -> bool:
    """Copy the next claimed node's key to the frame and after it; false if there is none."""
    node = ints[op.NODE] + 1
    width = ints[op.KEY_WIDTH]
    if node == ints[op.END_NODE]:
        return False
    ints[op.NODE] = node
    copy_words(ints, op.FRAME + ints[op.FRAME_WIDTH], nodes, node * width, width)
    copy_words(ints, op.FRAME, nodes, node * width, width)
    return True


@inlined
def open_row(ints: Integers, reals: Floats, action: Any, arguments: Any, after: Any) -> bool:
    """Log a row with no gains yet, and reset the frame to the node; false if the log is full."""
    row = ints[op.ROW_TOP]
    end = row + ints[op.ROW_WIDTH]
    if end > ints[op.ENTRY_LOG]:
        return False
    ints[np.uint64(row + op.ROW_NODE)] = ints[op.NODE]
    ints[np.uint64(row + op.ROW_ENTRIES)] = ints[op.ENTRY_TOP]
    ints[np.uint64(row + op.ROW_ACTION)] = action
    at = row + op.ROW_ACTION + 1
    word = 0
    while at + word < end:
        given = ints[np.uint64(ints[op.ARGUMENTS] + word)] if word < arguments else 0
        ints[np.uint64(at + word)] = given
        word += 1
    ints[op.ROW_TOP] = end
    ints[op.AFTER_ROW] = after
    ints[op.ROWS] += 1
    reals[op.PROBABILITY] = 1.0
    copy_words(ints, op.FRAME, ints, op.FRAME + ints[op.FRAME_WIDTH], ints[op.FRAME_WIDTH])
    return True


@inlined
def emit(ints: Integers) -> bool:
    """Log the outcome in hand as an entry; false if the log is full."""
    entry = ints[op.ENTRY_TOP]
    width = ints[op.FRAME_WIDTH]
    if entry + width >= ints[op.HEAP]:
        return False
    ints[np.uint64(entry)] = ints[op.PROBABILITY]
    copy_words(ints, entry + 1, ints, op.FRAME, width)
    ints[op.ENTRY_TOP] = entry + 1 + width
    return True


@inlined
def branch(operation: int, ints: Integers, reals: Floats, a: Any, b: Any, c: Any, pc: Any) -> None:
    """Open a choice among the pushed options, which are normalised, or among stored ones."""
    first, last = ints[b], ints[c]
    total = 1.0
    if operation == op.BRANCH:
        first, last = ints[op.OPTIONS], ints[op.TOP]
        total = error = 0.0
        for option in range(first + 1, last, 2):
            total, rounded_away = two_sum(total, reals[option] if reals[option] > 0 else 0.0)
            error += rounded_away
        total += error
    open_choice(ints, reals, a, first, last, pc, total)


@inlined
def _backtrack(ints: Integers, reals: Floats, pool: MergePool) -> Any:
    """The instruction at which the row's next outcome goes on, or else the one after the row."""
    pc = next_option(ints, reals)
    if not pc and ints[op.POOLED]:
        pc = next_waiting(ints, reals, pool)
    return pc if pc else close_row(ints)


@inlined
def close_row(ints: Integers) -> int:
    """Gives the instruction after the row."""
    pc = ints[op.AFTER_ROW]
    ints[op.AFTER_ROW] = 0
    return int(pc)
