"""Fit the shipped laws to the simulations of `simulate.py`, and write `laws.json`.

    python -m scripts.calibration.fit_laws FOLDER

Each law is fitted to single images first. Joint fits then add terms that vanish for one image.
"""

import argparse
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy.special import kl_div
from scipy.stats import norm

from scripts.calibration.regression import (
    NAMES,
    as_json,
    products,
    robust_cost,
    robust_weights,
    select_terms,
    solve,
)
from scripts.calibration.scenes import CENTRE, training_field
from scripts.calibration.simulate import SCENES
from sensmap import delta_c_from_detml
from sensmap.calibration import laws as shipped
from sensmap.calibration.choice import FROM_LAW, Calibration
from sensmap.calibration.features import EXCESS, FIRST_JOINT_FEATURE
from sensmap.compiled.threads import run_in_threads
from sensmap.maps.delta_c import delta_c_moments
from sensmap.maps.selection import (
    Selection,
    detection_probability,
    fitted_probit,
    pass_probability,
    true_flux_shape,
)
from sensmap.simulation.scene import Scene

SINGLE_FACTORS = range(1, FIRST_JOINT_FEATURE)
JOINT_SEEDS = [(index,) for index in range(FIRST_JOINT_FEATURE, len(NAMES))]
LAWS_ALONE = Calibration("laws", "", FROM_LAW, FROM_LAW)


def load_rows(folder):
    """One row for each scene and rung: what was measured, beside the uncorrected response."""

    def rows_of(job):
        with np.load(folder / "{}-{}.npz".format(*job)) as file:
            rates, trends, detections = file["rates"], file["trends"][1:], file["detections"][1:]
            fits = file["fits"]
        field = training_field(*job)
        ladder = delta_c_moments(
            field, [CENTRE] * 2, rates[1:], LAWS_ALONE, threads=1, with_features=True
        )
        scene = Scene.at(field, CENTRE, CENTRE)
        images, on_chip = len(scene.gain), 1 - ladder.features[0, :, NAMES.index("off_chip")]
        return {
            "features": ladder.features[0, :, :-1],
            "photons": rates[1:] * scene.counts_per_rate * on_chip,
            "theory": ladder.theory[0],
            "slope": ladder.slope[0],
            "sigma": ladder.features[0, :, -1],
            "trends": trends,
            "detections": detections - np.log(rates[1:, None, None]) * [0, 1, 0],
            "relative": rates / rates[1:, None],
            "lowest": np.full(len(trends), delta_c_from_detml(2.5, images + 2)),
            "highest": np.full(len(trends), delta_c_from_detml(25, images + 2)),
            "fits": np.full((len(trends), 1), fits),
            "images": np.full(len(trends), images),
            "joint": np.full(len(trends), images > 1),
        }

    jobs = [(kind, index) for kind, count in SCENES.items() for index in range(count)]
    jobs = [job for job in jobs if (folder / "{}-{}.npz".format(*job)).exists()]
    scenes = list(run_in_threads(rows_of, jobs, 1))
    rows = {name: np.concatenate([scene[name] for scene in scenes]) for name in scenes[0]}
    rows = SimpleNamespace(**{name: 1.0 * values for name, values in rows.items()})
    mean, _, slope, fits = rows.trends[:, :4].T
    # With one or two photons, the fits near an amplitude all lie on one step of the staircase.
    several_steps = (rows.photons > 2.2) & (measured_sigma(rows) > 0)
    several_steps &= (rows.joint == 1) | (
        np.abs(np.log(np.fmax(slope, 1e-3) / (np.abs(mean) * rows.slope))) < 0.7
    )
    return subset(rows, several_steps & (fits > 80) & (mean > 0.8 * rows.lowest))


def subset(rows, kept):
    return SimpleNamespace(**{name: values[kept] for name, values in vars(rows).items()})


class Fit:
    """Some laws, fitted together through a `misfit(rows, values)` in units of its errors."""

    def __init__(self, names, misfit, start):
        self.names, self.misfit, self.start = names, misfit, np.array(start, float)
        self.pairs, self.coefficients = [(law, ()) for law in range(len(names))], self.start

    def values(self, rows):
        values = np.zeros((len(rows.features), len(self.names)))
        terms = products(rows.features, [term for _, term in self.pairs]) * self.coefficients
        for (law, _), term in zip(self.pairs, terms.T, strict=True):
            values[:, law] += term
        return values

    def linearise(self, rows):
        """One equation for each row and law, which together equal the row's robust misfit."""
        values = self.values(rows)
        misfit = self.misfit(rows, values)
        weights = robust_weights(misfit)
        steps = 1e-3 * np.eye(len(self.names))
        slopes = np.stack([self.misfit(rows, values + step) - misfit for step in steps], -1) / 1e-3
        q, r = np.linalg.qr(slopes * weights[..., None])
        target = -np.einsum("rpl,rp->rl", q, misfit * weights)
        features = np.repeat(rows.features, len(self.names), axis=0)
        return features, r.reshape(len(features), -1), target.ravel(), values

    def refine(self, rows, first, rounds):
        """Gauss–Newton steps on the coefficients from `first` on."""
        for _ in range(rounds):
            features, slopes, target, _ = self.linearise(rows)
            laws, terms = zip(*self.pairs[first:], strict=True)
            step = np.r_[
                np.zeros(first), solve(products(features, terms) * slopes[:, laws], target)
            ]
            before, start = self.cost(rows), self.coefficients
            for scale in (1, 0.5, 0.2, 0.05, 0):
                self.coefficients = start + scale * step
                if self.cost(rows) <= before:
                    break

    def cost(self, rows):
        return robust_cost(self.misfit(rows, self.values(rows)))

    def grow(self, rows, seeds, factors, count, first, passes):
        """Choose `count` terms to follow the `first` that stay, afresh as the fit improves."""
        for share in np.linspace(0, 1, passes + 1)[1:]:
            features, slopes, target, values = self.linearise(rows)
            self.pairs, self.coefficients = self.pairs[:first], self.coefficients[:first]
            released = values - (self.values(rows) if first else 0)
            target = target + np.sum(slopes * np.repeat(released, len(self.names), axis=0), axis=1)
            chosen = select_terms(features, slopes, target, seeds, factors, int(count * share))
            laws, terms = zip(*chosen, strict=True)
            design = products(features, terms) * slopes[:, laws]
            # The new terms start as the old ones' values, and Gauss–Newton takes it from there.
            start = solve(design, np.sum(slopes * np.repeat(released, len(self.names), 0), 1))
            self.pairs, self.coefficients = self.pairs + chosen, np.r_[self.coefficients, start]
            self.refine(rows, first, 4)

    def run(self, rows, single_terms, joint_terms, passes=2):
        single, joint = subset(rows, rows.joint == 0), subset(rows, rows.joint == 1)
        self.refine(single, 0, 5)
        seeds = [(), *((factor,) for factor in SINGLE_FACTORS)]
        self.grow(single, seeds, SINGLE_FACTORS, single_terms, 0, passes)
        seeds = JOINT_SEEDS + [(a, b) for a in SINGLE_FACTORS for (b,) in JOINT_SEEDS]
        self.grow(joint, seeds, range(1, len(NAMES)), joint_terms, len(self.pairs), passes)
        print(
            f"{', '.join(self.names)}: mean squared misfit {self.cost(single):.2f} for one image,"
        )
        print(f"    {self.cost(joint):.2f} for several")
        values, laws = self.values(rows), {}
        for law, name in enumerate(self.names):
            own = [index for index, pair in enumerate(self.pairs) if pair[0] == law]
            laws[name] = {
                "range": np.percentile(values[:, law], [0.02, 99.98]).round(4).tolist(),
                "terms": as_json([self.pairs[index][1] for index in own], self.coefficients[own]),
            }
        return laws


def measured_sigma(rows):
    """The σ of the normal law that has the measured lower tail, where users' percentiles lie."""
    return rows.trends[:, 4:7] / norm.ppf([0.023, 0.1, 0.16]) @ [0.3, 0.6, 0.1]


def importance(rows):
    """Less weight for what lies beyond the stated range of the calibration."""
    harmed = rows.features[:, NAMES.index("off_chip")] > 0.35
    cramped = rows.features[:, NAMES.index("fill")] > 0.65
    return np.where(harmed | cramped, 0.4, 1) * np.where(
        rows.trends[:, 0] > 2 * rows.highest, 0.5, 1
    )


def residual_misfit(rows, values):
    mean, error, slope = rows.trends[:, :3].T
    allowed = np.fmin(0.05 * measured_sigma(rows), 0.006 * np.fmax(slope, 0.2 * mean))
    misfit = (rows.theory * (1 + values[:, 0]) - mean) / np.hypot(error, allowed)
    return (misfit * importance(rows))[:, None]


def dispersion_misfit(rows, values):
    error = np.hypot(0.03, 1.3 / np.sqrt(rows.trends[:, 3]))
    misfit = (values[:, 0] - np.log(measured_sigma(rows) / rows.sigma)) / error
    return (misfit * importance(rows))[:, None]


def selection(rows, values):
    """Each row's selection function in units of its own rung, broadcasting on a new axis."""
    column = (rows.theory[:, None], rows.slope[:, None], rows.trends[:, :1], rows.images[:, None])
    shape = true_flux_shape(*column, values.T[..., None])
    # The laws come in two fours. Each fit passes its own four twice, and ignores the other half.
    return Selection(1.0, rows.pass_slope[:, None], 0 * column[0], *shape)


def detection_misfit(rows, values):
    model = detection_probability(selection(rows, np.tile(values, 2)), rows.relative)
    measured = rows.detections[..., 0] / rows.fits
    # The root of the binomial deviance, which stays unbiased where detections are rare.
    model = model.clip(1e-9, 1 - 1e-6)
    deviance = 2 * rows.fits * (kl_div(measured, model) + kl_div(1 - measured, 1 - model))
    misfit = 0.8 * np.sign(model - measured) * np.sqrt(np.fmax(deviance, 0))
    misfit[:, 0] *= 2  # The floor is a result in its own right, but rests on few detections.
    # At high thresholds no noise is ever detected, and its law needs something to hold on to.
    leash = (values[:, 3:] - 0.4) / 1.5
    return np.hstack([misfit, leash]) * importance(rows)[:, None]


def measurement_misfit(rows, values):
    """Of the mean and the scatter of ln(fitted amplitude) among the detected sources."""
    pixel = Selection(*(np.atleast_2d(p)[..., None] for p in selection(rows, np.tile(values, 2))))
    number, mean, scatter = np.moveaxis(rows.detections, -1, 0)
    enough = number > 25
    mean, scatter = np.where(enough, mean, 0), np.where(enough, scatter, 0.2)
    logs = mean[..., None] + scatter[..., None] * np.linspace(-5, 5, 21)
    fitted = np.exp(logs)
    probit, sigma = fitted_probit(pixel, rows.relative[..., None], fitted)
    density = (
        np.exp(-0.5 * np.fmin(probit**2, 500)) * fitted / sigma * pass_probability(pixel, fitted)
    )
    density /= density.sum(axis=-1, keepdims=True)
    model_mean = np.sum(density * logs, axis=-1)
    model_scatter = np.sqrt(np.sum(density * (logs - model_mean[..., None]) ** 2, axis=-1))
    error = scatter * np.hypot(0.03, 1 / np.sqrt(np.fmax(number, 1)))
    misfits = [enough * (model_mean - mean) / error, enough * (model_scatter - scatter) / error]
    return np.concatenate(misfits, axis=1) * importance(rows)[:, None]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    rows = load_rows(parser.parse_args().folder)
    # Features that vanish for one image, or on a whole chip, keep zero within their range.
    low, high = np.percentile(rows.features, [0.05, 99.95], axis=0)
    low[FIRST_JOINT_FEATURE:] = np.fmin(low[FIRST_JOINT_FEATURE:], 0)
    rows.features = rows.features.clip(low, high)

    residual = Fit(shipped.MOMENT_LAWS[:1], residual_misfit, [0.0])
    dispersion = Fit(shipped.MOMENT_LAWS[1:], dispersion_misfit, [0.0])
    laws = residual.run(rows, 80, 60, 3) | dispersion.run(rows, 60, 40, 3)
    sigma = rows.sigma * np.exp(dispersion.values(rows)[:, 0])
    rows.features[:, EXCESS] = rows.trends[:, 0] / rows.theory - 1
    low[EXCESS], high[EXCESS] = np.percentile(rows.features[:, EXCESS], [0.05, 99.95])
    rows.features = rows.features.clip(low, high)
    rows.pass_slope = rows.theory * rows.slope / sigma
    rows = subset(
        rows, (rows.trends[:, 0] > rows.lowest) & (rows.trends[:, 0] < 1.6 * rows.highest)
    )
    laws |= Fit(shipped.TRUE_FLUX_LAWS[:4], detection_misfit, [-0.5, 0, 0, 0.7]).run(
        rows, 110, 90, 3
    )
    rows = subset(rows, slice(None, None, 3))
    laws |= Fit(shipped.TRUE_FLUX_LAWS[4:], measurement_misfit, [0, 0, 0.3, 0]).run(rows, 40, 50)

    ranges = dict(zip(NAMES, np.column_stack([low, high]).round(5).tolist(), strict=True))
    text = json.dumps(
        {"source": "scripts/calibration/fit_laws.py", "features": ranges, "laws": laws}, indent=1
    )
    Path(shipped.__file__).with_suffix(".json").write_text(text + "\n")


if __name__ == "__main__":
    main()
