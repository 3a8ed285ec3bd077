"""Notes on what limits or qualifies a repair."""

from collections.abc import Iterator, Sequence

import numpy as np

from fairlab.core.errors import format_list
from fairlab.data.inference.omissions import OmittedColumn
from fairlab.repair.analysis import RepairAnalysis
from fairlab.repair.candidates import ModelName
from fairlab.repair.certificate_file import find_withheld_attributes
from fairlab.repair.constraints import find_truncated_margins
from fairlab.repair.report.csv_tables import get_coefficients_by_column
from fairlab.repair.report.formatting import format_attributes
from fairlab.stats.support import MIN_SUPPORT

_MAX_STD_RATIO = 1.2
_MIN_OFFSET = 0.25
"""In standard deviations of the original score."""
_MIN_OFFSET_ROWS = 30
_MAX_PURITY_RATIO = 0.1


def format_notes(analysis: RepairAnalysis, omitted: Sequence[OmittedColumn]) -> Iterator[str]:
    training = analysis.training
    train, test = training.split_moments
    is_fitted = analysis.saved is not analysis.original or training.design.given is None
    if test.rows and is_fitted:
        yield (
            f"The saved model is fitted to {train.rows:,} of the {train.rows + test.rows:,} rows. "
            "--test-size 0 uses all of them."
        )
    yield from _format_model_changes(analysis)
    yield from _format_group_limits(analysis)
    if training.scale.is_points:
        yield (
            "The model's score is not in the target's units, so it is treated as points. Accuracy "
            f"is measured after the {training.scale.family.name} calibration "
            f"{training.scale.offset:.4g} {training.scale.slope:+.4g} × score, and the saved model "
            "is in the same points."
        )
    if ModelName.DISCRIMINATION_FREE not in analysis.assessments:
        yield "The discrimination-free price has no finite fit, and is left out."
    if names := [column.name for column in omitted if column.needs_confirmation]:
        yield (
            f"No model here uses {format_list(names)}, so no verdict covers a model that does. "
            "Confirm with --drop, or choose the inputs with --features."
        )
    if analysis.is_certified and analysis.certificate_document is None:
        yield (
            f"The certificate was checked but not saved: a term varies in fewer than {MIN_SUPPORT} "
            "rows, whose inputs it would reveal."
        )
    if is_fitted:
        yield from training.design.pooling.format_notes()
        if training.glm_fit is not None:
            yield from training.glm_fit.format_notes()


def _format_model_changes(analysis: RepairAnalysis) -> Iterator[str]:
    if analysis.subset is None:
        return
    if analysis.original.is_cleared and not analysis.training.design.removed_terms:
        yield "The exact search cleared the original, but no certificate was found for it."
    names = np.array(list(analysis.training.design.term_spans))
    if dropped := names[~analysis.subset.kept_terms].tolist():
        yield f"The best model found by dropping inputs leaves out {format_list(dropped)}."
    if flipped := _find_flipped_slopes(analysis):
        yield (
            f"The repair reverses the sign of {format_list(flipped)}. "
            "--keep-signs forbids that, and also holds each level on its side of the reference."
        )
    repaired_std = analysis.assessments[ModelName.REPAIRED].inputs.terms.score_std
    original_std = analysis.original.inputs.terms.score_std
    if repaired_std > _MAX_STD_RATIO * original_std > 0:
        yield (
            f"The repaired score has {repaired_std / original_std:.2g} times the original's "
            "standard deviation. Influence is relative to that, so check coefficients.csv for an "
            "input whose effect was inflated."
        )
    if levels := _find_offsetting_levels(analysis):
        yield (
            f"The repair increases the effect of {format_list(levels)}, whose rows are almost all "
            "of one group. Offsetting a proxy in that way comes close to using the group itself. "
            "If that is not acceptable, leave the input out with --drop."
        )


def _find_offsetting_levels(analysis: RepairAnalysis) -> list[str]:
    """Return the levels that nearly identify a group, and that the repair moves from the mean."""
    inputs = analysis.training.inputs
    layout = inputs.layout
    moments = inputs.statistics.moments
    repaired = analysis.assessments[ModelName.REPAIRED].model
    by_column = [
        get_coefficients_by_column(model, repaired) for model in (analysis.original.model, repaired)
    ]
    is_group = np.array([item.group is not None for item in inputs.attributes])
    group_shares = inputs.attribute_means[is_group, None]
    covariances = moments.scatter[-len(is_group) :][is_group] / moments.weight
    min_growth = _MIN_OFFSET * analysis.original.inputs.terms.score_std
    names = []
    for term, span in zip(layout.terms, layout.spans, strict=True):
        if term.levels is None:
            continue
        level_shares = moments.mean[span]
        values = np.array([[item.get(name, 0.0) for name in term.columns] for item in by_column])
        before, after = np.abs(values - (values @ level_shares)[:, None])
        shares = group_shares + covariances[:, span] / np.maximum(level_shares, 1e-300)
        # Among the level's rows, the group or its complement is a small part of its usual share.
        ratios = np.minimum(shares / group_shares, (1 - shares) / (1 - group_shares))
        is_pure = (ratios < _MAX_PURITY_RATIO) & (np.abs(shares - group_shares) > 0.2)
        is_frequent = inputs.statistics.row_counts[span] >= _MIN_OFFSET_ROWS
        is_offsetting = is_pure.any(axis=0) & is_frequent & (after - before > min_growth)
        names += [term.columns[index] for index in np.flatnonzero(is_offsetting)]
    return names


def _find_flipped_slopes(analysis: RepairAnalysis) -> list[str]:
    before, after = (
        {
            term.name: model.coefficients[span.start]
            for term, span in zip(model.design_layout.terms, model.design_layout.spans, strict=True)
            if term.levels is None
        }
        for model in (analysis.original.model, analysis.assessments[ModelName.REPAIRED].model)
    )
    return [name for name, value in after.items() if value * before[name] < 0]


def _format_group_limits(analysis: RepairAnalysis) -> Iterator[str]:
    inputs = analysis.training.inputs
    if suppressed := inputs.suppressed_attributes:
        withheld = find_withheld_attributes(inputs)
        yield (
            f"A group of fewer than {MIN_SUPPORT} people is constrained like any other, which can "
            "cost accuracy, but has no margin, bootstrap or figures: "
            f"{format_attributes(analysis, suppressed)}. To keep them private, the saved "
            f"certificate leaves out {format_attributes(analysis, withheld)}."
        )
    truncated = find_truncated_margins(analysis.stated_problem, analysis.lowered_problem)
    if truncated.any() and not analysis.is_unchanged:
        yield (
            "There are too few rows for the full margin of "
            f"{format_attributes(analysis, np.flatnonzero(truncated).tolist())}, so the verdict "
            "may not hold in the population, and the repair follows noise. Merge or filter small "
            "groups, or state one --epsilon for all."
        )
    if (inputs.reliabilities < 1).any():
        yield (
            "Groups are estimated, so each threshold is multiplied by the reliability of its "
            f"probabilities (at lowest {inputs.reliabilities.min():.2f}). Group means are weighted "
            "by probability, which tends to understate gaps."
        )
