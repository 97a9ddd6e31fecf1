"""Writing a command's table and picture."""

import argparse
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from sensmap.io.atomic import check_output
from sensmap.plotting.style import check_picture, pending_figure


def check_outputs(args: argparse.Namespace, inputs: Sequence[str | Path]) -> None:
    """Refuse ``-o`` or ``--plot`` before either is written."""
    if args.output:
        check_output(args.output, overwrite=args.overwrite, inputs=inputs)
    if args.plot:
        check_picture(args.plot, overwrite=args.overwrite, inputs=inputs)


def deliver(result: Any, summary: str, args: argparse.Namespace) -> None:
    """Write a result and its picture, both or neither, and say so."""
    check_outputs(args, result.inputs)
    with ExitStack() as picture:
        if args.plot:
            picture.enter_context(pending_figure(result.plot(), args.plot))
        if args.output:
            result.write(args.output, overwrite=args.overwrite)
    if not args.quiet:
        written = " and ".join(filter(None, [args.output, args.plot]))
        print(f"{summary}\nWrote {written}" if written else summary)
