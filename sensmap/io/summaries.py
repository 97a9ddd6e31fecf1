"""The layout of the summaries that commands print."""

from collections.abc import Iterable
from textwrap import TextWrapper

_LABEL_WIDTH = 15
# Paths and option names stay whole, so that they can be copied.
_WRAPPER = TextWrapper(
    100, subsequent_indent=" " * _LABEL_WIDTH, break_long_words=False, break_on_hyphens=False
)


def labelled_lines(lines: Iterable[tuple[str, str]]) -> str:
    """Each (label, text) as a label in the margin, with its text wrapped beside it."""
    return "\n".join(_WRAPPER.fill(f"{label:<{_LABEL_WIDTH - 1}} {text}") for label, text in lines)
