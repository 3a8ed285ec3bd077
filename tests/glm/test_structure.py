"""The solvers for many levels and many groups, against the dense ones."""

from dataclasses import replace

import numpy as np
import pytest

from fairlab.classifier.criterion import FairnessCriterion
from fairlab.core.parallel import Partitions
from fairlab.glm import basis, dual
from fairlab.glm import bordered as bordered_algebra
from fairlab.glm.basis import BorderedBasis
from fairlab.glm.block import RowBlock
from fairlab.glm.data import ModelData
from fairlab.glm.encoding import encode_design
from fairlab.glm.families import get_family
from fairlab.glm.fit import fit_glm
from fairlab.glm.path import solve_path
from fairlab.glm.problem import PenalizedProblem, PenaltyGrid
from fairlab.glm.scaling import ColumnScaler, select_sparse_columns


def build_problem(rows, groups, scaler):
    X = encode_design(rows, rows.compute_fill_values(), scaler)
    block = RowBlock.from_rows(X.__getitem__, rows.y, groups, 3, rows.weight)
    data = ModelData(Partitions([block]), scaler)
    criterion = FairnessCriterion(np.ones(3, bool), np.ones((3, 3), bool))
    penalty_matrix = criterion.build_penalty_matrix(data.stratum_sums)
    return PenalizedProblem.from_data(data, penalty_matrix, exact_basis=True)


@pytest.mark.parametrize("intercept_unit", [0.0, 1.0])
@pytest.mark.parametrize("has_second_sparse_input", [False, True])
def test_bordered_path_matches_dense_path(
    make_policies, encode_table, intercept_unit, has_second_sparse_input
):
    table, y, weight = make_policies("binomial", 0, 5000, 110)
    if has_second_sparse_input:
        table.insert(0, "region", table.zone.str[:3])  # collinear with zone
    rows = encode_table(table, y, weight).take((table.zone != "z005").to_numpy())
    groups = (rows.inputs[-3] + (np.arange(len(rows)) % 4 == 0)) % 3
    design = rows.build_design_matrix(rows.compute_fill_values())
    std = design.std(axis=0)
    units = np.append(np.where(std > 1, std, 1.0), intercept_unit)
    scaler = ColumnScaler.from_layout(rows.layout, design.mean(axis=0), std, units)
    bordered = build_problem(rows, groups, scaler)
    dense = build_problem(rows, groups, replace(scaler, diagonal_range=(0, 0)))
    assert isinstance(bordered.algebra, BorderedBasis)

    identity = np.eye(dense.dimension)
    gram = bordered.to_coefficients(identity) @ bordered.data.gram @ bordered.basis
    np.testing.assert_allclose(gram / bordered.data.total_weight, identity, atol=1e-10)
    grid = PenaltyGrid.from_broadcast([[[0]], [[1]]], [[0], [30], [3000]], [0, 1e-3, 5])
    solution = solve_path(bordered, grid)
    assert solution.converged.all()
    expected = solve_path(dense, grid).coefficients
    np.testing.assert_allclose(solution.coefficients, expected, atol=1e-8)


@pytest.mark.parametrize(("columns", "groups"), [(2, 40), (8, 50), (70, 34)])
def test_interior_point_path_matches_active_set_path(
    make_arrays, make_problem, monkeypatch, columns, groups
):
    problem = make_problem(*make_arrays(columns, 3000, columns, groups)).problem
    grid = PenaltyGrid.from_broadcast([[0], [1]], [0, 0.1, 1, 3, 10, 30, 300, 1e4], 0.5)
    assert len(problem.penalty_matrix) > dual._MAX_ACTIVE_SET_TERMS
    solution = solve_path(problem, grid)
    assert solution.converged.all()
    monkeypatch.setattr(dual, "_MAX_ACTIVE_SET_TERMS", 10**6)
    expected = solve_path(problem, grid).coefficients
    np.testing.assert_allclose(solution.coefficients, expected, atol=1e-8)


@pytest.mark.parametrize("noise", [0.0, 1e-5, 1.0])
def test_cholesky_basis_matches_eigenvector_basis(make_policies, encode_table, monkeypatch, noise):
    table, y, weight = make_policies("gamma", 1, 4000, 230)
    rng = np.random.default_rng(2)
    table["vehicle"] = rng.permutation(np.arange(len(y)) % 210).astype(str)
    table["region"] = table.zone.str[:3]  # collinear with zone
    table["age_copy"] = table.age + noise * 12 * rng.normal(size=len(y))
    rows = encode_table(table, y, weight)
    family = get_family("gamma")
    actual = fit_glm(rows, family, tolerance=1e-8)
    for module in (basis, bordered_algebra):
        monkeypatch.setattr(module, "MIN_CHOLESKY_SIZE", 10**6)
    expected = fit_glm(rows, family, tolerance=1e-8)
    assert actual.collinear_terms == expected.collinear_terms
    assert ("age_copy" in actual.collinear_terms) == (noise == 0)
    np.testing.assert_allclose(actual.coefficients, expected.coefficients, rtol=1e-6, atol=1e-7)


def test_few_levels_are_sparse_only_in_large_tables(make_policies, encode_table):
    layout = encode_table(*make_policies("binomial", 0, 100, 8)).layout
    assert select_sparse_columns(layout, 1000).sum() == 0
    assert select_sparse_columns(layout, 10**7).sum() == 8
