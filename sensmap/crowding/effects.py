"""What a sky of sources does to an isolated source's detection probability and response."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.crowding.beam import Beam
from sensmap.crowding.surroundings import (
    SHARPNESS,
    STRETCH_STEPS,
    STRETCHES,
    Floats,
    SourceCounts,
    Surroundings,
    Tuning,
    surroundings,
)

ISOLATED = "if isolated"
#: With more sources than this above the limit in each noise-equivalent area, crowding is stronger
#: than in any simulation that it was checked against.
MOST_SOURCES_PER_BEAM = 0.25
# The surroundings change slowly, and are worked out at this step in ln S.
_LOG_STEP = 0.35


class Depths(NamedTuple):
    """MEAN limits, rising, and the area that has each."""

    limits: Floats
    areas: Floats


@dataclass(frozen=True, eq=False)
class Crowding:
    """A sky of sources, as seen through a `beam`. All amplitudes are in one quantity.

    Attributes
    ----------
    counts
        None where the sky is not known, and sources are taken to be isolated.
    own_sources
        Whether the resolved sources were given, so that `counts` stand only for the others.
    """

    beam: Beam
    counts: SourceCounts | None
    own_sources: bool = False
    tuning: Tuning = field(default_factory=Tuning)

    def scaled(self, factor: float) -> "Crowding":
        """The same with amplitudes in another unit."""
        counts = self.counts and self.counts.scaled(factor)
        return replace(self, beam=self.beam.scaled(factor), counts=counts)

    @property
    def words(self) -> str:
        """What kind of sky this is, to follow "detected"."""
        if self.own_sources:
            return "among the field's own sources"
        return ISOLATED if self.counts is None else "on a typical sky"

    def confusion_limit(self) -> float:
        """The limit below which a pixel has `MOST_SOURCES_PER_BEAM`."""
        if self.counts is None or self.counts.above[0] * self.beam.area < MOST_SOURCES_PER_BEAM:
            return 0.0
        most = MOST_SOURCES_PER_BEAM / self.beam.area
        return float(np.exp(np.interp(-most, -self.counts.above, self.counts.log_s)))

    def detected(
        self, isolated: Callable[[NDArray], NDArray], amplitudes: Floats, depths: Depths
    ) -> Floats:
        """The crowded form of a function of true amplitude, such as a probability or an area."""
        if self.counts is None:
            return isolated(amplitudes)
        around = self._around(amplitudes, depths)
        noise = isolated(np.zeros(1))
        gained = isolated(self._seen(amplitudes, around)) - noise
        return noise + around.survival * np.einsum(
            "acs,ac,as->a", gained, around.added_chances, around.stretch_chances
        )

    def response(self, true: Floats, area: Floats, depths: Depths) -> Floats:
        """The crowded form of a `ResponseMatrix`'s area. Its first row, the noise, is kept."""
        if self.counts is None:
            return area
        around, rows = self._around(true, depths), np.arange(len(true))
        seen = np.log(np.fmax(self._seen(true, around), true[0]))
        places = np.interp(seen, np.log(true), rows).clip(0, len(true) - 1 - 1e-9)
        below, gained, crowded = places.astype(np.intp), area - area[0], np.zeros_like(area)
        for stretch, steps in enumerate(STRETCH_STEPS):
            chances = around.added_chances * around.stretch_chances[:, stretch, None]
            row, beyond = below[..., stretch], places[..., stretch] - below[..., stretch]
            mixing = np.zeros((len(true), len(true)))
            np.add.at(mixing, (rows[:, None], row), chances * (1 - beyond))
            np.add.at(mixing, (rows[:, None], row + 1), chances * beyond)
            crowded[:, steps:] += mixing @ gained[:, : area.shape[1] - steps]
        crowded[0] = 0
        return np.fmax(area[0] + around.survival[:, None] * crowded, 0)

    def _seen(self, amplitudes: Floats, around: Surroundings) -> Floats:
        """The amplitude of an isolated source that fares alike: (amplitude, added, stretch)."""
        boosted = amplitudes[:, None] * np.fmax(1 + around.added, 0)
        return boosted[..., None] / (STRETCHES * self.tuning.search)

    def _around(self, amplitudes: Floats, depths: Depths) -> Surroundings:
        assert self.counts is not None
        log_s = np.log(amplitudes)
        first, count = log_s.min(), int(np.ptp(log_s) / _LOG_STEP) + 2
        nodes = np.exp(first + _LOG_STEP * np.arange(count))
        # A faint source is only ever seen in the deepest pixels, so theirs are its neighbours.
        weights = depths.areas / (1 + (depths.limits / nodes[:, None]) ** SHARPNESS)
        typical = np.exp(weights @ np.log(depths.limits) / weights.sum(axis=1))
        at_nodes = surroundings(
            self.beam,
            self.counts,
            nodes,
            typical,
            unresolved_only=self.own_sources,
            tuning=self.tuning,
        )
        shares = np.fmax(1 - abs((log_s[:, None] - first) / _LOG_STEP - np.arange(count)), 0)
        return Surroundings(*(shares @ each for each in at_nodes))


def sky_summary(crowding: Crowding | None, is_empty: bool) -> str:
    """A summary's line on what the curves by true flux stand for."""
    start = "C curves, AREA_TRUE and RESPONSE are for a source"
    if crowding is not None and (crowding.counts or crowding.own_sources):
        return f"{start} {crowding.words}"
    if crowding is None:
        return f"{start} that is isolated" + "; this method has no crowding" * (not is_empty)
    return f"{start} that is isolated; a typical sky needs band and flux, or --prior"
