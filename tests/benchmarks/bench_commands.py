"""Every command and estimator, as a whole process and through the API, on tables of many shapes."""

import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

import fairlab
from fairlab.data.readers.locate import locate_data
from tests.benchmarks.harness import FAIRLAB, ROOT, best_time, main, process, table
from tests.benchmarks.tables import generated

SHAPES = (  # rows, inputs, groups, categorical inputs
    (10_000, 5, 2, 0),
    (10_000, 300, 2, 0),
    (100_000, 50, 5, 10),
    (1_000_000, 20, 5, 4),
)
JOBS = ("audit", "proxy", "repair", "strategic", "classify")


class Case(NamedTuple):
    label: str
    path: Path
    group: str = "group"
    outcome: str = "outcome"
    amount: str = "amount"
    decision: str = "decision"
    drop: str = "amount,decision"

    def build_options(self, job):
        job_options = {
            "audit": {"prediction": self.decision},
            "proxy": {},
            "repair": {},
            "strategic": {"tag": self.amount, "drop": self.outcome},
            "classify": {"task": "classifier"},
        }[job]
        return {
            "task": job,
            "protected": self.group,
            "tag": self.outcome,
            "drop": self.drop,
        } | job_options

    def build_command(self, job):
        keys = {key: value for key, value in self.build_options(job).items() if key != "task"}
        flags = (
            f"--{key.replace('tag', 'target').replace('_', '-')}={v}" for key, v in keys.items()
        )
        return [FAIRLAB, job, "--data", self.path, *flags]


def iter_cases():
    def find_data(name):
        return locate_data(name, None, ROOT).path

    compas, default = "compas-scores-two-years.csv", "default_of_credit_card_clients.csv"
    yield Case(
        "COMPAS",
        find_data(compas),
        "race",
        "two_year_recid",
        "priors_count",
        "decile_score",
        "is_recid",
    )
    yield Case(
        "Adult", find_data("adult.csv"), "sex", "class", "hours-per-week", "age", "education"
    )
    yield Case(
        "Default", find_data(default), "SEX", "default payment next month", "LIMIT_BAL", "AGE", "ID"
    )
    for shape in SHAPES:
        yield Case("{:,} × {}, {} groups, {} text".format(*shape), generated(*shape))


def owner():
    """The three commands of the README, with their plots and reports."""
    imports = "import pandas, sklearn.linear_model, matplotlib.figure"
    import_seconds = process(sys.executable, "-c", imports, repeats=7).seconds

    def generate_rows():
        yield f'`python -c "{imports}"`', import_seconds, "", 1
        for line in (
            "run options/compas.json",
            "synth --epsilon 0.1",
            "proxy --data adult.csv --protected sex",
        ):
            usage = process(FAIRLAB, *line.split(), repeats=7)
            yield f"`fairlab {line}`", *usage, usage.seconds / import_seconds

    table("Whole commands", ["command", "s", "MB", "ratio"], generate_rows())


def processes():
    def measure_row(case):
        with tempfile.TemporaryDirectory() as directory:
            lines = [
                [FAIRLAB, "init", "--data", case.path, "--out", f"{directory}/options.json"],
                [FAIRLAB, "check", f"{directory}/options.json"],
                *([*case.build_command(job), "--out", f"{directory}/{job}"] for job in JOBS),
                [
                    FAIRLAB,
                    "predict",
                    f"{directory}/classify",
                    "--data",
                    case.path,
                    "--out",
                    "new.csv",
                ],
            ]
            return case.label, *("{:.1f} / {:,.0f}".format(*process(*line)) for line in lines)

    header = ["table", "init", "check", *JOBS, "predict"]
    table("Each command as a process: seconds / peak MB", header, map(measure_row, iter_cases()))


def api():
    """The memory is the most that NumPy and Python hold beyond the data frame."""

    def measure_call(work):
        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        seconds, value = best_time(work, 1)
        return f"{seconds:.2f} / {peak:,.0f}", value

    def measure_row(case):
        frame = pd.read_csv(case.path)
        cells, results = zip(
            *(measure_call(partial(fairlab.run, case.build_options(job), frame)) for job in JOBS),
            strict=True,
        )
        others = [case.group, case.outcome, case.amount, *case.drop.split(",")]
        x = pd.get_dummies(frame.drop(columns=others), dtype=float).fillna(0)
        y, amount, group = frame[case.outcome], frame[case.amount], frame[case.group]
        model = fairlab.FairLogisticRegression()
        calls = (
            partial(fairlab.predict, results[-1].model, frame),
            partial(model.fit, x, y, sensitive_features=group),
            partial(fairlab.StrategicRegressor().fit, x, amount),
        )
        return case.label, *cells, *(measure_call(call)[0] for call in calls)

    header = ["table", *JOBS, "predict", "FairLogisticRegression", "StrategicRegressor"]
    table(
        "Through the API, from a data frame: seconds / peak MB",
        header,
        map(measure_row, iter_cases()),
    )


def scaling():
    """Through the API, so that starting Python does not flatter the ratio."""
    small, large = (Case("", generated(rows, 20, 5, 4)) for rows in (100_000, 1_000_000))

    def measure_row(label, job, options):
        times = [
            best_time(partial(fairlab.run, case.build_options(job) | options, case.path), 1)[0]
            for case in (small, large)
        ]
        return label, *times, times[1] / times[0]

    variants = [
        *((job, job, {}) for job in JOBS),
        ("audit --control --by", "audit", {"control": "x0,x1", "by": "x19"}),
        ("proxy --family binomial", "proxy", {"family": "binomial"}),
        ("repair --family binomial", "repair", {"family": "binomial"}),
        ("strategic --family gamma", "strategic", {"family": "gamma"}),
        ("classify --min-impact-ratio", "classify", {"min_impact_ratio": 0.8, "num_of_runs": 1}),
    ]
    for _, job, options in variants:  # so that no time includes an import
        fairlab.run(small.build_options(job) | options, generated(2000, 20, 5, 4))
    header = ["job", "100,000 rows, s", "1,000,000 rows, s", "ratio"]
    table("Ten times the rows, from CSV", header, (measure_row(*variant) for variant in variants))


if __name__ == "__main__":
    main(owner, processes, api, scaling)
