"""Signals about where and how a candidate holds the query's words, read from its tokens."""

import numpy as np

from indexer.analysis.token_streams import TokenStreams
from indexer.compiling import Twins, compiled
from retriever.search.first_stage import FirstStage
from retriever.search.signals import matching_kernels, measuring_kernels
from retriever.search.signals.group import SignalGroup
from retriever.search.signals.query_words import QueryWords, query_words

_SHORT_QUERY = 8  # in a query of this many words, spelling counts half as much as it can

# In the order of the kernels' rows.
_DESCRIPTIONS = {
    "spelling": "its words are spelt like those of the query",
    "stop words": "it holds the small words of the query too",
    "coverage": "it holds much of the query",
    "numbers": "it holds the numbers of the query",
    "length": "it is longer or shorter than most",
    "title": "the query has much of its title",
    "file name": "the query has much of its file name",
    "exact title": "the query is its title",
    "exact heading": "the query is the heading of this section",
    "title phrase": "its title or heading has words in the order of the query",
    "phrase": "its text has the whole query, word for word",
    "early": "a word of the query comes early in it",
}
_SPELLING, _LENGTH = map(list(_DESCRIPTIONS).index, ("spelling", "length"))


def _word_matches(stage: FirstStage) -> np.ndarray:
    backend, config, rows = stage.backend, stage.model.config, stage.candidates.rows
    if not stage.plan.query.tokens:
        return np.zeros((len(_DESCRIPTIONS), len(rows)), np.float32)
    query = query_words(stage.plan, backend.statistics)
    average = backend.statistics.average_length
    damping = config.bm25.damping(average)
    fields = np.array(list(config.field_weights.values()), np.float32)
    signals = np.empty((len(_DESCRIPTIONS), len(rows)), np.float32)
    for streams, places in backend.streams(rows):
        signals[:, places] = _measure(streams, query, fields, damping, backend.compiled)
    shortness = _SHORT_QUERY / (_SHORT_QUERY + query.length)
    relate.pick(backend.compiled)(signals, shortness, average, stage.candidates[1:])
    return signals


def _measure(
    streams: TokenStreams,
    query: QueryWords,
    field_weights: np.ndarray,
    damping: tuple[float, float],
    compiled: bool,
) -> np.ndarray:
    """A row for each signal. The spelling and the length are not yet relative to other passages."""
    names, forms = streams.vocabulary.arrays, streams.forms.arrays
    sought_terms = streams.vocabulary.find_all(query.readings + query.wholes)
    matched = matching_kernels.match_tokens.pick(compiled)(
        streams.tokens,
        streams.token_terms,
        (names["bytes"], names["offsets"]),
        (streams.extra_terms, streams.extra_starts),
        (forms["bytes"], forms["offsets"]),
        np.concatenate([sought_terms, query.grams]),
    )
    words = query.weights, query.is_content, query.reading_words, query.reading_strengths
    arrays = *words, query.is_number, query.gram_weights, query.sequence
    measure = measuring_kernels.measure.pick(compiled)
    return measure(matched, streams.starts, arrays, field_weights, damping)


@compiled(brief=True)
def _relate(
    signals: np.ndarray, shortness: float, average: float, parts: tuple[np.ndarray, ...]
) -> None:
    """Make the spelling relative to the best, and the length to the average.

    Reranking keeps candidates whose first-stage `parts` add up to 0, and their length is no reason
    to move them.
    """
    most = 0.0
    for place in range(signals.shape[1]):
        most = max(most, signals[_SPELLING, place])
    for place in range(signals.shape[1]):
        signals[_SPELLING, place] *= shortness / (most or 1.0)
        is_match = parts[0][place] + parts[1][place] != 0
        signals[_LENGTH, place] = np.log((signals[_LENGTH, place] + 1) / (average + 1)) * is_match


def _relate_plain(
    signals: np.ndarray, shortness: float, average: float, parts: tuple[np.ndarray, ...]
) -> None:
    signals[_SPELLING] *= shortness / (float(signals[_SPELLING].max()) or 1.0)
    signals[_LENGTH] = np.log((signals[_LENGTH] + 1) / (average + 1)) * (sum(parts) != 0)


relate = Twins(_relate, _relate_plain)

WORD_MATCHES = SignalGroup(_DESCRIPTIONS, _word_matches)
