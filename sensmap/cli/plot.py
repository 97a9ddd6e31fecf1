"""Draw any file that sensmap wrote, or overlay several.

examples:
  sensmap plot bkg_sensmap.fits -o limits.pdf
  sensmap plot bkg_sensmap.fits --panel MEAN --catalogue sources.fits -o map.pdf
  sensmap plot north south --label North --label South --log-area -o areas.pdf
"""

import argparse

from sensmap.cli.options import add_options, add_output, keywords, stem
from sensmap.cli.running import importing

_OPTIONS = ("labels", "panel", "curve", "log_area", "catalogue", "standard_counts", "overwrite")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", metavar="FILE", nargs="+", help="output files, or surveys' folders")
    add(
        "--label",
        dest="labels",
        metavar="TEXT",
        action="append",
        help="one for each overlaid file (default: its name)",
    )
    add(
        "--panel",
        metavar="NAME",
        help="draw only this: a map's curve or 'area'; 'cumulative' or 'differential'; a redshift",
    )
    add("--curve", metavar="NAME", help="draw only this area curve (default in an overlay: PROB)")
    add("--log-area", action="store_true", help="put areas on a log axis")
    add("--catalogue", metavar="FILE", help="mark these sources on the maps")
    add("--standard-counts", action="store_true", help="draw published counts beside yours")
    add_output(parser, "the picture: .png, .pdf or .svg (default: <stem>.png in this folder)")
    add_options(parser, "quiet")


def run(args: argparse.Namespace) -> None:
    with importing():
        from sensmap.api.plot import plot_file

    output = args.output or f"{stem(args.files[0])}.png"
    plot_file(args.files, output, **keywords(args, *_OPTIONS))
    if not args.quiet:
        print(f"Wrote {output}")
