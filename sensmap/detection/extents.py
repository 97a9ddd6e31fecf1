"""Telling extended sources from points, and from the points that they first break into."""

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.jit import kernel, shared
from sensmap.detection.fitting import (
    Bench,
    drop,
    enlist,
    fit,
    gather,
    neighbours,
    passes,
    put_down,
    take_up,
)
from sensmap.detection.templates import POINT
from sensmap.simulation.extent import CORE_RADII, peak_of

#: The columns of `Sources.extent`.
CORE_RADIUS, GAIN, SCALE = range(3)
_RUNGS = len(CORE_RADII)
# A source that gains nothing at either of these rungs gains too little at any.
_TRIAL_RUNGS = (1, 6)


@kernel
def try_extents(bench: Bench, ladder: NDArray, fragments: NDArray) -> None:
    """Free the core radius of each source that is extended or has not been tried.

    It is tried beside its fainter neighbours, and then in their place. An extent and a neighbour
    are charged the same ΔC, so that a pair stays a pair if that fits better.
    """
    sources, price = bench.sources, bench.rules.extent_gain
    for source in range(len(sources.rung)):
        enlist(bench, source)
    for source in range(len(sources.rung)):
        is_settled = sources.rung[source] == POINT and sources.extent[source, SCALE] > 0
        if is_settled or not _is_alive(bench, source):
            continue
        count = _fainter_points(bench, source, fragments)
        take_up(bench, source)
        point, beside = _best_fits(bench, source, ladder)
        replaces = False
        if count:
            points = point + _log_likelihood(bench, source)
            for other in fragments[:count]:
                take_up(bench, other)
            points -= _log_likelihood(bench, source)
            alone, instead = _best_fits(bench, source, ladder)
            replaces = instead - points + count * price > max(beside - point, price)
            replaces = replaces and instead - alone > price
            for other in fragments[:count]:
                if replaces:
                    drop(sources, other)
                else:
                    put_down(bench, other)
            point, beside = (alone, instead) if replaces else _best_fits(bench, source, ladder)
        _settle(bench, source, ladder, beside - point)
        put_down(bench, source)


@shared
def _is_alive(bench: Bench, source: int) -> bool:
    alive = False
    for amplitude in bench.sources.amplitude[source]:
        alive = alive or amplitude > 0
    return alive


@shared
def _fainter_points(bench: Bench, source: int, found: NDArray) -> int:
    """Those well within the fit radius."""
    offsets, count = bench.templates.offsets[len(bench.scene.cells) - 1], 0
    radius = 0.8 * np.sqrt(offsets[0] ** 2 + offsets[1] ** 2)
    for index in range(neighbours(bench, source, radius, found)):
        other = found[index]
        if other > source and bench.sources.rung[other] == POINT and _is_alive(bench, other):
            found[count] = other
            count += 1
    return count


@shared
def _log_likelihood(bench: Bench, source: int) -> float:
    """−C of the canvas as it stands, over the pixels of a source's fit."""
    canvas, (x, y), summed = bench.canvas, bench.sources.pixel[source], 0.0
    for image in range(len(canvas.counts)):
        for cell in range(len(bench.scene.cells) if canvas.exposure[image, y, x] > 0 else 0):
            dx, dy = bench.templates.offsets[cell]
            place = (image, y + dy, x + dx)
            model = canvas.background[place] + max(canvas.light[place], np.float32(0))
            summed -= model
            if canvas.counts[place] > 0:
                summed += canvas.counts[place] * np.log(model)
    return 2 * summed


@shared
def _best_fits(bench: Bench, source: int, ladder: NDArray) -> tuple[float, float]:
    """ΔC of a point and of the best extent. `ladder` gets each tried rung's ΔC and amplitude."""
    gather(bench, source)
    for rung in range(_RUNGS + 1):
        ladder[0, rung] = -1
    _try_rung(bench, source, ladder, POINT)
    for rung in _TRIAL_RUNGS:
        _try_rung(bench, source, ladder, rung)
    best = _best_rung(ladder)
    if ladder[0, best] - ladder[0, POINT] < bench.rules.extent_gain / 4:
        return ladder[0, POINT], ladder[0, best]
    while ladder[0, max(best - 1, 1)] < 0 or ladder[0, min(best + 1, _RUNGS)] < 0:
        _try_rung(bench, source, ladder, best + 1 if ladder[0, best - 1] >= 0 else best - 1)
        best = _best_rung(ladder)
    return ladder[0, POINT], peak_of(ladder[0, 1:], best - 1)[1]


@shared
def _try_rung(bench: Bench, source: int, ladder: NDArray, rung: int) -> None:
    ladder[0, rung], ladder[1, rung] = fit(bench, source, rung), 0
    for amplitude in bench.sources.amplitude[source]:
        ladder[1, rung] += amplitude


@shared
def _best_rung(ladder: NDArray) -> int:
    best = 1
    for rung in range(2, _RUNGS + 1):
        best = rung if ladder[0, rung] > ladder[0, best] else best
    return best


@shared
def _settle(bench: Bench, source: int, ladder: NDArray, gain: float) -> None:
    """Give the source the best rung if that gains enough, and else make it a point."""
    extent, best = bench.sources.extent, _best_rung(ladder)
    if gain > bench.rules.extent_gain:
        fit(bench, source, best)
        if passes(bench, source):
            extent[source, CORE_RADIUS], _, beyond = peak_of(ladder[0, 1:], best - 1)
            towards = ladder[1, best + int(np.sign(beyond))]
            extent[source, GAIN] = gain
            extent[source, SCALE] = (towards / ladder[1, best]) ** abs(beyond)
            return
    fit(bench, source, POINT)
    extent[source, CORE_RADIUS], extent[source, GAIN], extent[source, SCALE] = 0, 0, 1
