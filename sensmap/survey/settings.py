"""What is asked of all the pointings, checked once before any is read."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sensmap.calibration.choice import Calibration
from sensmap.calibration.grid_files import load_calibration
from sensmap.errors import SensmapError
from sensmap.io.outputs import escape, header_text
from sensmap.maps.curves import Curve, requested_curves
from sensmap.maps.limits import thresholds
from sensmap.observation.locations import options_to_json
from sensmap.observation.map_options import PSF_FIT, option_numbers
from sensmap.observation.requests import check_ecut
from sensmap.survey.agreement import energies, energy_words
from sensmap.survey.patches import OVERLAPS
from sensmap.survey.pointings import Pointing, pack_regions, portable_options
from sensmap.survey.result import OVERLAP_MEANINGS


@dataclass(frozen=True, eq=False)
class Settings:
    """`options` are `portable_options` of `load_setup`, and `regions` come from `pack_regions`."""

    overlap: str
    options: dict[str, Any]
    curves: tuple[Curve, ...]
    calibration: Calibration
    regions: bytes
    region_files: dict[str, list[str]]

    def cards(self, pointings: Sequence[Pointing]) -> dict[str, Any]:
        """The header cards that all of a survey's FITS files carry."""
        union = next(filter(None, map(energies, pointings)), None)
        return {
            "METHOD": PSF_FIT,
            "OVERLAP": self.overlap,
            "OVERRULE": OVERLAP_MEANINGS[self.overlap],
            "DETML": (self.options["detml"], "threshold"),
            "CURVES": " ".join(curve.name for curve in self.curves),
            "ENERGIES": energy_words(union),
            "CALIB": header_text(self.calibration.name),
            "CALERROR": header_text(self.calibration.stated_error),
            **{
                key.upper(): escape(", ".join(each))
                for key, each in self.region_files.items()
                if each
            },
            "OPTIONS": options_to_json(self.options),
        }


def check_settings(overlap: str, options: dict[str, Any], include: Any, exclude: Any) -> Settings:
    if str(overlap).lower() not in OVERLAPS:
        raise SensmapError(f"overlap must be one of {', '.join(OVERLAPS)}; got {overlap!r}")
    percentiles, completeness = (
        option_numbers(options[key], key) for key in ("percentiles", "completeness")
    )
    detml = option_numbers(options["detml"], "detml")
    if len(detml) != 1:
        raise SensmapError(f"detml takes one number; got {options['detml']!r}")
    thresholds(detml[0], 1)
    plain = {"detml": detml[0], "percentiles": percentiles, "completeness": completeness}
    return Settings(
        overlap=overlap.lower(),
        options=portable_options(options | plain | {"ecut": check_ecut(options["ecut"])}),
        curves=requested_curves(percentiles, completeness),
        calibration=load_calibration(options["calibration"]),
        regions=pack_regions(include, exclude),
        region_files={"include": _names(include), "exclude": _names(exclude)},
    )


def _names(regions: Any) -> list[str]:
    listed = regions if isinstance(regions, list | tuple) else [regions]
    return [
        os.path.abspath(each) if isinstance(each, str | os.PathLike) else "in memory"  # noqa: PTH100
        for each in listed
        if each is not None
    ]
