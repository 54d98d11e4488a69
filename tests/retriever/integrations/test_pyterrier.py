import pandas as pd
import pyterrier as pt
import pytest

from retriever import InputError, SavedModel
from retriever.integrations.pyterrier import HdilrReranker, HdilrRetriever

TOPICS = pd.DataFrame(
    {
        "qid": ["2", "9", "1"],
        "query": ["card payment", "zeppelin", "lost parcel"],
        "by": list("abc"),
    },
    index=[5, 5, 0],
)


def ranking(results, qid):
    rows = results[results["qid"] == qid]
    assert list(rows["rank"]) == list(range(len(rows)))
    return list(zip(rows["docno"], rows["score"], strict=True))


@pytest.mark.parametrize("metadata", [(), ("docno", "text", "folder")])
def test_it_gives_the_librarys_ranking(sample_folder, sample_index, sample_ranking, metadata):
    where = {"folder": ["billing", "shipping"]}
    results = HdilrRetriever(sample_folder, num_results=3, where=where, metadata=metadata)(TOPICS)
    assert ranking(results, "2") == sample_ranking("card payment", 3, where)
    assert ranking(results, "1") == sample_ranking("lost parcel", 3, where)
    assert list(results["by"]) == list("aaaccc")
    if metadata:
        assert list(results["text"]) == [sample_index.get(id).text for id in results["docno"]]
        assert list(results["folder"]) == ["billing"] * 3 + ["shipping"] * 3


def test_it_runs_in_an_experiment(sample_index, sample_ranking):
    second = sample_ranking("lost parcel")[1][0]
    qrels = pd.DataFrame({"qid": ["1"], "docno": [second], "label": [1]})
    first = HdilrRetriever(sample_index)
    systems = [first, first % 1, first >> HdilrReranker(sample_index)]
    table = pt.Experiment(systems, TOPICS, qrels, ["recip_rank"], validate="error")
    assert list(table["recip_rank"]) == [0.5, 0, 0.5]


def test_no_queries_and_no_hits_keep_the_columns(sample_index):
    pipeline = HdilrRetriever(sample_index, metadata=["text"]) >> HdilrReranker(sample_index)
    for topics in (TOPICS.iloc[:0], TOPICS.iloc[1:2]):
        results = pipeline(topics)
        assert results.empty
        assert set(results) == {"qid", "query", "by", "docno", "score", "rank", "text"}


@pytest.mark.parametrize("by_text", [False, True])
def test_the_reranker_gives_the_librarys_reranking(sample_index, tmp_path, by_text):
    sample_index.save_model(tmp_path / "model")
    documents = list(sample_index.documents())[::2]
    rows = pd.DataFrame([{"docno": d.id, "title": d.title, "text": d.text} for d in documents])
    candidates = (rows if by_text else rows[["docno"]]).merge(TOPICS, how="cross")
    results = HdilrReranker(tmp_path / "model" if by_text else sample_index)(candidates)
    for qid, query in zip(TOPICS["qid"], TOPICS["query"], strict=True):
        if by_text:
            hits = SavedModel.load(tmp_path / "model").rerank(query, documents)
        else:
            hits = sample_index.rerank(query, [document.id for document in documents])
        assert ranking(results, qid) == [(hit.id, hit.score) for hit in hits]


def test_an_unknown_docno_with_no_text_is_refused(sample_index):
    with pytest.raises(InputError, match="no document 'absent'"):
        HdilrReranker(sample_index)(TOPICS.assign(docno="absent"))


def test_a_split_document_is_one_row(split_manual):
    assert list(HdilrRetriever(split_manual, metadata=["text"]).search("router")["docno"]) == [
        "manual"
    ]
