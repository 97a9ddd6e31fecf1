"""Repeat the reference-fitter experiments of Huang et al., and print our values beside theirs.

    python -m scripts.checks.reproduce_paper

17 positions × 8 amplitudes × 6 backgrounds × 1000 fits, with the built-in pn band-4 PSF. The paper
does not list its positions and amplitudes, so ours are chosen to span the ranges that it quotes.
"""

import numpy as np
from scipy.optimize import curve_fit

from sensmap import delta_c_from_detml, dispersion_correction, mean_correction
from sensmap.calibration.choice import NONE
from sensmap.calibration.grid import SECTORS
from sensmap.compiled.threads import run_in_threads
from sensmap.maps.delta_c import delta_c_moments
from sensmap.maps.field import Field, Image
from sensmap.missions.epic.psf import epic_psf
from sensmap.psf.geometry import Geometry
from sensmap.simulation.fitter import inject_and_fit
from sensmap.simulation.nodes import leave_one_out, nodes_at
from sensmap.simulation.scene import Scene
from sensmap.theory.corrections import DISPERSION_COEFFICIENTS, MEAN_COEFFICIENTS

AMPLITUDES = (5, 8, 10, 15, 20, 30, 50, 100)
BACKGROUNDS = (0.005, 0.01, 0.02, 0.04, 0.08, 0.16)
REPEATS = 1000
AXIS = 230
OFFAXIS, SECTOR = np.array([(0, -1)] + [(r, s) for r in (3.5, 7, 10.5, 14) for s in SECTORS]).T
AZIMUTH = np.radians(SECTOR + 30)
PIXELS = np.rint(AXIS + 15 * OFFAXIS * [np.cos(AZIMUTH), np.sin(AZIMUTH)]).astype(int).T
LADDER = np.geomspace(0.5, 300, 60)
THRESHOLDS = dict(zip((6, 8, 10), delta_c_from_detml([6, 8, 10]), strict=True))


def flat_field(background):
    image = np.full((2 * AXIS, 2 * AXIS), background)
    return Field((Image(image, epic_psf("pn", 3.0), Geometry.square(4, (AXIS, AXIS))),))


def simulate(background):
    """Fitted counts, ΔC − μ₃ₚ, μ₃ₚ and Fisher's σ, each of shape (position, fit)."""
    field, rows = flat_field(background), []
    ladder = delta_c_moments(field, PIXELS, LADDER, NONE, threads=1)
    for position, pixel in enumerate(PIXELS):
        seed = [BACKGROUNDS.index(background), position]
        fits = inject_and_fit(Scene.at(field, *pixel), np.repeat(AMPLITUDES, REPEATS), seed, 1)
        log_counts = np.log(np.fmax(fits.counts, LADDER[0]))
        theory, sigma = (
            np.exp(np.interp(log_counts, np.log(LADDER), np.log(values[position])))
            for values in (ladder.theory, ladder.sigma)
        )
        rows.append((fits.counts, fits.delta_c - theory, theory, sigma))
    return np.stack(rows, axis=1)


def closed_form_coefficients(counts, residual, sigma):
    """Fitted, as in the paper, to bins of fitted counts above 4 at each background."""
    bins, edges = [], np.geomspace(4, 100, 15)
    for background, s, r, fisher in zip(BACKGROUNDS, counts, residual, sigma, strict=True):
        for number in range(1, len(edges)):
            inside = np.digitize(s, edges) == number
            z = r[inside] / fisher[inside]
            bins.append((s[inside].mean(), background, r[inside].mean(), z.std()))
    s, b, mean, ratio = np.transpose(bins)
    of_mean, _ = curve_fit(lambda _, *c: mean_correction(s, b, c), s, mean, MEAN_COEFFICIENTS)
    of_sigma, _ = curve_fit(
        lambda _, *c: dispersion_correction(s, b, c), s, ratio, DISPERSION_COEFFICIENTS
    )
    return [*of_mean, *of_sigma]


def threshold_band_grid(background, residual, theory):
    """R at each position, from the fits whose *predicted* ΔC lies between DET_ML 6 and 10."""
    chosen = (theory >= THRESHOLDS[6]) & (theory <= THRESHOLDS[10])
    rates = np.full(len(PIXELS), 10.0)
    nodes = nodes_at(flat_field(background), PIXELS, OFFAXIS, SECTOR.astype(int), rates)
    return nodes, np.sum(residual * chosen, axis=1) / chosen.sum(axis=1)


def main():
    counts, residual, theory, sigma = np.stack(
        list(run_in_threads(simulate, BACKGROUNDS, None)), axis=1
    )
    z = residual / sigma
    rows = [
        ("Ŝ > 20: mean residual, in σ", f"{z[counts > 20].mean():.3f}", "0.07"),
        ("Ŝ > 20: variance over Fisher's", f"{z[counts > 20].var():.3f}", "within about 5%"),
        ("Ŝ > 50: mean residual, in σ", f"{z[counts > 50].mean():.3f}", "closer to 0"),
    ]
    for low, high in ((4, 7), (7, 12), (12, 20)):
        inside = (counts > low) & (counts <= high)
        ours = f"{z[inside].mean():.2f}σ, or {residual[inside].mean():.2f} in ΔC"
        rows.append((f"{low} < Ŝ ≤ {high}: bias", ours, "positive"))
    theirs = ("0.59 ± 0.12", "−1.02 ± 0.10", "0.40 ± 0.05", "1.49 ± 0.04", "0.39 ± 0.03")
    ours = (f"{value:.2f}" for value in closed_form_coefficients(counts, residual, sigma))
    rows += zip(("a_μ", "c_μ", "p_μ", "a_σ", "c_σ"), ours, theirs, strict=True)

    grids = {b: threshold_band_grid(b, residual[i], theory[i]) for i, b in enumerate(BACKGROUNDS)}
    errors = [leave_one_out(*grids[0.04], threshold) for threshold in THRESHOLDS.values()]
    theirs = ("19.9, 15.6, 13.3%", "over 20% at 6", "11.0% at 6", "17.2% at 6")
    for recipe, their in zip(errors[0], theirs, strict=True):
        worst = ", ".join(f"{100 * np.nanmax(np.abs(error[recipe])):.1f}" for error in errors)
        rows.append((f"{recipe}: worst error at DET_ML 6, 8, 10", f"{worst}%", their))
    carried = [
        nodes.limit(node, threshold - grids[0.04][1][node]) / nodes.limit(node, threshold - own) - 1
        for nodes, residuals in (grids[0.02], grids[0.08])
        for node, own in enumerate(residuals)
        for threshold in THRESHOLDS.values()
    ]
    rows.append(("The b = 0.04 grid at 0.02 and 0.08", f"{np.max(np.abs(carried)):.1%}", "5.7%"))
    print(f"{counts.size:,} fits\n\n| | sensmap | Huang et al. |\n|---|---|---|")
    for row in rows:
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main()
