"""The detection chain: search, fit from bright to faint, and refit the background, in rounds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sensmap.crowding.beam import BLEND_RADIUS
from sensmap.crowding.measure import MODEL_DETML
from sensmap.detection.background import BROAD_SCALES, SCALES, Parts, fit_background, live_share
from sensmap.detection.canvas import TILE, Canvas, Frame
from sensmap.detection.extents import try_extents
from sensmap.detection.fitting import Bench, Rules, refit
from sensmap.detection.light import Sources, lay_all
from sensmap.detection.measurements import Entries, measure
from sensmap.detection.search import find_peaks, make_filters
from sensmap.detection.templates import POINT, tabulate_shapes
from sensmap.maps.field import Field, disc_offsets
from sensmap.maps.limits import thresholds
from sensmap.simulation.extent import CORE_RADII, extent_gain
from sensmap.simulation.scene import BASIS, NO_ACCEPTANCE, Scene, new_photons

DEFAULT_EXT_ML = 6.0
#: Below this threshold, noise alone fills the field with sources.
LEAST_DETML = 3.0
#: In the images that are handed out, wings reach down to this share of the background.
FAINTEST_LIGHT = 2e-4
_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 10
# A peak of the search is fitted if twice its statistic is this share of the threshold in ΔC.
_CANDIDATE = 0.5
_MOST_FRAGMENTS = 32
# A source is found when it fluctuates upwards, so its fit is too bright by about this over its ΔC:
# 1.7 for the slope of dN/dS, and 1 for the free position. The background lacks those counts, and
# gets them back, up to this share of itself.
_BOOST, _MOST_RETURNED = 2.7, 0.05
_RUNG_EDGES = CORE_RADII * np.r_[0.5, np.sqrt(CORE_RADII[:-1] / CORE_RADII[1:])]


@dataclass(frozen=True, eq=False)
class Found:
    """The list of one search, and its background and source model for each image.

    `sources` are the `entries` as `Detector.light` takes them.
    """

    entries: Entries
    sources: Sources
    backgrounds: list[NDArray[np.float32]]
    models: list[NDArray[np.float32]]


class Detector:
    """The chain for one field, set up once for any number of counts images and threads.

    The field's backgrounds say which pixels are usable. With `keep_background` their shape is used
    too, in place of a vignetted plus a flat part.
    """

    def __init__(
        self,
        field: Field,
        detml: float = MODEL_DETML,
        *,
        ext_ml: float = DEFAULT_EXT_ML,
        keep_background: bool = False,
    ) -> None:
        self.field, self.detml, images = field, detml, field.images
        self.frame = frame = Frame.around(field)
        self.exposure = frame.planes(field, [image.exposure for image in images])
        highest = np.fmax(self.exposure.max(axis=(1, 2)), np.float32(1e-30))
        self.exposure /= highest[:, None, None]
        covered = self.exposure.max(axis=0) > 0
        self._tiles = np.argwhere(frame.inner(covered).any(axis=(1, 3)))
        self._shapes = shapes = tabulate_shapes(field, frame, covered)
        self.templates, self.stamps = shapes.templates, shapes.stamps

        weights = highest * np.array([image.share for image in images])
        shares = weights / weights.sum()
        # The radius of the noise-equivalent area 1 / Σp², of all the images together.
        width = (np.pi * np.sum(shapes.stamps**2, axis=2) @ shares) ** -0.5
        delta_c = thresholds(min(detml, MODEL_DETML), len(images) + 1)
        self.rules = Rules(
            np.array([delta_c[:-1], delta_c[1:]]),
            extent_gain(ext_ml),
            np.fmin(BLEND_RADIUS * width, TILE),
            weights,
        )
        self._fitted = len(disc_offsets(field.ecut))
        self._filters = make_filters(shapes, shares, self._fitted, delta_c[-2])
        cell = int(np.clip(round(np.median(width)), 2, 16))
        if keep_background:
            given = frame.planes(field, [image.background for image in images])
            self._parts = Parts(given, given, cell)
        else:
            self._parts = Parts(self.exposure, live_share(self.exposure), cell)

    def detect(
        self, counts: Sequence[NDArray], known: Sources | None = None, *, keep_all: bool = False
    ) -> Found:
        """Search one counts image for each image of the field.

        With `known` sources, only the background is fitted, and the list is empty. `keep_all` lists
        the sources down to `MODEL_DETML`.
        """
        canvas = self.new_canvas(self.frame.planes(self.field, list(counts)))
        if known is not None:
            fit_background(canvas, self._parts, ())
        sources = self.search(canvas) if known is None else known
        # The wings that the fits left in the background are now taken out of it.
        self.lay(canvas, sources, FAINTEST_LIGHT)
        fit_background(canvas, self._parts, SCALES)
        if known is None:
            sources = self._refit(canvas, sources)
            self.lay(canvas, sources, FAINTEST_LIGHT)
        else:
            sources = sources.take(np.arange(0))
        entries = self.entries(canvas, sources)
        is_point = sources.rung == POINT
        excess = _BOOST * np.sum(entries.counts[is_point] / sources.delta_c[is_point])
        canvas.background[...] *= 1 + min(excess / canvas.background.sum(), _MOST_RETURNED)
        listed = np.flatnonzero((entries.detml >= self.detml) | keep_all)
        listed = listed[np.argsort(-entries.detml[listed], kind="stable")]
        images = self._on_field(canvas.background), self._on_field(canvas.light)
        return Found(entries.take(listed), sources.take(listed), *images)

    def listed(self, positions: NDArray, rates: NDArray, core_radii: NDArray) -> Sources:
        """Sources at the field's (x, y), with core radii in pixels. Any far off it are dark."""
        sources = Sources.at(self._on_tiles(positions), len(self.field.images))
        is_near = np.abs(sources.pixel + self.frame.corner - positions).max(axis=1) < 1
        sources.amplitude[...] = np.outer(rates * is_near, self.rules.weights)
        sources.rung[...] = np.searchsorted(_RUNG_EDGES, core_radii)
        return sources

    def blend_radii(self, positions: NDArray) -> NDArray[np.float64]:
        """At the field's (x, y), how many pixels apart two sources must be to get two entries."""
        x, y = (np.rint(self._on_tiles(positions)).astype(int) - self.frame.margin).T // TILE
        return self.rules.blend_radius[self.templates.numbers[POINT, y, x]]

    def _on_tiles(self, positions: NDArray) -> NDArray[np.float64]:
        last = np.array(self.frame.box.shape[::-1]) - self.frame.margin - 1
        return np.clip(positions - self.frame.corner, self.frame.margin - 0.4999, last + 0.4999)

    def light(
        self, sources: Sources, backgrounds: Sequence[NDArray], faintest: float = FAINTEST_LIGHT
    ) -> list[NDArray[np.float32]]:
        """The counts that some sources give each image, out to that share of its background."""
        planes = self.frame.planes(self.field, list(backgrounds))
        canvas = Canvas(planes, self.exposure, planes, np.zeros_like(planes))
        self.lay(canvas, sources.take(np.arange(len(sources.rung))), faintest)
        return self._on_field(canvas.light)

    def new_canvas(self, counts: NDArray[np.float32]) -> Canvas:
        return Canvas(counts, self.exposure, self._parts.flat.copy(), np.zeros_like(counts))

    def search(self, canvas: Canvas) -> Sources:
        """Find the canvas's sources, and leave its background and their light on it."""
        sources = Sources.at(np.empty((0, 2)), len(canvas.counts))
        fit_background(canvas, self._parts, ())
        least = _CANDIDATE * self.rules.thresholds[0, -1] / 2
        for number in range(_MOST_ROUNDS):
            before = sources
            peaks = find_peaks(self.templates, self._filters, canvas, self._tiles, least)
            sources = self._refit(canvas, sources.joined(Sources.at(peaks, len(canvas.counts))))
            if number > 0:
                ladder = np.empty((2, len(CORE_RADII) + 1))
                try_extents(
                    self.bench(canvas, sources), ladder, np.empty(_MOST_FRAGMENTS, np.int64)
                )
                sources = _survivors(sources)
            fit_background(canvas, self._parts, SCALES if number > 0 else BROAD_SCALES)
            change = abs(len(sources.rung) - len(before.rung))
            if number + 1 >= _FEWEST_ROUNDS and change <= 1 + 0.02 * len(sources.rung):
                break
        return self._refit(canvas, sources)

    def entries(self, canvas: Canvas, sources: Sources) -> Entries:
        """The list of all the sources on a canvas, down to `MODEL_DETML`."""
        return measure(self.bench(canvas, sources), self.frame)

    def lay(self, canvas: Canvas, sources: Sources, faintest: float) -> None:
        """Make these sources' light the canvas's, out to that share of its background."""
        canvas.light[...] = 0
        lay_all(self.templates, self._scene(), canvas, sources, faintest)
        np.fmax(canvas.light, 0, out=canvas.light)

    def bench(self, canvas: Canvas, sources: Sources) -> Bench:
        scene, (rows, columns) = self._scene(), self.frame.tiles
        lists = np.full((rows + 2, columns + 2), -1), np.full(len(sources.rung), -1)
        return Bench(self.templates, self.rules, canvas, sources, scene, new_photons(scene), *lists)

    def _on_field(self, planes: NDArray) -> list[NDArray[np.float32]]:
        return [self.frame.image(plane, self.field.shape) for plane in planes]

    def _refit(self, canvas: Canvas, sources: Sources) -> Sources:
        refit(self.bench(canvas, sources))
        return _survivors(sources)

    def _scene(self) -> Scene:
        """Working memory for one thread's fits."""
        layout, shape = self._shapes.layout, (len(self.field.images), self._fitted)
        return Scene(
            np.ones(shape, np.float32),
            np.zeros(shape, np.float32),
            self.rules.weights,
            1.0,
            self.templates.spline[0],
            NO_ACCEPTANCE,
            self.templates.cells[: self._fitted],
            layout.stride,
            layout.oversampling,
            BASIS,
        )


def _survivors(sources: Sources) -> Sources:
    """Those that have light, the most significant first."""
    alive = np.flatnonzero(sources.amplitude.any(axis=1))
    return sources.take(alive[np.argsort(-sources.delta_c[alive], kind="stable")])
