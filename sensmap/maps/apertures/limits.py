"""The limits of a catalogue that is selected by counts in a circle (Georgakakis et al. 2008)."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from sensmap.compiled.threads import mixed_thread_count, run_in_threads
from sensmap.maps.apertures.poisson import mean_to_reach, threshold_counts
from sensmap.maps.apertures.sums import ApertureSums, aperture_sums
from sensmap.maps.cells import Cells
from sensmap.maps.curves import Curve
from sensmap.maps.field import Field
from sensmap.maps.flags import LOW_ON_CHIP_FRACTION, Flag
from sensmap.maps.kernel.blocks import Plan, plan_blocks, plan_pixels
from sensmap.maps.limits import LimitMaps, PixelLimits
from sensmap.maps.selection import Selection, counted_selection
from sensmap.maps.sweep import Solved, Sweep
from sensmap.sky.pixel_areas import PixelArea

# Where the background alone is detected that often, a completeness limit is this share of MEAN.
_FAINTEST = 1e-3
_EXTRA_IMAGES = {
    "THRESHOLD": ("count", "the fewest counts in the aperture that are a detection"),
    "APERTURE_BKG": ("count", "the background in the aperture"),
    "APERTURE_RADIUS": ("pixel", "the aperture's radius, averaged over the images"),
}


def aperture_maps(
    field: Field,
    curves: Sequence[Curve],
    pixel_area: PixelArea,
    *,
    fraction: float,
    chance: float,
    reported: NDArray[np.bool_] | None = None,
    threads: int | None = None,
    progress: Callable[[int], object] | None = None,
) -> LimitMaps:
    """Limit maps for circles that hold `fraction` of the PSF, and a false-positive `chance`."""
    sweep = Sweep(field)
    counts = {curve.name: sweep.image() for curve in curves}
    rate = {curve.name: sweep.image() for curve in curves if field.has_exposure}
    extras: dict[str, tuple[NDArray, str | None, str]] = {
        name: (sweep.image(), *words) for name, words in _EXTRA_IMAGES.items()
    }
    n_images, flags = np.zeros(field.shape, np.uint8), np.zeros(field.shape, np.uint8)

    def solve(plan: Plan) -> Solved:
        sums = aperture_sums(field, Cells.holding(*plan), fraction)
        threshold = threshold_counts(sums.background, chance)
        limits = _limits(sums, threshold, curves, chance)
        own = (threshold, sums.background, sums.radius)
        filled: list[tuple[NDArray, NDArray]] = [(n_images, limits.n_images), (flags, limits.flags)]
        filled += [(counts[name], limits.rate[name] * sums.counts_per_rate) for name in counts]
        filled += [(rate[name], limits.rate[name]) for name in rate]
        filled += [(extra[0], values) for extra, values in zip(extras.values(), own, strict=True)]
        for image, values in filled:
            image[plan.window][plan.wanted] = values
        area = pixel_area(*plan.window)[plan.wanted]
        return np.array(limits.selection), sums.counts_per_rate, area

    populations = sweep.run(solve, plan_blocks(field, reported), threads, progress)
    return LimitMaps(counts, rate, None, n_images, flags, populations, None, extras)


def aperture_limits_at(
    field: Field,
    pixels: NDArray[np.integer],
    curves: Sequence[Curve],
    *,
    fraction: float,
    chance: float,
    threads: int | None = None,
) -> PixelLimits:
    """`aperture_maps` at whole (x, y) of shape (n, 2)."""
    out = np.full((len(ApertureSums._fields), len(pixels)), np.nan, np.float32)

    def add_up(task: tuple[Plan, NDArray, tuple]) -> None:
        plan, mine, local = task
        place = (np.cumsum(plan.wanted).reshape(plan.wanted.shape) - 1)[local]
        covered = plan.wanted[local]
        sums = np.array(aperture_sums(field, Cells.holding(*plan), fraction))
        out[:, mine[covered]] = sums[:, place[covered]]

    for _ in run_in_threads(add_up, plan_pixels(field, pixels), mixed_thread_count(threads)):
        pass
    sums = ApertureSums(*out)
    threshold = threshold_counts(np.nan_to_num(sums.background), chance)
    return _limits(sums, threshold, curves, chance)


def _limits(
    sums: ApertureSums, threshold: NDArray[np.float64], curves: Sequence[Curve], chance: float
) -> PixelLimits:
    """MEAN is the rate whose counts, with the background's, are the threshold on average."""
    net = threshold - sums.background
    rate = {}
    for curve in curves:
        needed = net
        if curve.kind == "C":
            total = mean_to_reach(threshold, curve.percent / 100)
            needed = np.maximum(total - sums.background, _FAINTEST * net)
        rate[curve.name] = (needed / sums.caught).astype(np.float32)
    limit, n, net = (each.astype(np.float32) for each in (net / sums.caught, threshold, net))
    selection: Selection = counted_selection(limit, n, net, float(ndtri(chance)))
    low_on_chip = sums.on_chip < LOW_ON_CHIP_FRACTION
    return PixelLimits(
        rate=rate,
        counts_per_rate=np.asarray(sums.counts_per_rate, np.float32),
        r_eml=np.full_like(limit, np.nan),
        on_chip=np.asarray(sums.on_chip, np.float32),
        n_images=np.fmax(sums.n_images, 0).astype(np.uint8),
        flags=low_on_chip * np.uint8(Flag.LOW_ON_CHIP),
        selection=selection,
    )
