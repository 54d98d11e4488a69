"""Each framework's own suite for stores, and what its tutorials do with one."""

import haystack
import numpy as np
import pytest
from haystack.components.writers import DocumentWriter
from haystack.document_stores.errors import DuplicateDocumentError
from haystack.document_stores.in_memory import InMemoryDocumentStore
from haystack.testing import document_store as suite
from haystack.testing import document_store_async as async_suite
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.indexing import InMemoryRecordManager, index
from langchain_tests.integration_tests import VectorStoreIntegrationTests
from llama_index.core import Document as LlamaDocument
from llama_index.core import MockEmbedding, StorageContext, VectorStoreIndex
from llama_index.core.llms import MockLLM
from llama_index.core.node_parser import TokenTextSplitter
from llama_index.core.schema import IndexNode, TextNode
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters, VectorStoreQuery

from retriever import InputError, UsageError
from retriever.integrations import haystack as for_haystack
from retriever.integrations import langchain as for_langchain
from retriever.integrations import llamaindex as for_llamaindex

EMBEDDING = DeterministicFakeEmbedding(size=16)
ROWS = {
    "refund": ("We refund the payment to your card.", {"source": "a", "year": 2020}),
    "copy": ("We refund the payment to your card!", {"source": "a", "year": 2021}),
    "late": ("A refund for a late parcel takes a week.", {"source": "b", "year": 2022}),
    "tea": ("Green tea is served at noon.", {"source": "c"}),
}


class TestLangChainSuite(VectorStoreIntegrationTests):
    @pytest.fixture(params=["embedding", "words"])
    def vectorstore(self, request):
        embedding = self.get_embeddings() if request.param == "embedding" else None
        return for_langchain.HdilrVectorStore(embedding)


class TestHaystackSuite(
    suite.DocumentStoreBaseExtendedTests,
    suite.CountDocumentsByFilterTest,
    async_suite.CountDocumentsAsyncTest,
    async_suite.WriteDocumentsAsyncTest,
    async_suite.DeleteDocumentsAsyncTest,
    async_suite.FilterDocumentsAsyncTest,
):
    @pytest.fixture
    def document_store(self):
        return for_haystack.HdilrDocumentStore()

    @staticmethod
    def assert_documents_are_equal(received, expected):
        """The suite's hook for a store that keeps an embedding's direction and not its length."""
        assert [(d.id, d.content, d.meta, d.embedding is None) for d in received] == [
            (d.id, d.content, d.meta, d.embedding is None) for d in expected
        ]
        for ours, given in zip(received, expected, strict=True):
            if given.embedding:
                unit = given.embedding / np.linalg.norm(given.embedding)
                np.testing.assert_allclose(ours.embedding, unit, atol=1e-4)

    def test_write_documents(self, document_store):
        old, new = haystack.Document(content="old"), haystack.Document(content="new")
        assert document_store.write_documents([old]) == 1
        with pytest.raises(DuplicateDocumentError):
            document_store.write_documents([new, old])
        assert document_store.filter_documents() == [old]

    async def test_write_documents_async(self, document_store):
        with pytest.raises(DuplicateDocumentError):
            await document_store.write_documents_async([haystack.Document(content="twin")] * 2)


def langchain_store(embedding=None, **options):
    documents = [Document(text, metadata=fields, id=id) for id, (text, fields) in ROWS.items()]
    return for_langchain.HdilrVectorStore.from_documents(documents, embedding, **options)


def ids(documents):
    return [document.id for document in documents]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"source": {"$in": ["b", "c"]}}, {"late", "tea"}),
        ({"year": {"$gte": 2021, "$ne": 2022}}, {"copy"}),
        ({"$and": [{"source": {"$eq": "a"}}, {"year": {"$lt": 2021}}]}, {"refund"}),
        ({"$or": [{"source": "c"}, {"year": {"$gt": 2021}}]}, {"late", "tea"}),
        ({"$not": {"source": {"$nin": ["a"]}}}, {"refund", "copy"}),
        ({"year": {"$exists": False}}, {"tea"}),
        (lambda document: "parcel" in document.page_content, {"late"}),
    ],
)
def test_langchains_filters_choose_what_is_found_and_deleted(given, expected):
    store = langchain_store()
    assert set(ids(store.similarity_search("refund", filter=given))) == expected
    store.delete(filter=given)
    assert set(store.index.ids()) == ROWS.keys() - expected


def test_a_slip_deletes_nothing():
    store = langchain_store()
    for slip in (None, {}, {"$and": []}, {"year": {"$like": 1}}, {"$nor": [{"source": "a"}]}):
        with pytest.raises(UsageError):
            store.delete(filter=slip)
    with pytest.raises(TypeError, match="where"):
        store.delete(["tea"], where={"source": "a"})
    store.delete([])
    store.delete(["tea"], filter={"source": "a"})
    assert len(store.index.ids()) == len(ROWS)


@pytest.mark.parametrize("embedding", [None, EMBEDDING])
async def test_each_kind_of_langchain_retriever_keeps_to_its_tenant(embedding):
    store = langchain_store(embedding)
    for kind in ("similarity", "mmr", "similarity_score_threshold"):
        own = {"filter": {"source": "a"}, "score_threshold": 0.0}
        retriever = store.as_retriever(search_type=kind, search_kwargs=own)
        assert set(ids(retriever.invoke("refund", filter=None))) == {"refund", "copy"}
        assert retriever.invoke("refund", filter={"source": "b"}) == []
        assert ids(await retriever.ainvoke("refund", filter={"year": {"$gt": 2020}})) == ["copy"]


def test_mmr_passes_over_a_copy_and_a_threshold_over_the_unrelated():
    store, query = langchain_store(), "refund payment"
    plain = ids(store.similarity_search(query))
    assert set(plain[:2]) == {"refund", "copy"} and plain[2:] == ["late", "tea"]
    assert ids(store.max_marginal_relevance_search(query, lambda_mult=1)) == plain
    diverse = ids(store.max_marginal_relevance_search(query, k=2, lambda_mult=0.4))
    assert diverse[0] == plain[0] and diverse[1] in ("late", "tea")
    assert store.similarity_search_with_relevance_scores("zebra", score_threshold=0.3) == []


def test_a_folder_is_opened_again_but_not_with_another_embedding(tmp_path):
    langchain_store(EMBEDDING, path=tmp_path)
    store = for_langchain.HdilrVectorStore(EMBEDDING, path=tmp_path)
    vector = EMBEDDING.embed_query(ROWS["tea"][0])
    assert ids(store.similarity_search_by_vector(vector, k=1)) == ["tea"]
    with pytest.raises((InputError, UsageError), match="dimensions"):
        for_langchain.HdilrVectorStore(DeterministicFakeEmbedding(size=8), path=tmp_path)


def test_langchains_index_follows_a_source():
    store, records = for_langchain.HdilrVectorStore(EMBEDDING), InMemoryRecordManager("test")

    def indexed(*texts):
        documents = [Document(text, metadata={"source": "a"}) for text in texts]
        options = {"cleanup": "incremental", "source_id_key": "source", "key_encoder": "sha256"}
        done = index(documents, records, store, **options)
        return done["num_added"], done["num_skipped"], done["num_deleted"]

    assert indexed("tea", "milk") == (2, 0, 0)
    assert indexed("tea", "coffee") == (1, 1, 1)
    assert {found.page_content for found in store.similarity_search("milk")} == {"tea", "coffee"}


@pytest.mark.parametrize("width", [1, 8])  # LlamaIndex gives one number if it has no model.
async def test_llamaindex_builds_answers_and_deletes(tmp_path, width):
    documents = [LlamaDocument(id_=id, text=t, metadata=fields) for id, (t, fields) in ROWS.items()]
    options = {"embed_model": MockEmbedding(width), "transformations": [splitter()]}
    context = StorageContext.from_defaults(vector_store=for_llamaindex.HdilrVectorStore(tmp_path))
    VectorStoreIndex.from_documents(documents, context, **options)

    store = for_llamaindex.HdilrVectorStore(tmp_path)
    opened = VectorStoreIndex.from_vector_store(store, **options)
    answer = await opened.as_query_engine(MockLLM(), similarity_top_k=1).aquery("late parcel")
    assert ROWS["late"][0] in answer.response  # this LLM answers with its prompt

    def sources(**options):
        return {n.node.ref_doc_id for n in opened.as_retriever(**options).retrieve("refund card")}

    assert sources() == sources(vector_store_query_mode="text_search") == {"refund", "copy"}
    diverse = {"vector_store_query_mode": "mmr", "vector_store_kwargs": {"mmr_threshold": 0.2}}
    assert len(sources(**diverse) & {"refund", "copy"}) == 1
    assert sources(doc_ids=["tea"]) == {"tea"}
    opened.delete_ref_doc("copy")
    store.delete_nodes(filters=MetadataFilters(filters=[MetadataFilter(key="year", value=2022)]))
    assert sources(similarity_top_k=9) == {"refund", "tea"}
    store.clear()
    assert sources() == set()


def splitter():
    return TokenTextSplitter(chunk_size=60, chunk_overlap=0, tokenizer=str.split)


def test_a_node_comes_back_with_its_offsets_and_relationships():
    text = " ".join(f"word{n}" for n in range(150))
    manual = LlamaDocument(text=text, metadata={"shop": "north", "cost": "secret"})
    nodes = splitter().get_nodes_from_documents([manual])
    nodes[1].metadata = nodes[1].metadata | {"page": 2}
    store = for_llamaindex.HdilrVectorStore()
    store.add(nodes)
    assert [n.model_dump() for n in store.get_nodes()] == [n.model_dump() for n in nodes]
    assert nodes[1].start_char_idx and nodes[1].prev_node and nodes[1].next_node
    assert for_llamaindex.HdilrRetriever(store.client).retrieve("word70")[0].node == nodes[1]

    store.add([IndexNode(id_="link", text="see there", index_id="other")])
    [link] = store.query(VectorStoreQuery(query_str="word70", node_ids=["link"])).nodes
    assert link.index_id == "other"

    guarded = for_llamaindex.HdilrVectorStore(skip_field=["cost"])
    guarded.add(nodes)
    assert "secret" not in str(list(guarded.client.documents()))


def test_llamaindex_deletes_only_the_very_source_and_never_pretends_to_persist(tmp_path):
    store = for_llamaindex.HdilrVectorStore()
    sources = [LlamaDocument(id_=id, text="tea") for id in ("1", "1.0")]
    store.add([*splitter().get_nodes_from_documents(sources), TextNode(id_="lone", text="tea")])
    store.delete("1")
    assert [node.ref_doc_id for node in store.get_nodes()] == ["1.0", "lone"]
    with pytest.raises(UsageError, match="in memory"):
        StorageContext.from_defaults(vector_store=store).persist(tmp_path)


@pytest.mark.parametrize("saved", [False, True])
def test_haystack_takes_embeddings_after_documents_that_had_none(tmp_path, saved):
    store = for_haystack.HdilrDocumentStore(tmp_path if saved else None)
    pipeline = haystack.Pipeline()
    pipeline.add_component("write", DocumentWriter(store))
    pipeline.add_component("find", for_haystack.HdilrRetriever(document_store=store, top_k=1))
    if saved:
        modules = [for_haystack.__name__]
        pipeline = haystack.Pipeline.loads(pipeline.dumps(), allowed_modules=modules)
    write, find = (pipeline.get_component(name).run for name in ("write", "find"))
    axes = np.eye(3).tolist()

    write([haystack.Document(id=id, content=text) for id, (text, _) in ROWS.items()])
    for retriever in (find, for_haystack.HdilrRetriever(store.index, top_k=1).run):
        assert ids(retriever("parcel", query_embedding=axes[0])["documents"]) == ["late"]
    with pytest.raises(UsageError, match="needs its text"):
        find(query_embedding=axes[0])
    write([haystack.Document(id=id, content=id, embedding=axes[n]) for n, id in enumerate("xyz")])
    assert ids(find(query_embedding=axes[1])["documents"]) == ["y"]
    assert ids(find("parcel")["documents"]) == ["late"]
    assert store.count_documents() == 7 and not store.index.check()


@pytest.mark.parametrize("sign", ["==", "!=", ">", ">=", "<", "<="])
def test_a_day_means_what_it_does_in_haystacks_own_store(sign):
    times = ["2024-01-04", "2024-01-05", "2024-01-05T00:00:00", "2024-01-05T09:30:00", None]
    documents = [haystack.Document(content="tea", meta={"at": at}) for at in times]
    ours, theirs = for_haystack.HdilrDocumentStore(), InMemoryDocumentStore()
    assert ours.write_documents(documents) == theirs.write_documents(documents)
    for given in (
        {"field": "meta.at", "operator": sign, "value": "2024-01-05"},
        {"field": "id", "operator": "not in", "value": ids(documents[:2])},
    ):
        assert ours.filter_documents(given) == theirs.filter_documents(given)


def test_a_store_that_would_keep_a_field_to_skip_is_refused(tmp_path):
    for _ in range(2):
        for_llamaindex.HdilrVectorStore(tmp_path, skip_field="cost")
    with pytest.raises(UsageError, match="without skip_field='margin'"):
        for_llamaindex.HdilrVectorStore(tmp_path, skip_field=["cost", "margin"])
