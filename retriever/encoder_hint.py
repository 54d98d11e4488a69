"""Whether to tell the user that an encoder is likely to help."""

import numpy as np

from indexer.analysis.passages import Passages
from indexer.model.model import Model

# A short text has few words for a query to share, and stop words mark it as sentences rather than
# a catalogue's codes and names. The limits are set around the collections in docs/encoders.md.
_LONGEST_MEDIAN = 100  # words in a document
_LEAST_STOP_SHARE = 0.2
_FEWEST_DOCUMENTS = 50
_SAMPLE = 2000  # passages
_SUGGESTED = "sentence-transformers/all-MiniLM-L6-v2"  # It knows only English.


def encoder_hint(model: Model, passages: Passages) -> str | None:
    if not model.config.encoder_weight or model.analyzer.language != "en":
        return None
    streams = passages.streams
    words = np.bincount(passages.numbers, np.diff(streams.starts[:: streams.fields]))
    if len(words) < _FEWEST_DOCUMENTS or not 0 < np.median(words) <= _LONGEST_MEDIAN:
        return None
    tokens = streams.take(np.arange(0, len(passages), len(passages) // _SAMPLE + 1)).tokens
    if streams.is_stop[streams.token_terms[tokens]].sum() <= _LEAST_STOP_SHARE * len(tokens):
        return None
    return (
        "On short, everyday texts like these, an encoder is likely to help: "
        f"`learn --encoder {_SUGGESTED}`."
    )
