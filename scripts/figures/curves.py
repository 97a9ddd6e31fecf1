"""Draw docs/figures/which-curve.png, and measure what happens to a source at each limit.

python -m scripts.figures.curves
"""

from pathlib import Path

import numpy as np

import sensmap
from sensmap.plotting.style import COLOURS, TWO_COLUMNS, paper_figure, save_figure
from sensmap.simulation.fitter import inject_and_fit
from sensmap.simulation.scene import Scene
from sensmap.sky.frames import pixel_to_radec

UNIT = 1e-15
PIXELS, FITS = 100, 1000
FITTED, TRUE = COLOURS[:2]

pointing = sensmap.synthetic_pointing()
result = sensmap.sensitivity_map(
    pointing.background,
    exposure=pointing.exposure,
    mask=pointing.mask,
    percentiles=[10],
    completeness=[90],
)
field, threshold = result.setup.observation.field, sensmap.delta_c_from_detml(6)


def inject(scene, flux, seed):
    """The fitted fluxes of sources with these true ones, and whether each is detected."""
    fits = inject_and_fit(scene, flux * result.rate_per_flux, seed)
    return fits.rate / result.rate_per_flux, fits.delta_c >= threshold


def print_detected_shares() -> None:
    pixels = np.random.default_rng(1).choice(np.argwhere(result.n_images), PIXELS)
    scenes = [Scene.at(field, x, y) for y, x in pixels]
    for name, limits in result.flux.items():
        shares = [
            inject(scene, np.full(FITS, limits[y, x], float), [y, x])[1].mean()
            for scene, (y, x) in zip(scenes, pixels, strict=True)
        ]
        error = np.std(shares) / np.sqrt(PIXELS)
        print(f"true flux at the {name} limit: {np.mean(shares):.1%} ± {error:.1%} detected")


def draw_pixel(axes, x=330, y=440) -> None:
    here = sensmap.probe_position(result, *pixel_to_radec(result.wcs, x, y))
    edges = np.linspace(0, 2.4, 25) * here.limits["MEAN"]
    true = np.random.default_rng(2).uniform(0, 1.5 * edges[-1], 150_000)
    fitted, detected = inject(Scene.at(field, x, y), true, 2)
    flux = np.linspace(0, edges[-1], 300)
    for values, model, colour, label in [
        (fitted, here.pass_probability, FITTED, "fitted at S:\npasses"),
        (true, here.detection_probability, TRUE, "true flux S:\nis detected"),
    ]:
        shares = np.histogram(values[detected], edges)[0] / np.histogram(values, edges)[0]
        axes.plot(flux / UNIT, model(flux), color=colour, label=label)
        axes.plot((edges[1:] + edges[:-1]) / 2 / UNIT, shares, ".", color=colour, markersize=4)
    for name, share, side in [("MEAN", 0.5, -1), ("P10", 0.9, -1), ("C90", 0.9, 1)]:
        colour, place = TRUE if name == "C90" else FITTED, (here.limits[name] / UNIT, share)
        axes.plot(*place, "o", color=colour, markerfacecolor="white")
        style = {"textcoords": "offset points", "ha": "right" if side < 0 else "left"}
        axes.annotate(name, place, (6 * side, -2 - 4 * side), color=colour, **style)
    at_p10 = here.detection_probability(here.limits["P10"])
    axes.vlines(here.limits["P10"] / UNIT, at_p10, 0.9, color="0.3", linestyle=":")
    place, words = (here.limits["P10"] / UNIT, at_p10), f"only {at_p10:.0%} at P10"
    axes.annotate(words, place, (6, -6), textcoords="offset points", color=TRUE)
    axes.set(title="One pixel (dots: simulated)", ylabel="Probability")
    axes.legend(loc="lower right")


def draw_areas(axes) -> None:
    table = result.coverage["FLUX"]
    for name, colour, style in [
        *[("PROB", FITTED, "-"), ("MEAN", FITTED, ":"), ("P10", FITTED, "--")],
        *[("TRUE", TRUE, "-"), ("C90", TRUE, "--")],
    ]:
        area = table[f"AREA_{name}"]
        axes.plot(table["S"] / UNIT, area, style, color=colour, label=f"AREA_{name}")
    axes.set(title="The whole field", xlim=(0, 10), ylabel="Area (deg²)")
    axes.legend(loc="lower right")


if __name__ == "__main__":
    print_detected_shares()
    with paper_figure(TWO_COLUMNS, 3.1) as figure:
        for axes, draw in zip(figure.subplots(1, 2), (draw_pixel, draw_areas), strict=True):
            draw(axes)
            axes.set_xlabel("S (10$^{-15}$ erg cm$^{-2}$ s$^{-1}$)")
    save_figure(figure, Path(__file__).parents[2] / "docs/figures/which-curve.png", dpi=120)
