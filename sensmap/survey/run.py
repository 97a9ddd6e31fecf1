"""A survey from its manifest to its folder: check, solve, combine, add up, paint."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, compress
from os import PathLike as OsPath
from pathlib import Path
from typing import Any

from sensmap.coverage.coverage import Coverage, FittedImage, stated_error, threshold_cards
from sensmap.coverage.crowded import CrowdedSky, crowded_columns
from sensmap.coverage.footprint import Footprint
from sensmap.coverage.hdus import Columns, amplitude_unit
from sensmap.coverage.reading import mosaic_images
from sensmap.crowding.effects import ISOLATED, Crowding
from sensmap.errors import SensmapError
from sensmap.io.outputs import escape, write_table
from sensmap.observation.locations import leaves, locations
from sensmap.sky.caps import find_neighbours
from sensmap.sky.frames import unit_vectors
from sensmap.survey import folder as names
from sensmap.survey import store as work
from sensmap.survey.agreement import agree, common_rate_per_flux, energies
from sensmap.survey.crowding import MeanCrowding, share_one_sky, stored_crowding
from sensmap.survey.depths import load_kernels, read_summary, solve_pointing
from sensmap.survey.folder import write_record
from sensmap.survey.joint import check_image_count
from sensmap.survey.manifest import Listing
from sensmap.survey.mosaics import (
    Source,
    limit_hdus,
    paint,
    plan_mosaics,
    plan_overview,
    summarise_footprint,
    write_mosaic,
)
from sensmap.survey.patches import JOINT, Patch, combine_patch
from sensmap.survey.pointings import Fault, Pointing, check_pointing, code_digest
from sensmap.survey.result import Survey
from sensmap.survey.rows import pointing_table
from sensmap.survey.settings import Settings
from sensmap.survey.sources import write_sources
from sensmap.survey.store import Store
from sensmap.survey.tiles import divide_sky, share_photons
from sensmap.survey.totals import AMPLITUDE, COUNTS, Totals
from sensmap.survey.workers import Workers


def run_survey(
    listings: Sequence[Listing],
    settings: Settings,
    folder: Path,
    workers: Workers,
    *,
    skip_bad: bool,
) -> tuple[Survey, Path]:
    """The survey, and the work folder in which its files wait to be published."""
    given = {"settings": settings.options, "regions": settings.regions, "code": code_digest()}
    checked = agree(workers.run(check_pointing, listings, "checked", **given), skip_bad=skip_bad)
    checked = share_one_sky(divide_sky(checked, workers))
    patches = _plan_patches(checked, settings)
    store = Store(folder / work.FOLDER)
    store.folder.mkdir(parents=True, exist_ok=True)
    _compute(patches, store, workers)
    staged = store.folder / "staged"
    survey = _assemble(checked, patches, settings, store, staged, workers)
    write_table(survey.pointings, staged / names.TABLE, "POINTINGS")
    write_record(staged / names.RECORD, folder, survey.overlap, [patch.own for patch in patches])
    return survey, staged


def input_files(manifest: Any, listings: Sequence[Listing], settings: Settings) -> list[Any]:
    roles = ("background", "exposure", "mask", "psf", "counts", "sources")
    listed = leaves([each.options.get(role) for each in listings for role in roles])
    given = [manifest, *listed, *chain(*settings.region_files.values())]
    files = [each for each in given if isinstance(each, str | OsPath)]
    return files + [place.path for place in locations(settings.options)]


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
        unsolved = [p.own for p in patches if not (p.is_plain_tile or store.has(p.own.key))]
        workers.run(solve_pointing, unsolved, "solved", store=store)
    workers.run(combine_patch, unfinished, "combined", store=store)


def _summaries(
    patches: Sequence[Patch], store: Store, workers: Workers
) -> dict[str, tuple[float, float]]:
    """Each pointing's own depth; for joint fits, the survey's depth within it."""
    joint = [patch for patch in patches if patch.overlap == JOINT and not patch.is_plain_tile]
    keys = {patch.own: patch.key for patch in patches}
    jobs = [[(each, keys[each]) for each in (*patch.earlier, patch.own)] for patch in joint]
    curves = len(patches[0].curves)
    found: Sequence[tuple[float, float]] = ()
    if jobs:
        found = workers.run(summarise_footprint, jobs, "summarised", store=store, curves=curves)
    summaries = {patch.own.name: summary for patch, summary in zip(joint, found, strict=True)}
    for patch in patches:
        if patch.own.name not in summaries:
            key = patch.key if patch.is_plain_tile else patch.own.key
            summaries[patch.own.name] = read_summary(key, store)
    return summaries


def _assemble(
    checked: Sequence[Pointing | Fault],
    patches: Sequence[Patch],
    settings: Settings,
    store: Store,
    staged: Path,
    workers: Workers,
) -> Survey:
    """Add the patches up, and paint their mosaics in the folder `staged`."""
    curves, used = settings.curves, [patch.own for patch in patches]
    totals = {measure: Totals(measure, curves) for measure in (COUNTS, AMPLITUDE)}
    links, overlap_area, uncalibrated, trials, mean = [], 0.0, 0.0, 0.0, MeanCrowding()
    for patch in patches:
        with store.open(patch.key) as arrays:
            for total in totals.values():
                total.add(arrays)
            area = float(arrays[f"{AMPLITUDE}_area"].sum())
            mean.add(stored_crowding(arrays), area)
            trials += float(arrays["trials"]) * area
            overlap_area += float(arrays["overlap_area"])
            uncalibrated += float(arrays["uncalibrated_area"])
            touched = compress(patch.earlier, arrays["touched"])
            # A tile is a mosaic already, and stays on its own grid.
            links += [(patch.own, each) for each in touched if not share_photons(patch.own, each)]
    sums = totals[AMPLITUDE].sums()
    if len(sums.area) == 0:
        raise SensmapError("no pixel within the regions has a limit")
    columns = _columns(totals, used, mean.crowding)
    units = {quantity: amplitude_unit(quantity, used[0].exposure_unit) for quantity in columns}
    quantity, unit = list(units.items())[-1]

    uncalibrated = min(uncalibrated / float(sums.area.sum()), 1.0)
    images = tuple(dict.fromkeys(FittedImage(i.camera, i.band) for own in used for i in own.images))
    cards = settings.cards(used)
    trials /= float(sums.area.sum())
    cards |= _image_cards(images)
    cards["TRIALS"] = trials, "[deg-2] independent places where noise can pass"
    if "CALERROR" in cards:
        cards["CALERROR"] = stated_error(cards["CALERROR"][0], uncalibrated), ""
        cards["UNCALIB"] = uncalibrated, "share of the area"
    words = f" {mean.crowding.words if mean.crowding else ISOLATED}"
    meanings = {c.name: settings.method.meaning(c) + words * (c.kind == "C") for c in curves}
    groups = _groups(patches, links)
    mosaics = [each for n, group in enumerate(groups, start=1) for each in plan_mosaics(n, group)]
    (staged / names.MOSAICS).mkdir(parents=True)
    look = {"quantity": quantity, "unit": unit, "cards": cards, "meanings": meanings}
    written = workers.run(
        write_mosaic, mosaics, "mosaics", store=store, folder=staged / names.MOSAICS, **look
    )
    overview = plan_overview([(patch.own, patch.key) for patch in patches])
    painting = overview and paint(overview, store, len(curves))

    numbers = {own.name: n for n, group in enumerate(groups, start=1) for own, _ in group}
    folder, mosaics = store.folder.parent, list(compress(mosaics, written))
    paths = tuple(folder / names.MOSAICS / f"{mosaic.name}.fits" for mosaic in mosaics)
    isolated = totals[AMPLITUDE].response()
    sky = CrowdedSky(mean.crowding, lambda: isolated) if mean.crowding else None
    response = sky.response(columns[quantity]) if sky else isolated
    coverage = Coverage(
        str(folder / names.COVERAGE),
        columns,
        units,
        footprint=Footprint([own.outline for own in used]),
        limit_images=mosaic_images(paths),
        find_response=lambda: response,
        detml=settings.method.numbers.get("detml"),
        method=settings.method.name,
        threshold=threshold_cards({key: value for key, value, _ in settings.method.cards()}),
        images=images,
        band=next(filter(None, map(energies, used)), None),
        uncalibrated=uncalibrated,
        trials=trials,
        sky=sky,
        inputs=[folder / names.COVERAGE],
    )
    return Survey(
        folder=folder,
        mosaics=paths,
        method=settings.method,
        overlap=settings.overlap,
        meanings=meanings,
        curves=curves,
        area_deg2=float(sums.area.sum()),
        overlap_area_deg2=overlap_area,
        coverage=coverage,
        pointings=pointing_table(checked, numbers, _summaries(patches, store, workers), unit),
        n_sources=write_sources(used, settings.overlap, staged, workers),
        cards=cards,
        overview=limit_hdus(painting, "OVERVIEW", unit, meanings) if painting else (),
    )


def _image_cards(images: Sequence[FittedImage]) -> dict[str, Any]:
    """As a map's header has them."""
    cards: dict[str, Any] = {"NIMAGES": (len(images), "pairs of camera and band")}
    for number, (camera, band) in enumerate(images, start=1):
        cards |= {f"CAM{number}": escape(camera)} if camera else {}
        cards |= {f"BAND{number}": f"{band[0]:g}:{band[1]:g}"} if band else {}
    return cards


def _columns(
    totals: dict[str, Totals], pointings: Sequence[Pointing], crowding: Crowding | None
) -> dict[str, Columns]:
    ratio = totals[COUNTS].typical_limit() / totals[AMPLITUDE].typical_limit()
    counts = crowded_columns(totals[COUNTS].columns(), crowding and crowding.scaled(ratio))
    amplitude = crowded_columns(totals[AMPLITUDE].columns(), crowding)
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
