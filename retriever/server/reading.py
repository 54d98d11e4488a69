"""The answers that HTTP and MCP share. They name no file of this machine."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, Literal

from pydantic_core import to_json

from corpora.errors import InputError
from corpora.records import Document
from indexer.fields.metadata import as_number, as_time
from retriever import Hit, Hits, Retriever
from retriever.query.request import Request
from retriever.searcher import described
from retriever.server import schemas
from retriever.snippets.highlighting import Highlighter
from retriever.snippets.stretches import below_title, highlighter_for, snippets, summary

_MOST_FIELDS = 50
_MOST_VALUES = 50
_SPELT_FROM = 10_000  # characters of a hit
_SEARCH_OPTIONS = (
    *("typos", "syntax", "prefix", "vector", "offset", "sort", "count", "match", "distinct"),
    *("facets", "facet_limit", "facet_query", "refine"),
)
# How the page searches. Whoever tunes it must see what its users do.
AS_THE_PAGE: dict[str, Any] = {"syntax": True, "prefix": True, "count": True}

Encoded = tuple[bytes, list[str]]  # an answer as JSON, and the ids of its hits


class UnknownDocumentError(InputError):
    def __init__(self, id: str) -> None:
        super().__init__(f"the index has no document {id!r}")


def search(index: Retriever, asked: schemas.Search) -> schemas.Hits:
    return schemas.Hits(**search_as_json(index, asked))


def search_as_json(index: Retriever, asked: schemas.Search) -> dict[str, Any]:
    """The fields of `schemas.Hits` that have a value, ready to send."""
    own = {name: getattr(asked, name) for name in _SEARCH_OPTIONS}
    hits = index.search(asked.query, **own, **_options(asked))
    return _answer(index, hits, asked)


def encoded_search(index: Retriever, asked: schemas.Search) -> Encoded:
    answer = search_as_json(index, asked)
    return to_json(answer, inf_nan_mode="null"), [hit["id"] for hit in answer["hits"]]


def similar(index: Retriever, asked: schemas.Similar) -> schemas.Hits:
    fetch(index, asked.id)  # An unknown id has an error of its own.
    return schemas.Hits(**_answer(index, index.similar(asked.id, **_options(asked)), asked))


def rerank(index: Retriever, asked: schemas.Rerank) -> schemas.Hits:
    candidates = [c if isinstance(c, str) else as_document(c) for c in asked.candidates]
    hits = index.rerank(
        asked.query,
        candidates,
        vector=asked.vector,
        vectors=asked.vectors,
        min_confidence=asked.min_confidence,
    )
    return schemas.Hits(hits=shown(index, sought(index, asked.query), hits))


def fetch(index: Retriever, id: str) -> Document:
    if (document := index.get(id)) is None:
        raise UnknownDocumentError(id)
    return document


def as_document(sent: schemas.Document) -> Document:
    """Never a string, which the library would take for a file's name."""
    return Document(sent.id, sent.text, sent.title, sent.metadata)


def facets(index: Retriever) -> list[schemas.Facet]:
    with index.store.reading() as (tables, _, _):
        names = tables.field_names()[:_MOST_FIELDS]
        found = {name: tables.commonest_values(name, _MOST_VALUES + 1) for name in names}
    return [
        schemas.Facet(
            name=name,
            values=dict(islice(values.items(), _MOST_VALUES)),
            complete=len(values) <= _MOST_VALUES,
            kind=_kind(values),
        )
        for name, values in found.items()
    ]


def warm(index: Retriever) -> None:
    """Load the index and any encoder, so that no client waits for them."""
    with index.store.reading() as commit:
        some = [f"{d.title} {d.text[:200]}" for _, d in islice(commit.tables.documents(), 5)]
    text = " ".join(some)[: schemas.LONGEST_QUERY] or "nothing"
    model = index.model
    vector = None if model.can_encode else [1.0] * model.encoding_width or None
    search(index, schemas.Search(query=text, k=1, explain=True, vector=vector))


def _options(asked: schemas.Options) -> dict:
    names = ("k", "where", "exact", "group", "explain", "min_confidence")
    return {name: getattr(asked, name) for name in names}


def _answer(index: Retriever, hits: Hits, asked: schemas.Options) -> dict[str, Any]:
    is_typed = isinstance(asked, schemas.Search) and asked.prefix
    fields = {
        "hits": _marked(index, hits, hits, with_text=asked.with_text, in_titles=is_typed),
        "total": hits.total,
        "facets": hits.facets or None,
        "ranges": hits.ranges or None,
        "corrected": hits.corrected,
        "suggested": hits.suggested,
        "completed": hits.completed,
        "note": None if hits else hits.note,
    }
    return {name: value for name, value in fields.items() if value is not None}


def shown(index: Retriever, search: Hits, hits: list[Hit]) -> list[schemas.MarkedHit]:
    marked = _marked(index, search, hits, with_text=False)
    return [schemas.MarkedHit(**fields) for fields in marked]


def _marked(
    index: Retriever, search: Hits, hits: list[Hit], *, with_text: bool, in_titles: bool = False
) -> list[dict[str, Any]]:
    """For each hit, the fields of `schemas.MarkedHit` that have a value."""
    texts = list(map(below_title, hits))
    marking = highlighter(index, search, [*texts, *(hit.title for hit in hits)])
    found = snippets(marking, texts)
    marked = list(map(summary, hits, found))
    stale = index.stale(hit.id for hit in hits)
    for hit, snippet, fields in zip(hits, found, marked, strict=True):
        if hit.id in stale:
            fields["stale"] = True
        fields["marks"] = snippet.marks
        if in_titles:
            fields["title_marks"] = marking.spans(hit.title[:_SPELT_FROM])
        if with_text:
            fields["text"] = hit.text
        if hit.location:
            del fields["location"]["source"]  # a path of this machine
            if hit.location.page is None:
                del fields["location"]["page"]
        if hit.explanation:
            stems = {stem for part in hit.explanation.values() for stem in part.stems}
            text = f"{search.marked_text} {hit.title} {hit.text[:_SPELT_FROM]}"
            words = _spellings(index, text, stems)
            for part in fields["explanation"].values():
                part["words"] = [words.get(stem, stem) for stem in part["stems"]]
    return marked


def sought(index: Retriever, query: str, *, as_the_page: bool = False) -> Hits:
    """What a search for this text would look for, with no hits."""
    with index.searching() as searcher:
        request = Request(k=1, syntax=as_the_page, prefix=as_the_page)
        return described([], searcher.prepare(query, request))


def highlighter(index: Retriever, search: Hits, texts: list[str]) -> Highlighter:
    with index.searching(needs_tables=False) as searcher:
        analyzer = searcher.model.analyzer
    return highlighter_for(analyzer, search, texts)


def _spellings(index: Retriever, text: str, stems: set[str]) -> dict[str, str]:
    """For each stem, the first word of the text that has it."""
    with index.store.reading() as commit:
        spans = commit.snapshot.model.analyzer.matches(text, stems)
    return {stem: text[start:end].lower() for start, end, stem in reversed(spans)}


def _kind(values: Iterable[str]) -> Literal["text", "number", "date"]:
    if all(as_number(value) is not None for value in values):
        return "number"
    return "date" if all(as_time(value) is not None for value in values) else "text"
