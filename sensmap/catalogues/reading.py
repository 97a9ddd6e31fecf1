"""The one catalogue reader: emldetect, eSASS and pipeline source lists, and plain tables."""

import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from sensmap.catalogues import angles, names
from sensmap.catalogues.angles import Floats
from sensmap.errors import SensmapError
from sensmap.io.tables import (
    TableSource,
    amplitude_column,
    column,
    find_column,
    numbers,
    quantity_shown,
    read_table,
    source_name,
)

#: The quantity of emldetect's counts, which leave out the part of the PSF that misses the detector.
ON_CHIP_COUNTS = "COUNTS on chip"

_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "!=": operator.ne, "==": operator.eq}
_COMPARISONS |= {"=": operator.eq, "<": operator.lt, ">": operator.gt}
_CONDITION = re.compile(rf"\s*(.+?)\s*({'|'.join(_COMPARISONS)})\s*(.*?)\s*")
_TRUE, _FALSE = ("true", "t", "yes", "y", "1"), ("false", "f", "no", "n", "0", "")
# Detections of one source agree better than this. Lists that were joined reuse IDs far apart.
_SAME_SOURCE_DEG = 30 / 3600


@dataclass(frozen=True)
class Condition:
    """A comparison such as ``FLUX>2e-15``. A bare column of flags has no `sign` and no `value`."""

    column: str
    sign: str | None = None
    value: str | None = None


def parse_condition(text: str) -> Condition:
    """The parts of ``is_agn``, ``class!=star`` or ``EXT<=0``."""
    match = _CONDITION.fullmatch(text)
    return (
        Condition(match[1], match[2], match[3].strip("'\"")) if match else Condition(text.strip())
    )


@dataclass(frozen=True, eq=False)
class Amplitudes:
    """A `column` in erg cm⁻² s⁻¹, count s⁻¹ or counts, with NaN where a source has none.

    `quantity` is FLUX, RATE, COUNTS or `ON_CHIP_COUNTS`, or None if nothing shows which.
    """

    values: Floats
    quantity: str | None
    column: str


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
    position_columns
        Those of RA and Dec, if the user named them.
    all_rows
        The file's table, if it has further rows for single images or observations.
    """

    table: Table
    name: str
    rows: NDArray[np.int64]
    position_columns: tuple[str, str] | None = None
    all_rows: Table | None = None

    def __len__(self) -> int:
        return len(self.table)

    def has(self, *columns: str) -> bool:
        """Whether any of these columns is there."""
        return find_column(self.table, *columns) is not None

    @property
    def has_positions(self) -> bool:
        named = self.position_columns or names.position_columns(self.table)
        return bool(named) or angles.has_parts(self.table)

    def numbers(self, *columns: str, unit: str | None = None) -> Floats:
        """The first of these columns that is there, as floats, with NaN for an empty cell."""
        return self._flat(numbers(self.table, *columns, source=self.name, unit=unit), columns[0])

    def positions(self) -> tuple[Floats, Floats]:
        """Right ascension and declination in degrees. Two unnamed columns are taken as these."""
        if named := self.position_columns or names.position_columns(self.table):
            ra = self._flat(angles.degrees(self.table, named[0], self.name, is_ra=True), named[0])
            dec = self._flat(angles.degrees(self.table, named[1], self.name, is_ra=False), named[1])
        elif angles.has_parts(self.table):
            ra, dec = angles.from_parts(self.table, self.name)
        else:
            listed = ", ".join(self.table.colnames[:12])
            raise SensmapError(
                f"{self.name}: no column RA and DEC; name them with --position-columns. "
                f"It has {listed}{', ...' * (len(self.table.colnames) > 12)}"
            )
        self.require((np.abs(ra) <= 360) & (np.abs(dec) <= 90), "has no valid position in degrees")
        return ra, dec

    def pixel_positions(self) -> tuple[Floats, Floats] | None:
        """x and y counted from 0, if the list has them."""
        if not (self.has(*names.X) and self.has(*names.Y)):
            return None
        return self.numbers(*names.X) - 1, self.numbers(*names.Y) - 1

    def amplitudes(self, name: str | None = None, quantity: str | None = None) -> Amplitudes | None:
        """The column `name`, which holds `quantity` if that is given.

        Without a name it is the whole fit's `quantity`, or else its most physical one, if any.
        """
        kinds = [quantity] if quantity else list(names.AMPLITUDES)
        name = name or find_column(self.table, *(n for k in kinds for n in names.AMPLITUDES[k]))
        if name is None:
            return None
        own = column(self.table, name, source=self.name)
        values = self._flat(amplitude_column(self.table, name, quantity, source=self.name), name)
        quantity = quantity or quantity_shown(own)
        if quantity == "COUNTS" and names.ON_CHIP.fullmatch(own.info.name):
            quantity = ON_CHIP_COUNTS
        # A negative value stands for none, as -99 often does.
        values = np.where((values >= 0) & (values < np.inf), values, np.nan)
        return Amplitudes(values, quantity, own.info.name)

    def total_amplitudes(self, name: str, quantity: str | None = None) -> Amplitudes:
        """`amplitudes` as area curves take them: on-chip counts are divided by their MASKFRAC."""
        found = self.amplitudes(name, quantity)
        assert found is not None
        if found.quantity != ON_CHIP_COUNTS:
            return found
        fraction = re.sub(r"(?i)(?:S|(_)(?:8_)?)CTS$", r"\1MASKFRAC", found.column)
        on_chip = self.numbers(fraction) if self.has(fraction) else np.full(len(self), np.nan)
        self.require(
            np.isnan(found.values) | ((on_chip > 0) & (on_chip < 1.01)),
            f"has no {fraction}, and {found.column} leaves out the counts that miss the detector; "
            "use rates or fluxes",
        )
        return Amplitudes(found.values / on_chip, "COUNTS", found.column)

    @property
    def detml_column(self) -> str | None:
        """The column of the whole fit's likelihood, if it has one of the usual names."""
        return find_column(self.table, *names.DETML)

    def detml(self, name: str | None = None) -> Floats | None:
        """The column `name`, or else the `detml_column`, if any."""
        name = name or self.detml_column
        return None if name is None else self.numbers(name)

    def extents(self, pixel_arcsec: float | None = None) -> Floats:
        """Core radii in arcsec, 0 for a point. emldetect's are in pixels of `pixel_arcsec`."""
        if (name := find_column(self.table, *names.EXTENT)) is None:
            return np.zeros(len(self))
        in_pixels = names.is_in_pixels(self.table[name])
        if not (self.has("SCTS") if in_pixels is None else in_pixels):
            return np.fmax(self.numbers(name, unit="arcsec"), 0)
        radii = np.fmax(self.numbers(name), 0)
        if pixel_arcsec is None and radii.any():
            raise SensmapError(f"{self.name}: column {name} is in pixels, of no known size")
        return radii * (pixel_arcsec or 0)

    def role(self, name: str) -> str | None:
        """``position``, ``amplitude``, ``likelihood``, ``extent``, ``redshift`` or None."""
        own = column(self.table, name, source=self.name)
        named = self.position_columns or names.position_columns(self.table) or ()
        is_position = own.info.name in [find_column(self.table, each) for each in named]
        return "position" if is_position else names.role_of(own)

    def bound(self, condition: Condition) -> float:
        """A condition's number, which is in its column's unit, as `amplitudes` or `positions`."""
        if (role := self.role(condition.column)) == "amplitude":
            return self.amplitude_bound(condition)
        own, number = column(self.table, condition.column, source=self.name), _number(condition)
        if role != "position" or names.is_in_pixels(own):
            return number
        alone = Table({own.info.name: [number]}, units=[own.unit])
        return float(angles.degrees(alone, own.info.name, self.name, is_ra=False)[0])

    def amplitude_bound(self, condition: Condition) -> float:
        """`bound`, for a column that holds amplitudes whatever its name."""
        own, number = column(self.table, condition.column, source=self.name), _number(condition)
        # Only the whole column shows whether it holds logarithms.
        alone = Table({own.info.name: np.r_[number, self.numbers(own.info.name)]}, units=[own.unit])
        alone[own.info.name].info.meta = own.info.meta
        return float(amplitude_column(alone, own.info.name, source=self.name)[0])

    def require_distinct(self) -> None:
        """Refuse a catalogue of detections, such as 4XMM's, that lists a source more than once."""
        if not self.has("SRCID") or not (self.has_positions or self.has("DETID")):
            return
        ids = np.asarray(column(self.table, "SRCID"))
        _, first, source = np.unique(ids, return_index=True, return_inverse=True)
        again = first[source] != np.arange(len(self))
        if again.any() and self.has_positions:
            ra, dec = (angle - angle[first[source]] for angle in self.positions())
            apart = np.hypot(
                ((ra + 180) % 360 - 180) * np.cos(np.radians(self.positions()[1])), dec
            )
            again &= apart < _SAME_SOURCE_DEG
        self.require(
            ~again,
            "repeats an earlier SRCID; keep one detection of each source, as by --where OBS_ID=N",
        )

    def require(self, valid: NDArray[np.bool_], complaint: str) -> None:
        """Refuse the catalogue, naming the first row that is not `valid`."""
        bad = self.rows[~valid]
        if len(bad):
            others = f" (and {len(bad) - 1} more)" if len(bad) > 1 else ""
            raise SensmapError(f"{self.name}: row {bad[0]}{others} {complaint}")

    def subset(self, keep: NDArray[np.bool_]) -> "Catalogue":
        """The sources where `keep` is true."""
        if keep.all():
            return self
        return replace(self, table=self.table[keep], rows=self.rows[keep])

    def where(self, conditions: str | Iterable[str]) -> "Catalogue":
        """The sources that meet every condition: ``is_agn``, ``class!=star`` or ``EXT<=0``."""
        chosen = self
        for condition in [conditions] if isinstance(conditions, str) else conditions:
            chosen = chosen.subset(chosen._meets(parse_condition(condition)))
            if not len(chosen):
                raise SensmapError(f"{self.name}: no source meets {condition!r}")
        return chosen

    def _meets(self, condition: Condition) -> NDArray[np.bool_]:
        if condition.sign is None or condition.value is None:
            return self._flags(condition.column)
        name, compare = condition.column, _COMPARISONS[condition.sign]
        kind, value = column(self.table, name, source=self.name).dtype, condition.value.casefold()
        if kind.kind == "b" and value in _TRUE + _FALSE:
            return compare(self._flags(name), value in _TRUE)
        if kind.kind in "USO" and condition.sign in ("=", "==", "!="):
            words = self._words(name)
            if value not in words:  # a typing slip would otherwise leave every row in
                raise SensmapError(f"{self.name}: no row has {name} = {condition.value}")
            return compare(words, value)
        bound = _number(condition)
        is_single = kind.str.endswith("f4")
        return compare(self.numbers(name), float(np.float32(bound)) if is_single else bound)

    def _flags(self, name: str) -> NDArray[np.bool_]:
        if column(self.table, name, source=self.name).dtype.kind in "biuf":
            return np.nan_to_num(self.numbers(name)) != 0
        words = self._words(name)
        self.require(np.isin(words, _TRUE + _FALSE), f"is neither true nor false in column {name}")
        return np.isin(words, _TRUE)

    def _words(self, name: str) -> NDArray[np.str_]:
        cells = np.ma.filled(column(self.table, name, source=self.name).astype(str), "")
        return np.char.lower(np.char.strip(np.asarray(cells)))

    def _flat(self, values: Floats, name: str) -> Floats:
        if values.ndim != 1:
            raise SensmapError(f"{self.name}: column {name} holds several values in a row")
        return values


def read_catalogue(
    source: TableSource,
    *,
    expect: Iterable[str] = (),
    position_columns: Sequence[str] | None = None,
) -> Catalogue:
    """Read a source list, from a path or a table, with one row for each source.

    emldetect and eSASS lists give a source a row for every camera and band, and stacked XMM
    catalogues one for every observation. Only its summary row is kept.

    Parameters
    ----------
    source
        Anything that `read_table` reads.
    expect
        Names of columns that will be asked for, which help to find the table and its header.
    position_columns
        The names of RA and Dec, if they are not among the usual ones.
    """
    if position_columns is not None and (
        isinstance(position_columns, str) or len(position_columns) != 2
    ):
        raise SensmapError("position-columns takes two names: that of RA, and that of Dec")
    named = None if position_columns is None else (position_columns[0], position_columns[1])
    table = read_table(source, expect=[*expect, *(named or ()), *names.RA], hdu="SRCLIST")
    rows = np.arange(1, len(table) + 1)
    catalogue = Catalogue(table, source_name(source, "catalogue"), rows, named)
    for name in named or ():
        column(table, name, source=catalogue.name)
    is_source = _summary_rows(catalogue)
    return catalogue if is_source.all() else replace(catalogue, all_rows=table).subset(is_source)


def _number(condition: Condition) -> float:
    try:
        return float(condition.value or "")
    except ValueError:
        text = f"{condition.column}{condition.sign}{condition.value}"
        raise SensmapError(f"condition {text!r}: {condition.value!r} is not a number") from None


def _summary_rows(catalogue: Catalogue) -> NDArray[np.bool_]:
    if catalogue.has("ID_INST") and catalogue.has("ID_BAND"):
        return _lowest_image_rows(catalogue)
    if catalogue.has("SRCID") and catalogue.has("N_OBS", "N_CONTRIB"):
        # A stack leaves these null in the rows of single observations, which may be all it has.
        is_summary = catalogue.numbers("N_OBS", "N_CONTRIB") > 0
        return is_summary | ~is_summary.any()
    return np.ones(len(catalogue), bool)


def _lowest_image_rows(catalogue: Catalogue) -> NDArray[np.bool_]:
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
