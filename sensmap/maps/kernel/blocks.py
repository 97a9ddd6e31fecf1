"""Cutting a field into blocks, each a task for one thread, laid out as the kernels read them."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.calibration.choice import Calibration
from sensmap.compiled.lanes import WIDTH, padded
from sensmap.maps.field import Field, disc_offsets
from sensmap.maps.kernel.stamps import Stamps, disc_pairs, load_stamps
from sensmap.maps.kernel.tiles import TILE, choose_tiles, wanted_lefts
from sensmap.sky.pixels import Window

# A block's PSF nodes take up to 100 bytes for each disc pixel, tile and image.
_NODE_BUDGET = 50_000
_WIDEST_BLOCK = 1024
# Counts per pixel. Smoothing leaves tails below this, where e/b would overflow a float32.
_FAINTEST = np.float32(1e-30)


class Plan(NamedTuple):
    """Where a block lies, and the pixels wanted from it."""

    window: Window
    wanted: NDArray[np.bool_]

    @property
    def inside(self) -> Window:
        """The window within the block's own arrays, which are padded."""
        return slice(self.wanted.shape[0]), slice(self.wanted.shape[1])


class Block(NamedTuple):
    """The arrays that the kernels read. Pixel positions count from the block's corner."""

    tiles: NDArray[np.int64]  # (x, y, width, height)
    wanted: NDArray[np.float32]  # (y, x)
    #: (image, 2, flat index): b and e/b, both zero where unusable, with a margin all round.
    planes: NDArray[np.float32]
    origin: int  # the flat index of the corner pixel
    stride: int
    #: (side, pair): from a pixel's flat index to those of its disc. So that the centre counts
    #: once, its opposite lies in blank rows that follow the margin.
    offsets: NDArray[np.int32]
    stamps: Stamps
    shares: NDArray[np.float32]
    residuals: NDArray[np.float32]  # (image, 2, y, x), from `ResidualGrid.look_up`
    exposure_unit: float  # e is in this unit, which keeps its powers within float32


def plan_blocks(field: Field, only: NDArray[np.bool_] | None = None) -> Iterator[Plan]:
    """The blocks of the pixels that some image covers, or `only` of these, row by row."""

    def wanted_in(rows: slice) -> NDArray[np.bool_]:
        covered = field.covered((rows, slice(None)))
        return covered if only is None else covered & only[rows]

    return _plans(field, wanted_in)


def _plans(field: Field, wanted_in: Callable[[slice], NDArray[np.bool_]]) -> Iterator[Plan]:
    per_tile = len(disc_offsets(field.ecut)) * len(field.images)
    width = int(np.clip(_NODE_BUDGET // per_tile * TILE, 2 * TILE, _WIDEST_BLOCK))
    for top in range(0, field.shape[0], TILE):
        rows = slice(top, min(top + TILE, field.shape[0]))
        wanted = wanted_in(rows)
        remaining = wanted_lefts(wanted)
        while remaining:
            last = bisect_left(remaining, remaining[0] + width) - 1
            columns = slice(remaining[0], min(remaining[last] + TILE, field.shape[1]))
            yield Plan((rows, columns), wanted[:, columns])
            remaining = remaining[last + 1 :]


def plan_pixels(field: Field, pixels: NDArray) -> Iterator[tuple[Plan, NDArray, tuple]]:
    """The blocks that hold these whole (x, y): each with their indices, and their (y, x) in it.

    Pixels off the image are in no block.
    """
    x, y = np.asarray(pixels, int).reshape(-1, 2).T
    on_image = np.flatnonzero((x >= 0) & (y >= 0) & (x < field.shape[1]) & (y < field.shape[0]))
    by_row = on_image[np.argsort(y[on_image])]
    listed, sorted_rows = np.zeros(field.shape, bool), y[by_row]
    places: Any = sorted_rows, x[by_row]
    listed[places] = field.covered(places)
    for plan in _plans(field, listed.__getitem__):
        rows, columns = plan.window
        mine = by_row[slice(*np.searchsorted(sorted_rows, [rows.start, rows.stop]))]
        mine = mine[(x[mine] >= columns.start) & (x[mine] < columns.stop)]
        yield plan, mine, (y[mine] - rows.start, x[mine] - columns.start)


def load_block(field: Field, plan: Plan, calibration: Calibration) -> Block:
    corner = (plan.window[1].start, plan.window[0].start)
    # Small tiles at the right edge read a whole vector.
    shape = (TILE, -(-plan.wanted.shape[1] // TILE) * TILE + WIDTH)
    wanted = np.zeros(shape, bool)
    wanted[plan.inside] = plan.wanted

    reach, outwards = int(field.ecut), disc_pairs(field.ecut)
    planes, exposure_unit = _planes(field, corner, shape, reach)
    stride = planes.shape[-1]
    offsets = np.zeros((2, padded(len(outwards))), np.int32)
    offsets[:, : len(outwards)] = outwards @ (1, stride) * [[1], [-1]]
    offsets[1, 0] = (TILE + reach) * stride

    tiles = choose_tiles(field, wanted, corner)
    residuals = np.zeros((len(field.images), 2, *shape), np.float32)
    for image, own in zip(field.images, residuals, strict=True):
        if grid := calibration.grid_for(image.psf):
            grid.look_up(image.geometry, corner, own)

    return Block(
        tiles=tiles,
        wanted=wanted.astype(np.float32),
        planes=planes.reshape(len(field.images), 2, -1),
        origin=reach * stride + reach,
        stride=stride,
        offsets=offsets,
        stamps=load_stamps(field, tiles, corner),
        shares=np.array([image.share for image in field.images], np.float32),
        residuals=residuals,
        exposure_unit=exposure_unit,
    )


def _planes(
    field: Field, corner: tuple[int, int], shape: tuple[int, int], reach: int
) -> tuple[NDArray[np.float32], float]:
    left, top = corner[0] - reach, corner[1] - reach
    height, width = shape[0] + 2 * reach, shape[1] + 2 * reach
    window = (slice(max(top, 0), top + height), slice(max(left, 0), left + width))
    planes = np.zeros((len(field.images), 2, height + shape[0], width), np.float32)
    for image, pair in zip(field.images, planes, strict=True):
        usable = image.usable(window)
        inner = pair[:, max(-top, 0) :, max(-left, 0) :][:, : usable.shape[0], : usable.shape[1]]
        np.maximum(image.background[window], _FAINTEST, out=inner[0], where=usable)
        np.copyto(inner[1], 1 if image.exposure is None else image.exposure[window], where=usable)
    background, exposure = planes[:, 0, :height], planes[:, 1, :height]
    exposure_unit = float(exposure.max())
    exposure /= np.fmax(background * exposure_unit, np.finfo(np.float32).tiny)
    return planes, exposure_unit
