"""The options that several commands share, so that each means the same everywhere.

An option is known by the keyword of the public function that it feeds::

    add_options(parser, *MAP_OPTIONS, "overwrite", "quiet")
    sensitivity_map(args.background, **keywords(args, *MAP_OPTIONS))

Options that were not given are not passed on, so the defaults live in the public functions.
"""

import argparse
import re
from pathlib import Path
from typing import Any

#: The keywords of `load_observation`.
OBSERVATION_OPTIONS = (
    *("exposure", "mask", "ecf", "sky_background", "psf", "ecut"),
    *("instrument", "band", "optical_axis", "select", "spectrum", "exposure_time"),
)
#: The keywords of `choose_method`.
CURVE_OPTIONS = (
    *("detml", "percentiles", "completeness", "calibration"),
    *("method", "eef", "false_probability", "extent", "ext_ml"),
)
SKY_OPTIONS = ("sources", "counts", "prior")
REGION_OPTIONS = ("include", "exclude")
#: The keywords of `sensitivity_map`.
MAP_OPTIONS = (*OBSERVATION_OPTIONS, *CURVE_OPTIONS, *REGION_OPTIONS, "threads")


def positive_integer(text: str) -> int:
    """An argparse type."""
    return _integer(text, least=1)


def numbers(text: str) -> list[float]:
    """An argparse type."""
    return [float(word) for word in text.split(",")]


def _integer(text: str, least: int = 0) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"must be a whole number from {least} up; got {text!r}")
    return int(text)


def _once(flag: str, metavar: str, meaning: str, **more: Any) -> tuple[str, dict[str, Any]]:
    return flag, {"metavar": metavar, "help": meaning, **more}


def _repeatable(flag: str, metavar: Any, meaning: str, **more: Any) -> tuple[str, dict[str, Any]]:
    return _once(flag, metavar, meaning, action="append", **more)


#: For each keyword, its flag and what argparse is told about it.
DEFINITIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "exposure": _repeatable("--exposure", "FILE", "exposure map; one for each background"),
    "mask": _repeatable("--mask", "FILE", "detection mask; one for each background or camera"),
    "ecf": _repeatable(
        "--ecf",
        "X",
        "energy conversion factor in 1e11 ct cm2/erg; one for each background "
        "(default: the catalogue's, where camera, filter and band are known)",
        type=float,
    ),
    "sky_background": _repeatable(
        "--sky-background",
        "X",
        "sky counts/s/arcmin2 on axis, to add to a particle-only background; one for each",
        type=float,
    ),
    "psf": _repeatable(
        "--psf",
        "SPEC",
        "king:R0_ARCSEC,ALPHA, gaussian:FWHM_ARCSEC or a file, such as an image, a PSF map or a "
        "table of radii; once, or one for each background (default: the camera's built-in model)",
    ),
    "ecut": _once(
        "--ecut",
        "R",
        "fit radius in pixels; up to 1, an encircled-energy fraction (default: 15)",
        type=float,
    ),
    "instrument": _repeatable(
        "--instrument",
        "NAME",
        "a camera such as pn or eROSITA, or another's 'TELESCOP INSTRUME', overriding the headers; "
        "once or for each",
    ),
    "band": _repeatable(
        "--band",
        "BAND",
        "1-9 (XMM-Newton's) or LO:HI in keV, overriding the headers; once or for each",
    ),
    "optical_axis": _repeatable(
        "--optical-axis",
        ("RA", "DEC"),
        "in degrees, overriding the headers; once or for each",
        type=float,
        nargs=2,
    ),
    "select": _repeatable(
        "--select",
        "X",
        "cameras and bands to take from a pipeline folder, such as pn:4 "
        "(default: all cameras, bands 1-5)",
    ),
    "spectrum": _once(
        "--spectrum",
        "GAMMA,NH",
        "an absorbed power law, with N_H in cm-2: sets the ECFs, the bands' shares and the PSF's "
        "energy (default: the mission's catalogue spectrum)",
    ),
    "exposure_time": _once(
        "--exposure-time",
        "SECONDS",
        "scale background and exposure so that the highest exposure is this (default: as observed)",
        type=float,
    ),
    "detml": _once("--detml", "T", "detection threshold in DET_ML (default: 6)", type=float),
    "percentiles": _repeatable(
        "--percentile",
        "P",
        "add the curve where P%% of sources FITTED at the limit fall short; repeatable",
        type=float,
    ),
    "completeness": _repeatable(
        "--completeness",
        "C",
        "add the curve where C%% of sources of that TRUE flux are detected; repeatable",
        type=float,
    ),
    "calibration": _once(
        "--calibration", "X", "none, closed-form or a grid file (default: the shipped calibration)"
    ),
    "method": _once(
        "--method",
        "NAME",
        "psf-fit; aperture, for the counts in a circle; band-fit, for one band's own likelihood; "
        "or box, for esensmap's 3x3 Poisson recipe (default: psf-fit)",
    ),
    "eef": _once(
        "--eef",
        "F",
        "the share of the local PSF that the aperture holds (default: 0.75)",
        type=float,
    ),
    "false_probability": _once(
        "--false-probability",
        "P",
        "the aperture's threshold: the chance that the background reaches it (default: 4e-6)",
        type=float,
    ),
    "extent": _once(
        "--extent",
        "RC",
        "a beta model of this core radius in arcsec, instead of a point; several, as 10,20,40 or "
        "repeated, give a grid of flux and radius",
        type=numbers,
        action="extend",
    ),
    "ext_ml": _once(
        "--ext-ml",
        "T",
        "with --extent: it must also be classed as extended, at this likelihood",
        type=float,
    ),
    "sources": _once(
        "--sources",
        "LIST",
        "the field's own sources, which crowd out others; none is an empty sky "
        "(default: a typical sky)",
    ),
    "counts": _repeatable(
        "--counts",
        "IMAGE",
        "counts image, to find the field's sources and diffuse emission; one for each background "
        "(default: a folder's own)",
    ),
    "prior": _once("--prior", "FILE", "source counts of the typical sky: a table of S and N_CUM"),
    "include": _repeatable("--include", "REG", "report only pixels inside this region file"),
    "exclude": _repeatable("--exclude", "REG", "do not report pixels inside this region file"),
    "threads": _once(
        "--threads", "N", "threads to use (default: all cores)", type=positive_integer
    ),
    "fits": _once(
        "--fits", "N", "simulated sources for each place and curve", type=positive_integer
    ),
    "seed": _once("--seed", "N", "seed of the random numbers", type=_integer),
    "plot": _once("--plot", "FILE", "also draw the result (.png, .pdf, .svg)"),
    "overwrite": ("--overwrite", {"action": "store_true", "help": "replace existing outputs"}),
    "quiet": ("--quiet", {"action": "store_true", "help": "print nothing but errors and warnings"}),
}


def add_options(parser: argparse._ActionsContainer, *names: str) -> None:
    """Add shared options to a parser or a group. Each lands in the attribute of its name."""
    for name in names:
        flag, settings = DEFINITIONS[name]
        parser.add_argument(flag, dest=name, **settings)


def add_backgrounds(parser: argparse._ActionsContainer) -> None:
    """Add the positional ``BKG ...``, as `args.background`."""
    parser.add_argument(
        "background",
        metavar="BKG",
        nargs="+",
        help="background maps in counts per pixel, fitted jointly (FILE:HDU or FILE[HDU] names an "
        "extension); or a pipeline folder",
    )


def add_output(
    parser: argparse._ActionsContainer,
    meaning: str,
    *,
    required: bool = False,
    metavar: str = "OUT",
) -> None:
    """Add ``-o`` (as `args.output`) and ``--overwrite``."""
    parser.add_argument("-o", "--output", metavar=metavar, required=required, help=meaning)
    add_options(parser, "overwrite")


def add_quantity(parser: argparse._ActionsContainer, meaning: str) -> None:
    """Add ``--quantity``, with the command's own help."""
    parser.add_argument(
        "--quantity", type=str.lower, choices=("flux", "rate", "counts"), help=meaning
    )


def keywords(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of the named options that were given."""
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def stem(name: str) -> str:
    """An input's name without its folder, extension name and suffixes, to name an output by."""
    path = Path(name)
    if path.is_dir():
        return path.resolve().name
    base = path.name if path.exists() else re.sub(r"(:[^:.]*|\[[^][]*\])$", "", path.name)
    return Path(re.sub(r"(?i)\.(gz|bz2|fz)$", "", base)).stem
