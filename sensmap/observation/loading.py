"""From users' files and settings to the arrays of one fit."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from astropy.io import fits

from sensmap.errors import SensmapError
from sensmap.io.images import OBSERVATION_KEYWORDS, ImageSource, SkyImage
from sensmap.maps.field import DEFAULT_ECUT, MAX_ECUT, Field, Image
from sensmap.missions.base import LoadedPsf
from sensmap.missions.ecf import Spectrum, parse_spectrum
from sensmap.missions.registry import mission_of
from sensmap.observation.alignment import Aligner, add_sky
from sensmap.observation.exposure_time import check_exposure_time, scale_to_exposure
from sensmap.observation.members import Member, gather_members
from sensmap.observation.pointing import Placement, move_geometry, place
from sensmap.observation.psf_files import built_in_psf, load_psf
from sensmap.observation.records import ImageInputs, InputFile, Observation
from sensmap.observation.requests import check_ecut, expand_folders, make_requests
from sensmap.observation.roles import exposure_unit, has_usable_pixel, why_unusable
from sensmap.observation.shares import Sharing, psf_energy_kev, share_counts
from sensmap.psf.encircled import encircled_radius
from sensmap.psf.geometry import Geometry
from sensmap.sky.physical import borrowed_cards, to_physical
from sensmap.sky.regrid import Grid

__all__ = ["ImageInputs", "InputFile", "Observation", "load_observation"]

# The smallest radius that is not read as a fraction. It takes in the four nearest pixels.
_MIN_ECUT = 1.01


def load_observation(
    background: ImageSource,
    *,
    exposure: ImageSource = None,
    mask: ImageSource = None,
    ecf: Any = None,
    sky_background: Any = None,
    psf: Any = None,
    ecut: float = DEFAULT_ECUT,
    instrument: Any = None,
    band: Any = None,
    optical_axis: Any = None,
    select: Any = None,
    spectrum: Any = None,
    exposure_time: float | None = None,
) -> Observation:
    """Read and check the inputs of one fit, and put them on the first background's grid.

    An image is a path, an HDU or an ``(array, WCS)`` pair. Arrays that are already on the grid
    are neither copied nor changed.

    Parameters
    ----------
    background
        Counts per pixel: an image, a list of images to fit jointly, or pipeline folders.
    exposure
        In s or cm² s, one for each background.
    mask
        Zero where pixels are left out: one for each background, or one for each camera.
    ecf
        In 1e11 ct cm² erg⁻¹, one for each background, with the band's share of the flux in it.
        The default is the mission's value where camera, filter and band are all known.
    sky_background
        Counts s⁻¹ arcmin⁻² on axis to add to a particle-only background.
    psf
        ``king:R0_ARCSEC,ALPHA``, ``gaussian:FWHM_ARCSEC`` or a file. The default is the camera's.
    ecut
        The fit radius in pixels or, up to 1, an encircled-energy fraction.
    instrument, band, optical_axis
        Override the headers: a camera's name; 1–9 or ``LO:HI`` in keV; ``(ra, dec)`` in degrees.
        These, `sky_background` and `psf` are given once for all images, or as a list.
    select
        The cameras and bands to take from a pipeline folder, such as ``pn:4``.
    spectrum
        An absorbed power law, as the photon index and N_H in cm⁻². It sets the ECFs that are not
        given, and the PSF's energy. The default is the spectrum of the mission's catalogue.
    exposure_time
        Seconds. Backgrounds and exposures are scaled so that the highest exposure is this.

    Raises
    ------
    SensmapError
        For any input that cannot give a right map, with the cause.
    """
    ecut, spectrum = check_ecut(ecut), parse_spectrum(spectrum)
    exposure_time, scale = check_exposure_time(exposure_time), 1.0
    backgrounds, exposures, masks = expand_folders(background, exposure, mask, select)
    requests = make_requests(
        backgrounds,
        exposures,
        ecf=ecf,
        sky_background=sky_background,
        psf=psf,
        instrument=instrument,
        band=band,
        optical_axis=optical_axis,
    )
    members = gather_members(requests, masks)
    unit = _common_unit(members)
    given_ecfs = [request.ecf for request in requests if request.ecf]
    facts = [member.facts for member in members]
    sharing = share_counts(facts, given_ecfs, unit, spectrum, has_exposure=bool(exposures))

    builder = _Builder(members[0].background, sharing, spectrum)
    images, inputs = zip(*map(builder.build, members, range(len(members))), strict=True)
    notes = [*builder.notes(), *sharing.notes, *_check_usable(images, members)]
    if given_ecfs and not exposures:
        notes.append("there is no exposure map, so the ECF gives no flux")
    if exposure_time is not None:
        images, scale = scale_to_exposure(images, inputs, unit, exposure_time)
        notes.append(f"scaled by {scale:.4g} to a highest exposure of {exposure_time:g} s")
    radius = ecut if ecut > 1 else _fit_radius(images, ecut, notes)
    return Observation(
        field=Field(images, radius),
        wcs=members[0].background.wcs,
        header=_merged_header(members),
        total_ecf=sharing.total_ecf if exposures else None,
        exposure_unit=unit,
        inputs=inputs,
        notes=tuple(dict.fromkeys(notes)),
        ecut_fraction=ecut if ecut <= 1 else None,
        spectrum=spectrum,
        exposure_scale=scale,
    )


class _Builder:
    """Turns members into images on one grid, doing once what several of them need."""

    def __init__(self, first: SkyImage, sharing: Sharing, spectrum: Spectrum | None) -> None:
        self._grid = Grid(first.wcs, first.shape)
        self._aligner = Aligner(first)
        self._sharing = sharing
        self._spectrum = spectrum
        self._psfs: dict[tuple, LoadedPsf] = {}
        self._notes: list[str] = []

    def notes(self) -> list[str]:
        return self._notes + self._aligner.notes

    def build(self, member: Member, index: int) -> tuple[Image, ImageInputs]:
        background, exposure, mask = self._aligner.arrays(member)
        if member.exposure is not None and exposure is not None:
            factor = exposure_unit(member.exposure)[0]
            if factor != 1:
                exposure = np.multiply(exposure, factor, dtype=np.float32)
            if member.request.sky_background:
                background = add_sky(
                    background, exposure, member.request.sky_background, self._grid
                )
        placement = place(
            member.background, member.facts, member.request.axis, member.exposure or member.mask
        )
        geometry = placement.geometry
        if not self._aligner.is_aligned(member.background):
            geometry = move_geometry(geometry, member.background.wcs, self._grid.wcs)
        psf = self._psf(replace(member, facts=placement.facts), geometry)

        self._notes += [*member.notes, *placement.notes, *psf.notes]
        if member.facts.band is None and (band := mission_of(member.facts.camera).default_band):
            self._notes.append(f"no band in the headers: band {band} is assumed")
        image = Image(background, psf.psf, geometry, exposure, mask, self._sharing.shares[index])
        return image, self._record(member, index, placement, psf)

    def _psf(self, member: Member, geometry: Geometry) -> LoadedPsf:
        spec, facts = member.request.psf, member.facts
        energy = psf_energy_kev(facts, self._spectrum)
        if spec is None:
            return built_in_psf(facts, energy, member.background.name)
        key = (
            spec if isinstance(spec, str) else id(spec),
            geometry.axis,
            geometry.to_detector.tobytes(),
        )
        if key not in self._psfs or self._psfs[key].energy_kev not in (None, energy):
            self._psfs[key] = load_psf(
                spec, energy_kev=energy, wcs=self._grid.wcs, geometry=geometry
            )
        return self._psfs[key]

    def _record(
        self, member: Member, index: int, placement: Placement, psf: LoadedPsf
    ) -> ImageInputs:
        facts, sharing = member.facts, self._sharing
        origins = {key: member.origins.get(key, "unknown") for key in ("camera", "band", "filter")}
        return ImageInputs(
            background=_file(member.background),
            exposure=_file(member.exposure) if member.exposure else None,
            mask=_file(member.mask) if member.mask else None,
            camera=facts.camera,
            band=facts.band,
            filter=facts.filter,
            obs_id=facts.obs_id,
            ecf=sharing.ecfs[index] if sharing.ecfs else None,
            psf=psf.psf.label,
            psf_paths=psf.paths,
            axis=placement.axis,
            sky_background=member.request.sky_background,
            origins=origins | {"ecf": sharing.origin, "psf": psf.origin, "axis": placement.origin},
        )


def _file(image: SkyImage) -> InputFile:
    return InputFile(image.name, image.path, image.extension)


def _common_unit(members: list[Member]) -> str:
    names = {exposure_unit(m.exposure)[1]: m.exposure.name for m in members if m.exposure}
    if len(names) > 1:
        raise SensmapError(f"{names['cm2 s']} is in cm2 s, but {names['s']} is in s")
    unit = next(iter(names), "s")
    if unit != "s" and any(member.request.sky_background for member in members):
        raise SensmapError(f"{names[unit]}: is in cm2 s, but --sky-background needs seconds")
    return unit


def _check_usable(images: tuple[Image, ...], members: list[Member]) -> list[str]:
    faults = [
        f"{member.background.name}: no usable pixel: {why_unusable(image)}"
        for image, member in zip(images, members, strict=True)
        if not has_usable_pixel(image)
    ]
    if len(faults) == len(images):
        raise SensmapError(faults[0])
    return faults


def _fit_radius(images: tuple[Image, ...], fraction: float, notes: list[str]) -> float:
    """The radius in pixels that holds `fraction` of the widest PSF, on its optical axis."""
    radius = max(encircled_radius(i.psf, i.geometry, fraction, MAX_ECUT) for i in images)
    if radius >= MAX_ECUT:
        notes.append(f"ecut {fraction:g} lies beyond the largest fit radius, {MAX_ECUT:g} pixels")
    return max(round(radius, 3), _MIN_ECUT)


def _merged_header(members: list[Member]) -> fits.Header:
    header = members[0].background.header.copy()
    for other in filter(None, (members[0].exposure, members[0].mask)):
        for key in OBSERVATION_KEYWORDS:
            if key not in header and key in other.header:
                header.append(copy(other.header.cards[key]))
    if to_physical(header) is None:
        siblings = [m for m in members if m.facts.obs_id == members[0].facts.obs_id]
        images = [i for m in siblings for i in (m.background, m.exposure, m.mask) if i]
        header.update(borrowed_cards(images[0].wcs, ((i.header, i.wcs) for i in images)))
    return header
