"""The main job: from background maps to limits and sky coverage."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from sensmap.api.map_result import SensitivityMap
from sensmap.astropy_types import takes_astropy
from sensmap.compiled.threads import run_in_threads
from sensmap.coverage.crowded import crowded_columns
from sensmap.coverage.extent_grid import ExtentGrid
from sensmap.coverage.field_crowding import field_crowding, has_own_sources
from sensmap.coverage.hdus import Columns
from sensmap.coverage.tables import coverage_table
from sensmap.crowding.completeness import crowding_factors
from sensmap.crowding.effects import Crowding
from sensmap.io.images import ImageSource
from sensmap.io.progress import progress_bar
from sensmap.maps.curves import MEAN, Curve
from sensmap.maps.flags import Flag
from sensmap.maps.limits import LimitMaps
from sensmap.maps.methods.choice import DEFAULT_METHOD
from sensmap.maps.methods.psf_fit import further_extents
from sensmap.observation.map_options import Setup, load_setup


@takes_astropy
def sensitivity_map(
    background: ImageSource,
    *,
    exposure: ImageSource = None,
    mask: ImageSource = None,
    ecf: Any = None,
    sky_background: Any = None,
    detml: float | None = None,
    percentiles: float | Iterable[float] = (),
    completeness: float | Iterable[float] = (),
    psf: Any = None,
    ecut: float | None = None,
    calibration: Any = None,
    instrument: Any = None,
    band: Any = None,
    optical_axis: Any = None,
    select: Any = None,
    spectrum: Any = None,
    exposure_time: float | None = None,
    extent: float | Iterable[float] | None = None,
    ext_ml: float | None = None,
    sources: Any = None,
    counts: Any = None,
    prior: Any = None,
    include: Any = None,
    exclude: Any = None,
    method: str = DEFAULT_METHOD,
    eef: float | None = None,
    false_probability: float | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> SensitivityMap:
    """Find how faint a point source could be detected at each pixel, and over how much sky.

    An image is a path (``file:HDU`` and ``file[HDU]`` name an extension), an HDU, or an
    ``(array, WCS)`` pair. A list of images is fitted jointly, as emldetect does.

    Parameters
    ----------
    background
        Background maps in counts per pixel, or a folder of a pipeline or of `detect`.
    exposure
        One map for each background, in s or cm² s. Without it there are limits in counts only.
    mask
        One for each background or camera. Pixels where it is zero are left out of the fit.
    ecf
        Energy conversion factors in 1e11 ct cm² erg⁻¹, one for each background. By default the
        catalogue's, where camera, filter and band are all known.
    sky_background
        Counts s⁻¹ arcmin⁻² on axis, to add to each particle-only background.
    detml
        The detection threshold, by default 6.
    percentiles
        Each adds a curve: at `P10`, 90% of the sources *fitted* at the limit pass.
    completeness
        Each adds a curve: at `C90`, 90% of the sources of that *true* flux are detected.
    psf
        ``king:R0_ARCSEC,ALPHA``, ``gaussian:FWHM_ARCSEC`` or a file. By default the camera's.
    ecut
        The fit radius in pixels, by default 15; up to 1, an encircled-energy fraction.
    calibration
        ``"none"``, ``"closed-form"`` or a grid file. By default the shipped calibration.
    instrument, band, optical_axis
        Override the headers, once for all images or once for each. A band is 1–9 or ``"LO:HI"``
        in keV; the axis is (RA, Dec) in degrees.
    select
        The cameras and bands to take from a pipeline folder, such as ``"pn:4"``.
    spectrum
        ``"GAMMA,NH"`` or a pair: an absorbed power law, with N_H in cm⁻². It sets the ECFs, the
        bands' shares and the PSF's energy. By default the mission's catalogue spectrum.
    exposure_time
        Scale background and exposure so that the highest exposure is this many seconds.
    extent
        The core radius, in arcsec, of a β model to take the point's place. With several, the maps
        are those of the first, and `extent_grid` has the selection function of all.
    ext_ml
        With `extent`, the likelihood at which the source must also be classed as extended.
    sources
        The field's own source list, whose sources crowd out others; ``"none"`` is an empty sky.
        By default a typical extragalactic sky, where band and flux are known. Crowding changes only
        what goes by true flux: the `C` curves, `AREA_TRUE` and the response.
    counts
        One image for each background, in which the sources are found, and any emission that the
        background lacks. By default a folder's own images.
    prior
        The source counts of the typical sky, as a `Prior` or a table as for `probe`.
    include, exclude
        Region files that limit which pixels are reported and counted. They leave the fit alone.
    method
        ``"aperture"`` detects by the counts in a circle instead, ``"band-fit"`` by one band's own
        likelihood, and ``"box"`` by esensmap's 3 × 3 Poisson recipe, to compare with old maps.
    eef, false_probability
        For apertures: the share of the local PSF that the circle holds, by default 0.75; and the
        chance that the background alone is detected in it, by default 4e-6.
    threads
        By default, all cores.
    progress
        Show a bar on a terminal if the work takes long.

    Raises
    ------
    SensmapError
        For bad input, with one line that names the file or option and the cause.

    Examples
    --------
    >>> result = sensitivity_map("bkg.fits", exposure="exp.fits", percentiles=[10])
    >>> result.flux["P10"], result.coverage["FLUX"]["AREA_TRUE"]
    >>> result.write("sens.fits")
    """
    options = {key: value for key, value in locals().items() if key not in ("threads", "progress")}
    if ecut is None:
        del options["ecut"]
    setup = load_setup(**options)
    return solve_setup(setup, threads=threads, progress=progress)


def solve_setup(
    setup: Setup, *, threads: int | None = None, progress: bool = False
) -> SensitivityMap:
    """`sensitivity_map`, for inputs that `load_setup` or `reload_setup` has already read."""
    setup.check_something_is_reported()
    field, crowding = setup.observation.field, field_crowding(setup)
    if has_own_sources(setup):
        from sensmap.detection.own_sources import find_own_sources  # It brings scipy.ndimage.

        field = find_own_sources(setup).field()
    with progress_bar(field.shape[0], "row", show=progress) as advance:
        limits = setup.method.limit_maps(
            field,
            setup.curves,
            setup.pixel_area,
            reported=setup.reported,
            threads=threads,
            progress=advance,
        )
    sums = {name.upper(): sums for name, sums in limits.populations.items()}
    maps = {"COUNTS": limits.counts} | ({"RATE": limits.rate} if limits.rate else {})
    if crowding is not None:
        _crowd_maps(limits, setup.curves, crowding)

    def table(quantity: str) -> Columns:
        columns = coverage_table(maps[quantity], setup.pixel_area, sums.get(quantity), threads)
        if crowding is None or quantity == list(maps)[-1]:
            return crowded_columns(columns, crowding)
        counts, rate = (np.log(sums[name].selection.limit) @ sums[name].area for name in maps)
        return crowded_columns(columns, crowding.scaled(np.exp((counts - rate) / limits.area_deg2)))

    columns = dict(zip(maps, run_in_threads(table, maps, threads), strict=True))
    result = SensitivityMap(
        setup=setup,
        counts=limits.counts,
        rate=limits.rate,
        n_images=limits.n_images,
        area_deg2=limits.area_deg2 if sums else float(columns["COUNTS"]["AREA_MEAN"][-1]),
        columns=columns,
        r_eml=limits.r_eml,
        flags=limits.flags,
        sums=sums,
        extra_images=limits.extra_images,
        crowding=crowding,
    )
    if further := further_extents(setup.method):
        setups = (replace(setup, method=method) for method in further)
        others = (solve_setup(own, threads=threads, progress=progress).coverage for own in setups)
        result = replace(result, extent_grid=ExtentGrid.of(chain([result.coverage], others)))
    return result


def _crowd_maps(limits: LimitMaps, curves: Iterable[Curve], crowding: Crowding) -> None:
    """Move the `C` curves onto the crowded sky, and flag the pixels that are too deep for that."""
    rates = limits.rate or limits.counts
    for curve in (curve for curve in curves if curve.kind == "C"):
        factors = crowding_factors(crowding, curve.percent, rates[curve.name])
        for maps in filter(None, (limits.counts, limits.rate)):
            maps[curve.name] *= factors
    sums = limits.populations["rate" if limits.rate else "counts"]
    if limits.flags is not None and 0.99 * sums.selection.limit.min() < crowding.confusion_limit():
        limits.flags[rates[MEAN.name] < crowding.confusion_limit()] |= Flag.CONFUSED.value
