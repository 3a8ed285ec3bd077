"""Typed specs. A field has the name of its option key, which `schema.json` describes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from fairlab.core.types import Cell, FamilyName, WeightType
from fairlab.spec.requirements import ColumnRequirements

Task = Literal["classifier", "proxy", "repair", "strategic", "audit"]


@dataclass(frozen=True)
class GridRange:
    """The two ends of a grid, both included."""

    gt: float
    lt: float


@dataclass(frozen=True)
class ClassifierSpec:
    """The sweep. A field left at None is chosen by the job to suit the data."""

    fp: bool = True
    fn: bool = True
    parity: bool = False
    use_protected: bool = False
    objective_weight: float = 1.0
    weight: GridRange | None = None
    weight_res: int | None = None
    gamma: GridRange | None = None
    gamma_res: int | None = None
    test_size: float = 0.3
    val_size: float = 0.5
    num_of_folds: int = 3
    num_of_runs: int = 5
    max_difference: float | None = None
    min_group_size: int = 30
    refine: bool = True
    selection_rate: float | None = None
    threshold: float | None = None
    selected: tuple[Cell, ...] = ()
    min_impact_ratio: float | None = None
    keep_signs: bool = False
    incumbent: str | None = None


@dataclass(frozen=True)
class ProxySpec:
    """The proxy search. With no `epsilon`, each group gets its default and the curve is drawn."""

    epsilon: tuple[float, ...] = ()
    delta: float = 0.05
    direction: Literal["both", "pos", "neg"] = "both"
    method: Literal["exact", "approx"] = "exact"
    exempt: tuple[str, ...] = ()
    exempt_tolerance: float = 0.05
    time_limit: float = 60.0
    has_work_budget: bool = True
    """Not a key: false if `time_limit` is stated, which asks for tighter bounds."""
    contributions: tuple[str, ...] = ()


@dataclass(frozen=True)
class RepairSpec:
    """The thresholds to stay under, which are those of the proxy search, and the model to save."""

    epsilon: tuple[float, ...] = ()
    delta: float = 0.05
    exempt: tuple[str, ...] = ()
    exempt_tolerance: float = 0.05
    time_limit: float = 60.0
    has_work_budget: bool = True
    """Not a key: false if `time_limit` is stated, which asks for tighter bounds."""
    margin: float = 2.0
    method: Literal["proxy-free", "discrimination-free"] = "proxy-free"
    keep_signs: bool = False
    test_size: float = 0.3


@dataclass(frozen=True)
class ManipulationSpec:
    """What it takes to misreport one column."""

    cost: float | None = None
    verified: bool = False
    min: float | None = None
    max: float | None = None
    integer: bool = False
    switch_cost: float | None = None


@dataclass(frozen=True)
class StrategicSpec:
    """Who misreports, in which direction and at what cost."""

    cost: Literal["squared", "euclidean"] = "squared"
    cost_scale: float = 1.0
    unit_cost: float | None = None
    share: float = 1.0
    prize: Literal["low", "high"] = "low"
    manipulation: Mapping[str, ManipulationSpec] = field(default_factory=dict)
    test_size: float = 0.3
    rounds: int = 10


@dataclass(frozen=True)
class AuditSpec:
    """The decisions or scores to measure."""

    prediction: str = ""
    selected: tuple[Cell, ...] = ()
    threshold: float | Literal["median"] | None = None
    selection_rate: float | None = None
    select_scores: Literal["high", "low"] | None = None
    reference: tuple[str, ...] = ()
    by: str | None = None
    control: tuple[str, ...] = ()
    log_outcome: bool = False
    preset: Literal["nyc-ll144"] | None = None
    confidence: float = 0.95
    min_group_size: int = 30


@dataclass(frozen=True)
class RowFilter:
    """Drops the rows whose cell is among `values` or meets the range."""

    header: str
    values: tuple[Cell, ...] = ()
    type: Literal["or", "and"] = "or"
    gt: float | None = None
    lt: float | None = None


@dataclass(frozen=True)
class IntegerMapping:
    """Turns a column's values into integers."""

    header: str
    values: Mapping[str, int]


@dataclass(frozen=True)
class HeaderOperation:
    """Computes column `output` from column `header`. A text `argument` names another column."""

    header: str
    verb: str
    argument: Any
    output: str


@dataclass(frozen=True)
class ReadSpec:
    """How to read the file. A field left at None is inferred."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    sheet: str | None = None
    no_totals: bool = False
    point_is_decimal: bool = True
    """Not a key: false for the rows of a model whose training file had decimal commas."""


@dataclass(frozen=True)
class SyntheticSpec:
    """Simulated data in place of a file."""

    epsilon: float = 0.1
    rows: int = 5000
    scenario: Literal["motor", "lending", "hiring"] | None = None


@dataclass(frozen=True)
class Spec:
    """One experiment. Of the job specs, only that of `task` is in use."""

    task: Task | None = "classifier"
    """None for a spec that only says how to read a table."""
    description: str = ""
    data_set: str | None = None
    file: str | None = None
    synthetic: SyntheticSpec | None = None
    read: ReadSpec = ReadSpec()
    data_headers: tuple[str, ...] | None = None
    drop: tuple[str, ...] = ()
    protected: tuple[str, ...] = ()
    group_probabilities: tuple[str, ...] = ()
    tag: str | None = None
    positive: Cell | None = None
    sample_weight: str | None = None
    weight_type: WeightType = "sampling"
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    missing: Literal["fill", "drop", "error"] = "fill"
    missing_values: tuple[str, ...] | None = None
    filters: tuple[RowFilter, ...] = ()
    remaps: tuple[IntegerMapping, ...] = ()
    operations: tuple[HeaderOperation, ...] = ()
    seed: int = 0
    model: Path | None = None
    family: FamilyName | None = None
    """None if it is not stated: `gaussian`, unless the given model says otherwise."""
    tweedie_power: float = 1.5
    exposure: str | None = None
    classifier: ClassifierSpec = ClassifierSpec()
    proxy: ProxySpec = ProxySpec()
    repair: RepairSpec = RepairSpec()
    strategic: StrategicSpec = field(default_factory=StrategicSpec)
    audit: AuditSpec = AuditSpec()
    columns: ColumnRequirements = field(default_factory=ColumnRequirements)
    """Not a key: what the job declares that it needs."""
    base_directory: Path = Path()
    """Where relative paths start: the option file's directory, or the working directory."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The same spec as JSON, with its defaults filled in."""
    stated: Mapping[str, Any] = field(default_factory=dict)
    """The keys that were given."""

    @property
    def paths(self) -> list[Path]:
        """The data and the model, where the spec names them by path."""
        data = self.file and self.base_directory / Path(self.file).expanduser()
        return [path for path in (data, self.model) if path]
