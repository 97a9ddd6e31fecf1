"""Where a catalogue's sources lie, and what they measured, in a result's own terms."""

from dataclasses import replace

import numpy as np

from sensmap.catalogues.measurements import (
    ON_CHIP_COUNTS,
    Measurements,
    amplitudes_in,
    find_measurements,
    quantity_shown,
)
from sensmap.catalogues.reading import Catalogue
from sensmap.coverage.reading import checked_quantity
from sensmap.errors import SensmapError
from sensmap.io.tables import TableSource, read_table
from sensmap.population.priors import Floats
from sensmap.probing.places import LoadedResult, Places

# A catalogue whose median source is this far above its limit is in other units.
_BRIGHTEST_MEDIAN = 1e6
X_COLUMNS, Y_COLUMNS = ("X_IMA", "X_IMAGE"), ("Y_IMA", "Y_IMAGE")


def choose_measurements(
    result: LoadedResult,
    source: TableSource,
    catalogue: Catalogue,
    flux_column: str | None,
    quantity: str | None,
    detml_column: str | None,
) -> Measurements:
    quantity, found = checked_quantity(quantity), Measurements()
    if quantity and not flux_column:
        raise SensmapError("quantity says what flux-column holds; give that too")
    if not (flux_column and detml_column):
        has_more_rows = catalogue.has("ID_INST") and catalogue.has("ID_BAND")
        every = read_table(source, hdu="SRCLIST") if has_more_rows else catalogue.table
        found = find_measurements(catalogue, every, result.images, result.quantities)
    if flux_column:
        shown = quantity_shown(catalogue, flux_column)
        keeps_shown = quantity is None or (quantity, shown) == ("COUNTS", ON_CHIP_COUNTS)
        quantity = (shown if keeps_shown else quantity) or result.quantities[-1]
        amplitudes = amplitudes_in(catalogue, flux_column, quantity)
        found = replace(found, amplitudes=amplitudes, quantity=quantity, origin=flux_column)
    if found.quantity and found.quantity not in (ON_CHIP_COUNTS, *result.quantities):
        reason = f"{found.origin} is a {found.quantity.lower()}, which the map does not have"
        if flux_column:
            raise SensmapError(f"{catalogue.name}: {reason}; it needs an exposure map and an ECF")
        found = replace(found, amplitudes=None, quantity=None, origin=f"none, since {reason}")
    if detml_column:
        found = replace(found, detml=catalogue.numbers(detml_column), detml_origin=detml_column)
    if found.detml is None:
        return found
    valid = (found.detml >= 0) & (found.detml < 1e30)
    return replace(found, detml=np.where(valid, found.detml, np.nan))


def source_positions(result: LoadedResult, catalogue: Catalogue) -> tuple[Floats, Floats, bool]:
    """RA and Dec, or else pixel positions; and whether it is the latter."""
    has_pixels = (
        result.setup is not None and catalogue.has(*X_COLUMNS) and catalogue.has(*Y_COLUMNS)
    )
    if result.has_sky and (catalogue.has_positions or not has_pixels):
        return *catalogue.positions(), False
    if not has_pixels:
        raise SensmapError(
            f"{catalogue.name}: the map has no sky coordinates, so it needs X_IMA and Y_IMA"
        )
    return catalogue.numbers(*X_COLUMNS) - 1, catalogue.numbers(*Y_COLUMNS) - 1, True


def fitted_amplitudes(
    places: Places, measured: Measurements, result: LoadedResult, catalogue: Catalogue
) -> Floats | None:
    if measured.amplitudes is None:
        return None
    per_s = {
        "FLUX": np.where(places.n_images > 0, 1, np.nan),
        "RATE": places.rate_per_s,
        "COUNTS": places.counts_per_s,
        ON_CHIP_COUNTS: places.counts_per_s * places.on_chip,
    }
    fitted = measured.amplitudes / per_s[str(measured.quantity)]
    ratios = (fitted / places.limits["MEAN"])[fitted > 0]
    if len(ratios) and not 1 / _BRIGHTEST_MEDIAN < np.median(ratios) < _BRIGHTEST_MEDIAN:
        raise SensmapError(
            f"{catalogue.name}: as a {measured.quantity}, {measured.origin} is typically "
            f"{np.median(ratios):.1g} times the limit in {result.coverage.name}; "
            "check its units, --flux-column and --quantity"
        )
    return np.where(fitted < 1e12 * places.limits["MEAN"], fitted, np.nan).astype(np.float32)
