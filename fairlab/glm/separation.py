"""Levels whose maximum-likelihood coefficient is infinite, such as a postcode with no claims.

At the optimum their rows are fitted exactly and affect no other coefficient, so they are left
out of the fit. Such a level then gets the relativity `½ / (E + ½)` to its input's average, where
`E` is the number of rows with an event that its weight would have at the overall rate. That is the
posterior mean after no event, under a Gamma(½, ½) prior on the relativity. Under the logit link
it applies to the odds, and is inverted for a level whose target is always 1.
"""

import numpy as np

from fairlab.core.arrays import Floats, Mask
from fairlab.core.rows import EncodedRows
from fairlab.glm.summary import RowSummary


def compute_separated_coefficients(summary: RowSummary) -> Floats:
    """Return the finite coefficient of each separated indicator column, and 0 for the others."""
    shares = summary.moments.mean[:-1]
    coefficients = np.zeros(len(shares))
    boundaries = zip((-1, 1), summary.interior_counts, summary.interior_weights, strict=False)
    for sign, count, weights in boundaries:
        is_separated = summary.is_indicator & (shares > 0) & (weights == 0)
        coefficients[is_separated] = sign * np.log1p(2 * count * shares[is_separated])
    return coefficients


def drop_separated_rows(rows: EncodedRows, is_separated: Mask) -> EncodedRows:
    """Return the rows that are in none of the indicator columns `is_separated`."""
    if not is_separated.any():
        return rows
    is_dropped = np.zeros(len(rows), bool)
    for term, span, values in zip(rows.layout.terms, rows.layout.spans, rows.inputs, strict=True):
        if is_separated[span].any():
            is_dropped |= np.isnan(values) if term.levels is None else is_separated[span][values]
    return rows.take(np.flatnonzero(~is_dropped))
