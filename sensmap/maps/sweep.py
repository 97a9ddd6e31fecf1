"""Filling a field's maps block by block on threads, and summing its sky by kind of pixel."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.threads import mixed_thread_count, run_in_threads
from sensmap.maps.field import Field
from sensmap.maps.kernel.blocks import Plan
from sensmap.maps.pixel_kinds import PixelKinds

#: Some pixels' `Selection` by rate, which may be overwritten; their counts per rate; their areas.
Solved = tuple[NDArray[np.float32], NDArray, NDArray]

_MERGED_AT_ONCE = 32


class Sweep:
    """One pass over a field, from its first row to its last."""

    def __init__(self, field: Field) -> None:
        self._shape = field.shape
        self._quantities = ("counts", "rate") if field.has_exposure else ("counts",)
        self._images: list[NDArray[np.float32]] = []

    def image(self, *leading: int) -> NDArray[np.float32]:
        """A map that `run` leaves NaN wherever no block is written."""
        self._images.append(np.empty((*leading, *self._shape), np.float32))
        return self._images[-1]

    def run(
        self,
        solve: Callable[[Plan], Solved],
        plans: Iterable[Plan],
        threads: int | None,
        progress: Callable[[int], object] | None,
    ) -> dict[str, PixelKinds]:
        """`solve` each plan. Returns the sums by ``"counts"`` and, given exposures, ``"rate"``."""

        def summed(plan: Plan) -> tuple[int, dict[str, PixelKinds]]:
            selection, counts_per_rate, area = solve(plan)
            sums = {"rate": PixelKinds.of_pixels(selection, area)} if "rate" in parts else {}
            selection[0] *= counts_per_rate
            return plan.window[0].start, sums | {"counts": PixelKinds.of_pixels(selection, area)}

        parts: dict[str, list[PixelKinds]] = {quantity: [] for quantity in self._quantities}
        finished, advance = 0, progress or (lambda rows: None)
        for row, sums in run_in_threads(summed, self._blanked(plans), mixed_thread_count(threads)):
            for quantity, part in parts.items():
                part.append(sums[quantity])
                if len(part) > _MERGED_AT_ONCE:
                    part[:] = [PixelKinds.merge(part)]
            advance(row - finished)
            finished = row
        advance(self._shape[0] - finished)
        return {quantity: PixelKinds.merge(part) for quantity, part in parts.items()}

    def _blanked(self, plans: Iterable[Plan]) -> Iterator[Plan]:
        """Rows are blanked just before their first plan, while earlier ones are being solved."""
        blank = 0
        for plan in plans:
            self._blank(slice(blank, blank := plan.window[0].stop))
            yield plan
        self._blank(slice(blank, None))

    def _blank(self, rows: slice) -> None:
        for image in self._images:
            image[..., rows, :] = np.nan
