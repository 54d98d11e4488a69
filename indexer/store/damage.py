"""Find damage in an index, and save what can still be read before it is built again."""

import json
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from datetime import datetime
from itertools import product
from pathlib import Path

from corpora.errors import StorageError
from corpora.notes import log
from corpora.records import Document
from indexer.fields.metadata import keys
from indexer.store import database, files, lock
from indexer.store.manifest import FORMAT, Manifest
from indexer.store.sql import CHECKSUMMED, OPTIONAL_TABLES, SCHEMA, Tables, checksum, verified
from indexer.store.store import Store


def problems(store: Store) -> list[str]:
    """A line for each damaged file. Damaged files are never handed to native code."""
    checked = None
    found: list[str] = []
    while True:
        try:
            with store.database.transaction(write=False) as connection:
                tables = Tables(connection)
                manifest = store.manifest(tables)
                if manifest == checked:  # so no writer swept those files meanwhile
                    return found
                checked, found = manifest, list(damaged_files(store, manifest))
                verify_tables(tables, manifest)
        except StorageError as error:
            return [*found, str(error)]
        if not found:
            return found


def damaged_files(store: Store, manifest: Manifest) -> Iterator[str]:
    for entry in manifest.files:
        try:
            assert store.folder
            files.verify(store.folder, entry)
        except (StorageError, OSError) as error:
            yield str(error)


def verify_rows(tables: Tables) -> None:
    """Raise `sqlite3.DatabaseError` unless SQLite's structure and every row's checksum hold."""
    schema = {sql for (sql,) in tables.execute("SELECT sql FROM sqlite_master")}
    optional = [parts for parts in OPTIONAL_TABLES.values() if not schema.isdisjoint(parts)]
    optional += [parts for name, parts in OPTIONAL_TABLES.items() if tables.has(name)]
    if not all(schema.issuperset(parts) for parts in (SCHEMA, *optional)):
        raise sqlite3.DatabaseError("its schema has changed")
    (verdict,) = tables.execute("PRAGMA integrity_check(1)").fetchone()
    if verdict != "ok":
        raise sqlite3.DatabaseError(verdict.splitlines()[-1])
    for table in filter(tables.has, CHECKSUMMED):
        for row in tables.execute(f"SELECT * FROM {table}"):
            verified(table, row)


def verify_tables(tables: Tables, manifest: Manifest) -> None:
    """`verify_rows`, and that the tables agree with each other and with the manifest."""
    verify_rows(tables)
    if tables.execute("SELECT count(*) FROM documents").fetchone()[0] != manifest.documents:
        raise sqlite3.DatabaseError("the documents do not match the manifest")
    if manifest.format < FORMAT:  # The migration makes the fields anew.
        return
    expected = 0
    for number, document in tables.documents():
        for key in {key[:2]: key for key in keys(document.metadata)}.values():
            expected += 1
            stored = tables.execute(
                "SELECT number, time FROM fields WHERE name = ? AND text = ? AND document = ?",
                [key.name, key.text, number],
            )
            if stored.fetchone() != (key.number, key.time):
                raise sqlite3.DatabaseError(f"the field {key.name} of {document.id} is wrong")
    if tables.execute("SELECT count(*) FROM fields").fetchone()[0] != expected:
        raise sqlite3.DatabaseError("the fields do not match the documents")


_MOST_FAILED_SEEKS = 5_000  # in a row; the steps between them grow
_KINDS = ("clicks", "feedback", "judgments", "pairs")
# SQLite starts each table and index on the page after the last one's first.
_SPARE_TABLES = tuple(f"spare_{number}" for number in range(3 * len(OPTIONAL_TABLES)))


def make_writable(store: Store) -> bool:
    """Whether the store holds a damaged index.

    If the damage is in the SQLite file, a new one with every row that is still whole takes its
    place, and the damaged one is kept in a sub-folder.
    """
    folder = store.folder
    if folder is None or not os.path.isfile(folder / database.NAME):  # noqa: PTH113, never raises
        return False
    try:
        with store.database.transaction(write=False) as connection:
            tables = Tables(connection)
            if not database.is_ours(connection):
                return False
            manifest = store.last_manifest(tables)
            # The slower check is only needed where a rebuild would otherwise drop documents.
            if manifest and manifest.sources and tables.numbers_from({None}):
                verify_tables(tables, manifest)
            else:
                verify_rows(tables)
            if manifest is None:  # An earlier attempt may have come as far as saving the rows.
                return any(tables.documents())
        if not any(damaged_files(store, manifest)):
            return False
        with store.database.transaction(write=False) as connection:
            return store.last_manifest(Tables(connection)) == manifest  # Or a writer swept them.
    except database.DamagedDatabaseError:
        if not any(files.is_ours(path.name) for path in folder.iterdir()):
            raise  # Nothing shows that the file was ever an index.
    try:
        with lock.held(folder, "index"):
            _replace_database(folder)
    except (OSError, sqlite3.Error) as error:
        raise StorageError(f"cannot save what is left of {folder}: {error}") from error
    return True


def rescue(folder: Path, documents: Iterable[Document]) -> Path:
    """Write documents that no file can give again as JSONL, which `add` can read."""
    records = ({**d.metadata, "_id": d.id, "title": d.title, "text": d.text} for d in documents)
    lines = (json.dumps(record).encode() + b"\n" for record in records)
    partial = folder / "rescued-partial.jsonl"
    partial.unlink(missing_ok=True)
    try:
        _, digest = files.write_synced(partial, lines, files.file_mode(folder))
        # Named by its content, it is not saved twice by a build that fails and is run again.
        return partial.replace(folder / f"rescued-{digest[:12]}.jsonl")
    finally:
        partial.unlink(missing_ok=True)


def saved_files(folder: Path) -> list[Path]:
    return sorted([*folder.glob("rescued-*.jsonl"), *folder.glob("damaged-*")])


def _replace_database(folder: Path) -> None:
    kept = folder / f"damaged-{_unique_name()}"
    with tempfile.TemporaryDirectory(prefix="salvage-", dir=folder) as scratch:
        damaged, fresh = Path(scratch, database.NAME), Path(scratch, "fresh.sqlite")
        with closing(sqlite3.connect(fresh, isolation_level=None)) as target:
            database.create_tables(target)
        kept.mkdir()
        for name in database.FILES[:2]:
            with suppress(FileNotFoundError):
                shutil.copyfile(folder / name, kept / name)
                shutil.copyfile(folder / name, Path(scratch, name))
        with (
            closing(_open_damaged(damaged)) as source,
            closing(sqlite3.connect(fresh, isolation_level=None)) as target,
        ):
            documents, entries = _copy_whole_rows(source, target)
        files.delete(folder / name for name in database.FILES[1:])
        fresh.replace(folder / database.NAME)
    files.sync_folder(folder)
    log.warning(
        f"{folder / database.NAME} was damaged, and is kept in {kept}. Read from it whole: "
        f"documents {documents:,}, entries of supervision {entries:,}. Others may be lost."
    )


def _open_damaged(path: Path) -> sqlite3.Connection:
    """Open a scratch copy. If its schema is lost, it gets the first page of an empty index."""
    os.truncate(path, path.stat().st_size + -path.stat().st_size % database.PAGE)
    with suppress(sqlite3.Error, UnicodeDecodeError):
        return _open_leniently(path)
    with path.open("r+b") as file:
        file.write(_first_page(path.with_name("template.sqlite")))
    try:
        return _open_leniently(path)
    except (sqlite3.Error, UnicodeDecodeError):
        return sqlite3.connect(":memory:")


def _first_page(scratch: Path) -> bytearray:
    """An empty index's, with a spare table at each page where the dictionary's table may start."""
    with closing(sqlite3.connect(scratch, isolation_level=None)) as template:
        database.create_tables(template)
        for name in _SPARE_TABLES:
            template.execute(OPTIONAL_TABLES["dictionary"][0].replace("dictionary", name))
    page = bytearray(scratch.read_bytes()[: database.PAGE])
    page[28:32] = bytes(4)  # With no count of pages here, SQLite goes by the file's size.
    return page


def _open_leniently(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, isolation_level=None)
    connection.text_factory = lambda text: text.decode("utf-8", "replace")
    try:
        connection.execute("PRAGMA writable_schema = ON")  # It then opens a file that is cut off.
        connection.execute("SELECT * FROM documents, files, supervision LIMIT 0")
    except BaseException:
        connection.close()
        raise
    return connection


def _copy_whole_rows(source: sqlite3.Connection, target: sqlite3.Connection) -> tuple[int, int]:
    """Returns the numbers of documents and of supervision's entries. No manifest is copied."""
    target.execute("BEGIN")
    by_kind = [f"supervision WHERE kind = '{kind}' ORDER BY key" for kind in _KINDS]
    dictionary = list(_dictionary_rows(source))
    documents = _numbered_rows(source, "documents")
    readers = {name: _rows(source, name) for name in OPTIONAL_TABLES} | {
        "dictionary": iter(dictionary),
        "documents": (row for row in documents if dictionary or not isinstance(row[-2], bytes)),
        "files": _numbered_rows(source, "files"),
        "supervision": (
            row for rows in by_kind for end in ("", " DESC") for row in _rows(source, rows + end)
        ),
    }
    for table, rows in readers.items():
        for row in rows:
            if checksum(row[:-1]) == row[-1]:
                Tables(target).create_if_optional(table)
                marks = ", ".join("?" * len(row))
                target.execute(f"INSERT OR IGNORE INTO {table} VALUES ({marks})", row)
    counts = target.execute(
        "SELECT (SELECT count(*) FROM documents), (SELECT count(*) FROM supervision)"
    ).fetchone()
    target.execute("COMMIT")
    return counts


def _dictionary_rows(source: sqlite3.Connection) -> Iterator[tuple]:
    """The whole copies of the dictionary, without which a compressed document is lost."""
    for table, end in product(("dictionary", *_SPARE_TABLES), ("", " DESC")):
        for row in _rows(source, f"{table} ORDER BY copy{end} LIMIT 1"):
            if isinstance(row[1], bytes) and checksum(row[:-1]) == row[-1]:
                yield row


def _numbered_rows(source: sqlite3.Connection, table: str) -> Iterator[tuple]:
    """One row at a time, stepping over the pages that cannot be read."""
    number, failures = 0, 0
    while failures < _MOST_FAILED_SEEKS:
        try:
            row = source.execute(
                f"SELECT * FROM {table} WHERE number >= ? ORDER BY number LIMIT 1", [number]
            ).fetchone()
        except (sqlite3.Error, UnicodeDecodeError):
            row = ()
        if row is None:
            return
        if row and checksum(row[:-1]) == row[-1] and row[0] >= number:
            yield row
            number, failures = row[0] + 1, 0
        else:
            number, failures = number + 1 + failures // 500, failures + 1


def _rows(source: sqlite3.Connection, selection: str) -> Iterator[tuple]:
    """The rows up to the first that cannot be read."""
    with suppress(sqlite3.Error, UnicodeDecodeError):
        yield from source.execute(f"SELECT * FROM {selection}")


def _unique_name() -> str:
    return f"{datetime.now():%Y%m%d-%H%M%S}-{os.urandom(2).hex()}"
