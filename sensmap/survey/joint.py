"""Fields that hold the images of several pointings, on the grid of the first of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from astropy.wcs import WCS
from numpy.typing import NDArray

from sensmap.errors import SensmapError
from sensmap.maps.field import Field, Image, Neighbours
from sensmap.maps.kernel.tiles import TILE
from sensmap.maps.limits import MAX_IMAGES
from sensmap.observation.map_options import Setup
from sensmap.observation.pointing import move_geometry
from sensmap.sky.pixels import Box
from sensmap.sky.regrid import Grid, Regridder
from sensmap.survey.pointings import Pointing

#: A pointing, and which of some listed pixels of the first pointing it covers.
Cover = tuple[Pointing, NDArray[np.integer]]


@dataclass(frozen=True, eq=False)
class JointField:
    """A `box` of the first pointing's grid, with every image that some listed pixels need.

    `places` are those pixels' places in the list, and `pixels` their (x, y) in the field. The
    field's rate is the sum over the `pointings`, so `rate_per_amplitude` is too.
    """

    field: Field
    box: Box
    places: NDArray[np.int64]
    pixels: NDArray[np.int64]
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
    #: The backgrounds with the light of the pointing's own sources, if it has any.
    lit: tuple[NDArray, ...] = ()


def joint_fields(
    first: Pointing,
    setup: Setup,
    pixels: NDArray[np.int64],
    others: Sequence[Cover],
    load: Callable[[Pointing], Setup],
) -> Iterator[JointField]:
    """Fields that share out the first pointing's `pixels`, which are (x, y) of shape (n, 2).

    Every image of a field costs time in each of its tiles, so there is a field for each set of
    pointings that meet in a tile, rather than one for all.
    """
    field, whole = setup.observation.field, Box.whole(first.shape)
    margin, wcs = setup.method.reach(field), setup.observation.wcs
    layers = [
        _moved(first, wcs, other, load(other), Box.of_pixels(pixels[places]).grown(margin))
        for other, places in others
    ]
    lit = field.neighbours.backgrounds if field.neighbours else ()
    tiles, tile = np.unique(pixels // TILE @ (1, first.shape[1]), return_inverse=True)
    present, alone = np.zeros((len(tiles), len(others)), bool), np.ones(len(pixels), bool)
    for number, (_, places) in enumerate(others):
        present[tile[places], number], alone[places] = True, False
    if alone.any():
        yield JointField(field, whole, np.flatnonzero(alone), pixels[alone], (first,))
    for chosen in np.unique(present[present.any(axis=1)], axis=0) if others else ():
        places = np.flatnonzero((present == chosen).all(axis=1)[tile] & ~alone)
        members = [_Layer(first, whole, field.images, lit), *compress(layers, chosen)]
        pointings = tuple(member.pointing for member in members)
        check_image_count(pointings)
        box = Box.of_pixels(pixels[places]).grown(margin)
        box = box._replace(bottom=box.bottom // TILE * TILE, left=box.left // TILE * TILE)
        joint = Field(_images(members, box), field.ecut)
        if field.neighbours:
            joint = replace(joint, neighbours=_neighbours(members, box, field.neighbours))
        yield JointField(joint, box, places, pixels[places] - (box.left, box.bottom), pointings)


def check_image_count(pointings: Sequence[Pointing]) -> None:
    count = sum(len(pointing.images) for pointing in pointings)
    if count > MAX_IMAGES:
        raise SensmapError(
            f"{count} images overlap at pointing {pointings[0].name}, and a joint fit takes at "
            f"most {MAX_IMAGES}; use fewer bands, or another overlap rule"
        )


def _moved(first: Pointing, wcs: WCS, pointing: Pointing, setup: Setup, box: Box) -> _Layer:
    observation = setup.observation
    regridder = Regridder(Grid(observation.wcs, pointing.shape), first.grid(box))
    maps = [
        (role, np.where(usable, getattr(image, role), 0))
        for image in observation.field.images
        for usable in [image.usable()]
        for role in ("background", "exposure")
    ]
    moved, images = iter(regridder.move(maps)), []
    for image, background, exposure in zip(observation.field.images, moved, moved, strict=True):
        geometry = move_geometry(image.geometry, observation.wcs, wcs)
        images.append(Image(background, image.psf, geometry, exposure, None, image.share))
    neighbours = observation.field.neighbours
    lit = [("background", each) for each in neighbours.backgrounds] if neighbours else []
    return _Layer(pointing, box, tuple(images), tuple(regridder.move(lit) if lit else ()))


def _neighbours(members: Sequence[_Layer], box: Box, first: Neighbours) -> Neighbours:
    """Each image keeps its own sources' light. Blends are with those of the first pointing."""
    backgrounds = tuple(box.cut(each, member.box) for member in members for each in member.lit)
    rates = [member.pointing.rate_per_amplitude for member in members]
    return Neighbours(backgrounds, box.cut(first.rivals) * np.float32(sum(rates) / rates[0]))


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
