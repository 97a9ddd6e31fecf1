"""Add local limits, probabilities and amplitude posteriors to a catalogue or a list of positions.

S is the map's flux, else its rate, else its counts. The map's inputs are read again.

example:
  sensmap probe bkg_sensmap.fits srclist.fits --percentile 10 --slope 1.6 -o probed.fits
"""

import argparse

from sensmap.cli.delivery import check_outputs, deliver
from sensmap.cli.options import add_options, add_output, add_quantity, keywords
from sensmap.cli.running import announce_compilation, importing

_KEYWORDS = (
    *("flux_column", "quantity", "detml_column", "percentiles", "completeness", "threads"),
    *("prior", "slope", "faint_bound", "number_above", "expected", "position_columns"),
    *("extent", "ext_ml"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("result", metavar="RESULT", help="a file from make-sensmap, or a survey's folder")
    add(
        "catalogue",
        metavar="CATALOG",
        help="an emldetect, eSASS or pipeline summary list, or any table with RA and DEC",
    )
    add("--flux-column", metavar="NAME", help="fitted amplitudes (default: by the kind of list)")
    add_quantity(parser, "what that column holds (default: by its name and unit, else S)")
    add("--detml-column", metavar="NAME", help="observed DET_ML (default: by the kind of list)")
    add(
        "--position-columns",
        metavar=("RA", "DEC"),
        nargs=2,
        help="the columns of RA and Dec, if not the usual ones",
    )
    add_options(parser, "percentiles", "completeness", "extent", "ext_ml")
    add_output(parser, "the table: .fits, .ecsv or .csv", required=True)
    add_options(parser, "plot", "threads", "quiet")

    add = parser.add_argument_group("the prior").add_argument
    add("--slope", metavar="X", type=float, help="dN/dS goes as S^-X (default: 2)")
    add(
        "--number-above",
        metavar=("S", "N"),
        nargs=2,
        type=float,
        help="that power law has N sources per deg2 above S",
    )
    add("--prior", metavar="FILE", help="a table of S with N_CUM or DN_DS, as from lognlogs")
    add(
        "--faint-bound",
        metavar="S",
        type=float,
        help="the flux at which the prior ends (default: 1/10 of the deepest limits)",
    )
    add(
        "--expected",
        metavar=("LO", "HI"),
        nargs=2,
        type=float,
        action="append",
        help="also give the expected number of detections in this range of S; repeatable",
    )


def run(args: argparse.Namespace) -> None:
    with importing():
        from sensmap.api.probe import probe
        from sensmap.io.outputs import table_format

    table_format(args.output)
    check_outputs(args, [args.result, args.catalogue])
    with announce_compilation(quiet=args.quiet):
        result = probe(args.result, args.catalogue, **keywords(args, *_KEYWORDS))
    deliver(result, args)
