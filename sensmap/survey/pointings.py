"""Checking one pointing, the small record that is kept of it, and loading it again."""

import hashlib
import json
import pickle
import threading
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sensmap.coverage.field_crowding import has_own_sources, is_crowded
from sensmap.coverage.footprint import Outline, mask_from_text, pack_mask
from sensmap.errors import SensmapError
from sensmap.io.images import read_image
from sensmap.maps.field import Field
from sensmap.maps.limits import PixelLimits
from sensmap.missions.ecf import ECF_UNIT
from sensmap.missions.registry import recognise_mission
from sensmap.observation.locations import (
    InMemory,
    Location,
    file_state,
    leaves,
    located,
    options_from_json,
    options_to_json,
)
from sensmap.observation.map_options import Setup, load_setup
from sensmap.observation.moved_inputs import file_digest
from sensmap.observation.records import Observation
from sensmap.sky.caps import Cap
from sensmap.sky.frames import wcs_from_keywords, wcs_keywords
from sensmap.sky.overlay import dilated
from sensmap.sky.pixels import Box
from sensmap.sky.regions import read_regions, region_mask
from sensmap.sky.regrid import Grid
from sensmap.survey.manifest import Listing, merged_options

#: The other sources of a pointing: none that count, a typical sky, or its own.
EMPTY, TYPICAL, OWN = "empty", "typical", "own"
# Limits are solved this many pixels beyond the regions, where a neighbour's pixel may look.
_REGION_MARGIN = 2
# The readers change the warning filters, which the threads of a Dask worker share.
_READING = threading.Lock()


@dataclass(frozen=True)
class ImageRecord:
    """What tells one image from another. `identities` are the marks that no other may share."""

    background: str
    camera: str | None
    filter: str | None
    band: tuple[float, float] | None
    identities: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Pointing:
    """A pointing that passed its checks. It is small, and JSON can hold it.

    Attributes
    ----------
    options
        The keywords of `load_setup`, as `options_to_json` writes them.
    digests
        The SHA-256 of each file that they lead to.
    keywords, shape
        The grid.
    cap
        Holds the `covered` pixels.
    packed_usable, packed_regions
        The pixels that some image covers, and those that the regions leave, compressed.
    area
        Of the pixels that are both, in deg².
    exposure, background
        The deepest image's peak exposure, and the images' median counts arcmin⁻² added up.
    tile
        Its name in an all-sky survey, if it is a cut-out of one.
    sky
        `EMPTY`, `TYPICAL` or `OWN`.
    """

    name: str
    options: str
    digests: tuple[str, ...]
    keywords: dict[str, Any]
    shape: tuple[int, int]
    pixel_arcsec: float
    cap: Cap
    packed_usable: str
    packed_regions: str
    area: float
    is_in_regions: bool
    rate_per_flux: float | None
    exposure_unit: str
    exposure: float
    background: float
    images: tuple[ImageRecord, ...]
    notes: tuple[str, ...]
    tile: str | None = None
    sky: str = EMPTY
    #: Version 0.1 shared a rate among all images, even those of one camera and band.
    shares_add_to_one: bool = False

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Pointing":
        images = tuple(ImageRecord(**image) for image in fields["images"])
        rebuilt: dict[str, Any] = {
            "images": images,
            "cap": Cap(*fields["cap"]),
            "shape": tuple(fields["shape"]),
            "shares_add_to_one": "sky" not in fields,
        }
        return replace(cls(**fields), **rebuilt)

    @property
    def key(self) -> str:
        """Changes with anything that could change the pointing's limits."""
        return digest(code_digest(), self.options, self.digests, self.sky, *self.outline.masks)

    @property
    def rank(self) -> tuple[float, str]:
        """Shared sky is counted on the grid of the first in this order: the finest."""
        return round(self.pixel_arcsec, 3), self.name

    @property
    def rate_per_amplitude(self) -> float:
        """A survey's amplitude is the flux or, if no pointing has an ECF, the rate."""
        return self.rate_per_flux or 1.0

    def grid(self, box: Box | None = None) -> Grid:
        """The pointing's grid or a box of it, with a new WCS, since threads cannot share one."""
        box = box or Box.whole(self.shape)
        return Grid(wcs_from_keywords(box.frame(self.keywords)), box.shape)

    @property
    def outline(self) -> Outline:
        """The usable pixels that the regions leave."""
        masks = self.packed_usable, self.packed_regions
        return Outline(self.keywords, self.shape, self.cap, masks)

    def reported(self) -> NDArray[np.bool_]:
        return self.outline.mask()

    def covered(self) -> NDArray[np.bool_]:
        """The usable pixels within the regions or just beyond, all of which get a limit."""
        near = _with_margin(mask_from_text(self.packed_regions, self.shape))
        return mask_from_text(self.packed_usable, self.shape) & near

    def load(self, find: Callable[[Location], Path] = lambda place: place.path) -> Setup:
        """Read the files again, from where `find` says, and make sure that they are the same."""
        try:
            setup, digests = _load(options_from_json(self.options, find))
        except SensmapError as error:
            raise SensmapError(f"pointing {self.name}: {error}") from None
        if digests != tuple(self.digests):
            changed = [
                p for p, now in zip(setup.files, digests, strict=True) if now not in self.digests
            ]
            name = changed[0] if changed else "an input"
            raise SensmapError(f"pointing {self.name}: {name} has changed since it was checked")
        return setup

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Fault:
    """A pointing that cannot be used, and why."""

    name: str
    cause: str


def _with_margin(regions: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return regions if regions.all() else dilated(regions, _REGION_MARGIN)


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


@cache
def code_digest() -> str:
    """Of the package's code and tables, so that no work is taken from another version."""
    paths = sorted(Path(__file__).parents[1].rglob("*"))
    return digest([file_digest(path) for path in paths if path.suffix in (".py", ".csv", ".json")])


def pack_regions(include: Any, exclude: Any) -> bytes:
    """The regions, read once, in a form that is cheap to send with every task."""
    both = read_regions(include), read_regions(exclude)
    if not all(file.is_on_sky for files in both for file in files):
        raise SensmapError("a survey has no one pixel grid: give its regions in sky coordinates")
    return pickle.dumps(both)


def portable_options(options: dict[str, Any]) -> dict[str, Any]:
    """Options that mean the same in any process and any current folder."""
    found = located(options)
    for name, value in found.items():
        if any(isinstance(leaf, InMemory) for leaf in leaves(value)):
            raise SensmapError(f"a survey's {name} must be text or a file, not an object in memory")
    return found


def check_pointing(
    listing: Listing, settings: dict[str, Any], regions: bytes, code: str, threads: int
) -> Pointing | Fault:
    """Read a pointing in full, with the `portable_options` in `settings`, and describe it."""
    if code != code_digest():
        raise SensmapError("a worker has another version of sensmap; install the same on all")
    if listing.fault is not None:
        return Fault(listing.name, listing.fault)
    merged = merged_options(settings, located(listing.options))
    # Real counts do not show another depth, and a list of sources takes their place.
    if listing.counts_by_default and (merged.get("exposure_time") or merged.get("sources")):
        merged.pop("counts", None)
    options = options_to_json(merged)
    try:
        setup, digests = _load(options_from_json(options, lambda place: place.path))
        if not setup.observation.wcs.has_celestial:
            raise SensmapError(f"{listing.options['background'][0]}: has no sky coordinates")
        # Solving nothing checks that a calibration grid fits.
        if getattr(getattr(setup.method, "calibration", None), "grid", None) is not None:
            solve(setup, np.empty((0, 2), int), threads)
        return _describe(listing.name, options, setup, digests, regions)
    except SensmapError as error:
        return Fault(
            listing.name, ", and ".join(dict.fromkeys([str(error), *_unreadable(listing)]))
        )


def solve(
    setup: Setup, pixels: NDArray, threads: int | None, field: Field | None = None
) -> PixelLimits:
    """The limits at whole (x, y) of shape (n, 2): the setup's, or another field's."""
    field = field or setup.observation.field
    return setup.method.limits_at(field, pixels, setup.curves, threads=threads)


def _load(options: dict[str, Any]) -> tuple[Setup, tuple[str, ...]]:
    with _READING:
        setup = load_setup(**options)
    digests = tuple(map(file_digest, setup.files))
    for path, state in setup.files.items():
        if file_state(path) != state:
            raise SensmapError(f"{path}: has changed while it was read")
    return setup, digests


def _unreadable(listing: Listing) -> Iterator[str]:
    """Loading stops at the first bad file, and users want to hear of them all."""
    first = None
    for role in ("background", "exposure", "mask"):
        for path in filter(None, listing.options.get(role, ())):
            try:
                with _READING:
                    image = read_image(path, like=first)
                first = first or image
            except SensmapError as error:
                yield str(error)


_unpack_regions = lru_cache(maxsize=1)(pickle.loads)


def _describe(
    name: str, options: str, setup: Setup, digests: tuple[str, ...], regions: bytes
) -> Pointing:
    observation = setup.observation
    grid, images = Grid(observation.wcs, observation.field.shape), observation.field.images
    usable = [image.usable() for image in images]
    with _READING:
        include, exclude = _unpack_regions(regions)
        inside = region_mask(include, exclude, grid.wcs, grid.shape)
    inside = np.ones(grid.shape, bool) if inside is None else inside
    in_any = np.logical_or.reduce(usable)
    covered = in_any & _with_margin(inside)

    peaks, counts = np.zeros((2, len(images)))
    for index, (image, mask) in enumerate(zip(images, usable, strict=True)):
        if image.exposure is not None and mask.any():
            peaks[index] = image.exposure[mask].max()
            counts[index] = np.median(image.background[mask][::7])
    pixel_arcsec = images[0].geometry.pixel_arcsec
    tile = _tile(observation)
    by_path = dict(zip(setup.files, digests, strict=True))
    return Pointing(
        name=name,
        options=options,
        digests=digests,
        keywords=wcs_keywords(observation.header),
        shape=grid.shape,
        pixel_arcsec=pixel_arcsec,
        cap=Cap.of_pixels(grid, covered if covered.any() else in_any),
        packed_usable=pack_mask(in_any),
        packed_regions=pack_mask(inside),
        area=float(setup.pixel_area(slice(None)).sum(where=in_any & inside)),
        is_in_regions=bool(covered.any()),
        rate_per_flux=observation.total_ecf and observation.total_ecf * ECF_UNIT,
        exposure_unit=observation.exposure_unit,
        exposure=float(peaks.max()),
        background=float(counts.sum() * (60 / pixel_arcsec) ** 2),
        images=tuple(
            _image_record(inputs, peak, by_path, tile)
            for inputs, peak in zip(observation.inputs, peaks.tolist(), strict=True)
        ),
        notes=observation.notes,
        tile=tile,
        sky=_checked_sky(setup),
    )


def _checked_sky(setup: Setup) -> str:
    """What `find_own_sources` will read is read now too, so that all faults are known at once."""
    if not has_own_sources(setup):
        return TYPICAL if is_crowded(setup) else EMPTY
    from sensmap.catalogues.on_field import read_listed
    from sensmap.observation.counts import load_counts

    with _READING:
        if setup.sky.sources is not None:
            read_listed(setup.sky.sources, setup.observation)
        if setup.sky.counts is not None:
            load_counts(setup.sky.counts, setup.observation)
    return OWN


def _tile(observation: Observation) -> str | None:
    header, path = observation.header, observation.inputs[0].background.path
    mission = recognise_mission(header, path)
    return mission.read_facts(header, mission.parse_name(path) if path else None).tile


def _image_record(
    inputs: Any, peak: float, digests: dict[Path, str], tile: str | None
) -> ImageRecord:
    """An image is known again by its file, by a copy of its files, or by what it says it is."""
    background, exposure = inputs.background, inputs.exposure
    marks: list[Any] = [
        background.spec,
        [(digests[file.path], file.extension) for file in (background, exposure)],
    ]
    if tile:
        marks.append([tile, f"{peak:.4g}"])
    elif inputs.obs_id and peak:
        # An observation's number alone would not do: it may hold many exposures and pointings.
        marks.append([inputs.obs_id, np.round(inputs.axis, 3).tolist(), f"{peak:.4g}"])
    return ImageRecord(
        background=background.name,
        camera=inputs.camera,
        filter=inputs.filter and inputs.filter.strip().rstrip("12").capitalize(),
        band=inputs.band and (inputs.band.low, inputs.band.high),
        identities=tuple(digest(inputs.camera, str(inputs.band), mark)[:16] for mark in marks),
    )
