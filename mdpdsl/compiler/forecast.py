"""Stopping a search early, once it is clear that the model will not fit.

A search that runs into a limit has used most of the memory that the limit stands for. So once a
search is large, cheap samples look ahead: of the states, and of how many transitions a state
has. Each errs towards going on, and a model that is only a little too large meets the limit itself.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mdpdsl.compiler.codegen.state_layout import largest_span
from mdpdsl.compiler.explore import state_graph as g
from mdpdsl.compiler.explore.bfs import Search
from mdpdsl.compiler.vm import opcodes as op
from mdpdsl.diagnostics import Limits, MdpError
from mdpdsl.model.arrays import Integers
from mdpdsl.model.model import Model
from mdpdsl.semantics import ir

# The size of search at which to look ahead, and again as it grows. Looking takes about a second, so
# a smaller one would slow models that fit, and a larger one wastes more on the others.
_FIRST_LOOK = 40_000_000
_SIZE_OF_A_NODE = 4  # Beside that of a transition, in memory and in time.
_SIZE_OF_A_WAITING_OUTCOME = 20
_WORK_PER_SIZE = 40  # A search that works hard for each transition counts as larger.
_NODES_SAMPLED = 20_000  # To tell the stages' shares.
_STATES_TO_JUDGE_BY = 100  # The fewest expanded states in that sample that tell anything.
_FEWEST_NODES_TRIED = 10  # Nodes that are expanded alone, to count their transitions.
_MOST_NODES_TRIED = 24  # More give a surer mean, and take longer.
_MOST_SHARES_PER_NODE = 3  # Of the limit. With more, one very wide node could decide.
_MARGIN = 2  # A sample must show this many times the limit, so that chance refuses no model.
_WIDE_STEPS = 300  # A model with many states is taken to have so many steps as wide as any one.
# The longest stretches of the walkers who sample the states. A longer one is tried only while the
# count keeps growing by some factor, as it does where states are many by being far apart.
_STRETCHES = (2, 16, 64, 256)
_GROWTH = 3
_BEAM_GROWTH = 1.5  # Likewise, for beams that go twice as far.


class _Beams(NamedTuple):
    seeks_rare: bool
    least_width: int = 1


class Forecast:
    """Watches one search. Calling it raises a `LimitError` if the model clearly cannot fit."""

    def __init__(self, search: Search, explore: Callable[[ir.Program, Limits], Model]) -> None:
        self.program = search.frame.program
        self.limits = search.limits
        self._explore = explore
        self._next_look = _FIRST_LOOK
        self._has_sampled = False
        self._beams = [_Beams(seeks_rare=True), _Beams(seeks_rare=False)]  # Those yet to send.
        self._states = 0  # At least, by the samples,
        self._acting_states = 0  # and likewise for those that come before any horizon.

    def __call__(self, search: Search) -> None:
        size = _size(search) + _SIZE_OF_A_NODE * search.count(g.NODES)
        size = max(size, search.count(g.WORK) // _WORK_PER_SIZE)
        if size < self._next_look or self.program.objective.horizon == 0:
            return
        self._next_look = size + size // 2
        self._refuse_if_too_large(search)
        combinations = math.prod(len(slot.variable.values) for slot in self.program.slots)
        if self.program.table:
            return
        if self._has_sampled:
            self._send_beams(search)
        elif combinations > self.limits.max_states or _too_many_transitions(search, combinations):
            self._has_sampled = True
            self._send_beams(search)
            self._send_walkers(search)

    def _send_beams(self, search: Search) -> None:
        """Send the next kind. If it is still spreading at the end, it will go again, but wider."""
        from mdpdsl.compiler.beam_census import acting_states_at_least, affordable_width

        width = affordable_width(search)
        if not self._beams or width < self._beams[0].least_width:
            return
        seeks_rare = self._beams.pop(0).seeks_rare
        before = 0
        for states in acting_states_at_least(search, width, seeks_rare):
            self._note_states(search, states, do_act=True)
            if states <= _BEAM_GROWTH * before:
                return
            before = states
        self._beams.append(_Beams(seeks_rare, 2 * width))

    def _send_walkers(self, search: Search) -> None:
        for states in self._state_counts():
            self._note_states(search, states, do_act=self.program.objective.horizon is None)

    def _note_states(self, search: Search, states: int, do_act: bool) -> None:
        self._states = max(self._states, _rounded_down(states))
        if do_act:
            self._acting_states = max(self._acting_states, _rounded_down(states))
        self._refuse_if_too_large(search)

    def _refuse_if_too_large(self, search: Search) -> None:
        """Refuse the model, if the samples and the nodes that were found show that need."""
        states = self._states
        span = largest_span(self.program.slots)
        subject = "a sample shows that there are over {count}"
        self.limits.require("max_states", states, f"{subject} states", span)
        if _too_many_transitions(search, self._acting_states):
            count = _MARGIN * self.limits.max_transitions
            self.limits.require("max_transitions", count, f"{subject} transitions", span)
        machine = search.machine
        if machine[op.NODE] > 0 and states > _WIDE_STEPS**2:  # The root's step is the start.
            outcomes = _rounded_down(machine[op.POOLED])
            wide = (
                f"a step has over {outcomes:,} outcomes, and {_WIDE_STEPS} like it have {{count}}"
            )
            self.limits.require("max_transitions", _WIDE_STEPS * outcomes, wide, machine.span)

    def _state_counts(self) -> Iterator[int]:
        """Rising lower bounds on the number of states, the cheapest first.

        Equal probabilities reach the states behind rare draws, and true ones those behind long runs
        of common draws.
        """
        from mdpdsl.compiler.native.dynamics import ProgramDynamics
        from mdpdsl.sampling.census import states_at_least
        from mdpdsl.sampling.simulator import Simulator

        simulators = [
            Simulator(
                ProgramDynamics(
                    self.program, self.limits, self._explore, equal_probabilities=is_equal
                )
            )
            for is_equal in (False, True)
        ]
        most = 0
        for stretch in _STRETCHES:
            before = most
            for simulator in simulators:
                with suppress(MdpError):  # The search itself will report it.
                    most = max(most, states_at_least(simulator, stretch))
                yield most
                if stretch == _STRETCHES[-1]:  # It is too long to try twice.
                    return
            if most <= _GROWTH * before:
                return


def _too_many_transitions(search: Search, acting: int) -> bool:
    """Whether some block has too many transitions, given at least so many states that act."""
    begun = search.count(g.BEGUN)
    found = search.count(g.NODES)
    horizon = search.frame.program.objective.horizon
    # States at the horizon have no transitions, and may be nearly all of them.
    if horizon is not None and search.machine[op.DEPTH] >= horizon * search.frame.stage_count:
        return False
    if found - begun < _MOST_NODES_TRIED:
        return False
    sample = np.random.default_rng(begun).integers(1, found, _NODES_SAMPLED)
    stages = search.frame.stage_of(search.keys[sample])
    nodes_per_sample = found / _NODES_SAMPLED
    if horizon is None:
        acting = max(acting, int(np.count_nonzero(stages == 0) * nodes_per_sample))
    expanded = sample[(stages == 0) & (sample < begun)]
    for stage in range(search.frame.stage_count):
        nodes = sample[stages == stage]
        waiting = nodes[nodes >= begun]
        count = len(waiting) * nodes_per_sample
        count = max(count, acting * (_nodes_per_state(search, nodes, expanded) if stage else 1))
        is_sampled = len(waiting) >= _MOST_NODES_TRIED
        if is_sampled and _exceed_their_share(search, waiting, int(count)):
            return True
    return False


def _nodes_per_state(search: Search, nodes: Integers, expanded: Integers) -> float:
    """How many new nodes each of the later `expanded` states has led to. Both are samples.

    The earlier states would mislead where all states lead to the same nodes.
    """
    if len(expanded) < _STATES_TO_JUDGE_BY:
        return 1
    first_late_row = search.graph.first_rows[int(np.median(expanded))]
    late_nodes = np.count_nonzero(search.graph.parent_rows[nodes] >= first_late_row)
    return float(2 * late_nodes / len(expanded))


def _exceed_their_share(search: Search, nodes: Integers, count: int) -> bool:
    """Whether nodes like these, of which there are `count`, have too many transitions on average.

    A node counts for a few times its share at most, so that one very wide node cannot decide.
    """
    share = _MARGIN * search.limits.max_transitions // max(count, 1) + 1
    total = 0
    for tried, node in enumerate(nodes[:_MOST_NODES_TRIED].tolist(), 1):
        total += _transitions_of(search, node, _MOST_SHARES_PER_NODE * share)
        if tried >= _FEWEST_NODES_TRIED and 2 * total < tried * share:
            return False
    return total > tried * share


def _stored(search: Search) -> int:
    return max(search.count(g.ENTRIES), search.count(g.ROWS))


def _size(search: Search) -> int:
    return _stored(search) + _SIZE_OF_A_WAITING_OUTCOME * search.machine[op.POOLED]


def _transitions_of(search: Search, node: int, most: int) -> int:
    """Expand one node by itself, and count its transitions up to `most`."""
    alone = search.aside(search.keys[node : node + 1].copy())
    while _stored(alone) < most:
        if alone.advance() in (op.DONE, op.FAULT):
            break
        if _size(alone) > _FIRST_LOOK:  # Then the outcomes that wait to merge must tell.
            return min(max(_stored(alone), alone.machine[op.POOLED]), most)
    return min(_stored(alone), most)


def _rounded_down(count: int) -> int:
    """To two digits, which is all that a sample can tell."""
    unit: int = 10 ** max(len(str(count)) - 2, 0)
    return count // unit * unit
