"""The counts of ermldet's extended sources, over those that their DET_LIKE and EXT imply.

python -m scripts.checks.extended_ermldet DATA_FOLDER

`probe` solves each source of `erosita-run/` at its own core radius, in the fit of all four bands.
"""

import argparse
from pathlib import Path

import numpy as np

from scripts.checks.real_likelihoods import erosita
from sensmap.psf.extended import beta_fraction

# ermldet's cutrad, of 15 pixels.
FIT_RADIUS_ARCSEC = 60


def report(name, ratios):
    low, median, high = np.percentile(ratios, [16, 50, 84])
    error = 1.25 * (high - low) / 2 / np.sqrt(len(ratios))
    print(f"{name:28} {median:.3f} +- {error:.3f}; 68% in {low:.2f}-{high:.2f} ({len(ratios)})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    table = erosita(parser.parse_args().data / "erosita-run", [1, 2, 3, 4]).table
    table["RATIO"] = table["S_FIT"].data / table["S_DETML"].data
    table = table[np.isfinite(table["RATIO"]) & (table["DETML_USED"] >= 5)]
    extended = table[table["EXT_USED"] > 0]
    extended.sort("EXT_USED")
    extended["INSIDE"] = [beta_fraction(FIT_RADIUS_ARCSEC, c) for c in extended["EXT_USED"]]
    columns = ["EXT", "EXT_LIKE", "DET_LIKE", "ML_CTS", "OFFAXIS", "ON_CHIP", "INSIDE", "RATIO"]
    extended[columns].pprint_all()
    report("Points", table["RATIO"][table["EXT_USED"] == 0])
    report("Extended", extended["RATIO"])
    for name, half in zip(("smaller", "larger"), np.array_split(extended["RATIO"], 2), strict=True):
        report(f"  the {name} half", half)


if __name__ == "__main__":
    main()
