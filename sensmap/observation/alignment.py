"""The arrays of a fit on one grid, with nothing of other sky and nothing cropped."""

from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from sensmap.errors import SensmapError
from sensmap.io.images import SkyImage
from sensmap.observation.members import Member
from sensmap.sky.frames import pixel_to_pixel
from sensmap.sky.pixel_areas import pixel_areas
from sensmap.sky.pixels import has_data
from sensmap.sky.regrid import Grid, Regridder

_ROLES = ("background", "exposure", "mask")
_ROWS_AT_ONCE = 256


class Aligner:
    """Brings maps onto the grid of `first`. Those already there are not copied."""

    def __init__(self, first: SkyImage) -> None:
        self._first = first
        self._grid = _grid_of(first)
        self.notes: list[str] = []

    def arrays(self, member: Member) -> tuple[NDArray, NDArray | None, NDArray | None]:
        """The background, the exposure and the mask."""
        images = {role: image for role in _ROLES if (image := getattr(member, role)) is not None}
        arrays = {role: image.data for role, image in images.items()}
        elsewhere = {role: _grid_of(image) for role, image in images.items() if self._moves(image)}
        if "background" in elsewhere:
            self._refuse_cropping(member)
        for grid, group in groupby(elsewhere, lambda role: _first_match(elsewhere, role)):
            maps = {role: arrays[role] for role in group}
            arrays |= zip(maps, Regridder(grid, self._grid).move([*maps.items()]), strict=True)
        for role in _ROLES[1:]:
            if role in elsewhere:
                self._refuse_other_sky(member, role, arrays[role], arrays["background"])
        return arrays["background"], arrays.get("exposure"), arrays.get("mask")

    def is_aligned(self, image: SkyImage) -> bool:
        return self._grid.matches(_grid_of(image))

    def _moves(self, image: SkyImage) -> bool:
        ours, theirs = self._grid.wcs, image.wcs
        if ours.has_celestial != theirs.has_celestial or (
            not ours.has_celestial and list(ours.wcs.ctype) != list(theirs.wcs.ctype)
        ):
            raise SensmapError(
                f"{image.name}: its axes ({theirs.wcs.ctype[0]}) cannot be matched to those of "
                f"{self._first.name} ({ours.wcs.ctype[0]})"
            )
        if self.is_aligned(image):
            return False
        self.notes.append("maps on other grids were brought onto the first background's")
        return True

    def _refuse_other_sky(
        self, member: Member, role: str, moved: NDArray, background: NDArray
    ) -> None:
        """Either the exposure map or mask, or else the background, may be a cutout of the other."""
        image: SkyImage = getattr(member, role)
        has_background = has_data(background)
        own_area, background_area = (
            np.count_nonzero(covered) * _pixel_area(grid)
            for covered, grid in ((image.data > 0, image), (has_background, self._first))
        )
        shared_area = np.count_nonzero(has_background & (moved > 0)) * _pixel_area(self._first)
        if shared_area < 0.5 * min(own_area, background_area):
            raise SensmapError(
                f"{image.name}: this {role} is of other sky: it covers "
                f"{shared_area / background_area:.0%} of {member.background.name}"
            )

    def _refuse_cropping(self, member: Member) -> None:
        usable, own = has_data(member.background.data), _grid_of(member.background)
        for partner in (member.exposure, member.mask):
            if partner is not None and own.matches(_grid_of(partner)):
                usable &= (partner.data > 0) | (partner.data < 0)
        # The grid is convex, so it holds a row if it holds that row's two ends.
        rows = np.flatnonzero(usable.any(axis=1))
        ends = [usable.argmax(axis=1), own.shape[1] - 1 - usable[:, ::-1].argmax(axis=1)]
        x, y = pixel_to_pixel(own.wcs, self._grid.wcs, np.array(ends)[:, rows], rows[None])
        height, width = self._grid.shape
        if not np.all((x > -1) & (x < width) & (y > -1) & (y < height)):
            raise SensmapError(
                f"{member.background.name}: reaches beyond the grid of {self._first.name}, and "
                "would be cropped; for pointings that no one grid holds, use `sensmap survey`"
            )


def add_sky(background: NDArray, exposure: NDArray, rate: float, grid: Grid) -> NDArray[np.float32]:
    """A copy of a background, with `rate` counts s⁻¹ arcmin⁻² added wherever it has data."""
    areas_deg2 = pixel_areas(grid.wcs, grid.shape)
    total = background.astype(np.float32)
    for start in range(0, len(total), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        sky = rate * 3600 * areas_deg2(rows) * exposure[rows]
        np.add(total[rows], sky, out=total[rows], where=has_data(total[rows]) & has_data(sky))
    return total


def _first_match(grids: dict[str, Grid], role: str) -> Grid:
    return next(grid for grid in grids.values() if grid.matches(grids[role]))


def _grid_of(image: SkyImage) -> Grid:
    return Grid(image.wcs, image.shape)


def _pixel_area(image: SkyImage) -> float:
    return abs(float(np.linalg.det(image.wcs.pixel_scale_matrix)))
