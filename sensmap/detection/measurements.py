"""What a catalogue says of fitted sources: their counts, rates and errors."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.jit import kernel
from sensmap.compiled.lanes import load, total
from sensmap.detection.canvas import Frame
from sensmap.detection.extents import CORE_RADIUS, GAIN, SCALE
from sensmap.detection.fitting import Bench
from sensmap.detection.templates import POINT, template_at
from sensmap.simulation.extent import extent_likelihood
from sensmap.simulation.scene import taps_at
from sensmap.theory.detml import degrees_of_freedom, detml_from_delta_c

Column = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Entries:
    """A source list. Lengths are in pixels, and positions count from zero on the field's grid.

    Errors are 1σ, from the Fisher information with the neighbours and the core radius held.
    """

    x: Column
    y: Column
    position_error: Column  # along each axis
    counts: Column
    counts_error: Column
    rate: Column
    detml: Column
    core_radius: Column  # zero for a point
    ext_ml: Column
    on_chip: Column  # the share of the counts in the fit radius that usable pixels receive
    images: NDArray[np.int64]

    @property
    def positions(self) -> NDArray[np.float64]:
        return np.column_stack([self.x, self.y])

    def take(self, rows: NDArray) -> "Entries":
        return Entries(*(getattr(self, column.name)[rows] for column in fields(self)))


def measure(bench: Bench, frame: Frame) -> Entries:
    """The entries of the sources whose light is on the canvas."""
    sources = bench.sources
    sums = np.zeros((*sources.amplitude.shape, 5))
    _sum_discs(bench, sums)
    whole, usable, exposed, information, sharpness = sums.transpose(2, 0, 1)
    fitted = usable > 0
    exposure = np.divide(exposed, usable, out=np.zeros_like(usable), where=fitted)
    variance = np.divide(exposure**2, information, out=np.zeros_like(usable), where=fitted)
    is_extended = sources.rung != POINT
    scale = np.where(is_extended, sources.extent[:, SCALE], 1)
    counts = np.sum(sources.amplitude * exposure, axis=1) * scale

    dof, detml = sources.images + degrees_of_freedom(0) + is_extended, np.zeros(len(counts))
    for each in np.unique(dof):
        detml[dof == each] = detml_from_delta_c(sources.delta_c[dof == each], each)
    shares = exposure * bench.rules.weights
    x, y = (sources.pixel + sources.shift + frame.corner).T
    return Entries(
        x=x,
        y=y,
        position_error=np.sum(sources.amplitude**2 * sharpness / 2, axis=1) ** -0.5,
        counts=counts,
        counts_error=np.sqrt(variance.sum(axis=1)) * scale,
        rate=counts / shares.sum(axis=1),
        detml=detml,
        core_radius=sources.extent[:, CORE_RADIUS],
        ext_ml=extent_likelihood(sources.extent[:, GAIN]),
        on_chip=np.sum(shares * usable, axis=1) / np.sum(shares * whole, axis=1),
        images=sources.images,
    )


@kernel
def _sum_discs(bench: Bench, sums: NDArray) -> None:
    """Σp, Σp where usable, Σep, Σ(ep)²/m and Σ|e∇p|²/m, for each source and image in its fit."""
    templates, canvas, sources = bench.templates, bench.canvas, bench.sources
    for source in range(len(sums)):
        x, y = sources.pixel[source]
        template = template_at(templates, sources.rung[source], x, y)
        start, taps = taps_at(bench.scene, sources.shift[source, 0], sources.shift[source, 1])
        for image in range(sums.shape[1]):
            whole = usable = exposed = information = sharpness = 0.0
            for cell in range(len(bench.scene.cells) if canvas.exposure[image, y, x] > 0 else 0):
                place = (image, y + templates.offsets[cell, 1], x + templates.offsets[cell, 0])
                spline = load(templates.spline, (template, image, start + templates.cells[cell]))
                p, exposure = total(spline * taps.value), canvas.exposure[place]
                whole += p
                if exposure > 0:
                    weight = exposure**2 / (canvas.background[place] + max(canvas.light[place], 0))
                    usable, exposed = usable + p, exposed + exposure * p
                    information += weight * p * p
                    sharpness += weight * (
                        total(spline * taps.x) ** 2 + total(spline * taps.y) ** 2
                    )
            for index, value in enumerate((whole, usable, exposed, information, sharpness)):
                sums[source, image, index] = value
