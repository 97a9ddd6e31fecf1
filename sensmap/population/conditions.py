"""What a ``--where`` condition cuts: a kind of source, or the selection itself."""

import re
from dataclasses import dataclass
from enum import Enum

import numpy as np
from numpy.typing import NDArray

from sensmap.catalogues import names
from sensmap.catalogues.reading import Catalogue, parse_condition
from sensmap.io.tables import column, find_column

# A column that follows the flux or the likelihood this closely in rank is another measure of it.
_SAME_MEASURE = 0.85
_RANKED = 20_000


class Cuts(Enum):
    """What a condition cuts. The text says how to cut the selection with it."""

    POPULATION = ""
    MIN_FLUX = "min-flux"
    REDSHIFT_RANGE = "redshift-range"
    AMPLITUDE = "only a lower bound on the flux column (not on-chip counts) cuts the coverage too"
    LIKELIHOOD = "make the coverage for that threshold, with --detml"
    POSITION = "make the coverage for that part of the sky, with --include or --exclude"
    REDSHIFT = "only bounds on the redshift column can be applied, with no photoz or samples"
    LUMINOSITY = "use --luminosity-range"


_BY_ROLE = {"amplitude": Cuts.AMPLITUDE, "likelihood": Cuts.LIKELIHOOD, "position": Cuts.POSITION}
_BY_NAME = {
    Cuts.AMPLITUDE: r"ABOVE_.*|P_(PASS|DETECT)|S_(FIT|TRUE)",
    Cuts.LIKELIHOOD: r".*(SNR|SIGNIF).*|S/?N",
    Cuts.POSITION: r".*(OFF_?AX|MASKFRAC|ONTIME).*|THETA|(\w+_)?(EXP(OSURE|_MAP)?|BG_MAP)(_\d)?",
}
_LUMINOSITY = re.compile(r"(?i)(LO?G_?)?(L|L_?X.*|LUM.*)")


@dataclass(frozen=True)
class Cut:
    """A condition, what it cuts, and the `low` or `high` bound that it sets on the selection."""

    text: str
    cuts: Cuts
    low: float = -np.inf
    high: float = np.inf


def classify(
    text: str,
    catalogue: Catalogue,
    *,
    flux_column: str | None,
    detml_column: str | None,
    redshift_column: str | None,
    by_luminosity: bool,
) -> Cut:
    """The selection of source counts is in flux; `by_luminosity` it is in redshift too."""
    condition = parse_condition(text)
    name = column(catalogue.table, condition.column, source=catalogue.name).info.name
    is_low, is_high = (str(condition.sign).startswith(sign) for sign in "><")

    def is_column(other: str | None) -> bool:
        return other is not None and find_column(catalogue.table, other) == name

    if is_column(flux_column):
        # The areas go by total counts, so a cut in those on the chip is no cut in theirs.
        if is_low and not names.ON_CHIP.fullmatch(name):
            low = catalogue.amplitude_bound(condition)
            return Cut(text, Cuts.MIN_FLUX, low=low if 0 <= low < np.inf else 0.0)
        return Cut(text, Cuts.AMPLITUDE)
    if is_column(detml_column):
        return Cut(text, Cuts.LIKELIHOOD)
    if is_column(redshift_column) and (is_low or is_high):
        bound = {"low" if is_low else "high": catalogue.bound(condition)}
        return Cut(text, Cuts.REDSHIFT_RANGE, **bound)
    role = catalogue.role(name)
    if by_luminosity and (role == "redshift" or is_column(redshift_column)):
        return Cut(text, Cuts.REDSHIFT)
    if by_luminosity and _LUMINOSITY.fullmatch(name):
        return Cut(text, Cuts.LUMINOSITY)
    named = (cuts for cuts, pattern in _BY_NAME.items() if re.fullmatch(pattern, name, re.I))
    if cuts := next(named, None):
        return Cut(text, cuts)
    # A flag such as FLUX_OK is about the source, whatever its name.
    if is_low or is_high:
        if role in _BY_ROLE:
            return Cut(text, _BY_ROLE[role])
        for cuts, other in ((Cuts.AMPLITUDE, flux_column), (Cuts.LIKELIHOOD, detml_column)):
            if other and _rank_alike(catalogue.numbers(name), catalogue.numbers(other)):
                return Cut(text, cuts)
    return Cut(text, Cuts.POPULATION)


def _rank_alike(first: NDArray, second: NDArray) -> bool:
    both = np.flatnonzero(np.isfinite(first + second))
    both = both[:: 1 + len(both) // _RANKED]
    if len(both) < 20 or not np.ptp(first[both]) * np.ptp(second[both]):
        return False
    ranks = [np.searchsorted(np.sort(each[both]), each[both]) for each in (first, second)]
    return bool(abs(np.asarray(np.corrcoef(ranks))[0, 1]) > _SAME_MEASURE)
