import numpy as np
from pytest import approx

import mdpdsl
from mdpdsl.solvers.linear.ilu import IncompleteLU

WEAR = """
discount 0.99
minimize cost
param most = 3000
var wear : 0..most
start wear = 0
action run { let worn ~ binomial(1, 0.5); wear' = min(wear + worn, most); cost sqrt(wear) }
action replace { wear' = 0; cost 50 }
"""


def test_a_state_that_all_others_lead_to_causes_no_fill(monkeypatch):
    sizes = []
    factorise = IncompleteLU.of

    def recording(matrix, drop_tolerance):
        factors = factorise(matrix, drop_tolerance)
        sizes.append(factors.lower.work / matrix.size)
        return factors

    monkeypatch.setattr(IncompleteLU, "of", recording)
    solution = mdpdsl.solve(mdpdsl.loads(WEAR), method="pi")
    assert solution.certified and sizes and max(sizes) < 3
    short = mdpdsl.solve(mdpdsl.loads(WEAR, params={"most": 200}))
    assert solution.values[:200] == approx(short.values[:200], abs=1e-6)
    assert np.ptp(solution.values[200:]) < 1e-6
