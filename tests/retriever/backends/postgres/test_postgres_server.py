"""Against a real PostgreSQL, with the local index as the oracle.

These tests share one server, which is why they share one file.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import numpy as np
import psycopg
import pytest
from psycopg.rows import dict_row

from corpora.records import Impression
from retriever import Document, InputError, Retriever, SavedModel, StorageError, UsageError
from retriever.engines.postgres.connections import Database
from retriever.integrations import postgres
from retriever.integrations.postgres import PostgresRetriever, publish
from retriever.query.request import Request
from tests.retriever.backends.conformance import SAMPLE, assert_same
from tests.retriever.backends.engine_conformance import (
    Engine,
    EngineConformance,
    serving,
    while_publishing,
)
from tests.retriever.backends.servers import NO_POSTGRES, Postgres, postgres_programs

pytestmark = pytest.mark.skipif(not postgres_programs(), reason=NO_POSTGRES)


@pytest.fixture(scope="module")
def server():
    with Postgres() as running:
        yield running


@pytest.fixture(scope="module")
def sql(server):
    with psycopg.connect(server.dsn, autocommit=True, row_factory=dict_row) as connection:
        yield connection.execute


@pytest.fixture(scope="module")
def engine(server, sql):
    def versions(alias):
        found = sql("SELECT obj_description(oid, 'pg_namespace') AS name FROM pg_namespace")
        return sorted(row["name"] for row in found if f"{row['name']}".startswith(f"{alias}_"))

    return Engine(
        "postgres",
        server.dsn,
        "postgresql://localhost/shop",
        lambda local, name: publish(local, server.dsn, name),
        partial(PostgresRetriever, server.dsn),
        versions,
    )


@pytest.fixture(scope="module")
def serve(engine, tmp_path_factory):
    return serving(engine, tmp_path_factory)


@pytest.fixture(scope="module", autouse=True)
def products(sql):
    """Somebody's own table, which the manual's example reads too."""
    sql(
        "CREATE TABLE articles (id text PRIMARY KEY, title text, body text, "
        "price numeric DEFAULT 9.50, added timestamptz DEFAULT now(), tags text[] DEFAULT '{a}')"
    )
    for document in Retriever.build(SAMPLE, method="bm25").documents():
        sql(
            "INSERT INTO articles VALUES (%s, %s, %s)", [document.id, document.title, document.text]
        )
    sql("CREATE TABLE searches (query text, shown text[], clicked text[])")
    shown = ["billing/vat.md", "billing/refunds.md"]
    sql("INSERT INTO searches VALUES ('money back', %s, %s)", [shown, shown[1:]])


def drop_connections(sql):
    ours = "pg_stat_activity WHERE application_name = 'hdilr'"
    sql(f"SELECT pg_terminate_backend(pid, 9000) FROM {ours}")


class TestPostgres(EngineConformance):
    def test_on_scifact_it_keeps_the_local_top_ten(self, data, serve):
        self.assert_keeps_the_top_ten_on_scifact(data, serve, "auto", is_taught=False)


def test_the_adapters_search_and_add_to_a_published_collection(serve, articles, monkeypatch):
    monkeypatch.setenv("HAYSTACK_TELEMETRY_ENABLED", "False")
    from retriever.integrations import haystack, langchain, llamaindex

    served = serve(local := Retriever.build(articles), "adapted")
    expected = [hit.id for hit in local.search("late parcel", 3)]
    chain, llama = langchain.HdilrRetriever(index=served), llamaindex.HdilrRetriever(served)
    component = haystack.HdilrRetriever(served, top_k=3)
    assert [found.id for found in chain.invoke("late parcel", k=3)] == expected
    assert [found.node_id for found in llama.retrieve("late parcel")[:3]] == expected
    assert [found.id for found in component.run("late parcel")["documents"]] == expected
    ids = chain.add_documents([langchain.Document("A drone drops the parcel.")])
    assert [found.id for found in chain.invoke("drone", k=1)] == ids
    with pytest.raises(UsageError, match="cannot be saved in a pipeline"):
        component.to_dict()


def test_nul_and_sql_stay_text(serve):
    odd = "a\0b'); DROP TABLE articles; -- %s %(x)s \\N\t"
    local = Retriever.build([Document(f"{odd}.", f"parcel {odd}", odd, {odd: odd}), "another"])
    served, (document, _) = serve(local, "Odd.name-1"), local.documents()
    assert served.get(document.id) == document
    assert_same(served.search(odd, where={odd: odd}), local.search(odd, where={odd: odd}))
    assert served.remove(document.id).removed == 1


def test_a_very_common_word_counts_though_its_postings_are_not_summed(serve):
    records = [
        {"text": f"{'box ' * (n % 3)}w{n % 101} v{n % 89} {'pad ' * (n % 7)}", "kind": n % 101}
        for n in range(9000)
    ]
    local = Retriever.build(records, rank=8)
    served = serve(local, "common")
    for where in (None, {"kind": 6}):  # Under the filter, only the common word is left.
        with local.searching() as own, served.searching() as other:
            plan = own.plan(own.prepare("box w5", Request(10)))
            found, expected = (
                searcher.backend.filtered(where).scorer(plan).best_by_terms(20).scores[:20]
                for searcher in (other, own)
            )
        assert len(found) == 20 and found == pytest.approx(expected, abs=1e-4)


def test_factors_too_wide_for_the_graph_are_scanned(serve):
    vectors = np.random.default_rng(0).normal(size=(30, 2100))
    local = Retriever.build([f"text {n}" for n in range(30)], vectors=vectors)
    assert local.model.width > 2000
    found, expected = (i.search("text", vector=vectors[7]) for i in (serve(local, "wide"), local))
    assert_same(found, expected)


def test_a_schema_that_hdilr_did_not_make_or_a_long_name_is_refused(server, sql):
    local = Retriever.build(["parcel"], method="bm25")
    sql("CREATE SCHEMA theirs")
    for name in ("public", "theirs"):
        with pytest.raises(UsageError, match="hdilr did not make"):
            publish(local, server.dsn, name)
    assert publish(local, server.dsn, "n" * 34)
    with pytest.raises(UsageError, match="up to 34 characters"):
        publish(local, server.dsn, "n" * 35)


def test_without_pgvector_the_error_says_what_to_run(server, sql):
    sql("CREATE ROLE owner LOGIN PASSWORD 'word'")
    sql("CREATE DATABASE bare OWNER owner")
    dsn = f"host=127.0.0.1 port={server.port} user=owner password=word dbname=bare"
    with pytest.raises(StorageError, match="superuser run CREATE EXTENSION vector"):
        publish(Retriever.build(["parcel"]), dsn, "help")


def test_a_connection_lost_while_idle_is_made_again(taught, sql):
    before = taught[1].search_many(["parcel", "refund", "screen", "password"])
    drop_connections(sql)
    assert taught[1].search_many(["parcel", "refund", "screen", "password"]) == before


def test_a_connection_lost_in_a_write_changes_nothing(engine, serve, sql):
    served = serve(Retriever.build(["old parcel"], method="bm25"), "lost")
    with while_publishing(lambda: drop_connections(sql)), pytest.raises(StorageError):
        engine.publish(Retriever.build(["new parcel"], method="bm25"), "lost")
    assert len(engine.versions("lost")) == 1
    assert [hit.text for hit in served.search("parcel")] == ["old parcel"]


def test_several_writers_add_at_once(serve, articles):
    served = serve(Retriever.build(articles[:20]), "writers")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(served.add, ([article] for article in articles[20:])))
    assert served.info()["documents"] == len(articles)


def test_a_stopped_server_is_an_error(tmp_path):
    with Postgres() as server:
        publish(Retriever.build(["parcel"], tmp_path / "index"), server.dsn, "help")
        served = PostgresRetriever(server.dsn, "help", tmp_path / "index")
        assert served.search("parcel")
    with pytest.raises(StorageError, match=r"cannot reach PostgreSQL at .*refused"):
        served.search("parcel")


@pytest.mark.parametrize(
    "dsn",
    [
        "postgresql://hdilr:s3cret@127.0.0.1:PORT/postgres",
        "postgresql://hdilr:s3cret-word@127.0.0.1:PORT/absent",
        "postgresql://hdilr:s3cret%zz@127.0.0.1:PORT/postgres",
        "postgresql://hdilr:one@s3cret@127.0.0.1:PORT/postgres",
        "postgresql://hdilr:s3cret/s3cret@127.0.0.1:PORT/postgres",
        "host=127.0.0.1 port=PORT password=one s3cret",
    ],
)
def test_no_message_shows_a_password(server, hdilr, dsn):
    hdilr("index", SAMPLE, "--method", "bm25")
    dsn = dsn.replace("PORT", str(server.port))
    for command in (["publish", "postgres"], ["query", "parcel", "--postgres"]):
        code, out, err = hdilr(*command, dsn, "--collection", "help")
        assert code and "PostgreSQL" in err and "s3cret" not in out + err


def test_info_shows_no_password(taught, server):
    assert taught[1].info()["url"] == f"postgresql://127.0.0.1:{server.port}/postgres"


def test_a_reader_of_an_existing_table_learns_and_reorders_its_rows(server, sql, tmp_path):
    sql("CREATE ROLE reader LOGIN PASSWORD 'word'; GRANT SELECT ON articles, searches TO reader")
    dsn = f"postgresql://reader:word@127.0.0.1:{server.port}/postgres"
    clicks = postgres.read_clicks(dsn, "public.searches")
    shown = "billing/vat.md", "billing/refunds.md"
    assert clicks == [Impression("money back", shown, shown[1:])]
    local = Retriever.build(postgres.read_documents(dsn, "articles"), clicks=clicks)
    assert local.get("billing/vat.md").metadata["price"] == 9.5
    local.save_model(tmp_path / "model")
    model, rows = SavedModel.load(tmp_path / "model"), list(sql("SELECT * FROM articles"))
    ordered = postgres.rerank(model, "reset password", [*rows, rows[0]])
    assert ordered[0]["id"] == "accounts/reset-password.md"
    assert sorted(map(id, ordered)) == sorted(map(id, [*rows, rows[0]]))
    with pytest.raises(UsageError, match="row_factory=dict_row"):
        postgres.rerank(model, "parcel", [("id", "text")])


def test_rows_of_any_column_type_are_reordered_even_without_ids(server, sql):
    sql("CREATE TABLE odd (body text, raw bytea, host inet, span int4range, key uuid)")
    for body in ("a red shoe", "a blue hat", None):
        sql("INSERT INTO odd VALUES (%s, 'ab', '10.0.0.1', '[1,3)', gen_random_uuid())", [body])
    local = Retriever.build(postgres.read_documents(server.dsn, "odd"))
    ordered = postgres.rerank(local, "hat", list(sql("SELECT * FROM odd")))
    assert [row["body"] for row in ordered] == ["a blue hat", "a red shoe", None]


def test_publishing_goes_on_after_a_rollback_that_swapped_two_names(engine, sql):
    local = Retriever.build(SAMPLE, method="bm25")
    older, _ = (engine.publish(local, "back") for _ in range(2))
    for old, new in (("back", "swapping"), (older, "back"), ("swapping", older)):
        sql(f'ALTER SCHEMA "{old}" RENAME TO "{new}"')
    newest = engine.publish(local, "back")
    assert engine.versions("back") == [older, newest]


def test_reading_takes_names_as_names_and_cannot_write(server, sql):
    sql("""CREATE TABLE "My %s table" AS SELECT '1' AS "a ""b", '2' AS own""")
    for columns in (['a "b', "own"], None):
        rows = postgres.read_documents(server.dsn, '"My %s table"', columns)
        assert list(rows) == [{'a "b': "1", "own": "2"}]
    with pytest.raises(InputError, match="no table or view 'articles; SELECT 1'"):
        list(postgres.read_documents(server.dsn, "articles; SELECT 1"))
    with pytest.raises(InputError, match=r"^articles, line 1"):
        postgres.read_clicks(server.dsn, "articles")
    sql("CREATE SEQUENCE counter; CREATE VIEW counting AS SELECT nextval('counter')")
    with pytest.raises(StorageError, match="read-only transaction"):
        list(postgres.read_documents(server.dsn, "counting"))


def test_a_managed_and_replicated_database_is_published_to_and_changed(server, sql, tmp_path):
    """Its pgvector is off the search path, and only an administrator may ask for an extension."""
    sql("CREATE DATABASE managed")
    dsn = server.dsn.rpartition("/")[0] + "/managed"
    with psycopg.connect(dsn, autocommit=True) as administrator:
        administrator.execute("""
            CREATE SCHEMA "Add ons";
            CREATE EXTENSION vector SCHEMA "Add ons";
            CREATE PUBLICATION everything FOR ALL TABLES;
            CREATE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql
                AS 'BEGIN RAISE ''ask the administrator''; END';
            CREATE EVENT TRIGGER managed ON ddl_command_start WHEN TAG IN ('CREATE EXTENSION')
                EXECUTE FUNCTION refuse();
        """)
    local = Retriever.build(SAMPLE, tmp_path / "index")
    publish(local, dsn, "help")
    with PostgresRetriever(dsn, "help", tmp_path / "index") as served:
        assert_same(served.search("late parcel"), local.search("late parcel"))
        for text in ("A drone drops it.", "A zeppelin drops it."):
            served.add([{"id": "air", "text": text, "kind": "new"}])
        assert served.search("zeppelin")[0].id == "air"
        assert served.remove("air").removed == 1


def test_libpqs_own_timeout_is_obeyed(server, monkeypatch):
    monkeypatch.setenv("PGCONNECT_TIMEOUT", "77")
    with closing(Database(server.dsn)) as database, database.transaction() as connection:
        assert b"77" in [o.val for o in connection.pgconn.info if o.keyword == b"connect_timeout"]
