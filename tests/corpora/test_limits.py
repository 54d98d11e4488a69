import gzip
import io
import os
import sys
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from corpora import limits
from corpora.errors import InputError
from corpora.limits import MIB
from corpora.supervision.queries import read_queries
from tests.corpora.test_documents import pdf


def word(xml):
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", xml)
    return saved.getvalue()


def test_a_text_of_50_megabytes_on_one_line_is_read(write, read):
    text = "some words " * 5_000_000
    assert read(write("a.txt", text))[0].text == text


@pytest.mark.parametrize("name", ["a.txt.gz", "a.jsonl.gz"])
def test_a_gzip_bomb_is_refused(write, read, name):
    with pytest.raises(InputError, match="unpacks to more than 64 MiB"):
        read(write(name, gzip.compress(b" " * MIB) * 4096))


def test_a_bomb_of_records_is_refused_before_any_is_parsed(write, read):
    with pytest.raises(InputError, match="unpacks to more than 64 MiB"):
        read(write("a.jsonl.gz", gzip.compress(b"broken\n" * 150_000) * 4096))


def test_a_word_bomb_is_refused_if_named_and_skipped_if_found(write, read, skipped):
    path = write("a.docx", word(b"<d>" + b" " * (65 * MIB) + b"</d>"))
    with pytest.raises(InputError, match="unpacks to more than 64 MiB"):
        read(path)
    assert read(path.parent) == []
    assert "a.docx (unpacks to more" in skipped.summary()


def test_word_entities_are_not_expanded(write, read):
    with pytest.raises(InputError, match="damaged"):
        read(write("a.docx", word('<!DOCTYPE d [<!ENTITY a "x">]><d><t>&a;</t></d>')))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", "[" * 100_000),
        ("a.jsonl", '{"text": "a"}\n' + '{"a":' * 100_000),
        ("b.jsonl", '{"text": "a", "b": ' + "[" * 101 + "]" * 101 + "}"),
        ("a.html", "<div></x>" * 100_000),
        ("b.html", "<svg>" + "<path>" * 50_000 + "</x>" * 50_000),
        ("c.html", "<ul><li>" * 20_000),
        ("d.html", "<table><tr><td>" * 20_000),
        ("a.docx", word("<p>" * 20_000)),
        ("a.eml", "Content-Type: message/rfc822\n\n" * 5000),
    ],
    ids=lambda value: str(value[:7]),
)
def test_deep_nesting_is_refused(write, read, name, content):
    with pytest.raises(InputError, match="nested deeper than the limit"):
        read(write(name, content))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "word\n" * MIB),
        ("a.jsonl", '{"text": "a"}\n{"text": "' + "a" * 2 * MIB + '"}'),
        ("a.json", '[{"text": "' + "a" * 3 * MIB + '"}]'),
        ("a.all", ".I 1\n.W\n" + "a few words\n" * 100_000),
        ("a.sgml", "<DOC><DOCNO>1</DOCNO>" + "a few words\n" * 100_000),
        ("a.eml", "Subject: a\n\n" + "word\n" * MIB),
    ],
    ids=lambda value: value[:7],
)
def test_what_is_held_whole_has_a_limit(write, read, monkeypatch, name, content):
    monkeypatch.setattr(limits, "TEXT_LENGTH", MIB)
    with pytest.raises(InputError, match="longer than the limit"):
        read(write(name, content))


@pytest.mark.parametrize(("start", "between", "end"), [("", "\n", ""), ("[", ",", "]")])
def test_a_file_of_records_may_pass_the_limit_on_one(write, read, monkeypatch, start, between, end):
    monkeypatch.setattr(limits, "TEXT_LENGTH", MIB)
    records = between.join(['{"text": "' + "a" * 1000 + '"}'] * 3000)
    assert len(read(write("a.json", start + records + end))) == 3000


def test_a_large_pdf_is_refused(write, read, monkeypatch):
    monkeypatch.setattr(limits, "FILE_SIZE", MIB)
    with pytest.raises(InputError, match="larger than the limit of 1 MiB"):
        read(write("a.pdf", b"%PDF-" + b" " * MIB))


@pytest.mark.parametrize(
    "row", ["<tr><td><font size=2>cell", "<tr><td><b><font>cell</td></tr>", "<p><font>cell"]
)
def test_a_flat_page_with_unclosed_tags_is_not_too_deep(write, read, row):
    page = "<table>" * row.startswith("<tr") + row * 10_001
    assert read(write("a.html", page))[0].text.split() == ["cell"] * 10_001


def swollen_pdf(filters, pack):
    content = pack(b"BT /F 12 Tf 20 100 Td (words) Tj ET\n" * 3_000_000)
    stream = f"<</Length {len(content)}/Filter[{filters}]>>\nstream\n{content.decode('latin-1')}"
    file = pdf(["x"], more=[stream + "\nendstream"]).replace("/Contents 5", "/Contents 6")
    return file.encode("latin-1")


def test_a_pdf_that_swells_is_named_and_skipped(write, read, skipped, tmp_path):
    write("a.pdf", swollen_pdf("/FlateDecode", zlib.compress)), write("b.pdf", pdf(["sound"]))
    assert [document.id for document in read(tmp_path)] == ["b.pdf"]
    assert "a.pdf (unpacks to more than 64 MiB" in skipped.summary()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit on memory")
@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [("MEMORY", 300 * MIB, "more memory to read"), ("SECONDS", 0.3, "takes longer to read")],
)
def test_a_file_that_exhausts_its_reader_costs_only_itself(
    write, read, skipped, tmp_path, monkeypatch, limit, value, message
):
    monkeypatch.setattr(limits, limit, value)
    twice = swollen_pdf("/FlateDecode/FlateDecode", lambda data: zlib.compress(zlib.compress(data)))
    write("a.pdf", twice)
    assert read(tmp_path) == []
    assert message in skipped.summary()
    monkeypatch.undo()
    assert read(write("b.pdf", pdf(["sound"])))[0].text.strip() == "sound"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_forked_processes_each_get_their_own_text(write, read):
    paths = [write(f"{n}.html", f"<p>page {n}") for n in range(20)]

    def all_are_right():
        with ThreadPoolExecutor(4) as pool:
            texts = [documents[0].text for documents in pool.map(read, paths)]
        return texts == [f"page {n}" for n in range(20)]

    assert all_are_right()
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if all_are_right() else 1)
        finally:
            os._exit(1)
    assert all_are_right()
    assert os.waitpid(child, 0)[1] == 0


def test_a_query_of_10000_words_is_read(write):
    assert len(read_queries(write("q.txt", "word " * 10_000))["1"].split()) == 10_000
