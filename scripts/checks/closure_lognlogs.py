"""Recover a known broken power law from surveys detected by the reference fitter.

    python -m scripts.checks.closure_lognlogs [--surveys 100] [--figure docs/figures/lognlogs.png]

A survey is 20 synthetic pn pointings in 2–4.5 keV, with chip gaps and vignetting.
Sources run down to a hundredth of the typical limit, and blank sky is searched for noise too.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from astropy.table import Table
from matplotlib.ticker import LogFormatterSciNotation, LogLocator

import sensmap
from scripts.checks import population_mocks as mocks
from sensmap.missions.epic.synthetic_files import synthetic_pointing
from sensmap.plotting.style import COLOURS, TWO_COLUMNS, paper_figure, save_figure
from sensmap.simulation.fitter import inject_and_fit
from sensmap.simulation.scene import Scene

POINTINGS, DETML = 20, 6
# A fit searches 7 × 7 pixels, so blank sky offers about one trial in each such box.
PIXELS_PER_TRIAL = 49
ESTIMATORS = {
    "fit through RESPONSE": ("FIT_N_CUM", {}),
    "sum of 1/AREA_PROB": ("N_CUM", {"model": "none"}),
    "sum of 1/AREA_MEAN": ("N_CUM", {"model": "none", "curve": "MEAN"}),
}


def simulate(maps, n_surveys: int, n_pixels: int, seed: int) -> list[Table]:
    """Catalogues of fitted fluxes. The sources lie on pixels that sample the limits evenly."""
    rng, limits = np.random.default_rng(seed), maps.flux["MEAN"]
    covered = np.argsort(limits, axis=None)[: np.isfinite(limits).sum()]
    pixels = covered[
        ((np.arange(n_pixels) + rng.random(n_pixels)) * len(covered) / n_pixels).astype(int)
    ]
    faintest, threshold = np.nanmedian(limits) / 100, sensmap.delta_c_from_detml(DETML)
    area = n_surveys * POINTINGS * maps.area_deg2 / n_pixels
    blanks = n_surveys * POINTINGS * len(covered) / PIXELS_PER_TRIAL / n_pixels
    found = []
    for y, x in zip(*np.unravel_index(pixels, limits.shape), strict=True):
        true = np.append(mocks.draw_fluxes(rng, area, faintest), np.zeros(rng.poisson(blanks)))
        scene = Scene.at(maps.setup.observation.field, int(x), int(y))
        fits = inject_and_fit(scene, true * maps.rate_per_flux, [seed, x, y], threads=1)
        found.append(np.array([fits.rate / maps.rate_per_flux, true])[:, fits.delta_c > threshold])
    flux, true = np.concatenate(found, axis=1)
    survey = rng.integers(n_surveys, size=len(flux))
    return [Table({"flux": flux[survey == n], "true": true[survey == n]}) for n in range(n_surveys)]


def survey_coverage(maps):
    """The coverage of `POINTINGS` such fields."""
    hdus = maps.to_hdulist()
    for hdu in (hdus["COVERAGE_FLUX"], hdus["RESPONSE"]):
        for name in hdu.columns.names:
            if name.startswith("AREA"):
                hdu.data[name] = hdu.data[name] * POINTINGS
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
                f" {share:.0%} of the area",
                (flux, 0.02),
                xycoords=("data", "axes fraction"),
                rotation=90,
                ha="right",
                size=7,
            )
        axes.set(ylabel="N(>S) / truth", xlim=fluxes[[0, -1]], ylim=(0.75, 1.45))
        axes.xaxis.set_minor_locator(LogLocator(subs=(3,)))
        axes.xaxis.set_minor_formatter(LogFormatterSciNotation(minor_thresholds=(9, 9)))
        axes.legend()
    save_figure(figure, path, dpi=130)


def main(args: argparse.Namespace) -> None:
    pointing = synthetic_pointing(exposure=args.exposure)
    maps = sensmap.sensitivity_map(
        pointing.background, exposure=pointing.exposure, mask=pointing.mask, detml=DETML
    )
    catalogues = simulate(maps, args.surveys, args.pixels, args.seed)
    coverage = survey_coverage(maps)
    marks = {share: np.nanquantile(maps.flux["MEAN"], share) for share in (0.2, 0.5, 0.9)}
    shown = [*marks.values(), 3 * marks[0.9], 10 * marks[0.9]]
    fluxes = np.union1d(np.geomspace(marks[0.2] / 1.2, shown[-1], 40), shown)
    at = np.searchsorted(fluxes, shown)
    everything = np.concatenate([catalogue["true"] for catalogue in catalogues])
    print(
        f"{args.surveys} surveys of {POINTINGS * maps.area_deg2:.2f} deg², each with "
        f"{len(everything) / args.surveys:.0f} detections, {np.mean(everything == 0):.0%} of noise"
    )
    print(f"{'flux':<34}" + "".join(f"{flux:>10.2e}" for flux in shown))

    def line(label: str, values, form: str = "10.3f") -> None:
        print(f"{label:<34}" + "".join(f"{value:{form}}" for value in values[at]), flush=True)

    results = {}
    for label, (column, options) in ESTIMATORS.items():
        results[label] = found = ratios(catalogues, coverage, fluxes, column, **options)
        line(f"{label} / truth", found[:, 1].mean(axis=0))
        line("  standard error", found[:, 1].std(axis=0) / np.sqrt(len(found)))
        line(
            "  68% intervals that cover",
            np.mean((found[:, 0] < 1) & (found[:, 2] > 1), axis=0),
            "10.0%",
        )
    fitted = results["fit through RESPONSE"][:10, 1]
    for factor in (0.1, 10):
        bound = factor * marks[0.5] / 1000
        moved = ratios(catalogues[:10], coverage, fluxes, "FIT_N_CUM", faint_bound=bound)[:, 1]
        line(
            f"largest change, faint bound × {factor:g}",
            np.abs(moved / fitted - 1).max(axis=0),
            "10.4f",
        )
    if args.figure:
        draw(fluxes, results, marks, args.figure)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--surveys", type=int, default=100)
    parser.add_argument("--pixels", type=int, default=1000, help="places where sources may lie")
    parser.add_argument("--exposure", type=float, default=20_000, help="seconds")
    parser.add_argument("--seed", type=int, default=11)
    parser.add_argument("--figure", type=Path)
    warnings.filterwarnings("ignore", ".* left out")
    main(parser.parse_args())
