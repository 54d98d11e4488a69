"""Signals about where and how a candidate holds the query's words, read from its tokens."""

from collections.abc import Sequence

import numpy as np

from indexer.analysis.layout import BODY, FILE_NAME, HEADING, STANDARD_FIELDS, TITLE
from indexer.analysis.streams import TokenStreams
from indexer.analysis.tokens import STOP_MARK
from retriever.search.first_stage import FirstStage
from retriever.search.signals import matching_kernels, measuring_kernels
from retriever.search.signals.group import SignalGroup
from retriever.search.signals.query_words import QueryWords, query_words

_TITLE, _HEADING, _FILE_NAME, _BODY = map(STANDARD_FIELDS.index, (TITLE, HEADING, FILE_NAME, BODY))
_SHORT_QUERY = 8  # in a query of this many words, spelling counts half as much as it can
_WHOLE = 0.9999  # 1, but for rounding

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


def _word_matches(stage: FirstStage) -> Sequence[np.ndarray]:
    backend, config, rows = stage.backend, stage.model.config, stage.candidates.rows
    if not stage.plan.query.tokens:
        return list(np.zeros((len(_DESCRIPTIONS), len(rows)), np.float32))
    query = query_words(stage.plan, backend.statistics)
    fields = np.array(list(config.field_weights.values()), np.float32)
    average = backend.statistics.average_length
    damping = config.bm25.damping(average)
    counts = np.zeros((5, len(rows)), np.float32)
    positions = np.zeros((4, len(rows), len(fields)), np.float32)
    for streams, places in backend.streams(rows):
        measures = _measure(streams, query, fields, damping, backend.compiled)
        counts[:, places], positions[:, places] = measures

    grams, stop_words, held, numbers, lengths = counts
    filled, is_query, pairs, early = positions
    content, whole = float(query.weights @ query.is_content), float(query.weights.sum())
    shortness = _SHORT_QUERY / (_SHORT_QUERY + query.length)
    texts = np.minimum(fields[_BODY:], 1)
    # What a field shows counts as much as the field does, so that these obey `--weight` too.
    return [
        grams * (shortness / (float(grams.max()) or 1.0)),
        stop_words / whole,
        held / content,
        numbers / content,
        np.log((lengths + 1) / (average + 1)),
        filled[:, _TITLE] * fields[_TITLE],
        filled[:, _FILE_NAME] * fields[_FILE_NAME],
        is_query[:, _TITLE] * fields[_TITLE],
        is_query[:, _HEADING] * fields[_HEADING],
        np.maximum(*(pairs[:, field] * (fields[field] / whole) for field in (_TITLE, _HEADING))),
        ((pairs[:, _BODY:] > query.pair_weight * _WHOLE) * texts).max(axis=1),
        (early[:, _BODY:] * texts).max(axis=1),
    ]


def _measure(
    streams: TokenStreams,
    query: QueryWords,
    field_weights: np.ndarray,
    damping: tuple[np.float32, np.float32],
    compiled: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The measures of each passage's counts, and those of the positions in each of its fields."""
    tokens, stream = matching_kernels.number_tokens.pick(compiled)(streams.tokens)
    terms, names, forms = (
        streams.token_terms[tokens],
        streams.vocabulary.arrays,
        streams.forms.arrays,
    )
    is_stop = names["bytes"][names["offsets"][terms]] == ord(STOP_MARK)
    keys = matching_kernels.token_keys.pick(compiled)(
        tokens,
        terms,
        is_stop,
        (streams.extra_terms, streams.extra_starts),
        (forms["bytes"], forms["offsets"]),
    )
    sought_terms = streams.vocabulary.find_all(query.readings + query.wholes)
    matches = matching_kernels.find_keys.pick(compiled)(*keys, np.append(sought_terms, query.grams))
    passages = stream, streams.starts, is_stop
    words = query.weights, query.is_content, query.reading_words
    counts = measuring_kernels.measure_counts.pick(compiled)(
        passages,
        matches,
        (*words, query.reading_strengths, query.is_number, query.gram_weights),
        field_weights,
        damping,
    )
    positions = measuring_kernels.measure_positions.pick(compiled)(
        passages, matches, (*words, query.sequence)
    )
    return counts, positions.reshape(len(positions), -1, streams.fields)


WORD_MATCHES = SignalGroup(_DESCRIPTIONS, _word_matches)
