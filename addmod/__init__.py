"""Sparse additive models and their relatives, from a formula and a data frame."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from addmod.errors import (
    AddmodError,
    ConvergenceWarning,
    DataError,
    DataWarning,
    FormulaError,
    LimitError,
    ModelFileError,
    OptionError,
)
from addmod.version import __version__ as __version__

if TYPE_CHECKING:
    from addmod import datasets
    from addmod.models.cca.model import CCA, cca
    from addmod.models.compare import compare
    from addmod.models.cram.model import CRAM, cram
    from addmod.models.dispatch import model
    from addmod.models.graph.model import Graph, graph
    from addmod.models.pca.model import PCA, pca
    from addmod.models.rkhs.model import RKHS, rkhs
    from addmod.models.sparse_additive import SpAM, spam
    from addmod.storage.model_file import load

# A name's module is imported on first use, so that one method does not pay for the others.
_MODULES = {
    "CCA": "addmod.models.cca.model",
    "CRAM": "addmod.models.cram.model",
    "Graph": "addmod.models.graph.model",
    "PCA": "addmod.models.pca.model",
    "RKHS": "addmod.models.rkhs.model",
    "SpAM": "addmod.models.sparse_additive",
    "cca": "addmod.models.cca.model",
    "compare": "addmod.models.compare",
    "cram": "addmod.models.cram.model",
    "datasets": "addmod.datasets",
    "graph": "addmod.models.graph.model",
    "load": "addmod.storage.model_file",
    "model": "addmod.models.dispatch",
    "pca": "addmod.models.pca.model",
    "rkhs": "addmod.models.rkhs.model",
    "spam": "addmod.models.sparse_additive",
}

__all__ = [
    "CCA",
    "CRAM",
    "PCA",
    "RKHS",
    "AddmodError",
    "ConvergenceWarning",
    "DataError",
    "DataWarning",
    "FormulaError",
    "Graph",
    "LimitError",
    "ModelFileError",
    "OptionError",
    "SpAM",
    "cca",
    "compare",
    "cram",
    "datasets",
    "graph",
    "load",
    "model",
    "pca",
    "rkhs",
    "spam",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'addmod' has no attribute {name!r}")
    module = import_module(_MODULES[name])
    globals()[name] = module if module.__name__ == f"addmod.{name}" else getattr(module, name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*__all__, *_MODULES, "__version__"})
