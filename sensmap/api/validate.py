"""Checking a field's limits by injection and recovery."""

from typing import Any

from sensmap.api.table_result import TableResult
from sensmap.astropy_types import takes_astropy
from sensmap.io.images import ImageSource
from sensmap.maps.methods.psf_fit import psf_fit_of
from sensmap.observation.map_options import load_setup
from sensmap.simulation.validation import validation_summary, validation_table


@takes_astropy
def validate(
    background: ImageSource,
    *,
    fits: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    **options: Any,
) -> TableResult:
    """Inject sources at a field's own limits, and compare the pass rates with the promised ones.

    Sources are recovered by sensmap's reference fitter, at pixels drawn from the whole field and
    from beside its gaps. So this checks the calibration on your field; it does not check emldetect.

    Parameters
    ----------
    background, **options
        As for `sensitivity_map`. With no `percentiles` or `completeness`, six curves are checked.
    fits
        Sources for each pixel and curve. By default, what takes about ten seconds.
    seed
        The same seed gives the same result, whatever the number of `threads`.

    Returns
    -------
    TableResult
        A row for each `CURVE` and set of `PIXELS`, with `PROMISED`, `MEASURED` and its `ERROR`.
        For `MEAN` these are the limit over the simulated crossing; `NOISE` has no source.
    """
    setup = load_setup(background, **options)
    psf_fit_of(setup.method, "validate")
    table = validation_table(setup, fits, seed, threads)
    return TableResult("VALIDATE", table, validation_summary(table, setup), tuple(setup.files))
