"""The PSF in an XMM-Newton calibration file, ``XRTn_XPSF_nnnn.CCF``."""

from typing import Any

import numpy as np

from sensmap.errors import SensmapError
from sensmap.psf.base import Psf, digest
from sensmap.psf.profiles import EllipticalPsf

XPSF_TABLE = "ELLBETA_PARAMS"


def xpsf_model(table: Any, energy_kev: float, name: str) -> Psf:
    """The ELLBETA model at one energy, averaged over azimuth."""
    missing = {"ENERGY", "THETA", "PARAMS"} - {column.upper() for column in table.names}
    if missing:
        raise SensmapError(f"{name}: {XPSF_TABLE} lacks the column {min(missing)}")
    energy, theta = table["ENERGY"] / 1000, table["THETA"]
    given = np.array(table["PARAMS"].tolist(), float)
    if given.ndim != 2 or given.shape[1] < 3:
        raise SensmapError(f"{name}: {XPSF_TABLE} needs rows of PARAMS with 3 or 5 numbers")
    parameters = np.pad(given, ((0, 0), (0, 2)))[:, :5]
    # Where there is no Gaussian, its width is a dummy: carry width × peak, so that it has no say.
    parameters[:, 4] *= parameters[:, 3] > 0
    parameters[:, 3] *= parameters[:, 4]

    angles, rows = np.unique(theta), []
    for angle in angles:
        energies = np.unique(energy[theta == angle])
        means = [parameters[(theta == angle) & (energy == e)].mean(axis=0) for e in energies]
        rows.append([np.interp(energy_kev, energies, column) for column in np.transpose(means)])
    core, alpha, ellipticity, weighted_fwhm, peak = np.transpose(rows)
    if not np.all((core > 0) & (alpha > 0) & (ellipticity >= 0) & (ellipticity < 1) & (peak >= 0)):
        raise SensmapError(f"{name}: {XPSF_TABLE} holds parameters that are out of range")

    label, offaxis = f"xpsf:{digest(np.array(rows), angles)}", np.degrees(angles, dtype=float) * 60
    has_gaussian = peak > 0
    if not has_gaussian.any():
        return EllipticalPsf(label, offaxis, core, alpha, ellipticity)
    fwhm = np.interp(
        offaxis, offaxis[has_gaussian], weighted_fwhm[has_gaussian] / peak[has_gaussian]
    )
    return EllipticalPsf(label, offaxis, core, alpha, ellipticity, fwhm, peak)
