"""The compiled model: a graph in sparse arrays."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import matmul
from typing import TYPE_CHECKING, Any

import numpy as np

from mdpdsl.diagnostics import DEFAULT_LIMITS, Diagnostic, Limits, ModelError, OptionError, Span
from mdpdsl.model.arrays import Flags, Floats, Integers, owners
from mdpdsl.model.family import EarlierAnswer, Family
from mdpdsl.model.objective import Objective, require_equal_steps, require_single_value
from mdpdsl.model.states import StateSpace
from mdpdsl.model.transitions.approximation import Approximation
from mdpdsl.model.transitions.outcomes import Outcomes, OutcomeStage
from mdpdsl.model.transitions.stage import Stage
from mdpdsl.model.transitions.timing import Timing
from mdpdsl.model.variables import Action
from mdpdsl.model.views.export import to_arrays, to_networkx
from mdpdsl.model.views.summaries import model_html

if TYPE_CHECKING:
    from mdpdsl.model.formulas import Question
    from mdpdsl.model.grid import Grid
    from mdpdsl.semantics.ir import Program


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A Markov decision process with one row for each available state-action pair.

    Pairs are grouped by state, in declared order. The product of `stages` has a row per pair and
    a column per state, plus a last column, `ended`, for an episode that ends with nothing more to
    earn. A state has no pairs if it is terminal, is a target, or is first reached at the horizon.
    """

    name: str
    objective: Objective
    states: StateSpace
    actions: tuple[Action, ...]
    first_pair: Integers  # int32 (states + 1,)
    pair_action: Integers  # int32 (pairs,)
    stages: tuple[Stage, ...]
    rewards: Floats  # (pairs,), expected over the whole step
    start: Floats  # (states,)
    terminal: Flags  # (states,)
    target: Flags  # (states,), of `probability` or `until`
    final_rewards: Floats  # (states,), paid on stopping there
    features: Mapping[str, Floats] = field(default_factory=dict)  # like `rewards`
    policies: Mapping[str, Floats] = field(default_factory=dict)  # a probability per pair
    build_outcomes: Callable[[], Outcomes] | None = None  # Makes `outcomes`. It must pickle.
    warnings: tuple[Diagnostic, ...] = ()
    not_markov: Diagnostic | None = None  # If set, `states` still has the hidden variables.
    objective_span: Span | None = None
    approximation: Approximation | None = None  # How it may differ from what was written.
    program: "Program | None" = None  # What it was built from, if it was not read as data.
    limits: Limits = DEFAULT_LIMITS  # For whatever else is built from the program.
    timing: Timing | None = None  # If the objective is `timed`.
    grid: "Grid | None" = None  # If the states are numbered cells of a grid.
    reload: "Callable[[Mapping[str, object]], Model] | None" = None  # For `with_params`; pickles.
    question: "Question | None" = None  # What is asked, if the objective `is_formula`.
    is_one_of_many: bool = False  # Many like it will be solved, so loading kernels will pay.

    def __repr__(self) -> str:
        return f"<Model {self}>"

    def __str__(self) -> str:
        sizes = {"state": len(self.states), "action": len(self.actions)}
        counts = [f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in sizes.items()]
        return f"{self.name}: {', '.join(counts)}, {self.objective}"

    def _repr_html_(self) -> str:
        return model_html(self)

    @property
    def is_listed(self) -> bool:
        """Whether its transitions are at hand: not yet, if it is factored or not explored."""
        return True

    @property
    def is_factored(self) -> bool:
        """Whether it is solved from its factors. Asking explores a model that has not been."""
        return False

    @property
    def ended(self) -> int:
        """The column that stands for the end of the episode."""
        return len(self.states)

    @property
    def pair_count(self) -> int:
        return len(self.pair_action)

    @property
    def stopped(self) -> Flags:
        """The states where the process stops, whatever the step."""
        return self.terminal | self.target

    @property
    def acting_states(self) -> Integers:
        """The states that have an action."""
        return np.flatnonzero(np.diff(self.first_pair))

    @property
    def has_no_pairs(self) -> Flags:
        """The states with no action: those that stop, and those first reached at the horizon."""
        has_none: Flags = np.diff(self.first_pair) == 0
        return has_none

    @property
    def has_unexplored_states(self) -> bool:
        """Whether the horizon cut off some state's moves, which earlier steps would need."""
        return not self.states.clocked and bool((self.has_no_pairs & ~self.stopped).any())

    @property
    def takes_extreme_start(self) -> bool:
        """Whether its value may be the least or greatest over several starts, and not the mean."""
        if self.objective.over_starts not in ("min", "max"):
            return False
        return not self.is_listed or int(np.count_nonzero(self.start)) > 1

    @cached_property
    def pair_state(self) -> Integers:
        """The state of each pair."""
        return owners(self.first_pair)

    @cached_property
    def transitions(self) -> Stage:
        """The stages multiplied out, which can be far larger than they are."""
        if len(self.stages) == 1:
            return self.stages[0]
        return Stage.from_scipy(reduce(matmul, (stage.to_scipy() for stage in self.stages)))

    @cached_property
    def outcomes(self) -> Outcomes:
        """What simulation draws from: rows are pairs, and the last columns are as in `stages`."""
        self.require_equal_steps("a list of outcomes")
        if self.build_outcomes:
            return self.build_outcomes()
        # With nothing finer known, every outcome of a pair has the pair's expected gains.
        first, *later = self.stages
        pair_gains = np.column_stack([self.rewards, *self.features.values()])
        outcomes = [OutcomeStage.noiseless(first, pair_gains[owners(first.first_entry)])]
        for stage in later:
            no_gains = np.zeros((len(stage.columns), pair_gains.shape[1]))
            outcomes.append(OutcomeStage.noiseless(stage, no_gains))
        return tuple(outcomes)

    @cached_property
    def observations(self) -> tuple[StateSpace, Integers]:
        """The states that an agent can tell apart, and the one that it sees in each state."""
        variables = self.states.variables
        count = len(self.states)
        shown = [place for place, variable in enumerate(variables) if not variable.hidden]
        if len(shown) == len(variables):
            return self.states, np.arange(count, dtype=np.int32)
        codes = [self.states.codes(place) for place in shown]
        visible, seen = StateSpace.distinct([variables[place] for place in shown], codes, count)
        return StateSpace(visible.variables, visible.keys, self.states.clocked), seen

    @property
    def payoffs(self) -> Floats:
        """What each pair adds to the objective, in the objective's units."""
        quantity = self.objective.quantity
        if self.objective.is_probability:
            return np.zeros(self.pair_count)
        if quantity in self.features:
            return self.features[quantity]
        return 0.0 - self.rewards if quantity == "cost" else self.rewards

    @property
    def final_payoffs(self) -> Floats:
        """What stopping in each state adds to the objective, in the objective's units."""
        quantity = self.objective.quantity
        if self.objective.is_probability:
            return self.target.astype(np.float64)
        if quantity in self.features:
            return np.zeros(len(self.states))
        return 0.0 - self.final_rewards if quantity == "cost" else self.final_rewards

    def with_params(self, params: Mapping[str, object] | None = None, /, **more: object) -> "Model":
        """The model that `load` would give with these parameters changed, and all else the same.

        Its text is not read or parsed again, and its solve may start from the one before.
        """
        if self.reload is None:
            hint = "parameters belong to a model in the .mdp language or in PRISM's"
            raise OptionError.of("bad-option", f"{self.name} has no parameters", hint=hint)
        if not isinstance(params, Mapping | None):
            message = f"expected a dict of parameters, not {type(params).__name__}"
            raise OptionError.of("bad-option", message, hint="write `with_params(name=value)`")
        changed = self.reload({**(params or {}), **more})
        vars(changed).update(family=self.family, earlier_answer=self.family.latest)
        return changed

    @cached_property
    def family(self) -> Family:
        """What it shares with the models that `with_params` makes from it, or made it from."""
        return Family()

    @cached_property
    def earlier_answer(self) -> EarlierAnswer | None:
        """The family's latest when it was made. That is fixed, so solving it is repeatable."""
        return None

    def expect(self, values: Floats, ended: float = 0.0) -> Floats:
        """For each pair, the expectation of the next state's value."""
        expected = np.append(values, ended)
        for stage in reversed(self.stages):
            expected = stage.expect(expected)
        return expected

    def actions_in(self, state: int) -> Integers:
        """The places in `actions` of those that a state has."""
        return self.pair_action[self.first_pair[state] : self.first_pair[state + 1]]

    def find_pairs(self, states: Integers, actions: Integers) -> Integers:
        """The pair of each state and action, or -1 where the action is not available."""
        if not self.pair_count:
            return np.full(len(states), -1, np.int32)
        # Most models number each state's actions consecutively, which spares the search.
        first, end = self.first_pair[states], self.first_pair[states + 1]
        pairs = first + (actions - self.pair_action.take(first, mode="clip"))
        inside = (first <= pairs) & (pairs < end)
        if inside.all() and (self.pair_action[pairs] == actions).all():
            return pairs.astype(np.int32)
        return self._search_pairs(states, actions)

    def _search_pairs(self, states: Integers, actions: Integers) -> Integers:
        """By bisection, on one number for each state and action."""
        known = (np.arange(len(self.states)) * len(self.actions)).repeat(np.diff(self.first_pair))
        known += self.pair_action
        wanted = states.astype(np.int64) * len(self.actions) + actions
        order = np.argsort(known, kind="stable")
        places = np.searchsorted(known, wanted, sorter=order)
        pairs = order[np.minimum(places, len(known) - 1)]
        is_found = (known[pairs] == wanted) & (actions >= 0)
        return np.where(is_found, pairs, -1).astype(np.int32)

    @property
    def markov_fault(self) -> Diagnostic | None:
        """`not_markov`, unless the model means to be so."""
        return None if self.objective.partially_observable else self.not_markov

    def require_markov(self) -> None:
        if self.not_markov:
            raise ModelError(self.not_markov)

    def require_equal_steps(self, consumer: str) -> None:
        """Refuse durations, even if the objective has been replaced by one that has none."""
        if self.timing:
            require_equal_steps(replace(self.objective, timed=True), consumer)

    def require_objective(self) -> None:
        require_single_value(self.objective, "this computation")
        if not self.objective.stated:
            raise ModelError.of(
                "no-objective",
                f"{self.name} is a PRISM model, which needs a property to say what is wanted",
                hint="""give one such as `--property 'Pmax=? [ F "goal" ]'`, or pick one with """
                "`--property FILE.props:NAME` (in Python, `property=`)",
            )

    def to_arrays(self, *, dense: bool = False, dynamics_only: bool = False) -> Any:
        """`(P, R)` as `from_arrays` takes them; `dynamics_only` lets them lose the objective."""
        return to_arrays(self, dense=dense, dynamics_only=dynamics_only)

    def to_networkx(self) -> Any:
        """The state graph, with an edge for each action and next state."""
        return to_networkx(self)


def partially_observed(name: str) -> Diagnostic:
    """The `not_markov` of a model that means to hide something, for whatever needs an MDP."""
    return Diagnostic(
        "partially-observable",
        f"{name} is partially observable, and this needs a state that the agent sees",
        hint="`solve` finds a policy with memory, and `--fully-observed` "
        "(in Python, `fully_observed=True`) reveals the state",
    )


def require_model(given: object) -> None:
    """For the public functions, which are often handed a path or a solution."""
    if not isinstance(given, Model):
        hint = "pass its `.model`" if hasattr(given, "model") else "`mdpdsl.load(path)` gives one"
        message = f"expected a model, not {type(given).__name__}"
        raise OptionError.of("bad-option", message, hint=hint)
