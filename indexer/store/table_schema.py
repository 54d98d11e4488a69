"""The tables of an index's SQLite file, and the checksum that ends each row."""

import sqlite3
from collections.abc import Sequence
from typing import Any
from zlib import crc32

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
