"""Code that runs through the actions that are available, and through their arguments."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial

from mdpdsl.compiler.codegen.assembler import Label
from mdpdsl.compiler.codegen.guard_tables import Guard, Guards, Needs, all_of, any_of, conjuncts
from mdpdsl.compiler.vm import opcodes as op
from mdpdsl.semantics import ir

# What may take the place of `each_argument`.
ArgumentLoop = Callable[[Guards, ir.Parameter, int], AbstractContextManager[None]]


def each_pair(
    guards: Guards,
    actions: Sequence[ir.Action],
    write_pair: Callable[[int], None],
    argument_loop: ArgumentLoop | None = None,
) -> None:
    """Call `write_pair` with each action's number, inside its parameters' loops and its guard."""
    expressions = guards.expressions
    out = guards.out
    has_fallback = any(action.fallback for action in actions)
    rows_before = out.compute(op.MOVE, op.ROWS) if has_fallback else 0

    def write_action(number: int, first_loop: int = 0) -> None:
        """The parameters before `first_loop` have their values already."""
        action = actions[number]
        done, skip = Label(), Label()
        shown = out.shown
        out.span = action.span
        if action.fallback:  # It is available only where no other action is.
            expressions.compare("!=", op.ROWS, rows_before, done)
        with ExitStack() as loops:
            for place, parameter in enumerate(action.parameters):
                register = expressions.locals[parameter.local] = expressions.action_key + 1 + place
                if place >= first_loop:
                    loop = (argument_loop or each_argument)(guards, parameter, register)
                    loops.enter_context(loop)
                if parameter.local.name:
                    out.shown += ((parameter.local, register),)
            if action.guard and action.parameters:
                expressions.jump(action.guard, False, skip)
            write_pair(number)
            out.place(skip)
        out.shown = shown
        out.place(done)

    def write_option(number: int, options: _Options, option: int) -> None:
        options.call(option)
        if option == len(options.parameter.options) - 1:
            expressions.forget()  # What this option's condition computed, the others did not.
            with options.subroutine():
                write_action(number, first_loop=1)

    cases: list[tuple[Guard, Callable[[], None]]] = []
    for number, action in enumerate(actions):
        if argument_loop or not _is_sieved_by_option(guards, action):
            cases.append((_guard(guards, action), partial(write_action, number)))
            continue
        options = _Options(guards, action.parameters[0], expressions.action_key + 1)
        for option, guard in enumerate(_option_guards(guards, action)):
            cases.append((guard, partial(write_option, number, options, option)))
    guards.each_that_holds([guard for guard, _ in cases], lambda case: cases[case][1]())


def _is_sieved_by_option(guards: Guards, action: ir.Action) -> bool:
    """Whether the options of its first parameter join the sieve of the actions."""
    if action.fallback or not action.parameters:
        return False
    return any(guards.needs(condition).allowed for condition, _ in action.parameters[0].options)


def _option_guards(guards: Guards, action: ir.Action) -> Iterator[Guard]:
    """For each option of the first parameter."""
    first, *others = action.parameters
    rest = all_of([*(_needs(guards, each) for each in others), guards.needs(action.guard)])
    for condition, value in first.options:
        yield Guard(conjuncts(condition), all_of([Needs({}, safe=guards.needs(value).safe), rest]))


def _guard(guards: Guards, action: ir.Action) -> Guard:
    """A guard that may read parameters is tested in their loops, and only sieved before them."""
    if not action.parameters:
        return Guard(conjuncts(action.guard))
    needs = [_needs(guards, parameter) for parameter in action.parameters]
    return Guard((), all_of([*needs, guards.needs(action.guard)]))


def _needs(guards: Guards, parameter: ir.Parameter) -> Needs:
    """What it takes for a parameter to have any value."""
    if parameter.bounds:
        return Needs({})
    return any_of(
        all_of([guards.needs(condition), Needs({}, safe=guards.needs(value).safe)])
        for condition, value in parameter.options
    )


@contextmanager
def each_argument(guards: Guards, parameter: ir.Parameter, register: int) -> Iterator[None]:
    """The code inside is a loop's body, or a subroutine for each option whose condition holds."""
    expressions = guards.expressions
    if parameter.bounds:
        low, high = map(expressions.value, parameter.bounds)
        with expressions.loop(register, low, high, parameter.span):
            yield
        return
    options = _Options(guards, parameter, register)
    guards.each_that_holds([Guard(conjuncts(each)) for each, _ in parameter.options], options.call)
    with options.subroutine():
        yield


class _Options:
    """Each option of a parameter puts its value in the register, and calls the same code."""

    def __init__(self, guards: Guards, parameter: ir.Parameter, register: int) -> None:
        self.expressions = guards.expressions
        self.out = guards.out
        self.parameter = parameter
        self.register = register
        self._entry = Label()
        self._return_address = self.out.reserve()

    def call(self, option: int) -> None:
        _, value = self.parameter.options[option]
        self.out.emit(
            op.MOVE, self.register, self.expressions.value(value, self.parameter.local.type)
        )
        self.out.emit(op.CALL, self._entry, self._return_address)

    @contextmanager
    def subroutine(self) -> Iterator[None]:
        done = Label()
        self.out.emit(op.JUMP, done)
        self.out.place(self._entry)
        with self.expressions.branch():
            yield
        self.out.emit(op.JUMP_TO, 0, self._return_address)
        self.out.place(done)
