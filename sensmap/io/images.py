"""One image with its place on the sky, from a file, an HDU or an array."""

import os
from dataclasses import dataclass
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS
from numpy.typing import NDArray

from sensmap.errors import SensmapError
from sensmap.io.fitsfiles import find_extension, open_fits, split_extension
from sensmap.sky.frames import check_wcs, wcs_from_keywords, wcs_keywords
from sensmap.sky.pixels import BACKGROUND_FILLER, MAX_PIXELS

#: A path (``file``, ``file:HDU``, ``file[HDU]``), an HDU or HDUList, a CCDData, or an array
#: with a WCS or a Header.
ImageSource: TypeAlias = Any

#: Keywords that describe the observation, which an image extension inherits from its primary HDU.
OBSERVATION_KEYWORDS = (
    *("TELESCOP", "INSTRUME", "FILTER", "OBS_ID", "EXP_ID", "EXPIDSTR", "OBJECT"),
    *("DATE-OBS", "DATE-END", "RA_PNT", "DEC_PNT", "PA_PNT", "RA_NOM", "DEC_NOM"),
)
_HDU_TYPES = (fits.PrimaryHDU, fits.hdu.base.ExtensionHDU)


@dataclass(frozen=True, eq=False)
class SkyImage:
    """A two-dimensional image. The data and the header may be the caller's: never change them.

    Attributes
    ----------
    data
        Any real dtype and byte order.
    header
        Empty for an array that came with a bare WCS.
    wcs
        Two axes, on the sky or in a detector frame. It is never the caller's own object.
    name
        What messages call the image.
    path, extension
        The absolute path of its file, and the index of its HDU. None for an image in memory.
    """

    data: NDArray
    header: fits.Header
    wcs: WCS
    name: str
    path: Path | None = None
    extension: int | None = None

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self.data.shape
        return rows, columns

    @cached_property
    def wcs_keywords(self) -> dict[str, float | str]:
        return wcs_keywords(self.header)


def read_image(
    source: ImageSource, *, role: str = "image", like: SkyImage | None = None
) -> SkyImage:
    """Read an image and its WCS.

    Parameters
    ----------
    source
        A path, ``file:HDU`` or ``file[HDU]``; an HDU or an HDUList; a `CCDData`; or an array paired
        with a WCS or a header. Where no HDU is named, the first that holds an image is taken.
    role
        What messages call an image that has no file name.
    like
        An image that lends its WCS if this one has the same shape and none of its own.

    Raises
    ------
    SensmapError
        If there is no image, no pixel size, or more than 2²⁸ pixels.
    """
    if isinstance(source, SkyImage):
        return source
    path = index = wcs = None
    name = f"the {role}"
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        path, extension = split_extension(source)
        with open_fits(path) as hdus:
            index = _choose_hdu(hdus, extension, name)
            data, header = _contents(hdus, index, name)
        path = path.resolve()
    elif isinstance(source, fits.HDUList):
        data, header = _contents(source, _choose_hdu(source, None, name), name)
    elif isinstance(source, _HDU_TYPES):
        data, header = _contents([source], 0, name)
    elif hasattr(source, "uncertainty"):
        data, header, wcs = _from_ccd_data(source, name)
    else:
        data, header, wcs = _from_memory(source, name)

    data = _as_plane(data, name)
    wcs = _place(data.shape, header, wcs, name, like)
    return SkyImage(data, header, wcs, name, path, index)


def is_one_image(source: object) -> bool:
    """Whether `source` stands for one image, rather than for a list of them."""
    if isinstance(source, fits.HDUList) or not isinstance(source, list | tuple):
        return True
    return len(source) == 2 and isinstance(source[1], WCS | fits.Header)


def holds_image(hdu: Any) -> bool:
    return hdu.is_image and len(hdu.shape) > 0 and prod(hdu.shape) > 0


def _choose_hdu(hdus: fits.HDUList, extension: str | None, name: str) -> int:
    if extension is not None:
        return find_extension(hdus, extension, name)
    for index, hdu in enumerate(hdus):
        if holds_image(hdu):
            return index
    if len(hdus) > 1 and not hdus[1].is_image:
        raise SensmapError(f"{name}: holds a table, where an image belongs")
    raise SensmapError(f"{name}: holds no image; it is empty or truncated")


def _contents(hdus: Any, index: int, name: str) -> tuple[NDArray, fits.Header]:
    hdu = hdus[index]
    if not holds_image(hdu):
        found = "no data" if hdu.is_image else "a table"
        raise SensmapError(f"{name}: holds {found}, where an image belongs")
    _check_shape(hdu.shape, name)
    steps = _rounding_steps(hdu)  # Reading the data takes the scale out of the header.
    data, header = _restore_gaps(hdu.data, steps) if steps else hdu.data, hdu.header
    if index > 0:
        header, primary = header.copy(), hdus[0].header
        for key in OBSERVATION_KEYWORDS:
            if key in primary and key not in header:
                header.append(primary.cards[key])
    return data, header


def _rounding_steps(hdu: Any) -> list[tuple[tuple, float]]:
    """The windows of an image that was stored with rounding, and the step in each."""
    packed = getattr(hdu, "compressed_data", None)
    if packed is not None and "ZSCALE" in packed.names:
        rows, columns = hdu.tile_shape[-2:]
        tiles = (
            np.s_[..., y : y + rows, x : x + columns]
            for y in range(0, hdu.shape[-2], rows)
            for x in range(0, hdu.shape[-1], columns)
        )
        return list(zip(tiles, packed["ZSCALE"], strict=False))
    step = abs(hdu.header.get("BSCALE", 1))
    if hdu.header["BITPIX"] > 0 and step != 1:
        # Unpacking in float32 adds an error in proportion to the offset.
        step += 5e-7 * abs(hdu.header.get("BZERO", 0))
        return [(np.s_[..., y : y + 256, :], step) for y in range(0, hdu.shape[-2], 256)]
    return []


def _restore_gaps(data: NDArray, steps: list[tuple[tuple, float]]) -> NDArray:
    """Zero what rounding made of zeros and filler, which would pass for very deep data."""
    data = data.copy()
    for window, step in steps:
        tile = data[window]
        tile[np.minimum(abs(tile), abs(tile - BACKGROUND_FILLER)) <= 0.51 * step] = 0
    return data


def _from_memory(source: Any, name: str) -> tuple[NDArray, fits.Header, WCS | None]:
    is_pair = isinstance(source, list | tuple) and is_one_image(source)
    array, frame = source if is_pair else (source, None)
    if not isinstance(array, np.ndarray):
        raise SensmapError(
            f"{name} must be a path, an HDU, a CCDData or an (array, WCS) pair, "
            f"not {type(array).__name__}"
        )
    header = frame if isinstance(frame, fits.Header) else fits.Header()
    if hasattr(array, "unit"):
        header = header.copy()
        header["BUNIT"] = str(array.unit)
    return array, header, frame if isinstance(frame, WCS) else None


def _from_ccd_data(source: Any, name: str) -> tuple[NDArray, fits.Header, WCS | None]:
    if not isinstance(source.wcs, WCS | None):
        raise SensmapError(f"{name}: needs a FITS WCS, not a {type(source.wcs).__name__}")
    if isinstance(source.meta, fits.Header):
        header = source.meta.copy()
    else:
        meta = {str(key).upper(): value for key, value in source.meta.items()}
        header = fits.Header({key: meta[key] for key in OBSERVATION_KEYWORDS if key in meta})
    if source.unit is not None:
        header["BUNIT"] = str(source.unit)
    data = source.data if source.mask is None else np.ma.masked_array(source.data, source.mask)
    return data, header, source.wcs


def _check_shape(shape: tuple[int, ...], name: str) -> None:
    size = " × ".join(map(str, shape[::-1]))
    if len(shape) < 2 or prod(shape[:-2]) != 1 or prod(shape) == 0:
        raise SensmapError(f"{name}: has shape {size}, where a two-dimensional image belongs")
    if prod(shape) > MAX_PIXELS:
        raise SensmapError(f"{name}: {size} pixels is past the limit of 2^28 pixels per image")


def _as_plane(data: NDArray, name: str) -> NDArray:
    _check_shape(data.shape, name)
    if data.dtype.kind not in "biuf":
        found = "a table" if data.dtype.names else f"values of type {data.dtype}"
        raise SensmapError(f"{name}: holds {found}, where an image of real numbers belongs")
    if isinstance(data, np.ma.MaskedArray):
        data = data.filled(0)
    return np.asarray(data).reshape(data.shape[-2:])


def _place(
    shape: tuple[int, ...], header: fits.Header, given: WCS | None, name: str, like: SkyImage | None
) -> WCS:
    try:
        if given is not None:
            wcs = given.deepcopy() if given.naxis == 2 else given.deepcopy().sub(2)
        else:
            keywords = wcs_keywords(header)
            # Building a WCS is the slowest step here, and most inputs share one.
            if like is not None and keywords and keywords == like.wcs_keywords:
                return like.wcs
            wcs = wcs_from_keywords(keywords)
        if wcs is not None:
            wcs.wcs.set()
    except (ValueError, TypeError, fits.VerifyError) as error:
        cause = str(error).strip().splitlines()[-1]
        raise SensmapError(f"{name}: its WCS is invalid: {cause}") from error
    if wcs is not None:
        check_wcs(wcs, name, str(header.get("TELESCOP") or ""))
        return wcs
    if like is None:
        raise SensmapError(f"{name}: has no WCS, so its pixel size is unknown")
    if like.shape != shape:
        raise SensmapError(f"{name}: has no WCS, and its shape differs from that of {like.name}")
    return like.wcs
