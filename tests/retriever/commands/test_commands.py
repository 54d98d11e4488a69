import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

CLI = Path(__file__).resolve().parents[3] / "cli.py"


def test_a_learned_metric_finds_a_document_that_shares_no_word(hdilr, sample):
    assert hdilr("index", sample, "--labels", "folder", "--method", "hdilr").code == 0
    hits = json.loads(hdilr("query", "overheating", "-k", 4, "--json").out)
    assert list(hits[0]) == ["id", "score", "title", "snippet", "metadata", "confidence"]
    assert all(hit["id"].startswith("hardware/") for hit in hits)
    assert "overheat" not in (sample / hits[1]["id"]).read_text().lower()


def test_hits_show_a_title_and_marked_words_and_notes_go_to_standard_error(hdilr, sample):
    built = hdilr("index", sample)
    assert built.out == ""
    assert "Indexed 44 documents" in built.err and "--labels" not in built.err
    lines = hdilr("query", "tracking", "number").out.splitlines()
    assert "shipping/tracking.md" in lines[0]
    assert "**number**" in lines[1]
    explained = hdilr("query", "--like", "billing/vat.md", "--explain", "-k", 1).out
    assert all(part in explained for part in ("billing/", "terms", "judged", "factors"))


def test_no_hits_is_a_success_with_a_note(hdilr, sample):
    hdilr("index", sample)
    for query in ("", "the zeppelin", "zeppelin"):
        done = hdilr("query", query, "--json")
        assert (done.code, json.loads(done.out)) == (0, [])
        assert "No hits" in done.err


def test_batch_prints_a_trec_run_with_spaces_escaped(hdilr, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "annual report.txt").write_text("revenue grew")
    (tmp_path / "queries.tsv").write_text("q1\trevenue\nq2\tzeppelin\n")
    hdilr("index", "docs")
    done = hdilr("batch", "queries.tsv")
    assert done.out.split()[:4] == ["q1", "Q0", "annual%20report.txt", "1"]
    assert "1 of 2 queries have no hits" in done.err


def test_learn_needs_no_source_and_info_reports_it(hdilr, tmp_path, topics):
    corpus = tmp_path / "corpus.jsonl"
    corpus.write_text("\n".join(map(json.dumps, topics(topics=6, each=30).documents)))
    hdilr("index", corpus)
    corpus.unlink()
    assert "Learned 6 classes on 180 documents" in hdilr("learn", "--labels", "label").err
    facts = json.loads(hdilr("info", "--json").out)
    assert facts["documents"] == 180
    assert facts["learning"]["labels"]["after"] > facts["learning"]["labels"]["before"]
    assert facts["learning"]["labels"]["summary"] in hdilr("info").out


def test_feedback_is_exported_as_files_that_learn_reads(hdilr, sample):
    from retriever import Retriever

    Retriever.build(sample, ".hdilr").add_feedback("money back", "billing/vat.md", True)
    assert hdilr("export", "--queries", "q.jsonl", "--qrels", "q.qrels").code == 0
    hdilr("index", sample, "--queries", "q.jsonl", "--qrels", "q.qrels", "--index", "other")
    assert "billing/vat.md" in hdilr("query", "money back", "-k", 1, "--index", "other").out


def test_escape_codes_and_markup_are_shown_as_text(hdilr, tmp_path):
    record = {"id": "a\x1b[2J", "title": "[bold]x\x07", "text": "pump \x1b[31m <script>"}
    (tmp_path / "c.jsonl").write_text(json.dumps(record))
    hdilr("index", "c.jsonl")
    shown = hdilr("query", "pump").out
    assert not {"\x1b", "\x07"} & set(shown)
    assert all(text in shown for text in ("[bold]", r"\x1b[31m", "<script>"))


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["index", "missing"], 1, "missing"),
        (["index", "empty"], 1, "no documents in empty"),
        (["index", "the.txt"], 1, "no document holds a searchable word"),
        (["query", "text"], 1, "no index"),
        (["info"], 1, "no index"),
        (["learn"], 1, "no index"),
        (["index", "one.txt", "--method", "hdilr"], 2, "--labels folder"),
        (["index", "one.txt", "--method", "magic"], 2, "choose from auto"),
        (["index", "one.txt", "--method", "bm25", "--labels", "x"], 2, "does not learn"),
        (["index", "one.txt", "--rank", "0"], 2, "rank must be"),
        (["index", "one.txt", "--gamma", "nan"], 2, "gamma must be"),
        (["index", "one.txt", "--qrels", "qrels"], 2, "--queries"),
        (["index", "one.txt", "--labels", "kind"], 1, "no document has the field 'kind'"),
        (["query"], 2, "--like"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(hdilr, tmp_path, arguments, code, words):
    (tmp_path / "empty").mkdir()
    (tmp_path / "one.txt").write_text("pump")
    (tmp_path / "qrels").write_text("1 0 one.txt 1\n")
    (tmp_path / "the.txt").write_text("the of")
    done = hdilr(*arguments)
    assert (done.code, done.out, len(done.err.splitlines())) == (code, "", 1)
    assert words in done.err
    assert not (tmp_path / ".hdilr").exists()


def test_a_failed_build_leaves_the_old_index_whole(hdilr, tmp_path, sample):
    hdilr("index", sample)
    before = hdilr("query", "refund").out
    (tmp_path / "bad.jsonl").write_text('{"text": "pump"}\n' * 40 + "{broken\n")
    assert "bad.jsonl, line 41" in hdilr("index", "bad.jsonl").err
    assert hdilr("query", "refund").out == before
    assert hdilr("check").code == 0


def test_it_works_offline_with_an_empty_home_and_a_query_imports_little(tmp_path, sample):
    script = f"""
import runpy, socket, sys
socket.socket.connect = socket.getaddrinfo = None
try:
    runpy.run_path({str(CLI)!r}, run_name="__main__")
finally:
    print(sorted({{"sklearn", "nltk"}} & set(sys.modules)))
"""
    env = os.environ | {"HOME": str(tmp_path), "PYTHONPATH": str(CLI.parent)}
    env["HDILR_INDEX"] = str(tmp_path / "index")
    for arguments in (["index", sample], ["query", "refund"]):
        command = [sys.executable, "-c", script, *arguments]
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    assert "billing/refunds.md" in done.stdout
    assert done.stdout.endswith("[]\n")


@pytest.mark.parametrize("command", ["", "query", "publish", "publish postgres"])
def test_the_help_shows_no_type_beside_a_flag(hdilr, command):
    shown = hdilr(*command.split(), "--help").out
    assert "--help" in shown
    assert "<bool>" not in shown


@pytest.mark.parametrize(
    "slip", ["postgresql://u:s3cret@127.0.0.1/db", "postgres host=127.0.0.1 password=s3cret"]
)
def test_a_usage_error_does_not_show_a_password(hdilr, slip):
    done = hdilr("publish", *slip.split(), "--collection", "x")
    assert done.code == 2
    assert "***" in done.err
    assert "s3cret" not in done.err


def test_the_named_encoding_also_serves_for_synonyms_and_for_candidates(hdilr, tmp_path):
    # So short a text is guessed wrongly, and the note about that advises --encoding.
    (tmp_path / "docs").mkdir()
    for name, text in {"a.txt": "çığ uyarısı", "b.txt": "kar"}.items():
        (tmp_path / "docs" / name).write_text(text, "cp857")
    (tmp_path / "synonyms.txt").write_text("avalanche, çığ", "cp857")
    built = hdilr("index", "docs", "--encoding", "cp857", "--synonyms", "synonyms.txt")
    assert "guess" not in built.err
    assert json.loads(hdilr("query", "avalanche", "--json").out)[0]["id"] == "a.txt"

    hdilr("export", "--model", "saved")
    (tmp_path / "queries.tsv").write_text("q1\tçığ\n")
    (tmp_path / "run").write_text("q1 Q0 b.txt 1 2 other\nq1 Q0 a.txt 2 1 other\n")
    done = hdilr(
        "rerank", "run", "--queries", "queries.tsv", "--model", "saved", "--corpus", "docs"
    )
    assert done.out.split()[2] == "a.txt"
    assert "guess" not in done.err


def test_a_table_of_ids_and_texts_needs_no_header_under_skip_field(hdilr, tmp_path):
    (tmp_path / "passages.tsv").write_text("7\tlost parcel\n8\tlate refund\n")
    assert hdilr("index", "passages.tsv", "--skip-field", "cost").code == 0
    assert json.loads(hdilr("query", "parcel", "--json").out)[0]["id"] == "7"
