"""The kernel that turns the matching tokens of each candidate into numbers.

`matched` is what `match_tokens` gives, where the query's readings were sought before its grams.
`cells` says where each field of each candidate starts in its stream.
"""

import numpy as np

from indexer.analysis.layout import BODY, FILE_NAME, HEADING, STANDARD_FIELDS, TITLE
from indexer.arrays.ragged import gather, offsets
from indexer.compiling import Twins, compiled, inlined

Arrays = tuple[np.ndarray, ...]

_TITLE, _HEADING, _FILE_NAME, _BODY = map(STANDARD_FIELDS.index, (TITLE, HEADING, FILE_NAME, BODY))
_STOP_WORD_SIZE = 0.3  # how much of a field a stop word fills, beside another word's 1
_EARLY_WORDS = 5  # a first match after this many words is half as early as one at the start

# The rows that it returns.
_SPELLING, _STOP_WORDS, _COVERAGE, _NUMBERS, _LENGTH = range(5)
_IN_TITLE, _IN_FILE_NAME, _IS_TITLE, _IS_HEADING, _TITLE_PHRASE, _PHRASE, _EARLY = range(5, 12)


@compiled(fastmath=True)
def _measure(
    matched: Arrays,
    cells: np.ndarray,
    query: Arrays,
    field_weights: np.ndarray,
    damping: tuple[float, float],
) -> np.ndarray:
    """A column for each candidate.

    What a field shows counts as much as the field does, so that these obey `--weight` too.
    """
    stream, is_stop, found, found_starts = matched
    weights, is_content, reading_words, strengths, _, gram_weights, sequence = query
    fields, readings = len(field_weights), len(reading_words)
    flags = np.empty(len(is_stop), np.uint8)  # 1 if it is no stop word, and 2 if it has a match
    for n in range(len(flags)):
        flags[n] = (not is_stop[n]) + 2 * (found_starts[n + 1] > found_starts[n])
    # For each pair of words that the query has, 1 or else 2 more than the last cell that had it.
    last_seen, all_pairs = np.zeros((len(weights), len(weights)), np.int32), 0
    for place in range(1, len(sequence)):
        all_pairs += last_seen[sequence[place - 1], sequence[place]] == 0
        last_seen[sequence[place - 1], sequence[place]] = 1
    whole, of_content = np.float32(0), np.float32(0)
    for word in range(len(weights)):
        whole, of_content = whole + weights[word], of_content + weights[word] * is_content[word]
    measures = np.zeros((_EARLY + 1, (len(cells) - 1) // fields), np.float32)
    counts = np.zeros(readings + len(gram_weights), np.float32)
    word_counts = np.zeros(len(weights), np.float32)
    hits = np.empty(len(stream) + 1, np.int64)
    for passage in range(measures.shape[1]):
        own = measures[:, passage]
        for field, weight in enumerate(field_weights):
            cell = passage * fields + field
            start, size = cells[cell], cells[cell + 1] - cells[cell]
            held, others = _list_hits(stream, start, size, flags, hits)
            own[_LENGTH] += weight * others
            filled, pair_weight, early = 0.0, 0.0, 0.0
            in_place, pairs, before, last_at = 0, 0, 0, -2
            for hit in range(held):
                at, others_before = hits[hit] & 0xFFFFFFFF, hits[hit] >> 32
                token = stream[np.uint64(start + at)]
                first = np.uint64(found_starts[token])
                for match in range(first, np.uint64(found_starts[token + np.uint32(1)])):
                    counts[np.uint32(found[match])] += weight
                if found[first] >= readings:
                    continue
                word = reading_words[found[first]]  # A token is the word of its first reading.
                filled += _STOP_WORD_SIZE if is_stop[token] else 1.0
                in_place += size == len(sequence) and sequence[at] == word
                if at == last_at + 1 and 0 < last_seen[before, word] < cell + 2:
                    last_seen[before, word] = cell + 2
                    pairs += 1
                    pair_weight += (weights[before] + weights[word]) / 2
                if is_content[word] and not early:
                    early = 1 / (1 + others_before / _EARLY_WORDS)
                before, last_at = word, at
            if not filled:
                continue
            filled /= others + _STOP_WORD_SIZE * (size - others)
            if field in (_TITLE, _FILE_NAME):
                own[_IN_TITLE if field == _TITLE else _IN_FILE_NAME] = weight * filled
            if field in (_TITLE, _HEADING):
                own[_IS_TITLE if field == _TITLE else _IS_HEADING] = weight * (in_place == size)
                own[_TITLE_PHRASE] = max(own[_TITLE_PHRASE], weight * pair_weight / whole)
            if field >= _BODY:
                own[_PHRASE] = max(own[_PHRASE], min(weight, 1) * (0 < pairs == all_pairs))
                own[_EARLY] = max(own[_EARLY], min(weight, 1) * early)
        for reading, word in enumerate(reading_words):
            word_counts[word] += strengths[reading] * counts[reading]
        half = np.float32(damping[0] + damping[1] * own[_LENGTH])
        spelling = np.float32(0)
        for gram, gram_weight in enumerate(gram_weights):
            count = counts[np.uint64(readings + gram)]
            spelling += gram_weight * count / (count + half)
        own[_SPELLING] = spelling
        _weigh_words(word_counts, half, query, own)
        own[_STOP_WORDS] /= whole
        own[_COVERAGE] /= of_content
        own[_NUMBERS] /= of_content
        counts.fill(0)
        word_counts.fill(0)
    return measures


@inlined
def _list_hits(
    stream: np.ndarray, start: int, size: int, flags: np.ndarray, hits: np.ndarray
) -> tuple[int, int]:
    """How many of a field's tokens have a match, and how many are not stop words.

    For each of the former, `hits` gets its position and, in the high half, the latter so far.
    """
    held, others = 0, 0
    for at in range(size):  # It takes no branch.
        flag = flags[np.uint64(stream[np.uint64(start + at)])]
        hits[np.uint64(held)] = others << 32 | at
        held, others = held + (flag >> 1), others + (flag & 1)
    return held, others


@inlined
def _weigh_words(counts: np.ndarray, half: np.float32, query: Arrays, own: np.ndarray) -> None:
    weights, is_content, _, _, is_number, _, _ = query
    for word in range(len(counts)):
        if is_content[word]:
            held = weights[word] * min(counts[word], np.float32(1))
            own[_COVERAGE] += held
            own[_NUMBERS] += held * is_number[word]
        else:
            own[_STOP_WORDS] += weights[word] * counts[word] / (counts[word] + half)


def _measure_plain(
    matched: Arrays,
    cells: np.ndarray,
    query: Arrays,
    field_weights: np.ndarray,
    damping: tuple[float, float],
) -> np.ndarray:
    counts = _measure_counts(matched, cells, query, field_weights, damping)
    return np.concatenate([counts, _measure_positions(matched, cells, query, field_weights)])


def _measure_counts(
    matched: Arrays,
    cells: np.ndarray,
    query: Arrays,
    field_weights: np.ndarray,
    damping: tuple[float, float],
) -> np.ndarray:
    """The rows up to `_LENGTH`."""
    stream, is_stop, *matches = matched
    weights, is_content, reading_words, strengths, is_number, gram_weights, _ = query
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


def _measure_positions(
    matched: Arrays, cells: np.ndarray, query: Arrays, field_weights: np.ndarray
) -> np.ndarray:
    """The rows from `_IN_TITLE` on."""
    stream, is_stop, found, found_starts = matched
    weights, is_content, reading_words, *_, sequence = query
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


measure = Twins(_measure, _measure_plain)
