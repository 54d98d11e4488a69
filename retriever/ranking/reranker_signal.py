"""The reranker's signal. It reads only the candidates that the other signals put first."""

import numpy as np

from indexer.arrays.ordering import best_places
from retriever.ranking.head import Head

RERANKER = "reranker"
DEPTH = 20


def reranker_signal(head: Head, scores: np.ndarray) -> np.ndarray:
    """It starts from 0 at the worst that was read, so none falls behind one that was not."""
    signal = np.zeros(len(scores), np.float32)
    if len(scores):
        places, log_odds = read_by_reranker(head, scores)
        signal[places] = log_odds - log_odds.min()
    return signal


def read_by_reranker(head: Head, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places of the best candidates by `scores`, and the reranker's log-odds for each."""
    places = best_places(scores, head.evidence.keys(), DEPTH)
    documents, is_divided = head.evidence.documents(), head.model.layout.divides_documents
    spans, texts = head.evidence.spans() if is_divided else None, []
    for place in places:
        span = slice(None) if spans is None else slice(*spans[place])
        document = documents[place]
        texts.append(f"{document.title} {document.text[span]}".strip() if document else "")
    return places, head.model.reranker.log_odds(head.plan.wording, texts)
