"""Candidates: the peaks of the likelihood ratio for a source at about the limit.

With m the model so far and k = p / p(0), the statistic is T = Σ Y ln(1 + ρ k) − m ρ k, over the
images and the PSF's core. Each pixel's ρ(m) is the peak contrast of a source that is just detected.
k is rounded to a few levels, so that each pixel needs a few logarithms and the rest is additions.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.jit import inlined, kernel
from sensmap.compiled.lanes import WIDTH, load, padded, splat, store
from sensmap.detection.canvas import TILE, Canvas
from sensmap.detection.templates import POINT, Shapes, Templates

_LEVELS = np.geomspace(0.9, 0.06, 6).astype(np.float32)
# A source at the limit has about this many counts in the core where there is no background.
_FEWEST_COUNTS = 2.5


class Filters(NamedTuple):
    """For each (node, image)."""

    taps: NDArray[np.int64]  # (…, tap): the offset of its level and pixel in the work planes
    tap_count: NDArray[np.int64]
    contrast: NDArray[np.float32]  # (…, 2): ρ = contrast₀ / √m + contrast₁ / m
    reach: int


def make_filters(shapes: Shapes, shares: NDArray, fitted: int, delta_c: float) -> Filters:
    """`shares` are the images' parts of a source's counts, and `fitted` the pixels in a fit."""
    p = shapes.stamps[..., :fitted]
    k = p / p.max(axis=-1, keepdims=True)
    level = np.rint(np.log(np.fmax(k, 1e-9) / _LEVELS[0]) / np.log(_LEVELS[1] / _LEVELS[0]))
    used = level < len(_LEVELS)
    offsets = shapes.templates.offsets[:fitted]
    reach = int(np.abs(offsets[used.any(axis=(0, 1))]).max())
    rows, columns = _plane_shape(reach)
    taps = level.clip(0).astype(np.int64) * rows * columns + (offsets + reach) @ (1, columns)
    taps = np.take_along_axis(taps, np.argsort(~used, axis=-1, kind="stable"), axis=-1)
    k = k * used
    contrast = np.sqrt(delta_c * shares / np.sum(k * k, -1)), _FEWEST_COUNTS * shares / k.sum(-1)
    return Filters(taps, used.sum(axis=-1), np.stack(contrast, -1).astype(np.float32), reach)


def _plane_shape(reach: int) -> tuple[int, int]:
    return TILE + 2 * reach, padded(TILE + 2 * reach)


def find_peaks(
    templates: Templates, filters: Filters, canvas: Canvas, tiles: NDArray, least: float
) -> NDArray[np.int64]:
    """The (x, y) of the peaks of T above `least` in these (row, column) `tiles`, highest first."""
    score = np.zeros(canvas.counts.shape[1:], np.float32)
    planes = np.empty((len(_LEVELS), *_plane_shape(filters.reach)), np.float32)
    _score(templates, filters, canvas, tiles, planes, planes.reshape(-1), score)
    y, x = np.divmod(np.flatnonzero(score > least), canvas.counts.shape[-1])
    height, is_peak = score[y, x], canvas.exposure[:, y, x].any(axis=0)
    for dy, dx in np.ndindex(3, 3):
        beside = y + dy - 1, x + dx - 1
        is_peak &= (height >= score[beside]) | ~canvas.exposure[:, *beside].any(axis=0)
    order = np.argsort(-height[is_peak], kind="stable")
    return np.column_stack([x[is_peak], y[is_peak]])[order]


@kernel
def _score(
    templates: Templates,
    filters: Filters,
    canvas: Canvas,
    tiles: NDArray,
    planes: NDArray,
    flat: NDArray,
    score: NDArray,
) -> None:
    for tile in range(len(tiles)):
        node = templates.numbers[POINT, tiles[tile, 0], tiles[tile, 1]]
        bottom = templates.margin + tiles[tile, 0] * TILE
        left = templates.margin + tiles[tile, 1] * TILE
        for image in range(len(canvas.counts)):
            _fill_planes(filters, canvas, node, image, left, bottom, planes)
            for y in range(TILE):
                first, second, third = splat(0), splat(0), splat(0)
                for tap in range(np.uint64(filters.tap_count[node, image])):
                    at = filters.taps[node, image, tap] + y * planes.shape[2]
                    first += load(flat, at)
                    second += load(flat, at + WIDTH)
                    third += load(flat, at + 2 * WIDTH)
                for part, summed in enumerate((first, second, third)):
                    place = (bottom + y, left + part * WIDTH)
                    store(score, place, load(score, place) + summed)


@inlined
def _fill_planes(
    filters: Filters, canvas: Canvas, node: int, image: int, left: int, bottom: int, planes: NDArray
) -> None:
    over_root, over_model = filters.contrast[node, image]
    for y in range(planes.shape[1]):
        for x in range(0, planes.shape[2], WIDTH):
            # The last vector may run on into the next row, where no tap looks.
            place = (image, bottom + y - filters.reach, left + x - filters.reach)
            model = load(canvas.background, place) + np.fmax(load(canvas.light, place), 0)
            inverse = np.where(model > 0, 1 / model, 0)
            contrast = over_root * np.sqrt(inverse) + over_model * inverse
            counts = load(canvas.counts, place)
            for level in range(len(_LEVELS)):
                ratio = contrast * _LEVELS[level]
                store(planes, (level, y, x), counts * np.log1p(ratio) - model * ratio)
