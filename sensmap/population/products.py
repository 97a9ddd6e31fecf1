"""One sparse matrix times a few dozen vectors, which is most of the work of sampling a posterior.

scipy takes five times as long over it.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sensmap.compiled.jit import kernel
from sensmap.compiled.lanes import WIDTH, aligned, load, splat, store
from sensmap.population.mesh import Floats

_AT_ONCE = 2 * WIDTH
# Scaled to 1, factors are held above the first, and sums below the second are left to scipy.
_LEAST_FACTOR, _LEAST_SUM = 1e-36, 1e-28


class Products:
    """Of a matrix with vectors, none of them negative anywhere. They are good to about 1e-6."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        self._matrix, self._totals = matrix, matrix.sum(axis=1)[:, None]
        per_row = np.repeat(np.fmax(self._totals, 1e-300), np.diff(matrix.indptr))
        shares = np.fmax(matrix.data / per_row, _LEAST_FACTOR).astype(np.float32)
        self._entries = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), shares

    def __call__(self, vectors: Floats) -> Floats:
        """``matrix @ vectors.T``."""
        if len(vectors) > _AT_ONCE:
            return np.hstack([self(vectors[:_AT_ONCE]), self(vectors[_AT_ONCE:])])
        peaks = np.maximum(vectors.max(axis=1), 1e-300)
        scaled = np.zeros((_AT_ONCE, vectors.shape[1]), np.float32)
        np.multiply(vectors, 1 / peaks[:, None], out=scaled[: len(vectors)], casting="same_kind")
        table, sums = aligned(vectors.shape[1], _AT_ONCE), aligned(len(self._totals), _AT_ONCE)
        _multiply(*self._entries, scaled, table, sums)
        sums = sums[:, : len(vectors)]
        products = sums * peaks
        products *= self._totals
        if not sums.min() > _LEAST_SUM:
            doubtful = ~(sums.min(axis=0) > _LEAST_SUM)
            products[:, doubtful] = self._matrix @ vectors[doubtful].T
        return products


@kernel
def _multiply(
    starts: NDArray,
    columns: NDArray,
    shares: NDArray,
    scaled: NDArray,
    table: NDArray,
    sums: NDArray,
) -> None:
    """`table` is working memory for the transpose of `scaled`. An empty row sums to 1."""
    for column in range(len(table)):
        for vector in range(_AT_ONCE):
            table[column, vector] = max(scaled[vector, column], np.float32(_LEAST_FACTOR))
    for row in range(len(sums)):
        first, end = starts[row], starts[row + 1]
        low = high = splat(first == end)
        odd_low = odd_high = splat(0)
        for entry in range(first, end):
            # Two sums take turns, so that neither waits for its last addition.
            low, odd_low = odd_low, low + shares[entry] * load(table, (columns[entry], 0))
            high, odd_high = odd_high, high + shares[entry] * load(table, (columns[entry], WIDTH))
        store(sums, row, (low + odd_low, high + odd_high))
