"""Upper limits and forced fluxes from the counts that were seen, at positions or at every pixel.

Several images are fitted jointly. Sources in the counts join the background, except one at the
position itself. With no --background one is fitted, as by sensmap detect.

examples:
  sensmap upper-limits counts.fits --exposure exp.fits --at 150.02,2.01
  sensmap upper-limits pps/ --select 4 --at targets.csv -o limits.fits
  sensmap upper-limits counts.fits --background bkg.fits --exposure exp.fits -o upper_map.fits
  sensmap upper-limits manifest.csv --at 150.02,2.01 -o curve.ecsv --plot curve.png
"""

import argparse
from pathlib import Path

from sensmap.cli.delivery import check_outputs, deliver
from sensmap.cli.options import OBSERVATION_OPTIONS, add_options, add_output, keywords, stem
from sensmap.cli.running import UsageError, announce_compilation, importing

_OF_THE_IMAGES = tuple(name for name in OBSERVATION_OPTIONS if name != "exposure_time")
_KEYWORDS = (
    *(*_OF_THE_IMAGES, "background", "at", "position_columns"),
    *("confidence", "method", "eef", "sources", "extent", "threads"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s COUNTS [COUNTS ...] [--at TABLE | --at RA,DEC] [options]"
    parser.add_argument(
        "images",
        metavar="COUNTS",
        nargs="+",
        help="counts images; a pipeline or detect folder; or a manifest with a column counts",
    )
    images = parser.add_argument_group("the observation")
    images.add_argument(
        "--background",
        metavar="FILE",
        action="append",
        help="background map without sources; one for each counts image (default: fitted)",
    )
    add_options(images, *_OF_THE_IMAGES)
    limits = parser.add_argument_group("the limits")
    add = limits.add_argument
    add("--at", metavar="WHERE", help="a table of positions, or RA,DEC (default: every pixel)")
    add(
        "--position-columns",
        metavar=("RA", "DEC"),
        nargs=2,
        help="the columns of RA and Dec, if not the usual ones",
    )
    add("--confidence", metavar="C", type=float, help="one-sided (default: 0.9987, or 3 sigma)")
    add("--method", metavar="NAME", help="psf-fit, or aperture for Kraft, Burrows & Nousek's limit")
    add_options(limits, "eef")
    add("--extent", metavar="RC", type=float, help="core radius in arcsec of an extended target")
    add(
        "--sources",
        metavar="LIST",
        help="the sources that join the background, or none (default: those found in the counts)",
    )
    output = parser.add_argument_group("the output")
    add_output(output, "a table (.fits, .ecsv or .csv); or the maps (default: <stem>_upper.fits)")
    add_options(output, "plot", "quiet")
    add_options(parser, "threads")


def run(args: argparse.Namespace) -> None:
    is_one_position = args.at is not None and "," in args.at and not Path(args.at).exists()
    if args.output is None and not is_one_position:
        args.output = f"{stem(args.images[0])}_upper.fits"
    with importing():
        from sensmap.api.upper_limits import upper_limits
        from sensmap.io.outputs import table_format

    if args.output is not None and table_format(args.output) != "fits" and args.at is None:
        raise UsageError(f"{args.output}: maps are written as FITS; for a table, give --at")
    check_outputs(args, args.images)
    with announce_compilation(quiet=args.quiet):
        options = keywords(args, *_KEYWORDS)
        result = upper_limits(args.images, progress=not args.quiet, **options)
    deliver(result, args)  # type: ignore[arg-type]
