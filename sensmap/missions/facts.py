"""What a header and a file name can say about an image, whatever the mission."""

import re
from dataclasses import dataclass
from math import isfinite
from pathlib import Path

from astropy.io import fits

from sensmap.missions.bands import MAX_KEV, Band

#: The kinds of `Product`. A merged exposure map covers all of a camera's exposures.
BACKGROUND, EXPOSURE, MERGED_EXPOSURE = "background", "exposure", "merged exposure"
MASK, COUNTS = "mask", "counts"

_RANGE = re.compile(r"\s*[(\[]?\s*(\d+\.?\d*)\s*:\s*(\d+\.?\d*)\s*[)\]]?\s*")


@dataclass(frozen=True)
class Facts:
    """Each is None where unknown.

    Attributes
    ----------
    pointing, roll
        RA and Dec, and PA_PNT, in degrees.
    date
        The day on which the observation began, as YYYY-MM-DD.
    mode
        The mission's word for how it observed, in capitals.
    modules
        The telescopes whose photons were merged into the image.
    tile
        The image's name among the overlapping cut-outs of one all-sky survey.
    doubtful_band
        One that the header records whether or not the user set it. Any `band` of the background
        or its exposure map outranks it.
    is_vignetted
        Whether an exposure map includes the mirrors' vignetting.
    """

    camera: str | None = None
    band: Band | None = None
    filter: str | None = None
    obs_id: str | None = None
    exposure_id: str | None = None
    pointing: tuple[float, float] | None = None
    roll: float | None = None
    date: str | None = None
    mode: str | None = None
    modules: frozenset[str] | None = None
    tile: str | None = None
    doubtful_band: Band | None = None
    is_vignetted: bool | None = None


@dataclass(frozen=True)
class Product:
    """What a pipeline file's name says of it. `merged` marks one of all the camera's exposures."""

    path: Path
    obs_id: str
    camera: str
    exposure_id: str
    kind: str
    band: int
    merged: bool


def keyword(header: fits.Header, key: str) -> str:
    """A keyword's value as text, which is empty if it is absent or cannot be parsed."""
    try:
        value = header[key] if key in header else None  # noqa: SIM401 (`get` is slow on a miss)
    except fits.VerifyError:
        return ""
    return "" if value is None else str(value).strip()


def number(header: fits.Header, key: str) -> float | None:
    try:
        value = float(keyword(header, key))
    except ValueError:
        return None
    return value if isfinite(value) else None


def standard_facts(header: fits.Header) -> Facts:
    """The facts in the keywords that all missions share."""
    ra, dec = number(header, "RA_PNT"), number(header, "DEC_PNT")
    date = re.match(r"\d{4}-\d\d-\d\d", keyword(header, "DATE-OBS"))
    return Facts(
        filter=keyword(header, "FILTER") or None,
        obs_id=keyword(header, "OBS_ID") or None,
        exposure_id=keyword(header, "EXP_ID") or None,
        pointing=None if ra is None or dec is None or abs(dec) > 90 else (ra, dec),
        roll=number(header, "PA_PNT"),
        date=date[0] if date else None,
    )


def selected_channels(header: fits.Header) -> tuple[float, float] | None:
    """The PI range in the data subspace, which event selectors record."""
    index = 1
    while column := keyword(header, f"DSTYP{index}"):
        if column == "PI" and (match := _RANGE.fullmatch(keyword(header, f"DSVAL{index}"))):
            return float(match[1]), float(match[2])
        index += 1
    return None


def band_between(low_kev: float, high_kev: float) -> Band | None:
    """A band from a header's edges, or None if they make none."""
    # Scripts write 501:1000 eV to keep neighbouring bands apart.
    band = Band(round(low_kev, 2), round(high_kev, 2))
    return band if 0 < band.low < band.high <= MAX_KEV else None
