"""What a luminosity function reads beside the catalogue: samples, photo-z and the rate table."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from sensmap.catalogues.reading import Catalogue
from sensmap.errors import SensmapError
from sensmap.io.tables import (
    TableSource,
    column,
    declared_unit,
    find_column,
    numbers,
    read_table,
    source_name,
)
from sensmap.io.units import STANDARD, amplitude_kind, parse_unit, scale_to
from sensmap.population.source_points import Samples, Tabulated
from sensmap.population.universe import RateTable

ID = ("ID", "SOURCE", "SOURCE_ID", "SRC_ID", "NAME")
LOG_L = ("LOG_L", "LOGL", "LOG_LX", "LOGLX", "log(L)")
REDSHIFT = ("Z", "REDSHIFT")
LOG_NH = ("LOG_NH", "LOGNH", "LOG_N_H", "log(nH)", "NH", "N_H")

Columns = dict[str, NDArray[np.float64]]


@dataclass(frozen=True, eq=False)
class PerSource:
    """Reads tables that belong to a catalogue's sources, and remembers the files.

    They come as one table with a column of identifiers, or as a file for each source, named in a
    column of the catalogue. `everyone` is the catalogue before any rows were left out.
    """

    catalogue: Catalogue
    everyone: Catalogue
    id_column: str | None
    files: list[Path] = field(default_factory=list)

    def samples(self, source: TableSource) -> dict[int, Samples]:
        """Posterior samples by the source's index, with the interim prior divided out."""
        optional = {"z": REDSHIFT, "log_nh": LOG_NH, "weight": ("WEIGHT",), "prior": ("PRIOR",)}
        found = list(self._read(source, {"log_l": LOG_L}, optional))
        return {index: _samples(columns, where) for index, columns, where in found}

    def photoz(self, source: TableSource) -> dict[int, Tabulated]:
        """Redshift distributions by the source's index, as a density at rising redshifts."""
        found = self._read(source, {"z": REDSHIFT, "pdf": ("PDF", "P", "PZ", "P(z)", "PROB")}, {})
        return {index: _distribution(columns, where) for index, columns, where in found}

    def _read(
        self, source: TableSource, required: dict[str, tuple], optional: dict[str, tuple]
    ) -> Iterator[tuple[int, Columns, str]]:
        def columns_of(table: Table, name: str) -> Columns:
            table = _without_likelihood(table)
            present = {key: names for key, names in optional.items() if find_column(table, *names)}
            wanted = (required | present).items()
            return {key: _quantity(table, key, names, name) for key, names in wanted}

        if isinstance(source, str) and self.catalogue.has(source):
            folder = Path(self.catalogue.name).parent
            for index, cell in enumerate(labels(self.catalogue.table, source)):
                if cell:
                    self.files.append(path := folder / cell)
                    yield index, columns_of(read_table(path), str(path)), str(path)
            return
        name = source_name(source, "the table of samples")
        table = read_table(source, expect=[n for names in required.values() for n in names])
        self.files.extend([] if isinstance(source, Table) else [Path(source)])
        columns = columns_of(table, name)
        for index, label, rows in self._groups(table, name):
            own = _flattened({key: values[rows] for key, values in columns.items()}, name)
            yield index, own, f"{name}: source {label}"

    def _groups(self, table: Table, name: str) -> Iterator[tuple[int, str, NDArray[np.intp]]]:
        names = (self.id_column,) if self.id_column else ID
        known = labels(self.everyone.table, *names, source=self.everyone.name)
        if len(set(known)) < len(known):
            raise SensmapError(f"{self.everyone.name}: two rows have the same {names[0]}")
        index_of = {
            label: n
            for n, label in enumerate(
                known[np.searchsorted(self.everyone.rows, self.catalogue.rows)]
            )
        }
        distinct, group = _distinct_labels(table, *names, *ID, source=name)
        sizes = np.bincount(group, minlength=len(distinct))
        if not np.isin(distinct[sizes > 0], known).any():
            raise SensmapError(f"{name}: none of its identifiers is in {self.everyone.name}")
        groups = np.split(np.argsort(group, kind="stable"), np.cumsum(sizes)[:-1])
        for label, rows in zip(distinct, groups, strict=True):
            if len(rows) and label in index_of:
                yield index_of[label], label, rows


def labels(table: Table, *names: str, source: object = "table") -> NDArray[np.str_]:
    """A column of identifiers as text, in which 7, 7.0 and 007 are the same."""
    distinct, where = _distinct_labels(table, *names, source=source)
    return distinct[where]


def _distinct_labels(
    table: Table, *names: str, source: object
) -> tuple[NDArray[np.str_], NDArray[np.intp]]:
    """The different `labels`, and which each row has. Millions of samples share a few thousand."""
    cells = np.ma.asarray(column(table, *names, source=source))
    values, where = np.unique(cells.data, return_inverse=True)
    plain = [cell.strip().removesuffix(".0") for cell in values.astype(str).tolist()]
    plain = [str(int(cell)) if cell.isdecimal() else cell for cell in plain]
    where[np.ma.getmaskarray(cells)] = len(plain)
    distinct, same = np.unique([*plain, ""], return_inverse=True)
    return distinct, same[where]


def sources_of_samples(table: Table, id_column: str | None, name: str) -> Catalogue:
    """A catalogue with a row for each source in a table of samples: that source's first."""
    if not find_column(_without_likelihood(table), *LOG_L):
        raise SensmapError(f"{name}: give --flux-column, or --samples with a column LOG_L")
    identifiers = _distinct_labels(table, *((id_column,) if id_column else ID), source=name)[1]
    first = np.sort(np.unique(identifiers, return_index=True)[1])
    return Catalogue(table[first], name, first + 1)


def log_column_densities(table: Table, *names: str, source: object) -> NDArray[np.float64]:
    """A column of N_H as its log in cm⁻², with NaN for none.

    A logarithm may be of the 10²² cm⁻² that XSPEC and BXA count in. Small numbers may as well be
    linear in that unit, so the column's name or unit must say which they are.
    """
    own = column(table, *names, source=source)
    values, unit = numbers(table, *names, source=source), declared_unit(own)
    where, known = f"{source}: column {own.name}", values[np.isfinite(values)]
    scale = scale_to(unit, "cm-2", where)
    is_log = parse_unit(unit)[1] or bool(re.search(r"(?i)log|^lg", own.name))
    if not is_log and (scale != 1 or np.any(known > 1e10)):
        # 0 is unabsorbed, and a negative value stands for none.
        linear = np.where(values >= 0, np.where(values > 0, values * scale, 1e20), np.nan)
        log_nh = np.log10(linear)
    elif scale != 1 or not np.all(np.abs(known) < 10):
        log_nh = values + np.log10(scale)
    elif is_log or not len(known) or len(set(known[known < 0])) > 1:  # One may stand for none.
        log_nh = values + 22
    else:
        raise SensmapError(
            f"{where}: {known[0]:g} may be N_H in 1e22 cm-2, or the log of that; "
            f"name the column '{own.name} (1e22 cm-2)' or LOG_NH"
        )
    if np.any((log_nh < 15) | (log_nh > 28)):
        raise SensmapError(
            f"{where}: give N_H as its log, such as 22.5, or with its unit, or leave it empty"
        )
    return log_nh


def _without_likelihood(table: Table) -> Table:
    """UltraNest's samples start with their weight and `logl`, which is their log-likelihood."""
    if [name.lower() for name in table.colnames[:2]] != ["weight", "logl"]:
        return table
    return table if table.colnames[1] == "logL" else table[[table.colnames[0], *table.colnames[2:]]]


def _quantity(table: Table, key: str, names: tuple[str, ...], source: str) -> NDArray[np.float64]:
    if key == "log_nh":
        return log_column_densities(table, *names, source=source)
    values = numbers(table, *names, source=source)
    if key != "log_l":
        return values
    own = column(table, *names)
    return values + np.log10(scale_to(declared_unit(own), "erg s-1", f"{source}: {own.name}"))


def _flattened(columns: Columns, name: str) -> Columns:
    """Vector cells hold all of a source's samples in one row, beside which a scalar repeats."""
    try:
        spread = np.broadcast_arrays(*(values.T for values in columns.values()))
    except ValueError:
        raise SensmapError(f"{name}: its vector columns differ in length") from None
    return {key: values.ravel() for key, values in zip(columns, spread, strict=True)}


def _samples(columns: Columns, where: str) -> Samples:
    log_l = np.maximum(columns["log_l"], 0)  # L = 0 is −∞
    # A quantity that is empty throughout was not sampled.
    redshift, log_nh = (
        None if key not in columns or np.isnan(columns[key]).all() else columns[key]
        for key in ("z", "log_nh")
    )
    weight, prior = (columns.get(key, np.ones_like(log_l)) for key in ("weight", "prior"))
    if not all(np.isfinite(x).all() for x in (log_l, redshift, log_nh, weight) if x is not None):
        raise SensmapError(f"{where}: a sample has an empty or infinite value")
    if not (weight.any() and np.all(weight >= 0) and np.all(prior > 0)):
        raise SensmapError(f"{where}: needs samples with WEIGHT >= 0 and PRIOR > 0")
    if not 25 < log_l.max() <= 60:
        raise SensmapError(
            f"{where}: LOG_L must be log10 of erg/s, such as 44.2, and not a log-likelihood"
        )
    return Samples(log_l, redshift, log_nh, weight / prior)


def _distribution(columns: Columns, where: str) -> Tabulated:
    order = np.argsort(columns["z"])
    redshift, density = columns["z"][order], columns["pdf"][order]
    valid = len(redshift) > 1 and redshift[0] >= 0 and np.all(np.diff(redshift) > 0)
    if not (valid and np.all((density >= 0) & (density < np.inf)) and density.any()):
        raise SensmapError(f"{where}: needs a PDF >= 0 at two or more distinct redshifts")
    return np.maximum(redshift, 1e-6), density


def read_rate_table(source: TableSource, highest_redshift: float) -> tuple[RateTable, str]:
    """A table of `Z`, `LOG_NH` and `RATE_PER_L` or `FLUX_PER_L`; and ``RATE`` or ``FLUX``."""
    table, name = read_table(source), source_name(source, "the rate table")
    values = ("RATE_PER_L", "FLUX_PER_L", "RATE")
    quantity = "FLUX" if find_column(table, *values) == find_column(table, values[1]) else "RATE"
    redshift, rate = (numbers(table, *n, source=name) for n in (REDSHIFT, values))
    log_nh = log_column_densities(table, *LOG_NH, source=name)
    unit = declared_unit(column(table, *values))
    per_luminosity = "" if amplitude_kind(unit) else " erg-1 s"  # It may be given for 1 erg/s.
    rate = rate * scale_to(unit, STANDARD[quantity] + per_luminosity, name)
    if not np.all((redshift > 0) & np.isfinite(redshift + log_nh + rate) & (rate >= 0)):
        raise SensmapError(f"{name}: every row needs a redshift > 0, a log N_H and a rate >= 0")
    (redshifts, row), (columns, place) = (
        np.unique(axis, return_inverse=True) for axis in (redshift, log_nh)
    )
    grid = np.full((len(redshifts), len(columns)), np.nan)
    grid[row, place] = np.log10(np.maximum(rate, 1e-99))
    if min(grid.shape) < 2 or grid.size != len(rate) or np.isnan(grid).any():
        raise SensmapError(f"{name}: needs one row for each pair of its redshifts and columns")
    if grid.max() > -25:
        raise SensmapError(f"{name}: the rate must be for a luminosity of 1 erg/s")
    if columns[0] > 21 or columns[-1] < 25:
        raise SensmapError(f"{name}: log N_H must run from 21 or less to 25 or more")
    if redshifts[-1] < highest_redshift * (1 - 1e-6):
        raise SensmapError(
            f"{name}: ends at z = {redshifts[-1]:g}, but the model runs to {highest_redshift:g}; "
            "extend it, or lower --redshift-range"
        )
    return RateTable(redshifts, columns, grid), quantity
