"""Tiles of an all-sky survey: cut-outs of one set of photons, which overlap at their edges.

Overlapping tiles add no depth to one another. So each keeps the sky that lies nearer its own
centre, where no fit is cut short by its edge.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sensmap.coverage.footprint import mask_from_text, pack_mask
from sensmap.sky.caps import Cap, find_neighbours
from sensmap.sky.frames import pixel_to_pixel
from sensmap.sky.overlay import Overlay
from sensmap.sky.pixel_areas import pixel_areas
from sensmap.sky.pixels import Box
from sensmap.survey.pointings import Fault, Pointing
from sensmap.survey.workers import Workers

# Two tiles both keep this many pixels beyond their border, so that no sliver falls between them.
_SEAM = 3


def share_photons(first: Pointing, second: Pointing) -> bool:
    """Whether they are two tiles. One tile twice is two passes over the sky."""
    return bool(first.tile and second.tile and first.tile != second.tile)


def divide_sky(checked: Sequence[Pointing | Fault], workers: Workers) -> list[Pointing | Fault]:
    """The same list, with each tile cut down to its own sky."""
    tiles = [each for each in checked if isinstance(each, Pointing) and each.tile]
    if len(tiles) < 2:
        return list(checked)
    jobs = [
        (own, [tiles[other] for other in others if share_photons(own, tiles[other])])
        for own, others in zip(tiles, find_neighbours([each.cap for each in tiles]), strict=True)
    ]
    cut = {tile.name: tile for tile in workers.run(_own_sky, jobs, "divided")}
    return [cut.get(each.name, each) for each in checked]


def _own_sky(job: tuple[Pointing, Sequence[Pointing]], threads: int) -> Pointing:
    """Leave to each neighbour what it covers and lies nearer to."""
    own, neighbours = job
    grid, usable = own.grid(), mask_from_text(own.packed_usable, own.shape)
    centre = _centre(own)
    for other in neighbours:
        toward = np.array(pixel_to_pixel(other.grid().wcs, grid.wcs, *_centre(other))) - centre
        distance = np.linalg.norm(toward)
        y, x = (
            np.arange(size, dtype="f4") - at
            for size, at in zip(own.shape, centre[::-1], strict=True)
        )
        beyond = x * toward[0] > (distance * (distance / 2 + _SEAM) - y * toward[1])[:, None]
        beyond &= usable
        if beyond.any():
            box = Box.around(beyond)
            theirs = np.pad(mask_from_text(other.packed_usable, other.shape), 1)
            covered = Overlay.between(grid, box, other.grid()).look_up(theirs)
            usable[box.window()] &= ~(beyond[box.window()] & covered)
    own = replace(own, packed_usable=pack_mask(usable))
    covered, reported = own.covered(), own.reported()
    return replace(
        own,
        cap=Cap.of_pixels(grid, covered) if covered.any() else own.cap,
        area=float(pixel_areas(grid.wcs, grid.shape)(slice(None)).sum(where=reported)),
        is_in_regions=bool(covered.any()),
    )


def _centre(tile: Pointing) -> np.ndarray:
    return (np.array(tile.shape[::-1]) - 1) / 2
