"""Take documents into the tables, from files or from a program, and analyse their passages."""

import json
import os
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

from corpora.columns import plain
from corpora.errors import InputError
from corpora.fields import Fields, document_from_record
from corpora.folders import SourceFile
from corpora.frameworks import FrameworkDocument, from_framework, is_framework_document
from corpora.notes import first_few, log
from corpora.records import Document, Heading
from corpora.skipped import Skipped
from corpora.sources import read_file
from corpora.streams import STANDARD_INPUT, UnreadableError, display_name, printable
from indexer.analysis.passages import Passages
from indexer.fields.metadata import as_list, field_name
from indexer.model.model import Model
from indexer.model.settings import Settings
from indexer.store.files import Privacy
from indexer.store.sql import Tables
from indexer.store.stamps import stamp_of, status_of
from indexer.store.stored_supervision import stored_marks
from indexer.write.renames import Turnover

Record = str | Mapping[str, Any] | Document | FrameworkDocument
Incoming = tuple[Document, int | None]  # with its source file's number; an id of "" is made up

_BATCH = 500
# A manual's placeholder has no such run of base64. JSON may have left its line ends as `\n`.
_PRIVATE_KEY = re.compile(
    r"(?:BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY|PuTTY-User-Key-File-\d)(?s:.{0,400}?)[A-Za-z0-9+/]{48}"
    r"|AGE-SECRET-KEY-1[A-Z0-9]{50}|client-key-data: LS0t"
)


class Listed(NamedTuple):
    """A file to read, as the index's sources place it."""

    file: SourceFile
    folder: str | None  # its documents' `folder` field
    followed: bool  # by `sync`


@dataclass
class Changes:
    """The ids of the documents that a write changed."""

    added: list[str] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.added) + len(self.replaced) + len(self.removed)


class Intake:
    """One write's changes to the documents. A document that is the same as before is left be."""

    def __init__(
        self, tables: Tables, settings: Settings, next_number: int, folder: Path | None = None
    ) -> None:
        """`folder` is that of the tables, which is closed to whoever cannot read a source."""
        self.tables, self.settings, self.next_number = tables, settings, next_number
        self.privacy = Privacy(folder)
        self.fruitful: set[Path] = set()  # the files that gave a document
        self.seen_fields: set[str] = set()  # those of `skip_field` and `list_field` that were met
        self._reread: dict[int, bytes] = {}  # known files that have changed, by their numbers
        self.changes = Changes()
        self.deleted: list[int] = []  # document numbers
        self.seen: set[str] = set()
        self.skipped = Skipped()
        marked = {mark.id for mark in stored_marks(tables) if mark.start is not None}
        self.turnover = Turnover(next_number, marked=marked)
        self._fresh = next_number == 0  # so there is nothing to replace
        self._former_stamps: dict[bytes, str] = {}  # of the files of an index that is rebuilt
        self._row_ids: set[str] = set()  # ids that only give a place in a list or a changed file
        # The file that each id is about to be taken from, or None if that was not recorded.
        self._taken_from: dict[str, bytes | None] = {}
        self._loose_paths: dict[str, bytes] = {}  # by id, of those read in this write
        self._displaced: list[tuple[str, str]] = []  # an id, and where its old document came from

    def from_files(self, listed: Iterable[Listed], *, is_sync: bool = False) -> Iterator[Incoming]:
        known = self.tables.files()
        spare = count(max((number for number, _ in known.values()), default=0) + 1)
        for file, folder, followed in listed:
            number, path, stamped = None, os.fsencode(file.path), stamp_of(file.path)
            if stamped and followed:
                number = known[path][0] if path in known else next(spare)
            try:
                for document in self._read(file, stamped, loose=bool(stamped) and not followed):
                    if folder and "folder" not in map(field_name, document.metadata):
                        metadata = {"folder": folder, **document.metadata}
                        document = replace(document, metadata=metadata)
                    yield with_field_options(document, self.settings, self.seen_fields), number
            except UnreadableError as error:  # An error would leave its old text to be served.
                if not is_sync or isinstance(error.__cause__, OSError):
                    raise
                self.skipped.add(file.path, error.reason)
            if number and file.path not in self.skipped.paths:
                self.tables.put_file(number, path, stamped)
                if path in known and known[path][1] != stamped:
                    self._reread[number] = path

    def is_unchanged(self, path: Path, number: int, stored: str) -> bool:
        """Whether a known file has the bytes that it was last read with."""
        self.privacy.follow(path)
        status, _, digest = stored.partition("|")
        is_untouched = status == status_of(path)
        if is_untouched and digest:
            return True
        stamped = stamp_of(path)
        if is_same := is_untouched or bool(digest and digest == stamped.partition("|")[2]):
            self.tables.put_file(number, os.fsencode(path), stamped)
        return is_same

    def leave_lost_records_to_sync(self) -> None:
        """`add` removes no record, so a file that has lost some must still count as changed."""
        for number, held in self.tables.numbers_by_file(self._reread).items():
            if held.keys() - self.seen:
                self.tables.put_file(number, self._reread[number], "changed")

    def _read(self, file: SourceFile, stamped: str, *, loose: bool) -> Iterator[Document]:
        """A file's documents, with a record of those whose ids the file's name gives."""
        path, name = os.fsencode(file.path), file.id
        if loose:
            file = replace(file, id=self._loose_id(file))
        holder = path if self._fresh else self.tables.path_behind(file.id)
        changed = self._former_stamps.get(path, "").partition("|")[2] != stamped.partition("|")[2]
        changed |= not stamped
        named_any = False
        fields, encoding = fields_of(self.settings), self.settings.encoding
        for document in read_file(file, fields, self.skipped, encoding):
            if _holds_private_key(document, is_named=file.named):
                record = "" if document.id == file.id else f" ({document.id})"
                self.skipped.add(Path(f"{file.path}{record}"), "a private key")
                continue
            if stamped and file.path not in self.fruitful:
                self.privacy.follow(file.path)
                self.fruitful.add(file.path)
            is_row = document.id.startswith(f"{file.id}#")
            if is_row and changed:
                self._row_ids.add(document.id)
            if is_row or document.id == file.id:
                named_any = True
                if holder != path:
                    self._taken_from[document.id] = holder
            yield document
        if loose and named_any:
            self.tables.put_loose_file(file.id, path)
            self._loose_paths[file.id] = path
            if file.id != name and holder != path:
                log.warning(
                    f"Another file has the id {name!r}, so {display_name(file.path)} gets "
                    f"{file.id!r}."
                )

    def _loose_id(self, file: SourceFile) -> str:
        """Its name, led by as many folders as set it apart from other files that still exist."""
        path = os.fsencode(file.path)
        earlier = self.tables.loose_file_id(path)
        endings = (file.path.parts[-depth:] for depth in range(1, len(file.path.parts)))
        for id in filter(None, [earlier, *(printable("/".join(parts)) for parts in endings)]):
            holder = self._loose_paths.get(id) or self.tables.path_behind(id)
            if holder in (None, path) or not os.path.exists(holder):  # noqa: PTH110, never raises
                return id
        return printable(file.path)

    def from_records(self, records: Iterable[Record]) -> Iterator[Incoming]:
        try:
            for document in as_documents(records, self.settings, self.seen_fields):
                yield document, None
        except (OSError, sqlite3.Error) as error:  # the caller's, and so not the index's fault
            raise InputError(f"cannot read the documents: {error}") from error

    def take(self, incoming: Iterator[Incoming], model: Model, *, every: bool = False) -> Passages:
        """Store the new and changed documents, or `every` one, and return their passages."""
        passages = Passages.build(self._stored(incoming, every), model.analyzer, model.layout)
        if self._displaced:
            named = first_few([f"{id!r} from {origin}" for id, origin in self._displaced])
            log.warning(f"A file of the same name has displaced {named}.")
        return passages

    def remove(self, numbers_by_id: Mapping[str, int]) -> None:
        self.changes.removed += numbers_by_id
        self._delete(list(numbers_by_id.values()))

    def remove_all(self) -> None:
        """Empty the index for a rebuild. Its supervision stays."""
        if self.tables.supervision_counts() or self.tables.pins():
            for _, document in self.tables.documents():
                self.turnover.record_departure(document)
            self._former_stamps = {path: file[1] for path, file in self.tables.files().items()}
        self.tables.clear_documents()

    def _delete(self, numbers: list[int]) -> None:
        for start in range(0, len(numbers), _BATCH):
            documents = self.tables.documents_by_number(numbers[start : start + _BATCH])
            for document in documents.values():
                self.turnover.record_departure(document)
            self.tables.delete_documents(documents)
        self.deleted += numbers

    def _stored(self, incoming: Iterator[Incoming], every: bool) -> Iterator[tuple[int, Document]]:
        while batch := list(islice(incoming, _BATCH)):
            self._identify(batch)
            known = {} if self._fresh else self.tables.numbers_by_id(d.id for d, _ in batch)
            before = self.tables.documents_by_number(known.values())
            rows, stale = [], []
            for document, file in batch:
                if (number := known.get(document.id)) is None:
                    self.changes.added.append(document.id)
                elif not every and _same(before[number], document):
                    self.tables.move_document(number, document, file)
                    continue
                else:
                    self.changes.replaced.append(document.id)
                    stale.append(number)
                    self._note_if_displaced(before[number], document)
                if document.id in self._row_ids:
                    self.turnover.reassigned.add(document.id)
                rows.append((self.next_number, document, file))
                self.next_number += 1
            self._delete(stale)
            self.tables.insert_documents(rows)
            yield from (row[:2] for row in rows)

    def _note_if_displaced(self, old: Document, new: Document) -> None:
        """A new version of a file replaces the old in silence, but a namesake does not."""
        if new.id not in self._taken_from:
            return
        if (path := self._taken_from[new.id]) is not None:
            origin = display_name(Path(os.fsdecode(path)))
        elif old.origin != new.origin or old.origin.startswith(display_name(STANDARD_INPUT)):
            origin = old.origin
        else:
            return
        self._displaced.append((old.id, origin))
        self.turnover.reassigned.add(new.id)

    def _identify(self, batch: list[Incoming]) -> None:
        """Number each document that has no id, and refuse an id that is given twice."""
        spare = self._spare_ids({document.id for document, _ in batch})
        for place, (document, file) in enumerate(batch):
            if not document.id:
                batch[place] = (document := replace(document, id=next(spare))), file
                self._row_ids.add(document.id)
            if document.id in self.seen:
                stored = self.tables.numbers_by_id([document.id]).values()
                earlier = [other for other, _ in batch[:place] if other.id == document.id]
                first = [*earlier, *self.tables.documents_by_number(stored).values()][0]
                raise InputError(
                    f"the id {document.id!r} is used twice: at {first.origin} and at "
                    f"{document.origin}; give each document its own, or name --id-field"
                )
            self.seen.add(document.id)

    def _spare_ids(self, taken: set[str]) -> Iterator[str]:
        for start in count(self.next_number, _BATCH):
            ids = list(map(str, range(start, start + _BATCH)))
            stored = self.tables.numbers_by_id(ids)
            yield from (id for id in ids if id not in taken and id not in stored)


def _same(stored: Document, given: Document) -> bool:
    """To Python, a field that went from 1 to true has not changed."""
    first, second = (json.dumps(d.metadata, sort_keys=True) for d in (stored, given))
    old, new = ((d.headings, d.blocks, d.fields) for d in (stored, given))
    # A document that was stored without its structure gains it, and is not indexed again.
    return stored == given and first == second and (old == new or not any(old))


def fields_of(settings: Settings) -> Fields:
    weighted = tuple(name for name, _ in settings.weight)
    return Fields(
        settings.id_field,
        settings.text_field,
        settings.title_field,
        weighted,
        skipped=settings.skip_field,
        listed=settings.list_field,
    )


def _holds_private_key(document: Document, *, is_named: bool) -> bool:
    """A file that the user named is taken at their word, unless it is itself a key."""
    if is_named:
        start = document.title[:200] + document.text[:600]
        return start.startswith(("--", "PuTTY")) and bool(_PRIVATE_KEY.search(start))
    whole = f"{document.title}\n{document.text}\n{document.metadata}"
    return any(word in whole for word in ("KEY", "-Key-", "-key-")) and bool(
        _PRIVATE_KEY.search(whole)
    )


def with_field_options(document: Document, settings: Settings, seen: set[str]) -> Document:
    """The document without the fields of `skip_field`, and with those of `list_field` as lists.

    Those of them that it had go into `seen`.
    """
    if not (settings.skip_field or settings.list_field):
        return document
    names = {plain(name): name for name in (*settings.skip_field, *settings.list_field)}
    skipped = set(map(plain, settings.skip_field))

    def kept(value: Any, path: str) -> Any:
        if isinstance(value, list | tuple):
            return [kept(item, path) if not isinstance(item, str) else item for item in value]
        if not isinstance(value, Mapping):
            return as_list(value) if path in names and isinstance(value, str) else value
        inner = {key: path + plain(key) for key in value}
        seen.update(names[name] for name in inner.values() if name in names)
        return {key: kept(value[key], name) for key, name in inner.items() if name not in skipped}

    for span in document.fields:  # A stored document may have it joined into its text.
        name, start, end = span
        if plain(name) in skipped:
            document = replace(
                document,
                text=document.text[:start] + " " * (end - start) + document.text[end:],
                fields=tuple(other for other in document.fields if other != span),
                headings=tuple(h for h in document.headings if not start <= h[0] < end),
            )
    return replace(document, metadata=kept(document.metadata, ""))


def as_documents(
    records: Iterable[Record], settings: Settings, dropped: set[str] | None = None
) -> Iterator[Document]:
    """A record that gives no id gets ""."""
    dropped = set() if dropped is None else dropped
    return (with_field_options(each, settings, dropped) for each in _documents(records, settings))


def _documents(records: Iterable[Record], settings: Settings) -> Iterator[Document]:
    fields = fields_of(settings)
    for place, record in enumerate(records):
        origin = f"item {place}"
        is_plain = isinstance(record, str | Document | Mapping)
        is_theirs = not is_plain and is_framework_document(record)
        if is_theirs:
            record = from_framework(record, fields, origin)
        if isinstance(record, str):
            yield document_from_record({"text": record}, Fields(), default_id="", origin=origin)
        elif isinstance(record, Document):
            # Through the same checks as any record, with the metadata kept clear of the fields.
            own = {"title": record.title, "text": record.text}
            own |= {"_id": record.id} if record.id or not is_theirs else {}
            named = Fields("_id" if "_id" in own else None, ("text",), "title")
            read = document_from_record(
                own | {"m": [record.metadata]}, named, default_id="", origin=origin
            )
            yield _with_offsets_of(record, replace(read, metadata=read.metadata["m"][0]))
        elif isinstance(record, Mapping):
            yield document_from_record(record, fields, default_id="", origin=origin)
        else:
            kind = type(record).__name__
            raise InputError(
                f"{origin} is of type {kind}; a document is a string or a dict, or one of "
                "LangChain's, LlamaIndex's or Haystack's"
            )


def _with_offsets_of(given: Document, read: Document) -> Document:
    try:
        document = replace(
            read,
            pages=tuple(map(int, given.pages)),
            headings=tuple(
                Heading(int(start), int(level), str(text), str(anchor))
                for start, level, text, anchor in given.headings
            ),
            blocks=tuple((int(start), int(end)) for start, end in given.blocks),
            fields=tuple((str(name), int(start), int(end)) for name, start, end in given.fields),
        )
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{read.origin}: its pages, headings, blocks or fields are malformed: {error}"
        ) from error
    spans = [(h.start, h.start) for h in document.headings] + [f[1:] for f in document.fields]
    for start, end in (*spans, *document.blocks):
        if not 0 <= start <= end <= len(document.text):
            raise InputError(f"{read.origin}: the offsets {start} to {end} are not within its text")
    return document
