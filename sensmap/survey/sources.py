"""One source list for a survey of `sensmap detect` folders, by the survey's own overlap rule."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table, vstack
from numpy.typing import NDArray

from sensmap.coverage.footprint import Indices, find_hits
from sensmap.io.outputs import stamped_primary, table_hdu, write_hdulist
from sensmap.io.tables import read_table
from sensmap.maps.curves import MEAN
from sensmap.observation.detection_folders import SOURCES, is_detection_folder
from sensmap.observation.locations import options_from_json
from sensmap.observation.requests import as_list
from sensmap.sky.caps import chord
from sensmap.sky.frames import unit_vectors
from sensmap.survey.folder import SOURCES_KIND
from sensmap.survey.patches import DEEPEST, JOINT
from sensmap.survey.pointings import Pointing, solve
from sensmap.survey.workers import Workers

# Two pointings' entries are one source within this many times their joint RADEC_ERR. The bounds,
# in pixels, allow for the pointings' astrometry, and keep a vague entry from taking a neighbour.
_MATCH_ERRORS, _MATCH_PIXELS = 3.0, (2.0, 5.0)


def write_sources(
    pointings: Sequence[Pointing], overlap: str, folder: Path, workers: Workers
) -> int | None:
    """Merge the pointings' lists into ``sources.fits``, and count its rows.

    Nothing is written unless every pointing has a list, nor for a joint fit, which needs a search
    of its own.
    """
    folders = [_folder_of(pointing) for pointing in pointings]
    if overlap == JOINT or not all(map(is_detection_folder, folders)):
        return None
    lists = [read_table(each / SOURCES) for each in folders]
    table = vstack(lists, metadata_conflicts="silent")
    home = np.repeat(np.arange(len(lists)), [len(each) for each in lists])
    ra, dec = (np.asarray(table[name], float) for name in ("RA", "DEC"))
    leader = _leaders(table, home, max(pointing.pixel_arcsec for pointing in pointings))
    # All entries of a source are judged at one place, so that exactly one pointing lists it.
    deepest = _deepest(pointings, ra[leader], dec[leader], workers)
    kept = home == deepest
    if overlap != DEEPEST:
        kept |= (leader == np.arange(len(table))) & (deepest >= 0) & ~np.isin(leader, leader[kept])
    table["POINTING"] = np.array([pointing.name for pointing in pointings])[home]
    table = table[kept]
    table.sort("DET_ML", reverse=True)
    table["ID"][:] = np.arange(1, len(table) + 1)
    table.meta = {"OVERLAP": overlap}
    hdus = [stamped_primary(SOURCES_KIND), table_hdu(table, "SOURCES")]
    write_hdulist(fits.HDUList(hdus), folder / SOURCES)
    return len(table)


def _folder_of(pointing: Pointing) -> Path:
    options = options_from_json(pointing.options, lambda place: place.path)
    return Path(as_list(options["background"])[0]).parent


def _leaders(table: Table, home: Indices, pixel_arcsec: float) -> Indices:
    """For each entry, the row of the most significant entry of the same source."""
    from scipy.spatial import KDTree

    least, most = np.multiply(_MATCH_PIXELS, pixel_arcsec)
    errors, places = np.asarray(table["RADEC_ERR"]), unit_vectors(table["RA"], table["DEC"])
    pairs = KDTree(places).query_pairs(chord(most / 3600), output_type="ndarray")
    rank = np.argsort(np.argsort(-np.asarray(table["DET_ML"]), kind="stable"))
    strong, weak = np.take_along_axis(pairs, np.argsort(rank[pairs], axis=1), axis=1).T
    arcsec = np.degrees(np.linalg.norm(places[strong] - places[weak], axis=1)) * 3600
    reach = np.fmax(_MATCH_ERRORS * np.hypot(errors[strong], errors[weak]), least)
    order = np.lexsort((arcsec, rank[strong]))
    order = order[((arcsec < reach) & (home[strong] != home[weak]))[order]]
    leader, filled = np.arange(len(table)), set()
    for one, other in zip(strong[order].tolist(), weak[order].tolist(), strict=True):
        if leader[one] == one and leader[other] == other and (one, home[other]) not in filled:
            leader[other] = one
            filled.add((one, home[other]))
    return leader


def _deepest(pointings: Sequence[Pointing], ra: NDArray, dec: NDArray, workers: Workers) -> Indices:
    """The pointing with the lowest MEAN limit at each position, or −1 outside the survey."""
    found = list(find_hits([pointing.outline for pointing in pointings], ra, dec))
    deepest, contenders = np.full(len(ra), -1), np.zeros(len(ra), int)
    for hits in found:
        deepest[hits.indices] = hits.number
        contenders[hits.indices] += 1
    found = [hits for hits in found if contenders[hits.indices].max() > 1]
    jobs = [(pointings[hits.number], np.column_stack([hits.x, hits.y])) for hits in found]
    lowest = np.full(len(ra), np.inf)
    for hits, limits in zip(found, workers.run(_mean_limits, jobs, "listed"), strict=True):
        is_lower = limits < lowest[hits.indices]
        lowest[hits.indices[is_lower]] = limits[is_lower]
        deepest[hits.indices[is_lower]] = hits.number
    return deepest


def _mean_limits(job: tuple[Pointing, Indices], threads: int) -> NDArray[np.float32]:
    pointing, pixels = job
    return solve(pointing.load(), pixels, threads).rate[MEAN.name] / pointing.rate_per_amplitude
