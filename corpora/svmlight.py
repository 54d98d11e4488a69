"""Labelled sparse vectors in svmlight's form: `label column:value ...`."""

import math
from array import array
from pathlib import Path

import numpy as np
from scipy.sparse import csr_matrix

from corpora.errors import InputError
from corpora.streams import open_stream, quote


def read_svmlight(path: str | Path) -> tuple[csr_matrix, np.ndarray]:
    """The vectors and their labels, which are integers if all of them are whole.

    Columns count from 1, unless the file has a column 0. scikit-learn's reader is not used
    because its errors name no line.
    """
    labels, values = array("d"), array("d")
    columns, starts = array("i"), array("q", [0])
    with open_stream(path) as stream:
        for number, line in enumerate(stream.lines(), 1):
            cells = line.partition("#")[0].split()
            if not cells:
                continue
            cell, previous = cells[0], -1
            try:
                labels.append(_finite(cell))
                for cell in cells[1:]:
                    column, _, value = cell.partition(":")
                    if column == "qid":
                        continue
                    if int(column) <= previous:
                        raise ValueError
                    columns.append(previous := int(column))
                    values.append(_finite(value))
            except (ValueError, OverflowError):
                raise stream.error(
                    number,
                    f"expected a label, then column:value in rising columns, not {quote(cell)}",
                ) from None
            starts.append(len(columns))
    if not labels:
        raise InputError(f"{stream.name} holds no vectors")
    indices = np.array(columns)
    if indices.size and indices.min() > 0:
        indices -= 1
    shape = (len(labels), int(indices.max(initial=-1)) + 1)
    matrix = csr_matrix((np.array(values), indices, np.array(starts)), shape=shape)
    targets = np.array(labels)
    whole = np.all((targets == np.round(targets)) & (np.abs(targets) < 2**53))
    return matrix, targets.astype(np.int64) if whole else targets


def _finite(cell: str) -> float:
    if not math.isfinite(number := float(cell)):
        raise ValueError
    return number
