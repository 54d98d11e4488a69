import pytest
from llama_index.core.llms import MockLLM
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.schema import MetadataMode
from llama_index.core.vector_stores import MetadataFilters

from retriever import UsageError
from retriever.integrations.llamaindex import HdilrRetriever


def ranking(nodes):
    return [(node.node_id, node.score) for node in nodes]


def filters(condition, *comparisons):
    named = [dict(zip(("key", "operator", "value"), each, strict=True)) for each in comparisons]
    return MetadataFilters.from_dicts(named, condition)


async def test_it_gives_the_librarys_ranking(sample_folder, sample_ranking):
    retriever = HdilrRetriever(sample_folder, similarity_top_k=3)
    assert ranking(retriever.retrieve("card")) == sample_ranking("card", 3)
    assert ranking(await retriever.aretrieve("card")) == sample_ranking("card", 3)


def test_it_feeds_a_query_engine(sample_index):
    [hit] = sample_index.search("refund", 1)
    retriever = HdilrRetriever(sample_index, similarity_top_k=1)
    answer = RetrieverQueryEngine.from_args(retriever, llm=MockLLM()).query("refund")
    assert hit.text.strip() in answer.response  # this LLM answers with its prompt
    assert answer.source_nodes[0].metadata == {"title": hit.title, "folder": "billing"}


@pytest.mark.parametrize(
    ("given", "where"),
    [
        (filters("and", ("folder", "==", "billing")), {"folder": "billing"}),
        (filters("and", ("year", ">", 2020), ("year", "<", 2023)), {"year": [2021, 2022]}),
        (filters("or", ("year", "==", 2020), ("year", "in", [2023])), {"year": [2020, 2023]}),
        (filters("and", ("tags", "contains", "a"), ("year", ">=", 2021)), {"year": 2022}),
        (filters("and", ("tags", "any", ["b", "c"])), {"year": [2021, 2023]}),
        (filters("and", ("year", "!=", 2020)), {"year": {"!=": 2020}}),
        (filters("and", ("year", "nin", [2020, 2021])), {"year": {"!=": [2020, 2021]}}),
        (MetadataFilters(filters=[filters("or", ("year", "<=", 2020))]), {"year": 2020}),
    ],
)
def test_filters_pass_through(sample_index, sample_ranking, given, where):
    found = HdilrRetriever(sample_index, filters=given).retrieve("card")
    assert ranking(found) == sample_ranking("card", where=where)


@pytest.mark.parametrize(
    "given",
    [
        filters("not", ("year", "==", 2020)),
        filters("or", ("year", "==", 2020), ("folder", "==", "billing")),
        filters("or", ("year", "<", 2021), ("year", ">", 2022)),
        filters("and", ("tags", "contains", "a"), ("tags", "contains", "fee")),
        filters("and", ("year", ">", 2022), ("year", ">", 2020)),
    ],
)
def test_a_filter_that_cannot_be_met_exactly_is_refused(sample_index, given):
    with pytest.raises(UsageError, match="hdilr can"):
        HdilrRetriever(sample_index, filters=given).retrieve("card")


def test_passages_of_one_document_are_not_merged(split_manual):
    nodes = HdilrRetriever(split_manual, similarity_top_k=3).retrieve("router")
    assert [node.node.ref_doc_id for node in nodes] == ["manual"] * 3
    text = split_manual.get("manual").text
    for node in nodes:
        place = node.metadata["passage"]
        assert node.text == text[place["start"] : place["end"]]


def test_a_prompt_gets_a_passages_text_without_its_offsets(split_manual):
    node = HdilrRetriever(split_manual).retrieve("router")[0].node
    assert node.metadata["passage"]["document"] == "manual"
    assert node.get_content(MetadataMode.LLM) == node.get_content(MetadataMode.EMBED) == node.text
