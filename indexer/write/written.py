"""Give each written search its passage, and store it under that passage's digest.

A digest knows no id, so searches follow a renamed document with no more ado. They match nothing
once their passage has changed, and apply again if it returns.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from corpora.errors import InputError
from corpora.ids import match_ids
from corpora.notes import log
from corpora.records import Written
from indexer.analysis.layout import Layout, passage_digest
from indexer.analysis.passages import Passages
from indexer.model.model import Model
from indexer.model.presets import PRESETS
from indexer.model.supervision import WrittenPassage
from indexer.store.sql import Tables

_KIND = "written"

Searches = dict[str, list[str]]  # by the digest of their passage


def placed_written(
    tables: Tables, blank: Model, passages: Passages, given: Sequence[Written], *, stored: bool
) -> list[WrittenPassage]:
    """The passages that have searches. Those `given` for a passage replace any `stored` ones."""
    searches = stored_written(tables) if stored else {}
    if not (given or searches):
        return []
    digests = passage_digests(tables, passages)
    searches |= _by_passage(given, blank, passages, digests)
    if stale := sum(len(searches[digest]) for digest in searches.keys() - set(digests)):
        log.info(f"Written searches whose passage has changed or gone are set aside: {stale:,}.")
    return [
        WrittenPassage(row, digest, searches[digest])
        for row, digest in enumerate(digests)
        if digest in searches
    ]


def store_written(tables: Tables, written: Sequence[WrittenPassage]) -> None:
    searches = {digest: texts for _, digest, texts in written}
    for digest in stored_written(tables) if searches else ():
        if digest in searches:
            tables.delete_supervision_under(_KIND, [digest])
    rows = (([d, text], n) for d, texts in searches.items() for n, text in enumerate(texts))
    tables.put_supervision(_KIND, rows)


def erase_written(tables: Tables, layout: Layout) -> None:
    """Delete the searches whose passage no document holds."""
    unheld, layouts = set(stored_written(tables)), (layout, written_for(layout))
    for _, document in tables.documents() if unheld else ():
        unheld -= {passage_digest(document, *s[:2]) for own in layouts for s in own.cut(document)}
    for digest in unheld:
        tables.delete_supervision_under(_KIND, [digest])


def written_for(layout: Layout) -> Layout:
    """Only `auto` learns from them, whichever method the index has now."""
    return layout if layout.split else replace(layout, sections=PRESETS["auto"].sections)


def passage_digests(tables: Tables, passages: Passages) -> list[str]:
    digests, spans = [""] * len(passages), passages.spans.tolist()
    for _, document in tables.documents():
        for row in passages.rows_by_id.get(document.id, ()):
            digests[row] = passage_digest(document, *spans[row])
    return digests


def stored_written(tables: Tables) -> Searches:
    searches: Searches = {}
    for (digest, text), _ in sorted(tables.supervision(_KIND), key=lambda row: row[1]):
        searches.setdefault(digest, []).append(text)
    return searches


def _by_passage(
    given: Sequence[Written], blank: Model, passages: Passages, digests: Sequence[str]
) -> Searches:
    found: dict[str, dict[str, int]] = defaultdict(dict)  # The inner ones are ordered sets.
    by_id: dict[str, dict[str, int]] = defaultdict(dict)
    for id, searches, digest in filter(lambda entry: entry.searches, given):
        (found[digest] if digest else by_id[id]).update(dict.fromkeys(searches, 0))
    ids = list(by_id)
    respelt = match_ids({id: {id: 0} for id in ids}, passages.rows_by_id)
    missing = []
    for id in ids:
        if (rows := passages.rows_by_id.get(next(iter(respelt[id])))) is None:
            missing.append(id)
            continue
        for text, row in zip(by_id[id], _best_rows(blank, passages, rows, by_id[id]), strict=True):
            found[digests[row]][text] = 0
    if given and found.keys().isdisjoint(digests):
        cause = (
            f"they name ids such as {missing[0]!r}, and it has ids such as {passages.ids[0]!r}"
            if missing and len(passages)
            else "its passages differ from those that they were written for; run `write-queries`"
        )
        raise InputError(f"none of the written searches matches the index's documents: {cause}")
    if missing:
        log.warning(
            f"{len(missing):,} of the {len(ids):,} documents with written searches are not in the "
            f"index, such as {missing[0]!r}."
        )
    return {digest: list(texts) for digest, texts in found.items()}


def _best_rows(
    blank: Model, passages: Passages, rows: range, searches: dict[str, int]
) -> Iterator[int]:
    """For each search, the document's passage that holds most of what sets its words apart."""
    if len(rows) == 1:
        yield from [rows[0]] * len(searches)
        return
    counts = passages.counts[rows.start : rows.stop]
    for text in searches:
        columns = passages.vocabulary.find_all([t.term for t in blank.analyzer.tokens(text)])
        columns = columns[(columns >= 0) & ~passages.streams.is_stop[columns]]
        held = counts[:, columns].toarray()
        rarity = np.log((len(rows) + 1) / (np.count_nonzero(held, axis=0) + 0.5))
        yield rows[(held / (held + 1) @ rarity).argmax()]
