"""A finished map or survey, solved again at a list of positions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sensmap.catalogues.measurements import MapImage
from sensmap.coverage.coverage import Coverage
from sensmap.coverage.reading import read_coverage
from sensmap.crowding.completeness import crowding_factors, crowding_loss
from sensmap.crowding.effects import Crowding
from sensmap.crowding.priors import Floats
from sensmap.errors import SensmapError
from sensmap.io.outputs import read_kind
from sensmap.io.tables import source_name
from sensmap.maps.curves import Curve
from sensmap.maps.delta_c import delta_c_moments
from sensmap.maps.methods.psf_fit import psf_fit_of
from sensmap.maps.selection import Selection, complete_at, detection_probability
from sensmap.observation.locations import Location, options_from_json
from sensmap.observation.map_options import Setup
from sensmap.observation.provenance import reload_setup
from sensmap.population.forward import ForwardKernel
from sensmap.probing.extents import Sizes, extent_of
from sensmap.probing.fields import Fit, map_fit, survey_fits

#: A map file, a survey's folder, or what `sensitivity_map` or `survey_coverage` returned.
ResultSource: TypeAlias = Any

# Solving a pixel alone and within a map agree far better than this.
_LARGEST_CHANGE = 0.02


@dataclass(frozen=True, eq=False)
class Places:
    """Arrays over positions, NaN or zero off the field. S is the result's most physical quantity.

    Attributes
    ----------
    limits
        In S, by curve name.
    selection
        The parameters of the deepest fit's `Selection` in S, (parameter, position).
    contenders
        Where a detection in any fit counts, the indices of each fit's positions, and its
        `selection` there. Empty where only the deepest fit counts.
    forward
        The values of a `ForwardKernel`.
    offaxis
        Arcmin from the optical axis, averaged over the deepest fit's images.
    cores
        The core radius that was solved for, in arcsec; zero for a point.
    is_own, is_as_asked
        Whether that source is the result's own, and whether it is the one that was asked for.
    is_known
        Whether one of the field's own sources lies there, and was left out of its neighbours.
    halves
        The true amplitude at which half of the sources are detected, before the `skies`.
    skies, sky_numbers
        Each fit's crowding, and which of them applies; −1 for none.
    """

    limits: dict[str, NDArray[np.float32]]
    selection: NDArray[np.float32]
    contenders: list[tuple[NDArray[np.int64], NDArray[np.float32]]]
    forward: NDArray[np.float32]
    rate_per_s: NDArray[np.float32]
    counts_per_s: NDArray[np.float32]
    on_chip: NDArray[np.float32]
    offaxis: NDArray[np.float32]
    n_images: NDArray[np.uint8]
    flags: NDArray[np.uint8]
    pointings: NDArray[np.object_]
    cores: NDArray[np.float32]
    is_own: NDArray[np.bool_]
    is_as_asked: NDArray[np.bool_]
    is_known: NDArray[np.bool_]
    halves: NDArray[np.float32]
    skies: list[Crowding]
    sky_numbers: NDArray[np.int32]

    def detection_probability(self, true: Floats) -> Floats:
        """The chance of a detection in any fit, for amplitudes with the positions last."""
        detected = np.zeros(true.shape)
        covered = np.flatnonzero(self.n_images)
        for rows, selection in self.contenders or [(covered, self.selection[:, covered])]:
            chance = detection_probability(Selection(*selection), true[..., rows])
            detected[..., rows] += (1 - detected[..., rows]) * chance
        for sky, rows in self.by_sky():
            detected[..., rows] -= crowding_loss(sky, true[..., rows], self.halves[rows])
        return detected.clip(0, 1)

    def by_sky(self) -> Iterator[tuple[Crowding, NDArray[np.intp]]]:
        """Each of the `skies`, with the positions that it applies to."""
        order = np.argsort(self.sky_numbers, kind="stable")
        starts = np.searchsorted(self.sky_numbers[order], np.arange(len(self.skies)))
        return zip(self.skies, np.split(order, starts)[1:], strict=True)


@dataclass(frozen=True, eq=False)
class LoadedResult:
    """A map with its inputs read again, or a survey, which has no `setup`."""

    coverage: Coverage
    setup: Setup | None = None

    @classmethod
    def load(cls, source: ResultSource) -> "LoadedResult":
        source = getattr(source, "folder", source)
        if isinstance(source, str | PathLike):
            path = Path(source, "coverage.fits") if Path(source).is_dir() else Path(source)
            if read_kind(path) == "SURVEY":
                return cls(read_coverage(path))
            setup, source = reload_setup(path), path
        elif isinstance(getattr(source, "setup", None), Setup):
            setup = source.setup
        else:
            raise SensmapError("the result must be a map file, a survey's folder or a map")
        name = source_name(source, "the map")
        if not setup.method.has_selection:
            raise SensmapError(
                f"{name}: the {setup.method.name} method has no probabilities to probe"
            )
        return cls(read_coverage(source), setup)

    @property
    def quantities(self) -> list[str]:
        """From the least physical to that of S."""
        every = ["COUNTS", "RATE", "FLUX"]
        return every[: every.index(str(self.coverage.quantity)) + 1]

    @property
    def detml(self) -> float | None:
        """The threshold, if detection is by the DET_ML of the whole fit."""
        return None if self.coverage.method == "band-fit" else self.coverage.detml

    @property
    def images(self) -> list[MapImage] | None:
        if self.setup is None:
            return None
        pairs = zip(self.setup.observation.inputs, self.setup.observation.field.images, strict=True)
        return [MapImage(own.camera, own.band, image.share, own.obs_id) for own, image in pairs]

    @property
    def has_sky(self) -> bool:
        return self.setup is None or self.setup.observation.wcs.has_celestial

    @property
    def inputs(self) -> list[Path]:
        if self.setup is not None:
            return [*self.coverage.inputs, *self.setup.files]
        from sensmap.survey.folder import FILES, MOSAICS, read_record

        def note(place: Location) -> Path:
            files.extend(place.real.glob("*") if place.real.is_dir() else [place.real])
            return place.real

        folder = self.coverage.inputs[0].parent
        files = [folder / name for name in FILES] + list(folder.glob(f"{MOSAICS}/*.fits"))
        for pointing in read_record(folder)[2]:
            options_from_json(pointing.options, note)
        return files

    def places(
        self,
        first: Floats,
        second: Floats,
        *,
        in_pixels: bool = False,
        curves: Iterable[Curve] = (),
        rungs: Floats | Sequence[float] = (),
        sizes: Sizes | None = None,
        threads: int | None = None,
    ) -> Places:
        """Solve at RA and Dec in degrees or, `in_pixels`, at x and y counted from zero.

        `curves` are solved beside the result's own, and the forward kernel at `rungs`.
        """
        own = [name for name in self.coverage.curves if name not in ("PROB", "TRUE")]
        curves = list(dict.fromkeys([*map(Curve.from_name, own), *curves]))
        places = _blank_places(len(first), curves, len(rungs))

        def solve(fit: Fit) -> None:
            sky_number = -1
            if fit.crowding is not None and fit.crowding.counts is not None:
                sky_number = len(places.skies)
                places.skies.append(fit.crowding)
            for method, rows, is_as_asked in (sizes or Sizes()).methods(
                fit.method, fit.field, fit.indices
            ):
                part = replace(fit.of(rows), method=method)
                for each, is_known in part.among_neighbours():
                    _solve(places, each, curves, np.asarray(rungs), threads)
                    places.is_known[each.indices[each.is_deepest]] = is_known
                deepest, extent = part.indices[part.is_deepest], extent_of(method)
                places.cores[deepest] = extent.core_arcsec if extent else 0
                places.sky_numbers[deepest] = -1 if extent else sky_number
                places.is_own[deepest] = extent == extent_of(fit.method)
                places.is_as_asked[deepest] = is_as_asked

        complete = [curve for curve in curves if curve.kind == "C"]
        if self.setup is not None:
            fit = map_fit(self.setup, first, second, in_pixels)
            solve(replace(fit, crowding=self.coverage.sky.crowding if self.coverage.sky else None))
            _crowd(places, complete)
            self._adopt_limits(places, fit.of(places.is_own[fit.indices]), own)
            return places
        for fit in survey_fits(self.coverage.inputs[0].parent, first, second, threads):
            solve(fit)
        _complete_in_any(places, complete)
        _crowd(places, complete)
        return places

    def _adopt_limits(self, places: Places, fit: Fit, curves: Sequence[str]) -> None:
        """Take the map's own limits, so that a cut agrees with its images to the last digit."""
        solved = places.limits["MEAN"][fit.indices]
        for curve in curves:
            image, _ = self.coverage.limit_maps(curve)[0].load()
            # At a known source, the map's C limits are those of a second one in the same place.
            own = fit.of(~places.is_known[fit.indices]) if curve.startswith("C") else fit
            places.limits[curve][own.indices] = image[own.pixels[:, 1], own.pixels[:, 0]]
        changes = abs(places.limits["MEAN"][fit.indices] / solved - 1)[solved > 0]
        if len(changes) and not np.median(changes) < _LARGEST_CHANGE:
            raise SensmapError(
                f"{self.coverage.name}: its limits are not those that this version of sensmap "
                "finds from its inputs; make it again"
            )


def _blank_places(count: int, curves: Sequence[Curve], rungs: int) -> Places:
    def blank(*leading: int) -> NDArray[np.float32]:
        return np.full((*leading, count), np.nan, np.float32)

    return Places(
        limits={curve.name: blank() for curve in curves},
        selection=blank(len(Selection._fields)),
        contenders=[],
        forward=blank(4, rungs),
        rate_per_s=blank(),
        counts_per_s=blank(),
        on_chip=blank(),
        offaxis=blank(),
        n_images=np.zeros(count, np.uint8),
        flags=np.zeros(count, np.uint8),
        pointings=np.full(count, "", object),
        cores=np.zeros(count, np.float32),
        is_own=np.ones(count, bool),
        is_as_asked=np.ones(count, bool),
        is_known=np.zeros(count, bool),
        halves=blank(),
        skies=[],
        sky_numbers=np.full(count, -1, np.int32),
    )


def _solve(
    places: Places, fit: Fit, curves: Sequence[Curve], rungs: Floats, threads: int | None
) -> None:
    """Fill in the positions where `fit` is the deepest so far."""
    fit.method.check_curves(curves)
    solved = fit.method.limits_at(fit.field, fit.pixels, curves, threads=threads)
    selection = np.array(solved.selection)
    selection[0] /= fit.rate_per_amplitude
    covered = solved.n_images > 0
    if fit.always_counts:
        places.contenders.append((fit.indices[covered], selection[:, covered]))
    kept = fit.is_deepest & covered
    rows, pixels = fit.indices[kept], fit.pixels[kept]
    places.selection[:, rows] = selection[:, kept]
    places.halves[rows] = complete_at(Selection(*selection[:, kept]), np.float32(0))
    for name, limits in places.limits.items():
        limits[rows] = solved.rate[name][kept] / fit.rate_per_amplitude
    places.rate_per_s[rows] = fit.rate_per_amplitude / len(fit.pointings)
    places.counts_per_s[rows] = solved.counts_per_rate[kept] * fit.rate_per_amplitude
    places.on_chip[rows], places.flags[rows] = solved.on_chip[kept], solved.flags[kept]
    places.n_images[rows], places.pointings[rows] = solved.n_images[kept], "+".join(fit.pointings)
    geometries = [image.geometry for image in fit.field.images]
    angles = sum(np.hypot(*own.detector_offsets(pixels).T) for own in geometries)
    places.offaxis[rows] = angles / (60 * len(geometries))
    if len(rungs) and len(rows):
        key = pixels @ (1, fit.field.shape[1])
        _, first, inverse = np.unique(key, return_index=True, return_inverse=True)
        rates = solved.selection.limit[kept][first, None] * np.exp(rungs)
        method = psf_fit_of(fit.method, "ΔC")
        # Given its fitted core radius, an extended source is fitted as any other of that shape.
        field = method.extent.blurred(fit.field) if method.extent else fit.field
        calibration = method.calibration
        ladder = delta_c_moments(field, pixels[first], rates, calibration, threads=threads)
        for plane, values in zip(
            places.forward, ForwardKernel.of_moments(ladder).values, strict=True
        ):
            plane[:, rows] = values[:, inverse]


def _crowd(places: Places, curves: Sequence[Curve]) -> None:
    """Move the completeness limits onto each position's sky."""
    for sky, rows in places.by_sky():
        for curve in curves:
            limits = places.limits[curve.name]
            limits[rows] *= crowding_factors(sky, curve.percent, limits[rows])


def _complete_in_any(places: Places, curves: Sequence[Curve]) -> None:
    """Where several pointings may each detect a source, move the completeness limits."""
    from sensmap.survey.any_pointing import CompletenessInAny

    covering = np.zeros(len(places.n_images), int)
    for rows, _ in places.contenders:
        covering[rows] += 1
    shared = np.flatnonzero(covering > 1)
    if len(shared) == 0:
        return
    ladder = CompletenessInAny(shared, places.selection[:, shared])
    for contender in places.contenders:
        ladder.add(*contender)
    places.halves[shared] = ladder.complete_at(0.5)
    for curve in curves:
        places.limits[curve.name][shared] = ladder.complete_at(curve.percent / 100)
