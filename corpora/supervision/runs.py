"""TREC runs: `query Q0 document rank score tag`."""

import math
from collections.abc import Iterator
from pathlib import Path

from corpora.errors import InputError
from corpora.ids import escape, unescape
from corpora.records import Run
from corpora.streams import open_stream, quote


def read_run(path: str | Path) -> dict[str, dict[str, float]]:
    """Query id -> document id -> score, in the file's order. As in trec_eval, ranks are unused."""
    run: dict[str, dict[str, float]] = {}
    with open_stream(path) as stream:
        for number, line in enumerate(stream.lines(), 1):
            cells = line.split()
            if not cells:
                continue
            if len(cells) != 6:
                cells = [cell.strip() for cell in line.strip().split("\t")]
            score = _score(cells[4]) if len(cells) == 6 and _score(cells[3]) is not None else None
            if score is None:
                header = not run and len(cells) == 6 and cells[4].lower() in ("score", "sim")
                if header or line.lstrip().startswith("#"):
                    continue
                raise stream.error(
                    number,
                    "expected 'query Q0 document rank score tag', with a finite score and "
                    f"%20 for a space in an id, not {quote(line.strip())}",
                )
            scores = run.setdefault(unescape(cells[0]), {})
            document = unescape(cells[2])
            if document in scores:
                problem = f"query {quote(cells[0])} lists the document {quote(document)} twice"
                raise stream.error(number, problem)
            scores[document] = score
    if not run:
        raise InputError(f"{stream.name} holds no results")
    return run


def _score(cell: str) -> float | None:
    try:
        score = float(cell)
    except ValueError:
        return None
    return score if math.isfinite(score) and "_" not in cell else None


def run_lines(run: Run, tag: str) -> Iterator[str]:
    """The lines of a run, without their ends, ranked in each query's own order."""
    tag = escape(tag)
    for query, scores in run.items():
        query = escape(query)
        for rank, (document, score) in enumerate(scores.items(), 1):
            yield f"{query} Q0 {escape(document)} {rank} {float(score)!r} {tag}"
