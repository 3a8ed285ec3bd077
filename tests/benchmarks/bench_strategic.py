"""Strategic regression beside scikit-learn and cvxpy.

python -m tests.benchmarks.bench_strategic [fits] [constrained] [tables] [search]
"""

import json
import tempfile
from functools import partial
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy.optimize import differential_evolution
from sklearn.linear_model import LinearRegression

from fairlab import StrategicRegressor
from fairlab.strategic.game.outcome import optimize_intercept
from fairlab.strategic.game.response import compute_best_response
from tests.benchmarks.harness import FAIRLAB, best_time, main, process, table
from tests.benchmarks.tables import generated
from tests.strategic.random_games import make_random_game

ROWS, INPUTS = 1_000_000, 50
EUCLIDEAN = {"method": "incentive_compatible", "cost": "euclidean", "cost_scale": 0.25}


def _generate_arrays():
    """Correlated inputs on scales from 1 to 10,000."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((ROWS, INPUTS))
    x += rng.standard_normal((ROWS, 1)) * rng.normal(0, 0.5, INPUTS)
    y = 1000 + 100 * (x @ rng.normal(0, 0.3, INPUTS) + rng.standard_normal(ROWS))
    x *= 10.0 ** rng.integers(5, size=INPUTS)
    return x, y


def fits():
    """Each fit from the rows, input checks included on both sides."""
    x, y = _generate_arrays()
    sklearn_seconds, _ = best_time(partial(LinearRegression().fit, x, y))
    settings = {
        "vanilla": {"method": "vanilla"},
        "recovered": {"method": "recovered"},
        "robust, all misreport": {},
        "robust, half misreport": {"share": 0.5},
        "incentive compatible, squared": {"method": "incentive_compatible"},
        "incentive compatible, Euclidean": EUCLIDEAN,
    }

    def build_row(name):
        fairlab_seconds, _ = best_time(partial(StrategicRegressor(**settings[name]).fit, x, y))
        return name, fairlab_seconds, sklearn_seconds, sklearn_seconds / fairlab_seconds

    header = ("Model", "fairlab, s", "LinearRegression, s", "Times as fast")
    table(f"Fits, {ROWS:,} rows × {INPUTS} inputs", header, map(build_row, settings))


def _solve_conic(x, y, costs, reduced):
    """On standardised data. If `reduced`, NumPy first turns the rows into a Cholesky factor."""
    centred, target = x - x.mean(axis=0), (y - y.mean()) / y.std()
    if reduced:
        covariance = centred.T @ centred / len(x)
        scale = np.sqrt(np.diag(covariance))
        design = np.linalg.cholesky(covariance / np.outer(scale, scale)).T
        target = np.linalg.solve(design.T, centred.T @ target / len(x) / scale)
    else:
        scale = centred.std(axis=0)
        design, target = centred / (scale * np.sqrt(len(x))), target / np.sqrt(len(x))
    point = cp.Variable(x.shape[1])
    inside = cp.norm(cp.multiply(point, y.std() / scale / costs)) <= 1
    cp.Problem(cp.Minimize(cp.sum_squares(design @ point - target)), [inside]).solve(cp.CLARABEL)
    return point.value * y.std() / scale


def constrained():
    x, y = _generate_arrays()
    fairlab_seconds, model = best_time(partial(StrategicRegressor(**EUCLIDEAN).fit, x, y))
    assert np.isclose(np.linalg.norm(model.coef_ / model.costs_), 1), "the constraint is slack"

    def build_row(name, reduced):
        seconds, coefficients = best_time(
            partial(_solve_conic, x, y, model.costs_, reduced), 1 + 2 * reduced
        )
        excess = np.var(x @ coefficients - y) / np.var(x @ model.coef_ - y) - 1
        return name, fairlab_seconds, seconds, seconds / fairlab_seconds, f"{excess:+.0e}"

    table(
        f"Norm-constrained fit, {ROWS:,} rows × {INPUTS} inputs",
        (
            "cvxpy + Clarabel, given",
            "fairlab, s",
            "cvxpy, s",
            "Times as fast",
            "Its error over ours",
        ),
        map(build_row, ("the rows", "a Cholesky factor made with NumPy"), (False, True)),
    )


def _time_command(path, inputs, **options):
    """Time the whole command, with plots and report."""
    names = [f"x{index}" for index in range(inputs)]
    options |= {"task": "strategic", "file": str(path), "data_headers": names, "tag": "amount"}
    with tempfile.TemporaryDirectory() as directory:
        (file := Path(directory) / "options.json").write_text(json.dumps(options))
        return process(FAIRLAB, "run", file)


def tables():
    def build_row(shape, market):
        rows, inputs = shape
        # At the ends of the data, every bound is active for some customer: the slow case.
        extremes = pd.read_csv(generated(rows, inputs), usecols=range(inputs)).agg(["min", "max"])
        bounds = extremes.to_dict()
        options = {
            "squared": {"share": 0.5},
            "Euclidean": {"cost": "euclidean", "cost_scale": 0.1},
            "squared, all bounded": {"share": 0.5, "manipulation": bounds},
        }[market]
        return rows, inputs, market, *_time_command(generated(rows, inputs), inputs, **options)

    shapes = ((10_000, 5), (100_000, 30), (ROWS, 30), (100_000, 300))
    markets = ("squared", "Euclidean", "squared, all bounded")
    lines = (build_row(shape, market) for shape in shapes for market in markets)
    table("Whole runs", ("Rows", "Inputs", "Market", "Seconds", "Peak MB"), lines)


def _run_evolution(game, keep_signs):
    """Return the least strategic MSE that differential evolution finds."""
    population = game.population
    scale = population.std[-1] / population.std[:-1]

    def compute_error(point):
        response = compute_best_response(game.market, np.append(point, 0) * scale, game.rows)
        mse = optimize_intercept(population, response)[1] / population.std[-1] ** 2
        return min(mse, 1e3 + point @ point)  # a finite penalty where the loss is unbounded

    box = [(-1.2, 1.2)] * (len(scale) - 1)
    if keep_signs:
        for column in game.market.numeric_columns:
            box[column] = (
                (0, 1.2) if game.fits.vanilla.model.coefficients[column] > 0 else (-1.2, 0)
            )
    evolved = differential_evolution(
        compute_error, box, seed=0, maxiter=120, popsize=8, tol=1e-6, polish=False
    )
    return evolved.fun * population.target_variance


def _compare_with_evolution(game):
    """Return the excess among kept signs, whether reversing helps, and whether that is reported."""
    error = game.compute_strategic_mse(game.fits.robust.model)
    return (
        error / _run_evolution(game, keep_signs=True) - 1,
        _run_evolution(game, keep_signs=False) < 0.98 * error,
        game.fits.reversed_signs is not None,
    )


def search():
    """Compare the search with a global optimiser, in small random markets."""

    def build_row(cost, share):
        games = (
            make_random_game(seed, cost, constrained=True, share=share, size=150)
            for seed in range(15)
        )
        excess, is_better, is_reported = map(
            np.array, zip(*map(_compare_with_evolution, games), strict=True)
        )
        reported = f"{(is_better & is_reported).sum()} of {is_better.sum()}"
        return cost, share, f"{excess.max():.1%}", reported

    table(
        "The search under limits, beside differential evolution, in 15 markets each",
        ("Cost", "Share", "Worst excess error, signs kept", "Better reversed signs reported"),
        (build_row(cost, share) for cost in ("squared", "euclidean") for share in (0.5, 1.0)),
    )


if __name__ == "__main__":
    main(fits, constrained, tables, search)
