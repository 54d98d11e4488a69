"""Judgments and clicks as Quepid, the Relevance Workbench and User Behavior Insights keep them."""

import csv
import io
import json

import pytest

from corpora.errors import InputError, UsageError
from corpora.records import Impression
from corpora.supervision.clicks import read_clicks
from corpora.supervision.judgments import read_judged_queries, read_qrels
from corpora.supervision.ratings import format_quepid
from retriever.training.supervision_input import read_supervision

JUDGED = {"lost parcel": {"007": 3, "b": 0}, "-5 off, red": {"c": 1}}


def workbench(judged):
    return {
        "name": "shop",
        "judgmentRatings": [
            {"query": q, "ratings": [{"docId": d, "rating": f"{r:.3f}"} for d, r in row.items()]}
            for q, row in judged.items()
        ],
    }


RATINGS = {
    "case.csv": "query,docid,rating\nlost parcel,007,3\nlost parcel,b,0.0\nunrated,,\n"
    '" -5 off, red",c,1\n',
    "excel.csv": "Query Text;Doc ID;Title;Rating\nlost parcel;007;A;3\nlost parcel;b;B;0\n"
    "lost parcel;x;X;\n-5 off, red;c;C;1\n",
    "book.csv": "query,doc_id,Ann,Bo,notes\nlost parcel,007,2,3,good\nlost parcel,b,,0,\n"
    'lost parcel,x,,,\n"-5 off, red",c,1,,\n',
    "ours.csv": format_quepid(JUDGED),
    "imported.json": json.dumps(workbench(JUDGED), indent=1),
    "returned.json": json.dumps({"hits": {"hits": [{"_source": workbench(JUDGED)}]}}),
    "entries.json": json.dumps(workbench(JUDGED)["judgmentRatings"]),
    "detailed.csv": "Case ID,Query Text,Doc ID,Title,Rating,grade,query_id,Title\n"
    '1,lost parcel,007,A,3,0,x,A\n1,lost parcel,b,B,0,2,x,B\n1,"-5 off, red",c,C,1,A+,x,C\n',
    "references.json": json.dumps(workbench({f"{q}#It is #1": row for q, row in JUDGED.items()})),
    "ratings.json": json.dumps(
        {"queries": [{"query": q, "ratings": r} for q, r in JUDGED.items()]}
    ),
    "case.json": json.dumps(
        {
            "case_name": "shop",
            "queries": [
                {"query_text": q, "ratings": [{"doc_id": d, "rating": r} for d, r in row.items()]}
                for q, row in (JUDGED | {"unrated": {}}).items()
            ],
        }
    ),
    "book.json": json.dumps(
        {
            "query_doc_pairs": [
                {"query_text": q, "doc_id": d, "judgements": [{"rating": r}, {"rating": None}]}
                for q, row in JUDGED.items()
                for d, r in row.items()
            ]
        }
    ),
    "rre.json": json.dumps(
        {
            "queries": [
                {"placeholders": {"$query": q}, "relevant_documents": {r: [d] for d, r in rated}}
                for q, rated in ((q, row.items()) for q, row in JUDGED.items())
            ]
        }
    ),
    "fractions.json": json.dumps(
        workbench({"lost parcel": {"007": 0.9, "b": 0.1}, "-5 off, red": {"c": 0.4}})
    ),
}


@pytest.mark.parametrize("name", RATINGS)
def test_ratings_carry_their_queries(write, name):
    path = write(name, RATINGS[name])
    assert read_judged_queries(path) == ({text: text for text in JUDGED}, JUDGED)
    assert read_supervision(qrels=path) == read_supervision({t: t for t in JUDGED}, JUDGED)
    by_id = read_qrels(path, {"1": "Lost parcel", "2": "-5 off, red"})
    assert by_id == dict(zip("12", JUDGED.values(), strict=True))


@pytest.mark.parametrize(
    ("written", "query"),
    [
        *((text, text) for text in ("c# api", "learn c#", "c#.net", "size #10", "#sale")),
        ("c##A language", "c#"),
        ("vitamin c#An acid", "vitamin c"),
    ],
)
def test_a_querys_own_hash_sign_starts_no_reference_answer(write, written, query):
    assert list(read_qrels(write("a.json", json.dumps(workbench({written: {"a": 1}}))))) == [query]


@pytest.mark.parametrize(("kind", "best"), [({}, 1.2), ({"type": "UBI_JUDGMENT"}, 0.4)])
def test_any_click_rating_above_zero_is_relevant(write, kind, best):
    ratings = workbench({"pan": {"a": 0.45, "b": best, "c": 0.05, "d": 0}}) | kind
    grades = read_qrels(write("a.json", json.dumps(ratings)))
    assert grades == {"pan": {"a": 1, "b": 1, "c": 1, "d": 0}}


def test_a_file_with_ids_and_texts_gives_both(write):
    path = write("q.csv", "query_id,query,doc_id,grade\n7,lost parcel,a,1\n")
    assert read_judged_queries(path) == ({"7": "lost parcel"}, {"7": {"a": 1}})


@pytest.mark.parametrize("content", ["query,docid,rating\nq1,a,1\n2,a,1\n", "parcel 0 a 1\n", "x"])
def test_ids_are_never_taken_for_the_queries_texts(write, content):
    with pytest.raises(UsageError, match="--queries"):
        read_supervision(qrels=write("qrels", content))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("query,docid,rating\nred,a,good\n", "line 2: the rating must be a number, not 'good'"),
        ("query,docid,rank\nred,a,1\n", "no grade among"),
        ("query,docid,Ann\nred,a,1\nred,b,2\nred,c,l\n", "line 4: the rating must be"),
        ("query,docid,rating\nred,,\n", "holds no judgments"),
        ('{"judgmentRatings": [{"query": "red", "ratings": [{"docId": "a"}]}]}', "a 'rating'"),
    ],
)
def test_malformed_ratings_are_an_error(write, content, message):
    with pytest.raises(InputError, match=message):
        read_qrels(write("ratings", content))


def test_exported_text_is_no_formula_and_comes_back_the_same(write):
    texts = ["=1+1", "+a", "-b", "@SUM(A1)", 'say "hi", twice', "a;=1+1"]
    judged = {text: {text: 1} for text in texts}
    content = format_quepid(judged)
    cells = [cell for row in csv.reader(io.StringIO(content)) for cell in row]
    assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]
    assert '"a;=1+1"' in content
    assert read_qrels(write("quepid.csv", content)) == judged


def event(query, action, id_, ordinal=1):
    attributes = {"object": {"object_id": id_}, "position": {"ordinal": ordinal}}
    return {"action_name": action, "query_id": query, "event_attributes": attributes}


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


QUERIES = [
    {"query_id": "a", "user_query": "lost parcel", "query_response_hit_ids": ["x", "7", "y"]},
    {"query_id": "b", "user_query": "vat", "query_response_object_ids": ["y"]},
    {"query_id": "c", "user_query": "fee"},
]
EVENTS = [
    event("a", "click", 7, 2),
    event("a", "add_to_cart", "7", 2),
    event("a", "on_hover", "x"),
    event("b", "impression", "y"),
    event("c", "impression", "z", 2),
    event("c", "impression", "x", 1),
    event("c", "click_through", "z", 2),
    event("gone", "click", "x"),
    event("b", "click", "unseen"),
]
SEARCHES = [
    Impression("lost parcel", ("x", "7", "y"), ("7",)),
    Impression("vat", ("y",), ()),
    Impression("fee", ("x", "z"), ("z",)),
]


@pytest.mark.parametrize(
    "content",
    [
        lines(QUERIES + EVENTS),
        lines(EVENTS[::-1] + QUERIES),
        json.dumps(QUERIES + EVENTS, indent=1),
        json.dumps({"queries": QUERIES, "events": EVENTS}),
        json.dumps({"hits": {"hits": [{"_source": record} for record in QUERIES + EVENTS]}}),
        lines(line for record in QUERIES + EVENTS for line in ({"index": {}}, record)),
    ],
    ids=["lines", "events first", "array", "object", "response", "bulk"],
)
def test_queries_and_events_are_joined(write, caplog, content):
    assert read_clicks(write("log", content)) == SEARCHES
    assert "does not show their query and result: 2" in caplog.text
    assert "not counted as clicks: 1, named 'on_hover'" in caplog.text


@pytest.mark.parametrize("hits", [["x", None, "z"], [None, None], ["12", "40"], [12, "z"]])
def test_impressions_stand_in_for_hits_that_are_no_ids(write, hits):
    query = {"query_id": "c", "user_query": "fee", "query_response_hit_ids": hits}
    shown = [event("c", "impression", id_, {"index": n}) for id_, n in (("z", 2), ("x", 1))]
    log = lines([query, *shown, event("c", "click", "z", {"index": 2})])
    assert read_clicks(write("log", log)) == SEARCHES[2:]


def test_a_log_may_be_two_files_or_a_folder(write, tmp_path):
    files = [write("ubi/queries.jsonl", lines(QUERIES)), write("ubi/events.ndjson", lines(EVENTS))]
    write("ubi/README.md", "Exported on Monday.")
    assert read_clicks(tmp_path / "ubi") == SEARCHES
    assert read_supervision(clicks=files) == read_supervision(clicks=SEARCHES)


@pytest.mark.parametrize("half", [QUERIES, EVENTS])
def test_half_a_log_asks_for_the_other_half(write, half):
    with pytest.raises(InputError, match="both the queries and the events"):
        read_clicks(write("log.jsonl", lines(half)))
