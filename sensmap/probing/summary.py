"""What `sensmap probe` prints."""

from collections.abc import Iterable
from itertools import count, takewhile

import numpy as np
from astropy.table import Table

from sensmap.io.summaries import labelled_lines
from sensmap.maps.curves import Curve
from sensmap.probing.ratios import FEWEST, median_ratio, ratios_by_angle

# A ratio this far from 1, and three errors, is worth a word.
_NOTABLE = 0.1


def summarise(table: Table, cautions: Iterable[str]) -> str:
    """A few labelled lines about the table that `probe` made."""
    meta, on_field = table.meta, table["ON_FIELD"].data
    limits, unit = table[f"{meta['QUANTITY']}_MEAN"], meta["SUNIT"]
    lines = [("Positions", f"{on_field.sum()} on the field, {np.sum(~on_field)} off it")]
    if on_field.any():
        median = np.median(limits.data[on_field])
        threshold = f" at DET_ML {meta['DETML']:g}" if "DETML" in meta else ""
        lines.append(("Limit", f"median MEAN {median:.3g} {unit}{threshold}"))
    kind = f" ({meta['FLUXKIND']})" if meta.get("FLUXKIND") not in (None, meta["FLUXCOL"]) else ""
    lines += [("Amplitude", meta["FLUXCOL"] + kind), ("DET_ML", meta["DETMLCOL"])]
    lines.append(("Prior", f"{meta['PRIOR']}, from a faint bound of {meta['FAINT']:.3g} {unit}"))
    lines.append(("Sky", f"C limits and P_DETECT are for a point source {meta['SKY']}"))
    if "FLUXKIND" in meta:
        lines += _source_lines(table)
    if "S_RATIO" in table.colnames:
        lines += _ratio_lines(table)
    for n in takewhile(lambda n: f"RANGE{n}" in meta, count(1)):
        text = (
            f"{meta[f'NCAT{n}']:.4g} detections fitted at {meta[f'RANGE{n}']}, and "
            f"{meta[f'NTRUE{n}']:.4g} whose true flux lies there ({meta[f'NFIT{n}']:.4g} if the "
            "prior is one of fitted fluxes)"
        )
        lines.append(("Expected", text))
    return labelled_lines([*lines, *(("Note", text) for text in cautions)])


def _ratio_lines(table: Table) -> list[tuple[str, str]]:
    offaxis, ratios = table["OFFAXIS"].data, table["S_RATIO"].data
    if (whole := median_ratio(offaxis, ratios)) is None:
        return [("Ratio", f"needs {FEWEST} point sources above the threshold")]
    text = f"amplitudes are {whole} times those that DET_ML implies (median of {whole.count})"
    rings = ratios_by_angle(offaxis, ratios)
    lines = [("Ratio", text)]
    for ring in rings if len(rings) > 1 else ():
        lines.append(("", f"{ring} at {ring.low:.1f} to {ring.high:.1f} arcmin ({ring.count})"))
    wrong = [own for own in (whole, *rings) if abs(own.median - 1) > max(_NOTABLE, 3 * own.error)]
    if wrong:
        worst = whole if whole in wrong else max(wrong, key=lambda own: abs(own.median - 1))
        where = "" if worst is whole else f" at {worst.low:.1f} to {worst.high:.1f} arcmin"
        text = f"The pipeline's limits{where} are {worst.median:.2f} times the map's"
        lines.append(("", f"{text}: check PSF, background, exposure, ECF and --ecut"))
    return lines


def _source_lines(table: Table) -> list[tuple[str, str]]:
    measured = np.isfinite(table["S_FIT"].data).sum()
    lines = []
    for name in table.colnames[table.colnames.index("S_FIT") :]:
        if name.startswith("ABOVE_"):
            curve = Curve.from_name(name.removeprefix("ABOVE_"))
            text = f"{table[name].sum()} of {measured}; at that limit, {curve.meaning}"
            lines.append((f"Above {curve.name}", text))
    below = table["BELOW_LIMIT"].data
    text = f"{below.sum()} of {measured} lie well below their local limit"
    if "DETML_USED" in table.colnames:
        weak = np.sum(below & (table["DETML_USED"].data < table.meta["DETML"]))
        text += f", {weak} of them with a DET_ML under the map's" if weak else ""
    if below.sum() > 0.02 * measured:
        text += ". Map and catalogue disagree: check band, cameras, ECF, background and threshold"
    return [*lines, ("Flagged", text)]
