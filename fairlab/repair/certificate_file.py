"""`certificate.json`: the covariances of the saved model's terms, and the proofs on them.

It is by term, not by design column, so it holds no count of a level or of a pair of levels.
"""

from typing import Any

import numpy as np

from fairlab.proxy_analysis.inputs import ProxyInputs
from fairlab.repair.constraints import build_term_problem
from fairlab.repair.solver import Certificate, check_certificate, find_certificate
from fairlab.stats.support import MIN_SUPPORT

FORMAT_VERSION = 1


def certify_model(inputs: ProxyInputs) -> Certificate | None:
    """Return a checked certificate for the model of `inputs`, if one is found."""
    problem = build_term_problem(inputs)
    coefficients = np.ones(problem.column_count)
    certificate = find_certificate(problem, coefficients)
    if certificate is None or not check_certificate(problem, coefficients, certificate):
        return None
    return certificate


def find_withheld_attributes(inputs: ProxyInputs) -> list[int]:
    """Return the groups of under five people, and those from which their figures would follow.

    The covariances of a column's groups sum to 0, so the withheld ones must total five people.
    """
    withheld = set(inputs.suppressed_attributes)
    for column in {inputs.attributes[index].column for index in withheld}:
        labels = inputs.layout.protected[column].labels or ()
        group_sizes = inputs.statistics.group_sizes[column]
        sizes = {
            index: group_sizes[labels.index(attribute.group)]
            for index, attribute in enumerate(inputs.attributes)
            if attribute.column == column
        }
        withheld_size = 0.0
        for index in sorted(sizes, key=sizes.__getitem__):
            if withheld_size < MIN_SUPPORT:
                withheld.add(index)
                withheld_size += sizes[index]
    return sorted(withheld)


def has_rare_term(inputs: ProxyInputs) -> bool:
    """Return whether a term varies in under five rows, whose inputs its covariances would show."""
    pooling = inputs.statistics.support.plan_pooling()
    pairs = enumerate(zip(pooling.layout.terms, inputs.terms.active, strict=True))
    return any(
        is_active and len(term.columns) == 1 and (term.levels or index in pooling.constants)
        for index, (term, is_active) in pairs
    )


def build_certificate_document(
    inputs: ProxyInputs, certificate: Certificate, model_checksum: str
) -> dict[str, Any]:
    """Return the content of `certificate.json`. Covariances are relative to a score of sd 1."""
    problem = build_term_problem(inputs)
    withheld = find_withheld_attributes(inputs)
    attributes = [
        {
            "protected": attribute.protected,
            "group": attribute.group,
            "epsilon": float(problem.epsilons[index]),
            "covariances": problem.attribute_covariances[index].tolist(),
            "exempt_component": certificate.exempt_components[index].tolist(),
            "proofs": [
                {
                    "sign": proof.condition.sign,
                    "epsilon": proof.condition.epsilon,
                    "included": proof.condition.included.astype(int).tolist(),
                    "multipliers": proof.bound.multipliers.tolist(),
                }
                for proof in certificate.proofs
                if proof.condition.attribute == index
            ],
        }
        for index, attribute in enumerate(inputs.attributes)
        if index not in withheld
    ]
    return {
        "format": "fairlab-certificate",
        "format_version": FORMAT_VERSION,
        "model_sha256": model_checksum,
        "delta": problem.delta,
        "terms": inputs.features,
        "exempt": inputs.get_names(inputs.exempt),
        "exempt_tolerance": problem.exempt_tolerance,
        "term_covariance": problem.covariance.tolist(),
        "attributes": attributes,
        "withheld": [
            {"protected": attribute.protected, "group": attribute.group}
            for attribute in map(inputs.attributes.__getitem__, withheld)
        ],
    }
