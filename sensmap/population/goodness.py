"""Goodness of fit: Pearson's χ², with the distribution that it has after an unbinned fit.

A fit to unbinned data absorbs only part of the binned residuals, so χ² is a weighted sum of
squared normal variables (Chernoff and Lehmann's case). It is scaled here to the χ² distribution
of the same mean and variance, whose degrees of freedom need not be whole.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from sensmap.population.fitting import Fit
from sensmap.population.mesh import Floats, Mesh
from sensmap.population.problem import TINY, curvature, dense, scale_rows

# Flux bins expect this many sources at either end, and three times more with each step inwards.
_END_BIN, _GROWTH = 6.0, 3.0
_SOURCES_PER_WAVE, _MOST_ORDER = 10, 6


class Goodness(NamedTuple):
    """χ², its degrees of freedom, and the chance of a larger one if the model is right."""

    chi2: float
    dof: float
    probability: float


def of_counts(fit: Fit, per_bin: sparse.csr_array, noise: Floats | None, seen: Floats) -> Goodness:
    """Compare the numbers `seen` in narrow bins of measured flux with the fit's.

    ``per_bin @ density`` are the sources expected in those bins, and `noise` has the shares of the
    noise detections. They are gathered so that both ends of the range are tested on their own.
    """
    density, jacobian = fit.problem.linearised(fit.problem.split(fit.best)[0])
    expected, slopes = per_bin @ density, dense(per_bin @ scale_rows(jacobian, density))
    if noise is not None:
        expected, slopes = expected + fit.n_noise * noise, np.column_stack([slopes, noise])
    total = expected.sum()
    least = min(_END_BIN, total / 5)
    ends = least * np.cumsum(_GROWTH ** np.arange(20))
    ends = ends[ends < total / 2.5]
    edges = np.sort([*ends, total / 2, *(total - ends)])
    groups = np.searchsorted(edges, np.cumsum(expected) - expected / 2)
    members = (groups[:, None] == np.unique(groups)).astype(float)
    root = np.sqrt(np.maximum(expected, TINY))[:, None]
    scores = np.column_stack([members * root, slopes / root])
    information = scores.T @ scores + _padded(fit.problem.prior_precision(fit.best), members)
    return _chi2(fit, (seen - expected) @ members, np.diag(expected @ members), information)


def of_sources(fit: Fit, mesh: Mesh) -> Goodness:
    """Compare sources, however broad their clouds, with the fit on a mesh in (log L, z, log N_H).

    Bins give way to waves over the expected distribution. If the model is right, a wave's means
    over the clouds add up to its integral over that distribution.
    """
    data = fit.problem.likelihood
    density, jacobian = fit.problem.linearised(fit.problem.split(fit.best)[0])
    expected = data.exposure * density
    waves = _waves(expected.reshape(mesh.shape), data.n_sources)
    residuals = data.with_gradient(density, fit.n_noise)[1] @ waves
    slopes = sparse.hstack([sparse.csr_array(waves), sparse.csr_array(jacobian)], format="csr")
    prior = _padded(fit.problem.prior_precision(fit.best), waves)
    information = curvature(data, density, fit.n_noise, slopes, prior, least=-1e-9 * data.n_sources)
    return _chi2(fit, residuals, waves.T @ (expected[:, None] * waves), information)


def _padded(prior: Floats, tests: Floats) -> Floats:
    return np.pad(prior, (tests.shape[1], 0))


def _waves(expected: Floats, n_sources: float) -> Floats:
    """Cosines of the ranks in z, in L at that z, and in N_H, with a column for each."""

    def ranks(numbers: Floats, axis: int) -> Floats:
        below = np.cumsum(numbers, axis) - numbers / 2
        return np.pi * below / np.maximum(numbers.sum(axis, keepdims=True), 1e-200)

    in_l, in_nh = ranks(expected, 0), ranks(expected.sum(axis=0, keepdims=True), 2)
    in_z = ranks(expected.sum(axis=(0, 2), keepdims=True), 1)
    top = int(np.clip(np.sqrt(2 * n_sources / _SOURCES_PER_WAVE) - 1, 1, _MOST_ORDER))
    orders = [(i, j, 0) for i in range(top + 1) for j in range(top + 1 - i)]
    if expected.shape[2] > 1:
        orders += [(0, 0, 1), (0, 0, 2), (1, 0, 1), (0, 1, 1)][:top]
    waves = [np.cos(i * in_l) * np.cos(j * in_z) * np.cos(k * in_nh) for i, j, k in orders]
    return np.reshape(waves, (len(waves), -1)).T


def _chi2(fit: Fit, residuals: Floats, variance: Floats, information: Floats) -> Goodness:
    """`variance` is the residuals' for exact sources and no fit.

    `information` is the cost's curvature if each residual had a parameter, before the fit's own.
    """
    sizes, turn = np.linalg.eigh(variance)
    kept, size = sizes > 1e-9 * sizes[-1], len(residuals)
    whiten = turn[:, kept] / np.sqrt(sizes[kept])
    # A parameter at an end of its range absorbs nothing.
    free = size + np.flatnonzero(~fit.is_at_bound)
    shared = information[free, :size]
    absorbed = shared.T @ np.linalg.solve(information[np.ix_(free, free)], shared)
    covariance = whiten.T @ (information[:size, :size] - absorbed) @ whiten
    mean, half_variance = np.trace(covariance), np.sum(covariance**2)
    dof = float(mean**2 / half_variance)
    chi2 = float(np.sum((residuals @ whiten) ** 2) * mean / half_variance)
    return Goodness(chi2, dof, float(special.chdtrc(dof, chi2)))
