"""Click logs: one record for each list of results shown, or one for each result."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from corpora.columns import Columns, Names, as_id, as_ids, as_number, as_query, plain, spellings
from corpora.errors import InputError
from corpora.formats import json_values, tables
from corpora.records import Impression
from corpora.streams import Stream, open_stream, printable, quote, suffix_of
from corpora.supervision import ubi

_QUERY: Names = (
    ("query",),
    ("query_text", "search", "search_query", "user_query", "q", "text"),
)
_SHOWN: Names = (
    ("shown", "results_shown", "shown_ids", "displayed"),
    ("results", "result_ids", "impressions", "doc_ids", "documents", "docs", "hits", "ranking"),
)
_CLICKED: Names = (
    ("clicked", "results_clicked", "clicked_ids", "clicked_id", "is_clicked"),
    ("clicks", "click"),
)
_DOCUMENT: Names = (
    ("doc_id", "document_id", "result_id", "docno"),
    ("doc", "document", "result", "id"),
)
_POSITION: Names = (("position", "rank", "pos"),)
_SEARCH: Names = (
    ("impression_id", "impression", "search_id", "request_id"),
    ("session_id", "session"),
)
_NAMES = spellings(_QUERY, _SHOWN, _CLICKED, _DOCUMENT, _POSITION, _SEARCH)
_SUFFIXES = json_values.SUFFIXES | tables.SUFFIXES | {".log"}
_FLAGS = {"true": True, "yes": True, "y": True, "x": True, "false": False, "no": False, "n": False}

_Records = Iterable[tuple[int, Any]]


def read_clicks(*paths: str | Path) -> list[Impression]:
    """The searches of a log, in order, from files or folders. `query` is the typed text."""
    files = [file for path in paths for file in _log_files(Path(path))]
    # The queries of a User Behavior Insights log may be recognisable only by its events.
    if len(files) > 1 and any(map(ubi.is_ubi, _opened(files))):
        return ubi.read_ubi(_opened(files), " and ".join(map(printable, paths)))
    return [search for stream in _opened(files) for search in _searches(stream)]


def _log_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file()
        and suffix_of(file) in _SUFFIXES
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not files:
        raise InputError(f"the folder {printable(path)} holds no click log in JSON, JSONL or CSV")
    return files


def _opened(files: list[Path]) -> Iterator[Stream]:
    for file in files:
        with open_stream(file) as stream:
            yield stream


def _searches(stream: Stream) -> list[Impression]:
    if ubi.is_ubi(stream):
        return ubi.read_ubi([stream], stream.name)
    records: Iterator[tuple[int, Any]]
    if json_values.is_json(stream):
        records = json_values.read_records(stream, _NAMES)
    else:
        records = tables.find_table(stream, _NAMES).records()
    first = next(records, None)
    if first is None:
        raise InputError(f"{stream.name} holds no searches")
    names = {plain(key) for key in first[1]} if isinstance(first[1], dict) else set()
    by_result = names & spellings(_DOCUMENT) and not names & spellings(_SHOWN)
    return list((_by_result if by_result else _by_search)(stream, chain([first], records)))


def _by_search(stream: Stream, records: _Records) -> Iterator[Impression]:
    fields = {"query": _QUERY, "results shown": _SHOWN, "results clicked": _CLICKED}
    columns = Columns(fields, optional=["results clicked"])
    lacking: tuple[int, Any] | None = None
    has_clicks = False
    for line, record in records:
        place = stream.place(line)
        query, shown, clicked = columns.pick(record, place)
        if columns.keys(record, place)[2] is None:
            lacking = lacking or (line, record)
        else:
            has_clicks = True
        shown = as_ids(shown, place)
        if isinstance(clicked, str) and clicked.strip() in shown:
            clicked = [clicked]
        clicked = as_ids(clicked, place)
        if unseen := [id_ for id_ in clicked if id_ not in shown]:
            raise InputError(
                f"{place}: {quote(unseen[0])} was clicked but is not among the results shown; "
                "give clicks as document ids, not as positions"
            )
        yield Impression(as_query(query, place), shown, clicked)
    if lacking and not has_clicks:  # a search without clicks may omit the field, but not all
        Columns(fields).keys(lacking[1], stream.place(lacking[0]))


def _by_result(stream: Stream, records: _Records) -> Iterator[Impression]:
    columns = Columns(
        {
            "query": _QUERY,
            "document id": _DOCUMENT,
            "click": _CLICKED,
            "position": _POSITION,
            "search id": _SEARCH,
        },
        optional=["position", "search id"],
    )
    searches: list[tuple[str, dict[str, tuple[float, bool]]]] = []
    latest: dict[tuple[str, str], tuple[dict[str, tuple[float, bool]], set[float]]] = {}
    for line, record in records:
        place = stream.place(line)
        query, document, click, position, search = columns.pick(record, place)
        query, document = as_query(query, place), as_id(document, place, "document id")
        rank = line if position is None else as_number(position)
        if rank is None:
            raise InputError(f"{place}: the position must be a number, not {quote(position)}")
        key = (query, str(search))
        results, ranks = latest.get(key, (None, set()))
        # A result or a position that comes round again starts the next search for that query.
        if results is None or document in results or (position is not None and rank in ranks):
            results, ranks = latest[key] = {}, set()
            searches.append((query, results))
        results[document] = (rank, _flag(click, place))
        ranks.add(rank)
    for query, results in searches:
        shown = tuple(sorted(results, key=lambda id_: results[id_][0]))
        yield Impression(query, shown, tuple(id_ for id_ in shown if results[id_][1]))


def _flag(value: object, place: str) -> bool:
    if value is None or value == "":
        return False
    if (count := as_number(value)) is not None:
        return count > 0
    if plain(value) in _FLAGS:
        return _FLAGS[plain(value)]
    raise InputError(f"{place}: a click must be 1 or 0, or true or false, not {quote(value)}")
