"""Detection by the counts in a 3 × 3 cell, for comparison with esensmap's maps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sensmap.errors import SensmapError
from sensmap.maps.curves import MEAN, Curve
from sensmap.maps.field import Field
from sensmap.maps.limits import LimitMaps, PixelLimits
from sensmap.maps.methods.base import Card, Method, option_number, origin
from sensmap.maps.methods.psf_fit import DEFAULT_DETML
from sensmap.maps.selection import Selection
from sensmap.sky.pixel_areas import PixelArea

#: Below it the limit can be negative; above it exp(−likelihood) comes close to underflow.
LIKELIHOOD_RANGE = (1.0, 600.0)


@dataclass(frozen=True, eq=False)
class Box(Method):
    """A source is detected if its cell's Poisson `likelihood` is reached."""

    likelihood: float = DEFAULT_DETML

    name = "box"
    option_names = ("detml",)
    curve_kinds = ()
    has_selection = False
    uses_psf = False

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        likelihood = option_number(options.get("detml", DEFAULT_DETML), "detml")
        low, high = LIKELIHOOD_RANGE
        if not low <= likelihood <= high:
            raise SensmapError(
                f"the box method needs a threshold from {low:g} to {high:g}; got {likelihood:g}"
            )
        return cls(likelihood)

    @property
    def numbers(self) -> dict[str, float]:
        return {"detml": self.likelihood}

    def limit_maps(
        self, field: Field, curves: Sequence[Curve], pixel_area: PixelArea, **how: Any
    ) -> LimitMaps:
        from sensmap.maps.box import box_limits  # It brings scipy.

        cells = box_limits(field, self.likelihood, how.get("reported"))
        rate = {MEAN.name: cells.rate} if field.has_exposure else {}
        return LimitMaps({MEAN.name: cells.counts}, rate, None, cells.n_images, None, {}, None)

    def limits_at(
        self, field: Field, pixels: NDArray[np.integer], curves: Sequence[Curve], **how: Any
    ) -> PixelLimits:
        from sensmap.maps.box import box_limits

        cells = box_limits(field, self.likelihood)
        x, y = np.reshape(pixels, (-1, 2)).T
        inside = (x >= 0) & (y >= 0) & (x < field.shape[1]) & (y < field.shape[0])
        at = y * inside, x * inside
        counts, rate = (np.where(inside, image[at], np.nan) for image in (cells.counts, cells.rate))
        unknown = np.full_like(rate, np.nan)
        return PixelLimits(
            rate={MEAN.name: rate},
            counts_per_rate=(counts / rate).astype(np.float32),
            r_eml=unknown,
            on_chip=unknown,
            n_images=cells.n_images[at] * inside,
            flags=np.zeros(len(rate), np.uint8),
            selection=Selection(rate, *[unknown] * (len(Selection._fields) - 1)),
        )

    def reach(self, field: Field) -> int:
        return 1

    def cards(self) -> list[Card]:
        is_default = self.likelihood == DEFAULT_DETML
        return [("DETML", self.likelihood, f"threshold; {origin(is_default)}")]

    @staticmethod
    def title(header: Mapping[str, Any]) -> str:
        return f"3×3 cell likelihood ≥ {header['DETML']:g}"

    def threshold_words(self, field: Field) -> str:
        return f"Poisson likelihood {self.likelihood:g} in a 3x3 cell"

    def meaning(self, curve: Curve) -> str:
        return "the counts in a 3x3 cell reach the threshold"
