"""Region files, which choose the pixels that are reported and counted."""

import os
import warnings
from collections import defaultdict
from collections.abc import Iterator
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from astropy.wcs import WCS
from numpy.typing import NDArray

from sensmap.errors import SensmapError

_ROWS_AT_ONCE = 256
_SIZES = ("radius", "outer_radius", "width", "height", "outer_width", "outer_height")
_MAX_POLYGON_DEG = 60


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
    for shapes in included:
        mask |= _covered(shapes, wcs, shape, holes_alone_keep_rest=True)
    for shapes in excluded:
        mask &= ~_covered(shapes, wcs, shape, holes_alone_keep_rest=False)
    return mask


def read_regions(sources: Any) -> list[list[Any]]:
    """The shapes of each source, which `region_mask` takes in place of the files.

    A source is a DS9 or CRTF region file, or an object of the `regions` package.
    """
    if sources is None:
        return []
    return [_shapes(s) for s in (sources if isinstance(sources, list | tuple) else [sources])]


def _shapes(source: Any) -> list[Any]:
    import regions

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
    return shapes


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
    shapes: list[Any], wcs: WCS, shape: tuple[int, int], *, holes_alone_keep_rest: bool
) -> NDArray[np.bool_]:
    """One file's shapes, less its holes.

    A file of holes alone is a list of places to leave out, whether it is included or excluded.
    """
    solids = [region for region in shapes if region.meta.get("include", True)]
    holes = [region for region in shapes if not region.meta.get("include", True)]
    if not solids and not holes_alone_keep_rest:
        solids, holes = holes, []
    covered = np.full(shape, not solids)
    for regions, value in ((solids, True), (holes, False)):
        for region in _on_grid(regions, wcs, shape):
            _paint(covered, region, value)
    return covered


def _on_grid(shapes: list[Any], wcs: WCS, shape: tuple[int, int]) -> Iterator[Any]:
    """The shapes in pixels, leaving out those that are far from the grid."""
    from regions import PixelRegion

    centred = defaultdict(list)
    for region in shapes:
        if isinstance(region, PixelRegion):
            yield region
        elif not wcs.has_celestial:
            raise SensmapError("a map with no sky coordinates needs regions in image coordinates")
        elif hasattr(region, "center"):
            frame = region.center.frame
            centred[frame.name, getattr(frame, "equinox", None)].append(region)
        elif not hasattr(region, "vertices") or _has_projection(region.vertices, wcs):
            yield region.to_pixel(wcs)
    for group in centred.values():
        yield from (region.to_pixel(wcs) for region in compress(group, _near(group, wcs, shape)))


def _near(shapes: list[Any], wcs: WCS, shape: tuple[int, int]) -> NDArray[np.bool_]:
    """Which shapes could touch the grid. Projecting a survey's star masks one by one is slow."""
    from astropy.coordinates import SkyCoord

    centres = [region.center.frame.represent_as("unitspherical") for region in shapes]
    angles = np.transpose([(centre.lon.deg, centre.lat.deg) for centre in centres])
    frame = shapes[0].center.frame.replicate_without_data(representation_type="unitspherical")
    pixels = np.transpose(wcs.world_to_pixel(SkyCoord(*angles, unit="deg", frame=frame)))
    outside = (pixels - pixels.clip(-1, shape[::-1])) @ wcs.pixel_scale_matrix.T
    sizes = [
        max(getattr(region, name).to_value("deg") for name in _SIZES if hasattr(region, name))
        for region in shapes
    ]
    return np.hypot(*outside.T) <= 2 * np.array(sizes)


def _has_projection(vertices: Any, wcs: WCS) -> bool:
    """False for a polygon on the far side of the sky."""
    if np.isfinite(wcs.world_to_pixel(vertices)).all():
        return True
    if vertices.separation(wcs.pixel_to_world(0, 0)).deg.min() < _MAX_POLYGON_DEG:
        raise SensmapError(
            "a polygon reaches too far round the sky to be drawn on this map; split it"
        )
    return False


def _paint(image: NDArray[np.bool_], region: Any, value: bool) -> None:
    from regions import PixCoord, RegionMeta

    box, (rows, columns) = region.bounding_box, image.shape
    left, right = max(box.ixmin, 0), min(box.ixmax, columns)
    if left >= right:
        return
    top = min(box.iymax, rows)
    solid = region
    if not region.meta.get("include", True):
        solid = region.copy(meta=RegionMeta())
    for start in range(max(box.iymin, 0), top, _ROWS_AT_ONCE):
        window = np.s_[start : min(start + _ROWS_AT_ONCE, top), left:right]
        y, x = np.mgrid[window]
        image[window][solid.contains(PixCoord(x, y))] = value
