"""Anderson's acceleration (1965) of a fixed-point iteration x <- F(x).

Given the last few inputs x_i, it takes the weights w_i that sum to 1 and make the combined step
sum w_i (F(x_i) - x_i) shortest, and goes on from sum w_i F(x_i). Once the quick modes of a chain
have died out, that cancels the few slow ones that are left.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpdsl.jit.kernel import Kernel
from mdpdsl.model.arrays import Floats
from mdpdsl.system.threads import in_blocks, share_evenly

Vectors = NDArray[np.floating[Any]]

# The steps that are combined, for each of which `_note_step` has a sum. Each more cancels one more
# mode, and costs two vectors.
_MEMORY = 4
_RIDGE = 1e-12  # Keeps nearly parallel steps solvable. More would blunt the cancellation.


class AndersonMixing:
    """Sums are over fixed blocks and in 64 bits, so the number of threads makes no difference."""

    def __init__(self, size: int, is_relative: bool, dtype: type = np.float64) -> None:
        """If the values are relative, adding a constant to all of them makes no difference."""
        self._is_relative = is_relative
        self._outputs: Vectors = np.zeros((_MEMORY, size), dtype)  # F(x_i), in a ring.
        self._steps: Vectors = np.zeros((_MEMORY, size), dtype)  # F(x_i) - x_i
        self._totals = np.zeros(_MEMORY)  # The sum of each relative step.
        self._gram = np.zeros((_MEMORY, _MEMORY))  # The steps' inner products.
        self._count = 0

    def forget(self) -> None:
        """Start afresh, because F has changed."""
        self._count = 0

    def begin(self, values: Vectors) -> None:
        """Note an input x."""
        self._steps[self._count % _MEMORY] = values

    def end(self, values: Vectors) -> None:
        """Note its output F(x), and overwrite that with the best combination so far."""
        slot = self._count % _MEMORY
        self._count += 1
        known = min(self._count, _MEMORY)
        self._note_output(slot, values)

        gram = self._gram[:known, :known]
        lengths = np.sqrt(np.maximum(gram.diagonal(), 0.0))
        if known == 1 or not np.isfinite(gram).all() or lengths.min() == 0:
            return
        cosines = gram / lengths / lengths[:, None] + _RIDGE * np.eye(known)
        weights = np.linalg.solve(cosines, 1 / lengths) / lengths
        weights /= weights.sum()
        outputs = self._outputs[:known]
        # If the values are relative, nothing else holds their level, which would run away.
        drift = np.einsum("i,i", weights, outputs[:, 0]) - outputs[slot, 0]
        shift = -float(drift) if self._is_relative else 0.0
        combine = partial(_combine.sized(known * len(values)), outputs, weights, shift, values)
        share_evenly(combine, len(values), len(values))

    def _note_output(self, slot: int, values: Vectors) -> None:
        """Store it and its step, and bring the inner products up to date."""
        # A relative step counts less its mean. Taking off its first item keeps digits until then.
        pivot = float(values[0] - self._steps[slot, 0]) if self._is_relative else 0.0
        kernel = _note_step.sized(_MEMORY * len(values))

        def note(block: slice) -> tuple[float, ...]:
            begin, end, _ = block.indices(len(values))
            return kernel(self._outputs[slot], self._steps, slot, values, pivot, begin, end)

        sums = np.sum(in_blocks(note, len(values)), axis=0)
        self._totals[slot] = sums[0] if self._is_relative else 0.0
        products = sums[1:] - self._totals * self._totals[slot] / len(values)
        self._gram[slot] = self._gram[:, slot] = products


@Kernel
def _note_step(
    output: Vectors, steps: Vectors, slot: int, values: Vectors, pivot: float, begin: int, end: int
) -> tuple[float, float, float, float, float]:
    """Turn the input in `slot` into its step. Returns its sum, and its product with each step."""
    step = steps[slot]
    total = first = second = third = fourth = 0.0
    for item in range(np.uint32(begin), np.uint32(end)):
        output[item] = values[item]
        step[item] = np.float64(values[item]) - step[item] - pivot
        own = np.float64(step[item])
        total += own
        first += own * steps[0, item]
        second += own * steps[1, item]
        third += own * steps[2, item]
        fourth += own * steps[3, item]
    return total, first, second, third, fourth


@Kernel
def _combine(
    outputs: Vectors, weights: Floats, shift: float, values: Vectors, begin: int, end: int
) -> None:
    for item in range(np.uint32(begin), np.uint32(end)):
        total = shift
        for slot in range(_MEMORY):
            if slot < len(weights):
                total += weights[slot] * outputs[slot, item]
        values[item] = total
