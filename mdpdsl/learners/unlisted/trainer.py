"""Setting up a control or prediction learner for a model that is not listed, and running it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from mdpdsl.diagnostics import OptionError
from mdpdsl.jit.kernel import KernelError
from mdpdsl.learners.algorithms import LearnerConfig
from mdpdsl.learners.bases import read_basis
from mdpdsl.learners.rules.exploration import UCB, Exploration
from mdpdsl.learners.rules.interface import Learner, Learns, Setup
from mdpdsl.learners.rules.model_based import MODEL_BASED
from mdpdsl.learners.rules.schedules import needs_count
from mdpdsl.learners.running.environment import NO_LIMIT
from mdpdsl.learners.running.run import Budget, Phase, Run, RunResult
from mdpdsl.learners.running.trainer import Trainer
from mdpdsl.learners.settings import SETTINGS
from mdpdsl.learners.unlisted.basis import (
    VariableBasis,
    WeightNames,
    build_basis,
    default_basis,
    largest_squared_length,
)
from mdpdsl.learners.unlisted.environment import Walker, WalkPlan
from mdpdsl.learners.unlisted.learned import Learned, LearnedPolicy, LearnedValues
from mdpdsl.learners.unlisted.numbering import MetNumbering
from mdpdsl.learners.unlisted.problem import NeedsListingError
from mdpdsl.learners.unlisted.scoring import Scorer, Seeds
from mdpdsl.model.arrays import Floats
from mdpdsl.model.results.estimates import ReturnEstimate
from mdpdsl.sampling.actors import Actor

T = TypeVar("T")

_DIVERGED = 1e30  # The rewards have no known bound, so only a value this large is suspect.
_SAMPLED_STARTS = 1000  # For the estimated value of the start.
_RECORDED_AT_A_POINT = 8  # Numbers, about: the counts of progress and a score.
_SETTINGS_FOR_LISTED = ("warm_start", "behaviour", "data")


def require_samples_suffice(config: LearnerConfig) -> None:
    """Raise `NeedsListingError` for a learner or setting that works only on a listed model."""
    algorithm = config.algorithm
    settings = {**algorithm.settings, **config.given}
    is_linear = "basis" in settings
    initial = SETTINGS["initial"]("initial", config.given.get("initial", 0.0))
    if algorithm.task == "bandit" or algorithm.rule is MODEL_BASED:
        raise NeedsListingError(f"{config.name} works on a list of the states")
    if names := [name for name in _SETTINGS_FOR_LISTED if settings.get(name) is not None]:
        raise NeedsListingError(f"{config.name} with `{names[0]}` works on a list of the states")
    if is_linear and settings["basis"] is not None:
        uses_features = read_basis(settings["basis"])[0] == "features"
    else:
        uses_features = settings.get("constant") is not None
    if uses_features:
        raise NeedsListingError(f"{config.name} with `basis=features` needs their expected amounts")
    if isinstance(initial, Mapping) or np.ndim(initial):
        raise NeedsListingError(f"{config.name} with several `initial` values needs their places")


class UnlistedTrainer(Trainer):
    """Only the first run's table is kept, since each may be large."""

    def __init__(self, scorer: Scorer, config: LearnerConfig, budget: Budget) -> None:
        self.scorer = scorer
        self.problem = problem = scorer.problem
        super().__init__(problem.model, problem.can_end, config, budget)
        self.policy = self._target() if self.algorithm.task == "prediction" else None
        self._choose_exploration(config)
        self.centring = self._choose_centring()
        if problem.episode_steps is not None:
            self.settings.setdefault("episode_steps", problem.episode_steps)
        self.weight_names: WeightNames | None = None
        if self.is_linear:
            basis = self._use_basis()
        else:
            basis = VariableBasis()
            self._start_from(self._initial_array((1,), "states"))
        self.plan = WalkPlan(
            name=self.name,
            problem=problem,
            policy=self.policy,
            basis=basis,
            keeps_episode=self.rule.needs_endings,
            longest=self.settings.get("episode_steps", NO_LIMIT),
            most_states=1 + self._most_states(),
        )
        self.marks = budget.marks(_RECORDED_AT_A_POINT + 2 * len(problem.simulator.features))
        # What the runs leave. A run that diverges has no score.
        self.first: Learned | None = None
        self.scores: dict[int, ReturnEstimate] = {}

    @property
    def calls_python(self) -> bool:
        return super().calls_python or bool(self.policy and self.policy.is_python)

    def run(self, seed: int, number: int) -> RunResult:
        seeds = Seeds.of(seed, number)
        walker = Walker(self.plan, seeds.learning)
        if not self.rule.compiles:  # A user's arrays cannot grow.
            walker.make_room(0, self.plan.most_states)
        run = _GrowingRun(walker, self, (seed, number))

        def snapshot(tables: Floats) -> Floats:
            return np.array([self._measure(self._learned(walker, tables[0]), seeds)])

        largest = _DIVERGED if self.rule.compiles else None
        phase = Phase(self.rule, run.new_learner(), snapshot, self._reading_pauses(), largest)
        try:
            learner = run.play(phase)
        except KernelError:
            raise walker.error() from None
        self._require_an_ending(run)
        if run.diverged_at is None and not self.budget.cancelled.is_set():
            learned = self._learned(walker, learner.table.values)
            if isinstance(learned, LearnedPolicy):
                actor = learned.actor(self.model)
                self.scores[number] = self.scorer.final_score(actor, seeds, self.budget.cancelled)
            if number == 0:
                self.first = replace(learned, level=self._level(learner))
        return run.result(np.empty(0), np.empty(0))

    def new_learner(self, walker: Walker, run: Run) -> Learner:
        """A learner that knows nothing, with as much room as the walk has."""
        pairs = walker.pair_room
        values = self.initial
        if not self.is_linear:
            values = np.broadcast_to(values, len(walker.first_pair) - 1 if self.policy else pairs)
        table = self._new_table(values, self.centring)
        room = np.zeros(len(self.problem.actions))
        exploration = Exploration(*self._exploration_method(), np.empty(0), np.zeros(pairs), room)
        setup = Setup(
            settings=self.settings,
            objective=self.model.objective,
            table=table,
            exploration=exploration,
            first_pair=walker.first_pair,
            pair_count=pairs,
            basis=walker.rows,
            ratios=np.ones(pairs if self.policy else 0),
            layout=None if self.rule.compiles else MetNumbering(walker),
            generator=run.generator,
        )
        return Learner(table, self.rule.memory(setup), exploration)

    def _learned(self, walker: Walker, values: Floats) -> Learned:
        kind = LearnedValues if self.rule.learns is Learns.STATE_VALUES else LearnedPolicy
        walk = walker.walk
        return kind(self.name, self.problem, self.rule.learns, values, walk.met, walk.basis)

    def _measure(self, learned: Learned, seeds: Seeds) -> float:
        """A point of the main curve: the policy's score, or the estimated value of the start."""
        if isinstance(learned, LearnedPolicy):
            return self.scorer.curve_score(learned.actor(self.model), seeds, self.budget.cancelled)
        assert isinstance(learned, LearnedValues)
        return learned.start_estimate(seeds.curve, _SAMPLED_STARTS, float(self.initial[0]))

    def _target(self) -> Actor:
        if "policy" not in self.settings and len(self.problem.actions) > 1:
            assert self.model.program
            raise self._no_policy([each.heading for each in self.model.program.policies])
        policy: Actor = self.settings.setdefault("policy", Actor(self.problem.simulator))
        return policy

    def _use_basis(self) -> VariableBasis:
        method, amount = self._exploration_method()
        if method == UCB or needs_count(amount):
            raise NeedsListingError(f"{self.name} counts the visits to each state when it explores")
        text, _ = self._choose_basis(default_basis(self.problem))
        basis = build_basis(self.problem, text, 1 if self.policy else len(self.problem.actions))
        self.weight_names = WeightNames(self.problem, basis, by_action=not self.policy)
        self._start_weights(self.weight_names, largest_squared_length(basis))
        return basis

    def _most_states(self) -> int:
        """A user's learner takes all its room at once, for every action in every state."""
        limits = self.model.limits
        most = min(self.problem.most_visible_states, limits.max_states)
        if not self.rule.compiles:
            most = min(most, limits.max_items // len(self.problem.actions))
            if self.budget.unit == "steps":
                most = min(most, 2 * self.budget.amount)
        if not most:
            raise OptionError.of("bad-option", f"the limits leave {self.name} no room for a state")
        return most


class _GrowingRun(Run):
    """A run whose tables grow with the walk's. Their size never changes what is learned."""

    def __init__(self, walker: Walker, trainer: UnlistedTrainer, seed: tuple[int, int]) -> None:
        discount = float(trainer.model.objective.discount)
        super().__init__(walker.environment, trainer.budget, trainer.marks, discount, seed)
        self._walker = walker
        self._is_searching = bool(trainer.policy and trainer.policy.is_search)
        self.new_learner: Callable[[], Learner] = lambda: trainer.new_learner(walker, self)

    def _prepare_segment(self, learner: Learner, steps: int) -> tuple[Learner, int]:
        steps = 1 if self._is_searching else self._walker.safe_steps(steps)
        if self._walker.make_room(int(self.progress["time"]), steps):
            self.environment = self._walker.environment
            learner = _copied_into_larger(learner, self.new_learner())
        return learner, steps

    def _copies_at_once(self, size: int) -> int:
        """One, so that a copy is scored with the very states that had then been met."""
        return 1


def _copied_into_larger(old: T, new: T) -> T:
    """The nested named tuple `old`, with each array copied into that of `new` if that is longer."""
    if isinstance(old, tuple) and isinstance(new, tuple):
        rebuild: Any = type(old)
        return rebuild(*map(_copied_into_larger, old, new))  # type: ignore[no-any-return]
    if isinstance(old, np.ndarray) and isinstance(new, np.ndarray) and len(new) > len(old):
        new[: len(old)] = old
        return new
    return old
