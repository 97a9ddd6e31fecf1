"""Region files, which choose the pixels that are reported and counted."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS
from numpy.typing import NDArray

from sensmap.errors import SensmapError


@dataclass(frozen=True, eq=False)
class RegionFile:
    """One source's shapes, ready for any map. `holes` are those marked with ``-``."""

    solids: list[Any]
    holes: list[Any]
    is_on_sky: bool
    name: str


def region_mask(
    include: Any, exclude: Any, wcs: WCS, shape: tuple[int, int], header: fits.Header | None = None
) -> NDArray[np.bool_] | None:
    """The pixels whose centres lie in an included region and in no excluded one.

    Parameters
    ----------
    include, exclude
        Each is None, or what `read_regions` takes. With nothing to include, all is included.
        A shape that an included file marks with ``-`` is cut out of that file's other shapes.
    wcs, shape
        The grid.
    header
        Gives the grid's physical coordinates, for regions that are in those.

    Returns
    -------
    A boolean image, which may be all False; or None if there are no regions.
    """
    included, excluded = (read_regions(sources) for sources in (include, exclude))
    if not included and not excluded:
        return None
    from sensmap.sky.region_shapes import Canvas  # It brings `regions` and astropy.coordinates.

    mask, canvas = np.full(shape, not included), Canvas(wcs, shape, header or fits.Header())
    for file in included:
        mask |= _covered(file, canvas, holes_alone_keep_rest=True)
    for file in excluded:
        mask &= ~_covered(file, canvas, holes_alone_keep_rest=False)
    return mask


def read_regions(sources: Any) -> list[RegionFile]:
    """The shapes of each source, which `region_mask` takes in place of the files.

    A source is a DS9, CRTF, CIAO or FITS region file, or an object of the `regions` package.
    """
    if sources is None:
        return []
    return [_shapes(s) for s in (sources if isinstance(sources, list | tuple) else [sources])]


def _shapes(source: Any) -> RegionFile:
    import regions

    from sensmap.sky.region_files import read_shapes, split_holes
    from sensmap.sky.region_shapes import gathered, is_on_sky

    if isinstance(source, RegionFile):
        return source
    if isinstance(source, str | os.PathLike):
        name, (solids, holes) = os.fspath(source), read_shapes(Path(source).expanduser())
    else:
        shapes = list(source) if isinstance(source, regions.Regions | list) else [source]
        if not all(isinstance(shape, regions.Region) for shape in shapes):
            raise SensmapError(f"a region must be a file or a Region, not {type(source).__name__}")
        name, (solids, holes) = "the region", split_holes(shapes)
    if not solids and not holes:
        raise SensmapError(f"{name}: holds no region that has an area")
    return RegionFile(gathered(solids), gathered(holes), all(map(is_on_sky, solids + holes)), name)


def _covered(file: RegionFile, canvas: Any, *, holes_alone_keep_rest: bool) -> NDArray[np.bool_]:
    """One file's shapes, less its holes.

    A file of holes alone is a list of places to leave out, whether it is included or excluded.
    """
    solids, holes = file.solids, file.holes
    if not solids and not holes_alone_keep_rest:
        solids, holes = holes, []
    covered = np.full(canvas.shape, not solids)
    try:
        canvas.paint(covered, solids, True)
        canvas.paint(covered, holes, False)
    except SensmapError as error:
        raise SensmapError(f"{file.name}: {error}") from None
    return covered
