"""Cross-validation folds of the training rows, on which the methods are compared.

The folds depend on the rows' values, and not on their order, their blocks or whether repeated
rows are stored with a weight. Rows of one label and one baseline score form a unit that is not
divided, which keeps together the weighted copies of a row that has group probabilities.
"""

from collections.abc import Iterator

import numpy as np

from fairlab.classifier.scores import RowScorer
from fairlab.core.arrays import Floats, Ints
from fairlab.glm.data import ModelData

FOLD_COUNT = 2

# Inputs with few distinct values give a few large units. Those are shared evenly by the folds.
_MIN_SHARED_WEIGHT = 10.0
_MIN_SHARED_FRACTION = 0.02


def iterate_folds(
    scorer: RowScorer, baseline: Floats, seed: int
) -> Iterator[tuple[ModelData, ModelData]]:
    """Yield the training and the held-out rows of each fold in which both have both labels."""
    scores = next(scorer.iterate_rounded_scores(baseline[None]))
    units = 2 * np.unique(scores, return_inverse=True)[1] + scorer.labels
    unit_weights = np.bincount(units, scorer.weights).astype(float)
    min_shared_weight = max(_MIN_SHARED_WEIGHT, _MIN_SHARED_FRACTION * scorer.data.total_weight)
    is_shared = (unit_weights >= min_shared_weight)[units]
    row_folds = _assign_folds(scorer, units, unit_weights, seed)[units]
    for fold_index in range(FOLD_COUNT):
        holdout_share = np.where(is_shared, 1 / FOLD_COUNT, row_folds == fold_index)
        parts = (scorer.weights * (1 - holdout_share), scorer.weights * holdout_share)
        if all(np.bincount(scorer.labels, weights, 2).all() for weights in parts):
            yield scorer.reweight_data(parts[0]), scorer.reweight_data(parts[1])


def _assign_folds(scorer: RowScorer, units: Ints, unit_weights: Floats, seed: int) -> Ints:
    """Return each unit's fold, stratified by label and by the unit's heaviest group."""
    group_count = scorer.group_count
    groups = scorer.strata % group_count
    cells, cell_indices = np.unique(units * group_count + groups, return_inverse=True)
    cell_shares = np.bincount(cell_indices, scorer.weights) / unit_weights[cells // group_count]
    keys = np.rint(cell_shares * 1e6).astype(np.int64) * group_count + cells % group_count
    max_keys = np.zeros(len(unit_weights), np.int64)
    np.maximum.at(max_keys, cells // group_count, keys)
    strata = 2 * (max_keys % group_count) + np.arange(len(unit_weights)) % 2
    folds = np.zeros(len(unit_weights), np.intp)
    stored_units = np.flatnonzero(unit_weights)
    order = stored_units[np.argsort(strata[stored_units], kind="stable")]
    generator = np.random.default_rng(seed)
    initial_state = generator.bit_generator.state
    for members in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        generator.bit_generator.state = initial_state
        folds[members] = generator.permutation(len(members)) % FOLD_COUNT
    return folds
