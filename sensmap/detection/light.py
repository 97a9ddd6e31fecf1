"""Sources, and the light that they lay on a canvas."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.jit import inlined, kernel, shared
from sensmap.compiled.lanes import load, total
from sensmap.detection.canvas import Canvas
from sensmap.detection.templates import WING_STEP, Templates, template_at, wing_flattening
from sensmap.simulation.scene import Scene, taps_at


class Sources(NamedTuple):
    """Sources on a canvas. One with no `amplitude` is a candidate, or has been dropped."""

    pixel: NDArray[np.int64]  # (source, 2): the x and y on which its fit is centred
    shift: NDArray[np.float64]  # (source, 2): from there to the source
    rung: NDArray[np.int64]
    amplitude: NDArray[np.float64]  # (source, image): total counts, at the highest exposure
    reach: NDArray[np.int64]  # (source, image): how far its wings were laid, in pixels
    delta_c: NDArray[np.float64]
    images: NDArray[np.int64]  # how many enter its fit
    #: The fitted core radius in pixels, the gain in ΔC over a point, and the factor that takes the
    #: rung's amplitude to that radius: (source, 3). All zero until the extent has been tried.
    extent: NDArray[np.float64]

    @classmethod
    def at(cls, positions: NDArray, images: int) -> "Sources":
        """Candidates at (x, y) on the canvas."""
        count, pixel = len(positions), np.rint(positions).astype(np.int64)
        return cls(
            np.ascontiguousarray(pixel),
            np.ascontiguousarray(positions - pixel, float),
            np.zeros(count, np.int64),
            np.zeros((count, images)),
            np.zeros((count, images), np.int64),
            np.zeros(count),
            np.zeros(count, np.int64),
            np.zeros((count, 3)),
        )

    def take(self, rows: NDArray) -> "Sources":
        return Sources(*(column[rows] for column in self))

    def joined(self, others: "Sources") -> "Sources":
        return Sources._make(map(np.concatenate, zip(self, others, strict=True)))


@kernel
def lay_all(
    templates: Templates, scene: Scene, canvas: Canvas, sources: Sources, faintest: float
) -> None:
    """Add every source's light to the canvas."""
    for source in range(len(sources.rung)):
        lay(templates, scene, canvas, sources, source, faintest)


@shared
def lay(
    templates: Templates,
    scene: Scene,
    canvas: Canvas,
    sources: Sources,
    source: int,
    faintest: float,
) -> None:
    """Add a source's light, out to where it is the share `faintest` of the background."""
    x, y = sources.pixel[source]
    template = template_at(templates, sources.rung[source], x, y)
    for image in range(len(canvas.light)):
        # Sampled round the source, since its own pixel may lie in a gap.
        background = exposure = 0.0
        for cell in range(0, len(templates.offsets), 23):
            dx, dy = templates.offsets[cell]
            background += canvas.background[image, y + dy, x + dx]
            exposure += canvas.exposure[image, y + dy, x + dx]
        brightness, rings = sources.amplitude[source, image] * exposure, 0
        while (
            rings < templates.outline.shape[2]
            and brightness * templates.outline[template, image, rings] > faintest * background
        ):
            rings += 1
        sources.reach[source, image] = rings * WING_STEP
    add_light(templates, scene, canvas, sources, source, 1.0)


@shared
def add_light(
    templates: Templates, scene: Scene, canvas: Canvas, sources: Sources, source: int, sign: float
) -> None:
    """Add a source's light as `lay` last did, or take it away again with a `sign` of −1."""
    x, y = sources.pixel[source]
    template = template_at(templates, sources.rung[source], x, y)
    start, taps = taps_at(scene, sources.shift[source, 0], sources.shift[source, 1])
    for image in range(len(canvas.light)):
        amplitude = np.float32(sign * sources.amplitude[source, image])
        if amplitude == 0:
            continue
        weights = taps.value * amplitude
        for cell in range(np.uint64(len(templates.cells))):
            column = np.uint64(x + templates.offsets[cell, 0])
            row = np.uint64(y + templates.offsets[cell, 1])
            spline = load(templates.spline, (template, image, start + templates.cells[cell]))
            canvas.light[image, row, column] += canvas.exposure[image, row, column] * total(
                weights * spline
            )
        if sources.reach[source, image] > templates.core_radius:
            _add_wings(templates, canvas, sources, source, template, image, amplitude)


@inlined
def _add_wings(
    templates: Templates,
    canvas: Canvas,
    sources: Sources,
    source: int,
    template: int,
    image: int,
    amplitude: np.float32,
) -> None:
    (x, y), reach = sources.pixel[source], sources.reach[source, image]
    table, (_, height, width) = templates.wings[template, image], canvas.light.shape
    middle, step = np.float32(len(table) // 2), np.float32(1 / WING_STEP)
    true_x = np.float32(x + sources.shift[source, 0])
    for row in range(max(y - reach, 0), min(y + reach + 1, height)):
        outer = int(np.sqrt(reach * reach - (row - y) ** 2))
        hole = templates.core_radius**2 - (row - y) ** 2
        inner = int(np.sqrt(hole)) if hole >= 0 else -1
        dy = np.float32(row - y - sources.shift[source, 1])
        v = middle + dy * step
        below, above, t = table[int(v)], table[int(v) + 1], v - np.floor(v)
        exposure, light = canvas.exposure[image, row], canvas.light[image, row]
        for first, last in ((x - outer, x - max(inner, 0)), (x + inner + 1, x + outer + 1)):
            for column in range(np.uint64(max(first, 0)), np.uint64(max(min(last, width), 0))):
                dx = np.float32(column) - true_x
                u = middle + dx * step
                i, s = np.uint32(u), u - np.floor(u)
                left = below[i] + t * (above[i] - below[i])
                right = below[i + np.uint32(1)] + t * (above[i + 1] - below[i + 1])
                p = (left + s * (right - left)) / wing_flattening(dx * dx + dy * dy)
                light[column] += amplitude * exposure[column] * p
