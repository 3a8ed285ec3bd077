import json
import subprocess
import sys

import pandas as pd
import pytest

import fairlab
from fairlab.cli.main import cli as commands

JOBS = {
    "audit": "audit --protected sex region --prediction balance --threshold 0 --target approved",
    "classifier": "classify --protected sex --runs 2",
    "proxy": "proxy --protected sex region --epsilon 0.01 --epsilon 0.002",
    "strategic": "strategic --target balance --verified age --share 0.5 --protected sex",
}
TABLES = {
    "audit": {"groups.csv": "group n selection_rate impact_ratio fpr fnr"},
    "classifier": {
        "summary.csv": "method accuracy fpr_diff fnr_diff objective",
        **dict.fromkeys(["runs.csv", "coefficients.csv", "frontier.csv"], "method"),
        "sweep.csv": "run penalty weight gamma",
    },
    "proxy": {
        "proxies.csv": "protected group direction epsilon association influence upper_bound "
        "status verdict",
        "components.csv": "feature alpha",
        "features.csv": "feature association influence",
    },
    "strategic": {
        "summary.csv": "model split mse_truthful mse_strategic regret",
        "coefficients.csv": "model",
    },
}


@pytest.fixture(autouse=True)
def loans_file(loans, here):
    loans.to_csv(here / "loans.csv", index=False)


def read_tables(directory):
    return {path.name: path.read_bytes() for path in directory.glob("*.csv")}


@pytest.mark.parametrize("task", JOBS)
def test_saved_options_reproduce_results(cli, here, monkeypatch, task):
    done = cli(f"{JOBS[task]} --data loans.csv --jobs 1")
    (directory,) = (here / "results").iterdir()
    for name, columns in TABLES[task].items():
        assert set(columns.split()) <= set(pd.read_csv(directory / name))
    manifest = json.loads((directory / "manifest.json").read_text(encoding="utf-8"))
    assert {path.name for path in directory.iterdir()} == {*manifest["files"], "manifest.json"}
    assert (manifest["task"], manifest["rows_read"], manifest["rows_used"]) == (task, 400, 400)
    assert manifest["finding"][0] in done.stdout and "\x1b" not in done.output
    assert str(here) not in (directory / "report.html").read_text(encoding="utf-8")
    assert (directory / "model.json").exists() == (task != "audit")

    monkeypatch.chdir(directory)
    cli(["run", "options.json", "--jobs", 3, "--out", here / "again"])
    assert read_tables(here / "again") == read_tables(directory)
    from_python = fairlab.run(directory / "options.json")
    for name in TABLES[task]:
        stored = pd.read_csv(directory / name).dropna(axis=1, how="all").select_dtypes("number")
        own = from_python[name.removesuffix(".csv")][list(stored)].astype(float)
        pd.testing.assert_frame_equal(own.reset_index(drop=True), stored, check_dtype=False)


@pytest.mark.parametrize("task", JOBS)
def test_user_text_is_escaped_in_files_and_plots(cli, here, loans, task):
    odd = {"Female": "=1+1", "Male": "$a_$ 男性", "North": "<b>$\\frac$"}
    loans.replace(odd).rename(columns={"income": "@x$_{$"}).to_csv("odd.csv", index=False)
    cli(f"{JOBS[task]} --data odd.csv --out out", plots=True)
    assert list(here.glob("out/*.png"))
    assert "<b>" not in (here / "out/report.html").read_text(encoding="utf-8")
    for path in here.glob("out/*.csv"):
        cells = pd.read_csv(path, header=None, dtype=str).stack().dropna()
        assert not cells.str.match("[=@]").any()


@pytest.mark.parametrize("task", JOBS)
def test_init_writes_options_that_pass_the_check(cli, here, task):
    done = cli(f"init --data loans.csv --task {task} --out specs/first.json")
    assert "East coast, North, Zürich" in done.stdout and "18 to 79" in done.stdout
    assert "is valid" in cli("check specs/first.json").stdout
    assert "exists" in cli("init --data loans.csv --out specs/first.json", 2).stderr
    assert not (here / "results").exists()


def test_init_names_the_columns_that_it_leaves_out(cli, here):
    rows = "".join(f"{'FM'[n % 2]},{n * n},{n * 7 % 13 or 'ask'},{n % 3 % 2}\n" for n in range(40))
    (here / "dirty.csv").write_text("sex,debt,income,repaid\n" + rows)
    assert "in brackets: 'income'" in cli("init --data dirty.csv").stdout


def test_first_line_names_target(cli):
    done = cli("proxy --data loans.csv --protected sex --epsilon 0.1 --quiet")
    assert "'approved', the last column; 'yes' is positive" in done.stdout.splitlines()[0]
    assert done.stderr == ""


def test_stdin_and_directory_match_single_file(cli, here, loans):
    (here / "parts").mkdir()
    loans[:150].to_csv("parts/a.csv", index=False, sep=";")
    loans[150:].iloc[:, ::-1].to_parquet("parts/b.parquet")
    sources = {"file": "loans.csv", "piped": "-", "folder": "parts", "pattern": "'parts/*'"}
    for out, data in sources.items():
        cli(f"{JOBS['audit']} --data {data} --out {out}-out", stdin=loans.to_csv(index=False))
        expected, found = (pd.read_csv(f"{name}-out/groups.csv") for name in ("file", out))
        pd.testing.assert_frame_equal(found, expected, rtol=1e-10)


def test_each_option_file_gets_own_directory(cli, here):
    for name, description in (("a", "../../x"), ("b", "x")):
        options = {
            "task": "strategic",
            "file": "loans.csv",
            "tag": "age",
            "description": description,
        }
        (here / f"{name}.json").write_text(json.dumps(options))
    cli("run a.json b.json a.json")
    assert sorted(path.name for path in (here / "results").iterdir()) == ["x", "x-2"]


def test_original_project_option_file_runs(cli, here):
    options = {
        "description": "compas dataset with protected value race",
        "data_set": "compas-dataset",
        "file": "compas-scores-two-years.csv",
        "data_headers": "age,sex,race,priors_count,c_charge_degree",
        **{"protected": "race", "tag": "is_recid", "fp": True, "fn": False, "objective_weight": 1},
        **{"weight": {"gt": 0, "lt": 400}, "weight_res": 21},
        **{"gamma": {"gt": 0, "lt": 10}, "gamma_res": 11},
        **{"test_size": 0.3, "val_size": 0.5, "num_of_folds": 5, "num_of_runs": 5},
        "filters": [
            {"header": "c_charge_degree", "values": ["0"]},
            {
                "header": "days_b_screening_arrest",
                "values": [""],
                "range": {"type": "or", "gt": 30, "lt": -30},
            },
        ],
        "headers_integer_values": [
            {"header": "race", "Caucasian": 0, "African-American": 1},
            {"header": "c_charge_degree", "M": 0, "F": 1},
        ],
        "headers_operation": [],
    }
    (here / "original.json").write_text(json.dumps(options))
    done = cli("run original.json --out out")
    assert "5,278 used" in done.stdout and "No row matched filter 1" in done.stderr
    fpr = pd.read_csv("out/summary.csv").set_index("method").fpr_diff
    assert fpr["abs"] < fpr["baseline"] / 3


def test_fail_on_proxy_exits_with_3_only_if_one_is_found(cli):
    cli("synth --task proxy --fail-on-proxy", 3)
    cli("proxy --data loans.csv --protected sex --epsilon 0.9 --fail-on-proxy")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("synth --epsilon 0.6", "from 0 to 0.5"),
        ("synth --epsilon nan", "finite"),
        ("run nothing.json", "does not exist"),
        ("run options/compass.json", "Did you mean 'options/compas.json'"),
        ("proxy --data nothing.csv --protected sex", "nothing.csv does not exist"),
        ("proxy --data loans.csv --protected sexx", "Did you mean 'sex'"),
        ("proxy --data loans.csv --protected sex --model nothing.json", "Cannot read"),
        ("proxy --data loans.csv --protected sex --encoding klingon", "klingon"),
        ("proxy --data loans.csv --protected sex --out loans.csv/out", "Cannot write"),
        ("classify --data loans.csv --protected age --bins age", "as in age=25,60"),
        ("strategic --data loans.csv", "name a numeric target"),
        ("strategic --data loans.csv --target age --share 2", "share is 2"),
        ("predict loans.csv --data loans.csv", "Use the header name,coefficient"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(cli, here, line, words):
    assert words in cli(line, 2).stderr
    assert [path.name for path in here.iterdir()] == ["loans.csv"]


@pytest.mark.parametrize("name", commands.commands)
def test_help_has_example(cli, name):
    assert f"fairlab {name} " in cli(f"{name} --help").stdout.partition("Example")[2]


def test_help_and_version_load_no_numerical_library():
    for words in (["--version"], ["proxy", "--help"]):
        line = [sys.executable, "-X", "importtime", "-m", "fairlab", *words]
        done = subprocess.run(line, capture_output=True, text=True, check=True)
        loaded = {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}
        assert "click" in loaded
        assert not loaded & {"numpy", "pandas", "pyarrow", "scipy", "matplotlib"}


def test_results_never_replace_the_model_that_the_run_reads(cli, here):
    cli("strategic --data loans.csv --target balance --out saved")
    done = cli("proxy --data loans.csv --protected sex --model saved/model.json --out saved", 2)
    assert "would replace that file" in done.stderr and (here / "saved/model.json").exists()


def test_check_names_each_invalid_option_file(cli, here, loans):
    loans.to_csv("loans.csv", index=False)
    for name, protected in (("valid", "sex"), ("misspelled", "sexx"), ("quantity", "balance")):
        options = {"file": "loans.csv", "protected": protected}
        (here / f"{name}.json").write_text(json.dumps(options))
    result = cli(["check", "*.json"], 2)
    assert "valid.json is valid." in result.stdout
    assert "misspelled.json: protected: loans.csv has no column 'sexx'" in result.stderr
    assert "quantity.json: The protected column 'balance' holds quantities" in result.stderr
    assert not (here / "results").exists()
