"""A query that is a name in code leads to the places that define it, ahead of those that use it."""

import numpy as np

from corpora.formats.code import SUFFIXES
from corpora.records import DEFINITION, Document
from indexer.analysis.layout import HEADING, TITLE
from retriever.query.request import Request
from retriever.query.tree import Boolean, Field, Terms
from retriever.ranking.backend import Backend, passage_keys
from retriever.ranking.first_stage import FirstStage
from retriever.ranking.last_stage import DEFINED, Ranking

_TELLING = 10  # candidates, one of which must be code for the others to be read


def name_sought(stage: FirstStage) -> str | None:
    """A query of one word, if it finds code. The paper's methods and BM25 have no rules."""
    name, backend = stage.plan.query.text.strip().removesuffix("()"), stage.backend
    if not backend.model.config.last_stage_depth:
        return None
    ids = backend.gather(stage.candidates.rows[:_TELLING]).ids()
    return name if any(id.endswith(SUFFIXES) for id in ids) else None


def with_definitions(backend: Backend, ranking: Ranking, name: str, request: Request) -> Ranking:
    """A file of the head that defines the name leads, with the passage where it first does so."""
    ranked, starts = passage_keys(backend, ranking.rows), dict[str, int]()
    likely = _with_heading(backend, ranking.rows[: ranking.head], name)
    for document in filter(None, backend.gather(likely).documents()):
        if (offset := _defining_offset(document, name)) is not None:
            starts[document.id] = offset
    rows = backend.rows_of(list(starts))
    found: dict[str, tuple[int, int]] = {}  # each file's passage: its start, and its row
    evidence = backend.gather(rows)
    for row, id, (start, end) in zip(rows, evidence.ids(), evidence.spans().tolist(), strict=True):
        if end > starts[id]:
            found[id] = min(found.get(id, (start, row)), (start, row))
    if not found:
        return ranking
    raised = ranking.like_it(np.array([found[id][1] for id in starts if id in found], np.int64))
    scores = ranking.scores[0] + np.arange(len(found), 0, -1, dtype=np.float32)
    by_passage = backend.model.settings.split is not None and not request.group
    is_other = [id not in found or (by_passage and found[id][0] != start) for id, start in ranked]
    others = ranking.take(np.flatnonzero(is_other))
    head = len(found) + sum(is_other[: ranking.head])
    return raised.rescored(scores, DEFINED).followed_by(others)._replace(head=head)


def _with_heading(backend: Backend, rows: np.ndarray, name: str) -> np.ndarray:
    """Those whose file may define the name, so that the others need not be read.

    A definition starts a section, whose heading is its name unless the title already is. Only a
    local index can look that up.
    """
    layout, meeting = backend.model.layout, getattr(backend, "meeting", None)
    has_headings = layout.sections and {HEADING, TITLE} <= layout.field_weights.keys()
    words = Terms(tuple(((token.term, 1),) for token in backend.model.analyzer.tokens(name)))
    if layout.split or not (meeting and has_headings and words.positions):
        return rows
    return rows[meeting(Boolean(should=(Field(HEADING, words), Field(TITLE, words)))).allowed[rows]]


def _defining_offset(document: Document, name: str) -> int | None:
    """Where the name's line starts, which after a long comment is not where its section does."""
    for start, level, text, anchor in document.headings:
        if text == name and level == DEFINITION:
            for _ in range(document.text.count("\n", 0, start) + 1, int(anchor[1:])):
                start = document.text.find("\n", start) + 1
            return start
    return None
