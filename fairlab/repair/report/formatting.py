"""The names of models, metrics and attributes in the report."""

import math
from collections.abc import Iterable

from fairlab.core.errors import format_list
from fairlab.glm.links import Link
from fairlab.proxy_analysis.attributes import ProtectedAttribute
from fairlab.repair.analysis import RepairAnalysis
from fairlab.repair.candidates import ModelName

MODEL_LABELS = {
    ModelName.ORIGINAL: "original",
    ModelName.DROPPED_INPUTS: "inputs dropped",
    ModelName.DISCRIMINATION_FREE: "discrimination-free",
    ModelName.REPAIRED: "repaired",
}
SPLIT_LABELS = ("training rows", "held-out rows", "all rows")


def get_metric_label(analysis: RepairAnalysis) -> str:
    if not analysis.has_target:
        return "R² against the original scores"
    return "R²" if analysis.training.scale.family.link is Link.IDENTITY else "deviance explained"


def get_split_label(analysis: RepairAnalysis) -> str:
    """Return the name of the rows on which the finding measures accuracy."""
    has_test_rows = analysis.training.split_moments[1].rows > 0
    return SPLIT_LABELS[analysis.reported_split if has_test_rows else 2]


def get_prediction_label(analysis: RepairAnalysis) -> str:
    scale = analysis.training.scale
    if scale.is_points or (scale.link is Link.IDENTITY and not analysis.has_target):
        return "score"
    exposure = analysis.training.design.layout.exposure
    return "prediction per unit of exposure" if exposure else "prediction"


def format_accuracy(value: float) -> str:
    """Format to three decimals, or to four below 0.1, where claim models lie."""
    return f"{value:z.3f}" if abs(value) >= 0.1 else f"{value:z.4f}"


def format_ceiling(value: float) -> str:
    """Format like `format_accuracy`, rounded up so that it remains an upper bound."""
    scale = 1e3 if value >= 0.1 else 1e4
    return format_accuracy(math.ceil(value * scale - 1e-6) / scale)


def format_protected_columns(analysis: RepairAnalysis) -> str:
    return " or ".join(column.name for column in analysis.training.design.layout.protected)


def format_attribute(attribute: ProtectedAttribute) -> str:
    if attribute.group is None or attribute.other is not None:
        return attribute.protected
    return f"{attribute.protected}={attribute.group}"


def format_attributes(analysis: RepairAnalysis, indices: Iterable[int]) -> str:
    attributes = analysis.training.inputs.attributes
    return format_list(format_attribute(attributes[index]) for index in sorted(indices))
