"""One model gives the same result by every route that can express it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from fairlab import InputError, find_proxies
from tests.importers.book import BOOK, write_table

sm = pytest.importorskip("statsmodels.api")
smf = pytest.importorskip("statsmodels.formula.api")

INPUTS = ["age", "power", "region", "job"]
RATES = BOOK.claims / BOOK.exposure


def fit_poisson(formula):
    return smf.glm(formula, BOOK, family=sm.families.Poisson(), exposure=BOOK.exposure).fit()


RESULT = fit_poisson("claims ~ age + power + C(region) + job")
INTERCEPT, REGION_B, REGION_C, TRADE, AGE, POWER = RESULT.params
TERMS = pd.DataFrame(
    {
        "age": AGE * BOOK.age,
        "power": POWER * BOOK.power,
        "region": BOOK.region.map({"A": 0, "B": REGION_B, "C c": REGION_C}),
        "job": TRADE * (BOOK.job == "trade"),
        "base": INTERCEPT,
    }
)


def search_model(model=None, book=BOOK, **options):
    options = {"exposure": "exposure", "family": "poisson", "epsilon": [0.2, 0.6], **options}
    return find_proxies(book, "sex", model, **options)


def assert_same_result(actual, expected, tolerance=1e-6):
    assert list(actual["proxies"].verdict) == list(expected["proxies"].verdict)
    for column in ("influence", "association", "model_association"):
        np.testing.assert_allclose(
            actual["proxies"][column], expected["proxies"][column], rtol=tolerance, atol=1e-9
        )
    np.testing.assert_allclose(
        actual["groups"].mean_prediction, expected["groups"].mean_prediction, rtol=tolerance
    )


@pytest.fixture(scope="module")
def reference():
    return search_model(contributions=TERMS)


def test_reference_matches_direct_computation(reference):
    assert set(reference["proxies"].verdict) == {"proxy", "none"}
    covariance = np.cov(TERMS.sum(axis=1), BOOK.sex == "M", aweights=BOOK.exposure)
    expected = covariance[0, 1] ** 2 / covariance[0, 0] / covariance[1, 1]
    assert reference["proxies"].model_association[0] == pytest.approx(expected)
    is_male = BOOK.sex == "M"
    mean_rate = np.average(RESULT.predict(BOOK)[is_male], weights=BOOK.exposure[is_male])
    assert reference["groups"].set_index("group").mean_prediction["M"] == pytest.approx(mean_rate)


R_NAMES = ["(Intercept)", "factor(region)B", "factor(region)C c", "jobtrade", "age", "power"]
BROOM = pd.DataFrame(
    {
        "term": R_NAMES,
        "estimate": RESULT.params.to_numpy(),
        "std.error": RESULT.bse.to_numpy(),
        "statistic": RESULT.tvalues.to_numpy(),
    }
)
TABLES = {
    "params": RESULT.params.to_csv(),
    "summary2": RESULT.summary2().tables[1].to_csv(),
    "relativities": np.exp(RESULT.params).rename("relativity").to_csv(),
    "r_summary": BROOM.set_axis(["", "Estimate", "Std. Error", "z value"], axis=1).to_csv(
        index=False
    ),
    "broom": BROOM.set_axis(range(1, 7)).to_csv(),
    "broom_exponentiated": BROOM.assign(estimate=np.exp(BROOM.estimate)).to_csv(index=False),
    "genmod": (
        f"Parameter,Level1,DF,Estimate,StdErr\nIntercept,,1,{INTERCEPT + REGION_C + TRADE},1\n"
        f"age,,1,{AGE},1\nregion,A,1,{-REGION_C},1\nregion,B,1,{REGION_B - REGION_C},1\n"
        f"region,C c,0,0,0\njob,office,1,{-TRADE},1\njob,trade,0,0,0\npower,,1,{POWER},1\n"
        "Scale,,0,1,0\n"
    ),
    "rating_table": (
        f"Factor,Level,Relativity\nBase,,{np.exp(INTERCEPT)}\nage,,{np.exp(AGE)}\n"
        f"power,,{np.exp(POWER)}\nregion,A,1\n,B,{np.exp(REGION_B)}\n,C c,{np.exp(REGION_C)}\n"
        f"job,office,1\n,trade,{np.exp(TRADE)}\n"
    ),
}


@pytest.mark.parametrize("name", TABLES)
def test_table_matches_reference_in_any_column_order(tmp_path, reference, name):
    path = write_table(tmp_path, TABLES[name])
    assert_same_result(search_model(path), reference)
    assert_same_result(search_model(str(path), BOOK.iloc[:, ::-1]), reference)


def fit_pipeline():
    encoder = make_column_transformer(
        (OneHotEncoder(drop="first"), ["region", "job"]), remainder=StandardScaler()
    )
    regressor = PoissonRegressor(solver="newton-cholesky", tol=1e-12)
    search = GridSearchCV(regressor, {"alpha": [0.0]}, cv=2)
    steps = [("encode", make_pipeline(encoder)), ("skip", "passthrough"), ("fit", search)]
    return Pipeline(steps).fit(BOOK[INPUTS], RATES, fit__sample_weight=BOOK.exposure)


def fit_glum(**options):
    glum = pytest.importorskip("glum")
    model = glum.GeneralizedLinearRegressor(
        family="poisson", alpha=0, drop_first=True, gradient_tol=1e-10, **options
    )
    return model.fit(CATEGORIES[INPUTS], RATES, sample_weight=BOOK.exposure)


CATEGORIES = BOOK.astype({"region": "category", "job": "category"})
OBJECTS = {
    "statsmodels": lambda: RESULT,
    "other_reference_level": lambda: fit_poisson(
        "claims ~ 0 + job + power + C(region, Sum) + center(age)"
    ),
    "series": lambda: RESULT.params,
    "series_of_relativities": lambda: np.exp(RESULT.params).rename("relativity"),
    "data_frame": lambda: RESULT.summary2().tables[1],
    "pipeline": fit_pipeline,
    "glum_categories": fit_glum,
    "glum_formula": lambda: fit_glum(formula="job + power + C(region) + age"),
}


@pytest.mark.parametrize("name", OBJECTS)
def test_object_matches_reference_in_any_column_order(reference, name):
    model = OBJECTS[name]()
    assert_same_result(search_model(model, CATEGORIES), reference)
    assert_same_result(search_model(model, CATEGORIES.iloc[:, ::-1]), reference)


def test_fitted_family_matches_reference(reference):
    assert_same_result(search_model(y="claims", features=INPUTS), reference)


@pytest.mark.parametrize("model", [lambda: RESULT, fit_pipeline, fit_glum])
def test_fitted_model_states_its_link(reference, model):
    assert_same_result(search_model(model(), CATEGORIES, family=None), reference)
    with pytest.raises(InputError, match="has the log link"):
        search_model(model(), CATEGORIES, family="gaussian")


def test_interactions_and_functions_match_across_routes(tmp_path):
    terms = "np.log(age) + I(age ** 2) + power * C(region) + job:age"
    result = fit_poisson(f"claims ~ {terms}")
    expected = search_model(result)
    assert set(expected["features"].feature) == {
        "age",
        "power",
        "region",
        "power:region",
        "job:age",
    }
    assert_same_result(search_model(write_table(tmp_path, result.params.to_csv())), expected)


def test_spline_is_one_term_of_its_column():
    result = fit_poisson("claims ~ bs(age, df=4) + power")
    found = find_proxies(BOOK, "sex", result)
    assert list(found["features"].feature) == ["age", "power"]
    expected = np.corrcoef(np.log(result.predict(BOOK)), BOOK.sex == "M")[0, 1] ** 2
    assert found["proxies"].model_association[0] == pytest.approx(expected)


@pytest.mark.parametrize("method", ["as_csv", "as_text"])
def test_summary_gives_printed_coefficients_and_link(tmp_path, method):
    result = fit_poisson("claims ~ age + power + C(region, Treatment('B'))")
    path = write_table(tmp_path, getattr(result.summary(), method)())
    assert_same_result(search_model(path, family=None), search_model(result.params.round(4)))


@pytest.mark.parametrize("as_array", [False, True])
def test_array_results_match_scikit_learn(as_array):
    inputs = BOOK[["age", "power"]]
    has_claim = (BOOK.claims > 0).astype(int)
    exog = sm.add_constant(inputs.to_numpy() if as_array else inputs)
    pairs = [
        (sm.OLS(RATES, exog).fit(), LinearRegression().fit(inputs, RATES)),
        (
            sm.Logit(has_claim, exog).fit(disp=0),
            LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-12).fit(inputs, has_claim),
        ),
        (
            sm.Poisson(BOOK.claims, exog).fit(disp=0),
            PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12).fit(inputs, BOOK.claims),
        ),
    ]
    for result, estimator in pairs:
        expected = find_proxies(inputs, BOOK.sex, estimator, epsilon=0.1)
        for X in (inputs, exog):
            assert_same_result(find_proxies(X, BOOK.sex, result, epsilon=0.1), expected)


def test_array_result_refuses_permuted_columns():
    result = sm.OLS(RATES, sm.add_constant(BOOK[["age", "power"]].to_numpy())).fit()
    with pytest.raises(InputError, match="another order"):
        find_proxies(BOOK[["power", "age"]], BOOK.sex, result)


def test_search_around_transformed_target_has_log_link():
    inputs = BOOK[["age", "power"]]
    regressor = TransformedTargetRegressor(LinearRegression(), func=np.log, inverse_func=np.exp)
    search = GridSearchCV(make_pipeline(StandardScaler(), regressor), {}, cv=2)
    search.fit(inputs, RATES + 1)
    groups = find_proxies(BOOK, "sex", search)["groups"].set_index("group")
    expected = search.predict(inputs)[BOOK.sex == "M"].mean()
    assert groups.mean_prediction["M"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("book", "message"),
    [
        (BOOK.drop(columns="power"), "cannot score X"),
        (BOOK.replace({"region": {"A": "Z"}}), "cannot score X"),
        (BOOK.assign(age=BOOK.age.where(BOOK.index > 0)), "'age' has missing values"),
    ],
)
def test_result_refuses_rows_that_it_cannot_score(book, message):
    with pytest.raises(InputError, match=message):
        search_model(RESULT, book)


def test_result_is_refused_if_terms_do_not_reproduce_predictions(monkeypatch):
    result = fit_poisson("claims ~ age + power")
    monkeypatch.setattr(result, "predict", lambda frame: frame.age.to_numpy(float), raising=False)
    with pytest.raises(InputError, match="do not reproduce"):
        search_model(result)


def test_scorecard_matches_its_points_and_its_formula(tmp_path):
    result = smf.ols("claims ~ pd.cut(power, [0, 80, 100, 300]) + job", BOOK).fit()
    base, middle, high, trade = result.params
    scorecard = pd.DataFrame(
        [
            ("Base points", "", base),
            ("power", "<=80", 0),
            ("power", "(80, 100]", middle),
            ("power", "over 100", high),
            ("job", "office", 0),
            ("job", "trade", trade),
        ],
        columns=["Variable", "Bin", "Points"],
    )
    expected = search_model(result, family=None, exposure=None)
    for model in (scorecard, result.params, write_table(tmp_path, scorecard.to_csv())):
        assert_same_result(search_model(model, family=None, exposure=None), expected)


def test_certain_group_probabilities_match_protected_column():
    probabilities = pd.get_dummies(BOOK.sex, dtype=float).add_prefix("p_")
    found = find_proxies(BOOK, model=RESULT, group_probabilities=probabilities, epsilon=0.2)
    expected = find_proxies(BOOK, "sex", RESULT, epsilon=0.2)
    assert found["proxies"].influence.max() == pytest.approx(expected["proxies"].influence.max())


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_tree_ensemble_matches_its_file_and_its_contributions(tmp_path, library):
    module = pytest.importorskip(library)
    inputs = CATEGORIES[INPUTS]
    options = {"n_estimators": 10, "max_depth": 3, "n_jobs": 1}
    if library == "lightgbm":
        model = module.LGBMRegressor(objective="poisson", verbose=-1, **options).fit(inputs, RATES)
        booster = model.booster_
        terms = model.predict(inputs, pred_contrib=True)
        path = tmp_path / "model.txt"
    else:
        model = module.XGBRegressor(objective="count:poisson", enable_categorical=True, **options)
        booster = model.fit(inputs, RATES).get_booster()
        matrix = module.DMatrix(inputs, enable_categorical=True)
        terms = booster.predict(matrix, pred_contribs=True)
        path = tmp_path / "model.json"
    booster.save_model(path)
    expected = search_model(contributions=pd.DataFrame(terms, columns=[*INPUTS, "base"]))
    search = GridSearchCV(make_pipeline(model), {}, cv=2).fit(inputs, RATES)
    for route in (model, booster, path, search):
        assert_same_result(search_model(route, CATEGORIES.iloc[:, ::-1]), expected, 1e-5)


def test_formulaic_engine_matches_reference(monkeypatch, reference):
    pytest.importorskip("formulaic")
    statsmodels = pytest.importorskip("statsmodels", minversion="0.15")
    monkeypatch.setattr(statsmodels.formula.options, "formula_engine", "formulaic")
    assert_same_result(search_model(fit_poisson("claims ~ age + power + region + job")), reference)


def test_glum_interaction_matches_statsmodels():
    formula = "age + power * C(region) + job"
    expected = search_model(fit_poisson(f"claims ~ {formula}"))
    assert_same_result(search_model(fit_glum(formula=formula), CATEGORIES), expected, 1e-5)
