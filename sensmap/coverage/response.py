"""The measurement model of a whole survey: area by true and fitted amplitude."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class ResponseMatrix:
    """Area in deg² times P(detected, and fitted within a bin | true amplitude), (true, fitted).

    The true amplitudes lie at the centres of the fitted bins, and a row sums to AREA_TRUE.
    """

    true: NDArray[np.float64]
    fitted_edges: NDArray[np.float64]
    area: NDArray[np.float64]

    def scaled(self, factor: float) -> "ResponseMatrix":
        """The same with amplitudes in another unit, such as rate for flux."""
        return ResponseMatrix(self.true * factor, self.fitted_edges * factor, self.area)
