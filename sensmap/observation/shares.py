"""How a source's counts are shared among the images of a fit, and what turns them into flux."""

from collections.abc import Sequence
from dataclasses import dataclass

from sensmap.missions.bands import DEFAULT_BAND
from sensmap.missions.epic.cameras import EPIC
from sensmap.missions.epic.ecf import catalogue_ecf, joint_ecfs, relative_rate
from sensmap.observation.headers import Facts


@dataclass(frozen=True)
class Sharing:
    """Each image's share of the rate, its ECF if all have one, their origin and any assumption."""

    shares: tuple[float, ...]
    ecfs: tuple[float, ...] | None
    origin: str
    notes: tuple[str, ...] = ()


def share_counts(
    images: Sequence[Facts], given_ecfs: Sequence[float], exposure_unit: str
) -> Sharing:
    """Share by the user's ECFs, else by the catalogue's, else as well as the facts allow."""
    if given_ecfs:
        return Sharing(_normalised(given_ecfs), tuple(given_ecfs), "given")
    bands = [image.band for image in images if image.band]
    if exposure_unit == "s":
        found = [catalogue_ecf(image.camera, image.filter, image.band) for image in images]
        if all(found):
            ecfs = joint_ecfs([ecf for ecf in found if ecf], bands)
            return Sharing(_normalised(ecfs), tuple(ecfs), "3XMM catalogue")
    if len(images) == 1:
        return Sharing((1.0,), None, "none")

    rates = [0.0] * len(images)
    all_known = len(bands) == len(images)
    if exposure_unit == "s" and all(image.camera in EPIC for image in images):
        taken = bands if all_known else [DEFAULT_BAND] * len(images)
        rates = [
            relative_rate(str(image.camera), image.filter, band)
            for image, band in zip(images, taken, strict=True)
        ]
    if not all(rates):
        rates, how = [1.0] * len(images), "the images are taken to share the counts equally"
    elif all_known:
        how = "the counts are shared by estimates from the catalogue's ECFs"
    else:
        how = "the bands are unknown and taken as equal, so only the cameras weigh the images"
    return Sharing(_normalised(rates), None, "none", (f"no ECFs, so no flux; {how}",))


def _normalised(values: Sequence[float]) -> tuple[float, ...]:
    return tuple(value / sum(values) for value in values)
