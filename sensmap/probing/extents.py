"""Which source each position is solved for: the result's own, or an extended one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sensmap.calibration.choice import MEASURED, UNCORRECTED
from sensmap.catalogues.measurements import Measurements
from sensmap.errors import SensmapError
from sensmap.maps.extent import Extent
from sensmap.maps.field import Field
from sensmap.maps.methods.base import Method
from sensmap.maps.methods.psf_fit import PsfFit, psf_fit_of

# Sources whose core radii round to the same step in ln(radius) are solved together.
_STEP = 0.02


@dataclass(frozen=True, eq=False)
class Sizes:
    """One source for all positions, or else each position's core radius.

    `cores` gives those in arcsec, from the side of a pixel. Zero is the result's own source.
    """

    for_all: Extent | None = None
    cores: Callable[[float], NDArray[np.float64]] | None = None

    def methods(
        self, method: Method, field: Field, rows: NDArray[np.int64]
    ) -> Iterator[tuple[Method, NDArray[np.bool_], bool]]:
        """The method for each group among the `rows`, and whether its source is the group's."""
        if self.for_all is not None:
            fit = psf_fit_of(method, "extent")
            calibration = self.for_all.calibration_for(fit.calibration)
            yield replace(fit, calibration=calibration, extents=(self.for_all,)), rows >= 0, True
            return
        cores = self.cores(field.images[0].geometry.pixel_arcsec)[rows] if self.cores else 0 * rows
        rounded = np.exp(_STEP * np.rint(np.log(np.clip(cores, 1e-2, 1e9)) / _STEP)) * (cores > 0)
        for core in np.unique(rounded):
            own = _with_core(method, field, float(core)) if core else method
            yield own or method, rounded == core, own is not None


def one_extent(extent: Any, ext_ml: Any) -> Extent | None:
    """The source that these options of `probe` describe."""
    extents = PsfFit.from_options(extent=extent, ext_ml=ext_ml).extents
    if len(extents) > 1:
        raise SensmapError("probe takes one extent")
    return extents[0] if extents else None


def as_solved(measured: Measurements, is_as_asked: NDArray[np.bool_]) -> Measurements:
    """Without the values of extended sources that could not be solved for."""
    known = {name: getattr(measured, name) for name in ("amplitudes", "detml")}
    blanked: dict[str, Any] = {
        name: np.where(is_as_asked, values, np.nan)
        for name, values in known.items()
        if values is not None
    }
    return replace(measured, **blanked)


def extent_of(method: Method) -> Extent | None:
    return method.extent if isinstance(method, PsfFit) else None


def _with_core(method: Method, field: Field, core: float) -> PsfFit | None:
    """None where no such source can be solved for."""
    if not isinstance(method, PsfFit):
        return None
    extent = Extent(core, method.extent.ext_ml if method.extent else None)
    try:
        extent.check(field)
    except SensmapError:
        return None
    # A grid or a formula for points says nothing about extended sources.
    calibration = method.calibration if method.calibration.mean_rule == UNCORRECTED else MEASURED
    return replace(method, calibration=extent.calibration_for(calibration), extents=(extent,))
