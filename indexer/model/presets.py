"""The six methods. Nothing else in a search reads a method's name."""

import json
from pathlib import Path

from indexer.analysis.sections import SectionSizes
from indexer.model.config import RankingConfig
from indexer.model.weighting import Bm25

# The last stage's weights. benchmarks/fit_weights.py fits them and writes the file.
SHIPPED_WEIGHTS_FILE = Path(__file__).with_name("shipped_weights.json")
SHIPPED_WEIGHTS: dict[str, dict[str, float]] = json.loads(SHIPPED_WEIGHTS_FILE.read_bytes())

# What the evidence for a hit's confidence weighs. benchmarks/fit_confidence.py writes the file.
CONFIDENCE_FILE = Path(__file__).with_name("confidence_weights.json")
CONFIDENCE_WEIGHTS: dict[str, dict[str, float]] = json.loads(CONFIDENCE_FILE.read_bytes())

# What the models' signals weigh beside those, until judgments say otherwise.
ENCODER_WEIGHT = 3.5
RERANKER_WEIGHT = 0.5

PRESETS = {
    "auto": RankingConfig(
        supervision="optional",
        field_weights={"title": 3.0, "heading": 2.0, "filename": 1.0, "body": 1.0},
        sections=SectionSizes(whole=400, most=200),
        stop_words=True,
        expands_words=True,
        short_query_length=2,
        term_weighting="bm25",
        bm25=Bm25(k1=1.2, b=0.6),
        burstiness=True,
        relative_terms=True,
        factors="cosine",
        rank=128,
        basis_terms=40_000,
        centred=True,
        neighbour_weight=0.7,
        lsa_weight=1.2,
        encoder_weight=6.0,
        feedback_weight=3.0,
        feedback_hits=5,
        last_stage_depth=60,
        boost_weight=1.5,
        signal_weights=SHIPPED_WEIGHTS["words"],
        confidence_weights=CONFIDENCE_WEIGHTS["words"],
    ),
    "hdilr": RankingConfig(
        supervision="required",
        term_weighting="tfidf",
        factors="identity-plus-low-rank",
        confidence_weights=CONFIDENCE_WEIGHTS["tfidf"],
    ),
    "hdlr": RankingConfig(
        supervision="required",
        factors="low-rank",
        confidence_weights=CONFIDENCE_WEIGHTS["query alone"],
    ),
    "lsa": RankingConfig(factors="cosine", confidence_weights=CONFIDENCE_WEIGHTS["lsa"]),
    "tfidf": RankingConfig(term_weighting="tfidf", confidence_weights=CONFIDENCE_WEIGHTS["tfidf"]),
    "bm25": RankingConfig(
        term_weighting="bm25", stop_words=True, confidence_weights=CONFIDENCE_WEIGHTS["bm25"]
    ),
}
