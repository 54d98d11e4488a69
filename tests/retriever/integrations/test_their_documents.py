import asyncio
from dataclasses import replace
from datetime import date

import haystack
import numpy as np
import pytest
from haystack.components.preprocessors import DocumentSplitter
from haystack.components.retrievers.in_memory import InMemoryBM25Retriever
from haystack.document_stores.in_memory import InMemoryDocumentStore
from langchain_core.documents import Document as LangChainDocument
from langchain_core.embeddings import DeterministicFakeEmbedding
from llama_index.core import Document as LlamaDocument
from llama_index.core.llms import MockLLM
from llama_index.core.node_parser import TokenTextSplitter
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.schema import NodeWithScore, QueryBundle, TextNode

from retriever import InputError, Retriever, SavedModel, UsageError
from retriever.integrations import haystack as for_haystack
from retriever.integrations import langchain as for_langchain
from retriever.integrations import llamaindex as for_llamaindex

MAKERS = {
    "langchain": lambda id, text, fields: LangChainDocument(text, id=id, metadata=fields),
    "llamaindex": lambda id, text, fields: LlamaDocument(id_=id, text=text, metadata=fields),
    "node": lambda id, text, fields: TextNode(id_=id, text=text, metadata=fields),
    "scored node": lambda id, text, fields: NodeWithScore(node=MAKERS["node"](id, text, fields)),
    "haystack": lambda id, text, fields: haystack.Document(id=id, content=text, meta=fields),
}
ROWS = [
    ("a", "We return the money to your card.", {"title": "Refunds", "year": 2020, "sku": "A1"}),
    ("b", "A late parcel can be tracked.", {"title": "Delivery", "year": 2024, "sku": "B2"}),
    ("c", "Gift cards never expire.", {"year": 2024, "sku": "C3"}),
]


def made(kind, rows=ROWS):
    return [MAKERS[kind](id, text, dict(fields)) for id, text, fields in rows]


@pytest.mark.parametrize("kind", MAKERS)
def test_their_documents_are_indexed_as_the_same_records_would_be(kind):
    records = [{"id": id, "text": text, **fields} for id, text, fields in ROWS]
    theirs, ours = Retriever.build(iter(made(kind)[:2])), Retriever.build(records[:2])
    assert theirs.add(made(kind)[2]).added == ours.add(records[2]).added == ["c"]
    assert [list(d.metadata.items()) for d in theirs.documents()] == [[*r[2].items()] for r in ROWS]

    def bare(found):
        return [replace(each, metadata={}) for each in found]

    assert bare(theirs.documents()) == bare(ours.documents())
    for where in ({"year": 2024}, {"title": "Refunds"}):
        assert bare(theirs.search("card", where=where)) == bare(ours.search("card", where=where))
    assert bare(theirs.rerank("parcel", made(kind))) == bare(ours.rerank("parcel", records))


@pytest.mark.parametrize("kind", MAKERS)
def test_their_metadata_is_left_as_it_was_and_may_give_the_id(kind):
    documents = made(
        kind, [(id, text, fields | {"day": date(2024, 1, 2)}) for id, text, fields in ROWS]
    )
    index = Retriever.build(documents, id_field="sku")
    assert index.ids() == ["A1", "B2", "C3"] and index.get("A1").metadata["day"] == "2024-01-02"
    assert "title" in (documents[0].meta if kind == "haystack" else documents[0].metadata)
    with pytest.raises(InputError, match="item 0 has no 'isbn'"):
        Retriever.build(documents, id_field="isbn")


def test_documents_without_ids_are_numbered_and_empty_pages_do_no_harm():
    pages = [LangChainDocument(text, metadata={"source": "a.pdf"}) for text in ("tea", "", "milk")]
    index = Retriever.build(pages)
    assert index.ids() == ["0", "1", "2"] and index.search("milk")[0].id == "2"


def test_a_document_that_holds_only_bytes_is_refused():
    blob = haystack.dataclasses.ByteStream(b"%PDF")
    with pytest.raises(InputError, match="item 0 holds no text"):
        Retriever.build([haystack.Document(blob=blob)])


async def test_langchain_builds_from_documents_or_texts_and_adds(tmp_path):
    retriever = for_langchain.HdilrRetriever.from_documents(
        made("langchain"), path=tmp_path / "index", k=1, tags=["help"], method="bm25"
    )
    [found] = retriever.invoke("refund")
    assert (found.id, found.page_content) == ROWS[0][:2]
    assert found.metadata.items() >= ROWS[0][2].items()
    assert Retriever.open(tmp_path / "index").info()["method"] == "bm25"

    nameless, same = retriever.add_documents([LangChainDocument("zeppelin"), made("langchain")[0]])
    assert retriever.invoke("zeppelin")[0].id == nameless and same == "a"
    assert await retriever.aadd_documents([LangChainDocument("airship")], ids=["b"]) == ["b"]
    assert retriever.index.get("b").text == "airship" and retriever.add_documents([]) == []
    at_once = [retriever.aadd_documents([LangChainDocument(f"kite{n}")]) for n in range(8)]
    assert len({id for (id,) in await asyncio.gather(*at_once)}) == 8
    with pytest.raises(UsageError, match="2 ids for 1 documents"):
        retriever.add_documents([LangChainDocument("x")], ids=["1", "2"])

    texts = for_langchain.HdilrRetriever.from_texts(["tea", "coffee"], [{}, {"hot": 1}], "xy")
    assert [(d.id, d.metadata["hot"]) for d in texts.invoke("coffee")] == [("y", 1)]


def test_llamaindex_nodes_keep_their_source_and_are_reranked_in_a_query_engine(sample_index):
    splitter = TokenTextSplitter(chunk_size=60, chunk_overlap=0, tokenizer=str.split)
    manual = LlamaDocument(id_="manual", text="plain filler " * 60 + "reset the router")
    nodes = splitter.get_nodes_from_documents([manual])
    retriever = for_llamaindex.HdilrRetriever.from_documents(nodes, similarity_top_k=5)
    found = retriever.retrieve("router")[0].node
    assert (found.node_id, found.ref_doc_id, found.metadata) == (nodes[-1].node_id, "manual", {})
    assert retriever.add_documents(made("llamaindex")) == ["a", "b", "c"]

    reranker = for_llamaindex.HdilrReranker(model=sample_index, top_n=1)
    engine = RetrieverQueryEngine.from_args(retriever, MockLLM(), node_postprocessors=[reranker])
    [best] = engine.retrieve(QueryBundle("gift card"))
    assert best.node_id == "c"
    given = made("scored node")
    ranked = for_llamaindex.HdilrReranker(model=sample_index).postprocess_nodes(
        given, query_str="parcel"
    )
    assert [(n.node_id, n.score) for n in ranked] == [
        (hit.id, hit.score) for hit in sample_index.rerank("parcel", given)
    ]
    assert given[0].score is None


def reloaded(pipeline):
    return haystack.Pipeline.loads(pipeline.dumps(), allowed_modules=[for_haystack.__name__])


def test_metadata_that_a_node_keeps_out_of_prompts_stays_out():
    fields = {"cost": "secret", "shop": "north"}
    node = TextNode(text="A late parcel.", metadata=fields, excluded_llm_metadata_keys=["cost"])
    (found,) = for_llamaindex.HdilrRetriever.from_documents([node]).retrieve("parcel")
    assert found.metadata == fields and "secret" in node.get_content("embed")
    for reader in ("llm", "embed"):
        assert found.node.get_content(reader) == node.get_content(reader)


def test_haystack_writes_through_a_saved_pipeline(tmp_path):
    retriever = for_haystack.HdilrRetriever.from_documents(made("haystack"), path=tmp_path, top_k=1)
    pipeline = haystack.Pipeline()
    pipeline.add_component("split", DocumentSplitter(split_length=4, split_overlap=1))
    pipeline.add_component("write", for_haystack.HdilrWriter(retriever.index))
    pipeline.connect("split", "write")
    manual = haystack.Document(id="manual", content="one two three four five six reset router")
    assert reloaded(pipeline).run({"documents": [manual]})["write"] == {"documents_written": 3}
    [found] = retriever.run("router")["documents"]
    assert found.meta["source_id"] == "manual"


def test_haystack_reranks_another_retrievers_documents(sample_index, tmp_path):
    sample_index.save_model(tmp_path / "saved")
    store = InMemoryDocumentStore()
    store.write_documents(made("haystack"))
    first = InMemoryBM25Retriever(store).run("card gift parcel")["documents"]
    pipeline = haystack.Pipeline()
    pipeline.add_component("rank", for_haystack.HdilrReranker(tmp_path / "saved", top_k=2))
    ranked = reloaded(pipeline).run({"query": "parcel", "documents": first})["rank"]["documents"]
    saved = SavedModel.load(tmp_path / "saved")
    assert [(d.id, d.score) for d in ranked] == [
        (hit.id, hit.score) for hit in saved.rerank("parcel", first)[:2]
    ]
    assert ranked[0].meta == ROWS[1][2]
    with pytest.raises(UsageError, match="give it a path"):
        for_haystack.HdilrReranker(saved).to_dict()


def test_an_index_of_given_vectors_takes_each_frameworks_embeddings():
    axes = np.eye(5).tolist()
    index = Retriever.build(made("haystack"), vectors=axes[:3])
    for_haystack.HdilrWriter(index).run(
        [haystack.Document(id="h", content="hay", embedding=axes[3])]
    )
    llama = for_llamaindex.HdilrRetriever(index)
    llama.add_documents([TextNode(id_="l", text="llama", embedding=axes[4])])
    assert llama.retrieve(QueryBundle("unknown", embedding=axes[3]))[0].node_id == "h"
    found = for_haystack.HdilrRetriever(index).run("unknown", query_embedding=axes[4])
    assert found["documents"][0].id == "l"
    assert for_langchain.HdilrRetriever(index=index).invoke("unknown", vector=axes[1])[0].id == "b"

    nodes = [TextNode(id_=id, text=id, embedding=axes[n]) for n, id in enumerate("xyz")]
    ordered = for_llamaindex.HdilrReranker(model=index).postprocess_nodes(
        [NodeWithScore(node=node) for node in nodes], QueryBundle("unknown", embedding=axes[2])
    )
    assert ordered[0].node_id == "z"
    documents = [
        haystack.Document(id=n.node_id, content=n.text, embedding=n.embedding) for n in nodes
    ]
    found = for_haystack.HdilrReranker(index).run("unknown", documents, query_embedding=axes[1])
    assert found["documents"][0].id == "y"


def test_langchain_takes_embeddings_where_its_own_stores_do():
    embedding, build = (
        DeterministicFakeEmbedding(size=8),
        for_langchain.HdilrRetriever.from_documents,
    )
    assert build(made("langchain"), embedding).index.model.encoding_width == 8
    with pytest.raises(UsageError, match="either embedding or encoder"):
        build(made("langchain"), embedding, encoder="another")


def test_what_is_no_index_or_model_is_refused_by_its_kind():
    with pytest.raises(UsageError, match="published collection, not list"):
        for_llamaindex.HdilrRetriever(made("node"))
    with pytest.raises(UsageError, match="path of either, not NoneType"):
        for_haystack.HdilrReranker(None)
