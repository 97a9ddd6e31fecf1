"""Fit the emulator of extended sources to `simulate_extents.py`, and write `extent_laws.json`.

    python -m scripts.calibration.fit_extents FOLDER

There is one set of laws for detection alone, and one for detection with a cut on the extent.
"""

import argparse
import json
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from scripts.calibration.fit_laws import binomial_misfit, fitted_misfit
from scripts.calibration.regression import Fit, subset
from scripts.calibration.scenes import CENTRE, log_uniform
from scripts.calibration.simulate import detection_columns
from scripts.calibration.simulate_extents import SCENES, extended_scene
from sensmap.calibration.choice import NONE
from sensmap.calibration.extent_features import FIRST_JOINT_FEATURE, Base, ExtentFeatures, corrected
from sensmap.maps.kernel.blocks import load_block, plan_pixels
from sensmap.maps.kernel.extent_features import BASE, FEATURES, feature_planes
from sensmap.maps.kernel.solver import Question
from sensmap.maps.selection import Selection, detection_probability, pass_probability
from sensmap.simulation.measure import fit_trend, joint_pass_rate
from sensmap.theory.detml import degrees_of_freedom, delta_c_from_detml

NAMES, LAWS = ExtentFeatures._fields, Selection._fields
RUNGS, CUTS_PER_SCENE = 24, 5


def scene_rows(index, rates, fitted, delta_c, gain):
    """A row for each threshold, and for each pair of thresholds; a column for each true rate."""
    field, extent = extended_scene(index)
    [(plan, _, ([y], [x]))] = plan_pixels(field, [CENTRE, CENTRE])
    block, images = load_block(extent.blurred(field), plan, NONE), len(field.images)
    dof, rng = degrees_of_freedom(images, extended=True), np.random.default_rng([8, index])
    trends = [(None, None)] + [
        (fit_trend(own, detection, rate), fit_trend(own, gained, rate))
        for rate, own, detection, gained in list(zip(rates, fitted, delta_c, gain, strict=True))[1:]
    ]

    def row(threshold, source, rate=1.0, error=np.inf):
        none, ranges = np.empty(0, "f4"), np.zeros((4, 2), "f4")
        question = Question(np.full(images + 1, threshold, "f4"), none, none, (0, 0), ranges)
        planes = feature_planes(block, plan, field, source, question)[:, y, x].astype(float)
        planes[BASE] -= np.log(block.exposure_unit)
        least = [threshold, source.least_gain or -np.inf]
        columns = detection_columns((delta_c >= least[0]) & (gain >= least[1]), fitted) | {
            "true": rates,
            "near": [len(pair[0].deviations) if pair[0] else 0 for pair in trends],
            "passing": [joint_pass_rate(pair, least) if pair[0] else 0 for pair in trends],
        }
        return {name: np.pad(own, (0, RUNGS - len(own))) for name, own in columns.items()} | {
            "base": planes[BASE:FEATURES],
            "features": planes[FEATURES:],
            "log_limit": np.log(rate),
            "limit_error": error,
            "cut": source.ext_ml is not None,
            "joint": images > 1,
        }

    # A rung's rate is MEAN for the threshold that its mean ΔC is.
    for rate, (trend, _) in zip(rates, trends, strict=True):
        if trend and trend.mean > delta_c_from_detml(3.5, dof):
            yield row(trend.mean, extent, rate, trend.mean_error / trend.mean)
    for _ in range(CUTS_PER_SCENE):
        threshold = delta_c_from_detml(log_uniform(rng, 4, 22), dof)
        yield row(threshold, replace(extent, ext_ml=log_uniform(rng, 1.8, 17)))


def importance(rows):
    """Less weight for what lies beyond the stated range of the calibration."""
    feature = dict(zip(NAMES, rows.features.T, strict=True))
    weight = np.where(feature["off_chip"] > 0.35, 0.4, 1)
    return (weight * np.where(feature["weakness"] < 0.12, 0.5, 1))[:, None]


def fit_set(rows, is_cut):
    """The ranges of the features, and the laws, which are fitted a few at a time."""
    low, high = np.percentile(rows.features, [0.1, 99.9], axis=0)
    low[FIRST_JOINT_FEATURE:] = np.fmin(low[FIRST_JOINT_FEATURE:], 0)
    rows.features = rows.features.clip(low, high)
    rows.laws, laws = np.zeros((len(rows.base), len(LAWS))), {}

    def fit(names, misfit, start, terms, used=slice(None)):
        own = [LAWS.index(name) for name in names]

        def weighted(some, values):
            every = some.laws.copy()
            every[:, own] = values
            pixel = Selection(*corrected(Base(*some.base.T[..., None]), every.T[..., None]))
            return misfit(some, pixel, values) * importance(some)

        group = Fit(NAMES, names, weighted, start)
        laws.update(group.run(subset(rows, used), *terms, 3))
        rows.laws[:, own] = group.values(rows)

    usual = rows.features[:, NAMES.index("weakness")] > (0 if is_cut else 0.13)
    if is_cut:
        fit(LAWS[:3], pass_misfit, [0, 0, 0], (80, 35))
    else:
        fit(LAWS[:1], limit_misfit, [0], (70, 35))
        fit(LAWS[1:3], pass_misfit, [0, 0], (25, 12), usual)
    fit(LAWS[3:7], detection_misfit, [0, 0, 0, 0.5], (110, 50) if is_cut else (70, 35), usual)
    fit(LAWS[7:], measurement_misfit, [0.5, 0, 0.3, 0], (30, 8), np.flatnonzero(usual)[::3])
    ranges = dict(zip(NAMES, np.column_stack([low, high]).round(5).tolist(), strict=True))
    return {"features": ranges, "laws": laws}


def limit_misfit(rows, pixel, values):
    error = np.hypot(rows.limit_error / rows.base[:, Base._fields.index("slope")], 0.006)
    return (np.log(pixel.limit) - rows.log_limit[:, None]) / error[:, None]


def pass_misfit(rows, pixel, values):
    """Users' percentiles lie above MEAN, so pass rates below it count for less."""
    fits = np.fmin(rows.near / 2, 150) * np.where(rows.true > 0.9 * pixel.limit, 1, 0.15)
    misfit = binomial_misfit(
        pass_probability(pixel, rows.true).clip(2e-3, 0.998), rows.passing, fits
    )
    return np.hstack([misfit, values[:, -1:] / 2])


def detection_misfit(rows, pixel, values):
    model, measured = detection_probability(pixel, rows.true), rows.detected / rows.injected.clip(1)
    misfit = binomial_misfit(model, measured, rows.injected)
    misfit[:, 0] *= 2
    # At high thresholds no noise is ever detected, and its law needs something to hold on to.
    return np.hstack([misfit, (values[:, 3:] - 0.5) / 1.5, values[:, 2:3] / 4])


def measurement_misfit(rows, pixel, values):
    return np.hstack([fitted_misfit(rows, pixel), (values - [0.5, 0, 0.3, 0]) / 2])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("-o", type=Path, default=files("sensmap.calibration") / "extent_laws.json")
    args, records = parser.parse_args(), []
    for index in range(SCENES):
        if (path := args.folder / f"extent-{index}.npz").exists():
            with np.load(path) as measured:
                records += scene_rows(index, **measured)
    rows = SimpleNamespace(**{k: np.array([row[k] for row in records], float) for k in records[0]})
    emulator = {
        "source": "scripts/calibration/fit_extents.py",
        "detected": fit_set(subset(rows, rows.cut == 0), is_cut=False),
        "classed": fit_set(subset(rows, rows.cut == 1), is_cut=True),
    }
    args.o.write_text(json.dumps(emulator, indent=1) + "\n")


if __name__ == "__main__":
    main()
