"""scipy.sparse, imported on first use: it takes longer to load than all that a query needs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scipy import sparse
else:

    class _Sparse:
        def __getattr__(self, name: str) -> Any:
            return getattr(import_module("scipy.sparse"), name)

    sparse = _Sparse()

__all__ = ["sparse"]
