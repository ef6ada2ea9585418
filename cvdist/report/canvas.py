"""Small Matplotlib figures as inline SVG. Margins are fixed, because automatic layout costs more than drawing."""

import io
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib
from markupsafe import Markup
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from cvdist.errors import printable

BLUE, ORANGE, GREY, RED = "#2563a8", "#d9730d", "#8a919c", "#c0362c"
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
    "xtick.labelcolor": "#333",
    "ytick.labelcolor": "#333",
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
}


class Plot(NamedTuple):
    title: str
    svg: Markup


def draw(title: str, paint: Callable[[Any], None], size: tuple[float, float] = (3.9, 2.8), left: float = 0.21) -> Plot:
    with matplotlib.rc_context(_STYLE):
        figure = Figure(size)
        axes = figure.add_axes((left, 0.52 / size[1], 0.97 - left, 1 - 0.62 / size[1]))
        axes.locator_params(nbins=5)
        axes.xaxis.set_label_coords(0.5, -0.3 / (size[1] - 0.62))
        axes.yaxis.set_label_coords(-(left - 0.04) / (0.97 - left), 0.5)
        axes.set_title("", y=1)  # a fixed place spares Matplotlib a search for one
        paint(axes)
        text = io.StringIO()
        FigureCanvasSVG(figure).print_svg(text, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    svg = text.getvalue()
    return Plot(title, Markup(svg[svg.index("<svg") :]))  # Matplotlib has escaped the text in it


def short(value: Any, most: int = 12) -> str:
    text = printable(f"{value:.3g}" if isinstance(value, float) else " ".join(str(value).split()))
    return text if len(text) <= most else text[: most - 1] + "…"


def label_cells(axis: Any, labels: list[Any], most: int = 8, width: int = 12) -> None:
    places = range(0, len(labels), -(-len(labels) // most))
    axis.set_ticks(places, [short(labels[place], width) for place in places])
