import pytest

from retriever import Retriever


def chapters(count=24):
    """Each document has three passages; its kind shows in the second alone."""
    return [
        {
            "id": f"d{n}",
            "kind": n % 3,
            "text": "\n\n".join(
                f"{word} shared " * 5 for word in (f"own{n}", f"kind{n % 3}", f"tail{n % 2}")
            ),
        }
        for n in range(count)
    ]


def test_a_hit_says_where_its_passage_lies():
    search = Retriever.build(chapters(), split=10)
    hit = search.search("kind1")[0]
    assert hit.text == ("kind1 shared " * 5).strip()
    assert search.get(hit.id).text[hit.location.start : hit.location.end] == hit.text
    assert (hit.location.line, hit.location.page) == (3, None)
    assert (search.info()["documents"], search.info()["passages"]) == (24, 72)


@pytest.mark.parametrize("method", ["auto", "bm25", "lsa"])
def test_grouping_keeps_each_documents_best_passage_and_still_fills_k(method):
    crowding = {"id": "long", "text": "shared " * 5000}
    search = Retriever.build([crowding, *chapters()], split=10, method=method)
    every = search.search("shared", 1000, exact=True)
    best = {}
    for hit in every:
        best.setdefault(hit.id, hit)
    assert len(every) > 500
    # Only the scores may differ, since without grouping these passages lie past the last stage.
    grouped = [(hit.id, hit.location) for hit in search.search("shared", 5, group=True)]
    assert grouped == [(hit.id, hit.location) for hit in best.values()][:5]
    assert list(search.run({"q": "shared"}, 5)["q"]) == list(best)[:5]


def test_a_document_is_replaced_filtered_and_removed_with_all_its_passages():
    search = Retriever.build(chapters(), split=10)
    search.add({"id": "d0", "text": "shared again", "kind": 9})
    search.remove("d1")
    assert search.info()["passages"] == 3 * 22 + 1
    assert len(search.search("shared", 100, where={"kind": 1})) == 3 * 7
    assert [hit.text for hit in search.search("shared", where={"kind": 9})] == ["shared again"]
    assert "d2" not in {hit.id for hit in search.similar("d2", 100)}


def test_labels_for_documents_teach_their_passages():
    search = Retriever.build(chapters(), split=10, method="hdilr", labels="kind")
    assert search.info()["factors"] == {"class-means": 3}
    assert {hit.metadata["kind"] for hit in search.search("kind2", 8)} == {2}


def test_judgments_for_documents_teach_their_passages():
    queries = {f"q{n}": f"q{n % 8}w0 v{n}w0" for n in range(48)}
    qrels = {f"q{n}": {f"d{n % 8}": 1} for n in range(48)}
    assert Retriever.build(chapters(), split=10).search("q5w0") == []
    search = Retriever.build(chapters(), split=10, queries=queries, qrels=qrels)
    assert search.search("q5w0", group=True)[0].id == "d5"
