"""What a model states about itself."""

from dataclasses import dataclass
from enum import Enum

from fairlab.core.types import FamilyName
from fairlab.glm.links import Link


class TermKind(Enum):
    """The decomposition of the score into terms. A verdict holds for that decomposition."""

    LINEAR = "linear"
    SHAP = "shap"
    CONTRIBUTIONS = "contributions"


@dataclass(frozen=True)
class ModelInfo:
    """What a model states about itself. A field is None where it states nothing."""

    source: str
    """The model's name in error messages, usually its path."""
    term_kind: TermKind = TermKind.LINEAR
    link: Link | None = None
    family: FamilyName | None = None
    tweedie_power: float | None = None
    exposure: str | None = None
    """The column per unit of which the model predicts."""
    favors_high_scores: bool | None = None
    """Whether a high score is favourable to the person scored, as a scorecard's points are."""
