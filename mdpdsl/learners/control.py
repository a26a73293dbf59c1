"""Set up a bandit or control learner for a model, and run it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from mdpdsl.diagnostics import ModelError, OptionError, did_you_mean
from mdpdsl.learners.agent import (
    DIVERGED,
    EPISODES,
    EPSILON_GREEDY,
    LEVEL,
    LEVEL_LAG,
    LEVERAGE,
    REWARDS,
    STEPS,
    TALLIES,
    TERMINATIONS,
    UCB,
    Agent,
    Mind,
)
from mdpdsl.learners.algorithms import (
    BANDIT,
    DOUBLE_Q,
    EXPECTED_SARSA,
    EXPLORATION_SETTINGS,
    EXPLORATIONS,
    MODEL_BASED,
    MONTE_CARLO,
    Q_LEARNING,
    SARSA,
    Settings,
)
from mdpdsl.learners.bases import Basis, Features, build_features
from mdpdsl.learners.budget import Budget
from mdpdsl.learners.centring import set_charges, survey_endings
from mdpdsl.learners.control_loop import POINT, Record, Trail, act_and_learn
from mdpdsl.learners.memory import NEARLY_ONE, Memory, plan
from mdpdsl.learners.pacing import lag_weight
from mdpdsl.learners.schedules import FORM, HARMONIC, Schedule, read_schedule
from mdpdsl.learners.scouting import SCOUTING_SHARE
from mdpdsl.learners.view import View
from mdpdsl.model.arrays import Floats, Integers

_WARINESS = 1.3
_FEW_ACTIONS = 4
_IDLE_DISCOUNT = 0.997
_ON_POLICY = (MONTE_CARLO, SARSA, EXPECTED_SARSA)
_PAUSES = 20
_STEPS_PER_SURVEY = 5_000  # At the least, on average.
_ROAMING = 0.3
# An action whose value is too low by chance must be tried again, in each of double Q's tables.
_EPSILONS = {Q_LEARNING: "0.4..0.2", DOUBLE_Q: "0.8..0.4", MODEL_BASED: "1..0"}
_WORK_PER_CALL = 30_000_000  # in passes of a typical inner loop
_STEP_COST = 30


class ControlRun(NamedTuple):
    """Points after a divergence have NaN tallies."""

    policies: Integers  # (points, layers, states)
    tallies: Floats  # (points, TALLIES)
    tries: Floats  # (points, slots), for a bandit
    values: Floats  # (layers, slots), to be maximised
    weights: Floats
    diverged_at: int | None  # The step.


class Controller:
    """What all the runs of one learner share."""

    def __init__(self, view: View, settings: Settings, budget: Budget) -> None:
        _require_fit(view, settings)
        self.view, self.settings, self.budget = view, settings, budget
        model, rule = view.model, settings.algorithm.rule
        self.layers = 1 if settings.basis or rule == BANDIT else view.layers
        self.marks = budget.marks(self.layers * len(model.states) + len(model.actions) + TALLIES)
        self.features = _features(view, settings)
        discount, toll = _impatience(view, settings)
        exploration, daring, relative = _exploration(settings)
        longest = settings.episode_steps or _default_length(view)
        average = model.objective.criterion == "average"
        offset = not view.can_end and settings.step_size is None
        self.differential = discount == 1 and (average or offset)
        self.surveys = _surveys_endings(view, settings)
        self.agent = Agent(
            rule=rule,
            extras=(True,) if _needs_extras(view, settings, exploration, daring) else (),
            forgetful=rule in _ON_POLICY and not _roams(settings),
            exploration=exploration,
            daring=daring,
            relative=relative,
            scouting=SCOUTING_SHARE * _scouts(settings),
            roaming=_ROAMING * _roams(settings),
            eager=exploration == UCB or rule == MODEL_BASED,
            pace=self.features.basis.pace(settings.step_size, 1.0 + (rule == MONTE_CARLO)),
            discount=discount,
            toll=toll,
            wariness=_wariness(view, settings),
            centred=rule != BANDIT and (offset or average),
            leak=1.0 if self.differential else 1.0 - discount,
            planning=settings.planning,
            longest=min(longest, view.world.horizon),
            largest=view.largest_value(longest),
            first_pair=view.world.first_pair,
            slots=view.slots,
            stride=view.slot_count if self.layers > 1 else 0,
            basis=self.features.basis,
            doubts=_doubts(view, settings, self.layers),
        )

    def run(self, generator: Generator) -> ControlRun:
        agent, budget, slots = self.agent, self.budget, self.layers * self.view.slot_count
        mind, trail, record = self._blank(slots, generator)
        memory = Memory.empty(slots if agent.planning or agent.rule == MODEL_BASED else 0)
        cursor, tally = np.array([0, -1, 0, 0], np.int64), mind.tally
        for pause in self._pauses():
            while tally[record.unit] < pause and cursor[POINT] < len(self.marks):
                if tally[DIVERGED] or budget.cancelled.is_set():
                    break
                memory = memory.with_room()
                loop, work = self._loop(record)
                state = (agent, mind, memory, trail, record, cursor)
                loop(self.view.world, *state, pause, work, generator)
            if pause <= budget.amount and not budget.cancelled.is_set():
                self._reflect(mind, memory)
        return self._result(mind, record)

    def _reflect(self, mind: Mind, memory: Memory) -> None:
        """The work on whole tables that is done at a pause."""
        agent, tally = self.agent, mind.tally
        if self.surveys:
            survey_endings(agent, mind)
        if agent.rule == MODEL_BASED:
            tally[LEVEL] = tally[REWARDS] / tally[STEPS] / agent.leak if agent.centred else 0.0
            set_charges(agent, mind, agent.toll)
            plan(memory, self.view, agent, mind)

    def _loop(self, record: Record) -> tuple[Callable[..., None], int]:
        """The loop, and how many steps it may take before Python has a turn."""
        agent = self.agent
        effort = len(self.view.model.actions) * (1 + agent.basis.places.shape[1]) + _STEP_COST
        effort *= 1 + agent.planning
        loop = act_and_learn.sized(effort * (self.budget.steps + record.policies.size))
        work = _WORK_PER_CALL // 1000 if loop == act_and_learn.uncompiled else _WORK_PER_CALL
        return loop, max(work // effort, 1)

    def _pauses(self) -> list[int]:
        """Where to plan or survey, more often at first, and last a point beyond the end."""
        budget = self.budget
        count = min(budget.steps // budget.runs // _STEPS_PER_SURVEY, _PAUSES) * self.surveys
        count = _PAUSES if self.agent.rule == MODEL_BASED else count
        pauses = {max(budget.amount * each**2 // count**2, 1) for each in range(1, count + 1)}
        return [*sorted(pauses), budget.amount + 1]

    def _blank(self, slots: int, generator: Generator) -> tuple[Mind, Trail, Record]:
        agent, points, values = self.agent, len(self.marks), np.zeros(slots)
        weights = np.zeros(len(self.features.names)) if self.features.names else values
        mind = Mind(
            values=values,
            tries=np.zeros(slots),
            endings=np.zeros(slots),
            novelties=np.ones(slots * (agent.scouting > 0)),
            weights=weights,
            updates=np.zeros(len(weights)),
            lags=np.zeros(slots),
            splits=np.zeros(slots * (agent.rule == DOUBLE_Q)),
            odds=np.zeros(len(self.view.model.actions)),
            tally=np.zeros(TALLIES),
        )
        mind.tally[LEVERAGE] = 1 / agent.leak if agent.centred else 0.0
        steps = agent.longest if agent.rule == MONTE_CARLO or len(agent.doubts) else 0
        if self.budget.unit == "steps":
            steps = min(steps, self.budget.amount)
        trail = Trail(np.zeros(steps, np.int64), np.zeros(steps), np.zeros(slots, np.int64))
        record = Record(
            unit=STEPS if self.budget.unit == "steps" else EPISODES,
            marks=self.marks,
            policies=np.zeros((points, self.layers, len(self.view.model.states)), np.int32),
            tallies=np.full((points, TALLIES), np.nan),
            tries=np.zeros((points, slots * (agent.rule == BANDIT))),
            luck=generator.random(slots),
        )
        return mind, trail, record

    def _result(self, mind: Mind, record: Record) -> ControlRun:
        agent, tally = self.agent, mind.tally
        values = (mind.values - lag_weight(1.0) * mind.lags).reshape(self.layers, -1)
        if not self.differential:
            values += tally[LEVEL] - lag_weight(1.0) * tally[LEVEL_LAG]
        weights = self.features.unmixed(mind.weights)
        if tally[DIVERGED]:
            values[:], weights[:] = np.nan, np.nan
        elif agent.rule == MONTE_CARLO and not (tally[TERMINATIONS] or agent.discount < 1):
            raise ModelError.of(
                "unsupported",
                f"{self.settings.label} learns from whole episodes, and none of them ended",
                hint="allow more steps, or longer episodes with `--episode-steps`",
            )
        diverged_at = int(tally[STEPS]) if tally[DIVERGED] else None
        return ControlRun(*record[2:5], values, weights, diverged_at)


def _require_fit(view: View, settings: Settings) -> None:
    algorithm, model = settings.algorithm, view.model
    sights = len(np.unique(view.slot_sights))
    if algorithm.task == "bandit" and sights > 1:
        raise ModelError.of(
            "unsupported",
            f"{settings.label} is for a bandit, which has one state; {model.name} has {sights:,}",
            hint="use a control learner, such as q-learning, with `--exploration`",
        )
    if algorithm.rule == MONTE_CARLO:
        view.require_endings(settings.label)


def _exploration(settings: Settings) -> tuple[int, Schedule, bool]:
    """Giving one rule's setting, such as a temperature, chooses that rule."""
    given = [getattr(settings, name) for name in EXPLORATION_SETTINGS]
    chosen = {place for place, value in enumerate(given) if value is not None}
    if name := settings.exploration:
        if name not in EXPLORATIONS:
            hint = did_you_mean(str(name), EXPLORATIONS) or f"use {', '.join(EXPLORATIONS)}"
            raise OptionError.of("bad-option", f"no exploration is called `{name}`", hint=hint)
        chosen.add(EXPLORATIONS.index(name))
    if len(chosen) > 1:
        rules = " and ".join(EXPLORATIONS[place] for place in sorted(chosen))
        message = f"{settings.label} can explore in one way, and has settings for {rules}"
        raise OptionError.of("bad-option", message, hint="give each its own: `sarsa:epsilon=0.1`")
    rule = min(chosen, default=0)
    value = _default_daring(settings)[rule] if given[rule] is None else given[rule]
    daring = read_schedule(EXPLORATION_SETTINGS[rule], value, np.inf if rule else 1.0)
    return rule, daring, given[rule] is None


def _default_daring(settings: Settings) -> tuple[str, str, str]:
    """For each exploration. On-policy learners value their own slips, so these must soon be few."""
    rule = settings.algorithm.rule
    if rule == BANDIT:
        return "0.1", "exp(0.3..0.03)", "1"
    if _roams(settings):
        return "0.05..0", "exp(0.1..0.01)", "exp(1..0.01)"
    epsilon = "0.1..0" if settings.warm_start else _EPSILONS.get(rule, "exp(1..0.01)")
    return epsilon, "exp(1..0.01)", "exp(30..0.03)" if rule in _ON_POLICY else "3"


def _scouts(settings: Settings) -> bool:
    """Only with a table, where the choice of states to update cannot make values diverge."""
    told = [getattr(settings, name) for name in (*EXPLORATION_SETTINGS, "basis", "warm_start")]
    by_steps = settings.algorithm.rule not in (BANDIT, MONTE_CARLO)
    return by_steps and all(each is None for each in told)


def _roams(settings: Settings) -> bool:
    return _scouts(settings) and settings.algorithm.rule in (SARSA, EXPECTED_SARSA)


def _surveys_endings(view: View, settings: Settings) -> bool:
    """Only a table that paces itself; a horizon's endings are not luck."""
    objective = view.model.objective
    told = settings.step_size is not None or settings.basis or settings.warm_start
    by_steps = settings.algorithm.rule != MONTE_CARLO
    open_ended = objective.horizon is None and objective.criterion != "average"
    return view.can_end and open_ended and by_steps and not told


def _needs_extras(view: View, settings: Settings, exploration: int, daring: Schedule) -> bool:
    by_steps = settings.algorithm.rule not in (MONTE_CARLO, MODEL_BASED) and not settings.planning
    by_epsilon = exploration == EPSILON_GREEDY and daring[FORM] < HARMONIC
    by_pairs = np.array_equal(view.slots, np.arange(view.model.pair_count))
    return not (by_steps and by_epsilon and by_pairs) or bool(settings.basis or settings.warm_start)


def _impatience(view: View, settings: Settings) -> tuple[float, float]:
    """The discount, and a toll on each step.

    Where idling is free it ties with progress, or under `until` even seems better, and only a
    little impatience tells them apart.
    """
    if settings.step_size is not None or not view.can_idle:
        return view.world.discount, 0.0
    patience = NEARLY_ONE if settings.algorithm.rule == MODEL_BASED else _IDLE_DISCOUNT
    if view.model.objective.criterion != "until":
        return patience, 0.0
    return 1.0, 3 * (1 - patience) * (float(np.abs(view.model.payoffs).mean()) or 1.0)


def _wariness(view: View, settings: Settings) -> float:
    """The largest of n noisy values is too high by about the root of log n times their noise.

    Among a few actions this does less harm than the toll, which leaves values too low.
    """
    can_dawdle = view.can_end and view.model.objective.horizon is None
    if not can_dawdle or settings.algorithm.rule == DOUBLE_Q:
        return 0.0
    actions = view.slot_count / len(np.unique(view.slot_sights))
    return _WARINESS * float(np.sqrt(np.log(max(actions / _FEW_ACTIONS, 1.0))))


def _default_length(view: View) -> int:
    """Long enough to wander everywhere from the starts, and short enough to get out of a trap."""
    world = view.world
    if view.model.objective.horizon is not None:
        return world.horizon
    reach = 1 / (1 - world.discount) if world.discount < 1 else 200
    per_start = len(view.space) * float(np.square(view.model.start).sum())
    return int(min(max(5 * reach, 10 * per_start), 100_000))


def _features(view: View, settings: Settings) -> Features:
    """A row for each slot, with a copy of the features for each action."""
    if not settings.basis:
        return Features(Basis.of(np.empty((0, 0), np.int32)))
    model, mix = view.model, settings.step_size is None
    declared = {name: view.by_slot(amounts) for name, amounts in model.features.items()}
    basis, names, mixing = build_features(
        settings.basis, view.space, view.slot_sights, declared, mix
    )
    crossed = Basis.of(basis.places + len(names) * view.slot_actions[:, None], basis.amounts)
    return Features(crossed, [f"{a}: {name}" for a in model.actions for name in names], mixing)


def _doubts(view: View, settings: Settings, layers: int) -> Floats:
    """How far each action falls short of being the warm start's likeliest."""
    if not settings.warm_start:
        return np.empty(0)
    doubts = []
    for step in range(layers):
        chances, top = view.by_slot(settings.warm_start.weights(step)), np.zeros(len(view.space))
        np.maximum.at(top, view.slot_sights, chances)
        doubts.append(top[view.slot_sights] - chances)
    return np.concatenate(doubts)
