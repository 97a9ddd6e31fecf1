"""gammapy's side of `maps.py` and `detection.py`: replaces the arrays of an .npz by a result."""

import sys
import time
import warnings

import numpy as np
from gammapy.datasets import MapDataset
from gammapy.estimators import TSMapEstimator
from gammapy.estimators.utils import find_peaks
from gammapy.maps import Map, MapAxis, WcsGeom
from gammapy.modeling.models import PointSpatialModel, PowerLawSpectralModel, SkyModel


def as_map(image, axis="energy", unit=""):
    axes = [MapAxis.from_energy_edges([1, 2], unit="keV", name=axis)]
    geometry = WcsGeom.create(npix=image.shape[::-1], binsz=0.001, proj="TAN", axes=axes)
    return Map.from_geom(geometry, data=image[None].copy(), unit=unit)


def search(counts, background, exposure, kernel, delta_c=None):
    """With `delta_c`, the maps hold the sensitivity too."""
    # This spectrum holds one photon cm⁻² s⁻¹ in the band, so that gammapy's norm is a count rate.
    spectrum = PowerLawSpectralModel(index=2, amplitude="2 cm-2 s-1 keV-1", reference="1 keV")
    estimator = TSMapEstimator(
        kernel_model=SkyModel(spectrum, PointSpatialModel()),
        selection_optional=[] if delta_c is None else ["sensitivity"],
        rtol=1e-2 if delta_c is None else 1e-3,
        n_jobs=2,
    )
    estimator.estimate_kernel = lambda dataset: as_map(kernel)
    if delta_c is not None:
        # Version 2.1 does not pass its own n_sigma_sensitivity on to the solver.
        estimator._flux_estimator.n_sigma_sensitivity = np.sqrt(delta_c)
    dataset = MapDataset(
        counts=as_map(counts),
        background=as_map(background),
        exposure=as_map(exposure, "energy_true", "cm2 s"),
        mask_safe=as_map(background > 0),
    )
    return estimator.run(dataset)


def rate_limits(background, exposure, kernel, delta_c):
    # The root is bracketed around the fit to the counts, which therefore need a slight excess.
    counts = background + 0.1 * np.sqrt(background * np.sum(kernel**2))
    return {"rate": search(counts, background, exposure, kernel, delta_c).norm_sensitivity.data[0]}


def peaks(counts, background, exposure, kernel):
    maps = search(counts, background, exposure * (background > 0), kernel)
    return {"peaks": len(find_peaks(maps.sqrt_ts, threshold=3.8, min_distance=4))}


if __name__ == "__main__":
    warnings.simplefilter("ignore", RuntimeWarning)
    with np.load(sys.argv[1]) as file:
        arrays = {name: file[name].astype(float) for name in file}
    start = time.perf_counter()
    result = (peaks if "counts" in arrays else rate_limits)(**arrays)
    np.savez(sys.argv[1], **result, seconds=time.perf_counter() - start)
