"""The names that the finding, the tables and the plots share."""

import re

from fairlab.core.rows import ColumnLayout
from fairlab.proxy_analysis.attributes import ProtectedAttribute
from fairlab.proxy_analysis.inputs import ProxyInputs
from fairlab.proxy_search.results import CaseResult
from fairlab.reporting.numbers import format_figure

_BARE_LABEL = re.compile(r"[-+.\d]+|yes|no|true|false", re.IGNORECASE)


def format_epsilon(inputs: ProxyInputs, epsilon: float) -> str:
    """Format a stated threshold in full, and a computed one to three significant digits."""
    return f"{epsilon:g}" if inputs.spec.epsilon else f"{epsilon:.3g}"


def format_association(inputs: ProxyInputs, attribute: int, association: float) -> str:
    """Format `association` or, for an estimated group, the range that it implies."""
    if inputs.reliabilities[attribute] == 1:
        return format_figure(association)
    low, high = inputs.bound_association(attribute, association)
    return f"{format_figure(low)} to {format_figure(high)}"


def format_title(layout: ColumnLayout) -> str:
    return f"Proxy search: {', '.join(variable.name for variable in layout.protected)}"


def format_subject(attribute: ProtectedAttribute) -> str:
    """Return 'sex', or 'race = Black' for one of several groups."""
    if attribute.group is None or (attribute.other is not None and not attribute.is_probability):
        return attribute.protected
    return f"{attribute.protected} = {attribute.group}"


def format_group(attribute: ProtectedAttribute) -> str:
    return _qualify_label(attribute, str(attribute.group))


def format_other_group(attribute: ProtectedAttribute) -> str:
    return _qualify_label(attribute, attribute.other) if attribute.other else "everyone else"


def _qualify_label(attribute: ProtectedAttribute, label: str) -> str:
    """Prefix the column to a label that names no group by itself, such as "yes" or "2"."""
    return f"{attribute.protected} = {label}" if _BARE_LABEL.fullmatch(label) else label


def format_direction(attribute: ProtectedAttribute, direction: str) -> str:
    """Describe how a component with `direction` varies with `attribute`."""
    if attribute.group is None:
        return f"{'rises' if direction == 'pos' else 'falls'} with {attribute.protected}"
    return f"{'higher' if direction == 'pos' else 'lower'} for {format_group(attribute)}"


def format_component_kind(case: CaseResult) -> str:
    """Return the display name of the component of `case`."""
    return {"proxy": "proxy", "exempt": "exempt proxy"}.get(case.verdict, "best component found")
