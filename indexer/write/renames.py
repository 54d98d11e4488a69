"""Keep supervision with the content that it was given for, when a write changes ids.

A file is renamed, a row without an id moves up, or a second source puts a folder's name before
every id. In each case one id leaves and another arrives with the same content. If instead an id
passes to other content, its supervision is set aside under an id that no document has. Either
kind of loss is undone when the content returns, since its fingerprint is kept.
"""

import json
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import NamedTuple

from corpora.notes import log
from corpora.records import Document
from indexer.model.model import Model
from indexer.store.pins import rename_in_pins, stored_pins
from indexer.store.sql import Tables
from indexer.store.stored_supervision import rename_in_supervision, supervised_ids


class Fingerprint(NamedTuple):
    """What a document is recognised by."""

    text: str  # a digest of the title and the text
    metadata: str  # a digest too, without the `folder`, which only says where the file lies
    length: int  # of the text
    origin: str


def fingerprint(document: Document) -> Fingerprint:
    metadata = {name: value for name, value in document.metadata.items() if name != "folder"}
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
    oldest_departed: int | None = None  # a document number
    # New documents whose ids say nothing of which document they are, such as a row's number.
    reassigned: set[str] = field(default_factory=set)
    # The documents that have a marked passage, and the old text of those that departed.
    marked: Collection[str] = ()
    marked_texts: dict[str, str] = field(default_factory=dict)
    # The old id of each document that is back with another text. `follow_renames` finds them.
    edited: dict[str, str] = field(default_factory=dict)

    def record_departure(self, number: int, document: Document) -> None:
        self.departed[document.id] = fingerprint(document)
        if document.id in self.marked:
            self.marked_texts[document.id] = document.text
        if self.oldest_departed is None or number < self.oldest_departed:
            self.oldest_departed = number


def follow_renames(
    tables: Tables, turnover: Turnover, model: Model | None = None
) -> dict[str, str | None]:
    """Update the stored supervision, and return the changes of id that `model` needs.

    Call it once the tables hold the new documents. None means that an id now has other content.
    """
    remembered = {id: Fingerprint(*stored) for id, stored in tables.departed().items()}
    departed = remembered | turnover.departed
    supervised = set()
    if departed:
        supervised = supervised_ids(tables) | {pin.id for pin in stored_pins(tables)}
    learned = model is not None and model.knows_any([*departed, *turnover.reassigned])
    if not (learned or remembered or supervised & departed.keys()):
        return {}

    arrived = {d.id: fingerprint(d) for _, d in tables.documents(turnover.first_new_number)}
    matches = _match(departed, arrived, turnover.reassigned)
    lost = (supervised & turnover.departed.keys()) - matches.keys() - arrived.keys()
    matches |= _match_with_copies(tables, turnover, lost, supervised)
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
    tables.replace_departed(
        {
            set_aside.get(id, id): departed[id]
            for id in (departed.keys() & supervised) - matches.keys()
            if id in set_aside or id not in arrived
        }
    )
    _report({old: new for old, new in moved.items() if old in supervised}, set_aside)
    return dict.fromkeys(other_content - matches.keys()) | moved | set_aside if learned else {}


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

    def pair_by(key: Callable[[Fingerprint], object], only_if_unique: bool = False) -> None:
        taken = set(matches.values())
        old_ids, new_ids = defaultdict(list), defaultdict[object, deque[str]](deque)
        for id, found in departed.items():
            if id not in matches:
                old_ids[key(found)].append(id)
        for id, found in arrived.items():
            if id not in taken:
                new_ids[key(found)].append(id)
        for shared in old_ids.keys() & new_ids.keys():
            if not only_if_unique or len(old_ids[shared]) == len(new_ids[shared]) == 1:
                matches.update(zip(old_ids[shared], new_ids[shared], strict=False))

    pair_by(lambda found: found)
    pair_by(lambda found: (found.text, found.metadata))
    # The other fields have changed, and may have been all that told two records apart.
    pair_by(lambda found: found.text, only_if_unique=True)

    # The same file has gained or lost a leading folder, and its text has changed as well.
    taken = set(matches.values())
    free = {found.origin: id for id, found in arrived.items() if id not in taken}
    for old in departed.keys() - matches.keys() - arrived.keys():
        new = free.get(departed[old].origin)
        if new and (new.endswith(f"/{old}") or old.endswith(f"/{new}")) and new not in reassigned:
            matches[old] = free.pop(departed[old].origin)
    return matches


def _match_with_copies(
    tables: Tables, turnover: Turnover, lost: set[str], supervised: set[str]
) -> dict[str, str]:
    """A rename may take two writes: the first adds the new id, and this one removes the old."""
    if not lost or turnover.oldest_departed is None:
        return {}
    wanted = {turnover.departed[id][:2]: id for id in sorted(lost)}
    numbers = range(turnover.oldest_departed, turnover.first_new_number)
    matches = {}
    for copy in tables.documents_of_length({turnover.departed[id].length for id in lost}, numbers):
        if copy.id not in supervised and (old := wanted.pop(fingerprint(copy)[:2], None)):
            matches[old] = copy.id
    return matches


def _report(moved: Mapping[str, str], set_aside: Mapping[str, str]) -> None:
    if moved:
        old = min(moved)
        log.info(
            f"Judgments and feedback followed {_documents(len(moved))} to a new id, such as "
            f"{old!r} to {moved[old]!r}."
        )
    if set_aside:
        log.warning(
            f"Judgments and feedback on {_documents(len(set_aside))} are set aside, because the id "
            f"now belongs to other content, such as {min(set_aside)!r}. They apply again if the "
            "same content returns."
        )


def _documents(count: int) -> str:
    return "1 document" if count == 1 else f"{count:,} documents"


def _digest(text: str) -> str:
    return blake2b(text.encode("utf-8", "replace"), digest_size=12).hexdigest()
