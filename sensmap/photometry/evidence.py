"""The likelihoods of a list of positions, which multiply over images and observations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.jit import kernel
from sensmap.compiled.lanes import WIDTH, aligned, load, padded, splat, store
from sensmap.photometry.posterior import Estimate, Workspace, estimate, new_workspace


@dataclass(frozen=True, eq=False)
class Evidence:
    """ln L(rate) = Σ `counts` × ln(1 + rate × `contrast`) − rate × `caught`, at each position.

    Attributes
    ----------
    place, counts, contrast
        For each pixel with counts: its position's index, n, and g/b.
    caught
        For each position, Σg. It is zero where nothing is known.
    """

    place: NDArray[np.int32]
    counts: NDArray[np.float32]
    contrast: NDArray[np.float32]
    caught: NDArray[np.float64]

    @classmethod
    def product(cls, parts: Sequence[tuple["Evidence", NDArray]], positions: int) -> "Evidence":
        """Of several, each with the places among the `positions` that its own stand for."""
        caught = np.zeros(positions)
        for part, places in parts:
            caught[places] += part.caught
        return cls(
            np.concatenate([places[part.place] for part, places in parts], dtype=np.int32),
            np.concatenate([part.counts for part, _ in parts]),
            np.concatenate([part.contrast for part, _ in parts]),
            caught,
        )

    def rescaled(self, temper: NDArray | float, rate_per_amplitude: NDArray | float) -> "Evidence":
        """`temper` × ln L, for an amplitude in another unit. Either may differ by position."""
        temper, factor = (
            np.broadcast_to(v, self.caught.shape) for v in (temper, rate_per_amplitude)
        )
        return Evidence(
            self.place,
            self.counts * temper.astype(np.float32)[self.place],
            self.contrast * factor.astype(np.float32)[self.place],
            self.caught * temper * factor,
        )

    def solve(self, confidence: float, *, with_interval: bool = True) -> Estimate:
        """Arrays over the positions, NaN where nothing is known."""
        count = len(self.caught)
        entries = np.bincount(self.place, minlength=padded(count))
        caught, out = aligned(padded(count)), aligned(len(Estimate._fields), padded(count))
        caught[:] = 1
        np.copyto(caught[:count], self.caught, where=self.caught > 0, casting="same_kind")
        order = np.argsort(self.place, kind="stable")
        lists = np.append(0, np.cumsum(entries)), self.counts[order], self.contrast[order]
        work = new_workspace(int(entries.max(initial=0)), confidence)
        _solve_lists(lists, caught, work, with_interval, out)
        return Estimate(*np.where(self.caught > 0, out[:, :count], np.float32(np.nan)))


@kernel
def _solve_lists(
    lists: tuple, caught: NDArray, work: Workspace, with_interval: bool, out: NDArray
) -> None:
    starts, counts, contrast = lists
    for first in range(0, len(caught), WIDTH):
        entries = 0
        for lane in range(first, first + WIDTH):
            entries = max(entries, starts[lane + 1] - starts[lane])
        for entry in range(entries):
            store(work.photons, entry, (splat(0), splat(0)))
        for lane in range(WIDTH):
            start = starts[first + lane]
            for entry in range(starts[first + lane + 1] - start):
                work.photons[entry, 0, lane] = counts[start + entry]
                work.photons[entry, 1, lane] = contrast[start + entry]
        found = estimate(work, entries, load(caught, first), splat(1), with_interval)
        for row in range(len(found)):
            store(out, (row, first), found[row])
