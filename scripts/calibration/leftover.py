"""Measure what the laws leave over for the built-in EPIC PSFs, and write `leftover.csv`.

    python -m scripts.calibration.leftover

Each node is the mean over bands, backgrounds and thresholds, in units of σ. The PSFs turn with the
azimuth and are otherwise the same in all sectors, so the sectors share their simulations.
"""

from importlib.resources import files

import numpy as np

from scripts.calibration.scenes import CENTRE, band_psf, log_uniform, looking_off_axis, make_image
from sensmap.calibration.choice import FROM_LAW, Calibration
from sensmap.calibration.grid import SECTORS
from sensmap.compiled.threads import run_in_threads
from sensmap.maps.curves import MEAN
from sensmap.maps.delta_c import delta_c_moments
from sensmap.maps.field import Field
from sensmap.maps.limits import limits_at
from sensmap.missions.epic.psf import CAMERAS
from sensmap.simulation.fitter import inject_and_fit
from sensmap.simulation.measure import fit_trend
from sensmap.simulation.scene import Scene

LAWS_ALONE = Calibration("laws", "", FROM_LAW, FROM_LAW)
ANGLES = (0, 3, 6, 9, 12, 15, 20)
SETTINGS = 48
FITS = 3000
TARGET = np.array([[CENTRE, CENTRE]])


def leftover(node):
    camera, offaxis = node
    rng, excesses = np.random.default_rng([4, CAMERAS.index(camera), offaxis]), []
    for background in np.geomspace(0.003, 10, SETTINGS):
        geometry = looking_off_axis(4, offaxis, rng.uniform(0, 2 * np.pi))
        field = Field((make_image(background, band_psf(camera, rng.integers(1, 6)), geometry),))
        settings = {"detml": log_uniform(rng, 5, 20), "calibration": LAWS_ALONE, "threads": 1}
        (rate,) = limits_at(field, TARGET, curves=[MEAN], **settings).rate["MEAN"]
        law = delta_c_moments(field, TARGET, rate, LAWS_ALONE, threads=1)
        scene = Scene.at(field, CENTRE, CENTRE)
        fits = inject_and_fit(scene, np.full(FITS, rate), int(rng.integers(2**32)), threads=1)
        measured = fit_trend(fits.rate, fits.delta_c, rate).mean
        excesses.append((measured - law.mean.item()) / law.sigma.item())
    return np.mean(excesses)


def main():
    nodes = [(camera, offaxis) for camera in CAMERAS for offaxis in ANGLES]
    lines = [
        "# What the laws leave of R, in units of sigma. From scripts/calibration/leftover.py.",
        "camera,offaxis_arcmin,sector_phi,leftover",
    ]
    for (camera, offaxis), value in zip(nodes, run_in_threads(leftover, nodes, None), strict=True):
        lines += [f"{camera},{offaxis},{sector},{value:.3f}" for sector in SECTORS]
        print(f"{camera:5}{offaxis:3}′ {value:+.3f}")
    (files("sensmap.missions.epic") / "leftover.csv").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
