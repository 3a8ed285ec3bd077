"""What a job returns. These records perform no I/O."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from fairlab.data.record import DataRecord

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from fairlab.models.saved import SavedModel


@dataclass(frozen=True)
class DisplayTable:
    """A table of formatted cells. A cell with a confidence interval is an `EstimateCell`."""

    title: str
    caption: str
    """A line on how to read it."""
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    show_in_terminal: bool = False
    """Whether the terminal shows it too. Keep such a table within about 100 characters."""
    text_columns: Sequence[int] = ()
    """Indices of the non-numeric columns, besides column 0, which holds the row labels."""

    @property
    def is_numeric(self) -> list[bool]:
        """Whether each column is numeric, and so right-aligned."""
        return [index not in (0, *self.text_columns) for index in range(len(self.header))]


@dataclass(frozen=True)
class PlotDefinition:
    """A plot, rendered only if the results are written, to `<name>.png`."""

    name: str
    title: str
    caption: str
    draw: Callable[["Figure"], None]
    """Draws on an empty figure, with `fairlab.reporting.plot_style` in force. Must be picklable."""
    size: tuple[float, float] = (8.0, 4.5)
    """In inches."""


@dataclass(frozen=True)
class Result:
    """The outcome of one job. ``result["summary"]`` is the table of ``summary.csv``.

    Attributes
    ----------
    title : str
        The heading of the report.
    finding : sequence of str
        The main conclusions with their figures, the most important first.
    caveat : str
        What the finding does not show.
    tables : mapping of str to pandas.DataFrame
        The unrounded tables, by CSV file name without ``.csv``.
    views : sequence of DisplayTable
        The formatted tables of the terminal summary and the report.
    plots : sequence of PlotDefinition
        The plots, which are rendered only when the result is written.
    method : sequence of str
        Paragraphs on how the figures were computed.
    notes : sequence of str
        Further sentences, shown under the tables.
    details : mapping
        Job-specific JSON values for the manifest.
    model : SavedModel or None
        The fitted model, if the job saves one.
    flagged : bool
        Whether a proxy was found or cannot be ruled out.
    data : DataRecord
        How the input was read and prepared.
    options : mapping
        The options of the run.
    versions : mapping of str to str
        Software versions, by name.
    command : str
        The command that reproduces the run from its output directory.

    Examples
    --------
    >>> import fairlab
    >>> result = fairlab.run("options/compas.json")  # doctest: +SKIP
    >>> result.finding[0]  # doctest: +SKIP
    >>> result["summary"]  # doctest: +SKIP
    """

    title: str
    finding: Sequence[str]
    caveat: str
    tables: Mapping[str, "pd.DataFrame"]
    views: Sequence[DisplayTable] = ()
    plots: Sequence[PlotDefinition] = ()
    method: Sequence[str] = ()
    notes: Sequence[str] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    model: "SavedModel | None" = None
    documents: Mapping[str, Any] = field(default_factory=dict)
    """Further JSON files, by name without `.json`."""
    flagged: bool = False

    # Filled in by the pipeline, after the job has run.
    data: DataRecord = field(default_factory=DataRecord)
    options: Mapping[str, Any] = field(default_factory=dict)
    versions: Mapping[str, str] = field(default_factory=dict)
    command: str = ""

    def __getitem__(self, name: str) -> "pd.DataFrame":
        return self.tables[name]
