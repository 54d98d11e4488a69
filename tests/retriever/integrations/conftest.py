import os
from pathlib import Path

import pytest

from retriever import Retriever

# Read when the frameworks are imported. No test may report to another host.
os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"
os.environ["LANGSMITH_TRACING"] = os.environ["LANGCHAIN_TRACING_V2"] = "false"

CORPORA = Path(__file__).resolve().parents[3] / "corpora"


@pytest.fixture(scope="session")
def sample_folder(tmp_path_factory):
    """The sample, taught, with a few dated records."""
    folder, judged = tmp_path_factory.mktemp("adapters") / "index", CORPORA / "sample-judgments"
    supervision = {"queries": judged / "queries.jsonl", "qrels": judged / "qrels.tsv"}
    with Retriever.build(CORPORA / "sample", folder, **supervision) as index:
        index.add(
            {"id": str(year), "text": "The card fee rose.", "year": year, "tags": ["fee", tag]}
            for year, tag in zip(range(2020, 2024), "abab", strict=True)
        )
    return folder


@pytest.fixture(scope="session")
def sample_index(sample_folder):
    return Retriever.open(sample_folder)


@pytest.fixture(scope="session")
def sample_ranking(sample_index):
    """The library's own ids and scores."""

    def ranking(query, k=10, where=None):
        hits = sample_index.search(query, k, where=where)
        assert hits
        return [(hit.id, hit.score) for hit in hits]

    return ranking


@pytest.fixture(scope="session")
def split_manual():
    """One document, in several passages."""
    text = " ".join(f"Step {step} resets the router." for step in range(40))
    return Retriever.build([{"id": "manual", "text": text}, {"id": "x", "text": "tea"}], split=30)
