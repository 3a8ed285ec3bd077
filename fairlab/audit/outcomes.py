"""What an audit reads from one block of rows, apart from their groups."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairlab.audit.cutoff import ScoreCutoff
from fairlab.core.arrays import Floats, Mask
from fairlab.core.rows import EncodedRows
from fairlab.stats.weights import get_frequencies, get_weights


@dataclass(frozen=True)
class BlockOutcomes:
    """The decisions, scores, targets and weights of `rows`, as arrays of shape (rows,)."""

    rows: EncodedRows
    cutoff: ScoreCutoff | None
    selects_low: bool

    @property
    def score(self) -> Floats | None:
        assert self.rows.layout.prediction is not None
        return self.rows.prediction if self.rows.layout.prediction.labels is None else None

    @cached_property
    def decision(self) -> Mask:
        """Whether each row is selected. For scores without a cutoff, none is."""
        if self.score is None:
            return np.asarray(self.rows.prediction == 1)
        if self.cutoff is None:
            return np.zeros(len(self.rows), bool)
        return self.cutoff.select_scores(self.score)

    @property
    def has_binary_target(self) -> bool:
        target = self.rows.layout.target
        return target is not None and target.labels is not None

    @cached_property
    def binary_target(self) -> Floats:
        """0, 1 or NaN; and 0 throughout if there is no two-valued target."""
        if self.rows.y is not None and self.has_binary_target:
            return self.rows.y
        return np.zeros(len(self.rows))

    @cached_property
    def actual(self) -> Floats | None:
        """What a high score predicts, NaN where it is missing.

        A selection predicts the positive value, so if low scores are selected, it is the negative.
        """
        if self.score is None or self.rows.y is None:
            return None
        return 1 - self.rows.y if self.has_binary_target and self.selects_low else self.rows.y

    @cached_property
    def weight(self) -> Floats:
        return get_weights(self.rows)

    @cached_property
    def exposure(self) -> Floats:
        return np.ones(len(self.rows)) if self.rows.exposure is None else self.rows.exposure

    @cached_property
    def person_count(self) -> Floats:
        return get_frequencies(self.rows)

    @cached_property
    def variance_weight(self) -> Floats:
        """A row's factor in a sandwich variance: its sampling weight squared, or its frequency."""
        return self.weight**2 / self.person_count

    def get_mean_terms(self) -> tuple[Floats, Floats]:
        """Return the numerator and the denominator of the mean score per unit of exposure."""
        assert self.score is not None
        return self.score * self.exposure, self.exposure

    def get_actual_terms(self) -> tuple[Floats, Floats]:
        """Return the actual and the expected totals, both 0 where the target is missing."""
        assert self.actual is not None
        is_known = ~np.isnan(self.actual)
        return np.where(is_known, self.actual, 0.0), self.get_mean_terms()[0] * is_known
