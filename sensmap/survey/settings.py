"""What is asked of all the pointings, checked once before any is read."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sensmap.errors import SensmapError
from sensmap.io.outputs import escape
from sensmap.maps.curves import Curve
from sensmap.maps.field import DEFAULT_ECUT
from sensmap.maps.methods.base import Method
from sensmap.maps.methods.choice import choose_method
from sensmap.maps.methods.psf_fit import DEFAULT_DETML, PsfFit
from sensmap.observation.detection_folders import is_detection_folder, read_detection_folder
from sensmap.observation.locations import options_to_json
from sensmap.observation.requests import check_ecut
from sensmap.survey.agreement import energies, energy_words
from sensmap.survey.manifest import Listing
from sensmap.survey.patches import OVERLAPS
from sensmap.survey.pointings import Pointing, pack_regions, portable_options
from sensmap.survey.result import OVERLAP_MEANINGS

_DEFAULTS = {"detml": DEFAULT_DETML, "ecut": DEFAULT_ECUT, "spectrum": None}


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


def as_searched(options: dict[str, Any], listings: Sequence[Listing]) -> dict[str, Any]:
    """The options, with those that were not given taken from any folders of `detect`."""
    paths = [each.options["background"][0] for each in listings if each.fault is None]
    folders = filter(is_detection_folder, {Path(str(path)).parent for path in paths})
    searches = [_DEFAULTS | read_detection_folder(folder)[1] for folder in folders]
    filled = dict(options)
    for key in (key for key in _DEFAULTS if options[key] is None):
        if key == "detml" and options["method"] != PsfFit.name:
            continue
        values = [search[key] for search in searches] or [_DEFAULTS[key]]
        if other := [str(value) for value in values if value != values[0]]:
            raise SensmapError(
                f"the folders were searched with different {key}, "
                f"{' and '.join(sorted([str(values[0]), other[0]]))}; search them alike"
            )
        filled[key] = values[0]
    return filled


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
