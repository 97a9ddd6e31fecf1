"""Many sources across a field, each observed with Poisson noise and put to the reference fit."""

import numpy as np
from numpy.typing import NDArray

from sensmap.compiled.threads import run_in_threads
from sensmap.maps.field import Field, Image, disc_offsets
from sensmap.simulation.fitter import fit_counts
from sensmap.simulation.scene import Scene, covers, cut_out

# A source lies at one of 3 × 3 places in its pixel, so that few PSF evaluations serve all.
_PLACES = np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)]) / 3
# Of the detections in the example's survey, 99% have at least this log-likelihood ratio.
_LEAST_EVIDENCE = 3.0


def observe_sources(
    field: Field,
    pixels: NDArray[np.integer],
    true_rates: NDArray[np.floating],
    limits: NDArray[np.floating],
    random: np.random.Generator,
) -> NDArray[np.float64]:
    """The fitted rate and ΔC, (2, source), of isolated sources at `pixels`, whole (x, y).

    A fit takes milliseconds to set up, and most faint sources have no chance. So only those
    are fitted whose counts favour a source at their MEAN `limits` over none. The rest get zeros.
    """
    places = random.integers(len(_PLACES), size=len(pixels))
    counts, evidence = [], np.zeros(len(pixels))
    for image in field.images:
        background, per_rate = _expectations(image, field.ecut, pixels, places)
        counts.append(random.poisson(background + true_rates[:, None] * per_rate))
        at_limit = limits[:, None] * per_rate
        ratio = np.log1p(at_limit / np.where(background > 0, background, 1))
        evidence += np.sum(counts[-1] * ratio - at_limit, axis=1)

    def fit(source: int) -> tuple[float, float]:
        x, y = pixels[source]
        own = [c[source] for c, im in zip(counts, field.images, strict=True) if covers(im, x, y)]
        fits = fit_counts(Scene.at(field, x, y), own)
        return fits.rate[0], fits.delta_c[0]

    fitted, hopeful = np.zeros((len(pixels), 2)), np.flatnonzero(evidence >= _LEAST_EVIDENCE)
    fitted[hopeful] = np.reshape(list(run_in_threads(fit, hopeful.tolist(), None)), (-1, 2))
    return fitted.T


def _expectations(
    image: Image, ecut: float, pixels: NDArray[np.integer], places: NDArray[np.integer]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Background counts, and source counts per unit of total rate, (source, disc pixel)."""
    offsets = disc_offsets(ecut)
    discs = (pixels[:, None] + offsets).reshape(-1, 2)
    background, exposure = cut_out(image, discs).reshape(2, len(pixels), -1)
    for place in np.unique(places):
        own, shift = places == place, _PLACES[place]
        stamps = image.psf.pixel_fractions(image.geometry, pixels[own] + shift, offsets - shift)
        exposure[own] *= stamps[:, 0] * image.share
    return background, exposure
