"""Check that a fit without a proxy does not owe its verdict to how the table was read."""

from fairlab.core.errors import InputError, format_list
from fairlab.data.dataset import Dataset
from fairlab.proxy_analysis.analysis import analyze_model
from fairlab.proxy_analysis.encodings import EncodingKind, format_value
from fairlab.proxy_analysis.inputs import ProxyInputs
from fairlab.proxy_search.results import Verdict
from fairlab.spec.types import Spec

_PREFIX = "The fitted model shows no proxy, but that is undecided:"


def confirm_cleared_fit(spec: Spec, dataset: Dataset) -> Verdict:
    """Return the verdict of `fairlab proxy` on its own fit to all rows.

    Raise InputError if that verdict depends on an omitted or an ambiguous column.
    """
    review = analyze_model(spec, dataset, ProxyInputs.from_dataset(spec, dataset, None))
    problems = []
    if names := [column.name for column in review.omitted_columns if column.needs_confirmation]:
        problems.append(
            f"{_PREFIX} it leaves out {format_list(names)}, which could hold one. Include such a "
            "column with --categorical or --features, or confirm with --drop."
        )
    for encoding in (*review.sensitivity.failed_encodings, *review.sensitivity.unchecked):
        name = encoding.column
        if encoding.kind is EncodingKind.CATEGORY_CODES:
            alternative = f"holds codes. If it does, pass --categorical {name!r}"
        else:
            values = ", ".join(map(format_value, encoding.values))
            alternative = f"uses {values} for missing values. If it does, pass --missing-value"
        problems.append(
            f"{_PREFIX} there may be one if {name!r} {alternative}. Otherwise, pass --numeric "
            f"{name!r}."
        )
    if problems:
        raise InputError(*problems)
    return review.verdict
