"""Judgments, pairs, clicks and feedback as rows of the `supervision` table."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from hashlib import blake2b
from itertools import count
from typing import Any

from corpora.errors import InputError
from corpora.records import Impression, Pair
from indexer.fields.metadata import field_name
from indexer.model.supervision import (
    WHOLE_DOCUMENT,
    Judgments,
    Labels,
    Mark,
    PassageJudgments,
    Supervision,
    as_labels,
    query_key,
)
from indexer.store import search_log
from indexer.store.sql import Tables
from indexer.store.store import Store

# The documents that a row of each kind names, from its key and its value.
_NAMED_IDS: dict[str, Callable[[Any, Any], list[str]]] = {
    "judgments": lambda key, _: key[1:],
    "model-labelled": lambda key, _: key[1:],
    "feedback": lambda key, _: key[1:2],  # a passage's offset may follow
    "pairs": lambda key, _: key,
    "clicks": lambda _, impression: [*impression[1], *impression[2]],
}


def store_supervision(tables: Tables, supervision: Supervision) -> None:
    """Giving the same file twice stores it once. Labels are in the documents already."""
    store_judgments(tables, "judgments", supervision.judgments)
    store_judgments(tables, "model-labelled", supervision.model_labelled)
    tables.put_supervision("pairs", ((sorted(p[:2]), p.similar) for p in supervision.pairs))
    tables.put_supervision("clicks", _click_rows(supervision.clicks, set()))


def stored_supervision(tables: Tables, new: Supervision) -> Supervision:
    """All that is stored, with what is about to be. Feedback overrules a judgment."""
    pairs = [Pair(a, b, similar) for (a, b), similar in tables.supervision("pairs")]
    clicks = [Impression(q, tuple(s), tuple(c)) for _, (q, s, c) in tables.supervision("clicks")]
    judged, labelled = (stored_judgments(tables, kind) for kind in ("judgments", "model-labelled"))
    stored = Supervision(judged, pairs, clicks, model_labelled=labelled)
    logged = Supervision(clicks=search_log.impressions(tables))
    return stored.updated(logged).updated(new).updated(_feedback_supervision(tables))


def store_judgments(tables: Tables, kind: str, judgments: Judgments) -> None:
    entries = (([text, id], g) for text, grades in judgments.items() for id, g in grades.items())
    tables.put_supervision(kind, entries)


def stored_judgments(tables: Tables, kind: str) -> Judgments:
    """A document that was judged passage by passage has the grade of its best one."""
    judgments: Judgments = {}
    for (text, id, *_), grade in tables.supervision(kind):
        grades = judgments.setdefault(text, {})
        grades[id] = max(grade, grades.get(id, grade))
    return judgments


def stored_marks(tables: Tables) -> list[Mark]:
    rows = tables.supervision("feedback")
    return [Mark(query, id, grade, *start) for (query, id, *start), grade in rows]


def _feedback_supervision(tables: Tables) -> Supervision:
    passages: PassageJudgments = {}
    for query, id, grade, start in stored_marks(tables):
        passages.setdefault((query, id), {})[WHOLE_DOCUMENT if start is None else start] = grade
    return Supervision(stored_judgments(tables, "feedback"), passages=passages)


def stored_labels(tables: Tables, name: str) -> Labels:
    if labels := as_labels(tables.field_values(field_name(name))):
        return labels
    if field_name(name) == "folder":
        raise InputError("--labels folder needs files in sub-folders, one sub-folder a class")
    fields = ", ".join(tables.field_names()[:20]) or "none"
    raise InputError(f"no document has the field {name!r} for --labels; their fields are: {fields}")


def supervised_ids(tables: Tables) -> set[str]:
    """Every document id that some supervision names."""
    return search_log.clicked_ids(tables) | {
        id
        for kind, named in _NAMED_IDS.items()
        for row in tables.supervision(kind)
        for id in named(*row)
    }


def unmatched_counts(tables: Tables) -> dict[str, int]:
    """How many entries of each kind name a document that the index does not hold.

    A line of a click log counts only if a document that was clicked is missing.
    """
    entries = [
        (kind, value[2] if kind == "clicks" else named(key, value))
        for kind, named in _NAMED_IDS.items()
        for key, value in tables.supervision(kind)
    ]
    held = tables.numbers_by_id(id for _, ids in entries for id in ids)
    return dict(Counter(kind for kind, ids in entries if any(id not in held for id in ids)))


def rename_in_supervision(tables: Tables, new_ids: Mapping[str, str]) -> None:
    """All ids change at once, so two documents may swap theirs."""

    def renamed(ids: Iterable[str]) -> tuple[str, ...]:
        return tuple(new_ids.get(id, id) for id in ids)

    search_log.rename_documents(tables, new_ids)
    for kind, named in _NAMED_IDS.items():
        rows = [row for row in tables.supervision(kind) if new_ids.keys() & named(*row)]
        for key, _ in rows:
            tables.delete_supervision(kind, key)
        if kind == "clicks":
            log = [Impression(query, renamed(s), renamed(c)) for _, (query, s, c) in rows]
            rows = _click_rows(log, {tuple(key) for key, _ in tables.supervision(kind)})
        elif kind == "pairs":
            rows = [(sorted(renamed(pair)), similar) for pair, similar in rows]
        else:
            rows = [([query, new_ids[id], *start], grade) for (query, id, *start), grade in rows]
        tables.put_supervision(kind, rows)


def erase_unmatched(tables: Tables) -> None:
    """Drop what is said about absent documents. Where one was only shown, it loses its id."""
    named = supervised_ids(tables) | search_log.shown_ids(tables) | {r[1] for r in tables.pins()}
    absent = named - tables.numbers_by_id(named).keys()
    for kind, ids in _NAMED_IDS.items():
        for key, value in list(tables.supervision(kind)):
            if absent.intersection(value[2] if kind == "clicks" else ids(key, value)):
                tables.delete_supervision(kind, key)
    tables.replace_pins([row for row in tables.pins() if row[1] not in absent])
    rename_in_supervision(tables, {id: f"(erased {n})" for n, id in enumerate(sorted(absent))})


def _click_rows(log: Iterable[Impression], taken: set[tuple]) -> list[tuple[Any, Any]]:
    """A line's key is its digest and a serial number, since a repeat is more evidence."""
    serials: dict[str, count[int]] = {}
    rows: list[tuple[Any, Any]] = []
    for impression in log:
        digest = blake2b(json.dumps(impression).encode(), digest_size=12).hexdigest()
        serial = next(n for n in serials.setdefault(digest, count(1)) if (digest, n) not in taken)
        rows.append(([digest, serial], impression))
    return rows


def put_feedback(store: Store, mark: Mark) -> None:
    """A verdict on a whole document replaces those on its passages.

    It needs no writer's lock, so it works during `learn`.
    """
    query, id, grade, start = mark._replace(query=query_key(mark.query))
    if not query:
        raise InputError("feedback needs the query that it is about")
    with store.changing() as tables:
        store.manifest(tables)  # This refuses a missing index, or a newer format.
        if not (known := tables.numbers_by_id([id])):
            raise InputError(f"the index has no document {id!r}")
        key: list = [query, *known]
        if start is None:
            tables.delete_supervision_under("feedback", key)
        else:
            (document,) = tables.documents_by_number(known.values()).values()
            if start > len(document.text):
                raise InputError(
                    f"no passage of {id!r} starts at {start:,}: it has only "
                    f"{len(document.text):,} characters"
                )
            key.append(start)
        tables.put_supervision("feedback", [(key, grade)])
        tables.commit()


def delete_feedback(store: Store, query: str, id: str, start: int | None) -> None:
    """Without `start`, the verdicts on the document's passages go too."""
    with store.changing() as tables:
        if start is None:
            tables.delete_supervision_under("feedback", [query_key(query), id])
        else:
            tables.delete_supervision("feedback", [query_key(query), id, start])
        tables.commit()
