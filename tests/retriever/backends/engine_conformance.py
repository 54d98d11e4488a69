"""What every published collection must do, besides ranking as the local index does.

An engine's test file subclasses `EngineConformance`, and has a fixture `engine`.
"""

import doctest
import json
import logging
import multiprocessing
import shutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from corpora.notes import progress
from corpora.supervision.judgments import read_qrels
from corpora.supervision.queries import read_queries
from retriever import Document, InputError, Retriever, StorageError, UsageError
from retriever.engines.remote import updates
from retriever.evaluation import evaluate
from tests.releases import recorded, replay, unpacked
from tests.releases.write import STREAMED, answers
from tests.retriever.backends.conformance import (
    SAMPLE,
    TEACHING,
    Conformance,
    assert_same,
    assert_same_answers,
    long_document,
)
from tests.retriever.encoders.test_own_vectors import DOCUMENTS, another, embed

ROOT = SAMPLE.parent.parent


class Engine(NamedTuple):
    command: str  # as in `publish solr` and `--solr`
    address: str
    address_in_manual: str
    publish: Callable  # (local, name)
    open: Callable  # (name, model, **options)
    versions: Callable  # (name): the sorted names of its versions, the served one too


def serving(engine, tmp_path_factory):
    """The `serve` fixture: publish, and open the collection with nothing but the saved model."""

    def serve(local, name):
        engine.publish(local, name)
        local.save_model(model := tmp_path_factory.mktemp(engine.command) / "model")
        return engine.open(name, model)

    return serve


@contextmanager
def while_publishing(action):
    """Act when a batch has been sent."""
    handler, level = logging.Handler(), progress.level
    handler.emit = lambda record: record.msg.startswith("Publishing") and action()
    progress.addHandler(handler)
    progress.setLevel(logging.INFO)
    try:
        yield
    finally:
        progress.removeHandler(handler)
        progress.setLevel(level)


class EngineConformance(Conformance):
    def test_pins_and_hidden_documents_come_with_the_model(self, serve, articles):
        local = Retriever.build(articles)
        local.hide("late parcel", hidden := local.search("late parcel")[0].id)
        local.pin("late parcel", "hardware/wifi.md")
        served = serve(local, "pinned")
        for hits in (served.search("late parcel"), *served.search_many(["late parcel"])):
            assert_same(hits, local.search("late parcel"))
            assert hits[0].pinned and hidden not in [hit.id for hit in hits]

    def test_ranges_read_the_notations_that_the_local_index_does(self, serve):
        rows = [("35.25", "2024-03-01"), ("1,200.00", "13/04/2024"), ("8.75", "2024/4/20")]
        records = [{"text": "common", "price": price, "day": day} for price, day in rows]
        served = serve(Retriever.build(records, method="bm25"), "notations")
        hits = served.search("common", where={"price": {">": 10}, "day": {">": "2024-04-01"}})
        assert [hit.metadata["price"] for hit in hits] == ["1,200.00"]

    def test_a_glob_and_removing_by_a_filter_are_refused_by_name(self, taught):
        with pytest.raises(UsageError, match="by glob needs a local index"):
            taught[1].search("parcel", where={"$not": {"folder": {"glob": "b*"}}})
        with pytest.raises(UsageError, match="a file's extension needs a local index"):
            taught[1].search("parcel", where={"extension": "md"})
        with pytest.raises(UsageError, match="remove by a filter needs a local index"):
            taught[1].remove(where={"folder": "billing"})

    @pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
    def test_forked_workers_each_get_their_own_hits(self, serve):
        local = Retriever.build([f"word{n} common" for n in range(8)], method="bm25")
        served = serve(local, "forked")

        def work(number):
            expected = [hit.id for hit in local.search(f"word{number}", 1)]
            for _ in range(15):
                assert [hit.id for hit in served.search(f"word{number}", 1)] == expected
            served.close()

        served.search("common")  # The parent now has a connection to hand down.
        context = multiprocessing.get_context("fork")
        workers = [context.Process(target=work, args=[n], daemon=True) for n in range(1, 8)]
        for worker in workers:
            worker.start()
        work(0)
        for worker in workers:
            worker.join(120)
        assert [worker.exitcode for worker in workers] == [0] * 7

    def test_what_an_engine_cannot_do_is_refused_by_name(self, taught):
        _, served = taught
        for option in ("exact", "explain"):
            with pytest.raises(UsageError, match=f"--{option} needs a local index"):
                served.search("parcel", **{option: True})
        options = {"sort": "year", "facets": ["tags"], "count": True, "prefix": True}
        options |= {"match": "all", "distinct": "year", "refine": {"year": 2020}}
        for option, value in options.items():
            with pytest.raises(UsageError, match=f"--{option} needs a local index"):
                served.search("parcel", **{option: value})
        assert served.search("parcel", 10_000)
        with pytest.raises(UsageError, match="from 1 to 10,000"):
            served.search("parcel", 10_001)
        days = (np.datetime64("2022-01-01") + np.arange(1000)).astype(str).tolist()
        assert served.search("parcel", where={"date": days[1:]})
        with pytest.raises(UsageError, match="give a range"):
            served.search("parcel", where={"date": days})

    def test_a_migrated_index_is_published_with_what_it_was_taught(self, serve, tmp_path):
        with Retriever.open(unpacked(1, "taught", tmp_path) / "index") as local:
            served = serve(local, "migrated")
            for text in ("my parcel is late", "money back soon"):
                assert [hit.id for hit in served.search(text, 2)] == [
                    hit.id for hit in local.search(text, 2)
                ]

    @pytest.mark.parametrize("case", ["untaught", "taught"])
    @pytest.mark.parametrize("format", [1, 2])
    def test_a_collection_that_a_release_published_stays_in_use(
        self, engine, format, case, tmp_path
    ):
        if not (record := recorded(format, f"{case}.{engine.command}.json")):
            pytest.skip(f"the release with format {format} could not publish to {engine.command}")
        replay(record["writes"], engine.address)
        folder = unpacked(format, case, tmp_path)
        for model in ("saved.model", "index"):
            served = engine.open(f"release{format}_{case}", folder / model)
            assert served.search("airship rides")[0].id == STREAMED["id"]
            for query, hits in answers(served).items():
                assert record["answers"][query][0][0] in [id for id, _ in hits[:3]], query
        if format > 1:
            assert served.search("pasword").corrected == "password"
        assert served.add([{"id": "newer", "text": "balloon trips"}]).added == 1
        assert served.remove(STREAMED["id"]).removed == 1
        assert served.search("balloon rides")[0].id == "newer"
        with pytest.raises(StorageError, match="not published with this model"):
            engine.open(f"release{format}_{case}", unpacked(format, "lsa", tmp_path) / "index")

    def test_the_users_encoder_and_vectors_serve_in_the_engine(self, engine, tmp_path):
        local = Retriever.build(DOCUMENTS, tmp_path / "index", encoder=embed)
        engine.publish(local, "encoded")
        where = "encoded", tmp_path / "index"
        served, without = engine.open(*where, encoder=embed), engine.open(*where)
        assert_same(served.search("puppy", 1), local.search("puppy", 1))
        assert without.search("puppy", vector=embed(["puppy"]))[0].id == "dog"
        new = [{"id": "one", "text": "first"}, {"id": "two", "text": "second"}]
        with pytest.raises(InputError, match="number of vectors"):
            without.add(new, vectors=embed(["storm"]))
        assert without.add(new, vectors=embed(["storm", "desert"])).added == 2
        assert served.search("desert")[0].id == "two"
        with pytest.raises(InputError, match="another vector"):
            engine.open(*where, encoder=another)

    def test_a_reranker_reads_the_same_passages_as_it_does_locally(self, engine, tmp_path):
        def by_length(query, texts):
            return [-len(text) for text in texts]

        plain = Retriever.build(SAMPLE, tmp_path)
        engine.publish(plain, "reranked")
        hits = engine.open("reranked", tmp_path, reranker=by_length).search("password")
        assert_same(hits, Retriever.open(tmp_path, reranker=by_length).search("password"))
        assert hits[0].id != plain.search("password")[0].id

    def test_a_hit_that_is_in_the_top_hundred_by_neither_terms_nor_factors_is_found(self, serve):
        axes = np.eye(3)
        texts = ["parcel parcel box"] * 150 + ["crate box"] * 150 + ["parcel box crate"]
        vectors = [-axes[0]] * 150 + [axes[0]] * 150 + [axes[0] + axes[1] / 2]
        local = Retriever.build(texts, vectors=vectors, rank=1)  # so LSA tells no two apart
        (best,) = local.search("parcel", 1, vector=axes[0], exact=True)
        assert best.text == texts[-1]
        assert serve(local, "between").search("parcel", 1, vector=axes[0])[0].id == best.id

    @pytest.mark.parametrize("method", ["auto", "bm25"])
    def test_more_ties_than_an_answer_holds_are_settled_as_they_are_locally(self, serve, method):
        texts = ["parcel box"] * 110 + [f"crate w{n}" for n in range(50)]
        local = Retriever.build(texts, method=method)
        found, expected = (index.search("parcel") for index in (serve(local, "tied"), local))
        assert [hit.id for hit in found] == [hit.id for hit in expected]

    def test_replacing_a_split_document_leaves_none_of_its_old_passages(self, serve, articles):
        local = Retriever.build([*articles, long := long_document()], split=12)
        served = serve(local, "replaced")
        before, held = served.info()["passages"], len(local.search("parcel", 10_000))
        assert held > 150
        assert served.add([{"id": "long", "text": "A short parcel note."}]) == (0, 1, 0)
        assert [hit.text for hit in served.search("parcel", 500) if hit.id == "long"] == [
            "A short parcel note."
        ]
        served.add([long])
        assert served.info()["passages"] == before
        served.remove("long")
        assert "long" not in {hit.id for hit in served.search("parcel", 500)}

    def test_streamed_documents_score_as_they_would_locally(
        self, serve, articles, monkeypatch, caplog
    ):
        """`hdilr` uses no live statistics and no neighbours, so the two can be compared exactly."""
        monkeypatch.setattr(updates, "_BATCH_DOCUMENTS", 7)
        monkeypatch.setattr("retriever.engines.remote.http_client._BATCH_BYTES", 4000)
        local = Retriever.build(articles[::2], method="hdilr", labels="folder")
        served = serve(local, "streamed")
        rest = [*articles[1::2], Document(articles[0].id, "A new text about a lost parcel.")]
        assert served.add(iter(rest)) == (len(rest) - 1, 1, 0)
        assert served.remove([articles[1].id, articles[4].id]).removed == 2
        local.add(rest)
        local.remove([articles[1].id, articles[4].id])
        assert_same_answers(served, local)

        with pytest.raises(InputError, match="'absent'; nothing was removed"):
            served.remove([articles[3].id, "absent"])
        with pytest.raises(InputError, match="used twice"):
            served.add([Document("x", "one"), Document("x", "two")])
        with pytest.raises(InputError, match="has no id"):
            served.add(["a bare text"])
        assert served.info()["documents"] == len(articles) - 2 and served.get("x") is None

        # The index now has segments and removed rows. The streamed documents outlive any publish.
        serve(local, "streamed")
        assert_same_answers(serve(local, "streamed"), local)
        assert caplog.text.count(f"holds {len(rest) - 1} documents that were added straight") == 2

    def test_an_interrupted_publish_leaves_the_old_version_serving(self, engine, serve, tmp_path):
        new = Retriever.build(["new parcel", "another"], tmp_path / "new", method="bm25")
        served = serve(Retriever.build(["old parcel"], method="bm25"), "site")
        (first,) = engine.versions("site")

        def interrupt():
            raise KeyboardInterrupt

        with while_publishing(interrupt), pytest.raises(KeyboardInterrupt):
            engine.publish(new, "site")
        assert engine.versions("site") == [first]

        killed = (
            "import os, sys; from corpora.notes import progress\n"
            "from retriever.commands.app import main\n"
            "progress.info = lambda text, *_: text.startswith('Publishing') and os._exit(9)\n"
            "main(sys.argv[1:])"
        )
        command = [sys.executable, "-c", killed, "publish", engine.command, engine.address]
        command += ["--collection", "site", "--index", tmp_path / "new"]
        assert subprocess.run(command, cwd=ROOT).returncode == 9
        assert [hit.text for hit in served.search("parcel")] == ["old parcel"]

        # A whole publish clears what the killed one left, and keeps the version that it replaces.
        last = engine.publish(new, "site")
        assert engine.versions("site") == [first, last]
        assert engine.open("site", tmp_path / "new").search("parcel")[0].text == "new parcel"
        for use in (served.search, served.remove, lambda text: served.add([Document("x", text)])):
            with pytest.raises(StorageError, match="not published with this model"):
                use("parcel")

    def test_searches_during_a_switch_get_whole_answers(self, engine, serve, articles):
        local = Retriever.build(articles)
        served = serve(local, "busy")
        expected = served.search("late parcel")
        with ThreadPoolExecutor(1) as pool:
            publishing = pool.submit(engine.publish, local, "busy")
            while not publishing.done():
                assert_same(served.search("late parcel"), expected)
        assert engine.versions("busy")[-1] == publishing.result()

    def test_a_client_that_names_the_index_outlasts_its_refits(self, engine, tmp_path):
        local = Retriever.build(["old parcel"], path := tmp_path / "index")
        local.add(["lost password"])
        engine.publish(local, "growing")
        local.add(["new parcel"]), local.add(["late invoice"])
        local.learn(), local.undo_learning()
        assert [hit.text for hit in engine.open("growing", path).search("parcel")] == ["old parcel"]

    def test_another_model_or_a_missing_collection_is_refused(
        self, engine, taught, articles, tmp_path
    ):
        Retriever.build(articles, other := tmp_path / "other")
        with pytest.raises(StorageError, match="'taught' was not published with this model"):
            engine.open("taught", other)
        with pytest.raises(StorageError, match=f"no collection 'absent'.*publish {engine.command}"):
            engine.open("absent", other)

    def test_the_commands_reach_the_engine(self, engine, hdilr):
        def run(*arguments):
            code, out, err = hdilr(*arguments)
            assert not code, err
            return out or err

        shutil.copytree(SAMPLE, "docs")
        there = f"--{engine.command}", engine.address, "--collection", "docs"
        run("index", "docs")
        assert "Published 44 documents" in run("publish", engine.command, *there[1:])
        judged = "evaluate", "--queries", TEACHING["queries"], "--qrels", TEACHING["qrels"]
        means, expected = (json.loads(run(*judged, "--json", *where)) for where in (there, ()))
        assert means["auto"] == pytest.approx(expected["auto"], abs=0.002)

        Path("docs/shipping/drones.md").write_text("# Drones\n\nA drone drops the parcel.")
        added = run("add", "docs/shipping/drones.md", *there)
        assert "Added 1, replaced 0, removed 0; the collection holds 45" in added
        assert "No hits" in run("query", "drone", "--no-typos")
        run("export", "--model", "model")
        shutil.rmtree(".hdilr")
        there += "--index", "model"
        hits = json.loads(run("query", "drone", "--where", "folder=shipping", "--json", *there))
        assert hits[0]["id"] == "shipping/drones.md"
        assert "**parcel**" in run("query", "--like", "shipping/drones.md", *there)
        assert run("batch", TEACHING["queries"], *there).startswith("q1 Q0 billing/")
        assert "removed 1; the collection holds 44" in run("remove", "shipping/drones.md", *there)

    def test_the_manuals_examples_run(self, engine, tmp_path, monkeypatch):
        """The first is for every engine, with its own names put in."""
        page = (ROOT / "docs" / "engines.md").read_text("utf-8")
        first, *others = (part.split("```")[0] for part in page.split("```pycon\n")[1:])
        own_class = engine.open.func.__name__
        first = first.replace("http://127.0.0.1:8983/solr", engine.address)
        first = first.replace(".solr", f".{engine.command}").replace("SolrRetriever", own_class)
        examples = "".join([first, *(code for code in others if f".{engine.command} " in code)])
        examples = examples.replace(engine.address_in_manual, engine.address)
        shutil.copytree(SAMPLE, tmp_path / "corpora" / "sample")
        monkeypatch.chdir(tmp_path)
        test = doctest.DocTestParser().get_doctest(examples, {}, engine.command, None, 0)
        failed, tried = doctest.DocTestRunner().run(test)
        assert tried and not failed

    def assert_keeps_the_top_ten_on_scifact(self, data, serve, method, is_taught):
        folder = data / "scifact"
        queries = read_queries(folder / "queries.jsonl")
        qrels = read_qrels(folder / "qrels" / "test.tsv", queries)
        teaching = {"queries": queries, "qrels": folder / "qrels/train.tsv"} if is_taught else {}
        local = Retriever.build(folder / "corpus.jsonl.gz", method=method, **teaching)
        served, asked = serve(local, f"scifact-{method}"), {id: queries[id] for id in qrels}
        runs = {"local": local.run(asked, 10), "served": served.run(asked, 10)}
        shared = sum(len(runs["local"][id].keys() & runs["served"][id].keys()) for id in asked)
        assert shared >= 0.98 * 10 * len(asked)
        means = evaluate(qrels=qrels, runs=runs, measures=["nDCG@10"]).means
        assert means["served"]["nDCG@10"] >= means["local"]["nDCG@10"] - 0.005
