"""Energy conversion factors of the EPIC cameras, in 1e11 ct cm² erg⁻¹."""

from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from math import sqrt

import numpy as np

from sensmap.errors import SensmapError
from sensmap.missions.bands import BANDS, EDGES_KEV, FLUX_SHARES, Band
from sensmap.missions.ecf import Spectrum
from sensmap.missions.tabulated import TabulatedConversion, ecfxa_origin, ecfxa_table

# The 3XMM catalogue's values for bands 1, 2, 3, 4, 5, 9, 6, 7 and 8, in that order.
_COLUMNS = (1, 2, 3, 4, 5, 9, 6, 7, 8)
_3XMM: dict[tuple[str, str], tuple[float, ...]] = {
    ("pn", "Open"): (16.9783, 10.0696, 6.1551, 1.9844, 0.5782, 5.0980),
    ("pn", "Thin"): (9.5248, 8.1210, 5.8670, 1.9527, 0.5774, 4.5586, 7.39, 1.11, 3.32),
    ("pn", "Medium"): (8.3696, 7.8681, 5.7673, 1.9290, 0.5764, 4.4602, 7.01, 1.10, 3.19),
    ("pn", "Thick"): (5.1065, 6.0479, 4.9893, 1.8282, 0.5698, 3.7636, 5.41, 1.06, 2.59),
    ("MOS1", "Open"): (3.0896, 2.1152, 2.1387, 0.7491, 0.1452, 1.5035),
    ("MOS1", "Thin"): (1.7345, 1.7461, 2.0407, 0.7375, 0.1450, 1.3843, 1.93, 0.38, 0.93),
    ("MOS1", "Medium"): (1.5258, 1.6974, 2.0058, 0.7292, 0.1451, 1.3584, 1.85, 0.38, 0.90),
    ("MOS1", "Thick"): (0.9977, 1.3792, 1.7871, 0.6991, 0.1430, 1.2035, 1.53, 0.37, 0.78),
    ("MOS2", "Open"): (3.1094, 2.1309, 2.1407, 0.7531, 0.1528, 1.5097),
    ("MOS2", "Thin"): (1.7336, 1.7572, 2.0426, 0.7418, 0.1528, 1.3894, 1.93, 0.39, 0.94),
    ("MOS2", "Medium"): (1.5223, 1.7082, 2.0079, 0.7333, 0.1524, 1.3634, 1.85, 0.39, 0.91),
    ("MOS2", "Thick"): (0.9907, 1.3869, 1.7887, 0.7030, 0.1502, 1.2076, 1.53, 0.37, 0.78),
}
_SOFT, _HARD = Band(0.5, 2.0), Band(2.0, 10.0)
_TYPICAL_FILTER = "Medium"


@dataclass(frozen=True)
class CatalogueConversion:
    """The `Conversion` of the 3XMM catalogue. Fluxes are shares of that in 0.2–12 keV."""

    camera: str
    filter: str | None
    origin = "3XMM catalogue"

    def ecf(self, band: Band) -> float | None:
        return catalogue_ecf(self.camera, self.filter, band)

    def flux(self, band: Band) -> float:
        return band.flux_share

    def rate(self, band: Band) -> float:
        return relative_rate(self.camera, self.filter, band)

    def mean_energy_kev(self, band: Band) -> float:
        return psf_energy_kev(band)


@cache
def spectrum_conversion(
    camera: str, filter_name: str | None, date: str | None, spectrum: Spectrum
) -> TabulatedConversion:
    """From `ecfxa`, for the response of that date. With an unknown filter it gives no flux."""
    from ecfxa import XMMEPIC

    plain = _plain(filter_name)
    known = plain in XMMEPIC.filters
    epic = partial(XMMEPIC, f"E{camera.upper()}", plain if known else _TYPICAL_FILTER, date=date)
    try:
        table = ecfxa_table(epic, "1 2 3 4 5 HARD 6 7 8 9 SOFT", spectrum)
    except ValueError:
        raise SensmapError(f"--spectrum: XMM-Newton has no ECFs for DATE-OBS {date}") from None
    return TabulatedConversion(ecfxa_origin(spectrum), table, gives_flux=known)


def catalogue_ecf(camera: str | None, filter_name: str | None, band: Band | None) -> float | None:
    """The ECF for the flux in `band` itself, or None where the catalogue's values give none.

    Bands 1–9 are covered, with 0.5–2 and 2–10 keV, which follow from bands 1–5.
    """
    row = _row(camera, filter_name)
    if row is None or band is None or band not in (*BANDS.values(), _SOFT, _HARD):
        return None
    listed = dict(zip(_COLUMNS, row, strict=False))
    if band.number in listed:
        return listed[band.number]
    # The mirrors collect almost nothing above 10 keV, so 2–10 keV has the counts of 2–12 keV.
    counted = BANDS[7] if band == _HARD else band
    return _rate(row, counted) / band.flux_share


def relative_rate(camera: str, filter_name: str | None, band: Band) -> float:
    """An EPIC camera's rate in any band, good enough to share counts but not to give a flux."""
    return _rate(_row(camera, filter_name) or _3XMM[camera, _TYPICAL_FILTER], band)


def psf_energy_kev(band: Band) -> float:
    """The mean energy of the photons that EPIC counts in a band, at which the PSF is taken."""
    cuts = [band.low, *(edge for edge in EDGES_KEV if band.low < edge < band.high), band.high]
    pieces = [Band(*edges) for edges in pairwise(cuts)]
    energies = [sqrt(piece.low * piece.high) for piece in pieces]
    rates = [relative_rate("pn", None, piece) for piece in pieces]
    return float(np.average(energies, weights=rates if any(rates) else None))


def _row(camera: str | None, filter_name: str | None) -> tuple[float, ...] | None:
    return _3XMM.get((camera or "", _plain(filter_name)))


def _plain(filter_name: str | None) -> str:
    return (filter_name or "").strip().rstrip("12").capitalize()


def _rate(row: tuple[float, ...], band: Band) -> float:
    """The rate in a band per unit of 0.2–12 keV flux."""
    return band.integrate(np.multiply(row[:5], FLUX_SHARES))
