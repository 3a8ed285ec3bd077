"""The classifier's speed: python -m tests.benchmarks.bench_classifier [section...]"""

import time
import tracemalloc
import warnings
from functools import partial
from itertools import product

import numpy as np
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import LogisticRegression

from fairlab.classifier import runner
from fairlab.classifier.estimator import FairLogisticRegression
from fairlab.classifier.sweep import run_sweep
from fairlab.core.parallel import ExecutionContext
from tests.benchmarks.bench_commands import Case
from tests.benchmarks.bench_glm import ACCURACY, measure_accurate_fit
from tests.benchmarks.classifier_cases import (
    generate_table,
    get_arrays,
    load_published_experiment,
    open_dataset,
)
from tests.benchmarks.harness import best_time, geometric_mean, main, process, table
from tests.benchmarks.tables import generated

PUBLISHED = ("compas", "adult", "default", "law_school_race")
CONIC_FITS, PLAIN_FITS = 4, 20


def _sample_fits(experiment, count):
    """Fits of the sweep's folds, drawn at random: rows, penalty, weight and gamma."""
    plan, rng = experiment.plan, np.random.default_rng(0)
    data = get_arrays(experiment)
    for index in range(count):
        train, _ = experiment.split_run(int(rng.integers(plan.spec.num_of_runs)))
        rows, _ = experiment.split_fold(train, int(rng.integers(plan.fold_count)))
        setting = index % 2, rng.choice(plan.weights), rng.choice(plan.gammas)
        yield *(values[rows] for values in data), *setting


def _fit_conic(x, y, group, squared, weight, gamma):
    import cvxpy as cp

    x = np.c_[x, np.ones(len(x))]
    means = [[x[(y == t) & (group == g)].mean(axis=0) for g in (0, 1)] for t in (0, 1)]
    w = cp.Variable(x.shape[1])
    gaps = np.diff(means, axis=1)[:, 0] @ w
    loss = cp.sum(cp.logistic(x @ w)) - y @ x @ w
    penalty = cp.sum_squares(gaps) if squared else cp.norm1(gaps)
    problem = cp.Problem(cp.Minimize(loss + weight * penalty + gamma * cp.sum_squares(w)))
    problem.solve("ECOS")


def _fit_unpenalized(x, y, group, squared, weight, gamma):
    LogisticRegression(C=1 / max(2 * gamma, 1e-6), solver="newton-cholesky").fit(x, y)


def _mean_seconds(fit, cases):
    """The mean time of a fit, after one that is not timed. A failed solve counts as done."""
    from cvxpy import SolverError

    cases, times = list(cases), []
    with warnings.catch_warnings(action="ignore"):
        for case in [cases[0], *cases]:
            start = time.perf_counter()
            try:
                fit(*case)
            except SolverError:
                print("ECOS failed on one fit.")
            times.append(time.perf_counter() - start)
    return np.mean(times[1:])


def sweep():
    """The published sweeps, with all their splitting and measuring, against bare fits."""
    rows = []
    for name in PUBLISHED:
        experiment = load_published_experiment(name, refine=False)
        fits = experiment.plan.fit_count
        fairlab_seconds, _ = best_time(partial(run_sweep, experiment, ExecutionContext()))
        conic = fits * _mean_seconds(_fit_conic, _sample_fits(experiment, CONIC_FITS))
        fit_plain = fits * _mean_seconds(_fit_unpenalized, _sample_fits(experiment, PLAIN_FITS))
        rows.append(
            [
                name,
                fits,
                fairlab_seconds,
                conic,
                fit_plain,
                conic / fairlab_seconds,
                fit_plain / fairlab_seconds,
            ]
        )
    means = [geometric_mean(row[column] for row in rows) for column in (5, 6)]
    table(
        f"The sweep, one thread. cvxpy's time is scaled up from {CONIC_FITS} sampled fits, and "
        f"scikit-learn's from {PLAIN_FITS}",
        ["Sweep", "Fits", "fairlab s", "cvxpy + ECOS s", "newton-cholesky s", "× ECOS", "× plain"],
        [*rows, ["geometric mean", "", "", "", "", *means]],
    )


def cores():
    def iterate_rows():
        fine = {"weight_res": 101, "gamma_res": 21, "test_size": 0.3}
        for name, experiment in [
            ("adult, 101 × 21 grid", load_published_experiment("adult", **fine)),
            (
                "classify, 1,000,000 × 25",
                runner.build_experiment(*open_dataset(generate_table(10**6, 20, 5, 10, 5))),
            ),
            (
                "classify, 100,000 × 300",
                runner.build_experiment(*open_dataset(generate_table(10**5, 300, groups=20))),
            ),
        ]:
            one, two = (
                best_time(partial(run_sweep, experiment, ExecutionContext(j)))[0] for j in (1, 2)
            )
            yield name, one, two, one / two

    table("The second core", ["Sweep", "One s", "Two s", "Speed-up"], iterate_rows())


def _log_loss(x, y, model):
    """`decision_function` is not the log odds: fairlab's subtracts the cutoff."""
    margin = (1 - 2 * y) * (x @ model.coef_[0] + model.intercept_)
    return np.logaddexp(0, margin).sum()


def _penalised_objective(x, y, group, model):
    score = model.decision_function(x)
    gaps = [np.subtract(*(score[(y == t) & (group == g)].mean() for g in (0, 1))) for t in (0, 1)]
    ridge = model.gamma * (model.coef_**2).sum()
    return _log_loss(x, y, model) + model.strength * len(y) * np.abs(gaps).sum() + ridge


def _compare_fit_times(x, y, group):
    def fit_plain(solver, tol):
        return LogisticRegression(C=np.inf, max_iter=1000, solver=solver, tol=tol).fit(x, y)

    def fit_penalized(tol):
        return FairLogisticRegression(0.01, tol=tol).fit(x, y, sensitive_features=group)

    loss, objective = partial(_log_loss, x, y), partial(_penalised_objective, x, y, group)
    max_objective = objective(fit_penalized(1e-8)) * (1 + ACCURACY)
    max_loss = loss(fit_plain("newton-cholesky", 1e-8)) * (1 + ACCURACY)
    fairlab_seconds = measure_accurate_fit(fit_penalized, lambda m: objective(m) <= max_objective)
    rivals = [(np.inf, "none")]
    for solver in ("lbfgs", "newton-cg", "newton-cholesky"):
        fit_rival = partial(fit_plain, solver)
        seconds = measure_accurate_fit(fit_rival, lambda m: loss(m) <= max_loss, min(rivals)[0])
        rivals.append((seconds, solver))
    reference_seconds, solver = min(rivals)
    return fairlab_seconds, solver, reference_seconds, reference_seconds / fairlab_seconds


def fit():
    """Inputs are standardised beforehand, without which lbfgs would be far slower.

    Independent inputs are its best case: it then needs no preconditioner.
    """

    def iterate_rows():
        for shape, shared in product([(1_000_000, 50), (100_000, 300)], (0.5, 0.0)):
            frame = generate_table(*shape, shared=shared)
            y, group = frame.pop("y").to_numpy(), frame.pop("group").cat.codes.to_numpy()
            x = np.ascontiguousarray((frame - frame.mean()) / frame.std())
            del frame
            inputs = "correlated" if shared else "independent"
            yield f"{shape[0]:,} × {shape[1]}", inputs, *_compare_fit_times(x, y, group)

    table(
        f"One penalised fit against an unpenalised one, both within {ACCURACY:g} of their optima",
        ["Table", "Inputs", "fairlab s", "scikit-learn's fastest", "Its s", "Speed-up"],
        iterate_rows(),
    )


def _measure_default_run(shape):
    """The seconds that a default run takes, and the most MB that it allocates."""
    work = partial(runner.run, *open_dataset(generate_table(*shape)), ExecutionContext(), None)
    seconds, _ = best_time(work, 1)
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 2**20


def tables():
    shapes = [
        (10_000, 5, 0, 0, 2),
        (10_000, 300, 0, 0, 2),
        (100_000, 10, 8, 25, 5),
        (100_000, 10, 3, 400, 3),
        (100_000, 300, 0, 0, 20),
        (1_000_000, 20, 5, 10, 20),
    ]
    table(
        "A default classify, five runs with refinement, on one thread",
        ["Rows", "Numbers", "Categories", "Levels", "Groups", "Seconds", "Allocated MB"],
        ((*shape, *_measure_default_run(shape)) for shape in shapes),
    )


def _create_default_run(frame, **options):
    return partial(runner.run, *open_dataset(frame, **options), ExecutionContext(), None)


def groups():
    def iterate_rows():
        first_seconds = None
        for count in (20, 200):
            seconds, _ = best_time(_create_default_run(generate_table(20_000, 10, groups=count)), 2)
            first_seconds = first_seconds or seconds
            yield count, seconds, seconds / first_seconds

    header = ["Groups", "Seconds", "× the first"]
    table("A default classify on 20,000 rows × 10 inputs", header, iterate_rows())


def levels():
    """An input has at most 1,000 levels, so thousands of levels take several inputs."""

    def iterate_rows():
        for input_count in (1, 3):
            frame = generate_table(100_000, 10, input_count, 1000)
            seconds, _ = best_time(_create_default_run(frame, num_of_runs=1), 1)
            rival = GeneralizedLinearRegressor(family="binomial", alpha=1 / len(frame), l1_ratio=0)
            inputs = frame.drop(columns=["group", "y"])
            rival_seconds, _ = best_time(partial(rival.fit, inputs, frame.y), 1)
            yield f"{input_count} × 1,000", seconds, rival_seconds, seconds / rival_seconds

    header = ["Levels", "One run s", "One glum fit s", "× glum"]
    table("One run of classify on 100,000 rows", header, iterate_rows())


def memory():
    case = Case("10,000,000 × 5", generated(10**7, 5, categorical=1))
    usage = process(*case.build_command("classify"), "--jobs=2")
    table("The whole classify command", ["Table", "Seconds", "Peak MB"], [[case.label, *usage]])


def growth():
    def iterate_rows():
        before, frame = None, generate_table(10**7, 8, 2, 5, 4)
        for count in (10**4, 10**5, 10**6, 10**7):
            work = partial(runner.run, *open_dataset(frame[:count]), ExecutionContext(), None)
            seconds, _ = best_time(work, 3 if count < 10**7 else 1)
            yield count, seconds, seconds / before if before else ""
            before = seconds

    table(
        "A default classify as the rows grow",
        ["Rows", "Seconds", "× the row above"],
        iterate_rows(),
    )


if __name__ == "__main__":
    main(sweep, cores, fit, tables, groups, levels, memory, growth)
