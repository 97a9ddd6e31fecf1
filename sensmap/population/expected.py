"""The detections that source counts predict in a map or a survey."""

from dataclasses import dataclass

import numpy as np

from sensmap.coverage.coverage import Coverage
from sensmap.coverage.curves import AreaCurve
from sensmap.crowding.priors import Prior, log_edges, midpoints
from sensmap.errors import SensmapError
from sensmap.population.flux_response import FluxResponse


@dataclass(frozen=True)
class ExpectedDetections:
    """The detections that a prior predicts between two amplitudes, read in three ways.

    Attributes
    ----------
    fitted
        Prior and range are both in fitted amplitude: the paper's ∫ `AREA_PROB` dN.
    true
        Both are in true amplitude: ∫ `AREA_TRUE` dN.
    catalogue
        The prior is in true amplitude and the range in fitted amplitude, through `RESPONSE`. This
        is the number to compare with a catalogue.
    """

    fitted: float
    true: float
    catalogue: float


def expected_in(coverage: Coverage, prior: Prior, low: float, high: float) -> ExpectedDetections:
    if not 0 <= low < high:
        raise SensmapError(f"expected takes a range of S, low then high; got {low:g} {high:g}")
    if not prior.is_per_deg2:
        raise SensmapError("an expected number needs number-above for the power law, or a table")
    if not prior.converges and high == np.inf:
        raise SensmapError(f"prior {prior.description}: too flat to count up to any flux")
    if coverage.response is None:
        raise SensmapError(f"{coverage.name}: has no RESPONSE")
    return ExpectedDetections(
        expected_by_area(prior, coverage.curves["PROB"], low, high),
        expected_by_area(prior, coverage.curves["TRUE"], low, high),
        expected_by_response(prior, FluxResponse.of(coverage), low, high),
    )


def expected_by_area(prior: Prior, curve: AreaCurve, low: float, high: float) -> float:
    """∫ Ω(S) dN/dS dS from `low` to `high`."""
    edges = np.exp(log_edges(prior.faint_bound)).clip(low, high)
    return float(-np.diff(prior.above(edges)) @ curve.area(midpoints(np.log10(edges))))


def expected_by_response(prior: Prior, response: FluxResponse, low: float, high: float) -> float:
    """The detections *fitted* between `low` and `high`, for a prior on true amplitudes."""
    with np.errstate(divide="ignore"):
        kept = np.diff(response.log_edges.clip(*np.log10([low, high])))
    areas = response.areas @ (kept / np.diff(response.log_edges))
    # The first row stands for all that is fainter. Past the last, fitted and true are the same.
    edges = 10 ** np.concatenate([[-np.inf], midpoints(response.log_true)])
    bright = -np.diff(prior.above(np.maximum([low, high], edges[-1])))[0]
    return float(-np.diff(prior.above(edges)) @ areas[:-1] + bright * response.areas[-1].sum())
