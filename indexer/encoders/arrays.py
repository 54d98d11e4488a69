"""Vectors that were made elsewhere, as an array, a list or a .npy file."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from corpora.errors import InputError

_BLOCK = 4096  # rows at a time, so that a large file is never copied whole at full precision


def read_vectors(given: Any, dtype: type = np.float32) -> np.ndarray:
    """A row for each text, scaled to unit length. The caller's array is left as it is."""
    name, array = _numbers(given, "vectors")
    if array.shape == (0,):
        array = array.reshape(0, 0)
    elif array.ndim != 2 or not array.shape[1]:
        raise InputError(f"{name} must have a row for each text, but its shape is {array.shape}")
    rows: np.ndarray = np.empty(array.shape, dtype)
    for start in range(0, len(array), _BLOCK):
        block = array[start : start + _BLOCK]
        if not (finite := np.isfinite(block).all(axis=1)).all():
            raise InputError(f"row {start + finite.argmin()} of {name} holds NaN or infinity")
        rows[start : start + _BLOCK] = _unit(block)
    return rows


def read_vector(given: Any) -> np.ndarray:
    """One unit vector, as a single row. It may be given flat, or as that row."""
    name, array = _numbers(given, "vector")
    if array.shape not in ((array.size,), (1, array.size)) or not array.size:
        raise InputError(f"{name} must be one row of numbers, but its shape is {array.shape}")
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity")
    return _unit(array.reshape(1, -1)).astype(np.float32)


def check_count(vectors: np.ndarray, count: int, kind: str) -> None:
    if len(vectors) != count:
        raise InputError(
            f"the number of vectors ({len(vectors):,}) is not the number of {kind} ({count:,}); "
            "give one for each, in the same order"
        )


def as_array(given: Any) -> np.ndarray:
    """NumPy cannot read a PyTorch tensor that is on a GPU, has gradients or holds bfloat16."""
    return np.asarray(given.detach().cpu().float() if hasattr(given, "detach") else given)


def _numbers(given: Any, argument: str) -> tuple[str, np.ndarray]:
    """What to call it in a message, and the array."""
    if isinstance(given, str | os.PathLike):
        name, array = os.fspath(given), _load(Path(given).expanduser())
    else:
        name = f"`{argument}`"
        try:
            array = as_array(given)
        except (RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"{name} must hold only numbers, in rows of one length") from error
    if array.dtype.kind not in "fiu":
        raise InputError(f"{name} must hold only real numbers, in rows of one length")
    return name, array


def _load(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, mode="r")  # This never unpickles.
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except ValueError as error:
        raise InputError(
            f"{path} is not a whole .npy file of numbers; write it with numpy.save"
        ) from error


def _unit(rows: np.ndarray) -> np.ndarray:
    rows = rows.astype(np.float64)
    rows /= np.abs(rows).max(axis=1, keepdims=True).clip(1e-300)  # or their squares could overflow
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.divide(rows, lengths, out=rows, where=lengths > 0)
