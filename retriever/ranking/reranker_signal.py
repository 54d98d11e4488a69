"""The reranker's signal. It reads only the candidates that the other signals put first."""

import numpy as np

from indexer.arrays.ordering import best_places
from retriever.ranking.head import Head

RERANKER = "reranker"
DEPTH = 20


def reranker_log_odds(head: Head, scores: np.ndarray) -> np.ndarray:
    """Those that it does not read get the worst of its figures, so that they pass none."""
    if not len(scores):
        return np.zeros(0, np.float32)
    places = best_places(scores, head.evidence.keys(), DEPTH)
    documents, is_divided = head.evidence.documents(), head.model.layout.divides_documents
    spans, texts = head.evidence.spans() if is_divided else None, []
    for place in places:
        span = slice(None) if spans is None else slice(*spans[place])
        document = documents[place]
        texts.append(f"{document.title} {document.text[span]}".strip() if document else "")
    read = head.model.reranker.log_odds(head.plan.wording, texts)
    log_odds = np.full(len(scores), read.min(), np.float32)
    log_odds[places] = read
    return log_odds


def reranker_signal(log_odds: np.ndarray) -> np.ndarray:
    """It is 0 for a candidate that was not read."""
    return log_odds - log_odds.min(initial=np.inf)
