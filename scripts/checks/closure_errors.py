"""Are the fits' intervals and goodness of fit calibrated? Count, over many mock catalogues.

python -m scripts.checks.closure_errors counts ldde clouds grid [--mocks 100] [--sources 150 1200]

Goodness-of-fit probabilities should be uniform where the model is right, and small where it is not.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator

import numpy as np
from astropy.table import Table
from scipy import stats

import sensmap
from scripts.checks import population_mocks as mocks
from tests.population import gaussian_survey

BROKEN = {"slope_faint": mocks.FAINT_SLOPE, "slope_bright": mocks.BRIGHT_SLOPE}
BROKEN |= {"log_break": np.log10(mocks.BREAK)}
#: The law without a break: its slope, and the sources per deg² above 1e-16.
SLOPE, SINGLE_ABOVE = 2.0, 31_600
FLUXES = 10 ** np.array([-14.5, -14, -13.5])
#: A label, a function from a generator and a number of sources to a fit, and the true parameters.
Case = tuple[str, Callable, dict]


def exact_counts(rng, n_sources, *, law="broken", shift=0.0, **options):
    """Fluxes with no scatter. The coverage is `shift` dex too deep."""
    if law == "broken":
        area = n_sources / 930
        log_flux = np.log10(mocks.draw_fluxes(rng, area, 1e-16))
    else:
        area = n_sources / 1080
        log_flux = -16 - np.log10(rng.random(rng.poisson(area * SINGLE_ABOVE))) / (SLOPE - 1)
    curve = mocks.area_curve(area, 0)
    curve["log_flux"] -= shift
    options |= {"allow_mismatch": True}
    sources = Table({"flux": 10 ** log_flux[mocks.detect(rng, log_flux, 0)[1]]})
    return sensmap.lognlogs(sources, coverage=curve, flux_column="flux", **options)


def scattered_counts(rng, n_sources, **options):
    area = n_sources / 865
    sources, coverage = gaussian_survey.catalogue(rng, area), gaussian_survey.coverage(area)
    options |= {"allow_mismatch": True}
    return sensmap.lognlogs(sources[["flux"]], coverage=coverage, flux_column="flux", **options)


def plain_agn(rng, n_sources, *, shift=0.0, **options):
    area = n_sources / 1200
    _, z, _, log_flux = mocks.draw_agn(rng, area)
    sources = Table({"flux": 10**log_flux, "z": z})[mocks.detect(rng, log_flux, 0)[1]]
    curve = mocks.area_curve(area, 0)
    curve["log_flux"] -= shift
    options |= {"allow_mismatch": True}
    options |= {"flux_column": "flux", "redshift_column": "z"}
    return sensmap.luminosity_function(sources, coverage=curve, **options)


def clouds(rng, n_sources, **options):
    area = n_sources / 890
    samples, _ = mocks.draw_samples(rng, area, size=100)
    options |= {"coverage": mocks.area_curve(area), "rate_table": mocks.rate_table()}
    options |= {"allow_mismatch": True}
    return sensmap.luminosity_function(samples, **options)


def density_evolution(log_l, z, log_norm, log_l_star, gamma1, gamma2, p1):
    return mocks.plain_ldde(log_l, z, log_norm, log_l_star, gamma1, gamma2, p1, p1, 1, 44, 0)


def cases(kind: str) -> Iterator[Case]:
    def case(label, make, truth=None, **options):
        return label, lambda rng, n: make(rng, n, **options), truth or {}

    if kind == "counts":
        yield case("exact fluxes, --model broken", exact_counts, BROKEN, model="broken")
        yield case("exact fluxes, default", exact_counts, BROKEN)
        yield case("RESPONSE, --model broken", scattered_counts, BROKEN, model="broken")
        yield case("RESPONSE, default", scattered_counts, BROKEN)
        yield case("no break, default", exact_counts, {"slope": SLOPE}, law="single")
        yield case(
            "no break, --model single", exact_counts, {"slope": SLOPE}, law="single", model="single"
        )
        yield case("WRONG: --model single", exact_counts, model="single")
        yield case("WRONG: limits 0.3 dex too deep", exact_counts, shift=0.3)
    if kind == "ldde":
        bounds = {"log_norm": (-8, -3), "log_l_star": (42, 46), "gamma1": (-1, 1.5)}
        bounds |= {"gamma2": (1.5, 4.5), "p1": (-2, 8)}
        wrong = sensmap.LuminosityModel(density_evolution, bounds)
        yield case("LDDE, fluxes", plain_agn, mocks.LDDE)
        yield case("WRONG: density evolution", plain_agn, model=wrong)
    if kind == "clouds":
        yield case("LDDE, clouds", clouds, mocks.LDDE | {"obscured": 0.7, "thick": 0.25 / 0.7})
    if kind == "grid":
        yield case("grid, fluxes", plain_agn, model="grid")
        yield case("WRONG: grid, limits 0.3 dex too deep", plain_agn, model="grid", shift=0.3)


def score(results: list, truth: dict) -> None:
    chances = np.array([result.table.meta["GOFPROB"] for result in results])
    shares = ", ".join(f"{np.mean(chances < p):.0%} under {p}" for p in (0.01, 0.05, 0.5))
    print(f"  goodness: {shares}; uniform with p = {stats.kstest(chances, 'uniform').pvalue:.2g}")
    if "BRKGAIN" in results[0].table.meta:
        gains = np.array([result.table.meta["BRKGAIN"] for result in results])
        broken = np.mean(["log_break" in result.parameters for result in results])
        print(
            f"  a break in {broken:.0%}; 95% of its gains are under {np.quantile(gains, 0.95):.1f}"
        )
    beyond = np.zeros(len(results), bool)
    for name, true in truth.items():
        has = np.array([name in result.parameters for result in results])
        rows = [(*r.parameters[name], *r.intervals[name]) for r in results if name in r.parameters]
        value, error, low, high = np.transpose(rows)
        beyond[has] |= (far := np.abs(value - true) > 3 * error)
        print(
            f"  {name:<13} in its interval {np.mean((low <= true) & (true <= high)):4.0%}, "
            f"within ERR {np.mean(np.abs(value - true) <= error):4.0%}, "
            f"beyond 3 ERR {np.mean(far):5.1%}"
        )
    if truth:
        print(f"  some parameter beyond 3 ERR: {np.mean(beyond):.1%}")
        covered = np.mean([bands(result.table, truth) for result in results], axis=0)
        print("  the fit's band holds the truth: " + ", ".join(f"{x:.0%}" for x in covered))


def bands(table: Table, truth: dict) -> list[float]:
    """Whether the band holds the truth: at three fluxes, or where five sources are expected."""
    if "PHI" in table.colnames:
        rows = table[table["N_MODEL"] >= min(5, table["N_MODEL"].max() / 2)]
        true = mocks.plain_ldde(rows["LOG_L"], rows["Z"], **mocks.LDDE)
        return [np.mean((rows["PHI_LO"] < true) & (true < rows["PHI_HI"]))]
    rows = table[np.abs(np.log(table["S"].data / FLUXES[:, None])).argmin(axis=1)]
    true = SINGLE_ABOVE * (rows["S"] / 1e-16) ** (1 - SLOPE)
    true = true if "slope" in truth else mocks.true_counts(rows["S"])
    return list((rows["FIT_N_CUM_LO"] < true) & (true < rows["FIT_N_CUM_HI"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="+", choices=("counts", "ldde", "clouds", "grid"))
    parser.add_argument("--mocks", type=int, default=100)
    parser.add_argument("--sources", type=int, nargs="+", default=[150, 1200])
    parser.add_argument("--only", default="", help="words that a case's label must hold")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for label, fit, truth in (case for kind in args.kinds for case in cases(kind)):
        for n_sources in args.sources if args.only in label else ():
            start, rng = time.process_time(), np.random.default_rng([args.seed, n_sources])
            results = [fit(rng, n_sources) for _ in range(args.mocks)]
            mean = np.mean([result.table.meta["NFITTED"] for result in results])
            each = (time.process_time() - start) / args.mocks
            print(f"{label}: {args.mocks} mocks of {mean:.0f} sources, {each:.2f} s of CPU each")
            score(results, truth)
