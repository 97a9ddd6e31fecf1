"""The selection of a fit of the amplitude alone, at a position that is already known."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sensmap.calibration.choice import NONE
from sensmap.maps.kernel import solver
from sensmap.maps.selection import Selection, complete_at

#: No position is fitted to the noise, so the theory needs no residual.
FIXED_POSITION = replace(
    NONE,
    name="fixed position",
    stated_error="asymptotic theory at a fixed position; a real ermldet list's counts below "
    "2.2 keV are 0 to 8% lower",
)


def fix_position(out: NDArray[np.float32], question: solver.Question) -> None:
    """Take out of the kernel's planes what the search for a position adds to completeness."""
    free = Selection(*out[solver.SELECTION : solver.CURVES])
    # A source at the limit would pass half of the time, but for the skew of its own counts: their
    # median lies 1/6 of a count below their mean.
    half = 1 + free.scatter**2 * free.scatter_growth / 6
    free.steepness[...] *= np.sqrt(free.half / half)
    free.half[...] = half
    # With no source, √ΔC is the positive half of a unit Gaussian.
    free.noise[...] = np.where(half > 0, -np.sqrt(max(question.thresholds[1], 3)), np.nan)
    free.search_bias[...] *= 0
    first = solver.CURVES + len(question.percentile_probits)
    for index, probit in enumerate(question.completeness_probits):
        out[first + index] = complete_at(free, probit)
