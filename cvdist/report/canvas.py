"""Small Matplotlib figures as inline SVG. Margins are fixed, because automatic layout costs more than drawing."""

import io
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import matplotlib
from markupsafe import Markup
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from cvdist.errors import printable

BLUE, ORANGE, GREY, RED = "#3b7dc8", "#d9730d", "#8a919c", "#d1453b"
_INK = "#010203"  # becomes the page's own colour of text, which follows dark mode
_STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # a label with dollar signs is text
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": _INK,
    "ytick.labelcolor": _INK,
    "axes.labelcolor": _INK,
    "figure.facecolor": "none",
    "axes.facecolor": "none",
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
}


class Plot(NamedTuple):
    """A picture. Its key is HTML, so that long labels stay whole."""

    title: str
    svg: Markup
    key: Sequence[tuple[str, str, str]] = ()  # (mark, colour, meaning)


def draw(title: str, paint: Callable[[Any], Any], size: tuple[float, float] = (3.9, 2.8), left: float = 0.21) -> Plot:
    with matplotlib.rc_context(_STYLE):
        figure = Figure(size)
        axes = figure.add_axes((left, 0.52 / size[1], 0.97 - left, 1 - 0.62 / size[1]))
        axes.locator_params(nbins=5)
        axes.xaxis.set_label_coords(0.5, -0.3 / (size[1] - 0.62))
        axes.yaxis.set_label_coords(-(left - 0.04) / (0.97 - left), 0.5)
        axes.set_title("", y=1)  # a fixed place spares Matplotlib a search for one
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(FuncFormatter(_tick))
        key = paint(axes) or ()
        text = io.StringIO()
        FigureCanvasSVG(figure).print_svg(text, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    svg = text.getvalue().replace(_INK, "currentColor")
    return Plot(title, Markup(svg[svg.index("<svg") :]), key)  # Matplotlib has escaped the text in it


def _tick(value: float, _: Any = None) -> str:
    """Each tick carries its own size, because a multiplier in a corner is easily missed."""
    for size, name in ((1e9, "bn"), (1e6, "M"), (1e3, "k")):
        if max(size, 1e5) <= abs(value) < 1e12:
            return f"{value / size:.6g}{name}"
    return f"{value:,.7g}"


def whole(value: Any) -> str:
    return printable(f"{value:.4g}" if isinstance(value, float) else " ".join(str(value).split()))


def short(value: Any, most: int = 12) -> str:
    text = whole(value)
    return text if len(text) <= most else text[: most - 1] + "…"


def label_cells(axis: Any, labels: list[Any]) -> list[tuple[str, str, str]]:
    """Name the places along an axis. Names that would not fit are numbered, and returned as a key."""
    texts, places = list(map(whole, labels)), range(0, len(labels), -(-len(labels) // 15))
    if len(texts) * (1 + max(map(len, texts))) <= 42:
        axis.set_ticks(range(len(texts)), texts)
        return []
    axis.set_ticks(places, [str(place + 1) for place in places])
    return [(f"{number}", "", text) for number, text in enumerate(texts, start=1)]
