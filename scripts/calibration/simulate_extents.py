"""Fit extended sources with a free core radius on random scenes, for `fit_extents.py`.

    python -m scripts.calibration.simulate_extents FOLDER

It takes about a quarter of an hour of CPU time, and takes up where it stopped.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from scripts.calibration.scenes import (
    CENTRE,
    band_psf,
    log_uniform,
    looking_off_axis,
    make_image,
    pipeline_images,
    random_defects,
    random_psf,
)
from sensmap.maps.extent import Extent
from sensmap.maps.field import Field
from sensmap.missions.epic.psf import CAMERAS
from sensmap.simulation.free_extent import ExtentScene
from sensmap.theory.detml import delta_c_from_detml

#: The scenes from `FIRST_PIPELINE` on all have cameras × bands, as a pipeline's fit has.
SCENES, FIRST_PIPELINE = 700, 620
# Between the rates that are injected, and how many rungs at most go beyond those of detection.
STEP, MOST_BRIGHT_RUNGS = 1.27, 7


def cameras(rng, count):
    """Of one band, with exposures that may differ much and gaps of their own."""
    geometry = looking_off_axis(4, 15 * rng.random() ** 0.7, rng.uniform(0, 2 * np.pi))
    level, band, parts = log_uniform(rng, 0.002, 5), rng.integers(2, 6), []
    lowest, equal_backgrounds = rng.choice([1, 0.25, 0.25, 0.05]), rng.random() < 0.3
    other = random_psf(rng) if rng.random() < 0.25 else None
    for index in range(count):
        share = log_uniform(rng, lowest, 1) if index else 1
        defects = random_defects(rng) if rng.random() < 0.15 else (1.0, 1.0)
        background = level * (1 if equal_backgrounds else share * log_uniform(rng, 0.7, 1.4))
        psf = other or (band_psf(CAMERAS[index % 3], band), geometry)
        parts.append((background, *psf, defects, share))
    return parts


def extended_scene(index):
    """A field, and a source that the fit's range of core radii holds, or nearly."""
    rng = np.random.default_rng([6, index])
    kind = rng.random() if index < FIRST_PIPELINE else 1
    if kind < 0.55:
        wide = rng.random() < 0.12
        background = log_uniform(rng, 3e-4, 40) if wide else log_uniform(rng, 0.002, 5)
        defects = random_defects(rng) if rng.random() < 0.4 else (1.0, 1.0)
        parts = [(background, *random_psf(rng), defects, 1)]
    elif kind < 0.92:
        parts = cameras(rng, rng.choice([2, 3, 3, 3, 3, 4, 6]))
    else:
        parts = pipeline_images(rng)
    total = sum(share for *_, share in parts)
    field = Field(tuple(make_image(*rest, share / total) for *rest, share in parts))
    if rng.random() < 0.2:
        field = replace(field, ecut=log_uniform(rng, 6, 25))
    core = np.clip(log_uniform(rng, 1.1, 26), 1.2, min(21, 2 * field.ecut))
    return field, Extent(core * field.images[0].geometry.pixel_arcsec)


def rough_ladder(scene):
    """Rates around the thresholds of DET_ML 4 to 22, and on to where EXT_ML reaches about 20."""
    b = np.fmax(scene.point.background, 1e-30)
    trials = np.geomspace(1, 1e6, 60) / scene.point.counts_per_rate
    expected = b + trials[:, None, None] * scene.source.mean(axis=0)
    asimov = scene.fit_counts(expected)
    faint, clear = delta_c_from_detml([4, 22], len(b) + 3) - len(b) - 2
    low, high = np.interp(np.log([faint, clear]), np.log(asimov.delta_c + 1e-9), np.log(trials))
    resolved = np.interp(36, np.maximum.accumulate(asimov.gain), np.log(trials))
    logs = np.arange(low - 0.6, high + 0.5, np.log(STEP))
    bright = min(np.ceil((resolved + 0.4 - logs[-1]) / np.log(STEP)), MOST_BRIGHT_RUNGS)
    return np.exp([*logs, *np.linspace(logs[-1], resolved + 0.4, max(int(bright), 0) + 1)[1:]])


def measure(index):
    field, extent = extended_scene(index)
    scene = ExtentScene.at(field, CENTRE, CENTRE, extent)
    rates = np.array([0, *rough_ladder(scene)])
    count = int(np.clip(850 * (100 / scene.effort) ** 0.6, 150, 700))
    fits = scene.inject_and_fit(np.repeat(rates, count), [7, index])
    columns = {"fitted": fits.rate, "delta_c": fits.delta_c, "gain": fits.gain}
    return {"rates": rates} | {k: v.reshape(-1, count).astype("f4") for k, v in columns.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for index in tqdm(range(SCENES)):
        if not (path := folder / f"extent-{index}.npz").exists():
            np.savez(path, **measure(index))


if __name__ == "__main__":
    main()
