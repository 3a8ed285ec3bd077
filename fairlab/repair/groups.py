"""How the saved model's predictions differ from the original's, in each protected group."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.rows import EncodedRows, InputTerm, RoleColumn
from fairlab.data.dataset import Dataset
from fairlab.glm.links import Link
from fairlab.models.linear import LinearModel
from fairlab.proxy_analysis.inputs import ProxyInputs
from fairlab.repair.assessment import compute_scores
from fairlab.stats.membership import GroupMembership
from fairlab.stats.sampling import RowSample
from fairlab.stats.support import MIN_SUPPORT
from fairlab.stats.weights import compute_exposure_weights, get_frequencies

PERCENTILES = (10, 25, 50, 75, 90)
_QUANTITY_LABELS = ("up to the mean", "above the mean")
_SAMPLE_ROWS = 50_000


@dataclass(frozen=True)
class GroupImpact:
    """Figures weighted by exposure. They are NaN for a group of under five people."""

    protected: str
    group: str
    size: float
    """The (expected) number of people."""
    mean_target: float
    mean_predictions: Floats
    """By model."""
    increased_shares: Floats
    """By model, the share whose prediction is above the original's."""
    decreased_shares: Floats
    change_percentiles: Floats
    """`PERCENTILES` of the saved model's change, in a sample. Under a log link it is relative."""

    @property
    def is_suppressed(self) -> bool:
        return round(self.size) < MIN_SUPPORT


@dataclass(frozen=True)
class _GroupScan:
    """`models` starts with the original. `cutoffs` splits each protected quantity in two."""

    models: tuple[LinearModel, ...]
    saved_index: int
    link: Link
    cutoffs: Mapping[int, float]
    tolerance: float
    """The largest difference of scores that is rounding error."""

    def __call__(self, rows: EncodedRows) -> tuple[tuple[Floats, ...], RowSample]:
        rows = self._split_quantities(rows)
        scores = np.array([compute_scores(model, rows) for model in self.models])
        predictions = self.link.compute_mean(scores)
        differences = scores - scores[0]
        rates = rows.divide_by_exposure()
        weights = compute_exposure_weights(rows)
        columns = [
            get_frequencies(rows),
            weights,
            weights * (np.nan if rates.y is None else rates.y),
            *(weights * predictions),
            *(weights * (differences > self.tolerance)),
            *(weights * (differences < -self.tolerance)),
        ]
        memberships = [GroupMembership.from_rows(rows, i) for i in range(len(rows.protected))]
        sums = tuple(np.array(list(map(item.sum_by_group, columns))).T for item in memberships)
        if self.link is Link.LOG:
            changes = np.expm1(differences[self.saved_index])
        else:
            changes = predictions[self.saved_index] - predictions[0]
        layout = replace(rows.layout, terms=(InputTerm("change"),))
        change_rows = replace(rates, layout=layout, inputs=(changes,))
        return sums, RowSample.draw_by_group(change_rows, _SAMPLE_ROWS)

    def _split_quantities(self, rows: EncodedRows) -> EncodedRows:
        columns = list(rows.layout.protected)
        values = list(rows.protected)
        for index, cutoff in self.cutoffs.items():
            columns[index] = RoleColumn(columns[index].name, _QUANTITY_LABELS)
            values[index] = (values[index] > cutoff).astype(np.int32)
        layout = replace(rows.layout, protected=tuple(columns))
        return replace(rows, layout=layout, protected=tuple(values))


def measure_group_impacts(
    dataset: Dataset,
    original_inputs: ProxyInputs,
    models: tuple[LinearModel, ...],
    saved_index: int,
    link: Link,
) -> list[GroupImpact]:
    """Compare `models` with the first of them, in one pass over the rows."""
    pairs = zip(original_inputs.attributes, original_inputs.attribute_means.tolist(), strict=True)
    cutoffs = {attribute.column: mean for attribute, mean in pairs if attribute.group is None}
    tolerance = 1e-9 * original_inputs.terms.score_std
    sums, sample = dataset.map_reduce(_GroupScan(models, saved_index, link, cutoffs, tolerance))
    return [
        impact
        for column, column_sums in enumerate(sums)
        for impact in _build_impacts(sample.get_group_sample(column), column, column_sums)
    ]


def _build_impacts(sample: EncodedRows, column: int, sums: Floats) -> Iterator[GroupImpact]:
    variable = sample.layout.protected[column]
    memberships = GroupMembership.from_rows(sample, column).to_matrix().T
    weights = compute_exposure_weights(sample)
    for label, group_sums, membership in zip(variable.labels or (), sums, memberships, strict=True):
        size, weight = group_sums[:2]
        is_shown = round(size) >= MIN_SUPPORT
        means = group_sums[2:] / (weight if is_shown else np.nan)
        mean_predictions, increased_shares, decreased_shares = means[1:].reshape(3, -1)
        yield GroupImpact(
            protected=variable.name,
            group=label,
            size=float(size),
            mean_target=float(means[0]),
            mean_predictions=mean_predictions,
            increased_shares=increased_shares,
            decreased_shares=decreased_shares,
            change_percentiles=_compute_percentiles(
                sample.inputs[0], membership * weights * is_shown
            ),
        )


def _compute_percentiles(values: Floats, weights: Floats) -> Floats:
    if not weights.any():
        return np.full(len(PERCENTILES), np.nan)
    order = np.argsort(values, kind="stable")
    cumulative = np.cumsum(weights[order])
    indices = np.searchsorted(cumulative, np.array(PERCENTILES) / 100 * cumulative[-1])
    return np.asarray(values[order[indices]])
