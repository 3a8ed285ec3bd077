import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from fairlab import InputError, ProxyFreeClassifier, ProxyFreeRegressor
from tests.repair.solver_oracle import compute_proxy_influence, draw_sample


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([ProxyFreeRegressor(), ProxyFreeClassifier()])
def test_sklearn_checks(estimator, check):
    check(estimator)


def list_term_labels(sample):
    return np.repeat(np.arange(len(sample.widths)), sample.widths)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma", "tweedie", "classifier"])
@pytest.mark.parametrize("seed", [3, 5])
def test_enumeration_finds_no_proxy(family, seed):
    sample = draw_sample(seed)
    options = {"epsilon": sample.epsilon, "terms": list_term_labels(sample), "margin": 0}
    if family == "classifier":
        model = ProxyFreeClassifier(**options)
        y = sample.target > 0
    else:
        model = ProxyFreeRegressor(family=family, **options)
        y = np.exp(sample.target / 2)
    groups = sample.attributes @ np.arange(1, sample.attributes.shape[1] + 1)
    model.fit(sample.design, y, sensitive_features=groups)
    problem = sample.build_problem()
    assert compute_proxy_influence(problem, np.ravel(model.original_coef_))[0] >= problem.delta
    assert compute_proxy_influence(problem, np.ravel(model.coef_))[0] < problem.delta
    assert np.ravel(model.coef_).any() and not model.is_unchanged_


@pytest.mark.parametrize(
    ("model", "reference"),
    [
        (ProxyFreeRegressor(), LinearRegression()),
        (ProxyFreeRegressor(family="poisson"), PoissonRegressor(alpha=0, tol=1e-10)),
        (ProxyFreeClassifier(), LogisticRegression(C=1e12, tol=1e-10)),
    ],
)
def test_model_without_proxy_equals_ordinary_regression(model, reference):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(1000, 3))
    y = (X @ [1, -0.5, 0.2] + generator.logistic(size=1000) > 0).astype(int)
    weight = generator.uniform(0.5, 2, 1000)
    model.fit(X, y, weight, sensitive_features=generator.choice(["a", "b"], 1000))
    reference.fit(X, y, sample_weight=weight)
    assert model.is_unchanged_
    np.testing.assert_allclose(model.coef_, reference.coef_, atol=1e-5)
    np.testing.assert_allclose(model.intercept_, reference.intercept_, atol=1e-5)


def test_terms_need_not_be_adjacent():
    sample = draw_sample(1)
    labels = list_term_labels(sample)
    order = np.random.default_rng(0).permutation(len(labels))
    predictions = [
        ProxyFreeRegressor(terms=labels[columns])
        .fit(sample.design[:, columns], sample.target, sensitive_features=sample.attributes)
        .predict(sample.design[:, columns])
        for columns in (np.arange(len(labels)), order)
    ]
    np.testing.assert_allclose(*predictions, atol=1e-4)


@pytest.fixture
def planted():
    generator = np.random.default_rng(0)
    group = generator.integers(2, size=600)
    X = pd.DataFrame(generator.normal(size=(600, 3)), columns=["a", "b", "c"])
    X["a"] += 2 * group
    return X, X.sum(axis=1) + generator.normal(size=600), group


def test_exempt_column_is_named_and_kept(planted):
    X, y, group = planted
    assert ProxyFreeRegressor(exempt=["a"]).fit(X, y, sensitive_features=group).is_unchanged_
    assert ProxyFreeRegressor().fit(X, y, sensitive_features=group).coef_[0] < 0.3


def test_sensitive_features_are_routed(planted):
    X, y, group = planted
    with sklearn.config_context(enable_metadata_routing=True):
        repaired = cross_val_score(ProxyFreeRegressor(), X, y, params={"sensitive_features": group})
    assert 0.2 < repaired.mean() < cross_val_score(LinearRegression(), X, y).mean() - 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exempt": ["z"]}, "'z' is not a term"),
        ({"terms": [0]}, "terms has 1 labels"),
        ({"family": "normal"}, "family must be one of"),
        ({"margin": np.nan}, "margin must be finite"),
    ],
)
def test_invalid_parameter_raises(planted, options, message):
    X, y, group = planted
    with pytest.raises(InputError, match=message):
        ProxyFreeRegressor(**options).fit(X, y, sensitive_features=group)
