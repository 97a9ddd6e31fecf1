"""A survey for all-sky tools: a HEALPix table of its limits, and a MOC of its footprint."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy.io import fits
from astropy.units import deg
from astropy_healpix import healpix_to_lonlat, lonlat_to_healpix
from numpy.typing import NDArray

from sensmap.io.fitsfiles import open_fits
from sensmap.io.outputs import stamped_primary, write_hdulist
from sensmap.sky.frames import pixel_to_radec, radec_to_pixel, wcs_from_keywords, wcs_keywords
from sensmap.sky.regrid import Grid
from sensmap.survey.folder import HEALPIX, MOC
from sensmap.survey.result import Survey
from sensmap.survey.workers import Workers

#: The cells are the finest that are this many pixels wide, and no more than this many in all.
MIN_CELL_PIXELS, MAX_CELLS = 12, 2**21
#: Each cell is sampled at the centres of its subcells, this many orders down. They make the MOC.
_FINER = 2
_SAMPLES = 4**_FINER
_CELLS_AT_ONCE = 2**14
_BASE_CELL_DEG = np.degrees(np.sqrt(np.pi / 3))


class _Cells(NamedTuple):
    """Nested indices; which samples have a limit (cell, sample); their medians (curve, cell)."""

    indices: NDArray[np.int64]
    covered: NDArray[np.bool_]
    limits: NDArray[np.float32]


def write_sky_maps(survey: Survey, staged: Path, workers: Workers) -> None:
    """Write both files into `staged`, from the mosaics that wait there."""
    paths = [staged / path.relative_to(survey.folder) for path in survey.mosaics]
    names = [f"{survey.coverage.quantity}_{curve.name}" for curve in survey.curves]
    order = _choose_order(max(map(_pixel_deg, paths)), survey.area_deg2)
    cells = _merge(workers.run(_sample_mosaic, paths, "sampled", names=names, order=order))

    unit = str(survey.coverage.unit)
    columns = [
        fits.Column("PIXEL", "K", array=cells.indices),
        *(fits.Column(n, "E", unit, array=a) for n, a in zip(names, cells.limits, strict=True)),
        fits.Column("COVERED", "E", array=cells.covered.mean(axis=1)),
    ]
    table = fits.BinTableHDU.from_columns(columns, name="HEALPIX")
    table.header.update(PIXTYPE="HEALPIX", ORDERING="NESTED", COORDSYS="C", NSIDE=2**order)
    table.header.update(INDXSCHM="EXPLICIT", OBJECT="PARTIAL")
    write_hdulist(fits.HDUList([stamped_primary("HEALPIX", survey.cards), table]), staged / HEALPIX)
    moc = _moc_table(cells, order + _FINER)
    write_hdulist(fits.HDUList([stamped_primary("MOC", survey.cards), moc]), staged / MOC)


def _choose_order(pixel_deg: float, area_deg2: float) -> int:
    side = max(MIN_CELL_PIXELS * pixel_deg, np.sqrt(area_deg2 / MAX_CELLS))
    return max(int(np.log2(_BASE_CELL_DEG / side)), 0)


def _pixel_deg(path: Path) -> float:
    with open_fits(path) as hdus:
        wcs = wcs_from_keywords(wcs_keywords(hdus[1].header))
    assert wcs is not None
    return float(np.sqrt(abs(np.linalg.det(wcs.pixel_scale_matrix))))


def _sample_mosaic(path: Path, names: Sequence[str], order: int, threads: int) -> _Cells:
    with open_fits(path) as hdus:
        images = [hdus[name].data for name in names]
        grid = Grid(wcs_from_keywords(wcs_keywords(hdus[names[0]].header)), images[0].shape)
    near, parts = _cells_on(grid, order), []
    for indices in np.array_split(near, len(near) // _CELLS_AT_ONCE + 1):
        subcells = indices[:, None] * _SAMPLES + np.arange(_SAMPLES)
        ra, dec = healpix_to_lonlat(subcells, 2 ** (order + _FINER), order="nested")
        x, y = np.floor(np.add(radec_to_pixel(grid.wcs, ra.deg, dec.deg), 0.5))
        inside = (x >= 0) & (y >= 0) & (x < grid.shape[1]) & (y < grid.shape[0])
        values = np.full((len(images), *inside.shape), np.nan, np.float32)
        values[:, inside] = [
            image[y[inside].astype(int), x[inside].astype(int)] for image in images
        ]
        covered = np.isfinite(values[0])
        kept = covered.any(axis=1)
        parts.append(_Cells(indices[kept], covered[kept], np.nanmedian(values[:, kept], axis=2)))
    return _joined(parts)


def _cells_on(grid: Grid, order: int) -> NDArray[np.int64]:
    """All the cells that reach an image, from a lattice that is finer than they are."""
    side = _BASE_CELL_DEG / 2**order / np.sqrt(abs(np.linalg.det(grid.wcs.pixel_scale_matrix)))
    y, x = np.meshgrid(*(np.arange(-side, size + side, side / 2) for size in grid.shape))
    ra, dec = pixel_to_radec(grid.wcs, x, y)
    real = np.isfinite(ra + dec)
    return np.unique(lonlat_to_healpix(ra[real] * deg, dec[real] * deg, 2**order, order="nested"))


def _joined(parts: Sequence[_Cells]) -> _Cells:
    indices, covered, limits = zip(*parts, strict=True)
    return _Cells(np.concatenate(indices), np.concatenate(covered), np.hstack(limits))


def _merge(parts: Sequence[_Cells]) -> _Cells:
    """A cell that two mosaics share has the limits of the one that covers more of it."""
    cells = _joined(parts)
    ranked = np.lexsort([-cells.covered.sum(axis=1), cells.indices])
    indices, starts = np.unique(cells.indices[ranked], return_index=True)
    covered = np.logical_or.reduceat(cells.covered[ranked], starts)
    return _Cells(indices, covered, cells.limits[:, ranked[starts]])


def _moc_table(cells: _Cells, order: int) -> Any:
    import mocpy

    is_whole = np.asarray(cells.covered.all(axis=1))
    row, sample = np.nonzero(cells.covered & ~is_whole[:, None])
    indices = np.r_[cells.indices[is_whole], cells.indices[row] * _SAMPLES + sample]
    orders = np.repeat([order - _FINER, order], [is_whole.sum(), len(row)])
    moc = mocpy.MOC.from_healpix_cells(indices, orders, order)
    return moc.serialize("fits", v1_compatible=True)[1]
