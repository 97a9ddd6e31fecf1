"""A model and its priors under the Poisson likelihood: the cost, its slopes and its curvature."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from sensmap.population.likelihood import Likelihood
from sensmap.population.mesh import Floats

NOISE = "n_noise"
TINY = 1e-300

# The prior on the number of noise detections: its degrees of freedom, and width over centre.
_NOISE_DOF, _NOISE_WIDTH = 2, 0.5


@dataclass(frozen=True, eq=False)
class Model:
    """A population's density on a mesh, as a function of parameters with a flat prior in a box.

    Attributes
    ----------
    bounds
        The ends of each parameter's range, by name.
    density
        From the parameters to the density at the nodes.
    starts
        Parameters from which to climb, a row for each attempt.
    log_jacobian
        The derivatives of ln(density), if they are constant. Otherwise they are measured.
    penalty
        The precision matrix of a Gaussian prior about zero, on top of the box.
    in_factors
        A quicker way to many densities. From rows of parameters it gives rows of shapes and of
        shares, whose outer products they are.
    """

    bounds: dict[str, tuple[float, float]]
    density: Callable[[Floats], Floats]
    starts: Floats
    log_jacobian: sparse.csr_array | None = None
    penalty: Floats | None = None
    in_factors: Callable[[Floats], tuple[Floats, Floats]] | None = None

    def factors(self, points: Floats) -> tuple[Floats, Floats]:
        """What `in_factors` gives, with or without it."""
        if self.in_factors:
            return self.in_factors(points)
        return np.array([*map(self.density, points)]), np.ones((len(points), 1))

    def densities(self, points: Floats) -> Floats:
        """A row for each row of parameters."""
        return outer_rows(*self.factors(points))


def outer_rows(shapes: Floats, shares: Floats) -> Floats:
    """The flat outer product of each row of one with that of the other."""
    products = np.empty((*shapes.shape, shares.shape[1]))
    for index, share in enumerate(shares.T):  # That beats broadcasting over so short an axis.
        np.multiply(shapes, share[:, None], out=products[..., index])
    return products.reshape(len(shapes), -1)


@dataclass(frozen=True, eq=False)
class Problem:
    """A model and a likelihood. The number of noise detections, if any, is the last parameter."""

    model: Model
    likelihood: Likelihood

    @cached_property
    def bounds(self) -> dict[str, tuple[float, float]]:
        noise = {} if self.likelihood.noise is None else {NOISE: (0.0, self.likelihood.n_sources)}
        return self.model.bounds | noise

    @cached_property
    def box(self) -> Floats:
        return np.array(list(self.bounds.values())).T

    def split(self, parameters: Floats) -> tuple[Floats, float]:
        """The model's own parameters, and the number of noise detections."""
        size = len(self.model.bounds)
        return parameters[:size], float(parameters[size:].sum())

    def log_likelihood(self, parameters: Floats) -> float:
        own, n_noise = self.split(parameters)
        return self.likelihood(self.model.density(own), n_noise)

    def noise_prior(self, n_noise: Any) -> tuple[Any, Any, Any]:
        """Minus the log of the prior on `n_noise`, its slope, and a curvature that is positive.

        A small catalogue cannot tell noise from faint sources, and would give all of them to it.
        The prior is Student's t about the number that blank sky would give. Its long tail yields
        to a catalogue that shows otherwise.
        """
        if self.likelihood.blank_noise is None:
            return 0.0, 0.0, 0.0
        centre = self.likelihood.blank_noise
        spread, excess = _NOISE_DOF * max(_NOISE_WIDTH * centre, 1.0) ** 2, n_noise - centre
        bend = (_NOISE_DOF + 1) / (spread + excess**2)
        return (_NOISE_DOF + 1) / 2 * np.log1p(excess**2 / spread), bend * excess, bend

    def log_posterior(self, parameters: Floats) -> float:
        """ln L with the prior on noise, which all models of one catalogue share."""
        return self.log_likelihood(parameters) - self.noise_prior(self.split(parameters)[1])[0]

    def log_posteriors(self, points: Floats) -> Floats:
        """That for each row of parameters, and −∞ outside the box."""
        inside = np.all((self.box[0] <= points) & (points <= self.box[1]), axis=1)
        values = np.full(len(points), -np.inf)
        if inside.any():
            own, n_noise = np.hsplit(points[inside], [len(self.model.bounds)])
            values[inside] = self.likelihood.of_rows(*self.model.factors(own), n_noise.sum(axis=1))
            values[inside] -= self.noise_prior(n_noise.sum(axis=1))[0]
        return values

    def linearised(self, own: Floats) -> tuple[Floats, Any]:
        """The density, and the derivatives of its logarithm with a column for each parameter."""
        density = self.model.density(own)
        if self.model.log_jacobian is not None:
            return density, self.model.log_jacobian
        low, high = self.box[:, : len(own)]
        steps = 1e-7 * (high - low) * np.where(own < (low + high) / 2, 1, -1)
        slopes, inverse = np.empty((len(own), len(density))), 1 / np.maximum(density, TINY)
        for slope, trial, step in zip(slopes, own + np.diag(steps), steps, strict=True):
            np.subtract(self.model.density(trial), density, out=slope)
            slope *= inverse
            slope *= 1 / step
        return density, slopes.T

    def cost(self, parameters: Floats) -> tuple[float, Floats]:
        """Minus the log of the posterior, and its gradient."""
        own, n_noise = self.split(parameters)
        density, jacobian = self.linearised(own)
        log_likelihood, in_density, in_noise = self.likelihood.with_gradient(density, n_noise)
        pull = np.zeros_like(own) if self.model.penalty is None else self.model.penalty @ own
        prior, slope, _ = self.noise_prior(n_noise)
        gradient = np.append(pull - in_density @ jacobian, slope - in_noise)[: len(parameters)]
        return float(own @ pull) / 2 + prior - log_likelihood, gradient

    def prior_precision(self, parameters: Floats) -> Floats:
        """The curvature that the priors add to the cost."""
        own, n_noise = self.split(parameters)
        # A Gaussian as wide as the box keeps unconstrained parameters from spoiling the others.
        precision, size = np.diag(12 / np.ptp(self.box, axis=0) ** 2), len(own)
        if self.model.penalty is not None:
            precision[:size, :size] += self.model.penalty
        precision[size:, size:] += self.noise_prior(n_noise)[2]
        return precision

    def information(self, parameters: Floats) -> Floats:
        """The curvature of the cost, with ln(density) taken as linear in the parameters."""
        own, n_noise = self.split(parameters)
        density, jacobian = self.linearised(own)
        prior = self.prior_precision(parameters)
        return curvature(self.likelihood, density, n_noise, jacobian, prior)


def curvature(
    data: Likelihood,
    density: Floats,
    n_noise: float,
    jacobian: Any,
    prior: Floats,
    least: float = 0,
) -> Floats:
    """The curvature of −ln L plus `prior`, in parameters on which ln(density) depends linearly.

    The number of noise detections, if any, comes last. No eigenvalue is below `least`.
    """
    size, scores = jacobian.shape[1], dense(data.weights @ scale_rows(jacobian, density))
    if data.noise is not None:
        scores = np.column_stack([scores, data.noise])
    scores *= (np.sqrt(data.repeats) / data.terms(density, n_noise))[:, None]
    positive = scores.T @ scores + prior
    residuals = data.with_gradient(density, n_noise)[1]
    observed = positive.copy()
    observed[:size, :size] -= dense(jacobian.T @ scale_rows(jacobian, residuals))
    # The residuals' term is zero on average, so it can go where it breaks the curvature.
    return observed if np.all(np.linalg.eigvalsh(observed) > least) else positive


def scale_rows(matrix: Any, factors: Floats) -> Any:
    return sparse.diags_array(factors) @ matrix


def dense(matrix: Any) -> Floats:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
