"""The calibrations that a user can choose among."""

import hashlib
import json
import math
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from sensmap.calibration.grid import ResidualGrid
from sensmap.psf.base import Psf

#: Where the residual R, and the correction to σ, come from.
UNCORRECTED, FROM_FORMULA, FROM_LAW, FROM_LAW_AND_LEFTOVER, FROM_GRID = range(5)
_ANY = (0.0, math.inf)


@dataclass(frozen=True)
class Calibration:
    """How the asymptotic moments of ΔC are corrected, and where that is known to hold.

    Attributes
    ----------
    name, stated_error
        For summaries and headers.
    background_range, detml_range, sharpness_range, max_aliasing, max_images
        Pixels beyond these are flagged. `features.ImageTerms` defines sharpness and aliasing.
    """

    name: str
    stated_error: str
    mean_rule: int
    dispersion_rule: int
    grid: ResidualGrid | None = None
    background_range: tuple[float, float] = _ANY
    detml_range: tuple[float, float] = _ANY
    sharpness_range: tuple[float, float] = _ANY
    max_aliasing: float = math.inf
    max_images: float = math.inf

    def grid_for(self, psf: Psf) -> ResidualGrid | None:
        """The user's grid; or, for a built-in PSF, what the laws leave over, in units of σ."""
        if self.mean_rule == FROM_LAW_AND_LEFTOVER and (nodes := getattr(psf, "leftover", ())):
            return _leftover_grid(nodes)
        return self.grid

    @cached_property
    def digest(self) -> str:
        """Sixteen hex digits that change with the emulator's numbers, the rules or a grid."""
        tables = sorted(Path(__file__).parent.glob("*.json"))
        numbers = [json.loads(table.read_text()) for table in tables]
        numbers.append([self.mean_rule, self.dispersion_rule])
        if grid := self.grid:
            nodes = np.column_stack([grid.offaxis_arcmin, grid.sector_phi, grid.r_eml])
            numbers += [sorted(nodes.astype(float).tolist()), float(grid.sector_zero_deg)]
        return hashlib.sha256(json.dumps(numbers).encode()).hexdigest()[:16]


#: The emulator. Its stated error and ranges are those that `scripts/calibration/check.py` covers.
MEASURED = Calibration(
    "measured",
    "MEAN within 2% of sensmap's reference fitter (4% under 2.5 counts); emldetect itself may "
    "differ by up to 20%, which only your own grid removes",
    FROM_LAW_AND_LEFTOVER,
    FROM_LAW,
    background_range=(0.003, 10),
    detml_range=(5, 20),
    sharpness_range=(0.02, 2.0),
    max_aliasing=0.3,
    max_images=15,
)
#: The emulator of the fit with a free core radius; see `scripts/calibration/check_extents.py`.
MEASURED_EXTENTS = Calibration(
    "measured",
    "MEAN within 4% and completeness within 3 points of sensmap's reference fitter with a free "
    "core radius (15% and 6 points with ext-ml); emldetect itself may differ",
    FROM_LAW,
    FROM_LAW,
    background_range=(0.003, 5),
    detml_range=(5, 20),
    max_images=15,
)
NONE = Calibration(
    "none",
    "asymptotic theory alone; up to 20% from emldetect for one image (Huang et al.), and "
    "too shallow for joint fits",
    UNCORRECTED,
    UNCORRECTED,
)
#: Its ranges are those of the simulations of Huang et al.
CLOSED_FORM = Calibration(
    "closed-form",
    "the corrections of Huang et al. for one pn band-4 image; emldetect may differ by up to 20%",
    FROM_FORMULA,
    FROM_FORMULA,
    background_range=(0.005, 0.16),
    detml_range=(6, 10),
    max_images=1,
)


def from_grid(grid: ResidualGrid, name: str) -> Calibration:
    """A user's grid for R.

    A bare grid follows the recipe of Huang et al., with their correction to σ. One that
    `sensmap calibrate` built has the measured correction, and knows its own ranges.
    """
    if grid.origin is None:
        error = "that of your grid; Huang et al. reach 11% inside the hull and 17% outside"
        return Calibration(name, error, FROM_GRID, FROM_FORMULA, grid)
    return Calibration(
        name,
        f"that of your grid, measured against {grid.origin.fitter}; "
        "see its errors at left-out places (LOPO_*)",
        FROM_GRID,
        FROM_LAW,
        grid,
        grid.origin.background_range,
        grid.origin.detml_range,
    )


@cache
def _leftover_grid(nodes: tuple[tuple[float, float, float], ...]) -> ResidualGrid:
    offaxis_arcmin, sector_phi, leftover = np.transpose(nodes)
    return ResidualGrid(offaxis_arcmin, sector_phi, leftover)
