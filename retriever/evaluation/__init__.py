"""Is it better on my data? `evaluate` scores systems side by side and returns an `Evaluation`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from retriever.evaluation.experiment import evaluate
    from retriever.evaluation.exports import Evaluation
    from retriever.evaluation.unjudged import compare

__all__ = ["Evaluation", "compare", "evaluate"]
_MODULES = {"Evaluation": "exports", "compare": "unjudged", "evaluate": "experiment"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that commands which evaluate nothing start fast."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
