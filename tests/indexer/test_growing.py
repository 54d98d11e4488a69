"""An index starts empty, and is refitted as it grows."""

import gzip
import json
import threading

import numpy as np
import pytest

from indexer.write import models
from retriever import InputError, Retriever
from retriever.evaluation import evaluate


def found(search, made, topics=range(12)):
    """The share of those topics' queries whose best hit is an answer."""
    asked = {id: text for id, text in made.queries.items() if int(id[1:-2]) in topics}
    run = search.run(asked, k=1)
    return np.mean([bool(run[id].keys() & made.qrels[id].keys()) for id in asked])


@pytest.mark.parametrize("method", ["auto", "bm25", "tfidf", "lsa"])
@pytest.mark.parametrize("stored", [False, True])
def test_an_empty_index_answers_and_takes_documents(method, stored, tmp_path):
    search = Retriever.build([], tmp_path / "index" if stored else None, method=method)
    assert search.search("parcel") == search.suggest("par") == search.check() == []
    assert search.info()["documents"] == 0
    search.add(["?!"])
    assert search.search("parcel") == []
    search.add(["a late parcel"]), search.add(["a lost password"])
    assert search.search("parcels")[0].text == "a late parcel"


def test_an_empty_index_keeps_its_options_for_the_documents_to_come():
    search = Retriever.build([], boost="stars", synonyms=["couch, sofa"])
    search.add({"id": "plain", "text": "a lamp"})
    search.add([{"id": n, "text": "a couch", "stars": n} for n in (1, 5, 3)])
    assert [hit.id for hit in search.search("sofa")] == ["5", "3", "1"]


def test_an_empty_index_takes_vectors_or_an_encoder(tmp_path):
    search = Retriever.build([], tmp_path / "index")
    search.add(["apples", "pears"], vectors=np.eye(2))
    assert search.search("fruit", vector=[0, 1])[0].text == "pears"
    search = Retriever.build([], encoder=lambda texts: [["p" in t[:1], 0.1] for t in texts])
    assert search.search("plums") == []
    search.add(["apples", "pears"])
    assert search.search("plums")[0].text == "pears"


def test_an_empty_list_empties_an_index_only_on_request(tmp_path):
    Retriever.build(["apples"], tmp_path / "index")
    with pytest.raises(InputError, match="fresh=True"):
        Retriever.build([], tmp_path / "index")
    assert Retriever.build([], tmp_path / "index", fresh=True).ids() == []


def test_refits_cost_a_bounded_amount_for_each_document_and_no_search_waits(monkeypatch):
    search, sizes, refitted = Retriever.build([]), [], models.refitted

    def watched(old, passages):
        if old.size:
            searching = threading.Thread(target=search.search, args=["word1"])
            searching.start(), searching.join(60)
            assert not searching.is_alive()
        sizes.append(len(passages))
        return refitted(old, passages)

    monkeypatch.setattr(models, "refitted", watched)
    for n in range(120):
        search.add([f"word{n} word{n // 2}"])
    assert sizes[-1] >= 100 and sum(sizes) <= (2 + 1 / models.REFIT_SHARE) * 120


def test_a_refit_keeps_what_was_taught_and_the_way_back_and_teaches_nothing(topics, tmp_path):
    made = topics(topics=18)
    search = Retriever.build(made.documents[:96], tmp_path / "index")
    untaught = found(search, made)
    qrels = {id: grades for id, grades in made.qrels.items() if int(id[1:-2]) < 12}
    taught = {id: made.queries[id] for id in qrels if id[-1] < "5"}
    report = search.learn(queries=taught, qrels={id: qrels[id] for id in taught})
    search.add_feedback("unlearned", "0-0", True)
    made.queries = {id: text for id, text in made.queries.items() if id not in taught}
    before = found(search, made)
    search.add(made.documents[96:])
    assert (search.info()["drift"], search.info()["learning"]) == (0, report)
    assert found(search, made) >= before > untaught + 0.5
    assert search.search("unlearned", typos=False) == []
    search.undo_learning()
    assert (search.info()["learning"], search.info()["drift"], search.check()) == ({}, 0, [])


@pytest.mark.parametrize("basis", ["lsa", "class-means"])
def test_a_refit_keeps_what_labels_taught(basis, topics):
    documents = topics(topics=4, each=60).documents

    def precision(search):
        hits = [(d, hit) for d in documents[::8] for hit in search.search(d["text"], 30)]
        return np.mean([hit.metadata["label"] == d["label"] for d, hit in hits])

    first = [d for n, d in enumerate(documents) if n % 4]
    search = Retriever.build(first, labels="label", basis=basis)
    assert search.info()["learning"]["labels"]["used"]
    search.add(documents[::4])
    assert search.info()["drift"] == 0
    assert 1 - precision(search) < 0.7 * (1 - precision(Retriever.build(documents)))


def test_stackfaq_grown_from_one_document_ranks_like_a_fresh_build(data):
    folder = data / "stackfaq"
    documents = list(
        map(json.loads, gzip.decompress((folder / "corpus.jsonl.gz").read_bytes()).splitlines())
    )
    grown = Retriever.build(documents[:1])
    for document in documents[1:]:
        grown.add(document)
    judged = {"queries": folder / "queries.jsonl", "qrels": folder / "qrels/test.tsv"}

    def ndcg(search):
        return evaluate(search, **judged, measures=["nDCG@10"]).means["auto"]["nDCG@10"]

    assert ndcg(grown) >= ndcg(Retriever.build(documents)) - 0.025
