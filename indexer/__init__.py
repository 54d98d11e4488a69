"""Documents and supervision in; a stored index out. Also the paper's two estimators."""

from typing import TYPE_CHECKING, Any

from indexer.kernels import check_compiled

if TYPE_CHECKING:
    from indexer.metric.estimators import HDILR, HDLR

__all__ = ["HDILR", "HDLR"]

check_compiled()


def __getattr__(name: str) -> Any:
    # scikit-learn takes a second to import, and a query never needs it.
    if name in __all__:
        from indexer.metric import estimators

        return getattr(estimators, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
