"""`fairlab repair` against `fairlab proxy` in time, and its accuracy on the reference problems."""

import json
import os
import tempfile
from pathlib import Path

import fairlab
from tests.benchmarks.harness import FAIRLAB, main, process, table
from tests.repair.reference_options import build_reference_options

REFERENCE_PROBLEMS = [
    ("adult", 0.05),
    ("adult", 0.02),
    ("communities", 0.3),
    ("communities", 0.05),
    ("compas", 0.05),
    ("compas", 0.02),
]


def compare_command_times():
    """Whole commands with default thresholds. Communities needs FAIRLAB_DATA."""
    adult = ("--data", "adult.csv", "--protected", "sex", "--quiet")
    proxy_seconds = process(FAIRLAB, "proxy", *adult, repeats=2).seconds
    usages = {"Adult": process(FAIRLAB, "repair", *adult, repeats=2)}
    if os.environ.get("FAIRLAB_DATA"):
        options = build_reference_options("communities", None)
        for key in ("epsilon", "margin", "test_size"):
            del options[key]
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "communities.json")
            path.write_text(json.dumps(options))
            usages["Communities"] = process(FAIRLAB, "run", path, "--quiet")
    table(
        f"fairlab repair, where fairlab proxy takes {proxy_seconds:.2f} s on Adult",
        ["Data", "Seconds", "Ratio to that", "Peak MB"],
        [
            (name, usage.seconds, usage.seconds / proxy_seconds, usage.megabytes)
            for name, usage in usages.items()
        ],
    )


def measure_reference_accuracy():
    def generate_rows():
        for name, epsilon in REFERENCE_PROBLEMS:
            if name == "communities" and not os.environ.get("FAIRLAB_DATA"):
                continue
            result = fairlab.run(build_reference_options(name, epsilon))
            accuracy = result["summary"].set_index("model")["deviance_explained"]
            values = accuracy[["original", "dropped_inputs", "repaired"]]
            ceiling = result.details["r_squared_ceiling"]
            yield name, epsilon, *(f"{value:.4f}" for value in (*values, ceiling))

    header = ["Data", "ε", "Original", "Inputs dropped", "Repaired", "Ceiling"]
    table("R² on all rows, with no margin", header, generate_rows())


if __name__ == "__main__":
    main(compare_command_times, measure_reference_accuracy)
