"""The other sources in a survey's pointings: its one kind of sky, and that sky's effect."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from sensmap.coverage.field_crowding import field_crowding
from sensmap.crowding.beam import Beam
from sensmap.crowding.effects import Crowding
from sensmap.crowding.surroundings import SourceCounts
from sensmap.errors import SensmapError
from sensmap.observation.map_options import Setup
from sensmap.survey.pointings import EMPTY, OWN, TYPICAL, Fault, Pointing


def share_one_sky(checked: Sequence[Pointing | Fault]) -> list[Pointing | Fault]:
    """A survey has one response, so its pointings' own sources count only if all have them."""
    used = [each for each in checked if isinstance(each, Pointing) and each.is_in_regions]
    skies = {pointing.sky: pointing.name for pointing in reversed(used)}
    if len(skies) == 1:
        return list(checked)
    if EMPTY in skies:
        raise SensmapError(
            f"pointing {skies[EMPTY]} has sources none, and others have not; "
            "an empty sky is for all of a survey's pointings or for none"
        )
    note = f"a typical sky stands for its own sources, since {skies[TYPICAL]} has none"
    return [
        replace(each, sky=TYPICAL, notes=(*each.notes, note))
        if isinstance(each, Pointing) and each.sky == OWN
        else each
        for each in checked
    ]


def load_with_neighbours(pointing: Pointing) -> Setup:
    """The pointing's setup, whose field has its own sources if the survey goes by them."""
    setup = pointing.load()
    if pointing.sky != OWN:
        return setup
    from sensmap.detection.own_sources import find_own_sources  # It brings scipy.ndimage.

    field = find_own_sources(setup).field()
    return replace(setup, observation=replace(setup.observation, field=field))


def pointing_crowding(pointing: Pointing, setup: Setup) -> Crowding | None:
    """In the survey's amplitude."""
    if pointing.sky == EMPTY or (crowding := field_crowding(setup)) is None:
        return None
    crowding = replace(crowding, own_sources=pointing.sky == OWN)
    return crowding.scaled(1 / pointing.rate_per_amplitude)


def crowding_arrays(crowding: Crowding | None) -> dict[str, Any]:
    """What `stored_crowding` reads."""
    if crowding is None:
        return {}
    counts = {} if crowding.counts is None else {"counts": list(vars(crowding.counts).values())}
    return {"beam": crowding.beam.numbers, "own_sources": crowding.own_sources} | counts


def stored_crowding(arrays: Mapping[str, NDArray]) -> Crowding | None:
    if "beam" not in arrays:
        return None
    counts = SourceCounts(*arrays["counts"]) if "counts" in arrays else None
    return Crowding(Beam.from_numbers(arrays["beam"]), counts, bool(arrays["own_sources"]))


class MeanCrowding:
    """The patches' crowding, with their beams averaged by area."""

    def __init__(self) -> None:
        self.crowding: Crowding | None = None
        self._area = 0.0

    def add(self, crowding: Crowding | None, area: float) -> None:
        if crowding is None or area == 0:
            return
        so_far = self.crowding or crowding
        beam = Beam.mean([so_far.beam, crowding.beam], [self._area, area])
        self.crowding = replace(so_far, beam=beam, counts=so_far.counts or crowding.counts)
        self._area += area
