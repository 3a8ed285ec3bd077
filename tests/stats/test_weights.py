"""Every job reads a column of weights in the same way."""

import numpy as np
import pandas as pd
import pytest

import fairlab
from fairlab.core.rows import ColumnLayout, EncodedRows
from fairlab.stats.weights import WeightTotals


def sum_weights(weight_type, *values):
    layout = ColumnLayout(weight_type=weight_type)
    return WeightTotals.from_rows(
        EncodedRows(layout, np.arange(len(values)), (), weight=np.array(values, float))
    )


@pytest.mark.parametrize("scale", [1, 1 / 7, 10**7])
def test_effective_rows_follow_weight_type_at_any_scale(scale):
    for weight_type, expected in (("sampling", 100 / 30), ("frequency", 10 * scale)):
        total = sum_weights(weight_type, scale, 2 * scale)
        total += sum_weights(weight_type, 3 * scale, 4 * scale)
        assert total.effective_rows == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "name"),
    [({"task": "audit", "prediction": "x", "threshold": 0}, "groups"), ({}, "summary")],
)
def test_intervals_are_invariant_to_scale_of_sampling_weights(options, name):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=600), "sex": random.choice(["F", "M"], 600)})
    frame["y"] = frame.x + random.normal(size=600) > 0
    census = random.integers(1, 40, 600)
    options = options | {"protected": "sex", "tag": "y", "sample_weight": "w"}
    large, small = (
        fairlab.run(options, frame.assign(w=w))[name].filter(regex="_low|_high")
        for w in (census, census / census.mean())
    )
    assert large.notna().any(axis=None)
    pd.testing.assert_frame_equal(large, small, rtol=1e-6)
