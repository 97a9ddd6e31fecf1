"""An extended source, and the cut that classes it as one."""

from dataclasses import dataclass, replace

from sensmap.calibration.choice import (
    FROM_FORMULA,
    FROM_GRID,
    MEASURED_EXTENTS,
    UNCORRECTED,
    Calibration,
)
from sensmap.errors import SensmapError
from sensmap.maps.field import Field
from sensmap.psf.extended import ExtendedPsf, beta_fraction
from sensmap.theory.detml import delta_c_from_detml

#: The fit radius must hold this share of the β model.
LEAST_SHARE = 0.02
#: In pixels. The fit's core radius starts at 1.5, and hardly gains on a point for a smaller source.
LEAST_CORE_FOR_CUT = 1.2
_SMALLEST_ARCSEC, _MAX_EXT_ML = 1e-3, 1e4
# What the emulator was checked on. Lengths are in pixels.
_CORES, _FIT_RADII, _EXT_MLS = (1.3, 20), (8, 25), (2, 15)


@dataclass(frozen=True)
class Extent:
    """A source of surface brightness (1 + r²/core²)^−1.5, whose fit has a free core radius.

    With `ext_ml`, it counts as detected only if its extent reaches that likelihood too.
    """

    core_arcsec: float
    ext_ml: float | None = None

    def __post_init__(self) -> None:
        if not _SMALLEST_ARCSEC <= self.core_arcsec < float("inf"):
            raise SensmapError(
                f"extent is a positive core radius in arcsec, from {_SMALLEST_ARCSEC:g}; "
                f"got {self.core_arcsec:g}"
            )
        if self.ext_ml is not None and not 0 < self.ext_ml <= _MAX_EXT_ML:
            raise SensmapError(
                f"ext-ml must be above 0 and at most {_MAX_EXT_ML:g}; got {self.ext_ml:g}"
            )

    @property
    def least_gain(self) -> float:
        """What the fit must gain in ΔC over a point's, which has one parameter fewer; or 0."""
        return float(delta_c_from_detml(self.ext_ml or 0, 1))

    def cards(self) -> list[tuple[str, float, str]]:
        """For a header."""
        cut = [("EXT_ML", self.ext_ml, "threshold of the extent")] if self.ext_ml else []
        return [("EXTENT", self.core_arcsec, "[arcsec] core radius of the source"), *cut]

    def core_pixels(self, field: Field) -> float:
        return self.core_arcsec / field.images[0].geometry.pixel_arcsec

    def check(self, field: Field) -> None:
        core = self.core_pixels(field)
        if (share := beta_fraction(field.ecut, core)) < LEAST_SHARE:
            raise SensmapError(
                f"extent {self.core_arcsec:g} arcsec: the fit radius of {field.ecut:.3g} pixels "
                f"holds only {100 * share:.2g}% of that source; give a smaller one or a larger ecut"
            )
        if self.ext_ml is not None and core < LEAST_CORE_FOR_CUT:
            raise SensmapError(
                f"extent {self.core_arcsec:g} arcsec is {core:.2g} pixels, too small for ext-ml: "
                "the fit's core radius starts at 1.5 pixels"
            )

    def calibration_for(self, calibration: Calibration, field: Field | None = None) -> Calibration:
        """What `calibration` means for this source. Unmeasured settings flag the whole `field`."""
        if calibration.mean_rule in (FROM_FORMULA, FROM_GRID):
            raise SensmapError(
                f"calibration {calibration.name} is for point sources; with extent, it is the "
                "default or none"
            )
        if calibration.mean_rule == UNCORRECTED:
            if self.ext_ml is not None:
                raise SensmapError("ext-ml needs the default calibration, which alone models it")
            return calibration
        settings = [(self.core_pixels(field), _CORES), (field.ecut, _FIT_RADII)] if field else []
        settings += [(self.ext_ml, _EXT_MLS)] if self.ext_ml and field else []
        if all(0.999 * low <= value <= 1.001 * high for value, (low, high) in settings):
            return MEASURED_EXTENTS
        return replace(MEASURED_EXTENTS, max_images=0)

    def blurred(self, field: Field) -> Field:
        """The field with this source's shape in place of each PSF."""
        images = (replace(im, psf=ExtendedPsf(im.psf, self.core_arcsec)) for im in field.images)
        return replace(field, images=tuple(images))
