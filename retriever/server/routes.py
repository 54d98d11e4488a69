"""The HTTP API. A plain `def` runs among the reading threads; an `async def` waits its turn."""

import json
from dataclasses import asdict
from functools import lru_cache
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse

from corpora.errors import UsageError
from corpora.supervision.judgments import format_qrels
from corpora.synonyms import parse_synonyms
from indexer.model.supervision import with_query_ids
from retriever import Retriever, __version__
from retriever.query.filters import where_from_json
from retriever.server import reading, schemas
from retriever.server.log_buffer import LogBuffer
from retriever.server.lookups import stored_document, stored_marks
from retriever.server.problems import BODY_STATUSES, described
from retriever.server.search_route import Searches
from retriever.server.writing import Writer


def searching(index: Retriever, searches: Searches) -> APIRouter:
    router = APIRouter(tags=["search"], responses=described(*BODY_STATUSES))

    @router.post("/search", response_model=schemas.Hits)
    async def search(asked: schemas.Search) -> Response:
        """The best hits for a query."""
        return await searches.answer(asked)

    @router.post("/similar", response_model_exclude_none=True, responses=described(404))
    def similar(asked: schemas.Similar) -> schemas.Hits:
        """The documents most like one of the index's own."""
        return reading.similar(index, asked)

    @router.post("/rerank", response_model_exclude_none=True)
    def rerank(asked: schemas.Rerank) -> schemas.Hits:
        """Order another engine's candidates, best first. Only `min_confidence` drops any."""
        return reading.rerank(index, asked)

    return router


def documents(index: Retriever, writer: Writer) -> APIRouter:
    router = APIRouter(prefix="/documents", tags=["documents"])

    @router.post("", responses=described(409, *BODY_STATUSES))
    async def add(sent: schemas.Documents) -> schemas.Changes:
        """Add all of these documents, or none. A known id replaces its document."""
        documents = [reading.as_document(each) for each in sent.documents]
        changes = await writer.add(documents, sent.vectors)
        return schemas.Changes(**asdict(changes))

    @router.get("", response_model_exclude_unset=True, responses=described(404))
    def fetch(id: str, layout: bool = False, query: schemas.Query = "") -> schemas.StoredDocument:
        """One document, whole. `layout` adds its structure, and where it has the query's words."""
        return stored_document(index, id, query if layout else None)

    @router.delete("", responses=described(404, 409))
    async def remove(
        id: Annotated[list[str] | None, Query()] = None, where: str | None = None
    ) -> schemas.Changes:
        """Remove documents, by their ids or by a filter in JSON. If an id is unknown, none goes."""
        if (id is None) == (where is None):
            raise UsageError("give either the id of each document to remove, or where")
        chosen = None if where is None else where_from_json(where) or {}
        return schemas.Changes(**asdict(await writer.remove(id or [], chosen)))

    return router


def learning(index: Retriever, writer: Writer) -> APIRouter:
    router = APIRouter(tags=["learning"], responses=described())

    @router.post("/feedback", status_code=204, responses=described(404, 409, *BODY_STATUSES))
    async def judge(verdict: schemas.Verdict) -> None:
        """Store a mark for the next `learn`. It is on the disk when this answers."""
        await writer.judge(verdict)

    @router.delete("/feedback", status_code=204, responses=described(409))
    async def withdraw(query: str, id: str, start: schemas.Start | None = None) -> None:
        """Take back the marks on a document, or only that on the passage at `start`."""
        await writer.withdraw(query, id, start)

    @router.get("/feedback", response_model_exclude_none=True)
    def feedback(
        query: str | None = None, titles: bool = False, reworded: bool = False
    ) -> schemas.Feedback:
        """The stored marks: all, or those on one query and, if `reworded`, on its rewordings."""
        marks = stored_marks(index, query, with_titles=titles, reworded=reworded)
        return schemas.Feedback(verdicts=marks)

    @router.get("/feedback/qrels", response_class=PlainTextResponse)
    def qrels() -> str:
        """The stored marks, as TREC qrels."""
        return format_qrels(with_query_ids(index.feedback())[1])

    @router.get("/feedback/queries", response_class=PlainTextResponse)
    def queries() -> str:
        """The queries that those qrels name, as JSONL."""
        texts = with_query_ids(index.feedback())[0]
        return "".join(json.dumps({"_id": id, "text": text}) + "\n" for id, text in texts.items())

    @router.post("/learn", responses=described(409))
    async def learn() -> schemas.Learned:
        """Learn again from all stored supervision, and answer when the new model is in use."""
        return schemas.Learned(learning=await writer.learn())

    @router.post("/synonyms", responses=described(409, *BODY_STATUSES))
    async def add_synonyms(sent: schemas.Synonyms) -> schemas.Learned:
        """Add a rule in Solr's format. The rules are part of the model, so this learns too."""
        if not (rules := [rule.line() for rule in parse_synonyms([sent.rule], "the rule")]):
            raise UsageError("the rule is empty; write one such as 'voucher, gift card'")
        return schemas.Learned(learning=await writer.learn(rules))

    return router


def status(index: Retriever, writer: Writer, log: LogBuffer | None) -> APIRouter:
    router = APIRouter(tags=["status"], responses=described())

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

    @router.get("/about", response_model_exclude_none=True)
    def about(request: Request) -> schemas.About:
        """What this client may do, and what this server and its index offer."""
        search_only, learning = request.scope["search_only"], writer.learning
        with index.store.reading() as (tables, manifest, snapshot):
            return schemas.About(
                search_only=search_only,
                logs=log is not None,
                commit=manifest.commit,
                documents=manifest.documents,
                counts=True,
                marks_passages=snapshot.model.settings.split is not None,
                boosts=[boost.field for boost in snapshot.model.config.boosts],
                marks=None if search_only else tables.supervision_counts().get("feedback", 0),
                learning=None if search_only else learning,
            )

    @lru_cache(maxsize=1)  # Every page asks, and counting the values reads them all.
    def fields_at(commit_token: int | None) -> schemas.Facets:
        return schemas.Facets(fields=reading.facets(index))

    @router.get("/fields")
    def fields() -> schemas.Facets:
        """The metadata that `where` can filter by."""
        with index.store.reading() as commit:
            token = commit.tables.commit_token()
        return fields_at(token)

    return router
