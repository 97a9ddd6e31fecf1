"""eROSITA's PSF in a pointed field: from apetool's PSF maps, or built in."""

import csv
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS
from numpy.typing import NDArray

from sensmap.errors import SensmapError
from sensmap.missions.facts import keyword, number
from sensmap.missions.radius_maps import node_matrix, pixel_arcsec
from sensmap.psf.fitted import (
    MappedPsf,
    RadialPsf,
    RadiusMap,
    check_radii,
    mapped_psf,
    radial_psf,
)
from sensmap.psf.geometry import Geometry
from sensmap.psf.radii import Floats
from sensmap.sky.frames import wcs_from_keywords, wcs_keywords

#: eSASS gives its PSFs unit flux within this radius.
FLUX_RADIUS_ARCSEC = 240.0
FIELD_RADIUS_ARCMIN = 31.0
ANGLES_ARCMIN = np.arange(0, 33.0, 2)
#: The rms scatter of a single pointing's nodes about one curve is 0.02 in ln r; 0.1 above 2 keV.
_MAX_SCATTER = 0.13
_LEAST_NODES = 12
_FULL_IMAGE = 3240


@dataclass(frozen=True, eq=False)
class ApetoolPsf:
    """The profiles that a PSF map's radii give, with the radii themselves for apertures."""

    fitted: RadialPsf | MappedPsf
    grid: RadiusMap
    is_even = True
    varies = True

    @property
    def label(self) -> str:
        return self.fitted.label

    def pixel_fractions(self, geometry: Geometry, sources: NDArray, offsets: NDArray) -> NDArray:
        """See `sensmap.psf.base.Psf`."""
        return self.fitted.pixel_fractions(geometry, sources, offsets)

    def encircled_radii(self, geometry: Geometry, sources: NDArray, fraction: float) -> Floats:
        """apetool's own radius in pixels at each source.

        It is linear between nodes and fractions, and so shrinks toward a node that is empty.
        """
        from scipy.ndimage import map_coordinates

        fractions = self.grid.fractions
        if not fractions[0] - 1e-6 <= fraction <= fractions[-1] + 1e-6:
            raise SensmapError(
                f"eef {fraction:g}: the PSF map has radii for {fractions[0]:g} to {fractions[-1]:g}"
            )
        weights = [np.interp(fraction, fractions, unit) for unit in np.eye(len(fractions))]
        plane = np.tensordot(weights, self.grid.radii, axes=1)
        places = self.grid.places(geometry, sources)
        return map_coordinates(plane, places, order=1, mode="nearest") / geometry.pixel_arcsec


def read_radius_map(
    hdus: fits.HDUList, name: str, wcs: WCS | None, geometry: Geometry | None
) -> RadiusMap:
    """A ``PSFMap``. Its WCS is the full image's, and node i lies at FITS pixel APEDX × i."""
    header, cube = hdus[0].header, np.asarray(hdus[0].data, float)
    fractions = np.asarray(hdus["EEF"].data.field(0), float).round(6)
    if cube.ndim != 3 or len(cube) != len(fractions) or min(cube.shape[1:]) < 2:
        raise SensmapError(
            f"{name}: a PSF map needs a plane of radii for each row of its table EEF"
        )
    own, last = wcs_from_keywords(wcs_keywords(header)), np.array(cube.shape[:0:-1]) - 1
    if own is None:
        raise SensmapError(f"{name}: a PSF map needs the WCS of its image")
    spacing = np.array([number(header, key) or 0 for key in ("APEDX", "APEDY")])
    spacing = np.where(spacing > 0, spacing, _FULL_IMAGE / last)
    to_nodes = node_matrix(name, own, spacing * last, spacing, wcs, geometry)
    to_nodes[:, 2] += 1 / spacing  # FITS counts pixels from one.
    grid = RadiusMap(fractions, np.nan_to_num(cube) * pixel_arcsec(own), to_nodes)
    if geometry is None or not grid.known.any():
        raise SensmapError(f"{name}: this PSF map holds no radius")
    check_radii(name, grid.radii[:, grid.known], geometry.pixel_arcsec)
    return grid


def apetool_psf(
    hdus: fits.HDUList, name: str, wcs: WCS | None, geometry: Geometry | None
) -> ApetoolPsf:
    grid = read_radius_map(hdus, name, wcs, geometry)
    is_pointed = keyword(hdus[0].header, "OBS_MODE").upper() == "POINTING"
    radii = radii_by_angle(grid) if is_pointed else None
    if radii is None:
        return ApetoolPsf(mapped_psf(name, grid, FLUX_RADIUS_ARCSEC), grid)
    fitted = radial_psf(name, ANGLES_ARCMIN, grid.fractions, radii, FLUX_RADIUS_ARCSEC)
    return ApetoolPsf(fitted, grid)


def radii_by_angle(grid: RadiusMap) -> Floats | None:
    """The radii at `ANGLES_ARCMIN`, or None if the nodes are not those of one pointing.

    Nodes lie 11′ apart, where the PSF doubles in width, and those beyond the rim are empty or
    belong to a slew. One curve through those inside reaches the rim, as no interpolation can.
    """
    angles = grid.offaxis_arcmin()
    inside = grid.known & (angles < FIELD_RADIUS_ARCMIN)
    if inside.sum() < _LEAST_NODES or angles[inside].max() < 0.85 * FIELD_RADIUS_ARCMIN:
        return None

    def terms(arcmin: Floats) -> Floats:
        return (arcmin[:, None] / FIELD_RADIUS_ARCMIN) ** np.array([0, 2, 4, 6])

    # Each radius is fitted as its step from the last, which keeps them in order.
    steps = np.diff(grid.radii[:, inside], axis=0, prepend=0)
    if steps.min() <= 0:
        return None
    weights = np.linalg.lstsq(terms(angles[inside]), np.log(steps).T)[0]

    def radii(arcmin: Floats) -> Floats:
        return np.exp(terms(arcmin) @ weights).cumsum(axis=1).T

    scatter = np.sqrt(np.mean(np.log(radii(angles[inside]) / grid.radii[:, inside]) ** 2))
    if scatter > _MAX_SCATTER:
        return None
    return radii(np.fmin(ANGLES_ARCMIN, FIELD_RADIUS_ARCMIN))


@cache
def pointed_psf(energy_kev: float) -> RadialPsf:
    """The built-in PSF, from `scripts/missions/erosita_psf.py`. It is held beyond its energies."""
    lines = files(__package__).joinpath("psf.csv").read_text().splitlines()
    names, *rows = csv.reader(line for line in lines if not line.startswith("#"))
    fractions = np.array([float(name[1:]) / 100 for name in names[2:]])
    table = np.array(rows, float).reshape(-1, len(ANGLES_ARCMIN), len(names))
    weights = [np.interp(energy_kev, table[:, 0, 0], unit) for unit in np.eye(len(table))]
    radii = np.tensordot(weights, table[:, :, 2:], axes=1).T
    psf = radial_psf("psf.csv", ANGLES_ARCMIN, fractions, radii, FLUX_RADIUS_ARCSEC)
    return replace(psf, label=f"eROSITA pointed {energy_kev:.3g} keV")
