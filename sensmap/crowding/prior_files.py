"""Source counts from a table, as a prior."""

from collections.abc import Callable
from typing import Any

import numpy as np
from astropy.table import Table

from sensmap.crowding.priors import Floats, Prior
from sensmap.errors import SensmapError
from sensmap.io.tables import (
    TableSource,
    column,
    declared_unit,
    find_column,
    numbers,
    quantity_shown,
    read_table,
    source_name,
)
from sensmap.io.units import parse_unit, scale_to

_AMPLITUDES = ("S", "FLUX", "RATE", "COUNTS")
_LOG_AMPLITUDES = ("LOG_S", "LOGS", "LOG_FLUX", "LOGFLUX", "LOG_RATE")
# A table that starts this far above the faint bound is in other units.
_FARTHEST = 1e6


def _fitted_law(amplitudes: Floats, n_above: Floats, **options: Any) -> Prior:
    """Past a break N(>S) is no power law, so it is the fit's dN/dS that has to be continued."""
    checked = Prior.cumulative(amplitudes, n_above, **options)
    if len(n_above) < 3 or not n_above.all():
        return checked
    slopes = -np.gradient(np.log(n_above), np.log(amplitudes), edge_order=2)
    return Prior.differential(amplitudes, np.fmax(slopes, 0) * n_above / amplitudes, **options)


#: The names of each kind of column. The fitted law of `sensmap lognlogs` comes first.
_NUMBERS: dict[tuple[str, ...], Callable[..., Prior]] = {
    ("FIT_N_CUM",): _fitted_law,
    ("N_CUM", "NCUM", "N(>S)", "N_ABOVE"): Prior.cumulative,
    ("DN_DS", "DNDS", "DN/DS"): Prior.differential,
}


def read_prior(source: TableSource, *, faint_bound: float, quantity: str, unit: str) -> Prior:
    """Read `S` with `N_CUM` (deg⁻²) or `DN_DS`, for a map whose amplitudes are `quantity`."""
    name = source_name(source, "the prior's table")
    table = read_table(source, expect=[*_AMPLITUDES, *_LOG_AMPLITUDES])
    amplitude = find_column(table, *_AMPLITUDES, *_LOG_AMPLITUDES)
    kind = next((kind for kind in _NUMBERS if find_column(table, *kind)), None)
    if amplitude is None or kind is None:
        raise SensmapError(
            f"{name}: a prior needs the columns S (or LOG_S), and N_CUM for N(>S) or DN_DS for "
            f"dN/dS; it has {', '.join(table.colnames[:12])}"
        )
    own, declared = table[amplitude], declared_unit(table[amplitude])
    if quantity_shown(own) not in (None, quantity):
        raise SensmapError(
            f"{name}: the prior must go by the map's {quantity.lower()} in {unit}, "
            f"but it has {amplitude}{f' in {declared}' if declared else ''}"
        )
    amplitudes, scale = numbers(table, amplitude, source=name), scale_to(declared, unit, name)
    if amplitude.lower().startswith("log") or parse_unit(declared)[1]:
        amplitudes = 10 ** np.minimum(amplitudes, 300)
    amplitudes = amplitudes * scale
    values = _per_deg2(table, kind, unit, scale, name)
    prior = _NUMBERS[kind](amplitudes, values, faint_bound=faint_bound, name=name)
    if amplitudes.min() > faint_bound * _FARTHEST or amplitudes.max() < faint_bound:
        raise SensmapError(
            f"{name}: S runs from {amplitudes.min():.3g} to {amplitudes.max():.3g}, but the faint "
            f"bound is {faint_bound:.3g} {unit}; check the units"
        )
    return prior


def _per_deg2(table: Table, kind: tuple[str, ...], unit: str, scale: float, name: str) -> Floats:
    """The numbers of sources. Unless it declares otherwise, dN/dS is per unit of the table's S."""
    if "DN_DS" not in kind:
        return numbers(table, *kind, source=name, unit="deg-2")
    declared = parse_unit(declared_unit(column(table, *kind)))[0]
    if declared is None or declared.is_equivalent("deg-2"):
        return numbers(table, *kind, source=name, unit="deg-2") / scale
    return numbers(table, *kind, source=name, unit=f"deg-2 / ({unit})")
