"""A model that is not listed as the loop's environment, with arrays that grow between segments."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from mdpdsl.diagnostics import LimitError
from mdpdsl.jit.kernel import KernelError, call_native, inlined
from mdpdsl.jit.llvm.linker import Record
from mdpdsl.learners.bases import Basis
from mdpdsl.learners.rules.exploration import Pairs
from mdpdsl.learners.running.environment import FIRST_FEATURE, Environment, EnvironmentFunctions
from mdpdsl.learners.running.problem import missed_target
from mdpdsl.learners.unlisted import walk
from mdpdsl.learners.unlisted.basis import VariableBasis
from mdpdsl.learners.unlisted.met_states import END, MetStates, no_states, with_room
from mdpdsl.learners.unlisted.problem import NeedsListingError, UnlistedProblem
from mdpdsl.learners.unlisted.walk import RecentStates, Walk, Workspace
from mdpdsl.model.arrays import Floats, Integers
from mdpdsl.sampling.actors import Actor
from mdpdsl.sampling.dynamics import Fault
from mdpdsl.sampling.episodes.episode_loop import NOT_BEGUN, stream_of
from mdpdsl.sampling.simulator import no_steps_error

# A segment is short enough to add at most this many numbers to an array, for which there must be
# room. More saves calls of the loop, and makes the smallest table larger.
_GROWTH_IN_A_SEGMENT = 2**17
_STATES_IN_A_STEP = 2  # A start, and the next state.
_WHOLE_EPISODE = 2**62  # As `RecentStates.period`.


class WalkData(NamedTuple):
    """What the loop needs of a `Walk`."""

    code: int  # The address of `walk.move`.
    record: int  # The address of the walk.
    reward: Floats  # (1,)
    first_pair: Integers  # By state.
    end_pair: Integers
    pairs: Pairs  # 0, 1, 2, ...
    longest: int  # An episode is cut after this many steps.


@inlined
def _move(data: WalkData, pair: int, time: int) -> int:
    state = call_native(data.code, data.record, pair, time)
    if state < 0:
        raise KernelError  # `Walker.error` says what happened.
    return state


@inlined
def _reset(data: WalkData, generator: Generator) -> int:
    return _move(data, 0, NOT_BEGUN)


@inlined
def _observe(data: WalkData, state: int, time: int) -> tuple[int, Pairs]:
    return state, data.pairs[data.first_pair[state] : data.end_pair[state]]


@inlined
def _step(
    data: WalkData, state: int, choice: int, time: int, generator: Generator
) -> tuple[int, float, bool, bool]:
    next_state = _move(data, data.first_pair[state] + choice, time)
    terminated = next_state == END
    return next_state, data.reward[0], terminated, not terminated and time + 1 >= data.longest


_UNLISTED = EnvironmentFunctions(_reset, _observe, _step)


class WalkPlan(NamedTuple):
    """What all the runs of one learner share."""

    name: str  # The learner's.
    problem: UnlistedProblem
    policy: Actor | None  # The one whose values are predicted.
    basis: VariableBasis
    keeps_episode: bool  # Whether a linear learner reads the rows of a whole episode.
    longest: int
    most_states: int  # In a table, `END` included.


def new_workspace(problem: UnlistedProblem, met: MetStates, basis: VariableBasis) -> Workspace:
    return Workspace(
        actions=problem.action_index,
        available_keys=np.zeros_like(problem.action_index.keys),
        offered=np.zeros(len(problem.actions), np.int64),
        key=np.zeros(met.key_width, np.int64),
        features=np.zeros(basis.entry_count, np.int64),
        amounts=np.zeros(basis.entry_count),
    )


class Walker:
    """Owns one run's `Walk`. After `make_room` has grown it, `environment` must be read again."""

    def __init__(self, plan: WalkPlan, seed: np.uint64) -> None:
        self.plan = plan
        problem = plan.problem
        simulator = problem.simulator
        self._actor = plan.policy or Actor(simulator)
        self._actor_data = self._actor.new_data()
        self._move = simulator.link(walk.move, self._actor.bindings)
        self._pairs_each = 1 if plan.policy else len(problem.actions)
        met = no_states(problem)
        period = _WHOLE_EPISODE if plan.keeps_episode else _STATES_IN_A_STEP
        no_rows = np.zeros((0, plan.basis.entry_count))
        self.walk = Walk(
            seed=seed,
            cursor=np.zeros(3, np.int64),
            state=simulator.new_state(),
            action=simulator.new_action(),
            gains=simulator.new_gains(),
            reward=np.zeros(1),
            totals=np.zeros(FIRST_FEATURE + len(simulator.features)),
            workspace=new_workspace(problem, met, plan.basis),
            met=met,
            basis=plan.basis,
            recent=RecentStates(
                period, self._pairs_each, met.pair_action, no_rows.astype(np.int64), no_rows
            ),
            pair_action=met.pair_action,
            policy=self._actor_data.words,
            predicts=plan.policy is not None,
            has_hidden=problem.has_hidden,
            must_reach_target=problem.model.objective.must_reach_target,
        )
        self.make_room(0, 1)

    @property
    def pair_room(self) -> int:
        return len(self.walk.pair_action)

    @property
    def rows(self) -> Basis | None:
        """A linear learner's basis, with a row for each pair."""
        recent = self.walk.recent
        return Basis(recent.features, recent.amounts) if self.plan.basis.entry_count else None

    def safe_steps(self, steps: int) -> int:
        """As many of these steps as one segment may take."""
        if self.plan.basis.entry_count:
            growth = self.plan.basis.entry_count if self.plan.keeps_episode else 0
        elif (self.walk.met.state_room, self.pair_room) == self._largest_table():
            growth = 0
        else:
            growth = _STATES_IN_A_STEP * max(self._pairs_each, self.walk.met.key_width)
        return min(steps, max(_GROWTH_IN_A_SEGMENT // growth, 1)) if growth else steps

    def make_room(self, time: int, steps: int) -> bool:
        """Room for so many steps from this time in an episode. Says whether anything has grown."""
        if self.plan.basis.entry_count:
            return self._grow_recent_states(time, steps)
        met = self.walk.met
        new_states = _STATES_IN_A_STEP * steps
        needed_states = int(met.size[0]) + new_states
        needed_pairs = int(met.first_pair[met.size[0]]) + new_states * self._pairs_each
        most_states, most_pairs = self._largest_table()
        states = _doubled(met.state_room, needed_states, most_states)
        pairs = _doubled(met.pair_room, needed_pairs, most_pairs)
        if (states, pairs) == (met.state_room, met.pair_room):
            return False
        met = with_room(self.plan.problem, met, states, pairs)
        self.walk = self.walk._replace(met=met, pair_action=met.pair_action)
        self._rebuild_environment(met.first_pair, met.first_pair[1:])
        return True

    def error(self) -> BaseException:
        """What a `KernelError` from the walk stands for."""
        model = self.plan.problem.model
        episode, time, status = self.walk.cursor.tolist()
        if raised := self._actor_data.raised(status, self._actor):
            return raised
        if status == walk.FULL:
            return self._too_large()
        if status == walk.MISSED_TARGET:
            return missed_target(model)
        if status == walk.NO_STEPS:
            return no_steps_error(model.name)
        if status == walk.OTHER_ACTIONS:
            reason = "needs to know each state's actions, which depend on a hidden variable"
            return NeedsListingError(f"{self.plan.name} {reason}")
        stream = self._actor.simulator.link(stream_of)(self.walk.seed, episode, time)
        fault = Fault(status, self.walk.state, self.walk.action, np.uint64(stream))
        note = f"{self.plan.name} met this at step {time:,} of an episode"
        return self._actor.error(fault, () if time == NOT_BEGUN else (note,))

    def _largest_table(self) -> tuple[int, int]:
        """Its states and its pairs."""
        most_items = self.plan.problem.model.limits.max_items
        states = min(self.plan.most_states, most_items // self.walk.met.key_width + 1)
        return states, min((states - 1) * self._pairs_each, most_items)

    def _too_large(self) -> LimitError:
        limits = self.plan.problem.model.limits
        count = int(self.walk.met.size[0]) - 1
        limit = "max_states" if count == limits.max_states else "max_items"
        linear = "semi-gradient-td" if self.plan.policy else "semi-gradient-sarsa"
        return LimitError.of(
            "too-large",
            f"{self.plan.name} has met {count:,} states, and its table has no room for more",
            hint=f"use {linear}, which keeps no table; take fewer steps; or raise the limit of "
            f"{getattr(limits, limit):,} with `--{limit.replace('_', '-')} N` "
            f"(in Python, `limits=Limits({limit}=N)`)",
        )

    def _grow_recent_states(self, time: int, steps: int) -> bool:
        old = self.walk.recent
        needed = 1 + min(time + steps + 1, self.plan.longest + 1, old.period)
        if needed <= len(old.end_pair):
            return False
        entries = self.plan.basis.entry_count
        subject = f"{self.plan.name} would keep {{count}} numbers for the states of an episode"
        self.plan.problem.model.limits.require("max_items", time * entries, subject)
        first_pair = np.arange(max(needed, 2 * len(old.end_pair)) + 1) * self._pairs_each
        shape = (int(first_pair[-1]), entries)
        recent = old._replace(
            end_pair=first_pair[:-1].copy(),
            features=np.zeros(shape, np.int64),
            amounts=np.zeros(shape),
        )
        recent.end_pair[: len(old.end_pair)] = old.end_pair
        recent.features[: len(old.features)] = old.features
        recent.amounts[: len(old.amounts)] = old.amounts
        self.walk = self.walk._replace(recent=recent, pair_action=np.zeros(shape[0], np.int64))
        self._rebuild_environment(first_pair, recent.end_pair)
        return True

    def _rebuild_environment(self, first_pair: Integers, end_pair: Integers) -> None:
        self._record = Record(self.walk)  # The loop has only its address.
        self.first_pair = first_pair
        data = WalkData(
            code=self._move.address,
            record=self._record.words.ctypes.data,
            reward=self.walk.reward,
            first_pair=first_pair,
            end_pair=end_pair,
            pairs=np.arange(self.pair_room, dtype=np.uint32),
            longest=self.plan.longest,
        )
        self.environment = Environment(_UNLISTED, data, self.walk.totals)


def _doubled(room: int, needed: int, most: int) -> int:
    return room if needed <= room else min(max(needed, 2 * room), most)
