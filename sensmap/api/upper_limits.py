"""How bright a source can be, given the counts that were seen."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from astropy.table import Table

from sensmap.api.table_result import TableResult
from sensmap.api.upper_limit_map import UpperLimitMap
from sensmap.astropy_types import takes_astropy
from sensmap.errors import SensmapError
from sensmap.io.images import ImageSource
from sensmap.photometry import tables
from sensmap.photometry.loading import Question, load_field, manifest_among
from sensmap.photometry.measuring import DEFAULT_CONFIDENCE
from sensmap.photometry.summary import own_quantities, summarise
from sensmap.photometry.targets import Targets


@takes_astropy
def upper_limits(
    counts: ImageSource,
    *,
    background: ImageSource = None,
    exposure: ImageSource = None,
    at: Any = None,
    position_columns: Sequence[str] | None = None,
    confidence: float = DEFAULT_CONFIDENCE,
    method: str = "psf-fit",
    eef: float | None = None,
    sources: Any = None,
    extent: float | None = None,
    threads: int | None = None,
    progress: bool = False,
    **options: Any,
) -> TableResult | UpperLimitMap:
    """Find the upper limit and the forced flux of a source, at positions or at every pixel.

    The limit is Bayesian: that of the Poisson likelihood of the PSF at the position, with a flat
    prior on one non-negative flux for all images. It is for the source's total.

    Parameters
    ----------
    counts
        One counts image, a list of images to fit jointly, or a pipeline or `detect` folder. Or a
        survey's manifest with a column `counts`, for a light curve.
    background
        One map for each image, with no source in it. By default it is fitted, as by `detect`.
    exposure
        One map for each image. With a background it may be left out, for limits in counts only.
    at
        A table with RA and DEC or its file, a `SkyCoord`, or (RA, Dec) in degrees. Without it, the
        result is maps.
    position_columns
        The table's columns of RA and Dec, if not the usual ones.
    confidence
        One-sided. The default is 3σ.
    method, eef
        ``"aperture"`` gives the limit of Kraft, Burrows & Nousek (1991) instead, in the circle that
        holds `eef` of the local PSF, by default 0.75.
    sources
        The neighbours that join the background: a source list, or ``"none"``. By default they are
        found in the counts. A source at the position itself is always left out.
    extent
        The target's core radius in arcsec, as for `sensitivity_map`. By default it is a point.
    threads, progress
        As for `sensitivity_map`.
    **options
        `mask`, `ecf`, `sky_background`, `psf`, `ecut`, `instrument`, `band`, `optical_axis`,
        `select` and `spectrum`, as for `sensitivity_map`.

    Returns
    -------
    TableResult or UpperLimitMap
        With `at`, a row for each position. One off the field has `ON_FIELD` false, and NaN. For a
        manifest, there is a row for each pointing that covers it and a `COMBINED` one for all.

    Examples
    --------
    >>> found = upper_limits("counts.fits", exposure="exp.fits", at=(150.02, 2.01))
    >>> found.table["FLUX_UPPER", "FLUX", "FLUX_LO", "FLUX_HI", "DET_ML"]
    >>> upper_limits("counts.fits", background="bkg.fits", exposure="exp.fits").write("upper.fits")
    """
    question = Question.checked(confidence, method, eef, extent, threads)
    if position_columns is not None and at is None:
        raise SensmapError("position-columns names columns of the table in --at; give that too")
    targets = None if at is None else Targets.read(at, position_columns)
    options |= {"background": background, "exposure": exposure}
    if (manifest := manifest_among(counts)) is not None:
        table, inputs = _light_curves(
            manifest, targets, question, options | {"sources": sources}, progress
        )
        kind = "LIGHTCURVE"
    else:
        counted = load_field(counts, sources=sources, **options)
        if targets is None:
            return UpperLimitMap.solve(counted, question, progress=progress)
        table, inputs = tables.position_table(counted, targets, question), list(counted.files)
        kind = tables.KIND
    assert targets is not None
    text = summarise(table, question, own_quantities(table))
    return TableResult(kind, table, text, (*inputs, *targets.paths))


def _light_curves(
    manifest: Any, targets: Targets | None, question: Question, options: dict, progress: bool
) -> tuple[Table, list[Path]]:
    from sensmap.photometry.light_curves import light_curve_table
    from sensmap.survey.manifest import list_pointings

    if targets is None:
        raise SensmapError("a manifest has no one pixel grid to map; give positions with --at")
    for name in ("background", "exposure", "mask", "optical_axis"):
        if options.pop(name, None) is not None:
            raise SensmapError(f"{name.replace('_', '-')} is for one pointing, not for a manifest")
    listings = list_pointings(manifest, options.pop("select", None), for_counts=True)
    table, inputs = light_curve_table(listings, targets, question, options, progress=progress)
    return table, inputs if isinstance(manifest, Table) else [*inputs, Path(manifest)]
