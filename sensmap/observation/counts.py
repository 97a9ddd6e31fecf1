"""Counts images: reading them, checking them, and bringing their photons onto a field's grid."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from sensmap.errors import SensmapError
from sensmap.io.images import SkyImage, read_image
from sensmap.maps.field import Image
from sensmap.observation.headers import read_facts
from sensmap.observation.loading import load_observation
from sensmap.observation.records import ImageInputs, Observation
from sensmap.observation.requests import as_list, expand_folders, folder_counts
from sensmap.sky.frames import pixel_to_pixel
from sensmap.sky.regrid import Grid

# Any value that passes for a background, and is no whole number.
_STAND_IN = np.float32(1e-3)
_PATCH = 16
# An image is of other sky if patches that should hold this many counts are empty, this often.
_SURE_COUNTS, _MOST_EMPTY = 10, 0.1
# Sources only add to a background, so far fewer counts than it predicts are not its own.
_LEAST_OF_BACKGROUND = 0.5


class Counted(NamedTuple):
    """Counts on an observation's grid. Its backgrounds only say which pixels are usable."""

    observation: Observation
    counts: list[NDArray]
    headers: list[fits.Header]


def load_counted(
    counts: Any, *, exposure: Any = None, mask: Any = None, select: Any = None, **options: Any
) -> Counted:
    """`load_observation` for counts images, or pipeline folders, in place of backgrounds."""
    if not as_list(counts):
        raise SensmapError("no counts image was given")
    sources, exposures, masks = expand_folders(counts, exposure, mask, select)
    if in_folders := folder_counts(counts, select):
        if None in in_folders:
            raise SensmapError(f"{sources[in_folders.index(None)]}: has no counts image beside it")
        sources = in_folders
    if len(exposures) != len(sources):
        raise SensmapError(
            f"the counts images number {len(sources)} and the exposure maps {len(exposures)}; "
            "repeat --exposure for each"
        )
    images = _read(sources)
    observation = load_observation(
        [_stand_in(image) for image in images], exposure=exposures, mask=masks, **options
    )
    pairs = zip(images, observation.field.images, strict=True)
    placed = [_placed(counted, image, observation) for counted, image in pairs]
    return Counted(observation, placed, [image.header for image in images])


def load_counts(counts: Any, observation: Observation) -> list[NDArray]:
    """The counts that go with each of an observation's backgrounds, on its grid."""
    sources, field = as_list(counts), observation.field
    if len(sources) != len(field.images) or any(source is None for source in sources):
        raise SensmapError(
            f"the backgrounds number {len(field.images)} and the counts images "
            f"{sum(source is not None for source in sources)}; give one --counts for each"
        )
    placed = []
    for counted, image, inputs in zip(
        _read(sources), field.images, observation.inputs, strict=True
    ):
        _check_facts(counted, inputs)
        placed.append(_placed(counted, image, observation))
        usable = image.usable()
        seen = float(placed[-1].sum(where=usable, dtype=float))
        expected = image.background.sum(where=usable, dtype=float) / observation.exposure_scale
        if seen + 5 * np.sqrt(expected) < _LEAST_OF_BACKGROUND * expected:
            raise SensmapError(
                f"{counted.name}: holds {seen:.0f} counts where {inputs.background.name} alone "
                f"predicts {expected:.0f}; they are not of one exposure and band"
            )
    return placed


def _read(sources: list) -> list[SkyImage]:
    images: list[SkyImage] = []
    for number, source in enumerate(sources, start=1):
        role = "counts image" + f" {number}" * (len(sources) > 1)
        image = read_image(source, role=role, like=images[0] if images else None)
        data = image.data
        if data.dtype.kind == "f":
            # Tools write NaN beyond the field of view.
            image = replace(image, data=(data := np.where(np.isnan(data), 0, data)))
            if not np.isfinite(data).all() or (data != np.rint(data)).any():
                raise SensmapError(
                    f"{image.name}: is not whole numbers, so it is no counts image; give one that "
                    "is not smoothed, resampled, corrected for exposure or background-subtracted"
                )
        if data.min() < 0:
            raise SensmapError(f"{image.name}: has negative pixels, so it is no counts image")
        if not data.any():
            raise SensmapError(f"{image.name}: is empty: every pixel has zero counts")
        images.append(image)
    return images


def _stand_in(counted: SkyImage) -> SkyImage:
    header = counted.header.copy()
    for key in ("COMMENT", "BUNIT"):  # They would be read as saying what kind of background it is.
        header.remove(key, ignore_missing=True, remove_all=True)
    return replace(counted, data=np.broadcast_to(_STAND_IN, counted.shape), header=header)


def _check_facts(counted: SkyImage, inputs: ImageInputs) -> None:
    facts = read_facts(counted)
    for fact in ("camera", "band"):
        own, wanted = getattr(facts, fact), getattr(inputs, fact)
        if own and wanted and own != wanted and inputs.origins[fact] != "given":
            raise SensmapError(
                f"{counted.name}: its {fact} is {own}, but that of {inputs.background.name} is "
                f"{wanted}; give the counts images in the order of the backgrounds"
            )


def _placed(counted: SkyImage, image: Image, observation: Observation) -> NDArray:
    grid, counts = Grid(observation.wcs, observation.field.shape), counted.data
    if not grid.matches(Grid(counted.wcs, counted.shape)):
        if grid.wcs.has_celestial != counted.wcs.has_celestial:
            raise SensmapError(f"{counted.name}: its axes cannot be matched to those of the field")
        counts = _rebinned(counted, grid)
    usable = image.usable()
    if counts.max() == 1 and counts.sum(where=usable) > usable.sum() / 2:
        raise SensmapError(f"{counted.name}: is mostly ones, so it is a mask and no counts image")
    if usable.any() and _is_of_other_sky(np.where(usable, counts, 0), usable):
        raise SensmapError(
            f"{counted.name}: is of other sky: part of the exposed field has none of its counts"
        )
    return counts


def _rebinned(counted: SkyImage, grid: Grid) -> NDArray[np.int64]:
    """Each photon moves from a random place in its pixel, so that the counts stay Poisson."""
    y, x = np.nonzero(counted.data)
    photons = np.repeat([x, y], counted.data[y, x].astype(np.int64), axis=1)
    places = photons + np.random.default_rng(0).uniform(-0.5, 0.5, photons.shape)
    x, y = np.rint(np.nan_to_num(pixel_to_pixel(counted.wcs, grid.wcs, *places), nan=-1))
    height, width = grid.shape
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    pixels = (y * width + x)[inside].astype(np.int64)
    return np.bincount(pixels, minlength=height * width).reshape(grid.shape)


def _is_of_other_sky(counts: NDArray, usable: NDArray[np.bool_]) -> bool:
    if not counts.any():
        return True
    # Patches grow until a photon-starved image has enough occupied pixels in each.
    occupied = np.count_nonzero(counts) / np.count_nonzero(usable)
    side = max(_PATCH, int(np.sqrt(4 * _SURE_COUNTS / occupied)))
    rows, columns = (np.arange(0, length, side) for length in counts.shape)
    hit, area = (
        np.add.reduceat(np.add.reduceat(plane, columns, 1, dtype=np.int32), rows, 0)
        for plane in (counts > 0, usable)
    )
    sure = area * occupied > _SURE_COUNTS
    return bool(area[sure & (hit == 0)].sum() > _MOST_EMPTY * area.sum())
