"""Made-up EPIC exposures, as the pipeline would write them."""

from dataclasses import dataclass

import numpy as np
from astropy import units as u
from astropy.io import fits

from sensmap.astropy_types import in_unit, position, takes_astropy
from sensmap.errors import SensmapError
from sensmap.io.outputs import stamp
from sensmap.missions.bands import Band, parse_band
from sensmap.missions.epic.cameras import EPIC
from sensmap.missions.epic.synthetic import synthetic_maps
from sensmap.missions.mounting import spacecraft_frame
from sensmap.missions.registry import parse_camera
from sensmap.sky.pixels import MAX_PIXELS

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


@takes_astropy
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
    (ra, dec), exposure = position(ra, dec), in_unit(exposure, "exposure", u.s)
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


def _channels(band: Band) -> str:
    return f"({band.low * 1000:.0f}:{band.high * 1000:.0f}"


def _tangent_plane(ra: float, dec: float, size: int, pixel_arcsec: float) -> dict[str, float | str]:
    middle, step = (size + 1) / 2, pixel_arcsec / 3600
    return {
        **{"CTYPE1": "RA---TAN", "CRPIX1": middle, "CRVAL1": ra, "CDELT1": -step},
        **{"CTYPE2": "DEC--TAN", "CRPIX2": middle, "CRVAL2": dec, "CDELT2": step},
        **{"CUNIT1": "deg", "CUNIT2": "deg", "RADESYS": "FK5", "EQUINOX": 2000.0},
    }
