import json

import ir_measures
import pytest

from corpora.errors import InputError
from corpora.records import Impression, Pair
from corpora.supervision.clicks import read_clicks
from corpora.supervision.judgments import format_qrels, read_qrels
from corpora.supervision.pairs import read_pairs
from corpora.supervision.queries import read_queries

QRELS = {"q1": {"007": 2, "7": 0}, "q2": {"annual report.txt": 1, "d": -1}}
ROWS = [(query, id_, grade) for query, row in QRELS.items() for id_, grade in row.items()]


def rows(template):
    return "".join(template.format(*row) + "\n" for row in ROWS)


FORMS = {
    "trec": format_qrels(QRELS),
    "tabbed-trec": rows("{}\tQ0\t{}\t{}"),
    "mixed-trec": "# made today\n" + format_qrels(QRELS).replace(" 0 ", "\t0  "),
    "beir.tsv": "query-id\tcorpus-id\tscore\n" + rows("{}\t{}\t{}"),
    "bare.tsv": rows("{}\t{}\t{}"),
    "bare.csv": rows("{},{},{}"),
    "spaced": "qid iter docno rel\n" + format_qrels(QRELS),
    "excel.csv": "Judgments\n\nRelevance;Doc ID;Topic;Note\n" + rows("{2},0;{1};{0};ok"),
    "lines.jsonl": rows('{{"query_id": "{}", "doc_id": "{}", "relevance": {}}}'),
    "nested.json": json.dumps(QRELS),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_qrels(write, name):
    assert read_qrels(write(name, FORMS[name])) == QRELS


def test_ir_measures_reads_the_qrels_that_we_write(write):
    theirs = ir_measures.read_trec_qrels(str(write("qrels", format_qrels(QRELS))))
    assert [qrel[:3] for qrel in theirs] == [(q, d.replace(" ", "%20"), g) for q, d, g in ROWS]


@pytest.mark.parametrize(
    "content", ["1 28\n1 35\n", "qid,docid\n1,28\n1,35\n", " 01  0028\t0\t0.00\n 01  35\t0\t0.00\n"]
)
def test_a_list_without_grades_is_all_relevant(write, content):
    assert read_qrels(write("qrels", content)) == {"1": {"28": 1, "35": 1}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 0 a 1\n1 0 b\n1 0 c 1\n", "line 2: expected 'query 0 document grade'"),
        ("1 0 a 1\n1 0 b c 1\n1 0 c 1\n", "line 2: .*%20 for a space"),
        ("1 annual report 1\n", "line 1: .*%20 for a space"),
        ("1 0 5\n1 0 6\n", "line 1: expected 'query 0 document grade'"),
        ("1 Q0 a 1 2.5 run\n", "line 1: expected"),
        ("1 0 a 1\n1 0 b 0.5\n", "line 2: the grade must be a whole number, not '0.5'"),
        ("1 0 a 1\n1 0 a 2\n", "line 2: document 'a' is graded 2 .* but 1"),
        ("qid,docid,stars\n1,a,0\n", "no grade among the fields 'qid', 'docid', 'stars'"),
        ("qid,docid,rel\n1,a,\n", "line 2: the grade must be"),
        ("topic,file\n1,a\n", "no document id among"),
        ("", "holds no judgments"),
    ],
)
def test_malformed_qrels_are_an_error(write, content, message):
    with pytest.raises(InputError, match=message):
        read_qrels(write("qrels", content))


CODED = "1 a 1\n1 x -1\n2 b 4\n2 y -1\n3 c 2\n3 z -1\n"


def test_cleverdons_codes_and_positions_are_read_rightly_with_notes(write, caplog):
    qrels = read_qrels(write("any-name", CODED), dict.fromkeys(["1", "2", "4"]))
    assert qrels == {"1": {"a": 4, "x": 0}, "2": {"b": 1, "y": 0}, "4": {"c": 3, "z": 0}}
    assert "Cleverdon's codes" in caplog.text
    assert "by position" in caplog.text


def test_positions_with_only_some_of_the_queries_are_a_named_mismatch(write):
    with pytest.raises(InputError, match="numbers 3 queries by position"):
        read_qrels(write("qrels", CODED), dict.fromkeys(["1", "4"]))


@pytest.mark.parametrize("ids", ["1 2 3 9", "4 5 6", "1 2", "a b c"])
def test_ordinary_qrels_are_left_alone(write, caplog, ids):
    qrels = {"1": {"a": 4, "x": -1}, "2": {"b": 1}, "3": {"c": 2, "z": -1}}
    assert read_qrels(write("qrels", format_qrels(qrels)), dict.fromkeys(ids.split())) == qrels
    assert not caplog.text


@pytest.mark.parametrize(
    ("name", "queries", "qrels"),
    [
        ("cisi", "CISI.QRY", "CISI.REL"),
        ("cranfield", "cran.qry", "cranqrel"),
        ("medline", "MED.QRY", "MED.REL"),
    ],
)
def test_classic_collections_equal_their_converted_forms(data, read, name, queries, qrels):
    def collection(folder, queries, qrels):
        texts = read_queries(folder / queries)
        judged = {texts[query]: row for query, row in read_qrels(folder / qrels, texts).items()}
        return [(d.id, d.title, d.text) for d in read(folder)], list(texts.values()), judged

    converted = collection(data / name, "queries.jsonl", "qrels/test.tsv")
    assert collection(data / f"{name}-original", queries, qrels) == converted


@pytest.mark.parametrize(
    "content",
    [
        "first,second,similar\n007,7,1\na,b,0\n",
        "Pairs\n\nLink;Doc B;Doc A\nmust-link;7;007\nCannot Link;b;a\n",
        "007,7,similar\na,b,dissimilar\n",
        "007 7 +1\na b -1\n",
        '{"id1": "007", "id2": 7, "label": true}\n{"id1": "a", "id2": "b", "label": false}',
        '[["007", 7, 1], ["a", "b", 0]]',
    ],
)
def test_every_form_gives_the_same_pairs(write, content):
    assert read_pairs(write("pairs", content)) == [Pair("007", "7", True), Pair("a", "b", False)]


def test_pairs_without_a_relation_are_similar(write):
    assert read_pairs(write("p.csv", "x,z\nz,w\n")) == [Pair("x", "z", True), Pair("z", "w", True)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("first,second,similar\nx,z,0.7\n", "line 2: the relation must be"),
        ("first,second,verdict\nx,z,0\n", "no relation among"),
        ("first,similar\nx,1\n", "no second id among"),
        ("x,z,1\nx,z\n", "line 2: expected two ids"),
    ],
)
def test_malformed_pairs_are_an_error(write, content, message):
    with pytest.raises(InputError, match=message):
        read_pairs(write("pairs.csv", content))


@pytest.mark.parametrize(
    "content",
    [
        '{"query": "a b", "shown": ["x", 7], "clicked": [7]}\n{"query": "a b", "shown": ["x"]}',
        "Query,Results,Clicks\na b,x|7,7\na b,x,\n",
        "query,shown,clicked\na b,x 7,7\na b,x,\n",
        "query;shown;clicked\na b;['x', '7'];['7']\na b;[\"x\"];[]\n",
        "query,doc_id,clicked\na b,x,0\na b,7,1\na b,x,0\n",
        "session,query,doc,rank,click\ns,a b,7,2,yes\nt,a b,x,1,no\ns,a b,x,1,no\n",
    ],
)
def test_every_form_gives_the_same_clicks(write, content):
    expected = [Impression("a b", ("x", "7"), ("7",)), Impression("a b", ("x",), ())]
    assert read_clicks(write("clicks", content)) == expected


def test_clicked_ids_may_hold_spaces(write):
    path = write("clicks.csv", "query,shown,clicked\nq,a b.txt|c.txt,a b.txt\n")
    assert read_clicks(path) == [Impression("q", ("a b.txt", "c.txt"), ("a b.txt",))]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("query,shown,clicked\nq,x|y,2\n", "line 2: '2' was clicked but is not among"),
        ("query,shown,chosen\nq,x|y,x\n", "no results clicked among .*'chosen'"),
        ("query,clicked\nq,x\n", "no results shown among"),
        ("query,doc,clicked\nq,x,maybe\n", "line 2: a click must be"),
    ],
)
def test_malformed_clicks_are_an_error(write, content, message):
    with pytest.raises(InputError, match=message):
        read_clicks(write("clicks.csv", content))
