"""What a fit was made from: its inputs and settings, and where each setting came from."""

from dataclasses import dataclass
from pathlib import Path

from astropy.io import fits
from astropy.wcs import WCS

from sensmap.maps.field import Field
from sensmap.missions.bands import Band
from sensmap.missions.ecf import Spectrum


@dataclass(frozen=True)
class InputFile:
    """One input image. `path` is absolute; it and `extension` are None for an image in memory."""

    name: str
    path: Path | None
    extension: int | None

    @property
    def spec(self) -> str | None:
        """Text with which `read_image` finds the image again, from any folder."""
        if self.path is None:
            return None
        return f"{self.path}[{self.extension}]" if self.extension else str(self.path)


@dataclass(frozen=True)
class ImageInputs:
    """The files and settings of one image of a fit. None stands for absent or unknown.

    Attributes
    ----------
    camera
        A built-in camera's name, such as ``pn``, or any other's TELESCOP and INSTRUME.
    band
        Its ``str`` is the form that `band` takes, such as ``3`` or ``0.5:2``.
    ecf
        In 1e11 ct cm² erg⁻¹, including the band's share of the flux.
    psf
        The PSF's label.
    psf_paths
        The absolute paths of the files that the PSF was read from.
    axis
        RA and Dec of the optical axis in degrees; None in a detector frame.
    sky_background
        Counts s⁻¹ arcmin⁻² that were added to the background.
    origins
        A few words on where each of ``camera``, ``band``, ``filter``, ``ecf``, ``psf`` and
        ``axis`` came from. All six keys are present.
    """

    background: InputFile
    exposure: InputFile | None
    mask: InputFile | None
    camera: str | None
    band: Band | None
    filter: str | None
    obs_id: str | None
    ecf: float | None
    psf: str
    psf_paths: tuple[Path, ...]
    axis: tuple[float, float] | None
    sky_background: float | None
    origins: dict[str, str]


@dataclass(frozen=True, eq=False)
class Observation:
    """The images of one fit, on the first background's grid.

    Attributes
    ----------
    field
        The arrays, with the fit radius in pixels.
    header
        A copy of the first background's, with the observation keywords that other inputs add.
        For an array with a bare WCS it has no WCS keywords: take those from `wcs`.
    total_ecf
        ΣECF over the distinct pairs of camera and band, in 1e11 ct cm² erg⁻¹. None where no flux
        can be given.
    exposure_unit
        ``s``, or ``cm2 s``, which makes a rate a photon flux.
    notes
        Assumptions that were made, a line each, for the summary and the header.
    ecut_fraction
        The encircled-energy fraction that set ``field.ecut``, if one did.
    spectrum
        The one that the user gave. None stands for that of the mission's catalogue.
    exposure_scale
        The factor by which `exposure_time` multiplied the backgrounds and the exposures.
    """

    field: Field
    wcs: WCS
    header: fits.Header
    total_ecf: float | None
    exposure_unit: str
    inputs: tuple[ImageInputs, ...]
    notes: tuple[str, ...]
    ecut_fraction: float | None = None
    spectrum: Spectrum | None = None
    exposure_scale: float = 1.0

    @property
    def paths(self) -> tuple[Path, ...]:
        """Every file that was read, which no output may overwrite."""
        found: list[Path] = []
        for image in self.inputs:
            files = (image.background, image.exposure, image.mask)
            found += [file.path for file in files if file and file.path] + list(image.psf_paths)
        return tuple(dict.fromkeys(found))
