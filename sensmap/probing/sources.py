"""Where a catalogue's sources lie, and what they measured, in a result's own terms."""

from dataclasses import replace

import numpy as np

from sensmap.catalogues.measurements import Measurements, find_measurements, named_detml
from sensmap.catalogues.reading import ON_CHIP_COUNTS, Catalogue
from sensmap.coverage.reading import checked_quantity
from sensmap.crowding.priors import Floats
from sensmap.errors import SensmapError
from sensmap.probing.places import LoadedResult, Places

# A catalogue whose median source is this far above its limit is in other units.
_BRIGHTEST_MEDIAN = 1e6


def choose_measurements(
    result: LoadedResult,
    catalogue: Catalogue,
    flux_column: str | None,
    quantity: str | None,
    detml_column: str | None,
) -> Measurements:
    quantity, found = checked_quantity(quantity), Measurements()
    if quantity and not flux_column:
        raise SensmapError("quantity says what flux-column holds; give that too")
    if not (flux_column and detml_column):
        found = find_measurements(catalogue, result.images, result.quantities)
    if flux_column and (own := catalogue.amplitudes(flux_column, quantity)):
        quantity = own.quantity or result.quantities[-1]
        found = replace(found, amplitudes=own.values, quantity=quantity, origin=flux_column)
    if found.quantity and found.quantity not in (ON_CHIP_COUNTS, *result.quantities):
        reason = f"{found.origin} is a {found.quantity.lower()}, which the map does not have"
        if flux_column:
            raise SensmapError(f"{catalogue.name}: {reason}; it needs an exposure map and an ECF")
        found = replace(found, amplitudes=None, quantity=None, origin=f"none, since {reason}")
    if detml_column:
        found = replace(
            found, detml=named_detml(catalogue, detml_column), detml_origin=detml_column
        )
    if found.detml is None:
        return found
    valid = (found.detml >= 0) & (found.detml < 1e30)
    return replace(found, detml=np.where(valid, found.detml, np.nan))


def source_positions(result: LoadedResult, catalogue: Catalogue) -> tuple[Floats, Floats, bool]:
    """RA and Dec, or else pixel positions; and whether it is the latter."""
    pixels = None if result.setup is None else catalogue.pixel_positions()
    if result.has_sky and (catalogue.has_positions or pixels is None):
        return *catalogue.positions(), False
    if pixels is None:
        raise SensmapError(
            f"{catalogue.name}: the map has no sky coordinates, so it needs X_IMA and Y_IMA"
        )
    return *pixels, True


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
