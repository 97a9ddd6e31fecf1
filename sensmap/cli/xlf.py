"""The luminosity function of sources known by flux and redshift, or by posterior samples.

example:
  sensmap xlf sources.csv --coverage survey/ --flux-column flux --redshift-column z \\
      --model ldde --count 'L>44,z>2' -o xlf.ecsv --plot xlf.png
"""

import argparse
import sys

from sensmap.cli.options import add_options, positive_integer
from sensmap.cli.population import add_shared_arguments, fit_and_write
from sensmap.cli.running import announce_compilation, importing

_OWN = (
    *("redshift_column", "nh_column", "samples", "photoz", "id_column", "likelihood"),
    *("photon_index", "rate_table", "cosmology", "model", "smoothness", "luminosity_range"),
    *("redshift_range", "counts", "posterior", "live_points", "seed", "progress"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_shared_arguments(parser, needs_flux=False)
    add = parser.add_argument_group("sources").add_argument
    add("--redshift-column", metavar="NAME", help="redshifts; empty or not positive is unknown")
    add("--nh-column", metavar="NAME", help="log column densities; empty is unknown")
    add(
        "--samples",
        metavar="FILE|COLUMN",
        help="posterior samples (ID, LOG_L, Z, LOG_NH, and perhaps WEIGHT and PRIOR), or the "
        "column that names each source's file; without this and --flux-column, CATALOG is them",
    )
    add("--photoz", metavar="FILE|COLUMN", help="redshift distributions (ID, Z, PDF), likewise")
    add("--id-column", metavar="NAME", help="what links those to the catalogue (default: ID)")
    add(
        "--likelihood",
        type=str.lower,
        choices=("exact", "times-area"),
        help="times-area multiplies samples by the area, for spectral fits that do not know "
        "that the source was detected (default: exact)",
    )

    add = parser.add_argument_group("from luminosity to flux").add_argument
    add("--photon-index", metavar="GAMMA", type=float, help="for the K-correction (default: 1.7)")
    add("--rate-table", metavar="FILE", help="instead: Z, LOG_NH, and RATE_PER_L or FLUX_PER_L")
    add("--cosmology", metavar="NAME", help="astropy's name, or H0,OMEGA_M (default: Planck18)")

    group = parser.add_argument_group("model")
    add = group.add_argument
    add("--model", help="ldde (default), grid, or FILE.py that sets model = LuminosityModel(...)")
    add("--smoothness", metavar="X", type=float, help="tighten the grid's prior X times")
    span = {"nargs": 2, "type": float, "metavar": ("LO", "HI")}
    add("--luminosity-range", help="in log erg/s (default: 41 47)", **span)  # type: ignore[arg-type]
    add("--redshift-range", help="(default: 0.001 7)", **span)  # type: ignore[arg-type]
    add(
        "--count",
        dest="counts",
        metavar="REGION",
        action="append",
        help="count the sources in a region such as 'L>44,z>2,NH>24'; repeatable",
    )
    add("--posterior", action="store_true", help="sample the posterior and evidence (UltraNest)")
    add("--live-points", metavar="N", type=positive_integer, help="for that (default: 200)")
    add_options(group, "seed")


def run(args: argparse.Namespace) -> None:
    with importing():
        from sensmap.api.xlf import luminosity_function

    args.progress = not args.quiet and sys.stdout.isatty()
    with announce_compilation(quiet=args.quiet):
        fit_and_write(luminosity_function, args, *_OWN)
