"""PSFs as users give them: a named profile, images, or a file in a mission's own format."""

import glob
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS
from numpy.typing import NDArray

from sensmap.errors import SensmapError
from sensmap.io.fitsfiles import find_extension, open_fits, split_extension
from sensmap.io.images import SkyImage, holds_image, read_image
from sensmap.missions.base import LoadedPsf
from sensmap.missions.facts import Facts
from sensmap.missions.registry import all_missions, camera_names, mission_of
from sensmap.psf.base import digest
from sensmap.psf.geometry import Geometry
from sensmap.psf.profiles import GaussianPsf, KingPsf
from sensmap.sky.frames import is_detector_frame, pixel_to_pixel, plane_matrix

if TYPE_CHECKING:
    from sensmap.psf.image import ImagePsf

MAX_PSF_PIXELS = 2**24
#: In pixels. The integral over the central pixel is off by 0.2% here, and by 14% at half of it.
MIN_FWHM = 1 / 32

_PROFILES: dict[str, tuple[Any, str]] = {
    "king": (KingPsf, "king:R0_ARCSEC,ALPHA"),
    "gaussian": (GaussianPsf, "gaussian:FWHM_ARCSEC"),
}
_FITS_NAME = re.compile(r"[^.].*\.(fits?|ftz|fts|ds|img)(\.gz|\.fz)?", re.IGNORECASE)


def built_in_psf(facts: Facts, energy_kev: float, name: str) -> LoadedPsf:
    """The camera's own model. `name` is the image's, for the message if there is none."""
    psf = mission_of(facts.camera).psf(facts, energy_kev)
    if psf is None:
        raise SensmapError(
            f"{name}: unknown instrument, with no built-in PSF; give --psf, "
            f"or --instrument ({camera_names()})"
        )
    return psf


def load_psf(
    spec: Any, *, energy_kev: float, wcs: WCS | None = None, geometry: Geometry | None = None
) -> LoadedPsf:
    """A PSF from what `--psf` takes.

    Parameters
    ----------
    spec
        ``king:R0_ARCSEC,ALPHA`` or ``gaussian:FWHM_ARCSEC``; an image in any form that
        `read_image` takes; a set of images, as the HDUs of one file, a folder or a pattern of
        names; a mission's own PSF file; a table of radii; or a `Psf`.
    energy_kev
        Where a file of several energies is read.
    wcs, geometry
        The grid of the map, on which a set's images are placed. Only sets and PSF maps need them.
    """
    if hasattr(spec, "pixel_fractions"):
        return LoadedPsf(spec, "given")
    if hasattr(spec, "colnames"):
        return _from_table(spec, geometry)
    if isinstance(spec, fits.HDUList) and (
        own := _in_own_format(spec, "in memory", energy_kev, wcs, geometry)
    ):
        return own
    if not isinstance(spec, str | os.PathLike):
        return _from_images(_images_in_memory(spec), "in memory", wcs, geometry)

    text = os.fspath(spec)
    path, extension = split_extension(text)
    if not os.path.exists(path) and text.partition(":")[0].strip().lower() in _PROFILES:  # noqa: PTH110
        profile = parse_profile(text)
        if geometry is not None:
            _check_width(profile, geometry.pixel_arcsec)
        return LoadedPsf(profile, "given")
    files = _psf_files(text, path)
    is_one_file, paths = len(files) == 1, tuple(file.resolve() for file in files)
    if is_one_file and not _FITS_NAME.fullmatch(files[0].name) and _is_text(files[0]):
        return replace(_from_table(files[0], geometry), paths=paths)
    images = []
    for file in files:
        with open_fits(file) as hdus:
            if own := _in_own_format(hdus, str(file), energy_kev, wcs, geometry):
                if not is_one_file:
                    raise SensmapError(
                        f"{file}: is a whole PSF, not one image of a set; "
                        "name one file for each background"
                    )
                return replace(own, paths=paths)
            if is_one_file and len(hdus) > 1 and not any(map(holds_image, hdus)):
                return replace(_from_table(file, geometry), paths=paths)
            chosen = hdus if extension is None else [hdus[find_extension(hdus, extension, text)]]
            images += _images_of(chosen, str(file))
    return replace(_from_images(images, text, wcs, geometry), paths=paths)


def _in_own_format(
    hdus: fits.HDUList, name: str, energy_kev: float, wcs: WCS | None, geometry: Geometry | None
) -> LoadedPsf | None:
    found = (mission.read_psf(hdus, name, energy_kev, wcs, geometry) for mission in all_missions())
    return next(filter(None, found), None)


def _from_table(source: Any, geometry: Geometry | None) -> LoadedPsf:
    # astropy.table takes longer to import than a map takes to make.
    from sensmap.observation.psf_tables import psf_from_table

    return psf_from_table(source, geometry)


def _is_text(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(6)
    except OSError:
        return False  # The FITS reader says why.
    return not start.startswith((b"SIMPLE", b"\x1f", b"BZh", b"PK"))


def parse_profile(text: str) -> KingPsf | GaussianPsf:
    """A PSF from ``king:R0_ARCSEC,ALPHA`` or ``gaussian:FWHM_ARCSEC``."""
    name, _, numbers = text.partition(":")
    profile, form = _PROFILES[name.strip().lower()]
    try:
        values = [float(number) for number in numbers.split(",")]
    except ValueError:
        values = []
    if len(values) != form.count(",") + 1:
        raise SensmapError(f"psf {text!r} should have the form {form}")
    return profile(*values)


def _check_width(psf: KingPsf | GaussianPsf, pixel_arcsec: float) -> None:
    if isinstance(psf, KingPsf):
        # A slope below 1 holds most of its flux in the wings, but its core is no easier.
        fwhm = 2 * psf.core_arcsec * (2 ** (1 / max(psf.alpha, 1)) - 1) ** 0.5
    else:
        fwhm = psf.fwhm_arcsec
    if fwhm < MIN_FWHM * pixel_arcsec:
        raise SensmapError(
            f"psf {psf.label}: too narrow for pixels of {pixel_arcsec:.3g} arcsec; widths are in "
            f"arcsec, and the FWHM must be at least {MIN_FWHM * pixel_arcsec:.3g}"
        )


def _psf_files(text: str, path: Path) -> list[Path]:
    if not text.strip():
        files = []
    elif os.path.isdir(path):  # noqa: PTH112
        files = [file for file in path.iterdir() if _FITS_NAME.fullmatch(file.name)]
    elif os.path.exists(path):  # noqa: PTH110
        files = [path]
    else:
        files = [Path(name) for name in glob.glob(str(path))]  # noqa: PTH207
    if not files:
        forms = " or ".join(form for _, form in _PROFILES.values())
        raise SensmapError(f"psf {text!r}: no such FITS file, and not {forms}")
    return sorted(files)


def _images_in_memory(spec: Any) -> list[SkyImage]:
    if isinstance(spec, tuple | list) and not isinstance(spec, fits.HDUList):
        return [read_image(spec, role="PSF image")]
    if not isinstance(spec, fits.HDUList) and not hasattr(spec, "is_image"):
        raise SensmapError(f"psf must be text, a path or an image, not {type(spec).__name__}")
    return _images_of(spec if isinstance(spec, fits.HDUList) else [spec], "in memory")


def _images_of(hdus: Any, name: str) -> list[SkyImage]:
    images = []
    for hdu in filter(holds_image, hdus):
        if np.prod(hdu.shape) > MAX_PSF_PIXELS:
            raise SensmapError(f"{name}: a PSF image may have 2^24 pixels at most")
        images.append(read_image(_with_pixel_size(hdu), role=f"PSF image {name}"))
    if not images:
        raise SensmapError(f"{name}: holds neither a PSF image nor a table of PSFs")
    return images


def _with_pixel_size(hdu: Any) -> Any:
    """Let a PSF image state a pixel size and no position, as PIXSCALE or as CDELT in degrees."""
    header = hdu.header
    if header.get("CTYPE1") or header.get("CUNIT1"):
        return hdu
    if "PIXSCALE" in header:
        sizes = [-header["PIXSCALE"] / 3600, header["PIXSCALE"] / 3600]
    elif 0 < abs(header.get("CDELT1", 0)) < 0.01:  # In arcsec, that would be finer than any PSF.
        sizes = [header["CDELT1"], header.get("CDELT2", abs(header["CDELT1"]))]
    else:
        return hdu
    wcs = WCS(naxis=2)
    wcs.wcs.cunit, wcs.wcs.cdelt = ["deg", "deg"], sizes
    return hdu.data, wcs


def _from_images(
    images: list[SkyImage], name: str, wcs: WCS | None, geometry: Geometry | None
) -> LoadedPsf:
    # scipy.interpolate takes longer to import than a map takes to make.
    from sensmap.psf.image import ImagePsf, PsfSet

    matrices = [_image_matrix(image.wcs) for image in images]
    psfs = [
        ImagePsf(image.name, image.data, matrix, in_detector_frame=is_detector_frame(image.wcs))
        for image, matrix in zip(images, matrices, strict=True)
    ]
    notes = tuple(
        f"the PSF image sums to {psf.total:.3f} and was scaled to 1, as if it held all the flux"
        for psf in psfs[:1]
        if 0.5 < psf.total < 0.99
    )
    contents = [*(image.data for image in images), *matrices]
    if len(psfs) == 1:
        psfs[0].label = f"image:{digest(*contents)}"
        return LoadedPsf(psfs[0], name, notes=notes)
    if wcs is None or geometry is None:
        raise SensmapError(f"{name}: a set of PSF images needs a map on which to be placed")
    pixels = np.array([_position(*pair, wcs) for pair in zip(images, psfs, strict=True)])
    psf_set = PsfSet(name, psfs, geometry.detector_offsets(pixels))
    places = [np.append(image.wcs.wcs.crval, image.wcs.wcs.crpix) for image in images]
    psf_set.label = f"set{len(psfs)}:{digest(*contents, *places)}"
    return LoadedPsf(psf_set, name, notes=notes)


def _image_matrix(wcs: WCS) -> NDArray[np.float64]:
    matrix = plane_matrix(wcs)
    return matrix[::-1] if wcs.wcs.lng == 1 else matrix


def _position(image: SkyImage, psf: "ImagePsf", wcs: WCS) -> tuple[NDArray, NDArray]:
    on_sky = image.wcs.has_celestial and wcs.has_celestial
    if on_sky or (is_detector_frame(image.wcs) and is_detector_frame(wcs)):
        position = pixel_to_pixel(image.wcs, wcs, *psf.centre)
        if np.isfinite(position).all():
            return position
    raise SensmapError(
        f"{image.name}: each image of a set needs a WCS that places it on the map; "
        "to use one image alone, name it as FILE[HDU]"
    )
