"""Images of the survey's limits: one for each group of overlapping pointings, or for each tile."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from sensmap.coverage.footprint import unpack_mask
from sensmap.coverage.hdus import coverage_hdu
from sensmap.coverage.tables import coverage_table
from sensmap.io.atomic import atomic_write
from sensmap.io.hdus import image_hdu
from sensmap.io.outputs import stamped_primary, write_fits
from sensmap.maps.flags import Flag
from sensmap.sky.caps import Cap
from sensmap.sky.frames import pixel_to_radec, radec_to_pixel, wcs_from_keywords, wcs_keywords
from sensmap.sky.overlay import Overlay, places
from sensmap.sky.pixel_areas import pixel_areas
from sensmap.sky.pixels import Box
from sensmap.sky.regrid import Grid
from sensmap.survey.depths import depth_summary
from sensmap.survey.pointings import Pointing
from sensmap.survey.store import Store

#: A group that is wider than this many pixels is cut into HEALPix tiles about half as wide.
MAX_SIDE = 4096
_MAX_RADIUS_DEG = 10.0
_OVERVIEW_SIDE = 900
_BASE_TILE_DEG = 58.6

#: A pointing, and the key of its patch.
Source = tuple[Pointing, str]


@dataclass(frozen=True, eq=False)
class Mosaic:
    """A grid, and the patches that are painted on it in order. `tile` is (nside, nested index)."""

    name: str
    keywords: dict[str, Any]
    shape: tuple[int, int]
    sources: tuple[Source, ...]
    tile: tuple[int, int] | None = None

    def grid(self) -> Grid:
        return Grid(wcs_from_keywords(self.keywords), self.shape)

    @property
    def is_native(self) -> bool:
        """Whether it is on the grid of its last pointing, which is then not resampled."""
        last = self.sources[-1][0]
        return (self.keywords, self.shape) == (last.keywords, last.shape)


@dataclass(frozen=True, eq=False)
class Painting:
    """Limits (curve, y, x), the number of pointings and the flags, with their WCS cards."""

    limits: NDArray[np.float32]
    depth: NDArray[np.uint16]
    flags: NDArray[np.uint8]
    frame: fits.Header


def plan_mosaics(number: int, group: Sequence[Source]) -> Iterator[Mosaic]:
    """The mosaics of a group of pointings that overlap one another, given in order of rank."""
    first = group[0][0]
    name = f"{number:04d}_{re.sub(r'[^A-Za-z0-9+.-]+', '_', first.name)[:60]}"
    cap, pixel_deg = Cap.around([pointing.cap for pointing, _ in group]), first.pixel_arcsec / 3600
    if all((each.keywords, each.shape) == (first.keywords, first.shape) for each, _ in group):
        yield Mosaic(name, first.keywords, first.shape, tuple(group))
    elif cap.radius < min(MAX_SIDE / 2 * pixel_deg, _MAX_RADIUS_DEG):
        yield Mosaic(name, *_tangent_plane(cap, pixel_deg), tuple(group))
    else:
        yield from _tiles(name, group, pixel_deg)


def plan_overview(sources: Sequence[Source]) -> Mosaic | None:
    """One coarse image of the whole survey, if it lies close enough together to show in one."""
    cap = Cap.around([pointing.cap for pointing, _ in sources])
    pixel_deg = max(2 * cap.radius / _OVERVIEW_SIDE, sources[0][0].pixel_arcsec / 3600)
    typical_radius = np.median([pointing.cap.radius for pointing, _ in sources])
    if cap.radius > _MAX_RADIUS_DEG or typical_radius < 5 * pixel_deg:
        return None
    return Mosaic("overview", *_tangent_plane(cap, pixel_deg), tuple(sources))


def _tangent_plane(cap: Cap, pixel_deg: float) -> tuple[dict[str, Any], tuple[int, int]]:
    reach = int(np.degrees(np.tan(np.radians(cap.radius))) / pixel_deg) + 2
    keywords = {
        **{"CTYPE1": "RA---TAN", "CRVAL1": cap.ra, "CRPIX1": reach + 1.0, "CDELT1": -pixel_deg},
        **{"CTYPE2": "DEC--TAN", "CRVAL2": cap.dec, "CRPIX2": reach + 1.0, "CDELT2": pixel_deg},
        **{"CUNIT1": "deg", "CUNIT2": "deg", "LONPOLE": 180.0, "RADESYS": "ICRS"},
    }
    return keywords, (2 * reach + 1, 2 * reach + 1)


def _tiles(name: str, group: Sequence[Source], pixel_deg: float) -> Iterator[Mosaic]:
    from astropy.units import deg
    from astropy_healpix import HEALPix

    side_deg = min(MAX_SIDE / 2 * pixel_deg, _MAX_RADIUS_DEG)
    tiling = HEALPix(2 ** int(np.ceil(np.log2(_BASE_TILE_DEG / side_deg))), "nested")
    members = defaultdict(list)
    for source in group:
        for index in tiling.cone_search_lonlat(*(source[0].cap * deg)).tolist():
            members[index].append(source)
    for index, sources in sorted(members.items()):
        ra, dec = (angle.deg[0] for angle in tiling.boundaries_lonlat([index], 8))
        cap = Cap.around(np.column_stack([ra, dec, np.zeros(len(ra))]))
        keywords, _ = _tangent_plane(cap, pixel_deg)
        # A tile is a rhombus, so its box can be much smaller than its circle's.
        x, y = radec_to_pixel(wcs_from_keywords(keywords), ra, dec)
        box = Box(int(y.min()), int(y.max()), int(x.min()), int(x.max())).grown(3)
        tile = tiling.nside, index
        label = f"{name}_hpx{tiling.nside}_{index}"
        yield Mosaic(label, box.frame(keywords), box.shape, tuple(sources), tile)


def paint(mosaic: Mosaic, store: Store, curves: int) -> Painting | None:
    """Give each pixel the values of the patch under its centre. None if there is none."""
    grid = mosaic.grid()
    limits = np.full((curves, *mosaic.shape), np.nan, np.float32)
    depth, flags = np.zeros(mosaic.shape, np.uint16), np.zeros(mosaic.shape, np.uint8)
    for pointing, key in mosaic.sources:
        is_own = mosaic.is_native and pointing is mosaic.sources[-1][0]
        box = Box.whole(mosaic.shape) if is_own else pointing.cap.box_on(grid)
        if box.is_empty:
            continue
        with store.open(key) as patch:
            numbers = places(unpack_mask(patch["kept"], pointing.shape))
            if is_own:
                numbers = numbers[1:-1, 1:-1]
            else:
                numbers = Overlay.between(grid, box, pointing.grid()).look_up(numbers)
            new = (numbers >= 0) & (depth[box.window()] == 0)
            if mosaic.tile is not None:
                new[new] = _in_tile(mosaic.tile, grid, box, new)
            images = [*limits, depth, flags]
            values = [*patch["limits"], patch["depth"], patch["flags"]]
        for image, pixels in zip(images, values, strict=True):
            image[box.window()][new] = pixels.take(numbers[new])
    if not depth.any():
        return None
    box = Box.whole(mosaic.shape) if mosaic.is_native else Box.around(depth > 0)
    frame, window = fits.Header(box.frame(mosaic.keywords)), box.window()
    return Painting(limits[:, *window], depth[window], flags[window], frame)


def summarise_footprint(
    sources: Sequence[Source], store: Store, curves: int, threads: int
) -> tuple[float, float]:
    """The `depth_summary` of the survey within the last of these pointings."""
    own = sources[-1][0]
    painting = paint(Mosaic(own.name, own.keywords, own.shape, tuple(sources)), store, curves)
    if painting is None:
        return np.nan, 0.0
    reported = own.reported()
    return depth_summary(painting.limits[0][reported], painting.flags[reported])


def _in_tile(tile: tuple[int, int], grid: Grid, box: Box, mask: NDArray) -> NDArray[np.bool_]:
    from astropy.units import deg
    from astropy_healpix import lonlat_to_healpix

    y, x = np.nonzero(mask)
    if len(x) == 0:
        return np.zeros(0, bool)
    ra, dec = pixel_to_radec(grid.wcs, x + box.left, y + box.bottom)
    return lonlat_to_healpix(ra * deg, dec * deg, tile[0], order="nested") == tile[1]


def limit_hdus(
    painting: Painting, prefix: str, unit: str, meanings: dict[str, str]
) -> list[fits.ImageHDU]:
    """`meanings` has the words for each curve, by name."""
    return [
        image_hdu(image, f"{prefix}_{name}", painting.frame, unit, meaning)
        for (name, meaning), image in zip(meanings.items(), painting.limits, strict=True)
    ]


def write_mosaic(
    mosaic: Mosaic,
    store: Store,
    folder: Path,
    meanings: dict[str, str],
    quantity: str,
    unit: str,
    cards: dict[str, Any],
    threads: int,
) -> bool:
    """Write `<name>.fits` in the folder, unless no patch reaches the mosaic. Say if it was."""
    painting = paint(mosaic, store, len(meanings))
    if painting is None:
        return False
    cards = cards | {"NPOINT": (len(mosaic.sources), "pointings near this mosaic")}
    if mosaic.tile is not None:
        cards |= {"NSIDE": mosaic.tile[0], "HPXINDEX": (mosaic.tile[1], "nested, in ICRS")}
    frame, bits = painting.frame, ", ".join(f"{bit.value} {bit.name}" for bit in Flag)
    frame["SMKIND"] = "MAP"  # So that no image of it is taken for a background.
    by_name = dict(zip(meanings, painting.limits, strict=True))
    areas = pixel_areas(wcs_from_keywords(wcs_keywords(frame)), painting.depth.shape)
    depth = painting.depth.astype(np.int16)
    hdus = [
        stamped_primary("MOSAIC", cards),
        *limit_hdus(painting, quantity, unit, meanings),
        image_hdu(depth, "N_POINTINGS", frame, None, "pointings that cover the pixel"),
        image_hdu(painting.flags, "FLAGS", frame, None, bits),
        coverage_hdu(coverage_table(by_name, areas, None), quantity, unit),
    ]
    with atomic_write(folder / f"{mosaic.name}.fits") as temporary:
        write_fits(fits.HDUList(hdus), temporary)
    return True
