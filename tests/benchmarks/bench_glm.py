"""GLM fits against glum and scikit-learn: python -m tests.benchmarks.bench_glm [section...]

Times are CPU seconds on one thread. Each solver gets the loosest tolerance at which its deviance
is within `ACCURACY` of the minimum. Both sides start from the same data frame, so each
time includes building the solver's input. fairlab's also includes the deviance and null deviance.
The last column compares that time with the fastest rival fit alone, on a design built beforehand.
"""

import os
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressor, TweedieDistribution
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge, TweedieRegressor

from fairlab.core.rows import ColumnLayout, EncodedRows, InputTerm
from fairlab.glm.families import Tweedie, get_family
from fairlab.glm.fit import fit_glm
from fairlab.optimize.least_squares import QuadraticObjective, solve_least_squares
from fairlab.stats.moments import Moments
from tests.benchmarks.harness import main, table

ACCURACY = 1e-9
TOLERANCES = 10.0 ** np.arange(-2, -11, -1)
MAX_ITERATIONS = 100
REPEAT_SECONDS = 0.4
HEADER = [
    "Case",
    "Family",
    "fairlab s",
    "At its default s",
    "Fastest rival",
    "Its s",
    "Speed-up",
    "Against a prebuilt design",
]


def encode_rows(frame, y, weight):
    terms = []
    inputs = []
    for name, column in frame.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            terms.append(InputTerm(name, tuple(column.cat.categories.tolist())))
            inputs.append(column.array.codes)
        else:
            terms.append(InputTerm(name))
            inputs.append(column.to_numpy(float))
    layout = ColumnLayout(tuple(terms))
    return EncodedRows(layout, np.arange(len(frame)), tuple(inputs), y, weight=weight)


def build_design(frame, standardize=False):
    """Return an array, or a sparse matrix if `frame` has the postcode."""
    columns = []
    for name, column in frame.items():
        if not isinstance(column.dtype, pd.CategoricalDtype):
            columns.append(column.to_numpy())
        elif name != "postcode":
            columns += [column.array.codes == code for code in range(1, len(column.cat.categories))]
    X = np.array(columns, float).T
    if standardize:
        X -= X.mean(axis=0)
        X /= np.sqrt(np.einsum("ij,ij->j", X, X) / len(X))
    if "postcode" not in frame:
        return X
    postcode = frame.postcode.array
    indicators = sparse.eye_array(len(postcode.categories), format="csr")[postcode.codes][:, 1:]
    return sparse.hstack([sparse.csr_array(X), indicators], format="csr")


def measure_seconds(fit):
    """Return the least CPU time of up to five calls, and the result of `fit`."""
    times = []
    while len(times) < 5 and sum(times) < REPEAT_SECONDS:
        start = time.process_time()
        result = fit()
        times.append(time.process_time() - start)
    return min(times), result


def measure_accurate_fit(fit, is_accurate, max_seconds=np.inf):
    """Return the time of the first accurate `fit(tol)`; infinity if `max_seconds` is exceeded."""
    for tol in TOLERANCES:
        start = time.process_time()
        result = fit(tol)
        seconds = time.process_time() - start
        if is_accurate(result):
            return seconds if seconds > 1 else min(seconds, measure_seconds(partial(fit, tol))[0])
        if seconds > max_seconds:
            break
    return np.inf


def fit_least_squares(rows, tolerance=None):
    """The fit that `--family gaussian` runs."""
    moments = Moments.from_rows(rows, [rows.y])
    std = np.sqrt(np.diag(moments.covariance))
    objective = QuadraticObjective.from_covariance(moments.covariance, std)
    coefficients = solve_least_squares(objective, rows.layout.spans).coefficients
    return coefficients, moments.mean[-1] - moments.mean[:-1] @ coefficients


def fit_fairlab(family, rows, **options):
    if family.name == "gaussian":
        return fit_least_squares(rows)
    fit = fit_glm(rows, family, **options)
    return fit.coefficients, fit.intercept


def create_rival(family, solver, tol):
    if solver == "glum":
        distribution = family.name
        if family.name == "tweedie":
            distribution = TweedieDistribution(family.power)
        return GeneralizedLinearRegressor(
            family=distribution, link=family.link.value, alpha=0, gradient_tol=tol, drop_first=True
        )
    options = {"solver": solver, "tol": tol, "max_iter": MAX_ITERATIONS}
    if isinstance(family, Tweedie):
        return TweedieRegressor(power=family.power, link="log", alpha=0, **options)
    if family.name == "binomial":
        return LogisticRegression(C=np.inf, **options)
    return Ridge(alpha=0, **options | {"solver": "lsqr" if solver == "lbfgs" else "auto"})


def compare_solvers(name, frame, y, sample_weight, candidates):
    """Return one line of the table, from the family on.

    `candidates` holds each rival solver with its function of `frame`, the likely fastest first.
    """
    family = get_family(name)
    rows = encode_rows(frame, y, sample_weight)
    weight = np.ones(len(rows)) if rows.weight is None else rows.weight

    def compute_deviance(model):
        scores = rows.compute_scores(model[0], rows.compute_fill_values()) + model[1]
        return family.compute_deviance(rows.y, scores) @ weight

    def fit_rival(solver, X, tol):
        with warnings.catch_warnings(action="ignore"):
            return create_rival(family, solver, tol).fit(X, rows.y, sample_weight=rows.weight)

    def is_rival_accurate(X, model):
        if isinstance(model, GeneralizedLinearRegressor):
            scores = model.linear_predictor(X)
        else:
            scores = X @ model.coef_.ravel() + model.intercept_
        return family.compute_deviance(rows.y, scores) @ weight <= max_deviance

    def fit_frame(**options):
        return fit_fairlab(family, encode_rows(frame, y, sample_weight), **options)

    default_seconds, model = measure_seconds(fit_frame)
    max_deviance = compute_deviance(model) * (1 + ACCURACY)
    seconds = measure_accurate_fit(
        lambda tol: fit_frame(tolerance=tol), lambda model: compute_deviance(model) <= max_deviance
    )
    rivals = [(np.inf, np.inf, "none")]
    for solver, build_input in candidates:
        build_seconds, X = measure_seconds(partial(build_input, frame))
        fit_seconds = measure_accurate_fit(
            partial(fit_rival, solver, X), partial(is_rival_accurate, X), min(rivals)[0]
        )
        rivals.append((build_seconds + fit_seconds, fit_seconds, solver))
    rival_seconds, _, solver = min(rivals)
    label = "Ridge" if name == "gaussian" and solver != "glum" else solver
    ratios = rival_seconds / seconds, min(rival[1] for rival in rivals) / seconds
    return name, seconds, default_seconds, label, rival_seconds, *ratios


def bemtpl97():
    """Postcodes without a claim are left out, since no solver could reach an optimum with them."""
    path = Path(os.environ.get("FAIRLAB_DATA", ""), "insurance-pricing/beMTPL97.csv.gz")
    if not path.exists():
        print(f"Skipped: {path} is not in the directory that FAIRLAB_DATA names.")
        return
    policies = pd.read_csv(path, dtype={"postcode": str})
    policies = policies.assign(any_claim=policies.nclaims > 0, one=1.0)
    has_claims = policies.groupby("postcode").any_claim.transform("any")
    inputs = ["coverage", "ageph", "bm", "power", "agec", "fuel", "use", "fleet"]
    candidates = [
        ("glum", pd.DataFrame),
        ("newton-cholesky", build_design),
        ("lbfgs", partial(build_design, standardize=True)),
    ]

    def iterate_lines():
        for case, frame, columns in [
            ("8 inputs", policies, inputs),
            ("with postcode", policies[has_claims], [*inputs, "postcode"]),
        ]:
            for name, target, exposure in [
                ("poisson", "nclaims", "expo"),
                ("gamma", "amount", "nclaims"),
                ("tweedie", "amount", "expo"),
                ("binomial", "any_claim", "one"),
                ("gaussian", "amount", "expo"),
            ]:
                kept = frame[frame[exposure] > 0]
                weight = kept[exposure].to_numpy(float)
                y = kept[target].to_numpy(float) / weight
                text_columns = kept[columns].select_dtypes(exclude="number").columns
                features = kept[columns].astype(dict.fromkeys(text_columns, "category"))
                dense = [] if "postcode" in columns else [("glum", build_design)]
                yield case, *compare_solvers(name, features, y, weight, dense + candidates)

    table(f"beMTPL97, within {ACCURACY:g} of the minimum deviance", HEADER, iterate_lines())


def million():
    """The inputs share one factor, which gives each pair a correlation of 0.2."""
    rng = np.random.default_rng(0)
    row_count = 10**6
    columns = rng.normal(size=(50, row_count))
    columns += 0.5 * rng.normal(size=row_count)
    scores = rng.normal(0, 0.07, 50) @ columns - 1
    counts = rng.poisson(np.exp(scores)).astype(float)
    targets = {
        "poisson": counts,
        "gamma": rng.gamma(2.0, np.exp(scores)),
        "tweedie": rng.gamma(2 * counts),
        "binomial": (rng.logistic(size=row_count) < scores).astype(float),
        "gaussian": scores + rng.normal(size=row_count),
    }
    frame = pd.DataFrame(columns.T, copy=False).add_prefix("x")
    candidates = [  # the inputs have one scale, so no rival needs to standardize them
        ("lbfgs", pd.DataFrame.to_numpy),
        ("lbfgs", np.ascontiguousarray),
        ("newton-cholesky", pd.DataFrame.to_numpy),
        ("glum", pd.DataFrame.to_numpy),
    ]
    table(
        f"A million rows, within {ACCURACY:g} of the minimum deviance",
        HEADER,
        (
            ("50 inputs", *compare_solvers(name, frame, y, None, candidates))
            for name, y in targets.items()
        ),
    )


if __name__ == "__main__":
    main(bemtpl97, million)
