"""The sky coverage of many pointings, in which each patch of sky counts once.

A run that was cut short resumes when the same command is given again.

examples:
  sensmap survey manifest.csv --overlap deepest --percentile 10 -o survey
  sensmap survey observations/ --select 4 --overlap joint --include optical.reg -o survey
  sensmap survey manifest.csv --overlap any --scheduler tcp://node1:8786 -o survey
"""

import argparse

from sensmap.cli.delivery import report
from sensmap.cli.options import (
    CURVE_OPTIONS,
    OBSERVATION_OPTIONS,
    REGION_OPTIONS,
    add_options,
    add_output,
    keywords,
)
from sensmap.cli.running import announce_compilation, importing

# The rest name a pointing's own files and place, which the manifest does.
_FOR_EACH_POINTING = tuple(
    name for name in OBSERVATION_OPTIONS if name not in ("exposure", "mask", "optical_axis")
)
_KEYWORDS = (
    *(*_FOR_EACH_POINTING, *CURVE_OPTIONS, *REGION_OPTIONS, "sources", "prior"),
    *("overlap", "skip_bad", "plot", "overwrite", "scheduler", "threads"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MANIFEST -o DIR [options]"
    parser.add_argument(
        "manifest",
        metavar="MANIFEST",
        help="a table with the columns pointing, background, exposure, and optionally mask and "
        "ecf; or a folder of pipeline folders",
    )
    parser.add_argument(
        "--overlap",
        type=str.lower,
        choices=("deepest", "any", "joint"),
        help="how the catalogue treats overlaps: the best pointing, a detection in any, or one "
        "fit to all images (default: deepest)",
    )
    parser.add_argument(
        "--skip-bad", action="store_true", help="leave out bad pointings, and list them"
    )
    add_options(parser.add_argument_group("each pointing"), *_FOR_EACH_POINTING)
    add_options(parser.add_argument_group("the limits"), *CURVE_OPTIONS, *REGION_OPTIONS)
    add_options(parser.add_argument_group("the other sources"), "sources", "prior")
    output = parser.add_argument_group("the output")
    add_output(output, "the folder for tables, mosaics and a picture", required=True, metavar="DIR")
    add_options(output, "plot", "quiet")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler")
    add_options(parser, "threads")


def run(args: argparse.Namespace) -> None:
    if args.scheduler is not None:
        import logging

        # It would put a traceback before our own line about a lost scheduler.
        logging.getLogger("distributed.client").disabled = True
    with importing():
        from sensmap.api.survey import survey_coverage

    with announce_compilation(quiet=args.quiet):
        options = keywords(args, *_KEYWORDS)
        result = survey_coverage(args.manifest, args.output, progress=not args.quiet, **options)
    report(result.summary(), args, label_width=15)
