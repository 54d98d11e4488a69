"""Documents to the passages that a model scores, with their vectors."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice

import numpy as np

from corpora.errors import InputError
from corpora.records import Document
from indexer.analysis.passages import Encoded, Passages
from indexer.encoders.arrays import check_count
from indexer.encoders.encoder import changed_encoder
from indexer.index.snapshot import Snapshot
from indexer.model.blank import same_encoder
from indexer.model.model import Model
from indexer.store.sql import Tables
from indexer.write.encoding import Encoding, Fetch, live_rows, passage_texts

# Vectors from elsewhere may have been made from a text that was cut or joined another way, so they
# need only resemble the encoder's. Those of an unrelated model have a cosine near 0.
_LEAST_LIKENESS = 0.5
_COMPARED = 4  # passages


def analyze_unstored(
    documents: Mapping[int, Document], model: Model, vectors: np.ndarray | None = None
) -> Passages:
    passages = Passages.build(documents.items(), model.analyzer, model.layout)
    return with_vectors(passages, model, lambda _: documents, vectors)


def with_vectors(
    passages: Passages,
    model: Model,
    fetch: Fetch,
    vectors: np.ndarray | None = None,
    encoding: Encoding | None = None,
) -> Passages:
    """The passages with the given `vectors`, which are one for each document, or else encoded.

    `fetch` gives the documents again for the encoder, so that they need not all be held.
    """
    if vectors is not None:
        return _with_given_vectors(passages, model, fetch, vectors)
    if model.settings.encoder is None:
        return replace(passages, encodings=passages.encodings[:, :0])
    encoding = encoding or Encoding(model)
    encoding.prepare(passages.numbers, passages.spans, fetch, {})
    return replace(passages, encodings=encoding.run(fetch))


def analyze_again(
    snapshot: Snapshot,
    tables: Tables,
    model: Model,
    encoding: Encoding | None = None,
    *,
    from_text: bool = False,
    first: int = 0,
) -> Passages:
    """An index's passages under a new model, from the document with the number `first` on.

    It needs no source file, and no second encoding.
    """
    old, fetch = snapshot.model, tables.documents_by_number
    if not snapshot.size:
        return Passages.build((), model.analyzer, model.layout)
    if old.analyzer is model.analyzer and old.layout == model.layout and not (from_text or first):
        passages = snapshot.passages()
    else:
        passages = Passages.build(tables.documents(first), model.analyzer, model.layout)
    if not keeps_vectors(old, model):
        return with_vectors(passages, model, fetch, encoding=encoding)
    if model.can_encode and not old.recognises_encoder:
        check_stored_vectors(snapshot, model, fetch)
    stored = [Encoded(each.numbers, each.spans, each.encodings) for each in snapshot.segments]
    return passages.with_encodings_of(stored)


def keeps_vectors(old: Model, new: Model) -> bool:
    """Vectors that were made elsewhere are kept under any encoder, as none could restore them."""
    from_elsewhere = bool(old.encoder_identity and old.encoder_identity.is_unknown)
    return new.settings.encoder is not None and (from_elsewhere or same_encoder(old, new))


def check_stored_vectors(snapshot: Snapshot, model: Model, fetch: Fetch) -> None:
    """For an index that has no record of its encoder, see that the model's made its vectors."""
    old = snapshot.model
    if model.encoding_width != old.encoding_width:
        difference = f"its vectors have {model.encoding_width} dimensions, not {old.encoding_width}"
        raise changed_encoder(str(model.settings.encoder), difference)
    for segment, live in islice(live_rows(snapshot), 1):
        sample = live[_sample(segment.numbers[live])]
        texts = list(passage_texts(segment.numbers[sample], segment.spans[sample], fetch))
        if _likeness(model, texts, segment.encodings[sample]) < _LEAST_LIKENESS:
            raise changed_encoder(
                str(model.settings.encoder), "it gives the stored documents other vectors"
            )


def _with_given_vectors(
    passages: Passages, model: Model, fetch: Fetch, vectors: np.ndarray
) -> Passages:
    """Each passage of a document gets that document's vector."""
    numbers, owners = np.unique(passages.numbers, return_inverse=True)
    check_count(vectors, len(numbers), "documents")
    encodings = model.checked_vectors(vectors).astype(np.float16, copy=False)[owners]
    if model.can_encode:
        rows = _sample(passages.numbers)
        texts = list(passage_texts(passages.numbers[rows], passages.spans[rows], fetch))
        if (likeness := _likeness(model, texts, encodings[rows])) < _LEAST_LIKENESS:
            raise InputError(
                f"the given vectors are unlike those that {model.settings.encoder} makes of the "
                f"same documents (a cosine of {likeness:.2f}); they come from another model, or "
                "are in another order"
            )
    return replace(passages, encodings=encodings)


def _sample(numbers: np.ndarray) -> np.ndarray:
    """The first rows of a few documents, spread over those that have the fewest passages."""
    _, firsts, counts = np.unique(numbers, return_index=True, return_counts=True)
    firsts = firsts[counts == counts.min(initial=len(numbers))]
    return firsts[np.linspace(0, len(firsts) - 1, min(_COMPARED, len(firsts))).astype(int)]


def _likeness(model: Model, texts: list[str], vectors: np.ndarray) -> float:
    """The mean cosine with the encoder's own vectors. Zero vectors say nothing either way."""
    own = model.encode(texts, query=False)
    telling = own.any(axis=1) & vectors.any(axis=1)
    return float((own * vectors).sum(axis=1)[telling].mean()) if telling.any() else 1.0
