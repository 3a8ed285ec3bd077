import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from fairlab.classifier.counts import count_decisions
from fairlab.classifier.evaluation import SplitEvaluator
from fairlab.classifier.operating_point import CutoffType, OperatingPoint
from fairlab.classifier.plan import build_default_strengths
from fairlab.classifier.ranking import ModelRanking
from fairlab.classifier.reference import compute_reference_row
from fairlab.classifier.scores import RowScorer
from fairlab.classifier.search import LinearRule
from fairlab.classifier.selection import SelectionSettings, select_models
from fairlab.classifier.subsample import draw_subsample
from fairlab.glm.problem import PenaltyGrid
from fairlab.metrics.roc import estimate_auc_from_histogram


@pytest.fixture(params=["continuous", "tied", "outliers"])
def scored_rows(request, make_arrays, make_problem):
    x, y, group = make_arrays(0, 6000, 3, 3)
    rng = np.random.default_rng(0)
    if request.param == "tied":
        x[:, 0] = x[:, 0].round()
    if request.param == "outliers":
        x[::500, 0] *= 300
    data = make_problem(x, y, group, rng.exponential(size=len(y)), block_count=3).data
    return RowScorer.from_data(data), np.array([[1.0, 0.0, 0.0, 0.2]])


@pytest.mark.parametrize("rate", [0.001, 0.03, 0.3, 0.5, 0.97, 0.999])
def test_cutoff_selects_the_nearest_reachable_share(scored_rows, rate):
    scorer, model = scored_rows
    rule, _ = OperatingPoint(CutoffType.SELECTION_RATE, rate).apply_cutoff(scorer, model)
    scores = scorer.compute_scores(rule)[0].round(9)
    shares = scorer.weights / scorer.weights.sum()
    reachable = np.array([shares @ (scores >= score) for score in np.unique(scores)[1:]])
    assert shares @ (scores > 0) == pytest.approx(reachable[np.abs(reachable - rate).argmin()])
    expected_counts = count_decisions(scorer.data, rule)[0]
    np.testing.assert_allclose(scorer.count_decisions(scores > 0), expected_counts)


@pytest.mark.parametrize("max_batch_scores", [500, 1 << 21])
def test_cutoffs_of_many_models_equal_those_of_a_full_sort(
    scored_rows, max_batch_scores, monkeypatch
):
    scorer, model = scored_rows
    constant_model = [0.0, 0.0, 0.0, 1.0]
    models = np.vstack([np.random.default_rng(1).normal(size=(8, 4)), model, constant_model])
    operating_point = OperatingPoint(CutoffType.SELECTION_RATE, 0.3)
    monkeypatch.setattr("fairlab.classifier.cutoffs._MAX_BATCH_SCORES", max_batch_scores)
    rules, counts = operating_point.apply_cutoff(scorer, models)
    monkeypatch.setattr("fairlab.classifier.cutoffs._MIN_BRACKETED_ROWS", np.inf)
    np.testing.assert_allclose(rules, operating_point.apply_cutoff(scorer, models)[0], atol=1e-12)
    np.testing.assert_allclose(counts, count_decisions(scorer.data, rules), atol=1e-9)


@pytest.mark.parametrize("decimals", [0, 2, 9])
def test_auc_estimate_from_sorted_keys_equals_that_of_a_crosstab(
    make_arrays, make_problem, decimals
):
    scorer = RowScorer.from_data(make_problem(*make_arrays(0, 2000, 3)).data)
    scores = scorer.compute_scores(np.array([[1.0, 0.5, 0.0, 0.2]]))[0].round(decimals)
    scales = np.array([0.7, 0.9])
    totals = pd.crosstab(scores, scorer.labels).to_numpy() * scales
    expected = estimate_auc_from_histogram(totals, totals)
    assert astuple(scorer.labeled_rows.estimate_auc(scores, scales)) == pytest.approx(
        astuple(expected)
    )
    assert expected.value == pytest.approx(roc_auc_score(scorer.labels, scores))


@pytest.mark.parametrize("scale", [1.0, 1e12])
def test_weighted_auc_matches_scikit_learn(scored_rows, scale):
    scorer, _ = scored_rows
    model = np.array([[scale, 0.0, 0.0, 0.0]])
    (scores,) = scorer.iterate_rounded_scores(model)
    expected = roc_auc_score(scorer.labels, scores, sample_weight=scorer.weights)
    assert scorer.compute_aucs(model)[0] == pytest.approx(expected, abs=1e-12)
    assert scorer.labeled_rows.estimate_auc(scores, np.ones(2)).value == pytest.approx(
        expected, abs=1e-12
    )


def test_aucs_on_threads_submit_no_nested_task(make_arrays, make_problem):
    """A task that waits for its own pool deadlocks once every thread does so."""

    class CheckedPool(ThreadPoolExecutor):
        def submit(self, *arguments):
            assert threading.current_thread() is threading.main_thread()
            return super().submit(*arguments)

    data = make_problem(*make_arrays(0, 600, 3), block_count=2).data
    rules = [LinearRule(row, row) for row in np.eye(3, 4)]
    expected = RowScorer.from_data(data).compute_aucs(np.eye(3, 4))
    with CheckedPool(2) as pool:
        for has_intervals in (False, True):
            scorer = RowScorer.from_data(replace(data, blocks=replace(data.blocks, pool=pool)))
            metrics = SplitEvaluator(scorer, has_intervals=has_intervals).evaluate_rules(rules)
            assert [item.auc.value for item in metrics] == pytest.approx(expected)


@pytest.mark.parametrize(("slope", "expected_share"), [(1.0, 0.1), (0.0, 1.0)])
def test_reference_row_is_the_mean_of_the_nearest_selected_rows(
    make_arrays, make_problem, slope, expected_share
):
    x, y, group = make_arrays(0, 4000, 3)
    scorer = RowScorer.from_data(make_problem(x, y, group).data)
    coefficients = np.array([slope, 0.0, 0.0, 0.3])
    scores = slope * (x[:, 0] - x[:, 0].mean()) / x[:, 0].std() + 0.3
    selected = np.flatnonzero(scores > 0)
    nearest = selected[np.argsort(scores[selected])][: round(expected_share * len(selected))]
    actual = compute_reference_row(scorer, LinearRule(coefficients, coefficients), True)
    np.testing.assert_allclose(actual, x[nearest].mean(axis=0), atol=1e-12)


def test_approximate_auc_matches_scikit_learn(scored_rows):
    scorer, model = scored_rows
    scores = scorer.compute_scores(model)[0]
    expected = roc_auc_score(scorer.labels, scores.round(9), sample_weight=scorer.weights)
    assert scorer.labeled_rows.approximate_auc(scores) == pytest.approx(expected, abs=1e-4)


def test_subsample_keeps_stratum_weights_and_ignores_row_order(make_arrays, make_problem):
    x, y, group = make_arrays(0, 80_000, 3)
    order = np.random.default_rng(0).permutation(len(y))
    data = make_problem(x, y, group).data
    shuffled = make_problem(x[order], y[order], group[order], block_count=3).data
    first, second = (
        draw_subsample(RowScorer.from_data(each), np.arange(1.0, 5)).data
        for each in (data, shuffled)
    )
    assert first.stored_row_count == 30_000
    np.testing.assert_allclose(first.stratum_weights, data.stratum_weights)
    np.testing.assert_allclose(first.stratum_sums, second.stratum_sums, rtol=1e-3, atol=1)


def test_subsample_ignores_solver_error_in_the_baseline(make_arrays, make_problem):
    scorer = RowScorer.from_data(make_problem(*make_arrays(1, 70_000, 3)).data)
    baseline = np.array([0.7, -0.31, 0.52, 0.1])
    first, second = (
        draw_subsample(scorer, baseline + error).data
        for error in (0.0, np.array([1, -1, 2, 3]) * 1e-6)
    )
    assert first.stored_row_count < 35_000
    np.testing.assert_array_equal(first.stratum_sums, second.stratum_sums)


def test_subsampled_refinement_matches_that_on_all_rows(make_problem, monkeypatch):
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=70_000)
    x = rng.normal(size=(len(group), 3))
    x[:, 0] = np.where(group, np.exp(x[:, 0]), x[:, 0])
    y = (rng.logistic(size=len(group)) < x[:, 0] + 1.5 * x[:, 1]).astype(int)
    case = make_problem(np.c_[x, group], y, group)
    grid = PenaltyGrid.from_broadcast([[False], [True]], build_default_strengths(4) * len(y), 0.5)

    def compute_objectives():
        settings = SelectionSettings(ModelRanking(case.criterion))
        rules = select_models(case.data, settings, grid, np.ones(len(grid), bool)).rules
        coefficients = [rules[method].decision_coefficients for method in ("abs", "refined")]
        return case.criterion.evaluate_objective(count_decisions(case.data, np.array(coefficients)))

    penalized, subsampled = compute_objectives()
    monkeypatch.setattr("fairlab.classifier.subsample._MIN_ROWS", len(y))
    assert subsampled == pytest.approx(compute_objectives()[1], abs=0.003)
    assert subsampled < penalized - 0.01


@pytest.mark.parametrize("scale", [0.0, 1e-8, 3e-7, 1.0, 1e12])
def test_unweighted_auc_matches_scikit_learn_with_ties(make_arrays, make_problem, scale):
    scorer = RowScorer.from_data(make_problem(*make_arrays(0, 500), block_count=2).data)
    model = scale * np.array([[1.0, -1.0, 0.0, 0.5, 0.2]])
    expected = roc_auc_score(scorer.labels, scorer.compute_scores(model)[0].round(8))
    assert scorer.compute_aucs(model)[0] == pytest.approx(expected, abs=1e-12)
