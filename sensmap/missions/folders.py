"""Folders of a mission's pipeline products, read from their file names alone."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from sensmap.errors import SensmapError
from sensmap.missions.facts import BACKGROUND, COUNTS, EXPOSURE, MASK, MERGED_EXPOSURE, Product
from sensmap.missions.registry import (
    all_missions,
    camera_names,
    mission_of,
    parse_product,
    recognise_camera,
)


@dataclass(frozen=True)
class PipelineImage:
    """A background map with the exposure map, the mask and the counts image that go with it."""

    obs_id: str
    camera: str
    band: int
    background: Path
    exposure: Path | None
    mask: Path | None
    counts: Path | None


def is_pipeline_folder(folder: str | os.PathLike) -> bool:
    """Whether a folder, or a subfolder such as ``pps``, holds a pipeline background map."""
    return any(product.kind == BACKGROUND for product in _products(Path(folder)))


def scan_folder(
    folder: str | os.PathLike, select: str | Sequence[str] | None = None
) -> list[PipelineImage]:
    """As `scan_observations`, for the images of one fit."""
    images = scan_observations(folder, select)
    names = {image.obs_id for image in images}
    if len(names) > 1 and mission_of(images[0].camera).has_tiles:
        raise SensmapError(
            f"{folder}: holds {len(names)} tiles, and a map is of one; give one tile's folder or "
            "files, or use `sensmap survey`"
        )
    return images


def scan_observations(
    folder: str | os.PathLike, select: str | Sequence[str] | None = None
) -> list[PipelineImage]:
    """Pair the maps in a pipeline folder, in the order of observation, camera and band.

    Parameters
    ----------
    folder
        Holds the products, itself or in the mission's subfolders. No file is opened.
    select
        Cameras and bands, such as ``pn:4``, ``MOS1,MOS2:1-3``, ``pn`` or ``4``, or a list of
        such. The default is all cameras, in the bands that the mission's catalogue fits.
    """
    products = _products(Path(folder))
    backgrounds = [product for product in products if product.kind == BACKGROUND]
    if not backgrounds:
        raise SensmapError(
            f"{folder}: this folder holds no pipeline background map (BKGMAP or BackgrImage); "
            "for a folder of pipeline folders, use `sensmap survey`"
        )
    chosen = _choose(backgrounds, select, str(folder))
    merged = {(p.obs_id, p.camera, p.band) for p in chosen if p.merged}
    images = [
        _pair(background, products)
        for background in chosen
        # A merged map already holds the photons of the single exposures.
        if background.merged
        or (background.obs_id, background.camera, background.band) not in merged
    ]
    lacking = [image for image in images if image.exposure is None]
    if lacking and len(lacking) < len(images):
        raise SensmapError(
            f"{lacking[0].background}: the folder has no exposure map for it; "
            "add one, or leave it out with --select"
        )
    return images


def parse_selection(select: str | Sequence[str]) -> list[tuple[list[str], list[int]]]:
    """Groups of cameras with their bands. An empty list leaves the choice to the default."""
    groups: list[tuple[list[str], list[int]]] = []
    for item in select if isinstance(select, list | tuple) else [select]:
        groups.append(([], []))
        for word in re.findall(r"[^\s,:;]+", str(item)) or [""]:
            camera = recognise_camera(word)
            span = re.fullmatch(r"([1-9])(?:-([1-9]))?", word)
            if camera:
                if groups[-1][1]:
                    groups.append(([], []))
                groups[-1][0].append(camera)
            elif span and span[1] <= (span[2] or span[1]):
                groups[-1][1].extend(range(int(span[1]), int(span[2] or span[1]) + 1))
            else:
                raise SensmapError(
                    f"select {str(item)!r}: {word!r} is neither a camera ({camera_names()}) nor "
                    "a band from 1 to 9; write, for example, pn:4 or MOS1,MOS2:1-3"
                )
    return groups


def is_product_subfolder(path: Path) -> bool:
    """Whether this is the name of a subfolder in which a pipeline folder keeps its products."""
    patterns = (pattern for mission in all_missions() for pattern in mission.subfolders)
    return any(re.fullmatch(pattern, path.name, re.IGNORECASE) for pattern in patterns)


def _products(folder: Path) -> list[Product]:
    try:
        paths = sorted(folder.iterdir()) if folder.is_dir() else []
        for place in [path for path in paths if is_product_subfolder(path) and path.is_dir()]:
            paths += sorted(place.iterdir())
    except OSError as error:
        raise SensmapError(f"{folder}: cannot be listed: {error.strerror}") from None
    # A product may be there both packed and unpacked.
    unique: dict[tuple, Product] = {}
    cameras = [camera.name for mission in all_missions() for camera in mission.cameras]
    for p in filter(None, map(parse_product, paths)):
        unique.setdefault((p.obs_id, cameras.index(p.camera), p.band, p.exposure_id, p.kind), p)
    return [unique[key] for key in sorted(unique)]


def _choose(
    backgrounds: list[Product], select: str | Sequence[str] | None, folder: str
) -> list[Product]:
    present = dict.fromkeys((product.camera, product.band) for product in backgrounds)
    mission = mission_of(backgrounds[0].camera)
    if any(mission_of(camera) is not mission for camera, _ in present):
        raise SensmapError(f"{folder}: holds the products of two missions; give each a folder")
    every_camera = dict.fromkeys(camera for camera, _ in present)
    usual_bands = mission.folder_bands({band for _, band in present})
    wanted: set[tuple[str, int]] = set()
    for cameras, bands in parse_selection(select) if select else [([], [])]:
        # Each camera and band that was named must be there; what was left open may be missing.
        for some_cameras, some_bands in product(
            _each(cameras, every_camera), _each(bands, usual_bands)
        ):
            found = present.keys() & product(some_cameras, some_bands)
            if not found:
                raise SensmapError(
                    f"{folder}: no background map for {','.join(some_cameras)}:"
                    f"{','.join(map(str, some_bands))}; --select can take "
                    + " ".join(f"{camera}:{band}" for camera, band in present)
                )
            wanted |= found
    return [product for product in backgrounds if (product.camera, product.band) in wanted]


def _each(named: list, default: Iterable) -> list[list]:
    return [[item] for item in named] or [list(default)]


def _pair(background: Product, products: list[Product]) -> PipelineImage:
    own = [p for p in products if (p.obs_id, p.camera) == (background.obs_id, background.camera)]
    if mission_of(background.camera).has_tiles:  # Each pass over the sky has its own maps.
        own = [p for p in own if p.exposure_id == background.exposure_id]
    masks = [p for p in own if p.kind == MASK]
    masks.sort(key=lambda p: (p.exposure_id != background.exposure_id, p.band != background.band))
    in_band = [p for p in own if p.band == background.band]
    return PipelineImage(
        background.obs_id,
        background.camera,
        background.band,
        background.path,
        _exposure(background, in_band),
        masks[0].path if masks else None,
        _counts(background, in_band),
    )


def _counts(background: Product, candidates: list[Product]) -> Path | None:
    """The image of just the exposures that the background covers."""
    images = [p for p in candidates if p.kind == COUNTS]
    same = [p for p in images if p.exposure_id == background.exposure_id]
    exposures = {p.exposure_id for p in candidates if not p.merged}
    choices = same or (images if background.merged and len(exposures) == 1 else [])
    return choices[0].path if choices else None


def _exposure(background: Product, candidates: list[Product]) -> Path | None:
    merged = [p for p in candidates if p.kind == MERGED_EXPOSURE]
    single = [p for p in candidates if p.kind == EXPOSURE]
    same = [p for p in merged + single if p.exposure_id == background.exposure_id]
    if not background.merged:
        choices = same or merged
    else:
        choices = merged or same or single
        if len(choices) > 1 and choices is single:
            raise SensmapError(
                f"{background.path}: covers {len(single)} exposures, but the folder has no merged "
                "exposure map; add their exposure maps up and give the sum with --exposure"
            )
    return choices[0].path if choices else None
