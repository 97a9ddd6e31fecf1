"""Synthetic EPIC pointings, and the example files made of them."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy.io import fits

from sensmap.errors import SensmapError
from sensmap.instrument.bands import Band, parse_band
from sensmap.instrument.cameras import EPIC, parse_camera, spacecraft_frame
from sensmap.io.atomic import PathLike, atomic_write, check_output
from sensmap.io.results import stamp, write_fits
from sensmap.maps.field import MAX_PIXELS
from sensmap.simulation.synthetic import synthetic_maps

#: The tutorial's survey. For each OBS_ID: RA, Dec and roll in degrees, and seconds of exposure.
TUTORIAL_POINTINGS = {
    "9000000101": (150.00, 2.00, 112.0, 30_000.0),
    "9000000201": (150.33, 2.02, 110.0, 60_000.0),
    "9000000301": (150.02, 2.33, 293.0, 20_000.0),
    "9000000401": (150.35, 2.34, 291.0, 45_000.0),
}
_PIPELINE_CODES = {"pn": "PN", "MOS1": "M1", "MOS2": "M2"}


@dataclass(frozen=True, eq=False)
class SyntheticPointing:
    """One camera in one band. `sensitivity_map` takes the three HDUs as they are."""

    camera: str
    band: Band
    background: fits.PrimaryHDU
    exposure: fits.PrimaryHDU
    mask: fits.PrimaryHDU

    def pipeline_files(self) -> dict[str, fits.HDUList]:
        """Background, exposure and mask, named and laid out as the XMM-Newton pipeline does."""
        if self.band.number is None:
            raise SensmapError(f"band {self.band} has no number in the pipeline's file names")
        prefix = f"P{self.background.header['OBS_ID']}{_PIPELINE_CODES[self.camera]}X000"
        empty = fits.PrimaryHDU(header=fits.Header(stamp("EXAMPLE")))
        products = {
            "BKGMAP": [self.background],
            "MEXPMP": [self.exposure],
            "DETMSK": [empty, fits.ImageHDU(self.mask.data, self.mask.header, "MASK")],
        }
        return {
            f"{prefix}{kind}{self.band.number}000.FTZ": fits.HDUList(hdus)
            for kind, hdus in products.items()
        }


Survey = dict[str, list[SyntheticPointing]]


def synthetic_pointing(
    *,
    camera: str = "pn",
    band: int | str = 4,
    ra: float = 150.0,
    dec: float = 2.0,
    roll: float = 112.0,
    exposure: float = 30_000.0,
    size: int = 648,
    pixel_arcsec: float = 4.0,
    obs_id: str = "9000000101",
) -> SyntheticPointing:
    """Make up the maps of an EPIC exposure, with CCD gaps, bad columns and vignetting.

    Parameters
    ----------
    camera, band
        ``pn``, ``MOS1`` or ``MOS2``; 1–9 or ``"LO:HI"`` in keV.
    ra, dec, roll
        The pointing and its position angle, in degrees.
    exposure
        Seconds on axis.
    size, pixel_arcsec
        The side of the image in pixels, and of a pixel. The whole field of view needs 2,200″.
    obs_id
        For the headers and the pipeline's file names.
    """
    camera, energies = parse_camera(camera), parse_band(band)
    if camera not in EPIC:
        raise SensmapError(f"a synthetic pointing needs one of {', '.join(EPIC)}; got {camera}")
    if not (size > 0 and size**2 <= MAX_PIXELS and pixel_arcsec > 0 and 0 < exposure < np.inf):
        raise SensmapError("size (up to 16384), pixel_arcsec and exposure must be positive")
    if not (abs(dec) <= 90 and np.isfinite([ra, roll]).all()):
        raise SensmapError(f"RA {ra:g}, Dec {dec:g} and roll {roll:g} are not a pointing")

    north, west = (np.indices((size, size)) - (size - 1) / 2) * pixel_arcsec
    uv = np.tensordot(spacecraft_frame(roll), [-west, north], 1)
    mounting = EPIC[camera]
    from_axis = np.tensordot(mounting.rotation, uv - np.reshape(mounting.axis, (2, 1, 1)), 1)
    maps = synthetic_maps(camera, energies, exposure, from_axis, pixel_arcsec)

    keywords = {
        **{"TELESCOP": "XMM", "INSTRUME": f"E{camera.upper()}", "FILTER": "Thin1"},
        **{"OBS_ID": obs_id, "OBJECT": "Synthetic field", "DATAMODE": "IMAGING"},
        **{"RA_PNT": ra, "DEC_PNT": dec, "PA_PNT": roll, "EXPOSURE": exposure},
        **{"DSTYP1": "PI", "DSUNI1": "CHAN", "DSVAL1": _channels(energies)},
        **_tangent_plane(ra, dec, size, pixel_arcsec),
        **stamp("EXAMPLE"),
    }
    contents = ("EPIC BACKGROUND MAP", "EPIC EXPOSURE MAP", "EPIC DETECTION MASK")
    hdus = [
        fits.PrimaryHDU(data, fits.Header(keywords | {"CONTENT": content}))
        for data, content in zip(maps, contents, strict=True)
    ]
    return SyntheticPointing(camera, energies, *hdus)


def write_example(folder: PathLike, *, overwrite: bool = False) -> list[Path]:
    """Write a synthetic pn field and a small survey to try sensmap on.

    The field is `bkg.fits`, `exp.fits` and `mask.fits`. The survey is four overlapping
    three-camera pipeline folders under `survey/`, listed in `manifest.csv`. All are in band 4.
    `catalogue.fits` has the sources that the reference fit detects in that survey.

    Returns
    -------
    The files that were written. If one cannot be, none is.
    """
    folder = Path(folder)
    survey = {
        obs_id: [
            synthetic_pointing(
                camera=camera, ra=ra, dec=dec, roll=roll, exposure=seconds, size=560, obs_id=obs_id
            )
            for camera in EPIC
        ]
        for obs_id, (ra, dec, roll, seconds) in TUTORIAL_POINTINGS.items()
    }
    files = {folder / name: content for name, content in _map_files(survey)}
    catalogue = folder / "catalogue.fits"
    # Existing folders go first, so that a refusal leaves no new ones behind.
    for path in sorted([*files, catalogue], key=lambda path: not path.parent.is_dir()):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SensmapError(f"{path.parent}: cannot be a folder: {error.strerror}") from error
        check_output(path, overwrite=overwrite)
    files[catalogue] = _catalogue(survey)
    with ExitStack() as pending:
        for path, content in files.items():
            temporary = pending.enter_context(atomic_write(path))
            if isinstance(content, str):
                temporary.write_text(content, encoding="utf-8")
            else:
                write_fits(content, temporary)
    return list(files)


def _map_files(survey: Survey) -> Iterator[tuple[str, fits.HDUList | str]]:
    field = synthetic_pointing()
    for name, hdu in (("bkg", field.background), ("exp", field.exposure), ("mask", field.mask)):
        yield f"{name}.fits", fits.HDUList([hdu])
    manifest = ["pointing,background,exposure,mask"]
    for obs_id, pointings in survey.items():
        for pointing in pointings:
            files = {f"survey/{obs_id}/{n}": hdus for n, hdus in pointing.pipeline_files().items()}
            manifest.append(",".join([obs_id, *files]))
            yield from files.items()
    yield "manifest.csv", "\n".join(manifest) + "\n"


def _catalogue(survey: Survey) -> fits.HDUList:
    # These bring the kernels, which `synthetic_pointing` can do without.
    from sensmap.api.example_catalogue import catalogue_file
    from sensmap.io.observation import load_observation

    observations = {
        obs_id: load_observation(
            [image.background for image in images],
            exposure=[image.exposure for image in images],
            mask=[image.mask for image in images],
        )
        for obs_id, images in survey.items()
    }
    return catalogue_file(observations)


def _channels(band: Band) -> str:
    return f"({band.low * 1000:.0f}:{band.high * 1000:.0f}"


def _tangent_plane(ra: float, dec: float, size: int, pixel_arcsec: float) -> dict[str, float | str]:
    middle, step = (size + 1) / 2, pixel_arcsec / 3600
    return {
        **{"CTYPE1": "RA---TAN", "CRPIX1": middle, "CRVAL1": ra, "CDELT1": -step},
        **{"CTYPE2": "DEC--TAN", "CRPIX2": middle, "CRVAL2": dec, "CDELT2": step},
        **{"CUNIT1": "deg", "CUNIT2": "deg", "RADESYS": "FK5", "EQUINOX": 2000.0},
    }
