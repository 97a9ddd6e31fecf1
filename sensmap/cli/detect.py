"""Find the sources in counts images, and the background beneath them.

Several images are fitted jointly. The folder gets sources.fits and each image's background and
source model; make-sensmap and survey take it as it is.

example:
  sensmap detect counts.fits --exposure exp.fits -o found --plot found.png
  make-sensmap found --completeness 90
"""

import argparse

from sensmap.cli.delivery import report, write_outputs
from sensmap.cli.options import OBSERVATION_OPTIONS, add_options, add_output, keywords
from sensmap.cli.running import announce_compilation, importing

_OF_BACKGROUNDS = ("sky_background", "exposure_time")
_OPTIONS = (*(name for name in OBSERVATION_OPTIONS if name not in _OF_BACKGROUNDS), "detml")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "images", metavar="COUNTS", nargs="+", help="counts images, or a pipeline folder"
    )
    add_options(parser, *_OPTIONS)
    parser.add_argument(
        "--ext-ml", type=float, metavar="T", help="likelihood that makes a source extended (6)"
    )
    add_output(parser, "the folder to write", required=True, metavar="DIR")
    add_options(parser, "plot", "quiet")


def run(args: argparse.Namespace) -> None:
    with importing():
        from sensmap.api.detect import detect
        from sensmap.detection.folder import check_folder
        from sensmap.plotting.style import check_picture

    check_folder(args.output, len(args.images), overwrite=args.overwrite, inputs=args.images)
    if args.plot is not None:
        check_picture(args.plot, overwrite=args.overwrite, inputs=args.images)
    with announce_compilation(quiet=args.quiet):
        result = detect(args.images, **keywords(args, *_OPTIONS, "ext_ml"))
    write_outputs(result, args)
    report(result.summary(), args, label_width=15)
