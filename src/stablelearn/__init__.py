"""Classification that stays accurate when the training data is biased or its columns are manipulated."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stablelearn import datasets, plots, shifts, vision
    from stablelearn.auditing import Audit, audit
    from stablelearn.balancing import balancing_weights
    from stablelearn.classifiers.crlr import CRLRClassifier
    from stablelearn.classifiers.crlvq import CRLVQClassifier, relevance_path
    from stablelearn.classifiers.stable import StableClassifier
    from stablelearn.classifiers.two_step import TwoStepClassifier
    from stablelearn.exceptions import LeakageWarning, StableLearnWarning
    from stablelearn.model_file import load, save
    from stablelearn.roles import discover_roles
    from stablelearn.tables.files import read_table

__version__ = "0.1.0"
__all__ = [
    "Audit",
    "CRLRClassifier",
    "CRLVQClassifier",
    "LeakageWarning",
    "StableClassifier",
    "StableLearnWarning",
    "TwoStepClassifier",
    "audit",
    "balancing_weights",
    "datasets",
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
    "Audit": "auditing",
    "CRLRClassifier": "classifiers.crlr",
    "CRLVQClassifier": "classifiers.crlvq",
    "LeakageWarning": "exceptions",
    "StableClassifier": "classifiers.stable",
    "StableLearnWarning": "exceptions",
    "TwoStepClassifier": "classifiers.two_step",
    "audit": "auditing",
    "balancing_weights": "balancing",
    "discover_roles": "roles",
    "load": "model_file",
    "read_table": "tables.files",
    "relevance_path": "classifiers.crlvq",
    "save": "model_file",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
