"""The order of Gauss-Seidel value iteration, which the graph sets.

Strong components are taken in reverse topological order, so that each is solved once. Within a
component the nodes form *layers*, by their distance from the goal. A *window* of a few layers
slides outwards, and is swept in place each time it moves (`gauss_seidel_kernels.py`). So a layer is
swept again after those on both sides of it have been. Where the process drifts towards the goal,
one *pass* of the window does the work of hundreds of whole sweeps, and does it in the cache.

Where few edges lead back, as in a protocol that seldom retries, the postorder of a depth-first
search is better still. Each component is then a single layer, in that order.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mdpdsl.model.arrays import Flags, Floats, Integers, offsets
from mdpdsl.solvers.graph.components import DepthFirstSearch, closed_labels, depth_first
from mdpdsl.solvers.graph.reachability import can_reach
from mdpdsl.solvers.graph.transition_graph import grouped
from mdpdsl.solvers.problem import Problem
from mdpdsl.solvers.reduction.proper_policies import goal_directed_policy
from mdpdsl.solvers.total_reward.sweeping.gauss_seidel_kernels import Route, slide_window
from mdpdsl.system.threads import ahead, worthwhile

# The window holds this share of the layers, within these limits. A wider one sweeps each node more
# often, so it solves a weaker drift in one pass, but it costs more and may outgrow the cache.
_WINDOW_SHARE = 1 / 3
_MIN_WIDTH = 2
_MAX_WIDTH = 96

# Postorder is used if at most this share of the entries on cycles are back edges. Each of those
# reads a stale value, so with more of them the order by distance needs fewer sweeps.
_FEW_BACK_EDGES = 0.1
_POSTORDER_SWEEPS = 16  # Of a component, in one pass. More is wasted where an evaluation is needed.

# A graph is broad if it has fewer layers than this, and one of them holds at least this share of
# the nodes. Plain sweeps cross such a graph about as quickly as the window, and use every core.
_BROAD_DEPTH = 100
_BROAD_LAYER_SHARE = 0.02


@dataclass(frozen=True, eq=False, repr=False)
class SweepSchedule:
    """The order in which to sweep one problem's graph, whatever its payoffs."""

    route: Route
    width: int  # How many layers a full window holds.
    pairs: Integers  # (nodes,): a policy that heads for the goal, or -1
    distance: int = 0  # The most steps to the goal, or 0 if the order is a postorder.

    @classmethod
    def of(
        cls, problem: Problem, values: Floats, search: DepthFirstSearch | None = None
    ) -> "SweepSchedule":
        """`values` are rough. With a discount, they say which states to take as the goal.

        A `search` of the problem's graph is made if none is given.
        """
        goal = _goal(problem, values)
        # Begun on a second thread, on the chance that it is needed.
        threads = worthwhile(problem.threads, problem.work)
        finish_attractor = ahead(partial(can_reach, problem, goal), threads)
        search = search or depth_first(problem)
        labels = search.labels
        no_pairs = np.broadcast_to(np.int32(-1), problem.node_count)
        if is_nearly_acyclic(problem, search):
            sizes = np.bincount(labels[problem.nonterminal])
            route = Route.of(problem, search.order, offsets(sizes[sizes > 0]), labels)
            problem.forget_backward()
            return cls(route, _POSTORDER_SWEEPS, no_pairs)
        del search

        attractor = finish_attractor()
        if 2 * np.count_nonzero(attractor.depth > 0) < np.count_nonzero(problem.nonterminal):
            # Most nodes cannot reach the goal, so give each place where a run can end up its own.
            goal = goal | ~problem.nonterminal | _best_of_closed_classes(problem, labels, values)
            attractor = can_reach(problem, goal)
        problem.forget_backward()

        # With no discount, the first policy must not take exponentially long to terminate.
        is_discounted = problem.discount < 1
        pairs = no_pairs if is_discounted else goal_directed_policy(problem, attractor)
        route = _route_by_depth(problem, labels, attractor.depth)
        distance = int(attractor.depth.max())
        width = min(max(int(distance * _WINDOW_SHARE), _MIN_WIDTH), _MAX_WIDTH)
        return cls(route, width, pairs, distance)

    @property
    def is_broad(self) -> bool:
        """Whether the layers are few and large, so that values spread quickly in any order."""
        largest_share = np.diff(self.route.first).max() / self.route.size
        return bool(0 < self.distance < _BROAD_DEPTH and largest_share > _BROAD_LAYER_SHARE)

    def sweep(
        self, problem: Problem, values: Floats, bonus: Floats, width: int, negligible: float = 0.0
    ) -> None:
        """One pass, which backs up each node about `width` times and updates `values` in place.

        Each node's `bonus` is added to each move from it. A `negligible` change counts as none.
        """
        slide_window(problem, self.route, values, bonus, width, negligible)


def is_nearly_acyclic(problem: Problem, search: DepthFirstSearch) -> bool:
    """Whether so few edges lead back that the search's order is the best one for sweeps."""
    if problem.is_small:  # It gets only one sweep, which should be from the goal outwards.
        return False
    nodes_on_cycles = problem.node_count - search.labels.max()
    share_on_cycles = nodes_on_cycles / np.count_nonzero(problem.nonterminal)
    return bool(search.back_edges <= _FEW_BACK_EDGES * share_on_cycles * len(problem.columns))


def _route_by_depth(problem: Problem, labels: Integers, depth: Integers) -> Route:
    """A layer for each depth in each component. A component's depths have no gaps."""
    least = np.full(labels.max() + 1, depth.max(), np.int32)
    np.minimum.at(least, labels, depth)
    layer = depth - least[labels]
    highest = np.zeros_like(least)
    np.maximum.at(highest, labels, layer)
    layer += offsets(highest + 1)[labels]
    first, order = grouped(layer)

    # Leave out the terminal nodes, each of which is a component and so a layer by itself.
    sizes = np.diff(first)
    sizes[layer[~problem.nonterminal]] = 0
    return Route.of(problem, order, offsets(sizes[sizes > 0]), labels)


def _goal(problem: Problem, values: Floats) -> Flags:
    """The best terminal nodes and, with a discount, the best state."""
    is_terminal = ~problem.nonterminal
    best_terminal_value = problem.terminal_values[is_terminal].max()
    goal: Flags = is_terminal & (problem.terminal_values == best_terminal_value)
    if problem.discount < 1:
        goal[values[: problem.ended].argmax()] = True
    return goal


def _best_of_closed_classes(problem: Problem, labels: Integers, values: Floats) -> Flags:
    """One node of greatest value in each component that cannot be left."""
    is_closed = closed_labels(problem, labels)
    nodes = np.flatnonzero(is_closed[labels])
    best_value = np.full(len(is_closed), -np.inf)
    np.maximum.at(best_value, labels[nodes], values[nodes])
    best_nodes = nodes[values[nodes] == best_value[labels[nodes]]]
    last_best = np.full(len(is_closed), -1)
    np.maximum.at(last_best, labels[best_nodes], best_nodes)
    is_best = np.zeros(problem.node_count, np.bool_)
    is_best[last_best[last_best >= 0]] = True
    return is_best
