"""Telling when a map is not what it was given as.

People model a background from an exposure map and keep its header, so a header never convicts a
map alone: its values must agree.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sensmap.errors import SensmapError
from sensmap.io.images import SkyImage
from sensmap.io.units import background_scale, exposure_scale
from sensmap.maps.field import Image
from sensmap.missions.facts import Facts, keyword, number
from sensmap.missions.registry import all_missions
from sensmap.sky.frames import plane_matrix
from sensmap.sky.pixels import BACKGROUND_FILLER, Window, has_data

#: Counts per pixel. Real backgrounds reach 1e3, and exposures in seconds seldom lie below this.
MAX_LIKELY_BACKGROUND = 2e3
_SAMPLE_ROWS = 48
_ENOUGH_PIXELS = 500
_ROWS_AT_ONCE = 256

_EXPOSURE_WORDS = re.compile(r"EXPOSURE MAP|EEXPMAP|EXPMAP|^EXPOSURE$")
_BACKGROUND_WORDS = re.compile(r"BACKGROUND|ESPLINEMAP|ERBACKMA|^BKG$")
_IMAGE_WORDS = re.compile("EVSELECT|EVTOOL| IMAGE")
_MASK_WORDS = re.compile("MASK")
_PER_SECOND = re.compile(r"/[ (]*s(ec(ond)?)?\b|\bs(ec)?(\^|\*\*)?\(?-1", re.IGNORECASE)
# An exposure map that peaks below this many seconds is a mask, or has been scaled to 1.
_LEAST_EXPOSURE = 1.5


def check_roles(background: SkyImage, exposure: SkyImage | None) -> None:
    """Refuse a background that is an exposure map, a rate or a counts image, and the reverse."""
    sample = _sample(background.data)
    if exposure is not None:
        _check_pair(background, _typical(sample), exposure)
    if _is_exposure_map(background, sample):
        raise SensmapError(
            f"{background.name}: is an exposure map, by its header and its values; "
            "the background, in counts per pixel, comes first"
        )
    if _is_raw_counts(sample):
        raise SensmapError(
            f"{background.name}: is a raw counts image (whole numbers with Poisson noise); "
            "give a smooth background model, such as esplinemap's BKGMAP"
        )
    is_binary = background.data.dtype.kind != "f" and sample.max() == 1
    if is_binary and _says(background, _MASK_WORDS):
        raise SensmapError(f"{background.name}: is a mask, where a background map belongs")
    unit = keyword(background.header, "BUNIT")
    if _PER_SECOND.search(unit):
        raise SensmapError(
            f"{background.name}: is a rate (BUNIT {unit!r}); a background is in counts per pixel"
        )


def is_particle_background(background: SkyImage) -> bool:
    """Whether the background lacks the sky's own X-rays."""
    return any(mission.is_particle_background(background.header) for mission in all_missions())


def exposure_unit(exposure: SkyImage) -> tuple[float, str]:
    """The factor that brings an exposure map to ``s`` or ``cm2 s``, and which of the two."""
    return exposure_scale(_unit(exposure), exposure.name)


def in_counts_per_pixel(background: SkyImage) -> SkyImage:
    """The background, converted if its BUNIT is per solid angle or has a factor."""
    pixel_deg2 = abs(np.linalg.det(plane_matrix(background.wcs))) / 3600**2
    scale = background_scale(_unit(background), pixel_deg2, background.name)
    if scale == 1:
        return background
    values = np.where(has_data(background.data), background.data, 0)  # Filler stays a gap.
    return replace(background, data=np.multiply(values, scale, dtype=np.float32))


def check_exposure(exposure: SkyImage, facts: Facts) -> None:
    """Refuse a map that would give plausible limits, but not those of a source on the sky."""
    if facts.is_vignetted is False:
        raise SensmapError(
            f"{exposure.name}: is an unvignetted exposure map, by its header, so the limits would "
            "be too deep off axis; give the vignetted one"
        )
    sample = _sample(exposure.data)
    peak = float(sample.max()) * exposure_unit(exposure)[0]
    is_flat = bool(np.all((sample == 0) | (sample == sample.max())))
    if is_flat and peak and (peak == 1 or _says(exposure, _MASK_WORDS)):
        raise SensmapError(
            f"{exposure.name}: is a mask, where an exposure map belongs; give it as --mask"
        )
    if 0 < peak < _LEAST_EXPOSURE:
        raise SensmapError(
            f"{exposure.name}: peaks at {peak:.2g} s, so it is a relative exposure; "
            "multiply it by the live time"
        )


def has_usable_pixel(image: Image) -> bool:
    return any(image.usable(window).any() for window in _search_order(image.background))


def why_unusable(image: Image) -> str:
    """The reason why an image has no usable pixel."""
    if not has_usable_pixel(Image(image.background, image.psf, image.geometry)):
        return "the background is nowhere positive, filler (1e-5) aside"
    if not has_usable_pixel(Image(image.background, image.psf, image.geometry, image.exposure)):
        return "the exposure is zero wherever there is background"
    return "the mask is zero wherever there is data"


def _check_pair(background: SkyImage, level: float, exposure: SkyImage) -> None:
    same_file = (background.path, background.extension) == (exposure.path, exposure.extension)
    if background.path is not None and same_file:
        raise SensmapError(f"{exposure.name}: is given both as the background and as the exposure")
    sample = _sample(exposure.data)
    typical = _typical(sample)
    if not typical:
        return
    is_labelled_background = _says(exposure, _BACKGROUND_WORDS)
    has_filler = bool((sample == BACKGROUND_FILLER).mean() > 0.01)
    if level > typical and (
        level > MAX_LIKELY_BACKGROUND
        or has_filler
        or (is_labelled_background and _says(background, _EXPOSURE_WORDS))
        or (level > 100 and sample.max() < 0.9)
    ):
        raise SensmapError(
            f"background and exposure seem to be swapped: {background.name} has typically "
            f"{level:.3g} counts per pixel, and {exposure.name} {typical:.3g} s"
        )
    if _is_raw_counts(sample) and _says(exposure, _IMAGE_WORDS):
        raise SensmapError(f"{exposure.name}: is a raw counts image, where an exposure map belongs")
    if is_labelled_background and (has_filler or typical < 0.9):
        raise SensmapError(f"{exposure.name}: is a background map, where an exposure map belongs")


def _is_exposure_map(image: SkyImage, sample: NDArray[np.float32]) -> bool:
    if not _says(image, _EXPOSURE_WORDS):
        return False
    level, duration = _typical(sample), number(image.header, "EXPOSURE")
    reaches_duration = bool(duration and level > 100 and 0.5 < sample.max() / duration < 1.5)
    return level > MAX_LIKELY_BACKGROUND or reaches_duration


def _is_raw_counts(sample: NDArray[np.float32]) -> bool:
    """Whole numbers that peak at every few pixels. Flat, stepped and sloping maps do not."""
    # Every float32 from 2²³ up is whole.
    if not np.array_equal(sample, np.rint(sample)) or _typical(sample) >= 2**23:
        return False
    middle = sample[:, 1:-1]
    peaks = int(np.count_nonzero((middle > sample[:, :-2]) & (middle > sample[:, 2:])))
    return peaks >= 10 and peaks > 0.2 * int(np.count_nonzero(middle))


def _unit(image: SkyImage) -> str:
    # astropy takes 13 ms to find that this common placeholder is no unit.
    return keyword(image.header, "BUNIT").removeprefix("Primary Array")


def _says(image: SkyImage, words: re.Pattern) -> bool:
    keys = ("CONTENT", "CREATOR", "HDUCLAS2")
    return any(words.search(keyword(image.header, key).upper()) for key in keys)


def _sample(data: NDArray) -> NDArray[np.float32]:
    """Some whole rows that hold data, with zero for all that is not positive and finite."""
    sample = _rows(data, np.arange(len(data)), _SAMPLE_ROWS)
    if np.count_nonzero(sample > BACKGROUND_FILLER) < _ENOUGH_PIXELS:
        occupied = np.flatnonzero(np.fmax.reduce(data, axis=1) > BACKGROUND_FILLER)
        sample = _rows(data, occupied, 8 * _SAMPLE_ROWS) if occupied.size else sample
    return sample


def _rows(data: NDArray, rows: NDArray, count: int) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        sample = data[rows[:: max(1, rows.size // count)]].astype(np.float32)
    sample[~((sample > 0) & (sample < np.inf))] = 0
    return sample


def _typical(sample: NDArray[np.float32]) -> float:
    values = sample[(sample > 0) & (sample != BACKGROUND_FILLER)]
    return float(np.median(values[:: 1 + values.size // 2000])) if values.size else 0.0


def _search_order(data: NDArray) -> Iterator[Window]:
    """A few rows spread over the image, which nearly always suffice; then all of it."""
    yield np.s_[:: max(1, len(data) // 16), :]
    for start in range(0, len(data), _ROWS_AT_ONCE):
        yield np.s_[start : start + _ROWS_AT_ONCE, :]
