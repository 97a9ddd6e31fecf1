"""Images as FITS extensions, with the cards that place and describe them."""

import re
from contextlib import suppress

from astropy.io import fits
from astropy.wcs import WCS
from numpy.typing import NDArray

from sensmap.io.images import OBSERVATION_KEYWORDS
from sensmap.io.outputs import LONG_STRINGS
from sensmap.sky.frames import wcs_keywords

_MORE_OBSERVATION_KEYWORDS = (
    *("DATAMODE", "SUBMODE", "OBS_MODE", "REVOLUT", "OBSERVER", "RA_OBJ", "DEC_OBJ"),
    *("EXPOSURE", "ONTIME", "LIVETIME", "TSTART", "TSTOP", "MJDREF", "MJD-OBS", "TIMESYS"),
)
# Physical coordinates, in which many region files are written.
_PHYSICAL_FRAME = re.compile(r"((CTYPE|CRPIX|CRVAL|CDELT)[12]|WCSNAME)[LP]|LTM[12]_[12]|LTV[12]")


def frame_header(wcs: WCS, source: fits.Header | None = None) -> fits.Header:
    """The cards that place an image: those of `source` digit for digit, if it has any."""
    keywords = wcs_keywords(source) if source else {}
    if source is None or "CTYPE1" not in keywords:
        return wcs.to_header(relax=wcs.has_distortion)
    physical = {key: source[key] for key in source if _PHYSICAL_FRAME.fullmatch(key)}
    return fits.Header(keywords | physical)


def observation_cards(source: fits.Header) -> list[fits.Card]:
    """The cards of an input that describe the observation, rather than that input's own data."""
    cards = []
    for key in (*OBSERVATION_KEYWORDS, *_MORE_OBSERVATION_KEYWORDS):
        with suppress(fits.VerifyError):  # A card that cannot be parsed is left behind.
            if source.get(key) not in (None, ""):
                cards.append(fits.Card(key, source[key]))
    return cards


def image_hdu(
    data: NDArray, name: str, frame: fits.Header, unit: str | None, meaning: str
) -> fits.ImageHDU:
    """An image extension. It shares `data` with the caller."""
    hdu = fits.ImageHDU(data, frame, name)
    if unit is not None:
        hdu.header["BUNIT"] = unit
    hdu.header["MEANING"] = meaning
    if len(hdu.header.cards["MEANING"].image) > fits.Card.length:
        hdu.header.set(*LONG_STRINGS)
    return hdu
