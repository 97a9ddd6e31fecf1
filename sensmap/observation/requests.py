"""The arguments of a fit, checked and spread over its images before any image is read."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sensmap.errors import SensmapError
from sensmap.io.images import ImageSource, is_one_image
from sensmap.maps.field import MAX_ECUT
from sensmap.missions.bands import Band, parse_band
from sensmap.missions.ecf import check_ecf
from sensmap.missions.folders import scan_folder
from sensmap.missions.registry import parse_camera

#: Counts s⁻¹ arcmin⁻². The real sky gives about 1e-2.
MAX_SKY_BACKGROUND = 1e3


@dataclass(frozen=True, eq=False)
class Request:
    """What the user said about one image. None leaves a setting to the headers."""

    background: ImageSource
    exposure: ImageSource
    ecf: float | None
    sky_background: float | None
    psf: Any
    camera: str | None
    band: Band | None
    axis: tuple[float, float] | None


def as_list(value: Any) -> list:
    """One value or several, as a list. None, and a list of nothing else, give an empty one."""
    items = [value] if is_one_image(value) else list(value)
    return items if any(item is not None for item in items) else []


def expand_folders(
    background: Any, exposure: Any, mask: Any, select: Any
) -> tuple[list, list, list]:
    """Lists of backgrounds, exposures and masks, with pipeline folders replaced by their maps."""
    backgrounds, exposures, masks = map(as_list, (background, exposure, mask))
    if not backgrounds:
        raise SensmapError("no background map was given")
    folders = _folders(backgrounds)
    if not folders:
        if select:
            raise SensmapError("--select chooses among the maps of a pipeline folder: give one")
        return backgrounds, exposures, masks
    if len(folders) < len(backgrounds) or exposures or masks:
        raise SensmapError(
            f"{folders[0]}: a pipeline folder brings its own backgrounds, exposures and masks; "
            "give either folders or files"
        )
    images = [image for folder in folders for image in scan_folder(folder, select)]
    return (
        [image.background for image in images],
        as_list([image.exposure for image in images]),
        as_list([image.mask for image in images]),
    )


def folder_counts(background: Any, select: Any) -> list[Path | None]:
    """Each background's counts image in pipeline folders, where there is one. Empty for files."""
    folders = _folders(as_list(background))
    return [image.counts for folder in folders for image in scan_folder(folder, select)]


def _folders(backgrounds: list) -> list[str]:
    names = [item for item in backgrounds if isinstance(item, str | os.PathLike)]
    return list(filter(os.path.isdir, map(os.path.expanduser, names)))


def make_requests(
    backgrounds: list,
    exposures: list,
    *,
    ecf: Any,
    sky_background: Any,
    psf: Any,
    instrument: Any,
    band: Any,
    optical_axis: Any,
) -> list[Request]:
    count = len(backgrounds)
    columns = (
        _one_each(exposures, count, "exposure maps"),
        _parsed(_one_each(_numbers(ecf), count, "ECFs"), _ecf),
        _parsed(_once_or_each(_numbers(sky_background), count, "--sky-background"), _sky),
        _once_or_each(as_list(psf), count, "--psf"),
        _parsed(_once_or_each(as_list(instrument), count, "--instrument"), parse_camera),
        _parsed(_once_or_each(_numbers(band), count, "--band"), parse_band),
        _parsed(_once_or_each(_positions(optical_axis), count, "--optical-axis"), _position),
    )
    requests = [Request(*row) for row in zip(backgrounds, *columns, strict=True)]
    if not exposures and any(request.sky_background for request in requests):
        raise SensmapError("--sky-background is a rate, and needs an exposure map: give --exposure")
    return requests


def check_ecut(ecut: Any) -> float:
    value = _number(ecut, "ecut")
    if not 0 < value <= MAX_ECUT:
        raise SensmapError(
            f"ecut must be an encircled-energy fraction above 0 and up to 1, or a radius of up to "
            f"{MAX_ECUT:g} pixels, not {value:g}"
        )
    return value


def _one_each(values: list, count: int, what: str) -> list:
    given = sum(value is not None for value in values)
    if values and not given == len(values) == count:
        raise SensmapError(
            f"lists of unequal length: the backgrounds number {count} and the {what} {given}; "
            "give one for each background"
        )
    return values or [None] * count


def _once_or_each(values: list, count: int, option: str) -> list:
    if len(values) not in (0, 1, count):
        raise SensmapError(
            f"lists of unequal length: the backgrounds number {count} and the values of {option} "
            f"{len(values)}; give it once, or once for each background"
        )
    return values if len(values) == count else (values or [None]) * count


def _parsed(values: list, parse: Callable[[Any], Any]) -> list:
    return [None if value is None else parse(value) for value in values]


def _numbers(value: Any) -> list:
    return as_list(value.tolist() if isinstance(value, np.ndarray) else value)


def _positions(value: Any) -> list:
    items = _numbers(value)
    is_one_pair = items and all(np.ndim(item) == 0 for item in items)
    return [items] if is_one_pair else items


def _number(value: Any, name: str) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise SensmapError(f"{name} must be a number, not {value!r}") from None


def _ecf(value: Any) -> float:
    ecf = _number(value, "ecf")
    check_ecf(ecf)
    return ecf


def _sky(value: Any) -> float:
    rate = _number(value, "--sky-background")
    if not 0 <= rate <= MAX_SKY_BACKGROUND:
        raise SensmapError(
            f"--sky-background must be from 0 to {MAX_SKY_BACKGROUND:g} counts/s/arcmin2, "
            f"not {rate:g}"
        )
    return rate


def _position(value: Any) -> tuple[float, float]:
    if np.ndim(value) != 1 or len(value) != 2:
        raise SensmapError(f"the optical axis must be RA and Dec in degrees, not {value!r}")
    ra, dec = (_number(part, "each part of the optical axis") for part in value)
    if not (abs(ra) <= 360 and abs(dec) <= 90):
        raise SensmapError(f"the optical axis {ra:g}, {dec:g} is not an RA and a Dec in degrees")
    return ra % 360, dec
