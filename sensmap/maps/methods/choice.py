"""From options, or from a header, to a method."""

from collections.abc import Mapping
from typing import Any

from sensmap.errors import SensmapError
from sensmap.maps.curves import Curve, requested_curves
from sensmap.maps.methods.aperture import Aperture
from sensmap.maps.methods.band_fit import BandFit
from sensmap.maps.methods.base import Method, option_numbers
from sensmap.maps.methods.box import Box
from sensmap.maps.methods.psf_fit import PsfFit

METHODS: dict[str, type[Method]] = {kind.name: kind for kind in (PsfFit, Aperture, Box, BandFit)}
DEFAULT_METHOD = PsfFit.name
_OWN_OPTIONS = tuple(dict.fromkeys(name for kind in METHODS.values() for name in kind.option_names))
#: The options of `sensitivity_map` that `choose_method` takes.
METHOD_OPTIONS = ("method", "percentiles", "completeness", *_OWN_OPTIONS)


def choose_method(options: Mapping[str, Any]) -> tuple[Method, tuple[Curve, ...], dict[str, Any]]:
    """Check the `METHOD_OPTIONS` among `options`. None stands for a default.

    Returns
    -------
    The method, its curves, and those options as they go on record.
    """
    name = options.get("method", DEFAULT_METHOD)
    if not isinstance(name, str) or name not in METHODS:
        raise SensmapError(f"method must be one of {', '.join(METHODS)}; got {name!r}")
    given = {key: options[key] for key in _OWN_OPTIONS if options.get(key) is not None}
    for key in given:
        if key not in METHODS[name].option_names:
            takers = " or ".join(n for n, kind in METHODS.items() if key in kind.option_names)
            raise SensmapError(
                f"the {name} method takes no {key.replace('_', '-')}; that is for method {takers}"
            )
    method = METHODS[name].from_options(**given)
    shares = {
        "percentiles": option_numbers(options.get("percentiles"), "percentile"),
        "completeness": option_numbers(options.get("completeness"), "completeness"),
    }
    curves = requested_curves(**shares)
    method.check_curves(curves)
    return method, curves, given | method.numbers | shares | {"method": name}


def threshold_title(header: Mapping[str, Any]) -> str:
    """A few words for the threshold that a map's or a survey's header records."""
    return METHODS[header["METHOD"]].title(header)
