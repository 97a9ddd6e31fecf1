"""The selection function of a pixel where detection is by counts: N ≥ n, with N Poisson.

Amplitudes are in units of the MEAN limit, which puts `net` = n − B counts in the aperture. A
measured amplitude is (N − B) / net. So that it has a density, each whole N stands for the half
count on either side of it.
"""

import numpy as np

from sensmap.compiled.jit import inlined, shared
from sensmap.compiled.lanes import Lanes
from sensmap.theory.normal import normal_cdf

_LEAST = 1e-9
# The threshold is a step. It is given this width in the amplitude, which tables can follow.
_STEP_WIDTH = 0.002


@shared
def poisson_probit(counts: Lanes, mean: Lanes) -> Lanes:
    """Φ⁻¹ of P(N ≥ `counts` | `mean`), in Peizer and Pratt's form, which kernels can use.

    From three counts up the probability is good to 1e-4, and to 6% of itself down to 1e-6.
    """
    mean = np.fmax(mean, _LEAST)
    x = np.fmax(counts - 0.5, _LEAST) / mean
    d = x - 1
    direct = 2 * (x * np.log(x) - d) / np.fmax(d * d, _LEAST)
    near = np.fmin(d, 1)
    series = 1 - near * (1 / 3 - near * (1 / 6 - near * (1 / 10)))
    stretch = np.where(abs(d) < 0.1, series, direct)
    return (mean - counts + 1 / 3 - 0.022 / counts) * np.sqrt(stretch / mean)


@inlined
def _total(threshold: Lanes, net: Lanes, amplitude: Lanes) -> Lanes:
    """The counts in the aperture: B, and those of this amplitude."""
    return np.fmax(threshold - net, 0) + net * amplitude


@inlined
def counts_detected(threshold: Lanes, net: Lanes, true: Lanes) -> Lanes:
    return normal_cdf(poisson_probit(threshold, _total(threshold, net, true)))


@inlined
def counts_pass(net: Lanes, fitted: Lanes) -> Lanes:
    return normal_cdf((fitted - 1 + 0.5 / net) * (1 / _STEP_WIDTH))


@shared
def counts_probit(threshold: Lanes, net: Lanes, true: Lanes, fitted: Lanes) -> tuple[Lanes, Lanes]:
    """The probit of a measured amplitude below `fitted`, and the Poisson error there."""
    counts = _total(threshold, net, fitted) + 0.5
    return -poisson_probit(counts, _total(threshold, net, true)), np.sqrt(counts) / net


@shared
def counts_density(threshold: Lanes, net: Lanes, true: Lanes, fitted: Lanes) -> Lanes:
    """p(measured amplitude, detected | true amplitude)."""
    probit, error = counts_probit(threshold, net, true, fitted)
    above = counts_probit(threshold, net, true, fitted + 0.05 * error)[0]
    below = counts_probit(threshold, net, true, fitted - 0.05 * error)[0]
    slope = np.fmax(above - below, 0) / (0.1 * error)
    return np.exp(-0.5 * probit * probit) * slope / 2.5066283 * counts_pass(net, fitted)
