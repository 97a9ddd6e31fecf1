"""The likelihood of a Poisson process whose events are known only as weighted samples.

    ln L = Σᵢ ln Σⱼ wᵢⱼ Φ(Pᵢⱼ) − ∫ A(P) Φ(P) dP        (Loredo 2004; Buchner's 2014 talk)

logN-logS and luminosity functions differ only in what P is.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import cache, cached_property

import numpy as np
from scipy import sparse

from sensmap.population.mesh import Floats

# Keeps the logarithm finite where a trial model gives a source no chance at all.
_FLOOR = 1e-200
# With fewer weights, scipy is done with all their products before numba is loaded.
_MANY_WEIGHTS = 100_000


class Fate(Enum):
    """Whether a source enters the fit, or why not."""

    FITTED = "fitted"
    NO_AREA = "where the area is zero"
    OUTSIDE = "outside the model's range of luminosity and redshift"


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A catalogue and its survey, both as weights on the nodes of a mesh.

    Attributes
    ----------
    weights
        The wᵢⱼ: a row for each source, a column for each node.
    exposure
        A(P) dP at each node, so that ``exposure @ density`` is the number of sources expected.
    noise
        Each source's term if one noise-only detection is expected in the survey. None where
        nothing is known of such detections.
    repeats
        How many sources each row stands for.
    blank_noise
        The number of detections that the survey would make on blank sky, if that is known.
    """

    weights: sparse.csr_array
    exposure: Floats
    noise: Floats | None = None
    repeats: Floats | float = 1.0
    blank_noise: float | None = None

    @property
    def n_sources(self) -> float:
        return float(np.sum(np.broadcast_to(self.repeats, self.weights.shape[0])))

    def terms(self, density: Floats, n_noise: float = 0.0) -> Floats:
        """Each source's Σⱼ wᵢⱼ Φ(Pᵢⱼ), with its chance of being noise."""
        terms = self.weights @ density
        if self.noise is not None:
            terms += n_noise * self.noise
        return np.maximum(terms, _FLOOR, out=terms)

    def __call__(self, density: Floats, n_noise: float = 0.0) -> float:
        """ln L for a density at the nodes and an expected number of noise-only detections."""
        return self._log(self.terms(density, n_noise), density, n_noise)

    def of_rows(self, shapes: Floats, shares: Floats, n_noise: Floats) -> Floats:
        """ln L for several densities: the outer products of rows of `shapes` and of `shares`."""
        classes = shares.shape[1]
        by_class = self._products(classes)(shapes).reshape(classes, -1, len(shapes))
        terms = np.einsum("csr,rc->sr", by_class, shares)
        if self.noise is not None:
            terms += self.noise[:, None] * n_noise
        logs = np.log(np.maximum(terms, _FLOOR, out=terms), out=terms)
        expected = np.vecdot(shapes @ self.exposure.reshape(-1, classes), shares)
        return (np.ones(len(terms)) * self.repeats) @ logs - expected - n_noise

    @cached_property
    def _products(self) -> Callable[[int], Callable[[Floats], Floats]]:
        """For a number of classes: from rows of shapes to the terms of each class and source."""
        weights = self.weights

        def by_class(classes: int) -> Callable[[Floats], Floats]:
            matrix = sparse.vstack([weights[:, own::classes] for own in range(classes)], "csr")
            if matrix.nnz < _MANY_WEIGHTS:
                return lambda shapes: matrix @ shapes.T
            from sensmap.population.products import Products

            return Products(matrix)

        return cache(by_class)

    def with_gradient(self, density: Floats, n_noise: float = 0.0) -> tuple[float, Floats, float]:
        """ln L, and its derivatives in ln Φ at each node and in the number of noise detections."""
        terms = self.terms(density, n_noise)
        inverse = self.repeats / terms
        in_noise = 0.0 if self.noise is None else float(self.noise @ inverse) - 1
        in_density = density * (inverse @ self.weights - self.exposure)
        return self._log(terms, density, n_noise), in_density, in_noise

    def _log(self, terms: Floats, density: Floats, n_noise: float) -> float:
        observed = np.sum(self.repeats * np.log(terms))
        return float(observed - np.einsum("i,i", self.exposure, density) - n_noise)
