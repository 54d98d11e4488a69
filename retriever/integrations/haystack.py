"""A Haystack retriever that can be saved and loaded with its pipeline."""

import os
from typing import Any

from corpora.errors import UsageError
from corpora.extras import require
from retriever.integrations.exchange import Index, metadata_of, open_index, unique_id
from retriever.integrations.framework_filters import (
    Filter,
    combination,
    comparison,
    with_standing_filter,
)

require("haystack", "haystack")

# ruff: noqa: E402
from haystack import Document, component, default_to_dict

__all__ = ["HdilrRetriever"]


@component
class HdilrRetriever:
    """`index` is a `Retriever` or its folder; a saved pipeline holds the folder's path.

    `top_k` and `filters` may also be given to `run`. The fields that a run's filters do not name
    are still filtered as they are here.
    """

    def __init__(
        self, index: Index, *, top_k: int = 10, filters: dict[str, Any] | None = None
    ) -> None:
        self.index = open_index(index)
        self.top_k = top_k
        self.filters = filters
        # A relative path is saved as it was given, so that a project's folder can be moved.
        self._path = index if isinstance(index, str | os.PathLike) else index.info()["path"]

    @component.output_types(documents=list[Document])
    def run(
        self, query: str, filters: dict[str, Any] | None = None, top_k: int | None = None
    ) -> dict[str, list[Document]]:
        standing, given = (_where(tree) if tree else None for tree in (self.filters, filters))
        where = with_standing_filter(standing, given)
        hits = self.index.search(query, self.top_k if top_k is None else top_k, where=where)
        return {
            "documents": [
                Document(id=unique_id(h), content=h.text, meta=metadata_of(h), score=h.score)
                for h in hits
            ]
        }

    def to_dict(self) -> dict[str, Any]:
        if self._path is None:
            raise UsageError("an index in memory cannot be saved in a pipeline; give it a path")
        path = os.fspath(self._path)
        return default_to_dict(self, index=path, top_k=self.top_k, filters=self.filters)


def _where(given: dict[str, Any]) -> Filter:
    match given:
        case {"operator": str(operator), "conditions": list(conditions)}:
            return combination(operator, map(_where, conditions))
        case {"field": str(field), "operator": str(operator), "value": value}:
            if not field.startswith("meta."):
                raise UsageError(
                    f"hdilr filters only by metadata, such as meta.year, not {field!r}"
                )
            return comparison(field.removeprefix("meta."), operator, value)
    raise UsageError(
        f"cannot read the filter {given!r}; write "
        '{"field": "meta.year", "operator": ">=", "value": 2020}, or AND or OR over "conditions"'
    )
