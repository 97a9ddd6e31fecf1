"""Run the reference fitter on the training scenes, and keep what `fit_laws.py` needs.

    python -m scripts.calibration.simulate FOLDER

It takes about half an hour of CPU time, and takes up where it stopped.
"""

import argparse
from pathlib import Path

import numpy as np
from tqdm import tqdm

from scripts.calibration.scenes import CENTRE, log_uniform, training_field
from scripts.calibration.theory import uncorrected
from sensmap.compiled.threads import run_in_threads
from sensmap.simulation.fitter import inject_and_fit
from sensmap.simulation.measure import fit_trend
from sensmap.simulation.scene import Scene
from sensmap.theory.detml import delta_c_from_detml

SCENES = {"single": 1800, "joint": 1100, "gap": 700}
RUNGS = 10
TAIL_PERCENTS = (2.3, 10, 16)


def ladder_of_rates(field, scene, rng):
    """No source; a ladder around the thresholds of DET_ML 3 to 25; and one bright source."""
    images = len(scene.gain)
    trials = np.geomspace(0.1, 1e6, 40) / scene.counts_per_rate
    theory = uncorrected(field, trials).theory
    means = [*(delta_c_from_detml([3, 25], images + 2) - images), log_uniform(rng, 150, 3000)]
    low, high, bright = np.exp(np.interp(np.log(means), np.log(theory), np.log(trials)))
    ladder = np.geomspace(0.4 * low, 1.7 * high, RUNGS) * rng.uniform(0.82, 1.22)
    return np.array([0, *ladder, bright])


def measure(kind, index):
    field = training_field(kind, index)
    scene = Scene.at(field, CENTRE, CENTRE)
    rates = ladder_of_rates(field, scene, np.random.default_rng([3, index]))
    seed = [len(kind), index]
    count = int(np.clip(2500 * (8 / scene.effort) ** 0.55, 350, 2500))
    fits = inject_and_fit(scene, np.repeat(rates, count), seed, threads=1)
    fitted, delta_c = fits.rate.reshape(-1, count), fits.delta_c.reshape(-1, count)

    trends = [fit_trend(*rung) for rung in zip(fitted[1:], delta_c[1:], rates[1:], strict=True)]

    def column(read, missing=np.nan):
        return np.array([read(trend) if trend else missing for trend in trends])

    mean = column(lambda trend: trend.mean)
    detected = delta_c >= mean[:, None, None]
    return {
        # A row for each rung: ΔC of the fits that end near its rate.
        "rate": rates[1:],
        "mean": mean,
        "mean_error": column(lambda trend: trend.mean_error),
        "mean_slope": column(lambda trend: trend.coefficients[1]),
        "fits_near": column(lambda trend: len(trend.deviations)),
        "low_tail": column(
            lambda trend: np.percentile(trend.deviations, TAIL_PERCENTS), np.full(3, np.nan)
        ),
        # With that mean as the threshold, a column for each true rate. Rates are over the rung's.
        "true": rates / rates[1:, None],
        **detection_columns(detected, fitted / rates[1:, None, None]),
    }


def detection_columns(detected, fitted):
    """Over the fits, on the last axis: how many are detected, and the ln(fitted rate) of those."""
    number, logs = detected.sum(axis=-1), np.log(np.fmax(fitted, 1e-30))
    centre = np.sum(detected * logs, axis=-1) / np.fmax(number, 1)
    squares = np.sum(detected * (logs - centre[..., None]) ** 2, axis=-1)
    return {
        "injected": np.full(number.shape, detected.shape[-1]),
        "detected": number,
        "log_fitted_mean": centre,
        "log_fitted_scatter": np.sqrt(squares / np.fmax(number - 1, 1)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)

    def run(job):
        path = folder / "{}-{}.npz".format(*job)
        if not path.exists():
            np.savez(path, **measure(*job))

    jobs = [(kind, index) for kind, count in SCENES.items() for index in range(count)]
    jobs.sort(key=lambda job: job[1] / SCENES[job[0]])
    for _ in tqdm(run_in_threads(run, jobs, None), total=len(jobs)):
        pass


if __name__ == "__main__":
    main()
