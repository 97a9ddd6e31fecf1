"""A coverage on the sky that a catalogue shows, which may be richer or poorer than the typical."""

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from sensmap.coverage.coverage import Coverage
from sensmap.coverage.crowded import CrowdedSky, crowded_columns
from sensmap.crowding.effects import MOST_SOURCES_PER_BEAM
from sensmap.crowding.surroundings import SourceCounts

#: With fewer entries than this above the median limit, a catalogue says too little of its sky.
FEWEST_ENTRIES = 20
#: A catalogue with less than this share of the typical sky is a selection from it, not a poor sky.
POOREST = 0.3
#: Nor is one a sky if it implies more sources than this above the limit in each beam.
RICHEST = 2 * MOST_SOURCES_PER_BEAM


def crowded_like(
    coverage: Coverage, amplitudes: NDArray, cut: float = 0.0
) -> tuple[Coverage, str | None]:
    """The coverage with its crowding from all of a catalogue's fitted `amplitudes`, and a note.

    The catalogue may be `cut` at an amplitude. The sky keeps the shape of the coverage's source
    counts, if it has any, and takes the density at which it predicts the catalogue.
    """
    sky, whole = coverage.sky, coverage.by(None)
    if sky is None or coverage.response is None or whole.response is None:
        return coverage, None
    amplitudes = amplitudes * (whole.response.true[0] / coverage.response.true[0])
    cut *= whole.response.true[0] / coverage.response.true[0]
    quantity, isolated = str(whole.quantity), sky.find_isolated()
    columns, typical = whole.columns[quantity], sky.crowding.counts
    median_limit = 10 ** whole.curves["MEAN"].log_flux_at(0.5)
    floor = max(median_limit, cut)
    bright = np.sort(amplitudes[amplitudes > floor])
    if len(bright) < FEWEST_ENTRIES:
        return coverage, f"too few sources to take the crowding from: detected {sky.crowding.words}"

    counts = typical or _summed_counts(
        bright, np.interp(bright, columns["S"], columns["AREA_MEAN"])
    )
    half_step = np.sqrt(isolated.true[1] / isolated.true[0])
    above = np.diff(np.log(isolated.fitted_edges.clip(floor))) / (2 * np.log(half_step))
    density, response = 1.0, whole.response
    for _ in range(2):
        edges = counts.at(np.append(isolated.true / half_step, isolated.true[-1] * half_step))[0]
        gained = np.fmax(response.area - response.area[0], 0) @ above
        density = len(bright) / (-np.diff(edges) @ gained + edges[-1] * gained[-1])
        if typical and density < POOREST:
            return coverage, (
                f"the catalogue has {density:.0%} of the sources of a typical sky, so it is taken "
                "as a selection from that sky, whose crowding is kept"
            )
        if density * counts.at(np.array(median_limit))[0] * sky.crowding.beam.area > RICHEST:
            return coverage, (
                "the catalogue implies more sources than a search of this area could tell apart, "
                "so the coverage's own crowding is kept"
            )
        own = CrowdedSky(
            replace(sky.crowding, counts=counts.scaled(1, density)), cache(lambda: isolated)
        )
        response = own.response(columns)

    tables = dict(coverage.columns)
    for name in [name for name in tables if name != "COUNTS" or name == quantity]:
        scale = tables[name]["S"][-1] / columns["S"][-1]
        alone = np.interp(tables[name]["S"] / scale, isolated.true, isolated.area.sum(axis=1))
        tables[name] = crowded_columns(
            tables[name] | {"AREA_TRUE": alone}, own.crowding.scaled(scale)
        )
    how = (
        f"{density:.2f} times as rich as the coverage's" if typical else "as its own counts show it"
    )
    crowded = replace(coverage, columns=tables, find_response=lambda: response, sky=own)
    return crowded, f"crowding is that of the catalogue's sky, {how}"


def _summed_counts(amplitudes: NDArray, areas: NDArray) -> SourceCounts:
    """N(>S) as the sum of 1 / area, as far as ten sources remain."""
    above = np.cumsum(1 / areas[::-1])[::-1]
    return SourceCounts.through(amplitudes[:-10], above[:-10])
