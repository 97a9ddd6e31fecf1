"""Source counts against flux: direct sums of 1/area, and an unbinned power-law fit.

With a sensmap file as coverage, the fit is to true fluxes, free of Eddington bias.

example:
  sensmap lognlogs sources.fits --coverage bkg_sensmap.fits --flux-column FLUX \\
      --where 'EXT<=0' -o counts.ecsv --plot counts.png --euclidean
"""

import argparse

from sensmap.cli.population import add_shared_arguments, fit_and_write
from sensmap.cli.running import importing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_shared_arguments(parser, needs_flux=True)
    add = parser.add_argument_group("counts and fit").add_argument
    add(
        "--curve",
        metavar="NAME",
        help="the area for the direct sum: PROB (default), MEAN, or a percentile curve such as "
        "P10, for which only sources above their local limit count",
    )
    add("--limit-column", metavar="NAME", help="local limits, if the coverage has no maps")
    add(
        "--model",
        type=str.lower,
        choices=("broken", "single", "none"),
        help="the power law (default: broken if the data call for a break, else single)",
    )
    add(
        "--faint-bound",
        metavar="S",
        type=float,
        help="the true flux at which the power law ends (default: 1/1000 of the typical limit)",
    )
    add("--bin-width", metavar="DEX", type=float, help="the step between rows (default: 0.1)")
    add("--euclidean", action="store_true", help="plot S^1.5 N and S^2.5 dN/dS")


def run(args: argparse.Namespace) -> None:
    with importing():
        from sensmap.api.lognlogs import lognlogs

    own = ("curve", "limit_column", "model", "faint_bound", "bin_width", "euclidean")
    fit_and_write(lognlogs, args, *own)
