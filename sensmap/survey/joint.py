"""Fields that hold the images of several pointings, on the grid of the first of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from astropy.wcs import WCS
from numpy.typing import NDArray

from sensmap.errors import SensmapError
from sensmap.io.pointing import move_geometry
from sensmap.io.regrid import Grid, Regridder
from sensmap.io.setup import Setup
from sensmap.maps.field import Field, Image
from sensmap.maps.limits import MAX_IMAGES
from sensmap.maps.tiles import TILE
from sensmap.survey.pointings import Pointing
from sensmap.survey.sky import Box

#: A pointing, and which pixels of the first pointing's grid it covers.
Cover = tuple[Pointing, NDArray[np.bool_]]


@dataclass(frozen=True, eq=False)
class JointField:
    """A `box` of the first pointing's grid, whose `wanted` pixels have every image they need.

    The field's rate is the sum over the `pointings`, so `rate_per_amplitude` is too.
    """

    field: Field
    box: Box
    wanted: NDArray[np.bool_]
    pointings: tuple[Pointing, ...]

    @property
    def rate_per_amplitude(self) -> float:
        return sum(pointing.rate_per_amplitude for pointing in self.pointings)


@dataclass(frozen=True, eq=False)
class _Layer:
    """A pointing's images in a box of the grid. Their geometry is the whole grid's."""

    pointing: Pointing
    box: Box
    images: tuple[Image, ...]


def joint_fields(
    first: Pointing, setup: Setup, others: Sequence[Cover], load: Callable[[Pointing], Setup]
) -> Iterator[JointField]:
    """Fields that want each pixel which some of the `others` cover, once.

    `setup` is the first pointing's. Every image of a field costs time in each of its tiles, so
    there is a field for each set of pointings that share tiles, rather than one for all.
    """
    if not others:
        return
    field = setup.observation.field
    margin, wcs = int(field.ecut) + 1, setup.observation.wcs
    layers = [_moved(first, wcs, *other, load(other[0]), margin) for other in others]
    own = _Layer(first, Box.whole(field.shape), field.images)
    shared = np.zeros(field.shape, bool)
    for _, covered in others:
        shared |= covered
    in_tiles = np.stack([_by_tile(covered) for _, covered in others], axis=-1)
    for chosen in np.unique(in_tiles[in_tiles.any(axis=-1)], axis=0):
        tiles = (in_tiles == chosen).all(axis=-1).repeat(TILE, 0).repeat(TILE, 1)
        box = Box.around(tiles, TILE * -(-margin // TILE))
        members = [own, *compress(layers, chosen)]
        pointings = tuple(member.pointing for member in members)
        check_image_count(pointings)
        wanted = box.cut(shared) & box.cut(tiles)
        yield JointField(Field(_images(members, box), field.ecut), box, wanted, pointings)


def _by_tile(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    for axis, size in enumerate(mask.shape):
        mask = np.logical_or.reduceat(mask, np.arange(0, size, TILE), axis)
    return mask


def check_image_count(pointings: Sequence[Pointing]) -> None:
    count = sum(len(pointing.images) for pointing in pointings)
    if count > MAX_IMAGES:
        raise SensmapError(
            f"{count} images overlap at pointing {pointings[0].name}, and a joint fit takes at "
            f"most {MAX_IMAGES}; use fewer bands, or another overlap rule"
        )


def _moved(
    first: Pointing,
    wcs: WCS,
    pointing: Pointing,
    covered: NDArray[np.bool_],
    setup: Setup,
    margin: int,
) -> _Layer:
    box, observation = Box.around(covered, margin), setup.observation
    regridder = Regridder(Grid(observation.wcs, pointing.shape), first.grid(box))
    images = []
    for image in observation.field.images:
        assert image.exposure is not None
        usable = image.usable()
        background = regridder.background(np.where(usable, image.background, 0))
        exposure = regridder.exposure(np.where(usable, image.exposure, 0))
        geometry = move_geometry(image.geometry, observation.wcs, wcs)
        images.append(Image(background, image.psf, geometry, exposure, None, image.share))
    return _Layer(pointing, box, tuple(images))


def _images(members: Sequence[_Layer], box: Box) -> tuple[Image, ...]:
    total = sum(member.pointing.rate_per_amplitude for member in members)
    images = []
    for member in members:
        for image in member.images:
            x, y = image.geometry.axis
            background, exposure, mask = (
                None if array is None else box.cut(array, member.box)
                for array in (image.background, image.exposure, image.mask)
            )
            assert background is not None
            geometry = replace(image.geometry, axis=(x - box.left, y - box.bottom))
            share = image.share * member.pointing.rate_per_amplitude / total
            images.append(Image(background, image.psf, geometry, exposure, mask, share))
    return tuple(images)
