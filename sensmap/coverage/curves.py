"""One curve of sky area against amplitude. Fluxes are log₁₀, and may be rates or counts."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
# Less than this share of a survey is less than a pixel of it.
NO_AREA = 1e-8


@dataclass(frozen=True, eq=False)
class AreaCurve:
    """Area against flux: linear in log flux, zero below the first row and level past the last."""

    log_flux: Floats
    areas: Floats
    log_cut: float = -np.inf

    @property
    def total(self) -> float:
        return float(self.areas.max())

    def area(self, log_flux: Floats | float) -> Floats:
        area = np.interp(log_flux, self.log_flux, self.areas, left=0)
        return np.where((area > NO_AREA * self.total) & (self.log_cut <= log_flux), area, 0.0)

    def log_flux_at(self, share: float) -> float:
        """The flux at which the area first reaches a share of the total."""
        last = np.argmax(self.areas >= share * self.total)
        rows = slice(max(last - 1, 0), last + 1)
        return float(np.interp(share * self.total, self.areas[rows], self.log_flux[rows]))

    def above(self, log_cut: float) -> "AreaCurve":
        """The area for a catalogue that is cut at a flux."""
        return replace(self, log_cut=log_cut)
