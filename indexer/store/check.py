"""Verify every byte that an index depends on."""

import sqlite3
from collections.abc import Iterator

from corpora.errors import StorageError
from indexer.fields.metadata import keys
from indexer.store import files
from indexer.store.manifest import FORMAT, Manifest
from indexer.store.sql import Tables
from indexer.store.store import Store
from indexer.store.table_schema import CHECKSUMMED, OPTIONAL_TABLES, SCHEMA, verified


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
