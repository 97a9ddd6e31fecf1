"""The fits behind a finished survey, at given positions on the sky."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from astropy.wcs import WCS
from numpy.typing import ArrayLike, NDArray

from sensmap.coverage.footprint import Indices, find_hits
from sensmap.crowding.effects import Crowding
from sensmap.io.atomic import PathLike
from sensmap.maps.curves import MEAN, Curve
from sensmap.maps.field import Field
from sensmap.maps.methods.base import Method
from sensmap.observation.map_options import Setup
from sensmap.observation.moved_inputs import InputFinder
from sensmap.sky.caps import find_neighbours
from sensmap.survey.crowding import pointing_crowding
from sensmap.survey.folder import read_record
from sensmap.survey.joint import JointField, joint_fields
from sensmap.survey.patches import DEEPEST, JOINT
from sensmap.survey.pointings import OWN, Pointing, solve

if TYPE_CHECKING:
    from sensmap.detection.own_sources import OwnSources

Loader = Callable[[Pointing], Setup]


@dataclass(frozen=True, eq=False)
class CoveringFit:
    """One fit, and the positions that it covers.

    Attributes
    ----------
    pointings
        The names of the pointings whose images are in `field`.
    rate_per_flux
        The field's rate over a flux in erg cm⁻² s⁻¹. None for a survey without ECFs.
    rate_per_amplitude
        The field's rate over the S of the survey's last coverage table: `rate_per_flux` or,
        without ECFs, the number of `pointings`, whose rates the field adds up.
    indices, x, y
        The positions' places in the arrays that were given, and their pixels in `field`.
    is_deepest
        For each position, whether this fit has a lower MEAN limit than all those before it.
    own_sources
        On the grid of `field`, which is itself bare. None unless the survey went by them.
    crowding
        The pointing's sky, in the survey's amplitude.
    """

    pointings: tuple[str, ...]
    overlap: str
    field: Field
    wcs: WCS
    method: Method
    curves: tuple[Curve, ...]
    exposure_unit: str
    rate_per_flux: float | None
    rate_per_amplitude: float
    indices: Indices
    x: Indices
    y: Indices
    is_deepest: NDArray[np.bool_]
    own_sources: "OwnSources | None" = None
    crowding: Crowding | None = None


@dataclass(frozen=True, eq=False)
class _Hits:
    """The positions that a pointing covers, and its pixels there."""

    pointing: Pointing
    indices: Indices
    x: Indices
    y: Indices

    def only(self, chosen: NDArray) -> "_Hits":
        return _Hits(self.pointing, self.indices[chosen], self.x[chosen], self.y[chosen])

    @property
    def pixels(self) -> Indices:
        return np.column_stack([self.x, self.y])


def covering_fits(
    folder: PathLike, ra: ArrayLike, dec: ArrayLike, *, threads: int | None = None
) -> Iterator[CoveringFit]:
    """Yield the fits that cover positions in a survey, one at a time, by its overlap rule.

    A position outside the pointings or the regions is in none. For any other, the last fit with
    `is_deepest` set gives everything about *fitted* amplitudes: the MEAN and P limits and the pass
    probability. How the fits combine for *true* amplitudes depends on the rule:

    - ``deepest`` and ``joint``: only that fit counts. It is the pointing with the lowest MEAN limit
      there, or a field with the images of all the pointings that cover it.
    - ``any``: the position is in the fit of every pointing that covers it, and a source of true
      amplitude S is detected with probability 1 − Π(1 − Pₖ), each Pₖ being taken at the rate
      S × `rate_per_amplitude` of its own fit.

    Parameters
    ----------
    folder
        What `survey_coverage` wrote. Inputs are looked for where they were, then at the same place
        relative to it.
    ra, dec
        J2000 positions in degrees. Those that are not finite are in no fit.

    Raises
    ------
    SensmapError
        If an input that is needed is gone or has changed.
    """
    old_folder, overlap, pointings = read_record(Path(folder))
    ra, dec = (np.asarray(angle, float).reshape(-1) for angle in (ra, dec))

    @lru_cache(maxsize=2)
    def load(pointing: Pointing) -> Setup:
        setup = pointing.load(InputFinder(Path(folder), old_folder, pointing.digests).find)
        return _in_recorded_rate(setup, pointing)

    found = [
        _Hits(pointings[hits.number], hits.indices, hits.x, hits.y)
        for hits in find_hits([pointing.outline for pointing in pointings], ra, dec)
    ]
    if overlap == JOINT:
        yield from _joint_fits(found, len(ra), load)
    else:
        yield from _single_fits(found, len(ra), load, overlap, threads)


def _in_recorded_rate(setup: Setup, pointing: Pointing) -> Setup:
    if not pointing.shares_add_to_one:
        return setup
    observation = setup.observation
    scale = 1 / sum(image.share for image in observation.field.images)
    images = tuple(replace(image, share=scale * image.share) for image in observation.field.images)
    field = replace(observation.field, images=images)
    return replace(setup, observation=replace(observation, field=field))


def _single_fits(
    found: Sequence[_Hits], count: int, load: Loader, overlap: str, threads: int | None
) -> Iterator[CoveringFit]:
    """Reading a pointing takes longer than solving it, so each is read once, and not kept."""
    contenders, lowest = np.zeros(count, int), np.full(count, np.inf)
    for hits in found:
        contenders[hits.indices] += 1
    for hits in found:
        setup, is_deepest = load(hits.pointing), contenders[hits.indices] == 1
        if not is_deepest.all():
            contest = hits.only(~is_deepest)
            rates = solve(setup, contest.pixels, threads).rate[MEAN.name]
            limits = rates / hits.pointing.rate_per_amplitude
            is_deepest[~is_deepest] = limits < lowest[contest.indices]
            lowest[contest.indices] = np.fmin(limits, lowest[contest.indices])
        if overlap == DEEPEST:
            hits, is_deepest = hits.only(is_deepest), is_deepest[is_deepest]
        if len(hits.indices):
            fit, own = _own_fit(hits, setup, overlap), _own_sources(hits.pointing, setup)
            yield replace(fit, is_deepest=is_deepest, own_sources=own)


def _joint_fits(found: Sequence[_Hits], count: int, load: Loader) -> Iterator[CoveringFit]:
    taken = np.zeros(count, bool)
    neighbours = find_neighbours([hits.pointing.cap for hits in found]) if found else []
    for number, hits in enumerate(found):
        hits = hits.only(~taken[hits.indices])
        if len(hits.indices) == 0:
            continue
        taken[hits.indices] = True
        later = [found[other] for other in neighbours[number] if other > number]
        shared = [np.flatnonzero(np.isin(hits.indices, other.indices)) for other in later]
        covers = [
            (o.pointing, places) for o, places in zip(later, shared, strict=True) if len(places)
        ]
        setup = load(hits.pointing)
        own = _own_sources(hits.pointing, setup)
        for joint in joint_fields(hits.pointing, setup, hits.pixels, covers, load):
            fit = _own_fit(hits.only(joint.places), setup, JOINT)
            yield replace(
                fit,
                pointings=tuple(pointing.name for pointing in joint.pointings),
                field=joint.field,
                wcs=hits.pointing.grid(joint.box).wcs,
                rate_per_flux=fit.rate_per_flux and joint.rate_per_amplitude,
                rate_per_amplitude=joint.rate_per_amplitude,
                x=joint.pixels[:, 0],
                y=joint.pixels[:, 1],
                own_sources=own and _on_joint_field(own, joint),
            )


def _own_sources(pointing: Pointing, setup: Setup) -> "OwnSources | None":
    if pointing.sky != OWN:
        return None
    from sensmap.detection.own_sources import find_own_sources  # It brings scipy.ndimage.

    return find_own_sources(setup)


def _on_joint_field(own: "OwnSources", joint: JointField) -> "OwnSources":
    """The first pointing's sources, as points that every image of the joint fit sees."""
    if len(joint.pointings) == 1:
        return own
    from sensmap.detection.chain import Detector
    from sensmap.detection.own_sources import OwnSources

    positions = own.positions - (joint.box.left, joint.box.bottom)
    rates = own.rates * joint.rate_per_amplitude / joint.pointings[0].rate_per_amplitude
    detector = Detector(joint.field, own.detector.detml, keep_background=True)
    sources = detector.listed(positions, rates, np.zeros(len(rates)))
    backgrounds = [image.background for image in joint.field.images]
    return OwnSources(detector, sources, positions, rates, backgrounds)


def _own_fit(hits: _Hits, setup: Setup, overlap: str) -> CoveringFit:
    pointing = hits.pointing
    return CoveringFit(
        pointings=(pointing.name,),
        overlap=overlap,
        field=setup.observation.field,
        wcs=setup.observation.wcs,
        method=setup.method,
        curves=setup.curves,
        exposure_unit=pointing.exposure_unit,
        rate_per_flux=pointing.rate_per_flux,
        rate_per_amplitude=pointing.rate_per_amplitude,
        indices=hits.indices,
        x=hits.x,
        y=hits.y,
        is_deepest=np.ones(len(hits.indices), bool),
        crowding=pointing_crowding(pointing, setup),
    )
