"""The members of a fit: each background with its own exposure, mask and facts."""

import os
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations

from sensmap.errors import SensmapError
from sensmap.io.images import ImageSource, SkyImage, read_image
from sensmap.missions.facts import Facts
from sensmap.missions.registry import mission_of
from sensmap.observation.headers import merge_facts, read_facts
from sensmap.observation.pointing import separation_arcsec
from sensmap.observation.requests import Request
from sensmap.observation.roles import (
    check_exposure,
    check_roles,
    in_counts_per_pixel,
    is_particle_background,
)

# Pointings further apart than this are not one observation's.
_SAME_POINTING_ARCSEC = 60.0


@dataclass(frozen=True, eq=False)
class Member:
    """One background with all that goes with it, each image still on its own grid."""

    request: Request
    background: SkyImage
    exposure: SkyImage | None
    mask: SkyImage | None
    facts: Facts
    origins: dict[str, str]
    notes: tuple[str, ...]


def gather_members(requests: list[Request], mask_sources: list) -> list[Member]:
    """Read the images, match the masks to them, and check that they belong together."""
    facts_of = cache(read_facts)
    reader = _Reader(numbered=len(requests) > 1)
    pairs = []
    for index, request in enumerate(requests):
        background = in_counts_per_pixel(reader.read(request.background, "background", index))
        exposure = None
        if request.exposure is not None:
            exposure = reader.read(request.exposure, "exposure map", index, like=background)
        check_roles(background, exposure)
        if exposure is not None:
            check_exposure(exposure, facts_of(exposure))
        if request.sky_background is None and is_particle_background(background):
            raise SensmapError(
                f"{background.name}: an ESAS background models particles only, so its limits would "
                "be too deep; add the sky with --sky-background (0 if it is already there)"
            )
        pairs.append((background, exposure))

    in_order = len(mask_sources) == len(requests)
    masks = [
        None if source is None else reader.read(source, "mask", i, pairs[i if in_order else 0][0])
        for i, source in enumerate(mask_sources)
    ]
    own = [merge_facts([("", facts_of(i)) for i in pair if i])[0] for pair in pairs]
    own = [replace(f, camera=f.camera or r.camera) for f, r in zip(own, requests, strict=True)]
    overridden = all(request.camera for request in requests)
    order = _match_masks(own, [facts_of(m) if m else Facts() for m in masks], overridden)

    members = []
    for request, (background, exposure), chosen in zip(requests, pairs, order, strict=True):
        mask = None if chosen is None else masks[chosen]
        images = {"background": background, "exposure": exposure, "mask": mask}
        sources = {f"{role} header": facts_of(image) for role, image in images.items() if image}
        doubtful = facts_of(background).doubtful_band
        if doubtful and not (exposure and facts_of(exposure).band):
            sources["background header"] = replace(facts_of(background), band=doubtful)
        if mask and len(requests) > 1:  # A mask often serves all of a camera's bands.
            sources["mask header"] = replace(facts_of(mask), band=None)
        notes = []
        if exposure:
            notes = _compare(request, background, exposure, *map(facts_of, (background, exposure)))
        given = ("given", Facts(camera=request.camera, band=request.band))
        facts, origins = merge_facts([given, *sources.items()])
        if request.band:
            facts = replace(facts, band=mission_of(facts.camera).own_band(request.band))
        members.append(Member(request, background, exposure, mask, facts, origins, tuple(notes)))
    _refuse_shared_photons(members)
    return [_with_roll(member, members) for member in members]


class _Reader:
    """Reads a file once, however many images it serves."""

    def __init__(self, *, numbered: bool) -> None:
        self._numbered = numbered
        self._first: SkyImage | None = None
        self._read: dict[str, SkyImage] = {}

    def read(
        self, source: ImageSource, role: str, index: int, like: SkyImage | None = None
    ) -> SkyImage:
        role += f" of image {index + 1}" * self._numbered
        if isinstance(source, str | os.PathLike):
            name = os.fspath(source)
            image = self._read.get(name) or read_image(source, like=like or self._first)
            self._read[name] = image
        else:
            image = read_image(source, role=role, like=like or self._first)
        self._first = self._first or image
        return image


def _match_masks(images: list[Facts], masks: list[Facts], overridden: bool) -> list[int | None]:
    """The index of each image's mask. With the cameras `overridden`, headers may disagree."""
    if not masks:
        return [None] * len(images)
    in_order = len(masks) == len(images)
    if in_order and all(_could_serve(*pair) for pair in zip(masks, images, strict=True)):
        return list(range(len(images)))
    if len(masks) == 1 and masks[0].camera is None:
        return [0] * len(images)

    cameras = list(dict.fromkeys(image.camera for image in images))
    if len(masks) == len(cameras) and not any(mask.camera for mask in masks):
        return [cameras.index(image.camera) for image in images]
    matches = [_mask_for(image, masks) for image in images]
    if set(matches) == set(range(len(masks))):
        return matches
    if overridden and len(masks) in (1, len(images)):
        return [index % len(masks) for index in range(len(images))]
    for image in images:
        if not any(_could_serve(mask, image) for mask in masks):
            found = ", ".join(str(mask.camera) for mask in masks)
            raise SensmapError(
                f"no mask is for {image.camera}: the masks are for {found} "
                "(if their headers are wrong, give --instrument)"
            )
    raise SensmapError(
        f"lists of unequal length: the backgrounds number {len(images)} and the masks "
        f"{len(masks)}, which do not match by camera; give one for each background or each camera"
    )


def _could_serve(mask: Facts, image: Facts) -> bool:
    return None in (mask.camera, image.camera) or mask.camera == image.camera


def _mask_for(image: Facts, masks: list[Facts]) -> int | None:
    """The one mask of the image's camera, with ties broken by observation, exposure and band."""
    candidates = [index for index, mask in enumerate(masks) if _could_serve(mask, image)]
    for fact in ("camera", "obs_id", "exposure_id", "band"):
        agreeing = [i for i in candidates if getattr(masks[i], fact) == getattr(image, fact)]
        if fact == "obs_id" and image.obs_id:
            candidates = [i for i in candidates if masks[i].obs_id in (None, image.obs_id)]
        candidates = agreeing or candidates
    return candidates[0] if len(candidates) == 1 else None


def _compare(
    request: Request, background: SkyImage, exposure: SkyImage, ours: Facts, theirs: Facts
) -> list[str]:
    """Refuse an exposure map of another camera or pointing, and note lesser differences."""
    if request.camera is None and not _could_serve(theirs, ours):
        raise SensmapError(
            f"{exposure.name}: is for {theirs.camera}, but {background.name} is for {ours.camera}; "
            "give the exposure maps in the order of the backgrounds, or --instrument"
        )
    notes = []
    if ours.obs_id and theirs.obs_id and ours.obs_id != theirs.obs_id:
        pointings = ours.pointing, theirs.pointing
        if pointings[0] and pointings[1]:
            apart = separation_arcsec(pointings[0], pointings[1])
            if apart > _SAME_POINTING_ARCSEC:
                raise SensmapError(
                    f"{exposure.name}: is an exposure map of other sky: observation "
                    f"{theirs.obs_id} points {apart / 60:.1f} arcmin from that of {background.name}"
                )
        notes.append(f"background of observation {ours.obs_id}, exposure of {theirs.obs_id}")
    if request.band is None and ours.band and theirs.band and ours.band != theirs.band:
        notes.append(f"the exposure is of band {theirs.band}; the background's {ours.band} is used")
    if request.band is None and ours.doubtful_band and not theirs.band:
        notes.append(f"band {ours.doubtful_band} is from the background's command line alone")
    return notes


def _refuse_shared_photons(members: list[Member]) -> None:
    for first, second in combinations(members, 2):
        a, b = first.facts, second.facts
        if a.tile and b.tile and a.tile != b.tile:
            raise SensmapError(
                f"{first.background.name} and {second.background.name} are two tiles of one "
                "survey, which share their photons where they overlap; use `sensmap survey`"
            )
        if not (a.band and b.band and a.band.overlaps(b.band) and _is_one_exposure(a, b)):
            continue
        raise SensmapError(
            f"{first.background.name} (band {a.band}) and {second.background.name} (band {b.band}) "
            "are overlapping bands of one exposure, so their photons would count twice"
        )


def _is_one_exposure(a: Facts, b: Facts) -> bool:
    same_optics = a.modules & b.modules if a.modules and b.modules else a.camera == b.camera
    if not same_optics or a.obs_id != b.obs_id:
        return False
    if a.exposure_id and b.exposure_id and a.exposure_id != b.exposure_id:
        return False
    # With no identifiers, one band twice is best read as two exposures, and two bands as one.
    return a.obs_id is not None or (a.band != b.band and a.pointing == b.pointing)


def _with_roll(member: Member, members: list[Member]) -> Member:
    """Take a missing roll angle from another image of the same pointing."""
    facts = member.facts
    if facts.roll is not None or facts.pointing is None:
        return member
    for other in members:
        same = (other.facts.obs_id, other.facts.pointing) == (facts.obs_id, facts.pointing)
        if same and other.facts.roll is not None:
            return replace(member, facts=replace(facts, roll=other.facts.roll))
    return member
