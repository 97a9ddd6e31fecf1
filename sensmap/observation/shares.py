"""How a source's counts are shared among the images of a fit, and what turns them into flux."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sensmap.errors import SensmapError
from sensmap.missions.bands import DEFAULT_BAND
from sensmap.missions.ecf import Spectrum, joint_ecfs
from sensmap.missions.facts import Facts
from sensmap.missions.registry import mission_of, usual_mission


@dataclass(frozen=True)
class Sharing:
    """Each image's share of the rate, its ECF if all have one, their origin and any assumption.

    The rate is summed over distinct pairs of camera and band. Each exposure of one pair sees all
    of that pair's rate, so the shares then add up to more than 1.
    """

    shares: tuple[float, ...]
    ecfs: tuple[float, ...] | None
    origin: str
    notes: tuple[str, ...] = ()

    @property
    def total_ecf(self) -> float | None:
        return self.ecfs[0] / self.shares[0] if self.ecfs else None


def share_counts(
    images: Sequence[Facts],
    given_ecfs: Sequence[float],
    exposure_unit: str,
    spectrum: Spectrum | None = None,
    *,
    has_exposure: bool = True,
) -> Sharing:
    """Share by the user's ECFs, else by the missions', else as well as the facts allow."""
    repeats = _repeats(images, exposure_unit) if has_exposure else [1] * len(images)

    def shares(values: Sequence[float]) -> tuple[float, ...]:
        total = sum(value / count for value, count in zip(values, repeats, strict=True))
        return tuple(value / total for value in values)

    if given_ecfs:
        return Sharing(shares(given_ecfs), tuple(given_ecfs), "given")
    bands = [image.band for image in images if image.band]
    missions = [mission_of(image.camera) for image in images]
    found = (m.conversion(image, spectrum) for m, image in zip(missions, images, strict=True))
    conversions = list(filter(None, found)) if exposure_unit == "s" else []
    all_bands, all_cameras = len(bands) == len(images), len(conversions) == len(images)
    if all_bands and all_cameras and (ecfs := joint_ecfs(conversions, bands)):
        origin = " and ".join(dict.fromkeys(conversion.origin for conversion in conversions))
        return Sharing(shares(ecfs), tuple(ecfs), origin)
    if spectrum is not None:
        raise SensmapError(f"--spectrum: {_why_no_ecfs(images, exposure_unit, spectrum)}")
    if len(images) == 1:
        return Sharing((1.0,), None, "none")

    rates = [0.0]
    # Two missions may count their fluxes in different units.
    if all_cameras and len(set(missions)) == 1:
        taken = bands if all_bands else [missions[0].default_band or DEFAULT_BAND] * len(images)
        rates = [each.rate(band) for each, band in zip(conversions, taken, strict=True)]
    if not all(rates):
        rates, how = [1.0] * len(images), "the images are taken to share the counts equally"
    elif all_bands:
        how = "the counts are shared by estimates from the built-in ECFs"
    else:
        how = "the bands are unknown and taken as equal, so only the cameras weigh the images"
    return Sharing(shares(rates), None, "none", (f"no ECFs, so no flux; {how}",))


def psf_energy_kev(image: Facts, spectrum: Spectrum | None = None) -> float:
    """The mean energy of an image's photons. A camera with no ECFs counts as the usual one."""
    mission, usual = mission_of(image.camera), usual_mission()
    conversion = mission.conversion(image, spectrum) or usual.conversion(
        Facts(camera=usual.cameras[0].name), spectrum
    )
    assert conversion is not None
    return conversion.mean_energy_kev(image.band or mission.default_band or DEFAULT_BAND)


def _why_no_ecfs(images: Sequence[Facts], exposure_unit: str, spectrum: Spectrum) -> str:
    if exposure_unit != "s":
        return f"an exposure map in {exposure_unit} already holds a spectrum"
    for image in images:
        conversion = mission_of(image.camera).conversion(image, spectrum)
        if conversion is None:
            camera = image.camera or "an unknown camera"
            return f"there are no ECFs for {camera} with filter {image.filter}; give --ecf"
        if image.band is None:
            return "the headers give no band; give --band"
        if conversion.ecf(image.band) is None:
            break
    return f"there is no ECF for {image.camera} in band {image.band}; give --ecf"


def _repeats(images: Sequence[Facts], exposure_unit: str) -> list[int]:
    """For each image, the number of images that see the same part of the rate."""
    if exposure_unit != "s":  # A photon flux does not add up over cameras.
        keys: list[object] = [image.band for image in images]
    else:
        keys, unnamed = [], Counter[tuple]()
        for index, image in enumerate(images):
            # Without bands, each exposure is taken to list the same ones in the same order.
            exposure = image.camera, image.obs_id, image.exposure_id
            unnamed[exposure] += image.band is None
            keys.append((image.camera, image.band or unnamed[exposure]) if image.camera else index)
    return [keys.count(key) for key in keys]
