"""The extragalactic source counts of Lehmer et al. (2012, ApJ 752, 46), in any band."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.crowding.surroundings import SourceCounts

#: Fluxes in another band are scaled from the nearer of the two by a power law of this photon index.
PHOTON_INDEX = 1.7
# A Galactic column of 3e20 cm⁻² is opaque below about this energy in keV.
_OPAQUE_BELOW = 0.3
_FLUX_RANGE = (1e-18, 1e-10)
_PIVOT = 1e-14


class _Law(NamedTuple):
    """dN/dS = K × 1e14 × (S / 1e-14)^−faint per deg², with the slope `bright` above a break."""

    k: float
    faint: float
    bright: float
    break_flux: float

    def above(self, flux: NDArray) -> NDArray[np.float64]:
        x, at_break = flux / _PIVOT, self.break_flux / _PIVOT
        beyond = at_break ** (self.bright - self.faint) * np.fmax(x, at_break) ** (1 - self.bright)
        below = np.fmin(x, at_break) ** (1 - self.faint) - at_break ** (1 - self.faint)
        return self.k * (beyond / (self.bright - 1) + below / (self.faint - 1))


#: AGN and galaxies, by band in keV.
_LAWS = {
    (0.5, 2.0): (_Law(169.56, 1.49, 2.48, 6.0e-15), _Law(2.82, 2.22, 2.22, _PIVOT)),
    (2.0, 8.0): (_Law(573.13, 1.32, 2.55, 6.4e-15), _Law(1.10, 2.29, 2.29, _PIVOT)),
}


@lru_cache(maxsize=16)
def typical_counts(band: tuple[tuple[float, float], ...]) -> SourceCounts:
    """By flux in erg cm⁻² s⁻¹ within these ranges of keV."""
    soft, hard = _LAWS
    # A fit of a broad band gets most of its photons from the soft end.
    nearest = hard if band[0][0] >= 1.5 else soft
    counts = SourceCounts.tabulate(
        lambda s: np.sum([law.above(s) for law in _LAWS[nearest]], axis=0), *_FLUX_RANGE
    )
    return counts.scaled(_energy_flux(band) / _energy_flux([nearest]))


def _energy_flux(band: Sequence[tuple[float, float]]) -> float:
    power = 2 - PHOTON_INDEX
    edges = [(max(low, min(_OPAQUE_BELOW, 0.8 * high)), high) for low, high in band]
    return sum(high**power - low**power for low, high in edges)
