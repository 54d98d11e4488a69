"""Cross-validation over judged queries: each is answered by a model that never saw it."""

from collections.abc import Iterator, Sequence
from hashlib import sha256

from corpora.errors import UsageError
from corpora.notes import progress
from corpora.records import Qrels, Queries, Run
from indexer.model.supervision import query_key
from retriever.api import Retriever
from retriever.evaluation import systems

CURVE_SHARES = (1 / 8, 1 / 4, 1 / 2)


def shuffled(text: str) -> bytes:
    """A sort key that looks random, and depends on neither a seed nor the order of a file."""
    return sha256(text.encode(errors="surrogatepass")).digest()


def deal(items: Sequence[str], count: int) -> Iterator[tuple[list[str], list[str]]]:
    """The items that each fold keeps, and those that it holds out.

    Items go to the folds in turn, so sorting them by class stratifies the folds. Unlike
    `StratifiedKFold`, this allows classes that are smaller than the number of folds.
    """
    for fold in range(count):
        kept = [item for place, item in enumerate(items) if place % count != fold]
        yield kept, list(items[fold::count])


class Folds:
    """Queries dealt into folds. Those with the same text stay together, or one would leak."""

    def __init__(self, queries: Queries, qrels: Qrels, count: int) -> None:
        self._queries, self._qrels = queries, qrels
        texts = {query: query_key(text) for query, text in queries.items()}
        useful = {text for query, text in texts.items() if max(qrels[query].values()) > 0}
        if count > len(useful):
            raise UsageError(
                f"{count} folds need as many different queries with a relevant document, "
                f"and there are {len(useful)}"
            )
        dealt = sorted(set(texts.values()), key=lambda text: (text not in useful, shuffled(text)))
        ids: dict[str, list[str]] = {text: [] for text in dealt}
        for query in sorted(queries):
            ids[texts[query]].append(query)
        self._rest: list[list[str]] = []
        self._held: list[list[str]] = []
        for kept, held in deal(dealt, count):
            self._rest.append([query for text in kept if text in useful for query in ids[text]])
            self._held.append([query for text in held for query in ids[text]])

    def size(self, share: float = 1) -> int:
        """How many queries a fold learns from, on average."""
        return round(sum(len(_first(rest, share)) for rest in self._rest) / len(self._rest))

    def run(self, retriever: Retriever, depth: int, exact: bool, share: float = 1) -> Run:
        """Answer each fold after learning from a share of the others. Smaller shares nest."""
        run: dict[str, dict[str, float]] = {}
        for number, (held, rest) in enumerate(zip(self._held, self._rest, strict=True), 1):
            taught = _first(rest, share)
            progress.info(
                "Fold %d of %d: %d queries to learn from", number, len(self._held), len(taught)
            )
            trial = systems.trial(
                retriever,
                queries={query: self._queries[query] for query in taught},
                qrels={query: self._qrels[query] for query in taught},
            )
            run |= trial.run({query: self._queries[query] for query in held}, depth, exact=exact)
        return run


def _first(queries: list[str], share: float) -> list[str]:
    return queries[: max(1, round(share * len(queries)))]
