"""Detection by counts: P(N ≥ n | μ) is the regularised lower incomplete gamma function P(n, μ)."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammainc, gammaincinv, ndtri

# Means are tabulated for n up to this, and found one by one above it.
_TABLE_SIZES = (64, 512, 4096)


def threshold_counts(background: NDArray[np.floating], chance: float) -> NDArray[np.float64]:
    """The smallest n with P(N ≥ n | `background`) ≤ `chance`."""
    most = background.max(initial=0)
    means = next((m for size in _TABLE_SIZES if (m := _means(chance, size))[-1] >= most), None)
    means = _means(chance, _TABLE_SIZES[-1]) if means is None else means
    counts = np.searchsorted(means, background).astype(np.float64) + 1
    beyond = counts > len(means)
    if beyond.any():
        # Cornish and Fisher's expansion is off by far less than a count here.
        mean, z = background[beyond].astype(float), -ndtri(chance)
        guess = np.round(mean + z * np.sqrt(mean) + (z * z - 1) / 6 + 0.5)
        counts[beyond] = guess + (gammainc(guess, mean) > chance)
    return counts


def mean_to_reach(counts: NDArray[np.float64], chance: float) -> NDArray[np.float64]:
    """The μ with P(N ≥ `counts` | μ) = `chance`."""
    most = counts.max(initial=0)
    table = _means(chance, next((s for s in _TABLE_SIZES if s >= most), _TABLE_SIZES[-1]))
    means = table[np.fmin(counts, len(table)).astype(np.intp) - 1]
    beyond = counts > len(table)
    means[beyond] = gammaincinv(counts[beyond], chance)
    return means


@lru_cache(maxsize=64)
def _means(chance: float, size: int) -> NDArray[np.float64]:
    return gammaincinv(np.arange(1, size + 1), chance)
