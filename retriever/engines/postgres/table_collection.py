"""One collection in PostgreSQL, read and written under one model."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from corpora.records import Document
from indexer.model.model import Model
from retriever.engines.postgres.connections import ENGINE, Arguments, Database, PostgresError
from retriever.engines.postgres.table_layout import TableLayout, number_of
from retriever.engines.postgres.table_scorer import TableScorer, as_rows
from retriever.engines.remote.entries import Entry, document_of, name_of
from retriever.engines.remote.filter_labels import in_documents, label_tests, with_field
from retriever.engines.remote.published import (
    Row,
    Selection,
    Sending,
    another_model,
    no_collection,
    surplus_keys,
)
from retriever.query.plan import Plan

# Writers share this lock, and a switch takes it alone, so no write straddles two versions.
SWITCH_LOCK = "hashtextextended('hdilr ' || %s, 0)"

_UNDEFINED = ("3F000", "42P01", "42703")  # a schema, a table or a column


class TableCollection:
    engine = ENGINE

    def __init__(self, database: Database, name: str, model: Model) -> None:
        self.name, self.model = name, model
        self._database, self._layout = database, TableLayout(name, model)

    @property
    def address(self) -> str:
        return self._database.address

    def check_model(self) -> None:
        self._read(f"SELECT FROM {self._layout.passages} LIMIT 0")

    def scorer(self, plan: Plan, selection: Selection) -> TableScorer:
        return TableScorer(self.model, self._read, self._layout, plan, selection)

    def rows_of(self, ids: Sequence[str], selection: Selection) -> list[Row]:
        arguments: dict[str, Any] = {}
        passing = self._layout.passing([in_documents(ids), *label_tests(selection)], arguments)
        statement = (
            f"SELECT {self._layout.row} FROM {self._layout.passages} AS found WHERE {passing}"
        )
        return as_rows(self._read(f"{statement} AND NOT empty ORDER BY passage", arguments))

    def factors(self, rows: Sequence[Row]) -> dict[str, np.ndarray]:
        found = self._read(
            f"SELECT key, factor::text FROM {self._layout.passages} "
            "WHERE passage = ANY(%s::bigint[]) AND factor IS NOT NULL",
            [[number_of(row["key"]) for row in rows]],
        )
        scale = self._layout.longest_factor
        return {row["key"]: np.array(json.loads(row["factor"])[:-1]) * scale for row in found}

    def documents(self, names: Sequence[str]) -> Iterable[Document]:
        records = self._by_name(self._layout.record, names).values()
        return map(document_of, json.loads(f"[{','.join(records)}]"))

    def passage_counts(self, ids: Sequence[str]) -> dict[str, int]:
        by_name = {name_of(id): id for id in ids}
        return {by_name[name]: held for name, held in self._by_name("passages", by_name).items()}

    def count_holding(self, terms: Sequence[str], selection: Selection) -> int:
        """A term has one posting in a passage, so the passages' wide table need not be read."""
        arguments: dict[str, Any] = {}
        tests = self._holding([[term] for term in terms[1:]], selection, arguments)
        if terms:
            arguments["first"] = terms[0]
            table, tests = self._layout.postings, f"term = %(first)s AND {tests}"
        else:
            table = self._layout.passages
        statement = f"SELECT count(*) FROM {table} AS found WHERE {tests}"
        return self._read(statement, arguments)[0]["count"]

    def rows_holding(self, terms: Sequence[str], selection: Selection, limit: int) -> list[Row]:
        arguments: dict[str, Any] = {}
        layout, tests = self._layout, self._holding([terms], selection, arguments)
        statement = (
            f"SELECT {layout.row} FROM {layout.passages} AS found WHERE {tests} LIMIT {limit}"
        )
        return as_rows(self._read(statement, arguments))

    def has_field(self, name: str) -> bool:
        statement = f"SELECT FROM {self._layout.labels} WHERE label BETWEEN %s AND %s"
        return self._read(f"SELECT EXISTS ({statement})", with_field(name).ranges[0])[0]["exists"]

    def sizes(self) -> tuple[int, int]:
        (sizes,) = self._read(
            f"SELECT (SELECT count(*) FROM {self._layout.documents}) AS documents, "
            f"(SELECT count(*) FROM {self._layout.passages}) AS passages"
        )
        return sizes["documents"], sizes["passages"]

    def put(self, entries: Iterable[Entry], known: Mapping[str, int]) -> Sending:
        with self._without(known) as connection:
            yield from self._layout.copy(connection, entries, streamed=True)

    def remove(self, known: Mapping[str, int]) -> None:
        with self._without(known):
            pass

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _without(self, known: Mapping[str, int]) -> Iterator[Any]:
        """A transaction that starts by deleting these documents."""
        layout = self._layout
        keys = (key for id, held in known.items() for key in surplus_keys(id, 0, held))
        numbers = [number_of(key) for key in keys]
        with self._explaining(), self._database.transaction() as connection:
            connection.execute(f"SELECT pg_advisory_xact_lock_shared({SWITCH_LOCK})", [self.name])
            connection.execute(
                f"DELETE FROM {layout.documents} WHERE name = ANY(%s::text[])",
                [[name_of(id) for id in known]],
            )
            for table in (layout.passages, layout.postings, layout.labels):
                statement = f"DELETE FROM {table} WHERE passage = ANY(%s::bigint[])"
                connection.execute(statement, [numbers])
            yield connection

    def _holding(
        self, choices: Sequence[Sequence[str]], selection: Selection, arguments: dict[str, Any]
    ) -> str:
        """The condition that `found.passage` is selected, and holds a term of each choice."""
        tests = [self._layout.passing(label_tests(selection), arguments)]
        for place, terms in enumerate(choices):
            arguments[f"terms{place}"] = list(terms)
            tests.append(
                f"passage IN (SELECT passage FROM {self._layout.postings} "
                f"WHERE term = ANY(%(terms{place})s::text[]))"
            )
        return " AND ".join(tests)

    def _by_name(self, column: str, names: Iterable[str]) -> dict[str, Any]:
        statement = f"SELECT name, {column} FROM {self._layout.documents}"
        found = self._read(
            f"{statement} WHERE name = ANY(string_to_array(%s, ' '))", [" ".join(names)]
        )
        return {row["name"]: row[column] for row in found}

    def _read(
        self, statement: str, arguments: Arguments = (), settings: Mapping[str, str] | None = None
    ) -> list[Row]:
        with self._explaining():
            return self._database.read(statement, arguments, settings)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except PostgresError as error:
            if error.state not in _UNDEFINED:
                raise
            if self._database.read("SELECT 1 FROM pg_namespace WHERE nspname = %s", [self.name]):
                raise another_model(self) from None
            raise no_collection(self, "postgres") from None
