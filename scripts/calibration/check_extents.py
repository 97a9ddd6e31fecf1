"""Check the limits of extended sources on settings and seeds that were not fitted.

    python -m scripts.calibration.check_extents [--fits N] [--seed N] [--verbose]

It prints the table in the docs, and takes about ten minutes of CPU time.
"""

import argparse

import numpy as np

from scripts.calibration.scenes import CENTRE, band_psf, gap, looking_off_axis, make_image
from sensmap.calibration.choice import MEASURED
from sensmap.maps.curves import requested_curves
from sensmap.maps.extent import Extent
from sensmap.maps.field import Field
from sensmap.missions.epic.psf import CAMERAS
from sensmap.simulation.checks import NOISE, check_pixels

CURVES = requested_curves([10], [10, 50, 90])
TARGET = np.array([[CENTRE, CENTRE]])
#: For each suite, the cameras' shares of the counts, and whether the source is beside a gap.
SUITES = {
    "One camera": ([1], False),
    "Three cameras": ([0.6, 0.2, 0.2], False),
    "One camera, beside a gap": ([1], True),
    "Three cameras × five bands": (np.outer([1, 3, 3, 2, 1], [0.06, 0.02, 0.02]).ravel(), False),
}
CORES, BACKGROUNDS = (6, 10, 17, 28, 48, 80), (0.003, 0.03, 0.3, 3)


def settings(shares, beside_gap, rng):
    """Each core radius once, and the corners of the range: the two ends at both extreme b."""
    pairs = [(core, b) for core in CORES[::5] for b in BACKGROUNDS[::3]]
    pairs += zip(CORES[1:-1], rng.permutation(BACKGROUNDS), strict=True)
    if len(shares) > 3:  # These fits are slow.
        pairs = zip(CORES[::2] + CORES[-1:], (0.03, 0.1, 0.003, 0.02), strict=True)
    for core, background in pairs:
        geometry = looking_off_axis(4, rng.uniform(0, 13), rng.uniform(0, 2 * np.pi))
        live = 1.0 * (gap(rng.uniform(0, 7), rng.uniform(1, 4), 3) > 0.5) if beside_gap else 1.0
        cameras = np.resize(CAMERAS, len(shares)) if len(shares) > 1 else [rng.choice(CAMERAS)]
        bands = np.arange(len(shares)) // 3 + (1 if len(shares) > 3 else rng.integers(2, 5))
        images = tuple(
            make_image(background * s / max(shares), band_psf(c, band), geometry, (live, live), s)
            for c, band, s in zip(cameras, bands, shares, strict=True)
        )
        yield Field(images), core, rng.choice([5, 6, 6, 10, 15]), rng.choice([3, 4, 6, 10])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=21)
    parser.add_argument("--verbose", action="store_true")
    args = parser.parse_args()
    print("Worst error (rms): per cent for MEAN, else points. Noise is measured / promised")
    print("| Settings |", " | ".join(curve.name for curve in CURVES), "| Noise |")
    for has_cut in (False, True):
        for index, (name, suite) in enumerate(SUITES.items()):
            rng, errors, noise = np.random.default_rng([args.seed, index, has_cut]), [], []
            for field, core, detml, ext_ml in settings(*suite, rng):
                extent = Extent(core, ext_ml if has_cut else None)
                fits = args.fits // (2 if len(field.images) > 3 else 1)
                how = {"fits": fits, "seed": int(rng.integers(2**31)), "extent": extent}
                checks = check_pixels(
                    field, TARGET, detml=detml, curves=CURVES, calibration=MEASURED, **how
                )
                noise.append([checks[NOISE].measured[0], checks.pop(NOISE).promised[0]])
                errors.append([100 * (c.measured[0] - c.promised[0]) for c in checks.values()])
                if args.verbose:
                    setting = f"{extent}, b {field.images[0].background.max():g}, DET_ML {detml}"
                    print(f"    {setting:62}", *(f"{e:5.1f}" for e in errors[-1]), flush=True)
            cells = [
                f"{column[np.abs(column).argmax()]:+.1f} ({np.sqrt(np.mean(column**2)):.1f})"
                for column in np.transpose(errors)
            ]
            name += ", with `--ext-ml`" * has_cut
            ratio = np.divide(*np.sum(noise, axis=0))
            print(f"| {name} |", " | ".join(cells), f"| {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
