"""Best fits and posteriors of a model under the Poisson likelihood, and intervals from either."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse, special

from sensmap.errors import SensmapError
from sensmap.population.likelihood import Likelihood
from sensmap.population.mesh import Floats

NOISE = "n_noise"
ONE_SIGMA = special.ndtr([-1.0, 0.0, 1.0])

_TINY = 1e-300
_MOST_SAMPLES = 1000
# The degrees of freedom of the prior on the number of noise detections.
_NOISE_DOF = 4


class Interval(NamedTuple):
    """Values with the ends of their central 68% intervals."""

    low: Floats
    value: Floats
    high: Floats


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
    """

    bounds: dict[str, tuple[float, float]]
    density: Callable[[Floats], Floats]
    starts: Floats
    log_jacobian: sparse.csr_array | None = None
    penalty: Floats | None = None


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

    def noise_prior(self, n_noise: float) -> tuple[float, float, float]:
        """Minus the log of the prior on `n_noise`, its slope, and a curvature that is positive.

        A small catalogue cannot tell noise from faint sources, and would give all of them to it.
        The prior is Student's t about twice the number that blank sky would give, since the
        faintest sources count as noise too, and as wide as that. Its long tail yields to a
        catalogue that does show more noise.
        """
        if self.likelihood.blank_noise is None:
            return 0.0, 0.0, 0.0
        centre = 2 * self.likelihood.blank_noise
        spread, excess = _NOISE_DOF * max(centre, 1.0) ** 2, n_noise - centre
        curvature = (_NOISE_DOF + 1) / (spread + excess**2)
        return (_NOISE_DOF + 1) / 2 * np.log1p(excess**2 / spread), curvature * excess, curvature

    def log_posterior(self, parameters: Floats) -> float:
        """ln L with the prior on noise, which all models of one catalogue share."""
        return self.log_likelihood(parameters) - self.noise_prior(self.split(parameters)[1])[0]

    def linearised(self, own: Floats) -> tuple[Floats, Any]:
        """The density, and the derivatives of its logarithm with a column for each parameter."""
        density = self.model.density(own)
        if self.model.log_jacobian is not None:
            return density, self.model.log_jacobian
        low, high = self.box[:, : len(own)]
        steps = 1e-7 * (high - low) * np.where(own < (low + high) / 2, 1, -1)
        slopes, inverse = np.empty((len(own), len(density))), 1 / np.maximum(density, _TINY)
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

    def information(self, parameters: Floats) -> Floats:
        """The curvature of the cost, with ln(density) taken as linear in the parameters."""
        own, n_noise = self.split(parameters)
        data, size = self.likelihood, len(own)
        density, jacobian = self.linearised(own)
        scores = _dense(data.weights @ _scale_rows(jacobian, density))
        if data.noise is not None:
            scores = np.column_stack([scores, data.noise])
        scores *= (np.sqrt(data.repeats) / data.terms(density, n_noise))[:, None]
        # A Gaussian as wide as the box keeps unconstrained parameters from spoiling the others.
        positive = scores.T @ scores + np.diag(12 / np.ptp(self.box, axis=0) ** 2)
        if self.model.penalty is not None:
            positive[:size, :size] += self.model.penalty
        positive[size:, size:] += self.noise_prior(n_noise)[2]
        residuals = data.with_gradient(density, n_noise)[1]
        observed = positive.copy()
        observed[:size, :size] -= _dense(jacobian.T @ _scale_rows(jacobian, residuals))
        # The residuals' term is zero on average, so it can go where it breaks the curvature.
        return observed if np.all(np.linalg.eigvalsh(observed) > 0) else positive


@dataclass(frozen=True, eq=False)
class Fit:
    """The best parameters with their covariance, and the posterior if it was sampled."""

    problem: Problem
    best: Floats
    covariance: Floats
    samples: Floats | None = None
    log_evidence: tuple[float, float] | None = None

    @property
    def density(self) -> Floats:
        """The best-fitting density at the nodes."""
        return self.problem.model.density(self.problem.split(self.best)[0])

    @property
    def n_noise(self) -> float:
        return self.problem.split(self.best)[1]

    @property
    def log_likelihood(self) -> float:
        return self.problem.log_likelihood(self.best)

    @property
    def parameters(self) -> dict[str, tuple[float, float]]:
        """Each parameter's value and standard error."""
        values, errors = self.best, np.sqrt(np.diag(self.covariance))
        if self.samples is not None:
            values, errors = np.median(self.samples, axis=0), self.samples.std(axis=0)
        pairs = zip(values.tolist(), errors.tolist(), strict=True)
        return dict(zip(self.problem.bounds, pairs, strict=True))

    @property
    def at_bounds(self) -> list[str]:
        """The model's parameters whose best value is an end of their range."""
        at_end = np.abs(self.problem.box - self.best).min(axis=0) < 1e-6
        return [name for name, end in zip(self.problem.model.bounds, at_end, strict=False) if end]

    def interval(self, sums: Any) -> Interval:
        """Quantities that are sums over the density: ``sums @ density``, a row for each."""
        if self.samples is not None:
            densities = (self.problem.model.density(self.problem.split(p)[0]) for p in self.samples)
            return Interval(*np.quantile([sums @ each for each in densities], ONE_SIGMA, axis=0))
        value = sums @ self.density
        slopes = _scale_rows(sums @ sparse.diags_array(self.density), 1 / np.maximum(value, _TINY))
        down, up = np.clip(self.excursions(slopes), -50, 50)
        return Interval(value * np.exp(down), value, value * np.exp(up))

    def excursions(self, slopes: Any) -> tuple[Floats, Floats]:
        """How far quantities go down and up while ln L, as a parabola, stays within ½ of its top.

        `slopes` has each one's derivatives in ln(density) as a row.
        """
        own = self.problem.split(self.best)[0]
        in_parameters = _dense(slopes @ self.problem.linearised(own)[1])
        shared = in_parameters @ self.covariance[: len(own)]
        variance = np.sum(shared[:, : len(own)] * in_parameters, axis=1)
        if len(own) == len(self.best):
            return -np.sqrt(np.abs(variance)), np.sqrt(np.abs(variance))
        # Noise trades against faint sources, but only until there is none of it.
        error, pull = np.sqrt(self.covariance[-1, -1]), max(self.problem.cost(self.best)[1][-1], 0)
        most = np.hypot(pull * error, 1) - pull * error
        moves = np.linspace(max(-self.n_noise / error, -1), most, 101)[:, None]
        room = np.maximum(1 - moves**2 - 2 * pull * error * np.maximum(moves, 0), 0)
        along = shared[:, -1] / error
        across = np.sqrt(room * np.maximum(variance - along**2, 0))
        return np.min(moves * along - across, axis=0), np.max(moves * along + across, axis=0)


def best_fit(model: Model, likelihood: Likelihood) -> Fit:
    """The highest maximum that L-BFGS-B reaches from the model's starts, with Laplace errors."""
    problem = Problem(model, likelihood)
    n_noise = [] if likelihood.noise is None else [0.02 * likelihood.n_sources]
    tries = [_climb(problem, np.append(start, n_noise), tolerance=1e-2) for start in model.starts]
    # Starting afresh renews the scales, and frees a climb that stalled on a kink.
    best, cost = min(tries, key=lambda attempt: attempt[1])
    for _ in range(10):
        previous = cost
        best, cost = _climb(problem, best, tolerance=1e-6)
        if previous - cost < 1e-3:
            return Fit(problem, best, np.linalg.inv(problem.information(best)))
    raise SensmapError("the fit does not converge; try a simpler model or narrower bounds")


def _climb(problem: Problem, start: Floats, tolerance: float) -> tuple[Floats, float]:
    """Climb in units of each parameter's error, until a step gains less than `tolerance`."""
    scale = 1 / np.sqrt(np.diag(problem.information(start)))
    level = problem.cost(start)[0]

    def scaled(offset: Floats) -> tuple[float, Floats]:
        cost, gradient = problem.cost(start + scale * offset)
        return cost - level, gradient * scale

    def stop_when_level(intermediate_result: optimize.OptimizeResult) -> None:
        costs.append(intermediate_result.fun)
        if len(costs) > 5 and costs[-6] - costs[-1] < tolerance:
            raise StopIteration

    costs: list[float] = []
    found = optimize.minimize(
        scaled,
        np.zeros_like(start),
        jac=True,
        method="L-BFGS-B",
        bounds=((problem.box - start) / scale).T,
        callback=stop_when_level,
        options={"maxcor": 25, "maxiter": 3000, "ftol": 0},
    )
    return np.clip(start + scale * found.x, *problem.box), found.fun + level


def require_ultranest() -> None:
    """Refuse, before any work, to sample a posterior without the sampler."""
    try:
        import ultranest  # noqa: F401
    except ImportError:
        raise SensmapError("a posterior needs UltraNest: pip install ultranest") from None


def sample_posterior(fit: Fit, *, live_points: int, seed: int, progress: bool = False) -> Fit:
    """The fit with its posterior and its evidence, by nested sampling of the whole prior box."""
    from ultranest import ReactiveNestedSampler, stepsampler

    problem = fit.problem
    low, high = problem.box
    with _contained_ultranest(seed):
        sampler = ReactiveNestedSampler(
            list(problem.bounds), problem.log_posterior, lambda unit: low + unit * (high - low)
        )
        sampler.stepsampler = stepsampler.SliceSampler(
            nsteps=2 * len(low), generate_direction=stepsampler.generate_mixture_random_direction
        )
        result = sampler.run(
            min_num_live_points=live_points,
            max_num_improvement_loops=0,
            dlogz=0.5 + 0.1 * len(low),
            frac_remain=0.05,
            show_status=progress,
            viz_callback=False,
        )
    samples = np.random.default_rng(seed).permutation(result["samples"])[:_MOST_SAMPLES]
    evidence = (float(result["logz"]), float(result["logzerr"]))
    return replace(fit, samples=samples, log_evidence=evidence)


@contextmanager
def _contained_ultranest(seed: int) -> Iterator[None]:
    """UltraNest draws from numpy's global generator, and logs to stdout unless it has a handler."""
    logger, handler = logging.getLogger("ultranest"), logging.NullHandler()
    state = np.random.get_state()  # noqa: NPY002
    np.random.seed(seed % 2**32)  # noqa: NPY002
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        np.random.set_state(state)  # noqa: NPY002


def _scale_rows(matrix: Any, factors: Floats) -> Any:
    return sparse.diags_array(factors) @ matrix


def _dense(matrix: Any) -> Floats:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
