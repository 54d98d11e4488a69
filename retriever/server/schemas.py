"""What clients send and get, with its limits. OpenAPI and MCP describe the service from these."""

from collections import Counter
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    TypeAdapter,
    field_validator,
    model_validator,
)

from indexer.model.supervision import query_key
from retriever.query.filters import AND, NOT, OR

LONGEST_QUERY = 10_000  # characters
LONGEST_ID = 4_000
MOST_HITS = 1_000  # and candidates
MOST_DOCUMENTS = 10_000
MOST_DIMENSIONS = 16_384
MOST_FILTERS = 20  # and fields to sort by, and facets
LARGEST_OFFSET = 100_000
MOST_SUGGESTIONS = 100
MOST_VALUES = 1_000  # in one filter

Query = Annotated[str, Field(max_length=LONGEST_QUERY, examples=["get my money back"])]
Id = Annotated[
    str,
    Field(
        min_length=1,
        max_length=LONGEST_ID,
        coerce_numbers_to_str=True,
        examples=["billing/refunds.md"],
    ),
]
QueryId = Annotated[
    str,
    Field(
        min_length=1,
        max_length=100,
        pattern="^[!-~]+$",
        description="What the log knows a search by.",
    ),
]
Start = Annotated[
    int, Field(ge=0, lt=2**31, description="A passage's `location.start`, in a split index.")
]
Typos = Annotated[bool, Field(description="Correct or complete words that no document holds.")]
Syntax = Annotated[
    bool,
    Field(description='Read "a phrase", +must, -not, OR, parentheses, prefix* and field:word.'),
]
MinConfidence = Annotated[
    float | None,
    Field(
        ge=0, le=1, description="Drop the hits of less confidence; 0.3 drops most off-topic ones."
    ),
]
Vector = Annotated[
    list[float],
    Field(
        min_length=1,
        max_length=MOST_DIMENSIONS,
        description="Made elsewhere, by the model that made the index's vectors.",
    ),
]
_Value = str | bool | int | float
_Values = Annotated[list[_Value | None], Field(max_length=MOST_VALUES)]
_Operators = dict[Literal["!=", ">=", "<=", ">", "<", "glob"], _Value | _Values | None]
_TESTS = TypeAdapter(dict[str, _Value | _Values | _Operators | None])


def _within_limits(where: dict[str, Any]) -> dict[str, Any]:
    """The limit covers all the levels together. The library words what is wrong with a group."""
    pending, count = [where], 0
    while pending:
        if isinstance(fields := pending.pop(), dict):
            if (count := count + max(len(fields), 1)) > MOST_FILTERS:
                raise ValueError(f"a filter may have at most {MOST_FILTERS} fields and groups")
            for group in (fields[name] for name in (AND, OR, NOT) if name in fields):
                pending += group if isinstance(group, list) else [group]
            _TESTS.validate_python({n: t for n, t in fields.items() if n not in (AND, OR, NOT)})
    return where


Where = Annotated[
    dict[str, Any],
    AfterValidator(_within_limits),
    Field(
        description="For each metadata field: a value, a list of values, null for none, a range of "
        'numbers or ISO dates such as {">=": 2020}, {"!=": value} or {"glob": "src/**"}. A hit '
        'meets them all. "$or" and "$and" take a list of such filters, and "$not" takes one.',
        examples=[{"folder": "billing"}],
    ),
]
_Fields = Annotated[list[str], Field(max_length=MOST_FILTERS)] | str | None
Offset = Annotated[int, Field(ge=0, le=LARGEST_OFFSET, description="How many hits to skip.")]
Sort = Annotated[_Fields, Field(description='The fields to sort by; "-price" is highest first.')]
Count = Annotated[bool, Field(description="Give the total of the documents that match the query.")]
FacetFields = Annotated[
    _Fields, Field(description="Give the total, and how many of them have each value of these.")
]
Counts = Annotated[
    dict[str, dict[str, int]] | None,
    Field(description="For each facet, its commonest values and their documents."),
]
Match = Annotated[
    Literal["all", "any"] | None,
    Field(
        description="The words that a counted or sorted document holds. By default, it holds as "
        "many of a short query's as any document does."
    ),
]
Distinct = Annotated[str | None, Field(description="Give one hit for each value of this field.")]
_BROWSING = {"where", "sort", "count", "facets", "refine", "distinct"}


class _Sent(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt filter must not go unnoticed


class Options(_Sent):
    k: int = Field(default=10, ge=1, le=MOST_HITS, description="The most hits.")
    where: Where | None = None
    exact: bool = Field(default=False, description="Score every passage, not only candidates.")
    group: bool = Field(default=False, description="Give only each document's best passage.")
    explain: bool = Field(default=False, description="Split each score into its parts.")
    with_text: bool = Field(
        default=False, description="Give each hit's whole text beside its snippet."
    )
    min_confidence: MinConfidence = None


class Search(Options):
    query: Query
    typos: Typos = True
    syntax: Syntax = False
    prefix: bool = Field(default=False, description="The last word may be unfinished.")
    log: bool = Field(default=True, description="False keeps this search out of the server's log.")
    query_id: QueryId | None = None
    vector: Vector | None = None
    offset: Offset = 0
    sort: Sort = None
    count: Count = False
    facets: FacetFields = None
    facet_limit: int = Field(
        default=MOST_VALUES, ge=1, le=10 * MOST_VALUES, description="The most values of a facet."
    )
    facet_query: str | None = Field(
        default=None, max_length=200, description="Count only the facets' values that this finds."
    )
    refine: Where | None = Field(
        default=None,
        description="As `where`, but each facet ignores its own part of it.",
    )
    match: Match = None
    distinct: Distinct = None

    @model_validator(mode="before")
    @classmethod
    def _browsing_needs_no_query(cls, sent: Any) -> Any:
        browses = isinstance(sent, dict) and sent.keys() & _BROWSING
        return {"query": ""} | sent if browses else sent


class Typed(BaseModel):
    query: Query
    k: int = Field(default=10, ge=1, le=MOST_SUGGESTIONS, description="The most suggestions.")


class FilteredTyped(Typed, _Sent):
    where: Where | None = None


class Suggestions(BaseModel):
    suggestions: list[str]
    ids: list[str | None] = Field(description="For each that is a title, its document.")


class Pin(_Sent):
    query: Query
    id: Id
    hidden: bool = Field(default=False, description="Leave it out, and do not put it first.")


class StoredPin(BaseModel):
    query: str = Field(description="In lower case, with single spaces.")
    id: str
    hidden: bool
    title: str | None = Field(default=None, description="Absent if the document is gone.")


class Pins(BaseModel):
    pins: list[StoredPin]


class Synonyms(_Sent):
    rule: str = Field(min_length=1, max_length=LONGEST_QUERY, examples=["voucher, gift card"])


class Similar(Options):
    id: Id


class Document(_Sent):
    id: Id
    text: str
    title: str = ""
    metadata: dict[str, Any] = {}


class Rerank(_Sent):
    query: Query
    candidates: list[Annotated[str, Field(min_length=1)] | Document] = Field(
        max_length=MOST_HITS,
        description="A string is a document's id or, if the index has no such id, a text.",
    )
    vector: Vector | None = None
    vectors: list[Vector] | None = Field(
        default=None, max_length=MOST_HITS, description="One for each candidate."
    )
    min_confidence: MinConfidence = None


class Documents(_Sent):
    documents: list[Document] = Field(min_length=1, max_length=MOST_DOCUMENTS)
    vectors: list[Vector] | None = Field(
        default=None, max_length=MOST_DOCUMENTS, description="One for each document."
    )

    @field_validator("documents")
    @classmethod
    def _distinct(cls, documents: list[Document]) -> list[Document]:
        [(id, count)] = Counter(document.id.strip() for document in documents).most_common(1)
        if count > 1:
            raise ValueError(f"the id {id!r} is used {count} times; give each document its own")
        return documents


class Verdict(_Sent):
    query: Query
    id: Id
    relevant: bool
    grade: int | None = Field(default=None, ge=0, le=100, description="How relevant, from 1 up.")
    start: Start | None = None

    @field_validator("query")
    @classmethod
    def _not_blank(cls, query: str) -> str:
        if not query_key(query):
            raise ValueError("feedback needs the query that it is about")
        return query


class Passage(BaseModel):
    """Where a hit's best section, or its passage, lies in the text of a long document."""

    start: int
    end: int
    line: int
    page: int | None = None
    heading: str = Field(default="", description="The nearest heading above it.")
    anchor: str = Field(default="", description="What a link to that heading puts after its #.")
    end_line: int = Field(default=0, description="The passage's last line.")
    start_line: int = Field(default=0, description="Its first. In code, `line` is what matched.")


class Part(BaseModel):
    score: float
    stems: dict[str, float]
    description: str = Field(description="What this part of the score says, in plain words.")
    words: list[str] = Field(description="Those stems, as the query or the hit spells them.")


class Hit(BaseModel):
    id: str
    score: float
    confidence: float = Field(description="From 0 to 1. It can be compared across queries.")
    title: str
    snippet: str
    metadata: dict[str, Any]
    location: Passage | None = None
    stale: bool | None = Field(
        default=None, description="True if its file has changed or gone since it was indexed."
    )
    related: bool | None = Field(default=None, description="True if it is not among the matches.")


class MarkedHit(Hit):
    marks: list[tuple[int, int]] = Field(
        description="Where each matching word starts and ends in the snippet, in code points."
    )
    title_marks: list[tuple[int, int]] | None = Field(
        default=None, description="With `prefix`, the same for the title."
    )
    text: str | None = None
    explanation: dict[str, Part] | None = None
    pinned: bool | None = Field(default=None, description="True if it is pinned for the query.")


class Hits(BaseModel):
    hits: list[MarkedHit]
    total: int | None = Field(default=None, description="With `count` or `facets`.")
    facets: Counts = None
    corrected: str | None = Field(
        default=None, description="The text that was searched, if a word was corrected."
    )
    suggested: str | None = Field(default=None, description="A correction too doubtful to make.")
    completed: str | None = Field(
        default=None, description="With `prefix`, the whole text, if it can hardly be another."
    )
    ranges: dict[str, tuple[float, float]] | None = Field(
        default=None, description="The least and the greatest of each facet's numbers."
    )
    note: str | None = Field(default=None, description="Why there are no hits.")
    query_id: str | None = Field(default=None, description="For POST /events, if it was logged.")


class Heading(BaseModel):
    start: int
    level: int
    text: str
    anchor: str


class StoredDocument(BaseModel):
    """The fields after `metadata` are its layout. Their offsets count code points of `text`."""

    id: str
    text: str
    title: str
    metadata: dict[str, Any]
    headings: list[Heading] = []
    blocks: list[tuple[int, int]] = Field(default=[], description="Where its code is.")
    fields: list[tuple[str, int, int]] = Field(default=[], description="What it was joined from.")
    marks: list[tuple[int, int]] = Field(default=[], description="Where the query's words are.")


class Changes(BaseModel):
    added: list[str]
    replaced: list[str]
    removed: list[str]


class Judgment(BaseModel):
    query: str = Field(description="In lower case, with single spaces.")
    id: str
    relevant: bool
    grade: int | None = Field(default=None, description="Given only if it is over 1.")
    start: Start | None = None
    title: str | None = Field(default=None, description="If asked for, and the document exists.")
    heading: str | None = Field(default=None, description="Likewise, the passage's heading.")


class Feedback(BaseModel):
    verdicts: list[Judgment]


class Outcome(BaseModel):
    """What one kind of supervision gained on held-out examples, as `info --json` gives it."""

    model_config = ConfigDict(extra="allow")

    used: bool
    summary: str


class Learned(BaseModel):
    learning: dict[str, Outcome]


class Facet(BaseModel):
    name: str
    values: dict[str, int] = Field(description="The commonest values, and their documents.")
    complete: bool = Field(description="Whether those are all the values.")
    kind: Literal["text", "number", "date"] = Field(description="What they all are.")


class Facets(BaseModel):
    fields: list[Facet]


class Health(BaseModel):
    version: str
    commit: int
    documents: int
    method: str
    verdicts: int
    learning: bool = Field(description="Whether this server is learning just now.")


class About(BaseModel):
    search_only: bool = Field(description="Whether this client may only search and click.")
    logs: bool = Field(description="Whether searches and clicks are logged.")
    commit: int
    documents: int
    counts: bool = Field(description="Always true: totals, facets, sorting and pins are on offer.")
    marks_passages: bool = Field(description="Whether a hit is a passage, to be marked as such.")
    boosts: list[str] = Field(description="The fields that the index boosts by.")
    marks: int | None = None
    learning: bool | None = None


class Problem(BaseModel):
    detail: str = Field(description="What is wrong, in one line.")
