"""An MCP server, whose tools only read."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Annotated, Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import Tool, ToolAnnotations
from pydantic import BaseModel, Field

from corpora.columns import listing
from corpora.errors import HdilrError
from retriever import Retriever, __version__
from retriever.server import problems, reading, schemas

# Answers go into a model's context, so they are kept small.
_STRETCH = 20_000  # characters of a document at a time
_MOST_HITS = 100
_FACET_VALUES = 30
_FIELDS, _VALUES, _VALUE_LENGTH = 20, 8, 40  # in the instructions

K = Annotated[int, Field(ge=1, le=_MOST_HITS, description="The most hits.")]


class Found(BaseModel):
    hits: list[schemas.Hit]
    total: int | None = Field(description="With `count` or `facets`.")
    facets: schemas.Counts
    corrected: str | None = Field(description="The text that was searched, if it was corrected.")
    note: str | None = Field(description="Why there are no hits.")


class Stretch(BaseModel):
    id: str
    title: str
    text: str
    metadata: dict[str, Any]
    next_start: int | None = Field(description="Where the text goes on, if it does.")


class _StrictServer(MCPServer):
    """Refuses unknown arguments. The SDK drops them, so a misnamed filter would filter nothing."""

    async def list_tools(self) -> list[Tool]:
        tools = await super().list_tools()
        for tool in tools:
            tool.input_schema = tool.input_schema | {"additionalProperties": False}
        return tools

    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        for tool in await self.list_tools():
            known = tool.input_schema["properties"]
            if tool.name == name and (unknown := [key for key in arguments if key not in known]):
                raise ToolError(
                    f"{name} has no argument {listing(unknown)}; it takes {listing(known)}"
                )
        return await super().call_tool(name, arguments, context)


def create_server(index: Retriever) -> MCPServer:
    server = _StrictServer(
        "hdilr", version=__version__, instructions=_instructions(index), log_level="ERROR"
    )
    tool = server.tool(
        annotations=ToolAnnotations(
            read_only_hint=True, idempotent_hint=True, open_world_hint=False
        )
    )

    @tool
    def search(
        query: schemas.Query,
        k: K = 10,
        where: schemas.Where | None = None,
        typos: schemas.Typos = True,
        syntax: schemas.Syntax = False,
        offset: schemas.Offset = 0,
        sort: schemas.Sort = None,
        count: schemas.Count = False,
        facets: schemas.FacetFields = None,
        min_confidence: schemas.MinConfidence = None,
    ) -> Found:
        """Search the collection by keywords or a sentence, as plain text unless `syntax` is on.

        Hits come best first, each with a short snippet. Use `fetch` to read one whole. With a
        filter, a sort or a count, an empty query stands for every document. If the best hit's
        `confidence` is low, the collection probably has no answer.
        """
        with _explained(index):
            asked = schemas.Search(
                query=query,
                k=k,
                where=where,
                typos=typos,
                syntax=syntax,
                offset=offset,
                sort=sort,
                count=count,
                facets=facets,
                facet_limit=_FACET_VALUES,
                min_confidence=min_confidence,
            )
            return _found(reading.search(index, asked))

    @tool
    def similar(
        id: schemas.Id,
        k: K = 10,
        where: schemas.Where | None = None,
        min_confidence: schemas.MinConfidence = None,
    ) -> Found:
        """Find the documents most like the one with this id."""
        with _explained(index):
            asked = schemas.Similar(id=id, k=k, where=where, min_confidence=min_confidence)
            return _found(reading.similar(index, asked))

    @tool
    def fetch(id: schemas.Id, start: Annotated[int, Field(ge=0)] = 0) -> Stretch:
        """Read a document by a hit's id, up to 20,000 characters at a time.

        As `start`, give the last answer's `next_start` to read on, or a hit's `location.start`.
        """
        with _explained(index):
            found, end = reading.fetch(index, id), start + _STRETCH
        return Stretch(
            id=found.id,
            title=found.title,
            text=found.text[start:end],
            metadata=dict(found.metadata),
            next_start=end if end < len(found.text) else None,
        )

    return server


def _found(answer: schemas.Hits) -> Found:
    return Found.model_validate(answer.model_dump())


@contextmanager
def _explained(index: Retriever) -> Iterator[None]:
    try:
        yield
    except HdilrError as error:
        raise ToolError(problems.told(error, index).detail) from error


def _instructions(index: Retriever) -> str:
    lines = [f"Searches one collection of {index.info()['documents']:,} documents."]
    for facet in reading.facets(index)[:_FIELDS]:
        values = [value for value in islice(facet.values, _VALUES) if len(value) <= _VALUE_LENGTH]
        lines.append(f"`where` can filter by {facet.name!r}, with values such as {values}.")
    return "\n".join(lines)
