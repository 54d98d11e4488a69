import pytest
from langchain_core.documents import Document
from langchain_tests.integration_tests import RetrieversIntegrationTests
from pydantic import ValidationError

from retriever import SavedModel
from retriever.integrations.langchain import HdilrReranker, HdilrRetriever


class TestStandardSuite(RetrieversIntegrationTests):
    retriever_constructor = HdilrRetriever
    retriever_query_example = "card payment"

    @pytest.fixture(autouse=True)
    def _folder(self, sample_folder):
        self.folder = sample_folder

    @property
    def retriever_constructor_params(self):
        return {"index": self.folder}


def ranking(documents):
    return [(document.id, document.metadata["relevance_score"]) for document in documents]


async def test_k_and_filter_pass_through_every_way_of_calling(sample_index, sample_ranking):
    billing, recent = {"folder": "billing"}, {"year": {">=": 2021}}
    retriever = HdilrRetriever(index=sample_index, k=5, filter=billing)
    assert ranking(retriever.invoke("card")) == sample_ranking("card", 5, billing)
    retriever = HdilrRetriever(index=sample_index, k=5, filter={"tags": "b"})
    expected = sample_ranking("card", 2, recent | {"tags": "b"})
    assert ranking(retriever.invoke("card", k=2, filter=recent)) == expected
    assert ranking(await retriever.ainvoke("card", k=2, filter=recent)) == expected
    assert (retriever.bind(k=2, filter=recent) | ranking).batch(["card"]) == [expected]


@pytest.mark.parametrize(
    ("given", "ids"),
    [
        ({"year": {">=": 2021}}, {"2022"}),
        ({}, {"2020", "2022"}),
        (None, {"2020", "2022"}),
        ({"tags": "b"}, set()),
        ({"TAGS": {"$in": ["a", "b"]}}, {"2020", "2022"}),
        ({"$or": [{"tags": "b"}, {"year": 2020}]}, {"2020"}),
    ],
)
def test_a_calls_filter_can_only_narrow_the_retrievers(sample_index, given, ids):
    retriever = HdilrRetriever(index=sample_index, filter={"tags": "a"})
    assert {document.id for document in retriever.invoke("card", filter=given)} == ids
    assert retriever.filter == {"tags": "a"}


def test_a_document_has_its_text_title_and_fields(sample_index):
    [hit] = sample_index.search("refund", 1)
    [found] = HdilrRetriever(index=sample_index, k=1).invoke("refund")
    assert found.page_content == hit.text
    assert found.metadata == {"title": hit.title, "folder": "billing", "relevance_score": hit.score}


def test_a_filter_by_another_name_is_refused(sample_index):
    with pytest.raises(ValidationError, match="where"):
        HdilrRetriever(index=sample_index, where={"folder": "billing"})
    with pytest.raises(TypeError, match="where"):
        HdilrRetriever(index=sample_index).invoke("card", where={"folder": "billing"})


@pytest.mark.parametrize("saved", [False, True])
async def test_the_compressor_gives_the_librarys_reranking(
    sample_index, sample_folder, tmp_path, saved
):
    sample_index.save_model(tmp_path / "model")
    library = SavedModel.load(tmp_path / "model") if saved else sample_index
    records, query = list(sample_index.documents())[:25], "get my money back"
    documents = [Document(r.text, id=r.id, metadata={"title": r.title}) for r in records]
    reranker = HdilrReranker(model=tmp_path / "model" if saved else sample_folder, top_n=5)

    expected = [(hit.id, hit.score) for hit in library.rerank(query, records)[:5]]
    assert ranking(reranker.compress_documents(documents, query)) == expected
    assert ranking(await reranker.acompress_documents(documents, query)) == expected
    assert all(set(document.metadata) == {"title"} for document in documents)


def test_the_compressor_keeps_documents_with_no_id_or_the_same_one(sample_index):
    texts = ["screen", "refund", "", "refund", "a refund of the payment by card"]
    documents = [
        Document(text, id=id, metadata={"place": place, "handle": object()})
        for place, (text, id) in enumerate(zip(texts, ["a", None, None, None, "a"], strict=True))
    ]
    reranker = HdilrReranker(model=sample_index)
    places = [d.metadata["place"] for d in reranker.compress_documents(documents, "refund")]
    assert places == [1, 3, 4, 0, 2]
    assert reranker.compress_documents([], "refund") == []
