"""What a catalogue measured in the images that a map was made from.

A catalogue's own totals often cover more cameras and bands than the map, and its counts and summed
rates are not the map's COUNTS and RATE. This module picks the columns that do correspond.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sensmap.catalogues import image_fits
from sensmap.catalogues.angles import Floats
from sensmap.catalogues.image_fits import ImageFit, MapImage, UnmatchedError
from sensmap.catalogues.reading import Catalogue
from sensmap.missions.bands import BANDS
from sensmap.theory.detml import degrees_of_freedom, delta_c_from_detml, detml_from_delta_c

__all__ = ["MapImage", "Measurements", "find_measurements", "named_detml"]

_NO_AMPLITUDES = "the catalogue has none; see --flux-column"


@dataclass(frozen=True, eq=False)
class Measurements:
    """Each source's fitted amplitude and DET_ML, or None where the catalogue has no such thing.

    Attributes
    ----------
    quantity
        What `amplitudes` are: FLUX, RATE, COUNTS or `ON_CHIP_COUNTS`.
    detml
        With the map's degrees of freedom. NaN for a source that its images did not measure.
    origin, detml_origin
        Words for the columns that were used, or for why none could be.
    mismatch
        Why the list cannot be of the map's images, if that is known.
    """

    amplitudes: Floats | None = None
    quantity: str | None = None
    origin: str = _NO_AMPLITUDES
    detml: Floats | None = None
    detml_origin: str = "the catalogue has none; see --detml-column"
    mismatch: str | None = None


def find_measurements(
    catalogue: Catalogue, images: Sequence[MapImage] | None, quantities: Sequence[str]
) -> Measurements:
    """Pick the columns by the kind of catalogue.

    Parameters
    ----------
    images
        None where they are unknown, or differ from place to place as in a survey.
    quantities
        Those that the map has, from the least physical to the most.
    """
    try:
        if image_fits.has_camera_columns(catalogue):
            return _from_xmm_catalogue(catalogue, images)
        has_rows = catalogue.has("ID_INST") and catalogue.has("ID_BAND")
        read = image_fits.from_image_rows if has_rows else image_fits.from_band_columns
        fitted = (image_fits.fitted_images if has_rows else image_fits.numbered_bands)(catalogue)
        if images and len(fitted) > len(images):
            return _combined([read(catalogue, image) for image in images], images)
        if bands := image_fits.listed_bands(catalogue):
            for band in filter(None, (image.band for image in images or ())):
                image_fits.bands_within(band, bands)
    except UnmatchedError as reason:
        none = f"none from this list, since {reason}; see"
        origins = {"origin": f"{none} --flux-column", "detml_origin": f"{none} --detml-column"}
        return Measurements(mismatch=str(reason), **origins)  # type: ignore[arg-type]
    return _from_whole_fit(catalogue, images, quantities)


def _from_whole_fit(
    catalogue: Catalogue, images: Sequence[MapImage] | None, quantities: Sequence[str]
) -> Measurements:
    choices = list(reversed(quantities))
    if catalogue.has("SCTS", "ML_CTS", "ML_CTS_0", "ML_CTS_1"):
        # The fitters' fluxes take whatever ECFs they were given, and their summed rates are not
        # the fitted counts over the summed exposure.
        is_single = images is not None and len(images) == 1 and "RATE" in quantities
        choices = ["RATE", "COUNTS"] if is_single else ["COUNTS"]
    found = _with_listed_detml(Measurements(), catalogue)
    for quantity in choices:
        if own := catalogue.amplitudes(quantity=quantity):
            return replace(found, amplitudes=own.values, quantity=own.quantity, origin=own.column)
    return found


def _with_listed_detml(found: Measurements, catalogue: Catalogue) -> Measurements:
    if (name := catalogue.detml_column) is None:
        return found
    return replace(found, detml=named_detml(catalogue, name), detml_origin=name)


def named_detml(catalogue: Catalogue, name: str) -> Floats:
    """A column of likelihoods. One band's DET_LIKE is brought to a single image's DET_ML."""
    values = catalogue.numbers(name)
    if image_fits.is_esass_band_likelihood(catalogue, name):
        known = (values >= 0) & (values < np.inf)
        values[known] = detml_from_delta_c(2 * values[known], degrees_of_freedom(1))
    return values


def _from_xmm_catalogue(catalogue: Catalogue, images: Sequence[MapImage] | None) -> Measurements:
    """Its own likelihood is of bands 1–5, and serves only a map of those, or of unknown ones."""
    if images is None:
        many = Measurements(origin="the list has many; see --flux-column")
        return _with_listed_detml(many, catalogue)
    fits = [image_fits.from_camera_columns(catalogue, image) for image in images]
    found = _combined(fits, images)
    has_every_band = {image.band for image in images} == {BANDS[n] for n in range(1, 6)}
    # A stack's own fit has other free parameters than the sum of its images' fits.
    if has_every_band and (found.detml is None or catalogue.has("STACK_DET_ML")):
        return _with_listed_detml(found, catalogue)
    return found


def _combined(fits: Sequence[Sequence[ImageFit]], images: Sequence[MapImage]) -> Measurements:
    """The joint fit of the map's `images`, each of which is one or more of the list's `fits`.

    Its rate is Σ counts / Σ(share × exposure), and its ΔC the sum of theirs.
    """
    flat = [fit for parts in fits for fit in parts]
    names = list(dict.fromkeys(fit.origin for fit in flat))
    origin = ", ".join(names) if len(names) < 6 else f"{names[0]} to {names[-1]}"
    found = Measurements(detml_origin="the list has none for the map's images; see --detml-column")
    covers = np.array(
        [np.all([_covered(fit) for fit in parts], axis=0) for parts in fits if _has_data(parts)]
    )
    if len(covers) < len(images):
        return found
    if all(fit.rate is not None and (fit.exposure is not None or len(images) == 1) for fit in flat):
        rates = np.array([sum(np.asarray(fit.rate) for fit in parts) for parts in fits])
        weights = [
            [np.ones(covers.shape[1]) if f.exposure is None else f.exposure for f in p]
            for p in fits
        ]
        exposures = np.where(covers, [np.mean(own, axis=0) for own in weights], 0)
        counts = np.where(covers, rates * exposures, 0).sum(axis=0)
        reach = np.array([image.share for image in images]) @ exposures
        rate = counts / np.where(reach > 0, reach, np.nan)
        found = replace(found, amplitudes=rate, quantity="RATE", origin=origin)
    if len(flat) == len(images) and all(fit.detml is not None for fit in flat):
        found = replace(found, detml=_joint_detml(flat, covers), detml_origin=origin)
    return found


def _has_data(parts: Sequence[ImageFit]) -> bool:
    return all(fit.rate is not None or fit.detml is not None for fit in parts)


def _covered(fit: ImageFit) -> np.ndarray:
    measured = np.greater_equal(fit.detml if fit.rate is None else fit.rate, 0)  # type: ignore[arg-type]
    return measured if fit.exposure is None else measured & (fit.exposure > 0)


def _joint_detml(fits: Sequence[ImageFit], covers: np.ndarray) -> Floats:
    delta_c = np.zeros(covers.shape[1])
    for fit, own in zip(fits, covers, strict=True):
        assert fit.detml is not None
        delta_c[own] += delta_c_from_detml(np.clip(np.nan_to_num(fit.detml[own]), 0, 1e30), fit.dof)
    detml, covering = np.full(len(delta_c), np.nan), covers.sum(axis=0)
    for count in np.unique(covering[covering > 0]):
        own = covering == count
        detml[own] = detml_from_delta_c(delta_c[own], degrees_of_freedom(int(count)))
    return detml
