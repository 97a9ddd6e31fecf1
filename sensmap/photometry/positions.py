"""The counts round a list of positions, which need not lie on pixel centres."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.jit import kernel
from sensmap.maps.apertures.radii import local_radii
from sensmap.maps.apertures.sums import ApertureSums, averaged, reach_of
from sensmap.maps.cells import usable_planes
from sensmap.maps.field import Field, Image, disc_offsets
from sensmap.photometry.evidence import Evidence
from sensmap.photometry.posterior import FAINTEST_BACKGROUND
from sensmap.sky.pixels import Box

# Positions are grouped by where in their pixel they lie, to this share of it. Each group asks for
# its PSFs at once, and their gradient makes up the rest.
_PHASES = 16
# How many pixels of discs are held at a time.
_PIXELS_AT_ONCE = 2**21


@dataclass(frozen=True, eq=False)
class Readings:
    """What the images show at some positions. `evidence` is None for apertures."""

    sums: ApertureSums
    evidence: Evidence | None


def nearest_pixels(positions: NDArray[np.float64]) -> NDArray[np.int64]:
    return np.floor(positions + 0.5).astype(np.int64)


def on_field(field: Field, positions: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which (x, y) lie in a pixel that some image covers."""
    inside = np.all((positions >= -0.5) & (positions < np.flip(field.shape) - 0.5), axis=1)
    x, y = nearest_pixels(positions[inside]).T
    inside[inside] = field.covered((y, x))  # type: ignore[arg-type]
    return inside


class Reader:
    """Reads positions on a field: in apertures that hold `eef` of the PSF or, with None, to fit it.

    It holds the part of the images that `positions` need, and serves any number of threads.
    """

    def __init__(
        self, field: Field, counts: Sequence[NDArray], positions: NDArray, eef: float | None
    ) -> None:
        self._field, self._positions, self._is_fit = field, positions, eef is None
        self._radii = [
            np.full(len(positions), field.ecut, float)
            if eef is None
            else local_radii(im, positions, eef)
            for im in field.images
        ]
        reach = reach_of(np.array(self._radii)) + 1
        self._box = Box.of_pixels(nearest_pixels(positions)).grown(reach)
        self._planes = [
            usable_planes(image, self._box, own)
            for image, own in zip(field.images, counts, strict=True)
        ]
        self._at_once = max(_PIXELS_AT_ONCE // (len(disc_offsets(reach)) * len(counts)), 16)

    def batches(self) -> Iterator[NDArray[np.intp]]:
        """The positions' indices, in the portions that `read` does best with."""
        order = np.argsort(_phase_keys(self._positions), kind="stable")
        return (order[at : at + self._at_once] for at in range(0, len(order), self._at_once))

    def read(self, rows: NDArray[np.intp]) -> Readings:
        totals = np.zeros((len(ApertureSums._fields), len(rows)))
        entries = [
            self._read_image(image, planes, self._positions[rows], radii[rows], totals)
            for image, planes, radii in zip(
                self._field.images, self._planes, self._radii, strict=True
            )
        ]
        sums = averaged(totals)
        place, counts, contrast = map(np.concatenate, zip(*entries, strict=True))
        evidence = Evidence(place, counts, contrast, totals[ApertureSums._fields.index("caught")])
        return Readings(sums, evidence if self._is_fit else None)

    def _read_image(
        self, image: Image, planes: NDArray, positions: NDArray, radii: NDArray, totals: NDArray
    ) -> tuple[NDArray, NDArray, NDArray]:
        # The fit's disc lies about the nearest pixel, and an aperture about the position itself.
        offsets = disc_offsets(self._field.ecut if self._is_fit else reach_of(radii) + 1)
        pixels, keys = nearest_pixels(positions), _phase_keys(positions)
        shifts = positions - pixels
        room = len(positions) * len(offsets) * self._is_fit
        entries = np.empty(room, np.int32), np.empty(room, np.float32), np.empty(room, np.float32)
        corner, filled = (self._box.left, self._box.bottom), 0
        for rows in np.split(np.arange(len(keys)), np.flatnonzero(np.diff(keys)) + 1):
            phase = np.rint(shifts[rows[0]] * _PHASES) / _PHASES
            sources = positions[rows if image.psf.varies else rows[:1]]
            stamps = image.psf.pixel_fractions(image.geometry, sources, offsets - phase)
            filled = _gather(
                planes,
                (np.ascontiguousarray(stamps), offsets, shifts[rows] - phase),
                (rows, pixels[rows] - corner, shifts[rows], radii[rows]),
                (float(image.share), self._is_fit),
                totals,
                entries,
                filled,
            )
        return entries[0][:filled], entries[1][:filled], entries[2][:filled]


def _phase_keys(positions: NDArray) -> NDArray[np.float64]:
    return np.rint((positions - nearest_pixels(positions)) * _PHASES) @ (1, 2 * _PHASES)


@kernel
def _gather(
    planes: NDArray,
    psf: tuple,
    places: tuple,
    settings: tuple,
    totals: NDArray,
    entries: tuple,
    filled: int,
) -> int:
    """Add one image to the `totals` and, for a fit, list its pixels that have counts."""
    stamps, offsets, slips = psf
    rows, pixels, shifts, radii = places
    share, is_fit = settings
    for index in range(len(rows)):
        x, y = pixels[index]
        if planes[1, y, x] == 0:
            continue
        stamp = stamps[min(index, len(stamps) - 1)]
        background = counts = caught = usable = whole = 0.0
        for at in range(len(offsets)):
            dx, dy = offsets[at, 0], offsets[at, 1]
            square = (dx - shifts[index, 0]) ** 2 + (dy - shifts[index, 1]) ** 2
            if not is_fit and square > radii[index] ** 2 and (dx != 0 or dy != 0):
                continue
            p = max(
                stamp[0, at] + slips[index, 0] * stamp[1, at] + slips[index, 1] * stamp[2, at], 0
            )
            row, column = np.uint64(y + dy), np.uint64(x + dx)
            b, e, n = planes[0, row, column], planes[1, row, column], planes[2, row, column]
            background, counts = background + b, counts + n
            caught, usable, whole = caught + p * e, usable + p * (e > 0), whole + p
            if is_fit and n > 0:
                entries[0][filled], entries[1][filled] = rows[index], n
                entries[2][filled] = share * p * e / max(b, FAINTEST_BACKGROUND)
                filled += 1
        caught *= share
        sums = background, counts, caught, caught / usable, caught / whole, radii[index], 1.0
        for plane in range(len(sums)):
            totals[plane, rows[index]] += sums[plane]
    return filled
