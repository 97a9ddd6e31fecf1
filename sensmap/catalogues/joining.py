"""A catalogue's own columns with new ones beside them, in a form that FITS can hold."""

from contextlib import suppress

from astropy.table import Column, Table
from numpy.typing import NDArray

from sensmap.io.units import parse_unit

#: Values and their unit, by name.
NewColumns = dict[str, tuple[NDArray, str | None]]


def joined_table(catalogue: Table, columns: NewColumns) -> Table:
    """The catalogue with the new columns. One of its own that has the same name gains `_IN`."""
    table = catalogue.copy(copy_data=False)
    table.meta = {}
    for name in catalogue.colnames:
        free = name
        while free.upper() in (*columns, "SMKIND", "SMFORMAT") or (
            free != name and free in table.colnames
        ):
            free += "_IN"
        table.rename_column(name, free)
        _make_fit_for_fits(table, free)
    table.add_columns([Column(values, name, unit=unit) for name, (values, unit) in columns.items()])
    return table


def _make_fit_for_fits(table: Table, name: str) -> None:
    """Respell a unit that FITS cannot hold. One that has no such spelling moves into the name."""
    own = table[name]
    if own.dtype.kind == "O":  # Arrays of varying length, or cells of mixed types.
        table[name] = own = Column([str(cell) for cell in own], unit=own.unit, dtype=str)
    if getattr(own, "unit", None) is None:
        return
    declared = str(own.unit)
    unit, is_log = parse_unit(declared)
    if unit is not None and not is_log:
        with suppress(ValueError):
            own.unit = unit.to_string("fits")
            return
        if unit.is_equivalent("deg"):
            table[name] = own * unit.to("deg")
            table[name].unit = "deg"
            return
    own.unit = None
    if unit is not None:
        table.rename_column(name, f"{name} ({declared})")
