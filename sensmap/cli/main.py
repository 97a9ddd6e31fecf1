"""X-ray sensitivity maps, sky coverage and source counts. `make-sensmap` makes the maps.

example:
  sensmap example field
  make-sensmap field/bkg.fits --exposure field/exp.fits --percentile 10
  sensmap plot bkg_sensmap.fits
"""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from sensmap.cli.running import Parser, run_command
from sensmap.version import __version__

#: Each is the module `sensmap.cli.<command>`, with `add_arguments(parser)` and `run(args)`, which
#: may return an exit status. The module's docstring is its help, and ends with an example.
COMMANDS = {
    "example": "write a synthetic field and a small survey to try things on",
    "detect": "find sources and the background in counts images",
    "validate": "check a field's limits by injection and recovery",
    "simulate": "draw whole skies on a field, and search them blindly",
    "calibrate": "measure a residual grid, against our fitter or your emldetect",
    "survey": "coverage of many overlapping pointings",
    "coverage": "area curve from any limit map",
    "probe": "limits, probabilities and posteriors at a catalogue's positions",
    "upper-limits": "upper limits and forced fluxes from the observed counts",
    "lognlogs": "source counts from a catalogue and its coverage",
    "xlf": "luminosity function from a catalogue and its coverage",
    "plot": "draw any file that sensmap wrote",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run `sensmap COMMAND ...`, and return the exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    if words and words[0] in COMMANDS:
        return run_command(f"sensmap {words[0]}", lambda: _run(words[0], words[1:]))
    return run_command("sensmap", lambda: _overview(words))


def _run(command: str, words: list[str]) -> int | None:
    module = import_module(f"sensmap.cli.{command.replace('-', '_')}")
    parser = Parser(f"sensmap {command}", module.__doc__)
    module.add_arguments(parser)
    return module.run(parser.parse_intermixed_args(words))


def _overview(words: list[str]) -> None:
    """Without a known command there is only the help, the version or an error to give."""
    parser = Parser("sensmap", __doc__)
    parser.add_argument("--version", action="version", version=f"sensmap {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", parser_class=argparse.ArgumentParser)
    for command, job in COMMANDS.items():
        commands.add_parser(command, help=job)
    parser.parse_args(words)
    parser.error(f"give a command: {', '.join(COMMANDS)}")
