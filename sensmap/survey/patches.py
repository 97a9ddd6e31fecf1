"""A pointing's patch: the sky that it covers and no earlier one does, with all that overlap there.

The patches divide the survey among them, so their areas add up to the union under every rule.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sensmap.io.areas import pixel_areas
from sensmap.io.regrid import Grid
from sensmap.maps.curves import MEAN, Curve
from sensmap.maps.limits import solve_limits
from sensmap.survey.depths import (
    FLAGS,
    SELECTION,
    Values,
    curve_rows,
    pixel_values,
    read_covered,
    read_values,
)
from sensmap.survey.joint import joint_fields
from sensmap.survey.pointings import Pointing, digest
from sensmap.survey.sky import Box, Overlay, dilated, places
from sensmap.survey.store import Store
from sensmap.survey.totals import patch_totals

DEEPEST, ANY, JOINT = OVERLAPS = ("deepest", "any", "joint")

# Points in a pixel, no two in one row or column, that find how much of it is already counted.
_SAMPLES = (np.array([(0, 5), (1, 2), (2, 7), (3, 0), (4, 3), (5, 6), (6, 1), (7, 4)]) - 3.5) / 8


@dataclass(frozen=True, eq=False)
class Patch:
    """A pointing, with the neighbours that come before and after it by `Pointing.rank`."""

    own: Pointing
    earlier: tuple[Pointing, ...]
    later: tuple[Pointing, ...]
    overlap: str
    curves: tuple[Curve, ...]

    @cached_property
    def key(self) -> str:
        neighbours = [[each.key for each in side] for side in (self.earlier, self.later)]
        return digest(self.own.key, neighbours, self.overlap)


@dataclass(frozen=True, eq=False)
class _Meeting:
    """The patch's `pixels` that a later pointing covers, and their `places` among its own."""

    pointing: Pointing
    pixels: NDArray[np.int32]
    places: NDArray[np.int32]


def combine_patch(patch: Patch, store: Store, threads: int) -> None:
    """Apply the overlap rule, and store the patch's limits and totals under its key."""
    own, grid = patch.own, patch.own.grid()
    covered = read_covered(own, store)
    share, touched = _uncounted_share(patch, store, grid, covered)
    # One more pixel along the seams lets a mosaic on another grid close them.
    kept = covered & own.reported() & dilated(share > 0)
    values = read_values(own, store, np.flatnonzero(kept[covered]))

    meetings = list(_meetings(patch, store, grid, kept))
    depth = np.ones(values.shape[1], np.uint16)
    for meeting in meetings:
        depth[meeting.pixels] += 1
    if meetings and patch.overlap == JOINT:
        _fit_jointly(values, own, meetings, kept, threads)
    elif meetings and patch.overlap == ANY:
        _take_any(values, meetings, store, patch.curves, depth > 1)
    else:
        _take_deepest(values, meetings, store)

    area = pixel_areas(grid.wcs, grid.shape)(slice(None))[kept] * share[kept]
    arrays = {
        "kept": np.packbits(kept),
        "limits": values[curve_rows(values)],
        "flags": values[FLAGS].astype(np.uint8),
        "depth": depth,
        "touched": np.array(touched, bool),
        "overlap_area": area[depth > 1].sum(),
    }
    store.save(patch.key, arrays | patch_totals(values, area))


def _overlay(grid: Grid, mask: NDArray[np.bool_], other: Pointing) -> Overlay | None:
    """Where the pixels of a mask fall on another pointing, if any can."""
    if not mask.any():
        return None
    box = other.cap.box_on(grid).within(Box.around(mask))
    return None if box.is_empty else Overlay.between(grid, box, other.grid())


def _uncounted_share(
    patch: Patch, store: Store, grid: Grid, covered: NDArray[np.bool_]
) -> tuple[NDArray[np.floating], list[bool]]:
    """The share of each pixel that no earlier pointing covers, and which of them cover any."""
    free = covered * np.uint8(0xFF)
    touched = []
    for other in patch.earlier:
        is_touched = False
        if overlay := _overlay(grid, covered, other):
            theirs, window = np.pad(read_covered(other, store), 1), overlay.box.window()
            taken = np.zeros(overlay.box.shape, np.uint8)
            for bit, offset in enumerate(_SAMPLES):
                taken |= overlay.look_up(theirs, offset).view(np.uint8) << bit
            free[window] &= ~taken
            is_touched = bool(taken[covered[window]].any())
        touched.append(is_touched)
    return np.bitwise_count(free) / np.float32(len(_SAMPLES)), touched


def _meetings(
    patch: Patch, store: Store, grid: Grid, kept: NDArray[np.bool_]
) -> Iterator[_Meeting]:
    numbers = places(kept)[1:-1, 1:-1]
    for other in patch.later:
        if overlay := _overlay(grid, kept, other):
            theirs = overlay.look_up(places(read_covered(other, store)))
            ours = numbers[overlay.box.window()]
            both = (ours >= 0) & (theirs >= 0)
            if both.any():
                yield _Meeting(other, ours[both], theirs[both])


def _take_deepest(values: Values, meetings: list[_Meeting], store: Store) -> None:
    for meeting in meetings:
        theirs = read_values(meeting.pointing, store, meeting.places)
        deeper = theirs[0] < values[0, meeting.pixels]
        values[:, meeting.pixels[deeper]] = theirs[:, deeper]


def _take_any(
    values: Values,
    meetings: list[_Meeting],
    store: Store,
    curves: tuple[Curve, ...],
    shared: NDArray[np.bool_],
) -> None:
    """True amplitudes by all pointings; fitted amplitudes by the deepest."""
    from sensmap.survey.either import Either  # It brings scipy.special.

    own = values[SELECTION, shared]
    _take_deepest(values, meetings, store)
    either, among_shared = Either(values[SELECTION, shared]), np.cumsum(shared) - 1
    either.add(np.arange(own.shape[1]), own)
    for meeting in meetings:
        theirs = read_values(meeting.pointing, store, meeting.places)
        either.add(among_shared[meeting.pixels], theirs[SELECTION])
    values[SELECTION, shared] = either.parameters()
    for row, curve in zip(curve_rows(values), curves, strict=True):
        if curve.kind == "C":
            values[row, shared] = either.complete_at(np.array([curve.percent / 100]))[0]


def _fit_jointly(
    values: Values, own: Pointing, meetings: list[_Meeting], kept: NDArray[np.bool_], threads: int
) -> None:
    covers, positions = [], np.flatnonzero(kept)
    for meeting in meetings:
        covers.append((meeting.pointing, np.zeros(kept.shape, bool)))
        covers[-1][1].flat[positions[meeting.pixels]] = True
    setup, numbers = own.load(), places(kept)[1:-1, 1:-1]
    for joint in joint_fields(own, setup, covers, Pointing.load):
        grid = own.grid(joint.box)
        maps = solve_limits(
            joint.field,
            detml=setup.detml,
            curves=setup.curves,
            calibration=setup.calibration,
            pixel_area=pixel_areas(grid.wcs, grid.shape),
            reported=joint.wanted,
            threads=threads,
            keep_selection=True,
        )
        solved = np.isfinite(maps.rate[MEAN.name])
        pixels = joint.box.cut(numbers)[solved]
        values[:, pixels] = pixel_values(maps, solved, joint.rate_per_amplitude)
