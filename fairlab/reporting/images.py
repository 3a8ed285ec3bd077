"""Render plots as PNG bytes."""

import io
import os
import re
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from fairlab.reporting.plot_style import SETTINGS
from fairlab.reporting.result import PlotDefinition

# Where one of these is installed, it supplies the glyphs that matplotlib's own font lacks.
_FALLBACK_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "Noto Sans Devanagari", "Noto Sans Thai"),
    *("Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic", "Nirmala UI", "Leelawadee UI"),
)
_GLYPH_WARNING = re.compile("Glyph .* missing|Matplotlib currently does not support")

# `rc_context` saves and restores global state, so two threads must not interleave in it.
_RENDER_LOCK = threading.Lock()


def render_plots(plots: Sequence[PlotDefinition]) -> dict[str, bytes]:
    """Return each plot's PNG bytes by name, independently of the user's matplotlib settings."""
    with _RENDER_LOCK:
        _import_matplotlib()
        from matplotlib import rc_context, rcdefaults, rcParams
        from matplotlib.font_manager import fontManager

        installed = set(fontManager.get_font_names())
        fonts = ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed)]
        settings: dict[Any, Any] = {**SETTINGS, "font.family": fonts}
        with rc_context(), _ignore_glyph_warnings():
            rcdefaults()
            rcParams.update(settings)
            return {plot.name: _render_png(plot) for plot in plots}


def _import_matplotlib() -> None:
    """Import matplotlib even if it rejects `MPLBACKEND`: rendering uses the Agg canvas directly.

    A notebook passes its backend to subprocesses, whose environment may lack that module.
    """
    backend = os.environ.get("MPLBACKEND")
    if not backend or "matplotlib" in sys.modules:
        return
    del os.environ["MPLBACKEND"]
    try:
        import matplotlib
    finally:
        os.environ["MPLBACKEND"] = backend
    with suppress(ValueError):
        matplotlib.rcParams["backend"] = backend  # for the caller's own later plots


@contextmanager
def _ignore_glyph_warnings() -> Iterator[None]:
    """Add one warnings filter, then remove it from the same list.

    `warnings.catch_warnings` replaces the list, which another thread can then restore wrongly.
    """
    filters: Any = warnings.filters
    entry = ("ignore", _GLYPH_WARNING, UserWarning, None, 0)
    filters.insert(0, entry)
    try:
        yield
    finally:
        with suppress(ValueError):
            filters.remove(entry)


def _render_png(plot: PlotDefinition) -> bytes:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure(figsize=plot.size)
    canvas = FigureCanvasAgg(figure)
    plot.draw(figure)
    buffer = io.BytesIO()
    # Unlike savefig, print_png draws the figure only once.
    canvas.print_png(buffer, pil_kwargs={"compress_level": 3})  # type: ignore[no-untyped-call]
    return buffer.getvalue()
