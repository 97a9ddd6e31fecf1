"""Each pointing's limits, solved once on its own grid and kept for its neighbours to look up."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sensmap.coverage.noise import noise_trials
from sensmap.crowding.completeness import crowding_factors
from sensmap.crowding.effects import Crowding
from sensmap.maps.curves import Curve
from sensmap.maps.flags import Flag
from sensmap.maps.limits import PixelLimits
from sensmap.maps.pixel_kinds import PixelKinds
from sensmap.maps.selection import Selection
from sensmap.survey.crowding import crowding_arrays, load_with_neighbours, pointing_crowding
from sensmap.survey.pointings import Pointing, solve
from sensmap.survey.store import Store

#: All that is known of a list of pixels, as (row, pixel). Limits are in the survey's amplitude.
#: The rows are `Selection`'s, the first being the MEAN limit; then these; then the other curves.
Values = NDArray[np.float32]
SELECTION = slice(len(Selection._fields))
FLAGS, COUNTS_PER_AMPLITUDE, OTHER_CURVES = range(SELECTION.stop, SELECTION.stop + 3)
# The rows for which three digits are enough.
_COARSE = slice(1, COUNTS_PER_AMPLITUDE)


def curve_rows(values: Values) -> list[int]:
    """The rows of the limits, in the order of the curves."""
    return [0, *range(OTHER_CURVES, len(values))]


def pixel_values(limits: PixelLimits, rate_per_amplitude: float) -> Values:
    rows = [
        *limits.selection,
        limits.flags,
        limits.counts_per_rate,
        *list(limits.rate.values())[1:],
    ]
    values = np.array(rows, np.float32)
    values[curve_rows(values)] /= np.float32(rate_per_amplitude)
    values[COUNTS_PER_AMPLITUDE] *= np.float32(rate_per_amplitude)
    return values


def crowd(values: Values, crowding: Crowding | None, curves: Sequence[Curve]) -> Values:
    """Move the `C` curves onto the crowded sky, and flag the pixels that are too deep for that."""
    if crowding is not None:
        for row, curve in zip(curve_rows(values), curves, strict=True):
            if curve.kind == "C":
                values[row] *= crowding_factors(crowding, curve.percent, values[row])
        confused = values[0] < crowding.confusion_limit()
        values[FLAGS, confused] = values[FLAGS, confused].astype(np.uint8) | Flag.CONFUSED.value
    return values


def listed(mask: NDArray[np.bool_]) -> NDArray[np.int64]:
    """A mask's pixels as (x, y), in the order in which it selects them."""
    return np.argwhere(mask)[:, ::-1]


def is_uncalibrated(flags: NDArray) -> NDArray[np.bool_]:
    return flags.astype(np.uint8) & Flag.OUTSIDE_CALIBRATION.value > 0


def depth_summary(limits: NDArray[np.float32], flags: NDArray) -> tuple[float, float]:
    """The median of some pixels' limits, and the share of them outside the calibration."""
    valid = np.isfinite(limits)
    if not valid.any():
        return np.nan, 0.0
    return float(np.median(limits[valid])), float(np.mean(is_uncalibrated(flags[valid])))


def solve_pointing(pointing: Pointing, store: Store, threads: int) -> None:
    """Solve a pointing's covered pixels by itself, and store the result under its key."""
    covered = pointing.covered()
    setup = load_with_neighbours(pointing)
    limits, crowding = solve(setup, listed(covered), threads), pointing_crowding(pointing, setup)
    values = pixel_values(limits, pointing.rate_per_amplitude)
    crowd(values, crowding, setup.curves)
    arrays = {
        "coarse": values[_COARSE].astype(np.float16),
        "exact": np.delete(values, _COARSE, axis=0),
        "trials": noise_trials(setup.observation.field, setup.method),
        "summary": depth_summary(*values[[0, FLAGS]][:, pointing.reported()[covered]]),
    }
    store.save(pointing.key, arrays | crowding_arrays(crowding))


def load_kernels(pointing: Pointing) -> None:
    """Solve one pixel, so that processes forked later need not each load or compile the kernels."""
    limits = solve(pointing.load(), _first_pixel(pointing.covered()), 1)
    PixelKinds.of_pixels(np.array(limits.selection), np.ones(1))


def _first_pixel(mask: NDArray[np.bool_]) -> NDArray[np.int64]:
    return np.array([np.unravel_index(mask.argmax(), mask.shape)[::-1]])


def read_summary(key: str, store: Store) -> tuple[float, float]:
    """The `depth_summary` of a solved pointing, or of a tile's patch."""
    with store.open(key) as arrays:
        median, uncalibrated = arrays["summary"].tolist()
    return median, uncalibrated


def read_values(pointing: Pointing, store: Store, places: NDArray[np.integer]) -> Values:
    """The `Values` at these places among a solved pointing's covered pixels."""
    with store.open(pointing.key) as arrays:
        exact, coarse = (arrays[name].take(places, axis=1) for name in ("exact", "coarse"))
    return np.concatenate([exact[:1], coarse, exact[1:]], dtype=np.float32)
