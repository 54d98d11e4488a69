import pytest

from retriever import Document, Retriever

pytest.register_assert_rewrite("tests.retriever.backends.conformance")

from tests.retriever.backends.conformance import SAMPLE, SYNTAX, TEACHING  # noqa: E402


@pytest.fixture(scope="module")
def articles():
    documents = Retriever.build(SAMPLE, method="bm25").documents()
    return [
        Document(
            document.id,
            document.text,
            document.title,
            {
                "folder": document.metadata["folder"],
                "year": 2015 + n % 10,
                "price": [-0.0, -1.5, 1e-7, 2.5e20][n % 4],
                "date": f"2024-01-{1 + n % 28:02}T{n % 24:02}:30:00",
                "tags": ["red", "green", "blue"][: n % 4],
                "author": {"name": "Ann" if n % 2 else "Bo"},
            },
        )
        for n, document in enumerate(documents)
    ]


@pytest.fixture(scope="module")
def taught(serve, articles):
    """The local index, and its copy that `serve` gives. No test changes either."""
    odd = [Document(text, f"parcel {text}", text, {text: text, "odd": text}) for text in SYNTAX]
    local = Retriever.build([*articles, *odd, Document("blank", "the")], **TEACHING)
    local.add_feedback("reset password", "accounts/reset-password.md", False)
    local.add_feedback("reset password", "shipping/customs.md", True)
    local.add_feedback("parcel", "blank", True)
    local.learn(labels="folder")
    return local, serve(local, "taught")
