"""Keep supervision with the content that it was given for, when a write changes ids.

A file is renamed, a row without an id moves up, or a second source puts a folder's name before
every id. In each case one id leaves and another arrives with the same content. If instead an id
passes to other content, its supervision is set aside under an id that no document has. Either
kind of loss is undone when the content returns, since its fingerprint is kept. A copy is no rename:
content that the index held all along never takes over another id's supervision.

A mark names its passage by an offset, which an edit further up would leave on other text. So it
follows the passage's opening words.
"""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import NamedTuple

from corpora.notes import counted, log
from corpora.records import Document
from indexer.model.model import Model
from indexer.store.pins import rename_in_pins, stored_pins
from indexer.store.sql import Tables
from indexer.store.stored_supervision import rename_in_supervision, stored_marks, supervised_ids

NewIds = dict[str, str | None]  # None means that an id now has other content.
# The new start of each marked passage, by its id and its old start. None means that it is gone.
NewStarts = dict[tuple[str, int], int | None]

_OPENINGS = (400, 100, 30)  # a passage is known by this many of its first characters
_WHEREABOUTS = ("folder", "path", "extension")  # fields that only say where a file lies


class Fingerprint(NamedTuple):
    """What a document is recognised by."""

    text: str  # a digest of the title and the text
    metadata: str  # a digest too, without the document's whereabouts
    length: int  # of the text
    origin: str


def fingerprint(document: Document) -> Fingerprint:
    metadata = {
        name: value for name, value in document.metadata.items() if name not in _WHEREABOUTS
    }
    return Fingerprint(
        _digest(f"{document.title}\0{document.text}"),
        _digest(json.dumps(metadata, sort_keys=True)) if metadata else "",
        len(document.text),
        document.origin,
    )


@dataclass
class Turnover:
    """The documents that one write takes out and puts in."""

    first_new_number: int
    departed: dict[str, Fingerprint] = field(default_factory=dict)  # removed or replaced, by id
    # New documents whose ids say nothing of which document they are, such as a row's number.
    reassigned: set[str] = field(default_factory=set)
    # The documents that have a marked passage, and the old text of those that departed.
    marked: Collection[str] = ()
    marked_texts: dict[str, str] = field(default_factory=dict)
    # The old id of each document that is back with another text. `follow_renames` finds them.
    edited: dict[str, str] = field(default_factory=dict)

    def record_departure(self, document: Document) -> None:
        self.departed[document.id] = fingerprint(document)
        if document.id in self.marked:
            self.marked_texts[document.id] = document.text

    def arrived(self, tables: Tables) -> dict[str, Fingerprint]:
        return {d.id: fingerprint(d) for _, d in tables.documents(self.first_new_number)}


def follow_renames(tables: Tables, turnover: Turnover, *, for_models: bool = False) -> NewIds:
    """Update the stored supervision, once the tables hold the new documents.

    It returns the changes of id if they are wanted `for_models`.
    """
    remembered = {id: Fingerprint(*stored) for id, stored in tables.departed().items()}
    departed = remembered | turnover.departed
    supervised = _supervised(tables) if departed else set()
    is_wanted = for_models and (departed or turnover.reassigned)
    if not (is_wanted or remembered or supervised & departed.keys()):
        return {}

    arrived = turnover.arrived(tables)
    matches = _match(departed, arrived, turnover.reassigned)
    other_content = turnover.reassigned | set(matches.values())
    moved = {old: new for old, new in matches.items() if old != new}
    set_aside = {
        id: f"{id} (set aside {departed[id].text[:8]}{departed[id].metadata[:4]})"
        for id in (departed.keys() & supervised & other_content) - matches.keys()
    }
    successors = {id: id for id in (departed.keys() & arrived.keys()) - other_content} | matches
    turnover.edited = {
        new: old
        for old, new in successors.items()
        if new in arrived and departed[old].text != arrived[new].text
    }
    rename_in_supervision(tables, moved | set_aside)
    rename_in_pins(tables, moved | set_aside)
    unmatched = (departed.keys() & supervised) - matches.keys()
    gone = {id: departed[id] for id in unmatched if id in set_aside or id not in arrived}
    for id in _with_copies(tables, turnover, gone):  # What returned might be the copy.
        del gone[id]
    tables.replace_departed({set_aside.get(id, id): found for id, found in gone.items()})
    _report({old: new for old, new in moved.items() if old in supervised}, set_aside)
    return dict.fromkeys(other_content - matches.keys()) | moved | set_aside if for_models else {}


def _match(
    departed: Mapping[str, Fingerprint],
    arrived: Mapping[str, Fingerprint],
    reassigned: Collection[str],
) -> dict[str, str]:
    """The new id of each departed document whose content has arrived, on the best evidence."""
    matches = {
        id: id
        for id in departed.keys() & arrived.keys()
        if departed[id].text == arrived[id].text
        and (id not in reassigned or departed[id].metadata == arrived[id].metadata)
    }

    def pair_by(
        key: Callable[[str, Fingerprint], object],
        *,
        rows: bool = False,
        among: Collection[str] = arrived,
    ) -> None:
        """Only equal `rows` may be paired in their order. Other ties are no evidence."""
        taken = set(matches.values())
        old_ids, new_ids = defaultdict(list), defaultdict(list)
        for id, found in departed.items():
            if id not in matches:
                old_ids[key(id, found)].append(id)
        for id, found in arrived.items():
            if id not in taken and id in among:
                new_ids[key(id, found)].append(id)
        for shared in old_ids.keys() & new_ids.keys():
            old, new = old_ids[shared], new_ids[shared]
            if len(old) == len(new) == 1 or (rows and new[0] in reassigned):
                matches.update(zip(old, new, strict=False))

    pair_by(lambda _, found: found, rows=True)
    pair_by(lambda id, found: (found.text, found.metadata, id.rpartition("/")[2]))
    pair_by(lambda _, found: (found.text, found.metadata), rows=True)
    # A row's other fields have changed, and may have been all that told two rows apart.
    pair_by(lambda _, found: found.text, among=arrived.keys() & reassigned)

    # The same file has gained or lost a leading folder, and its text has changed as well.
    taken = set(matches.values())
    free = {found.origin: id for id, found in arrived.items() if id not in taken}
    for old in departed.keys() - matches.keys() - arrived.keys():
        new = free.get(departed[old].origin)
        if new and (new.endswith(f"/{old}") or old.endswith(f"/{new}")) and new not in reassigned:
            matches[old] = free.pop(departed[old].origin)
    return matches


def _with_copies(tables: Tables, turnover: Turnover, gone: Mapping[str, Fingerprint]) -> list[str]:
    """Those of the documents that have just `gone` whose content another document had too."""
    if not (fresh := {id: gone[id] for id in gone.keys() & turnover.departed.keys()}):
        return []
    lengths = {found.length for found in fresh.values()}
    stayed = tables.documents_of_length(lengths, range(turnover.first_new_number))
    held = Counter(found[:2] for found in (*turnover.departed.values(), *map(fingerprint, stayed)))
    return [id for id, found in fresh.items() if held[found[:2]] > 1]


def renamed_away(tables: Tables, turnover: Turnover) -> dict[str, int]:
    """The supervised documents whose file is gone, and whose content `add` has just been given."""
    numbers = tables.numbers_by_id(_supervised(tables))
    files = tables.paths_of(numbers.values())
    gone = [number for number, path in files.items() if not os.path.exists(path)]  # noqa: PTH110, never raises
    arrived = {found[:2] for found in turnover.arrived(tables).values()} if gone else set()
    documents = tables.documents_by_number(gone).items()
    return {d.id: number for number, d in documents if fingerprint(d)[:2] in arrived}


def _supervised(tables: Tables) -> set[str]:
    return supervised_ids(tables) | {pin.id for pin in stored_pins(tables)}


def _report(moved: Mapping[str, str], set_aside: Mapping[str, str]) -> None:
    if moved:
        old = min(moved)
        log.info(
            f"Judgments and feedback followed {counted(len(moved), 'document')} to a new id, "
            f"such as {old!r} to {moved[old]!r}."
        )
    if set_aside:
        log.warning(
            f"Judgments and feedback on {counted(len(set_aside), 'document')} are set aside, "
            f"because the id now belongs to other content, such as {min(set_aside)!r}. They apply "
            "again if the same content returns."
        )


def _digest(text: str) -> str:
    return blake2b(text.encode("utf-8", "replace"), digest_size=12).hexdigest()


def follow_edits(tables: Tables, turnover: Turnover) -> NewStarts:
    """Update the stored marks, and return the moves. Call it after `follow_renames`."""
    if not turnover.edited:
        return {}
    marks = [m for m in stored_marks(tables) if m.start is not None and m.id in turnover.edited]
    numbers = tables.numbers_by_id({mark.id for mark in marks})
    texts = {d.id: d.text for d in tables.documents_by_number(numbers.values()).values()}
    moves: NewStarts = {}
    rows = []
    for query, id, grade, start in marks:
        assert start is not None
        old_text = turnover.marked_texts.get(turnover.edited[id], "")
        if (new_start := _new_start(old_text, texts[id], start)) == start:
            continue
        moves[id, start] = new_start
        tables.delete_supervision("feedback", [query, id, start])
        if new_start is None:
            rows.append(([query, f"{id} (set aside passage)", start], grade))
        else:
            rows.append(([query, id, new_start], grade))
    tables.put_supervision("feedback", rows)
    if lost := [id for (id, _), new_start in moves.items() if new_start is None]:
        log.warning(
            f"Feedback on {len(lost):,} of the marked passages is set aside, because they were "
            f"deleted or now begin differently, such as in {min(lost)!r}."
        )
    return moves


def with_moved_marks(model: Model, moves: NewStarts) -> Model:
    if not moves or (verdicts := model.supervised.verdicts) is None:
        return model
    return replace(model, supervised=replace(model.supervised, verdicts=verdicts.moved(moves)))


def _new_start(old: str, new: str, start: int) -> int | None:
    """Where the same opening words are now. Any repeats must be as many as before."""
    if start >= len(old):
        return None
    for length in _OPENINGS:
        opening = old[start : start + length]
        before, after = list(_places(opening, old)), list(_places(opening, new))
        if len(before) == len(after):
            return after[before.index(start)]
    return None


def _places(part: str, text: str) -> Iterator[int]:
    place = -1
    while (place := text.find(part, place + 1)) >= 0:
        yield place
