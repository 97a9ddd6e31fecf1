"""Where each layout of source list keeps what was fitted in one camera and band.

A list is known by its columns, since a published catalogue has lost its mission's header.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sensmap.catalogues.angles import Floats
from sensmap.catalogues.reading import Catalogue
from sensmap.errors import SensmapError
from sensmap.io.tables import column, find_column
from sensmap.missions.bands import BANDS, EDGES_KEV, Band
from sensmap.missions.registry import find_camera, mission_of

#: The bands of eRASS1's main and hard catalogues (Merloni et al. 2024), by how many they have.
_ERASS1_BANDS = {1: [Band(0.2, 2.3)], 3: [Band(0.2, 0.6), Band(0.6, 2.3), Band(2.3, 5.0)]}
_PIPELINE_BANDS = {number: BANDS[number] for number in range(1, 6)}


@dataclass(frozen=True)
class MapImage:
    """One of a map's images, and its share of the total rate."""

    camera: str | None
    band: Band | None
    share: float
    obs_id: str | None = None


@dataclass(frozen=True, eq=False)
class ImageFit:
    """What was fitted in one image, for each source. None stands for a column that is absent.

    `detml` has `dof` degrees of freedom, and `origin` is a name for these columns.
    """

    rate: Floats | None
    exposure: Floats | None
    detml: Floats | None
    dof: int
    origin: str


class UnmatchedError(Exception):
    """The map's images cannot be told among the list's, for the reason given."""


def has_camera_columns(catalogue: Catalogue) -> bool:
    """Whether this is a pipeline summary list, or an XMM catalogue with its all-band likelihood."""
    if catalogue.has("EP_DET_ML") and catalogue.has("EP_TOT"):
        return True
    pattern = re.compile(r"(?i)(PN|M1|M2)_[1-5]_(RATE|DET_ML)|EP_8_DET_ML|S(C|TACK)_DET_ML")
    return any(map(pattern.fullmatch, catalogue.table.colnames))


def from_camera_columns(catalogue: Catalogue, image: MapImage) -> list[ImageFit]:
    """Columns such as ``PN_4_RATE``, for each of the pipeline's bands within the image's."""
    prefix, band = find_camera(image.camera).list_prefix, image.band
    if prefix is None or band is None or not {band.low, band.high} <= set(EDGES_KEV):
        raise UnmatchedError("its cameras and bands 1-5 do not add up to the map's")
    every, rows = _observation_rows(catalogue, image.obs_id)
    return [
        _fit(
            every,
            rows,
            image,
            own,
            (own, f"{own}_RATE"),
            (f"{own}_EXP",),
            (f"{own}_ML", f"{own}_DET_ML"),
        )
        for own in (f"{prefix}_{n}" for n, each in _PIPELINE_BANDS.items() if each.overlaps(band))
    ]


def numbered_bands(catalogue: Catalogue) -> list[int]:
    """The n of the columns ``ML_RATE_n`` and ``DET_LIKE_n`` that catprep writes for each band."""
    found = (re.fullmatch(r"(?i)(?:ML_RATE|DET_LIKE)_([1-9])", n) for n in catalogue.table.colnames)
    return sorted({int(match[1]) for match in found if match})


def from_band_columns(catalogue: Catalogue, image: MapImage) -> list[ImageFit]:
    """Those columns, for each of the list's bands within the image's."""
    rows = np.arange(len(catalogue))
    return [
        _fit(
            catalogue,
            rows,
            image,
            f"ML_RATE_{n}",
            (f"ML_RATE_{n}",),
            (f"ML_EXP_{n}",),
            (f"DET_LIKE_{n}",),
        )
        for n in bands_within(image.band, listed_bands(catalogue))
    ]


def fitted_images(catalogue: Catalogue) -> NDArray[np.int64]:
    """The distinct pairs of ``ID_INST`` and ``ID_BAND`` that are no summary, (pair, 2)."""
    every = _every_row(catalogue)
    camera, band = (np.nan_to_num(every.numbers(name)) for name in ("ID_INST", "ID_BAND"))
    keys = np.unique((1000 * camera + band)[(camera > 0) & (band > 0)]).astype(np.int64)
    return np.column_stack(np.divmod(keys, 1000))


def from_image_rows(catalogue: Catalogue, image: MapImage) -> list[ImageFit]:
    """The rows of emldetect's or ermldet's list, for each of its bands within the image's."""
    every, fitted = _every_row(catalogue), fitted_images(catalogue)
    camera = find_camera(image.camera).list_id
    if camera is None and len(set(fitted[:, 0])) == 1 and catalogue.has("DET_LIKE"):
        camera = fitted[0, 0]  # eSASS fits its merged cameras as one.
    listed = fitted[fitted[:, 0] == camera, 1].tolist()
    # ID_BAND counts a run's bands, and is the pipeline's number only if it had all five.
    is_pipeline = listed == list(_PIPELINE_BANDS) and catalogue.has("DET_ML")
    bands = _PIPELINE_BANDS if is_pipeline else listed_bands(catalogue)
    wanted = listed if len(listed) == 1 and not bands else bands_within(image.band, bands)
    if not set(wanted) <= set(listed) or not every.has("ML_ID_SRC", "ID_SRC"):
        raise UnmatchedError("it has no rows for one of the map's images")
    ids, own = (each.numbers("ML_ID_SRC", "ID_SRC") for each in (every, catalogue))
    if len(np.unique(own)) < len(own):
        raise SensmapError(f"{catalogue.name}: several sources share an ID; take each list alone")
    of_camera = every.numbers("ID_INST") == camera
    names = ("RATE", "ML_RATE"), ("EXP_MAP", "ML_EXP"), ("DET_ML", "DET_LIKE")
    rows = (_rows_by_id(own, ids, of_camera & (every.numbers("ID_BAND") == n)) for n in wanted)
    return [_fit(every, each, image, "the rows of the map's images", *names) for each in rows]


def listed_bands(catalogue: Catalogue) -> dict[int, Band]:
    """An eSASS list's bands by number, from its history or its being eRASS1; else nothing."""
    history = str(catalogue.table.meta.get("SASSHIST", ""))
    runs = re.findall(r'TASK:ermldet.*? EMIN="?([\d. ]+)"? EMAX="?([\d. ]+)', history)
    if runs:
        lows, highs = ([round(float(ev)) / 1000 for ev in edges.split()] for edges in runs[-1])
        return dict(enumerate(map(Band, lows, highs), 1))
    name = find_column(catalogue.table, "IAUNAME")
    if name and len(catalogue) and str(catalogue.table[name][0]).startswith("1eRASS"):
        is_hard = catalogue.has("ML_RATE_3", "DET_LIKE_3", "UID_1B")
        return dict(enumerate(_ERASS1_BANDS[3 if is_hard else 1], 1))
    return {}


def declared_band(catalogue: Catalogue, name: str) -> Band | None:
    """The band of a column of amplitudes or likelihoods, where its name or the header tells."""
    own = column(catalogue.table, name, source=catalogue.name).info.name.upper()
    if match := re.search(r"(\d*\.?\d+)\s*[-–:]\s*(\d*\.?\d+)\s*KEV", own):
        return Band(float(match[1]), float(match[2]))
    if match := re.match(r"(?:SC_)?(?:EP|PN|M1|M2)_([1-9]|TOT|XID)(?:_|$)", own):
        return BANDS[int({"TOT": 8, "XID": 9}.get(match[1], match[1]))]
    match = re.fullmatch(r"(?:ML_(?:FLUX|RATE|CTS)|DET_LIKE)(?:_(\d))?", own)
    if match is None or not (bands := listed_bands(catalogue)):
        return None
    number = int(match[1] or 0)
    if match[1] is None and catalogue.has("ID_BAND") and len(catalogue):
        number = int(np.fmax(catalogue.numbers("ID_BAND")[0], 0))
    whole = Band(
        min(band.low for band in bands.values()), max(band.high for band in bands.values())
    )
    return bands.get(number) if number else whole


def band_likelihood_column(catalogue: Catalogue, image: MapImage) -> str | None:
    """The column of one image's own likelihood at the whole fit's position, if there is one."""
    if is_esass_band_likelihood(catalogue, "DET_LIKE"):  # The list was cut down to one band's rows.
        return find_column(catalogue.table, "DET_LIKE")
    prefix, number = find_camera(image.camera).list_prefix, image.band and image.band.number
    names = [f"{prefix}_{number}_DET_ML", f"{prefix}_{number}_ML"]
    with suppress(UnmatchedError):
        within = bands_within(image.band, listed_bands(catalogue))
        names += [f"DET_LIKE_{within[0]}"] * (len(within) == 1)
    return find_column(catalogue.table, *names)


def is_esass_band_likelihood(catalogue: Catalogue, name: str) -> bool:
    """Whether a column is ΔC / 2 in one band, and so no DET_ML of a fit with a free position."""
    if name.upper() == "DET_LIKE" and catalogue.has("DET_LIKE") and catalogue.has("ID_BAND"):
        return bool(np.all(catalogue.numbers("ID_BAND") > 0))
    return bool(re.fullmatch(r"DET_LIKE_P?[1-9]", name.upper()))


def bands_within(band: Band | None, bands: dict[int, Band]) -> list[int]:
    """The numbers of the `bands` that make up `band`."""
    if band is None or not bands:
        raise UnmatchedError(f"{'the map' if bands else 'it'} does not say which bands it has")
    within = sorted((n for n in bands if bands[n].overlaps(band)), key=lambda n: bands[n].low)
    lows, highs = ([getattr(bands[n], edge) for n in within] for edge in ("low", "high"))
    if not np.allclose([*lows, band.high], [band.low, *highs], rtol=0.01):
        listed = ", ".join(f"{own.low:g}-{own.high:g}" for own in bands.values())
        raise UnmatchedError(f"its bands ({listed} keV) do not make {band.low:g}-{band.high:g} keV")
    return within


def _fit(
    every: Catalogue, rows: NDArray[np.intp], image: MapImage, origin: str, *columns: Sequence[str]
) -> ImageFit:
    """The rate, exposure and likelihood `columns` at `rows`, of which -1 is none."""
    rate, exposure, detml = (
        np.where(rows >= 0, every.numbers(*names)[rows], np.nan) if every.has(*names) else None
        for names in columns
    )
    return ImageFit(
        rate, exposure, detml, mission_of(image.camera).band_likelihood_dof or 3, origin
    )


def _every_row(catalogue: Catalogue) -> Catalogue:
    table = catalogue.table if catalogue.all_rows is None else catalogue.all_rows
    return Catalogue(table, catalogue.name, np.arange(1, len(table) + 1))


def _observation_rows(catalogue: Catalogue, obs_id: str | None) -> tuple[Catalogue, NDArray]:
    """Each source's row for one observation; or its own row, if the list names no observations."""
    every, rows = _every_row(catalogue), np.arange(len(catalogue))
    if not (obs_id and obs_id.isdecimal() and every.has("OBS_ID", "OBSID")):
        return catalogue, rows
    cells = np.ma.filled(column(every.table, "OBS_ID", "OBSID").astype(str), "")
    observed = np.char.strip(np.char.lstrip(cells, " 0")) == obs_id.lstrip("0")
    if not observed.any():
        if np.all(np.isin(cells, ("", "nan"))):
            return catalogue, rows
        raise UnmatchedError(f"it has no row of the map's observation {obs_id}")
    if catalogue.all_rows is None:
        return catalogue, np.where(observed, rows, -1)
    own, ids = (np.asarray(column(each.table, "SRCID")) for each in (catalogue, every))
    return every, _rows_by_id(own, ids, observed)


def _rows_by_id(wanted: NDArray, ids: NDArray, among: NDArray[np.bool_]) -> NDArray[np.intp]:
    candidates, rows = np.flatnonzero(among), np.full(len(wanted), -1)
    _, mine, theirs = np.intersect1d(wanted, ids[candidates], return_indices=True)
    rows[mine] = candidates[theirs]
    return rows
