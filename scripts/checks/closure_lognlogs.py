"""Recover a known broken power law from surveys detected by the reference fitter.

    python -m scripts.checks.closure_lognlogs [SETTING ...] [--figure docs/figures/lognlogs.png]

A survey is synthetic pn pointings in 2–4.5 keV, with chip gaps and vignetting. Each source is
fitted alone, down to a tenth of its pixel's limit. Noise is what `sensmap detect` finds on
blank skies. Both are simulated once, as a weighted pool from which the surveys are drawn.
"""

import argparse
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from astropy.table import Table
from matplotlib.ticker import LogFormatterSciNotation, LogLocator

import sensmap
from scripts.calibration.noise_law import blank_skies
from scripts.checks import population_mocks as mocks
from sensmap.missions.epic.synthetic_files import synthetic_pointing
from sensmap.plotting.style import COLOURS, TWO_COLUMNS, paper_figure, save_figure
from sensmap.simulation.fitter import inject_and_fit
from sensmap.simulation.scene import Scene

DETML, FAINTEST = 6, 0.1
#: Seconds, the pixel in arcsec, and the PSF.
SETTINGS = {
    "pn-20ks": (20_000, 4.0, None),
    "pn-100ks": (100_000, 4.0, None),
    "9.6-arcsec": (2000, 9.6, "king:8.64,1.502"),
    "15-arcsec": (2000, 15.0, "king:20,1.5"),
    "20-arcsec": (2000, 20.0, "king:30,1.5"),
    "pn-500s": (500, 4.0, None),
    "erosita-200s": (200, 4.0, "king:8.64,1.502"),
    "sharp-5ks": (5000, 0.5, "gaussian:1.2"),
    "sharp-200ks": (200_000, 0.5, "gaussian:1.2"),
}
ESTIMATORS = {
    "fit through RESPONSE": ("FIT_N_CUM", {}),
    "sum of 1/AREA_PROB": ("N_CUM", {"model": "none"}),
    "sum of 1/AREA_MEAN": ("N_CUM", {"model": "none", "curve": "MEAN"}),
}


class Pool(NamedTuple):
    """Detections: fitted and true flux, and how many like each are expected in a deg²."""

    flux: np.ndarray
    true: np.ndarray
    weight: np.ndarray

    def draw(self, rng, area: float) -> Table:
        return Table({"flux": np.repeat(self.flux, rng.poisson(area * self.weight))})


def field_maps(setting: str):
    exposure, pixel, psf = SETTINGS[setting]
    size = min(round(2000 / pixel), 500)
    pointing = synthetic_pointing(exposure=exposure, size=size, pixel_arcsec=pixel)
    images = {"exposure": pointing.exposure, "mask": pointing.mask}
    return sensmap.sensitivity_map(
        pointing.background, **images, psf=psf, detml=DETML, sources="none"
    )


def simulate(maps, n_pixels: int, n_fits: int, n_blanks: int, seed: int) -> Pool:
    """The sources lie on pixels that sample the limits evenly, and are equally many in each dex."""
    rng, limits, field = (
        np.random.default_rng(seed),
        maps.flux["MEAN"],
        maps.setup.observation.field,
    )
    covered = np.argsort(limits, axis=None)[: np.isfinite(limits).sum()]
    ranks = (np.arange(n_pixels) + rng.random(n_pixels)) * len(covered) / n_pixels
    threshold, found, faint = sensmap.delta_c_from_detml(DETML), [], 0.0
    for y, x in zip(*np.unravel_index(covered[ranks.astype(int)], limits.shape), strict=True):
        steps = np.r_[np.geomspace(FAINTEST, 3, n_fits)[:-1], np.geomspace(3, 300, n_fits // 5)]
        edges = limits[y, x] * steps
        true, weight = (
            np.sqrt(edges[1:] * edges[:-1]),
            -np.diff(mocks.true_counts(edges)) / n_pixels,
        )
        scene = Scene.at(field, int(x), int(y))
        fits = inject_and_fit(scene, true * maps.rate_per_flux, [seed, x, y], threads=1)
        rows = np.array([fits.rate / maps.rate_per_flux, true, weight])
        found.append(rows[:, fits.delta_c > threshold])
        faint += weight.sum()
    _, _, detml, rate = blank_skies(field, DETML, n_blanks, rng)
    flux = rate[detml >= DETML] / maps.rate_per_flux
    # Each source's fit was one of the sky's chances for noise, which must not count twice.
    share = max(1 - faint / maps.coverage.trials, 0)
    found.append([flux, 0 * flux, np.full_like(flux, share / (n_blanks * maps.area_deg2))])
    return Pool(*np.hstack(found))


def survey_coverage(maps, area: float):
    """The coverage of that many deg² of such fields."""
    hdus = maps.to_hdulist()
    for hdu in (hdus["COVERAGE_FLUX"], hdus["RESPONSE"]):
        for name in hdu.columns.names:
            if name.startswith("AREA"):
                hdu.data[name] = hdu.data[name] * area / maps.area_deg2
    return hdus


def ratios(catalogues, coverage, fluxes, column: str, **options) -> np.ndarray:
    """N(>S) and its interval over the truth, of shape (survey, low/value/high, flux)."""
    found = []
    for catalogue in catalogues:
        table = sensmap.lognlogs(
            catalogue, coverage=coverage, flux_column="flux", bin_width=0.02, **options
        ).table
        ends = (table[column + end] / mocks.true_counts(table["S"]) for end in ("_LO", "", "_HI"))
        found.append([np.interp(np.log(fluxes), np.log(table["S"]), end) for end in ends])
    return np.array(found)


def draw(fluxes, results: dict, marks: dict, path: Path) -> None:
    with paper_figure(0.8 * TWO_COLUMNS, 3.2) as figure:
        axes = figure.add_subplot(xscale="log", xlabel="Flux (erg cm$^{-2}$ s$^{-1}$)")
        for (label, found), colour in zip(results.items(), COLOURS, strict=False):
            axes.plot(fluxes, found[:, 1].mean(axis=0), color=colour, label=label)
            spread = np.percentile(found[:, 1], [16, 84], axis=0)
            axes.fill_between(fluxes, *spread, color=colour, alpha=0.15, linewidth=0)
        for level, style in ((0.97, ":"), (1, "-"), (1.03, ":")):
            axes.axhline(level, color="black", linestyle=style, linewidth=0.6)
        for share, flux in marks.items():
            axes.axvline(flux, color="0.6", linewidth=0.6)
            axes.annotate(
                f"\n {share:.0%} of the area",
                (flux, 0.02),
                xycoords=("data", "axes fraction"),
                rotation=90,
                ha="left",
                size=7,
            )
        axes.set(ylabel="N(>S) / truth", xlim=fluxes[[0, -1]], ylim=(0.75, 1.45))
        axes.xaxis.set_minor_locator(LogLocator(subs=(3,)))
        axes.xaxis.set_minor_formatter(LogFormatterSciNotation(minor_thresholds=(9, 9)))
        axes.legend()
    save_figure(figure, path, dpi=130)


def closure(setting: str, args: argparse.Namespace) -> None:
    maps = field_maps(setting)
    pool = simulate(maps, args.pixels, args.fits, args.blanks, args.seed)
    area = args.area or args.sources / pool.weight.sum()
    rng, coverage = np.random.default_rng([args.seed, 1]), survey_coverage(maps, area)
    catalogues = [pool.draw(rng, area) for _ in range(args.surveys)]
    marks = {share: np.nanquantile(maps.flux["MEAN"], share) for share in (0.2, 0.5, 0.9)}
    shown = [*marks.values(), 3 * marks[0.9]]
    fluxes = np.union1d(np.geomspace(marks[0.2], shown[-1], 40), shown)
    at = np.searchsorted(fluxes, shown)
    noise = pool.weight[pool.true == 0].sum() / pool.weight.sum()
    print(
        f"{setting}: {args.surveys} surveys of {area:.3g} deg², each with "
        f"{area * pool.weight.sum():.0f} detections, {noise:.0%} of noise"
    )
    print(f"{'flux':<34}" + "".join(f"{flux:>10.2e}" for flux in shown))

    def line(label: str, values, form: str = "10.3f") -> None:
        print(f"{label:<34}" + "".join(f"{value:{form}}" for value in values[at]), flush=True)

    results = {}
    for label, (column, options) in [*ESTIMATORS.items()][: 3 if args.figure else 1]:
        results[label] = found = ratios(
            catalogues, coverage, fluxes, column, allow_mismatch=True, **options
        )
        line(f"{label} / truth", found[:, 1].mean(axis=0))
        if not options:
            line("  standard error", found[:, 1].std(axis=0) / np.sqrt(len(found)))
            covers = (found[:, 0] < 1) & (found[:, 2] > 1)
            line("  68% intervals that cover", covers.mean(axis=0), "10.0%")
    if args.figure:
        draw(fluxes, results, marks, args.figure)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", default=SETTINGS, help=", ".join(SETTINGS))
    parser.add_argument("--surveys", type=int, default=16)
    parser.add_argument("--area", type=float, help="deg² in a survey, whatever its sources")
    parser.add_argument("--sources", type=int, default=1500, help="detections in a survey")
    parser.add_argument("--pixels", type=int, default=120, help="places where sources may lie")
    parser.add_argument("--fits", type=int, default=1000, help="sources at each place")
    parser.add_argument("--blanks", type=int, default=50, help="blank skies")
    parser.add_argument("--seed", type=int, default=21)
    parser.add_argument("--figure", type=Path, help="a picture, with the direct sums too")
    warnings.simplefilter("ignore", UserWarning)
    arguments = parser.parse_args()
    for name in arguments.settings:
        closure(name, arguments)
