"""Check the shipped calibration on settings and seeds that it was not fitted to.

    python -m scripts.calibration.check [--field BKG EXP] [--only NAME ...] [--verbose]

With a real background and exposure map, pixels of that field are checked too. It prints the table
in docs/accuracy.md, and takes about ten minutes of CPU time.
"""

import argparse

import numpy as np

from scripts.calibration.scenes import (
    CENTRE,
    band_psf,
    gap,
    log_uniform,
    looking_off_axis,
    make_image,
)
from sensmap.calibration.choice import MEASURED
from sensmap.compiled.threads import run_in_threads
from sensmap.maps.curves import MEAN, requested_curves
from sensmap.maps.field import Field
from sensmap.maps.limits import limits_at
from sensmap.missions.bands import BANDS
from sensmap.missions.epic.ecf import relative_rate
from sensmap.missions.epic.psf import CAMERAS
from sensmap.observation.loading import load_observation
from sensmap.psf.geometry import Geometry
from sensmap.psf.profiles import KingPsf
from sensmap.simulation.checks import BESIDE_GAPS, NOISE, check_pixels, sample_pixels
from sensmap.simulation.scene import Scene

CURVES = requested_curves([10, 2.3], [10, 50, 90, 95])
TARGET = np.array([[CENTRE, CENTRE]])
BACKGROUNDS = (0.003, 0.01, 0.04, 0.2, 1, 10)
THRESHOLDS = (5, 6, 10, 20)


def epic(rng, camera=None, band=None):
    geometry = looking_off_axis(4, rng.uniform(0, 15), rng.uniform(0, 2 * np.pi))
    return band_psf(camera or rng.choice(CAMERAS), band or rng.integers(1, 6)), geometry


def king(rng):
    return KingPsf(4 * rng.choice([1, 1.5, 2.5, 4]), rng.choice([1.5, 1.656, 2])), Geometry.square(
        4
    )


def whole_chip(psfs, rng):
    for background in BACKGROUNDS:
        for detml in THRESHOLDS:
            yield Field((make_image(background, *psfs(rng)),)), TARGET, detml


def beside_gaps(rng):
    for background in BACKGROUNDS:
        for detml in THRESHOLDS:
            on_chip = 1
            while not BESIDE_GAPS[0] <= on_chip <= BESIDE_GAPS[1]:
                live = (
                    gap(rng.uniform(0, 2 * np.pi), rng.uniform(0.6, 4), rng.uniform(1.5, 6)) > 0.5
                )
                psf = epic(rng) if rng.random() < 0.6 else king(rng)
                field = Field((make_image(background, *psf, (live, live)),))
                limits = limits_at(field, TARGET, detml=6, curves=[MEAN], calibration=MEASURED)
                on_chip = limits.on_chip[0]
            yield field, TARGET, detml


def joint(rng):
    """Cameras × bands, then copies of one PSF. Exposures are equal, or as unequal as 20:1."""
    layouts = [
        (2, [4]),
        (3, [3]),
        (1, [2, 5]),
        (3, [2, 4]),
        (1, [1, 2, 3, 4, 5]),
        (3, [1, 2, 3, 4, 5]),
    ]
    for ratio in (1, 20):
        for cameras, bands in layouts:
            level, (_, geometry) = log_uniform(rng, 0.005, 0.5), epic(rng)
            parts = [
                (camera, band, time)
                for camera, time in zip(
                    CAMERAS, rng.permutation(np.geomspace(1, ratio, cameras)), strict=False
                )
                for band in bands
            ]
            rates = np.array([t * relative_rate(c, "Thin", BANDS[b]) for c, b, t in parts])
            images = [
                make_image(
                    level * t * (3 if c == "pn" else 1) / ratio**0.5,
                    band_psf(c, b),
                    geometry,
                    share=share,
                )
                for (c, b, t), share in zip(parts, rates / rates.sum(), strict=True)
            ]
            yield Field(tuple(images)), TARGET, rng.choice(THRESHOLDS)
        for count in (2, 3, 4, 6, 9, 15):
            level, psf, times = (
                log_uniform(rng, 0.01, 2),
                king(rng),
                np.geomspace(1, 1 / ratio, count),
            )
            images = [make_image(level * time, *psf, share=time / times.sum()) for time in times]
            yield Field(tuple(images)), TARGET, rng.choice(THRESHOLDS)


def real_field(files, gaps, rng):
    field = load_observation(files[0], exposure=files[1]).field
    for pixel in sample_pixels(field, 48, calibration=MEASURED, detml=6, seed=77)[gaps][:24]:
        yield field, pixel[None], rng.choice(THRESHOLDS)


def errors_of(case):
    """In per cent of the limit for MEAN, in points for the others, and as a factor for noise."""
    seed, (field, pixels, detml) = case
    fits = int(np.clip(30_000 * (8 / Scene.at(field, *pixels[0]).effort) ** 0.6, 6000, 30_000))
    settings = {"detml": detml, "curves": CURVES, "calibration": MEASURED}
    checks = check_pixels(field, pixels, fits=fits, seed=seed, threads=1, **settings)
    noise = checks.pop(NOISE)
    errors = [100 * (check.measured[0] - check.promised[0]) for check in checks.values()]
    return [*errors, fits * noise.measured[0], fits * noise.promised[0]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--field", nargs=2, metavar=("BKG", "EXP"))
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--seed", type=int, default=11)
    parser.add_argument("--verbose", action="store_true")
    args = parser.parse_args()
    suites = {
        "EPIC": lambda rng: whole_chip(epic, rng),
        "King": lambda rng: whole_chip(king, rng),
        "Gaps": beside_gaps,
        "Joint": joint,
    }
    if args.field:
        suites["Field"] = lambda rng: real_field(args.field, 0, rng)
        suites["Field gaps"] = lambda rng: real_field(args.field, 1, rng)

    print("Worst error (rms) over the settings; noise as measured / promised detections")
    print("| Settings |", " | ".join(curve.name for curve in CURVES), "| Noise |")
    for index, (name, suite) in enumerate(suites.items()):
        if args.only and name not in args.only:
            continue
        cases = list(suite(np.random.default_rng([args.seed, index])))
        errors = np.array(list(run_in_threads(errors_of, enumerate(cases, 100 * args.seed), None)))
        cells = [
            f"{column[np.abs(column).argmax()]:+.1f} ({np.sqrt(np.mean(column**2)):.1f})"
            for column in errors.T[:-2]
        ]
        noise = errors[:, -2].sum() / errors[:, -1].sum()
        print(f"| {name} ({len(cases)}) |", " | ".join(cells), f"| {noise:.2f} |", flush=True)
        for (field, _, detml), row in zip(cases if args.verbose else (), errors, strict=False):
            first = field.images[0]
            setting = f"{len(field.images)} × {first.psf.label}, b {first.background.max():.3g}"
            print(f"    {setting:45} DET_ML {detml:2}", *(f"{value:5.1f}" for value in row))


if __name__ == "__main__":
    main()
