"""What `sensitivity_map` returns, and the file that it becomes."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS
from numpy.typing import NDArray

from sensmap.api.summary import summarise
from sensmap.coverage.coverage import (
    Coverage,
    FittedImage,
    band_union,
    stated_error,
    threshold_cards,
    uncalibrated_share,
)
from sensmap.coverage.crowded import CrowdedSky
from sensmap.coverage.extent_grid import ExtentGrid
from sensmap.coverage.footprint import Footprint, SkyPiece
from sensmap.coverage.hdus import Columns, amplitude_unit
from sensmap.coverage.noise import noise_trials
from sensmap.coverage.response import ResponseMatrix
from sensmap.coverage.tables import response_matrix
from sensmap.crowding.effects import ISOLATED, Crowding
from sensmap.errors import SensmapError
from sensmap.io.atomic import PathLike, check_output
from sensmap.io.hdus import frame_header, image_hdu, observation_cards
from sensmap.io.outputs import stamped_primary, write_hdulist
from sensmap.maps.curves import MEAN, Curve
from sensmap.maps.flags import Flag
from sensmap.maps.pixel_kinds import PixelKinds
from sensmap.missions.ecf import ECF_UNIT
from sensmap.observation.map_options import Setup
from sensmap.observation.provenance import provenance_cards
from sensmap.plotting.style import draw_and_save

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Maps = dict[str, NDArray[np.float32]]

#: What esensmap writes where there is no limit.
SAS_OUTSIDE = -1.0


@dataclass(frozen=True, eq=False, repr=False)
class SensitivityMap:
    """Limit maps and sky coverage. Maps are float32 images by curve name, NaN outside.

    Attributes
    ----------
    setup
        The observation and the settings.
    counts
        Source counts, over the whole PSF.
    rate
        Counts s⁻¹, or photons cm⁻² s⁻¹ for an exposure in cm² s. Empty without an exposure map.
    n_images
        How many images cover each pixel.
    area_deg2
        The sky that has a limit.
    columns
        The plain arrays behind the COUNTS and RATE tables of `coverage`.
    r_eml, flags
        The residual that was applied, and the bits of `Flag`. None for the box method.
    sums
        For COUNTS and RATE, the area summed by kind of pixel, which surveys add up.
    extra_images
        A method's own images by name, such as THRESHOLD, each with its unit and its meaning.
    crowding
        The sky that the `C` curves, `AREA_TRUE` and the response hold for, by rate; None if empty.
    extent_grid
        With several extents, the selection function of all. The maps are those of the first.
    """

    setup: Setup
    counts: Maps
    rate: Maps
    n_images: NDArray[np.uint8]
    area_deg2: float
    columns: dict[str, Columns]
    r_eml: NDArray[np.float32] | None = None
    flags: NDArray[np.uint8] | None = None
    sums: dict[str, PixelKinds] = field(default_factory=dict)
    extra_images: dict[str, tuple[NDArray, str | None, str]] = field(default_factory=dict)
    crowding: Crowding | None = None
    extent_grid: ExtentGrid | None = None

    def __repr__(self) -> str:
        return f"<SensitivityMap: {', '.join(self.counts)} over {self.area_deg2:.4g} deg2>"

    @property
    def wcs(self) -> WCS:
        return self.setup.observation.wcs

    @property
    def rate_per_flux(self) -> float | None:
        """ΣECF in ct cm² erg⁻¹, or None where there is no flux."""
        ecf = self.setup.observation.total_ecf
        return ecf * ECF_UNIT if ecf and self.rate else None

    @property
    def units(self) -> dict[str, str]:
        """The FITS unit of each of COUNTS, RATE and FLUX that the inputs allow."""
        quantities = [*self.columns, *(["FLUX"] if self.rate_per_flux else [])]
        exposure_unit = self.setup.observation.exposure_unit
        return {name: amplitude_unit(name, exposure_unit) for name in quantities}

    @cached_property
    def flux(self) -> Maps:
        """Limits in erg cm⁻² s⁻¹. Empty without an exposure map and an ECF."""
        if self.rate_per_flux is None:
            return {}
        return {name: flux_image(rate, self.rate_per_flux) for name, rate in self.rate.items()}

    @property
    def coverage(self) -> Coverage:
        """The tables of area against each of `units`, with the footprint and the settings."""
        images = tuple(
            FittedImage(image.camera, (image.band.low, image.band.high) if image.band else None)
            for image in self.setup.observation.inputs
        )
        return Coverage(
            "the map",
            {quantity: self._columns(quantity) for quantity in self.units},
            self.units,
            footprint=Footprint(self._pieces("COUNTS_MEAN")) if self.wcs.has_celestial else None,
            limit_images=self._pieces,
            find_response=lambda: self.response,
            detml=self.setup.method.numbers.get("detml"),
            method=self.setup.method.name,
            threshold=threshold_cards({key: value for key, value, _ in self.setup.method.cards()}),
            images=images,
            band=band_union(image.band for image in images),
            uncalibrated=self.uncalibrated,
            trials=self.trials,
            sky=self._sky,
            extent_grid=self.extent_grid,
        )

    @cached_property
    def uncalibrated(self) -> float:
        """The share of the pixels that are flagged as outside the calibrated range."""
        return uncalibrated_share(self.flags, self.counts[MEAN.name])

    @cached_property
    def trials(self) -> float | None:
        """Per deg², what turns the floor of `AREA_TRUE` into the detections on blank sky."""
        return noise_trials(self.setup.observation.field, self.setup.method) if self.sums else None

    @cached_property
    def response(self) -> ResponseMatrix | None:
        """Area by true and fitted amplitude, in the last of `units`. None for the box method."""
        if self._sky is None:
            return self._isolated_response if self.sums else None
        return self._sky.response(self._columns(list(self.units)[-1]))

    @cached_property
    def _isolated_response(self) -> ResponseMatrix:
        sums = self.sums["RATE" if self.rate else "COUNTS"]
        return response_matrix(sums.scaled(1 / self.rate_per_flux) if self.rate_per_flux else sums)

    @cached_property
    def _sky(self) -> CrowdedSky | None:
        if self.crowding is None:
            return None
        crowding = self.crowding.scaled(1 / (self.rate_per_flux or 1))
        return CrowdedSky(crowding, lambda: self._isolated_response)

    def meaning(self, curve: str) -> str:
        """Words for what a curve's limit is."""
        own = Curve.from_name(curve)
        sky = f" {self.crowding.words if self.crowding else ISOLATED}" * (own.kind == "C")
        return self.setup.method.meaning(own) + sky

    def summary(self, *, notes: bool = True) -> str:
        """What `make-sensmap` prints: area, limits, calibration, flags and assumptions."""
        return summarise(self, notes=notes)

    def to_hdulist(self, *, primary: str | None = None) -> fits.HDUList:
        """The output file in memory. Its images are this result's arrays, not copies.

        With `primary` ``"rate"`` or ``"flux"``, the primary HDU also holds that MEAN limit, with
        −1 outside, as esensmap's does.
        """
        return self._hdulist(primary, None)

    def write(self, path: PathLike, *, overwrite: bool = False, primary: str | None = None) -> None:
        """Write `to_hdulist` atomically. An input is never overwritten."""
        check_output(path, overwrite=overwrite, inputs=self.setup.files)
        write_hdulist(self._hdulist(primary, path), path)

    def plot(self, path: PathLike | None = None, *, overwrite: bool = False) -> "Figure":
        """Draw the maps on sky axes beside the area curves, and save them if `path` is given."""
        from sensmap.plotting.maps import draw_maps

        draw = partial(draw_maps, self.to_hdulist())
        return draw_and_save(draw, path, overwrite=overwrite, inputs=self.setup.files)

    def _pieces(self, extension: str) -> list[SkyPiece]:
        quantity, _, curve = extension.partition("_")
        limits = getattr(self, quantity.lower()).get(curve)
        header = self.setup.observation.header
        return [] if limits is None else [SkyPiece(lambda: (limits, self.wcs), header=header)]

    def _columns(self, quantity: str) -> Columns:
        if quantity == "FLUX" and self.rate_per_flux:
            return flux_columns(self.columns["RATE"], self.rate_per_flux)
        return self.columns[quantity]

    def _hdulist(self, primary: str | None, destination: PathLike | None) -> fits.HDUList:
        frame = frame_header(self.wcs, self.setup.observation.header)
        hdus = [self._primary_hdu(primary, frame, destination), *self._image_hdus(frame)]
        return fits.HDUList([*hdus, *self.coverage.table_hdus()])

    def _primary_hdu(
        self, primary: str | None, frame: fits.Header, destination: PathLike | None
    ) -> fits.PrimaryHDU:
        hdu = stamped_primary("MAP")
        if primary is not None:
            quantity = check_primary(self.setup, primary)
            limit = (self.flux if quantity == "FLUX" else self.rate)[MEAN.name]
            hdu.data = np.fmax(limit, np.float32(SAS_OUTSIDE))  # fmax passes over NaN.
            hdu.header["BUNIT"] = self.units[quantity]
            hdu.header.extend(frame.copy())
        hdu.header.extend(observation_cards(self.setup.observation.header))
        hdu.header["AREA"] = self.area_deg2, "[deg2] sky that has a limit"
        if self.trials is not None:
            hdu.header["TRIALS"] = self.trials, "[deg-2] places where noise can pass"
        hdu.header.extend(provenance_cards(self.setup, destination), strip=False, end=True)
        if "CALERROR" in hdu.header:
            hdu.header["CALERROR"] = stated_error(hdu.header["CALERROR"], self.uncalibrated), ""
            hdu.header.insert("CALERROR", ("UNCALIB", self.uncalibrated, "share of the area"))
        return hdu

    def _image_hdus(self, frame: fits.Header) -> list[fits.ImageHDU]:
        maps = {"COUNTS": self.counts, "RATE": self.rate, "FLUX": self.flux}
        images: list[tuple[NDArray | None, str, str | None, str]] = [
            (limit, f"{quantity}_{curve}", unit, self.meaning(curve))
            for quantity, unit in self.units.items()
            for curve, limit in maps[quantity].items()
        ]
        is_joint = len(self.setup.observation.inputs) > 1
        images += [
            (self.r_eml, "R_EML", None, "the residual added to the mean of Delta C"),
            (self.n_images if is_joint else None, "N_IMAGES", None, "images that cover the pixel"),
            (self.flags, "FLAGS", None, ", ".join(f"{bit.value} {bit.name}" for bit in Flag)),
        ]
        images += [
            (data, name, unit, text) for name, (data, unit, text) in self.extra_images.items()
        ]
        frame = frame.copy()
        frame["SMKIND"] = "MAP"
        return [
            image_hdu(data, name, frame, unit, meaning)
            for data, name, unit, meaning in images
            if data is not None
        ]


def check_primary(setup: Setup, primary: str) -> str:
    """The quantity that `primary` names, if these inputs give it."""
    if primary not in ("rate", "flux"):
        raise SensmapError(f"the primary image holds the rate or the flux; got {primary!r}")
    if not setup.observation.field.has_exposure:
        raise SensmapError(f"a {primary} map needs an exposure map")
    if primary == "flux" and not setup.observation.total_ecf:
        raise SensmapError("a flux map needs ecf, since the headers do not settle a catalogue ECF")
    return primary.upper()


def flux_image(rate: NDArray[np.float32], rate_per_flux: float) -> NDArray[np.float32]:
    return rate / np.float32(rate_per_flux)


def flux_columns(rate_columns: Columns, rate_per_flux: float) -> Columns:
    """The coverage table of the maps that `flux_image` gives, from that of the rate maps.

    Each S goes through the pixels' own rounding. Otherwise the pixels whose limit equals a row's
    S, which in a flat field are most of them, could land just above it.
    """
    flux = flux_image(rate_columns["S"].astype(np.float32), rate_per_flux).astype(np.float64)
    last_of_equals = np.diff(flux, append=np.inf) > 0
    return {name: values[last_of_equals] for name, values in (rate_columns | {"S": flux}).items()}
