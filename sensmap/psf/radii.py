"""Round profiles that pass through given encircled-energy radii."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_FOR_A_CORE = 5
_STEPS = 30
_NUDGE = 1e-5
# The pull toward a typical profile, in encircled fraction per unit of each parameter. It leaves
# the fit within 0.02 of real radii, and makes it vary smoothly with them, as interpolation needs.
_PULL = np.array([0.004, 0.004, 0.008, 0.05])


class RoundProfile(NamedTuple):
    """A King profile with a Gaussian core, in parameters that may take any value.

    Attributes
    ----------
    log_core, log_excess
        The King profile is (1 + r²/core²)^−(1 + excess), with lengths in arcsec.
    logit_share, log_width
        The Gaussian, exp(−r²/width²), holds this share of the flux.
    """

    log_core: Floats
    log_excess: Floats
    logit_share: Floats
    log_width: Floats

    def encircled(self, radii: Floats | float, flux_radius: float) -> Floats:
        """The share of the flux within `radii`, of that within `flux_radius`."""
        (king, gaussian), whole = self._integrals(radii), self._integrals(flux_radius)
        return (1 - self._share) * king / whole[0] + self._share * gaussian / whole[1]

    def peaks(self, flux_radius: float) -> tuple[Floats, Floats]:
        """The King's and the Gaussian's central brightness, per arcsec²."""
        king, gaussian = self._integrals(flux_radius)
        return (1 - self._share) / king, self._share / gaussian

    @property
    def _share(self) -> Floats:
        return (1 + np.tanh(self.logit_share / 2)) / 2

    def _integrals(self, radii: Floats | float) -> tuple[Floats, Floats]:
        core, excess, width = np.exp([self.log_core, self.log_excess, self.log_width])
        king = -np.expm1(-excess * np.log1p((radii / core) ** 2)) * core**2 / excess
        return np.pi * king, np.pi * -np.expm1(-((radii / width) ** 2)) * width**2


def fit_radii(radii: Floats, fractions: Floats, flux_radius: float) -> tuple[RoundProfile, float]:
    """A profile for each column of `radii`, and the largest error in an encircled fraction.

    One fraction gives a Gaussian, up to four a King profile, and more a King with a Gaussian core.

    Parameters
    ----------
    radii
        In arcsec, of shape (fraction, place).
    fractions
        Rising.
    """
    # The width of the Gaussian that passes through the innermost radius.
    log_width = np.log(radii[0] / np.sqrt(-np.log1p(-fractions[0])))
    zero, is_gaussian = np.zeros_like(log_width), len(fractions) == 1
    has_core = len(fractions) >= _FOR_A_CORE
    if has_core:
        # A narrow core survives off axis, where the wings grow.
        log_core = (log_width + log_width.min()) / 2 - 0.2
        typical = np.array([log_width + 0.5, zero, zero - 0.5, log_core])
    else:
        typical = np.array([log_width, zero, zero + (40 if is_gaussian else -40), log_width])
    pull = _PULL if has_core else _PULL / 20

    def errors(parameters: Floats) -> Floats:
        return RoundProfile(*parameters).encircled(radii, flux_radius) - fractions[:, None]

    # Gauss–Newton steps of bounded length, for all places at once.
    parameters, nudges = typical.copy(), _NUDGE * np.eye(4)[:, :, None]
    for _ in range(0 if is_gaussian else _STEPS):
        now = errors(parameters)
        slopes = np.array([errors(parameters + nudge) - now for nudge in nudges]) / _NUDGE
        curvature = np.einsum("ifp,jfp->pij", slopes, slopes) + np.diag(pull**2)
        gradient = np.einsum("ifp,fp->pi", slopes, now) + pull**2 * (parameters - typical).T
        step = np.linalg.solve(curvature, gradient[..., None])[..., 0].T
        parameters -= 0.7 * step / np.fmax(1, 2 * abs(step).max(axis=0))
    return RoundProfile(*parameters), float(abs(errors(parameters)).max())
