"""Detection in any of several pointings: 1 − Π(1 − P) at each true amplitude.

Pointings are multiplied in one at a time, so that memory does not grow with the depth of a stack.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from sensmap.coverage.tables import log_grid
from sensmap.maps.selection import Selection, complete_at, detection_probability

# The chance is taken where the deepest pointing alone reaches these probits, and at zero.
# A stack of n multiplies a small chance by n, so the low probits lie closest together.
_RUNGS = np.r_[-3.8:-1.7:0.2, -1.5, -1.2, -0.85, -0.5:1.1:0.5, 1.6, 2.3, 3.2].astype(np.float32)
# And at these above its probit at zero, where a stack of hundreds is already half complete.
_ABOVE_BLANK = np.array([0.004, 0.015, 0.04, 0.08, 0.14, 0.22, 0.32, 0.45], np.float32)
_TINY = np.float32(1e-7)
_VALUES_AT_ONCE = 2**15
# The gain is smooth over the sky, and is summed over a sample of about this many pixels.
_SAMPLE = 2048
_PER_DECADE = 40


class DetectionInAny:
    """The chance of a detection at `amplitudes`, (amplitude, pixel), for some sorted `pixels`."""

    def __init__(self, pixels: NDArray[np.integer], amplitudes: NDArray) -> None:
        self.pixels, self.amplitudes = pixels, amplitudes.astype(np.float32)
        self.detected = np.zeros_like(self.amplitudes)

    def add(self, pixels: NDArray[np.integer], parameters: NDArray[np.float32]) -> None:
        """Count in one pointing, which has these `Selection` parameters at these sorted pixels."""
        places = np.searchsorted(self.pixels, pixels).clip(max=len(self.pixels) - 1)
        known = np.flatnonzero(self.pixels[places] == pixels)
        step = 1 + _VALUES_AT_ONCE // len(self.amplitudes)
        for start in range(0, len(known), step):
            theirs = known[start : start + step]
            ours, selection = places[theirs], Selection(*parameters[:, theirs])
            chance = detection_probability(selection, self.amplitudes[:, ours])
            self.detected[:, ours] += (1 - self.detected[:, ours]) * chance


class CompletenessInAny(DetectionInAny):
    """Completeness limits at each pixel, whose deepest pointing has the parameters `deepest`."""

    def __init__(self, pixels: NDArray[np.integer], deepest: NDArray[np.float32]) -> None:
        pixel = Selection(*deepest)
        blank = ndtri(np.fmax(detection_probability(pixel, 0 * pixel.limit), 1e-30))
        probits = _RUNGS[:, None], blank + _ABOVE_BLANK[:, None]
        rungs = np.sort(np.vstack([complete_at(pixel, each) for each in probits]), axis=0)
        super().__init__(pixels, np.insert(rungs, 0, 0, axis=0))
        self._faintest = 1e-3 * deepest[0]

    def complete_at(self, probability: float) -> NDArray[np.float32]:
        """The true amplitudes with this chance; next to nothing where noise alone has it."""
        probits, wanted = ndtri(self.detected.clip(_TINY, 1 - _TINY)), ndtri(probability)
        above = np.sum(probits < wanted, axis=0).clip(1, len(probits) - 1)
        (z0, z1), (s0, s1) = (
            np.take_along_axis(rungs, np.array([above - 1, above]), axis=0)
            for rungs in (probits, self.amplitudes)
        )
        along = ((wanted - z0) / np.fmax(z1 - z0, _TINY)).clip(0, 1)
        return np.fmax(s0 + (s1 - s0) * along, self._faintest)


class AreaGain(DetectionInAny):
    """The area that the other pointings add to the deepest's AREA_TRUE.

    It goes by the amplitude times `factor`, which like `area` has a value for each pixel.
    """

    def __init__(
        self, pixels: NDArray[np.integer], deepest: NDArray, factor: NDArray, area: NDArray
    ) -> None:
        # One pixel stands for each run of neighbours in order of depth.
        order, run = np.argsort(deepest[0] * factor), 1 + len(pixels) // _SAMPLE
        starts = np.arange(0, len(pixels), run)
        middles = order[(starts + np.fmin(starts + run, len(pixels))) // 2]
        sample, by_pixel = np.sort(middles), np.argsort(middles)
        self._area = np.add.reduceat(area[order], starts)[by_pixel]
        self._deepest = Selection(*deepest[:, sample])
        limits = self._deepest.limit * factor[sample]
        self._grid = np.append(0, log_grid(limits.min() / 30, limits.max() * 8, _PER_DECADE))
        super().__init__(pixels[sample], self._grid[:, None] / factor[sample])

    def curve(self) -> NDArray[np.float64]:
        """Amplitudes, and the area gained at each in deg², as two rows."""
        gained = self.detected - detection_probability(self._deepest, self.amplitudes)
        return np.array([self._grid, np.sum(gained * self._area, axis=1)])
