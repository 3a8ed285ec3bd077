import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import fairlab
from fairlab import InputError, find_proxies
from tests.proxy.test_runner import FIGURES, assert_same, make_people, run_proxy

FRAME = make_people().set_axis(range(900, 500, -1))
X, SEX, PAY = FRAME[["hours", "height", "leave", "noise"]], FRAME.sex, FRAME.pay
MODEL = LinearRegression().fit(X, PAY)
EPSILON = [0.1, 0.55]


def compute_figures(*arguments, **keys):
    return find_proxies(*arguments, epsilon=EPSILON, **keys)["proxies"][FIGURES].to_numpy()


@pytest.mark.parametrize(
    "arguments",
    [
        (X, SEX, MODEL),
        (X, SEX, MODEL.coef_),
        (X, list(SEX), list(MODEL.coef_)),
        (X, SEX, pd.Series(MODEL.coef_)),
        (X.to_numpy(), (SEX == "Male").to_numpy(), MODEL),
        (X.to_numpy(), (SEX == "Male").to_numpy(int)[:, None], MODEL.coef_),
        (X.assign(sex=SEX), "sex", MODEL.coef_),
        (FRAME.iloc[:, ::-1], "sex", MODEL),
        (FRAME, ["sex"], pd.Series(MODEL.coef_, X.columns)[::-1]),
        (FRAME, SEX, {"const": 4, **dict(zip(X, MODEL.coef_, strict=True))}),
        (X, SEX, make_pipeline(StandardScaler(), LinearRegression()).fit(X.to_numpy(), PAY)),
    ],
)
def test_all_model_formats_match_runner(arguments):
    expected = run_proxy(FRAME, drop=["job"], epsilon=EPSILON)["proxies"][FIGURES].to_numpy()
    assert compute_figures(*arguments) == pytest.approx(expected, rel=1e-8)


def test_a_target_is_fitted_with_weights():
    weight = np.linspace(0.5, 2, len(FRAME))
    expected = run_proxy(FRAME.assign(w=weight), sample_weight="w")
    assert_same(find_proxies(FRAME, "sex", y="pay", sample_weight=weight), expected)


def test_a_pipeline_keeps_a_categorical_input_as_one_term():
    inputs = FRAME.drop(columns=["sex", "pay"])
    encode = make_column_transformer(
        (OneHotEncoder(drop="first"), ["job"]), remainder=StandardScaler()
    )
    model = make_pipeline(encode, LinearRegression()).fit(inputs, PAY)
    assert_same(find_proxies(FRAME, "sex", model), run_proxy(FRAME))


def test_a_classifier_and_a_saved_model_are_examined_by_their_linear_score():
    model = LogisticRegression().fit(X, PAY.median() < PAY)
    assert compute_figures(X, SEX, model) == pytest.approx(
        compute_figures(X, SEX, 7 * model.coef_[0])
    )
    options = {"task": "strategic", "tag": "pay", "test_size": 0}
    saved = fairlab.run(options, X.assign(pay=PAY)).model
    assert compute_figures(X, SEX, saved) == pytest.approx(compute_figures(X, SEX, MODEL))


def test_boolean_columns_are_numeric():
    inputs = X.assign(tall=X.height > 1)
    model = LinearRegression().fit(inputs, PAY)
    assert compute_figures(inputs, SEX, model) == pytest.approx(
        compute_figures(inputs.astype(float), SEX, model)
    )


@pytest.mark.parametrize(
    ("arguments", "keys", "message"),
    [
        ((X, SEX), {}, "either a model"),
        ((X, SEX[1:], MODEL), {}, "a value for each row"),
        ((FRAME, "sexx", MODEL), {}, "Did you mean 'sex'"),
        ((X.hours, SEX, [1]), {}, "rows and columns"),
        ((X, SEX, [1, 2]), {}, "2 coefficients"),
        ((X, SEX, [1, 2, 3, np.nan]), {}, "missing or infinite"),
        ((X, SEX, [0, 0, 0, 0]), {}, "same score"),
        ((X, SEX, "model.csv"), {}, "Cannot read model.csv"),
        ((X.iloc[:, 1:], SEX, MODEL), {}, "lacks the model's inputs 'hours'"),
        ((X, SEX, LinearRegression()), {}, "fitted"),
        ((X, SEX, DecisionTreeRegressor().fit(X, PAY)), {}, "linear model"),
        ((X, SEX, LogisticRegression().fit(X, FRAME.job)), {}, "4 scores"),
        ((X, SEX, make_pipeline(PolynomialFeatures(), LinearRegression()).fit(X, PAY)), {}, "sum"),
        ((X, SEX, MODEL), {"epsilon": 2}, "epsilon"),
        ((X, SEX, MODEL), {"direction": "up"}, "direction"),
    ],
)
def test_invalid_arguments_raise_input_error(arguments, keys, message):
    with pytest.raises(InputError, match=message):
        find_proxies(*arguments, **keys)


@pytest.mark.parametrize(
    ("formula", "columns"),
    [("noise + hours", ["hours", "noise"]), ("C(job) + noise + hours", ["job", "hours", "noise"])],
)
def test_glum_coefficients_are_matched_by_name(formula, columns):
    glum = pytest.importorskip("glum")
    frame = FRAME.assign(pay=FRAME.pay + 3 * FRAME.hours)
    model = glum.GeneralizedLinearRegressor(alpha=0, formula=formula, drop_first=True)
    model.fit(frame[columns], frame.pay)
    expected = np.corrcoef(model.predict(frame[columns]), SEX == "Male")[0, 1] ** 2
    result = find_proxies(frame[columns], SEX, model)
    assert result["proxies"].model_association[0] == pytest.approx(expected)
    fitted = run_proxy(frame, data_headers=columns)
    pd.testing.assert_frame_equal(result["proxies"], fitted["proxies"], rtol=1e-5)


def test_glum_interaction_is_a_separate_term():
    glum = pytest.importorskip("glum")
    model = glum.GeneralizedLinearRegressor(alpha=0, formula="hours * noise").fit(X, PAY)
    result = find_proxies(X, SEX, model)
    assert set(result["features"].feature) == {"hours", "noise", "hours:noise"}
    expected = np.corrcoef(model.predict(X), SEX == "Male")[0, 1] ** 2
    assert result["proxies"].model_association[0] == pytest.approx(expected)


class ReversedRegression(LinearRegression):
    def predict(self, X):
        return np.asarray(X) @ self.coef_[::-1]


@pytest.mark.parametrize("steps", [[], [StandardScaler()]])
def test_model_is_refused_if_coefficients_do_not_reproduce_predictions(steps):
    model = make_pipeline(*steps, ReversedRegression()) if steps else ReversedRegression()
    with pytest.raises(InputError, match="does not reproduce"):
        find_proxies(X, SEX, model.fit(X, PAY))


def test_log_link_model_passes_verification():
    model = PoissonRegressor().fit(X, np.exp(PAY / 5))
    assert compute_figures(X, SEX, model) == pytest.approx(compute_figures(X, SEX, model.coef_))


def test_weight_type_sets_effective_rows():
    weight = np.full(len(X), 3)
    sampling = find_proxies(X, SEX, MODEL, sample_weight=weight)
    frequency = find_proxies(X, SEX, MODEL, sample_weight=weight, weight_type="frequency")
    effective_rows = (sampling.details["effective_rows"], frequency.details["effective_rows"])
    assert effective_rows == pytest.approx((400, 1200), rel=1e-12)


def test_wide_input_emits_no_pandas_warning():
    inputs = np.random.default_rng(0).normal(size=(len(X), 120))
    result = find_proxies(inputs, SEX, np.ones(120), epsilon=0.9)
    assert len(result["features"]) == 120
