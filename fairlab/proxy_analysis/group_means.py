"""Each group's mean prediction, and the part of a gap between groups that each term accounts for.

With `μ` the inverse link, `η` a row's score and `η₀` the mean score, term `j` of a row is
attributed `(T_j − mean T_j) · (μ(η) − μ(η₀)) / (η − η₀)`. These are the integrated gradients from
the mean row, so they sum exactly to `μ(η) − μ(η₀)`.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.rows import EncodedRows
from fairlab.glm.links import Link
from fairlab.proxy_analysis.attributes import list_attribute_columns
from fairlab.proxy_analysis.inputs import ProxyInputs
from fairlab.stats.membership import GroupMembership
from fairlab.stats.moments import CodedColumn

_MIN_SCORE_DISTANCE = 1e-7
"""The secant from the mean score spans at least this distance, to avoid dividing by 0."""


@dataclass(frozen=True)
class GroupGap:
    """The mean predictions of a group and of all other rows, in the target's units."""

    group_mean: float
    other_mean: float
    contributions: Floats
    """One for each term. They sum to `group_mean - other_mean`."""


def compute_group_gaps(inputs: ProxyInputs) -> dict[int, GroupGap]:
    """Return the gap of each attribute that is a group, by attribute index.

    Means are weighted by sample weight, exposure and group probability. Unless the link is the
    identity, this takes a pass over `inputs.rows`.
    """
    groups = [index for index, item in enumerate(inputs.attributes) if item.group is not None]
    if not groups:
        return {}
    moments = inputs.statistics.moments
    column_count = len(inputs.coefficients)
    starts = [span.start for span in inputs.layout.spans]
    term_means = np.add.reduceat(inputs.coefficients * moments.mean[:column_count], starts)
    mean_score = inputs.intercept + float(term_means.sum())
    # Row k is the sum of weight · attribute k · attribution. The last row has no attribute factor.
    if inputs.link is Link.IDENTITY:
        scatter = moments.scatter[-len(inputs.attributes) :, :column_count]
        sums = np.add.reduceat(scatter * inputs.coefficients, starts, axis=1)
        sums = np.vstack([sums, np.zeros(len(starts))])
    else:
        assert inputs.rows is not None
        sum_block = partial(
            _sum_attributions,
            inputs.link,
            inputs.coefficients,
            moments.fill_values,
            term_means,
            mean_score,
        )
        sums = inputs.rows.map_reduce(sum_block)
    with np.errstate(over="ignore"):  # the caller rejects gaps that are not finite
        baseline = float(inputs.link.compute_mean(mean_score))
    gaps = {}
    for index in groups:
        share = inputs.attribute_means[index]
        group_terms = sums[index] / (moments.weight * share)
        other_terms = (sums[-1] - sums[index]) / (moments.weight * (1 - share))
        gaps[index] = GroupGap(
            group_mean=baseline + float(group_terms.sum()),
            other_mean=baseline + float(other_terms.sum()),
            contributions=group_terms - other_terms,
        )
    return gaps


def _sum_attributions(
    link: Link,
    coefficients: Floats,
    fill_values: Floats,
    term_means: Floats,
    mean_score: float,
    rows: EncodedRows,
) -> Floats:
    rows = rows.divide_by_exposure()
    deviations = np.array(
        [
            rows.compute_term(index, coefficients, fill_values) - mean
            for index, mean in enumerate(term_means)
        ]
    )
    distances = deviations.sum(axis=0)
    distances[np.abs(distances) < _MIN_SCORE_DISTANCE] = _MIN_SCORE_DISTANCE
    with np.errstate(over="ignore", invalid="ignore"):
        predictions = link.compute_mean(mean_score + np.append(distances, 0.0))
        slopes = (predictions[:-1] - predictions[-1]) / distances
        attributions = deviations * (slopes if rows.weight is None else slopes * rows.weight)
        sums = [
            np.transpose(list(map(GroupMembership(*column).sum_by_group, attributions)))
            if isinstance(column, CodedColumn)
            else attributions @ column
            for column in list_attribute_columns(rows)
        ]
        return np.vstack([*sums, attributions.sum(axis=1)])
