"""Draw whole skies on a field, search them blindly, and compare with what its map promises.

It takes the options of make-sensmap. The output serves as a --coverage.

examples:
  sensmap simulate bkg.fits --exposure exp.fits --skies 500 -o sim.fits --plot sim.png

  With your own emldetect or ermldet:
  sensmap simulate bkg.fits --exposure exp.fits --skies 100 --inject skies
  sensmap simulate bkg.fits --exposure exp.fits --lists lists/*.fits -o sim.fits
"""

import argparse

from sensmap.cli.delivery import check_outputs, report, write_outputs
from sensmap.cli.options import (
    MAP_OPTIONS,
    add_backgrounds,
    add_options,
    add_output,
    keywords,
    positive_integer,
)
from sensmap.cli.running import announce_compilation, importing
from sensmap.errors import SensmapError

_NOT_HERE = ("method", "eef", "false_probability", "percentiles", "extent", "ext_ml")
_OPTIONS = (*(name for name in MAP_OPTIONS if name not in _NOT_HERE), "prior", "seed")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_backgrounds(parser)
    add_options(parser, *_OPTIONS)
    skies = parser.add_argument_group("the skies")
    skies.add_argument("--skies", metavar="N", type=positive_integer, help="how many (200)")
    skies.add_argument(
        "--extent", metavar="RC", type=float, help="add clusters of this core radius in arcsec"
    )
    skies.add_argument("--clusters", metavar="N", type=float, help="their number per deg2 (30)")
    skies.add_argument(
        "--ext-ml", metavar="T", type=float, help="likelihood that makes an entry extended (6)"
    )
    skies.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler")
    own = parser.add_argument_group("your own pipeline").add_mutually_exclusive_group()
    own.add_argument("--inject", metavar="DIR", help="write the skies' images and truth, and stop")
    own.add_argument(
        "--lists", metavar="FILE", nargs="+", help="score their source lists, in order"
    )
    add_output(parser, "the FITS file of tables")
    add_options(parser, "plot", "quiet")


def run(args: argparse.Namespace) -> None:
    with importing():
        from sensmap.api.simulate import simulate, write_skies

    options = keywords(args, *_OPTIONS, "skies", "extent", "clusters", "ext_ml")
    if args.inject is not None:
        if args.output or args.plot or args.scheduler:
            raise SensmapError("--inject only writes images; -o, --plot and --scheduler come later")
        with announce_compilation(quiet=args.quiet):
            paths = write_skies(args.background, args.inject, overwrite=args.overwrite, **options)
        report(f"Wrote {len(paths)} files in {args.inject}", args)
        return
    check_outputs(args, [*args.background, *(args.lists or ())])
    with announce_compilation(quiet=args.quiet):
        options |= keywords(args, "lists", "scheduler")
        result = simulate(args.background, progress=not args.quiet, **options)
    check_outputs(args, result.inputs)
    write_outputs(result, args)
    report(result.summary(), args, label_width=15)
