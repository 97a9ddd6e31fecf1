"""Limits put to the test: sources are injected at each limit, and recovered."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from sensmap.calibration.choice import Calibration
from sensmap.compiled.threads import run_in_threads
from sensmap.maps.curves import MEAN, Curve
from sensmap.maps.extent import Extent
from sensmap.maps.field import Field
from sensmap.maps.limits import limits_at, thresholds
from sensmap.maps.selection import detection_probability
from sensmap.simulation.fitter import inject_and_fit
from sensmap.simulation.free_extent import ExtentScene
from sensmap.simulation.measure import fit_trend, joint_pass_rate
from sensmap.simulation.scene import Scene

#: The check with no source at all.
NOISE = "NOISE"
BESIDE_GAPS = (0.7, 0.9)
_CANDIDATES = 1500
_MEAN_STEP = 0.1


@dataclass(frozen=True, eq=False)
class Check:
    """What a curve promises and what was measured, for each pixel.

    For `MEAN` that is the limit over the simulated crossing; for the others, a share of sources.
    """

    promised: NDArray[np.float64]
    measured: NDArray[np.float64]


def check_pixels(
    field: Field,
    pixels: NDArray[np.integer],
    *,
    detml: float,
    curves: Sequence[Curve],
    calibration: Calibration,
    fits: int,
    seed: int,
    extent: Extent | None = None,
    threads: int | None = None,
) -> dict[str, Check]:
    """Inject `fits` sources at each pixel and curve, and as many empty fields."""
    limits = limits_at(
        field,
        pixels,
        detml=detml,
        curves=curves,
        calibration=calibration,
        extent=extent,
        threads=threads,
    )
    threshold = thresholds(detml, len(field.images), extended=extent is not None)[limits.n_images]
    promised = {curve.name: _promise(curve) for curve in curves}
    promised[NOISE] = detection_probability(limits.selection, 0.0)

    def measure(index: int) -> list[float]:
        x, y = pixels[index]
        own: Callable[..., float]
        if extent:
            scene = ExtentScene.at(field, x, y, extent)
            own = partial(_measure_extended, scene, extent.least_gain or -np.inf)
        else:
            own = partial(_measure, Scene.at(field, x, y))
        trials = [(curve, float(limits.rate[curve.name][index])) for curve in curves]
        return [
            own(curve, rate, threshold[index], fits, [seed, index, trial])
            for trial, (curve, rate) in enumerate([*trials, (Curve("C"), 0.0)])
        ]

    measured = np.reshape(
        list(run_in_threads(measure, range(len(pixels)), threads)), (-1, len(promised))
    )
    return {
        name: Check(np.broadcast_to(promise, len(pixels)).astype(float), values)
        for (name, promise), values in zip(promised.items(), measured.T, strict=True)
    }


def _promise(curve: Curve) -> float | NDArray:
    return {"MEAN": 1, "P": 1 - curve.percent / 100, "C": curve.percent / 100}[curve.kind]


def _measure(
    scene: Scene, curve: Curve, rate: float, threshold: float, count: int, seed: list[int]
) -> float:
    fits = inject_and_fit(scene, np.full(count, rate), seed, threads=1)
    if curve.kind == "C":
        return float(np.mean(fits.delta_c >= threshold))
    trend = fit_trend(fits.rate, fits.delta_c, rate)
    if trend is None:
        return np.nan
    return rate / trend.crossing(threshold) if curve == MEAN else trend.pass_rate(threshold)


def _measure_extended(
    scene: ExtentScene,
    least_gain: float,
    curve: Curve,
    rate: float,
    threshold: float,
    count: int,
    seed: list[int],
) -> float:
    """For MEAN, the crossing is the rate whose sources, if fitted at it, just meet the threshold.

    Among the sources of one true rate, a larger fitted one may mean only a larger core. Their trend
    is then flat, so the crossing is found from the trends at two true rates.
    """
    if curve.kind == "C":
        fits = scene.inject_and_fit(np.full(count, rate), seed)
        return float(np.mean((fits.delta_c >= threshold) & (fits.gain >= least_gain)))

    def margin(rate: float, count: int, trial: int) -> float:
        fits = scene.inject_and_fit(np.full(count, rate), [*seed, trial])
        detection, gain = (fit_trend(fits.rate, own, rate) for own in (fits.delta_c, fits.gain))
        if detection is None or gain is None:
            return np.nan
        if curve == MEAN and least_gain < 0:
            return float(np.log(detection.mean / threshold))
        passing = joint_pass_rate([detection, gain], [threshold, least_gain])
        return float(ndtri(passing)) if curve == MEAN else passing

    if curve != MEAN:
        return margin(rate, count, 0)
    below, above = (margin(rate * np.exp(side * _MEAN_STEP), count, side + 1) for side in (-1, 1))
    return float(np.exp(_MEAN_STEP * (above + below) / (above - below)))


def sample_pixels(
    field: Field,
    count: int,
    *,
    calibration: Calibration,
    detml: float,
    seed: int,
    reported: NDArray[np.bool_] | None = None,
    threads: int | None = None,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """`count` pixels drawn from the whole field, and up to half as many from beside its gaps."""
    covered = field.covered()
    flat = np.flatnonzero(covered if reported is None else covered & reported)
    drawn = np.random.default_rng(seed).choice(flat, min(len(flat), count + _CANDIDATES), False)
    pixels = np.column_stack(np.unravel_index(drawn, field.shape)[::-1])
    anywhere, others = pixels[:count], pixels[count:]
    on_chip = limits_at(
        field, others, detml=detml, curves=[MEAN], calibration=calibration, threads=threads
    ).on_chip
    beside = (on_chip >= BESIDE_GAPS[0]) & (on_chip <= BESIDE_GAPS[1])
    return anywhere, others[beside][: count // 2]
