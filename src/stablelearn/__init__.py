"""Prediction that stays accurate when the training data is biased or its columns are manipulated."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stablelearn._core.version import __version__ as __version__

if TYPE_CHECKING:
    from stablelearn import datasets, plots, shifts, vision
    from stablelearn._audit.images import audit_images
    from stablelearn._audit.result import Audit
    from stablelearn._audit.run import audit
    from stablelearn._balancing import balancing_weights
    from stablelearn._core.exceptions import LeakageWarning, StableLearnWarning
    from stablelearn._estimators.balanced import BalancedRegressor
    from stablelearn._estimators.crlr import CRLRClassifier
    from stablelearn._estimators.crlvq import CRLVQClassifier, relevance_path
    from stablelearn._estimators.stable import StableClassifier
    from stablelearn._estimators.stable_regressor import StableRegressor
    from stablelearn._estimators.two_step import TwoStepClassifier
    from stablelearn._files.model import load, save
    from stablelearn._files.reading import read_table
    from stablelearn._roles import discover_roles
    from stablelearn._tables.declaring import declare

__all__ = [
    "Audit",
    "BalancedRegressor",
    "CRLRClassifier",
    "CRLVQClassifier",
    "LeakageWarning",
    "StableClassifier",
    "StableLearnWarning",
    "StableRegressor",
    "TwoStepClassifier",
    "audit",
    "audit_images",
    "balancing_weights",
    "datasets",
    "declare",
    "discover_roles",
    "load",
    "plots",
    "read_table",
    "relevance_path",
    "save",
    "shifts",
    "vision",
]

# Names load on first use, so that `stablelearn --help` does not wait for scikit-learn.
_HOMES = {
    "Audit": "_audit.result",
    "BalancedRegressor": "_estimators.balanced",
    "CRLRClassifier": "_estimators.crlr",
    "CRLVQClassifier": "_estimators.crlvq",
    "LeakageWarning": "_core.exceptions",
    "StableClassifier": "_estimators.stable",
    "StableLearnWarning": "_core.exceptions",
    "StableRegressor": "_estimators.stable_regressor",
    "TwoStepClassifier": "_estimators.two_step",
    "audit_images": "_audit.images",
    "audit": "_audit.run",
    "balancing_weights": "_balancing",
    "declare": "_tables.declaring",
    "discover_roles": "_roles",
    "load": "_files.model",
    "read_table": "_files.reading",
    "relevance_path": "_estimators.crlvq",
    "save": "_files.model",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
