"""Inject sources at a field's own limits, and compare promised with measured pass rates.

It takes the options of make-sensmap. Sources are recovered by sensmap's reference fitter.

example:
  sensmap validate bkg.fits --exposure exp.fits --percentile 10 --plot check.png
"""

import argparse

from sensmap.cli.delivery import check_outputs, deliver
from sensmap.cli.options import MAP_OPTIONS, add_backgrounds, add_options, add_output, keywords
from sensmap.cli.running import announce_compilation, importing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_backgrounds(parser)
    add_options(parser, *MAP_OPTIONS, "fits", "seed")
    add_output(parser, "also write the table: .fits, .ecsv or .csv")
    add_options(parser, "plot", "quiet")


def run(args: argparse.Namespace) -> None:
    with importing():
        from sensmap.api.validate import validate
        from sensmap.io.outputs import table_format

    if args.output:
        table_format(args.output)
    check_outputs(args, args.background)
    with announce_compilation(quiet=args.quiet):
        result = validate(args.background, **keywords(args, *MAP_OPTIONS, "fits", "seed"))
    deliver(result, args)
