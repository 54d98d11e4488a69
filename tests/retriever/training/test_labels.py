"""Labels teach a classifier, which serves long queries and leaves short ones alone."""

import random

import numpy as np
import pytest

from retriever import Retriever, SavedModel


@pytest.fixture(scope="module")
def documents(topics):
    return topics(topics=6, each=30).documents


def topics_found(hits):
    return {hit.id.split("-")[0] for hit in hits}


def test_a_new_document_as_a_query_finds_its_whole_class(documents, tmp_path):
    asked, indexed = documents[::30], [d for n, d in enumerate(documents) if n % 30]
    Retriever.build(indexed, tmp_path / "index", labels="label").close()
    with Retriever.open(tmp_path / "index") as index:
        found = [topics_found(index.search(d["text"], 29)) for d in asked]
        best = index.search(asked[0]["text"], explain=True)[0]
    assert found == [{d["id"].split("-")[0]} for d in asked]
    assert max(best.explanation, key=lambda name: best.explanation[name].score) == "class"


def test_documents_without_a_label_and_added_ones_get_their_predicted_class(documents):
    partly = [d if n % 3 else {"id": d["id"], "text": d["text"]} for n, d in enumerate(documents)]
    index = Retriever.build([d for n, d in enumerate(partly) if n % 10], labels="label")
    index.add(partly[::10])
    right = [hit.id.startswith("2-") for hit in index.search(documents[61]["text"], 30)]
    assert np.mean(right) > 0.9


def test_a_document_with_several_labels_is_found_by_each(documents):
    labels = [documents[0]["label"], documents[30]["label"]]
    both = {"id": "both", "text": documents[-1]["text"], "label": labels}
    index = Retriever.build([*documents, both], labels="label")
    for asked in (documents[1], documents[31]):
        assert "both" in [hit.id for hit in index.search(asked["text"], 31)]


def test_with_fewer_columns_than_classes_it_still_tells_them_apart(documents):
    index = Retriever.build(documents, labels="label", basis="class-means", rank=5)
    assert index.info()["factors"]["class-means"] == 5
    assert topics_found(index.search(documents[0]["text"], 20)) == {"0"}


def test_remembered_words_find_their_document_though_they_suggest_another_class():
    rng = random.Random(0)
    words = {"fruit": [f"f0w{n}" for n in range(30)], "tool": [f"t0w{n}" for n in range(30)]}
    records = [
        {"id": f"{label}-{n}", "text": " ".join(rng.sample(some, 2) + noise), "label": label}
        for label, some in words.items()
        for n in range(150)
        if (noise := [f"s0w{rng.randrange(20)}" for _ in range(2)])
    ]
    records.append({"id": "odd", "text": "t0w1 t0w2 t0w3 t0w4 f0w1 f0w2", "label": "fruit"})
    index = Retriever.build(records, labels="label")
    best, *others = index.search("t0w4 t0w3 t0w2 t0w1")
    assert best.id == "odd"
    assert topics_found(others) == {"tool"}


def test_classes_of_long_documents_leave_typed_words_alone(documents):
    long = [d | {"text": " ".join([d["text"]] * 12)} for d in documents]
    plain, taught = Retriever.build(long), Retriever.build(long, labels="label")
    assert taught.info()["learning"]["labels"]["used"]
    for document in documents[::20]:
        query = " ".join(document["text"].split()[2:5])
        assert taught.search(query)[0].id == plain.search(query)[0].id


def test_a_saved_model_reranks_unseen_texts_by_class(documents, tmp_path):
    Retriever.build(documents[1::2], labels="label").save_model(tmp_path / "model")
    unseen = [{"id": d["id"], "text": d["text"]} for d in documents[2::2]]
    hits = SavedModel.load(tmp_path / "model").rerank(documents[0]["text"], unseen)
    assert topics_found(hits[:10]) == {"0"}
