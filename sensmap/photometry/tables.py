"""Limits at positions in one field, as a table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from sensmap.catalogues.joining import NewColumns, joined_table
from sensmap.coverage.hdus import amplitude_unit
from sensmap.observation.provenance import input_cards
from sensmap.photometry.estimates import Photometry
from sensmap.photometry.loading import CountedField, Question
from sensmap.photometry.measuring import Photometer
from sensmap.photometry.positions import nearest_pixels, on_field
from sensmap.photometry.targets import Targets

KIND = "UPPER"


@dataclass(frozen=True, eq=False)
class Sighting:
    """The targets that a field covers: their `rows`, their (x, y), and what measures them."""

    counted: CountedField
    rows: NDArray[np.intp]
    positions: NDArray[np.float64]
    photometer: Photometer | None

    @classmethod
    def of(cls, counted: CountedField, pixels: NDArray, question: Question) -> "Sighting":
        field = counted.observation.field
        rows = np.flatnonzero(on_field(field, pixels))
        wanted = np.zeros(field.shape, bool)
        wanted[*nearest_pixels(pixels[rows]).T[::-1]] = True
        photometer = counted.photometer(question, wanted) if len(rows) else None
        return cls(counted, rows, pixels[rows], photometer)

    def sources(self) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """The arcsec to a source that is near, or NaN; and whether that source is the target."""
        if self.photometer is None or self.photometer.neighbours is None:
            return np.full(len(self.rows), np.nan), np.zeros(len(self.rows), bool)
        distance, own = self.photometer.neighbours.nearest(self.positions)
        return distance * self.photometer.field.images[0].geometry.pixel_arcsec, own >= 0


def position_table(counted: CountedField, targets: Targets, question: Question) -> Table:
    """The targets' own columns, then those of `photometry_columns`."""
    observation = counted.observation
    pixels = targets.pixels(observation.wcs)
    sighting, found = Sighting.of(counted, pixels, question), Photometry.blank(len(targets))
    distance, is_own = np.full(len(targets), np.nan), np.zeros(len(targets), bool)
    meta: dict[str, Any] = {key: value for key, value, _ in question.cards()}
    if sighting.photometer is not None:
        found.put(sighting.rows, sighting.photometer.at(sighting.positions))
        distance[sighting.rows], is_own[sighting.rows] = sighting.sources()
        meta["BACKGRND"] = counted.background_words(sighting.photometer)
    columns = photometry_columns(found, counted.per_rate, observation.exposure_unit, question)
    columns |= {"AT_SOURCE": (is_own, None), "SOURCE_DISTANCE": (distance, "arcsec")}
    table = joined_table(targets.catalogue.table, columns)
    cards = input_cards(observation, counted.files, counted.options)
    fit = {"ECUT": observation.field.ecut} if question.eef is None else {}
    table.meta = meta | fit | {card.keyword: card.value for card in cards}
    return table


def photometry_columns(
    found: Photometry, per_amplitude: Mapping[str, Any], exposure_unit: str, question: Question
) -> NewColumns:
    """`per_amplitude` turns the amplitudes that were solved for into RATE and FLUX."""
    factors = {"COUNTS": found.counts_per_rate, **per_amplitude}
    units = {quantity: amplitude_unit(quantity, exposure_unit) for quantity in factors}
    columns: NewColumns = {"ON_FIELD": (found.n_images > 0, None)}
    columns |= {f"{name}_UPPER": (found.upper * factors[name], units[name]) for name in factors}
    for name, factor in factors.items():
        for ending, values in (("", found.best), ("_LO", found.low), ("_HI", found.high)):
            columns[name + ending] = values * factor, units[name]
    columns["DET_ML"] = found.detml, None
    if question.eef is not None:
        with np.errstate(invalid="ignore"):
            eef = found.caught / found.counts_per_rate
        columns |= {
            "APE_CTS": (found.counts, "count"),
            "APE_BKG": (found.background, "count"),
            "APE_EEF": (eef, None),
            "APE_RADIUS": (found.radius, "pix"),
            "APE_POIS": (np.exp(-found.detml), None),
        }
    columns["N_IMAGES"] = np.nan_to_num(found.n_images).astype(np.int32), None
    return columns | {"ON_CHIP": (found.on_chip, None)}
