"""The forward kernel p(ΔC | fitted amplitude), at many positions at once."""

from dataclasses import dataclass

import numpy as np

from sensmap.crowding.priors import Floats
from sensmap.maps.delta_c import DeltaCMoments

#: ln(amplitude / MEAN limit) at which the moments are computed. They are interpolated between.
RUNGS = np.array([-2.2, -1.2, -0.8, -0.4, 0, 0.4, 1, 2, 3.3, 4.8, 6.5, 8.5, 11], np.float32)


@dataclass(frozen=True, eq=False)
class ForwardKernel:
    """A normal distribution of ΔC. Amplitudes are ln(S / limit), with positions on the last axis.

    Attributes
    ----------
    values
        (4, rung, position): ln μ₃ₚ, its slope, R / σ and ln σ, at the first of the `RUNGS`.
    """

    values: Floats

    @classmethod
    def of_moments(cls, moments: DeltaCMoments) -> "ForwardKernel":
        theory, sigma = np.maximum(moments.theory, 1e-20), np.maximum(moments.sigma, 1e-20)
        values = [np.log(theory), moments.slope, moments.residual / sigma, np.log(sigma)]
        return cls(np.array([value.T for value in values]))

    @property
    def rungs(self) -> Floats:
        return RUNGS[: self.values.shape[1]]

    def moments(self, offsets: Floats) -> tuple[Floats, Floats]:
        """The mean and σ of ΔC. Past the rungs they run on as power laws."""
        held = np.clip(offsets, *self.rungs[[0, -1]]).astype(np.float32)
        rung = np.searchsorted(self.rungs[1:-1], held)
        width = np.diff(self.rungs)[rung]
        t, beyond = (held - self.rungs[rung]) / width, (offsets - held).astype(np.float32)
        positions, flat = self.values.shape[2], self.values.reshape(4, -1)
        index = rung * positions + np.arange(positions)
        low, high = flat.take(index, axis=1), flat.take(index + positions, axis=1)
        log_theory, slope, shift, log_sigma = low + t * (high - low)
        # With its slopes known, ln μ₃ₚ takes Hermite's cubic.
        rise = high[0] - low[0]
        bulge = (1 - t) * (width * low[1] - rise) - t * (width * high[1] - rise)
        sigma = np.exp(log_sigma + beyond * (high[3] - low[3]) / width)
        return np.exp(log_theory + t * (1 - t) * bulge + beyond * slope) + shift * sigma, sigma

    def density(self, delta_c: Floats, offsets: Floats) -> Floats:
        """p(ΔC | S), per unit of ΔC."""
        mean, sigma = self.moments(offsets)
        probit = np.minimum(abs(delta_c - mean) / sigma, 12)
        return np.where(probit >= 12, 0, np.exp(-0.5 * probit**2) / (sigma * (2 * np.pi) ** 0.5))

    def crossing(self, delta_c: Floats, probits: Floats) -> Floats:
        """Where mean + `probits` × σ is `delta_c`, within the rungs."""
        shape = np.broadcast_shapes(delta_c.shape, probits.shape)
        offsets = np.full(shape, self.rungs[[0, -1]].mean(), np.float32)
        for halving in range(2, 16):
            mean, sigma = self.moments(offsets)
            step = np.ptp(self.rungs) / 2**halving
            offsets += np.where(mean + probits * sigma < delta_c, step, -step)
        return offsets


def rungs_for(delta_c_over_threshold: float) -> Floats:
    """The `RUNGS` that a posterior needs. ΔC grows at least as fast as the amplitude."""
    reach = np.log(max(delta_c_over_threshold, 1)) + 1
    return RUNGS[: np.searchsorted(RUNGS, reach) + 1]
