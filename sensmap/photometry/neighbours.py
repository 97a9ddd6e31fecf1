"""The field's detected sources, as a forced fit sees them: a neighbour, or the target itself."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sensmap.crowding.beam import BLEND_RADIUS
from sensmap.detection.chain import FAINTEST_LIGHT, Detector
from sensmap.detection.light import Sources
from sensmap.maps.cells import usable_planes
from sensmap.maps.field import Field, disc_offsets
from sensmap.photometry.positions import nearest_pixels
from sensmap.sky.pixels import Box, Window

#: Within this many radii of the PSF's noise-equivalent area, a bright point is the target itself.
#: An extended or a faint entry may be as much the target as a neighbour, out to the blend radius.
OWN_RADIUS = 0.65
# An entry is faint up to this many times the upper limit of blank sky, and may be a fragment up to
# the second.
_FAINT, _FRAGMENT = 10.0, 4.0
# Beyond this many, the fit of a neighbour does not feel the target. It is followed no
# farther than so many pixels.
_COUPLING_RADIUS = 2.5
_FARTHEST = 24
_LEAST_FREE_SHARE = 0.02
# Sources are taken out of the background together if the wings of each add less than this share
# to the background of the others.
_SLIGHT_WING = 0.01
# About the source counts of an upper limit where there is no background.
_FEWEST_COUNTS = 7.0


@dataclass(frozen=True, eq=False)
class KnownSources:
    """A field's sources: their (x, y), core radii in pixels, and `light` in each image.

    `sources` are what the `detector` lays the light of any of them from.
    """

    places: NDArray[np.float64]
    core_radii: NDArray[np.float64]
    light: Sequence[NDArray]
    detector: Detector
    sources: Sources


class Neighbours:
    """The `known` sources of a `bare` field, whose PSFs are the target's shape.

    Only those near `wanted` pixels are looked at closely. `point` is the field with the PSFs of
    a point source, and `core_radius` is the target's, in pixels.

    Attributes
    ----------
    field
        With all the sources' light in its backgrounds.
    """

    def __init__(
        self,
        bare: Field,
        known: KnownSources,
        wanted: NDArray[np.bool_] | None,
        point: Field,
        core_radius: float = 0.0,
    ) -> None:
        self._bare, self._known, self._places = bare, known, known.places
        self.field = _with_light(bare, known.light)
        self._own_radius, self._free_at_source = np.zeros((2, len(self._places)))
        self._nearest = np.full(bare.shape, -1, np.int32)
        self._free = np.ones(bare.shape, np.float32)
        distances, whole = np.full(bare.shape, np.inf, np.float32), Box.whole(bare.shape)
        widths = _widths(point, self._places)
        for source, place in enumerate(self._places):
            width = widths[source]
            may_be_blend = (
                known.core_radii[source] > 0 or _brightness(bare, known, place, width) < _FAINT
            )
            own = (BLEND_RADIUS if may_be_blend else OWN_RADIUS) * width + core_radius
            coupled = min(_COUPLING_RADIUS * (width + core_radius), 1.5 * bare.ecut, _FARTHEST)
            reach = int(np.ceil(max(coupled, own + 1)))
            box = Box.of_pixels(nearest_pixels(place[None])).grown(reach)
            shared = box.within(whole)
            window = shared.window()
            if shared.is_empty or not (wanted is None or wanted[window].any()):
                continue
            y, x = np.ogrid[window]
            distance = np.hypot(x - place[0], y - place[1])
            self._nearest[window][distance < distances[window]] = source
            np.fmin(distances[window], distance, out=distances[window])
            self._own_radius[source], self._free_at_source[source] = own, 1
            if own + 1 < coupled:
                free = _free_shares(self.field, point, place, reach, int(np.ceil(width)))
                self._free[window] *= free[shared.window(box)]
                self._free_at_source[source] = free[reach, reach]

    def __len__(self) -> int:
        return len(self._places)

    def nearest(self, positions: NDArray) -> tuple[NDArray[np.float64], NDArray[np.int32]]:
        """The distance in pixels to a source that is near, and its index if it is the target.

        They are NaN and −1 otherwise.
        """
        x, y = nearest_pixels(positions).T
        source = self._nearest[y, x]
        near, distance = source >= 0, np.full(len(positions), np.nan)
        distance[near] = np.hypot(*(positions[near] - self._places[source[near]]).T)
        source[near] = np.where(distance[near] <= self._own_radius[source[near]], source[near], -1)
        return distance, source

    def allowance(self, positions: NDArray, own: NDArray) -> tuple[NDArray, NDArray]:
        """What `Evidence.rescaled` takes to free the neighbours' rates and positions.

        Let κ be the share of the target's light that a neighbour's fit cannot mimic. If the search
        had the target in its model, freeing the neighbour turns ln L(r) into κ ln L(r). If not, the
        neighbour has also taken 1 − κ of the target's light, and it becomes ln L(κ r) / κ.
        """
        height, width = self._free.shape
        held = np.clip(positions, 0, (width - 1, height - 1))
        (left, low), (across, up) = (part.T for part in np.divmod(held, 1))
        free = np.zeros(len(positions))
        for x, along_x in ((left, 1 - across), (np.fmin(left + 1, width - 1), across)):
            for y, along_y in ((low, 1 - up), (np.fmin(low + 1, height - 1), up)):
                free += along_x * along_y * self._free[y.astype(int), x.astype(int)]
        for source in np.unique(own[own >= 0]):
            x, y = np.clip(nearest_pixels(self._places[source]), 0, (width - 1, height - 1))
            free[own == source] = self._free[y, x] / self._free_at_source[source]
        free = free.clip(_LEAST_FREE_SHARE, 1)
        return np.where(own >= 0, free, 1 / free), np.where(own >= 0, 1, free)

    def at_pixels(self, window: Window, wanted: NDArray) -> tuple[NDArray[np.bool_], NDArray]:
        """For a window's `wanted` pixels: whether a source is the target, and κ for the others."""
        is_own = np.zeros(wanted.shape, bool)
        y, x = np.nonzero(wanted & (self._nearest[window] >= 0))
        positions = np.column_stack([x + window[1].start, y + window[0].start]).astype(float)
        is_own[y, x] = self.nearest(positions)[1] >= 0
        return is_own[wanted], self._free[window][wanted].clip(min=_LEAST_FREE_SHARE)

    def fields(self, own: NDArray) -> Iterator[tuple[NDArray[np.intp], Field]]:
        """Indices into `own`, each set with a field that lacks the light of their own sources."""
        if (own < 0).any():
            yield np.flatnonzero(own < 0), self.field
        sources, backgrounds = self._known.sources, [i.background for i in self._bare.images]
        for group in self._far_apart(np.unique(own[own >= 0])):
            others = sources.take(np.setdiff1d(np.arange(len(self)), group))
            light = self._known.detector.light(others, backgrounds)
            yield np.flatnonzero(np.isin(own, group)), _with_light(self._bare, light)

    def _far_apart(self, sources: NDArray) -> list[list[int]]:
        # Wings fall as r⁻³ or so, and were laid out to where they are `FAINTEST_LIGHT`.
        wings = self._known.sources.reach.max(axis=1) * np.cbrt(FAINTEST_LIGHT / _SLIGHT_WING)
        reach = np.fmax(wings, self._bare.ecut) + self._bare.ecut
        groups: list[list[int]] = []
        for source in sources:
            for group in groups:
                apart = np.hypot(*(self._places[group] - self._places[source]).T)
                if np.all(apart > np.fmax(reach[group], reach[source])):
                    group.append(source)
                    break
            else:
                groups.append([source])
        return groups


def with_backgrounds(field: Field, backgrounds: Sequence[NDArray]) -> Field:
    pairs = zip(field.images, backgrounds, strict=True)
    return replace(field, images=tuple(replace(i, background=own) for i, own in pairs))


def _with_light(field: Field, light: Sequence[NDArray]) -> Field:
    """The light is zero where an image is unusable, so no such pixel becomes usable."""
    pairs = zip(field.images, light, strict=True)
    return with_backgrounds(field, [image.background + own for image, own in pairs])


def without_fragments(point: Field, known: KnownSources) -> KnownSources:
    """Leave out the faintest points, which may be peaks of an extended target's own light."""
    pairs = zip(known.places, _widths(point, known.places), strict=True)
    is_bright = np.array([_brightness(point, known, *pair) > _FRAGMENT for pair in pairs], bool)
    kept = np.flatnonzero(is_bright | (known.core_radii > 0))
    sources = known.sources.take(kept)
    light = known.detector.light(sources, [image.background for image in point.images])
    return KnownSources(known.places[kept], known.core_radii[kept], light, known.detector, sources)


def _brightness(bare: Field, known: KnownSources, place: NDArray, width: float) -> float:
    """The sources' light about a place, over a point's rough upper limit on blank sky."""
    box = Box.of_pixels(nearest_pixels(place[None])).grown(int(2 * width))
    window = box.within(Box.whole(bare.shape)).window()
    light = sum(image[window].sum() for image in known.light)
    background = sum(i.background[window].sum(where=i.usable(window)) for i in bare.images)
    in_beam = background * np.pi * width**2 / np.prod(box.shape)
    return float(light / (_FEWEST_COUNTS + 3 * np.sqrt(in_beam)))


def _widths(field: Field, places: NDArray) -> NDArray[np.float64]:
    """The radii of the noise-equivalent area 1 / Σp², in pixels."""
    offsets, power = disc_offsets(field.ecut).astype(float), np.zeros(len(places))
    for image in field.images if len(places) else ():
        p = image.psf.pixel_fractions(image.geometry, places, offsets)[:, 0]
        power += image.share * np.sum(p * p, axis=1)
    return (np.pi * power) ** -0.5


def _free_shares(
    field: Field, point: Field, place: NDArray, reach: int, margin: int
) -> NDArray[np.float32]:
    """κ of `Neighbours.allowance`, for a target on each pixel within `reach` of a point source.

    A target moves the fit of the source's rate and position, which does not know of it. 1 − κ is
    what that takes from the target's own fit, with the target at about its limit. On a bright
    background it is the square of their Fisher correlation.
    """
    half, (pixel,) = reach + margin, nearest_pixels(place[None])
    box = Box.of_pixels(pixel[None]).grown(half)
    parts = []
    for image, sharp in zip(field.images, point.images, strict=True):
        background, exposure = usable_planes(image, box).reshape(2, -1)
        own, wide = (
            psf.pixel_fractions(image.geometry, place[None], offsets)[0]
            for psf, offsets in (
                (sharp.psf, _square(half) - (place - pixel)),
                (image.psf, _square(half + reach)),
            )
        )
        side = 2 * half + 1
        shifted = sliding_window_view(wide[0].reshape(side + 2 * reach, -1), (side, side))
        gain = np.float32(image.share) * exposure
        target = shifted[::-1, ::-1].reshape(-1, side * side) * gain
        parts.append((np.fmax(background, np.float32(1e-6)), own * gain, target))

    caught = sum(target.sum(axis=1) for _, _, target in parts) + 1e-30
    faint = sum((target * target) @ (1 / background) for background, _, target in parts)
    rate = np.asarray(_FEWEST_COUNTS / caught + 3 / np.sqrt(faint + 1e-30), np.float32)
    whole = mimicked = np.zeros(len(rate))
    for background, source, target in parts:
        by_source = (source / background).astype(float)
        fisher = by_source @ source.T
        fisher += np.eye(3) * (1e-6 * np.trace(fisher) + 1e-30)
        moves = target @ np.linalg.solve(fisher, by_source).T.astype(np.float32)
        weighted = target / (background + rate[:, None] * target)
        whole = whole + np.vecdot(weighted, target)
        mimicked = mimicked + np.vecdot(weighted @ source.T, moves)
    free = (1 - mimicked / (whole + 1e-30)).clip(_LEAST_FREE_SHARE, 1)
    return free.reshape(2 * reach + 1, -1).astype(np.float32)


def _square(half: int) -> NDArray[np.float64]:
    """The offsets (dx, dy) of a square, row by row."""
    return np.mgrid[-half : half + 1.0, -half : half + 1.0].reshape(2, -1).T[:, ::-1].copy()
