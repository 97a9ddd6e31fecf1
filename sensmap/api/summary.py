"""The few lines that tell a user what a map came to."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from sensmap.coverage.coverage import stated_error
from sensmap.crowding.effects import sky_summary
from sensmap.io.summaries import labelled_lines
from sensmap.maps.curves import MEAN
from sensmap.maps.flags import Flag
from sensmap.maps.methods.psf_fit import PsfFit
from sensmap.observation.map_options import Setup

if TYPE_CHECKING:
    from sensmap.api.map_result import SensitivityMap

_FLAG_WORDS = {
    Flag.NEAREST_NODE: "beyond the grid's nodes",
    Flag.OUTSIDE_CALIBRATION: "outside the calibrated range",
    Flag.LOW_ON_CHIP: "with little of the PSF on chip",
    Flag.UNKNOWN_EXPOSURE: "beside a dip, which needs the exposure map",
    Flag.CONFUSED: "confusion-limited, past the depth at which crowding was checked",
    Flag.OUTSHONE: "in other sources' light, where only the C curves hold",
}
_PIXELS_AT_A_TIME = 2**18
_MEDIAN_SAMPLE = 2**21


def summarise(result: "SensitivityMap", *, notes: bool) -> str:
    """One labelled line for each fact, with the limits as a small table."""
    setup = result.setup
    inside = np.isfinite(result.counts[MEAN.name])
    threshold = setup.method.threshold_words(setup.observation.field)
    lines = [("Images", _images(setup)), ("Threshold", threshold)]
    lines.append(("Area", f"{result.area_deg2:.4g} deg2{_without_background(setup, inside)}"))
    lines += _limit_lines(result, inside)
    if isinstance(setup.method, PsfFit):
        error = stated_error(setup.calibration.stated_error, result.uncalibrated)
        lines.append(("Calibration", f"{setup.calibration.name}: {error}"))
    if result.sums:
        lines.append(("Crowding", sky_summary(result.crowding, setup.sky.is_empty)))
    if result.flags is not None:
        lines.append(("Flagged", _flagged(result.flags, int(np.count_nonzero(inside)))))
    if notes:
        lines += [("Note", note) for note in setup.observation.notes]
    return labelled_lines(lines)


def _images(setup: Setup) -> str:
    inputs = setup.observation.inputs
    cameras = dict.fromkeys(image.camera or "unknown camera" for image in inputs)
    bands = dict.fromkeys(f"{i.band.low:g}-{i.band.high:g}" for i in inputs if i.band)
    words = [", ".join(cameras), f"{', '.join(bands)} keV" if bands else "unknown band"]
    if len(inputs) > 1:
        words.insert(0, f"{len(inputs)}, {setup.method.combines}")
    elif setup.method.uses_psf:
        words.append(f"PSF {inputs[0].psf}")
    return "; ".join(words)


def _without_background(setup: Setup, inside: NDArray[np.bool_]) -> str:
    """The sky that was observed, yet has no limit because the background map has no data there."""
    images = setup.observation.field.images
    images = tuple(i for i in images if i.exposure is not None or i.mask is not None)
    if not images:
        return ""
    area = 0.0
    for rows in _bands(inside):
        lost = np.any([image.exposed((rows, slice(None))) for image in images], axis=0)
        lost &= ~inside[rows] if setup.reported is None else setup.reported[rows] & ~inside[rows]
        area += setup.pixel_area(rows)[lost].sum()
    return f"; {area:.3g} deg2 more is exposed but has no background" if area else ""


def _limit_lines(result: "SensitivityMap", inside: NDArray[np.bool_]) -> list[tuple[str, str]]:
    units = [f"{unit:<24}" for unit in result.units.values()]
    lines = [("Median (best)", "".join(units))]
    for curve in result.counts:
        limits = [
            _median_and_best(maps[curve], inside) for maps in (result.counts, result.rate) if maps
        ]
        if result.rate_per_flux:
            limits.append(limits[-1] / result.rate_per_flux)
        forms = (".2f", ".2e", ".2e")
        cells = [f"{m:{form}} ({b:{form}})" for (m, b), form in zip(limits, forms, strict=False)]
        lines.append((f"  {curve}", "".join(f"{cell:<24}" for cell in cells)))
    return lines + [(f"At {curve}", result.meaning(curve)) for curve in result.counts]


def _median_and_best(limits: NDArray[np.float32], inside: NDArray[np.bool_]) -> NDArray[np.float64]:
    """A large map's median comes from an even sample, so that the map is not copied."""
    stride = 1 + np.count_nonzero(inside) // _MEDIAN_SAMPLE
    sample = np.concatenate(
        [limits[rows][inside[rows]][::stride].copy() for rows in _bands(inside)]
    )
    return np.array([np.median(sample, overwrite_input=True), np.fmin.reduce(limits, None)], float)


def _bands(image: NDArray) -> list[slice]:
    step = max(1, _PIXELS_AT_A_TIME // image.shape[1])
    return [slice(start, start + step) for start in range(0, image.shape[0], step)]


def _flagged(flags: NDArray[np.uint8], pixels: int) -> str:
    shares = {
        words: sum(np.count_nonzero(flags[rows] & bit.value) for rows in _bands(flags))
        for bit, words in _FLAG_WORDS.items()
    }
    details = ", ".join(f"{n / pixels:.1%} {words}" for words, n in shares.items() if n)
    return f"{np.count_nonzero(flags) / pixels:.1%} of pixels" + (details and f": {details}")
