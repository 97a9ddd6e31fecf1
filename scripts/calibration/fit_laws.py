"""Fit the emulator to the simulations of `simulate.py`, and write `laws.json`.

    python -m scripts.calibration.fit_laws FOLDER

Each law is fitted to single images first. Joint fits then add terms that vanish for one image.
The weights and error floors here were chosen; `check.py` judges the outcome.
"""

import argparse
import json
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy.special import kl_div
from scipy.stats import norm

from scripts.calibration.regression import Fit, subset
from scripts.calibration.scenes import CENTRE, training_field
from scripts.calibration.simulate import SCENES, TAIL_PERCENTS
from scripts.calibration.theory import uncorrected
from sensmap.calibration.features import (
    DETECTION_LAWS,
    EXCESS,
    FIRST_JOINT_FEATURE,
    MEASUREMENT_LAWS,
    Features,
)
from sensmap.maps.selection import (
    Selection,
    detection_probability,
    fitted_probit,
    pass_probability,
    true_flux_shape,
)
from sensmap.simulation.scene import Scene
from sensmap.theory.detml import degrees_of_freedom, delta_c_from_detml

NAMES = Features._fields
#: How many terms each group of laws gets for one image, and how many more for several.
TERMS = {
    "residual": (80, 60),
    "dispersion": (60, 40),
    "detection": (110, 90),
    "measurement": (40, 50),
}


def scene_rows(kind, index, measured):
    """What `simulate.measure` found at each rung, beside the uncorrected response."""
    field, rates = training_field(kind, index), measured["rate"]
    theory, scene = uncorrected(field, rates), Scene.at(field, CENTRE, CENTRE)
    images, on_chip = len(scene.gain), 1 - theory.features[:, NAMES.index("off_chip")]
    lowest, highest = delta_c_from_detml([2.5, 25], degrees_of_freedom(images))
    constants = {"lowest": lowest, "highest": highest, "images": images, "joint": images > 1}
    return {
        **measured,
        **theory._asdict(),
        **{name: np.full(len(rates), value) for name, value in constants.items()},
        "photons": rates * scene.counts_per_rate * on_chip,
    }


def usable_rows(scenes):
    """The rungs of all scenes, less those that say nothing about a threshold."""
    columns = {name: np.concatenate([scene[name] for scene in scenes]) for name in scenes[0]}
    rows = SimpleNamespace(**{name: 1.0 * values for name, values in columns.items()})
    # With one or two photons, the fits near an amplitude all lie on one step of the staircase.
    steepness = np.fmax(rows.mean_slope, 1e-3) / (np.abs(rows.mean) * rows.slope)
    several_steps = (rows.photons > 2.2) & (measured_sigma(rows) > 0)
    several_steps &= (rows.joint == 1) | (np.abs(np.log(steepness)) < 0.7)
    return subset(rows, several_steps & (rows.fits_near > 80) & (rows.mean > 0.8 * rows.lowest))


def measured_sigma(rows):
    """The σ of the normal law that has the measured lower tail, where users' percentiles lie."""
    return rows.low_tail / norm.ppf(np.divide(TAIL_PERCENTS, 100)) @ [0.3, 0.6, 0.1]


def importance(rows):
    """Less weight for what lies beyond the stated range of the calibration."""
    harmed = rows.features[:, NAMES.index("off_chip")] > 0.35
    cramped = rows.features[:, NAMES.index("fill")] > 0.65
    return np.where(harmed | cramped, 0.4, 1) * np.where(rows.mean > 2 * rows.highest, 0.5, 1)


def residual_misfit(rows, values):
    allowed = np.fmin(
        0.05 * measured_sigma(rows), 0.006 * np.fmax(rows.mean_slope, 0.2 * rows.mean)
    )
    misfit = (rows.theory * (1 + values[:, 0]) - rows.mean) / np.hypot(rows.mean_error, allowed)
    return (misfit * importance(rows))[:, None]


def dispersion_misfit(rows, values):
    error = np.hypot(0.03, 1.3 / np.sqrt(rows.fits_near))
    misfit = (values[:, 0] - np.log(measured_sigma(rows) / rows.sigma)) / error
    return (misfit * importance(rows))[:, None]


def selection(rows, values):
    """Each row's selection function in units of its own rung, broadcasting on a new axis."""
    column = (rows.theory[:, None], rows.slope[:, None], rows.mean[:, None], rows.images[:, None])
    shape = true_flux_shape(*column, values.T[..., None])
    # The laws come in two fours. Each fit passes its own four twice, and ignores the other half.
    return Selection(1.0, rows.pass_slope[:, None], 0 * column[0], *shape)


def binomial_misfit(model, measured, trials):
    """The root of the deviance, which stays unbiased where detections are rare."""
    model = model.clip(1e-9, 1 - 1e-6)
    deviance = 2 * trials * (kl_div(measured, model) + kl_div(1 - measured, 1 - model))
    return 0.8 * np.sign(model - measured) * np.sqrt(np.fmax(deviance, 0))


def detection_misfit(rows, values):
    model = detection_probability(selection(rows, np.tile(values, 2)), rows.true)
    misfit = binomial_misfit(model, rows.detected / rows.injected, rows.injected)
    misfit[:, 0] *= 2  # The floor is a result in its own right, but rests on few detections.
    # At high thresholds no noise is ever detected, and its law needs something to hold on to.
    leash = (values[:, 3:] - 0.4) / 1.5
    return np.hstack([misfit, leash]) * importance(rows)[:, None]


def measurement_misfit(rows, values):
    return fitted_misfit(rows, selection(rows, np.tile(values, 2))) * importance(rows)[:, None]


def fitted_misfit(rows, pixel):
    """Of the mean and the scatter of ln(fitted amplitude) among the detected sources."""
    pixel = Selection(*(np.atleast_2d(p)[..., None] for p in pixel))
    number, mean, scatter = rows.detected, rows.log_fitted_mean, rows.log_fitted_scatter
    enough = number > 25
    mean, scatter = (
        np.where(enough, mean, np.log(pixel.limit[..., 0])),
        np.where(enough, scatter, 0.2),
    )
    logs = mean[..., None] + scatter[..., None] * np.linspace(-5, 5, 21)
    fitted = np.exp(logs)
    probit, sigma = fitted_probit(pixel, rows.true[..., None], fitted)
    density = (
        np.exp(-0.5 * np.fmin(probit**2, 500)) * fitted / sigma * pass_probability(pixel, fitted)
    )
    density /= density.sum(axis=-1, keepdims=True)
    model_mean = np.sum(density * logs, axis=-1)
    model_scatter = np.sqrt(np.sum(density * (logs - model_mean[..., None]) ** 2, axis=-1))
    error = scatter * np.hypot(0.03, 1 / np.sqrt(np.fmax(number, 1)))
    misfits = [enough * (model_mean - mean) / error, enough * (model_scatter - scatter) / error]
    return np.concatenate(misfits, axis=1)


def fit_laws(rows, terms=TERMS):
    """What `laws.json` holds."""
    # Features that vanish for one image, or on a whole chip, keep zero within their range.
    low, high = np.percentile(rows.features, [0.05, 99.95], axis=0)
    low[FIRST_JOINT_FEATURE:] = np.fmin(low[FIRST_JOINT_FEATURE:], 0)
    rows.features = rows.features.clip(low, high)

    residual = Fit(NAMES, ["residual"], residual_misfit, [0.0])
    dispersion = Fit(NAMES, ["dispersion"], dispersion_misfit, [0.0])
    laws = residual.run(rows, *terms["residual"], 3) | dispersion.run(rows, *terms["dispersion"], 3)
    sigma = rows.sigma * np.exp(dispersion.values(rows)[:, 0])
    rows.features[:, EXCESS] = rows.mean / rows.theory - 1
    low[EXCESS], high[EXCESS] = np.percentile(rows.features[:, EXCESS], [0.05, 99.95])
    rows.features = rows.features.clip(low, high)
    rows.pass_slope = rows.theory * rows.slope / sigma

    rows = subset(rows, (rows.mean > rows.lowest) & (rows.mean < 1.6 * rows.highest))
    detection = Fit(NAMES, DETECTION_LAWS, detection_misfit, [-0.5, 0, 0, 0.7])
    laws |= detection.run(rows, *terms["detection"], 3)
    measurement = Fit(NAMES, MEASUREMENT_LAWS, measurement_misfit, [0, 0, 0.3, 0])
    laws |= measurement.run(subset(rows, slice(None, None, 3)), *terms["measurement"])

    ranges = dict(zip(NAMES, np.column_stack([low, high]).round(5).tolist(), strict=True))
    return {"source": "scripts/calibration/fit_laws.py", "features": ranges, "laws": laws}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("-o", type=Path, default=files("sensmap.calibration") / "laws.json")
    args = parser.parse_args()
    scenes = []
    for kind, count in SCENES.items():
        for index in range(count):
            if (path := args.folder / f"{kind}-{index}.npz").exists():
                with np.load(path) as measured:
                    scenes.append(scene_rows(kind, index, measured))
    args.o.write_text(json.dumps(fit_laws(usable_rows(scenes)), indent=1) + "\n")


if __name__ == "__main__":
    main()
