"""The tables that the classifier's benchmarks run on."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from fairlab.classifier.runner import build_experiment
from fairlab.core.parallel import ExecutionContext
from fairlab.data.dataset import Dataset
from fairlab.data.readers.locate import locate_data
from fairlab.data.readers.source import DataSource
from fairlab.jobs import add_column_requirements
from fairlab.spec.load import build_spec, load_spec
from tests.benchmarks.harness import ROOT


def load_published_experiment(name, **overrides):
    """The experiment of a bundled option file, with its table read."""
    spec = load_spec(ROOT / "options" / f"{name}.json", overrides)
    path = locate_data(spec.file, spec.data_set, spec.base_directory).path
    return build_experiment(
        spec,
        Dataset(
            add_column_requirements(spec),
            [DataSource(path.name, path)],
            path.name,
            ExecutionContext(),
        ),
    )


def read_public_table(name, **read_options):
    """Read a file that is not bundled, from the directory that FAIRLAB_DATA names."""
    return pd.read_csv(Path(os.environ["FAIRLAB_DATA"]) / name, **read_options)


def load_small_cases():
    """Return the design matrix, labels and groups of each small file, by name."""
    students = read_public_table("as-published/student-por.csv", sep=";")
    ricci = read_public_table("as-published/ricci.csv")
    tables = {
        "student": (
            students.drop(columns=["G1", "G2", "G3"]),
            students.G3 >= 12,
            students.sex == "M",
        ),
        "ricci": (ricci[["Position", "Oral", "Written"]], ricci.Combine >= 70, ricci.Race == "W"),
    }
    return {
        name: (
            pd.get_dummies(inputs, drop_first=True).to_numpy(float),
            y.to_numpy(int),
            group.to_numpy(int),
        )
        for name, (inputs, y, group) in tables.items()
    }


def get_arrays(experiment):
    """Return the design matrix, labels and groups of `experiment`."""
    table = experiment.table
    (rows,) = table.partitions.gather()
    design = np.ascontiguousarray(rows.build_design_matrix(rows.compute_fill_values()))
    return design, table.y.astype(int), table.groups.astype(int)


def generate_table(rows, numbers, categories=0, levels=0, groups=2, shared=0.5):
    """Inputs on mixed scales, and levels and groups of very unequal sizes.

    `shared` sets how much the numbers have in common with each other and with the group.
    """
    rng = np.random.default_rng(1)

    def draw_zipf_codes(count):
        shares = 1 / np.arange(1, count + 1)
        return rng.choice(count, rows, p=shares / shares.sum())

    def to_categorical(codes, count):
        return pd.Categorical.from_codes(codes, [f"v{code}" for code in range(count)])

    group, common, columns = draw_zipf_codes(groups), rng.normal(size=rows), {}
    score = 0.3 * rng.normal(size=groups)[group]
    for index in range(numbers):
        values = rng.normal(size=rows) + shared * (common + 0.6 * rng.normal(size=groups)[group])
        score += values * rng.normal() * 1.2 / np.sqrt(numbers)
        columns[f"x{index}"] = values * 10 ** rng.uniform(-1, 3)
    for index in range(categories):
        codes = (draw_zipf_codes(levels) + (rng.random(rows) < 0.2) * group) % levels
        score += rng.normal(size=levels)[codes] / np.sqrt(categories)
        columns[f"c{index}"] = to_categorical(codes, levels)
    truth = (rng.logistic(size=rows) < score).astype(int)
    return pd.DataFrame(columns | {"group": to_categorical(group, groups), "y": truth})


def open_dataset(frame, **options):
    """The spec and the dataset of `fairlab classify` on a generated table, already read."""
    spec = build_spec({"protected": "group", "tag": "y", **options}, needs_file=False)
    dataset = Dataset(
        add_column_requirements(spec),
        [DataSource("generated", frame)],
        "generated",
        ExecutionContext(),
    )
    dataset.load_rows()
    return spec, dataset
