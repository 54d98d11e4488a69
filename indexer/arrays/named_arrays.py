"""Arrays by name, in which a prefix groups those of one part."""

from collections.abc import Mapping

import numpy as np

Arrays = Mapping[str, np.ndarray]


def nested(prefix: str, arrays: Arrays) -> dict[str, np.ndarray]:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Arrays) -> dict[str, np.ndarray]:
    """The inverse of `nested`."""
    start = prefix + "."
    return {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}
