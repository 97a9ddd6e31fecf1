"""Sums over the circle about each pixel. A pixel is in a circle if its centre is."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.jit import kernel
from sensmap.compiled.lanes import WIDTH, any_lane, lane_numbers, load, splat, store
from sensmap.maps.apertures.radii import radius_image
from sensmap.maps.cells import CELL, Cells, usable_planes
from sensmap.maps.field import Field, disc_offsets


class ApertureSums(NamedTuple):
    """Totals over the images that cover each position, and over their circles' usable pixels.

    With p the PSF's share in a pixel, e its exposure and f the image's share of the rate:

    Attributes
    ----------
    background, counts
        Expected and observed; `counts` are zero where none were given.
    caught
        Σ f Σ p e: the counts that a source of unit rate puts in the circles.
    counts_per_rate
        Σ f Σ p e / Σ p: its counts over the whole PSF.
    on_chip
        The share of the circles' light that falls on usable pixels.
    radius
        The mean radius, in pixels.
    """

    background: NDArray[np.floating]
    counts: NDArray[np.floating]
    caught: NDArray[np.floating]
    counts_per_rate: NDArray[np.floating]
    on_chip: NDArray[np.floating]
    radius: NDArray[np.floating]
    n_images: NDArray[np.floating]


class CircleSums:
    """Adds up `ApertureSums` at the wanted pixels of some cells, an image at a time."""

    def __init__(self, cells: Cells) -> None:
        self._cells = cells
        self._out = np.zeros((len(ApertureSums._fields), *cells.box.shape), np.float32)

    def add(self, planes: NDArray, share: float, radii: NDArray, stamps: NDArray) -> None:
        """For an image of `radii`, with `planes` and `stamps` that reach `reach_of` them.

        The planes are `usable_planes`, with or without counts. The stamps follow `outwards`.
        """
        reach = reach_of(radii)
        offsets, squares = outwards(reach)
        covers = (planes[1, reach:-reach, reach:-reach] > 0) & self._cells.wanted
        _add_image(
            planes,
            covers.astype(np.float32),
            (np.ascontiguousarray(radii, np.float32), stamps, self._cells.node_index),
            (offsets + reach, squares),
            np.float32(share),
            np.empty((2, stamps.shape[1]), np.float32),
            self._out,
        )

    def totals(self) -> ApertureSums:
        return averaged(self._out[:, self._cells.wanted])


def averaged(totals: NDArray) -> ApertureSums:
    """From sums over images, in which `on_chip` is weighted by `counts_per_rate`."""
    sums = ApertureSums(*totals)
    with np.errstate(invalid="ignore"):
        means = sums.on_chip / sums.counts_per_rate, sums.radius / sums.n_images
    return sums._replace(on_chip=means[0], radius=means[1])


def aperture_sums(
    field: Field, cells: Cells, fraction: float, counts: Sequence[NDArray] = ()
) -> ApertureSums:
    """At the `wanted` pixels, in circles that hold `fraction` of each image's local PSF."""
    sums = CircleSums(cells)
    for index, image in enumerate(field.images):
        radii = radius_image(image, cells, fraction)
        reach = reach_of(radii)
        planes = usable_planes(image, cells.box.grown(reach), *counts[index : index + 1])
        sums.add(planes, image.share, radii, cells.stamps(image, outwards(reach)[0]))
    return sums.totals()


def reach_of(radii: NDArray) -> int:
    return max(int(np.ceil(radii.max(initial=0))), 1)


@lru_cache(maxsize=32)
def outwards(reach: int) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """A disc's offsets from the centre outwards, and their squared lengths."""
    offsets = disc_offsets(reach)
    squares = np.sum(offsets**2, axis=1)
    order = np.argsort(squares, kind="stable")
    return offsets[order], squares[order].astype(np.float32)


@kernel
def _add_image(
    planes: NDArray,
    covers: NDArray,
    shapes: tuple,
    disc: tuple,
    share: np.float32,
    row: NDArray,
    out: NDArray,
) -> None:
    radii, stamps, node_index = shapes
    offsets, squares = disc
    across = lane_numbers() * (1 / CELL)
    for y in range(covers.shape[0]):
        up = np.float32(y % CELL / CELL)
        for x in range(0, covers.shape[1], CELL):
            covered = load(covers, (y, x)) > 0
            if not any_lane(covered):
                continue
            a, b = node_index[y // CELL, x // CELL], node_index[y // CELL, x // CELL + 1]
            c, d = node_index[y // CELL + 1, x // CELL], node_index[y // CELL + 1, x // CELL + 1]
            radius, widest = load(radii, (y, x)), np.float32(0)
            for lane in range(WIDTH):
                widest = max(widest, radii[y, x + lane])
            inside = 0
            while inside < len(squares) and squares[inside] <= widest * widest:
                inside += 1
            for at in range(0, inside, WIDTH):
                first = load(stamps, (a, at)) * (1 - up) + load(stamps, (c, at)) * up
                last = load(stamps, (b, at)) * (1 - up) + load(stamps, (d, at)) * up
                store(row, (0, at), first)
                store(row, (1, at), last - first)

            background = counts = caught = usable = whole = splat(0)
            for at in range(inside):
                there = y + offsets[at, 1], x + offsets[at, 0]
                weight = np.where(squares[at] > radius * radius, 0, 1)
                p, exposure = weight * (row[0, at] + across * row[1, at]), load(planes, (1, *there))
                background += weight * load(planes, (0, *there))
                caught, whole = caught + p * exposure, whole + p
                usable += np.where(exposure > 0, p, 0)
                if len(planes) > 2:
                    counts += weight * load(planes, (2, *there))
            caught *= share
            sums = background, counts, caught, caught / usable, caught / whole, radius
            for plane, values in enumerate((*sums, splat(1))):
                store(out, (plane, y, x), load(out, (plane, y, x)) + np.where(covered, values, 0))
