"""The AUC of many models on the same rows, from one direct sort each where that is possible."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fairlab.core.arrays import Floats, Mask
from fairlab.metrics.roc import AucEstimate, estimate_auc_from_histogram

SCORE_DECIMALS = 8
"""Equal rows can differ in the last bits of their scores, and must still tie."""

_MAX_KEY_SCORE = 1e10  # its key fits in 64 bits
_AUC_BIN_COUNT = 8192
_MAX_AUC_ERROR = 0.02


@dataclass(frozen=True)
class LabeledRows:
    """The label and weight of each row.

    It holds arrays only. Its methods run on the threads of the partitions, where a sum over the
    partitions would wait for those same threads.
    """

    labels: Mask
    weights: Floats
    label_weights: Floats
    """The total weight of each label."""
    is_weighted: bool

    def compute_auc(self, scores: Floats) -> float:
        """With ties, a positive row follows the negative ones. Half of those pairs are removed."""
        pair_weight = float(self.label_weights.prod())
        if not pair_weight:
            return np.nan
        keys, weights = self._sort_keys(scores)
        is_positive = (keys.astype(np.uint8) & 1).view(bool)
        ties = np.flatnonzero((keys[1:] ^ keys[:-1]) == 1) + 1  # each tie's first positive
        bounds = np.array(
            [keys.searchsorted(keys[ties] - 1), ties, keys.searchsorted(keys[ties], "right")]
        )
        if weights is None:
            ranks = np.flatnonzero(is_positive)
            ordered_weight = ranks.sum() - len(ranks) * (len(ranks) - 1) // 2
        else:
            positives = weights * is_positive
            ordered_weight = np.cumsum(weights - positives) @ positives
            bounds = np.append(0.0, np.cumsum(weights))[bounds] if len(ties) else bounds
        tied_weight = np.diff(bounds, axis=0).prod(axis=0).sum()
        return min(max(float(ordered_weight - tied_weight / 2) / pair_weight, 0.0), 1.0)

    def estimate_auc(self, scores: Floats, label_scales: Floats) -> AucEstimate:
        """Return the AUC with its variance, if a weight times its label's scale counts rows."""
        keys, weights = self._sort_keys(scores)
        ranks = np.zeros(len(keys), np.intp)
        np.cumsum(np.diff(keys >> 1) != 0, out=ranks[1:])
        cell_count = 2 * (ranks[-1] + 1)
        cells = 2 * ranks + (keys & 1)
        totals: Floats = np.bincount(cells, weights, cell_count).reshape(-1, 2) * label_scales
        return estimate_auc_from_histogram(totals, totals)

    def _sort_keys(self, scores: Floats) -> tuple[NDArray[np.int64], Floats | None]:
        """Return sorted integers that rank each rounded score, with its label as the last bit.

        The weights are returned in that order. Unit weights are None, and need no indirect sort.
        """
        if max(scores.max(), -scores.min()) > _MAX_KEY_SCORE:
            keys = np.unique(scores.round(SCORE_DECIMALS), return_inverse=True)[1].astype(np.int64)
        else:
            scaled = scores * 10.0**SCORE_DECIMALS
            keys = np.rint(scaled, out=scaled).astype(np.int64)
        keys <<= 1
        keys += self.labels
        if not self.is_weighted:
            keys.sort()
            return keys, None
        order = keys.argsort()
        return keys.take(order), self.weights.take(order)

    def approximate_auc(self, scores: Floats) -> float:
        """Return the AUC with the scores in one bin of a histogram tied, which needs no sort.

        It is typically within 1e-4. If ties could cause an error of 0.02, it is computed exactly.
        """
        cells = scores - self.weights @ scores / self.label_weights.sum()
        # `z / (|z| + mean |z|)` is increasing and bounded, so outliers do not widen the bins.
        divisors = np.abs(cells)
        divisors += max(self.weights @ divisors / self.label_weights.sum(), 1e-3)
        cells /= divisors
        cells *= _AUC_BIN_COUNT / 2 - 1
        cells += self._center_cells
        totals = np.bincount(cells.astype(np.intp), self.weights, 2 * _AUC_BIN_COUNT)
        negatives, positives = totals.reshape(2, -1)
        pair_weight = negatives.sum() * positives.sum()
        max_error = negatives @ positives / 2
        if max_error >= _MAX_AUC_ERROR * pair_weight:
            return self.compute_auc(scores)
        return float((np.cumsum(negatives) @ positives - max_error) / pair_weight)

    @cached_property
    def _center_cells(self) -> Floats:
        """The center of the bin of the mean score, among the bins of each row's label."""
        return np.asarray((self.labels + np.float32(0.5)) * _AUC_BIN_COUNT + 0.5)
