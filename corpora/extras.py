"""Late imports of optional dependencies."""

from importlib import import_module
from types import ModuleType

from corpora.errors import MissingExtraError


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say how to install the extra that provides it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{module} is not installed; in hdilr's checkout, run: pip install '.[{extra}]'"
        ) from error
