"""The numerical core of a repair: covariances and a loss in, coefficients and a certificate out."""

from fairlab.repair.solver.ceiling import compute_r2_ceiling
from fairlab.repair.solver.certificate import (
    Certificate,
    ConditionProof,
    LinearBound,
    SemidefiniteBound,
    check_certificate,
)
from fairlab.repair.solver.certification import find_certificate, screen_conditions
from fairlab.repair.solver.problem import (
    LossCallback,
    ProxyCondition,
    QuadraticLoss,
    RepairProblem,
    verify_no_proxy,
)
from fairlab.repair.solver.repair import RepairResult, compute_repair_path, repair_model
from fairlab.repair.solver.subset import SubsetModel, find_best_subset

__all__ = [
    "Certificate",
    "ConditionProof",
    "LinearBound",
    "LossCallback",
    "ProxyCondition",
    "QuadraticLoss",
    "RepairProblem",
    "RepairResult",
    "SemidefiniteBound",
    "SubsetModel",
    "check_certificate",
    "compute_r2_ceiling",
    "compute_repair_path",
    "find_best_subset",
    "find_certificate",
    "repair_model",
    "screen_conditions",
    "verify_no_proxy",
]
