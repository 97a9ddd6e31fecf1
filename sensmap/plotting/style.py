"""The look that all pictures share, and how they are saved.

Figures are made without pyplot, so they need no display and leave no global state behind.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sensmap.errors import SensmapError
from sensmap.io.atomic import PathLike, atomic_write, check_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = (".png", ".pdf", ".svg", ".eps", ".ps", ".jpg", ".jpeg")
#: Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
#: Widths of one and two journal columns, in inches.
ONE_COLUMN, TWO_COLUMNS = 3.5, 7.2

#: Each unit's quantity and the unit itself, as an axis shows them.
_AXIS_WORDS = {
    "count": ("Source counts", ""),
    "count s-1": ("Count rate", "s$^{-1}$"),
    "photon cm-2 s-1": ("Photon flux", "cm$^{-2}$ s$^{-1}$"),
    "erg cm-2 s-1": ("Flux", "erg cm$^{-2}$ s$^{-1}$"),
}
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "legend.fontsize": 8,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "xtick.direction": "in",
    "ytick.direction": "in",
    "xtick.top": True,
    "ytick.right": True,
    "image.origin": "lower",
    "pdf.fonttype": 42,  # Journals refuse Type 3 fonts.
    "ps.fonttype": 42,
    "text.usetex": False,
}


@contextmanager
def paper_figure(width: float, height: float) -> Iterator["Figure"]:
    """Yield an empty figure, sized in inches. Draw inside the block, where the style holds."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(_STYLE):
        figure = Figure(figsize=(width, height), layout="constrained")
        yield figure
        for axes in figure.axes:
            _label_short_log_axis(axes.xaxis)


def _label_short_log_axis(axis: Any) -> None:
    """Matplotlib's own labels overlap on an axis of about a decade, and leave one of two bare."""
    from matplotlib.ticker import LogFormatter

    low, high = sorted(axis.get_view_interval())
    if not isinstance(axis.get_minor_formatter(), LogFormatter) or high > 60 * low:
        return
    labelled = "3" if high > 14 * low else "25" if high > 4 * low else "23468"

    def label(value: float, _: Any) -> str:
        digit, power = f"{value:.0e}".split("e")
        return f"{digit}×10$^{{{int(power)}}}$" if digit in labelled else ""

    if high > 2 * low:
        axis.set_minor_formatter(label)


def plain_text(text: str) -> str:
    """A user's text as a label, which matplotlib must not read as mathematics."""
    return text.encode(errors="replace").decode().replace("$", r"\$")


def amplitude_label(unit: Any, power: int = 0) -> str:
    """An axis label for an amplitude in a FITS or astropy unit, in multiples of 10**power."""
    # An astropy unit equals its FITS spelling, whatever the order of the factors.
    known = [words for spelling, words in _AXIS_WORDS.items() if unit == spelling]
    quantity, shown = known[0] if known else ("Limit", plain_text(str(unit or "")))
    shown = f"10$^{{{power}}}$ {shown}".strip() if power else shown
    return f"{quantity} ({shown})" if shown else quantity


def choose_panel(wanted: str | None, names: Sequence[str]) -> str | None:
    """The one of a picture's panels that `--panel` names, in any case."""
    found = [name for name in names if name.lower() == str(wanted).lower()]
    if wanted is not None and not found:
        raise SensmapError(f"--panel must be one of {', '.join(names)}; got {wanted!r}")
    return found[0] if found else None


def check_picture(path: PathLike, *, overwrite: bool, inputs: Iterable[PathLike] = ()) -> Path:
    """`check_output`, for a picture. It does not import matplotlib."""
    if Path(path).suffix.lower() not in FORMATS:
        raise SensmapError(f"{path}: the name of a picture must end in {', '.join(FORMATS)}")
    return check_output(path, overwrite=overwrite, inputs=inputs)


def draw_and_save(
    draw: Callable[[], "Figure"],
    path: PathLike | None,
    *,
    overwrite: bool,
    inputs: Iterable[PathLike] = (),
) -> "Figure":
    """Draw a figure, and save it if there is a path. A bad path is refused first."""
    if path is not None:
        check_picture(path, overwrite=overwrite, inputs=inputs)
    figure = draw()
    if path is not None:
        save_figure(figure, path)
    return figure


def save_figure(figure: "Figure", path: PathLike, *, dpi: int = 200) -> None:
    """Write a figure atomically, in the format that the suffix names."""
    with pending_figure(figure, path, dpi=dpi):
        pass


@contextmanager
def pending_figure(figure: "Figure", path: PathLike, *, dpi: int = 200) -> Iterator[None]:
    """Render a figure now, and put it in place only if the block succeeds.

    With the main output written inside the block, a failure of either leaves neither.
    """
    from matplotlib import rc_context

    check_picture(path, overwrite=True)
    with atomic_write(path) as temporary:
        with rc_context(_STYLE), warnings.catch_warnings():
            # A name in a script that the font lacks is drawn as boxes, which says it well enough.
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            figure.savefig(temporary, dpi=dpi)
        yield
