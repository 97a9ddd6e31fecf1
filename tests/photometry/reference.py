"""The forced fit in plain float64, written from its definition."""

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.optimize import brentq


def plain_estimate(counts, gain, background, confidence=0.9987):
    """The upper limit, the best rate, its interval and its ΔC, for arrays over pixels."""
    seen, caught = counts > 0, gain.sum()
    n, contrast = counts[seen], (gain / background)[seen]

    def log_likelihood(rate):
        return np.log1p(np.multiply.outer(rate, contrast)) @ n - rate * caught

    def slope(rate):
        return n @ (contrast / (1 + rate * contrast)) - caught

    far = (3 * n.sum() + 100) / caught
    best = brentq(slope, 0, far, xtol=1e-12 * far) if slope(0) > 0 else 0.0
    peak = log_likelihood(best)

    def crossing(drop, end):
        def miss(rate):
            return log_likelihood(rate) - peak + drop

        return brentq(miss, best, end, xtol=1e-12 * far) if miss(end) < 0 else end

    rates = np.linspace(crossing(30, 0), crossing(30, far), 3000)
    above = cumulative_trapezoid(np.exp(log_likelihood(rates) - peak)[::-1], initial=0)
    upper = np.interp((1 - confidence) * above[-1], above, rates[::-1])
    return upper, best, crossing(0.5, 0), crossing(0.5, far), 2 * peak
