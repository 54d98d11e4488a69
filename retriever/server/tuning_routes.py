"""The routes for whoever tunes the search: what to mark next, what learning did, and undoing it."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field

from indexer.store import search_log
from retriever import Retriever
from retriever.server import pooling, reading, schemas
from retriever.server.comparing import Comparison
from retriever.server.lookups import unlearned_marks
from retriever.server.problems import BODY_STATUSES, described
from retriever.server.writing import Writer


class Waiting(BaseModel):
    query: str
    searches: int
    without_click: int
    marks: int
    added: bool = Field(description="Whether it was given to POST /queue.")


class Queue(BaseModel):
    queries: list[Waiting]


class Added(BaseModel):
    model_config = ConfigDict(extra="forbid")

    queries: list[schemas.Query] = Field(max_length=pooling.MOST_ADDED)


class Seen(BaseModel):
    id: schemas.Id
    start: schemas.Start | None = None


class PoolRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    query: schemas.Query
    k: int = Field(default=12, ge=1, le=100, description="The most hits.")
    seen: list[Seen] = Field(default=[], max_length=schemas.MOST_HITS, description="To leave out.")


class PooledHit(schemas.MarkedHit):
    source: pooling.Source
    rank: int | None = Field(default=None, description="Its place in the present ranking.")


class Pool(BaseModel):
    hits: list[PooledHit]


class LearningState(BaseModel):
    learning: bool = Field(description="Whether this server is learning, or undoing that, now.")
    uses_marks: bool = Field(description="Whether the index's method learns at all.")
    can_undo: bool
    unlearned_marks: int = Field(description="Those that are newer than the model in use.")
    clicked_searches: int = Field(description="The logged searches that led to a click.")
    outcomes: dict[str, schemas.Outcome] = Field(description="Of the model that is in use.")
    comparison: Comparison | None = Field(description="Only if this server learned that model.")
    failure: str | None = Field(description="Why this server's last attempt failed, if it did.")


def tuning(index: Retriever, writer: Writer) -> APIRouter:
    router = APIRouter(tags=["learning"], responses=described())

    @router.get("/queue")
    def queue(limit: Annotated[int, Query(ge=1, le=1000)] = 50) -> Queue:
        """The added queries, and then the logged ones, with those that most need marks first."""
        return Queue(queries=[Waiting(**each._asdict()) for each in pooling.queue(index, limit)])

    @router.post("/queue", status_code=204, responses=described(409, *BODY_STATUSES))
    async def add_to_queue(sent: Added) -> None:
        """Add searches to be marked, for everyone who tunes this index."""
        await writer.write(lambda: pooling.set_added(index, sent.queries))

    @router.delete("/queue", status_code=204, responses=described(409))
    async def empty_queue() -> None:
        """Remove the searches that were added. Their marks stay."""
        await writer.write(lambda: pooling.set_added(index, None))

    @router.post("/pool", response_model_exclude_none=True, responses=described(*BODY_STATUSES))
    def pool(asked: PoolRequest) -> Pool:
        """Hits that have no mark for a query yet, taken from several rankings in turn."""
        pooled = pooling.pool(index, asked.query, asked.k, {(s.id, s.start) for s in asked.seen})
        sought = reading.sought(index, asked.query, as_the_page=True)
        shown = reading.shown(index, sought, [each.hit for each in pooled])
        return Pool(
            hits=[
                PooledHit(**dict(hit), source=each.source, rank=each.rank)
                for hit, each in zip(shown, pooled, strict=True)
            ]
        )

    @router.get("/learn")
    def learning_state() -> LearningState:
        """What the last learning did, with the changed searches before and after it."""
        learning = writer.learning  # It is read first, so that False comes with the results.
        unlearned = unlearned_marks(index)
        with index.store.reading() as (tables, manifest, snapshot):
            return LearningState(
                learning=learning,
                uses_marks=snapshot.model.config.supervision != "unused",
                can_undo=manifest.previous is not None,
                unlearned_marks=unlearned,
                clicked_searches=search_log.report(tables, 0).with_click,
                outcomes=snapshot.model.report,
                comparison=writer.comparison_for(manifest),
                failure=writer.failure,
            )

    @router.post("/learn/undo", status_code=204, responses=described(409))
    async def undo_learning() -> None:
        """Go back to the model that the last learning replaced. All marks are kept."""
        await writer.undo_learning()

    return router
