from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize

from fairlab.repair.solver import (
    QuadraticLoss,
    check_certificate,
    compute_r2_ceiling,
    compute_repair_path,
    find_best_subset,
    repair_model,
    verify_no_proxy,
)
from fairlab.repair.solver.ellipsoid import maximize_covariance
from tests.repair.solver_oracle import (
    Sample,
    compute_best_subset_r2,
    compute_proxy_influence,
    draw_sample,
    run_differential_evolution,
)


def repair_sample(sample, **options):
    return repair_model(sample.build_problem(**options), sample.build_loss(), random_start_count=8)


def compute_ceiling(sample, **options):
    target_covariances = sample.target @ sample.design / len(sample.target)
    return compute_r2_ceiling(sample.build_problem(**options), target_covariances, 1.0)


def assert_no_proxy(problem, result):
    coefficients = result.coefficients[: problem.column_count]
    assert compute_proxy_influence(problem, coefficients)[0] < problem.delta
    assert check_certificate(problem, result.coefficients, result.certificate)
    assert verify_no_proxy(problem, result.coefficients)


@pytest.mark.parametrize("seed", range(16))
def test_repair_has_no_proxy_and_lies_between_best_subset_and_ceiling(seed):
    sample = draw_sample(seed)
    result = repair_sample(sample)
    assert_no_proxy(sample.build_problem(), result)
    r2 = sample.compute_r2(result.coefficients)
    subset_r2 = compute_best_subset_r2(sample)
    assert result.loss == pytest.approx(1 - r2)
    assert subset_r2 - 1e-9 <= r2 <= compute_ceiling(sample) + 1e-9
    if not result.is_unchanged:
        assert result.best_subset.is_exhaustive
        assert 1 - result.best_subset.loss == pytest.approx(subset_r2, abs=1e-9)


@pytest.mark.parametrize("seed", [48, 37, 14, 23])
def test_differential_evolution_is_at_most_one_percent_better(seed):
    sample = draw_sample(seed)
    result = repair_model(sample.build_problem(), sample.build_loss())
    assert not result.is_unchanged
    assert 0 < run_differential_evolution(sample, 60) <= 1.01 * (1 - result.loss)


def test_model_without_proxy_is_unchanged():
    sample = replace(draw_sample(0), epsilon=0.9)
    result = repair_sample(sample)
    assert result.is_unchanged
    np.testing.assert_array_equal(result.coefficients, sample.fit_coefficients())
    assert_no_proxy(sample.build_problem(), result)


def test_repair_is_constant_if_every_model_is_a_proxy():
    sample = draw_sample(0)
    design = np.column_stack([sample.attributes, -2 * sample.attributes])
    result = repair_sample(replace(sample, design=design, widths=[1, 1]))
    assert not result.coefficients.any()
    assert result.loss == pytest.approx(1.0)


def test_repair_is_deterministic():
    first, second = (repair_sample(draw_sample(5)).coefficients for _ in range(2))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("seed", [5, 6, 7, 13])
def test_predictions_are_invariant_to_units_and_column_order(seed):
    sample = draw_sample(seed)
    width = sample.design.shape[1]
    scales = np.geomspace(1e-6, 1e6, width) * (-1) ** np.arange(width)
    transformed = replace(
        sample, design=sample.design[:, ::-1] * scales, widths=sample.widths[::-1]
    )
    np.testing.assert_allclose(
        compute_centered_predictions(transformed), compute_centered_predictions(sample), atol=1e-6
    )


def test_predictions_are_invariant_to_dropped_level_and_constant_column():
    sample = draw_sample(5)
    design = np.column_stack([sample.design[:, 1:], np.zeros(len(sample.target))])
    transformed = replace(sample, design=design, widths=[2, *sample.widths[1:], 1])
    np.testing.assert_allclose(
        compute_centered_predictions(transformed), compute_centered_predictions(sample), atol=1e-6
    )


def compute_centered_predictions(sample):
    predictions = sample.design @ repair_sample(sample).coefficients
    return predictions - predictions.mean()


@pytest.mark.parametrize("seed", [0, 8, 12, 16, 20])
def test_sign_constraints_hold(seed):
    sample = draw_sample(seed)
    signs = np.sign(sample.fit_coefficients())
    signs[0] *= -1
    result = repair_sample(sample, signs=signs)
    assert (signs * result.coefficients >= 0).all()
    assert (signs * result.best_subset.coefficients >= 0).all()
    assert result.loss <= result.best_subset.loss
    assert_no_proxy(sample.build_problem(), result)


@pytest.mark.parametrize("seed", range(4, 12))
def test_repair_with_exempt_term_passes_both_searches(seed):
    sample = draw_sample(seed)
    options = {"exempt_terms": (0,), "exempt_tolerance": 0.02}
    problem = sample.build_problem(**options)
    result = repair_sample(sample, **options)
    width = sample.widths[0]
    term = sample.design[:, :width] @ result.coefficients[:width]
    associations = np.zeros(len(problem.epsilons))
    if term.any():
        associations = np.corrcoef(term, sample.attributes.T)[0, 1:] ** 2
    raised = np.maximum(problem.epsilons, associations + 0.02)
    assert compute_proxy_influence(problem, result.coefficients, raised)[0] < 0.05
    included = ~problem.is_exempt
    assert compute_proxy_influence(problem, result.coefficients, included=included)[0] < 0.05
    assert check_certificate(problem, result.coefficients, result.certificate)
    assert verify_no_proxy(problem, result.coefficients)
    assert result.loss <= repair_sample(sample).loss + 1e-3
    assert 1 - result.loss <= compute_ceiling(sample, **options) + 1e-9


@pytest.mark.parametrize("direction", ["pos", "neg"])
def test_one_direction_costs_no_more_than_both(direction):
    sample = draw_sample(5)
    result = repair_sample(sample, directions=(direction,))
    assert_no_proxy(sample.build_problem(directions=(direction,)), result)
    assert result.loss <= repair_sample(sample).loss + 1e-4


def test_score_loss_is_variance_of_change():
    sample = draw_sample(5)
    problem = sample.build_problem()
    original = sample.fit_coefficients()
    loss = QuadraticLoss(original, 0.0, np.zeros(len(original)), 2 * problem.covariance)
    result = repair_model(problem, loss)
    assert_no_proxy(problem, result)
    assert result.loss == pytest.approx(np.var(sample.design @ (result.coefficients - original)))


def test_level_absent_from_training_rows_keeps_its_coefficient():
    sample = draw_sample(0)
    indicator = np.arange(len(sample.target)) < 4
    design = np.column_stack([sample.design, indicator])
    full = replace(sample, design=design, widths=[*sample.widths, 1])
    training = replace(full, design=design[4:], target=sample.target[4:])
    result = repair_model(full.build_problem(), training.build_loss())
    assert_no_proxy(full.build_problem(), result)
    assert abs(result.coefficients[-1]) < 0.01


@pytest.mark.parametrize("seed", [0, 5, 7])
def test_poisson_repair_beats_repair_of_quadratic_approximation(seed):
    sample = draw_sample(seed)
    design = np.column_stack([sample.design, np.ones(len(sample.target))])
    counts = np.random.default_rng(seed).poisson(np.exp(0.7 * sample.target))
    calls = []

    def evaluate_loss(coefficients):
        calls.append(coefficients)
        scores = design @ coefficients
        means = np.exp(scores)
        value = float(means.sum() - counts @ scores)
        return QuadraticLoss(
            coefficients, value, (means - counts) @ design, design.T * means @ design
        )

    loss = evaluate_loss(np.zeros(design.shape[1]))
    for _ in range(15):
        step = np.linalg.lstsq(loss.hessian, loss.gradient, rcond=1e-10)[0]
        loss = evaluate_loss(loss.coefficients - step)
    problem = sample.build_problem()
    calls.clear()
    result = repair_model(problem, loss, evaluate_loss)
    assert len(calls) <= 15
    assert_no_proxy(problem, result)
    assert result.loss == pytest.approx(evaluate_loss(result.coefficients).value)
    assert result.loss <= result.best_subset.loss
    assert result.loss < evaluate_loss(repair_model(problem, loss).coefficients).value
    assert np.exp(design @ result.coefficients).sum() == pytest.approx(counts.sum(), rel=0.01)


def test_path_is_monotone_certified_and_no_worse_than_its_start():
    sample = draw_sample(5)
    problem = sample.build_problem()
    main = repair_sample(sample)
    grid = np.array([[0.25], [0.5], [1.0], [2.0]]) * problem.epsilons
    grid = np.vstack([grid, [1.0]])
    path = compute_repair_path(problem, sample.build_loss(), grid, [main.coefficients])
    for epsilons, result in zip(grid, path, strict=True):
        assert_no_proxy(replace(problem, epsilons=epsilons), result)
    assert (np.diff([result.loss for result in path]) <= 0).all()
    assert path[2].loss <= main.loss
    assert path[-1].is_unchanged


def test_many_terms_use_greedy_subset():
    generator = np.random.default_rng(0)
    attribute = generator.normal(size=(500, 1))
    design = generator.normal(size=(500, 20)) + attribute * (np.arange(20) < 4)
    target = design.sum(axis=1) + generator.normal(size=500)
    sample = Sample(design, [1] * 20, attribute, (target - target.mean()) / target.std(), 0.05)
    problem = sample.build_problem()
    subset = find_best_subset(problem, sample.build_loss())
    assert not subset.is_exhaustive
    assert not subset.kept_terms[:4].any()
    assert subset.kept_terms.sum() >= 12
    expected = sample.fit_coefficients(subset.kept_terms)
    np.testing.assert_allclose(subset.coefficients, expected, atol=1e-6)
    result = repair_sample(sample)
    assert result.loss < subset.loss
    assert verify_no_proxy(problem, result.coefficients)


def test_ceiling_matches_constrained_least_squares():
    sample = draw_sample(8)
    attribute = sample.attributes[:, 0]

    def compute_slack(coefficients):
        return sample.epsilon - np.corrcoef(sample.design @ coefficients, attribute)[0, 1] ** 2

    expected = minimize(
        lambda coefficients: -sample.compute_r2(coefficients),
        sample.fit_coefficients(),
        constraints={"type": "ineq", "fun": compute_slack},
        tol=1e-10,
    )
    assert compute_slack(sample.fit_coefficients()) < 0
    assert compute_ceiling(sample) == pytest.approx(-expected.fun, abs=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_maximize_covariance_has_no_duality_gap(seed):
    generator = np.random.default_rng(seed)
    terms = generator.normal(size=(8 + 2 * seed, 15)) * 10 ** generator.uniform(-3, 0, 15)
    gram = terms.T @ terms
    covariances = generator.normal(size=len(terms)) @ terms
    start = generator.random(15).round(1) if seed % 2 else None
    alpha, multiplier = maximize_covariance(gram, covariances, 0.05, start)
    dual = multiplier * alpha
    bound = np.sqrt(0.05 * dual @ gram @ dual) + (covariances - gram @ dual).clip(0).sum()
    assert alpha @ gram @ alpha <= 0.05 * (1 + 1e-9)
    assert covariances @ alpha == pytest.approx(bound, rel=1e-6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"spans": [slice(0, 1)]}, "spans must partition"),
        ({"epsilons": np.array([0.0])}, "must be in"),
        ({"epsilons": np.array([0.1, 0.1])}, "attribute_covariances has shape"),
    ],
)
def test_invalid_problem_raises(changes, message):
    with pytest.raises(ValueError, match=message):
        replace(draw_sample(0).build_problem(), **changes)
