"""The signal that looks past a document's best section."""

from collections.abc import Sequence

import numpy as np

from retriever.search.first_stage import LEAST_DEPTH, FirstStage, top
from retriever.search.signals.group import SignalGroup

_POWER = 3  # so that a few good sections count for more than many poor ones
_ENOUGH = 0.5  # a smaller sum is not scaled up to 1, even if it is the largest


def _other_sections(stage: FirstStage) -> Sequence[np.ndarray]:
    """The sum over the document's sections among the best by terms, without its best one."""
    backend, rows = stage.backend, stage.candidates.rows
    if not backend.divides_documents or stage.model.settings.split:
        return [np.zeros(len(rows), np.float32)]
    best = top(backend, *stage.by_terms, LEAST_DEPTH)
    shares = (stage.by_terms.scores[best] * stage.formula.term_scale) ** _POWER
    sums: dict[object, float] = {}
    documents = backend.document_keys(stage.by_terms.rows[best]).tolist()
    for document, share in zip(documents, shares.tolist(), strict=True):
        sums[document] = sums[document] + share if document in sums else 0.0
    support = [sums.get(document, 0.0) for document in backend.document_keys(rows).tolist()]
    return [np.array(support, np.float32) / max(*support, _ENOUGH)]


OTHER_SECTIONS = SignalGroup({"other sections": "other sections of it match too"}, _other_sections)
