"""Compare the aperture method with a real run of eSASS's apetool: its map, and its source list.

usage: python -m scripts.checks.apetool FOLDER   (erosita-run, among the files of `make data`)
"""

import sys
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table
from scipy.ndimage import maximum_filter

import sensmap
from sensmap.maps.apertures.sums import ApertureSums
from sensmap.photometry.estimates import Photometry

EEF, CHANCE = 0.65, 4e-6
# apetool computes these pixels, and copies each over a block.
COMPUTED = np.s_[5::11, 5::11]


def inputs(folder):
    return {
        "exposure": folder / "FittedExposure_021.fits.gz",
        "psf": str(folder / "PSFMap_021.fits.gz"),
        "method": "aperture",
        "eef": EEF,
    }


def compare_maps(folder):
    """Ours and apetool's threshold and background, at the pixels that it computed."""
    result = sensmap.sensitivity_map(
        folder / "SrcMap_021.fits.gz", **inputs(folder), false_probability=CHANCE
    )
    with fits.open(folder / "ApeSensMap_021.fits.gz") as hdus:
        threshold, background = (np.array(hdu.data[COMPUTED]) for hdu in hdus[:2])
    theirs = threshold > 0
    y, x = (axis[COMPUTED][theirs] for axis in np.indices(result.n_images.shape, np.int16))
    columns = {name: image[COMPUTED][theirs] for name, (image, *_) in result.extra_images.items()}
    columns |= {"APE_THRESHOLD": threshold[theirs], "APE_BKG": background[theirs], "X": x, "Y": y}
    return Table(columns)


def compare_lists(folder, **options):
    """Our table, beside the columns of the real list in band 1, which end in _IN."""
    rows = fits.getdata(folder / "MaxLikSourceList.fits.gz", 1)
    rows = rows[rows["ID_BAND"] == 1]
    names = ["RA", "DEC", "APE_CTS", "APE_BKG", "APE_RADIUS", "APE_POIS"]
    at = Table({name: np.array(rows[name], float) for name in names})
    options = inputs(folder) | {"background": folder / "BackgrImage_021.fits.gz"} | options
    return sensmap.upper_limits(folder / "CountsImage_021.fits.gz", at=at, **options).table


def compare_unmasked(folder):
    """apetool also counts the photons on masked pixels. So do we, once the mask is widened."""
    background, header = fits.getdata(folder / "BackgrImage_021.fits.gz", header=True)
    beyond = maximum_filter(background > 0, 21) * np.float32(1e-9)
    wider = fits.PrimaryHDU(np.fmax(background, beyond), header)
    return compare_lists(folder, background=wider, exposure=None, sources="none")


def share(equal):
    return f"{np.sum(equal)} of {len(equal)} ({np.mean(equal):.1%})"


def report_maps(table):
    same_sum = np.isclose(table["APERTURE_BKG"], table["APE_BKG"], rtol=1e-4)
    same = table["THRESHOLD"] == table["APE_THRESHOLD"]
    print(f"THRESHOLD equals apetool's at {share(same)} pixels")
    print(f"The aperture's background equals it, to 1e-4, at {share(same_sum)}")


def poisson_chances(table):
    """Our APE_POIS for the list's own counts and background, and the list's, where it has one."""
    table = table[table["APE_POIS_IN"] > 1e-30]
    ones = np.ones(len(table))
    sums = ApertureSums(table["APE_BKG_IN"].data, table["APE_CTS_IN"].data, *[ones] * 5)
    return np.exp(-Photometry.of_apertures(sums, 0.9).detml), table["APE_POIS_IN"].data


def report_lists(table):
    print(f"APE_CTS equals the list's in {share(table['APE_CTS'] == table['APE_CTS_IN'])} rows")
    worst = abs(table["APE_RADIUS"] - table["APE_RADIUS_IN"]).max()
    print(f"APE_RADIUS differs by at most {worst:.1g} pixels")
    ours, theirs = poisson_chances(table)
    worst = abs(ours / theirs - 1).max()
    print(f"APE_POIS, on the list's APE_BKG, by at most {worst:.1g} of itself in {len(ours)} rows")
    ratios = np.percentile(table["APE_BKG"] / table["APE_BKG_IN"], [50, 16, 84])
    print("APE_BKG with our neighbours, over the list's: {:.3f} ({:.3f} to {:.3f})".format(*ratios))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    report_maps(compare_maps(folder))
    report_lists(compare_lists(folder))
    unmasked = compare_unmasked(folder)
    same = unmasked["APE_CTS"] == unmasked["APE_CTS_IN"]
    print(f"With the mask widened, APE_CTS equals the list's in {share(same)} rows")
