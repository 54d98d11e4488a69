"""Searches that were written for documents, usually by a language model."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from corpora.columns import as_id
from corpora.decoding import encodable
from corpora.errors import InputError
from corpora.formats.json_values import read_values
from corpora.records import File, Written
from corpora.streams import open_stream, quote

LONGEST_SEARCH = 1000  # characters
_FORM = '{"_id": "a.md", "queries": ["one search", "another"]}'


def read_written(source: File | Mapping[str, Any] | Iterable[Any]) -> list[Written]:
    """From a JSONL file, from its records, or from a mapping of ids to lists of searches."""
    if isinstance(source, File):
        with open_stream(Path(source)) as stream:
            name = stream.name
            found = [_entry(record, stream.place(line)) for line, record in read_values(stream)]
    elif isinstance(source, Iterable):
        if isinstance(source, Mapping):
            source = [{"_id": id, "queries": searches} for id, searches in source.items()]
        name = "written"
        found = [_entry(record, f"written, entry {n}") for n, record in enumerate(source, 1)]
    else:
        raise InputError(f"written takes a file, or records such as {_FORM}")
    if not any(entry.searches for entry in found):
        raise InputError(f"{name} holds no searches")
    return found


def _entry(record: Any, place: str) -> Written:
    searches = record.get("queries") if isinstance(record, Mapping) else None
    if not isinstance(searches, list | tuple):
        raise InputError(f"{place}: expected a record such as {_FORM}")
    for search in searches:
        if not isinstance(search, str) or len(search) > LONGEST_SEARCH:
            raise InputError(
                f"{place}: a search is text of at most {LONGEST_SEARCH:,} characters, "
                f"not {quote(search)}"
            )
    if not isinstance(passage := record.get("passage", ""), str):
        raise InputError(f"{place}: the passage is a digest as text, not {quote(passage)}")
    texts = filter(None, (" ".join(encodable(search).split()) for search in searches))
    id = as_id(record.get("_id", record.get("id")), place)
    return Written(id, tuple(dict.fromkeys(texts)), passage)
