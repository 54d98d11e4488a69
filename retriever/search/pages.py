"""Rankings that begin alike however long they are, so that pages never overlap or skip."""

from collections.abc import Callable

import numpy as np

from indexer.model.model import Model
from retriever.backends.interface import Backend, Scored
from retriever.query.request import Request
from retriever.search.last_stage import TAIL, Ranking, Signals

Rank = Callable[[Request], Ranking]

_FIRST_TIER = 50  # hits; up to here, the first stage's depth does not depend on k
_GROWTH = 4


def in_tiers(rank: Rank, model: Model, backend: Backend, request: Request) -> Ranking:
    """The best `request.k` hits, as the start of one order that does not depend on `k`.

    An approximate vector index finds more when it is asked for more, and what it adds may belong
    on an earlier page. So it is asked only for fixed numbers of hits, and each tier adds those that
    the tiers before it lack.
    """
    if request.exact or not (backend.approximate and model.spaces):
        return rank(request)
    size = max(model.config.last_stage_depth, _FIRST_TIER)
    ranking = tier = rank(request._replace(k=size))
    while len(ranking.rows) < request.k and len(tier.rows) >= size:
        size *= _GROWTH
        tier = rank(request._replace(k=size))
        shown = set(identities(model, backend, ranking.rows, request))
        is_new = [hit not in shown for hit in identities(model, backend, tier.rows, request)]
        ranking = followed_by(ranking, tier.take(np.flatnonzero(is_new)))
    return ranking.take(slice(request.k))


def followed_by(first: Ranking, second: Ranking) -> Ranking:
    """The second one's scores are lowered where they would break the order."""
    names = list(dict.fromkeys([*first.parts.names, *second.parts.names, TAIL]))
    scores = np.concatenate([first.scores, second.scores])
    values = np.zeros((len(scores), len(names)), np.float32)
    for ranking, start in ((first, 0), (second, len(first.rows))):
        columns = [names.index(name) for name in ranking.parts.names]
        values[start : start + len(ranking.rows), columns] = ranking.parts.values
    ordered = np.minimum.accumulate(scores)
    values[:, names.index(TAIL)] += ordered - scores
    rows = np.concatenate([first.rows, second.rows])
    confidences = None
    if first.confidences is not None and second.confidences is not None:
        confidences = np.concatenate([first.confidences, second.confidences])
    return Ranking(rows, ordered, Signals(names, values), first.head, confidences)


def unscored(listed: Scored) -> Ranking:
    """Rows that are in their order already, and that no last stage has seen. None is in doubt."""
    count = len(listed.rows)
    return Ranking(*listed, Signals([], np.zeros((count, 0), np.float32)), 0, np.ones(count))


def identities(model: Model, backend: Backend, rows: np.ndarray, request: Request) -> list:
    """What makes two hits the same one. A document's best section may differ between tiers."""
    keys = backend.document_keys(rows).tolist()
    if request.group or not (model.settings.split and len(rows)):
        return keys
    return list(zip(keys, backend.spans(rows)[:, 0].tolist(), strict=True))
