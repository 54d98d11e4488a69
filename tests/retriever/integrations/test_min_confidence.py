import pandas as pd
import pytest
from haystack import Pipeline

from retriever.integrations import haystack, langchain, llamaindex, opensearch, postgres, pyterrier

TEXT, OFF_TOPIC, LEAST = "reset my password", "change a flat tyre on a tractor", 0.5


@pytest.fixture
def expected(sample_index):
    """The library's ids and confidences."""
    hits = sample_index.search(TEXT, min_confidence=LEAST)
    assert 0 < len(hits) < 4
    return {hit.id: pytest.approx(hit.confidence, abs=0.02) for hit in hits}


def test_langchain_drops_unsure_documents(sample_index, expected):
    retriever = langchain.HdilrRetriever(index=sample_index, min_confidence=LEAST)
    reranker = langchain.HdilrReranker(model=sample_index, min_confidence=LEAST)
    every = retriever.invoke(TEXT, min_confidence=0)
    assert len(every) == 4 and retriever.invoke(OFF_TOPIC) == []
    assert {d.id: d.metadata["confidence"] for d in retriever.invoke(TEXT)} == expected
    assert [d.id for d in reranker.compress_documents(every, TEXT)] == list(expected)


def test_an_engines_own_hits_are_dropped_when_unsure(sample_index, expected):
    rows = [{"id": h.id, "title": h.title, "text": h.text} for h in sample_index.search(TEXT, 4)]
    hits = [{"_id": row["id"], "_source": row} for row in rows]
    for engine, found, id in (postgres, rows, "id"), (opensearch, hits, "_id"):
        kept = engine.rerank(sample_index, TEXT, found[::-1], min_confidence=LEAST)
        assert [hit[id] for hit in kept] == list(expected)
        assert engine.rerank(sample_index, OFF_TOPIC, found, min_confidence=LEAST) == []


def test_llamaindex_drops_unsure_nodes(sample_index, expected):
    retriever = llamaindex.HdilrRetriever(sample_index, min_confidence=LEAST)
    reranker = llamaindex.HdilrReranker(model=sample_index, min_confidence=LEAST)
    every = llamaindex.HdilrRetriever(sample_index).retrieve(TEXT)
    for nodes in (retriever.retrieve(TEXT), reranker.postprocess_nodes(every, query_str=TEXT)):
        assert [node.node_id for node in nodes] == list(expected)


def test_haystack_drops_unsure_documents_also_in_a_saved_pipeline(sample_folder, expected):
    pipeline = Pipeline()
    pipeline.add_component("first", haystack.HdilrRetriever(sample_folder, min_confidence=LEAST))
    pipeline.add_component("second", haystack.HdilrReranker(sample_folder, min_confidence=LEAST))
    loaded = Pipeline.loads(pipeline.dumps(), allowed_modules=[haystack.__name__])
    retriever, reranker = map(loaded.get_component, ("first", "second"))
    every = retriever.run(TEXT, min_confidence=0)["documents"]
    assert len(every) > len(expected)
    assert {d.id: d.meta["confidence"] for d in retriever.run(TEXT)["documents"]} == expected
    assert [d.id for d in reranker.run(TEXT, every)["documents"]] == list(expected)


@pytest.mark.parametrize("metadata", [(), ("title", "text")])
def test_pyterrier_drops_unsure_rows(sample_index, expected, metadata):
    topics = pd.DataFrame({"qid": ["1", "2"], "query": [TEXT, OFF_TOPIC]})
    retriever = pyterrier.HdilrRetriever(sample_index, min_confidence=LEAST)
    rows = retriever(topics)
    assert dict(zip(rows["docno"], rows["confidence"], strict=True)) == expected
    every = pyterrier.HdilrRetriever(sample_index, metadata=metadata)
    rows = (every >> pyterrier.HdilrReranker(sample_index, min_confidence=LEAST))(topics)
    assert list(rows["docno"]) == list(expected) and rows["confidence"].min() >= LEAST
