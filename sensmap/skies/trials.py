"""Drawing, searching and scoring numbered skies. Each has its own random stream."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from threading import Lock
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensmap.catalogues.on_field import Listed
from sensmap.crowding.surroundings import SourceCounts
from sensmap.detection.canvas import Canvas
from sensmap.detection.chain import Detector
from sensmap.maps.field import Field
from sensmap.skies.drawing import Sky, SkyMaker
from sensmap.skies.matching import owners

#: Clusters are drawn evenly in ln(rate), between these multiples of the median limit.
CLUSTER_RANGE = (0.5, 100.0)


class Clusters(NamedTuple):
    """β models to add to each sky."""

    per_deg2: float
    core_radius: float  # in pixels


@dataclass(frozen=True, eq=False)
class Plan:
    """All that a worker needs. `limits` is a map of rates, NaN where sources are not scored."""

    field: Field
    detml: float
    ext_ml: float
    counts: SourceCounts
    limits: NDArray[np.float32]
    resolved: NDArray[np.float32]  # the rate at which half of the sources enter the chain's model
    clusters: Clusters | None
    seed: int
    #: Tells this plan from others in a worker that keeps its set-up.
    token: str


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The true sources on scored pixels, and the entries there, of one sky or many.

    Attributes
    ----------
    pixel, true, is_cluster
        Each source's flat index in the field, its rate and its kind.
    fitted, is_extended
        The rate of its entry, or NaN if it has none; and that entry's class.
    entries, is_spurious
        The rate of every entry, and whether it belongs to no source.
    entry_count, background
        For each sky, its number of entries, and the fitted background's sum over the given one's,
        which is NaN for a user's lists.
    """

    pixel: NDArray[np.int32]
    true: NDArray[np.float32]
    is_cluster: NDArray[np.bool_]
    fitted: NDArray[np.float32]
    is_extended: NDArray[np.bool_]
    entries: NDArray[np.float32]
    is_spurious: NDArray[np.bool_]
    entry_count: NDArray[np.int64]
    background: NDArray[np.float64]

    @classmethod
    def join(cls, parts: Iterable["Outcomes"]) -> "Outcomes":
        parts = list(parts)
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


class Trials:
    """The skies of a plan."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.detector = Detector(plan.field, plan.detml, ext_ml=plan.ext_ml)
        self.maker = SkyMaker(self.detector, plan.counts, plan.resolved)

    def sky(self, number: int) -> tuple[Sky, np.random.Generator]:
        """A sky, and the stream from which its photons come."""
        random = np.random.default_rng([self.plan.seed, number])
        sky, clusters = self.maker.draw_sky(random), self.plan.clusters
        if clusters is not None:
            count = int(random.poisson(clusters.per_deg2 * self.maker.area_deg2))
            low, high = np.log(CLUSTER_RANGE)
            rates = self._median_limit * np.exp(random.uniform(low, high, count))
            places = self.maker.draw_positions(random, count)
            sky = sky.joined(Sky(places, rates, np.full(count, clusters.core_radius)))
        return sky, random

    def search(self, number: int) -> Outcomes:
        """Draw a sky, search it blindly, and score the list."""
        (sky, random), detector = self.sky(number), self.detector
        canvas = detector.new_canvas(self.maker.observe(sky, random))
        listed = self.listed(canvas)
        background = canvas.background.sum(dtype=float) / self.maker.background_counts
        return self.score(sky, listed, background)

    def listed(self, canvas: Canvas) -> Listed:
        """The chain's list for the counts on a canvas."""
        found = self.detector.entries(canvas, self.detector.search(canvas))
        return Listed(found.positions, found.rate, found.core_radius, found.detml)

    def score(self, sky: Sky, listed: Listed, background: float = np.nan) -> Outcomes:
        listed = Listed(*(column[~(listed.detml < self.plan.detml)] for column in listed))
        # An extended entry's position is only as good as its core radius.
        radii = np.fmax(self.detector.blend_radii(listed.positions), listed.core_radii)
        owner = owners(sky.positions, sky.rates, listed.positions, listed.rates, radii)
        fitted, is_extended = np.full(len(sky.rates), np.nan, "f4"), np.zeros(len(sky.rates), bool)
        fitted[owner[owner >= 0]] = listed.rates[owner >= 0]
        is_extended[owner[owner >= 0]] = listed.core_radii[owner >= 0] > 0
        pixel, is_listed = (
            self._scored_pixel(sky.positions),
            self._scored_pixel(listed.positions) >= 0,
        )
        scored = pixel >= 0
        return Outcomes(
            pixel=pixel[scored],
            true=sky.rates[scored].astype(np.float32),
            is_cluster=sky.core_radii[scored] > 0,
            fitted=fitted[scored],
            is_extended=is_extended[scored],
            entries=listed.rates[is_listed].astype(np.float32),
            is_spurious=owner[is_listed] < 0,
            entry_count=np.array([is_listed.sum()]),
            background=np.array([background]),
        )

    @cached_property
    def _median_limit(self) -> float:
        return float(np.nanmedian(self.plan.limits))

    def _scored_pixel(self, positions: NDArray) -> NDArray[np.int32]:
        """Flat indices, and −1 where the map has no limit."""
        limits, (x, y) = self.plan.limits, np.rint(positions).astype(np.int32).T
        inside = (x >= 0) & (x < limits.shape[1]) & (y >= 0) & (y < limits.shape[0])
        pixel = np.where(inside, y * limits.shape[1] + x, 0)
        return np.where(inside & (limits.reshape(-1)[pixel] > 0), pixel, -1).astype(np.int32)


_KEPT: dict[str, Trials] = {}
_SETTING_UP = Lock()


def trials_of(plan: Plan) -> Trials:
    """The set-up of a plan, which a process makes once, and a fork inherits."""
    with _SETTING_UP:
        if plan.token not in _KEPT:
            _KEPT.clear()
            _KEPT[plan.token] = Trials(plan)
        return _KEPT[plan.token]


def forget_trials() -> None:
    _KEPT.clear()


def search_skies(numbers: range, plan: Plan, threads: int) -> Outcomes:
    """A task for `Workers`."""
    return Outcomes.join(map(trials_of(plan).search, numbers))
