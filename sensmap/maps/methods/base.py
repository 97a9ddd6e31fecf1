"""What every detection method provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from sensmap.errors import SensmapError
from sensmap.maps.curves import Curve
from sensmap.maps.field import Field
from sensmap.maps.limits import LimitMaps, PixelLimits
from sensmap.sky.pixel_areas import PixelArea

#: A header card: keyword, value and comment. One whose value is None is left out.
Card = tuple[str, Any, str]


class Method(ABC):
    """A rule that detects sources, with its threshold and whatever else it needs to know.

    Attributes
    ----------
    name
        The value of `--method`, and of the header's METHOD.
    option_names
        The options of `sensitivity_map` that go to `from_options`.
    curve_kinds
        The kinds of `Curve` that it gives beside MEAN.
    has_selection
        Whether its pixels have a `Selection`, which probabilities, surveys and RESPONSE need.
    uses_psf
        Whether the PSF enters its limits.
    combines
        Words for what it does with several images.
    """

    name: ClassVar[str]
    option_names: ClassVar[tuple[str, ...]]
    curve_kinds: ClassVar[tuple[str, ...]]
    has_selection: ClassVar[bool] = True
    uses_psf: ClassVar[bool] = True
    combines: ClassVar[str] = "added"

    @classmethod
    @abstractmethod
    def from_options(cls, **options: Any) -> Self:
        """Check those of `option_names` that were given, and read any files that they name."""

    @property
    @abstractmethod
    def numbers(self) -> dict[str, float]:
        """Its numerical options with defaults filled in, for the record of the call."""

    @abstractmethod
    def limit_maps(
        self,
        field: Field,
        curves: Sequence[Curve],
        pixel_area: PixelArea,
        *,
        reported: NDArray[np.bool_] | None = None,
        threads: int | None = None,
        progress: Callable[[int], object] | None = None,
    ) -> LimitMaps:
        """The limits at every pixel that some image covers and that is `reported`."""

    @abstractmethod
    def limits_at(
        self,
        field: Field,
        pixels: NDArray[np.integer],
        curves: Sequence[Curve],
        *,
        threads: int | None = None,
    ) -> PixelLimits:
        """The limits at whole (x, y) of shape (n, 2)."""

    def reach(self, field: Field) -> int:
        """How many pixels away the data can lie that a limit depends on."""
        return int(field.ecut) + 1

    @abstractmethod
    def cards(self) -> list[Card]:
        """Its settings, for a header."""

    def field_cards(self, field: Field, ecut_fraction: float | None) -> list[Card]:
        """What it takes from the field's own settings, for a header."""
        return []

    @staticmethod
    @abstractmethod
    def title(header: Mapping[str, Any]) -> str:
        """A few words for the threshold that its `cards` record."""

    @abstractmethod
    def threshold_words(self, field: Field) -> str:
        """The summary's line on the threshold."""

    def meaning(self, curve: Curve) -> str:
        """Words for what a curve's limit is."""
        return curve.meaning

    def check_curves(self, curves: Sequence[Curve]) -> None:
        for kind, option in (("P", "percentile"), ("C", "completeness")):
            if kind not in self.curve_kinds and any(curve.kind == kind for curve in curves):
                raise SensmapError(f"the {self.name} method takes no {option}")

    def check_has_selection(self, job: str) -> None:
        if not self.has_selection:
            raise SensmapError(f"the {self.name} method has no probabilities to {job}")


def option_numbers(values: Any, option: str) -> list[float]:
    if values is None:
        return []
    try:
        items: Any = [values] if np.isscalar(values) else values
        return [float(item) for item in items]
    except (TypeError, ValueError):
        raise SensmapError(f"{option} takes numbers; got {values!r}") from None


def option_number(value: Any, option: str) -> float:
    numbers = option_numbers(value, option)
    if len(numbers) != 1:
        raise SensmapError(f"{option} takes one number; got {value!r}")
    return numbers[0]


def origin(is_default: bool) -> str:
    """For a card's comment."""
    return "default" if is_default else "given"
