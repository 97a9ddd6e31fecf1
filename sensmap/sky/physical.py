"""Physical coordinates: those of the event list that an image was binned from."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS
from numpy.typing import NDArray

from sensmap.sky.frames import pixel_to_pixel

#: Of shape (3, 3), acting on (x, y, 1). Both pixels and physical coordinates count from 1.
Affine = NDArray[np.float64]


def to_physical(header: fits.Header) -> Affine | None:
    """The transform from an image's pixels, if its header has one.

    SAS and CIAO give it both as IRAF's LTM and LTV, and as a second WCS, lettered L or P. eSASS
    has zeros in the first.
    """
    rows = [[_number(header, key) for key in (f"LTM{n}_1", f"LTM{n}_2", f"LTV{n}")] for n in "12"]
    to_pixels = np.array([*rows, [0, 0, 1]])
    if np.linalg.det(to_pixels):
        return np.linalg.inv(to_pixels)
    for letter in "LP":
        step, pixel, value = (
            np.array([_number(header, f"{key}{n}{letter}") for n in "12"])
            for key in ("CDELT", "CRPIX", "CRVAL")
        )
        if step.all():
            return np.vstack([np.column_stack([np.diag(step), value - step * pixel]), [0, 0, 1]])
    return None


def physical_axis(header: fits.Header) -> str:
    """``X``, or ``DETX`` for an image in the detector's frame."""
    named = (header.get(key) for key in ("CTYPE1", "CTYPE1L", "CTYPE1P"))
    return "DETX" if "DETX" in (str(name).upper() for name in named) else "X"


def physical_cards(transform: Affine, axis: str = "X") -> dict[str, Any]:
    """The keywords in which SAS gives a transform."""
    to_pixels, cards = np.linalg.inv(transform), dict[str, Any]()
    for row, n in enumerate("12"):
        cards |= dict(zip((f"LTM{n}_1", f"LTM{n}_2", f"LTV{n}"), to_pixels[row], strict=True))
        if np.all(abs(transform[[0, 1], [1, 0]]) < 1e-9 * abs(transform[0, 0])):
            cards |= {f"CTYPE{n}L": axis[:-1] + "XY"[row], f"CRPIX{n}L": 1.0}
            cards |= {f"CRVAL{n}L": transform[row].sum(), f"CDELT{n}L": transform[row, row]}
    return cards


def borrowed_cards(wcs: WCS, images: Iterable[tuple[fits.Header, WCS]]) -> dict[str, Any]:
    """Keywords for the grid of `wcs`, from the first of these images that has a transform."""
    for header, theirs in images:
        if (transform := to_physical(header)) is None:
            continue
        if theirs is not wcs:  # Two binnings of one event list differ by an affine map.
            ours = np.array([[1, 1001, 1, 1001], [1, 1, 1001, 1001], [1, 1, 1, 1]], float)
            moved = np.vstack([np.add(pixel_to_pixel(wcs, theirs, *ours[:2] - 1), 1), ours[2]])
            between = moved[:, :3] @ np.linalg.inv(ours[:, :3])
            if not np.allclose(between @ ours, moved, rtol=0, atol=0.05):
                continue
            transform = transform @ between
        return physical_cards(transform, physical_axis(header))
    return {}


def _number(header: fits.Header, key: str) -> float:
    value = header.get(key)
    return float(value) if isinstance(value, int | float) else 0.0
