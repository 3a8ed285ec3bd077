import inspect
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info, threadpool_limits

from fairlab.classifier.estimator import FairLogisticRegression
from fairlab.core.errors import InputError


@parametrize_with_checks([FairLogisticRegression()])
def test_scikit_learn_checks(estimator, check):
    if sklearn.__version__.startswith("1.6") and "weight_equivalence" in check.func.__name__:
        # 1.6 reduces y to two classes by its first label, after it shuffles one of the two copies.
        pytest.skip("scikit-learn 1.6 gives the two fits different labels")
    check(estimator)


def test_fit_without_groups_matches_logistic_regression(make_arrays):
    x, y, _ = make_arrays(0)
    weight = np.linspace(0.1, 3, len(y))
    actual = FairLogisticRegression().fit(x, y, weight)
    expected = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(x, y, weight)
    np.testing.assert_allclose(actual.predict_proba(x), expected.predict_proba(x), atol=1e-9)


def test_differences_attribute_matches_predictions(make_arrays):
    x, y, group = make_arrays(1, 3000)
    model = FairLogisticRegression().fit(x, y, sensitive_features=group)
    predictions = model.predict(x)
    fpr = [predictions[(y == 0) & (group == g)].mean() for g in (0, 1)]
    assert model.differences_["fpr"] == pytest.approx(abs(fpr[0] - fpr[1]))
    assert model.differences_["fpr"] < model.path_["fpr_diff"][0] / 2
    assert (predictions == (model.predict_proba(x)[:, 1] > model.threshold_)).all()


def test_integer_weights_equal_repeated_rows(make_arrays):
    x, y, group = make_arrays(2, 500)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    weighted = FairLogisticRegression().fit(x, y, counts, sensitive_features=group)
    x2, y2, group2 = (np.repeat(a, counts, axis=0) for a in (x, y, group))
    repeated = FairLogisticRegression().fit(x2, y2, sensitive_features=group2)
    np.testing.assert_allclose(weighted.predict_proba(x), repeated.predict_proba(x), atol=1e-7)


def test_zero_weights_equal_removed_rows_in_a_wide_design():
    rng = np.random.default_rng(0)
    x = rng.random((15, 30))
    y = np.arange(15) % 2
    counts = rng.integers(0, 5, 15)
    weighted = FairLogisticRegression().fit(x, y, counts)
    repeated = FairLogisticRegression().fit(x.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(weighted.predict_proba(x), repeated.predict_proba(x), rtol=1e-7)


def test_weights_summing_to_one_follow_sklearn_convention(make_arrays):
    x, y, group = make_arrays(2, 500)
    weight = np.random.default_rng(0).dirichlet(np.full(len(y), 5))
    expected = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(x, y, weight)
    baseline = FairLogisticRegression(0.0).fit(x, y, weight, sensitive_features=group)
    np.testing.assert_allclose(baseline.coef_, expected.coef_, atol=1e-9)
    normalized = FairLogisticRegression(gamma=0.001).fit(x, y, weight, sensitive_features=group)
    scaled = FairLogisticRegression().fit(x, y, 500 * weight, sensitive_features=group)
    assert normalized.small_groups_ == []
    np.testing.assert_allclose(normalized.coef_, scaled.coef_, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("strength", -1),
        ("penalty", "l1"),
        ("gamma", np.nan),
        ("fp", "no"),
        ("tol", 0),
        ("max_difference", 2),
    ],
)
def test_invalid_parameter_is_named(make_arrays, name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        FairLogisticRegression(**{name: value}).fit(*make_arrays(0)[:2])


def test_estimator_imports_no_private_sklearn_name():
    imports = re.findall(
        r"from sklearn.*", inspect.getsource(inspect.getmodule(FairLogisticRegression))
    )
    assert imports and not re.search(r"[ .]_", " ".join(imports))


def test_concurrent_fits_and_runs_restore_blas_threads(make_arrays, run_classifier, make_loans):
    x, y, group = make_arrays(0)

    def fit_both(row_count):
        FairLogisticRegression().fit(x, y, sensitive_features=group)
        run_classifier(make_loans(row_count))

    def get_thread_counts():
        return {library["filepath"]: library["num_threads"] for library in threadpool_info()}

    with threadpool_limits(2, "blas"), ThreadPoolExecutor(3) as pool:
        expected = get_thread_counts()
        list(pool.map(fit_both, [300, 1500, 3000]))
        assert 2 in expected.values()
        assert expected.items() <= get_thread_counts().items()


def test_two_sensitive_columns_equal_their_concatenation(make_arrays):
    x, y, group = make_arrays(3, 800, groups=4)
    table = pd.DataFrame({"sex": np.array(["f", "m"])[group // 2], "old": group % 2})
    two = FairLogisticRegression(0.05).fit(x, y, sensitive_features=table)
    one = FairLogisticRegression(0.05).fit(x, y, sensitive_features=group)
    assert two.groups_ == ["f & 0", "f & 1", "m & 0", "m & 1"]
    np.testing.assert_array_equal(two.coef_, one.coef_)


def test_sensitive_features_are_routed_through_a_pipeline_and_a_search(make_arrays):
    x, y, group = make_arrays(4, 600)
    pipeline = make_pipeline(StandardScaler(), FairLogisticRegression())
    search = GridSearchCV(pipeline, {"fairlogisticregression__strength": [20, 50]}, cv=2)
    with config_context(enable_metadata_routing=True):
        search.fit(x, y, sensitive_features=group)
    scores = search.decision_function(x)
    gap = scores[(y == 1) & (group == 0)].mean() - scores[(y == 1) & (group == 1)].mean()
    assert gap == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda y, group: group[1:], "299 rows"),
        (lambda y, group: np.where(group, np.nan, 1), "missing values"),
        (lambda y, group: 0 * group, "one group"),
        (lambda y, group: y * group, "has no negatives"),
        (lambda y, group: np.arange(len(y)), "limit is 200"),
    ],
)
def test_invalid_sensitive_features_raise(make_arrays, corrupt, message):
    x, y, group = make_arrays(5)
    with pytest.raises(InputError, match=message):
        FairLogisticRegression().fit(x, y, sensitive_features=corrupt(y, group))


def test_fit_raises_if_max_difference_is_unmet(make_arrays):
    x, y, group = make_arrays(6)
    with pytest.raises(InputError, match="no model keeps its differences within"):
        FairLogisticRegression(0.0, max_difference=1e-4).fit(x, y, sensitive_features=group)


def test_separable_classes_without_a_ridge_warn(make_arrays):
    x, _, _ = make_arrays(7)
    with pytest.warns(ConvergenceWarning, match="separable"):
        FairLogisticRegression(gamma=0).fit(x, x[:, 0] > 0)
