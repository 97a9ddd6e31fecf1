"""Detection by one band's own likelihood, at the position that a fit of several bands found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sensmap.errors import SensmapError
from sensmap.maps.curves import Curve
from sensmap.maps.field import Field
from sensmap.maps.fixed_position import FIXED_POSITION
from sensmap.maps.limits import LimitMaps, PixelLimits
from sensmap.maps.methods.base import Card, Method
from sensmap.maps.methods.psf_fit import PsfFit
from sensmap.sky.pixel_areas import PixelArea
from sensmap.theory.detml import degrees_of_freedom, delta_c_from_detml, detml_from_delta_c


@dataclass(frozen=True, eq=False)
class BandFit(Method):
    """A source is detected if −ln Q(`dof`/2, ΔC/2) reaches `detml` in the one image."""

    detml: float
    dof: int = 2

    name = "band-fit"
    option_names = ("detml",)
    curve_kinds = ("P", "C")

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        return cls(PsfFit.from_options(**options).detml)

    def with_dof(self, dof: int | None) -> Self:
        """For the lists of a mission, if its ν is known."""
        return replace(self, dof=dof or self.dof)

    @property
    def numbers(self) -> dict[str, float]:
        return {"detml": self.detml}

    def limit_maps(
        self, field: Field, curves: Sequence[Curve], pixel_area: PixelArea, **how: Any
    ) -> LimitMaps:
        return self._same_cut(field).limit_maps(field, curves, pixel_area, **how)

    def limits_at(
        self, field: Field, pixels: NDArray[np.integer], curves: Sequence[Curve], **how: Any
    ) -> PixelLimits:
        return self._same_cut(field).limits_at(field, pixels, curves, **how)

    def _same_cut(self, field: Field) -> PsfFit:
        """The PSF fit whose threshold is the same ΔC."""
        if len(field.images) > 1:
            raise SensmapError(
                f"the {self.name} method maps one image's own likelihood, but there are "
                f"{len(field.images)}; give one, or choose it with --select"
            )
        delta_c = delta_c_from_detml(self.detml, self.dof)
        return PsfFit(float(detml_from_delta_c(delta_c, degrees_of_freedom(1))), FIXED_POSITION)

    def cards(self) -> list[Card]:
        _, *calibration = PsfFit(self.detml, FIXED_POSITION).cards()
        return [("DETML", self.detml, "threshold on the band's own likelihood"), *calibration]

    def field_cards(self, field: Field, ecut_fraction: float | None) -> list[Card]:
        dof = ("NU", self.dof, "degrees of freedom of that likelihood")
        return [dof, *PsfFit().field_cards(field, ecut_fraction)]

    @staticmethod
    def title(header: Mapping[str, Any]) -> str:
        return f"band likelihood ≥ {header['DETML']:g}"

    def threshold_words(self, field: Field) -> str:
        return (
            f"the band's own likelihood {self.detml:g} (nu = {self.dof}, position fixed), "
            f"fitted within {field.ecut:.3g} pixels"
        )
