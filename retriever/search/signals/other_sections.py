"""The signal that looks past a document's best section."""

from collections.abc import Sequence

import numpy as np

from indexer.compiling import Twins, compiled
from retriever.search.first_stage import LEAST_DEPTH, FirstStage
from retriever.search.signals.group import SignalGroup

_POWER = 3  # so that a few good sections count for more than many poor ones
_ENOUGH = 0.5  # a smaller sum is not scaled up to 1, even if it is the largest


def _other_sections(stage: FirstStage) -> Sequence[np.ndarray]:
    """The sum over the document's sections among the best by terms, without its best one."""
    backend, rows = stage.backend, stage.candidates.rows
    if not backend.divides_documents or stage.model.settings.split:
        return [np.zeros(len(rows), np.float32)]
    best, scores = stage.by_terms
    documents, wanted = backend.document_keys(best[:LEAST_DEPTH]), backend.document_keys(rows)
    return [support.pick(backend.compiled)(documents, scores, stage.formula.term_scale, wanted)]


@compiled(brief=True)
def _support(
    documents: np.ndarray, scores: np.ndarray, scale: float, wanted: np.ndarray
) -> np.ndarray:
    """`documents` are those of the first so many `scores`, which are best first."""
    sums = np.zeros(len(wanted), np.float32)
    for place, document in enumerate(documents):
        earlier = 0
        for before in range(place):
            earlier += documents[before] == document
        if earlier:
            share = np.float32((scores[place] * scale) ** _POWER)
            for at in range(len(wanted)):
                sums[at] += share * (wanted[at] == document)
    most = np.float32(_ENOUGH)
    for own in sums:
        most = max(most, own)
    for at in range(len(sums)):
        sums[at] /= most
    return sums


def _support_plain(
    documents: np.ndarray, scores: np.ndarray, scale: float, wanted: np.ndarray
) -> np.ndarray:
    shares = (scores[: len(documents)] * np.float32(scale)) ** _POWER
    shares[np.unique(documents, return_index=True)[1]] = 0
    sums = (wanted[:, None] == documents) @ shares
    return sums / np.float32(max(sums.max(), _ENOUGH))


support = Twins(_support, _support_plain)

OTHER_SECTIONS = SignalGroup({"other sections": "other sections of it match too"}, _other_sections)
