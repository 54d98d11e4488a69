"""Stored format 1. Every name and number here is fixed for good."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from indexer.analysis.analyzer import Analyzer
from indexer.index.segment import Segment
from indexer.index.vectors import Factors
from indexer.model.config import RankingConfig
from indexer.model.judged import Judged, SparseRows
from indexer.model.model import Model
from indexer.model.spaces import Anchors, Space
from indexer.model.weighting import Bm25
from indexer.settings import Settings
from indexer.store.packs import Arrays, nested, under
from indexer.strings import Strings, Vocabulary

# This format stores only a method's name. These are the rankings that the names stood for.
_RANKINGS = {
    "auto": RankingConfig(
        supervision="optional",
        term_weighting="bm25",
        bm25=Bm25(k1=1.2, b=0.6, title_weight=3),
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
_SETTINGS = (
    *("method", "labels", "rank", "basis", "gamma", "seed", "encoder", "compress"),
    *("language", "stemmer", "split", "id_field", "title_field", "text_field"),
)


def model_header(model: Model) -> dict[str, Any]:
    usual = asdict(Settings())
    return {
        "settings": {name: getattr(model.settings, name) for name in _SETTINGS}
        | {name: value for name, value in asdict(model.settings).items() if value != usual[name]},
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
    analysis, judged = header["analysis"], header["judged"]
    return Model(
        settings=Settings(**header["settings"]),
        config=_RANKINGS[header["settings"]["method"]],
        analyzer=Analyzer(analysis["language"], analysis["stemmer"], analysis["stop_words"]),
        vocabulary=Vocabulary(under("vocabulary", arrays)),
        frequencies=arrays["frequencies"],
        burstiness=arrays["burstiness"],
        size=header["size"],
        average_length=header["average_length"],
        spaces=tuple(read_space(space, under(space["kind"], arrays)) for space in header["spaces"]),
        judged=judged and read_judged(judged["weight"], under("judged", arrays)),
        taught=Strings(under("taught", arrays)),
        report=header["report"],
    )


def space_arrays(space: Space) -> Arrays:
    held = {"basis": space.basis, "encoder_basis": space.encoder_basis, "root": space.root}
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


def segment_arrays(segment: Segment) -> Arrays:
    arrays = {
        "starts": segment.starts,
        "rows": segment.rows,
        "counts": segment.counts,
        "lengths": segment.lengths,
        "total_length": np.array([segment.total_length], np.float64),
        "empty_rows": segment.empty_rows,
        "norms": segment.norms,
        "numbers": segment.numbers,
        "spans": segment.spans,
        "encodings": segment.encodings,
        "ties": segment.ties,
        "judged_rows": segment.judged_rows,
        "judged_slots": segment.judged_slots,
    }
    return (
        arrays | nested("vocabulary", segment.vocabulary.arrays) | nested("ids", segment.ids.arrays)
    )


def read_segment(arrays: Arrays, factors: Factors | None) -> Segment:
    return Segment(
        vocabulary=Vocabulary(under("vocabulary", arrays)),
        starts=arrays["starts"],
        rows=arrays["rows"],
        counts=arrays["counts"],
        lengths=arrays["lengths"],
        total_length=float(arrays["total_length"][0]),
        empty_rows=arrays["empty_rows"],
        norms=arrays["norms"],
        ids=Strings(under("ids", arrays)),
        numbers=arrays["numbers"],
        spans=arrays["spans"],
        encodings=arrays["encodings"],
        ties=arrays["ties"],
        judged_rows=arrays["judged_rows"],
        judged_slots=arrays["judged_slots"],
        factors=factors,
    )
