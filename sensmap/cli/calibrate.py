"""Measure a grid of R_eml for --calibration, with the reference fitter or your own emldetect.

examples:
  sensmap calibrate bkg.fits --exposure exp.fits --ecut 0.68 -o grid.ecsv

  sensmap calibrate bkg.fits --exposure exp.fits --inject sims
  # ... run emldetect on each sims/counts_*.FTZ (see docs/calibration.md) ...
  sensmap calibrate bkg.fits --exposure exp.fits --lists sims/list_*.fits -o grid.ecsv
"""

import argparse

from sensmap.cli.delivery import check_outputs, deliver
from sensmap.cli.options import (
    OBSERVATION_OPTIONS,
    add_backgrounds,
    add_options,
    add_output,
    keywords,
    positive_integer,
)
from sensmap.cli.running import UsageError, announce_compilation, importing

_SHARED = (*OBSERVATION_OPTIONS, "detml", "seed", "threads")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_backgrounds(parser)
    add_options(parser, *_SHARED, "fits")
    add = parser.add_argument_group("against emldetect").add_argument
    add("--inject", metavar="DIR", help="first: write simulated images and their positions here")
    add("--images", metavar="N", type=positive_integer, help="how many to write (default: 300)")
    add("--lists", metavar="FILE", nargs="+", help="then: read emldetect's lists of those images")
    add_output(parser, "the grid: .ecsv or .fits")
    add_options(parser, "plot", "quiet")


def run(args: argparse.Namespace) -> None:
    unused = ("output", "plot", "lists", "fits") if args.inject else ("images",)
    if not (args.inject or args.output):
        raise UsageError("give -o for the grid, or --inject DIR")
    if given := keywords(args, *unused):
        raise UsageError(
            f"--{next(iter(given))} {'cannot go with' if args.inject else 'needs'} --inject"
        )
    with importing():
        from sensmap.api.calibrate import calibrate, check_grid_name, write_injections

    with announce_compilation(quiet=args.quiet):
        if args.inject:
            options = keywords(args, *_SHARED, "images", "overwrite")
            files = write_injections(args.background, args.inject, **options)
            if not args.quiet:
                print(f"Wrote {len(files) - 1} image{'s' * (len(files) > 2)} and {files[-1]}")
            return
        check_grid_name(args.output)
        check_outputs(args, args.background)
        result = calibrate(args.background, **keywords(args, *_SHARED, "lists", "fits"))
    deliver(result, args)
