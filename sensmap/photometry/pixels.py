"""The forced fit at every pixel of a block."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.jit import inlined, kernel
from sensmap.compiled.lanes import WIDTH, Lanes, any_lane, lane_numbers, load, splat, store
from sensmap.maps.apertures.sums import ApertureSums, CircleSums, outwards, reach_of
from sensmap.maps.cells import CELL, Cells, usable_planes
from sensmap.maps.field import Field
from sensmap.photometry.posterior import (
    FAINTEST_BACKGROUND,
    Estimate,
    Workspace,
    estimate,
    new_workspace,
)


class _Images(NamedTuple):
    """A block's images as the kernel reads them. Only pixels with counts are listed.

    A stamp is a square, mirrored in x and padded with zeros, so that one vector of it holds what a
    pixel receives from sources at sixteen pixels in a row.
    """

    covers: NDArray[np.float32]  # (image, y, x)
    stamps: NDArray[np.float32]  # (image, node, row, column)
    node_index: NDArray[np.int64]
    half_widths: NDArray[np.int64]  # of the disc's rows
    before: NDArray[np.int32]  # how many listed pixels precede each, flat and with the margin
    columns: NDArray[np.int64]
    counts: NDArray[np.float32]
    contrast: NDArray[np.float32]  # share × e / b


def fit_pixels(
    field: Field, counts: Sequence[NDArray], cells: Cells, temper: NDArray, confidence: float
) -> tuple[Estimate, ApertureSums]:
    """At the `wanted` pixels. ln L is multiplied by `temper`, which has a value for each."""
    radii = np.full(cells.box.shape, field.ecut, np.float32)
    reach, sums = reach_of(radii), CircleSums(cells)
    inside, rows, columns, half_widths = _square_layout(field.ecut, reach)
    shape = len(field.images), len(cells.nodes), 2 * reach + 1, 2 * (reach + WIDTH)
    squares, all_planes = np.zeros(shape, np.float32), []
    for image, own, square in zip(field.images, counts, squares, strict=True):
        planes = usable_planes(image, cells.box.grown(reach), own)
        stamps = cells.stamps(image, outwards(reach)[0])
        sums.add(planes, image.share, radii, stamps)
        square[:, rows, columns] = stamps[:, :inside]
        planes[1] *= np.float32(image.share)
        all_planes.append(planes)

    background, exposure, seen = np.stack(all_planes, axis=1)
    listed = seen > 0
    images = _Images(
        covers=(exposure[:, reach:-reach, reach:-reach] > 0).astype(np.float32),
        stamps=squares,
        node_index=cells.node_index,
        half_widths=half_widths,
        before=np.append(np.int32(0), np.cumsum(listed, dtype=np.int32)),
        columns=np.flatnonzero(listed) % listed.shape[2],
        counts=seen[listed],
        contrast=exposure[listed] / np.fmax(background[listed], np.float32(FAINTEST_BACKGROUND)),
    )
    totals = sums.totals()
    given = np.ones((3, *cells.box.shape), np.float32)
    given[0], given[1, cells.wanted], given[2, cells.wanted] = cells.wanted, totals.caught, temper
    out = np.empty((len(Estimate._fields), *cells.box.shape), np.float32)
    entries = len(field.images) * int(np.sum(2 * half_widths + WIDTH))
    _fit_block(images, given, new_workspace(entries, confidence), out)
    return Estimate(*out[:, cells.wanted]), totals


@lru_cache(maxsize=8)
def _square_layout(ecut: float, reach: int) -> tuple[int, NDArray, NDArray, NDArray]:
    """How many of the `outwards` offsets are in the disc, where they lie, and its half widths."""
    offsets, squares = outwards(reach)
    dx, dy = offsets[squares <= np.float32(ecut) ** 2].T
    half_widths = np.zeros(2 * reach + 1, np.int64)
    np.maximum.at(half_widths, dy + reach, dx)
    return len(dx), dy + reach, reach + WIDTH - 1 - dx, half_widths


@kernel
def _fit_block(images: _Images, given: NDArray, work: Workspace, out: NDArray) -> None:
    for y in range(given.shape[1]):
        for x in range(0, given.shape[2], CELL):
            wanted = load(given, (0, y, x))
            if not any_lane(wanted > 0):
                continue
            entries = 0
            for image in range(len(images.covers)):
                covered = wanted * load(images.covers, (image, y, x))
                if any_lane(covered > 0):
                    entries = _list_photons(images, image, x, y, covered, work.photons, entries)
            found = estimate(work, entries, load(given, (1, y, x)), load(given, (2, y, x)), False)
            for plane in range(len(found)):
                store(out, (plane, y, x), found[plane])


@inlined
def _list_photons(
    images: _Images, image: int, x: int, y: int, covered: Lanes, photons: NDArray, entries: int
) -> int:
    """Add the pixels with counts that lie in the disc of any of the sixteen."""
    nodes, reach = images.node_index, len(images.half_widths) // 2
    a, b = nodes[y // CELL, x // CELL], nodes[y // CELL, x // CELL + 1]
    c, d = nodes[y // CELL + 1, x // CELL], nodes[y // CELL + 1, x // CELL + 1]
    right, up = lane_numbers() * (1 / CELL) * covered, np.float32(y % CELL / CELL)
    left = covered - right
    weights = left * (1 - up), right * (1 - up), left * up, right * up
    height, width = images.covers.shape[1] + 2 * reach, images.covers.shape[2] + 2 * reach
    for row in range(2 * reach + 1):
        half = images.half_widths[row]
        start = (image * height + y + row) * width + x + reach
        for pixel in range(images.before[start - half], images.before[start + half + WIDTH]):
            column = 2 * reach + WIDTH - 1 - (images.columns[pixel] - x)
            p = weights[0] * load(images.stamps, (image, a, row, column))
            p += weights[1] * load(images.stamps, (image, b, row, column))
            p += weights[2] * load(images.stamps, (image, c, row, column))
            p += weights[3] * load(images.stamps, (image, d, row, column))
            store(photons, entries, (splat(images.counts[pixel]), p * images.contrast[pixel]))
            entries += 1
    return entries
