"""Take documents into the tables, from files or from a program, and analyse their passages."""

import json
import os
import sqlite3
import stat
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

from corpora.errors import InputError
from corpora.frameworks import FrameworkDocument, from_framework, is_framework_document
from corpora.notes import log
from corpora.records import Document, Heading
from corpora.sources import Fields, Skipped, SourceFile, document_from_record, read_file
from corpora.streams import STANDARD_INPUT, display_name, printable
from indexer.analysis.passages import Passages
from indexer.fields.metadata import field_name
from indexer.model.model import Model
from indexer.model.settings import Settings
from indexer.store.sql import Tables
from indexer.store.stored_supervision import stored_marks
from indexer.write.renames import Turnover

Record = str | Mapping[str, Any] | Document | FrameworkDocument
Incoming = tuple[Document, int | None]  # with its source file's number; an id of "" is made up

_BATCH = 500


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

    def __init__(self, tables: Tables, settings: Settings, next_number: int) -> None:
        self.tables, self.settings, self.next_number = tables, settings, next_number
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

    def from_files(self, listed: Iterable[Listed], *, restamp: bool = False) -> Iterator[Incoming]:
        """Only a caller that also removes what a file has lost may `restamp` a known one."""
        known = self.tables.files()
        spare = count(max((number for number, _ in known.values()), default=0) + 1)
        for file, folder, followed in listed:
            number, path, stamped = None, os.fsencode(file.path), stamp(file.path)
            if stamped and followed:
                number = known[path][0] if path in known else next(spare)
            for document in self._read(file, stamped, loose=bool(stamped) and not followed):
                if folder and "folder" not in map(field_name, document.metadata):
                    document = replace(document, metadata={"folder": folder, **document.metadata})
                yield document, number
            read = file.path not in self.skipped.paths
            if number and read and (restamp or path not in known):
                self.tables.put_file(number, path, stamped)

    def _read(self, file: SourceFile, stamped: str, *, loose: bool) -> Iterator[Document]:
        """A file's documents, with a record of those whose ids the file's name gives."""
        path, name = os.fsencode(file.path), file.id
        if loose:
            file = replace(file, id=self._loose_id(file))
        holder = path if self._fresh else self.tables.path_behind(file.id)
        changed = self._former_stamps.get(path) != stamped
        named_any = False
        fields, encoding = fields_of(self.settings), self.settings.encoding
        for document in read_file(file, fields, self.skipped, encoding):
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
            for document in as_documents(records, self.settings):
                yield document, None
        except (OSError, sqlite3.Error) as error:  # the caller's, and so not the index's fault
            raise InputError(f"cannot read the documents: {error}") from error

    def take(self, incoming: Iterator[Incoming], model: Model, *, every: bool = False) -> Passages:
        """Store the new and changed documents, or `every` one, and return their passages."""
        passages = Passages.build(self._stored(incoming, every), model.analyzer, model.layout)
        if self._displaced:
            named = ", ".join(f"{id!r} from {origin}" for id, origin in self._displaced[:5])
            more = f" and {len(self._displaced) - 5:,} more" if self._displaced[5:] else ""
            log.warning(f"A file of the same name has displaced {named}{more}.")
        return passages

    def remove(self, numbers_by_id: Mapping[str, int]) -> None:
        self.changes.removed += numbers_by_id
        self._delete(list(numbers_by_id.values()))

    def remove_all(self) -> None:
        """Empty the index for a rebuild. Its supervision stays."""
        if self.tables.supervision_counts() or self.tables.pins():
            for number, document in self.tables.documents():
                self.turnover.record_departure(number, document)
            self._former_stamps = {path: file[1] for path, file in self.tables.files().items()}
        self.tables.clear_documents()

    def _delete(self, numbers: list[int]) -> None:
        for start in range(0, len(numbers), _BATCH):
            documents = self.tables.documents_by_number(numbers[start : start + _BATCH])
            for number, document in documents.items():
                self.turnover.record_departure(number, document)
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
    return Fields(settings.id_field, settings.text_field, settings.title_field, weighted)


def as_documents(records: Iterable[Record], settings: Settings) -> Iterator[Document]:
    """A record that gives no id gets ""."""
    for place, record in enumerate(records):
        origin = f"item {place}"
        is_theirs = not isinstance(record, str | Document | Mapping) and is_framework_document(
            record
        )
        if is_theirs:
            record = from_framework(record, settings.id_field, settings.title_field, origin)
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
            yield document_from_record(record, fields_of(settings), default_id="", origin=origin)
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


def stamp(path: Path) -> str:
    """Changes whenever the file may have; "" for what cannot be read again, such as a pipe."""
    try:
        status = path.stat()
    except OSError:
        return ""
    if path == STANDARD_INPUT or not stat.S_ISREG(status.st_mode):
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
