"""Late imports of optional dependencies."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from corpora.errors import MissingExtraError


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say how to install the extra that provides it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise _missing(module, extra) from error


def check_installed(package: str, extra: str) -> None:
    """As `require`, without the cost of the import, for a package that another process will use."""
    if find_spec(package) is None:
        raise _missing(package, extra)


def _missing(module: str, extra: str) -> MissingExtraError:
    return MissingExtraError(
        f"{module} is not installed; in hdilr's checkout, run: pip install '.[{extra}]'"
    )
