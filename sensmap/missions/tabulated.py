"""ECFs from a table of bands, and the tables that `ecfxa` gives for any spectrum."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import log
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sensmap.missions.bands import Band
from sensmap.missions.ecf import ECF_UNIT, Spectrum

#: A band whose edges are not tabulated has an ECF only if interpolation risks less than this.
MAX_INTERPOLATION_ERROR = 0.02


@dataclass(frozen=True, eq=False)
class TabulatedConversion:
    """A `Conversion` from each band's ECF and observed flux.

    The first bands of `table` that reach an edge from one already reached fix the count and flux
    spectra there. Other bands are interpolated between those edges, in log E.

    Attributes
    ----------
    gives_flux
        False where only the ratios of the ECFs hold.
    """

    origin: str
    table: Mapping[Band, tuple[float, float]]
    gives_flux: bool = True

    def ecf(self, band: Band) -> float | None:
        if not self.gives_flux:
            return None
        if band in self.table:
            return self.table[band][0]
        edges, rates, _ = self._cumulative
        places = np.interp(np.log([band.low, band.high]), edges, np.arange(len(edges)), -1, -1)
        if places.min() < 0:
            return None
        # The error at a share t of the way through an interval, if its counts all lie to one side.
        interval, t = np.divmod(places, 1)
        risk = np.append(np.diff(rates), 0)[interval.astype(int)] @ (t * (1 - t))
        rate = self.rate(band)
        return rate / self.flux(band) if risk < MAX_INTERPOLATION_ERROR * rate else None

    def flux(self, band: Band) -> float:
        return self._between(band, self._cumulative[2])

    def rate(self, band: Band) -> float:
        return self._between(band, self._cumulative[1])

    def mean_energy_kev(self, band: Band) -> float:
        edges, rates, _ = self._cumulative
        middles = (edges[1:] + edges[:-1]) / 2
        log_energies = np.linspace(log(band.low), log(band.high), 65)
        density = np.exp(np.interp(log_energies, middles, np.log(np.diff(rates) / np.diff(edges))))
        return float(np.average(np.exp(log_energies), weights=density))

    def _between(self, band: Band, cumulative: NDArray) -> float:
        low, high = np.interp(np.log([band.low, band.high]), self._cumulative[0], cumulative)
        return float(high - low)

    @cached_property
    def _cumulative(self) -> NDArray[np.float64]:
        """Rising log E, with the rate and the flux below each."""
        below = {next(iter(self.table)).low: np.zeros(2)}
        for band, (ecf, flux) in self.table.items():
            step = np.array([ecf * flux, flux])
            if band.low in below:
                below.setdefault(band.high, below[band.low] + step)
            elif band.high in below:
                below[band.low] = below[band.high] - step
        return np.transpose([(log(edge), *below[edge]) for edge in sorted(below)])


def ecfxa_table(
    instrument: Callable[..., Any], names: str, spectrum: Spectrum
) -> dict[Band, tuple[float, float]]:
    """The `table` of a `TabulatedConversion`, from an `ecfxa` class and its names of bands.

    The ratio of its ECFs with and without the absorption corrected is the share of a band's flux
    that gets through.
    """
    index, column = spectrum.photon_index, spectrum.column_density
    table = {}
    for name in names.split():
        model = instrument(eband=name)
        low, high = model.ebands[name]
        observed, emitted = (float(model(column, index, abscorr=a).value) for a in (False, True))
        power = 2 - index
        unabsorbed = (high**power - low**power) / power if abs(power) > 1e-9 else log(high / low)
        table[Band(low, high)] = observed / ECF_UNIT, unabsorbed * emitted / observed
    return table


def ecfxa_origin(spectrum: Spectrum) -> str:
    return f"ecfxa for photon index {spectrum.photon_index:g}, N_H {spectrum.column_density:g}"
