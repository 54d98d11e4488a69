"""The words that analysis cuts into parts, such as "WebSocket" and "e-mail", put together again.

A stream holds only the stem of such a word, as an extra. The lexicon needs the word itself.
"""

from collections import Counter

import numpy as np

from indexer.analysis.token_streams import TokenStreams
from indexer.arrays.ragged import BLOCK_SIZE

_FIRST_UNSPACED_BYTE = 0xE3  # from here on, UTF-8 is mostly scripts whose extras are mere pairs


def joined_words(
    streams: TokenStreams, frequencies: np.ndarray, among: np.ndarray | None = None
) -> Counter[str]:
    """Each word without digits, as it is first written, with the frequency of its first token.

    With `among`, only the words that have one of those terms.
    """
    terms = streams.vocabulary.arrays
    first_bytes = terms["bytes"][terms["offsets"][streams.extra_terms]]
    starts_a_word = (first_bytes >= ord("a")) & (first_bytes < _FIRST_UNSPACED_BYTE)
    if among is not None:
        starts_a_word &= np.isin(streams.extra_terms, among)
    extras = np.flatnonzero((streams.extra_widths > 1) & starts_a_word)
    owners = streams.extra_starts.searchsorted(extras, "right") - 1
    places = _first_places(streams, owners)
    used = places < len(streams.tokens)
    words: Counter[str] = Counter()
    tokens, form = streams.tokens.data, streams.forms.__getitem__
    columns = places[used], streams.extra_widths[extras[used]], frequencies[owners[used]]
    for place, width, frequency in zip(*(column.tolist() for column in columns), strict=True):
        word = "".join(map(form, tokens[place : place + width]))
        if word.isalpha():
            words[word] += frequency
    return words


def _first_places(streams: TokenStreams, tokens: np.ndarray) -> np.ndarray:
    """Where each of these tokens first occurs, or the streams' length if it never does."""
    wanted = np.zeros(len(streams.forms), bool)
    wanted[tokens] = True
    first = np.full(len(wanted), len(streams.tokens))
    for start in range(0, len(streams.tokens), BLOCK_SIZE):
        block = streams.tokens[start : start + BLOCK_SIZE]
        places = np.flatnonzero(wanted[block])
        np.minimum.at(first, block[places], places + start)
    return first[tokens]
