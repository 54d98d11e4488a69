import json

import pytest

from corpora.errors import InputError
from corpora.supervision.queries import read_queries

QUERIES = {"1": "café hours", "2": "refund, please", "3": "title"}
RECORDS = [{"_id": id_, "text": text} for id_, text in QUERIES.items()]
ROWS = '1,café hours\n2,"refund, please"\n3,title\n'
LINES = "café hours\nrefund, please\n\ntitle\n"
FORMS = {
    "beir.jsonl": "\n".join(map(json.dumps, RECORDS)),
    "array.json": json.dumps([{"QID": int(i), "Query": text} for i, text in QUERIES.items()]),
    "wrapped.json": json.dumps({"queries": RECORDS}),
    "mapping.json": json.dumps(QUERIES, indent=1),
    "strings.json": json.dumps(list(QUERIES.values())),
    "header.csv": "Query ID,Query\n" + ROWS,
    "titled.csv": "Our queries\n\nid,text\n" + ROWS,
    "bare.csv": ROWS,
    "bare.tsv": "1\tcafé hours\n2\trefund, please\n3\ttitle\n",
    "swapped.tsv": "text\tid\ncafé hours\t1\nrefund, please\t2\ntitle\t3\n",
    "column.csv": 'query\ncafé hours\n"refund, please"\ntitle\n',
    "lines.txt": LINES,
    "spaces.txt": LINES.replace(" ", "\xa0 "),
    "numbered.txt": "1:café hours\n2:refund, please\n3:title",
    "smart.qry": "".join(f".I 00{id_}\n.W\n{text}\n" for id_, text in QUERIES.items()),
    "topics.51": "".join(
        f"<top>\n<num> Number: 00{id_}\n<title> Topic: {text}\n\n<desc> Description:\nx\n</top>\n"
        for id_, text in QUERIES.items()
    ),
    "topics.xml": "<topics>\n"
    + "".join(f'<topic number="{i}"><query>{t}</query></topic>' for i, t in QUERIES.items())
    + "</topics>",
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_queries(write, name):
    assert read_queries(write(name, FORMS[name])) == QUERIES


@pytest.mark.parametrize("name", ["beir.jsonl", "header.csv", "bare.tsv", "lines.txt"])
def test_queries_may_be_piped(pipe, name):
    assert read_queries(pipe(FORMS[name])) == QUERIES


@pytest.mark.parametrize(
    "lines", [["2019 tax form", "2020 tax form"], ["shoes, red", "hats, blue"], ['"a b" c', "[x]"]]
)
def test_plain_lines_keep_their_numbers_commas_and_quotes(write, lines):
    assert list(read_queries(write("q.txt", "\n".join(lines))).values()) == lines


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("q.tsv", "1\ta b\n1\tc\n", "line 2: the query id '1' is already used on line 1"),
        ("q.tsv", "a b\tq1\nc d\tq2\n", "line 1: cannot tell the id and the text"),
        ("q.csv", "nr,frage\n1,a b\n2,c\n", "line 1: cannot tell.*'nr', 'frage'"),
        ("q.csv", "id\nq1\n", "no query text among the fields 'id'"),
        ("q.jsonl", '{"id": 1, "text": "a"}\n{"id": 2}\n', "line 2: no query text"),
        ("q.txt", "\n", "holds no queries"),
    ],
)
def test_doubtful_queries_are_an_error(write, name, content, message):
    with pytest.raises(InputError, match=message):
        read_queries(write(name, content))


def test_an_id_under_an_unknown_name_and_an_empty_query_are_noted(write, caplog):
    assert read_queries(write("q.csv", "key,query\nk7,a\nk8,\n")) == {"1": "a", "2": ""}
    assert "no id among 'key', 'query'" in caplog.text
    assert "empty queries: 1" in caplog.text
