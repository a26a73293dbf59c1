"""Graph analysis against its definitions."""

from dataclasses import astuple
from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mdpdsl import describe
from mdpdsl.model.arrays import offsets
from mdpdsl.model.objective import Objective
from mdpdsl.solvers.graph import components, reachability
from mdpdsl.solvers.graph.end_components import end_components
from mdpdsl.solvers.graph.transition_graph import TransitionGraph
from mdpdsl.solvers.problem import Problem
from mdpdsl.solvers.reduction.proper_policies import goal_directed_policy
from tests.solvers.exact import in_three_stages, reachable
from tests.solvers.shapes import grid, walk


@st.composite
def structures(draw):
    """For each node, the successors of each of its pairs."""
    count = draw(st.integers(1, 9))
    pair = st.lists(st.integers(0, count - 1), min_size=1, max_size=3)
    return [draw(st.lists(pair, max_size=3)) for _ in range(count)]


def graph_of(nodes):
    pairs = [pair for node in nodes for pair in node]
    columns = np.array([column for pair in pairs for column in pair], np.int32)
    return TransitionGraph(offsets(list(map(len, nodes))), offsets(list(map(len, pairs))), columns)


def closure(nodes):
    return reachable([{column for pair in node for column in pair} for node in nodes])


def fixpoint(step, start):
    while (following := step(start)) != start:
        start = following
    return start


def members(flags):
    return set(np.flatnonzero(flags).tolist())


@given(structures())
def test_strong_components_are_in_topological_order(nodes):
    labels, reach = components.strong_components(graph_of(nodes)), closure(nodes)
    for node, found in enumerate(reach):
        assert members(labels == labels[node]) == {each for each in found if node in reach[each]}
        assert all(labels[each] <= labels[node] for each in found)


@given(structures())
def test_reachable_from(nodes):
    sources = np.arange(len(nodes)) % 4 == 0
    expected = set().union(*closure(nodes)[::4])
    assert members(reachability.reachable_from(graph_of(nodes), sources)) == expected


@settings(max_examples=200)
@given(structures())
def test_end_components(nodes):
    def prune(kept):
        reach = closure(kept)
        return [[p for p in row if all(n in reach[m] for m in p)] for n, row in enumerate(kept)]

    kept, graph = fixpoint(prune, nodes), graph_of(nodes)
    labels, inside = end_components(graph)
    assert inside.tolist() == [pair in kept[n] for n, row in enumerate(nodes) for pair in row]
    for node, found in enumerate(closure(kept)):
        assert members(labels == labels[node]) == found if kept[node] else labels[node] == -1


@settings(max_examples=200)
@given(structures())
def test_reaching_node_zero(nodes):
    def attractor(quantifier, within):
        def step(found):
            rows = [[found & set(pair) for pair in row if set(pair) <= within] for row in nodes]
            return found | {node for node in within if rows[node] and quantifier(rows[node])}

        return fixpoint(step, {0})

    graph, goal, everywhere = graph_of(nodes), np.arange(len(nodes)) == 0, set(range(len(nodes)))
    assert members(reachability.can_reach(graph, goal).reached) == attractor(any, everywhere)
    assert members(reachability.cannot_avoid(graph, goal).reached) == attractor(all, everywhere)
    sure = reachability.surely_reach(graph, goal).attractor
    assert members(sure.reached) == fixpoint(lambda within: attractor(any, within), everywhere)
    pairs = [pair for node in nodes for pair in node]
    ones = np.ones(len(graph.columns))
    rest = ones, np.zeros(len(pairs)), np.zeros(len(nodes)), 1.0, (len(nodes),)
    policy = goal_directed_policy(Problem(*astuple(graph), *rest), sure)
    chain = closure([[pairs[choice]] if choice >= 0 else [] for choice in policy])
    assert all(0 in chain[later] for node in members(sure.reached) for later in chain[node])


def test_an_end_component_is_lost_if_its_only_exit_is_risky():
    """Node 2 may wait for ever, or gamble between the goal and a trap."""
    graph = graph_of([[], [], [[2], [0, 1]], [[0], [2]]])
    sure = reachability.surely_reach(graph, np.arange(4) == 0)
    assert members(sure.attractor.reached) == {0, 3}


def test_a_chain_of_small_components_takes_a_few_passes(monkeypatch):
    """Each link is a cycle of two, and becomes a component only once the one below it has."""
    nodes = [[[1]], [[0]]]
    for below, here in pairwise(range(0, 2000, 2)):
        nodes += [[[here + 1], [below, min(here + 2, 1998)]], [[here]]]
    passes, sized = [], components._tarjan.sized
    monkeypatch.setattr(components._tarjan, "sized", lambda n: passes.append(n) or sized(n))
    assert end_components(graph_of(nodes)).labels.max() == 999
    assert len(passes) <= 3


def test_closed_classes():
    assert describe(walk(5, 0.5, Objective()))["closed_classes"] == 2
    assert describe(in_three_stages(grid(3, 0.9, stops=[])))["closed_classes"] == 1
