"""Write the built-in EPIC PSF table, and choose and check its two global factors.

    python -m scripts.calibration.epic_psf DATA_FOLDER

The folder holds `epic-psf/elliptical_king.csv` (fits to the encircled-energy ellipses of STATiX)
and `emldetect/4xmm_rows.csv` (4XMM detections, one row for each camera and band).
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
from astropy.table import Table
from scipy.optimize import brentq

from sensmap import conditional_mean, delta_c_from_detml
from sensmap.maps.field import disc_offsets
from sensmap.missions import epic
from sensmap.missions.bands import BANDS
from sensmap.missions.epic.ecf import psf_energy_kev
from sensmap.psf.geometry import Geometry

CAMERAS = {"EPN": "pn", "EMOS1": "MOS1", "EMOS2": "MOS2"}
ENERGIES = {number: psf_energy_kev(band) for number, band in BANDS.items()}
# On axis in band 4: the SAS `eupper` manual at 15, 30, 45 and 60″, and the peak 4″ pixel of the
# pn template of Huang et al.
RADII = (15, 30, 45, 60)
ENCIRCLED = {
    "pn": (0.71, 0.88, 0.93, 0.95),
    "MOS1": (0.68, 0.83, 0.89, 0.92),
    "MOS2": (0.69, 0.83, 0.89, 0.93),
}
PN_PEAK = 0.073


def write_table(source):
    """Copy the fits. One whose minor core collapsed gives way to the next lower energy's."""
    table = Table.read(source)
    lines = [
        "# Elliptical King fits to the encircled-energy ellipses of STATiX (see LICENSE-statix).",
        "# Written by scripts/calibration/epic_psf.py.",
        "camera,energy_keV,offaxis_arcmin,core_arcsec,alpha,ellipticity",
    ]
    last_good = {}
    for camera, energy, offaxis, core, alpha, ellipticity, *_ in table:
        if core * (1 - ellipticity) > 1.5:
            last_good[offaxis] = f"{core},{alpha},{ellipticity}"
        lines.append(f"{CAMERAS[camera]},{energy},{offaxis},{last_good[offaxis]}")
    Path(epic.__file__).with_suffix(".csv").write_text("\n".join(lines) + "\n")


def stamp(psf, pixel_arcsec, radius, offaxis_arcmin=0.0):
    source = np.array([[offaxis_arcmin * 60 / pixel_arcsec, 0]])
    offsets = disc_offsets(radius).astype(float)
    return psf.pixel_fractions(Geometry.square(pixel_arcsec), source, offsets)[0, 0].astype(float)


def catalogue_ratios(rows, **factors):
    """Counts at which μ₃ₚ reaches each detection's ΔC, over the catalogue's counts."""

    def ratio(row):
        psf = epic.epic_psf(CAMERAS[row["camera"]], ENERGIES[row["band"]], **factors)
        p, delta_c = stamp(psf, 4, 15, row["offaxis_arcmin"]), delta_c_from_detml(row["det_ml"])
        counts = brentq(lambda s: conditional_mean(s, row["background"], p) - delta_c, 0.1, 1e4)
        return counts / (row["rate"] * row["exposure"])

    return [ratio(row) for row in rows if 4 <= row["det_ml"] <= 40]


def ratios_to_targets(rows, **factors):
    psfs = {camera: epic.epic_psf(camera, ENERGIES[4], **factors) for camera in ENCIRCLED}
    ratios = {
        f"{camera} within {radius}″": stamp(psfs[camera], 0.5, 2 * radius).sum() / target
        for camera, targets in ENCIRCLED.items()
        for radius, target in zip(RADII, targets, strict=True)
    }
    ratios["pn peak pixel"] = stamp(psfs["pn"], 4, 1).max() / PN_PEAK
    ratios["median 4XMM counts"] = np.median(catalogue_ratios(rows, **factors))
    return ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    write_table(data / "epic-psf" / "elliptical_king.csv")
    rows = Table.read(data / "emldetect" / "4xmm_rows.csv")

    def worst_error(factors):
        ratios = ratios_to_targets(rows, core_factor=factors[0], alpha_factor=factors[1])
        return max(abs(ratio - 1) for ratio in ratios.values())

    trials = itertools.product(np.arange(0.80, 0.93, 0.02), np.arange(0.95, 1.015, 0.01))
    print("best factors on r0 and alpha: {:.2f}, {:.2f}".format(*min(trials, key=worst_error)))
    print(f"model over target with the shipped {epic.CORE_FACTOR} and {epic.ALPHA_FACTOR}:")
    for name, ratio in ratios_to_targets(rows).items():
        print(f"  {name:22}{ratio:.3f}")


if __name__ == "__main__":
    main()
