"""Small maps with headers, for the tests of the readers."""

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS

from sensmap.missions.bands import BANDS

KING = "king:6,1.6"
INSTRUME = {"pn": "EPN", "MOS1": "EMOS1", "MOS2": "EMOS2"}


def sky_wcs(size=40, pixel=4.0, centre=(150.0, 2.0), roll=0.0, axes=("RA---TAN", "DEC--TAN")):
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval = list(axes), centre
    wcs.wcs.crpix = [(size + 1) / 2] * 2
    wcs.wcs.cdelt = [-pixel / 3600, pixel / 3600]
    sin, cos = np.sin(np.radians(roll)), np.cos(np.radians(roll))
    wcs.wcs.pc = [[cos, sin], [-sin, cos]]
    return wcs


def hdu(data=0.05, wcs=None, size=40, **keywords):
    """A flat map of this value, or a map of this array."""
    data = np.full((size, size), data, np.float32) if np.isscalar(data) else data
    header = (wcs or sky_wcs(data.shape[-1])).to_header()
    header.update({key: value for key, value in keywords.items() if value is not None})
    return fits.PrimaryHDU(data, header)


def epic(data=0.05, camera="pn", band=4, wcs=None, **keywords):
    known = {
        "TELESCOP": "XMM",
        "INSTRUME": INSTRUME[camera],
        "FILTER": "Thin1",
        "OBS_ID": "0123456789",
        "RA_PNT": 150.0,
        "DEC_PNT": 2.0,
        "PA_PNT": 30.0,
    }
    if band is not None:
        edges = BANDS[band].low * 1000, BANDS[band].high * 1000
        known |= {"DSTYP1": "PI", "DSVAL1": "({:.0f}:{:.0f}".format(*edges)}
    return hdu(data, wcs, **known | keywords)


def saved(path, image):
    image.writeto(path)
    return path
