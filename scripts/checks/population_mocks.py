"""Mock surveys for the population closures, benchmarks and tests.

They use none of sensmap's population code: the laws are written out again here.
"""

import numpy as np
from astropy.cosmology import Planck18
from astropy.table import Table
from scipy.interpolate import RegularGridInterpolator
from scipy.special import ndtr

#: dN/dS ∝ S^−1.6 below 1e-14 and S^−2.5 above, with 260 sources per deg² above the break.
FAINT_SLOPE, BRIGHT_SLOPE, BREAK, ABOVE_BREAK = 1.6, 2.5, 1e-14, 260.0

LDDE = {"log_norm": -5.3, "log_l_star": 43.9, "gamma1": 0.8, "gamma2": 2.3, "p1": 4.2}
LDDE |= {"p2": -1.5, "z_c": 1.9, "log_l_a": 44.6, "alpha": 0.33}
#: The shares of log N_H 20–22, 22–24 and 24–26.
NH_SHARES = np.array([0.3, 0.45, 0.25])
# Limits are log-normal over the sky, and the flux that decides a detection scatters too.
LOG_LIMIT, LIMIT_SCATTER, FLUX_SCATTER = -14.5, 0.25, 0.1

_Z = np.geomspace(1e-4, 12, 1500)
_LOG_SPHERE = np.log10(4 * np.pi * Planck18.luminosity_distance(_Z).to_value("cm") ** 2)
_VOLUME = Planck18.differential_comoving_volume(_Z).to_value("Mpc3/deg2")


def true_counts(flux):
    """N(>S) per deg²."""
    x, ratio = np.asarray(flux) / BREAK, (BRIGHT_SLOPE - 1) / (FAINT_SLOPE - 1)
    faint = 1 + ratio * (x ** (1 - FAINT_SLOPE) - 1)
    return ABOVE_BREAK * np.where(x > 1, x ** (1 - BRIGHT_SLOPE), faint)


def draw_fluxes(rng, area, faintest):
    """The true fluxes of all sources above `faintest` in `area` deg²."""
    flux = np.geomspace(1e-10, faintest, 2000)
    counts = true_counts(flux)
    ranks = rng.uniform(0, counts[-1], rng.poisson(area * counts[-1]))
    return np.exp(np.interp(np.log(ranks), np.log(counts), np.log(flux)))


def plain_ldde(log_l, z, log_norm, log_l_star, gamma1, gamma2, p1, p2, z_c, log_l_a, alpha):
    """Ueda et al. (2003), as one would first write it in numpy."""
    ratio = 10 ** (log_l - log_l_star)
    turn = np.where(log_l < log_l_a, z_c * (10 ** (log_l - log_l_a)) ** alpha, z_c)
    growth = np.where(z < turn, (1 + z) ** p1, (1 + turn) ** p1 * ((1 + z) / (1 + turn)) ** p2)
    return 10**log_norm / (ratio**gamma1 + ratio**gamma2) * growth


def volume(z):
    """Mpc³ per deg² and unit redshift."""
    return np.exp(np.interp(np.log(z), np.log(_Z), np.log(_VOLUME)))


def dimming(z, log_nh=None):
    """log(L / flux) for photon index 1.7, behind a toy absorber that lets 3% through."""
    unabsorbed = np.interp(np.log(z), np.log(_Z), _LOG_SPHERE) - 0.3 * np.log10(1 + z)
    if log_nh is None:
        return unabsorbed
    return unabsorbed - np.log10(0.03 + 0.97 / (1 + 10 ** (log_nh - 23.3) / (1 + z) ** 2))


def rate_table():
    z, log_nh = (
        x.ravel() for x in np.meshgrid(np.geomspace(0.001, 8, 80), np.linspace(20, 26, 49))
    )
    return Table({"Z": z, "LOG_NH": log_nh, "FLUX_PER_L": 10 ** -dimming(z, log_nh)})


def area_curve(area, scatter=FLUX_SCATTER):
    """The area at a true flux or, with no `scatter`, at a measured one."""
    log_flux = np.linspace(-17, -12, 251)
    share = ndtr((log_flux - LOG_LIMIT) / np.hypot(LIMIT_SCATTER, scatter))
    return Table({"log_flux": log_flux, "area": area * share})


def draw_agn(rng, area, *, absorbed=False, faintest=-16.0):
    """log L, z, log N_H and log flux of the sources that may be brighter than `faintest`."""
    log_l, log_z = np.arange(41.005, 47, 0.01)[:, None], np.linspace(-3, np.log10(7), 801)
    step, z = log_z[1] - log_z[0], 10 ** ((log_z[1:] + log_z[:-1]) / 2)
    mean = area * plain_ldde(log_l, z, **LDDE) * volume(z) * 0.01 * z * np.log(10) * step
    number = rng.poisson(mean * (log_l - dimming(z) > faintest))
    row, column = np.repeat(np.nonzero(number), number[number > 0], axis=1)
    log_l = log_l[row, 0] + rng.uniform(-0.005, 0.005, len(row))
    z = z[column] * 10 ** rng.uniform(-step / 2, step / 2, len(row))
    log_nh = 20 + 2 * (rng.choice(3, len(z), p=NH_SHARES) + rng.random(len(z)))
    return log_l, z, log_nh, log_l - dimming(z, log_nh if absorbed else None)


def detect(rng, log_flux, scatter=FLUX_SCATTER):
    """The flux that the detection saw, and whether that passed the local limit."""
    seen = rng.normal(log_flux, scatter)
    return seen, seen > rng.normal(LOG_LIMIT, LIMIT_SCATTER, len(seen))


def _two_peaked(rng, true, size, width, offset, limits):
    """Samples of the likelihood of a measurement that is off by `offset` four times in ten."""

    def errors(shape):
        return rng.normal(0, width, shape) + offset * (rng.random(shape) < 0.4)

    trials = (true + errors(len(true)))[:, None] - errors((len(true), 8 * size))
    valid_first = np.argsort((trials < limits[0]) | (trials > limits[1]), axis=1, kind="stable")
    return np.clip(np.take_along_axis(trials, valid_first[:, :size], axis=1), *limits)


def _forgetful_fluxes(rng, log_flux, size):
    """Posteriors from a noisy spectrum that knows nothing of the detection, flat in log flux."""
    noise, grid = 10 ** (LOG_LIMIT - 0.3), np.linspace(-20, -10, 4001)
    sigma = np.hypot(noise, 0.05 * 10**grid)
    samples = []
    for measured in rng.normal(10**log_flux, np.hypot(noise, 0.05 * 10**log_flux)):
        cumulative = np.cumsum(np.exp(-0.5 * ((measured - 10**grid) / sigma) ** 2) / sigma)
        samples.append(np.interp(rng.uniform(0, cumulative[-1], size), cumulative, grid))
    return np.array(samples)


def draw_samples(rng, area, *, size=100, forgetful=False, absorbed=True):
    """Posterior samples with two peaks in z and in N_H, and the sources' true log L, z, log N_H.

    With `forgetful`, the samples of faint sources reach down to L ≈ 0.
    """
    *true, log_flux = draw_agn(rng, area, absorbed=absorbed)
    seen, detected = detect(rng, log_flux)
    true = [values[detected] for values in true]
    if forgetful:
        fluxes = _forgetful_fluxes(rng, log_flux[detected], size)
    else:
        fluxes = rng.normal(seen[detected, None], FLUX_SCATTER, (detected.sum(), size))
    z = np.expm1(_two_peaked(rng, np.log1p(true[1]), size, 0.03, 0.3, np.log1p([0.001, 7])))
    log_nh = _two_peaked(rng, true[2], size, 0.3, -2.0, (20, 26)) if absorbed else None
    columns = {"ID": np.indices(z.shape)[0], "LOG_L": fluxes + dimming(z, log_nh), "Z": z}
    # The redshifts were drawn flat in ln(1 + z).
    columns |= {"PRIOR": 1 / (1 + z)} | ({"LOG_NH": log_nh} if absorbed else {})
    return Table({name: values.ravel() for name, values in columns.items()}), true


def vmax(log_flux, z, area, log_l_edges, z_range):
    """Schmidt's Σ 1/Vmax per dex in bins of log L, and its error. `area` takes a log flux."""
    log_l = (log_flux + dimming(z))[(z >= z_range[0]) & (z < z_range[1])]
    steps = np.linspace(*z_range, 400)
    reach = np.trapezoid(area(log_l[:, None] - dimming(steps)) * volume(steps), steps)
    sums = [np.histogram(log_l, log_l_edges, weights=reach**-power)[0] for power in (1.0, 2.0)]
    return sums[0] / np.diff(log_l_edges), np.sqrt(sums[1]) / np.diff(log_l_edges)


def against_vmax(table, log_flux, z, curve):
    """A fit's Φ over 1/Vmax, and the pulls, in its bins that expect ten sources and are in reach.

    `curve` has rows of log flux and area.
    """

    def area(log_s):
        return np.interp(log_s, *curve.T)

    axes = np.log1p(np.unique(table["Z"])), np.unique(table["LOG_L"])
    values = np.log(table["PHI"].data).reshape(len(axes[0]), -1)
    log_phi = RegularGridInterpolator(axes, values, bounds_error=False, fill_value=None)
    ratios, pulls = [], []
    for row in table[table["N_MODEL"] >= 10]:
        edges = row["LOG_L"] + np.array([-0.125, 0.125])
        # 1/Vmax is biased in a bin whose faint, far corner the survey does not see.
        if area(edges[0] - dimming(row["Z_HI"])) > 0.1 * curve[-1, 1]:
            [phi], [error] = vmax(log_flux, z, area, edges, (row["Z_LO"], row["Z_HI"]))
            # 1/Vmax gives the mean over the bin's volume, not the value at its centre.
            inner = np.linspace(0.025, 0.975, 20)
            steps = row["Z_LO"] + inner * (row["Z_HI"] - row["Z_LO"])
            fitted = np.exp(log_phi((np.log1p(steps), edges[0] + 0.25 * inner[:, None])))
            ratios.append(np.average(fitted.mean(axis=0), weights=volume(steps)) / phi)
            pulls.append(np.log(ratios[-1]) * phi / error)
    return np.array(ratios), np.array(pulls)
