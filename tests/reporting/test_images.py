import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import pytest

from fairlab.reporting.images import render_plots
from fairlab.reporting.result import PlotDefinition

DRAW_PROGRAM = """
import os
from fairlab.reporting.images import render_plots
from fairlab.reporting.result import PlotDefinition
backend = os.environ["MPLBACKEND"]
plot = PlotDefinition("a", "", "", lambda figure: figure.subplots())
assert render_plots([plot])["a"].startswith(b"\\x89PNG")
assert os.environ["MPLBACKEND"] == backend
import matplotlib
print(matplotlib.get_backend(auto_select=False))
"""


@pytest.mark.parametrize("backend", ["module://matplotlib_inline.backend_inline", "absent", "svg"])
def test_draw_works_with_any_mplbackend_and_preserves_it(backend):
    environment = {**os.environ, "MPLBACKEND": backend}
    process = subprocess.run(
        [sys.executable, "-c", DRAW_PROGRAM], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    if backend == "svg":
        assert process.stdout == "svg\n"


def test_concurrent_draws_preserve_rcparams_and_warnings_filters():
    first_started = threading.Event()
    second_started = threading.Event()

    def draw_first(figure):
        first_started.set()
        second_started.wait(timeout=0.3)  # expires if the calls are serialised

    def draw_second(figure):
        second_started.set()
        first.result()
        figure.text(0, 0, "\U00013000")  # no font has this glyph

    render_plots([PlotDefinition("imports", "", "", lambda figure: figure.subplots())])
    with matplotlib.rc_context({"font.size": 23}), ThreadPoolExecutor(2) as pool:
        expected = (dict(matplotlib.rcParams.copy()), list(warnings.filters))
        first = pool.submit(render_plots, [PlotDefinition("first", "", "", draw_first)])
        first_started.wait()
        pool.submit(render_plots, [PlotDefinition("second", "", "", draw_second)]).result()
        assert (dict(matplotlib.rcParams.copy()), warnings.filters) == expected
