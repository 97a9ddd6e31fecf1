"""Detection by a maximum-likelihood fit of the PSF, as emldetect and ermldet do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sensmap.calibration.choice import MEASURED, Calibration
from sensmap.calibration.grid_files import load_calibration
from sensmap.errors import SensmapError
from sensmap.io.outputs import header_text
from sensmap.maps.curves import Curve
from sensmap.maps.field import DEFAULT_ECUT, Field
from sensmap.maps.limits import (
    LimitMaps,
    PixelArea,
    PixelLimits,
    limits_at,
    solve_limits,
    thresholds,
)
from sensmap.maps.methods.base import Card, Method, option_number, origin

DEFAULT_DETML = 6.0


@dataclass(frozen=True, eq=False)
class PsfFit(Method):
    """A source is detected if the fit's DET_ML reaches `detml`."""

    detml: float = DEFAULT_DETML
    calibration: Calibration = MEASURED

    name = "psf-fit"
    option_names = ("detml", "calibration")
    curve_kinds = ("P", "C")
    combines = "fitted jointly"

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        detml = option_number(options.get("detml", DEFAULT_DETML), "detml")
        thresholds(detml, 1)
        calibration = options.get("calibration")
        if not isinstance(calibration, Calibration):
            calibration = load_calibration(calibration)
        return cls(detml, calibration)

    @property
    def numbers(self) -> dict[str, float]:
        return {"detml": self.detml}

    def limit_maps(
        self, field: Field, curves: Sequence[Curve], pixel_area: PixelArea, **how: Any
    ) -> LimitMaps:
        return solve_limits(field, curves=curves, pixel_area=pixel_area, **self._settings, **how)

    def limits_at(
        self, field: Field, pixels: NDArray[np.integer], curves: Sequence[Curve], **how: Any
    ) -> PixelLimits:
        return limits_at(field, pixels, curves=curves, **self._settings, **how)

    @property
    def _settings(self) -> dict[str, Any]:
        return {"detml": self.detml, "calibration": self.calibration}

    def cards(self) -> list[Card]:
        calibration = self.calibration
        return [
            ("DETML", self.detml, f"threshold; {origin(self.detml == DEFAULT_DETML)}"),
            ("CALIB", header_text(calibration.name), origin(calibration is MEASURED)),
            ("CALERROR", header_text(calibration.stated_error), "stated error"),
        ]

    def field_cards(self, field: Field, ecut_fraction: float | None) -> list[Card]:
        source = "from ECUTFRAC" if ecut_fraction else origin(field.ecut == DEFAULT_ECUT)
        return [
            ("ECUT", field.ecut, f"[pixel] fit radius; {source}"),
            ("ECUTFRAC", ecut_fraction, "encircled energy; given"),
        ]

    @staticmethod
    def title(header: Mapping[str, Any]) -> str:
        return f"DET_ML ≥ {header['DETML']:g}"

    def threshold_words(self, field: Field) -> str:
        return f"DET_ML {self.detml:g}, fitted within {field.ecut:.3g} pixels"


def psf_fit_of(method: Method, job: str) -> PsfFit:
    """For a job that simulates or inverts the fit, and would be wrong about any other method."""
    if not isinstance(method, PsfFit):
        raise SensmapError(f"{job} is for the {PsfFit.name} method, not {method.name}")
    return method
