"""The HTTP API. A plain `def` runs among the reading threads; an `async def` waits its turn."""

import json
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi.responses import PlainTextResponse

from corpora.judgments import format_qrels
from indexer.supervision import query_key, with_query_ids
from retriever import Retriever, __version__
from retriever.server import reading, schemas
from retriever.server.writing import Writer

_MEANINGS = {
    400: "The body cannot be read.",
    401: "The server has a token, and this was not it.",
    403: "The Host or the Origin is another site's.",
    404: "The index has no such document.",
    409: "Another program is writing the index.",
    413: "The body is too large.",
    415: "The body is not JSON.",
    422: "A value is missing, malformed or over its limit.",
    503: "The index cannot be used.",
}
_BODY = (400, 413, 415)


def _problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    # Spelt out, or a route that answers in plain text would describe its errors as that too.
    content = {"application/json": {"schema": schemas.Problem.model_json_schema()}}
    return {
        status: {"description": _MEANINGS[status], "content": content}
        for status in sorted((401, 403, 422, 503, *statuses))
    }


def searching(index: Retriever) -> APIRouter:
    router = APIRouter(tags=["search"], responses=_problems(*_BODY))

    @router.post("/search", response_model_exclude_none=True)
    def search(asked: schemas.Search) -> schemas.Hits:
        """The best hits for a query."""
        return reading.search(index, asked)

    @router.post("/similar", response_model_exclude_none=True, responses=_problems(404))
    def similar(asked: schemas.Similar) -> schemas.Hits:
        """The documents most like one of the index's own."""
        return reading.similar(index, asked)

    @router.post("/rerank", response_model_exclude_none=True)
    def rerank(asked: schemas.Rerank) -> schemas.Hits:
        """Order another engine's candidates, best first, dropping none."""
        return reading.rerank(index, asked)

    return router


def documents(index: Retriever, writer: Writer) -> APIRouter:
    router = APIRouter(prefix="/documents", tags=["documents"])

    @router.post("", responses=_problems(409, *_BODY))
    async def add(sent: schemas.Documents) -> schemas.Changes:
        """Add all of these documents, or none. A known id replaces its document."""
        documents = [reading.as_document(each) for each in sent.documents]
        changes = await writer.add(documents, sent.vectors)
        return schemas.Changes(**asdict(changes))

    @router.get("", responses=_problems(404))
    def fetch(id: str) -> schemas.Document:
        """One document, whole."""
        found = reading.fetch(index, id)
        return schemas.Document.model_construct(
            id=found.id, text=found.text, title=found.title, metadata=dict(found.metadata)
        )

    @router.delete("", responses=_problems(404, 409))
    async def remove(id: Annotated[list[str], Query()]) -> schemas.Changes:
        """Remove documents; if any id is unknown, remove none."""
        return schemas.Changes(**asdict(await writer.remove(id)))

    return router


def learning(index: Retriever, writer: Writer) -> APIRouter:
    router = APIRouter(tags=["learning"], responses=_problems())

    @router.post("/feedback", status_code=204, responses=_problems(404, 409, *_BODY))
    async def judge(verdict: schemas.Verdict) -> None:
        """Store a verdict for the next `learn`. It is on the disk when this answers."""
        await writer.judge(verdict.query, verdict.id, verdict.relevant)

    @router.delete("/feedback", status_code=204, responses=_problems(409))
    async def withdraw(query: str, id: str) -> None:
        """Take back a verdict, if there is one."""
        await writer.withdraw(query, id)

    @router.get("/feedback")
    def feedback(query: str | None = None) -> schemas.Feedback:
        """The stored verdicts: all, or those on one query."""
        verdicts = [
            schemas.Judgment(query=text, id=id, relevant=grade > 0)
            for text, grades in index.feedback().items()
            if query is None or text == query_key(query)
            for id, grade in grades.items()
        ]
        return schemas.Feedback(verdicts=verdicts)

    @router.get("/feedback/qrels", response_class=PlainTextResponse)
    def qrels() -> str:
        """The stored verdicts, as TREC qrels."""
        return format_qrels(with_query_ids(index.feedback())[1])

    @router.get("/feedback/queries", response_class=PlainTextResponse)
    def queries() -> str:
        """The queries that those qrels name, as JSONL."""
        texts = with_query_ids(index.feedback())[0]
        return "".join(json.dumps({"_id": id, "text": text}) + "\n" for id, text in texts.items())

    @router.post("/learn", responses=_problems(409))
    async def learn() -> schemas.Learned:
        """Learn again from all stored supervision, and answer when the new model is in use."""
        return schemas.Learned(learning=await writer.learn())

    return router


def status(index: Retriever, writer: Writer) -> APIRouter:
    router = APIRouter(tags=["status"], responses=_problems())

    @router.get("/health")
    def health() -> schemas.Health:
        """Whether the index can be read, and what it holds."""
        facts = index.info()
        return schemas.Health(
            version=__version__,
            verdicts=facts["supervision"].get("feedback", 0),
            learning=writer.learning,
            **{name: facts[name] for name in ("commit", "documents", "method")},
        )

    @router.get("/fields")
    def fields() -> schemas.Facets:
        """The metadata that `where` can filter by."""
        return schemas.Facets(fields=reading.facets(index))

    return router
