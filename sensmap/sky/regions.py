"""Region files, which choose the pixels that are reported and counted."""

import os
import warnings
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy.wcs import WCS
from numpy.typing import NDArray

from sensmap.errors import SensmapError


@dataclass(frozen=True, eq=False)
class RegionFile:
    """One source's shapes, ready for any map. `holes` are those marked with ``-``."""

    solids: list[Any]
    holes: list[Any]
    is_on_sky: bool


def region_mask(
    include: Any, exclude: Any, wcs: WCS, shape: tuple[int, int]
) -> NDArray[np.bool_] | None:
    """The pixels whose centres lie in an included region and in no excluded one.

    Parameters
    ----------
    include, exclude
        Each is None, or what `read_regions` takes. With nothing to include, all is included.
        A shape that an included file marks with ``-`` is cut out of that file's other shapes.
    wcs, shape
        The grid.

    Returns
    -------
    A boolean image, which may be all False; or None if there are no regions.
    """
    included, excluded = (read_regions(sources) for sources in (include, exclude))
    if not included and not excluded:
        return None
    mask = np.full(shape, not included)
    for file in included:
        mask |= _covered(file, wcs, shape, holes_alone_keep_rest=True)
    for file in excluded:
        mask &= ~_covered(file, wcs, shape, holes_alone_keep_rest=False)
    return mask


def read_regions(sources: Any) -> list[RegionFile]:
    """The shapes of each source, which `region_mask` takes in place of the files.

    A source is a DS9 or CRTF region file, or an object of the `regions` package.
    """
    if sources is None:
        return []
    return [_shapes(s) for s in (sources if isinstance(sources, list | tuple) else [sources])]


def _shapes(source: Any) -> RegionFile:
    import regions

    if isinstance(source, RegionFile):
        return source
    name = "the region"
    if isinstance(source, str | os.PathLike):
        name, source = os.fspath(source), _read(Path(source).expanduser())
    shapes = list(source) if isinstance(source, regions.Regions | list) else [source]
    if not all(isinstance(shape, regions.Region) for shape in shapes):
        raise SensmapError(f"a region must be a file or a Region, not {type(source).__name__}")
    labels = ("Point", "Line", "Text")
    shapes = [shape for shape in shapes if not type(shape).__name__.startswith(labels)]
    if not shapes:
        raise SensmapError(f"{name}: holds no region that has an area")
    return RegionFile(
        _gathered([shape for shape in shapes if shape.meta.get("include", True)]),
        _gathered([shape for shape in shapes if not shape.meta.get("include", True)]),
        all(isinstance(shape, regions.SkyRegion) for shape in shapes),
    )


def _read(path: Path) -> Any:
    from astropy.utils.exceptions import AstropyUserWarning
    from regions import Regions

    try:
        content = path.read_bytes()
    except OSError as error:
        raise SensmapError(f"{path}: cannot be read: {error.strerror}") from None
    if content.startswith((b"SIMPLE", b"\x1f\x8b")):
        # SAS and CIAO write them in event coordinates, which would be taken for image pixels.
        raise SensmapError(f"{path}: FITS region files are not read; save it in DS9 format, in fk5")
    try:
        with warnings.catch_warnings():
            # The parser skips, with a warning, what it cannot read: the area would be wrong.
            warnings.simplefilter("error", AstropyUserWarning)
            warnings.filterwarnings("ignore", "(?s).*(metadata|will be ignored)")
            text = content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
            return Regions.parse(text, format="crtf" if text.startswith("#CRTF") else "ds9")
    except Exception as error:  # The parsers raise errors of many unrelated types.
        cause = " ".join(str(error).replace(", skipping", "").split())[:160]
        raise SensmapError(
            f"{path}: not a region file in sky or image coordinates: {cause}"
        ) from error


def _covered(
    file: RegionFile, wcs: WCS, shape: tuple[int, int], *, holes_alone_keep_rest: bool
) -> NDArray[np.bool_]:
    """One file's shapes, less its holes.

    A file of holes alone is a list of places to leave out, whether it is included or excluded.
    """
    from regions import PixelRegion, SkyRegion

    from sensmap.sky.region_shapes import paint_pixel_region

    solids, holes = file.solids, file.holes
    if not solids and not holes_alone_keep_rest:
        solids, holes = holes, []
    covered = np.full(shape, not solids)
    for parts, value in ((solids, True), (holes, False)):
        for part in parts:
            if isinstance(part, PixelRegion):
                paint_pixel_region(covered, part, value)
            elif not wcs.has_celestial:
                raise SensmapError(
                    "a map with no sky coordinates needs regions in image coordinates"
                )
            elif isinstance(part, SkyRegion):
                paint_pixel_region(covered, part.to_pixel(wcs), value)
            else:
                part.paint(covered, wcs, value)
    return covered


def _gathered(shapes: list[Any]) -> list[Any]:
    """The shapes, with those on the sky joined into `Figures` and `Polygons` by their frame."""
    from regions import SkyRegion

    from sensmap.sky.region_shapes import Figures, Polygons

    groups: dict[tuple, list[Any]] = defaultdict(list)
    others = []
    for shape in shapes:
        place = getattr(shape, "center", getattr(shape, "vertices", None))
        if isinstance(shape, SkyRegion) and place is not None:
            kind = Figures if hasattr(shape, "center") else Polygons
            attributes = (getattr(place.frame, name, None) for name in ("equinox", "obstime"))
            groups[kind, place.frame.name, *attributes].append(shape)
        else:
            others.append(shape)
    return [key[0].of(group) for key, group in groups.items()] + others
