"""Each pointing's limits, solved once on its own grid and kept for its neighbours to look up."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sensmap.maps.curves import MEAN
from sensmap.maps.flags import Flag
from sensmap.maps.limits import LimitMaps
from sensmap.maps.selection import Selection
from sensmap.survey.pointings import Pointing, solve, unpack_mask, usable_pixels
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


def pixel_values(maps: LimitMaps, pixels: NDArray[np.bool_], rate_per_amplitude: float) -> Values:
    """The `Values` of pixels that were solved with their selection functions."""
    assert maps.selection is not None
    planes: Sequence[NDArray] = [
        *maps.selection,
        maps.flags,
        maps.counts[MEAN.name],
        *list(maps.rate.values())[1:],
    ]
    values = np.array([plane[pixels] for plane in planes], np.float32)
    values[curve_rows(values)] /= np.float32(rate_per_amplitude)
    values[COUNTS_PER_AMPLITUDE] /= values[0]
    return values


def solve_pointing(pointing: Pointing, store: Store, threads: int) -> None:
    """Solve a pointing by itself, and store the result under its key."""
    setup = pointing.load()
    maps = solve(setup, pointing.solved(), threads)
    covered = np.isfinite(maps.rate[MEAN.name])
    values = pixel_values(maps, covered, pointing.rate_per_amplitude)

    reported = pointing.reported()
    limits, flags = values[[0, FLAGS]][:, reported[covered]]
    uncalibrated = flags.astype(np.uint8) & Flag.OUTSIDE_CALIBRATION.value > 0
    arrays = {
        "covered": np.packbits(covered),
        "coarse": values[_COARSE].astype(np.float16),
        "exact": np.delete(values, _COARSE, axis=0),
        "area": setup.pixel_area(slice(None))[covered & reported].sum(),
        "median": np.median(limits) if len(limits) else np.nan,
        "uncalibrated": uncalibrated.mean() if len(limits) else 0.0,
    }
    store.save(pointing.key, arrays)


def load_kernels(pointing: Pointing) -> None:
    """Solve one pixel, so that processes forked later need not each load or compile the kernels."""
    setup = pointing.load()
    pixel = np.zeros(pointing.shape, bool)
    pixel.flat[np.argmax(usable_pixels(setup))] = True
    solve(setup, pixel, 1)


def read_covered(pointing: Pointing, store: Store) -> NDArray[np.bool_]:
    """The pixels that have a limit."""
    with store.open(pointing.key) as arrays:
        return unpack_mask(arrays["covered"], pointing.shape)


def read_values(pointing: Pointing, store: Store, places: NDArray[np.integer]) -> Values:
    """The `Values` at these places among the pixels of `read_covered`."""
    with store.open(pointing.key) as arrays:
        exact, coarse = (arrays[name].take(places, axis=1) for name in ("exact", "coarse"))
    return np.concatenate([exact[:1], coarse, exact[1:]], dtype=np.float32)
