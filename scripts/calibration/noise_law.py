"""Fit the law of noise detections to blind searches of blank skies; write coverage/noise.json.

python -m scripts.calibration.noise_law [--fields 90] [--keep FILE.npy]

Every third field is left out of the fit, to test it. The shipped law takes 4 CPU-minutes.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from scipy import optimize

from scripts.calibration.scenes import band_psf, log_uniform
from sensmap.coverage import noise
from sensmap.detection.chain import Detector
from sensmap.maps.field import Field, Image
from sensmap.psf.geometry import Geometry
from sensmap.psf.profiles import GaussianPsf, KingPsf

SIDE, MARGIN, PIXEL_ARCSEC = 288, 6, 4.0
#: Skies times images, for each field.
IMAGES_SEARCHED = 60
THRESHOLDS = np.array([4, 5, 6, 7.5, 9])


def random_field(rng) -> Field:
    """Flat images with 0.01 to 500 background counts in the beam, unequally shared."""
    kind, images = rng.random(), rng.choice([1, 1, 1, 1, 2, 3, 3, 5, 9, 15])
    if kind < 0.6:
        psf = KingPsf(PIXEL_ARCSEC * log_uniform(rng, 0.55, 4), rng.uniform(1.35, 2.2))
    elif kind < 0.8:
        psf = GaussianPsf(PIXEL_ARCSEC * log_uniform(rng, 1, 5))
    else:
        psf = band_psf(rng.choice(["pn", "MOS1"]), rng.integers(1, 6))
    geometry, ones = (
        Geometry.square(PIXEL_ARCSEC, (SIDE / 2, SIDE / 2)),
        np.ones((SIDE, SIDE), "f4"),
    )
    shares = rng.dirichlet(np.full(images, 3))

    def field(level: float) -> Field:
        return Field(tuple(Image(ones * (level * s), psf, geometry, ones, None, s) for s in shares))

    counts = noise.variables(field(1), np.array([[SIDE // 2] * 2]), 6)[1, 0]
    return field(max(log_uniform(rng, 0.01 * images, 500) / counts, 4e-4 * images))


def blank_skies(field: Field, detml: float, skies: int, rng) -> np.ndarray:
    """The x, y, DET_ML and rate of all entries on that many skies, as rows."""
    detector, found = Detector(field, detml), []
    planes = detector.frame.planes(field, [image.background for image in field.images])
    for _ in range(skies):
        canvas = detector.new_canvas(rng.poisson(planes).astype(np.float32))
        entries = detector.entries(canvas, detector.search(canvas))
        found.append([entries.x, entries.y, entries.detml, entries.rate])
    return np.hstack(found)


def measure(number: int) -> np.ndarray:
    """For each threshold: the law's variables, the pixels searched and the entries."""
    rng = np.random.default_rng([41, number])
    field = random_field(rng)
    skies = max(IMAGES_SEARCHED // len(field.images), 8)
    x, y, detml, _ = blank_skies(field, THRESHOLDS[0], skies, rng)
    inner = SIDE - 2 * MARGIN
    detml = detml[np.abs(np.array([x, y]) - (SIDE - 1) / 2).max(axis=0) < inner / 2]
    values = mean_variables(field)
    return np.array([[*values, t, skies * inner**2, np.sum(detml >= t)] for t in THRESHOLDS])


def mean_variables(field: Field) -> np.ndarray:
    """All but DET_ML. A PSF that varies is sampled all over the field."""
    pixels = np.random.default_rng(0).integers(MARGIN, SIDE - MARGIN, (12, 2))
    return noise.variables(field, pixels, 0)[:-1].mean(axis=1)


def predicted(rows: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Entries above each threshold, for measurements of shape (field, threshold, column)."""
    values = np.moveaxis(rows, 2, 0)
    correction = np.tensordot(coefficients, [*noise.terms(values[:-2]).values()], 1)
    return values[-2] * noise.gaussian_density(values[:-2]) * np.exp(correction)


def fit(rows: np.ndarray) -> np.ndarray:
    """Least squares in the roots of the numbers between thresholds, which are independent."""

    def roots(above: np.ndarray) -> np.ndarray:
        return 2 * np.sqrt(np.maximum(-np.diff(above, append=0), 0) + 0.25)

    start = np.zeros(len(noise.terms(rows[0, 0, :-2])))
    seen = roots(rows[..., -1])
    return optimize.least_squares(lambda c: (roots(predicted(rows, c)) - seen).ravel(), start).x


def report(label: str, rows: np.ndarray, coefficients: np.ndarray) -> None:
    seen, expected = rows[..., -1], predicted(rows, coefficients)
    print(f"{label}, {len(rows)} fields: DET_ML, entries, seen over law, scatter beyond Poisson's")
    for threshold, n, mean in zip(THRESHOLDS, seen.T, expected.T, strict=True):
        excess = np.sqrt(max(np.sum((n - mean) ** 2 / mean - 1) / mean.sum(), 0))
        print(f"{threshold:6.1f}{n.sum():8.0f}{n.sum() / mean.sum():8.2f}{excess:8.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fields", type=int, default=90)
    parser.add_argument("--keep", type=Path, help="the measurements: read if there, else written")
    args = parser.parse_args()
    is_kept = args.keep is not None and args.keep.exists()
    rows = np.load(args.keep) if is_kept else np.array([*map(measure, range(args.fields))])
    if args.keep:
        np.save(args.keep, rows)
    is_test = np.arange(len(rows)) % 3 == 2
    coefficients = fit(rows[~is_test])
    report("Fitted", rows[~is_test], coefficients)
    report("Left out", rows[is_test], coefficients)
    values = np.vstack(rows[..., :-2])
    law = {
        "ranges": np.column_stack([values.min(axis=0), values.max(axis=0)]).round(3).tolist(),
        "terms": dict(zip(noise.terms(values[0]), coefficients.round(4).tolist(), strict=True)),
    }
    Path(noise.__file__).with_suffix(".json").write_text(json.dumps(law, indent=1) + "\n")
