"""How near and how bright a neighbour must be to matter: the PSF and the background, in brief."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

#: Closer than this, in radii of the noise-equivalent area, two sources make one entry.
BLEND_RADIUS = 1.18
#: Where the PSF is tabulated, in those radii.
RADII = np.r_[0:1.1:0.25, np.geomspace(1.4, 24, 10)]
#: The edges of the rings that neighbours are counted in. The first three lie within a blend.
RINGS = BLEND_RADIUS * np.r_[0, 0.45, 0.75, np.geomspace(1, 18, 11)]
BLENDED_RINGS = 3

# The points of a source's core, with their weights, and their distances from a neighbour.
_CORE, _TURNS = np.meshgrid(np.arange(0.05, 2.5, 0.1), (np.arange(6) + 0.5) * np.pi / 6)
_MIDDLES = np.sqrt((RINGS[1:] ** 2 + RINGS[:-1] ** 2) / 2)
_DISTANCES = np.abs(_MIDDLES[:, None] - (_CORE * np.exp(1j * _TURNS)).ravel())


@dataclass(frozen=True, eq=False)
class Beam:
    """Means over a field or a survey.

    Attributes
    ----------
    area
        The noise-equivalent area 1 / ∫p², in deg².
    background
        The amplitude of a source that has as many counts as the background has in that area.
    noise_share
        The part of the limit that grows as the root of the background. The rest is there without.
    modelled
        The amplitude down to which neighbours are in the model, over the limit.
    detection
        A typical pixel's `half`, `steepness`, `widening` and `noise`, as in `Selection`.
    profile
        p × `area` at `RADII`.
    """

    area: float
    background: float
    noise_share: float
    modelled: float
    detection: NDArray[np.float64]
    profile: NDArray[np.float64]

    @classmethod
    def from_numbers(cls, numbers: NDArray) -> "Beam":
        area, background, noise_share, modelled = map(float, numbers[:4])
        return cls(area, background, noise_share, modelled, numbers[4:8], numbers[8:])

    @classmethod
    def mean(cls, beams: Sequence["Beam"], areas: Sequence[float]) -> "Beam":
        return cls.from_numbers(np.average([beam.numbers for beam in beams], 0, areas))

    @property
    def numbers(self) -> NDArray[np.float64]:
        return np.hstack(astuple(self))

    def scaled(self, factor: float) -> "Beam":
        """The same with amplitudes in another unit."""
        return replace(self, background=self.background * factor)

    @property
    def ring_areas(self) -> NDArray[np.float64]:
        return self.area * np.diff(RINGS**2)

    @cached_property
    def overlaps(self) -> NDArray[np.float64]:
        """For a neighbour of unit amplitude in each ring: what it adds to a source's fitted
        amplitude, ∫p p′ / ∫p², and to the `background` beneath it, `area` × ∫p² p′ / ∫p²."""
        logs = np.log(np.fmax(self.profile, 1e-30))
        own, other = (np.exp(np.interp(r, RADII, logs)) for r in (_CORE.ravel(), _DISTANCES))
        weights = _CORE.ravel() * own / np.sum(_CORE.ravel() * own**2)
        return np.array([other @ weights, other @ (weights * own)])
