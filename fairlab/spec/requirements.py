"""What a job needs of a table's columns. The data package reads this, and never the task."""

from dataclasses import dataclass
from enum import Enum, auto

from fairlab.core.types import Cell


class TargetType(Enum):
    """The values that a job accepts in its target."""

    BINARY = auto()
    QUANTITY = auto()
    BINARY_OR_QUANTITY = auto()


@dataclass(frozen=True)
class PredictionColumn:
    """A column of another model's decisions or scores."""

    name: str
    selected: tuple[Cell, ...] = ()
    """The decisions that count as selected, if the user stated them."""
    requires_scores: bool = False


@dataclass(frozen=True)
class AuxiliaryColumn:
    """A further column, which is not an input. Option `key` names it.

    A missing number drops its row. A missing label is the label `(missing)`.
    """

    name: str
    key: str
    is_categorical: bool = False


@dataclass(frozen=True)
class ColumnRequirements:
    """The columns that a job reads, and the values that it accepts in each."""

    target_type: TargetType = TargetType.BINARY_OR_QUANTITY
    requires_target: bool = True
    """The last column is the default target, and a row without a target is dropped."""
    requires_inputs: bool = True
    has_model_inputs: bool = False
    """A given model fixes the inputs and their types, and the target has no default."""
    protected_are_inputs: bool = False
    allows_protected_quantity: bool = False
    keeps_unknown_groups: bool = False
    """Labels such as "Declined" are no group, and a row needs only one protected value."""
    keeps_ungrouped_rows: bool = False
    """With `keeps_unknown_groups`: a row that has no protected value at all is kept too."""
    prediction: PredictionColumn | None = None
    auxiliary: tuple[AuxiliaryColumn, ...] = ()
    listed_inputs: tuple[str, ...] = ()
    """Inputs that the option `inputs_key` lists, in place of `data_headers`."""
    inputs_key: str = "data_headers"

    @property
    def prediction_name(self) -> str | None:
        return self.prediction.name if self.prediction else None
