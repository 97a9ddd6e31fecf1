"""A luminosity function's likelihood, and what is read off its fit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sensmap.errors import SensmapError
from sensmap.population.counts import poisson_interval
from sensmap.population.fitting import Fit, Interval
from sensmap.population.flux_response import SampledResponse
from sensmap.population.likelihood import Fate, Likelihood
from sensmap.population.mesh import Axis, Floats, Mesh, cells
from sensmap.population.source_points import PointMaker
from sensmap.population.spreading import Range, SourcePoints, histogram, on_mesh

# Linear interpolation over these steps is off by under 1% where Φ ∝ L^−2.5 (1 + z)^5.
_LUMINOSITY_STEP, _REDSHIFT_STEP = 0.05, 0.012
# The weight where A ≈ 0 that one source may have, and all on average. The likelihood of a source
# at the threshold has a tail down to zero flux, but a slight one.
_UNSEEN_IN_ONE, _UNSEEN_IN_ALL = 0.1, 0.005

EVERYTHING: Range = (-np.inf, np.inf)


class Region(NamedTuple):
    """Ranges of log L, redshift and log N_H."""

    log_l: Range = EVERYTHING
    redshift: Range = EVERYTHING
    log_nh: Range = EVERYTHING


class Binned(NamedTuple):
    """Sources seen and expected in bins of shape (log L, z), and their ratio."""

    seen: Floats
    expected: Floats
    ratio: Interval


@dataclass(frozen=True, eq=False)
class Sample:
    """A catalogue and its survey on a mesh.

    Attributes
    ----------
    steps
        Fine cells in log L, z and log N_H, for integrals.
    reach
        A dV dlogL dlogN_H in those cells of log L and z, and in the mesh's bins of N_H.
    fates
        What became of each source. The likelihood has a row for each kind that is fitted.
    """

    maker: PointMaker
    mesh: Mesh
    steps: tuple[Axis, Axis, Axis]
    reach: Floats
    likelihood: Likelihood
    fates: NDArray[np.object_]

    def phi(
        self, fit: Fit, log_l: Floats, redshift: Floats, log_nh: Range = EVERYTHING
    ) -> Interval:
        """Φ in Mpc⁻³ dex⁻¹ over a range of N_H, at every pair of log L and z, with log L first."""
        luminosities, redshifts, columns = self.mesh.axes
        across = columns.shares(*log_nh) * columns.widths
        return fit.interval(_kron(luminosities.matrix(log_l), redshifts.matrix(redshift), across))

    def sky_density(self, fit: Fit, region: Region) -> Interval:
        """The model's sources per deg² in a region, detectable or not."""
        factors = (np.ones(1), self.maker.universe.volume(self.steps[1].points), np.ones(1))
        sums = [
            (step.shares(*ends) * step.widths * factor) @ axis.matrix(step.points)
            for step, ends, factor, axis in zip(
                self.steps, region, factors, self.mesh.axes, strict=True
            )
        ]
        return fit.interval(_kron(*sums))

    def members(self, fit: Fit, region: Region) -> tuple[float, float]:
        """How many of the catalogue's sources lie in a region, and the standard error of that."""
        (low, high), limits = region.log_l, self.maker.domain.log_l
        log_l = max(np.nextafter(low, np.inf), limits[0]), min(high, limits[1])
        density, mean, variance = fit.density, 0.0, 0.0
        slopes = np.zeros_like(density)
        for points, size in self._memberships(fit):
            ranges = zip((points.redshift, points.log_nh), region[1:], strict=True)
            inside = np.all([(low < x) & (x <= high) for x, (low, high) in ranges], axis=0)
            part = on_mesh(points._replace(weight=points.weight * inside), self.mesh, log_l)
            chance = (part @ density).clip(0, 1)
            mean, variance = mean + size @ chance, variance + size @ (chance * (1 - chance))
            slopes += density * (size @ part - (size * chance) @ on_mesh(points, self.mesh, limits))
        # The population itself is uncertain, and sways all the ambiguous sources together.
        sway = np.ptp(fit.excursions(slopes[None])) / 2
        return float(mean), float(np.sqrt(variance + sway**2))

    def binned(self, fit: Fit, log_l_edges: Floats, redshift_edges: Floats) -> Binned:
        """The model's Φ times the ratio gives binned points, free of the bins' curvature."""
        edges = (log_l_edges, redshift_edges)
        seen = np.zeros([len(each) - 1 for each in edges])
        for points, size in self._memberships(fit):
            seen += histogram(points.scaled(size), self.mesh, fit.density, edges)
        to_l, to_z = _to_steps(self.mesh, self.steps)
        density = fit.density.reshape(self.mesh.shape)
        fine = np.einsum("la,abn,zb,lzn->lz", to_l, density, to_z, self.reach, optimize=True)
        in_l, in_z = (s.shares(e[:-1], e[1:]) for s, e in zip(self.steps, edges, strict=False))
        expected = in_l @ fine @ in_z.T
        weight = np.divide(1, expected, out=np.full_like(seen, np.nan), where=expected > 1e-6)
        return Binned(seen, expected, poisson_interval(seen * weight, seen * weight**2, weight))

    def _memberships(self, fit: Fit) -> Iterator[tuple[SourcePoints, NDArray[np.intp]]]:
        """Points whose weights times the density are probabilities, and the sources with each."""
        kinds, rows = self.maker.kinds, slice(0)
        inverse, is_fitted = np.zeros(len(kinds.size)), self.fates[kinds.first] == Fate.FITTED
        inverse[is_fitted] = 1 / self.likelihood.terms(fit.density, fit.n_noise)
        for batch in self.maker.batches():
            rows = slice(rows.stop, rows.stop + len(batch.fates))
            yield batch.points.scaled(inverse[rows]), kinds.size[rows]


def build_sample(maker: PointMaker, nh_axis: Axis, names: list[str]) -> Sample:
    """Put the points and the survey's reach on a mesh. `names` are the sources', for messages."""
    domain = maker.domain
    nearest, farthest = np.log10(np.add(domain.redshift, 1))
    log_z = cells(nearest, farthest, _REDSHIFT_STEP).knots
    redshifts = np.concatenate([domain.redshift[:1], 10 ** log_z[1:-1] - 1, domain.redshift[1:]])
    columns = nh_axis if domain.has_nh else domain.nh_cells
    mesh = Mesh((Axis(cells(*domain.log_l, _LUMINOSITY_STEP).knots), Axis(redshifts), columns))

    blocks, outcomes = [], []
    for batch in maker.batches():
        outcomes.append(batch[1:])
        blocks.append(on_mesh(batch.points, mesh, domain.log_l)[batch.fates == Fate.FITTED])
    fates, unseen, noise = map(np.concatenate, zip(*outcomes, strict=True))
    _check_bounded(unseen[maker.kinds.of_source], names)
    if Fate.FITTED not in fates:
        raise SensmapError(
            f"no source can be fitted; the first lies {fates[maker.kinds.of_source[0]].value}"
        )

    steps = (cells(*domain.log_l, 0.01), domain.redshift_cells(600), domain.nh_cells)
    reach = _reach(maker, steps, columns)
    to_l, to_z = _to_steps(mesh, steps)
    exposure = np.einsum("la,lzn,zb->abn", to_l, reach, to_z, optimize=True).ravel()
    weights = sparse.vstack(blocks, format="csr")
    # Short indices make the product with the density, the hot loop, a third faster.
    weights.indices, weights.indptr = np.int32(weights.indices), np.int32(weights.indptr)
    noise, repeats = noise[fates == Fate.FITTED], maker.kinds.size[fates == Fate.FITTED] * 1.0
    likelihood = Likelihood(weights, exposure, None, repeats)
    if isinstance(maker.selection, SampledResponse) and noise.any():
        likelihood = Likelihood(weights, exposure, noise, repeats, maker.selection.blank_noise)
    return Sample(maker, mesh, steps, reach, likelihood, fates[maker.kinds.of_source])


def _check_bounded(unseen: Floats, names: list[str]) -> None:
    if unseen.max() > _UNSEEN_IN_ONE or unseen.mean() > _UNSEEN_IN_ALL:
        worst = int(np.argmax(unseen))
        raise SensmapError(
            f"samples have weight where the area is about zero ({unseen[worst]:.0%} for "
            f"{names[worst]}), which leaves the likelihood unbounded; spectral fits forget that "
            "a source was detected, so choose --likelihood times-area to multiply each by the area"
        )


def _reach(maker: PointMaker, steps: tuple[Axis, Axis, Axis], columns: Axis) -> Floats:
    log_l, redshift, log_nh = steps
    reach = np.zeros((len(log_l.points), len(redshift.points), len(columns.points)))
    for value, width in zip(log_nh.points, log_nh.widths, strict=True):
        dimming = maker.universe.dimming(redshift.points, np.full_like(redshift.points, value))
        area = maker.selection.area(log_l.points[:, None] - dimming)
        reach[:, :, columns.locate(value)[0].item()] += area * width
    volume = maker.universe.volume(redshift.points) * redshift.widths
    return reach * np.outer(log_l.widths, volume)[:, :, None]


def _to_steps(mesh: Mesh, steps: tuple[Axis, ...]) -> list[Floats]:
    return [mesh.axes[n].matrix(steps[n].points).toarray() for n in (0, 1)]


def _kron(*factors: Any) -> sparse.csr_array:
    return sparse.csr_array(reduce(sparse.kron, map(sparse.csr_array, factors)))
