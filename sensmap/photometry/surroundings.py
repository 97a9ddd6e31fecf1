"""A field's background and sources, from its counts or from a list."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from sensmap.catalogues.on_field import read_listed
from sensmap.detection.chain import Detector
from sensmap.maps.field import Field
from sensmap.photometry.neighbours import (
    KnownSources,
    Neighbours,
    with_backgrounds,
    without_fragments,
)

if TYPE_CHECKING:
    from sensmap.photometry.loading import CountedField, Question


def surroundings(
    counted: "CountedField", question: "Question", wanted: NDArray[np.bool_] | None
) -> tuple[Field, Neighbours | None]:
    """The field with a background that holds no source, and the target's shape as its PSFs."""
    point = counted.observation.field
    detector = Detector(point, keep_background=counted.has_background)
    # Even with a list, a background comes from a search, or it would take in an unlisted target.
    if counted.sources is None or not counted.has_background:
        found = detector.detect(counted.counts)
        entries = found.entries
        known = KnownSources(
            entries.positions, entries.core_radius, found.models, detector, found.sources
        )
        if not counted.has_background:
            point = with_backgrounds(point, found.backgrounds)
    field = question.blurred(point)
    if counted.is_empty_sky:
        return field, None
    if counted.sources is not None:
        listed = read_listed(counted.sources, counted.observation)
        sources = detector.listed(listed.positions, listed.rates, listed.core_radii)
        light = detector.light(sources, [image.background for image in point.images])
        known = KnownSources(listed.positions, listed.core_radii, light, detector, sources)
    if question.extent is None:
        return field, Neighbours(field, known, wanted, point)
    known = without_fragments(point, known)
    return field, Neighbours(field, known, wanted, point, question.extent.core_pixels(point))
