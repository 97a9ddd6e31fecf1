"""The area curve of a limit map: sensmap's, esensmap's, ersensmap's or any other.

example:
  sensmap coverage ErSensMap.fits -o area.fits --plot area.png
  sensmap coverage bkg_sensmap.fits --include inner.reg --curve P10 -o area.dat
"""

import argparse

from sensmap.cli.delivery import check_outputs, deliver
from sensmap.cli.options import REGION_OPTIONS, add_options, add_output, add_quantity, keywords
from sensmap.cli.running import announce_compilation, importing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "map",
        metavar="MAP",
        help="an image of limits (FILE:HDU names an extension), a sensmap file or a survey folder",
    )
    add_quantity(parser, "which of a sensmap file's maps to take, or what another map holds")
    parser.add_argument("--curve", metavar="NAME", help="keep only this curve, such as P10 or PROB")
    add_options(parser, *REGION_OPTIONS)
    add_output(
        parser,
        ".fits, .ecsv or .csv; or .txt or .dat for the two columns that LFTools reads",
        required=True,
    )
    add_options(parser, "plot", "quiet")


def run(args: argparse.Namespace) -> None:
    with importing():
        from sensmap.api.coverage import coverage_format, sky_coverage

    is_text = coverage_format(args.output) == "text"
    check_outputs(args, [args.map])
    with announce_compilation(quiet=args.quiet):
        result = sky_coverage(args.map, **keywords(args, *REGION_OPTIONS, "quantity", "curve"))
    deliver(result, args)
    if is_text and len(result.table.colnames) > 2 and not args.quiet:
        print(f"It has room for {result.table.colnames[1]} alone; --curve picks another")
