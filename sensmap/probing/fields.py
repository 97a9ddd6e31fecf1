"""The fields in which a map or a survey has its limits at some positions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from sensmap.coverage.field_crowding import has_own_sources
from sensmap.crowding.effects import Crowding
from sensmap.crowding.priors import Floats
from sensmap.maps.field import Field
from sensmap.maps.methods.base import Method
from sensmap.missions.ecf import ECF_UNIT
from sensmap.observation.map_options import Setup
from sensmap.probing.extents import extent_of
from sensmap.probing.known_sources import fields_without_targets
from sensmap.sky.frames import radec_to_pixel

if TYPE_CHECKING:
    from sensmap.detection.own_sources import OwnSources


@dataclass(frozen=True, eq=False)
class Fit:
    """A field, and the positions in it. Its rate adds up those of the `pointings`."""

    field: Field
    method: Method
    rate_per_amplitude: float
    indices: NDArray[np.int64]
    pixels: NDArray[np.int64]
    is_deepest: NDArray[np.bool_]
    pointings: tuple[str, ...] = ("",)
    #: Whether it may detect a source even where another fit is deeper.
    always_counts: bool = False
    own_sources: "OwnSources | None" = None
    #: In S.
    crowding: Crowding | None = None

    def of(self, kept: NDArray[np.bool_]) -> "Fit":
        indices, pixels, is_deepest = self.indices[kept], self.pixels[kept], self.is_deepest[kept]
        return replace(self, indices=indices, pixels=pixels, is_deepest=is_deepest)

    def among_neighbours(self) -> Iterator[tuple["Fit", bool]]:
        """Parts whose fields have their `neighbours`, and whether each is at known sources."""
        if self.own_sources is None or extent_of(self.method):
            yield self, False
            return
        for field, kept, is_known in fields_without_targets(self.own_sources, self.pixels):
            yield replace(self.of(kept), field=field), is_known


def map_fit(setup: Setup, first: Floats, second: Floats, in_pixels: bool) -> Fit:
    """A map's one fit, at RA and Dec or at pixels, without the positions that it leaves out."""
    observation = setup.observation
    field = observation.field
    exact = (first, second) if in_pixels else radec_to_pixel(observation.wcs, first, second)
    x, y = np.floor(np.add(exact, 0.5))
    indices = np.flatnonzero((x >= 0) & (y >= 0) & (x < field.shape[1]) & (y < field.shape[0]))
    pixels = np.column_stack([x[indices], y[indices]]).astype(int)
    if setup.reported is not None:
        reported = setup.reported[pixels[:, 1], pixels[:, 0]]
        indices, pixels = indices[reported], pixels[reported]
    has_flux = observation.total_ecf and field.has_exposure
    unit = (observation.total_ecf or 0) * ECF_UNIT if has_flux else 1.0
    fit = Fit(field, setup.method, unit, indices, pixels, np.ones(len(indices), bool))
    if not has_own_sources(setup):
        return fit
    from sensmap.detection.own_sources import find_own_sources

    return replace(fit, own_sources=find_own_sources(setup))


def survey_fits(folder: Path, ra: Floats, dec: Floats, threads: int | None) -> Iterator[Fit]:
    """The fits of a survey that cover the positions, one at a time."""
    from sensmap.survey.lookup import covering_fits
    from sensmap.survey.patches import ANY

    for fit in covering_fits(folder, ra, dec, threads=threads):
        yield Fit(
            field=fit.field,
            method=fit.method,
            rate_per_amplitude=fit.rate_per_amplitude,
            indices=fit.indices,
            pixels=np.column_stack([fit.x, fit.y]),
            is_deepest=fit.is_deepest,
            pointings=fit.pointings,
            always_counts=fit.overlap == ANY,
            own_sources=fit.own_sources,
            crowding=fit.crowding,
        )
