"""The log of searches and clicks, in the terms of User Behavior Insights (UBI).

It holds what was asked, shown and chosen, and when. It holds nothing about who asked.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from corpora.decoding import encodable
from corpora.records import Impression
from indexer.model.supervision import query_key
from indexer.store.sql import Tables, checksum
from indexer.store.store import Store

MOST_SEARCHES = 100_000  # Beyond this, the oldest go.
MOST_HITS = 100  # of one search, over all its pages
LONGEST_TEXT = 500  # characters


class LoggedSearch(NamedTuple):
    query_id: str
    timestamp: str
    text: str
    hit_ids: list[str]
    offset: int = 0  # how many hits came on earlier pages
    is_sorted: bool = False  # by a field, and not by relevance


class LoggedEvent(NamedTuple):
    query_id: str
    timestamp: str
    action: str
    object_id: str


class QueryCounts(NamedTuple):
    """How often a query was searched, and how many of those searches ended in each way."""

    query: str
    searches: int
    without_hits: int
    without_click: int  # of the searches that had hits


class Report(NamedTuple):
    searches: int
    with_click: int
    commonest: list[QueryCounts]
    no_hits: list[QueryCounts]
    no_click: list[QueryCounts]

    def to_json(self) -> dict[str, Any]:
        return {
            name: [counts._asdict() for counts in value] if isinstance(value, list) else value
            for name, value in self._asdict().items()
        }


def append(tables: Tables, entries: Iterable[LoggedSearch | LoggedEvent]) -> None:
    tables.create_if_optional("searches")
    tables.create_if_optional("events")
    for entry in entries:
        if isinstance(entry, LoggedSearch):
            _put_search(tables, entry)
        elif entry.object_id in _logged(tables, entry.query_id)[1]:
            _put(tables, "events", entry, "IGNORE")
    too_old = "FROM searches WHERE number <= (SELECT max(number) FROM searches) - ?"
    tables.execute(
        f"DELETE FROM events WHERE query_id IN (SELECT query_id {too_old})", [MOST_SEARCHES]
    )
    tables.execute(f"DELETE {too_old}", [MOST_SEARCHES])


def _put_search(tables: Tables, search: LoggedSearch) -> None:
    """A repeated id continues its search: a later page extends it, and a new text replaces it."""
    text = encodable(search.text[:LONGEST_TEXT])
    row, hit_ids = _logged(tables, search.query_id)
    if search.offset:
        if not row or row[4] != query_key(text) or search.offset != len(hit_ids):
            return  # The ranks of its hits would be wrong.
    elif tables.execute("SELECT 1 FROM events WHERE query_id = ?", [search.query_id]).fetchone():
        return  # Its clicks belong to the hits that are stored.
    hits = json.dumps([*hit_ids[: search.offset], *search.hit_ids][:MOST_HITS])
    (number,) = (
        row[:1] or tables.execute("SELECT ifnull(max(number), 0) + 1 FROM searches").fetchone()
    )
    _put(
        tables,
        "searches",
        (number, *search[:2], text, query_key(text), int(search.is_sorted), hits),
    )


def _logged(tables: Tables, query_id: str) -> tuple[tuple, list[str]]:
    """A search's row and its hits, or nothing of either."""
    row = tables.execute("SELECT * FROM searches WHERE query_id = ?", [query_id]).fetchone()
    return (row, json.loads(row[-2])) if row else ((), [])


def _put(tables: Tables, table: str, row: tuple, on_conflict: str = "REPLACE") -> None:
    places = ", ".join("?" * (len(row) + 1))
    tables.execute(f"INSERT OR {on_conflict} INTO {table} VALUES ({places})", (*row, checksum(row)))


def erase(store: Store) -> int:
    """Erase the log, and the copies of its rows that SQLite would leave in its files.

    Returns how many searches there were.
    """
    with store.changing() as tables:
        if not _exists(tables):
            return 0
        tables.execute("PRAGMA secure_delete = ON")
        tables.execute("DELETE FROM events")
        count = tables.execute("DELETE FROM searches").rowcount
        tables.commit()
        tables.execute("PRAGMA busy_timeout = 2000")  # A long read is not waited for.
        tables.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    store.database.close()  # so that no connection keeps those settings
    return count


def impressions(tables: Tables) -> list[Impression]:
    """Every ranked search for a query that has ever had a click. The others teach nothing."""
    if not _exists(tables):
        return []
    rows = tables.execute(
        """SELECT text, hits,
            (SELECT json_group_array(object_id) FROM events WHERE query_id = searches.query_id)
        FROM searches
        WHERE hits != '[]' AND NOT is_sorted
            AND key IN (SELECT key FROM searches JOIN events USING (query_id))
        ORDER BY number"""
    )
    found = []
    for text, hits, chosen in rows:
        shown, clicked = tuple(dict.fromkeys(json.loads(hits))), json.loads(chosen)
        found.append(Impression(text, shown, tuple(id for id in shown if id in clicked)))
    return found


def clicked_ids(tables: Tables) -> set[str]:
    rows = tables.execute("SELECT object_id FROM events") if _exists(tables) else ()
    return {id for (id,) in rows}


def shown_ids(tables: Tables) -> set[str]:
    rows = tables.execute("SELECT hits FROM searches") if _exists(tables) else ()
    return {id for (hits,) in rows for id in json.loads(hits)}


def rename_documents(tables: Tables, new_ids: Mapping[str, str]) -> None:
    """All ids change at once, so two documents may swap theirs."""
    if not (new_ids and _exists(tables)):
        return
    for *row, hits, _ in tables.execute("SELECT * FROM searches").fetchall():
        if new_ids.keys() & (ids := json.loads(hits)):
            _put(tables, "searches", (*row, json.dumps([new_ids.get(id, id) for id in ids])))
    events = [LoggedEvent(*row[:-1]) for row in tables.execute("SELECT * FROM events")]
    tables.execute("DELETE FROM events")
    for event in events:
        renamed = event._replace(object_id=new_ids.get(event.object_id, event.object_id))
        _put(tables, "events", renamed, "IGNORE")


def query_counts(tables: Tables) -> list[QueryCounts]:
    """Every logged query, commonest first. Letter case and spacing make no new query."""
    if not _exists(tables):
        return []
    rows = tables.execute(
        """SELECT key, count(*), sum(hits = '[]'),
            sum(hits != '[]' AND query_id NOT IN (SELECT query_id FROM events))
        FROM searches GROUP BY key ORDER BY 2 DESC, max(number) DESC"""
    )
    return [QueryCounts(*row) for row in rows]


def report(tables: Tables, limit: int) -> Report:
    counts = query_counts(tables)
    searches = sum(each.searches for each in counts)
    no_hits = sorted((c for c in counts if c.without_hits), key=lambda c: -c.without_hits)
    no_click = sorted((c for c in counts if c.without_click), key=lambda c: -c.without_click)
    with_click = searches - sum(each.without_hits + each.without_click for each in counts)
    return Report(searches, with_click, counts[:limit], no_hits[:limit], no_click[:limit])


def ubi_lines(tables: Tables) -> Iterator[str]:
    """The log as JSONL: each query, followed by its events."""
    if not _exists(tables):
        return
    for _, query_id, timestamp, text, _, is_sorted, hits, _ in tables.execute(
        "SELECT * FROM searches"
    ):
        hit_ids = json.loads(hits)
        common = {"query_id": query_id, "user_query": text}
        records: list[dict[str, Any]] = [
            {"timestamp": timestamp, "query_response_hit_ids": hit_ids}
        ]
        if is_sorted:
            records[0]["query_attributes"] = {"sorted": True}
        events = tables.execute("SELECT * FROM events WHERE query_id = ? ORDER BY 2", [query_id])
        for _, timestamp, action, object_id, _ in events:
            attributes = {
                "object": {"object_id": object_id},
                "position": {"ordinal": hit_ids.index(object_id) + 1},
            }
            records.append(
                {"timestamp": timestamp, "action_name": action, "event_attributes": attributes}
            )
        yield from (json.dumps(common | record) + "\n" for record in records)


def _exists(tables: Tables) -> bool:
    return tables.has("searches") and tables.has("events")
