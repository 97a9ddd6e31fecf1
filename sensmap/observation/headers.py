"""What the header and the name of an input say about its observation."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from sensmap.io.images import SkyImage
from sensmap.missions.facts import Facts
from sensmap.missions.registry import recognise_mission


def read_facts(image: SkyImage) -> Facts:
    """The facts in one image's header, or else in its pipeline file name."""
    mission = recognise_mission(image.header, image.path)
    return mission.read_facts(image.header, mission.parse_name(image.path) if image.path else None)


def merge_facts(sources: Sequence[tuple[str, Facts]]) -> tuple[Facts, dict[str, str]]:
    """Each fact from the first source that has it, and that source's label."""
    values: dict[str, Any] = {}
    origins = {}
    for label, facts in reversed(sources):
        for field in fields(Facts):
            if getattr(facts, field.name) is not None:
                values[field.name], origins[field.name] = getattr(facts, field.name), label
    return Facts(**values), origins
