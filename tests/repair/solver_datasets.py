"""The public data sets of the repair's reference figures, as samples."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tests.repair.solver_oracle import Sample

FILES = {
    "adult": "adult.csv",
    "communities": "communities-dataset/communities-clean.csv",
    "compas": "compas-scores-two-years.csv",
}


def build_sample(inputs, target, attribute):
    blocks = [pd.get_dummies(inputs[[name]]).to_numpy(dtype=float) for name in inputs]
    target = np.asarray(target, dtype=float)
    return Sample(
        design=np.hstack(blocks),
        widths=[block.shape[1] for block in blocks],
        attributes=np.asarray(attribute, dtype=float)[:, None],
        target=(target - target.mean()) / target.std(),
        epsilon=0.05,
    )


def load_sample(name, path, epsilon):
    table = pd.read_csv(path, skipinitialspace=True)
    if name == "adult":
        inputs = table.drop(columns=["class", "sex", "education"])
        sample = build_sample(inputs, table["class"].str.contains(">"), table["sex"] == "Male")
    elif name == "compas":
        table = table[table["race"].isin(["Caucasian", "African-American"])]
        inputs = table.filter(regex="^(sex|age|juv_.*_count|priors_count|c_charge_degree)$")
        sample = build_sample(inputs, table["two_year_recid"], table["race"] == "Caucasian")
    else:
        table.columns = table.columns.str.lower()
        dropped = table.filter(regex="^racepct|.percap$|^communityname$|^violentcrimesperpop$")
        attribute = table["racepctblack"] - table["racepctwhite"]
        inputs = table.drop(columns=dropped.columns)
        sample = build_sample(inputs, table["violentcrimesperpop"], attribute)
    return replace(sample, epsilon=epsilon)
