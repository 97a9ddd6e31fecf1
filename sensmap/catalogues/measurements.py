"""What a catalogue measured in the images that a map was made from.

A catalogue's own totals often cover more cameras and bands than the map, and its counts and summed
rates are not the map's COUNTS and RATE. This module picks the columns that do correspond.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from astropy import units
from astropy.table import Table
from numpy.typing import NDArray

from sensmap.catalogues.reading import Catalogue
from sensmap.coverage.hdus import amplitude_unit
from sensmap.errors import SensmapError
from sensmap.io.tables import column, find_column
from sensmap.missions.bands import BANDS, EDGES_KEV, Band
from sensmap.theory.detml import degrees_of_freedom, delta_c_from_detml, detml_from_delta_c

Floats = NDArray[np.float64]
#: emldetect's counts leave out the part of the PSF that misses the detector.
ON_CHIP_COUNTS = "COUNTS on chip"

_PLAIN = {
    "FLUX": ("FLUX", "ML_FLUX", "ML_FLUX_0"),
    "RATE": ("RATE", "ML_RATE", "ML_RATE_0"),
    "COUNTS": ("COUNTS", "CTS", "ML_CTS", "ML_CTS_0"),
}
_SIGNS = {"FLUX": ("erg", "cgs", "flux"), "RATE": ("rate", "/s"), "COUNTS": ("cts", "count")}
#: Each camera's prefix in a pipeline summary list, and its ID_INST.
_CAMERAS = {"pn": ("PN", 1), "MOS1": ("M1", 2), "MOS2": ("M2", 3)}


@dataclass(frozen=True)
class MapImage:
    """One of a map's images, and its share of the total rate."""

    camera: str | None
    band: Band | None
    share: float


@dataclass(frozen=True, eq=False)
class Measurements:
    """Each source's fitted amplitude and DET_ML, or None where the catalogue has no such thing.

    Attributes
    ----------
    quantity
        What `amplitudes` are: FLUX, RATE, COUNTS or `ON_CHIP_COUNTS`.
    origin, detml_origin
        Words for the columns that were used, or for why none could be.
    """

    amplitudes: Floats | None = None
    quantity: str | None = None
    origin: str = "the catalogue has none; see --flux-column"
    detml: Floats | None = None
    detml_origin: str = "the catalogue has none; see --detml-column"


def find_measurements(
    catalogue: Catalogue,
    all_rows: Table,
    images: Sequence[MapImage] | None,
    quantities: Sequence[str],
) -> Measurements:
    """Pick the columns by the kind of catalogue.

    Parameters
    ----------
    all_rows
        The file's table, with the rows for single cameras and bands that `catalogue` leaves out.
    images
        None for a survey, whose images differ from place to place.
    quantities
        Those that the map has, from the least physical to the most.
    """
    if catalogue.has("EP_DET_ML") and catalogue.has("EP_TOT"):
        if images is None:
            return Measurements(origin="a summary list has many; see --flux-column")
        return _from_summary_list(catalogue, images)
    if images and catalogue.has("ID_INST") and catalogue.has("ID_BAND"):
        every = Catalogue(all_rows, catalogue.name, np.arange(1, len(all_rows) + 1))
        kinds = np.column_stack([every.numbers("ID_INST"), every.numbers("ID_BAND")])
        fitted = np.unique(kinds[kinds.min(axis=1) > 0], axis=0)
        if len(fitted) > len(images):
            return _from_image_rows(catalogue, every, fitted, images)
    choices = [(quantity, _PLAIN[quantity]) for quantity in reversed(quantities)]
    if catalogue.has("SCTS", "ML_CTS"):
        # The fitters' fluxes take whatever ECFs they were given, and their summed rates are not
        # the fitted counts over the summed exposure.
        counts = (ON_CHIP_COUNTS, ("SCTS",)), ("COUNTS", ("ML_CTS",))
        is_single = images is not None and len(images) == 1 and "RATE" in quantities
        choices = [*[("RATE", _PLAIN["RATE"])] * is_single, *counts]
    found = Measurements()
    if (detml := catalogue.detml()) is not None:
        found = Measurements(detml=detml, detml_origin="the catalogue's")
    for quantity, names in choices:
        if name := find_column(catalogue.table, *names):
            amplitudes = amplitudes_in(catalogue, name, quantity)
            return replace(found, amplitudes=amplitudes, quantity=quantity, origin=name)
    return found


def quantity_shown(catalogue: Catalogue, name: str) -> str | None:
    """The quantity that a column's name or unit shows, if any."""
    values = column(catalogue.table, name, source=catalogue.name)
    if values.name.upper() in ("SCTS", "PN_CTS", "M1_CTS", "M2_CTS"):
        return ON_CHIP_COUNTS
    words = f"{values.name} {values.unit or ''}".lower().replace(" ", "")
    return next((kind for kind, signs in _SIGNS.items() if any(s in words for s in signs)), None)


def amplitudes_in(catalogue: Catalogue, name: str, quantity: str) -> Floats:
    """A column in the map's units. One that is negative throughout holds logarithms.

    Otherwise a negative value stands for none, as −99 often does.
    """
    values, unit = catalogue.numbers(name), column(catalogue.table, name).unit
    if np.any(values < 0) and not np.any(values >= 0) and np.nanmax(values) > -30:
        return np.where(values > -30, 10**values, np.nan)
    wanted = units.Unit(amplitude_unit(quantity.split()[0]))
    scale = unit.to(wanted) if unit is not None and unit.is_equivalent(wanted) else 1.0
    return np.where((values >= 0) & (values < np.inf), values * scale, np.nan)


def _from_summary_list(catalogue: Catalogue, images: Sequence[MapImage]) -> Measurements:
    """A pipeline summary list has a rate, an exposure and a likelihood per camera and band."""
    rates, exposures, likelihoods, names = [], [], [], []
    for image in images:
        if image.camera not in _CAMERAS or not (bands := _pipeline_bands(image.band)):
            return _unmatched("its cameras and bands 1-5 do not add up to the map's")
        own = [f"{_CAMERAS[image.camera][0]}_{band}" for band in bands]
        rates.append(np.sum([catalogue.numbers(name) for name in own], axis=0))
        exposures.append(np.mean([catalogue.numbers(f"{name}_EXP") for name in own], axis=0))
        likelihoods += [catalogue.numbers(f"{name}_ML") for name in own]
        names += own
    same_fit = len(names) == len(images)
    origin = ", ".join(names) if len(names) < 6 else f"{names[0]} to {names[-1]}"
    return _combined(rates, exposures, likelihoods if same_fit else None, images, origin)


def _pipeline_bands(band: Band | None) -> list[int]:
    if band is None or band.low not in EDGES_KEV or band.high not in EDGES_KEV:
        return []
    return [number for number in range(1, 6) if BANDS[number].overlaps(band)]


def _from_image_rows(
    catalogue: Catalogue, every: Catalogue, fitted: NDArray, images: Sequence[MapImage]
) -> Measurements:
    """The list was fitted in more images than the map has, so its summary rows do not apply."""
    cameras, bands = every.numbers("ID_INST"), every.numbers("ID_BAND")
    needed = [("RATE",), ("EXP_MAP",), ("DET_ML",), ("ML_ID_SRC", "ID_SRC")]
    mismatch = _unmatched(f"it was fitted in {len(fitted)} images, the map in {len(images)}")
    if not all(every.has(*names) for names in needed):
        return mismatch
    *measured, ids = (every.numbers(*names) for names in needed)
    source_ids = catalogue.numbers(*needed[-1])
    if len(np.unique(source_ids)) < len(source_ids):
        raise SensmapError(f"{catalogue.name}: several sources share an ID; probe each list alone")
    values = np.full((3, len(images), len(catalogue)), np.nan)
    for index, image in enumerate(images):
        camera = _CAMERAS.get(image.camera or "", ("", 0))[1]
        listed = fitted[fitted[:, 0] == camera, 1].tolist()
        # ID_BAND counts a run's bands, and is the pipeline's number only if it had all five.
        band = image.band.number if image.band and listed == [1, 2, 3, 4, 5] else None
        band = listed[0] if len(listed) == 1 else band
        if band not in listed:
            return mismatch
        rows = np.flatnonzero((cameras == camera) & (bands == band))
        _, mine, theirs = np.intersect1d(source_ids, ids[rows], return_indices=True)
        values[:, index, mine] = np.array(measured)[:, rows[theirs]]
    return _combined(
        values[0], values[1], values[2], images, "the rows of the map's cameras and bands"
    )


def _combined(
    rates: Sequence[Floats] | Floats,
    exposures: Sequence[Floats] | Floats,
    likelihoods: Sequence[Floats] | Floats | None,
    images: Sequence[MapImage],
    origin: str,
) -> Measurements:
    """The joint fit of single images: Σ counts / Σ(share × exposure), and the summed ΔC."""
    covers = (np.asarray(exposures) > 0) & (np.asarray(rates) >= 0)
    counts = np.where(covers, np.multiply(rates, exposures), 0).sum(axis=0)
    reach = np.array([image.share for image in images]) @ np.where(covers, exposures, 0)
    rate = counts / np.where(reach > 0, reach, np.nan)
    if likelihoods is None:
        return Measurements(rate, "RATE", origin, None, "the list has none for the map's band")
    delta_c = delta_c_from_detml(np.where(covers, np.fmax(likelihoods, 0), 0)).sum(axis=0)
    detml, covering = np.full(len(rate), np.nan), covers.sum(axis=0)
    for count in np.unique(covering[covering > 0]):
        own = covering == count
        detml[own] = detml_from_delta_c(delta_c[own], degrees_of_freedom(int(count)))
    return Measurements(rate, "RATE", origin, detml, origin)


def _unmatched(reason: str) -> Measurements:
    reason = f"none from this list, since {reason}; see"
    return Measurements(origin=f"{reason} --flux-column", detml_origin=f"{reason} --detml-column")
