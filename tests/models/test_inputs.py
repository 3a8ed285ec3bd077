"""`fairlab proxy --model` examines the score that the model really gives."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import fairlab
from fairlab.core.errors import InputError


def squared_correlation(score, loans):
    return np.corrcoef(score, loans.sex == "Male")[0, 1] ** 2


def search_model(model, table, **options):
    options = {"task": "proxy", "protected": "sex", "model": model, "epsilon": 0.001, **options}
    return fairlab.run(options, table)


def test_saved_classifier_is_searched_on_its_linear_score(cli, here, loans):
    loans.to_csv("loans.csv", index=False)
    cli("classify --data loans.csv --protected sex --bins age=30,60 --runs 1 --out saved")
    cli("proxy --data loans.csv --protected sex --model saved/model.json --out examined")
    score = logit(fairlab.predict("saved/model.json", loans).score)
    found = pd.read_csv("examined/proxies.csv").model_association[0]
    assert found == pytest.approx(squared_correlation(score, loans), rel=1e-9)
    with pytest.raises(InputError, match="prepares its input 'balance' itself"):
        search_model(
            here / "saved/model.json", loans, headers_operation=[{"header": "balance", "add": 1}]
        )


@pytest.mark.parametrize(
    "text",
    [
        "feature,coefficient\nintercept,5\nage,0.5\nregion=North,-3\n",
        "AGE;0,5\nregion_North;-3\n",
        ",0\nIntercept,5\nC(region)[T.North],-3\nC(region)[T.Zürich],0\nage,0.5\n",
    ],
)
def test_coefficient_table_formats(tmp_path, loans, text):
    (tmp_path / "model.csv").write_text(text, encoding="utf-8")
    score = 0.5 * loans.age - 3 * (loans.region == "North")
    found = search_model(tmp_path / "model.csv", loans)["proxies"].model_association[0]
    assert found == pytest.approx(squared_correlation(score, loans), rel=1e-9)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name,value\nage,1\nbalanse,2\n", "no column 'balanse'. Did you mean 'balance'"),
        ("name,value\nage,1\nage,2\n", "lists 'age' twice"),
        ("name,value\nage,1\nbalance,high\n", "coefficient of 'balance' is 'high'"),
        ("name,value\nregion,1\n", "the column holds labels"),
        ("name,value\nincome,1\n", "does not say how to score them"),
        ("name,value,error\nage,1,2\n", "has 3 columns"),
        ("age,1.5***\nbalance,1\n", "coefficient of 'age' is '1.5"),
        ("agee,1.5 (0.2)\nbalance,1\n", "coefficient of 'agee' is '1.5"),
        ("age,dropped\nbalance,1\n", "coefficient of 'age' is 'dropped'"),
        ("age,\nbalance,1\n", "coefficient of 'age' is ''"),
        ("age,5%\nbalance,1%\n", "the unit '%'"),
        ("age,1\nAGE,2\n", "'age' and 'AGE' name the same coefficient"),
        ("region=North,1\nregion_north,2\n", "name the same coefficient"),
        ("region=East coast,0\nregion=Zürich,1\nregion=Nroth,5\n", "no level 'Nroth'.*'North'"),
        ("name,coef\nregion[T.Nroth]:age,5\n", "no level 'Nroth'"),
        ("# claims,1\nage,2\nbalance,1\n", "no column '# claims'"),
        ("age,2\nbalance,1\n# claims,1\n", "no column '# claims'"),
        ("name,value\nage,2\nbalance,1\nTotal,3\n", "no column 'Total'"),
        ("name,value\nage,2\nbalance,1\nregion=North\n", "line 4"),
        ("region=North\nage,2\nbalance,1\n", "line 1"),
        ("name,Odds ratio\nage,1.1\nbalance,-1\n", "names multipliers.*'balance' has -1"),
    ],
)
def test_coefficients_that_do_not_fit_the_data_are_refused(tmp_path, loans, text, words):
    (tmp_path / "model.csv").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=words):
        search_model(tmp_path / "model.csv", loans)


@pytest.mark.parametrize("options", [{"protected": "sex"}, {"task": "strategic", "tag": "age"}])
def test_level_merged_into_most_frequent_level_gets_its_score(loans, options):
    loans["region"] = np.where(loans.index % 4, "North", "South")
    loans.loc[:1, "region"] = "Atlantis"
    model = fairlab.run(options, loans).model
    assert "Atlantis" not in str(model.to_json())
    rare, frequent = (fairlab.predict(model, loans.assign(region=r)) for r in ("Atlantis", "North"))
    assert rare.reason.isna().all()
    assert rare.equals(frequent)
    assert len(fairlab.find_proxies(loans, "sex", model)["proxies"]) == 2
