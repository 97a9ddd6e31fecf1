"""Write a synthetic pn field, and four overlapping pointings with their source catalogue.

example:
  sensmap example field
  make-sensmap field/bkg.fits --exposure field/exp.fits --mask field/mask.fits --percentile 10
"""

import argparse
import shlex
from pathlib import Path

from sensmap.cli.options import add_options
from sensmap.cli.running import announce_compilation, importing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="where to write; made if it is missing")
    add_options(parser, "overwrite", "quiet")


def run(args: argparse.Namespace) -> None:
    with importing():
        from sensmap.api.example import write_example

    with announce_compilation(quiet=args.quiet):
        files = write_example(args.folder, overwrite=args.overwrite)
    if not args.quiet:
        bkg, exp, mask = (str(Path(args.folder, f"{name}.fits")) for name in ("bkg", "exp", "mask"))
        command = ["make-sensmap", bkg, "--exposure", exp, "--mask", mask, "--percentile", "10"]
        print(f"Wrote {len(files)} files in {args.folder}. Try:\n  {shlex.join(command)}")
