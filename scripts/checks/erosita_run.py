"""Compare the maps with a real ermldet run, source by source.

    python -m scripts.checks.erosita_run DATA_FOLDER

For each faint point source of `erosita-run/`, the ratio is its fitted counts over the mean limit
of a map whose threshold is that source's own DET_LIKE. It should be 1. The table gives medians,
with their standard errors, for the fit of all four bands and for each band's own likelihood.
"""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np
from astropy.io import fits

from sensmap.observation.map_options import load_setup

#: The likelihoods at which maps are made. Sources between the ends are compared.
LIKELIHOODS = (6, 10, 17, 30)
BAND_LIKELIHOODS = (4, 10, 30)
RINGS_ARCMIN = (0, 10, 20, 25, 32)
#: The middle of the field, as a zero-based pixel, and the part of the images that holds it.
AXIS, WINDOW = (1540, 1767), np.s_[1280:2256, 1056:2032]
BANDS = (1, 2, 3, 4)


def cut_out(path):
    with fits.open(path) as hdus:
        header, data = hdus[0].header, hdus[0].data[WINDOW].copy()
    header["CRPIX1"] -= WINDOW[1].start
    header["CRPIX2"] -= WINDOW[0].start
    return data, header


class Run:
    def __init__(self, folder):
        self.folder = folder
        self.backgrounds, self.exposures = (
            {band: cut_out(folder / f"{kind}_02{band}.fits.gz") for band in BANDS}
            for kind in ("BackgrImage", "FittedExposure")
        )
        self.mask = cut_out(folder / "DetMask.fits.gz")
        self.rows = fits.getdata(folder / "MaxLikSourceList.fits.gz", 1)

    def psf_maps(self, bands=BANDS):
        return [self.folder / f"PSFMap_02{band}.fits.gz" for band in bands]

    def ratios(self, bands=BANDS, likelihoods=LIKELIHOODS, **options):
        """Each source's off-axis angle in arcmin, and its ratio."""
        rows = self.rows[(self.rows["ID_INST"] == 1) & (self.rows["EXT"] == 0)]
        rows = rows[rows["ID_BAND"] == (bands[0] if len(bands) == 1 else 0)]
        rows = rows[(rows["DET_LIKE"] >= likelihoods[0]) & (rows["DET_LIKE"] <= likelihoods[-1])]
        x, y = (np.rint(rows[name]).astype(int) - 1 for name in ("X_IMA", "Y_IMA"))
        pixels, limits = np.column_stack([x - WINDOW[1].start, y - WINDOW[0].start]), []
        for likelihood in likelihoods:
            setup = load_setup(
                [self.backgrounds[band] for band in bands],
                exposure=[self.exposures[band] for band in bands],
                mask=self.mask,
                detml=likelihood,
                **options,
            )
            found = setup.method.limits_at(setup.observation.field, pixels, setup.curves)
            limits.append(found.rate["MEAN"] * found.counts_per_rate)
        implied = [
            np.exp(np.interp(np.log(own), np.log(likelihoods), column))
            for own, column in zip(rows["DET_LIKE"], np.log(limits).T, strict=True)
        ]
        return np.hypot(x - AXIS[0], y - AXIS[1]) / 15, rows["ML_CTS"] / implied

    def hard_shares(self, name):
        """The faint sources' off-axis angles, and the last band's share of a column."""
        rows = self.rows[(self.rows["ID_INST"] == 1) & (self.rows["EXT"] == 0)]
        whole, *bands = (rows[rows["ID_BAND"] == band] for band in (0, *BANDS))
        faint = (whole["DET_LIKE"] >= LIKELIHOODS[0]) & (whole["DET_LIKE"] <= LIKELIHOODS[-1])
        angles = np.hypot(whole["X_IMA"] - 1 - AXIS[0], whole["Y_IMA"] - 1 - AXIS[1]) / 15
        return angles[faint], bands[-1][name][faint] / sum(own[name][faint] for own in bands)


def by_ring(angles, ratios, rings=RINGS_ARCMIN):
    """The median in each ring, its standard error, and the number of sources."""
    found = []
    for low, high in pairwise(rings):
        own = ratios[(angles >= low) & (angles < high) & np.isfinite(ratios)]
        spread = np.ptp(np.percentile(own, [16, 84])) / 2
        found.append((np.median(own), 1.25 * spread / np.sqrt(len(own)), len(own)))
    return found


def report(name, angles, ratios, rings):
    cells = (f"{m:.3f} ± {e:.3f} ({n:3d})" for m, e, n in by_ring(angles, ratios, rings))
    print(f"{name:32}", *cells, sep="  ", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rings", type=float, nargs="+", default=RINGS_ARCMIN)
    arguments = parser.parse_args()
    run, rings = Run(arguments.data / "erosita-run"), arguments.rings
    print(f"{'arcmin':32}", *(f"{f'{a:g}-{b:g}':19}" for a, b in pairwise(rings)), sep="  ")
    report("PSF maps", *run.ratios(psf=run.psf_maps()), rings)
    report("built-in PSF", *run.ratios(), rings)
    report("survey PSF", *run.ratios(psf="king:8.64,1.502"), rings)
    for band in BANDS:
        own = run.ratios([band], BAND_LIKELIHOODS, method="band-fit")
        report(f"band {band}, built-in PSF", *own, rings)
    hard = run.ratios([4], BAND_LIKELIHOODS, method="band-fit", psf=run.psf_maps([4]))
    report("band 4, its PSF map", *hard, rings)
    for name in ("ML_CTS", "DET_LIKE"):
        angles, shares = run.hard_shares(name)
        means = (shares[(angles >= a) & (angles < b)].mean() for a, b in pairwise(rings))
        print(f"{f'mean share of band 4 in {name}':32}", *(f"{m:<19.2f}" for m in means), sep="  ")


if __name__ == "__main__":
    main()
