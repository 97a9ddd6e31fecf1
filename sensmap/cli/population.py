"""The options and the output that `sensmap lognlogs` and `xlf` share."""

import argparse
import sys
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

from sensmap.cli.delivery import check_outputs, deliver
from sensmap.cli.options import add_options, add_output, add_quantity, keywords

if TYPE_CHECKING:
    from sensmap.api.population_result import PopulationResult

_SHARED: tuple[str, ...] = (
    "coverage",
    "flux_column",
    "quantity",
    "where",
    "detml_column",
    "min_flux",
    "response",
)
_SHARED += ("position_columns", "allow_mismatch")


def add_shared_arguments(parser: argparse.ArgumentParser, *, needs_flux: bool) -> None:
    add = parser.add_argument
    add("catalogue", metavar="CATALOG", help="a source list: FITS, ECSV, CSV or text")
    add(
        "--coverage",
        metavar="FILE",
        required=True,
        help="a sensmap file or survey folder, an ersensmap area table, or two columns: "
        "flux (or its log) and area in deg2",
    )
    add("--flux-column", metavar="NAME", required=needs_flux, help="measured fluxes, or their log")
    add_quantity(parser, "what that column holds (default: by its name and unit, else flux)")
    add(
        "--where",
        metavar="CONDITION",
        action="append",
        help="keep rows by a column: is_agn, 'class!=star', 'EXT<=0'; repeatable",
    )
    add("--detml-column", metavar="NAME", help="the likelihood that the coverage's threshold cuts")
    add(
        "--position-columns",
        metavar=("RA", "DEC"),
        nargs=2,
        help="the columns of RA and Dec, if not the usual ones",
    )
    add(
        "--allow-mismatch",
        action="store_true",
        help="fit a catalogue that clearly does not match its coverage, with a warning",
    )
    add("--min-flux", metavar="S", type=float, help="use only sources measured at S or more")
    add(
        "--no-response",
        dest="response",
        action="store_false",
        help="take fluxes as exact even if the coverage has a RESPONSE, leaving Eddington bias in",
    )
    add_output(parser, "the table: .fits, .ecsv or .csv", required=True)
    add_options(parser, "plot", "quiet")


def fit_and_write(
    function: Callable[..., "PopulationResult"], args: argparse.Namespace, *own: str
) -> None:
    """Call a public function with the shared options and its `own`, and deliver the result."""
    from sensmap.io.outputs import table_format

    table_format(args.output)
    check_outputs(args, [args.catalogue, args.coverage])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # They are printed below, in one line each.
        result = function(args.catalogue, **keywords(args, *_SHARED, *own))
    deliver(result, args)
    for caution in result.cautions:
        print(f"Warning: {caution}", file=sys.stderr)
