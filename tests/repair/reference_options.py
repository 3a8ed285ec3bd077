"""The options of the reference problems: all rows, and no margin."""

import json
from pathlib import Path

_OPTIONS_DIRECTORY = Path(__file__).parents[2] / "options"
_COMPAS = {
    "file": "compas-scores-two-years.csv",
    "protected": "race",
    "tag": "two_year_recid",
    "data_headers": "sex,age,juv_fel_count,juv_misd_count,juv_other_count,priors_count,"
    "c_charge_degree",
    "filters": [{"header": "race", "values": ["Asian", "Hispanic", "Native American", "Other"]}],
}


def build_reference_options(name, epsilon):
    options = _COMPAS
    if name != "compas":
        options = json.loads((_OPTIONS_DIRECTORY / f"{name}_proxy.json").read_text())
    return options | {"task": "repair", "epsilon": epsilon, "margin": 0, "test_size": 0}
