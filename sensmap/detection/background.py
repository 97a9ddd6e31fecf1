"""The background beneath the sources' light.

It is a vignetted plus a flat part, which both follow the chip gaps. Where the counts depart from
that beyond doubt, on any scale from a few PSFs up, it is multiplied by a smooth factor.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.jit import kernel
from sensmap.detection.canvas import Canvas

#: Each smoothing scale in cells, with the σ that a departure needs there. Small scales have many
#: more trials, and must leave faint sources to the search.
SCALES = ((3, 5.0), (5, 4.5), (9, 4.0), (17, 3.5), (33, 3.0))
#: Those that are wider than any source that is fitted.
BROAD_SCALES = SCALES[-2:]
Scales = Sequence[tuple[int, float]]
_LOWEST_FACTOR = 0.3
# Gaps and bad columns are narrower than this many pixels.
_WIDEST_GAP = 11
# Pixels count for less where a source's light, or the error of its model, drowns the background.
_MODEL_ERROR = 0.1
_COARSE = 4
_FEWEST_COUNTS = 30


class Parts(NamedTuple):
    """The two shapes of a background on a canvas, and the side of its cells in pixels."""

    vignetted: NDArray[np.float32]
    flat: NDArray[np.float32]
    cell: int


def live_share(exposure: NDArray[np.float32]) -> NDArray[np.float32]:
    """The exposure without its vignetting: 1, or less at a gap's edge or a bad column."""
    from scipy.ndimage import grey_closing

    envelope = grey_closing(exposure, (1, _WIDEST_GAP, _WIDEST_GAP))
    return np.divide(exposure, envelope, out=envelope, where=envelope > 0)


def fit_background(canvas: Canvas, parts: Parts, scales: Scales) -> None:
    """Fit each image's background in place, with any structure on these `scales`."""
    for image in range(len(canvas.counts)):
        sums = np.zeros((3, *(-(-n // parts.cell) for n in canvas.counts.shape[1:])))
        _sum_cells(canvas, parts, image, sums)
        levels = _fit_levels(sums)
        factor = _structure(sums[0], np.tensordot(levels, sums[1:], 1), scales)
        # Strong structure has raised the levels, which are fitted again without it.
        if (is_plain := abs(factor - 1) < 0.1).any() and not is_plain.all():
            levels = _fit_levels(sums * is_plain, levels)
            factor = _structure(sums[0], np.tensordot(levels, sums[1:], 1), scales)
        factor = np.pad(factor, 1, "edge")
        _fill(parts, image, levels, factor, np.empty_like(factor[0]), canvas.background[image])


def _fit_levels(sums: NDArray, fallback: NDArray | None = None) -> NDArray[np.float64]:
    """The Poisson fit of the two parts to coarse cells, without those that are far too bright."""
    rows, columns = (np.arange(0, n, _COARSE) for n in sums.shape[1:])
    coarse = np.add.reduceat(np.add.reduceat(sums, rows, 1), columns, 2).reshape(3, -1)
    coarse = coarse[:, coarse[1:].sum(axis=0) > 0]
    counts, shapes = coarse[0], coarse[1:]
    if fallback is not None and counts.sum() < _FEWEST_COUNTS:
        return fallback
    kept = np.ones(len(counts), bool)
    levels = np.full(2, max(counts.sum(), 0.5) / max(shapes.sum(), 1e-30))
    for _ in range(6 if len(counts) else 0):
        weighted = shapes * (kept / (levels @ shapes))
        totals = shapes @ kept
        # Half a count keeps the background of an empty image positive.
        seen = max(counts @ kept, 0.5)
        solved = np.linalg.lstsq(weighted @ shapes.T, weighted @ counts, 1e-6)[0] * totals
        vignetted = np.clip(solved[0] / seen, 1e-3, 1 - 1e-3)
        levels = np.array([vignetted, 1 - vignetted]) * seen / totals
        model = levels @ shapes
        kept = counts < model + 4 * np.sqrt(model) + 3
    return levels


def _structure(counts: NDArray, model: NDArray, scales: Scales) -> NDArray[np.float32]:
    """The factor on the `model` that takes in its significant residuals, from small scales up."""
    from scipy.ndimage import uniform_filter

    factor = np.ones(model.shape, np.float32)
    for _ in range(4):
        before = factor.copy()
        for width, least in scales:
            both = np.array([counts, model * factor], np.float32)
            for _ in range(2):
                both = uniform_filter(both, (1, width, width), mode="constant")
            # Two boxes make a triangle, whose weights stand for this many cells.
            seen, expected = np.fmax(both * (3 * width**3 / (2 * width**2 + 1)) ** 2, 1e-3)
            if np.max((seen - expected) ** 2 / np.fmin(seen, expected)) < least**2:
                continue  # That bounds the deviance.
            deviance = 2 * (seen * np.log(seen / expected) - seen + expected)
            believed = np.fmax(1 - least**2 / np.fmax(deviance, 1e-9), 0) ** 0.5
            factor = np.fmax(factor * (1 + believed * (seen / expected - 1)), _LOWEST_FACTOR)
        if np.abs(factor / before - 1).max() < 0.1:
            break
    return factor.astype(np.float32)


@kernel
def _sum_cells(canvas: Canvas, parts: Parts, image: int, sums: NDArray) -> None:
    """Each cell's weighted counts beyond the sources' light, and its share of the two parts."""
    _, height, width = canvas.counts.shape
    error = np.float32(_MODEL_ERROR * parts.cell) ** 2
    for y in range(height):
        for cell in range(sums.shape[2]):
            counts = vignetted = flat = np.float32(0)
            for x in range(cell * parts.cell, min((cell + 1) * parts.cell, width)):
                place = (image, np.uint64(y), np.uint64(x))
                background, light = canvas.background[place], canvas.light[place]
                if background > 0:
                    weight = background / (background + light + error * light * light)
                    counts += weight * (canvas.counts[place] - light)
                    vignetted += weight * parts.vignetted[place]
                    flat += weight * parts.flat[place]
            row = y // parts.cell
            sums[0, row, cell] += counts
            sums[1, row, cell] += vignetted
            sums[2, row, cell] += flat


@kernel
def _fill(
    parts: Parts, image: int, levels: NDArray, factor: NDArray, between: NDArray, out: NDArray
) -> None:
    """`factor` has a border of one cell, and is interpolated between the cells' centres.

    `between` is working memory for one of its rows.
    """
    step, vignetted, flat = np.float32(1 / parts.cell), np.float32(levels[0]), np.float32(levels[1])
    half = np.float32(0.5)
    for y in range(len(out)):
        v = (y + 0.5) * step + 0.5
        for cell in range(len(between)):
            below, above = factor[int(v), cell], factor[int(v) + 1, cell]
            between[cell] = below + (v - int(v)) * (above - below)
        for x in range(np.uint64(out.shape[1])):
            u = (np.float32(x) + half) * step + half
            left, right = between[np.uint32(u)], between[np.uint32(u) + np.uint32(1)]
            plain = vignetted * parts.vignetted[image, y, x] + flat * parts.flat[image, y, x]
            out[y, x] = plain * (left + (u - np.floor(u)) * (right - left))
