"""A pointing's patch: the sky that it covers and no earlier one does, with all that overlap there.

The patches divide the survey among them, so their areas add up to the union under every rule.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sensmap.coverage.noise import noise_trials
from sensmap.maps.curves import Curve
from sensmap.observation.map_options import Setup
from sensmap.sky.overlay import Overlay, dilated, places
from sensmap.sky.pixel_areas import pixel_areas
from sensmap.sky.pixels import Box
from sensmap.sky.regrid import Grid
from sensmap.survey.crowding import (
    crowding_arrays,
    load_with_neighbours,
    pointing_crowding,
    stored_crowding,
)
from sensmap.survey.depths import (
    FLAGS,
    OTHER_CURVES,
    SELECTION,
    Values,
    crowd,
    curve_rows,
    depth_summary,
    is_uncalibrated,
    listed,
    pixel_values,
    read_values,
)
from sensmap.survey.joint import joint_fields
from sensmap.survey.pointings import Pointing, digest, solve
from sensmap.survey.store import Store
from sensmap.survey.tiles import share_photons
from sensmap.survey.totals import measure_factors, patch_totals

DEEPEST, ANY, JOINT = OVERLAPS = ("deepest", "any", "joint")

_ROWS_AT_ONCE = 256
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

    @property
    def is_plain_tile(self) -> bool:
        """Whether it meets only tiles that share its photons, so that no rule has work to do."""
        others = (*self.earlier, *self.later)
        return bool(self.own.tile) and all(share_photons(self.own, other) for other in others)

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
    covered = own.covered()
    share, touched = _uncounted_share(patch, grid, covered)
    if patch.is_plain_tile:
        arrays = _solve_tile(own, grid, share * own.reported(), threads)
        store.save(patch.key, arrays | {"touched": np.array(touched, bool)})
        return
    # One more pixel along the seams lets a mosaic on another grid close them.
    kept = own.reported() & dilated(share > 0)
    area = pixel_areas(grid.wcs, grid.shape)(slice(None))[kept] * share[kept]
    # Meetings are found anew for each use, since those of a deep stack would fill the memory.
    meetings, gains = partial(_meetings, patch, grid, kept), {}
    if patch.overlap == JOINT:
        setup = load_with_neighbours(own)
        crowding = pointing_crowding(own, setup)
        trials = noise_trials(setup.observation.field, setup.method)
        values, depth = _fit_jointly(own, setup, meetings(), kept, threads)
        crowd(values, crowding, patch.curves)
    else:
        with store.open(own.key) as solved:
            crowding, trials = stored_crowding(solved), float(solved["trials"])
        alone = read_values(own, store, np.flatnonzero(kept[covered]))
        values, depth = _take_deepest(alone, meetings(), store)
        if patch.overlap == ANY and np.any(depth > 1):
            shared = np.flatnonzero(depth > 1)
            others = ((m.pixels, read_values(m.pointing, store, m.places)) for m in meetings())
            layers = chain([(shared, alone[:, shared])], others)
            gains = _take_any(values, shared, layers, patch.curves, area)
            # A neighbour hides a source from every pointing at once, so it counts only once.
            values[:, shared] = crowd(values[:, shared], crowding, patch.curves)

    arrays = {
        "kept": np.packbits(kept),
        "limits": values[curve_rows(values)],
        "flags": values[FLAGS].astype(np.uint8),
        "depth": depth,
        "trials": trials,
        "touched": np.array(touched, bool),
        "uncalibrated_area": area[is_uncalibrated(values[FLAGS])].sum(),
        "overlap_area": area[depth > 1].sum(),
    }
    store.save(patch.key, arrays | patch_totals(values, area) | gains | crowding_arrays(crowding))


def _solve_tile(
    own: Pointing, grid: Grid, share: NDArray[np.floating], threads: int
) -> dict[str, Any]:
    """A patch's arrays, solved a band of rows at a time. A whole tile's values would take 1 GB."""
    setup, areas, kept = load_with_neighbours(own), pixel_areas(grid.wcs, grid.shape), share > 0
    crowding = pointing_crowding(own, setup)
    parts, uncalibrated = [], 0.0
    for top in range(0, len(kept), _ROWS_AT_ONCE):
        rows = slice(top, top + _ROWS_AT_ONCE)
        limits = solve(setup, listed(kept[rows]) + (0, top), threads)  # noqa: RUF005
        values = crowd(pixel_values(limits, own.rate_per_amplitude), crowding, setup.curves)
        area = (areas(rows) * share[rows])[kept[rows]]
        uncalibrated += area[is_uncalibrated(values[FLAGS])].sum()
        part = {"limits": values[curve_rows(values)], "flags": values[FLAGS].astype(np.uint8)}
        parts.append(part | patch_totals(values, area))
    # Kinds of pixel and bins may repeat, since the totals merge them.
    arrays = {name: np.concatenate([part[name] for part in parts], axis=-1) for name in parts[0]}
    return arrays | {
        "kept": np.packbits(kept),
        "depth": np.ones(len(arrays["flags"]), np.uint8),
        "uncalibrated_area": uncalibrated,
        "overlap_area": 0.0,
        "trials": noise_trials(setup.observation.field, setup.method),
        **crowding_arrays(crowding),
        "summary": depth_summary(arrays["limits"][0], arrays["flags"]),
    }


def _overlay(grid: Grid, mask: NDArray[np.bool_], other: Pointing) -> Overlay | None:
    """Where the pixels of a mask fall on another pointing, if any can."""
    if not mask.any():
        return None
    box = other.cap.box_on(grid).within(Box.around(mask))
    return None if box.is_empty else Overlay.between(grid, box, other.grid())


def _uncounted_share(
    patch: Patch, grid: Grid, covered: NDArray[np.bool_]
) -> tuple[NDArray[np.floating], list[bool]]:
    """The share of each pixel that no earlier pointing covers, and which of them took any."""
    free = covered * np.uint8(0xFF)
    touched = []
    for other in patch.earlier:
        is_touched = False
        if overlay := _overlay(grid, free > 0, other):
            theirs = np.pad(other.covered(), 1)
            if share_photons(patch.own, other):  # They meet only along a seam.
                overlay = _around_seam(overlay, grid, free, theirs, other)
            window = overlay.box.window()
            taken = np.zeros(overlay.box.shape, np.uint8)
            for bit, offset in enumerate(_SAMPLES):
                taken |= overlay.look_up(theirs, offset).view(np.uint8) << bit
            is_touched = bool(np.any(free[window] & taken))
            free[window] &= ~taken
        touched.append(is_touched)
    return np.bitwise_count(free) / np.float32(len(_SAMPLES)), touched


def _around_seam(
    overlay: Overlay, grid: Grid, free: NDArray, theirs: NDArray[np.bool_], other: Pointing
) -> Overlay:
    """The overlay, cut down to where the other pointing has pixels."""
    met = np.zeros(grid.shape, bool)
    met[overlay.box.window()] = overlay.look_up(theirs) & (free[overlay.box.window()] > 0)
    if not met.any():
        return Overlay.between(grid, Box(0, 1, 0, 1), other.grid())
    return Overlay.between(grid, Box.around(met).grown(2).within(overlay.box), other.grid())


def _meetings(patch: Patch, grid: Grid, kept: NDArray[np.bool_]) -> Iterator[_Meeting]:
    numbers = places(kept)[1:-1, 1:-1]
    for other in patch.later:
        if not share_photons(patch.own, other) and (overlay := _overlay(grid, kept, other)):
            theirs = overlay.look_up(places(other.covered()))
            ours = numbers[overlay.box.window()]
            both = (ours >= 0) & (theirs >= 0)
            if both.any():
                yield _Meeting(other, ours[both], theirs[both])


def _take_deepest(
    alone: Values, meetings: Iterable[_Meeting], store: Store
) -> tuple[Values, NDArray[np.uint16]]:
    """Each pixel's values in the pointing with the lowest limit, and its number of pointings."""
    values, depth = alone.copy(), np.ones(alone.shape[1], np.uint16)
    for meeting in meetings:
        theirs = read_values(meeting.pointing, store, meeting.places)
        deeper = theirs[0] < values[0, meeting.pixels]
        values[:, meeting.pixels[deeper]] = theirs[:, deeper]
        depth[meeting.pixels] += 1
    return values, depth


def _take_any(
    values: Values,
    shared: NDArray[np.int64],
    layers: Iterable[tuple[Any, Values]],
    curves: tuple[Curve, ...],
    area: NDArray[np.float64],
) -> dict[str, NDArray]:
    """Replace the deepest pointing's C curves at the `shared` pixels, and return the gains.

    A layer is the pixels that one pointing covers, and its values there.
    """
    from sensmap.survey.any_pointing import AreaGain, CompletenessInAny  # They bring scipy.special.

    deepest = values[SELECTION, shared]
    gains = {
        f"{measure}_gain": AreaGain(shared, deepest, factor[shared], area[shared])
        for measure, factor in measure_factors(values).items()
    }
    wanted = {row: c for row, c in zip(curve_rows(values), curves, strict=True) if c.kind == "C"}
    ladders = [CompletenessInAny(shared, deepest)] if wanted else []
    for pixels, theirs in layers:
        for either in (*gains.values(), *ladders):
            either.add(pixels, theirs[SELECTION])
    for row, curve in wanted.items():
        values[row, shared] = ladders[0].complete_at(curve.percent / 100)
    return {name: gain.curve() for name, gain in gains.items()}


def _fit_jointly(
    own: Pointing, setup: Setup, meetings: Iterable[_Meeting], kept: NDArray[np.bool_], threads: int
) -> tuple[Values, NDArray[np.uint16]]:
    """Each pixel's values in one fit to all its pointings, and their number."""
    pixels = listed(kept)
    covers = [(meeting.pointing, meeting.pixels) for meeting in meetings]
    depth = np.ones(len(pixels), np.uint16)
    for _, covered in covers:
        depth[covered] += 1
    values = np.empty((OTHER_CURVES + len(setup.curves) - 1, len(pixels)), np.float32)
    for joint in joint_fields(own, setup, pixels, covers, load_with_neighbours):
        limits = solve(setup, joint.pixels, threads, joint.field)
        values[:, joint.places] = pixel_values(limits, joint.rate_per_amplitude)
    return values, depth
