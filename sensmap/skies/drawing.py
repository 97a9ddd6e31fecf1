"""Drawing a sky of point sources on a field, and its photons."""

from dataclasses import astuple, dataclass

import numpy as np
from numpy.typing import NDArray

from sensmap.crowding.surroundings import SourceCounts
from sensmap.detection.canvas import Canvas
from sensmap.detection.chain import Detector
from sensmap.detection.light import Sources
from sensmap.errors import SensmapError
from sensmap.simulation.extent import CORE_RADII

#: Sources are drawn down to this share of the deepest limit. Fainter ones make a smooth glow.
FAINTEST = 1 / 30
# Wings are laid out to this share of the background.
_FAINTEST_WING = 5e-3
# The share of the background by which the unresolved sources may exceed it, over the whole field.
_MOST_EXCESS = 0.05
_MOST_SOURCES = 2e7
_SMOOTHING = 33


@dataclass(frozen=True, eq=False)
class Sky:
    """The true sources, at (x, y) counted from zero on the field's grid."""

    positions: NDArray[np.float64]
    rates: NDArray[np.float64]
    core_radii: NDArray[np.float64]  # in pixels; zero for a point

    def joined(self, other: "Sky") -> "Sky":
        return Sky(*map(np.concatenate, zip(astuple(self), astuple(other), strict=True)))


class SkyMaker:
    """Skies of these `counts`, by rate, whose unresolved sources make up the field's background.

    `limits` is the map of the rate at which half of the sources are resolved.
    """

    def __init__(self, detector: Detector, counts: SourceCounts, limits: NDArray) -> None:
        from scipy.ndimage import maximum_filter, uniform_filter

        self.detector, frame, field = detector, detector.frame, detector.field
        self._counts = counts
        self._background = frame.planes(field, [image.background for image in field.images])
        limits = frame.box.cut(np.nan_to_num(limits))
        faintest = FAINTEST * np.percentile(limits[limits > 0], 1)
        # Sources just off the data shine onto it.
        near = np.zeros(limits.shape, bool)
        inside = (slice(frame.margin, -frame.margin),) * 2
        near[inside] = maximum_filter(detector.exposure.any(axis=0), 9)[inside]
        self._pixels = np.flatnonzero(near)
        self._pixel_area = (field.images[0].geometry.pixel_arcsec / 3600) ** 2
        self.area_deg2 = self._pixel_area * len(self._pixels)
        self.background_counts = float(self._background.sum(dtype=float))
        self._density = float(counts.at(np.array(faintest))[0])
        if self._density * self.area_deg2 > _MOST_SOURCES:
            raise SensmapError(
                f"a sky would hold over {_MOST_SOURCES:.0e} sources; check the prior"
            )

        # What a search leaves in the background changes no faster than the background itself.
        held = np.zeros(limits.shape, np.float32)
        held[limits > 0] = counts.at(limits[limits > 0])[1] - counts.at(np.array(faintest))[1]
        held = uniform_filter(held, _SMOOTHING) / np.fmax(
            uniform_filter(np.float32(limits > 0), _SMOOTHING), 1e-6
        )
        in_core = detector.stamps.sum(axis=2).mean(axis=0)
        unresolved = held * self._pixel_area * detector.exposure
        unresolved *= (detector.rules.weights * in_core)[:, None, None]
        self.diffuse = np.fmax(self._background - unresolved, 0).astype(np.float32)
        excess = np.sum(self.diffuse + unresolved) / self.background_counts - 1
        if excess > _MOST_EXCESS:
            raise SensmapError(
                f"the unresolved sources of this sky alone exceed the background by {excess:.0%}; "
                "give a background that holds the sky's X-rays, or a poorer --prior"
            )

    def draw_sky(self, random: np.random.Generator) -> Sky:
        number = random.poisson(self._density * self.area_deg2)
        above = np.sort(random.uniform(0, self._density, number))
        rates = np.exp(np.interp(-above, -self._counts.above, self._counts.log_s))
        return Sky(self.draw_positions(random, number), rates, np.zeros(number))

    def draw_positions(self, random: np.random.Generator, number: int) -> NDArray[np.float64]:
        y, x = np.divmod(random.choice(self._pixels, number), self.diffuse.shape[2])
        pixels = np.column_stack([x, y]) + self.detector.frame.corner
        return pixels + random.uniform(-0.4999, 0.4999, (number, 2))

    def light(self, sources: Sources) -> NDArray[np.float32]:
        planes = self._background
        canvas = Canvas(planes, self.detector.exposure, planes, np.zeros_like(planes))
        self.detector.lay(canvas, sources, _FAINTEST_WING)
        return canvas.light

    def observe(self, sky: Sky, random: np.random.Generator) -> NDArray[np.float32]:
        """The counts, on the detector's canvas."""
        points, listed = sky.core_radii == 0, self.detector.listed
        sources = listed(sky.positions[points], sky.rates[points], sky.core_radii[points])
        # A core radius between two rungs is a blend of them.
        place = np.interp(
            np.log(sky.core_radii[~points]), np.log(CORE_RADII), range(len(CORE_RADII))
        )
        for rung, share in ((np.floor(place), 1 - place % 1), (np.ceil(place), place % 1)):
            rates, radii = sky.rates[~points] * share, CORE_RADII[rung.astype(int)]
            sources = sources.joined(listed(sky.positions[~points], rates, radii))
        return random.poisson(self.diffuse + self.light(sources)).astype(np.float32)
