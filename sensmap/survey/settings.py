"""What is asked of all the pointings, checked once before any is read."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sensmap.errors import SensmapError
from sensmap.io.outputs import escape
from sensmap.maps.curves import Curve
from sensmap.maps.methods.base import Method
from sensmap.maps.methods.choice import choose_method
from sensmap.observation.locations import options_to_json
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
    method: Method
    regions: bytes
    region_files: dict[str, list[str]]

    def cards(self, pointings: Sequence[Pointing]) -> dict[str, Any]:
        """The header cards that all of a survey's FITS files carry."""
        union = next(filter(None, map(energies, pointings)), None)
        return {
            "METHOD": self.method.name,
            "OVERLAP": self.overlap,
            "OVERRULE": OVERLAP_MEANINGS[self.overlap],
            **{key: (value, comment) for key, value, comment in self.method.cards()},
            "CURVES": " ".join(curve.name for curve in self.curves),
            "ENERGIES": energy_words(union),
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
    method, curves, plain = choose_method(options)
    method.check_has_selection("add up in a survey")
    return Settings(
        overlap=overlap.lower(),
        options=portable_options(options | plain | {"ecut": check_ecut(options["ecut"])}),
        curves=curves,
        method=method,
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
