"""LightGBM and XGBoost models score, and split into terms, as their own libraries do."""

import json
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fairlab
from fairlab import pipeline
from fairlab.core.errors import InputError
from fairlab.core.parallel import ExecutionContext
from fairlab.models.importers.boosters import is_tree_ensemble, wrap_tree_ensemble
from fairlab.spec.load import build_spec

lightgbm = pytest.importorskip("lightgbm")
xgboost = pytest.importorskip("xgboost")

INPUTS = ["driver age", "region", "zone", "garaged", "power"]
PROXY_OPTIONS = {"task": "proxy", "protected": "sex", "epsilon": 0.05}
LIGHTGBM_OPTIONS = {"n_estimators": 8, "num_leaves": 6, "verbose": -1, "n_jobs": 1}
XGBOOST_OPTIONS = {"n_estimators": 8, "max_depth": 3, "enable_categorical": True, "n_jobs": 1}


@pytest.fixture
def book():
    """The categories are not in sorted order, so that a code differs from its sort rank."""
    rng = np.random.default_rng(0)
    count = 600
    is_male = rng.random(count) < 0.5
    regions = ["west", "east", "north"]
    table = pd.DataFrame(
        {
            "driver age": rng.normal(45, 12, count).round(),
            "region": pd.Categorical(rng.choice(regions, count), regions),
            "zone": pd.Categorical(rng.choice([30, 10, 20], count), [30, 10, 20]),
            "garaged": rng.random(count) < 0.5,
            "power": rng.normal(is_male, 1.0),
            "sex": np.where(is_male, "M", "F"),
        }
    )
    score = 0.4 * table.power + (table.region == "west") - 0.6 * (table.zone == 10)
    table["claims"] = rng.poisson(np.exp(score + 0.5 * table.garaged - table["driver age"] / 60))
    table.loc[:39, "driver age"] = np.nan
    table.loc[30:59, "region"] = np.nan
    return table


def fit_model(book, library, objective, **options):
    is_binary = objective.startswith("binary")
    if library == "lightgbm":
        cls = lightgbm.LGBMClassifier if is_binary else lightgbm.LGBMRegressor
        model = cls(objective=objective, **LIGHTGBM_OPTIONS, **options)
    else:
        cls = xgboost.XGBClassifier if is_binary else xgboost.XGBRegressor
        model = cls(objective=objective, **XGBOOST_OPTIONS, **options)
    return model.fit(book[INPUTS], book.claims > 0 if is_binary else book.claims + 0.1)


def save_model(model, name):
    getattr(model, "booster_", model).save_model(name)
    return name


def compute_shap_values(model, inputs):
    if hasattr(model, "booster_"):
        return model.predict(inputs, pred_contrib=True)
    matrix = xgboost.DMatrix(inputs, enable_categorical=True)
    return model.get_booster().predict(matrix, pred_contribs=True)


@pytest.mark.parametrize(
    ("library", "objective", "name", "options"),
    [
        ("lightgbm", "regression", "model.txt", {}),
        ("lightgbm", "poisson", "model.txt", {}),
        ("lightgbm", "tweedie", "model.lgb", {"tweedie_variance_power": 1.3}),
        ("lightgbm", "binary", "model.txt", {"sigmoid": 0.7}),
        ("lightgbm", "gamma", "m", {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1}),
        ("xgboost", "reg:squarederror", "model.json", {}),
        ("xgboost", "count:poisson", "model.ubj", {}),
        ("xgboost", "reg:tweedie", "model.json", {"booster": "dart"}),
        ("xgboost", "binary:logistic", "model.json", {}),
    ],
)
def test_file_scores_csv_rows_as_library_does(here, book, library, objective, name, options):
    model = fit_model(book, library, objective, **options)
    book[book.columns[::-1]].to_csv("book.csv", index=False)
    is_binary = objective.startswith("binary")
    expected = model.predict_proba(book[INPUTS])[:, 1] if is_binary else model.predict(book[INPUTS])
    save_model(model, name)
    for reasons in (0, 1):  # with reasons, the score is the sum of the SHAP terms
        scored = fairlab.predict(name, "book.csv", reasons=reasons)
        assert_allclose(scored.prediction, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("library", "objective", "name"),
    [("lightgbm", "poisson", "model.txt"), ("xgboost", "count:poisson", "model.json")],
)
def test_file_object_and_contributions_give_one_influence(here, book, library, objective, name):
    model = fit_model(book, library, objective)
    shap_values = compute_shap_values(model, book[INPUTS]).astype(float)
    terms = pd.DataFrame(shap_values, columns=[*INPUTS, "base"])
    spec = build_spec(PROXY_OPTIONS, needs_file=False)
    results = [
        fairlab.run(PROXY_OPTIONS | {"contributions": list(terms)}, terms.assign(sex=book.sex)),
        fairlab.run(PROXY_OPTIONS | {"model": save_model(model, name)}, book[book.columns[::-1]]),
        pipeline.run(spec, ExecutionContext(), book, model=wrap_tree_ensemble(model, book)),
    ]
    tables = [result["proxies"] for result in results]
    association = np.corrcoef(shap_values.sum(axis=1), book.sex == "M")[0, 1] ** 2
    for table in tables:
        assert list(table.verdict) == list(tables[0].verdict)
        assert_allclose(table.influence, tables[0].influence, rtol=1e-3)
        assert_allclose(table.model_association, association, rtol=1e-6)
    assert "proxy" in set(tables[0].verdict)

    factors = fairlab.predict(name, book[:50], reasons=1).factor_1.fillna("")
    first_terms = terms[INPUTS][:50]
    assert list(factors) == list(first_terms.idxmax(axis=1).where(first_terms.max(axis=1) > 0, ""))


def test_early_stopping_is_applied(here, book):
    model = xgboost.XGBRegressor(**XGBOOST_OPTIONS, learning_rate=1, early_stopping_rounds=2)
    train, test = book[:300], book[300:]
    model.fit(train[INPUTS], train.claims, eval_set=[(test[INPUTS], test.claims)], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    scored = fairlab.predict(save_model(model, "model.json"), book, reasons=1)
    assert_allclose(scored.prediction, model.predict(book[INPUTS]), atol=1e-5)


def test_ordered_categorical_gets_its_own_labels(here, book):
    book["region"] = book.region.cat.as_ordered()
    model = fit_model(book, "lightgbm", "poisson")
    scored = fairlab.predict(save_model(model, "model.txt"), book)
    assert_allclose(scored.prediction, model.predict(book[INPUTS]))


def test_ambiguous_category_lists_are_refused_in_file_only(here, book):
    inputs = pd.DataFrame({"cars": book.zone.cat.codes, "region": book.region.cat.as_ordered()})
    model = lightgbm.LGBMRegressor(**LIGHTGBM_OPTIONS).fit(inputs, book.claims)
    with pytest.raises(InputError, match="ordered pandas categoricals"):
        fairlab.predict(save_model(model, "model.txt"), inputs)
    assert wrap_tree_ensemble(model, inputs).inputs == {"cars": False, "region": True}


def test_unseen_category_is_not_scored(here, book):
    name = save_model(fit_model(book, "lightgbm", "poisson"), "model.txt")
    rows = book[:2].assign(region=["West", "Atlantis"])
    assert list(fairlab.predict(name, rows).reason.fillna("")) == [
        "",
        "unseen level of region: 'Atlantis'",
    ]


def test_model_fitted_on_array_is_matched_by_position_in_memory_only(here, book):
    inputs = book[["power", "driver age"]]
    model = xgboost.XGBRegressor(**XGBOOST_OPTIONS).fit(inputs.to_numpy(), book.claims)
    assert is_tree_ensemble(model)
    assert not is_tree_ensemble(book)
    wrapped = wrap_tree_ensemble(model, inputs.assign(sex=book.sex), {"sex"})
    assert list(pickle.loads(pickle.dumps(wrapped)).inputs) == list(inputs)
    with pytest.raises(InputError, match="fitted on an array"):
        fairlab.predict(save_model(model, "model.json"), book)


def test_unusable_files_are_refused_by_cause(here, book, monkeypatch):
    model = fit_model(book, "lightgbm", "poisson")
    text = model.booster_.model_to_string()
    classes = book.claims.clip(upper=2)
    multiclass = lightgbm.LGBMClassifier(**LIGHTGBM_OPTIONS).fit(book[INPUTS], classes)
    squared = fit_model(book, "lightgbm", "regression", reg_sqrt=True)
    linear = fit_model(book, "lightgbm", "regression", linear_tree=True)
    save_model(fit_model(book, "xgboost", "count:poisson"), "xgboost.json")
    contents = [
        ("pickle", pickle.dumps(model)),
        ("incomplete", text[: len(text) // 3].encode()),
        ("dump_model", json.dumps(model.booster_.dump_model()).encode()),
        ("several outputs", multiclass.booster_.model_to_string().encode()),
        ("do not add up", squared.booster_.model_to_string().encode()),
        ("linear trees", linear.booster_.model_to_string().encode()),
        ("XGBoost .* cannot read", (here / "xgboost.json").read_bytes()[:900]),
    ]
    for message, content in contents:
        (here / "model.bin").write_bytes(content)
        with pytest.raises(InputError, match=message):
            fairlab.predict("model.bin", book)
    with pytest.raises(InputError, match="has the log link"):
        fairlab.predict("xgboost.json", book, family="binomial")
    monkeypatch.setitem(sys.modules, "xgboost", None)
    with pytest.raises(InputError, match=r"fairlab\[xgboost\]"):
        fairlab.predict("xgboost.json", book)
