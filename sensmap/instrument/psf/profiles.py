"""PSFs that are given by a formula."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sensmap.errors import SensmapError
from sensmap.instrument.geometry import Geometry
from sensmap.instrument.psf.integrate import Profile, integrate_over_pixels

FLUX_RADIUS_ARCSEC = 900.0
_HALF_MAXIMUM = 4 * np.log(2)


@dataclass(frozen=True)
class KingPsf:
    """(1 + r²/r₀²)^−α, with unit flux within 900″."""

    core_arcsec: float
    alpha: float
    varies = False

    def __post_init__(self) -> None:
        if not (0 < self.core_arcsec < np.inf and 0 < self.alpha < np.inf):
            raise SensmapError(f"psf {self.label}: the core radius and the slope must be positive")

    @property
    def label(self) -> str:
        return f"king:{self.core_arcsec:g},{self.alpha:g}"

    def pixel_fractions(self, geometry: Geometry, sources: NDArray, offsets: NDArray) -> NDArray:
        core = np.full(len(sources), self.core_arcsec)
        return _fractions(geometry, sources, offsets, core, self.alpha)


@dataclass(frozen=True)
class GaussianPsf:
    """A circular Gaussian, with unit flux within 900″."""

    fwhm_arcsec: float
    varies = False

    def __post_init__(self) -> None:
        if not 0 < self.fwhm_arcsec < np.inf:
            raise SensmapError(f"psf {self.label}: the FWHM must be positive")

    @property
    def label(self) -> str:
        return f"gaussian:{self.fwhm_arcsec:g}"

    def pixel_fractions(self, geometry: Geometry, sources: NDArray, offsets: NDArray) -> NDArray:
        width = np.full(len(sources), self.fwhm_arcsec)
        return _fractions(geometry, sources, offsets, width, 1, king=0, gaussian=1, fwhm=width)


@dataclass(frozen=True, eq=False)
class EllipticalPsf:
    """A King profile with an optional Gaussian core, stretched along circles about the axis.

    With u along the major axis and q² = u² + v²/(1 − e)², the profile is
    (1 + q²/r₀²)^−α + N exp(−4 ln 2 q²/FWHM²). The arrays give its parameters at rising off-axis
    angles. They are interpolated smoothly, and held beyond the last angle. On the axis no
    direction is tangential, so the profile there is the circle of equal area.
    """

    label: str
    offaxis_arcmin: ArrayLike
    core_arcsec: ArrayLike
    alpha: ArrayLike
    ellipticity: ArrayLike
    gaussian_fwhm_arcsec: ArrayLike | None = None
    gaussian_peak: ArrayLike | None = None
    flux_radius_arcsec: float = FLUX_RADIUS_ARCSEC
    varies = True

    def pixel_fractions(self, geometry: Geometry, sources: NDArray, offsets: NDArray) -> NDArray:
        offaxis = np.hypot(*geometry.detector_offsets(sources).T) / 60
        core, alpha, axis_ratio, fwhm, peak = _interpolate(*self._nodes, offaxis)
        return _fractions(
            geometry,
            sources,
            offsets,
            core,
            alpha,
            axis_ratio=axis_ratio,
            gaussian=peak,
            fwhm=fwhm,
            flux_radius=self.flux_radius_arcsec,
        )

    @cached_property
    def _nodes(self) -> tuple[NDArray, NDArray, NDArray]:
        """Angles, the parameters there, and slopes that let no parameter overshoot."""
        angles = np.asarray(self.offaxis_arcmin, float)
        peak = 0 if self.gaussian_peak is None else self.gaussian_peak
        fwhm = self.core_arcsec if self.gaussian_fwhm_arcsec is None else self.gaussian_fwhm_arcsec
        peak = np.where(np.greater(fwhm, 0), peak, 0)
        fwhm = np.where(peak > 0, fwhm, self.core_arcsec)
        columns = (self.core_arcsec, self.alpha, 1 - np.asarray(self.ellipticity), fwhm, peak)
        values = np.array(np.broadcast_arrays(*columns), float)
        if angles[0] > 0:
            angles, values = np.insert(angles, 0, 0), np.insert(values, 0, values[:, 0], axis=1)
        if len(angles) == 1:
            angles, values = np.append(angles, 1), np.repeat(values, 2, axis=1)
        values[[0, 3], 0] *= np.sqrt(values[2, 0])
        values[2, 0] = 1
        secants = np.diff(values) / np.diff(angles)
        product, both = secants[:, 1:] * secants[:, :-1], secants[:, 1:] + secants[:, :-1]
        slopes = np.divide(2 * product, both, out=np.zeros_like(both), where=product > 0)
        return angles, values, np.pad(slopes, [(0, 0), (1, 1)])


def _interpolate(angles: NDArray, values: NDArray, slopes: NDArray, offaxis: NDArray) -> NDArray:
    """Cubic Hermite interpolation; importing scipy's would take longer than making a map."""
    left = np.minimum(np.searchsorted(angles, offaxis, side="right"), len(angles) - 1) - 1
    width = angles[left + 1] - angles[left]
    t = np.minimum((offaxis - angles[left]) / width, 1)
    rise = (values[:, left + 1] - values[:, left]) * (t * t * (3 - 2 * t))
    bend = (slopes[:, left] * (1 - t) - slopes[:, left + 1] * t) * (width * t * (1 - t))
    return values[:, left] + rise + bend


def _fractions(
    geometry: Geometry,
    sources: NDArray,
    offsets: NDArray,
    core: NDArray,
    alpha: NDArray | float,
    *,
    axis_ratio: NDArray | float = 1.0,
    king: float = 1.0,
    gaussian: NDArray | float = 0.0,
    fwhm: NDArray | float = 1.0,
    flux_radius: float = FLUX_RADIUS_ARCSEC,
) -> NDArray[np.float32]:
    """Put a profile into pixel units, with unit flux within the equal-area `flux_radius`."""
    radial = geometry.detector_offsets(sources)
    radial /= np.fmax(np.hypot(*radial.T), 1e-9)[:, None]
    x, y = (radial @ geometry.to_detector).T
    squeeze = axis_ratio**-2 - 1
    (xx, xy), (_, yy) = geometry.to_detector.T @ geometry.to_detector

    steepness = _HALF_MAXIMUM * (core / fwhm) ** 2
    edge = flux_radius**2 / (axis_ratio * core**2)
    excess = np.where(alpha == 1, 1e-12, alpha - 1)
    king_flux = -np.expm1(-excess * np.log1p(edge)) / excess
    gaussian_flux = -np.expm1(-steepness * edge) / steepness
    flux = np.pi * core**2 * axis_ratio * (king * king_flux + gaussian * gaussian_flux)
    scale = geometry.pixel_arcsec**2 / flux
    profile = Profile(
        xx=(xx + squeeze * x * x) / core**2,
        xy=(xy + squeeze * x * y) / core**2,
        yy=(yy + squeeze * y * y) / core**2,
        king=king * scale,
        alpha=np.asarray(alpha),
        gaussian=gaussian * scale,
        steepness=steepness,
    )
    return integrate_over_pixels(profile, offsets)
