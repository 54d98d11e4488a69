"""Keep a mark on a passage with that passage, when its document is edited.

A mark names its passage by an offset, which an edit further up would leave on other text.
"""

from collections.abc import Iterator
from dataclasses import replace

from corpora.notes import log
from indexer.model.model import Model
from indexer.store.sql import Tables
from indexer.store.stored_supervision import stored_marks
from indexer.write.renames import Turnover

# The new start of each marked passage, by its id and its old start. None means that it is gone.
NewStarts = dict[tuple[str, int], int | None]

_OPENINGS = (400, 100, 30)  # a passage is known by this many of its first characters


def follow_edits(tables: Tables, turnover: Turnover) -> NewStarts:
    """Update the stored marks, and return the moves. Call it after `follow_renames`."""
    if not turnover.edited:
        return {}
    marks = [m for m in stored_marks(tables) if m.start is not None and m.id in turnover.edited]
    numbers = tables.numbers_by_id({mark.id for mark in marks})
    texts = {d.id: d.text for d in tables.documents_by_number(numbers.values()).values()}
    moves: NewStarts = {}
    rows = []
    for query, id, grade, start in marks:
        assert start is not None
        old_text = turnover.marked_texts.get(turnover.edited[id], "")
        if (new_start := _new_start(old_text, texts[id], start)) == start:
            continue
        moves[id, start] = new_start
        tables.delete_supervision("feedback", [query, id, start])
        if new_start is None:
            rows.append(([query, f"{id} (set aside passage)", start], grade))
        else:
            rows.append(([query, id, new_start], grade))
    tables.put_supervision("feedback", rows)
    if lost := [id for (id, _), new_start in moves.items() if new_start is None]:
        log.warning(
            f"Feedback on {len(lost):,} of the marked passages is set aside, because they were "
            f"deleted or now begin differently, such as in {min(lost)!r}."
        )
    return moves


def with_moved_marks(model: Model, moves: NewStarts) -> Model:
    if (verdicts := model.supervised.verdicts) is None:
        return model
    return replace(model, supervised=replace(model.supervised, verdicts=verdicts.moved(moves)))


def _new_start(old: str, new: str, start: int) -> int | None:
    """Where the same opening words are now. Any repeats must be as many as before."""
    if start >= len(old):
        return None
    for length in _OPENINGS:
        opening = old[start : start + length]
        before, after = list(_places(opening, old)), list(_places(opening, new))
        if len(before) == len(after):
            return after[before.index(start)]
    return None


def _places(part: str, text: str) -> Iterator[int]:
    place = -1
    while (place := text.find(part, place + 1)) >= 0:
        yield place
