"""A survey from its manifest to its folder: check, solve, combine, add up, paint."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from itertools import chain, compress
from os import PathLike as OsPath
from pathlib import Path
from typing import Any

from sensmap.errors import SensmapError
from sensmap.io.atomic import PathLike
from sensmap.io.frames import unit_vectors
from sensmap.io.locations import locations
from sensmap.io.map_hdus import Columns, amplitude_unit
from sensmap.io.results import write_hdulist, write_table
from sensmap.io.setup import DEFAULT_DETML
from sensmap.io.tables import TableSource
from sensmap.maps.field import DEFAULT_ECUT
from sensmap.plotting.style import FORMATS, check_picture, pending_figure, save_figure
from sensmap.survey import folder as names
from sensmap.survey import store as work
from sensmap.survey.agreement import agree, common_rate_per_flux
from sensmap.survey.depths import load_kernels, read_summary, solve_pointing
from sensmap.survey.folder import check_folder, publish, write_record
from sensmap.survey.joint import check_image_count
from sensmap.survey.manifest import Listing, list_pointings
from sensmap.survey.mosaics import (
    Source,
    limit_hdus,
    paint,
    plan_mosaics,
    plan_overview,
    summarise_footprint,
    write_mosaic,
)
from sensmap.survey.patches import DEEPEST, JOINT, Patch, combine_patch
from sensmap.survey.pointings import Fault, Pointing, check_pointing, code_digest
from sensmap.survey.result import SurveyCoverage
from sensmap.survey.rows import pointing_table
from sensmap.survey.settings import Settings, check_settings
from sensmap.survey.sky import find_neighbours
from sensmap.survey.store import Store
from sensmap.survey.totals import AMPLITUDE, COUNTS, Totals
from sensmap.survey.workers import Workers, open_workers


def survey_coverage(
    manifest: TableSource,
    output: PathLike,
    *,
    overlap: str = DEEPEST,
    detml: float = DEFAULT_DETML,
    percentiles: float | Iterable[float] = (),
    completeness: float | Iterable[float] = (),
    calibration: PathLike | None = None,
    ecf: Any = None,
    sky_background: Any = None,
    psf: Any = None,
    ecut: float = DEFAULT_ECUT,
    instrument: Any = None,
    band: Any = None,
    select: Any = None,
    include: Any = None,
    exclude: Any = None,
    skip_bad: bool = False,
    plot: PathLike | None = None,
    overwrite: bool = False,
    scheduler: Any = None,
    threads: int | None = None,
    progress: bool = False,
) -> SurveyCoverage:
    """Find the sky coverage of many pointings, counting each patch of sky once, and write it.

    All inputs are checked before anything is written. A run that was cut short resumes when it
    is called again.

    Parameters
    ----------
    manifest
        A table with a row for each image: `pointing`, `background`, `exposure`, and optionally
        `mask`, `ecf`, `sky_background`, `instrument`, `band` and `psf`. Paths are relative to its
        file. Or a folder of pipeline folders.
    output
        The folder for `coverage.fits`, `pointings.csv`, `survey.png` and `mosaics/`.
    overlap
        How the catalogue treats sky that several pointings cover: ``"deepest"`` takes the best
        pointing, ``"any"`` a detection in at least one, and ``"joint"`` fits all images together.
    detml, percentiles, completeness, calibration, ecut, select
        As for `sensitivity_map`.
    ecf, sky_background, psf, instrument, band
        As for `sensitivity_map`, for each pointing whose rows do not give them.
    include, exclude
        Regions, in sky coordinates, that limit which sky is reported and counted.
    skip_bad
        Leave out pointings that cannot be used, and list them, instead of stopping.
    plot
        One more copy of the picture, in the format that its suffix names.
    overwrite
        Whether a finished survey in `output` may be replaced.
    scheduler
        The address of a Dask scheduler, or a Dask cluster or client. Its workers must see the
        inputs and `output` at the same paths.
    threads
        The local cores to use; by default, all.
    progress
        Show bars on a terminal.

    Raises
    ------
    SensmapError
        For bad input, with one line that names every bad pointing and its cause.

    Examples
    --------
    >>> survey = survey_coverage("manifest.csv", "out", overlap="any", completeness=[90])
    >>> survey.area_deg2, survey.coverage["FLUX"]["AREA_TRUE"], survey.pointings
    """
    shared = {"ecf": ecf, "sky_background": sky_background, "psf": psf, "ecut": ecut}
    shared |= {"instrument": instrument, "band": band, "calibration": calibration}
    shared |= {"detml": detml, "percentiles": percentiles, "completeness": completeness}
    settings = check_settings(overlap, shared, include, exclude)
    listings = list_pointings(manifest, select)
    inputs = _input_files(manifest, listings, settings)
    folder = check_folder(output, overwrite=overwrite, inputs=inputs)
    if plot is not None:
        _check_plot(Path(plot), folder, overwrite, inputs)

    with open_workers(scheduler, threads, progress=progress) as workers:
        given = {"settings": settings.options, "regions": settings.regions, "code": code_digest()}
        checked = workers.run(check_pointing, listings, "checked", **given)
        checked = agree(checked, skip_bad=skip_bad)
        patches = _plan_patches(checked, settings)

        store = Store(folder / work.FOLDER)
        store.folder.mkdir(parents=True, exist_ok=True)
        _compute(patches, store, workers)
        staged = store.folder / "staged"
        result = _assemble(checked, patches, settings, store, staged, workers)
    _write(result, patches, staged, plot)
    return result


def _input_files(manifest: Any, listings: Sequence[Listing], settings: Settings) -> list[Any]:
    roles = ("background", "exposure", "mask", "psf")
    listed = [path for each in listings for role in roles for path in each.options.get(role, ())]
    given = [manifest, *listed, *chain(*settings.region_files.values())]
    files = [each for each in given if isinstance(each, str | OsPath)]
    return files + [place.path for place in locations(settings.options)]


def _check_plot(plot: Path, folder: Path, overwrite: bool, inputs: list[Any]) -> None:
    """A picture may go into the output folder before that exists."""
    is_in_new_folder = plot.resolve().parent == folder.resolve() and not folder.is_dir()
    if not (is_in_new_folder and plot.suffix.lower() in FORMATS):
        check_picture(plot, overwrite=overwrite, inputs=inputs)


def _plan_patches(checked: Sequence[Pointing | Fault], settings: Settings) -> list[Patch]:
    """In order of rank, so that the result does not depend on the order of the manifest."""
    used = (each for each in checked if isinstance(each, Pointing) and each.is_in_regions)
    ranked = sorted(used, key=lambda each: each.rank)
    patches = []
    for index, others in enumerate(find_neighbours([each.cap for each in ranked])):
        own = ranked[index]
        earlier = tuple(ranked[other] for other in others if other < index)
        later = tuple(ranked[other] for other in others if other > index)
        if settings.overlap == JOINT:
            middle = unit_vectors(own.cap.ra, own.cap.dec)
            check_image_count([each for each in (own, *earlier, *later) if each.cap.holds(middle)])
        patches.append(Patch(own, earlier, later, settings.overlap, settings.curves))
    return patches


def _compute(patches: Sequence[Patch], store: Store, workers: Workers) -> None:
    """Do whatever the store does not hold yet."""
    keys = {key for patch in patches for key in (patch.key, patch.own.key)}
    store.keep_only({*keys, names.PUBLISHING})
    unfinished = [patch for patch in patches if not store.has(patch.key)]
    if workers.client is None and len(unfinished) > 1:
        load_kernels(unfinished[0].own)
    if patches[0].overlap != JOINT:  # A joint fit has no use for the limits of single pointings.
        unsolved = [patch.own for patch in patches if not store.has(patch.own.key)]
        workers.run(solve_pointing, unsolved, "solved", store=store)
    workers.run(combine_patch, unfinished, "combined", store=store)


def _summaries(
    patches: Sequence[Patch], store: Store, workers: Workers
) -> dict[str, tuple[float, float]]:
    """Each pointing's own depth; for joint fits, the survey's depth within it."""
    if patches[0].overlap != JOINT:
        return {patch.own.name: read_summary(patch.own, store) for patch in patches}
    keys = {patch.own: patch.key for patch in patches}
    jobs = [[(each, keys[each]) for each in (*patch.earlier, patch.own)] for patch in patches]
    curves = len(patches[0].curves)
    found = workers.run(summarise_footprint, jobs, "summarised", store=store, curves=curves)
    return {patch.own.name: summary for patch, summary in zip(patches, found, strict=True)}


def _assemble(
    checked: Sequence[Pointing | Fault],
    patches: Sequence[Patch],
    settings: Settings,
    store: Store,
    staged: Path,
    workers: Workers,
) -> SurveyCoverage:
    """Add the patches up, and paint their mosaics in the folder `staged`."""
    curves, used = settings.curves, [patch.own for patch in patches]
    totals = {measure: Totals(measure, curves) for measure in (COUNTS, AMPLITUDE)}
    links, overlap_area = [], 0.0
    for patch in patches:
        with store.open(patch.key) as arrays:
            for total in totals.values():
                total.add(arrays)
            overlap_area += float(arrays["overlap_area"])
            links += [(patch.own, other) for other in compress(patch.earlier, arrays["touched"])]
    sums = totals[AMPLITUDE].sums()
    if len(sums.area) == 0:
        raise SensmapError("no pixel within the regions has a limit")
    columns = _columns(totals, used)
    units = {quantity: amplitude_unit(quantity, used[0].exposure_unit) for quantity in columns}
    quantity, unit = list(units.items())[-1]

    cards = settings.cards(used)
    groups = _groups(patches, links)
    mosaics = [each for n, group in enumerate(groups, start=1) for each in plan_mosaics(n, group)]
    (staged / names.MOSAICS).mkdir(parents=True)
    look = {"curves": curves, "quantity": quantity, "unit": unit, "cards": cards}
    written = workers.run(
        write_mosaic, mosaics, "mosaics", store=store, folder=staged / names.MOSAICS, **look
    )
    overview = plan_overview([(patch.own, patch.key) for patch in patches])
    painting = overview and paint(overview, store, len(curves))

    numbers = {own.name: n for n, group in enumerate(groups, start=1) for own, _ in group}
    folder, mosaics = store.folder.parent, list(compress(mosaics, written))
    return SurveyCoverage(
        folder=folder,
        mosaics=tuple(folder / names.MOSAICS / f"{mosaic.name}.fits" for mosaic in mosaics),
        overlap=settings.overlap,
        curves=curves,
        area_deg2=float(sums.area.sum()),
        overlap_area_deg2=overlap_area,
        columns=columns,
        units=units,
        response=totals[AMPLITUDE].response(),
        pointings=pointing_table(checked, numbers, _summaries(patches, store, workers), unit),
        cards=cards,
        overview=limit_hdus(painting, "OVERVIEW", unit, curves) if painting else (),
    )


def _columns(totals: dict[str, Totals], pointings: Sequence[Pointing]) -> dict[str, Columns]:
    counts, amplitude = totals[COUNTS].columns(), totals[AMPLITUDE].columns()
    if pointings[0].rate_per_flux is None:
        return {"COUNTS": counts, "RATE": amplitude}
    rate_per_flux = common_rate_per_flux(pointings)
    rate = {"RATE": amplitude | {"S": amplitude["S"] * rate_per_flux}} if rate_per_flux else {}
    return {"COUNTS": counts, **rate, "FLUX": amplitude}


def _groups(
    patches: Sequence[Patch], links: Sequence[tuple[Pointing, Pointing]]
) -> list[list[Source]]:
    """The patches that hang together through overlaps."""
    from scipy.cluster.hierarchy import DisjointSet

    joined = DisjointSet(patch.own for patch in patches)
    for link in links:
        joined.merge(*link)
    groups = defaultdict(list)
    for patch in patches:
        groups[joined[patch.own]].append((patch.own, patch.key))
    return list(groups.values())


def _write(
    result: SurveyCoverage, patches: Sequence[Patch], staged: Path, plot: PathLike | None
) -> None:
    write_hdulist(result.to_hdulist(), staged / names.COVERAGE)
    write_table(result.pointings, staged / names.TABLE, "POINTINGS")
    write_record(staged / names.RECORD, result.folder, result.overlap, [p.own for p in patches])
    figure = result.plot()
    save_figure(figure, staged / names.PICTURE)
    with nullcontext() if plot is None else pending_figure(figure, plot):
        publish(staged, result.folder)
