"""What the header and the name of an input say about its observation."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from math import isfinite
from typing import Any

from astropy.io import fits

from sensmap.io.images import SkyImage
from sensmap.missions.bands import BANDS, MAX_KEV, Band
from sensmap.missions.epic.cameras import EPIC, EROSITA, recognise_camera
from sensmap.missions.epic.pipeline import parse_product

_PI_RANGE = re.compile(r"\s*[(\[]?\s*(\d+\.?\d*)\s*:\s*(\d+\.?\d*)\s*[)\]]?\s*")


@dataclass(frozen=True)
class Facts:
    """Each is None where unknown. `pointing` is RA and Dec, and `roll` is PA_PNT, in degrees."""

    camera: str | None = None
    band: Band | None = None
    filter: str | None = None
    obs_id: str | None = None
    exposure_id: str | None = None
    pointing: tuple[float, float] | None = None
    roll: float | None = None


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


def read_facts(image: SkyImage) -> Facts:
    """The facts in one image's header, or else in its pipeline file name."""
    header = image.header
    product = parse_product(image.path) if image.path else None
    telescope = keyword(header, "TELESCOP")
    camera = recognise_camera(keyword(header, "INSTRUME")) or (product.camera if product else None)
    if recognise_camera(telescope) == EROSITA:
        camera = EROSITA

    band = None
    # Other missions count PI in channels of their own, not in eV.
    if camera in EPIC or telescope.upper().startswith("XMM") or not telescope:
        band = _selected_band(header) or (product and BANDS.get(product.band)) or _task_band(header)
    ra, dec = number(header, "RA_PNT"), number(header, "DEC_PNT")
    return Facts(
        camera=camera,
        band=band,
        filter=keyword(header, "FILTER") or None,
        obs_id=keyword(header, "OBS_ID") or (product.obs_id if product else None),
        exposure_id=keyword(header, "EXP_ID") or (product.exposure_id if product else None),
        pointing=None if ra is None or dec is None or abs(dec) > 90 else (ra, dec),
        roll=number(header, "PA_PNT"),
    )


def merge_facts(sources: Sequence[tuple[str, Facts]]) -> tuple[Facts, dict[str, str]]:
    """Each fact from the first source that has it, and that source's label."""
    values: dict[str, Any] = {}
    origins = {}
    for label, facts in reversed(sources):
        for field in fields(Facts):
            if getattr(facts, field.name) is not None:
                values[field.name], origins[field.name] = getattr(facts, field.name), label
    return Facts(**values), origins


def _selected_band(header: fits.Header) -> Band | None:
    """The PI range in the data subspace, which `evselect` records."""
    index = 1
    while column := keyword(header, f"DSTYP{index}"):
        if column == "PI" and (match := _PI_RANGE.fullmatch(keyword(header, f"DSVAL{index}"))):
            return _band_from_ev(*match.groups())
        index += 1
    return None


def _task_band(header: fits.Header) -> Band | None:
    """The band on the command line that made the file, unless that line lists several."""
    command = keyword(header, "XPROC0")
    low, high = (
        re.search(rf"\b{name}=('?)(\d+\.?\d*)\1(\s|$)", command) for name in ("pimin", "pimax")
    )
    return _band_from_ev(low[2], high[2]) if low and high else None


def _band_from_ev(low: str, high: str) -> Band | None:
    # Scripts write 501:1000 to keep neighbouring bands apart.
    band = Band(*(round(float(edge) / 1000, 2) for edge in (low, high)))
    return band if 0 < band.low < band.high <= MAX_KEV else None
