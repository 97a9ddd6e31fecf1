"""Energy bands, and how the catalogues' spectrum spreads its flux over them.

That spectrum is a power law of photon index 1.7, absorbed by N_H = 3e20 cm⁻².
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from sensmap.errors import SensmapError

PHOTON_INDEX = 1.7
#: The edges of bands 1–5 in keV, and each band's share of the 0.2–12 keV flux, computed with the
#: absorption of Morrison & McCammon (1983).
EDGES_KEV = (0.2, 0.5, 1.0, 2.0, 4.5, 12.0)
FLUX_SHARES = (0.068, 0.119, 0.166, 0.250, 0.398)
#: Above this, an edge was surely given in eV.
MAX_KEV = 100.0


@dataclass(frozen=True)
class Band:
    """An energy range in keV. `name` is what it was called, where that matters."""

    low: float
    high: float
    name: str = field(default="", compare=False, repr=False)

    @property
    def number(self) -> int | None:
        """The XMM-Newton pipeline's number for this band, if it has one."""
        return next((number for number, band in BANDS.items() if band == self), None)

    def __str__(self) -> str:
        return self.name or str(self.number or self.in_kev())

    def in_kev(self) -> "Band":
        """The same band, written LO:HI even if it has a number."""
        return Band(self.low, self.high, f"{self.low:g}:{self.high:g}")

    def overlaps(self, other: "Band") -> bool:
        return self.low < other.high and other.low < self.high

    def integrate(self, per_band: ArrayLike) -> float:
        """This band's part of a quantity given for bands 1–5, spread within each as flux is."""
        power = 2 - PHOTON_INDEX
        cumulative = np.concatenate([[0], np.cumsum(per_band)])
        low, high = np.interp(
            [self.low**power, self.high**power], np.power(EDGES_KEV, power), cumulative
        )
        return float(high - low)

    @property
    def flux_share(self) -> float:
        """The share of the 0.2–12 keV flux."""
        return self.integrate(FLUX_SHARES)


BANDS = {number: Band(*edges) for number, edges in enumerate(pairwise(EDGES_KEV), start=1)} | {
    6: Band(0.2, 2.0),
    7: Band(2.0, 12.0),
    8: Band(0.2, 12.0),
    9: Band(0.5, 4.5),
}
#: Stands in for an unknown band.
DEFAULT_BAND = BANDS[4]

_NUMBER = r"\s*(\d+\.?\d*|\.\d+)\s*"
_RANGE = re.compile(rf"{_NUMBER}[:\-–]{_NUMBER}(?:kev)?", re.IGNORECASE)


def parse_band(spec: object) -> Band:
    """A band from its number (1–9), from ``LO:HI`` in keV, or from a Band."""
    if isinstance(spec, Band):
        return spec
    text = str(spec).strip()
    for number, band in BANDS.items():
        if text == str(number):
            return Band(band.low, band.high, text)
    match = _RANGE.fullmatch(text)
    if match is None:
        raise SensmapError(f"band {text!r} is neither a number from 1 to 9 nor LO:HI in keV")
    low, high = map(float, match.groups())
    if not 0 < low < high <= MAX_KEV:
        raise SensmapError(f"band {text!r} needs 0 < LO < HI <= {MAX_KEV:g}, in keV")
    return Band(low, high)


def union_flux_share(
    bands: Iterable[Band], flux: Callable[[Band], float] = lambda band: band.flux_share
) -> float:
    """The flux that lies in at least one of the bands; by default, as a share of 0.2–12 keV."""
    total = reached = 0.0
    for band in sorted(bands, key=lambda band: band.low):
        if band.high > reached:
            total += flux(Band(max(band.low, reached), band.high))
            reached = band.high
    return total
