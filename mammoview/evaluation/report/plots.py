"""Inline SVG plots. Lines differ in marker and dash pattern as well as color, for grayscale printing."""

import io
import re
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING

from mammoview.evaluation.report.html_blocks import Html
from mammoview.values import Array
from mammoview.values.search import Score

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The Okabe-Ito palette without yellow, which has low contrast on white.
_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_LINE_STYLES = ("-", "--", ":")
_MARKERS = "os^Dv"
_MARKERS_PER_LINE = 6
_GRAY = "#555555"
_WIDTH_INCHES, _ROW_INCHES = 5.2, 0.22
_MATPLOTLIB_STYLE = {
    "axes.axisbelow": True,
    "axes.edgecolor": _GRAY,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 8.5,
    "grid.color": "#e2e2e2",
    "legend.frameon": False,
    "legend.handlelength": 3,
    "lines.linewidth": 1.2,
    "lines.markersize": 4.5,
    # Labels come from users: keep them as SVG text, and do not parse dollar signs as math.
    "svg.fonttype": "none",
    "text.parse_math": False,
    # A fixed salt makes the element ids deterministic.
    "svg.hashsalt": "mammoview",
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_matplotlib_lock = threading.Lock()
"""Guards matplotlib's rcParams, which are global to the process."""


@dataclass(frozen=True, eq=False)
class Curve:
    """A named line of a plot."""

    name: str
    x: Array
    y: Array
    is_reference: bool = False
    """Drawn dashed in gray, as for a chance level."""


def render_line_plot(title: str, x_label: str, y_label: str, curves: Sequence[Curve]) -> Html:
    """Return a figure of `curves` with a legend."""

    def draw_curves(axes: Axes) -> None:
        for i, curve in enumerate(curves):
            if curve.is_reference:
                axes.plot(curve.x, curve.y, color=_GRAY, dashes=(3, 3))
                continue
            marker_step = max(len(curve.x) // _MARKERS_PER_LINE, 1)
            color, dashes, marker = (styles[i % len(styles)] for styles in (_COLORS, _LINE_STYLES, _MARKERS))
            axes.plot(
                curve.x,
                curve.y,
                color=color,
                linestyle=dashes,
                marker=marker,
                markevery=(i % marker_step, marker_step),
            )
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.grid()
        names = [curve.name for curve in curves]
        axes.figure.legend(axes.lines, names, loc="outside lower center", ncols=2)

    return _render_svg_figure(title, 3 + _ROW_INCHES * len(curves) / 2, draw_curves)


def render_dot_plot(title: str, x_label: str, rows: Sequence[tuple[str, Score | float]]) -> Html:
    """Return a figure with one dot for each (label, value) row.

    A `Score` is drawn with its confidence interval and a tick at its chance level.
    """

    def draw_rows(axes: Axes) -> None:
        legend_handles = {}
        for row, (_, value) in enumerate(rows):
            x_values = (value.low, value.value, value.high) if isinstance(value, Score) else (0, value, value)
            (dot,) = axes.plot(x_values, [row] * 3, "o-", color=_COLORS[0], markevery=[1])
            if isinstance(value, Score):
                legend_handles["Value, 95% interval"] = dot
                if value.chance is not None:
                    (legend_handles["Chance"],) = axes.plot(
                        value.chance, row, "|", color=_COLORS[1], ms=12, mew=1.6
                    )
        axes.set_yticks(range(len(rows)), [name for name, _ in rows])
        axes.set(xlabel=x_label, ylim=(len(rows) - 0.5, -0.5))
        axes.grid(axis="x")
        if legend_handles:
            axes.figure.legend(
                list(legend_handles.values()), list(legend_handles), loc="outside lower center", ncols=2
            )

    return _render_svg_figure(title, 1 + _ROW_INCHES * len(rows), draw_rows)


def _render_svg_figure(title: str, height_inches: float, draw: Callable[[Axes], None]) -> Html:
    from matplotlib import style
    from matplotlib.figure import Figure

    buffer = io.StringIO()
    with _matplotlib_lock, style.context(_MATPLOTLIB_STYLE, after_reset=True), warnings.catch_warnings():
        # The browser renders the text; matplotlib's font is used only for layout.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure((_WIDTH_INCHES, height_inches), layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(buffer, format="svg", metadata=_NO_METADATA)
    # Inline SVG needs no XML prolog, namespaces or fixed size.
    _, view_box, drawing = re.split(r'<svg [^>]*(viewBox="[^"]*")[^>]*>', buffer.getvalue(), maxsplit=1)
    drawing = drawing.replace("<use xlink:href=", "<use href=")
    # The axes hold all of the data, so nothing needs clipping.
    drawing = re.sub(r' clip-path="[^"]*"(?=[^<>]*>)', "", drawing)
    start_tag = f'<svg {view_box} role="img" aria-label="{escape(title)}">'
    return Html(f"<figure><figcaption>{escape(title)}</figcaption>{start_tag}{drawing}</figure>")
