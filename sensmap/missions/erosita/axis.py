"""The optical axis of a pointed field, from what it exposes. RA_PNT can be 11′ off."""

import numpy as np
from numpy.typing import NDArray

#: The field of view is a disc of 1.03° across. Masks cut it a little.
_RADIUS_ARCSEC = (1600.0, 2000.0)
_RIM_TOLERANCE_ARCSEC = 60.0
_SAMPLE_ARCSEC = 16.0
#: Vignetting leaves more than this at the rim. Slews and brief other pointings leave less.
_FAINTEST = 0.15
_PEAK = 0.9


class Footprint:
    """An exposure map, a mask or a background, sampled coarsely."""

    def __init__(self, data: NDArray, pixel_arcsec: float) -> None:
        self._step = max(1, round(_SAMPLE_ARCSEC / pixel_arcsec))
        self._arcsec = self._step * pixel_arcsec
        sample = data[:: self._step, :: self._step].astype(np.float32)
        self._values = np.nan_to_num(sample, posinf=0).clip(min=0)
        self._exposed = self._values > _FAINTEST * self._values.max()

    def centre_of_rim(self) -> tuple[float, float] | None:
        """The pixel at the centre, if the outline is that of one field of view."""
        for region in (self._exposed, self._values > 0):
            rim = _outline(region)
            if len(rim) < 30:
                continue
            kept = np.ones(len(rim), bool)
            for _ in range(4):
                centre, radius = _circle(rim[kept])
                misses = abs(np.hypot(*(rim - centre).T) - radius) * self._arcsec
                kept = misses <= max(np.quantile(misses, 0.7), _RIM_TOLERANCE_ARCSEC / 2)
            is_round = np.quantile(misses, 0.7) < _RIM_TOLERANCE_ARCSEC
            if is_round and _RADIUS_ARCSEC[0] < radius * self._arcsec < _RADIUS_ARCSEC[1]:
                return self._pixel(centre)
        return None

    def is_wider_than_one_field(self) -> bool:
        spans = (np.ptp(np.flatnonzero(self._exposed.any(axis))) for axis in (0, 1))
        return bool(self._exposed.any() and max(spans) * self._arcsec > 2 * _RADIUS_ARCSEC[1])

    def peak(self) -> tuple[float, float] | None:
        """The middle of the least vignetted part of a cut-out, if that lies inside it."""
        top = self._values > _PEAK * self._values.max()
        is_vignetted = top.sum() < 0.9 * self._exposed.sum()
        if not is_vignetted or top[[0, -1]].any() or top[:, [0, -1]].any():
            return None
        return self._pixel(np.argwhere(top).mean(axis=0)[::-1])

    def _pixel(self, sample: NDArray) -> tuple[float, float]:
        return float(sample[0] * self._step), float(sample[1] * self._step)


def _outline(region: NDArray[np.bool_]) -> NDArray[np.float64]:
    """(x, y) of the ends of each row and column, but for those that the image's edge cuts."""
    points = []
    for lines, order in ((region, 1), (region.T, -1)):
        length, index = lines.shape[1], np.flatnonzero(lines.any(axis=1))
        first, last = lines[index].argmax(axis=1), length - lines[index, ::-1].argmax(axis=1)
        for ends, inside in ((first, first > 0), (last, last < length)):
            points.append(np.column_stack([ends - 0.5, index])[inside, ::order])
    return np.vstack(points)


def _circle(points: NDArray) -> tuple[NDArray, float]:
    """Centre and radius, by least squares on |p|² = 2 p·c + k."""
    design = np.column_stack([2 * points, np.ones(len(points))])
    *centre, k = np.linalg.lstsq(design, np.sum(points**2, axis=1))[0]
    return np.array(centre), float(np.sqrt(max(k + np.dot(centre, centre), 0)))
