"""Rerank a whole run."""

from collections.abc import Sequence
from pathlib import Path

from corpora.errors import InputError
from corpora.folders import list_files
from corpora.ids import escape, match_ids, match_query_ids
from corpora.notes import log, progress
from corpora.records import Document, Queries, Run
from corpora.skipped import Skipped
from corpora.sources import read_file
from indexer.write.intake import fields_of
from retriever.api import Retriever
from retriever.saved_model import SavedModel


def rerank_run(
    ranker: Retriever | SavedModel,
    run: Run,
    queries: Queries,
    corpus: Sequence[Path],
    min_confidence: float | None = None,
) -> Run:
    """A candidate with no text, in the index or in `corpus`, goes last in its old order.

    Nothing speaks for such a candidate, so any `min_confidence` above 0 drops it.
    """
    queries = match_query_ids(queries, run)
    if missing := [query for query in run if query not in queries]:
        raise InputError(f"the run's query {missing[0]!r} is not among the queries")
    wanted = {escape(id) for scores in run.values() for id in scores}
    settings, skipped = ranker.model.settings, Skipped()
    texts: dict[str, Document | str] = {
        document.id: document
        for file in list_files(corpus, skipped=skipped)
        for document in read_file(file, fields_of(settings), skipped, settings.encoding)
        if escape(document.id) in wanted
    }
    if isinstance(ranker, Retriever):
        texts |= {id: id for id in ranker.ids() if escape(id) in wanted}
    run = match_ids(run, texts)
    unknown = sorted({id for scores in run.values() for id in scores if id not in texts})
    if not texts:
        raise InputError(f"no document of the run is known, such as {unknown[0]!r}; see --corpus")
    if unknown:
        fate = "are dropped" if min_confidence else "go last"
        log.warning(f"{len(unknown):,} candidates have no text and {fate}, such as {unknown[0]!r}.")
    reranked = {}
    for done, (query, scores) in enumerate(run.items()):
        progress.info("Reranking: %s of %s", f"{done:,}", f"{len(run):,}")
        ids = sorted(scores, key=scores.__getitem__, reverse=True)
        known = [texts[id] for id in ids if id in texts]
        hits = ranker.rerank(queries[query], known, min_confidence=min_confidence)
        last = hits[-1].score if hits else 0.0
        rest = {id: last - place for place, id in enumerate((i for i in ids if i not in texts), 1)}
        reranked[query] = {hit.id: hit.score for hit in hits} | ({} if min_confidence else rest)
    return reranked
