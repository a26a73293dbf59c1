"""Anderson's acceleration, against a closed form."""

import numpy as np

from mdpdsl.solvers.total_reward.sweeping.anderson import AndersonMixing


def test_extrapolation_cancels_three_slow_modes():
    rates, values = np.array([0.999, 0.9, 0.5]), np.zeros(3)
    extrapolation = AndersonMixing(3, is_relative=False)
    for _ in range(6):
        extrapolation.begin(values)
        values = 1 + rates * values
        extrapolation.end(values)
    assert np.allclose(values, 1 / (1 - rates), rtol=1e-3)
