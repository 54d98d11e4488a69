"""An MCP server, whose tools only read."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate, islice
from typing import Annotated, Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import Tool, ToolAnnotations
from pydantic import BaseModel, Field

from corpora.columns import listing
from corpora.errors import HdilrError
from corpora.frameworks import NODE_FIELD
from retriever import Retriever, __version__
from retriever.server import problems, reading, schemas

# Answers go into a model's context, so they are kept small.
_STRETCH = 20_000  # characters of a document at a time
_MOST_HITS = 100
_HIT_METADATA, _METADATA, _TITLE = 400, 4000, 200  # characters
_STALE = (
    "Where `stale` is true, the file has changed or gone since it was indexed, and this is its old "
    "text. Read the file itself, or have the user run `hdilr sync`."
)
_FACET_VALUES = 30
_FIELDS, _VALUES, _VALUE_LENGTH = 20, 8, 40  # in the instructions

Line = Annotated[int | None, Field(ge=1)]
K = Annotated[int, Field(ge=1, le=_MOST_HITS, description="The most hits.")]


class Found(BaseModel):
    hits: list[schemas.Hit]
    total: int | None = Field(description="With `count` or `facets`.")
    facets: schemas.Counts
    corrected: str | None = Field(description="The text that was searched, if it was corrected.")
    suggested: str | None = Field(description="A correction that was too doubtful to be made.")
    note: str | None = Field(description="Why there are no hits, or that some are stale.")


class Stretch(BaseModel):
    id: str
    title: str
    text: str
    metadata: dict[str, Any]
    next_start: int | None = Field(description="Where the text goes on, if it does.")
    start_line: int
    end_line: int
    stale: bool = Field(description="Whether its file has changed or gone since it was indexed.")
    note: str | None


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
        match: schemas.Match = None,
        distinct: schemas.Distinct = None,
        min_confidence: schemas.MinConfidence = None,
    ) -> Found:
        """Search the collection by keywords or a sentence, as plain text unless `syntax` is on.

        Hits come best first, each with a short snippet. Use `fetch` to read one whole. With a
        filter, a sort or a count, an empty query stands for every document. If the best hit's
        `confidence` is low, the collection probably has no answer. In code, search for a bare name
        to find its definition; `location.line` is the line that matched.
        """
        with _explained():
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
                match=match,
                distinct=distinct,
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
        with _explained():
            asked = schemas.Similar(id=id, k=k, where=where, min_confidence=min_confidence)
            return _found(reading.similar(index, asked))

    @tool
    def fetch(
        id: schemas.Id,
        start: Annotated[int, Field(ge=0)] = 0,
        start_line: Line = None,
        end_line: Line = None,
    ) -> Stretch:
        """Read a document by a hit's id, up to 20,000 characters at a time.

        For a range of lines, counted from 1, give `start_line` and `end_line`, as in a hit's
        `location`. To read on, give the last answer's `next_start` as `start`.
        """
        with _explained():
            found, is_stale = reading.fetch(index, id), bool(index.stale([id]))
        text = found.text
        lines = [0, *accumulate(len(line) + 1 for line in text.removesuffix("\n").split("\n"))]
        first, count = start_line or 1, len(lines) - 1
        if first > min(end_line or count, count):
            raise ToolError(
                f"start_line must not be past end_line, or past the last line, which is {count:,}"
            )
        start = max(start, lines[first - 1])
        limit = min(lines[min(end_line or count, count)], len(text))
        end = min(start + _STRETCH, limit)
        return Stretch(
            id=found.id,
            title=_shortened(found.title, _TITLE),
            text=text[start:end],
            metadata=_within(found.metadata, _METADATA),
            next_start=end if end < limit else None,
            start_line=text.count("\n", 0, start) + 1,
            end_line=text.count("\n", 0, max(end - 1, start)) + 1,
            stale=is_stale,
            note=_STALE if is_stale else None,
        )

    return server


def _found(answer: schemas.Hits) -> Found:
    found = Found.model_validate(answer.model_dump())
    for hit in found.hits:
        hit.title = _shortened(hit.title, _TITLE)
        hit.metadata = _within(hit.metadata, _HIT_METADATA)
        if hit.location:
            hit.location.heading = _shortened(hit.location.heading, _TITLE)
        if hit.stale:
            found.note = _STALE
    return found


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + "…"


def _within(metadata: Mapping[str, Any], most: int) -> dict[str, Any]:
    """The shortest fields that fit in so many characters, with a count of the others."""
    sizes = {
        n: len(json.dumps([n, v], ensure_ascii=False))
        for n, v in metadata.items()
        if n != NODE_FIELD
    }
    names = sorted(sizes, key=sizes.__getitem__)
    totals = accumulate(map(sizes.__getitem__, names))
    kept = {name for name, total in zip(names, totals, strict=True) if total <= most}
    more = {"…": f"{left} more, too long to show"} if (left := len(names) - len(kept)) else {}
    return {name: value for name, value in metadata.items() if name in kept} | more


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except HdilrError as error:
        raise ToolError(problems.told(error).detail) from error


def _instructions(index: Retriever) -> str:
    lines = [f"Searches one collection of {index.info()['documents']:,} documents."]
    for facet in reading.facets(index)[:_FIELDS]:
        values = [value for value in islice(facet.values, _VALUES) if len(value) <= _VALUE_LENGTH]
        lines.append(f"`where` can filter by {facet.name!r}, with values such as {values}.")
    return "\n".join(lines)
