"""Map how faint a point source could be detected at each pixel, and over how much sky.

It also takes esensmap's command line, name=value; -p lists those parameters.

examples:
  make-sensmap bkg.fits --exposure exp.fits --detml 6 --percentile 10 --plot limits.png
  make-sensmap pps/ --select pn:4 --completeness 90 -o pn4.fits
  make-sensmap expimagesets=e.ds bkgimagesets=b.ds detmasksets=m.ds sensimageset=s.fits mlmin=10
"""

import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from sensmap.cli import sas
from sensmap.cli.delivery import check_outputs, report, write_outputs
from sensmap.cli.options import (
    CURVE_OPTIONS,
    MAP_OPTIONS,
    OBSERVATION_OPTIONS,
    REGION_OPTIONS,
    SKY_OPTIONS,
    add_backgrounds,
    add_options,
    add_output,
    keywords,
    stem,
)
from sensmap.cli.running import Parser, announce_compilation, importing, run_command
from sensmap.errors import SensmapError
from sensmap.version import __version__

if TYPE_CHECKING:
    from sensmap.api.map_result import SensitivityMap

PROGRAM = "make-sensmap"
_OUTPUT_OPTIONS = ("output", "plot", "overwrite", "quiet")
_KEYWORDS = (*MAP_OPTIONS, *SKY_OPTIONS, "background", *_OUTPUT_OPTIONS)


def main(argv: Sequence[str] | None = None, *, program: str | None = None) -> int:
    """Run `make-sensmap`, and return the exit status. `program` is the name it was called by."""
    words = list(sys.argv[1:] if argv is None else argv)
    name = "esensmap" if (program or Path(sys.argv[0]).stem) == "esensmap" else PROGRAM
    if sas.is_sas_syntax(name, words):
        return run_command(name, lambda: _run_sas(name, words), sas.ERROR_LINE)
    return run_command(name, lambda: _run_native(words))


def _parser() -> Parser:
    parser = Parser(PROGRAM, __doc__)
    parser.usage = "%(prog)s BKG [BKG ...] [options]"
    add_backgrounds(parser)
    add_options(parser.add_argument_group("the observation"), *OBSERVATION_OPTIONS)
    add_options(parser.add_argument_group("the limits"), *CURVE_OPTIONS, *REGION_OPTIONS)
    add_options(parser.add_argument_group("the other sources"), *SKY_OPTIONS)
    output = parser.add_argument_group("the output")
    add_output(output, "the FITS file (default: <stem>_sensmap.fits in this folder)")
    add_options(output, "plot", "quiet")
    add_options(parser, "threads")
    parser.add_argument("-v", "--version", action="version", version=_version(PROGRAM))
    parser.add_argument("-p", "--param", action="store_true", help="list the SAS parameters")
    return parser


def _version(name: str) -> str:
    return f"{name} (sensmap-{__version__})"


def _run_native(words: list[str]) -> None:
    if "-p" in words or "--param" in words:
        print(sas.parameter_list())
        return
    options = keywords(_parser().parse_intermixed_args(words), *_KEYWORDS)
    options.setdefault("output", f"{stem(options['background'][0])}_sensmap.fits")
    outputs = _take_outputs(options)
    report(_make(outputs, **options).summary(), outputs, label_width=15)


def _run_sas(name: str, words: list[str]) -> None:
    call = sas.parse_sas(words, os.environ)
    if call.request is not None:
        answers = {"version": _version(name), "parameters": sas.parameter_list()}
        print(answers.get(call.request) or _parser().format_help())
        return
    options = call.values
    if not options["overwrite"] and Path(options["output"]).is_file():
        raise SensmapError(f"{options['output']}: exists, and -c or SAS_CLOBBER=0 protects it")
    outputs = _take_outputs(options)
    # Callers of SAS tasks read stderr for errors and warnings, so nothing else goes there.
    result = _make(outputs, **options, notices=sys.stdout)
    if call.warnings and not outputs.quiet:
        for note in result.setup.observation.notes:
            print(f"** {name}: warning ({sas.WARNING_CODE}), {note}", file=sys.stderr)
    report(result.summary(notes=False), outputs, label_width=15)


def _take_outputs(options: dict[str, Any]) -> Namespace:
    """Remove the options that say what to write and print."""
    return Namespace(**{name: options.pop(name, None) for name in _OUTPUT_OPTIONS})


def _make(
    outputs: Namespace,
    *,
    threads: int | None = None,
    outunit: str | None = None,
    notices: TextIO | None = None,
    **options: Any,
) -> "SensitivityMap":
    """Check the outputs, make the maps and write them."""
    check_outputs(outputs, _named_files(options))
    with importing():
        from sensmap.api.map_result import check_primary
        from sensmap.api.sensitivity import solve_setup
        from sensmap.observation.map_options import load_setup

    with announce_compilation(quiet=outputs.quiet, stream=notices):
        setup = load_setup(**options)
        # Only now are the files of a pipeline folder known.
        check_outputs(outputs, list(setup.files))
        if outunit is not None:
            check_primary(setup, "rate" if outunit == "rate" else "flux")
        result = solve_setup(setup, threads=threads, progress=not outputs.quiet)
        write_outputs(result, outputs, primary="rate" if outunit == "both" else outunit)
    return result


def _named_files(options: dict[str, Any]) -> list[Any]:
    return [name for key in ("background", "exposure", "mask") for name in options.get(key, ())]
