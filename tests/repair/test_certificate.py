from dataclasses import replace

import numpy as np
import pytest

from fairlab.repair.solver import (
    LinearBound,
    RepairProblem,
    SemidefiniteBound,
    check_certificate,
    find_certificate,
    repair_model,
)
from tests.repair.solver_oracle import compute_proxy_influence, draw_sample


def check_with_numpy(problem, coefficients, proof):
    """The check that a reader of the results can run."""
    condition = proof.condition
    weights = problem.membership * coefficients[:, None]
    weights = weights / np.sqrt(coefficients @ problem.covariance @ coefficients)
    weights = weights * condition.included
    gram = weights.T @ problem.covariance @ weights
    covariances = condition.sign * problem.attribute_covariances[condition.attribute] @ weights
    limit = np.sqrt(condition.epsilon * problem.delta)
    multipliers = proof.bound.multipliers
    if multipliers.ndim == 1:
        norm = np.sqrt(problem.delta * multipliers @ gram @ multipliers)
        return norm + np.maximum(covariances - gram @ multipliers, 0).sum() < limit
    one, *rows = np.eye(len(gram) + 1)
    alpha = np.array(rows)
    forms = np.vstack([alpha, one - alpha, covariances @ alpha - limit * one])
    matrix = problem.delta * np.outer(one, one) - alpha.T @ gram @ alpha
    matrix -= forms.T @ (multipliers + multipliers.T) @ forms
    return multipliers.min() >= 0 and np.linalg.eigvalsh(matrix)[0] > 0


def build_two_term_problem():
    """A small term is strongly associated, and a large one cancels its covariance."""
    spans = [slice(0, 1), slice(1, 2)]
    return RepairProblem(np.eye(2), spans, np.array([[0.6, -0.2]]), np.array([0.05]))


@pytest.mark.parametrize("seed", range(12))
def test_certificate_exists_if_and_only_if_enumeration_finds_no_proxy(seed):
    problem = draw_sample(seed).build_problem()
    generator = np.random.default_rng(seed)
    shape = (25, problem.column_count)
    for coefficients in generator.normal(size=shape) * 10 ** generator.uniform(-2, 0, shape):
        current = replace(problem, epsilons=problem.epsilons * generator.uniform(1, 5))
        certificate = find_certificate(current, coefficients)
        has_proxy = compute_proxy_influence(current, coefficients)[0] >= problem.delta
        assert (certificate is None) == has_proxy
        if certificate:
            assert check_certificate(current, coefficients, certificate)
            assert all(check_with_numpy(current, coefficients, p) for p in certificate.proofs)


def test_semidefinite_bound_certifies_model_that_linear_bound_cannot():
    problem = build_two_term_problem()
    coefficients = np.array([0.12, 1.0])
    certificate = find_certificate(problem, coefficients)
    assert [type(proof.bound) for proof in certificate.proofs] == [SemidefiniteBound, LinearBound]
    assert all(check_with_numpy(problem, coefficients, proof) for proof in certificate.proofs)
    with_proxy = np.array([0.16, 1.0])
    assert compute_proxy_influence(problem, with_proxy)[0] >= problem.delta
    assert not check_certificate(problem, with_proxy, certificate)


def test_check_rejects_other_model_stricter_threshold_and_missing_proof():
    sample = draw_sample(5)
    problem = sample.build_problem()
    result = repair_model(problem, sample.build_loss())
    certificate = result.certificate
    assert check_certificate(problem, result.coefficients, certificate)
    assert not check_certificate(problem, sample.fit_coefficients(), certificate)
    assert not check_certificate(problem, np.nan * result.coefficients, certificate)
    stricter = replace(problem, epsilons=problem.epsilons / 2)
    assert not check_certificate(stricter, result.coefficients, certificate)
    incomplete = replace(certificate, proofs=certificate.proofs[:1])
    assert not check_certificate(problem, result.coefficients, incomplete)


def test_check_rejects_exempt_component_with_other_terms():
    problem = replace(build_two_term_problem(), exempt_terms=(1,))
    coefficients = np.array([0.05, 1.0])
    certificate = find_certificate(problem, coefficients)
    assert check_certificate(problem, coefficients, certificate)
    invalid = replace(certificate, exempt_components=np.array([[1.0, 0.0]]))
    assert not check_certificate(problem, coefficients, invalid)
