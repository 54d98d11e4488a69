"""Stored format 2. A name that is listed here keeps its meaning for good."""

from collections.abc import Mapping
from dataclasses import astuple, replace
from typing import Any

import numpy as np

from indexer.analysis.analyzer import Analyzer
from indexer.analysis.sections import SectionSizes
from indexer.analysis.token_streams import TokenStreams
from indexer.arrays.named_arrays import Arrays, nested, under
from indexer.encoders import EncoderIdentity
from indexer.fields.columns import Columns
from indexer.index.lexicon import Lexicon
from indexer.index.postings import CompressedPostings
from indexer.index.segment import Segment
from indexer.index.stored_streams import CompressedStreams
from indexer.index.vectors import Factors
from indexer.model.boosts import Boost
from indexer.model.config import RankingConfig
from indexer.model.model import Model
from indexer.model.settings import Settings
from indexer.model.weighting import Bm25
from indexer.store import format1
from indexer.store.format2_supervised import read_supervised, supervised_arrays, supervised_header

SETTINGS = (
    *format1.SETTINGS,
    *("include", "exclude", "encoding", "query_prompt", "passage_prompt", "weight"),
    "synonyms",
    "boost",
)
CONFIG = (
    *("supervision", "field_weights", "sections", "stop_words", "short_query_length"),
    "expands_words",
    *("term_weighting", "bm25", "burstiness", "relative_terms"),
    *("all_terms_bonus", "all_terms_limit"),
    *("factors", "rank", "basis_terms", "centred", "neighbour_weight"),
    *("lsa_weight", "encoder_weight", "feedback_weight", "feedback_hits", "feedback_power"),
    *("rival_depth", "verdict_weight", "class_query_length", "class_weight_range"),
    *("last_stage_depth", "signal_weights"),
    "boost_weight",
    *("confidence_weights", "usual_cosine"),
)
ENCODER = (
    *("name", "dimension", "fingerprint", "revision", "weights", "weights_revision", "output"),
    *("query_prompt", "passage_prompt", "probe"),
)
BOOST = ("field", "reversed", "kind", "example", "points", "shares")
_POSTINGS = ("starts", "gap_starts", "gaps", "codes", "count_values")


def model_header(model: Model) -> dict[str, Any]:
    config, encoder = model.config, model.encoder_identity
    return format1.model_header(model) | {
        "settings": _named(model.settings, SETTINGS),
        "analysis": model.analyzer.setup,
        "config": _named(config, CONFIG)
        | {"sections": config.sections and astuple(config.sections)}
        | {"boosts": [_named(boost, BOOST) for boost in config.boosts]},
        "encoder": encoder and _named(encoder, ENCODER),
        "supervised": supervised_header(model.supervised),
    }


def model_arrays(model: Model) -> Arrays:
    return dict(format1.model_arrays(model)) | nested(
        "supervised", supervised_arrays(model.supervised)
    )


def read_model(header: Mapping[str, Any], arrays: Arrays) -> Model:
    config = dict(header["config"])
    config["bm25"] = Bm25(*config["bm25"])
    config["sections"] = config["sections"] and SectionSizes(*config["sections"])
    config["class_weight_range"] = tuple(config["class_weight_range"])
    config["boosts"] = tuple(
        Boost(**boost | {"points": tuple(boost["points"]), "shares": tuple(boost["shares"])})
        for boost in config.get("boosts", ())
    )
    return Model(
        settings=Settings(**header["settings"]),
        config=RankingConfig(**config),
        analyzer=Analyzer.from_setup(header["analysis"]),
        encoder_identity=header["encoder"] and EncoderIdentity(**header["encoder"]),
        supervised=read_supervised(header.get("supervised", {}), under("supervised", arrays)),
        **format1.read_learned(header, arrays),
    )


def segment_arrays(segment: Segment, model: Model) -> Arrays:
    postings, streams = segment.postings, segment.streams
    assert isinstance(postings, CompressedPostings) and isinstance(streams, CompressedStreams)
    assert segment.columns
    tokens = streams.table.arrays
    tokens["forms.offsets"] = _in_32_bits(tokens["forms.offsets"])
    if _is_same(segment.vocabulary.arrays, model.vocabulary.arrays):  # as after a build or `learn`
        tokens = {name: a for name, a in tokens.items() if not name.startswith("vocabulary.")}
    passages = format1.passage_arrays(segment) | {"spans": _in_32_bits(segment.spans)}
    columns = {**segment.columns.arrays, "numbers": _in_32_bits(segment.columns.numbers)}
    return (
        passages
        | nested("postings", _named(postings, _POSTINGS))
        | nested("tokens", tokens)
        | nested("streams", {"data": streams.data, "starts": streams.starts})
        | nested("lexicon", segment.lexicon.arrays)
        | nested("columns", columns)
    )


def read_segment(arrays: Arrays, factors: Factors | None, model: Model) -> Segment:
    tokens, models_own = under("tokens", arrays), nested("vocabulary", model.vocabulary.arrays)
    table = TokenStreams.from_arrays(models_own | tokens, len(model.config.field_weights))
    if "vocabulary.bytes" not in tokens:
        table = replace(table, vocabulary=model.vocabulary)
    return Segment(
        vocabulary=table.vocabulary,
        postings=CompressedPostings(**under("postings", arrays)),
        streams=CompressedStreams(table, arrays["streams.data"], arrays["streams.starts"]),
        stored_lexicon=Lexicon(table.forms, under("lexicon", arrays)),
        factors=factors,
        columns=Columns(under("columns", arrays)),
        **format1.read_passages(arrays),
    )


def _is_same(first: Arrays, second: Arrays) -> bool:
    return all(np.array_equal(array, second[name]) for name, array in first.items())


def _in_32_bits(values: np.ndarray) -> np.ndarray:
    return values.astype(np.int32) if values.max(initial=0) < 2**31 else values


def _named(record: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}
