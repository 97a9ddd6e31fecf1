"""PSFs from encircled-energy radii: against off-axis angle, or on a grid over the field."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import log, sqrt

import numpy as np
from numpy.typing import NDArray

from sensmap.errors import SensmapError
from sensmap.psf.base import digest
from sensmap.psf.geometry import Geometry
from sensmap.psf.integrate import Profile, integrate_over_pixels
from sensmap.psf.profiles import FLUX_RADIUS_ARCSEC
from sensmap.psf.radii import Floats, RoundProfile, fit_radii
from sensmap.psf.shapes import Shape, ShapeTable, shape_fractions, tabulate

#: Radii that no profile of ours meets to within this encircled fraction are refused.
MAX_MISFIT = 0.06
#: In pixels, as for a profile's FWHM.
MIN_RADIUS = 1 / 64
_LEAST_ANGLES = 16


@dataclass(frozen=True, eq=False)
class RadiusMap:
    """Encircled-energy radii at the nodes of a grid.

    Attributes
    ----------
    radii
        In arcsec, of shape (fraction, row, column). Not positive where there is none.
    to_nodes
        2 × 3 matrix from (DETX, DETY, 1), in arcsec from the optical axis, to (column, row).
    """

    fractions: Floats
    radii: Floats
    to_nodes: Floats

    @cached_property
    def known(self) -> NDArray[np.bool_]:
        return np.asarray(np.all((self.radii > 0) & (self.radii < np.inf), axis=0))

    def filled(self) -> "RadiusMap":
        """With the nearest radii in every node that has none."""
        from scipy.ndimage import distance_transform_edt

        nearest = distance_transform_edt(~self.known, return_distances=False, return_indices=True)
        return replace(self, radii=self.radii[:, *nearest])

    def places(self, geometry: Geometry, sources: NDArray) -> Floats:
        """Row and column of each source, held within the grid."""
        nodes = geometry.detector_offsets(sources) @ self.to_nodes[:, :2].T + self.to_nodes[:, 2]
        return np.clip(nodes[:, ::-1], 0, np.subtract(self.known.shape, 1)).T

    def offaxis_arcmin(self) -> Floats:
        """The off-axis angle of each node."""
        nodes = np.indices(self.known.shape)[::-1].reshape(2, -1) - self.to_nodes[:, 2:]
        offsets = np.linalg.solve(self.to_nodes[:, :2], nodes)
        return np.hypot(*offsets).reshape(self.known.shape) / 60


@dataclass(frozen=True, eq=False)
class RadialPsf:
    """A round PSF, given at rising off-axis angles and held beyond the last."""

    label: str
    offaxis_arcmin: Floats
    profile: RoundProfile
    flux_radius_arcsec: float
    is_even = True
    varies = True

    def pixel_fractions(self, geometry: Geometry, sources: NDArray, offsets: NDArray) -> NDArray:
        """See `sensmap.psf.base.Psf`."""
        return shape_fractions(self._table, geometry, sources, offsets)

    @cached_property
    def _table(self) -> ShapeTable:
        core, excess, _, width = np.exp(self.profile)
        king, gaussian = self.profile.peaks(self.flux_radius_arcsec)
        total, fwhm = king + gaussian, 2 * sqrt(log(2)) * width
        shape = Shape(core, fwhm, 1 + excess, king / total, _if_any(gaussian, king) / total)
        return tabulate(shape, self.offaxis_arcmin, self.flux_radius_arcsec)


@dataclass(frozen=True, eq=False)
class MappedPsf:
    """A round PSF whose parameters are splined between the nodes of a `RadiusMap`."""

    label: str
    grid: RadiusMap
    splines: Floats  # (parameter, row, column)
    flux_radius_arcsec: float
    is_even = True
    varies = True

    def pixel_fractions(self, geometry: Geometry, sources: NDArray, offsets: NDArray) -> NDArray:
        """See `sensmap.psf.base.Psf`."""
        from scipy.ndimage import map_coordinates

        places = self.grid.places(geometry, sources)
        profile = RoundProfile(
            *(map_coordinates(s, places, mode="mirror", prefilter=False) for s in self.splines)
        )
        core, excess, _, width = np.exp(profile)
        king, gaussian = np.multiply(
            profile.peaks(self.flux_radius_arcsec), geometry.pixel_arcsec**2
        )
        (xx, xy), (_, yy) = (geometry.to_detector.T @ geometry.to_detector)[..., None] / core**2
        columns = xx, xy, yy, king, 1 + excess, _if_any(gaussian, king), (core / width) ** 2
        rows = Profile._make(columns)
        return integrate_over_pixels(np.column_stack(rows).astype(np.float32), offsets)


def radial_psf(
    name: str,
    offaxis_arcmin: Floats,
    fractions: Floats,
    radii: Floats,
    flux_radius: float = FLUX_RADIUS_ARCSEC,
) -> RadialPsf:
    """From radii in arcsec, of shape (fraction, angle), which are linear between the angles."""
    # Two profiles far apart would not blend into the one between them.
    cuts = -(-_LEAST_ANGLES // max(len(offaxis_arcmin) - 1, 1))
    known = np.arange(len(offaxis_arcmin))
    steps = np.linspace(0, known[-1], cuts * known[-1] + 1)
    angles, *between = (np.interp(steps, known, row) for row in (offaxis_arcmin, *radii))
    profile = _fitted(name, np.array(between), fractions, flux_radius)
    label = f"radii:{digest(offaxis_arcmin, fractions, radii)}"
    return RadialPsf(label, angles, profile, flux_radius)


def mapped_psf(name: str, grid: RadiusMap, flux_radius: float = FLUX_RADIUS_ARCSEC) -> MappedPsf:
    from scipy.ndimage import spline_filter

    grid = grid.filled()
    profile = _fitted(name, grid.radii.reshape(len(grid.radii), -1), grid.fractions, flux_radius)
    splines = np.array([spline_filter(p.reshape(grid.known.shape), mode="mirror") for p in profile])
    return MappedPsf(f"map:{digest(grid.fractions, grid.radii)}", grid, splines, flux_radius)


def check_radii(name: str, radii: Floats, pixel_arcsec: float) -> None:
    """Refuse radii in arcsec that are too small for the pixels to be in that unit."""
    if radii.min() < MIN_RADIUS * pixel_arcsec:
        raise SensmapError(
            f"{name}: a radius of {radii.min():.3g} arcsec is too small for pixels of "
            f"{pixel_arcsec:.3g} arcsec; check its unit"
        )


def _fitted(name: str, radii: Floats, fractions: Floats, flux_radius: float) -> RoundProfile:
    if not np.all(np.diff([0, *fractions, 1]) > 0):
        raise SensmapError(f"{name}: encircled fractions must differ, and lie between 0 and 1")
    if not (np.all(np.diff(radii, axis=0, prepend=0) > 0) and radii.max() < flux_radius):
        raise SensmapError(
            f"{name}: the radii must be positive, grow with the encircled fraction, and stay "
            f"below {flux_radius:g} arcsec"
        )
    profile, misfit = fit_radii(radii, fractions, flux_radius)
    if not misfit < MAX_MISFIT:
        raise SensmapError(
            f"{name}: no peaked profile has these radii (the best is off by {misfit:.2f} of the "
            "flux); give the PSF as images"
        )
    return profile


def _if_any(gaussian: Floats, king: Floats) -> Floats:
    """Exactly zero where it is negligible, which spares the integration its work."""
    return np.where(gaussian > 1e-9 * king, gaussian, 0)
