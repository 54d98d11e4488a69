"""The SQLite tables: the manifest, documents, their metadata and source files, and supervision."""

import json
import os
import sqlite3
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from random import Random
from typing import Any
from zlib import crc32

from corpora.records import Document
from indexer.fields.metadata import keys
from indexer.store.documents import (
    WORTH_COMPRESSING,
    RecentRecords,
    Record,
    TextCodec,
    document_of,
    record_of,
)

SCHEMA = (
    # One row of JSON, which `manifest.py` describes.
    "CREATE TABLE manifest (body TEXT NOT NULL, checksum INTEGER)",
    # Segments refer to a document by its number.
    """CREATE TABLE documents (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, file INTEGER, origin TEXT,
        metadata TEXT, pages TEXT, title TEXT, text TEXT, checksum INTEGER)""",
    # Each value of each metadata field, as text, and as a number and a time if it reads as one.
    """CREATE TABLE fields (
        name TEXT, text TEXT, document INTEGER, number REAL, time REAL,
        PRIMARY KEY (name, text, document)) WITHOUT ROWID""",
    # The source files, each with its size, times and digest.
    """CREATE TABLE files (
        number INTEGER PRIMARY KEY, path BLOB UNIQUE, stamp TEXT, checksum INTEGER)""",
    # The judgments, pairs, lines of click logs, and verdicts.
    """CREATE TABLE supervision (
        kind TEXT, key TEXT, value TEXT, checksum INTEGER,
        PRIMARY KEY (kind, key)) WITHOUT ROWID""",
)
# Each is made by the first write that needs it. A version that does not know one ignores it.
OPTIONAL_TABLES = {
    # A document's headings, code blocks and fields. Any version's deletion fires the trigger.
    "structure": (
        "CREATE TABLE structure (document INTEGER PRIMARY KEY, body TEXT, checksum INTEGER)",
        """CREATE TRIGGER structure_follows AFTER DELETE ON documents
        BEGIN DELETE FROM structure WHERE document = old.number; END""",
    ),
    # What the documents are compressed with, twice, since no text can be read without it. While it
    # has rows, each document's `text` is a blob that also holds its structure and the four columns
    # before, which are NULL.
    "dictionary": (
        "CREATE TABLE dictionary (copy INTEGER PRIMARY KEY, body BLOB, checksum INTEGER)",
    ),
    # The fingerprints of documents that are gone, but that supervision still names.
    "departed": ("CREATE TABLE departed (id TEXT PRIMARY KEY, body TEXT, checksum INTEGER)",),
    # The ids of files that were added from outside the sources.
    "loose_files": (
        "CREATE TABLE loose_files (id TEXT PRIMARY KEY, path BLOB UNIQUE, checksum INTEGER)",
    ),
    # Documents that are pinned or hidden for the queries of one wording, in the order of `serial`.
    "pins": (
        """CREATE TABLE pins (
            wording TEXT, id TEXT, query TEXT, hidden INTEGER, serial INTEGER, checksum INTEGER,
            PRIMARY KEY (wording, id))""",
    ),
    # The searches that someone wants marked, in the order of `serial`.
    "queued": ("CREATE TABLE queued (serial INTEGER PRIMARY KEY, query TEXT, checksum INTEGER)",),
    # The checksum of the file of each model that was published.
    "published": ("CREATE TABLE published (model TEXT PRIMARY KEY, checksum INTEGER)",),
    # The search log. `key` is the text without case or spacing, and `hits` the ids that were shown.
    "searches": (
        """CREATE TABLE searches (
            number INTEGER PRIMARY KEY, query_id TEXT UNIQUE, timestamp TEXT, text TEXT, key TEXT,
            is_sorted INTEGER, hits TEXT, checksum INTEGER)""",
    ),
    "events": (
        """CREATE TABLE events (
            query_id TEXT, timestamp TEXT, action TEXT, object_id TEXT, checksum INTEGER,
            PRIMARY KEY (query_id, action, object_id))""",
    ),
}
CHECKSUMMED = ("manifest", "documents", "files", "supervision", *OPTIONAL_TABLES)


class DamagedRowError(sqlite3.DatabaseError):
    """Reported just as the damage that SQLite finds itself."""


def checksum(row: Sequence[Any]) -> int:
    """SQLite checks its own structure, but not what the rows hold."""
    if isinstance(row[-1], bytes):  # Spelling out a whole blob would be slow.
        return crc32(row[-1], crc32("\0".join(map(str, row[:-1])).encode("utf-8", "replace")))
    return crc32("\0".join(map(str, row)).encode("utf-8", "replace"))


def verified(table: str, row: tuple) -> tuple:
    """A whole row, once it is seen to pass the checksum that it ends with."""
    if checksum(row[:-1]) != row[-1]:
        raise DamagedRowError(f"a row of {table} fails its checksum")
    return row


_RECORD = "origin, metadata, pages, title, text"
_SCALES = {"number": "number", "time": "time"}  # the columns that a range may compare
_COPIES = (1, 2)  # of the dictionary
_AT_ONCE = 500  # values in one IN (...)

PinRow = tuple[str, str, str, int, int]  # wording, id, query, hidden, serial


class Tables:
    """Reads and writes within whatever transaction its connection has open."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.execute = connection.execute
        self._execute_many = connection.executemany
        self._fetching = threading.Lock()
        self._plain_characters: int | None = None  # stored since the documents were cleared

    def has(self, table: str) -> bool:
        found = self.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table])
        return found.fetchone() is not None

    def create_if_optional(self, table: str) -> None:
        if table in OPTIONAL_TABLES and not self.has(table):
            for statement in OPTIONAL_TABLES[table]:
                self.execute(statement)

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

    def documents(self, first_number: int = 0) -> Iterator[tuple[int, Document]]:
        select = f"{self._select_documents()} WHERE number >= ? ORDER BY number"
        return map(self._document, self.execute(select, [first_number]))

    def documents_by_number(self, numbers: Iterable[int]) -> dict[int, Document]:
        with self._fetching:  # The threads of a batch share the connection and the codec.
            select = f"{self._select_documents()} WHERE number"
            return dict(map(self._document, self._among(select, numbers)))

    def documents_of_length(self, lengths: Collection[int], numbers: range) -> list[Document]:
        """Those with one of these numbers whose text has one of these lengths."""
        rows = takewhile(lambda row: row[0] < numbers.stop, self.documents(numbers.start))
        return [document for _, document in rows if len(document.text) in lengths]

    def numbers_by_id(self, ids: Iterable[str]) -> dict[str, int]:
        storable = (id.encode("utf-8", "replace").decode() for id in ids)
        return dict(self._among("SELECT id, number FROM documents WHERE id", storable))

    def numbers_from(self, files: Collection[int | None]) -> dict[str, int]:
        """The documents that were read from these files; None stands for no file."""
        rows = self.execute("SELECT id, number, file FROM documents") if files else ()
        return {id: number for id, number, file in rows if file in files}

    def numbers_by_file(self, files: Collection[int]) -> dict[int, dict[str, int]]:
        found: dict[int, dict[str, int]] = {file: {} for file in files}
        for id, number, file in (
            self.execute("SELECT id, number, file FROM documents") if files else ()
        ):
            if file in found:
                found[file][id] = number
        return found

    def paths_of(self, numbers: Iterable[int]) -> dict[int, bytes]:
        """The source file of each of these documents that has one."""
        select = "SELECT d.number, path FROM documents d JOIN files ON file = files.number"
        return dict(self._among(f"{select} WHERE d.number", numbers))

    def stamps_of(self, ids: Iterable[str]) -> dict[str, tuple[bytes, str]]:
        """The path and the stamp of each of these documents' source files, by the ids."""
        select = "SELECT id, path, stamp FROM documents JOIN files ON file = files.number WHERE id"
        return {id: (path, stamp) for id, path, stamp in self._among(select, ids)}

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

    def documents_with_values(self, name: str, texts: Iterable[str]) -> list[int]:
        select = "SELECT document FROM fields WHERE name = ? AND text = ?"
        return [number for text in texts for (number,) in self.execute(select, [name, text])]

    def documents_in_range(self, name: str, scale: str, low: float, high: float) -> list[int]:
        """`scale` is "number" or "time". Both ends are included."""
        select = f"SELECT document FROM fields WHERE name = ? AND {_SCALES[scale]} BETWEEN ? AND ?"
        return [number for (number,) in self.execute(select, [name, low, high])]

    def all_on_scale(self, name: str, scale: str) -> bool:
        """Whether every value of the field was stored as a number, or as a time."""
        select = f"SELECT 1 FROM fields WHERE name = ? AND {_SCALES[scale]} IS NULL LIMIT 1"
        return self.execute(select, [name]).fetchone() is None

    def documents_by_value(self, name: str) -> dict[str, list[int]]:
        numbers: dict[str, list[int]] = {}
        for text, n in self.execute("SELECT text, document FROM fields WHERE name = ?", [name]):
            numbers.setdefault(text, []).append(n)
        return numbers

    def insert_documents(self, rows: Sequence[tuple[int, Document, int | None]]) -> None:
        """Each row is a document's number, the document, and its source file's number."""
        records = [(n, document.id, file, record_of(document)) for n, document, file in rows]
        self._put_records(records, self._codec, "ABORT")
        if self._plain_characters is not None and not self._codec:
            self._plain_characters += sum(len(part) for *_, record in records for part in record)
            if self._plain_characters >= WORTH_COMPRESSING:  # Waiting would write all text twice.
                self._compress()
        self._put_fields((number, document) for number, document, _ in rows)

    def rebuild_fields(self) -> None:
        self._clear("fields")
        self._put_fields(self.documents())

    def delete_documents(self, documents: Mapping[int, Document]) -> None:
        """`documents` are the stored ones, by their numbers."""
        self._execute_many(
            "DELETE FROM fields WHERE name = ? AND text = ? AND document = ?",
            [(k.name, k.text, n) for n, held in documents.items() for k in keys(held.metadata)],
        )
        self._execute_many("DELETE FROM documents WHERE number = ?", [(n,) for n in documents])

    def move_document(self, number: int, document: Document, file: int | None) -> None:
        """Record where an unchanged document is now read from."""
        self._put_records([(number, document.id, file, record_of(document))], self._codec)

    def clear_documents(self) -> None:
        self._clear("structure", "documents", "dictionary", "fields", "files", "loose_files")
        self._codec, self._plain_characters = None, 0

    def compress_if_worthwhile(self) -> None:
        sizes = "SELECT total(length(CAST(metadata || title || text AS BLOB))) FROM documents"
        if not self._codec and self.execute(sizes).fetchone()[0] >= WORTH_COMPRESSING:
            self._compress()

    def erase_traces(self) -> None:
        """Drop what is left of removed documents, and the dictionary, which quotes them."""
        self._clear("departed")
        for id in self.loose_files():
            if self.path_behind(id) is None:
                self.execute("DELETE FROM loose_files WHERE id = ?", [id])
        if self._codec:
            self._rewrite_documents(None)

    def files(self) -> dict[bytes, tuple[int, str]]:
        """Each source file's number and stamp, by its path."""
        rows = self.execute("SELECT path, number, stamp FROM files")
        return {path: (number, stamp) for path, number, stamp in rows}

    def put_file(self, number: int, path: bytes, stamp: str) -> None:
        self._put("files", [(number, path, stamp)])

    def delete_files(self, numbers: Iterable[int]) -> None:
        self._execute_many("DELETE FROM files WHERE number = ?", [(n,) for n in numbers])

    def path_behind(self, file_id: str) -> bytes | None:
        """The file whose documents in the index have this id, or ids that it leads with a `#`."""
        row = self.execute(
            "SELECT file FROM documents WHERE id = :id OR (id > :id || '#' AND id < :id || '$')"
            " LIMIT 1",
            {"id": file_id},
        ).fetchone()
        if row and row[0] is not None:
            row = self.execute("SELECT path FROM files WHERE number = ?", row).fetchone()
        elif row and self.has("loose_files"):
            row = self.execute("SELECT path FROM loose_files WHERE id = ?", [file_id]).fetchone()
        return row and row[0]

    def loose_file_id(self, path: bytes) -> str | None:
        """The id that a file from outside the sources was last given."""
        select = "SELECT id FROM loose_files WHERE path = ?"
        row = self.execute(select, [path]).fetchone() if self.has("loose_files") else None
        return row and row[0]

    def loose_file_ids(self) -> list[str]:
        rows = self.execute("SELECT id FROM loose_files") if self.has("loose_files") else ()
        return [id for (id,) in rows]

    def numbers_of_loose_files(self, ids: Collection[str]) -> list[int]:
        """The documents that have one of these ids, or an id that it leads with a `#`."""
        unfollowed = self.numbers_from([None] if ids else []).items()
        return [n for id, n in unfollowed if id in ids or id.rpartition("#")[0] in ids]

    def put_loose_file(self, id: str, path: bytes) -> None:
        self._put("loose_files", [(id, path)])

    def loose_files(self) -> dict[str, bytes]:
        return dict(
            self.execute("SELECT id, path FROM loose_files") if self.has("loose_files") else ()
        )

    def is_published(self, model: str) -> bool:
        select = "SELECT 1 FROM published WHERE model = ?"
        return self.has("published") and bool(self.execute(select, [model]).fetchall())

    def put_published(self, model: str) -> None:
        self._put("published", [(model,)])

    def queued(self) -> list[str]:
        rows = (
            self.execute("SELECT query FROM queued ORDER BY serial") if self.has("queued") else ()
        )
        return [query for (query,) in rows]

    def replace_queued(self, queries: Sequence[str]) -> None:
        self._clear("queued")
        self._put("queued", list(enumerate(queries)))

    def departed(self) -> dict[str, Any]:
        rows = self.execute("SELECT id, body FROM departed") if self.has("departed") else ()
        return {id: _parsed(body) for id, body in rows}

    def replace_departed(self, fingerprints: Mapping[str, Any]) -> None:
        self._clear("departed")
        self._put("departed", [(id, json.dumps(body)) for id, body in fingerprints.items()])

    def pins(self, wording: str | None = None) -> list[PinRow]:
        """All the rows, or those of one wording, oldest first and without their checksums."""
        if not self.has("pins"):
            return []
        select = "SELECT wording, id, query, hidden, serial FROM pins"
        if wording is None:
            return self.execute(f"{select} ORDER BY serial").fetchall()
        return self.execute(f"{select} WHERE wording = ? ORDER BY serial", [wording]).fetchall()

    def put_pin(self, wording: str, id: str, query: str, hidden: bool) -> None:
        self.create_if_optional("pins")
        (last,) = self.execute("SELECT max(serial) FROM pins").fetchone()
        self._put("pins", [(wording, id, query, int(hidden), (last or 0) + 1)])

    def delete_pin(self, wording: str, id: str) -> bool:
        """Returns whether there was one."""
        delete = "DELETE FROM pins WHERE wording = ? AND id = ?"
        return self.has("pins") and self.execute(delete, [wording, id]).rowcount > 0

    def replace_pins(self, rows: Sequence[tuple]) -> None:
        self._clear("pins")
        self._put("pins", rows)

    def supervision(self, kind: str) -> Iterator[tuple[Any, Any]]:
        rows = self.execute("SELECT key, value FROM supervision WHERE kind = ?", [kind])
        return ((_parsed(key), _parsed(value)) for key, value in rows)

    def put_supervision(self, kind: str, entries: Iterable[tuple[Any, Any]]) -> None:
        self._put("supervision", [(kind, json.dumps(k), json.dumps(v)) for k, v in entries])

    def delete_supervision(self, kind: str, key: Any) -> None:
        self.execute("DELETE FROM supervision WHERE kind = ? AND key = ?", [kind, json.dumps(key)])

    def delete_supervision_under(self, kind: str, prefix: list[str]) -> None:
        """Delete every row whose key is a list that starts with these strings."""
        first = json.dumps(prefix).removesuffix("]")
        self.execute(
            "DELETE FROM supervision WHERE kind = ? AND key BETWEEN ? AND ?",
            [kind, first, first + "]"],
        )

    def supervision_counts(self) -> dict[str, int]:
        return dict(self.execute("SELECT kind, count(*) FROM supervision GROUP BY kind"))

    def clear_supervision(self) -> None:
        self._clear("supervision", "departed", "events", "searches")

    def size(self) -> int:
        """In bytes, once the log is folded in."""
        pages = self.execute("PRAGMA page_count").fetchone()[0]
        return pages * self.execute("PRAGMA page_size").fetchone()[0]

    @cached_property
    def _codec(self) -> TextCodec | None:
        """None while the documents are stored as plain text."""
        failure = None
        for copy in _COPIES if self.has("dictionary") else ():
            try:
                for row in self.execute(
                    "SELECT * FROM dictionary WHERE copy = ?", [copy]
                ).fetchall():
                    return TextCodec(verified("dictionary", row)[1])
            except sqlite3.DatabaseError as error:
                failure = error
        if failure:
            raise failure
        return None

    def _select_documents(self) -> str:
        if self._codec:
            return "SELECT number, id, text FROM documents"
        if self.has("structure"):
            joined = "documents LEFT JOIN structure ON document = number"
            return f"SELECT number, id, {_RECORD}, body FROM {joined}"
        return f"SELECT number, id, {_RECORD}, NULL FROM documents"

    def _document(self, row: tuple, recent: RecentRecords | None = None) -> tuple[int, Document]:
        try:
            record = self._codec.decompress(row[2]) if self._codec else row[2:]
            document = document_of(row[1], record)
            if recent:
                recent.put(row[0], row[1], record)
            return row[0], document
        except (ValueError, TypeError, KeyError) as error:
            raise DamagedRowError("a row is garbled") from error

    def _put_records(
        self,
        rows: Sequence[tuple[int, str, int | None, Record]],
        codec: TextCodec | None,
        on_conflict: str = "REPLACE",
    ) -> None:
        """Each row is a document's number, its id, its source file's number, and its record."""
        if codec:
            # Python binds None and bytes by a slow path, which would cost as much as compressing.
            self._execute_many(
                f"INSERT OR {on_conflict} INTO documents (number, id, file, text, checksum)"
                " VALUES (?, ?, ?, ?, ?)",
                [_compressed_row(*row, codec) for row in rows],
            )
        else:
            self._put("documents", [(*row[:3], *row[3][:-1]) for row in rows], on_conflict)
            self._put("structure", [(row[0], row[3][-1]) for row in rows if row[3][-1]])

    def _put_fields(self, documents: Iterable[tuple[int, Document]]) -> None:
        self._execute_many(
            "INSERT OR IGNORE INTO fields VALUES (?, ?, ?, ?, ?)",
            (
                (key.name, key.text, number, key.number, key.time)
                for number, document in documents
                if document.metadata
                for key in keys(document.metadata)
            ),
        )

    def _compress(self) -> None:
        numbers = [number for (number,) in self.execute("SELECT number FROM documents")]
        Random(0).shuffle(numbers)  # The dictionary is made from the first few megabytes.
        samples = (record_of(self.documents_by_number([n])[n]) for n in numbers)
        self._rewrite_documents(TextCodec.train(samples))

    def _rewrite_documents(self, codec: TextCodec | None) -> None:
        """Rows are verified first, since their new checksums would hide any damage."""
        for row in self.execute("SELECT * FROM structure") if self.has("structure") else ():
            verified("structure", row)
        first, select = 0, "SELECT * FROM documents WHERE number >= ? ORDER BY number LIMIT ?"
        while rows := self.execute(select, [first, _AT_ONCE]).fetchall():
            heads = [verified("documents", row)[:3] for row in rows]
            documents = self.documents_by_number(number for number, _, _ in heads)
            # Rows that merely shrank would leave their pages half empty.
            self.execute("DELETE FROM documents WHERE number BETWEEN ? AND ?", [first, rows[-1][0]])
            records = [(n, id, file, record_of(documents[n])) for n, id, file in heads]
            self._put_records(records, codec)
            first = rows[-1][0] + 1
        self._clear("dictionary")
        self._put("dictionary", [(copy, codec.dictionary) for copy in _COPIES] if codec else [])
        self._codec = codec

    def _clear(self, *tables: str) -> None:
        for table in filter(self.has, tables):
            self.execute(f"DELETE FROM {table}")

    def _put(self, table: str, rows: Sequence[tuple], on_conflict: str = "REPLACE") -> None:
        if rows:
            self.create_if_optional(table)
            marks = "?, " * len(rows[0])
            self._execute_many(
                f"INSERT OR {on_conflict} INTO {table} VALUES ({marks}?)",
                [(*row, checksum(row)) for row in rows],
            )

    def _among(self, select: str, values: Iterable[Any]) -> list[Any]:
        distinct, rows = list(dict.fromkeys(values)), []
        for start in range(0, len(distinct), _AT_ONCE):
            some = distinct[start : start + _AT_ONCE]
            rows += self.execute(f"{select} IN (?{',?' * (len(some) - 1)})", some).fetchall()
        return rows


class ReadTables(Tables):
    """Tables in which nothing changes, so that what every query asks of them is read only once."""

    pins_by_wording: dict[str, list[PinRow]] | None = None  # once they are loaded
    recent: RecentRecords | None = None  # of their commit, which the store keeps

    def documents_of_hits(self, numbers: Iterable[int]) -> dict[int, Document]:
        """`documents_by_number`, for those that are likely to be asked for again."""
        found, lacking, recent = {}, [], self.recent
        for number in numbers:
            if known := recent and recent.get(number):
                found[number] = document_of(*known)
            else:
                lacking.append(number)
        with self._fetching:
            rows = self._among(f"{self._select_documents()} WHERE number", lacking)
            found.update([self._document(row, recent) for row in rows])
        return found

    def has(self, table: str) -> bool:
        return table in self._names

    @cached_property
    def token(self) -> int | None:
        return self.commit_token()

    @cached_property
    def has_pins(self) -> bool:
        return self.has("pins") and bool(self.execute("SELECT 1 FROM pins LIMIT 1").fetchall())

    def load_pins(self) -> None:
        if self.pins_by_wording is None:
            rows: dict[str, list[PinRow]] = {}
            for row in self.pins() if self.has_pins else ():
                rows.setdefault(row[0], []).append(row)
            self.pins_by_wording = rows

    @cached_property
    def _names(self) -> set[str]:
        return {name for (name,) in self.execute("SELECT name FROM sqlite_master")}


def _compressed_row(
    number: int, id: str, file: int | None, record: Record, codec: TextCodec
) -> tuple:
    """It ends with what `checksum` gives for the whole row, with its four NULLs."""
    blob, head = codec.compress(record), f"{number}\0{id}\0{file}\0None\0None\0None\0None"
    return number, id, file, bytearray(blob), crc32(blob, crc32(head.encode()))


def _parsed(stored: str) -> Any:
    try:
        return json.loads(stored)
    except (ValueError, TypeError) as error:
        raise DamagedRowError("a row is garbled") from error
