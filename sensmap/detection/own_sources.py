"""A field's own sources and diffuse emission, from a list or from its counts, as its neighbours."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sensmap.catalogues.on_field import read_listed
from sensmap.detection.chain import FAINTEST_LIGHT, Detector
from sensmap.detection.fitting import MODEL_ERROR
from sensmap.detection.light import Sources
from sensmap.errors import SensmapError
from sensmap.maps.field import Field, Neighbours, disc_offsets
from sensmap.maps.limits import thresholds
from sensmap.observation.counts import load_counts
from sensmap.observation.map_options import Setup

# In blend radii. Just beyond one, a source's fit still shifts to take in a fainter neighbour.
_RIVAL_REACH = 1.12


@dataclass(frozen=True, eq=False)
class OwnSources:
    """Sources at the field's (x, y), on `backgrounds` that hold any diffuse emission."""

    detector: Detector
    sources: Sources
    positions: NDArray[np.float64]
    rates: NDArray[np.float64]
    backgrounds: list[NDArray]

    @cached_property
    def light(self) -> list[NDArray[np.float32]]:
        return self.detector.light(self.sources, self.backgrounds, FAINTEST_LIGHT)

    def field(self, without: NDArray[np.intp] | None = None) -> Field:
        """The field with these neighbours.

        The rows `without` take no entry, and have no light within the fit radius of themselves.
        """
        detector, light, kept = self.detector, self.light, np.ones(len(self.rates), bool)
        if without is not None:
            own = detector.light(self.sources.take(without), self.backgrounds, np.inf)
            light = [np.fmax(whole - part, 0) for whole, part in zip(light, own, strict=True)]
            kept[without] = False
        field = detector.field
        # Where the neighbours' light is bright, the error of its model sets the limit, and not its
        # noise. This much background would have the same effect.
        delta_c = thresholds(detector.detml, len(field.images))[-1]
        excess = MODEL_ERROR**2 / (4 * delta_c * np.sum(detector.stamps**2, axis=2).mean())
        scale = np.fmax(np.float32(excess) * np.sum(light, axis=0), 1)
        raised = tuple(
            np.where(image.usable(), np.fmax(background + own * scale, image.background), 0)
            for image, background, own in zip(field.images, self.backgrounds, light, strict=True)
        )
        return replace(field, neighbours=Neighbours(raised, self._rivals(kept)))

    def _rivals(self, kept: NDArray[np.bool_]) -> NDArray[np.float32]:
        """At each pixel, the rate of the brightest source that it would be blended with."""
        height, width = self.detector.field.shape
        rivals = np.zeros((height, width), np.float32)
        positions = self.positions[kept]
        radii = _RIVAL_REACH * self.detector.blend_radii(positions)
        pixels = np.rint(positions).astype(int)[:, None] + disc_offsets(radii.max(initial=0) + 1)
        x, y = np.moveaxis(pixels, 2, 0)
        near = np.hypot(x - positions[:, :1], y - positions[:, 1:]) < radii[:, None]
        near &= (x >= 0) & (x < width) & (y >= 0) & (y < height)
        rates = np.broadcast_to(self.rates[kept, None].astype(np.float32), near.shape)
        np.maximum.at(rivals, (y[near], x[near]), rates[near])
        return rivals


def find_own_sources(setup: Setup) -> OwnSources:
    """From the setup's list if it has one, and else from a search of its counts."""
    observation, sky = setup.observation, setup.sky
    field, scale = observation.field, observation.exposure_scale
    counts = _counts(setup)
    listed = None if sky.sources is None else read_listed(sky.sources, observation)
    detector = Detector(field, setup.detml, keep_background=True)
    backgrounds = [image.background for image in field.images]
    if counts is not None:
        # The counts are those of the exposure as observed, which is `scale` times less.
        known = listed and detector.listed(
            listed.positions, listed.rates / scale, listed.core_radii
        )
        found = detector.detect(counts, known, keep_all=True)
        backgrounds, entries = (
            [each * np.float32(scale) for each in found.backgrounds],
            found.entries,
        )
        if listed is None:
            sources = found.sources._replace(amplitude=found.sources.amplitude * scale)
            return OwnSources(
                detector, sources, entries.positions, entries.rate * scale, backgrounds
            )
    assert listed is not None
    return OwnSources(
        detector, detector.listed(*listed[:3]), listed.positions, listed.rates, backgrounds
    )


def _counts(setup: Setup) -> list[NDArray] | None:
    sky = setup.sky
    try:
        return None if sky.counts is None else load_counts(sky.counts, setup.observation)
    except SensmapError as error:
        if not sky.is_default:
            raise
        raise SensmapError(f"{error} (--sources none leaves the folder's counts out)") from None
