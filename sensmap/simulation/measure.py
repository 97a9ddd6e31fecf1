"""What simulated fits say about ΔC at one fitted amplitude."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

#: Fits within this fraction of an amplitude speak for it.
WINDOW = 0.3
_FEWEST_FITS = 30


@dataclass(frozen=True, eq=False)
class Trend:
    """A parabola of ΔC against fitted amplitude, and the scatter about it.

    At a few counts ΔC is a staircase in the fitted amplitude, so no narrow bin would do.

    Attributes
    ----------
    coefficients
        In powers of (fitted amplitude / `amplitude` − 1), lowest first.
    mean_error
        The standard error of the first, which is the mean ΔC at `amplitude`.
    deviations
        Each fit's ΔC about the parabola, scaled to the scatter at `amplitude`.
    """

    amplitude: float
    coefficients: NDArray[np.float64]
    mean_error: float
    deviations: NDArray[np.float64]

    @property
    def mean(self) -> float:
        return float(self.coefficients[0])

    def crossing(self, threshold: float) -> float:
        """The amplitude nearest to `amplitude` at which the mean ΔC is `threshold`."""
        excess, slope, bend = self.coefficients - (threshold, 0, 0)
        root = np.sqrt(np.fmax(slope**2 - 4 * bend * excess, 0))
        return float(self.amplitude * (1 - 2 * excess / (slope + root)))

    def pass_rate(self, threshold: float) -> float:
        """The share of the sources fitted at `amplitude` that reach `threshold`."""
        return float(np.mean(self.mean + self.deviations >= threshold))


def fit_trend(fitted: NDArray, delta_c: NDArray, amplitude: float) -> Trend | None:
    """The trend of these fits at `amplitude`, or None if too few lie near it."""
    offsets = fitted / amplitude - 1
    near = np.abs(offsets) <= WINDOW
    if near.sum() < _FEWEST_FITS:
        return None
    powers = np.vander(offsets[near], 3, increasing=True)
    covariance = np.linalg.pinv(powers.T @ powers)
    coefficients = covariance @ (powers.T @ delta_c[near])
    deviations = delta_c[near] - powers @ coefficients
    # The scatter grows as a power of the amplitude, up to the square.
    growth, scatter = np.polyfit(offsets[near], np.abs(deviations), 1)
    deviations /= (1 + offsets[near]) ** np.clip(growth / max(scatter, 1e-12), 0, 2)
    error = float(deviations.std() * np.sqrt(covariance[0, 0]))
    return Trend(amplitude, coefficients, error, deviations)


def joint_pass_rate(trends: Sequence[Trend], thresholds: Sequence[float]) -> float:
    """`Trend.pass_rate`, for several statistics of the same fits that must all pass."""
    pairs = zip(trends, thresholds, strict=True)
    return float(np.mean(np.all([t.mean + t.deviations >= least for t, least in pairs], axis=0)))
