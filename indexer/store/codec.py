"""The stored format: how a model and a segment become arrays and JSON, and back.

The names of their fields are stored, so a change to those after a release needs a new `FORMAT`
and a migration.
"""

from collections.abc import Mapping
from dataclasses import asdict, astuple, replace
from typing import Any, NamedTuple

import numpy as np

from indexer.analysis.analyzer import Analyzer
from indexer.analysis.layout import WrittenSearches
from indexer.analysis.sections import SectionSizes
from indexer.analysis.token_streams import TokenStreams
from indexer.arrays.named_arrays import Arrays, nested, under
from indexer.arrays.strings import Strings, Vocabulary
from indexer.encoders import EncoderIdentity
from indexer.fields.columns import Columns
from indexer.index.lexicon import Lexicon
from indexer.index.postings import Postings
from indexer.index.segment import Segment
from indexer.index.stored_streams import StoredStreams
from indexer.index.vectors import Factors
from indexer.model.boosts import Boost
from indexer.model.classifier import Classifier
from indexer.model.config import RankingConfig
from indexer.model.model import Model
from indexer.model.settings import Settings
from indexer.model.similar_queries import SimilarQueries
from indexer.model.spaces import Space
from indexer.model.sparse_rows import SparseRows
from indexer.model.supervised import SupervisedParts
from indexer.model.trained_projection import TrainedProjection
from indexer.model.verdicts import Verdicts
from indexer.model.weighting import Bm25


class _Part(NamedTuple):
    """The names of a supervised part's fields, by how each is stored."""

    kind: type
    numbers: tuple[str, ...] = ()  # in the header
    arrays: tuple[str, ...] = ()
    tables: Mapping[str, type[Strings]] = {}
    matrices: tuple[str, ...] = ()


_PARTS = {
    "classifier": _Part(
        Classifier,
        numbers=("weight", "document_length", "sharpness"),
        arrays=("keys", "idf", "weights", "encoder_weights", "codes"),
        tables={"documents": Vocabulary},
        matrices=("labels",),
    ),
    "projection": _Part(
        TrainedProjection,
        numbers=("weight",),
        arrays=("basis", "scales"),
        tables={"query_terms": Vocabulary},
    ),
    "similar_queries": _Part(
        SimilarQueries,
        arrays=("scales",),
        tables={"terms": Vocabulary, "documents": Vocabulary},
        matrices=("postings", "judgments"),
    ),
    "verdicts": _Part(
        Verdicts,
        arrays=("starts", "text_numbers", "slots", "offsets", "grades"),
        tables={"wordings": Vocabulary, "texts": Strings, "documents": Vocabulary},
    ),
    "written": _Part(WrittenSearches, tables={"digests": Vocabulary, "texts": Strings}),
}
_SPACE_ARRAYS = ("basis", "encoder_basis", "root", "scales", "centre")
_BOOST = ("field", "reversed", "kind", "example", "points", "shares")
_PASSAGE_ARRAYS = ("lengths", "empty_rows", "norms", "numbers", "spans", "encodings", "ties")


def model_header(model: Model) -> dict[str, Any]:
    config, encoder = model.config, model.encoder_identity
    return {
        "settings": asdict(model.settings),
        "analysis": model.analyzer.setup,
        "config": vars(config)
        | {"sections": config.sections and astuple(config.sections)}
        | {"boosts": [_named(boost, _BOOST) for boost in config.boosts]},
        "encoder": encoder and asdict(encoder),
        "size": model.size,
        "average_length": model.average_length,
        "spaces": [
            _named(space, ("kind", "weight", "stretch", "feedback")) for space in model.spaces
        ],
        "supervised": {
            name: _named(part, stored.numbers)
            for name, stored in _PARTS.items()
            if (part := getattr(model.supervised, name))
        },
        "report": model.report,
        "published_as": model.published_as,
    }


def model_arrays(model: Model) -> Arrays:
    arrays = {"frequencies": model.frequencies, "burstiness": model.burstiness}
    arrays |= nested("vocabulary", model.vocabulary.arrays) | nested("taught", model.taught.arrays)
    for space in model.spaces:
        held = _named(space, _SPACE_ARRAYS)
        arrays |= nested(space.kind, {name: a for name, a in held.items() if a is not None})
    for name, stored in _PARTS.items():
        if part := getattr(model.supervised, name):
            own = _named(part, stored.arrays)
            for field in stored.tables:
                own |= nested(field, getattr(part, field).arrays)
            for field in stored.matrices:
                own |= nested(field, getattr(part, field)._asdict())
            arrays |= nested(f"supervised.{name}", own)
    return arrays


def read_model(header: Mapping[str, Any], arrays: Arrays) -> Model:
    config = dict(header["config"])
    config["bm25"] = Bm25(*config["bm25"])
    config["sections"] = config["sections"] and SectionSizes(*config["sections"])
    config["boosts"] = tuple(
        Boost(**boost | {"points": tuple(boost["points"]), "shares": tuple(boost["shares"])})
        for boost in config["boosts"]
    )
    spaces: list[tuple[Any, Any]] = [(s, under(s["kind"], arrays)) for s in header["spaces"]]
    return Model(
        settings=Settings(**header["settings"]),
        config=RankingConfig(**config),
        analyzer=Analyzer(**header["analysis"]),
        encoder_identity=header["encoder"] and EncoderIdentity(**header["encoder"]),
        vocabulary=Vocabulary(under("vocabulary", arrays)),
        frequencies=arrays["frequencies"],
        burstiness=arrays["burstiness"],
        size=header["size"],
        average_length=header["average_length"],
        spaces=tuple(
            Space(**space, **{name: own.get(name) for name in _SPACE_ARRAYS})
            for space, own in spaces
        ),
        supervised=_read_supervised(header["supervised"], under("supervised", arrays)),
        taught=Strings(under("taught", arrays)),
        report=header["report"],
        published_as=header["published_as"],
    )


def _read_supervised(header: Mapping[str, Any], arrays: Arrays) -> SupervisedParts:
    parts = {}
    for name, numbers in header.items():
        stored, own = _PARTS[name], under(name, arrays)
        parts[name] = stored.kind(
            **numbers,
            **{field: own[field] for field in stored.arrays},
            **{field: table(under(field, own)) for field, table in stored.tables.items()},
            **{field: SparseRows(**under(field, own)) for field in stored.matrices},
        )
    return SupervisedParts(**parts)


def segment_arrays(segment: Segment, model: Model) -> Arrays:
    streams = segment.streams
    tokens = streams.table.arrays
    tokens["forms.offsets"] = _in_32_bits(tokens["forms.offsets"])
    if _is_same(segment.vocabulary.arrays, model.vocabulary.arrays):  # as after a build or `learn`
        tokens = {name: a for name, a in tokens.items() if not name.startswith("vocabulary.")}
    columns = {**segment.columns.arrays, "numbers": _in_32_bits(segment.columns.numbers)}
    return (
        _named(segment, _PASSAGE_ARRAYS)
        | {"spans": _in_32_bits(segment.spans)}
        | {"total_length": np.array([segment.total_length], np.float64)}
        | nested("ids", segment.ids.arrays)
        | nested("postings", segment.postings.arrays)
        | nested("tokens", tokens)
        | nested("streams", streams.arrays)
        | nested("lexicon", segment.lexicon.arrays)
        | nested("columns", columns)
    )


def read_segment(arrays: Arrays, factors: Factors | None, model: Model) -> Segment:
    tokens, models_own = under("tokens", arrays), nested("vocabulary", model.vocabulary.arrays)
    table = TokenStreams.from_arrays(models_own | tokens, len(model.config.field_weights))
    if "vocabulary.bytes" not in tokens:
        table = replace(table, vocabulary=model.vocabulary)
    passages: dict[str, Any] = {name: arrays[name] for name in _PASSAGE_ARRAYS}
    return Segment(
        vocabulary=table.vocabulary,
        postings=Postings(under("postings", arrays)),
        streams=StoredStreams(table, under("streams", arrays)),
        stored_lexicon=Lexicon(table.forms, under("lexicon", arrays)),
        factors=factors,
        columns=Columns(under("columns", arrays)),
        total_length=float(arrays["total_length"][0]),
        ids=Strings(under("ids", arrays)),
        **passages,
    )


def _is_same(first: Arrays, second: Arrays) -> bool:
    return all(np.array_equal(array, second[name]) for name, array in first.items())


def _in_32_bits(values: np.ndarray) -> np.ndarray:
    return values.astype(np.int32) if values.max(initial=0) < 2**31 else values


def _named(record: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}
