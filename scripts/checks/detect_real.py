"""Compare `detect` with a real ermldet list, on the counts image of its first band.

    python -m scripts.checks.detect_real DATA_FOLDER

ermldet fitted four bands at once, and `detect` sees one. So the sources compared are the points
whose own likelihood in that band is above 10.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from astropy.io import fits
from scipy.spatial import KDTree

import sensmap
from scripts.checks.erosita_run import AXIS, WINDOW, cut_out


class Comparison(NamedTuple):
    """For each of ermldet's sources; `ratio` is our counts over its own, NaN if we lack it."""

    offaxis_arcmin: np.ndarray
    likelihood: np.ndarray
    ratio: np.ndarray
    found: object


def compare(folder, least=10, **options):
    names = ("CountsImage_021", "FittedExposure_021", "DetMask")
    counts, exposure, mask = (cut_out(folder / f"{name}.fits.gz") for name in names)
    found = sensmap.detect(counts, exposure=exposure, mask=mask, **options)
    rows = fits.getdata(folder / "MaxLikSourceList.fits.gz", 1)
    rows = rows[(rows["ID_INST"] == 1) & (rows["ID_BAND"] == 1) & (rows["EXT"] == 0)]
    rows = rows[rows["DET_LIKE"] > least]
    x, y, ours = rows["X_IMA"], rows["Y_IMA"], found.sources
    offaxis = np.hypot(x - 1 - AXIS[0], y - 1 - AXIS[1]) / 15
    tree = KDTree(np.column_stack([ours["X_IMA"], ours["Y_IMA"]]))
    distance, nearest = tree.query(np.column_stack([x - WINDOW[1].start, y - WINDOW[0].start]))
    # In pixels: 16″ on the axis, and about the PSF's half-energy radius at the rim.
    is_same = distance < 4 + offaxis / 10
    ratio = np.where(is_same, np.asarray(ours["COUNTS"])[nearest] / rows["ML_CTS"], np.nan)
    return Comparison(offaxis, rows["DET_LIKE"], ratio, found)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--plot")
    args = parser.parse_args()
    result = compare(args.data / "erosita-run")
    print(result.found)
    print("off axis   sources  recovered  median counts ratio")
    for low, high in [(0, 10), (10, 20), (20, 25), (25, 35), (0, 35)]:
        ratio = result.ratio[(result.offaxis_arcmin >= low) & (result.offaxis_arcmin < high)]
        words = f"{np.isfinite(ratio).mean():10.1%}{np.nanmedian(ratio):10.3f}"
        print(f"{low:2}-{high}'{len(ratio):12}{words}")
    if args.plot:
        result.found.plot(args.plot, overwrite=True)


if __name__ == "__main__":
    main()
