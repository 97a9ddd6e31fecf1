"""Limit maps of a field."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from dataclasses import field as default
from functools import lru_cache
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from sensmap.calibration.choice import UNCORRECTED, Calibration
from sensmap.compiled.lanes import WIDTH
from sensmap.compiled.threads import mixed_thread_count, run_in_threads
from sensmap.errors import SensmapError
from sensmap.maps.curves import Curve
from sensmap.maps.dips import near_dips
from sensmap.maps.extent import Extent
from sensmap.maps.field import Field
from sensmap.maps.fixed_position import FIXED_POSITION, fix_position
from sensmap.maps.flags import Flag
from sensmap.maps.kernel import solver
from sensmap.maps.kernel.blocks import Plan, load_block, plan_blocks, plan_pixels
from sensmap.maps.kernel.discs import new_segment
from sensmap.maps.kernel.series import new_series
from sensmap.maps.neighbours import OUTSHONE, among_neighbours
from sensmap.maps.pixel_kinds import PixelKinds
from sensmap.maps.selection import Selection, complete_at
from sensmap.maps.sweep import Solved, Sweep
from sensmap.sky.pixel_areas import PixelArea
from sensmap.theory.detml import degrees_of_freedom, delta_c_from_detml

MAX_DETML = 1e6
MAX_IMAGES = 255


@dataclass(frozen=True, eq=False)
class LimitMaps:
    """Limits by curve name, and what goes with them. Float images are NaN outside the field.

    Attributes
    ----------
    counts, rate
        The limits. `rate` is empty without exposure maps.
    r_eml
        The residual R at the MEAN limit, where a fit has one.
    n_images, flags
        The images that cover each pixel, and its `Flag` bits.
    populations
        The pixels' selection functions, if they have any, under ``"counts"`` and ``"rate"``.
    selection
        If it was kept, each pixel's `Selection` in rate units, shape (parameter, y, x).
    extra_images
        A method's own images by name, each with its unit and its meaning.
    """

    counts: dict[str, NDArray[np.float32]]
    rate: dict[str, NDArray[np.float32]]
    r_eml: NDArray[np.float32] | None
    n_images: NDArray[np.uint8]
    flags: NDArray[np.uint8] | None
    populations: dict[str, PixelKinds]
    selection: NDArray[np.float32] | None
    extra_images: dict[str, tuple[NDArray, str | None, str]] = default(default_factory=dict)

    @property
    def area_deg2(self) -> float:
        return float(self.populations["counts"].area.sum())


def solve_limits(
    field: Field,
    *,
    detml: float,
    curves: Sequence[Curve],
    calibration: Calibration,
    pixel_area: PixelArea,
    extent: Extent | None = None,
    reported: NDArray[np.bool_] | None = None,
    threads: int | None = None,
    progress: Callable[[int], object] | None = None,
    keep_selection: bool = False,
) -> LimitMaps:
    """Solve all `curves` at every pixel that some image covers and that is `reported`.

    `progress` is called with the number of image rows just finished. Results do not depend on the
    number of `threads`.
    """
    question = _question(field, detml, curves, calibration, extent)
    planes = _curve_planes(curves)
    sweep = Sweep(field)
    maps = LimitMaps(
        counts={curve.name: sweep.image() for curve in curves},
        rate={curve.name: sweep.image() for curve in curves if field.has_exposure},
        r_eml=sweep.image(),
        n_images=np.zeros(field.shape, np.uint8),
        flags=np.zeros(field.shape, np.uint8),
        populations={},
        selection=sweep.image(len(Selection._fields)) if keep_selection else None,
    )

    def solve(plan: Plan) -> Solved:
        out = _solve_block(field, plan, calibration, extent, question, list(planes.values()))
        inside, area = out[:, *plan.inside], np.zeros(out.shape[1:])
        if reported is not None:
            np.copyto(inside, _blank_planes(len(planes), (1, 1)), where=~reported[plan.window])
        _copy_into(maps, plan, inside, planes)
        area[plan.inside] = pixel_area(*plan.window)
        return out[solver.SELECTION : solver.CURVES], out[solver.COUNTS_PER_RATE], area

    # Blocks are solved whole, so that regions change no digit of the pixels that they keep.
    plans = (p for p in plan_blocks(field) if reported is None or reported[p.window].any())
    maps.populations.update(sweep.run(solve, plans, threads, progress))
    return maps


@dataclass(frozen=True, eq=False)
class PixelLimits:
    """What `LimitMaps` holds, at a list of pixels. Floats are NaN where no image covers one.

    Without exposure maps, a rate is a number of counts.
    """

    rate: dict[str, NDArray[np.float32]]
    counts_per_rate: NDArray[np.float32]
    r_eml: NDArray[np.float32]
    on_chip: NDArray[np.float32]
    n_images: NDArray[np.uint8]
    flags: NDArray[np.uint8]
    selection: Selection


def limits_at(
    field: Field,
    pixels: NDArray[np.integer],
    *,
    detml: float,
    curves: Sequence[Curve],
    calibration: Calibration,
    extent: Extent | None = None,
    threads: int | None = None,
) -> PixelLimits:
    """`solve_limits` at `pixels` alone, which are whole (x, y) of shape (n, 2)."""
    question, planes = _question(field, detml, curves, calibration, extent), _curve_planes(curves)
    out = _blank_planes(len(planes), (len(pixels),))

    def solve(task: tuple[Plan, NDArray, tuple]) -> None:
        plan, mine, local = task
        solved = _solve_block(field, plan, calibration, extent, question, list(planes.values()))
        out[:, mine] = solved[:, *local]

    for _ in run_in_threads(solve, plan_pixels(field, pixels), mixed_thread_count(threads)):
        pass
    return PixelLimits(
        rate={curve.name: out[planes[curve.name]] for curve in curves},
        counts_per_rate=out[solver.COUNTS_PER_RATE],
        r_eml=out[solver.R_EML],
        on_chip=out[solver.ON_CHIP],
        n_images=out[solver.N_IMAGES].astype(np.uint8),
        flags=out[solver.FLAGS].astype(np.uint8),
        selection=Selection(*out[solver.SELECTION : solver.CURVES]),
    )


def _curve_planes(curves: Sequence[Curve]) -> dict[str, int]:
    """Where the kernel puts each curve."""
    names = [curve.name for kind in ("P", "C") for curve in curves if curve.kind == kind]
    return {"MEAN": solver.SELECTION} | {name: solver.CURVES + i for i, name in enumerate(names)}


def _blank_planes(curves: int, shape: tuple[int, ...]) -> NDArray[np.float32]:
    out = np.full((solver.CURVES + curves - 1, *shape), np.nan, np.float32)
    out[[solver.N_IMAGES, solver.FLAGS]] = 0
    return out


def thresholds(detml: float, images: int, *, extended: bool = False) -> NDArray[np.float64]:
    """The threshold in ΔC where 0, 1, … `images` images cover a pixel."""
    if not 0 < detml <= MAX_DETML:
        raise SensmapError(f"detml must be above 0 and at most {MAX_DETML:g}; got {detml:g}")
    dofs = [degrees_of_freedom(count, extended=extended) for count in range(1, images + 1)]
    return np.array([np.nan, *(_threshold(float(detml), dof) for dof in dofs)])


@lru_cache(maxsize=256)
def _threshold(detml: float, dof: int) -> float:
    return float(delta_c_from_detml(detml, dof))


def _question(
    field: Field,
    detml: float,
    curves: Sequence[Curve],
    calibration: Calibration,
    extent: Extent | None,
) -> solver.Question:
    if len(field.images) > MAX_IMAGES:
        raise SensmapError(f"at most {MAX_IMAGES} images can be fitted together")
    delta_c = thresholds(detml, len(field.images), extended=extent is not None)
    if extent:
        extent.check(field)
        calibration = extent.calibration_for(calibration, field)
    _check_grid(field, calibration, delta_c[1])
    ranges = np.array(
        [
            calibration.background_range,
            calibration.sharpness_range,
            (0, calibration.max_images),
            (-1, calibration.max_aliasing),
        ]
    ) * (0.999, 1.001)
    if not calibration.detml_range[0] <= detml <= calibration.detml_range[1]:
        ranges[2] = 0

    def probits(kind: str) -> NDArray[np.float32]:
        shares = [curve.percent / 100 for curve in curves if curve.kind == kind]
        return np.array([NormalDist().inv_cdf(share) for share in shares], np.float32)

    return solver.Question(
        thresholds=delta_c.astype(np.float32),
        percentile_probits=probits("P"),
        completeness_probits=probits("C"),
        rules=(calibration.mean_rule, calibration.dispersion_rule),
        ranges=ranges.astype(np.float32),
    )


def _check_grid(field: Field, calibration: Calibration, lowest_threshold: float) -> None:
    if calibration.grid is None:
        return
    name, origin = f"calibration {calibration.name}", calibration.grid.origin
    if len(field.images) == 1 and calibration.grid.r_eml.max() >= lowest_threshold:
        raise SensmapError(f"{name}: an r_eml reaches the threshold, ΔC = {lowest_threshold:.4g}")
    if origin is None:
        return
    for setting, made_with, used in [
        ("nu", origin.dof, degrees_of_freedom(len(field.images))),
        ("PSF", origin.psf, field.psf_label),
        ("ecut", f"{origin.ecut:.4g}", f"{field.ecut:.4g}"),
    ]:
        if made_with != used:
            raise SensmapError(
                f"{name} was made with {setting} {made_with}, but this fit has {used}"
            )


def _solve_block(
    field: Field,
    plan: Plan,
    calibration: Calibration,
    extent: Extent | None,
    question: solver.Question,
    rates: list[int],
) -> NDArray[np.float32]:
    """The kernel's planes, blank beyond `plan.inside`, with the `rates` planes per second."""
    block = load_block(extent.blurred(field) if extent else field, plan, calibration)
    out = _blank_planes(len(rates), block.wanted.shape)
    if extent is None or calibration.mean_rule == UNCORRECTED:
        segment, roots = new_segment(block), len(question.percentile_probits) + 2
        guesses = np.full((roots, 2, WIDTH), np.log(10), np.float32)
        solver.solve_block(block, segment, new_series(segment), question, guesses, out)
    if extent:
        from sensmap.maps.kernel.extended import emulate_block
        from sensmap.maps.kernel.extent_features import feature_planes

        planes = feature_planes(block, plan, field, extent, question)
        emulate_block(planes, question, extent.ext_ml is not None, out)
    if calibration is FIXED_POSITION:
        fix_position(out, question)
    for plane in rates:
        out[plane] /= block.exposure_unit
    out[solver.COUNTS_PER_RATE] *= block.exposure_unit
    inside = out[:, *plan.inside]
    if not field.has_exposure:
        doubtful = near_dips(field, plan.window) & (inside[solver.N_IMAGES] > 0)
        inside[solver.FLAGS][doubtful] += Flag.UNKNOWN_EXPOSURE.value
    if field.neighbours is not None:
        lit = _solve_block(field.lit, plan, calibration, extent, question, rates)[:, *plan.inside]
        _allow_for_neighbours(inside, lit, field.neighbours.rivals[plan.window], question)
    return out


def _allow_for_neighbours(
    out: NDArray, lit: NDArray, rivals: NDArray, question: solver.Question
) -> None:
    planes, solved = slice(solver.SELECTION, solver.CURVES), out[solver.SELECTION] > 0
    alone, raised = (Selection(*each[planes, solved]) for each in (out, lit))
    out[planes, solved] = crowded = among_neighbours(alone, raised, rivals[solved])
    first = solver.CURVES + len(question.percentile_probits)
    for plane, probit in enumerate(question.completeness_probits, start=first):
        # A faint neighbour lifts a source into the list, but that makes no limit deeper.
        out[plane, solved] = np.fmax(out[plane, solved], complete_at(crowded, probit))
    out[solver.FLAGS, solved] += Flag.OUTSHONE.value * (crowded.half > OUTSHONE * alone.half)


def _copy_into(maps: LimitMaps, plan: Plan, out: NDArray, planes: dict[str, int]) -> None:
    for name, image in maps.counts.items():
        np.multiply(out[planes[name]], out[solver.COUNTS_PER_RATE], out=image[plan.window])
    for name, image in maps.rate.items():
        image[plan.window] = out[planes[name]]
    assert maps.r_eml is not None and maps.flags is not None
    maps.r_eml[plan.window] = out[solver.R_EML]
    maps.n_images[plan.window] = out[solver.N_IMAGES]
    maps.flags[plan.window] = out[solver.FLAGS]
    if maps.selection is not None:
        maps.selection[:, *plan.window] = out[solver.SELECTION : solver.CURVES]
