"""A field as it would be after a longer or a shorter exposure."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sensmap.errors import SensmapError
from sensmap.maps.field import Image
from sensmap.observation.records import ImageInputs
from sensmap.sky.pixels import has_data

#: Seconds. Thirty years: beyond it, the unit is surely wrong.
MAX_EXPOSURE_TIME = 1e9


def check_exposure_time(value: Any) -> float | None:
    if value is None:
        return None
    try:
        seconds = float(value)
    except (TypeError, ValueError):
        seconds = np.nan
    if not 1 <= seconds <= MAX_EXPOSURE_TIME:
        raise SensmapError(
            f"--exposure-time must be from 1 to {MAX_EXPOSURE_TIME:g} seconds, not {value!r}"
        )
    return seconds


def scale_to_exposure(
    images: Sequence[Image], inputs: Sequence[ImageInputs], unit: str, seconds: float
) -> tuple[tuple[Image, ...], float]:
    """The images with the highest exposure at `seconds`, and the one factor that did it.

    The exposures of one camera in one band count as their sum.
    """
    if images[0].exposure is None or unit != "s":
        raise SensmapError("--exposure-time needs an exposure map in seconds, to scale from")
    totals: dict[object, Any] = defaultdict(float)
    for index, (image, record) in enumerate(zip(images, inputs, strict=True)):
        key = (record.camera, record.band) if record.camera and record.band else index
        totals[key] += np.where(image.usable(), np.asarray(image.exposure), 0)
    factor = seconds / max(float(total.max()) for total in totals.values())
    return tuple(_scaled(image, factor) for image in images), factor


def _scaled(image: Image, factor: float) -> Image:
    # The filler outside a pipeline's footprint must not become a background.
    background = np.where(has_data(image.background), image.background, 0)
    return replace(
        image,
        background=np.multiply(background, factor, dtype=np.float32),
        exposure=np.multiply(np.asarray(image.exposure), factor, dtype=np.float32),
    )
