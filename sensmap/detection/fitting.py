"""Fitting sources from bright to faint, each on top of the others' light."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.jit import inlined, kernel, shared
from sensmap.detection.canvas import TILE, Canvas
from sensmap.detection.light import Sources, add_light, lay
from sensmap.detection.templates import POINT, Templates, template_at
from sensmap.simulation.climb import climb
from sensmap.simulation.scene import Photons, Scene, add_counts

#: While fitting, wings fainter than this share of the background are left to the background.
FAINTEST_WING = 0.05
#: A source's peak must exceed this share of its neighbours' light, whose model is never exact.
MODEL_ERROR = 0.4


class Rules(NamedTuple):
    """What makes a source."""

    thresholds: NDArray[np.float64]  # ΔC, by (is extended, images in the fit)
    extent_gain: float  # the ΔC over a point that makes a source extended
    blend_radius: NDArray[np.float64]  # by node, in pixels: closer sources are one
    weights: NDArray[np.float64]  # each image's amplitude for a unit of total rate


class Bench(NamedTuple):
    """All that a fit works with. `first` and `following` list the sources of each tile."""

    templates: Templates
    rules: Rules
    canvas: Canvas
    sources: Sources
    scene: Scene
    photons: Photons
    first: NDArray[np.int64]
    following: NDArray[np.int64]


@kernel
def refit(bench: Bench) -> None:
    """Fit each source and candidate in turn. Those that fail are left with no amplitude."""
    sources = bench.sources
    for source in range(len(sources.rung)):
        take_up(bench, source)
        for _ in range(3):
            _recentre(bench, source)
            sources.images[source] = gather(bench, source)
            fit(bench, source, sources.rung[source])
            if max(abs(sources.shift[source, 0]), abs(sources.shift[source, 1])) < 1.5:
                break
        if passes(bench, source) and not _is_blended(bench, source):
            put_down(bench, source)
            enlist(bench, source)
        else:
            drop(sources, source)


@inlined
def drop(sources: Sources, source: int) -> None:
    for image in range(sources.amplitude.shape[1]):
        sources.amplitude[source, image] = 0


@inlined
def take_up(bench: Bench, source: int) -> None:
    add_light(bench.templates, bench.scene, bench.canvas, bench.sources, source, -1.0)


@inlined
def put_down(bench: Bench, source: int) -> None:
    lay(bench.templates, bench.scene, bench.canvas, bench.sources, source, FAINTEST_WING)


@shared
def _recentre(bench: Bench, source: int) -> None:
    """Centre the fit on the pixel that holds the source, if some image covers it."""
    pixel, shift = bench.sources.pixel, bench.sources.shift
    x, y = pixel[source, 0] + round(shift[source, 0]), pixel[source, 1] + round(shift[source, 1])
    for image in range(len(bench.canvas.exposure)):
        if bench.canvas.exposure[image, y, x] > 0:
            pixel[source, 0], pixel[source, 1] = x, y


@shared
def gather(bench: Bench, source: int) -> int:
    """Put the disc round a source in the scene. Returns how many images cover its centre."""
    canvas, scene, offsets = bench.canvas, bench.scene, bench.templates.offsets
    (x, y), covering = bench.sources.pixel[source], 0
    for image in range(len(canvas.counts)):
        bench.photons.filled[image] = 0
        if canvas.exposure[image, y, x] == 0:
            scene.gain[image, 0] = 0  # With no photons it gets no amplitude, whatever the rest.
            continue
        covering += 1
        for cell in range(np.uint64(len(scene.cells))):
            place = (image, np.uint64(y + offsets[cell, 1]), np.uint64(x + offsets[cell, 0]))
            scene.gain[image, cell] = canvas.exposure[place]
            if canvas.counts[place] > 0:
                light = max(canvas.light[place], np.float32(0))
                scene.background[image, cell] = canvas.background[place] + light
                add_counts(scene, bench.photons, image, cell, canvas.counts[place])
    return covering


@shared
def fit(bench: Bench, source: int, rung: int) -> float:
    """Fit what `gather` left with one shape, and make that the source's fit. Returns ΔC."""
    sources, scene = bench.sources, bench.scene
    x, y = sources.pixel[source]
    shaped = Scene(
        scene.background,
        scene.gain,
        scene.counts_shares,
        scene.counts_per_rate,
        bench.templates.spline[template_at(bench.templates, rung, x, y)],
        scene.acceptance,
        scene.cells,
        scene.stride,
        scene.oversampling,
        scene.basis,
    )
    _, delta_c, sources.shift[source, 0], sources.shift[source, 1] = climb(shaped, bench.photons)
    sources.rung[source], sources.delta_c[source] = rung, delta_c
    counts = counts_per_rate = 0.0
    for image in range(len(scene.gain)):
        counts += bench.photons.amplitudes[0, image] * scene.gain[image, 0]
        counts_per_rate += bench.rules.weights[image] * scene.gain[image, 0]
    for image in range(len(scene.gain)):
        # An image with a gap at the centre stays out of the fit, but sees the source all the same.
        expected = bench.rules.weights[image] * counts / counts_per_rate
        fitted = bench.photons.amplitudes[0, image]
        sources.amplitude[source, image] = fitted if scene.gain[image, 0] > 0 else expected
    return delta_c


@shared
def passes(bench: Bench, source: int) -> bool:
    sources, canvas = bench.sources, bench.canvas
    threshold = bench.rules.thresholds[min(sources.rung[source], 1), sources.images[source]]
    (x, y), peak, beneath = sources.pixel[source], 0.0, 0.0
    template = template_at(bench.templates, sources.rung[source], x, y)
    for image in range(len(canvas.light)):
        share = bench.templates.outline[template, image, 0] * canvas.exposure[image, y, x]
        peak += sources.amplitude[source, image] * share
        beneath += canvas.light[image, y, x]
    return sources.delta_c[source] >= threshold and peak > MODEL_ERROR * beneath


@inlined
def tile_of(bench: Bench, source: int) -> tuple[int, int]:
    """A source's row and column in `first`, which has a border of one tile."""
    x, y = bench.sources.pixel[source]
    return (y - bench.templates.margin) // TILE + 1, (x - bench.templates.margin) // TILE + 1


@inlined
def enlist(bench: Bench, source: int) -> None:
    tile = tile_of(bench, source)
    bench.following[source], bench.first[tile] = bench.first[tile], source


@inlined
def separation(sources: Sources, one: int, other: int) -> float:
    dx = sources.pixel[one, 0] - sources.pixel[other, 0]
    dy = sources.pixel[one, 1] - sources.pixel[other, 1]
    dx += sources.shift[one, 0] - sources.shift[other, 0]
    dy += sources.shift[one, 1] - sources.shift[other, 1]
    return np.sqrt(dx * dx + dy * dy)


@shared
def neighbours(bench: Bench, source: int, radius: float, found: NDArray) -> int:
    """Fill `found` with the listed sources within `radius`, up to a tile. Returns how many."""
    (row, column), count = tile_of(bench, source), 0
    for tile in range(9):
        other = bench.first[row + tile // 3 - 1, column + tile % 3 - 1]
        while other >= 0 and count < len(found):
            if other != source and separation(bench.sources, source, other) < radius:
                found[count] = other
                count += 1
            other = bench.following[other]
    return count


@inlined
def _is_blended(bench: Bench, source: int) -> bool:
    x, y = bench.sources.pixel[source]
    radius = bench.rules.blend_radius[template_at(bench.templates, POINT, x, y)]
    # The source's own link is not in use yet, and has room for one neighbour.
    return neighbours(bench, source, radius, bench.following[source : source + 1]) > 0
