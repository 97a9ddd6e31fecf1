"""Check each overlap rule against sources injected into two overlapping three-camera pointings.

usage: check_survey.py [POSITIONS [SEED]]   (default: 400 0)

Sources are put at evenly spread positions and recovered by the reference fitter. Nothing of the
survey code takes part in that: a joint fit there is one `Field` with all six images.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS
from scipy.stats import qmc

import sensmap
from sensmap.io.outputs import write_fits
from sensmap.maps.limits import thresholds
from sensmap.missions.epic.cameras import EPIC
from sensmap.observation.loading import load_observation
from sensmap.simulation.fitter import inject_and_fit
from sensmap.simulation.scene import Scene

#: RA, Dec, roll and seconds. The two grids are not a whole number of pixels apart.
POINTINGS = {"9000000101": (150.0, 2.0, 112.0, 30e3), "9000000201": (150.2, 2.0716, 251.0, 22e3)}
#: RA, Dec and radius in degrees: well inside both pointings, and around them both.
CIRCLES = {"overlap": (150.1, 2.036, 0.12), "whole survey": (150.1, 2.036, 0.42)}
RULES = ("deepest", "any", "joint")
SHARES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
DETML, TRIALS, PADDING = 6, 60, 200


def write_pointings(folder):
    """Write pipeline folders, and return their maps and one observation of all their images."""
    images, maps = [], []
    for obs_id, (ra, dec, roll, seconds) in POINTINGS.items():
        (folder / obs_id).mkdir(parents=True)
        for camera in EPIC:
            where = {"ra": ra, "dec": dec, "roll": roll, "obs_id": obs_id}
            images.append(sensmap.synthetic_pointing(camera=camera, exposure=seconds, **where))
            for name, hdus in images[-1].pipeline_files().items():
                write_fits(hdus, folder / obs_id / name)
        maps.append(sensmap.sensitivity_map(folder / obs_id, detml=DETML))
    roles = {
        role: [getattr(i, role) for i in images] for role in ("background", "exposure", "mask")
    }
    for hdus in roles.values():
        header = hdus[0].header.copy()
        header.update(CRPIX1=header["CRPIX1"] + PADDING, CRPIX2=header["CRPIX2"] + PADDING)
        hdus[0] = fits.PrimaryHDU(np.pad(hdus[0].data, PADDING), header)
    return maps, load_observation(**roles)


def spread(circle, count, seed):
    """Positions that fill a circle evenly."""
    ra, dec, radius = circle
    area, turn = qmc.Halton(2, seed=seed).random(count).T
    offsets = radius * np.sqrt(area) * np.exp(2j * np.pi * turn)
    return ra + offsets.real / np.cos(np.radians(dec + offsets.imag)), dec + offsets.imag


def pixel(wcs, position):
    return np.floor(wcs.wcs_world2pix([position], 0)[0] + 0.5).astype(int)


def value(image, wcs, position):
    x, y = pixel(wcs, position)
    return image[y, x] if 0 <= y < image.shape[0] and 0 <= x < image.shape[1] else np.nan


def detect(observation, position, fluxes, seed):
    """Whether each of TRIALS sources of each flux is detected."""
    scene = Scene.at(observation.field, *pixel(observation.wcs, position))
    rates = np.repeat(fluxes, TRIALS) * observation.total_ecf * 1e11
    found = inject_and_fit(scene, rates, seed, threads=1).delta_c
    return found.reshape(*np.shape(fluxes), TRIALS) >= thresholds(DETML, len(scene.gain))[-1]


def recover(maps, together, position, fluxes, seed):
    """The share that each rule detects of its row of `fluxes`."""
    limits = [value(each.flux["MEAN"], each.wcs, position) for each in maps]
    found = {
        index: detect(each.setup.observation, position, fluxes[:2], [*seed, index])
        for index, each in enumerate(maps)
        if np.isfinite(limits[index])
    }
    deepest, either = found[np.nanargmin(limits)][0], np.any(list(found.values()), axis=0)[1]
    return np.mean([deepest, either, detect(together, position, fluxes[2], [*seed, 2])], axis=-1)


def check(folder, name, maps, together, count, seed):
    region = folder / "circle.reg"
    region.write_text("icrs; circle({},{},{})".format(*CIRCLES[name]))
    fluxes, mosaics = [], []
    for rule in RULES:
        options = {"overlap": rule, "detml": DETML, "completeness": 90, "include": region}
        options["sources"] = "none"  # Each source is injected alone.
        survey = sensmap.survey_coverage(folder / "data", folder / name / rule, **options)
        table = survey.coverage["FLUX"]
        fluxes.append(np.interp(SHARES * survey.area_deg2, table["AREA_TRUE"], table["S"]))
        image, header = fits.getdata(survey.mosaics[0], "FLUX_C90", header=True)
        mosaics.append((image, WCS(header)))

    def is_covered(position):
        return any(np.isfinite(value(each.flux["MEAN"], each.wcs, position)) for each in maps)

    union = np.mean([*map(is_covered, zip(*spread(CIRCLES[name], 100_000, seed), strict=True))])
    shares = []
    for number, position in enumerate(zip(*spread(CIRCLES[name], count, seed), strict=True)):
        limits = [value(*mosaic, position) for mosaic in mosaics]
        if is_covered(position) and np.isfinite(limits).all() and has_data(together, position):
            trials = np.column_stack([fluxes, limits])
            shares.append(recover(maps, together, position, trials, [seed, number]))
    error = survey.area_deg2 / (union * np.pi * CIRCLES[name][2] ** 2) - 1
    print(f"{name}: {survey.area_deg2:.5f} deg2, {error:+.2%} from the union; {len(shares)} places")
    promised = np.append(SHARES, 0.9)
    print(f"  {'promised':10}" + "".join(f"{p:7.0%}" for p in SHARES) + "    C90  worst (points)")
    for rule, found in zip(RULES, np.mean(shares, axis=0), strict=True):
        worst = 100 * abs(found - promised).max()
        print(f"  {rule:10}" + "".join(f"{p:7.1%}" for p in found) + f"{worst:7.1f}", flush=True)


def has_data(observation, position):
    x, y = pixel(observation.wcs, position)
    return any(
        image.usable((slice(y, y + 1), slice(x, x + 1))) for image in observation.field.images
    )


def main(count=400, seed=0):
    with TemporaryDirectory() as name:
        folder = Path(name)
        maps, together = write_pointings(folder / "data")
        for circle in CIRCLES:
            check(folder, circle, maps, together, int(count), int(seed))


if __name__ == "__main__":
    main(*sys.argv[1:])
