"""Writing a command's result and its picture."""

import argparse
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sensmap.errors import SensmapError
from sensmap.io.atomic import PathLike, check_output
from sensmap.plotting.style import check_picture, pending_figure

if TYPE_CHECKING:
    from sensmap.api.table_result import TableResult


def check_outputs(args: argparse.Namespace, inputs: Sequence[PathLike]) -> None:
    """Refuse ``-o`` or ``--plot`` before either is written."""
    if args.output is not None:
        check_output(args.output, overwrite=args.overwrite, inputs=inputs)
    if args.plot is not None:
        check_picture(args.plot, overwrite=args.overwrite, inputs=inputs)
        if args.output is not None and Path(args.plot).resolve() == Path(args.output).resolve():
            raise SensmapError(f"{args.plot}: the picture and the result need different names")


def write_outputs(result: Any, args: argparse.Namespace, **options: Any) -> None:
    """Write a result and its picture, both or neither. `options` go to its `write`."""
    with ExitStack() as picture:
        if args.plot is not None:
            picture.enter_context(pending_figure(result.plot(), args.plot))
        if args.output is not None:
            result.write(args.output, overwrite=args.overwrite, **options)


def report(summary: str, args: argparse.Namespace, *, label_width: int = 0) -> None:
    """Print a summary and what was written, which lines up with labels of `label_width`."""
    written = " and ".join(filter(None, [args.output, args.plot]))
    if not args.quiet:
        print(f"{summary}\n{'Wrote ':<{label_width}}{written}" if written else summary)


def deliver(result: "TableResult", args: argparse.Namespace) -> None:
    """Check, write and report a table, whose inputs are all known by now."""
    check_outputs(args, result.inputs)
    write_outputs(result, args)
    report(result.summary(), args)
