"""PSFs that are given by a formula."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sensmap.errors import SensmapError
from sensmap.psf.geometry import Geometry
from sensmap.psf.shapes import Shape, ShapeTable, shape_fractions, tabulate

FLUX_RADIUS_ARCSEC = 900.0


class _FormulaPsf(ABC):
    is_even = True

    @cached_property
    @abstractmethod
    def _table(self) -> ShapeTable: ...

    def pixel_fractions(self, geometry: Geometry, sources: NDArray, offsets: NDArray) -> NDArray:
        """See `sensmap.psf.base.Psf`."""
        return shape_fractions(self._table, geometry, sources, offsets)


@dataclass(frozen=True)
class KingPsf(_FormulaPsf):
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

    @cached_property
    def _table(self) -> ShapeTable:
        shape = Shape(self.core_arcsec, self.core_arcsec, self.alpha)
        return tabulate(shape, 0, FLUX_RADIUS_ARCSEC)


@dataclass(frozen=True)
class GaussianPsf(_FormulaPsf):
    """A circular Gaussian, with unit flux within 900″."""

    fwhm_arcsec: float
    varies = False

    def __post_init__(self) -> None:
        if not 0 < self.fwhm_arcsec < np.inf:
            raise SensmapError(f"psf {self.label}: the FWHM must be positive")

    @property
    def label(self) -> str:
        return f"gaussian:{self.fwhm_arcsec:g}"

    @cached_property
    def _table(self) -> ShapeTable:
        shape = Shape(self.fwhm_arcsec, self.fwhm_arcsec, king=0, gaussian=1)
        return tabulate(shape, 0, FLUX_RADIUS_ARCSEC)


@dataclass(frozen=True, eq=False)
class EllipticalPsf(_FormulaPsf):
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

    @cached_property
    def _table(self) -> ShapeTable:
        peak = 0 if self.gaussian_peak is None else self.gaussian_peak
        fwhm = self.core_arcsec if self.gaussian_fwhm_arcsec is None else self.gaussian_fwhm_arcsec
        peak = np.where(np.greater(fwhm, 0), peak, 0)
        fwhm = np.where(peak > 0, fwhm, self.core_arcsec)
        shape = Shape(self.core_arcsec, fwhm, self.alpha, 1, peak, 1 - np.asarray(self.ellipticity))
        return tabulate(shape, self.offaxis_arcmin, self.flux_radius_arcsec)
