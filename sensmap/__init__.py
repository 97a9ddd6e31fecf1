"""X-ray sensitivity maps, sky coverage and source counts for PSF-fit catalogues."""

from importlib import import_module
from typing import Any

from sensmap.errors import SensmapError
from sensmap.version import __version__

# Public names load on first use, so that `--help` imports no heavy library.
_HOMES = {
    "LuminosityModel": "population.models",
    "Prior": "population.priors",
    "SensitivityMap": "api.map_result",
    "SurveyCoverage": "api.survey",
    "calibrate": "api.calibrate",
    "conditional_mean": "theory.moments",
    "conditional_variance": "theory.moments",
    "delta_c_from_detml": "theory.detml",
    "detml_from_delta_c": "theory.detml",
    "dispersion_correction": "theory.corrections",
    "expected_detections": "api.probe",
    "lognlogs": "api.lognlogs",
    "luminosity_function": "api.xlf",
    "mean_correction": "theory.corrections",
    "plot_file": "api.plot",
    "probe": "api.probe",
    "probe_position": "api.probe",
    "reload_setup": "observation.provenance",
    "sensitivity_map": "api.sensitivity",
    "sky_coverage": "api.coverage",
    "survey_coverage": "api.survey",
    "synthetic_pointing": "missions.epic.synthetic_files",
    "validate": "api.validate",
    "write_example": "api.example",
    "write_injections": "api.calibrate",
}

__all__ = ["SensmapError", "__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sensmap' has no attribute {name!r}")
    return getattr(import_module(f"sensmap.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
