"""From a source's luminosity, redshift and column density to its flux, and volumes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sensmap.population.mesh import Axis, Floats, Mesh

#: The range of log₁₀ N_H (cm⁻²). Columns beyond it count as its ends.
NH_RANGE = (20.0, 26.0)
MAX_REDSHIFT = 20.0

_LOG_Z = np.linspace(-6, np.log10(MAX_REDSHIFT), 500)


@dataclass(frozen=True, eq=False)
class RateTable:
    """log₁₀ of the count rate or flux per erg/s of luminosity, of shape (redshift, log N_H)."""

    redshift: Floats
    log_nh: Floats
    log_per_luminosity: Floats


class Universe:
    """Distances in a cosmology, with a spectrum: a power law, or else a table.

    Luminosities are in erg/s. For a power law they are in the rest-frame band that has the same
    energies as the observed one.
    """

    def __init__(self, cosmology: Any, spectrum: float | RateTable) -> None:
        redshift = 10**_LOG_Z
        # Both are smooth in log z, and astropy takes an integral for each value.
        log_distance = np.log10(cosmology.luminosity_distance(redshift).to_value("cm"))
        volume = cosmology.differential_comoving_volume(redshift).to_value("Mpc3/deg2")
        self._log_sphere = np.log10(4 * np.pi) + 2 * log_distance
        self._log_volume = np.log(volume)
        self.spectrum = spectrum

    def volume(self, redshift: ArrayLike) -> Floats:
        """Comoving Mpc³ per deg² and unit redshift."""
        return np.exp(np.interp(np.log10(redshift), _LOG_Z, self._log_volume))

    def dimming(self, redshift: Floats, log_nh: Floats) -> Floats:
        """log₁₀ of luminosity over flux."""
        if not isinstance(self.spectrum, RateTable):
            return self._sphere(redshift) + (self.spectrum - 2) * np.log10(1 + redshift)
        table = self.spectrum
        # With the distance taken out, the table varies slowly even near z = 0.
        slow = table.log_per_luminosity + self._sphere(table.redshift)[:, None]
        between = Mesh((Axis(table.redshift), Axis(table.log_nh))).interpolation(
            np.clip(redshift, *table.redshift[[0, -1]]), np.clip(log_nh, *table.log_nh[[0, -1]])
        )
        return self._sphere(redshift) - between @ slow.ravel()

    def _sphere(self, redshift: Floats) -> Floats:
        return np.interp(np.log10(redshift), _LOG_Z, self._log_sphere)
