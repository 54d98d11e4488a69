"""The SQLite tables: the manifest, documents, their metadata and source files, and supervision."""

import json
import os
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any
from zlib import crc32

from corpora.records import Document
from indexer.metadata import keys

SCHEMA = (
    "CREATE TABLE manifest (body TEXT NOT NULL, checksum INTEGER)",
    """CREATE TABLE documents (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, file INTEGER, origin TEXT,
        metadata TEXT, pages TEXT, title TEXT, text TEXT, checksum INTEGER)""",
    """CREATE TABLE fields (
        name TEXT, text TEXT, document INTEGER, number REAL, time REAL,
        PRIMARY KEY (name, text, document)) WITHOUT ROWID""",
    """CREATE TABLE files (
        number INTEGER PRIMARY KEY, path BLOB UNIQUE, stamp TEXT, checksum INTEGER)""",
    """CREATE TABLE supervision (
        kind TEXT, key TEXT, value TEXT, checksum INTEGER,
        PRIMARY KEY (kind, key)) WITHOUT ROWID""",
)
CHECKSUMMED = ("manifest", "documents", "files", "supervision")

_DOCUMENT = "SELECT number, id, text, title, metadata, pages, origin FROM documents"
_AT_ONCE = 500  # values in one IN (...)


class DamagedRowError(sqlite3.DatabaseError):
    """Reported just as the damage that SQLite finds itself."""


def checksum(row: Iterable[Any]) -> int:
    """SQLite checks its own structure, but not what the rows hold."""
    return crc32("\0".join(map(str, row)).encode("utf-8", "replace"))


class Tables:
    """Reads and writes within whatever transaction its connection has open."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.execute = connection.execute
        self._execute_many = connection.executemany

    def commit(self) -> None:
        self.execute("COMMIT")

    def copy_to(self, target: sqlite3.Connection) -> None:
        """Replace the whole of `target` with what this transaction sees."""
        self._connection.backup(target)

    def commit_token(self) -> int | None:
        """Differs for every commit, so that a query need not read the manifest to know it."""
        try:
            row = self.execute("SELECT rowid FROM manifest").fetchone()
        except sqlite3.OperationalError:
            if self.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise
            return None  # the first build stopped before it had made the tables
        return row and row[0]

    def manifest(self) -> str | None:
        if self.commit_token() is None:
            return None
        body, expected = self.execute(
            "SELECT CAST(body AS BLOB), checksum FROM manifest"
        ).fetchone()
        if body is None or crc32(body) != expected:
            raise DamagedRowError("the manifest fails its checksum")
        return body.decode()

    def put_manifest(self, body: str) -> int:
        """Returns the new commit's token."""
        token = int.from_bytes(os.urandom(7))
        self.execute("DELETE FROM manifest")
        self.execute(
            "INSERT INTO manifest (rowid, body, checksum) VALUES (?, ?, ?)",
            [token, body, checksum([body])],
        )
        return token

    def documents(self) -> Iterator[tuple[int, Document]]:
        return map(_document, self.execute(f"{_DOCUMENT} ORDER BY number"))

    def documents_by_number(self, numbers: Iterable[int]) -> dict[int, Document]:
        return dict(map(_document, self._among(f"{_DOCUMENT} WHERE number", numbers)))

    def numbers_by_id(self, ids: Iterable[str]) -> dict[str, int]:
        storable = (id.encode("utf-8", "replace").decode() for id in ids)
        return dict(self._among("SELECT id, number FROM documents WHERE id", storable))

    def numbers_from(self, files: Collection[int]) -> dict[str, int]:
        """The documents that were read from these files."""
        rows = self.execute("SELECT id, number, file FROM documents") if files else ()
        return {id: number for id, number, file in rows if file in files}

    def ids(self) -> list[str]:
        return [id for (id,) in self.execute("SELECT id FROM documents ORDER BY number")]

    def field_values(self, name: str) -> Iterator[tuple[str, str]]:
        """The document id and the value, for every value of a field."""
        return self.execute(
            "SELECT id, fields.text FROM fields JOIN documents ON document = documents.number"
            " WHERE name = ? ORDER BY document, fields.text",
            [name],
        )

    def field_names(self) -> list[str]:
        names: list[str] = []
        following = "SELECT min(name) FROM fields WHERE name > ?"  # a seek for each, not a scan
        while name := self.execute(following, names[-1:] or [""]).fetchone()[0]:
            names.append(name)
        return names

    def commonest_values(self, name: str, limit: int) -> dict[str, int]:
        return dict(
            self.execute(
                "SELECT text, count(*) FROM fields WHERE name = ? GROUP BY text"
                " ORDER BY 2 DESC, text LIMIT ?",
                [name, limit],
            )
        )

    def insert_documents(self, rows: Sequence[tuple[int, Document, int | None]]) -> None:
        """Each row is a document's number, the document, and its source file's number."""
        self._put("documents", [_row(*row) for row in rows], "ABORT")
        self._execute_many(
            "INSERT OR IGNORE INTO fields VALUES (?, ?, ?, ?, ?)",
            [
                (key.name, key.text, number, key.number, key.time)
                for number, document, _ in rows
                if document.metadata
                for key in keys(document.metadata)
            ],
        )

    def delete_documents(self, numbers: Sequence[int]) -> None:
        held = list(self._among("SELECT number, metadata FROM documents WHERE number", numbers))
        self._execute_many(
            "DELETE FROM fields WHERE name = ? AND text = ? AND document = ?",
            [(k.name, k.text, n) for n, metadata in held for k in keys(_parsed(metadata))],
        )
        self._execute_many("DELETE FROM documents WHERE number = ?", [(n,) for n, _ in held])

    def move_document(self, number: int, document: Document, file: int | None) -> None:
        """Record where an unchanged document is now read from."""
        self._put("documents", [_row(number, document, file)])

    def clear_documents(self) -> None:
        for table in ("documents", "fields", "files"):
            self.execute(f"DELETE FROM {table}")

    def files(self) -> dict[bytes, tuple[int, str]]:
        """Each source file's number and stamp, by its path."""
        rows = self.execute("SELECT path, number, stamp FROM files")
        return {path: (number, stamp) for path, number, stamp in rows}

    def put_file(self, number: int, path: bytes, stamp: str) -> None:
        self._put("files", [(number, path, stamp)])

    def delete_files(self, numbers: Iterable[int]) -> None:
        self._execute_many("DELETE FROM files WHERE number = ?", [(n,) for n in numbers])

    def supervision(self, kind: str) -> Iterator[tuple[Any, Any]]:
        rows = self.execute("SELECT key, value FROM supervision WHERE kind = ?", [kind])
        return ((_parsed(key), _parsed(value)) for key, value in rows)

    def put_supervision(self, kind: str, entries: Iterable[tuple[Any, Any]]) -> None:
        self._put("supervision", [(kind, json.dumps(k), json.dumps(v)) for k, v in entries])

    def delete_supervision(self, kind: str, key: Any) -> None:
        self.execute("DELETE FROM supervision WHERE kind = ? AND key = ?", [kind, json.dumps(key)])

    def supervision_counts(self) -> dict[str, int]:
        return dict(self.execute("SELECT kind, count(*) FROM supervision GROUP BY kind"))

    def clear_supervision(self) -> None:
        self.execute("DELETE FROM supervision")

    def size(self) -> int:
        """In bytes, once the log is folded in."""
        pages = self.execute("PRAGMA page_count").fetchone()[0]
        return pages * self.execute("PRAGMA page_size").fetchone()[0]

    def _put(self, table: str, rows: Sequence[tuple], on_conflict: str = "REPLACE") -> None:
        if rows:
            marks = "?, " * len(rows[0])
            self._execute_many(
                f"INSERT OR {on_conflict} INTO {table} VALUES ({marks}?)",
                [(*row, checksum(row)) for row in rows],
            )

    def _among(self, select: str, values: Iterable[Any]) -> Iterator[Any]:
        distinct = list(dict.fromkeys(values))
        for start in range(0, len(distinct), _AT_ONCE):
            some = distinct[start : start + _AT_ONCE]
            yield from self.execute(f"{select} IN ({','.join('?' * len(some))})", some)


def _row(number: int, document: Document, file: int | None) -> tuple:
    metadata = json.dumps(document.metadata) if document.metadata else "{}"
    pages = json.dumps(document.pages) if document.pages else "[]"
    return (
        number,
        document.id,
        file,
        document.origin,
        metadata,
        pages,
        document.title,
        document.text,
    )


def _document(row: tuple) -> tuple[int, Document]:
    number, id, text, title, metadata, pages, origin = row
    starts = () if pages == "[]" else tuple(_parsed(pages))
    fields = {} if metadata == "{}" else _parsed(metadata)
    return number, Document(id, text, title, fields, starts, origin)


def _parsed(stored: str) -> Any:
    try:
        return json.loads(stored)
    except (ValueError, TypeError) as error:
        raise DamagedRowError("a row is garbled") from error
