"""A catalogue's amplitudes over those that its likelihoods imply, by off-axis angle.

The map says which amplitude gives which DET_ML, and the user's pipeline has measured both. Their
ratio is 1 if the two agree on the PSF, the background and the exposure.
"""

from dataclasses import dataclass

import numpy as np

from sensmap.crowding.priors import Floats

#: Fewer sources than this give no median worth quoting.
FEWEST = 8
_MOST_BINS, _SOURCES_PER_BIN = 5, 15


@dataclass(frozen=True)
class MedianRatio:
    """The median ratio of `count` sources from `low` to `high` arcmin, and its standard error."""

    low: float
    high: float
    count: int
    median: float
    error: float

    def __str__(self) -> str:
        return f"{self.median:.3f} ± {self.error:.3f}"


def median_ratio(offaxis: Floats, ratios: Floats) -> MedianRatio | None:
    """Of the sources that have a ratio; None if they are too few."""
    offaxis, ratios = offaxis[ratios > 0], ratios[ratios > 0]
    if len(ratios) < FEWEST:
        return None
    # The median's rank is binomial. Its ±2σ span is steadier than that of ±1σ.
    reach = 1 / np.sqrt(len(ratios))
    low, median, high = np.quantile(ratios, [0.5 - reach, 0.5, 0.5 + reach]).tolist()
    return MedianRatio(
        float(offaxis.min()), float(offaxis.max()), len(ratios), median, (high - low) / 4
    )


def ratios_by_angle(offaxis: Floats, ratios: Floats) -> list[MedianRatio]:
    """The same in rings of equally many sources."""
    rows = np.flatnonzero(ratios > 0)
    bins = int(np.clip(len(rows) // _SOURCES_PER_BIN, 1, _MOST_BINS))
    rings = np.array_split(rows[np.argsort(offaxis[rows])], bins)
    return [found for ring in rings if (found := median_ratio(offaxis[ring], ratios[ring]))]
