"""An interior-point method for a quadratic under products of linear inequalities.

With ``y = (1, x)`` and ``x`` in ``[-1, 1]^n``, each row ``ℓ`` of ``forms`` has ``ℓ·y ≥ 0``, and so
has the product of any two. Replacing ``yy'`` by a matrix gives the semidefinite program

    maximise ⟨C, Y⟩   subject to   Y ⪰ 0,   Y_00 = 1,   ℓ_a'Yℓ_b ≥ 0 for the given pairs.

Its dual minimises ``w_0`` with ``S = w_0·e_0e_0' − C − Σ w_k sym(ℓ_a ℓ_b') ⪰ 0`` and ``w_k ≥ 0``.
The direction is that of Helmberg, Rendl, Vanderbei and Wolkowicz, with Mehrotra's corrector.
"""

from __future__ import annotations

import time
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.sparse import csr_array

from fairlab.core.arrays import Floats

Index = NDArray[np.intp]

_ROUNDING = 8 * float(np.finfo(np.float64).eps)
_GAP_FRACTION = 0.2
"""A solve stops when its duality gap is this share of the distance from bound to target."""


@dataclass(frozen=True)
class DualCertificate:
    """Proof that ``y'Cy ≤ bound − y'·slack·y − Σ weights_k (ℓ_a·y)(ℓ_b·y)`` on the box.

    ``slack`` is positive semidefinite and ``weights`` are non-negative, however inaccurate the
    solve. ``moments`` is the last ``Y``, which only guides the search.
    """

    bound: float
    slack: Floats
    weights: Floats
    moments: Floats


class _ProductConstraints:
    """The linear map ``Y → (ℓ_a'Yℓ_b)``, with ``−Y_00`` put first."""

    def __init__(self, forms: Floats, pairs: Index) -> None:
        one = np.eye(1, forms.shape[1])
        self.first = np.append(len(forms), pairs[:, 0])
        self.second = np.append(len(forms) + 1, pairs[:, 1])
        self._forms = csr_array(np.vstack([forms, one, -one]))
        # Row k is ℓ_a ⊗ ℓ_b. Most forms have two entries, so most rows have four.
        count = len(self.first)
        size = forms.shape[1]
        left = self._forms[self.first].tocoo()
        right = self._forms[self.second]
        expanded = right[left.row].tocoo()
        cells = left.row[expanded.row], left.col[expanded.row] * size + expanded.col
        self._map = csr_array(
            (left.data[expanded.row] * expanded.data, cells), (count, size * size)
        )
        self._transposed = self._map.T
        self._size = size
        self._work = np.empty((3, count, count))

    def apply_map(self, matrix: Floats) -> Floats:
        return np.asarray(self._map @ (matrix + matrix.T).ravel() / 2)

    def apply_adjoint(self, weights: Floats) -> Floats:
        half = (self._transposed @ (weights / 2)).reshape(self._size, self._size)
        return np.asarray(half + half.T)

    def compute_schur_complement(self, primal: Floats, inverse: Floats) -> Floats:
        """Return ``tr(A_k·Y·A_l·S⁻¹)`` for all pairs of constraints, by table look-up."""
        sides = (self.first, self.second)
        tables = [self._forms @ (self._forms @ matrix).T for matrix in (primal / 4, inverse)]
        primal_tables, inverse_tables = (
            [table.take(side, axis=1) for side in sides] for table in tables
        )
        total, left, right = self._work
        total.fill(0.0)
        for row in (0, 1):
            for column in (0, 1):
                primal_tables[column].take(sides[row], axis=0, out=left, mode="clip")
                inverse_tables[1 - column].take(sides[1 - row], axis=0, out=right, mode="clip")
                left *= right
                total += left
        return np.asarray(total)


def maximize_quadratic(
    objective: Floats, forms: Floats, pairs: Index, target: float, deadline: float
) -> DualCertificate:
    """Bound ``y'·objective·y``, stopping once it is clear which side of ``target`` the bound is.

    The first ``n`` pairs must be ``(1 + x_j)(1 − x_j)``, in order: they give a feasible start.
    """
    size = len(objective)
    products = _ProductConstraints(forms, pairs)
    offset = float(objective[0, 0])
    cost = objective.copy()
    cost[0, 0] = 0.0
    unit = float(np.abs(cost).sum()) / size or 1.0
    cost /= unit
    scaled_target = (target - offset) / unit

    weights = np.full(len(pairs) + 1, 0.1)
    weights[:size] = 0.0
    weights[:size] = 1.1 * np.abs(cost + products.apply_adjoint(weights)).sum(axis=1) + 0.1
    weights[0] = weights[:size].sum()
    primal = np.diag(np.append(1.0, np.full(size - 1, 0.5)))
    surplus = np.append(0.5, np.ones(len(pairs)))
    surplus[1:size] = 0.5
    surplus[0] = 0.0  # the first constraint is an equation

    for _ in range(60):
        if weights[0] < scaled_target or time.monotonic() >= deadline:
            break
        slack = -cost - products.apply_adjoint(weights)
        gap = float(np.vdot(primal, slack) + surplus @ weights)
        if gap < max(_GAP_FRACTION * (weights[0] - scaled_target), 1e-9):
            break
        try:
            primal, surplus, weights = _take_step(products, primal, surplus, weights, slack, gap)
        except np.linalg.LinAlgError:
            break

    weights[1:] = np.maximum(weights[1:], 0.0)
    slack = -cost - products.apply_adjoint(weights)
    # ‖y‖² ≤ size on the box, so lifting the least eigenvalue to 0 costs at most size times as much.
    error = _ROUNDING * size * float(np.abs(weights).sum() + size)
    shift = max(0.0, error - float(np.linalg.eigvalsh(slack)[0]))
    bound = offset + unit * (float(weights[0]) + size * shift)
    return DualCertificate(bound, unit * (slack + shift * np.eye(size)), unit * weights[1:], primal)


def _take_step(
    products: _ProductConstraints,
    primal: Floats,
    surplus: Floats,
    weights: Floats,
    slack: Floats,
    gap: float,
) -> tuple[Floats, Floats, Floats]:
    """Take one predictor-corrector step. The dual stays feasible; the primal becomes so."""
    primal_root = _factorize_matrix(primal)
    slack_root = _factorize_matrix(slack)
    inverse = lapack.dpotri(slack_root, lower=True)[0]
    inverse = inverse + np.tril(inverse, -1).T
    reciprocal = np.append(0.0, 1 / weights[1:])
    schur = products.compute_schur_complement(primal, inverse)
    schur.flat[:: len(schur) + 1] += surplus * reciprocal + 1e-13 * np.diag(schur)
    factor, failed = lapack.dpotrf(schur.T, lower=True, overwrite_a=True, clean=False)
    if failed:
        raise np.linalg.LinAlgError

    def compute_direction(
        target_primal: Floats, target_surplus: Floats
    ) -> tuple[Floats, Floats, Floats, Floats]:
        residual = target_surplus - products.apply_map(target_primal)
        residual[0] -= 1.0
        d_weights = lapack.dpotrs(factor, residual, lower=True)[0]
        d_slack = -products.apply_adjoint(d_weights)
        d_primal = target_primal - primal - inverse @ d_slack @ primal
        d_surplus = target_surplus - surplus - surplus * reciprocal * d_weights
        return (d_primal + d_primal.T) / 2, d_surplus, d_slack, d_weights

    def compute_step_lengths(
        direction: tuple[Floats, Floats, Floats, Floats],
    ) -> tuple[float, float]:
        return (
            _compute_step_length(primal_root, direction[0], direction[1][1:] / surplus[1:]),
            _compute_step_length(slack_root, direction[2], direction[3] * reciprocal),
        )

    d_primal, d_surplus, d_slack, d_weights = direction = compute_direction(0 * primal, 0 * surplus)
    primal_step, dual_step = compute_step_lengths(direction)
    predicted = np.vdot(primal + primal_step * d_primal, slack + dual_step * d_slack) + (
        surplus + primal_step * d_surplus
    ) @ (weights + dual_step * d_weights)
    # A short predictor step means that the iterate is far from the central path: centre more.
    power = max(1.0, 3 * min(primal_step, dual_step) ** 2)
    center = max(float(predicted) / gap, 0.0) ** power * gap / (len(primal) + len(weights) - 1)
    d_primal, d_surplus, _, d_weights = direction = compute_direction(
        center * inverse - inverse @ d_slack @ d_primal,
        (center - d_surplus * d_weights) * reciprocal,
    )
    primal_step, dual_step = compute_step_lengths(direction)
    return (
        primal + primal_step * d_primal,
        surplus + primal_step * d_surplus,
        weights + dual_step * d_weights,
    )


def _factorize_matrix(matrix: Floats) -> Floats:
    """Return the lower triangular ``L`` for which ``LL'`` is the positive definite ``matrix``."""
    root, failed = lapack.dpotrf(matrix.T, lower=True)
    if failed:
        raise np.linalg.LinAlgError
    return np.asarray(root)


def _compute_step_length(root: Floats, change: Floats, relative: Floats) -> float:
    """Return 0.9 of the step to the boundary of the matrix cone and the orthant, at most 1."""
    scaled = np.tril(lapack.dsygst(change.T, root, lower=True)[0])  # L⁻¹·change·L⁻ᵀ
    if not np.isfinite(scaled.sum() + relative.sum()):
        raise np.linalg.LinAlgError
    # The eigenvalue is needed to 1e-3 only.
    find_eigenvalues = lapack.ssyevx if np.abs(scaled).max() < 100 else lapack.dsyevx
    eigenvalues, *_ = find_eigenvalues(
        scaled, compute_v=False, range="I", lower=True, il=1, iu=1, abstol=1e-3
    )
    return 1 / max(1.0, -min(float(eigenvalues[0]), float(relative.min())) / 0.9)
