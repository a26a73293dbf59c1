"""Estimating how many states a model has at least, from a sample of them.

This is the ecologist's question of how many species there are. Independent walkers each note some
states. If D states were noted, Q1 of them by one walker only and Q2 by exactly two, then about
Q1^2 / (2 Q2) more went unseen, or more still if some states are likelier than others (Chao's
estimator for incidence data).
"""

from typing import Any, NamedTuple

import numpy as np

from mdpdsl.model.arrays import Floats, Integers
from mdpdsl.sampling import hooks
from mdpdsl.sampling.random_numbers import integer_below, random_bits, substream
from mdpdsl.sampling.simulator import Simulator
from mdpdsl.sampling.timed_steps import advance
from mdpdsl.sampling.transition import begin_episode

# More of either can tell a larger count, and takes longer. These can tell about a billion.
_WALKERS = 64
_STATES_NOTED = 4000  # By each walker.
_STANDARD_ERRORS = 3  # By which Q2 is raised, so that chance does not make the count too large.
_DEPTHS = 256  # That are told apart.
_NEW_LEG, _HOLD_ACTION, _HOLD_DRAWS, _LENGTH, _CHOICE = range(
    -6, -1
)  # The sites of a walker's own draws.


class _Walker(NamedTuple):
    state: Integers
    action: Integers
    gains: Floats
    last_codes: Integers  # Of each variable.


def states_at_least(simulator: Simulator, longest_stretch: int) -> int:
    """A lower bound that holds but for a small chance. It is 0 if a walker meets a fault."""
    walk = simulator.link(_walk)
    last_codes = simulator.new_state()
    for place, variable in enumerate(simulator.dynamics.variables):
        last_codes[place] = len(variable.values) - 1
    walker = _Walker(
        simulator.new_state(), simulator.new_action(), simulator.new_gains(), last_codes
    )
    noted = np.empty((_WALKERS, _STATES_NOTED), np.int64)
    for number in range(_WALKERS):
        if walk(walker, number, longest_stretch, noted[number]) < 0:
            return 0
    return _chao(noted)


def _chao(noted: Integers) -> int:
    """The most that the states beyond some depth show.

    Walkers crowd at the ends of the domains. Counted together with the others, the states there
    would hide how seldom the walkers meet elsewhere.
    """
    noted.sort()
    is_new = np.diff(noted, prepend=-1) != 0
    states, walkers = np.unique(noted[is_new], return_counts=True)
    once, twice = (
        np.bincount(states % _DEPTHS, walkers == count)[::-1].cumsum() for count in (1, 2)
    )
    return len(states) + int(unseen_at_least(once, twice, _WALKERS).max())


def unseen_at_least(once: Any, twice: Any, walkers: int) -> Any:
    """Chao's estimate, from the numbers of states that just one walker noted, and just two."""
    return (1 - 1 / walkers) * once**2 / (2 * (np.sqrt(twice) + _STANDARD_ERRORS) ** 2)


def _walk(walker: _Walker, number: int, longest_stretch: int, noted: Integers) -> int:
    """Note the state after each stretch of steps. Returns 0 or a fault."""
    walker_stream = substream(np.uint64(0), number)
    leg = walker_stream
    status = hooks.ENDED
    step = 0
    for count in range(_STATES_NOTED):
        stretch = substream(walker_stream, count)
        if status:
            status, _ = begin_episode(walker.state, walker.gains, stretch)
            step = 0
        if count == 0 or integer_below(random_bits(stretch, _NEW_LEG), 4 * longest_stretch) == 0:
            leg = stretch
        length = 1 + integer_below(random_bits(stretch, _LENGTH), longest_stretch)
        for taken in range(length):
            if status:
                break
            status = _move(walker, step, leg, substream(stretch, taken))
            step += 1
        if status < 0:
            return status
        digest = np.uint64(0)
        for word in range(hooks.state_width()):
            digest = substream(digest, walker.state[word])
        noted[count] = int(digest >> np.uint64(16)) * _DEPTHS + min(_depth(walker), _DEPTHS - 1)
    return 0


def _move(walker: _Walker, step: int, leg: np.uint64, stream: np.uint64) -> int:
    """Take a step in the manner of a *leg*, which lasts for several stretches. Gives the status.

    On a leg, a walker may keep to one place in the list of actions, and to the same random numbers.
    That goes far where drawing anew would only wander.
    """
    holds_action = integer_below(random_bits(leg, _HOLD_ACTION), 2) == 0
    holds_draws = integer_below(random_bits(leg, _HOLD_DRAWS), 2) == 0
    choices = hooks.list_actions(walker.state, walker.action, 0, 0)
    if choices <= 0:
        return hooks.DEAD_END
    chosen = integer_below(random_bits(leg if holds_action else stream, _CHOICE), choices)
    hooks.list_actions(walker.state, walker.action, chosen, 1)
    draws = leg if holds_draws else stream
    status, _ = advance(walker.state, walker.action, walker.gains, step, draws)
    return status


def _depth(walker: _Walker) -> int:
    """The binary digits in each variable's distance from the nearer end of its domain, added up."""
    digits = 0
    for word in range(hooks.state_width()):
        distance = min(walker.state[word], walker.last_codes[word] - walker.state[word])
        while distance > 0:
            digits += 1
            distance >>= 1
    return digits
