"""Answer for a linear model: find and remove proxies, narrow gaps, price against misreporting."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairlab.api.commands import predict, run
    from fairlab.api.proxies import find_proxies
    from fairlab.classifier.estimator import FairLogisticRegression
    from fairlab.core.errors import InputError
    from fairlab.repair.estimator import ProxyFreeClassifier, ProxyFreeRegressor
    from fairlab.strategic.estimator import StrategicRegressor

__version__ = "0.2.0"
__all__ = [
    "FairLogisticRegression",
    "InputError",
    "ProxyFreeClassifier",
    "ProxyFreeRegressor",
    "StrategicRegressor",
    "find_proxies",
    "predict",
    "run",
]

# Imported on first use, so that `fairlab --help` loads no numerical library.
_MODULES = {
    "FairLogisticRegression": "classifier.estimator",
    "InputError": "core.errors",
    "ProxyFreeClassifier": "repair.estimator",
    "ProxyFreeRegressor": "repair.estimator",
    "StrategicRegressor": "strategic.estimator",
    "find_proxies": "api.proxies",
    "predict": "api.commands",
    "run": "api.commands",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'fairlab' has no attribute {name!r}")
    return getattr(import_module(f"fairlab.{_MODULES[name]}"), name)
