"""Kernels that turn the matching tokens of each candidate into numbers.

`passages` is the candidates' stream of distinct tokens, where each field starts in it, and which
distinct tokens are stop words. `matches` is, for each distinct token, the query's readings and
grams that it has, readings being numbered first.
"""

import numpy as np

from indexer.analysis.layout import BODY, FILE_NAME, HEADING, STANDARD_FIELDS, TITLE
from indexer.analysis.ragged import gather, offsets
from indexer.compiling import Twins, compiled

Arrays = tuple[np.ndarray, ...]

_TITLE, _HEADING, _FILE_NAME, _BODY = map(STANDARD_FIELDS.index, (TITLE, HEADING, FILE_NAME, BODY))
_STOP_WORD_SIZE = 0.3  # how much of a field a stop word fills, beside another word's 1
_EARLY_WORDS = 5  # a first match after this many words is half as early as one at the start


@compiled(fastmath=True)
def _measure_counts(
    passages: Arrays,
    matches: Arrays,
    query: Arrays,
    field_weights: np.ndarray,
    damping: tuple[np.float32, np.float32],
) -> np.ndarray:
    """A row each for the grams' BM25, the stop words, the coverage, the numbers and the length."""
    stream, cells, is_stop = passages
    found, found_starts = matches
    weights, is_content, reading_words, strengths, is_number, gram_weights = query
    fields, readings = len(field_weights), len(reading_words)
    measures = np.zeros((5, (len(cells) - 1) // fields), np.float32)
    counts = np.zeros(readings + len(gram_weights), np.float32)
    word_counts = np.zeros(len(weights), np.float32)
    for passage in range(measures.shape[1]):
        counts[:], word_counts[:], length = 0, 0, np.float32(0)
        for field, weight in enumerate(field_weights):
            for at in range(cells[passage * fields + field], cells[passage * fields + field + 1]):
                token = stream[at]
                length += weight * (not is_stop[token])
                for match in range(found_starts[token], found_starts[token + 1]):
                    counts[found[match]] += weight
        half = np.float32(damping[0] + damping[1] * length)
        for gram, count in enumerate(counts[readings:]):
            measures[0, passage] += gram_weights[gram] * count / (count + half)
        for reading, word in enumerate(reading_words):
            word_counts[word] += strengths[reading] * counts[reading]
        for word, count in enumerate(word_counts):
            held = weights[word] * min(count, 1)
            if is_content[word]:
                measures[2, passage] += held
                measures[3, passage] += held * is_number[word]
            else:
                measures[1, passage] += weights[word] * count / (count + half)
        measures[4, passage] = length
    measures[1] /= weights.sum()
    measures[2:4] /= (weights * is_content).sum()
    return measures


def _measure_counts_plain(
    passages: Arrays,
    matches: Arrays,
    query: Arrays,
    field_weights: np.ndarray,
    damping: tuple[np.float32, np.float32],
) -> np.ndarray:
    stream, cells, is_stop = passages
    weights, is_content, reading_words, strengths, is_number, gram_weights = query
    readings, size = len(reading_words), (len(cells) - 1) // len(field_weights)
    owners, fields = np.divmod(_cell_of_each_token(cells), len(field_weights))
    lengths = np.bincount(owners, field_weights[fields] * ~is_stop[stream], size)
    found, edges = gather(matches[0], matches[1], stream)
    counts = np.zeros((size, readings + len(gram_weights)))
    repeats = np.diff(edges)
    np.add.at(counts, (owners.repeat(repeats), found), field_weights[fields].repeat(repeats))
    grams = counts[:, readings:]
    words = (counts[:, :readings] * strengths) @ np.eye(len(weights))[reading_words]
    half, held = (damping[0] + damping[1] * lengths)[:, None], np.minimum(words, 1) * is_content
    measures = [
        (grams / (grams + half)) @ gram_weights,
        (words / (words + half)) @ (weights * ~is_content) / weights.sum(),
        held @ weights / (weights @ is_content),
        held @ (weights * is_number) / (weights @ is_content),
        lengths,
    ]
    return np.array(measures, np.float32)


@compiled(fastmath=True)
def _measure_positions(
    passages: Arrays, matches: Arrays, query: Arrays, field_weights: np.ndarray
) -> np.ndarray:
    """A row each for title, file name, exact title, exact heading, title phrase, phrase and early.

    What a field shows counts as much as the field does, so that these obey `--weight` too.
    """
    stream, cells, is_stop = passages
    found, found_starts = matches
    weights, is_content, reading_words, sequence = query
    words = np.full(len(is_stop), -1, np.int32)  # a token is the word of its first reading
    for token, first in enumerate(found_starts[:-1]):
        if first < found_starts[token + 1] and found[first] < len(reading_words):
            words[token] = reading_words[found[first]]
    last_seen = np.full((len(weights), len(weights)), len(cells), np.int32)  # each pair's cell
    for place in range(1, len(sequence)):
        last_seen[sequence[place - 1], sequence[place]] = -1
    all_pairs, whole, fields = (last_seen < 0).sum(), weights.sum(), len(field_weights)
    measures = np.zeros((7, (len(cells) - 1) // fields), np.float32)
    for cell in range(len(cells) - 1):
        start, size = cells[cell], cells[cell + 1] - cells[cell]
        filled, pair_weight, early = 0.0, 0.0, 0.0
        in_place, pairs, others, before = 0, 0, 0, -1  # `others` counts all but stop words
        for at, token in enumerate(stream[start : start + size]):
            word = words[token]
            if word >= 0:
                filled += _STOP_WORD_SIZE if is_stop[token] else 1.0
                in_place += size == len(sequence) and sequence[at] == word
                if before >= 0 and last_seen[before, word] < cell:
                    last_seen[before, word] = cell
                    pairs += 1
                    pair_weight += (weights[before] + weights[word]) / 2
                if is_content[word] and not early:
                    early = 1 / (1 + others / _EARLY_WORDS)
            before, others = word, others + (not is_stop[token])
        if not filled:
            continue
        own, field = measures[:, cell // fields], cell % fields
        weight, filled = field_weights[field], filled / (others + _STOP_WORD_SIZE * (size - others))
        if field in (_TITLE, _FILE_NAME):
            own[0 if field == _TITLE else 1] = weight * filled
        if field in (_TITLE, _HEADING):
            own[2 if field == _TITLE else 3] = weight * (in_place == size)
            own[4] = max(own[4], weight * pair_weight / whole)
        if field >= _BODY:
            own[5] = max(own[5], min(weight, 1) * (0 < pairs == all_pairs))
            own[6] = max(own[6], min(weight, 1) * early)
    return measures


def _measure_positions_plain(
    passages: Arrays, matches: Arrays, query: Arrays, field_weights: np.ndarray
) -> np.ndarray:
    stream, cells, is_stop = passages
    found, found_starts = matches
    weights, is_content, reading_words, sequence = query
    firsts = np.append(reading_words, -1).take(np.append(found, 0)[found_starts[:-1]], mode="clip")
    words = np.where(np.diff(found_starts), firsts, -1)
    count, sizes, stops = len(cells) - 1, np.diff(cells), is_stop[stream]
    shares, cell = np.where(stops, _STOP_WORD_SIZE, 1.0), _cell_of_each_token(cells)
    whole, others = np.bincount(cell, shares, count), offsets(~stops)
    at = np.flatnonzero(words[stream] >= 0)
    word, cell = words[stream[at]], cell[at]
    filled = np.bincount(cell, shares[at], count) / np.maximum(whole, _STOP_WORD_SIZE)
    in_place = np.bincount(cell, sequence.take(at - cells[cell], mode="clip") == word, count)
    is_query = (in_place == sizes) & (sizes == len(sequence))

    is_pair = np.zeros((len(weights), len(weights)), bool)
    is_pair[sequence[:-1], sequence[1:]] = True
    adjacent = (np.diff(at) == 1) & (np.diff(cell) == 0) & is_pair[word[:-1], word[1:]]
    seen = np.unique(np.array([cell[1:], word[:-1], word[1:]])[:, adjacent], axis=1)
    pairs = np.bincount(seen[0], weights[seen[1:]].mean(axis=0), count) / weights.sum()
    is_phrase = np.bincount(seen[0], minlength=count) == max(is_pair.sum(), 1)

    at, cell = at[is_content[word]], cell[is_content[word]]
    position, is_first = others[at] - others[cells[cell]], np.diff(cell, prepend=-1) != 0
    early = np.bincount(cell, is_first / (1 + position / _EARLY_WORDS), count)

    def by_field(values: np.ndarray, most: float = np.inf) -> np.ndarray:
        return (values.reshape(-1, len(field_weights)) * np.minimum(field_weights, most)).T

    measures = [
        *by_field(filled)[[_TITLE, _FILE_NAME]],
        *by_field(is_query)[[_TITLE, _HEADING]],
        by_field(pairs)[[_TITLE, _HEADING]].max(axis=0),
        by_field(is_phrase, 1)[_BODY:].max(axis=0),
        by_field(early, 1)[_BODY:].max(axis=0),
    ]
    return np.array(measures, np.float32)


def _cell_of_each_token(cells: np.ndarray) -> np.ndarray:
    return np.arange(len(cells) - 1).repeat(np.diff(cells))


measure_counts = Twins(_measure_counts, _measure_counts_plain)
measure_positions = Twins(_measure_positions, _measure_positions_plain)
