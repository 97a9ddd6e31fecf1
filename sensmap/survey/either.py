"""Detection in any of several pointings: 1 − Π(1 − P) at each true amplitude.

The product is taken on a ladder of amplitudes, one pointing at a time, so that memory does not
grow with the depth of a stack. The deepest pointing's `Selection` then takes the true-amplitude
parameters that follow the product, and is summed over the sky like any other pixel's.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from sensmap.maps.selection import Selection, complete_at, detection_probability
from sensmap.theory.normal import normal_cdf

# The rungs lie where the deepest pointing alone reaches these probits, and at zero.
_RUNGS = np.array([-2.6, -2, -1.5, -1, -0.5, 0, 0.5, 1, 1.6, 2.3, 3.2], np.float32)[:, None]
# The shares of the way from noise alone to certainty at which the product is matched.
_MATCHED = np.array([0.1, 0.5, 0.9], np.float32)[:, None]
_TINY = np.float32(1e-7)
_PIXELS_AT_ONCE = 4096


class Either:
    """The chance of a detection at pixels whose deepest pointing has the parameters `deepest`."""

    def __init__(self, deepest: NDArray[np.float32]) -> None:
        self._deepest = deepest
        rungs = complete_at(Selection(*deepest), _RUNGS)  # type: ignore[arg-type]
        self._amplitudes = np.insert(rungs, 0, 0, axis=0)
        self._missed = np.ones_like(self._amplitudes)
        self._quiet = np.ones(deepest.shape[1])

    def add(self, pixels: NDArray[np.integer], parameters: NDArray[np.float32]) -> None:
        """Count in one pointing, which covers these pixels. The deepest is added like the rest."""
        for start in range(0, len(pixels), _PIXELS_AT_ONCE):
            part = slice(start, start + _PIXELS_AT_ONCE)
            own, selection = pixels[part], Selection(*parameters[:, part])
            self._missed[:, own] *= 1 - detection_probability(selection, self._amplitudes[:, own])
            self._quiet[own] *= 1 - normal_cdf(selection.noise).astype(float)

    def complete_at(self, probabilities: NDArray) -> NDArray[np.float32]:
        """The true amplitudes of (row, pixel) probabilities; a faint one if noise reaches them."""
        probits = -ndtri(self._missed.clip(_TINY, 1 - _TINY))
        amplitudes = []
        for wanted in ndtri(probabilities):
            above = np.sum(probits < wanted, axis=0, keepdims=True).clip(1, len(probits) - 1)
            (z0, z1), (s0, s1) = (
                np.take_along_axis(ladder, np.vstack([above - 1, above]), axis=0)
                for ladder in (probits, self._amplitudes)
            )
            amplitudes.append(s0 + (s1 - s0) * ((wanted - z0) / np.fmax(z1 - z0, _TINY)).clip(0, 1))
        return np.fmax(amplitudes, 1e-3 * self._deepest[0]).astype(np.float32)

    def parameters(self) -> NDArray[np.float32]:
        """The deepest pointing's, with those of `detection_probability` replaced."""
        deepest = Selection(*self._deepest)
        matched = 1 - np.fmax(self._missed[0], 1e-4) * (1 - _MATCHED)
        noise = -ndtri(self._quiet.clip(1e-4, 1 - 1e-15)).astype(np.float32)
        # The amplitude is a parabola in the probit, once the knee at the noise is taken out.
        one, far = np.ones_like(noise), np.float32(100)
        straight = deepest._replace(
            limit=one, half=far * one, steepness=one, widening=_TINY * one, noise=noise
        )
        y = complete_at(straight, ndtri(matched)) - far
        s = self.complete_at(matched) / deepest.limit
        slopes = np.diff(s, axis=0) / np.diff(y, axis=0)
        bend = np.fmax((slopes[1] - slopes[0]) / (y[2] - y[0]), 0)
        slope = np.fmax((s[2] - s[0]) / (y[2] - y[0]) - bend * (y[0] + y[2]), 1e-4)
        half = np.fmax(s[1] - (slope + bend * y[1]) * y[1], 1e-3)
        widening = np.fmax(4 * half * bend / slope**2, 1e-3)
        combined = deepest._replace(half=half, steepness=1 / slope, widening=widening, noise=noise)
        return np.array(combined, np.float32)
