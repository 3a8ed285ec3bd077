from io import BytesIO

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

import fairlab
from fairlab.reporting.plot_style import SETTINGS


def run_audit(table, **options):
    defaults = {"task": "audit", "protected": "race", "prediction": "hired"}
    return fairlab.run(defaults | options, table)


def get_groups(result, protected="race"):
    return result["groups"].query("protected == @protected").set_index("group")


def make_hiring_table(**counts):
    """Return rows for each group's (hired, applicants)."""
    rows = [(name, int(i < hired)) for name, (hired, n) in counts.items() for i in range(n)]
    return pd.DataFrame(rows, columns=["race", "hired"])


def draw_plots(result):
    figures = []
    with mpl.rc_context(SETTINGS):
        for plot in result.plots:
            figures.append(Figure(plot.size))
            plot.draw(figures[-1])
            figures[-1].savefig(BytesIO())
    return figures
