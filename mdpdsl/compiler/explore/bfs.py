"""Breadth-first search: gives the machines nodes and memory, and holds them to the limits."""

import math
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Protocol

import numpy as np

from mdpdsl.compiler.codegen.assembler import Routine
from mdpdsl.compiler.codegen.state_layout import Frame, largest_span
from mdpdsl.compiler.explore import state_graph as g
from mdpdsl.compiler.explore.buffers import growing, new_graph
from mdpdsl.compiler.explore.state_graph import StateGraph, logged
from mdpdsl.compiler.explore.turns import Rotation, explore
from mdpdsl.compiler.explore.workers import Workers
from mdpdsl.compiler.vm import opcodes as op
from mdpdsl.compiler.vm.hash_table import KeyTable
from mdpdsl.compiler.vm.memory import Machine
from mdpdsl.diagnostics import LimitError, Limits, Span
from mdpdsl.model.arrays import Flags, Integers
from mdpdsl.system import progress
from mdpdsl.system.cores import usable_cores
from mdpdsl.system.threads import ThreadGroup

# Instructions between returns to Python: a few milliseconds' worth, so that Ctrl-C is prompt.
_FUEL_UNCOMPILED = 1_500
_FUEL_COMPILED = 2_000_000

# In guessing the work ahead: too low a guess wastes time uncompiled, and too high loads LLVM.
_NODES_TO_JUDGE_BY = 8
_PASSES_PER_INSTRUCTION = 3
_MANY_COMBINATIONS = 2000  # A model with more is taken to have
_LEAST_GROWTH = 20  # at least this many times the work so far ahead of it.

# The work that is worth as much as compiling a routine: a fixed part, and a part for each of its
# instructions. Less makes mid-size models wait for LLVM, and more interprets large ones for longer.
_WORK_TO_GENERATE = 40_000_000
_WORK_PER_INSTRUCTION = 160_000
_SHARE_TO_JUDGE_BY = 0.03  # Of that work, which is done before the rest is guessed.
_SHRUNK = 0.9  # Of its longest. A queue wavers a little while the search still spreads.
_MOST_GENERATED = 5000  # Instructions. Compiling more would hold up Ctrl-C for seconds.


class GeneratedCode(Protocol):
    """A routine as machine code, which lasts as long as this does."""

    address: int


class Search:
    """One run of a routine over a queue that starts with `keys`, and goes on if it `spreads`."""

    def __init__(
        self,
        frame: Frame,
        routine: Routine,
        limits: Limits,
        keys: Integers,
        actions: Integers,
        spreads: bool = True,
    ) -> None:
        self.frame = frame
        self.routine = routine
        self.limits = limits
        self.spreads = spreads
        self.graph = new_graph(frame, keys, actions, spreads)
        self.threads = len(usable_cores())
        self.workers = Workers(routine, self.threads)
        self.rerun_workers: list[Workers] = []  # Of the searches that `rerun` has made.
        self.most_work = math.inf  # Beyond this, it raises a `LimitError`.
        self.watch: Callable[[Search], None] | None = None  # Called often; it may raise one too.
        self.generate: Callable[[Routine], GeneratedCode] | None = None  # For a long search.
        self._generating: Future[GeneratedCode] | None = None
        self._generated: GeneratedCode | None = None
        self._domain_sizes = sorted(len(slot.variable.values) for slot in frame.slots)
        self._longest_queue = 0
        self._fuel_spent = 0
        self._is_compiled = False

    def rerun(self, routine: Routine, frame: Frame, states: Integers) -> "Search":
        """A search that runs another routine on just these nodes of ours, which are states."""
        keys = np.zeros((len(states), frame.key_width), np.int64)
        known = self.frame.states(self.keys[states]).keys
        keys[:, : known.shape[1]] = known
        search = Search(frame, routine, self.limits, keys, self.action_keys, spreads=False)
        search.most_work = self.most_work
        search.generate = self.generate
        self.rerun_workers.append(search.workers)
        return search

    def aside(self, keys: Integers) -> "Search":
        """A search that runs our routine on just these nodes, with no regard to a horizon."""
        actions = self.action_keys.copy()
        search = Search(self.frame, self.routine, self.limits, keys, actions, spreads=False)
        search._generated = self._generated
        return search

    def count(self, counter: int) -> int:
        return int(self.graph.counts[counter])

    @property
    def machine(self) -> Machine:
        """The one whose job is the earliest that is unfinished."""
        return self.workers.current

    @property
    def keys(self) -> Integers:
        """(nodes, words)"""
        width = self.frame.key_width
        return self.graph.keys[: self.count(g.NODES) * width].reshape(-1, width)

    @property
    def key_table(self) -> KeyTable:
        graph = self.graph
        return KeyTable(graph.keys, graph.buckets, self.frame.key_width, self.count(g.SHIFT))

    @property
    def action_keys(self) -> Integers:
        """(actions, words)"""
        width = self.frame.action_width
        return self.graph.actions[: self.count(g.ACTIONS) * width].reshape(-1, width)

    @property
    def taken(self) -> Flags:
        """For each action, whether some state has it."""
        return self.graph.taken[: self.count(g.ACTIONS)]

    def release(self, *names: str) -> None:
        """Free the memory of these arrays of the graph."""
        self.graph = self.graph._replace(**dict.fromkeys(names))  # type: ignore[arg-type]

    def advance(self) -> int:
        """Run for a moment; the status is DONE, FAULT or another that means "call again"."""
        kernel = explore.compiled() if self._is_compiled else explore.sized(self._work_ahead())
        is_compiled = self._is_compiled = kernel != explore.uncompiled
        fuel = _FUEL_COMPILED if is_compiled else _FUEL_UNCOMPILED
        status = self._take_turns(kernel, fuel)
        if status == op.PAUSED:
            self._fuel_spent += fuel
            self.workers.take_back_overrun(self.graph.counts)
        elif status != op.FAULT:
            self.workers.dismiss_helpers()
        self._hold_to_limits()
        self._attend_to_generated_code()
        progress.report(f"exploring: {self.count(g.NODES):,} states")
        if status == op.GRAPH_FULL:
            for graph in growing(self.graph, self.frame, *logged(self.machine.ints)):
                self.graph = graph
        elif status == op.HEAP_FULL:
            self.machine.grow_heap(self.limits)
        elif status == op.POOL_FULL:
            self.machine.grow_pool(self.limits)
        if status == op.DONE and self._generating and not self._generating.cancel():
            self._generating.result()  # A fork must not find a thread that holds LLVM's lock.
        return status

    def _take_turns(self, kernel: Callable[..., int], fuel: int) -> int:
        needs_help = self._is_compiled and self.workers.needs_help(self.graph.counts)
        rotation = self.workers.rotation(self._generated.address if self._generated else 0)
        if needs_help:
            is_generating = self._generating is not None and not self._generating.done()
            job = partial(_help, rotation, self.graph, self._generated)
            self.workers.call_helpers(job, busy_threads=2 if is_generating else 1)
        return kernel(rotation, self.graph, fuel, True)

    def _attend_to_generated_code(self) -> None:
        """Start to compile the routine once that pays, on another thread if there is one."""
        if self._generated or not self.generate:
            return
        if self._generating:
            if self._generating.done() and not self._generating.cancelled():
                self._generated = self._generating.result()
                self.workers.dismiss_helpers()  # They come back with it.
        elif self._generating_pays():
            self.workers.dismiss_helpers()  # One of their threads is needed.
            if self.threads == 1:
                self._generated = self.generate(self.routine)
            else:
                self._generating = ThreadGroup(2).offer(partial(self.generate, self.routine))

    def _generating_pays(self) -> bool:
        """Whether the rest of the search is likely to be long enough to repay compiling.

        Until its queue begins to shrink, a search is taken to have as much again ahead of it.
        """
        size = len(self.routine.code)
        cost = _WORK_TO_GENERATE + _WORK_PER_INSTRUCTION * size
        work = self.count(g.WORK)
        begun = self.count(g.BEGUN)
        queue = self.count(g.NODES) - begun
        self._longest_queue = max(self._longest_queue, queue)
        if size > _MOST_GENERATED or work < _SHARE_TO_JUDGE_BY * cost:
            return False
        nodes_ahead = self._likely_nodes() - (begun if queue < _SHRUNK * self._longest_queue else 0)
        return work * nodes_ahead > cost * begun

    def _likely_nodes(self) -> int:
        """The two largest domains are seldom declared much larger than is reached."""
        found = self.count(g.NODES)
        return max(math.prod(self._domain_sizes[-2:]), found) if self.spreads else found

    def _work_ahead(self) -> float:
        """A guess in passes of a plain loop, to decide whether machine code will pay."""
        found = self.count(g.NODES)
        begun = self.count(g.BEGUN)
        # The root's work, which can be most of it at first, goes with the nodes that it finds.
        nodes_so_far = begun if begun > _NODES_TO_JUDGE_BY else found or 1
        growth = _PASSES_PER_INSTRUCTION * (self._likely_nodes() / nodes_so_far - 1)
        least_growth = _LEAST_GROWTH if math.prod(self._domain_sizes) > _MANY_COMBINATIONS else 1
        return self._fuel_spent * max(growth, least_growth)

    def _hold_to_limits(self) -> None:
        nodes = self.count(g.NODES)
        # Each stage has about as many nodes as there are states; the exact count comes later.
        states = (nodes - 2) // self.frame.stage_count if self.spreads else 0
        entries = max(self.count(g.ENTRIES), self.count(g.ROWS)) - nodes
        for limit, count, things in (
            ("max_states", states, "states"),
            ("max_transitions", entries, "transitions"),
            ("max_items", self.count(g.ACTIONS), "actions"),
        ):
            allowed = getattr(self.limits, limit)
            if count > allowed:
                # How far a search overshoots depends on the number of threads, so that is not said.
                subject = f"the search has found at least {{count}} {things}"
                self.limits.require(limit, allowed + 1, subject, self._blamed_for(limit))
        if self.count(g.WORK) + self.count(g.OPEN_WORK) > self.most_work:
            raise LimitError.of("too-large", "the search takes more work than it is worth")
        if self.watch:
            self.watch(self)

    def _blamed_for(self, limit: str) -> Span | None:
        program = self.frame.program
        if limit == "max_items" and program.actions:
            return program.actions[int(self.action_keys[self.limits.max_items, 0])].span
        return largest_span(program.slots) or self.routine.spans[0]


def _help(rotation: Rotation, graph: StateGraph, _keep_alive: GeneratedCode | None) -> int:
    """A helper may outlast a search that has raised an error, and must not outlast its code."""
    return explore.compiled()(rotation, graph, _FUEL_COMPILED, False)
