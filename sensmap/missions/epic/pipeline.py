"""Folders of XMM-Newton pipeline products, read from their file names alone."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from sensmap.errors import SensmapError
from sensmap.missions.epic.cameras import EPIC, parse_camera, recognise_camera

DEFAULT_BANDS = (1, 2, 3, 4, 5)

_NAME = re.compile(
    r"P(\d{10})(PN|M1|M2)([SUX]\d{3})(BKGMAP|MEXPMP|EXPMAP|DETMSK|IMAGE_)([0-9])000"
    r"\.(FTZ|FITS?)(\.GZ)?"
)
_MERGED = "X000"


@dataclass(frozen=True)
class Product:
    """What a pipeline file's name says of it."""

    path: Path
    obs_id: str
    camera: str
    exposure_id: str
    kind: str
    band: int


@dataclass(frozen=True)
class PipelineImage:
    """A background map with the exposure map and the mask that go with it."""

    obs_id: str
    camera: str
    band: int
    background: Path
    exposure: Path | None
    mask: Path | None


def parse_product(path: Path) -> Product | None:
    """The parts of a name such as ``P0098010101M2X000BKGMAP3000.FTZ``, or None for any other."""
    match = _NAME.fullmatch(path.name.upper())
    if match is None:
        return None
    obs_id, camera, exposure_id, kind, band = match.groups()[:5]
    return Product(path, obs_id, parse_camera(camera), exposure_id, kind, int(band))


def is_pipeline_folder(folder: str | os.PathLike) -> bool:
    """Whether a folder, or its subfolder ``pps``, holds a pipeline background map."""
    return any(product.kind == "BKGMAP" for product in _products(Path(folder)))


def scan_folder(
    folder: str | os.PathLike, select: str | Sequence[str] | None = None
) -> list[PipelineImage]:
    """Pair the maps in a pipeline folder, in the order of observation, camera and band.

    Parameters
    ----------
    folder
        Holds the products, itself or in a subfolder ``pps``. No file is opened.
    select
        Cameras and bands, such as ``pn:4``, ``MOS1,MOS2:1-3``, ``pn`` or ``4``, or a list of
        such. The default is all cameras in bands 1–5.
    """
    products = _products(Path(folder))
    backgrounds = [product for product in products if product.kind == "BKGMAP"]
    if not backgrounds:
        raise SensmapError(
            f"{folder}: this folder holds no pipeline background map (P*BKGMAP*.FTZ); "
            "for a folder of pipeline folders, use `sensmap survey`"
        )
    chosen = _choose(backgrounds, select, str(folder))
    merged = {(p.obs_id, p.camera, p.band) for p in chosen if p.exposure_id == _MERGED}
    images = [
        _pair(background, products)
        for background in chosen
        # A merged map already holds the photons of the single exposures.
        if background.exposure_id == _MERGED
        or (background.obs_id, background.camera, background.band) not in merged
    ]
    lacking = [image for image in images if image.exposure is None]
    if lacking and len(lacking) < len(images):
        raise SensmapError(
            f"{lacking[0].background}: the folder has no exposure map (MEXPMP or EXPMAP) for it; "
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
            if camera in EPIC:
                if groups[-1][1]:
                    groups.append(([], []))
                groups[-1][0].append(camera)
            elif span and span[1] <= (span[2] or span[1]):
                groups[-1][1].extend(range(int(span[1]), int(span[2] or span[1]) + 1))
            else:
                raise SensmapError(
                    f"select {str(item)!r}: {word!r} is neither a camera (pn, MOS1, MOS2) nor a "
                    "band from 1 to 9; write, for example, pn:4 or MOS1,MOS2:1-3"
                )
    return groups


def _products(folder: Path) -> list[Product]:
    places = [place for place in (folder, folder / "pps", folder / "PPS") if place.is_dir()]
    try:
        paths = [path for place in places for path in sorted(place.iterdir())]
    except OSError as error:
        raise SensmapError(f"{folder}: cannot be listed: {error.strerror}") from None
    # A product may be there both packed and unpacked.
    unique: dict[tuple, Product] = {}
    for p in filter(None, map(parse_product, paths)):
        unique.setdefault((p.obs_id, list(EPIC).index(p.camera), p.band, p.exposure_id, p.kind), p)
    return [unique[key] for key in sorted(unique)]


def _choose(
    backgrounds: list[Product], select: str | Sequence[str] | None, folder: str
) -> list[Product]:
    present = dict.fromkeys((product.camera, product.band) for product in backgrounds)
    wanted: set[tuple[str, int]] = set()
    for cameras, bands in parse_selection(select) if select else [([], [])]:
        # Each camera and band that was named must be there; what was left open may be missing.
        for some_cameras, some_bands in product(_each(cameras, EPIC), _each(bands, DEFAULT_BANDS)):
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
    masks = [p for p in own if p.kind == "DETMSK"]
    masks.sort(key=lambda p: (p.exposure_id != background.exposure_id, p.band != background.band))
    exposure = _exposure(background, [p for p in own if p.band == background.band])
    return PipelineImage(
        background.obs_id,
        background.camera,
        background.band,
        background.path,
        exposure,
        masks[0].path if masks else None,
    )


def _exposure(background: Product, candidates: list[Product]) -> Path | None:
    merged = [p for p in candidates if p.kind == "MEXPMP"]
    single = [p for p in candidates if p.kind == "EXPMAP"]
    same = [p for p in merged + single if p.exposure_id == background.exposure_id]
    if background.exposure_id != _MERGED:
        choices = same or merged
    else:
        choices = merged or same or single
        if len(choices) > 1 and choices is single:
            raise SensmapError(
                f"{background.path}: covers {len(single)} exposures, but the folder has no merged "
                "exposure map (MEXPMP); add their EXPMAP files up and give the sum with --exposure"
            )
    return choices[0].path if choices else None
