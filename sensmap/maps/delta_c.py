"""The response of chosen pixels at chosen amplitudes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sensmap.calibration.choice import Calibration
from sensmap.compiled.jit import kernel
from sensmap.compiled.lanes import WIDTH, any_lane, load, splat
from sensmap.compiled.threads import mixed_thread_count, run_in_threads
from sensmap.maps.field import Field
from sensmap.maps.kernel.blocks import Block, Plan, load_block, plan_pixels
from sensmap.maps.kernel.calibrated import Moments, moments_at
from sensmap.maps.kernel.discs import Segment, enter_segment, new_segment
from sensmap.maps.kernel.series import Series, new_series, set_anchor
from sensmap.maps.kernel.solver import put

_MOMENTS = len(Moments._fields)


@dataclass(frozen=True, eq=False)
class DeltaCMoments:
    """ΔC at fitted amplitudes. Arrays have shape (pixel, amplitude), and are NaN off the field.

    Attributes
    ----------
    theory, slope
        μ₃ₚ, and its logarithmic slope in the amplitude.
    residual, sigma
        The calibrated R and σ.
    """

    theory: NDArray[np.float32]
    slope: NDArray[np.float32]
    residual: NDArray[np.float32]
    sigma: NDArray[np.float32]

    @property
    def mean(self) -> NDArray[np.float32]:
        return self.theory + self.residual


def delta_c_moments(
    field: Field,
    pixels: ArrayLike,
    rates: ArrayLike,
    calibration: Calibration,
    *,
    threads: int | None = None,
) -> DeltaCMoments:
    """The moments of ΔC at `pixels`, whole (x, y) of shape (n, 2), for `rates` of shape (n, k).

    A pixel that is listed more than once must have the same rates each time.
    """
    pixels = np.reshape(pixels, (-1, 2))
    rates = np.broadcast_to(np.atleast_2d(rates), (len(pixels), np.atleast_2d(rates).shape[1]))
    values = np.full((*rates.shape, _MOMENTS), np.nan, np.float32)

    def evaluate(task: tuple[Plan, NDArray, tuple]) -> None:
        plan, mine, (local_y, local_x) = task
        block = load_block(field, plan, calibration)
        log_rates = np.zeros((rates.shape[1], *block.wanted.shape), np.float32)
        log_rates[:, local_y, local_x] = np.log(rates[mine] * block.exposure_unit).T
        out = np.full((len(log_rates), _MOMENTS, *block.wanted.shape), np.nan, np.float32)
        segment = new_segment(block)
        rules = (calibration.mean_rule, calibration.dispersion_rule)
        _evaluate_block(block, segment, new_series(segment), rules, log_rates, out)
        values[mine] = np.moveaxis(out[:, :, local_y, local_x], -1, 0)

    for _ in run_in_threads(evaluate, plan_pixels(field, pixels), mixed_thread_count(threads)):
        pass
    return DeltaCMoments(*np.moveaxis(values, -1, 0))


@kernel
def _evaluate_block(
    block: Block,
    segment: Segment,
    series: Series,
    rules: tuple[int, int],
    log_rates: NDArray,
    out: NDArray,
) -> None:
    for tile in range(len(block.tiles)):
        left, top, width, height = block.tiles[tile]
        for y in range(top, top + height):
            for x in range(left, left + width, WIDTH):
                wanted = enter_segment(block, segment, tile, x, y)
                for rung in range(len(log_rates) if any_lane(wanted > 0) else 0):
                    set_anchor(block, segment, series, load(log_rates, (rung, y, x)))
                    moments = moments_at(series, rules, splat(0))
                    for plane in range(_MOMENTS):
                        put(out, (rung, plane, y, x), wanted, moments[plane])
