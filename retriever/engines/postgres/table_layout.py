"""How a model's passages lie in the four tables of one PostgreSQL schema."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from indexer.model.model import Model
from indexer.store.model_file import fingerprint
from retriever.engines.postgres.connections import quoted
from retriever.engines.remote.entries import (
    Entry,
    as_text,
    longest_factor,
    name_of,
    needs_norms,
    on_unit_sphere,
    record_of,
)
from retriever.engines.remote.filter_labels import LabelGroup, LabelTest, labels_of
from retriever.query.filters import AND, NOT

_VERSION = 1  # of this layout
_AT_ONCE = 1000  # documents in one COPY
_WIDEST_INDEXED = 2000  # pgvector builds HNSW on no wider vectors, so those are scanned


class TableLayout:
    """Names end with the model's fingerprint, so a statement made with another model fails."""

    def __init__(self, schema: str, model: Model) -> None:
        mark = fingerprint(model, _VERSION)
        self.passages, self.postings, self.labels = (
            f"{quoted(schema)}.{table}_{mark}" for table in ("passages", "postings", "labels")
        )
        self.documents, self.record = f"{quoted(schema)}.documents", f"record_{mark}"
        self.row = "key, id" + ', start, "end"' * model.layout.divides_documents
        self.row += ", norm" * needs_norms(model)
        self.longest_factor = longest_factor(model)
        self._dimension, self._has_factors = model.width + 1, bool(model.width)

    def create_tables(self) -> str:
        """Text cannot hold NUL, so an id is bytes, and a record is JSON with its escapes."""
        return f"""
            CREATE TABLE {self.documents} (
                name text COLLATE "C" NOT NULL, passages integer NOT NULL,
                streamed boolean NOT NULL, {self.record} text NOT NULL);
            CREATE TABLE {self.passages} (
                passage bigint NOT NULL, key text NOT NULL, id bytea NOT NULL,
                start integer, "end" integer, norm real, empty boolean NOT NULL,
                factor vector({self._dimension}));
            ALTER TABLE {self.passages} ALTER factor SET STORAGE MAIN;
            CREATE TABLE {self.postings} (
                passage bigint NOT NULL, weight real NOT NULL, term text COLLATE "C" NOT NULL);
            CREATE TABLE {self.labels} (passage bigint NOT NULL, label text COLLATE "C" NOT NULL);
        """

    def create_indexes(self) -> str:
        """Every table has a key, or logical replication would refuse to delete from it."""
        graph = f"CREATE INDEX ON {self.passages} USING hnsw (factor vector_ip_ops);"
        return f"""
            ALTER TABLE {self.documents} ADD PRIMARY KEY (name);
            ALTER TABLE {self.passages} ADD PRIMARY KEY (passage);
            ALTER TABLE {self.postings} ADD PRIMARY KEY (term, passage) INCLUDE (weight);
            CREATE INDEX ON {self.postings} (passage);
            ALTER TABLE {self.labels} ADD PRIMARY KEY (label, passage);
            CREATE INDEX ON {self.labels} (passage);
            {graph if self._has_factors and self._dimension <= _WIDEST_INDEXED else ""}
            ANALYZE {self.documents}, {self.passages}, {self.postings}, {self.labels};
        """

    def copy(self, connection: Any, entries: Iterable[Entry], *, streamed: bool) -> Iterator[int]:
        """Write the entries, and now and then give the number of passages written so far.

        Rows that fill new tables are frozen, so that the postings' index can answer alone.
        """
        remaining, sent = iter(entries), 0
        while batch := list(islice(remaining, _AT_ONCE)):
            for table, rows in self._rows(batch, streamed).items():
                statement = f"COPY {table} FROM STDIN (FREEZE {not streamed})"
                with connection.cursor() as cursor, cursor.copy(statement) as copy:
                    for row in rows:
                        copy.write_row(row)
            yield (sent := sent + sum(len(entry.passages) for entry in batch))

    def passing(self, tests: Sequence[LabelTest | LabelGroup], arguments: dict[str, Any]) -> str:
        """A condition on `found.passage`. The values that it needs are added to `arguments`."""

        def argument(value: Any) -> str:
            arguments[name := f"label{len(arguments)}"] = value
            return f"%({name})s"

        def condition(test: LabelTest | LabelGroup) -> str:
            if isinstance(test, LabelGroup):
                parts = list(map(condition, test.parts))
                if test.operator == AND:
                    return f"({' AND '.join(parts) or 'true'})"
                return f"{'NOT ' * (test.operator == NOT)}({' OR '.join(parts) or 'false'})"
            either = [f"label = ANY({argument(test.labels)}::text[])"] if test.labels else []
            either += (f"label BETWEEN {argument(a)} AND {argument(b)}" for a, b in test.ranges)
            return (
                f"EXISTS (SELECT FROM {self.labels} AS own "
                f"WHERE own.passage = found.passage AND ({' OR '.join(either) or 'false'}))"
            )

        return condition(LabelGroup(AND, list(tests)))

    def _rows(self, entries: Sequence[Entry], streamed: bool) -> dict[str, list[tuple]]:
        documents: list[tuple] = []
        passages: list[tuple] = []
        postings: list[tuple] = []
        labelled: list[tuple] = []
        for entry in entries:
            id, labels = entry.document.id, labels_of(entry)
            record = json.dumps(record_of(entry.document), ensure_ascii=False)
            documents.append((name_of(id), len(entry.passages), streamed, record))
            for key, terms, weights, span, norm, factor, is_empty in entry.passages:
                number, (start, end) = number_of(key), span or (None, None)
                vector = None
                if factor is not None:
                    vector = as_text(on_unit_sphere(factor, self.longest_factor))
                passages.append((number, key, id.encode(), start, end, norm, is_empty, vector))
                postings += ((number, *pair) for pair in zip(weights.tolist(), terms, strict=True))
                labelled += ((number, label) for label in labels)
        return {
            self.documents: documents,
            self.passages: passages,
            self.postings: postings,
            self.labels: labelled,
        }


def number_of(key: str) -> int:
    """A passage's number, which sorts as its key does. It needs no sequence, and never changes.

    Two of ten million documents share one about once in 100,000 collections. The primary key then
    refuses the write.
    """
    name, _, place = key.partition("!")
    return (int(name[:8], 16) << 31) + (int(name[8:16], 16) >> 2) + int(place)
