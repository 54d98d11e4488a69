"""Convert a model of format 1 or 2. What it learned is kept, and nothing is trained again.

The result has the old model's terms and factors, so a collection that was published with the old
one is still searched with it.
"""

from collections.abc import Mapping
from dataclasses import fields, replace
from itertools import pairwise
from typing import Any

import numpy as np

from corpora.errors import HdilrError
from corpora.notes import log
from indexer.analysis.analyzer import Analyzer
from indexer.analysis.folding import folded_nasals
from indexer.arrays.named_arrays import Arrays, under
from indexer.arrays.strings import Strings, Vocabulary
from indexer.encoders import EncoderIdentity
from indexer.encoders.encoder import check_dimension
from indexer.encoders.model_files import FLOAT_WEIGHTS, locate
from indexer.encoders.model_settings import read_settings
from indexer.encoders.onnx import OnnxEncoder
from indexer.index.lexicon import Lexicon
from indexer.model.config import RankingConfig
from indexer.model.model import Model
from indexer.model.presets import CONFIDENCE_WEIGHTS, ENCODER_WEIGHT, PRESETS, SHIPPED_WEIGHTS
from indexer.model.settings import Settings
from indexer.model.similar_queries import SimilarQueries
from indexer.model.sparse_rows import SparseRows
from indexer.model.supervised import SupervisedParts
from indexer.model.supervision import Judgments, PassageJudgments
from indexer.model.verdicts import Verdicts
from indexer.store import codec
from indexer.store.files import checksum

Header = Mapping[str, Any]

_SCORE_RATIO = 4.0  # A good hit scores about this many times what it did under format 1.


def converted_model(format: int, header: Header, arrays: Arrays) -> Model:
    analyzer = _analyzer(header["analysis"], arrays["vocabulary.bytes"].tobytes().decode())
    convert = _from_format_1 if format == 1 else _from_format_2
    return convert({**header, "analysis": analyzer.setup}, arrays, _fingerprint(header, arrays))


def converted_lexicon(arrays: Arrays) -> Lexicon:
    """The words in a saved model of format 2. Format 1 kept none."""
    words = Strings({"bytes": arrays["bytes"], "offsets": arrays["offsets"].astype(np.int64)})
    frequencies = zip(arrays["forms"].tolist(), arrays["frequencies"].tolist(), strict=True)
    further = {words[number]: frequency for number, frequency in frequencies}
    return Lexicon.build(Strings.build([]), np.zeros(0, np.int64), further)


def _analyzer(analysis: Header, terms: str) -> Analyzer:
    """Scripts are not folded if that would change the model's terms, until the next `learn`.

    What it learned about those terms, and the collections that hold them, would be out of reach.
    """
    stop_words = Analyzer.for_language(analysis["language"]).stop_words
    folding, plain = (
        Analyzer(analysis["language"], analysis["stemmer"], stop_words, folds_scripts)
        for folds_scripts in (True, False)
    )
    characters = " ".join(set(terms))
    is_same = folding.terms(characters) == plain.terms(characters)
    return folding if is_same and folded_nasals(terms) == terms else plain


def _fingerprint(header: Header, arrays: Arrays) -> str:
    """The name that the old release gave this model's collections."""
    if config := header.get("config"):
        weighting = [*config["bm25"], round(config["field_weights"]["title"])]
    else:
        weighting = [1.2, 0.6, 3] if header["settings"]["method"] == "auto" else [1.5, 0.75, 1]
    own = {name: array for name, array in arrays.items() if not name.startswith("lexicon.")}
    return checksum(own, [1, weighting, header])[:16]


def _from_format_2(header: Header, arrays: Arrays, fingerprint: str) -> Model:
    known = {field.name for field in fields(RankingConfig)}
    config = {name: value for name, value in header["config"].items() if name in known}
    config["signal_weights"] = _present_weights(config["signal_weights"], header["report"])
    preset = PRESETS[header["settings"]["method"]].confidence_weights
    has_encoder = "encoder" in config["confidence_weights"]
    config["confidence_weights"] = CONFIDENCE_WEIGHTS["encoder"] if has_encoder else preset
    parts = dict(header["supervised"])
    has_verdicts = parts.pop("verdicts", None) is not None
    changes = {"config": config, "supervised": parts, "published_as": fingerprint}
    model = codec.read_model({**header, **changes}, arrays)
    if not has_verdicts:
        return model
    verdicts = _reworded(under("supervised.verdicts", arrays), model.analyzer)
    return replace(model, supervised=replace(model.supervised, verdicts=verdicts))


def _present_weights(old: Mapping[str, float], report: Header) -> dict[str, float]:
    """Weights that judgments chose are kept, but for that of a signal which is gone."""
    kept = {name: weight for name, weight in old.items() if name != "title phrase"}
    were_shipped = "spelling" in old and not report.get("queries", {}).get("used")
    return kept | SHIPPED_WEIGHTS["words"] if were_shipped and "encoder" not in old else kept


def _reworded(arrays: Arrays, analyzer: Analyzer) -> Verdicts:
    """Format 2's verdicts, under today's rule for what counts as the same query."""
    texts, ids = Strings(under("texts", arrays)), Vocabulary(under("documents", arrays))
    judgments: Judgments = {}
    passages: PassageJudgments = {}
    columns = (arrays[name].tolist() for name in ("text_numbers", "slots", "offsets", "grades"))
    for text, slot, offset, grade in zip(*columns, strict=True):
        judgments.setdefault(texts[text], {})[ids[slot]] = grade
        passages.setdefault((texts[text], ids[slot]), {})[offset] = grade
    return Verdicts.build(analyzer, judgments, passages)


def _from_format_1(header: Header, arrays: Arrays, fingerprint: str) -> Model:
    """It stored only its method's name, and gets that method's present weights.

    Its statistics and its collections know no sections and no stop words, so those wait for
    `learn`.
    """
    settings = Settings(**header["settings"])
    config = replace(PRESETS[settings.method], sections=None, stop_words=False)
    config = replace(config, short_query_length=0)
    if settings.encoder is not None:
        config = replace(
            config, signal_weights={**config.signal_weights, "encoder": ENCODER_WEIGHT}
        )
    blank = Model(settings=settings, config=config, analyzer=Analyzer(**header["analysis"]))
    learned = {name: header[name] for name in ("size", "average_length", "spaces", "report")}
    model = codec.read_model(codec.model_header(blank) | learned, arrays)
    if header["judged"]:
        weight = header["judged"]["weight"]
        judged = _from_judged(under("judged", arrays), weight, model.analyzer)
        weights = {**config.signal_weights, "judged": weight * _SCORE_RATIO}
        model = replace(model, supervised=judged, config=replace(config, signal_weights=weights))
    model = replace(model, published_as=fingerprint)
    return model if settings.encoder is None else _with_encoder_identity(model, settings.encoder)


def _from_judged(arrays: Arrays, weight: float, analyzer: Analyzer) -> SupervisedParts:
    """Format 1 kept one summed query for each judged document, which becomes its one answer."""
    ids, texts = Vocabulary(under("documents", arrays)), Vocabulary(under("texts", arrays))
    starts, slots, signs = (arrays[f"verdicts.{name}"].tolist() for name in SparseRows._fields)
    judgments = {
        text: {ids[slots[entry]]: int(signs[entry] > 0) for entry in range(*span)}
        for text, span in zip(texts, pairwise(starts), strict=True)
    }
    verdicts = Verdicts.build(analyzer, judgments, {}) if judgments else None
    if not weight:
        return SupervisedParts(verdicts=verdicts)
    answers, each = arrays["answers"].astype(np.float32), np.arange(len(ids) + 1)
    similar = SimilarQueries(
        terms=Vocabulary(under("terms", arrays)),
        postings=SparseRows(**under("postings", arrays)),
        documents=ids,
        judgments=SparseRows(each, each[:-1].astype(np.int32), answers),
        scales=np.append(answers, np.float32(0)),
    )
    return SupervisedParts(similar_queries=similar, verdicts=verdicts)


def _with_encoder_identity(model: Model, name: str) -> Model:
    """Format 1 stored only its encoder's name. It always chose float weights, only the prompts
    that the model declares, and pooling outside the graph."""
    dimension = next(space.rank for space in model.spaces if space.kind == "encoder")
    try:
        files = locate(name, FLOAT_WEIGHTS, None)
        settings, fingerprint = read_settings(name, files.folder), files.fingerprint()
        encoder = OnnxEncoder(
            name, files, settings, fingerprint=fingerprint, output=None, pool_in_graph=False
        )
        check_dimension(name, encoder.dimension, dimension)
    except HdilrError as error:
        return without_its_encoder(model, dimension, str(error))
    return replace(model, encoder_identity=encoder.identity)


def without_its_encoder(model: Model, dimension: int, reason: str) -> Model:
    """Its vectors count as made elsewhere, so they are kept until their encoder is given again."""
    name = model.settings.encoder
    log.warning(
        f"The vectors that {name} made are kept, but that encoder cannot be used ({reason}). Once "
        "it is back, name it in `learn --encoder`, or as encoder=."
    )
    identity = EncoderIdentity(name=f"vectors made by {name}", dimension=dimension)
    settings = replace(model.settings, encoder=identity.name)
    return replace(model, settings=settings, encoder_identity=identity)
