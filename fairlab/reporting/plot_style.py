"""The one visual style of all plots: safe for colour-blind readers, and readable in grey.

Importing this module does not import matplotlib.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, ordered so that neighbours differ in lightness too.
COLORS = ("#0072B2", "#E69F00", "#000000", "#56B4E9", "#D55E00", "#009E73", "#CC79A7")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
LINE_STYLES = ("-", "--", "-.", ":")
GRAY = "#6B6B6B"

SETTINGS: dict[str, Any] = {
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "figure.constrained_layout.use": True,
    "figure.dpi": 120,
    "font.size": 10,
    "grid.color": "#E6E6E6",
    "legend.frameon": False,
    "lines.linewidth": 1.7,
    "lines.markersize": 5,
    # A `$` in a column's name is a dollar sign. Log axes therefore need a plain formatter.
    "text.parse_math": False,
}


def get_series_style(index: int) -> dict[str, Any]:
    """Return the colour, marker and line style of series number `index`."""
    return {
        "color": COLORS[index % len(COLORS)],
        "marker": MARKERS[index % len(MARKERS)],
        "linestyle": LINE_STYLES[index % len(LINE_STYLES)],
    }


def truncate_label(label: str, max_length: int = 34) -> str:
    """Collapse the whitespace of `label`, and elide its middle if it exceeds `max_length`."""
    label = " ".join(label.split())
    if len(label) <= max_length:
        return label
    suffix_length = max_length // 3
    return f"{label[: max_length - suffix_length - 1]}…{label[-suffix_length:]}"


def add_legend_below(figure: "Figure", axes: "Axes", columns: int = 4) -> None:
    """Put the legend of `axes` under the figure, where it covers no data."""
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=columns)
