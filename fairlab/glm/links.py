"""Link functions, which map the mean of the target to the linear score."""

from enum import StrEnum

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.glm.loss import apply_negated_expit


class Link(StrEnum):
    """The function `g` in `g(mean) = x·w + intercept`."""

    IDENTITY = "identity"
    LOG = "log"
    LOGIT = "logit"

    def compute_mean(self, scores: Floats | float) -> Floats:
        """Return `g⁻¹(scores)`."""
        values = np.array(scores, float)
        if self is Link.LOG:
            return np.asarray(np.exp(values, out=values))
        if self is Link.LOGIT:
            return apply_negated_expit(np.negative(values, out=values))
        return values

    def compute_score(self, means: Floats | float) -> Floats:
        """Return `g(means)`."""
        values = np.array(means, float)
        if self is Link.LOG:
            return np.asarray(np.log(values))
        if self is Link.LOGIT:
            return np.asarray(np.log(values) - np.log1p(-values))
        return values
