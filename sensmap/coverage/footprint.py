"""Where on the sky a coverage lies, and its limits there. Images are read only when needed."""

import base64
import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS
from numpy.typing import NDArray

from sensmap.io.hdus import frame_header
from sensmap.sky.caps import Cap, chord
from sensmap.sky.frames import radec_to_pixel, unit_vectors, wcs_from_keywords, wcs_keywords
from sensmap.sky.regrid import Grid

Indices = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class SkyPiece:
    """An image, positive where it has data, and a circle round it if it is one of many.

    A map's `header` has the physical frame in which some regions are written.
    """

    load: Callable[[], tuple[NDArray, WCS]]
    cap: Cap | None = None
    header: fits.Header | None = None

    def scaled(self, factor: float) -> "SkyPiece":
        def load() -> tuple[NDArray, WCS]:
            image, wcs = self.load()
            return image * factor, wcs

        return SkyPiece(load, self.cap, self.header)

    def outline(self) -> "Outline":
        image, wcs = self.load()
        cap = Cap.of_pixels(Grid(wcs, image.shape), image > 0)
        return Outline(wcs_keywords(frame_header(wcs)), image.shape, cap, (pack_mask(image > 0),))


@dataclass(frozen=True, eq=False)
class Outline:
    """The pixels of a grid that are set in all of some `pack_mask` texts, which `cap` holds."""

    keywords: dict[str, Any]
    shape: tuple[int, int]
    cap: Cap
    masks: tuple[str, ...]

    def mask(self) -> NDArray[np.bool_]:
        return np.logical_and.reduce([mask_from_text(text, self.shape) for text in self.masks])

    def load(self) -> tuple[NDArray, WCS]:
        return self.mask(), wcs_from_keywords(self.keywords)


class Hits(NamedTuple):
    """The positions on the data of the piece `number`, its pixels there, and their values."""

    number: int
    indices: Indices
    x: Indices
    y: Indices
    values: NDArray


@dataclass(frozen=True, eq=False)
class Footprint:
    """The union of some `outlines`; for a map, of its own limits."""

    outlines: Sequence[Outline | SkyPiece]

    def holds(self, ra: NDArray, dec: NDArray) -> NDArray[np.bool_]:
        """Whether each J2000 position, in degrees, is on a pixel that counts."""
        return values_at(self.outlines, ra, dec) > 0


def values_at(pieces: Sequence[Outline | SkyPiece], ra: NDArray, dec: NDArray) -> NDArray:
    """The value under each position, or NaN where no piece has data."""
    values = np.full(len(ra), np.nan)
    for hits in find_hits(pieces, ra, dec):
        values[hits.indices] = hits.values
    return values


def find_hits(pieces: Sequence[Outline | SkyPiece], ra: NDArray, dec: NDArray) -> Iterator[Hits]:
    """The positions on each piece that has any. Those that are not finite are on none."""
    near = finite = np.flatnonzero(np.isfinite(ra) & (abs(dec) <= 90))
    if len(pieces) > 1:
        from scipy.spatial import KDTree

        tree = KDTree(unit_vectors(ra[finite], dec[finite]), balanced_tree=False)
    for number, piece in enumerate(pieces):
        if len(pieces) > 1:
            assert piece.cap is not None
            centre, reach = unit_vectors(*piece.cap[:2]), chord(piece.cap.radius)
            near = finite[tree.query_ball_point(centre, reach, return_sorted=True)]
        if len(near):
            image, wcs = piece.load()
            x, y = np.floor(np.add(radec_to_pixel(wcs, ra[near], dec[near]), 0.5))
            on = np.flatnonzero((x >= 0) & (x < image.shape[1]) & (y >= 0) & (y < image.shape[0]))
            on = on[image[y[on].astype(int), x[on].astype(int)] > 0]
            x, y = x[on].astype(int), y[on].astype(int)
            if len(on):
                yield Hits(number, near[on], x, y, image[y, x])


def pack_mask(mask: NDArray[np.bool_]) -> str:
    """A mask as short text: its bits, deflated, in base 64."""
    return base64.b64encode(zlib.compress(np.packbits(mask).data)).decode()


def unpack_mask(packed: NDArray[np.uint8], shape: tuple[int, int]) -> NDArray[np.bool_]:
    return np.unpackbits(packed, count=shape[0] * shape[1]).view(bool).reshape(shape)


def mask_from_text(text: str, shape: tuple[int, int]) -> NDArray[np.bool_]:
    return unpack_mask(np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8), shape)


def footprint_hdu(footprint: Footprint) -> fits.ImageHDU:
    """`FOOTPRINT`: the outlines as the bytes of a JSON list."""
    outlines = [
        each if isinstance(each, Outline) else each.outline() for each in footprint.outlines
    ]
    text = json.dumps([vars(outline) for outline in outlines])
    return fits.ImageHDU(np.frombuffer(text.encode(), np.uint8), name="FOOTPRINT")


def read_outlines(hdu: fits.ImageHDU) -> list[Outline]:
    return [
        Outline(each["keywords"], tuple(each["shape"]), Cap(*each["cap"]), tuple(each["masks"]))
        for each in json.loads(hdu.data.tobytes())
    ]
