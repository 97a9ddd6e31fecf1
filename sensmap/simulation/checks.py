"""Limits put to the test: sources are injected at each limit, and recovered."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sensmap.calibration.choice import Calibration
from sensmap.compiled.threads import run_in_threads
from sensmap.maps.curves import MEAN, Curve
from sensmap.maps.field import Field
from sensmap.maps.limits import limits_at, thresholds
from sensmap.maps.selection import detection_probability
from sensmap.simulation.fitter import inject_and_fit
from sensmap.simulation.measure import fit_trend
from sensmap.simulation.scene import Scene

#: The check with no source at all.
NOISE = "NOISE"
BESIDE_GAPS = (0.7, 0.9)
_CANDIDATES = 1500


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
    threads: int | None = None,
) -> dict[str, Check]:
    """Inject `fits` sources at each pixel and curve, and as many empty fields."""
    limits = limits_at(
        field, pixels, detml=detml, curves=curves, calibration=calibration, threads=threads
    )
    threshold = thresholds(detml, len(field.images))[limits.n_images]
    promised = {curve.name: _promise(curve) for curve in curves}
    promised[NOISE] = detection_probability(limits.selection, 0.0)

    def measure(index: int) -> list[float]:
        scene = Scene.at(field, *pixels[index])
        trials = [(curve, float(limits.rate[curve.name][index])) for curve in curves]
        return [
            _measure(scene, curve, rate, threshold[index], fits, [seed, index, trial])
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
