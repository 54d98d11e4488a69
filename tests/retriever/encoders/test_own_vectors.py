import copy
import json
import pickle
import re
from zlib import crc32

import numpy as np
import pytest
from fastapi.testclient import TestClient
from langchain_core.embeddings import DeterministicFakeEmbedding, FakeEmbeddings

from retriever import InputError, Retriever, SavedModel, UsageError
from retriever.server.application import create_app

SAME = {"puppy": "dog", "kitten": "cat", "levy": "tax"}
TEXTS = ["a young dog barks", "the cat sleeps", "tax law changes", "rain all week"]
DOCUMENTS = [{"id": text.split()[-2], "text": text} for text in TEXTS]


def embed(texts, seed=0, width=64):
    """A sum of random word vectors, which knows a few synonyms."""
    rows = np.zeros((len(texts), width))
    for row, text in zip(rows, texts, strict=True):
        for word in re.findall(r"\w+", text.lower()):
            row += np.random.default_rng([seed, crc32(SAME.get(word, word).encode())]).normal(
                size=width
            )
    return rows


def another(texts):
    return embed(texts, seed=1)


def scored(hits):
    return [(hit.id, pytest.approx(hit.score, abs=1e-3, rel=1e-3)) for hit in hits]


def pairs(hits):
    return [(hit.id, hit.score) for hit in hits]


class WithEncode:
    def encode(self, texts):
        return embed(texts)


class SentenceTransformer:
    """The library's methods that add a model's own prompts, for where it is not installed."""

    def encode(self, texts):
        raise AssertionError("this would leave the prompts out")

    def encode_query(self, texts, prompt, show_progress_bar):
        return embed(texts)

    encode_document = encode_query


def llamaindex_embedding():
    from llama_index.core.embeddings import BaseEmbedding

    class Embedding(BaseEmbedding):
        def _get_text_embedding(self, text):
            return embed([text])[0].tolist()

        _get_query_embedding = _aget_query_embedding = _get_text_embedding

    return Embedding()


def static_model():
    from model2vec import StaticModel
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = ["[UNK]", "the", *SAME, *dict.fromkeys(" ".join(TEXTS).replace("the ", "").split())]
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    return StaticModel(embed(words).astype(np.float32), tokenizer)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "index"


@pytest.mark.parametrize(
    "make", [lambda: embed, WithEncode, SentenceTransformer, llamaindex_embedding, static_model]
)
def test_the_users_encoder_serves_an_index_and_its_saved_model(make, path, tmp_path):
    built = Retriever.build(DOCUMENTS, path, encoder=make())
    assert built.search("puppy")[0].id == "dog"
    index = Retriever.open(path, encoder=make())
    assert pairs(index.search("puppy")) == pairs(built.search("puppy"))
    index.remove("cat")
    index.add([{"id": "new", "text": "young cat"}])
    index.learn()
    assert index.search("kitten")[0].id == "new"
    index.save_model(tmp_path / "saved")
    saved = SavedModel.load(tmp_path / "saved", encoder=make())
    assert saved.rerank("levy", ["dog", "tax"])[0].id == "tax"


def test_langchains_embeddings_are_told_apart(path):
    Retriever.build(DOCUMENTS, path, encoder=DeterministicFakeEmbedding(size=32))
    index = Retriever.open(path, encoder=DeterministicFakeEmbedding(size=32))
    assert index.search(TEXTS[2])[0].id == "law"
    with pytest.raises(InputError, match="not the one that the index was built with"):
        Retriever.open(path, encoder=FakeEmbeddings(size=32))


def test_a_copy_of_the_index_keeps_its_encoder(path):
    index = Retriever.build(DOCUMENTS, path, encoder=embed)
    for twin in (copy.deepcopy(index), pickle.loads(pickle.dumps(index))):
        assert twin.search("puppy")[0].id == "dog"


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        (another, "gives a test sentence another vector"),
        (lambda texts: embed(texts, width=8), "8 dimensions, not 64"),
        (lambda texts: embed(texts) * np.nan, "NaN"),
    ],
)
def test_the_wrong_encoder_is_refused_on_opening(path, tmp_path, encoder, message):
    Retriever.build(DOCUMENTS, path, encoder=embed).save_model(tmp_path / "saved")
    with pytest.raises(InputError, match=message):
        Retriever.open(path, encoder=encoder)
    with pytest.raises(InputError, match=message):
        SavedModel.load(tmp_path / "saved", encoder=encoder)


def test_an_encoder_that_knows_no_word_of_the_probe_is_checked_by_the_documents(path):
    def only_known_words(seed):
        return lambda texts: embed([text if text in TEXTS else "" for text in texts], seed)

    Retriever.build(DOCUMENTS, path, encoder=only_known_words(0))
    Retriever.open(path, encoder=only_known_words(0))
    with pytest.raises(InputError, match="gives the stored documents other vectors"):
        Retriever.open(path, encoder=only_known_words(1))


def test_a_little_noise_is_not_another_model(path):
    Retriever.build(DOCUMENTS, path, encoder=embed)
    noisy = Retriever.open(path, encoder=lambda texts: embed(texts) + another(texts) / 100)
    assert noisy.search("puppy")[0].id == "dog"


def test_without_its_encoder_an_index_says_what_it_needs(hdilr):
    built = Retriever.build(DOCUMENTS, ".hdilr", encoder=embed)
    refused = hdilr("query", "dog")
    assert refused.code and "(embed)" in refused.err and "encoder=" in refused.err
    index = Retriever.open(".hdilr")
    assert pairs(index.search("puppy", vector=embed(["puppy"]))) == scored(built.search("puppy"))
    with pytest.raises(UsageError, match="vectors="):
        index.add(["more"])
    assert hdilr("remove", "cat").code == hdilr("learn").code == hdilr("check").code == 0
    assert built.search("puppy")[0].id == "dog"


def test_learn_adds_or_changes_the_users_encoder(path):
    index = Retriever.build(DOCUMENTS, path)
    with pytest.raises(UsageError, match="built without an encoder"):
        Retriever.open(path, encoder=embed)
    for encoder in (embed, another):
        index.learn(encoder=encoder)
        fresh = Retriever.build(DOCUMENTS, encoder=encoder)
        assert pairs(index.search("puppy")) == pairs(fresh.search("puppy"))


def test_arrays_rank_as_the_encoder_that_made_them(path):
    vectors = embed(TEXTS)
    index = Retriever.build(DOCUMENTS, path, vectors=vectors)
    assert (vectors == embed(TEXTS)).all()
    encoding = Retriever.build(DOCUMENTS, encoder=embed)
    more = [{"id": "new", "text": "young cat"}]
    index.add(more, vectors=embed(["young cat"]).tolist())
    encoding.add(more)
    texts = ["puppy", "young kitten"]
    queries = embed(texts)
    assert pairs(index.search(texts[1], vector=queries[1])) == scored(encoding.search(texts[1]))
    assert list(map(pairs, index.search_many(texts, vectors=queries))) == list(
        map(scored, encoding.search_many(texts))
    )
    assert next(iter(index.run({"q": "puppy"}, vectors=queries[:1])["q"])) == "dog"
    assert pairs(index.similar("cat")) == scored(encoding.similar("cat"))
    candidates = ["cat", "old dog", "tax"]
    reranked = index.rerank("puppy", candidates, vector=queries[0], vectors=embed(candidates))
    assert pairs(reranked) == scored(encoding.rerank("puppy", candidates))


def test_a_vector_needs_no_text():
    index = Retriever.build(DOCUMENTS, vectors=embed(TEXTS))
    assert index.search("", vector=embed(["kitten"])[0])[0].id == "cat"


def test_a_new_vector_replaces_a_document_whose_text_is_the_same():
    index = Retriever.build(DOCUMENTS, vectors=embed(TEXTS))
    assert index.add(DOCUMENTS[3:], vectors=embed(["storm"])).replaced == ["all"]
    assert index.search("storm", vector=embed(["storm"]))[0].id == "all"


def test_every_passage_of_a_long_document_gets_its_vector():
    documents = [{"id": "long", "text": "word " * 50}, *DOCUMENTS]
    index = Retriever.build(documents, vectors=embed(["storm", *TEXTS]), split=10)
    assert [hit.id for hit in index.search("storm", 5, vector=embed(["storm"]))] == ["long"] * 5
    assert index.search("puppy", vector=embed(["puppy"]))[0].id == "dog"


def test_an_encoder_may_serve_the_queries_of_given_vectors(path):
    calls = []

    def counted(texts):
        calls.extend(texts)
        return embed(texts)

    texts = [*TEXTS, *(f"note {n}" for n in range(30))]
    index = Retriever.build(texts, path, vectors=embed(texts), encoder=counted)
    assert index.search("puppy")[0].text == TEXTS[0] and len(calls) < 10
    for wrong in (another(texts), embed(texts[::-1])):
        with pytest.raises(InputError, match="another model, or are in another order"):
            Retriever.build(texts, path, vectors=wrong, encoder=embed)


def test_vectors_meet_their_encoder_later(path):
    index = Retriever.build(DOCUMENTS, path, vectors=embed(TEXTS))
    with pytest.raises(UsageError, match="vector= or --vector"):
        index.search("dog")
    assert Retriever.open(path, encoder=embed).search("puppy")[0].id == "dog"
    for use in (
        lambda: Retriever.open(path, encoder=another),
        lambda: index.learn(encoder=another),
    ):
        with pytest.raises(InputError, match="gives the stored documents other vectors"):
            use()
    index.learn(encoder=embed)
    assert index.search("puppy")[0].id == "dog"


def test_a_rebuild_does_not_take_given_vectors_for_the_encoders(path):
    near = embed(TEXTS) + another(TEXTS) / 2
    Retriever.build(DOCUMENTS, path, vectors=near, encoder=embed)
    rebuilt, fresh = (Retriever.build(DOCUMENTS, at, encoder=embed) for at in (path, None))
    assert pairs(rebuilt.search("puppy")) == pairs(fresh.search("puppy"))


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        (np.ones((3, 64)), r"vectors \(3\) is not the number of documents \(2\)"),
        (np.ones(64), "a row for each text"),
        ([[1, 2], [3]], "rows of one length"),
        ([["1"] * 64] * 2, "only real numbers"),
        (np.ones((2, 64)) * [[1], [np.nan]], "row 1 of `vectors` holds NaN"),
        ("absent.npy", "cannot read absent.npy"),
    ],
)
def test_bad_vectors_are_refused_and_nothing_is_lost(path, vectors, message):
    index = Retriever.build(DOCUMENTS, path, vectors=embed(TEXTS))
    before = index.info()
    with pytest.raises(InputError, match=message):
        index.add(["one", "two"], vectors=vectors)
    with pytest.raises(InputError, match=message):
        Retriever.build(["one", "two"], path, vectors=vectors)
    assert index.info() == before


def test_vectors_must_fit_the_index():
    index = Retriever.build(DOCUMENTS, vectors=embed(TEXTS))
    for use, message in (
        (lambda: index.add(["one"], vectors=np.ones((1, 8))), "8 dimensions, but the index's have"),
        (lambda: index.search("dog", vector=np.ones(8)), "8 dimensions, but the index's have 64"),
        (lambda: index.search("dog", vector=[np.inf] * 64), "NaN or infinity"),
        (lambda: index.search("dog", vector=np.ones((2, 32))), "one row of numbers"),
        (lambda: index.search_many(["a", "b"], vectors=np.ones((1, 64))), "number of queries"),
    ):
        with pytest.raises(InputError, match=message):
            use()
    with pytest.raises(UsageError, match="holds no vectors"):
        Retriever.build(DOCUMENTS).search("dog", vector=np.ones(64))
    with pytest.raises(UsageError, match="--method auto"):
        Retriever.build(DOCUMENTS, vectors=embed(TEXTS), method="bm25")


def test_the_command_line_takes_npy_files_and_never_a_pickle(hdilr, tmp_path):
    (tmp_path / "some.jsonl").write_text("".join(json.dumps(d) + "\n" for d in DOCUMENTS[1:]))
    (tmp_path / "more.jsonl").write_text(json.dumps(DOCUMENTS[0]))
    (tmp_path / "queries.tsv").write_text("q1\tpuppy\n")
    for name, texts in {"some": TEXTS[1:], "more": TEXTS[:1], "query": ["puppy"]}.items():
        np.save(name, embed(texts))
    assert hdilr("index", "some.jsonl", "--vectors", "some.npy").code == 0
    assert hdilr("add", "more.jsonl", "--vectors", "more.npy").code == 0
    found = hdilr("query", "puppy", "--vector", "query.npy", "--json")
    assert json.loads(found.out)[0]["id"] == "dog"
    assert hdilr("batch", "queries.tsv", "--vectors", "query.npy").out.startswith("q1 Q0 dog 1")

    np.save("objects", embed(TEXTS[1:]).astype(object))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "some.npy").read_bytes()[:-8])
    (tmp_path / "empty.npy").touch()
    for name in ("objects.npy", "cut.npy", "empty.npy", "some.jsonl"):
        refused = hdilr("index", "some.jsonl", "--vectors", name)
        assert refused.code and f"{name} is not a whole .npy file of numbers" in refused.err


def test_http_takes_vectors(path):
    index = Retriever.build(DOCUMENTS[1:], path, vectors=embed(TEXTS[1:]))
    vector = embed(["puppy"])[0].tolist()
    with TestClient(create_app(index), base_url="http://localhost") as client:
        sent = {"documents": DOCUMENTS[:1], "vectors": embed(TEXTS[:1]).tolist()}
        assert client.post("/documents", json=sent).json()["added"] == ["dog"]
        found = client.post("/search", json={"query": "puppy", "vector": vector})
        assert found.json()["hits"][0]["id"] == "dog"
        asked = {"query": "puppy", "candidates": ["cat", "dog"], "vector": vector}
        assert client.post("/rerank", json=asked).json()["hits"][0]["id"] == "dog"
        for wrong, message in (({}, "vector="), ({"vector": [1, 2]}, "2 dimensions")):
            refused = client.post("/search", json={"query": "puppy", **wrong})
            assert refused.status_code == 422 and message in refused.json()["detail"]


@pytest.mark.parametrize("given", ["encoder", "vectors"])
def test_teaching_works_on_top_of_them(topics, path, caplog, given):
    corpus = topics()
    vectors = embed([document["text"] for document in corpus.documents])
    options = {"encoder": embed} if given == "encoder" else {"vectors": vectors}
    index = Retriever.build(corpus.documents, path, **options)
    held_out = {id: text for id, text in corpus.queries.items() if id.endswith("-0")}

    def right():
        run = index.run(held_out, 1, typos=False, vectors=embed(list(held_out.values())))
        return sum(next(iter(run[id])) in corpus.qrels[id] for id in held_out)

    before = right()
    taught = {id: grades for id, grades in corpus.qrels.items() if id not in held_out}
    index.learn(queries=corpus.queries, qrels=taught)
    assert before <= 4 and right() >= 9
    assert caplog.text.count("The judged queries have no vectors") == (given == "vectors")
