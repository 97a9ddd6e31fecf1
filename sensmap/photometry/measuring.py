"""Limits in one field: at a list of positions, or at every pixel."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.threads import mixed_thread_count, run_in_threads
from sensmap.maps.apertures.sums import aperture_sums
from sensmap.maps.cells import Cells
from sensmap.maps.field import Field
from sensmap.maps.kernel.blocks import Plan, plan_blocks
from sensmap.photometry.estimates import Photometry
from sensmap.photometry.pixels import fit_pixels
from sensmap.photometry.positions import Reader, Readings

if TYPE_CHECKING:
    from sensmap.photometry.neighbours import Neighbours

DEFAULT_CONFIDENCE = 0.9987


@dataclass(frozen=True, eq=False)
class Photometer:
    """A field's counts, and how to measure them.

    Attributes
    ----------
    field
        Its backgrounds hold no source.
    neighbours
        None for an empty sky.
    eef
        The aperture's share of the PSF, or None for the forced fit.
    """

    field: Field
    counts: Sequence[NDArray]
    neighbours: "Neighbours | None" = None
    eef: float | None = None
    confidence: float = DEFAULT_CONFIDENCE
    threads: int | None = None

    def at(self, positions: NDArray[np.float64]) -> Photometry:
        """At (x, y) of shape (n, 2), which are all `on_field`."""
        result = Photometry.blank(len(positions))
        for rows, _, found in self.batches(positions):
            result.put(rows, found)
        return result

    def batches(self, positions: NDArray) -> Iterator[tuple[NDArray, Readings, Photometry]]:
        """`at`, a portion at a time: its indices, what it was solved from, and the result."""
        if len(positions) == 0:
            return
        groups: Iterator[tuple[NDArray, Field]] = iter([(np.arange(len(positions)), self.field)])
        temper = factor = np.ones(len(positions))
        if self.neighbours is not None:
            own = self.neighbours.nearest(positions)[1]
            groups = self.neighbours.fields(own)
            temper, factor = self.neighbours.allowance(positions, own)

        def solve(task: tuple[Reader, NDArray, NDArray]) -> tuple[NDArray, Readings, Photometry]:
            reader, batch, rows = task
            readings = reader.read(batch)
            if readings.evidence is not None and self.neighbours is not None:
                freed = readings.evidence.rescaled(temper[rows], factor[rows])
                readings = Readings(readings.sums, freed)
            return rows, readings, Photometry.of_readings(readings, self.confidence)

        for rows, field in groups:
            reader = Reader(field, self.counts, positions[rows], self.eef)
            tasks = [(reader, batch, rows[batch]) for batch in reader.batches()]
            yield from run_in_threads(solve, tasks, mixed_thread_count(self.threads))

    def maps(self, progress: Callable[[int], object] = lambda rows: None) -> dict[str, NDArray]:
        """Images of `Photometry`'s upper, best, detml, counts_per_rate and n_images; and at_source.

        `progress` is called with the number of image rows just finished.
        """
        shape, neighbours = self.field.shape, self.neighbours
        field = self.field if neighbours is None else neighbours.field
        names = "upper", "best", "detml", "counts_per_rate"
        images: dict[str, NDArray] = {name: np.full(shape, np.nan, np.float32) for name in names}
        images["n_images"], at_source = np.zeros((2, *shape), np.uint8)

        def solve(plan: Plan) -> int:
            cells, temper, factor = Cells.holding(*plan), np.ones(1), np.ones(1)
            if neighbours is not None:
                own, free = neighbours.at_pixels(plan.window, plan.wanted)
                at_source[plan.window][plan.wanted], temper, factor = own, 1 / free, free
            if self.eef is None:
                found, sums = fit_pixels(field, self.counts, cells, temper, self.confidence)
                found = found._replace(upper=found.upper / factor, best=found.best / factor)
                photometry = Photometry.of_fit(found, sums)
            else:
                sums = aperture_sums(field, cells, self.eef, self.counts)
                photometry = Photometry.of_apertures(sums, self.confidence, with_interval=False)
            for name, image in images.items():
                image[plan.window][plan.wanted] = getattr(photometry, name)
            return plan.window[0].start

        finished = 0
        for row in run_in_threads(solve, plan_blocks(field), mixed_thread_count(self.threads)):
            progress(row - finished)
            finished = row
        # Each of these pixels has a background of its own.
        y, x = np.nonzero(at_source)
        again = self.at(np.column_stack([x, y]).astype(float))
        for name, image in images.items():
            image[y, x] = getattr(again, name)
        progress(shape[0] - finished)
        return images | {"at_source": at_source}
