"""The KKT systems of a cone program whose constraints are a box and one second-order cone."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import lapack

from fairlab.core.arrays import Floats


def build_kkt_factorizer(constraints: Floats) -> Callable[[Any], Any]:
    """Return a `kktsolver` for cvxopt's `conelp`.

    `constraints` is `G`: two diagonal blocks, then the rows `C` of the cone. cvxopt scales the
    cone by `W = β(2vv' − J)`, so with `u = Jv` its part of `G'W⁻²G` is `C'C` plus a matrix of rank
    two. That leaves one Cholesky factorization for each iteration.
    """
    from cvxopt import misc

    size = constraints.shape[1]
    diagonals = np.diagonal(constraints[: 2 * size].reshape(2, size, size), axis1=1, axis2=2)
    cone_rows = constraints[2 * size :]
    cone_gram = cone_rows.T @ cone_rows

    def factorize(scaling: Any) -> Callable[[Any, Any, Any], None]:
        v = np.ravel(scaling["v"][0])
        along_v = v @ cone_rows
        along_u = 2 * v[0] * cone_rows[0] - along_v
        update = np.outer(along_u, 2 * (v @ v) * along_u - 2 * along_v)
        normal_matrix = (cone_gram + update + update.T) / scaling["beta"][0] ** 2
        scaled_diagonals = diagonals * np.ravel(scaling["di"]).reshape(2, size)
        normal_matrix.flat[:: size + 1] += np.sum(scaled_diagonals**2, axis=0)
        factor, failed = lapack.dpotrf(normal_matrix.T, lower=True, overwrite_a=True, clean=False)
        if failed:
            raise ArithmeticError

        def solve_system(x: Any, _: Any, z: Any) -> None:
            x_values = np.asarray(x)[:, 0]
            z_values = np.asarray(z)[:, 0]
            right_side = z_values.copy()
            misc.scale(z, scaling, inverse="I")
            misc.scale(z, scaling, inverse="I")
            x_values[:] = lapack.dpotrs(factor, x_values + z_values @ constraints, lower=True)[0]
            z_values[:] = constraints @ x_values - right_side
            misc.scale(z, scaling, inverse="I")

        return solve_system

    return factorize
