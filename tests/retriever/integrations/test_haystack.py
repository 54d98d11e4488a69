from functools import reduce

import pytest
from haystack import Pipeline
from haystack.components.joiners import DocumentJoiner

from retriever import UsageError
from retriever.integrations.haystack import HdilrRetriever

BILLING = {"field": "meta.folder", "operator": "==", "value": "billing"}


def ranking(documents):
    return [(document.id, document.score) for document in documents]


def pipeline_of(retriever):
    pipeline = Pipeline()
    pipeline.add_component("hdilr", retriever)
    pipeline.add_component("join", DocumentJoiner())
    pipeline.connect("hdilr", "join")
    return pipeline


def run(pipeline, query, **options):
    return pipeline.run({"hdilr": {"query": query, **options}})["join"]["documents"]


@pytest.mark.parametrize("opened", [False, True])
def test_a_saved_pipeline_gives_the_librarys_ranking(
    sample_folder, sample_index, sample_ranking, opened
):
    retriever = HdilrRetriever(sample_index if opened else sample_folder, top_k=3, filters=BILLING)
    saved = pipeline_of(retriever).dumps()
    loaded = Pipeline.loads(saved, allowed_modules=["retriever.integrations.haystack"])
    documents = run(loaded, "refund")
    assert ranking(documents) == sample_ranking("refund", 3, {"folder": "billing"})
    stored = sample_index.get(documents[0].id)
    assert documents[0].content == stored.text
    assert documents[0].meta == {"title": stored.title, "folder": "billing"}
    assert loaded.dumps() == saved


def test_a_runs_filters_can_only_narrow_the_components(sample_index):
    def only(field, operator, value):
        return {"field": f"meta.{field}", "operator": operator, "value": value}

    pipeline = pipeline_of(HdilrRetriever(sample_index, filters=only("tags", "==", "a")))
    years = {"operator": "AND", "conditions": [only("year", ">", 2020), only("year", "<=", 2023)]}
    assert [document.id for document in run(pipeline, "card", filters=years)] == ["2022"]
    assert run(pipeline, "card", filters=only("tags", "in", ["b"])) == []


@pytest.mark.parametrize(
    "filters",
    [
        {"folder": "billing"},
        BILLING | {"field": "content"},
        BILLING | {"operator": "not in"},
        {"operator": "XOR", "conditions": [BILLING]},
        reduce(lambda part, _: {"operator": "AND", "conditions": [part]}, range(5000), BILLING),
    ],
)
def test_a_filter_that_cannot_be_met_exactly_is_refused(sample_index, filters):
    with pytest.raises(UsageError, match="filter"):
        HdilrRetriever(sample_index).run("card", filters)


def test_a_runs_group_never_replaces_the_components(sample_index):
    def outside(year):
        own = {"field": "meta.year", "operator": "==", "value": year}
        return {"operator": "NOT", "conditions": [own]}

    found = HdilrRetriever(sample_index, top_k=99, filters=outside(2020)).run("card", outside(2021))
    assert {document.meta.get("year") for document in found["documents"]} == {None, 2022, 2023}


def test_passages_of_one_document_are_not_merged(split_manual):
    found = run(pipeline_of(HdilrRetriever(split_manual, top_k=3)), "router")
    assert [document.meta["passage"]["document"] for document in found] == ["manual"] * 3


def test_an_index_in_memory_says_why_it_cannot_be_saved(split_manual):
    with pytest.raises(UsageError, match="give it a path"):
        HdilrRetriever(split_manual).to_dict()
