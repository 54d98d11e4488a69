"""Stored format 1. Every name and number here is fixed for good."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from indexer.analysis.analyzer import Analyzer
from indexer.analysis.token_streams import TokenStreams
from indexer.arrays.lazy_sparse import sparse
from indexer.arrays.named_arrays import Arrays, nested, under
from indexer.arrays.ragged import offsets
from indexer.arrays.strings import Strings, Vocabulary
from indexer.index.postings import PostingLists
from indexer.index.segment import Segment
from indexer.index.vectors import Factors
from indexer.model.config import RankingConfig
from indexer.model.judged import Judged
from indexer.model.model import Model
from indexer.model.presets import PRESETS
from indexer.model.settings import Settings
from indexer.model.spaces import Anchors, Space
from indexer.model.sparse_rows import SparseRows
from indexer.model.weighting import Bm25

# This format stores only a method's name. These are the rankings that the names stood for.
_RANKINGS = {
    "auto": RankingConfig(
        supervision="optional",
        term_weighting="bm25",
        bm25=Bm25(k1=1.2, b=0.6),
        field_weights={"title": 3.0, "body": 1.0},
        burstiness=True,
        relative_terms=True,
        all_terms_bonus=0.75,
        factors="cosine",
        neighbour_weight=0.7,
        feedback_hits=5,
    ),
    "hdilr": RankingConfig(
        supervision="required", term_weighting="tfidf", factors="identity-plus-low-rank"
    ),
    "hdlr": RankingConfig(supervision="required", factors="low-rank"),
    "lsa": RankingConfig(factors="cosine"),
    "tfidf": RankingConfig(term_weighting="tfidf"),
    "bm25": RankingConfig(term_weighting="bm25"),
}
# In this order, since a Solr collection is named after a checksum of the header.
SETTINGS = (
    *("method", "labels", "rank", "basis", "gamma", "seed", "encoder", "compress"),
    *("language", "stemmer", "split", "id_field", "title_field", "text_field"),
)
_PASSAGE_ARRAYS = (
    *("lengths", "empty_rows", "norms", "numbers", "spans", "encodings", "ties"),
    *("judged_rows", "judged_slots"),
)
# A count is 16 bits: the low 12 say how often the term is in the title and the text together, and
# the high 4 how often in the title alone. Each stops at its largest value.
_TITLE_SHIFT = 12
_TOTAL_MASK = (1 << _TITLE_SHIFT) - 1


def model_header(model: Model) -> dict[str, Any]:
    return {
        "settings": {name: getattr(model.settings, name) for name in SETTINGS},
        "analysis": {
            "language": model.analyzer.language,
            "stemmer": model.analyzer.stemmer,
            "stop_words": sorted(model.analyzer.stop_words),
        },
        "size": model.size,
        "average_length": model.average_length,
        "spaces": [
            {"kind": space.kind, "weight": space.weight, "feedback": space.feedback}
            for space in model.spaces
        ],
        "judged": model.judged and {"weight": model.judged.weight},
        "report": model.report,
    }


def model_arrays(model: Model) -> Arrays:
    arrays = {"frequencies": model.frequencies, "burstiness": model.burstiness}
    arrays |= nested("vocabulary", model.vocabulary.arrays) | nested("taught", model.taught.arrays)
    for space in model.spaces:
        arrays |= nested(space.kind, space_arrays(space))
    return arrays | nested("judged", judged_arrays(model.judged) if model.judged else {})


def read_model(header: Mapping[str, Any], arrays: Arrays) -> Model:
    method = header["settings"]["method"]
    # Confidence is no part of a ranking, so an old index may as well have the present weights.
    config = replace(_RANKINGS[method], confidence_weights=PRESETS[method].confidence_weights)
    return Model(
        settings=Settings(**header["settings"]),
        config=config,
        analyzer=Analyzer.from_setup(header["analysis"]),
        **read_learned(header, arrays),
    )


def read_learned(header: Mapping[str, Any], arrays: Arrays) -> dict[str, Any]:
    """The fields of a model that a blank one lacks."""
    judged = header["judged"]
    return {
        "vocabulary": Vocabulary(under("vocabulary", arrays)),
        "frequencies": arrays["frequencies"],
        "burstiness": arrays["burstiness"],
        "size": header["size"],
        "average_length": header["average_length"],
        "spaces": tuple(read_space(s, under(s["kind"], arrays)) for s in header["spaces"]),
        "judged": judged and read_judged(judged["weight"], under("judged", arrays)),
        "taught": Strings(under("taught", arrays)),
        "report": header["report"],
    }


def space_arrays(space: Space) -> Arrays:
    held = {"basis": space.basis, "encoder_basis": space.encoder_basis, "root": space.root}
    held["scales"] = space.scales  # Only format 2 has any.
    if space.anchors:
        held |= {"slots": space.anchors.slots, "pulls": space.anchors.pulls}
        held |= nested("anchored", space.anchors.documents.arrays)
    return {name: array for name, array in held.items() if array is not None}


def read_space(header: Mapping[str, Any], arrays: Arrays) -> Space:
    anchors = None
    if "pulls" in arrays:
        anchors = Anchors(Vocabulary(under("anchored", arrays)), arrays["slots"], arrays["pulls"])
    return Space(
        kind=header["kind"],
        basis=arrays["basis"],
        encoder_basis=arrays.get("encoder_basis"),
        scales=arrays.get("scales"),
        root=arrays.get("root"),
        anchors=anchors,
        weight=header["weight"],
        feedback=header["feedback"],
    )


def judged_arrays(judged: Judged) -> Arrays:
    return (
        {"answers": judged.answers, "emphasis": judged.term_emphasis}
        | nested("postings", _sparse_arrays(judged.postings))
        | nested("verdicts", _sparse_arrays(judged.verdicts))
        | nested("documents", judged.documents.arrays)
        | nested("terms", judged.terms.arrays)
        | nested("texts", judged.texts.arrays)
    )


def read_judged(weight: float, arrays: Arrays) -> Judged:
    return Judged(
        documents=Vocabulary(under("documents", arrays)),
        answers=arrays["answers"],
        terms=Vocabulary(under("terms", arrays)),
        postings=_read_sparse(under("postings", arrays)),
        term_emphasis=arrays["emphasis"],
        texts=Vocabulary(under("texts", arrays)),
        verdicts=_read_sparse(under("verdicts", arrays)),
        weight=weight,
    )


def _sparse_arrays(rows: SparseRows) -> Arrays:
    return {"starts": rows.starts, "columns": rows.columns, "values": rows.values}


def _read_sparse(arrays: Arrays) -> SparseRows:
    return SparseRows(arrays["starts"], arrays["columns"], arrays["values"])


def segment_arrays(segment: Segment, model: Model) -> Arrays:
    streams = segment.passages(model.layout).streams
    in_all, in_title = (streams.counts(weights, False) for weights in ((1, 1), (1, 0)))
    in_all.data = np.minimum(in_all.data, _TOTAL_MASK)
    in_title.data = np.minimum(in_title.data, 0xFFFF >> _TITLE_SHIFT) * (1 << _TITLE_SHIFT)
    postings = (in_all + in_title).tocsc()
    arrays = {
        "starts": postings.indptr.astype(np.int64),
        "rows": postings.indices.astype(np.uint32),
        "counts": postings.data.astype(np.uint16),
    }
    return arrays | nested("vocabulary", segment.vocabulary.arrays) | passage_arrays(segment)


def read_segment(arrays: Arrays, factors: Factors | None, model: Model) -> Segment:
    vocabulary, passages = Vocabulary(under("vocabulary", arrays)), read_passages(arrays)
    rows, title_weight = arrays["rows"].view(np.int32), model.config.field_weights["title"]
    postings = _PackedPostings(arrays["starts"], rows, arrays["counts"], title_weight)
    streams = _BagsOfWords(vocabulary, postings, len(passages["lengths"]))
    return Segment(
        vocabulary=vocabulary, postings=postings, streams=streams, factors=factors, **passages
    )


def passage_arrays(segment: Segment) -> dict[str, np.ndarray]:
    arrays = {name: getattr(segment, name) for name in _PASSAGE_ARRAYS}
    arrays["total_length"] = np.array([segment.total_length], np.float64)
    return arrays | nested("ids", segment.ids.arrays)


def read_passages(arrays: Arrays) -> dict[str, Any]:
    """The fields of a segment that say something of each passage."""
    others = {
        "total_length": float(arrays["total_length"][0]),
        "ids": Strings(under("ids", arrays)),
    }
    return {name: arrays[name] for name in _PASSAGE_ARRAYS} | others


@dataclass(frozen=True, eq=False)
class _PackedPostings:
    """Term t is in the passages `rows[starts[t] : starts[t + 1]]`, as often as `counts` says."""

    starts: np.ndarray
    rows: np.ndarray
    counts: np.ndarray
    title_weight: float

    def frequency(self, term: int) -> int:
        return self.starts.item(term + 1) - self.starts.item(max(term, 0))

    def frequencies(self, terms: np.ndarray) -> np.ndarray:
        return self.starts[terms + 1] - self.starts[np.maximum(terms, 0)]

    def read(self, terms: np.ndarray, compiled: bool) -> PostingLists:
        spans = [slice(self.starts[term], self.starts[term + 1]) for term in terms[terms >= 0]]
        rows, packed = (
            np.concatenate([array[:0], *(array[span] for span in spans)])
            for array in (self.rows, self.counts)
        )
        counts = (packed >> _TITLE_SHIFT) * np.float32(self.title_weight - 1)
        counts += packed & _TOTAL_MASK
        return PostingLists(rows, counts, offsets(self.frequencies(terms)))


@dataclass(frozen=True, eq=False)
class _BagsOfWords:
    """This format has no positions, so a passage's tokens are its terms in any order."""

    vocabulary: Vocabulary
    postings: _PackedPostings
    passages: int

    def read(self, rows: np.ndarray, compiled: bool) -> TokenStreams:
        postings, shape = self.postings, (self.passages, len(self.vocabulary))
        in_title = postings.counts >> _TITLE_SHIFT
        fields = [
            sparse.csc_array((counts, postings.rows, postings.starts), shape).tocsr()[rows]
            for counts in (in_title, (postings.counts & _TOTAL_MASK) - in_title)
        ]
        return TokenStreams.from_counts(self.vocabulary, fields)
