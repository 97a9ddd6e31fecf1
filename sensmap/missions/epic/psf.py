"""The built-in PSFs of the EPIC cameras."""

import csv
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from sensmap.psf.profiles import EllipticalPsf

CAMERAS = ("pn", "MOS1", "MOS2")
#: The table was fitted outside the 60% radius only, and its cores are too wide. These two factors
#: on r₀ and α come from `scripts/calibration/epic_psf.py`.
CORE_FACTOR = 0.84
ALPHA_FACTOR = 0.96
_FLUX_RADIUS_ARCSEC = 300.0


@dataclass(frozen=True, eq=False)
class EpicPsf(EllipticalPsf):
    """A built-in PSF."""

    camera: str = ""

    @property
    def leftover(self) -> tuple[tuple[float, ...], ...]:
        """What the emulator leaves of R: rows of off-axis angle, sector, and R in units of σ."""
        return _rows("leftover.csv", self.camera)


def epic_psf(
    camera: str,
    energy_kev: float,
    *,
    core_factor: float = CORE_FACTOR,
    alpha_factor: float = ALPHA_FACTOR,
) -> EpicPsf:
    """The PSF of ``"pn"``, ``"MOS1"`` or ``"MOS2"``. Its shape is held outside 1–8.5 keV."""
    energy, offaxis, *parameters = _table(camera)
    core, alpha, ellipticity = (
        np.array([np.interp(energy_kev, energy[:, 0], by_energy) for by_energy in parameter.T])
        for parameter in parameters
    )
    return EpicPsf(
        label=f"EPIC {camera} {energy_kev:.3g} keV",
        offaxis_arcmin=offaxis[0],
        core_arcsec=core * core_factor,
        alpha=alpha * alpha_factor,
        ellipticity=ellipticity,
        flux_radius_arcsec=_FLUX_RADIUS_ARCSEC,
        camera=camera,
    )


def _table(camera: str) -> NDArray[np.float64]:
    """Energy, off-axis angle, r₀, α and e, each of shape (energy, angle)."""
    rows = np.array(_rows("psf.csv", camera))
    return rows.T.reshape(5, len(set(rows[:, 0])), -1)


@cache
def _rows(name: str, camera: str) -> tuple[tuple[float, ...], ...]:
    lines = files(__package__).joinpath(name).read_text().splitlines()
    return tuple(tuple(map(float, row[1:])) for row in csv.reader(lines) if row[0] == camera)
