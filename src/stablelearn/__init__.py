"""Classification that stays accurate when the training data is biased or its columns are manipulated."""

# Names load on first use, so that `stablelearn --help` does not wait for scikit-learn.
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stablelearn import datasets as datasets

__version__ = "0.1.0"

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
_MODULES = ("datasets", "plots", "shifts", "vision")
__all__ = [*_HOMES, *_MODULES]  # noqa: PLE0604


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
