"""Take documents into the tables, from files or from a program, and count their passages."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from corpora.errors import InputError
from corpora.records import Document
from corpora.sources import Fields, Skipped, SourceFile, document_from_record, read_file
from corpora.streams import STANDARD_INPUT
from indexer.model.model import load_encoder
from indexer.passages import Passages
from indexer.settings import Settings
from indexer.storage.tables import Tables
from indexer.text.analysis import Analyzer

Record = str | Mapping[str, Any] | Document
Incoming = tuple[Document, int | None]  # with its source file's number; an id of "" is made up

_BATCH = 500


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
        self._fresh = next_number == 0  # so there is nothing to replace

    def from_files(self, files: Iterable[SourceFile], roots: Sequence[Path]) -> Iterator[Incoming]:
        known = self.tables.files()
        spare = max((number for number, _ in known.values()), default=0)
        for file in files:
            number, path, stamped = None, os.fsencode(file.path), stamp(file.path)
            if stamped:
                number = known[path][0] if path in known else (spare := spare + 1)
            folder = _folder(file, roots)
            for document in read_file(file, fields_of(self.settings), self.skipped):
                if folder and "folder" not in document.metadata:
                    document = replace(document, metadata={"folder": folder, **document.metadata})
                yield document, number
            if number is not None and file.path not in self.skipped.paths:
                self.tables.put_file(number, path, stamped)

    def from_records(self, records: Iterable[Record]) -> Iterator[Incoming]:
        return ((document, None) for document in as_documents(records, self.settings))

    def take(self, incoming: Iterator[Incoming], analyzer: Analyzer) -> Passages:
        """Store the new and changed documents, and return their passages."""
        passages = Passages.of(self._stored(incoming), analyzer, self.settings.split)
        return encoded(passages, self.settings.encoder, self.tables.documents_by_number)

    def remove(self, numbers_by_id: Mapping[str, int]) -> None:
        self.changes.removed += numbers_by_id
        self._delete(list(numbers_by_id.values()))

    def _delete(self, numbers: list[int]) -> None:
        self.tables.delete_documents(numbers)
        self.deleted += numbers

    def _stored(self, incoming: Iterator[Incoming]) -> Iterator[tuple[int, Document]]:
        while batch := list(islice(incoming, _BATCH)):
            batch = self._identified(batch)
            known = {} if self._fresh else self.tables.numbers_by_id(d.id for d, _ in batch)
            before = self.tables.documents_by_number(known.values())
            rows, stale = [], []
            for document, file in batch:
                if (number := known.get(document.id)) is None:
                    self.changes.added.append(document.id)
                elif before[number] == document:
                    self.tables.move_document(number, document, file)
                    continue
                else:
                    self.changes.replaced.append(document.id)
                    stale.append(number)
                rows.append((self.next_number, document, file))
                self.next_number += 1
            self._delete(stale)
            self.tables.insert_documents(rows)
            yield from (row[:2] for row in rows)

    def _identified(self, batch: list[Incoming]) -> list[Incoming]:
        """Refuse an id given twice, and number each document that has none."""
        for place, (document, file) in enumerate(batch):
            if not document.id:
                taken = {other.id for other, _ in batch}
                number = self.next_number + place
                while (id := str(number)) in taken or self.tables.numbers_by_id([id]):
                    number += 1
                batch[place] = (document := replace(document, id=id)), file
            if document.id in self.seen:
                stored = self.tables.numbers_by_id([document.id]).values()
                earlier = [other for other, _ in batch[:place] if other.id == document.id]
                first = [*earlier, *self.tables.documents_by_number(stored).values()][0]
                raise InputError(
                    f"the id {document.id!r} is used twice: at {first.origin} and at "
                    f"{document.origin}; give each document its own, or name --id-field"
                )
            self.seen.add(document.id)
        return batch


def fields_of(settings: Settings) -> Fields:
    return Fields(settings.id_field, settings.text_field, settings.title_field)


def as_documents(records: Iterable[Record], settings: Settings) -> Iterator[Document]:
    """A record that gives no id gets ""."""
    for place, record in enumerate(records):
        origin = f"item {place}"
        if isinstance(record, str):
            yield document_from_record({"text": record}, Fields(), default_id="", origin=origin)
        elif isinstance(record, Document):
            # Through the same checks as any record, with the metadata kept clear of the fields.
            own = {"_id": record.id, "title": record.title, "text": record.text}
            named = Fields("_id", ("text",), "title")
            read = document_from_record(
                own | {"m": [record.metadata]}, named, default_id="", origin=origin
            )
            yield replace(read, metadata=read.metadata["m"][0], pages=tuple(record.pages))
        elif isinstance(record, Mapping):
            yield document_from_record(record, fields_of(settings), default_id="", origin=origin)
        else:
            kind = type(record).__name__
            raise InputError(f"{origin} is of type {kind}; a document is a string or a dict")


def encoded(
    passages: Passages, encoder: str | None, fetch: Callable[[list[int]], Mapping[int, Document]]
) -> Passages:
    """The passages with an encoder's vectors; `fetch` gives documents by their numbers."""
    if encoder is None:
        return replace(passages, encodings=passages.encodings[:, :0])
    numbers = passages.numbers.tolist()
    documents = fetch(numbers)
    texts = [
        f"{documents[number].title} {documents[number].text[start:end]}".strip()
        for number, (start, end) in zip(numbers, passages.spans.tolist(), strict=True)
    ]
    return replace(passages, encodings=load_encoder(encoder).encode(texts).astype(np.float16))


def stamp(path: Path) -> str:
    """Changes whenever the file may have; "" for what cannot be read again, such as a pipe."""
    if path == STANDARD_INPUT or not os.path.isfile(path):  # noqa: PTH113, as this never raises
        return ""
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _folder(file: SourceFile, roots: Sequence[Path]) -> str | None:
    """The file's top sub-folder or, if it lies right in one of several roots, that root."""
    *folders, _ = file.id.split("/")
    led = len(roots) > 1 and len(folders) > 1 and any(root.name == folders[0] for root in roots)
    return folders[led] if folders else None
