"""Everything that the method says about one position."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sensmap.astropy_types import amplitude
from sensmap.crowding.priors import Floats, Prior
from sensmap.errors import SensmapError
from sensmap.maps import selection
from sensmap.population import posteriors
from sensmap.population.forward import RUNGS, ForwardKernel
from sensmap.probing.extents import Sizes
from sensmap.probing.places import LoadedResult, Places
from sensmap.theory.detml import degrees_of_freedom, delta_c_from_detml

_CELLS = 400


@dataclass(frozen=True, eq=False)
class Posterior:
    """The distribution of one source's amplitude."""

    _of_one: posteriors.Posteriors
    unit: str

    def __post_init__(self) -> None:
        if np.isnan(self.median):
            raise SensmapError(
                f"no posterior: the measurement is out of reach of {self._of_one.prior!r}, "
                "or that is too flat to be normalised"
            )

    def __repr__(self) -> str:
        return "<Posterior: {:.3g}, 68% from {:.3g} to {:.3g}>".format(
            self.median, *self.interval()
        )

    @property
    def median(self) -> float:
        return float(self.quantile(0.5))

    def quantile(self, shares: ArrayLike) -> Floats:
        """The amplitudes below which these shares of the probability lie."""
        if not np.all((np.asarray(shares) >= 0) & (np.asarray(shares) <= 1)):
            raise SensmapError(f"a share lies between 0 and 1; got {shares!r}")
        return self._of_one.quantiles(np.ravel(shares)).reshape(np.shape(shares))[()]

    def interval(self, share: float = 0.682689) -> tuple[float, float]:
        """The central interval that holds this share."""
        low, high = self.quantile([(1 - share) / 2, (1 + share) / 2])
        return float(low), float(high)

    def density(self, amplitudes: ArrayLike) -> Floats:
        """The probability per unit of amplitude."""
        values = np.asarray(amplitude(amplitudes, self.unit, "an amplitude"), float)
        return self._of_one.density(values.reshape(-1, 1)).reshape(values.shape)[()]


@dataclass(frozen=True, eq=False, repr=False)
class ProbedPosition:
    """One position of a map or survey, from `probe_position`. The methods take arrays too.

    Attributes
    ----------
    limits
        By curve name.
    quantity, unit
        What every amplitude is: FLUX, else RATE, else COUNTS.
    dof, threshold
        ν of the images that cover the position, and the threshold in ΔC; NaN for apertures.
    prior
        What the posteriors assume.
    """

    limits: dict[str, float]
    quantity: str
    unit: str
    dof: int
    threshold: float
    prior: Prior
    _selection: Floats
    _places: Places

    @classmethod
    def at(
        cls, loaded: LoadedResult, ra: float, dec: float, prior: Prior, sizes: Sizes
    ) -> "ProbedPosition":
        coverage = loaded.coverage
        if not loaded.has_sky:
            raise SensmapError(f"{coverage.name}: has no sky coordinates")
        detml, position = loaded.detml, np.array([[ra], [dec]], float)
        places = loaded.places(
            *position, rungs=() if detml is None else RUNGS, sizes=sizes, threads=1
        )
        if places.n_images[0] == 0:
            raise SensmapError(f"{coverage.name}: has no limit at RA {ra:g}, Dec {dec:g}")
        dof = degrees_of_freedom(int(places.n_images[0]), extended=bool(places.cores[0]))
        return cls(
            {name: float(limits[0]) for name, limits in places.limits.items()},
            str(coverage.quantity),
            str(coverage.unit),
            dof,
            np.nan if detml is None else float(delta_c_from_detml(detml, dof)),
            prior,
            places.selection.astype(float),
            places,
        )

    def __repr__(self) -> str:
        limits = ", ".join(f"{name} {limit:.3g}" for name, limit in self.limits.items())
        return f"<ProbedPosition: {limits} {self.unit}>"

    def delta_c_moments(self, fitted: ArrayLike) -> tuple[Floats, Floats]:
        """The mean and σ of ΔC for sources fitted at this amplitude."""
        mean, sigma = self._forward.moments(self._offsets(fitted))
        return mean[..., 0][()], sigma[..., 0][()]

    def delta_c_density(self, delta_c: ArrayLike, fitted: ArrayLike) -> Floats:
        """The forward kernel p(ΔC | fitted S), per unit of ΔC."""
        observed = np.asarray(delta_c, float)[..., None]
        return self._forward.density(observed, self._offsets(fitted))[..., 0][()]

    def pass_probability(self, fitted: ArrayLike) -> Floats:
        """The chance that a source *fitted* at this amplitude passes the threshold."""
        return selection.pass_probability(_single(self._selection), _amplitudes(fitted, self.unit))[
            ()
        ]

    def detection_probability(self, true: ArrayLike) -> Floats:
        """The chance that a source of this *true* amplitude is detected, or noise in its place."""
        return self._places.detection_probability(_amplitudes(true, self.unit)[..., None])[..., 0][
            ()
        ]

    def measurement_density(self, fitted: ArrayLike, true: ArrayLike) -> Floats:
        """The measurement model p(fitted S, detected | true S), per unit of fitted amplitude."""
        pixel = _single(self._selection)
        return selection.measurement_density(
            pixel, _amplitudes(true, self.unit), _amplitudes(fitted, self.unit)
        )[()]

    def fitted_given_detml(self, detml: float) -> Posterior:
        """p(fitted S | observed DET_ML), with the prior read as one of fitted amplitudes."""
        delta_c, limit = delta_c_from_detml([detml], self.dof), self._selection[0]
        return Posterior(
            posteriors.given_delta_c(self._forward, limit, delta_c, self.prior, _CELLS), self.unit
        )

    def fitted_given_pass(self) -> Posterior:
        """p(fitted S | passed). Its `density` is that of the amplitudes detected at this pixel."""
        pixel = selection.Selection(*self._selection)
        return Posterior(posteriors.given_pass(pixel, self.prior, _CELLS), self.unit)

    def true_given_fitted(self, fitted: float) -> Posterior:
        """p(true S | fitted S, detected): the Eddington-corrected amplitude."""
        pixel = selection.Selection(*self._selection)
        return Posterior(
            posteriors.given_fitted(pixel, _amplitudes([fitted], self.unit), self.prior, _CELLS),
            self.unit,
        )

    @property
    def _forward(self) -> ForwardKernel:
        if np.isnan(self.threshold):
            raise SensmapError("this map's sources are detected by their counts, and have no ΔC")
        return ForwardKernel(self._places.forward)

    def _offsets(self, fitted: ArrayLike) -> Floats:
        return np.log(
            np.maximum(_amplitudes(fitted, self.unit)[..., None] / self._selection[0], 1e-6)
        )


def _single(parameters: Floats) -> selection.Selection:
    return selection.Selection(*parameters[:, 0])


def _amplitudes(values: Any, unit: str) -> Floats:
    amplitudes = np.asarray(amplitude(values, unit, "an amplitude"), float)
    if np.any(amplitudes < 0) or np.any(np.isinf(amplitudes)):
        raise SensmapError("an amplitude must be finite and not negative")
    return amplitudes
