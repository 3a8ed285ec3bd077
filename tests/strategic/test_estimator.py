import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info, threadpool_limits

import fairlab
from fairlab import InputError, StrategicRegressor
from fairlab.strategic.fitting.models import MODEL_NAMES
from fairlab.strategic.synthetic import generate
from tests.strategic.random_games import costs, seeds

TABLE = generate(0.2, 300, seed=0)
X, Y = TABLE[["age", "bmi", "blood_pressure", "children"]], TABLE["expenses"]
LIMITS = {"age": {"min": 18, "max": 64, "integer": True}, "children": {"min": 0}}


@parametrize_with_checks([StrategicRegressor(), StrategicRegressor(cost="euclidean", share=0.5)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "settings",
    [
        {"share": 0.4, "prize": "high", "manipulation": {"bmi": {"verified": True}}},
        {"cost": "euclidean", "cost_scale": 0.2},
        {"cost_scale": 0.2, "manipulation": LIMITS},
    ],
)
def test_estimator_matches_command(settings):
    options = {"task": "strategic", "data_headers": list(X), "test_size": 0, **settings}
    result = fairlab.run(options, TABLE)
    for method in MODEL_NAMES:
        model = StrategicRegressor(method, **settings).fit(X, Y)
        coefficients = result["coefficients"].query("model == @method")["coefficient"]
        assert_allclose([*model.coef_, model.intercept_], coefficients, rtol=1e-9)
        summary = result["summary"].set_index("model").loc[method]
        assert model.evaluate(X, Y).mse_strategic == pytest.approx(summary["mse_strategic"])
        assert model.incentive_compatible_ == summary["incentive_compatible"]


@settings(max_examples=20)
@given(seeds, costs, st.sampled_from(MODEL_NAMES), st.booleans())
def test_quotes_are_invariant_to_units(seed, cost, method, bounded):
    rng = np.random.default_rng(seed)
    factor = 10 ** rng.uniform(-6, 6, 4) * rng.choice([-1, 1], 4)
    quotes = []
    for inputs, unit in ((X, 1.0), ((X + rng.normal(0, 100, 4)) * factor, 1e-3)):
        bounds = {name: {"min": inputs[name].min(), "max": inputs[name].max()} for name in X}
        model = StrategicRegressor(
            method, cost=cost, cost_scale=0.3, share=0.5, manipulation=bounds if bounded else None
        )
        quotes.append(model.fit(inputs, Y * unit).predict(inputs) / unit)
    assert_allclose(*quotes, rtol=1e-7)


def test_mse_on_best_responses_equals_strategic_mse():
    model = StrategicRegressor(cost_scale=0.2, manipulation={0: LIMITS["age"]}).fit(X.values, Y)
    reports = model.respond(X.values)
    assert reports[:, 0].min() == 18 and (reports != X.values).any()
    error = np.mean((model.predict(reports) - Y) ** 2)
    assert error == pytest.approx(model.evaluate(X.values, Y).mse_strategic)
    assert not model.proved_optimal_


def test_explicit_costs_are_in_column_units():
    rules = {"bmi": {"cost": 40}, "age": {"verified": True}}
    model = StrategicRegressor(unit_cost=1, manipulation=rules).fit(X, Y)
    assert_allclose(model.costs_, [np.inf, 40, 1, 1])
    assert_frame_equal(model.respond(X), X - model.coef_ / (2 * model.costs_))


def test_grid_search_scores_by_strategic_mse():
    def score(model, inputs, target):
        return -model.evaluate(inputs, target).mse_strategic

    grid = {"method": ["vanilla", "robust", "incentive_compatible"]}
    search = GridSearchCV(StrategicRegressor(cost_scale=0.2, share=0.5), grid, scoring=score, cv=3)
    assert search.fit(X, Y).best_params_ == {"method": "robust"}


def test_respond_raises_if_gain_is_unbounded():
    model = StrategicRegressor("vanilla", cost="euclidean", cost_scale=0.1).fit(X, Y)
    assert model.evaluate(X, Y).mse_strategic == np.inf
    with pytest.raises(InputError, match="unbounded"):
        model.respond(X)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "robus"}, "Did you mean 'robust'"),
        ({"share": "half"}, "share is 'half', expected a number"),
        ({"manipulation": ["bmi"]}, "expected a dict"),
        ({"share": 1.5}, "share is 1.5.*from 0 to 1"),
        ({"cost_scale": 0}, "cost_scale is 0. Give a positive"),
        ({"manipulation": {"bmi": {"cost": -1}}}, "cost of 'bmi' is -1.*verified"),
        ({"manipulation": {"bmi": {"cost": "2"}}}, "cost of 'bmi' is '2'"),
        ({"manipulation": {"bmi": {"costs": 2}}}, "Did you mean 'cost'"),
        ({"manipulation": {"bmi": 2}}, "'bmi' has 2. Give a dict"),
        ({"manipulation": {"bmi": {"switch_cost": 2}}}, "numbers only"),
        ({"manipulation": {"bmi": {}, 1: {}}}, "'bmi' is listed twice"),
        ({"manipulation": {9: {}}}, "'9' is not an input"),
        ({"manipulation": {"age": {"min": 30}}}, "'age' has min 30.*Lower min"),
    ],
)
def test_fit_raises_on_invalid_parameters(settings, message):
    with pytest.raises(InputError, match=message):
        StrategicRegressor(**settings).fit(X, Y)


@pytest.mark.parametrize(
    ("rule", "expected_values"), [(None, {0, 1}), ({"cost": 100}, {0}), ({"cost": 1e5}, {0, 1})]
)
def test_zero_one_column_is_never_reported_as_a_fraction(rule, expected_values):
    inputs = X.assign(smoker=(TABLE["smoker"] == "yes").astype(int))
    model = StrategicRegressor("vanilla", manipulation=rule and {"smoker": rule}).fit(inputs, Y)
    assert set(model.respond(inputs)["smoker"]) == expected_values


def test_uniform_weights_that_sum_to_one_equal_no_weights():
    model = StrategicRegressor(share=0.5)
    expected = model.fit(X, Y).predict(X)
    assert_allclose(model.fit(X, Y, np.full(len(Y), 1 / len(Y))).predict(X), expected)


def test_fit_leaves_blas_threads_unchanged():
    with threadpool_limits(2, "blas"):
        expected = threadpool_info()
        StrategicRegressor().fit(X, Y)
        assert threadpool_info()[: len(expected)] == expected
