"""How format 2 stores the parts of a model that supervision gives."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from indexer.arrays.named_arrays import Arrays, nested, under
from indexer.arrays.strings import Strings, Vocabulary
from indexer.model.classifier import Classifier
from indexer.model.similar_queries import SimilarQueries
from indexer.model.sparse_rows import SparseRows
from indexer.model.supervised import SupervisedParts
from indexer.model.trained_projection import TrainedProjection
from indexer.model.verdicts import Verdicts


class _Layout(NamedTuple):
    """The names of a part's fields, by how each is stored."""

    kind: type
    numbers: tuple[str, ...] = ()  # in the header
    arrays: tuple[str, ...] = ()
    tables: Mapping[str, type[Strings]] = {}
    matrices: tuple[str, ...] = ()


_LAYOUTS = {
    "classifier": _Layout(
        Classifier,
        numbers=("weight", "document_length", "sharpness"),
        arrays=("keys", "idf", "weights", "encoder_weights", "codes"),
        tables={"documents": Vocabulary},
        matrices=("labels",),
    ),
    "projection": _Layout(
        TrainedProjection,
        numbers=("weight",),
        arrays=("basis", "scales"),
        tables={"query_terms": Vocabulary},
    ),
    "similar_queries": _Layout(
        SimilarQueries,
        arrays=("scales",),
        tables={"terms": Vocabulary, "documents": Vocabulary},
        matrices=("postings", "judgments"),
    ),
    "verdicts": _Layout(
        Verdicts,
        arrays=("starts", "text_numbers", "slots", "offsets", "grades"),
        tables={"wordings": Vocabulary, "texts": Strings, "documents": Vocabulary},
    ),
}


def supervised_header(parts: SupervisedParts) -> dict[str, Any]:
    return {
        name: {field: getattr(part, field) for field in layout.numbers}
        for name, layout in _LAYOUTS.items()
        if (part := getattr(parts, name))
    }


def supervised_arrays(parts: SupervisedParts) -> Arrays:
    arrays: dict[str, np.ndarray] = {}
    for name, layout in _LAYOUTS.items():
        if part := getattr(parts, name):
            own = {field: getattr(part, field) for field in layout.arrays}
            for field in layout.tables:
                own |= nested(field, getattr(part, field).arrays)
            for field in layout.matrices:
                own |= nested(field, getattr(part, field)._asdict())
            arrays |= nested(name, own)
    return arrays


def read_supervised(header: Mapping[str, Any], arrays: Arrays) -> SupervisedParts:
    parts = {}
    for name, numbers in header.items():
        layout, own = _LAYOUTS[name], under(name, arrays)
        parts[name] = layout.kind(
            **numbers,
            **{field: own[field] for field in layout.arrays},
            **{field: table(under(field, own)) for field, table in layout.tables.items()},
            **{field: SparseRows(**under(field, own)) for field in layout.matrices},
        )
    return SupervisedParts(**parts)
