import gzip
import io
import zipfile

import pytest

from corpora import limits
from corpora.errors import InputError
from corpora.limits import MIB
from corpora.queries import read_queries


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


def test_a_query_of_10000_words_is_read(write):
    assert len(read_queries(write("q.txt", "word " * 10_000))["1"].split()) == 10_000
