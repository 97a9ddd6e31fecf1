"""Draw any file that sensmap wrote.

example:
  sensmap plot bkg_sensmap.fits -o limits.pdf
"""

import argparse

from sensmap.cli.options import add_options, add_output, stem
from sensmap.cli.running import importing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="an output file, or a survey's folder")
    add_output(parser, "the picture: .png, .pdf or .svg (default: <stem>.png in this folder)")
    add_options(parser, "quiet")


def run(args: argparse.Namespace) -> None:
    with importing():
        from sensmap.api.plot import plot_file

    output = args.output or f"{stem(args.file)}.png"
    plot_file(args.file, output, overwrite=args.overwrite)
    if not args.quiet:
        print(f"Wrote {output}")
