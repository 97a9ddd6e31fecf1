"""Detection by a maximum-likelihood fit of the PSF, as emldetect and ermldet do."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sensmap.calibration.choice import MEASURED, Calibration
from sensmap.calibration.grid_files import load_calibration
from sensmap.compiled.blas import one_blas_thread
from sensmap.errors import SensmapError
from sensmap.io.outputs import header_text
from sensmap.maps.curves import Curve
from sensmap.maps.extent import Extent
from sensmap.maps.field import DEFAULT_ECUT, Field
from sensmap.maps.limits import (
    LimitMaps,
    PixelLimits,
    limits_at,
    solve_limits,
    thresholds,
)
from sensmap.maps.methods.base import Card, Method, option_number, option_numbers, origin
from sensmap.sky.pixel_areas import PixelArea

DEFAULT_DETML = 6.0
_THRESHOLDS = (("DETML", "DET_ML"), ("EXT_ML", "EXT_ML"))


@dataclass(frozen=True, eq=False)
class PsfFit(Method):
    """A source is detected if the fit's DET_ML reaches `detml`.

    Without `extents` it is a point. With them, limits are those of the first.
    """

    detml: float = DEFAULT_DETML
    calibration: Calibration = MEASURED
    extents: tuple[Extent, ...] = ()

    name = "psf-fit"
    option_names = ("detml", "calibration", "extent", "ext_ml")
    curve_kinds = ("P", "C")
    combines = "fitted jointly"

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        detml = option_number(options.get("detml", DEFAULT_DETML), "detml")
        thresholds(detml, 1)
        calibration = options.get("calibration")
        if not isinstance(calibration, Calibration):
            calibration = load_calibration(calibration)
        cores, ext_ml = option_numbers(options.get("extent"), "extent"), options.get("ext_ml")
        if ext_ml is not None:
            if not cores:
                raise SensmapError("ext-ml is a cut on extended sources; give extent too")
            ext_ml = option_number(ext_ml, "ext-ml")
        extents = tuple(Extent(core, ext_ml) for core in dict.fromkeys(cores))
        return cls(
            detml, extents[0].calibration_for(calibration) if cores else calibration, extents
        )

    @property
    def extent(self) -> Extent | None:
        return self.extents[0] if self.extents else None

    @property
    def numbers(self) -> dict[str, Any]:
        numbers: dict[str, Any] = {"detml": self.detml}
        if self.extent:
            numbers["extent"] = [extent.core_arcsec for extent in self.extents]
            numbers |= {"ext_ml": self.extent.ext_ml} if self.extent.ext_ml else {}
        return numbers

    def limit_maps(
        self, field: Field, curves: Sequence[Curve], pixel_area: PixelArea, **how: Any
    ) -> LimitMaps:
        for extent in self.extents:  # A bad one is refused before any is solved.
            extent.check(field)
        with one_blas_thread() if self.extents else nullcontext():
            return solve_limits(
                field, curves=curves, pixel_area=pixel_area, **self._settings, **how
            )

    def limits_at(
        self, field: Field, pixels: NDArray[np.integer], curves: Sequence[Curve], **how: Any
    ) -> PixelLimits:
        return limits_at(field, pixels, curves=curves, **self._settings, **how)

    @property
    def _settings(self) -> dict[str, Any]:
        return {"detml": self.detml, "calibration": self.calibration, "extent": self.extent}

    def cards(self) -> list[Card]:
        calibration = self.calibration
        cards: list[Card] = [
            ("DETML", self.detml, f"threshold; {origin(self.detml == DEFAULT_DETML)}"),
            ("CALIB", header_text(calibration.name), origin(calibration.name == MEASURED.name)),
            ("CALHASH", calibration.digest, "digest of its numbers"),
            ("CALERROR", header_text(calibration.stated_error), "stated error"),
        ]
        return cards + (self.extent.cards() if self.extent else [])

    def field_cards(self, field: Field, ecut_fraction: float | None) -> list[Card]:
        source = "from ECUTFRAC" if ecut_fraction else origin(field.ecut == DEFAULT_ECUT)
        return [
            ("ECUT", field.ecut, f"[pixel] fit radius; {source}"),
            ("ECUTFRAC", ecut_fraction, "encircled energy; given"),
        ]

    @staticmethod
    def title(header: Mapping[str, Any]) -> str:
        words = [f"{name} ≥ {header[key]:g}" for key, name in _THRESHOLDS if key in header]
        words += [f"core radius {header['EXTENT']:g} arcsec"] if "EXTENT" in header else []
        return ", ".join(words)

    def threshold_words(self, field: Field) -> str:
        words = f"DET_ML {self.detml:g}, fitted within {field.ecut:.3g} pixels"
        if extent := self.extent:
            words += f", and EXT_ML {extent.ext_ml:g}" if extent.ext_ml else ""
            words += (
                f"; limits are totals of a beta model of core radius {extent.core_arcsec:g} arcsec"
            )
        return words


def psf_fit_of(method: Method, job: str) -> PsfFit:
    """For a job that simulates or inverts the fit, and would be wrong about any other method."""
    if not isinstance(method, PsfFit):
        raise SensmapError(f"{job} is for the {PsfFit.name} method, not {method.name}")
    return method


def further_extents(method: Method) -> list[PsfFit]:
    """The method for each extent after the first."""
    if not isinstance(method, PsfFit):
        return []
    return [replace(method, extents=(extent,)) for extent in method.extents[1:]]


def point_fit_of(method: Method, job: str) -> PsfFit:
    """`psf_fit_of`, for a job that knows only point sources."""
    if (fit := psf_fit_of(method, job)).extent:
        raise SensmapError(f"{job} is for point sources, and takes no extent")
    return fit
