"""What the graph decides takes no room in the problem that is left."""

import numpy as np
import pytest

import mdpdsl
from mdpdsl.solvers.problem import Problem
from mdpdsl.solvers.reduction.quotient import Quotient
from mdpdsl.solvers.total_reward.qualitative import reduce_undiscounted

# A fair walk from 2 either falls to 0 or reaches 5, from where the target is sure.
WALK = """
maximize probability of x == 50
var x : 0..50
start x = 2
action step { if 0 < x < 5 { x' ~ 0.5: x - 1 | 0.5: x + 1 } }
then { if 5 <= x < 50 { x' = x + 1 } }
"""


def test_only_open_nodes_and_their_successors_are_kept():
    model = mdpdsl.loads(WALK)
    reduction, _ = reduce_undiscounted(model, Problem.of(model))
    problem = Quotient.of(reduction, np.flatnonzero(model.start)).problem
    assert Quotient.of(reduction).problem.node_count > 90 and problem.node_count < 15
    assert problem.can_terminate


@pytest.mark.parametrize("method", ["auto", "vi", "pi", "lp"])
def test_every_state_gets_its_value_back(method):
    solution = mdpdsl.solve(mdpdsl.loads(WALK), method=method)
    assert solution.certified
    assert solution.values == pytest.approx(np.minimum(solution.model.states.column(0) / 5, 1))
