"""Building a residual grid from fits of injected sources, by whichever fitter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sensmap.calibration.choice import MEASURED, NONE
from sensmap.calibration.grid import SECTORS, GridOrigin, ResidualGrid
from sensmap.errors import SensmapError
from sensmap.maps.curves import MEAN
from sensmap.maps.delta_c import delta_c_moments
from sensmap.maps.field import Field, disc_offsets
from sensmap.maps.limits import limits_at, thresholds
from sensmap.simulation.measure import fit_trend
from sensmap.simulation.scene import SEARCH_REACH, cut_out
from sensmap.theory.detml import degrees_of_freedom

RECIPES = ("no grid", "mean", "linear", "nearest")
# Rings of nodes, as parts of the field's radius: about 3, 6, 9 and 12′ for EPIC.
_RINGS = (0.22, 0.44, 0.66, 0.88)
# A node may move this many pixels to get clear of gaps, and is dropped if it cannot.
_LEEWAY = 12
_LEAST_ON_CHIP = 0.8
_RUNGS = np.geomspace(0.3, 3, 25)


@dataclass(frozen=True, eq=False)
class Nodes:
    """Where sources are injected. The first is near the optical axis if its `sector` is −1.

    Attributes
    ----------
    rate
        The expected MEAN limit, which is the rate to inject.
    theory
        μ₃ₚ at `_RUNGS` times that rate, shape (node, rung).
    """

    pixels: NDArray[np.int64]
    offaxis_arcmin: NDArray[np.float64]
    sector: NDArray[np.int64]
    rate: NDArray[np.float64]
    theory: NDArray[np.float64]

    def theory_at(self, node: int, rate: float) -> float:
        return _log_interp(rate / self.rate[node], _RUNGS, self.theory[node])

    def limit(self, node: int, theory: float) -> float:
        """The rate at which μ₃ₚ is `theory`."""
        return self.rate[node] * _log_interp(theory, self.theory[node], _RUNGS)

    def grid(
        self, residuals: NDArray, origin: GridOrigin | None = None, without: int = -1
    ) -> ResidualGrid:
        """The node on the axis belongs to every sector."""
        rows = [
            (self.offaxis_arcmin[node], sector, residuals[node])
            for node, own in enumerate(self.sector)
            for sector in (SECTORS if own < 0 else [own])
            if node != without
        ]
        offaxis, sector_phi, r_eml = np.array(rows, float).T
        return ResidualGrid(offaxis, sector_phi, r_eml, origin=origin)


def _log_interp(x: float, xs: NDArray, ys: NDArray) -> float:
    return float(np.exp(np.interp(np.log(max(x, 1e-300)), np.log(xs), np.log(ys))))


def place_nodes(field: Field, detml: float, threads: int | None = None) -> Nodes:
    """Up to 17 nodes, clear of chip gaps: the axis, and four rings of four sectors."""
    geometry = field.images[0].geometry
    covered = np.logical_and.reduce([image.usable() for image in field.images])
    sample = np.argwhere(covered)[:: max(covered.sum() // 20_000, 1), ::-1]
    if len(sample) == 0:
        raise SensmapError("no pixel is covered by all the images")
    radius = np.percentile(np.hypot(*geometry.detector_offsets(sample).T), 90)
    places = [(0.0, -1)] + [(ring * radius, sector) for ring in _RINGS for sector in SECTORS]
    distance, sector = np.array(places).T
    offsets = distance * np.array(
        [np.cos(np.radians(sector + 45)), np.sin(np.radians(sector + 45))]
    )
    nominal = np.linalg.solve(geometry.to_detector, offsets).T + geometry.axis

    moves = disc_offsets(min(_LEEWAY, max(0.05 * radius / geometry.pixel_arcsec, 1)))
    candidates = np.rint(nominal).astype(int)[:, None] + moves
    trial = limits_at(
        field,
        candidates.reshape(-1, 2),
        detml=detml,
        curves=[MEAN],
        calibration=MEASURED,
        threads=threads,
    )
    on_chip = np.where(trial.n_images == len(field.images), trial.on_chip, 0).reshape(
        len(places), -1
    )
    best = np.argmax(on_chip - 1e-3 * np.hypot(*moves.T), axis=1)
    kept = np.flatnonzero(on_chip[np.arange(len(places)), best] >= _LEAST_ON_CHIP)
    if len(kept) == 0:
        raise SensmapError("the field has no unbroken patch of detector to inject sources on")
    pixels = candidates[kept, best[kept]]
    offaxis = np.hypot(*geometry.detector_offsets(pixels).T) / 60
    rate = trial.rate[MEAN.name].reshape(len(places), -1)[kept, best[kept]]
    sector = sector[kept].astype(int)
    return nodes_at(field, pixels, np.where(sector < 0, 0, offaxis), sector, rate)


def nodes_at(
    field: Field, pixels: NDArray, offaxis_arcmin: NDArray, sector: NDArray, rate: NDArray
) -> Nodes:
    theory = delta_c_moments(field, pixels, rate[:, None] * _RUNGS, NONE, threads=1).theory
    return Nodes(pixels, offaxis_arcmin, sector, rate.astype(float), theory.astype(float))


def measure_residuals(
    nodes: Nodes, samples: Sequence[tuple[NDArray, NDArray]], threshold: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """R at the threshold, and its error, from each node's fitted rates and their ΔC.

    Fits are chosen by their rate, which is to say by their predicted ΔC. Choosing by the observed
    ΔC would cut into the very scatter that is being measured.
    """
    residuals, errors = np.empty((2, len(samples)))
    for node, (rate, delta_c) in enumerate(samples):
        trend = fit_trend(rate, delta_c, nodes.rate[node])
        if trend is not None and trend.coefficients[1] > 0:
            trend = fit_trend(rate, delta_c, trend.crossing(threshold))
        if trend is None or trend.coefficients[1] <= 0:
            x, y = nodes.pixels[node] + 1
            raise SensmapError(
                f"too few fits lie near the limit at pixel ({x}, {y}); simulate more"
            )
        residuals[node] = threshold - nodes.theory_at(node, trend.crossing(threshold))
        errors[node] = trend.mean_error
    return residuals, errors


def leave_one_out(nodes: Nodes, residuals: NDArray, threshold: float) -> dict[str, NDArray]:
    """Each recipe's relative error in the limit, at each node that is left out of the grid.

    R is 0, the other nodes' mean, linear between them (NaN outside their hull), or the nearest's.
    """
    errors = np.full((len(residuals), len(RECIPES)), np.nan)
    for node in range(len(residuals) if len(residuals) > 1 else 0):
        grid = nodes.grid(residuals, without=node)
        place = (nodes.offaxis_arcmin[node], max(nodes.sector[node], 0))
        (linear,), (outside,) = grid.interpolate(*place)
        guesses = (0, np.delete(residuals, node).mean(), linear, grid.nearest(*place)[0])
        errors[node] = [nodes.limit(node, threshold - guess) for guess in guesses]
        errors[node] = errors[node] / nodes.limit(node, threshold - residuals[node]) - 1
        if outside:
            errors[node, RECIPES.index("linear")] = np.nan
    return dict(zip(RECIPES, errors.T, strict=True))


def grid_origin(field: Field, nodes: Nodes, detml: float, fitter: str) -> GridOrigin:
    """R changes slowly, so a grid is trusted somewhat beyond the settings that it was made with."""
    x, y = nodes.pixels.T
    background = np.mean([image.background[y, x] for image in field.images], axis=0)
    return GridOrigin(
        psf=field.psf_label,
        ecut=field.ecut,
        dof=degrees_of_freedom(len(field.images)),
        background_range=(float(background.min() / 2), float(background.max() * 2)),
        detml_range=(0.75 * detml, 1.7 * detml),
        fitter=fitter,
    )


def node_threshold(field: Field, detml: float) -> float:
    return float(thresholds(detml, len(field.images))[-1])


def simulate_images(field: Field, nodes: Nodes, seed: int) -> Callable[[int], NDArray]:
    """A function from a number to a counts image, with a source within each node's pixel."""
    (image,) = field.images
    spacing = np.hypot(*(nodes.pixels[:, None] - nodes.pixels).T)
    if spacing[spacing > 0].min(initial=np.inf) < 1.5 * field.ecut:
        raise SensmapError("the field is too small to keep the injected sources apart")
    usable = np.flatnonzero(image.usable())
    background = image.background.ravel()[usable].astype(float)
    offsets = disc_offsets(field.ecut + 2 * SEARCH_REACH)
    exposures = [cut_out(image, pixel + offsets)[1] for pixel in nodes.pixels]
    cells = np.searchsorted(usable, (nodes.pixels[:, None] + offsets) @ (1, field.shape[1]))

    def draw(index: int) -> NDArray:
        generator = np.random.default_rng([seed, index])
        expected = background.copy()
        for pixel, rate, exposure, own in zip(
            nodes.pixels, nodes.rate, exposures, cells, strict=True
        ):
            shift = generator.random(2) - 0.5
            p = image.psf.pixel_fractions(image.geometry, (pixel + shift)[None], offsets - shift)
            expected[own[exposure > 0]] += (rate * exposure * p[0, 0])[exposure > 0]
        counts = np.zeros(field.shape, ">i4")  # as FITS has them
        counts.flat[usable] = generator.poisson(expected)
        return counts

    return draw
