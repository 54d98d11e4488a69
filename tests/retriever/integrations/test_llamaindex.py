import pytest
from llama_index.core.llms import MockLLM
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.schema import MetadataMode, TextNode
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
        (
            filters("not", ("year", "==", 2020), ("year", ">", 2021)),
            {"year": {"!=": [2020, 2022, 2023]}},
        ),
        (filters("or", ("year", "<", 2021), ("year", ">", 2022)), {"year": [2020, 2023]}),
        (filters("and", ("tags", "contains", "a"), ("tags", "contains", "fee")), {"tags": "a"}),
        (filters("and", ("year", ">", 2022), ("year", ">", 2020)), {"year": 2023}),
        (filters("and", ("year", "is_empty", None)), {"year": None}),
        (filters("and", ("tags", "all", ["a", "fee"])), {"tags": "a"}),
        (filters("and", ("folder", "contains", "illi")), {"folder": "billing"}),
        (filters("and", ("folder", "text_match_insensitive", "BILL")), {"folder": "billing"}),
        (filters("or", ("tags", "contains", "fe"), ("year", "==", 2020)), {"year": 2020}),
        (filters("or", ("folder", "text_match", "BILL"), ("year", "==", 2020)), {"year": 2020}),
    ],
)
def test_filters_pass_through(sample_index, sample_ranking, given, where):
    found = HdilrRetriever(sample_index, filters=given).retrieve("card")
    assert ranking(found) == sample_ranking("card", where=where)


def test_a_filter_that_cannot_be_met_exactly_is_refused(sample_index):
    given = filters("and", ("folder", "in", "bill"))
    with pytest.raises(UsageError, match="hdilr can"):
        HdilrRetriever(sample_index, filters=given).retrieve("card")
    for _ in range(5000):
        given = MetadataFilters(filters=[given])
    with pytest.raises(UsageError, match="nested more than"):
        HdilrRetriever(sample_index, filters=given).retrieve("card")


@pytest.mark.parametrize("title_field", [None, "name"])
def test_nodes_come_back_with_the_same_hashes_so_that_fusion_joins_them(title_field):
    long = "\n\n".join(f"Paragraph {n} on the card and its many fees." for n in range(400))
    nodes = [
        TextNode(text=" A card.\n", metadata={"z": 1, "title": " Cards ", "name": "C", "a": None}),
        TextNode(text="card two", metadata={"ref_doc_id": "own", "b": [1.0, {"y": 1, "x": 2}]}),
        TextNode(text=long, metadata={"page": "3", "name": "Long", "title": "Fees"}),
    ]
    retriever = HdilrRetriever.from_documents(nodes, title_field=title_field)
    found = {each.node_id: each.node.hash for each in retriever.retrieve("card")}
    assert found == {node.node_id: node.hash for node in nodes}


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
