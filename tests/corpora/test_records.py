import csv
import datetime
import gzip
import io
import json
import re
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpora.errors import InputError
from corpora.fields import Fields, document_from_record, documents_from_records
from corpora.formats.json_values import read_values
from corpora.formats.tables import find_table
from corpora.records import Document, new_document
from corpora.streams import STANDARD_INPUT, Stream

CLEAN = [
    Document("007", "Opens at nine, daily.", "Café", {"label": "review"}),
    Document("7", 'The "full" price', "Refunds", {"label": "comment"}),
]
RECORDS = [{"id": d.id, "title": d.title, "text": d.text, **d.metadata} for d in CLEAN]
JSONL = "".join(json.dumps(record) + "\n" for record in RECORDS)
ROWS = '007,Café,"Opens at nine, daily.",review\n7,Refunds,"The ""full"" price",comment\n'
CSV = "id,title,text,label\n" + ROWS
TSV = (
    "id\ttitle\ttext\tlabel\n007\tCafé\tOpens at nine, daily.\treview\n"
    '7\tRefunds\tThe "full" price\tcomment\n'
)
FORMS = {
    "plain.csv": CSV,
    "semicolons.csv": TSV.replace("\t", ";"),
    "declared.csv": "sep=;\n" + TSV.replace("\t", ";"),
    "titled.csv": "Help desk export,,,\nTitle:,Spring\n\n" + CSV,
    "blank-rows.csv": CSV.replace("\n", "\n,,,\n\n"),
    "capitals.CSV": "ID, Title ,Text,label\n" + ROWS,
    "aliases.csv": "Doc ID,Subject,Body,label\n" + ROWS,
    "trailing.csv": CSV.replace("\n", ",,\n"),
    "fenced.csv": f"```csv\n{CSV}```\n",
    "excel.txt": TSV.replace("\n", "\r\n").encode("utf-16"),
    "western.csv": CSV.encode("cp1252"),
    "plain.tsv": TSV,
    "tabs.csv": TSV,
    "plain.jsonl": JSONL,
    "number.jsonl": JSONL.replace('"7"', "7"),
    "float.jsonl": JSONL.replace('"7"', "7.0"),
    "packed.jsonl.gz": gzip.compress(JSONL.encode()),
    "joined.jsonl": "".join("\ufeff" + line for line in JSONL.splitlines(keepends=True)),
    "lines.json": JSONL,
    "lines.txt": JSONL,
    "array.json": json.dumps(RECORDS, indent=2),
    "array.jsonl": json.dumps(RECORDS),
    "fenced.json": f"```json\n{json.dumps(RECORDS)}\n```",
    "pretty.jsonl": "\n".join(json.dumps(record, indent=1) for record in RECORDS),
    "wrapped.json": json.dumps({"title": "Export", "count": 2, "items": RECORDS}),
    "keyed.json": json.dumps(
        {d.id: {"title": d.title, "text": d.text, **d.metadata} for d in CLEAN}
    ),
}


def stream_of(text, size=2**18):
    data = text.encode()
    return Stream(STANDARD_INPUT, iter([data[i : i + size] for i in range(0, len(data), size)]))


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_clean_documents_named_or_found(write, read, name):
    path = write(name, FORMS[name])
    assert read(path) == CLEAN
    assert read(path.parent) == CLEAN


@pytest.mark.parametrize("text", [CSV, TSV, JSONL, json.dumps(RECORDS, indent=1)])
def test_standard_input_is_known_by_content(read, pipe, text):
    assert read(pipe(text)) == CLEAN


def test_piped_prose_is_one_document_and_a_piped_table_is_not(read, pipe):
    prose = "Dear Ann, hello.\nThe text, as promised.\n"
    assert read(pipe(prose)) == [Document("stdin", prose)]
    assert read(pipe("")) == []
    assert [d.text for d in read(pipe("sku,blurb\n1,a kettle\n2,a pan\n"))] == ["a kettle", "a pan"]


def test_an_elasticsearch_response_gives_its_sources(write, read):
    hit = {"_index": "i", "_id": "x", "_score": 1, "_source": {"body": "words"}}
    path = write("a.json", json.dumps({"took": 1, "hits": {"total": {}, "hits": [hit]}}))
    assert read(path) == [Document("x", "words")]


def test_a_value_that_is_a_usual_name_is_not_taken_for_the_header(write, read):
    path = write("a.csv", ",text,kind,form\n0,one,x,y\n1,two,review,question\n")
    assert [(d.id, d.text) for d in read(path)] == [("a.csv#1", "one"), ("a.csv#2", "two")]


def test_a_cell_of_a_megabyte_is_read(write, read):
    cell = "word, and\n" * 100_000 + "end"
    documents = read(write("a.csv", f'id,text\n1,"{cell}"\n2,b\n'))
    assert [d.text for d in documents] == [cell, "b"]
    assert documents[1].origin.endswith("a.csv, line 100003")


def test_stray_quotes_in_a_bare_tsv_are_text(write, read):
    path = write("collection.tsv", '0\t"Open quote here\n\n1\t"Two" words\n2\tcloses here"\n')
    assert [d.text for d in read(path)] == ['"Open quote here', '"Two" words', 'closes here"']


@given(
    st.lists(st.lists(st.text('ab ,;"\n', max_size=6), min_size=2, max_size=2), max_size=5),
    st.sampled_from(",;\t|"),
)
def test_what_the_csv_module_writes_is_read_back(rows, delimiter):
    rows = [[str(n), *row] for n, row in enumerate(rows)]
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows([["id", "title", "text"], *rows])
    table = find_table(stream_of(out.getvalue()), Fields().names())
    assert [list(r.values()) for _, r in table.records()] == [[c.strip() for c in r] for r in rows]


@given(
    st.lists(st.integers() | st.dictionaries(st.text(max_size=4), st.text() | st.booleans())),
    st.sampled_from([None, 1]),
    st.integers(4, 30),
)
def test_a_streamed_array_equals_json_loads(values, indent, size):
    stream = stream_of(json.dumps(values, indent=indent), size)
    assert [value for _, value in read_values(stream)] == values


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '{"a": 1, /* why */}', "line 1: broken JSON"),
        ("a.jsonl", '{"id": null, "text": "x"}', "line 1: the id is empty"),
        ("a.jsonl", '{"id": true, "text": "x"}', "the id must be text or a whole number"),
        ("a.csv", "id,text\n1,a, b\n", "line 2: expected 2 cells but found 3"),
        ("a.csv", "text,text\na,b\n", "two columns are named 'text'"),
        ("a.csv", "id,body,content\n1,a,b\n", "'body', 'content' could be the text.*--text-field"),
        ("a.csv", "docid,docno,text\n1,2,b\n", "'docid', 'docno' could be the id.*--id-field"),
    ],
)
def test_a_file_with_no_sound_record_is_an_error_if_named_and_skipped_if_found(
    write, read, skipped, name, content, message
):
    path = write(name, content)
    with pytest.raises(InputError, match=message):
        read(path)
    write("sound.txt", "words")
    assert [document.id for document in read(path.parent)] == ["sound.txt"]
    assert re.search(message, skipped.summary().replace(f"{name} (", f"{name}, "))


@pytest.mark.parametrize("place", [0, 1, 40])
@pytest.mark.parametrize(
    ("name", "broken"),
    [
        ("a.jsonl", '{"id": "cut", "te'),
        ("a.jsonl", '{"text": "x"} and more'),
        ("a.jsonl", '{"id": null, "text": "x"}'),
        ("a.csv", "x,too,many"),
        ("a.csv", "alone"),
    ],
)
def test_a_broken_record_in_a_folder_costs_only_itself(write, read, caplog, name, broken, place):
    form, header = ('{"id": %d, "text": "x"}', []) if name == "a.jsonl" else ("%d,x", ["id,text"])
    lines = [form % number for number in range(40)]
    path = write(name, "\n".join([*header, *lines[:place], broken, *lines[place:]]))
    fault = f"{name}, line {len(header) + place + 1}: "
    assert [document.id for document in read(path.parent)] == list(map(str, range(40)))
    assert fault in caplog.text
    with pytest.raises(InputError, match=fault):
        read(path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", "[\n" + '{"text": "x"},\n' * 39 + "{text}]", "line 41: broken JSON"),
        ("a.json", '[{"text": x},\n{"text": "y"}]', "line 1: broken JSON"),
        ("a.json", '{"items": [{"text": "x"},\n', "line 2: broken JSON"),
        ("a.csv", 'id,text\n1,"a\n2,b\n', "line 2: a quoted cell is not closed"),
    ],
)
def test_a_fault_that_hides_other_records_is_an_error_even_in_a_folder(
    write, read, name, content, message
):
    with pytest.raises(InputError, match=f"{message}.*--exclude"):
        read(write(name, content).parent)


@pytest.mark.parametrize(
    "table",
    [
        "Sales by region\nregion,amount\nnorth,1\nsouth,2\n",
        "Sales by region,\n\nregion,amount\nnorth,1\nsouth,2\n",
        "region,amount\nnorth,1,late\nsouth\neast,3\n",
        "id,region,amount\n1,north,1,late\n",
    ],
)
def test_a_table_of_figures_is_skipped_for_its_lack_of_text(write, read, skipped, table):
    assert read(write("sales.csv", table).parent) == []
    assert re.search(r"sales\.csv \(no text field among .*'region', 'amount'", skipped.summary())


BOOKS = [
    {"Title": "Dune", "Author": "Frank Herbert", "ISBN": "0441013597", "Publisher": "Chilton"},
    {"Title": "Emma", "Author": "Jane Austen", "ISBN": "014143958X", "Publisher": "John Murray"},
]
BOOK_TABLE = "".join(",".join(row) + "\n" for row in [BOOKS[0], *map(dict.values, BOOKS)])


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", BOOK_TABLE), ("b.csv", f"Our books\n\n{BOOK_TABLE}"), ("a.json", json.dumps(BOOKS))],
)
def test_a_table_with_no_usual_text_field_is_searched_by_its_words(
    write, read, caplog, name, content
):
    dune, _ = read(write(name, content).parent)
    assert (dune.title, dune.text) == ("Dune", "Frank Herbert\n\nChilton")
    assert dune.metadata.keys() == {"Author", "ISBN", "Publisher"}
    assert "searched: 'Title', 'Author', 'Publisher'; choose others" in caplog.text


def test_columns_are_chosen_under_any_sure_header_and_under_no_other(write, read):
    (pan,) = read(write("a.csv", "Katalog\n\nArtikel;Marke;Preis\nPfanne;Le Creuset;90,50\n"))
    assert (pan.text, pan.metadata["Marke"]) == ("Pfanne\n\nLe Creuset", "Le Creuset")
    assert read(write("a.csv", "Name,Price\nPan,9\n"))[0].title == "Pan"
    with pytest.raises(InputError, match="--text-field"):
        read(write("a.csv", "Dune,Frank Herbert\nEmma,Jane Austen\n"))


@pytest.mark.parametrize(
    ("rows", "stock"),
    [
        ("text;price;stock\na;90,50;1.200", "1200"),
        ("text;price;version;stock\na;1.090,50 €;2.1;1.200", "1200"),
        ("text;price;stock\na;90.50;1.200", "1.200"),
        ('text,price,stock\na,$9.50,"1,200"', "1200"),
        ("text;price;stock\na;90,50;1.200\nb;3;0.25", "1.200"),
        ('text,price,stock\na,9.50,"101,102"\nb,1,"7,8,9"', "101,102"),
    ],
)
def test_a_files_other_figures_show_what_parts_its_thousands(write, read, rows, stock):
    assert read(write("a.csv", rows))[0].metadata["stock"] == stock


def test_a_figure_that_nothing_settles_is_named(write, read, caplog):
    read(write("a.csv", "text;stock\na;5\nb;1.200"))
    assert "a.csv: nothing shows whether '1.200' under 'stock'" in caplog.text


def paragraph(*runs):
    return {"type": "paragraph", "content": list(runs)}


JIRA = {
    "type": "doc",
    "version": 1,
    "content": [
        paragraph({"type": "text", "text": "Un"}, {"type": "text", "text": "able", "marks": []}),
        paragraph({"type": "mention", "attrs": {"id": "5b", "text": "@Ann"}}),
    ],
}


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("<p><strong>Cr&egrave;me</strong> fra<i>î</i>che</p><p>cold", "Crème fraîche\ncold"),
        ("Salt &amp; pepper, R&D &copy=1", "Salt & pepper, R&D &copy=1"),
        ("&lt;p&gt;Escaped&lt;/p&gt;", "Escaped"),
        ("one<br>two <ann@example.com>", "one\ntwo <ann@example.com>"),
        ({"rendered": "<p>A post</p>", "protected": False}, "A post"),
        ({"en": "pan", "fr": "poêle"}, "pan\npoêle"),
        (JIRA, "Unable\n@Ann"),
        *((text, text) for text in ("List<String> a <b", "Write `<b>x</b>`", "if a:\n    '</p>'")),
    ],
)
def test_a_field_of_html_or_rich_text_gives_its_words_and_code_stays(write, read, value, text):
    assert read(write("a.jsonl", json.dumps({"text": value})))[0].text == text


def test_jiras_issues_are_read_out_of_their_envelopes(write, read):
    fields = {"summary": "No login", "description": JIRA, "issuetype": {"name": "Bug"}}
    path = write("a.json", json.dumps({"total": 1, "issues": [{"id": "7", "fields": fields}]}))
    expected = Document("7", "Unable\n@Ann", "No login", {"issuetype": {"name": "Bug"}})
    assert read(path) == [expected]
    assert read(path, text=("fields.description",))[0].text == expected.text


def test_named_fields_win_and_the_rest_is_metadata(write, read):
    path = write("a.csv", "SKU,Name,Blurb,Care,text,Note\n01,Pan,fries,wash it,x,\n")
    documents = read(path, id="sku", title="name", text=("blurb", "care"))
    metadata = {"text": "x", "Blurb": "fries", "Care": "wash it"}
    assert documents == [Document("01", "fries\n\nwash it", "Pan", metadata)]
    with pytest.raises(InputError, match=r"no field 'code' among 'SKU'.*--id-field"):
        read(path, id="code")


def test_only_a_short_one_of_several_text_fields_stays_in_the_metadata(write, read):
    path = write("a.csv", f"brand,blurb\n{'b' * 1000},{'x' * 1001}\n")
    assert read(path, text=("brand", "blurb"))[0].metadata == {"brand": "b" * 1000}
    assert list(read(path, text=("brand",))[0].metadata) == ["blurb"]


def test_a_text_joined_from_fields_knows_where_each_lies(write, read):
    path = write("a.csv", "Name,Brand,Blurb\nPan,,fries eggs\n")
    (document,) = read(path, text=("name", "brand", "blurb"))
    parts = [(name, document.text[start:end]) for name, start, end in document.fields]
    assert parts == [("Name", "Pan"), ("Blurb", "fries eggs")]
    assert read(path, text=("blurb",))[0].fields == ()


def test_a_record_without_text_is_empty_and_noted_and_its_label_is_not_searched(
    write, read, caplog
):
    documents = read(write("a.jsonl", '{"_id": "1", "label": "x"}\n{"_id": "2", "text": "b"}\n'))
    assert documents == [Document("1", "", "", {"label": "x"}), Document("2", "b")]
    assert "no text field: 1, the first at" in caplog.text


def test_short_rows_and_a_misspelt_field_are_noted(write, read, caplog):
    read(write("a.csv", "id,text,label\n1,a\n"), text=("text", "sumary"))
    assert "too few cells" in caplog.text
    assert "has no field 'sumary'" in caplog.text


def test_text_is_encodable_and_metadata_is_strict_json(write, read):
    line = r'{"id": "\ud800", "text": "a\udc00", "n": NaN, "m": [1e999, {"\ud800": 1}]}'
    expected = Document("\ufffd", "a\ufffd", "", {"n": None, "m": [None, {"\ufffd": 1}]})
    assert read(write("a.jsonl", line)) == [expected]


def test_python_values_become_json():
    record = {
        "id": np.int64(7),
        "Text": "a",
        "title": float("nan"),
        "day": datetime.date(2020, 1, 2),
        "n": np.float32(0.5),
        "price": Decimal("1.5"),
        "tags": {"b", "a"},
    }
    document = document_from_record(record, Fields(), default_id="0", origin="record 1")
    metadata = {"day": "2020-01-02", "n": 0.5, "price": 1.5, "tags": ["a", "b"]}
    assert document == Document("7", "a", "", metadata)
    assert json.loads(json.dumps(document.metadata)) == metadata
    with pytest.raises(InputError, match="record 1: no text field among 'words'"):
        document_from_record({"words": "a"}, Fields(), default_id="0", origin="record 1")


def test_a_quickly_made_document_is_an_ordinary_frozen_one():
    quick = new_document("a", "text", pages=(0, 2))
    assert type(quick) is Document and quick == Document("a", "text", pages=(0, 2))
    assert quick.metadata is not new_document("b", "other").metadata
    with pytest.raises(AttributeError):
        quick.id = "b"


@pytest.mark.parametrize(
    ("record", "text"),
    [
        ({"info": {"Blurb": "red"}}, "red"),
        ({"info": [{"blurb": "red"}, {"size": 1}, {"blurb": ["blue", "tan"]}]}, "red\nblue\ntan"),
        ({"info": {"blurb": "red"}, "info.blurb": "its own"}, "its own"),
    ],
)
def test_a_named_field_may_be_a_path_into_nested_objects(record, text):
    record, fields = record | {"key": {"sku": 7}}, Fields("key.sku", ("info.blurb",))
    (in_file,) = documents_from_records([(1, record)], fields, "books.jsonl", "#")
    alone = document_from_record(record, fields, default_id="", origin="item 0")
    assert (in_file.id, in_file.text) == (alone.id, alone.text) == ("7", text)


def test_a_skipped_path_through_an_envelope_is_not_lost_with_the_envelope(write, read):
    path = write("a.jsonl", json.dumps({"id": 1, "fields": {"text": "pan", "cost": 4}}))
    with pytest.raises(InputError, match="--text-field"):
        read(path, skipped=("fields.cost",))
    (document,) = read(path, text=("fields.text",), skipped=("fields.cost",))
    assert (document.text, list(document.metadata)) == ("pan", ["fields"])
