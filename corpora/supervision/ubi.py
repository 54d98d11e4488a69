"""User Behavior Insights logs, in which queries and events are joined by `query_id`."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from corpora.columns import as_id, as_ids, as_number, as_query, listing, plain, spellings
from corpora.errors import InputError
from corpora.formats import json_values, tables
from corpora.notes import log
from corpora.records import Impression
from corpora.streams import Stream, quote

_HITS = ("query_response_hit_ids", "query_response_object_ids")
_INDEX = "event_attributes.position.ordinal.index"
_MARK = re.compile(rf"\b({'|'.join(_HITS)}|event_attributes)\b")
_NAMES = spellings([["query_id", "user_query", "action_name", *_HITS]])
_CHOICES = spellings([["click", "click_through", "add_to_cart", "purchase"]])
_BULK_ACTIONS = ({"index"}, {"create"})


@dataclass
class _Search:
    text: str = ""
    hits: list[str] = field(default_factory=list)
    impressions: dict[str, float] = field(default_factory=dict)  # id -> its position
    chosen: set[str] = field(default_factory=set)


def is_ubi(stream: Stream) -> bool:
    return _MARK.search(stream.head) is not None


def read_ubi(streams: Iterable[Stream], name: str) -> list[Impression]:
    """The searches of a log whose queries and events may be in any file and any order."""
    searches: dict[str, _Search] = {}
    other_actions: Counter[str] = Counter()
    unplaced = 0
    for place, record in (entry for stream in streams for entry in _records(stream)):
        action = record.get("action_name") or None
        if action is None and not record.keys() & {"user_query", *_HITS}:
            raise InputError(
                f"{place}: expected a query with 'user_query' or an event with 'action_name', "
                f"not the fields {listing(record)}"
            )
        is_choice = plain(action) in _CHOICES
        if action is not None and not is_choice and plain(action) != "impression":
            other_actions[str(action)] += 1
            continue
        if record.get("query_id") in ("", None):
            unplaced += is_choice
            continue
        id_ = as_id(record["query_id"], place, "query_id")
        search = searches.setdefault(id_, _Search())
        text = as_query(record.get("user_query"), place)
        if action is None:
            searches[id_] = searches.pop(id_)  # the queries set the order, wherever the events are
            search.text = text or search.text
            search.hits += as_ids(record.get(_HITS[0]) or record.get(_HITS[1]), place, gaps=True)
            continue
        search.text = search.text or text
        if (document := _attribute(record, "object", "object_id", place)) in ("", None):
            unplaced += is_choice
        elif is_choice:
            search.chosen.add(as_id(document, place, "object_id"))
        else:
            ordinal = _attribute(record, "position", "ordinal", place)
            if isinstance(ordinal, dict):
                ordinal = ordinal.get("index")
            position = as_number(record.get(_INDEX, ordinal))
            # An event that gives only a point on the screen keeps its place in the log.
            position = len(search.impressions) if position is None else position
            search.impressions.setdefault(as_id(document, place, "object_id"), position)

    impressions = [_impression(search) for search in searches.values()]
    impressions = [found for found in impressions if found.query and found.shown]
    clicks = sum(len(found.clicked) for found in impressions)
    unplaced += sum(len(search.chosen) for search in searches.values()) - clicks
    if not clicks:
        held = "no click" if impressions else "no query with the results that it showed"
        others = f"; its other events are {listing(other_actions)}" if other_actions else ""
        raise InputError(
            f"{name} holds {held}{' on those results' if impressions and unplaced else ''}. "
            f"Give both the queries and the events, in one file, one folder or two files{others}"
        )
    if unplaced:
        log.warning(
            "%s: clicks left out because the log does not show their query and result: %d",
            *(name, unplaced),
        )
    if other_actions:
        log.warning(
            "%s: events not counted as clicks: %d, named %s",
            *(name, other_actions.total(), listing(other_actions)),
        )
    return impressions


def _impression(search: _Search) -> Impression:
    seen = sorted(search.impressions, key=search.impressions.__getitem__)
    # The engine may list its own numbers for the hits, where the page reports the real ids.
    known = {*seen, *search.chosen}
    are_ids = 2 * len(known.intersection(search.hits)) > len(known)
    shown = tuple(dict.fromkeys(search.hits if are_ids or not seen else seen))
    return Impression(search.text, shown, tuple(id_ for id_ in shown if id_ in search.chosen))


def _records(stream: Stream) -> Iterator[tuple[str, dict[str, Any]]]:
    is_json = json_values.is_json(stream)
    values = (
        json_values.read_values(stream) if is_json else tables.find_table(stream, _NAMES).records()
    )
    for line, value in values:
        for record in _unwrapped(value):
            if not isinstance(record, dict):
                raise stream.error(line, f"expected a query or an event, not {quote(record)}")
            yield stream.place(line), record


def _unwrapped(value: Any) -> list[Any]:
    """The records in a value, which may be as OpenSearch takes them in bulk or returns them."""
    match value:
        case {"hits": {"hits": list(hits)}}:
            return [record for hit in hits for record in _unwrapped(hit)]
        case {"_source": record}:
            return [record]
        case dict() if set(value) in _BULK_ACTIONS:
            return []
        case dict() if not value.keys() & {"query_id", "user_query", "action_name"}:
            lists = [item for item in value.values() if isinstance(item, list)]
            return [record for records in lists for record in records] if lists else [value]
    return [value]


def _attribute(event: dict[str, Any], group: str, name: str, place: str) -> Any:
    """A value under `event_attributes`, which a table holds as JSON or under a dotted name."""
    if (dotted := f"event_attributes.{group}.{name}") in event:
        return event[dotted]
    attributes = event.get("event_attributes") or {}
    try:
        attributes = json.loads(attributes) if isinstance(attributes, str) else attributes
        return (attributes.get(group) or {}).get(name)
    except (ValueError, RecursionError, AttributeError):
        raise InputError(f"{place}: cannot find {dotted} in {quote(attributes)}") from None
