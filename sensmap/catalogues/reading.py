"""The one catalogue reader: emldetect, eSASS and pipeline source lists, and plain tables."""

import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from sensmap.errors import SensmapError
from sensmap.io.tables import TableSource, column, find_column, numbers, read_table, source_name

_RA = ("RA", "RA_DEG", "RAJ2000", "RA_ICRS", "SC_RA", "RA_CORR", "ALPHA_J2000")
_DEC = ("DEC", "DEC_DEG", "DEJ2000", "DECJ2000", "DE_ICRS", "SC_DEC", "DEC_CORR", "DELTA_J2000")
_DETML = ("DET_ML", "DETML", "EP_DET_ML", "EP_8_DET_ML", "SC_DET_ML", "DET_LIKE", "DET_LIKE_0")
_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "!=": operator.ne, "==": operator.eq}
_COMPARISONS |= {"=": operator.eq, "<": operator.lt, ">": operator.gt}
_CONDITION = re.compile(rf"\s*(.+?)\s*({'|'.join(_COMPARISONS)})\s*(.*?)\s*")
_TRUE, _FALSE = ("true", "t", "yes", "y", "1"), ("false", "f", "no", "n", "0", "")


@dataclass(frozen=True, eq=False)
class Catalogue:
    """A table with one row for each source. Columns are found whatever their letter case.

    Attributes
    ----------
    table
        The sources' rows, with all their columns.
    name
        What messages call the catalogue.
    rows
        Where each source stands among the file's rows, counted from 1.
    """

    table: Table
    name: str
    rows: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.table)

    def has(self, *names: str) -> bool:
        """Whether any of these columns is there."""
        return find_column(self.table, *names) is not None

    @property
    def has_positions(self) -> bool:
        return self.has(*_RA) and self.has(*_DEC)

    def numbers(self, *names: str) -> NDArray[np.float64]:
        """The first of these columns that is there, as floats, with NaN for an empty cell."""
        values = numbers(self.table, *names, source=self.name)
        if values.ndim != 1:
            raise SensmapError(f"{self.name}: column {names[0]} holds several values in a row")
        return values

    def detml(self, name: str | None = None) -> NDArray[np.float64] | None:
        """The column `name`, or else the detection likelihood under its usual names, if any."""
        if name is not None:
            return self.numbers(name)
        return self.numbers(*_DETML) if self.has(*_DETML) else None

    def positions(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Right ascension and declination in degrees. Two unnamed columns are taken as these."""
        unnamed = self.table.colnames == ["col1", "col2"]
        ra = self._degrees(("col1",) if unnamed else _RA, sexagesimal_unit="hourangle")
        dec = self._degrees(("col2",) if unnamed else _DEC, sexagesimal_unit="deg")
        self.require((np.abs(ra) <= 360) & (np.abs(dec) <= 90), "has no valid position in degrees")
        return ra, dec

    def require(self, valid: NDArray[np.bool_], complaint: str) -> None:
        """Refuse the catalogue, naming the first row that is not `valid`."""
        bad = self.rows[~valid]
        if len(bad):
            others = f" (and {len(bad) - 1} more)" if len(bad) > 1 else ""
            raise SensmapError(f"{self.name}: row {bad[0]}{others} {complaint}")

    def subset(self, keep: NDArray[np.bool_]) -> "Catalogue":
        """The sources where `keep` is true."""
        return replace(self, table=self.table[keep], rows=self.rows[keep])

    def where(self, conditions: str | Iterable[str]) -> "Catalogue":
        """The sources that meet every condition: ``is_agn``, ``class!=star`` or ``EXT<=0``."""
        chosen = self
        for condition in [conditions] if isinstance(conditions, str) else conditions:
            chosen = chosen.subset(chosen._meets(condition))
            if not len(chosen):
                raise SensmapError(f"{self.name}: no source meets {condition!r}")
        return chosen

    def _meets(self, condition: str) -> NDArray[np.bool_]:
        match = _CONDITION.fullmatch(condition)
        if match is None:
            return self._flags(condition.strip())
        name, sign, value = match[1], match[2], match[3].strip("'\"").casefold()
        kind = column(self.table, name, source=self.name).dtype.kind
        if kind == "b" and value in _TRUE + _FALSE:
            return _COMPARISONS[sign](self._flags(name), value in _TRUE)
        if kind in "USO" and sign in ("=", "==", "!="):
            words = self._words(name)
            if value not in words:  # a typing slip would otherwise leave every row in
                raise SensmapError(f"{self.name}: no row has {name} = {match[3]}")
            return _COMPARISONS[sign](words, value)
        try:
            bound = float(value)
        except ValueError:
            raise SensmapError(f"condition {condition!r}: {match[3]!r} is not a number") from None
        single = self.table[find_column(self.table, name)].dtype.str.endswith("f4")
        return _COMPARISONS[sign](self.numbers(name), float(np.float32(bound)) if single else bound)

    def _flags(self, name: str) -> NDArray[np.bool_]:
        if column(self.table, name, source=self.name).dtype.kind in "biuf":
            return np.nan_to_num(self.numbers(name)) != 0
        words = self._words(name)
        self.require(np.isin(words, _TRUE + _FALSE), f"is neither true nor false in column {name}")
        return np.isin(words, _TRUE)

    def _words(self, name: str) -> NDArray[np.str_]:
        cells = np.ma.filled(column(self.table, name, source=self.name).astype(str), "")
        return np.char.lower(np.char.strip(np.asarray(cells)))

    def _degrees(self, names: tuple[str, ...], sexagesimal_unit: str) -> NDArray[np.float64]:
        values = column(self.table, *names, source=self.name)
        if values.dtype.kind == "U" and all(re.search(r"\d[:hd ]\s*\d", cell) for cell in values):
            from astropy.coordinates import Angle

            try:
                return np.asarray(Angle(list(values), unit=sexagesimal_unit).deg)
            except ValueError as error:
                raise SensmapError(f"{self.name}: column {values.name}: {error}") from None
        is_angle = values.unit is not None and values.unit.is_equivalent("deg")
        return self.numbers(*names) * (values.unit.to("deg") if is_angle else 1.0)


def read_catalogue(source: TableSource, *, expect: Iterable[str] = ()) -> Catalogue:
    """Read a source list, from a path or a table.

    emldetect and eSASS lists give each source a row for every camera and band. Only its summary
    row is kept, which is the one with the lowest ``ID_INST`` and ``ID_BAND``.

    Parameters
    ----------
    source
        Anything that `read_table` reads.
    expect
        Names of columns that will be asked for, which help to find the header of a text file.
    """
    table = read_table(source, expect=[*expect, *_RA], hdu="SRCLIST")
    catalogue = Catalogue(table, source_name(source, "catalogue"), np.arange(1, len(table) + 1))
    if catalogue.has("ID_INST") and catalogue.has("ID_BAND"):
        return catalogue.subset(_summary_rows(catalogue))
    return catalogue


def _summary_rows(catalogue: Catalogue) -> NDArray[np.bool_]:
    # Summary rows have 0, or in some versions no value. A list made from one image, or cut
    # down to one band, has none, and then its only rows are the sources.
    camera, band = (np.nan_to_num(catalogue.numbers(name)) for name in ("ID_INST", "ID_BAND"))
    rank = np.maximum(camera, 0) * 1000 + np.maximum(band, 0)
    lowest = rank == rank.min(initial=np.inf)
    if not lowest.all() and rank.min() % 1000:
        raise SensmapError(
            f"{catalogue.name}: the list has rows for several cameras or bands but no summary "
            "rows (ID_BAND = 0); keep the rows of one camera and band"
        )
    return lowest
