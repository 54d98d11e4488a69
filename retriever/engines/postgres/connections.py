"""Connections to PostgreSQL, with errors of one line that show no password."""

import os
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from corpora.errors import StorageError, UsageError
from corpora.extras import require

ENGINE = "PostgreSQL"

_CONNECT_SECONDS = 5
_MALFORMED = (
    "PostgreSQL's DSN must look like postgresql://user@localhost:5432/database, or like "
    "'host=localhost dbname=database'; put a password in PGPASSWORD, or percent-encode it"
)

# pgvector may lie in a schema off the search path. This adds it, until the transaction ends.
FIND_PGVECTOR = (
    "SELECT set_config('search_path', concat_ws(',', nullif(current_setting('search_path'), ''), "
    "extnamespace::regnamespace), true) FROM pg_extension WHERE extname = 'vector'"
)

Arguments = Sequence[Any] | Mapping[str, Any]


class PostgresError(StorageError):
    """`state` is the SQLSTATE, or "" if there was no answer from the server."""

    def __init__(self, message: str, state: str) -> None:
        super().__init__(message)
        self.state = state


class Database:
    """It may be used from many threads and across a fork: each borrows a connection of its own."""

    def __init__(self, dsn: str) -> None:
        self._psycopg = require("psycopg", "postgres")
        try:
            given = self._psycopg.conninfo.conninfo_to_dict(dsn)
        except (self._psycopg.Error, TypeError, ValueError):  # its message may quote the password
            raise UsageError(_MALFORMED) from None
        host, port, name = (str(given.get(part, "")) for part in ("host", "port", "dbname"))
        # A bare @ or / in a password would put the rest of it in the parts that messages show.
        if "@" in host + name or not re.fullmatch(r"[\d,]*", port):
            raise UsageError(_MALFORMED)
        self.address = f"postgresql://{host}{':' * bool(port)}{port}/{name}"
        seconds = os.environ.get("PGCONNECT_TIMEOUT") or _CONNECT_SECONDS
        self._settings = {"connect_timeout": seconds, "fallback_application_name": "hdilr"} | given
        self._secrets = given.get("password"), os.environ.get("PGPASSWORD")
        self._idle_by_process: dict[int, deque[Any]] = defaultdict(deque)

    @property
    def _idle(self) -> deque[Any]:
        """A forked worker neither uses nor closes its parent's, whose sockets it shares."""
        return self._idle_by_process[os.getpid()]

    def read(
        self, statement: str, arguments: Arguments = (), settings: Mapping[str, str] | None = None
    ) -> list[dict[str, Any]]:
        """`settings` hold for this statement alone."""
        was_idle, settings = bool(self._idle), settings or {}
        try:
            return self._read(statement, arguments, settings)
        except PostgresError as error:
            if not was_idle or error.state[:2] not in ("", "08", "57") or error.state == "57014":
                raise
        self.close()  # The server has dropped the idle connections, as it does when it restarts.
        return self._read(statement, arguments, settings)

    @contextmanager
    def transaction(self) -> Iterator[Any]:
        with self._connection() as connection, connection.transaction():
            yield connection

    def close(self) -> None:
        while connection := self._take_idle():
            connection.close()

    def _read(
        self, statement: str, arguments: Arguments, settings: Mapping[str, str]
    ) -> list[dict[str, Any]]:
        with self._connection() as connection:
            if not settings and "::vector" not in statement:
                return connection.execute(statement, arguments or None).fetchall()
            with connection.transaction():
                connection.execute(
                    "SELECT set_config(name, value, true) "
                    "FROM unnest(%s::text[], %s::text[]) AS given (name, value) "
                    f"UNION ALL {FIND_PGVECTOR}",
                    [list(settings), list(settings.values())],
                )
                return connection.execute(statement, arguments).fetchall()

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        connection, is_sound = self._take_idle(), False
        try:
            connection = connection or self._psycopg.connect(
                **self._settings | {"client_encoding": "utf8"},
                autocommit=True,
                prepare_threshold=None,  # the best plan depends on the filter's values
                row_factory=self._psycopg.rows.dict_row,
            )
            yield connection
            is_sound = True
        except self._psycopg.Error as error:
            raise self._explained(error) from None
        finally:
            if connection is not None and is_sound:
                self._idle.append(connection)
            elif connection is not None:
                connection.close()

    def _take_idle(self) -> Any:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _explained(self, error: Any) -> PostgresError:
        reason = error.diag.message_primary or str(error)
        for secret in filter(None, self._secrets):
            reason = reason.replace(secret, "***")
        state, reason = error.sqlstate or "", " ".join(reason.split())[:500]
        if not state and isinstance(error, self._psycopg.OperationalError):
            return PostgresError(f"cannot reach {ENGINE} at {self.address}: {reason}", state)
        return PostgresError(f"{ENGINE} at {self.address} answered: {reason}", state)


def quoted(name: str) -> str:
    """A name as SQL writes it. Statements take arguments, so it must hold no percent sign."""
    return '"' + name.replace('"', '""') + '"'
