"""Fit the constants of `sensmap.crowding.surroundings.Tuning` to blind searches of whole skies.

    python -m scripts.calibration.crowding WORK_FOLDER

It takes about five CPU-minutes, keeps the simulations in the folder, and prints the constants.
`scripts/checks/crowding.py` checks them on other settings and seeds.
"""

import sys
from dataclasses import replace

import numpy as np
from scipy.optimize import least_squares

from scripts.checks.skies import Setting, simulated
from sensmap.coverage.crowded import CrowdedSky
from sensmap.crowding.surroundings import Tuning
from sensmap.skies.tables import completeness_table

SEED = 1000
#: With the number of skies of each.
TRAINING = [
    (Setting(("pn",), "0.5:2", 4), 400),
    (Setting(("pn",), "0.5:2", 20), 250),
    (Setting(("pn",), "0.5:2", 70), 150),
    (Setting(("pn",), "0.5:2", 300), 100),
    (Setting(("pn",), "0.5:2", 150, density=1.7), 80),
    (Setting(("MOS1",), "1:2", 50, density=0.7), 250),
    (Setting(("pn",), "2:8", 120), 200),
    (Setting(("pn", "MOS1"), "0.5:2", 40), 100),
    (Setting(("pn",), "0.5:2", 25, psf="king:12,1.7"), 200),
]


def measured(folder, setting, skies):
    """The outcomes by flux, the promised sky, the flux table and the area."""
    result = simulated(setting, skies, SEED, folder)
    coverage = result.promise.coverage
    promised = coverage.sky.crowding, coverage.sky.find_isolated(), coverage.columns["FLUX"]
    return result.by_amplitude, *promised, coverage.area_deg2


def errors(tuning, outcomes, crowding, isolated, columns, area):
    """Measured less promised, for completeness and for the log of the flux bias, and their σ."""
    response = CrowdedSky(replace(crowding, tuning=tuning), lambda: isolated).response(columns)
    table = completeness_table(outcomes, {"PROMISED": response}, area)
    table = table[(table["COMPLETENESS"] > 0.07) & (table["N_TRUE"] > 150)]
    found = table["N_TRUE"] * table["COMPLETENESS"]
    bias = np.log(table["FLUX_BIAS"] / table["PROMISED_BIAS"])
    return (
        (table["COMPLETENESS"] - table["PROMISED"], np.hypot(table["COMPLETENESS_ERR"], 0.004)),
        (bias, np.hypot(0.25 / np.sqrt(found), 0.012)),
    )


def main(folder):
    runs = [measured(folder, *each) for each in TRAINING]

    def residuals(numbers):
        return np.concatenate([a / b for run in runs for a, b in errors(Tuning(*numbers), *run)])

    fit = least_squares(residuals, Tuning(), diff_step=1e-2, x_scale=0.1, max_nfev=12)
    tuning = Tuning(*fit.x.round(3).tolist())
    print(tuning, f"chi2 {2 * fit.cost:.0f} for {len(fit.fun)} bins")
    for (setting, _), run in zip(TRAINING, runs, strict=True):
        print(setting)
        for name, (error, _) in zip(("completeness", "flux"), errors(tuning, *run), strict=True):
            print(f"  {name:13}" + "".join(f"{100 * each:5.1f}" for each in error))


if __name__ == "__main__":
    main(sys.argv[1])
