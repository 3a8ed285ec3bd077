"""The proxy search against Gurobi, and on wide models."""

import json
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from fairlab import find_proxies
from fairlab.data.readers.locate import locate_data
from tests.benchmarks.harness import FAIRLAB, ROOT, best_time, main, process, table
from tests.benchmarks.tables import generated

OPTIONS = json.loads((ROOT / "options" / "communities_proxy.json").read_text())
CASES = list(product(("pos", "neg"), OPTIONS["epsilon"]))


def communities():
    """The inputs, the attribute and the least-squares coefficients."""
    frame = pd.read_csv(locate_data(OPTIONS["file"], OPTIONS["data_set"], ROOT / "options").path)
    inputs = frame.drop(columns=[*OPTIONS["drop"], OPTIONS["tag"]]).to_numpy()
    coefficients = np.linalg.lstsq(inputs - inputs.mean(axis=0), frame[OPTIONS["tag"]])[0]
    return inputs, (frame.racePctBlack - frame.racePctWhite).to_numpy(), coefficients


def by_gurobi(inputs, attribute, coefficients, direction, epsilon, limit):
    """The paper's Problem 1, on Gurobi's default threads.

    Returns the influence, the bound, the association that its answer really has, and whether
    it was proved.
    """
    import gurobipy as gp

    covariance = np.cov(np.column_stack([attribute, inputs]).T)
    # With this factor, the attribute lies along the first axis.
    terms = np.linalg.cholesky(covariance).T[:, 1:] * coefficients
    settings = {"OutputFlag": 0, "NonConvex": 2, "TimeLimit": limit}
    with gp.Env(params=settings) as env, gp.Model(env=env) as model:
        alpha = model.addMVar(terms.shape[1], ub=1)
        component = model.addMVar(len(terms), lb=-np.inf)
        radius = model.addMVar(())
        model.addConstr(component == terms @ alpha)
        model.addConstr(component[0] == {"pos": 1, "neg": -1}[direction] * epsilon**0.5 * radius)
        model.addConstr(component @ component <= radius * radius)
        model.setObjective(component @ component, gp.GRB.MAXIMIZE)
        model.optimize()
        variance = float(np.sum(terms.sum(axis=1) ** 2))
        solution = terms @ alpha.X
        association = solution[0] ** 2 / max(solution @ solution, 1e-300)
        proved = model.Status == gp.GRB.OPTIMAL
        return model.ObjVal / variance, model.ObjBound / variance, association, proved


def gurobi(cases=CASES, limit=30):
    """Both sides start from the rows in every case, so nothing is shared between thresholds."""
    data = communities()
    ours = []
    theirs = []

    def row(direction, epsilon):
        seconds, result = best_time(
            lambda: find_proxies(*data, epsilon=epsilon, direction=direction), repeats=1
        )
        solution = result["proxies"].iloc[0]
        ours.append((seconds, solution.status == "optimal"))
        spent, (*its, proved) = best_time(
            lambda: by_gurobi(*data, direction, epsilon, limit), repeats=1
        )
        theirs.append((spent, proved))
        figures = (f"{v:z.5f}" for v in (solution.influence, solution.upper_bound, *its))
        return direction, epsilon, *figures, seconds, spent

    header = ["direction", "ε", "influence", "bound", "Gurobi's", "its bound", "its association"]
    header += ["s", "Gurobi's s"]
    table("Communities and Crime, 90 inputs", header, (row(*case) for case in cases))
    (seconds, proved) = np.sum(ours, axis=0)
    (spent, its_proved) = np.sum(theirs, axis=0)
    table(
        f"All {len(cases)} cases, with Gurobi limited to {limit} s on each",
        ["proved", "proved by Gurobi", "s", "Gurobi's s", "times as fast"],
        [(int(proved), int(its_proved), seconds, spent, spent / seconds)],
    )


def run_command(input_count, group_count, *flags):
    """Run `fairlab proxy` on 8,000 rows. Return its usage, its widest gap and its CSV files."""
    with tempfile.TemporaryDirectory() as directory:
        out = Path(directory) / "out"
        usage = process(
            *(FAIRLAB, "proxy", "--data", generated(8000, input_count, group_count)),
            *("--protected", "group", "--target", "amount", "--drop", "decision,outcome"),
            *("--out", out, *flags),
        )
        cases = pd.read_csv(out / "proxies.csv")
        files = [path.read_bytes() for path in sorted(out.glob("*.csv"))]
    assert "undecided" not in set(cases.verdict)
    return usage, f"{(cases.upper_bound / cases.influence - 1).max():.2%}", files


def wide(shapes=((150, 2), (150, 5), (300, 2), (300, 5))):
    """The whole default command, with its curves, plots and report, run twice."""
    imports = "import pandas, sklearn.linear_model, matplotlib.figure"
    import_seconds = process(sys.executable, "-c", imports, repeats=3).seconds

    def measure_row(shape):
        (usage, gap, files), (repeat, _, repeated_files) = (run_command(*shape) for _ in range(2))
        seconds = min(usage.seconds, repeat.seconds)
        return *shape, seconds, seconds / import_seconds, gap, str(files == repeated_files)

    table(
        f"Wide models by default, beside an import time of {import_seconds:.2f} s",
        ["inputs", "groups", "s", "× import", "widest gap", "repeatable"],
        map(measure_row, shapes),
    )


def tighten(shapes=((300, 2), (300, 5)), limit=60):
    """The same with a stated time limit."""

    def measure_row(shape):
        usage, gap, _ = run_command(*shape, "--time-limit", limit)
        return *shape, *usage, gap

    table(
        f"Wide models with a time limit of {limit} s",
        ["inputs", "groups", "s", "peak MB", "widest gap"],
        map(measure_row, shapes),
    )


def time_limit(sizes=(1000, 3000), limit=5):
    """Time `find_proxies` on a given model, including the pass over 5,000 rows."""

    def measure_row(input_count):
        random = np.random.default_rng(0)
        group = random.integers(2, size=5000)
        inputs = random.normal(size=(len(group), input_count))
        inputs += 0.05 * np.outer(group, random.normal(size=input_count))
        coefficients = random.normal(size=input_count)
        seconds, result = best_time(
            lambda: find_proxies(inputs, group, coefficients, time_limit=limit), repeats=1
        )
        return input_count, " and ".join(result["proxies"].verdict), seconds

    table(
        f"Very wide models, with a time limit of {limit} s",
        ["inputs", "verdicts", "s"],
        map(measure_row, sizes),
    )


if __name__ == "__main__":
    main(gurobi, wide, tighten, time_limit)
