"""An index and a query in; hits out. These names are the public interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from corpora.errors import (
    BusyError,
    HdilrError,
    InputError,
    MissingExtraError,
    StorageError,
    UsageError,
)

if TYPE_CHECKING:
    from corpora.records import Document
    from retriever.api import Retriever
    from retriever.hits import Hit, Hits
    from retriever.saved_model import SavedModel

__version__ = "0.1.0"
__all__ = [
    "BusyError",
    "Document",
    "HdilrError",
    "Hit",
    "Hits",
    "InputError",
    "MissingExtraError",
    "Retriever",
    "SavedModel",
    "StorageError",
    "UsageError",
]

_LATE = {
    "Document": "corpora.records",
    "Hit": "retriever.hits",
    "Hits": "retriever.hits",
    "Retriever": "retriever.api",
    "SavedModel": "retriever.saved_model",
}


def __getattr__(name: str) -> Any:
    # So that `hdilr --help` waits for neither NumPy nor SciPy.
    if name in _LATE:
        return getattr(import_module(_LATE[name]), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
