"""PostgreSQL's schemas, as `publish` needs them.

A version is a schema, whose comment repeats its name. The one that is served is renamed to the
alias. That is atomic, and waits for no search.
"""

from collections.abc import Iterable
from typing import Any

from corpora.errors import StorageError, UsageError
from indexer.index.snapshot import Snapshot
from indexer.model.model import Model
from retriever.engines.postgres.connections import ENGINE, FIND_PGVECTOR, Database, quoted
from retriever.engines.postgres.table_collection import SWITCH_LOCK
from retriever.engines.postgres.table_layout import TableLayout
from retriever.engines.remote.entries import Entry
from retriever.engines.remote.published import Sending
from retriever.engines.remote.switching import checked_name, is_version

_LONGEST_NAME = 34  # a version's name is 29 longer, and PostgreSQL cuts names at 63
_OLDEST_PGVECTOR = (0, 8)  # the first whose HNSW can go on searching under a filter
_COMMENT = "SELECT obj_description(oid, 'pg_namespace') AS own FROM pg_namespace WHERE nspname = %s"


class SchemaSite:
    engine = ENGINE

    def __init__(self, dsn: str) -> None:
        self._database = Database(dsn)

    def serving(self, alias: str) -> str | None:
        found = self._database.read(_COMMENT, [checked_schema(alias)])
        return (found[0]["own"] or alias) if found else None

    def create(self, version: str, snapshot: Snapshot, entries: Iterable[Entry]) -> Sending:
        """In one transaction, so that an interruption leaves nothing."""
        self._check_pgvector()
        layout = TableLayout(version, snapshot.model)
        with self._database.transaction() as connection:
            connection.execute(FIND_PGVECTOR)
            connection.execute(f"CREATE SCHEMA {quoted(version)}")
            connection.execute(f"COMMENT ON SCHEMA {quoted(version)} IS '{version}'")
            connection.execute(layout.create_tables())
            yield from layout.copy(connection, entries, streamed=False)
            connection.execute(layout.create_indexes())

    def count_passages(self, version: str, model: Model) -> int:
        statement = f"SELECT count(*) FROM {TableLayout(version, model).passages}"
        return self._database.read(statement)[0]["count"]

    def switch(self, alias: str, version: str) -> None:
        with self._database.transaction() as connection:
            connection.execute(f"SELECT pg_advisory_xact_lock({SWITCH_LOCK})", [alias])
            if served := _version_named(connection, alias, alias):
                # After a rollback that swapped two names, the newer version has the served one's.
                if newer := _version_named(connection, served, alias):
                    _rename(connection, served, newer)
                _rename(connection, alias, served)
            _rename(connection, version, alias)

    def versions(self) -> dict[str, bool]:
        """The one that is served goes by its alias, so it is not among them."""
        found = self._database.read(
            "SELECT nspname FROM pg_namespace WHERE nspname = obj_description(oid, 'pg_namespace')"
        )
        return {row["nspname"]: False for row in found}

    def count_streamed(self, version: str, model: Model) -> int:
        statement = f"SELECT count(*) FROM {TableLayout(version, model).documents} WHERE streamed"
        return self._database.read(statement)[0]["count"]

    def drop(self, version: str) -> None:
        with self._database.transaction() as connection:
            connection.execute(f"DROP SCHEMA IF EXISTS {quoted(version)} CASCADE")

    def close(self) -> None:
        self._database.close()

    def _check_pgvector(self) -> None:
        """A managed service may refuse CREATE EXTENSION, even if there is nothing to create."""
        installed = "SELECT extversion FROM pg_extension WHERE extname = 'vector'"
        if not self._database.read(installed):
            try:
                with self._database.transaction() as connection:
                    connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
            except StorageError as error:
                raise StorageError(
                    "publishing needs pgvector; install it on the server, and have a superuser "
                    f"run CREATE EXTENSION vector ({error})"
                ) from None
        (found,) = self._database.read(installed)
        if tuple(map(int, found["extversion"].split(".")[:2])) < _OLDEST_PGVECTOR:
            raise StorageError(
                f"publishing needs pgvector 0.8 or later, and {self._database.address} has "
                f"{found['extversion']}; nothing was changed"
            )


def checked_schema(name: Any) -> str:
    if len(checked_name(name)) > _LONGEST_NAME:
        raise UsageError(
            f"in {ENGINE}, a collection's name has up to {_LONGEST_NAME} characters, and {name!r} "
            f"has {len(name)}"
        )
    return name


def _version_named(connection: Any, name: str, alias: str) -> str | None:
    """The own name of the alias's version that now goes by this name, if one does."""
    found = connection.execute(_COMMENT, [name]).fetchone()
    return found["own"] if found and is_version(found["own"] or "", alias) else None


def _rename(connection: Any, old: str, new: str) -> None:
    connection.execute(f"ALTER SCHEMA {quoted(old)} RENAME TO {quoted(new)}")
