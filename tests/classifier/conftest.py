from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import fairlab
from fairlab.classifier.criterion import FairnessCriterion
from fairlab.core.parallel import Partitions
from fairlab.glm.block import RowBlock
from fairlab.glm.data import ModelData
from fairlab.glm.problem import PenalizedProblem
from fairlab.glm.scaling import ColumnScaler


@pytest.fixture(scope="session")
def make_arrays():
    """Arrays whose inputs and classes both depend on the group."""

    def build_fixture(seed, rows=300, columns=4, groups=2):
        rng = np.random.default_rng(seed)
        group = np.arange(rows) % groups
        x = rng.normal(size=(rows, columns)) + rng.normal(size=(groups, columns))[group] / 2
        score = x @ rng.normal(size=columns) / np.sqrt(columns) * 1.5
        y = (rng.random(rows) < 1 / (1 + np.exp(-score))).astype(int)
        y[: 2 * groups] = np.repeat([0, 1], groups)
        return x, y, group

    return build_fixture


@pytest.fixture(scope="session")
def make_problem():
    """The problem of the paper on arrays, with the ridge on the columns as given."""

    def build_fixture(
        x, y, group, weight=None, is_enabled=(True, True, False), block_count=1, exact_basis=True
    ):
        groups = group.max() + 1
        scaler = ColumnScaler.from_moments(x.mean(axis=0), x.std(axis=0), np.ones(x.shape[1] + 1))
        weight = np.ones(len(y)) if weight is None else weight
        blocks = [
            RowBlock.from_rows(
                partial(scaler.build_design, x[i].__getitem__), y[i], group[i], groups, weight[i]
            ).merge_duplicates()
            for i in np.array_split(np.arange(len(y)), block_count)
        ]
        data = ModelData(Partitions(blocks), scaler)
        criterion = FairnessCriterion(np.array(is_enabled), np.ones((3, groups), bool))
        return SimpleNamespace(
            data=data,
            criterion=criterion,
            problem=PenalizedProblem.from_data(
                data, criterion.build_penalty_matrix(data.stratum_sums), exact_basis
            ),
            unscale=scaler.unscale_coefficients,
        )

    return build_fixture


@pytest.fixture(scope="session")
def make_loans():
    """A table with text, missing values, and a target whose rate differs by group."""

    def build_fixture(rows=1500, seed=0):
        rng = np.random.default_rng(seed)
        sex = rng.choice(["female", "male"], rows)
        region = rng.choice(["north", "south", "west"], rows)
        job = rng.choice(["clerk", "farmer", "nurse", "pilot"], rows)
        income = rng.normal(50, 10, rows) + 8 * (sex == "male")
        debt, age = rng.normal(20, 5, rows), rng.integers(18, 70, rows)
        score = (income - 54) / 8 - (debt - 20) / 3 + (job == "pilot")
        repaid = np.where(rng.random(rows) < 1 / (1 + np.exp(-score)), "yes", "no")
        debt[rng.random(rows) < 0.05] = np.nan
        columns = {"income": income.round(2), "debt": debt.round(2), "age": age, "job": job}
        return pd.DataFrame(columns | {"sex": sex, "region": region, "repaid": repaid})

    return build_fixture


@pytest.fixture(scope="session")
def run_classifier():
    """Run the job on a table of `make_loans`, with quick defaults."""

    def run(table, jobs=1, **options):
        options = {"protected": "sex", "tag": "repaid", "num_of_runs": 2} | options
        return fairlab.run(options, table, jobs=jobs)

    return run


@pytest.fixture(scope="session")
def assert_tables_equal():
    """Two results have the same tables, but for the solver's residuals."""

    def compare_tables(actual, expected, atol=1e-8, names=None):
        for name in names or actual.tables:
            left, right = (
                r[name].drop(columns="residual", errors="ignore") for r in (actual, expected)
            )
            pd.testing.assert_frame_equal(left, right, rtol=0, atol=atol, obj=name)

    return compare_tables
