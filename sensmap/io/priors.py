"""Source counts from a table, as a prior."""

import re

import numpy as np
from astropy.table import Table

from sensmap.errors import SensmapError
from sensmap.io.tables import TableSource, find_column, numbers, read_table, source_name
from sensmap.population.priors import Prior

_AMPLITUDES = ("S", "FLUX", "RATE", "COUNTS")
_LOG_AMPLITUDES = ("LOG_S", "LOGS", "LOG_FLUX", "LOGFLUX", "LOG_RATE")
#: The names of each kind of column. The fitted ones of `sensmap lognlogs` come first.
_NUMBERS = {
    "FIT_N_CUM": Prior.cumulative,
    **dict.fromkeys(("N_CUM", "NCUM", "N(>S)", "N_ABOVE"), Prior.cumulative),
    **dict.fromkeys(("DN_DS", "DNDS", "DN/DS"), Prior.differential),
}
# A table that starts this far above the faint bound, or ends so far below, is in other units.
_FARTHEST = 1e6


def read_prior(source: TableSource, *, faint_bound: float, quantity: str, unit: str) -> Prior:
    """Read `S` with `N_CUM` (deg⁻²) or `DN_DS`, for a map whose amplitudes are `quantity`."""
    name = source_name(source, "the prior's table")
    table = read_table(source, expect=[*_AMPLITUDES, *_LOG_AMPLITUDES])
    amplitude = find_column(table, *_AMPLITUDES, *_LOG_AMPLITUDES)
    kind = next((kind for kind in _NUMBERS if find_column(table, kind)), None)
    if amplitude is None or kind is None:
        raise SensmapError(
            f"{name}: a prior needs the columns S (or LOG_S), and N_CUM for N(>S) or DN_DS for "
            f"dN/dS; it has {', '.join(table.colnames[:12])}"
        )
    _check_quantity(table, amplitude, quantity, unit, name)
    amplitudes = numbers(table, amplitude, source=name)
    if amplitude.lower().startswith("log"):
        amplitudes = 10 ** np.minimum(amplitudes, 300)
    values = numbers(table, kind, source=name)
    prior = _NUMBERS[kind](amplitudes, values, faint_bound=faint_bound, name=name)
    if amplitudes.min() > faint_bound * _FARTHEST or amplitudes.max() < faint_bound:
        raise SensmapError(
            f"{name}: S runs from {amplitudes.min():.3g} to {amplitudes.max():.3g}, but the faint "
            f"bound is {faint_bound:.3g} {unit}; check the units"
        )
    return prior


def _check_quantity(table: Table, amplitude: str, quantity: str, unit: str, name: str) -> None:
    named = re.search("FLUX|RATE|COUNTS", amplitude.upper())
    own_unit = table[amplitude].unit
    if (named and named[0] != quantity) or (own_unit and own_unit != unit):
        raise SensmapError(
            f"{name}: the prior must go by the map's {quantity.lower()} in {unit}, "
            f"but it has {amplitude}{f' in {own_unit}' if own_unit else ''}"
        )
