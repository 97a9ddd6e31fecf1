"""Recover a known LDDE from mock samples with both models; compare XMM-COSMOS with 1/Vmax.

python -m scripts.checks.closure_xlf [--mocks 8] [--cosmos FOLDER] [--figure docs/figures/xlf.png]
"""

import argparse
import warnings
from pathlib import Path

import numpy as np

import sensmap
from scripts.checks import population_mocks as mocks

AREA = 1.5
REGION = "L>44,z>1,NH>23"


def closure(n_mocks: int, seed: int, figure: Path | None) -> None:
    print("Φ where 5 or more sources are expected; a pull is ln(fit / truth) over its error")
    print(
        "samples     model  sources  fit/truth  in 68%  in 95%  rms pull  thick/truth  count pull"
    )
    for forgetful in (False, True):
        rng = np.random.default_rng([seed, forgetful])
        drawn = [
            mocks.draw_samples(rng, AREA, size=200, forgetful=forgetful) for _ in range(n_mocks)
        ]
        for model in ("ldde", "grid"):
            results = [
                sensmap.luminosity_function(
                    samples,
                    coverage=mocks.area_curve(AREA),
                    rate_table=mocks.rate_table(),
                    likelihood="times-area" if forgetful else "exact",
                    model=model,
                    counts=REGION,
                )
                for samples, _ in drawn
            ]
            truths = [true for _, true in drawn]
            label = "reach L=0" if forgetful else "two-peaked"
            print(f"{label:<12}{model:<7}{scores(results, truths)}", flush=True)
            if figure and model == "grid" and not forgetful:
                draw(results[0], figure)


def scores(results: list, truths: list) -> str:
    offsets, pulls, thick, count_pulls = [], [], [], []
    for result, (log_l, z, log_nh) in zip(results, truths, strict=True):
        rows, meta = result.table[result.table["N_MODEL"] >= 5], result.table.meta
        truth = mocks.plain_ldde(rows["LOG_L"], rows["Z"], **mocks.LDDE)
        offsets += list(offset := np.log(rows["PHI"] / truth))
        pulls += list(offset / np.log(rows["PHI_HI"] / rows["PHI"]))
        thick += list(rows["PHI_NH24_26"] / (truth * mocks.NH_SHARES[2]))
        inside = np.sum((log_l > 44) & (z > 1) & (log_nh > 23))
        count_pulls.append((meta["NSEEN1"] - inside) / meta["ESEEN1"])
    size = np.abs(pulls)
    return (
        f"{np.mean([len(true[0]) for true in truths]):7.0f}{np.exp(np.mean(offsets)):11.3f}"
        f"{np.mean(size < 1):8.0%}{np.mean(size < 1.96):8.0%}{np.sqrt(np.mean(size**2)):10.2f}"
        f"{np.median(thick):13.2f}{np.sqrt(np.mean(np.square(count_pulls))):12.2f}"
    )


def draw(result, path: Path) -> None:
    from sensmap.plotting.style import save_figure

    figure, log_l = result.plot(), np.linspace(41, 47, 200)
    for axes in figure.axes:
        for label in axes.texts:
            z = float(label.get_text().partition("=")[2])
            axes.plot(log_l, mocks.plain_ldde(log_l, z, **mocks.LDDE), "k:", lw=0.9)
    save_figure(figure, path, dpi=110)


def cosmos(folder: Path) -> None:
    catalogue, curve = folder / "xmmcosmos-formatted-cat.dat", folder / "xmmcosmos-area.dat"
    flux, z = np.loadtxt(catalogue, usecols=(1, 3), unpack=True)
    for model in ("ldde", "grid"):
        options = {"flux_column": "flux", "redshift_column": "redshift", "model": model}
        table = sensmap.luminosity_function(catalogue, coverage=curve, **options).table
        ratios, pulls = mocks.against_vmax(table, np.log10(flux), z, np.loadtxt(curve))
        print(
            f"XMM-COSMOS, {model}: fit / (1/Vmax) has median {np.median(ratios):.3f} in "
            f"{len(ratios)} bins; rms pull {np.sqrt(np.mean(pulls**2)):.2f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mocks", type=int, default=8)
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--cosmos", type=Path, help="the folder with LFTools' XMM-COSMOS files")
    parser.add_argument("--figure", type=Path)
    args = parser.parse_args()
    warnings.filterwarnings("ignore", ".* left out")
    if args.mocks:
        closure(args.mocks, args.seed, args.figure)
    if args.cosmos:
        cosmos(args.cosmos)
