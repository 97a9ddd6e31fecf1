"""Check the crowding in maps and source counts against blind searches of whole skies.

    python -m scripts.checks.crowding [typical] [own] [spline] [--effort 1] [--keep FOLDER]

typical  completeness at the C curves, and logN-logS of groups of skies (about 15 CPU-minutes)
own      completeness with --counts, by adding sources to skies that were mapped (3 minutes)
spline   what a background that holds the sources' wings does to the counts (2 minutes)

None of these settings or seeds was used to fit the crowding.
"""

import argparse
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from astropy.table import Table
from scipy.ndimage import gaussian_filter

import sensmap
from scripts.checks.skies import EPIC, Setting, simulated
from sensmap.coverage.crowded import CrowdedSky
from sensmap.skies.drawing import Sky
from sensmap.skies.trials import Outcomes, Trials

SEED = 7
PN, EROSITA = ("pn",), ("eROSITA",)
#: With the number of skies of each.
TYPICAL = [
    (Setting(PN, "0.5:2", 2), 900),
    (Setting(PN, "0.5:2", 10), 500),
    (Setting(PN, "0.5:2", 30), 360),
    (Setting(PN, "0.5:2", 100), 240),
    (Setting(PN, "0.5:2", 200), 180),
    (Setting(PN, "2:8", 30), 500),
    (Setting(PN, "2:8", 200), 240),
    (Setting(EPIC, "0.5:2", 15), 240),
    (Setting(EPIC, "2:8", 80), 240),
    (Setting(EROSITA, "0.2:2.3", 1.2), 300),
    (Setting(PN, "0.5:2", 60, detml=15), 360),
    (Setting(PN, "0.5:2", 45, density=0.5), 400),
    (Setting(PN, "0.5:2", 45, density=2), 160),
    (Setting(PN, "0.5:2", 200, density=2), 100),
]
OWN = [Setting(PN, "0.5:2", 10), Setting(PN, "0.5:2", 100, density=2), Setting(PN, "2:8", 60, 0.5)]
SPLINE = [Setting(PN, "0.5:2", 10), Setting(PN, "0.5:2", 100)]
AREA_SHARES = (0.2, 0.5, 0.9)
PERCENTS = (10, 30, 50, 70, 90, 95)
#: Skies are fitted in groups of about this many entries.
GROUP = 1500
#: esplinemap cuts sources out down to this many counts per arcsec² in the pipeline.
SCUT = 0.002


def repeated(coverage, times):
    """The coverage of a survey of so many such fields."""

    def more(response):
        return replace(response, area=response.area * times)

    flux = {k: v * (times if k != "S" else 1) for k, v in coverage.columns["FLUX"].items()}
    response, isolated = more(coverage.response), more(coverage.sky.find_isolated())
    return replace(
        coverage,
        columns={"FLUX": flux},
        units={"FLUX": coverage.unit},
        footprint=None,
        find_response=lambda: response,
        sky=CrowdedSky(coverage.sky.crowding, lambda: isolated),
    )


def fitted_counts(setting, outcomes, coverage):
    """For each group of skies and area share: fitted N(>S) over the truth, and its interval."""
    size = int(np.clip(GROUP / outcomes.entry_count.mean(), 1, len(outcomes.entry_count)))
    ends = np.append(0, np.cumsum(outcomes.entry_count))[::size]
    log_s = [coverage.curves["PROB"].log_flux_at(share) for share in AREA_SHARES]
    truth, ratios = setting.counts.at(10 ** np.array(log_s))[0], []
    for flux in np.split(outcomes.entries, ends)[1:-1]:
        options = {"coverage": repeated(coverage, size), "flux_column": "FLUX", "bin_width": 0.05}
        table = sensmap.lognlogs(Table({"FLUX": flux.astype(float)}), **options).table
        columns = [np.log(table[f"FIT_N_CUM{end}"]) for end in ("", "_LO", "_HI")]
        ratios.append([np.exp(np.interp(log_s, np.log10(table["S"]), c)) / truth for c in columns])
    return np.array(ratios)


def typical(effort, keep):
    print(f"{'':40}measured - promised, in points{'':9}fitted N(>S) / truth at an area of")
    curves = "".join(f"{f'C{percent}':>5}" for percent in PERCENTS)
    print(f"{'':38}{curves}  +-     20%   50%   90%    +-  covered  per beam")
    covered = []
    for setting, skies in TYPICAL:
        result = simulated(setting, int(skies * effort), SEED, keep)
        excess = 100 * (result.curves["MEASURED"] - result.curves["PROMISED"])
        # The counts are fitted with the map of the standard sky, whatever sky was drawn.
        coverage = sensmap.sensitivity_map(**setting.field()).coverage
        ratios = fitted_counts(setting, result.by_amplitude, coverage)
        covered.append((ratios[:, 1] <= 1) & (ratios[:, 2] >= 1))
        crowding, deepest = result.promise.crowding, np.nanmin(result.plan.limits)
        per_beam = crowding.counts.at(deepest)[0] * crowding.beam.area
        print(
            f"{setting!s:38}"
            + "".join(f"{each:5.1f}" for each in excess)
            + f"{100 * result.curves['ERROR'].max():4.1f}  "
            + "".join(f"{each:6.3f}" for each in ratios[:, 0].mean(axis=0))
            + f"{ratios[:, 0, 0].std() / np.sqrt(len(ratios)):6.3f}"
            + f"{covered[-1].mean():9.0%}{per_beam:10.3f}",
            flush=True,
        )
    covered = np.concatenate(covered)
    print(f"68% intervals of {len(covered)} fits cover:", covered.mean(axis=0).round(2))


def own(effort, keep):
    print(f"{'With --counts':38}" + "".join(f"{f'C{percent}':>5}" for percent in PERCENTS) + "  +-")
    for setting in OWN:
        field = setting.field()
        result = sensmap.simulate(skies=1, seed=SEED + 1, prior=setting.prior, **field)
        trials, found = Trials(result.plan), {percent: [] for percent in PERCENTS}
        detector, maker = trials.detector, trials.maker
        for number in range(int(20 * effort)):
            sky, random = trials.sky(number)
            counts = maker.observe(sky, random)
            images = [detector.frame.image(plane, detector.field.shape) for plane in counts]
            images = [(image, result.promise.wcs) for image in images]
            maps = sensmap.sensitivity_map(counts=images, completeness=PERCENTS, **field).rate
            for _ in range(30):
                added, percents = _probes(maps, random)
                light = maker.light(detector.listed(added.positions, added.rates, added.core_radii))
                canvas = detector.new_canvas(counts + random.poisson(light).astype("f4"))
                outcomes = trials.score(added.joined(sky), trials.listed(canvas))
                for percent, fitted in zip(percents, outcomes.fitted, strict=False):
                    found[percent].append(np.isfinite(fitted))
        excess = "".join(f"{100 * np.mean(each) - percent:5.1f}" for percent, each in found.items())
        print(f"{setting!s:38}{excess}{50 / np.sqrt(len(found[50])):4.1f}", flush=True)


def _probes(maps, random, spacing=72):
    """Sources on a lattice, each at one of its pixel's limits. More would raise the background."""
    y, x = random.integers(spacing, size=2)
    pixels = np.argwhere(maps["MEAN"][y::spacing, x::spacing] > 0) * spacing + (y, x)
    percents = random.choice(PERCENTS, len(pixels))
    rates = [maps[f"C{p}"][*pixel] for p, pixel in zip(percents, pixels, strict=True)]
    positions = pixels[:, ::-1] + random.uniform(-0.49, 0.49, pixels.shape)
    return Sky(positions, np.array(rates, float), np.zeros(len(pixels))), percents


def spline(effort, keep):
    print("With sources cut out as esplinemap does: its background, and N(>S), over the chain's")
    for setting in SPLINE:
        field = setting.field()
        result = sensmap.simulate(skies=1, seed=SEED, **field)
        trials, plain, splined, factors = Trials(result.plan), [], [], []
        detector = trials.detector
        given = detector.frame.planes(detector.field, [field["background"][0].data])
        for number in range(int(effort * 12000 / len(result.outcomes.entries))):
            sky, random = trials.sky(number)
            canvas = detector.new_canvas(trials.maker.observe(sky, random))
            plain.append(trials.score(sky, trials.listed(canvas)))
            kept = canvas.light < SCUT * 16
            seen, expected = (
                gaussian_filter(a * kept, (0, 20, 20)) for a in (canvas.counts, given)
            )
            factors.append(seen / np.fmax(expected, 1e-9))
            canvas = detector.new_canvas(canvas.counts)
            canvas.background[...] = given * factors[-1]
            with patch("sensmap.detection.chain.fit_background"):
                splined.append(trials.score(sky, trials.listed(canvas)))
        raised = np.mean(factors, axis=0)[0]
        field["background"][0].data *= detector.frame.image(raised, detector.field.shape)
        ratios = [
            fitted_counts(setting, replace(result, outcomes=Outcomes.join(each)).by_amplitude, own)
            for each, own in (
                (splined, sensmap.sensitivity_map(**field).coverage),
                (plain, sensmap.sensitivity_map(**setting.field()).coverage),
            )
        ]
        moved = ratios[0][:, 0].mean(axis=0) / ratios[1][:, 0].mean(axis=0)
        print(f"{setting!s:38}{raised[given[0] > 0].mean():6.2f}  ", moved.round(3), flush=True)


if __name__ == "__main__":
    checks = {each.__name__: each for each in (typical, own, spline)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", default=list(checks))
    parser.add_argument("--effort", type=float, default=1, help="scales the number of skies")
    parser.add_argument("--keep", help="a folder that keeps the simulations between runs")
    args = parser.parse_args()
    for name in args.checks:
        checks[name](args.effort, args.keep)
