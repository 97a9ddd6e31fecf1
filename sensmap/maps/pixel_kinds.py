"""Sky area, summed over pixels whose selection functions are alike."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.jit import kernel
from sensmap.compiled.lanes import WIDTH, padded
from sensmap.maps.selection import Selection

# Pixels are alike when three parameters agree in their leading float32 bits: to 0.3% in the
# limit, to 40% in the pass slope and to 9% in the steepness.
_KEYS = tuple(Selection._fields.index(name) for name in ("limit", "pass_slope", "steepness"))
_DROPPED_BITS = (15, 22, 20)
_PARAMETERS = len(Selection._fields)


@dataclass(frozen=True, eq=False)
class PixelKinds:
    """Kinds of pixel: the mean `parameters` of each, (parameter, kind), and its `area` in deg²."""

    parameters: NDArray[np.float32]
    area: NDArray[np.float64]

    @classmethod
    def of_pixels(
        cls, parameters: NDArray[np.float32], area: NDArray, *, coarsen: int = 0
    ) -> "PixelKinds":
        """Sum pixels, given `Selection`'s parameters on the first axis. NaN limits are left out.

        Limits that count as alike may differ 2^`coarsen` times more than usual.
        """
        columns = np.ascontiguousarray(parameters, np.float32).reshape(_PARAMETERS, -1)
        area = np.ascontiguousarray(area, float).reshape(-1)
        slots = np.full(1 << (2 * len(area)).bit_length(), -1, np.int32)
        keys, sums = np.empty(len(area), np.int64), np.empty((len(area), len(columns) + 1))
        dropped = np.add(_DROPPED_BITS, (coarsen, 0, 0))
        sums = sums[: _sum_alike(columns, columns.view(np.int32), dropped, area, slots, keys, sums)]
        return cls(
            np.ascontiguousarray((sums[:, 1:] / sums[:, :1]).T, np.float32), sums[:, 0].copy()
        )

    @classmethod
    def merge(cls, parts: Iterable["PixelKinds"]) -> "PixelKinds":
        parts = [cls(np.empty((_PARAMETERS, 0), np.float32), np.empty(0)), *parts]
        parameters = np.concatenate([part.parameters for part in parts], axis=1)
        return cls.of_pixels(parameters, np.concatenate([part.area for part in parts]))

    def __add__(self, other: "PixelKinds") -> "PixelKinds":
        return self.merge([self, other])

    def scaled(self, factor: float) -> "PixelKinds":
        """The same pixels with amplitudes in another unit, such as flux for rate."""
        parameters = self.parameters.copy()
        parameters[0] *= factor
        return PixelKinds(parameters, self.area)

    @property
    def selection(self) -> Selection:
        return Selection(*self.parameters)

    def vectors(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """For kernels: the parameters as (vector, parameter, lane), and shares of the area."""
        extra = padded(len(self.area)) - len(self.area)
        parameters = np.pad(self.parameters, [(0, 0), (0, extra)], "edge")
        parameters = parameters.reshape(len(parameters), -1, WIDTH).transpose(1, 0, 2)
        shares = np.pad(self.area / self.area.sum(), (0, extra)).reshape(-1, WIDTH)
        return np.ascontiguousarray(parameters), shares.astype(np.float32)


@kernel
def _sum_alike(
    parameters: NDArray,
    bits: NDArray,
    dropped: NDArray,
    area: NDArray,
    slots: NDArray,
    keys: NDArray,
    sums: NDArray,
) -> int:
    """Fill `sums` with each kind's area and area-weighted parameters. `slots` is a hash table."""
    kinds = 0
    for pixel in range(len(area)):
        if not (parameters[0, pixel] > 0 and area[pixel] > 0):
            continue
        key = 0
        for index in range(len(_KEYS)):
            key = (key << 17) + (bits[_KEYS[index], pixel] >> dropped[index])
        slot = ((key * 0x2545F4914F6CDD1D) >> 32) & (len(slots) - 1)
        while slots[slot] >= 0 and keys[slots[slot]] != key:
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] < 0:
            slots[slot], keys[kinds] = kinds, key
            for index in range(sums.shape[1]):
                sums[kinds, index] = 0
            kinds += 1
        kind, weight = np.uint32(slots[slot]), area[pixel]
        sums[kind, 0] += weight
        for index in range(_PARAMETERS):
            sums[kind, index + 1] += weight * parameters[index, pixel]
    return kinds
