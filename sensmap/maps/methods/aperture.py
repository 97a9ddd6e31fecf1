"""Detection by the counts in a circle, as in apetool and many Chandra surveys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sensmap.errors import SensmapError
from sensmap.maps.curves import Curve
from sensmap.maps.field import Field
from sensmap.maps.limits import MAX_IMAGES, LimitMaps, PixelLimits
from sensmap.maps.methods.base import Card, Method, option_number, origin
from sensmap.sky.pixel_areas import PixelArea

DEFAULT_EEF = 0.75
DEFAULT_FALSE_PROBABILITY = 4e-6
EEF_RANGE = (0.1, 0.99)
FALSE_PROBABILITY_RANGE = (1e-30, 0.1)
# Where a field's apertures are measured to find the widest, and what is added for those between.
_REACH_STEP, _REACH_MARGIN = 16, 1.25


@dataclass(frozen=True, eq=False)
class Aperture(Method):
    """A source is detected if the background alone rarely gives its circle so many counts.

    The circle holds `eef` of the local PSF, and "rarely" is `false_probability`. The counts of
    several images, each in its own circle, are added.
    """

    eef: float = DEFAULT_EEF
    false_probability: float = DEFAULT_FALSE_PROBABILITY

    name = "aperture"
    option_names = ("eef", "false_probability")
    curve_kinds = ("C",)

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        chance = options.get("false_probability", DEFAULT_FALSE_PROBABILITY)
        return cls(
            check_eef(options.get("eef")),
            _within(chance, "false-probability", FALSE_PROBABILITY_RANGE),
        )

    @property
    def numbers(self) -> dict[str, float]:
        return {"eef": self.eef, "false_probability": self.false_probability}

    def limit_maps(
        self, field: Field, curves: Sequence[Curve], pixel_area: PixelArea, **how: Any
    ) -> LimitMaps:
        from sensmap.maps.apertures.limits import aperture_maps  # It brings scipy.special.

        return aperture_maps(field, curves, pixel_area, **self._settings(field), **how)

    def limits_at(
        self, field: Field, pixels: NDArray[np.integer], curves: Sequence[Curve], **how: Any
    ) -> PixelLimits:
        from sensmap.maps.apertures.limits import aperture_limits_at

        return aperture_limits_at(field, pixels, curves, **self._settings(field), **how)

    def _settings(self, field: Field) -> dict[str, Any]:
        if len(field.images) > MAX_IMAGES:
            raise SensmapError(f"at most {MAX_IMAGES} images can be added")
        return {"fraction": self.eef, "chance": self.false_probability}

    def reach(self, field: Field) -> int:
        from sensmap.maps.apertures.radii import local_radii

        every = slice(None, None, _REACH_STEP)
        sources = np.argwhere(field.covered((every, every)))[:, ::-1] * float(_REACH_STEP)
        sources = np.vstack([sources, np.flip(field.shape) / 2])
        widest = max(local_radii(image, sources, self.eef).max() for image in field.images)
        return max(int(widest * _REACH_MARGIN) + 2, super().reach(field))

    def cards(self) -> list[Card]:
        is_default = self.false_probability == DEFAULT_FALSE_PROBABILITY
        return [
            (
                "PFALSE",
                self.false_probability,
                f"chance of a false detection; {origin(is_default)}",
            ),
            (
                "EEF",
                self.eef,
                f"the aperture's share of the PSF; {origin(self.eef == DEFAULT_EEF)}",
            ),
        ]

    @staticmethod
    def title(header: Mapping[str, Any]) -> str:
        return f"P ≤ {header['PFALSE']:g} in {100 * header['EEF']:g}% of the PSF"

    def threshold_words(self, field: Field) -> str:
        return (
            f"counts that the background reaches with probability {self.false_probability:g}, in "
            f"the circle that holds {100 * self.eef:g}% of the PSF"
        )

    def meaning(self, curve: Curve) -> str:
        if curve.kind == "MEAN":
            return "the counts in the aperture reach the threshold on average"
        return curve.meaning


def check_eef(eef: Any) -> float:
    return _within(DEFAULT_EEF if eef is None else eef, "eef", EEF_RANGE)


def _within(value: Any, option: str, bounds: tuple[float, float]) -> float:
    number = option_number(value, option)
    if not bounds[0] <= number <= bounds[1]:
        raise SensmapError(f"{option} must be from {bounds[0]:g} to {bounds[1]:g}; got {number:g}")
    return number
