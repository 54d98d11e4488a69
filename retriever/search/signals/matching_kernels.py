"""Kernels that find which of the candidates' tokens match the query.

Each distinct token is looked at once. Terms and character grams are both sought as 64-bit *keys*.
A term's key is its number, and a gram's is its four characters, of 16 bits each.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from indexer.analysis.ragged import gather, offsets
from indexer.compiling import Twins, compiled

Arrays = tuple[np.ndarray, ...]

_GRAM_SIZE = 4
_SPACE, _FILLER = np.int64(ord(" ")), np.int64(ord("_"))
_SEPARATOR = "\x01"
_MIXER = 0x5851F42D4C957F2D  # an odd multiplier, which spreads keys over a hash table


def gram_keys(forms: Sequence[str]) -> tuple[np.ndarray, list[int]]:
    """The keys of the forms' grams, and how many of them each form has.

    A form has a space at each end, and is filled up to one whole gram. Grams that span two forms
    are left in, which is quicker. They hold the separator, so no token matches them.
    """
    padded = [f" {form:_<2} {_SEPARATOR}" for form in forms]
    text = "".join(padded) + _SEPARATOR * _GRAM_SIZE
    characters = np.frombuffer(text.encode("utf-32-le"), "<u4").astype("<u2")
    keys = np.ndarray(len(text) - _GRAM_SIZE, "<i8", characters, strides=(2,))
    return keys.copy(), [len(form) for form in padded]


@compiled()
def _number_tokens(tokens: np.ndarray) -> Arrays:
    """The distinct tokens, and each token's place among them."""
    mask = 15
    while mask < 2 * len(tokens):
        mask = 2 * mask + 1
    table = np.zeros(mask + 1, np.int32)  # one more than a place in `distinct`, or 0 if free
    distinct, places, count = np.empty(len(tokens), np.int32), np.empty(len(tokens), np.int32), 0
    for position, token in enumerate(tokens):
        slot = token & mask  # the commonest tokens have the lowest numbers, and never collide
        while table[slot] and distinct[table[slot] - 1] != token:
            slot = (slot + 2 * token + 1) & mask
        if not table[slot]:
            distinct[count] = token
            count += 1
            table[slot] = count
        places[position] = table[slot] - 1
    return distinct[:count], places


def _number_tokens_plain(tokens: np.ndarray) -> Arrays:
    return np.unique(tokens, return_inverse=True)


@compiled()
def _token_keys(
    tokens: np.ndarray, terms: np.ndarray, is_stop: np.ndarray, extras: Arrays, forms: Arrays
) -> Arrays:
    """Each token's keys, and where they start: its term, its extras, and its form's grams.

    Stop words have no grams. `extras` and `forms` are ragged arrays over all tokens.
    """
    (extra_terms, extra_starts), (text, text_starts) = extras, forms
    size = 2 * len(tokens)
    for token in tokens:
        size += len(extra_terms[extra_starts[token] : extra_starts[token + 1]])
        size += len(text[text_starts[token] : text_starts[token + 1]])
    keys, starts, count = np.empty(size, np.int64), np.zeros(len(tokens) + 1, np.int64), 0
    for place, token in enumerate(tokens):
        keys[count] = terms[place]
        count += 1
        for extra in extra_terms[extra_starts[token] : extra_starts[token + 1]]:
            keys[count] = extra
            count += 1
        if not is_stop[place]:
            form = text[text_starts[token] : text_starts[token + 1]]
            last_three, length, at = _SPACE << 32, 1, 0
            while at < len(form) or length < _GRAM_SIZE - 1:
                character = np.int64(form[at]) if at < len(form) else _FILLER
                at += 1
                if character >= 0x80:  # in UTF-8, each further byte has six more bits
                    character &= 0x1F
                    while at < len(form) and form[at] & 0xC0 == 0x80:
                        character = (character << 6 | form[at] & 0x3F) & 0xFFFF
                        at += 1
                keys[count] = last_three | character << 48
                length += 1
                count += length >= _GRAM_SIZE
                last_three = last_three >> 16 | character << 32
            keys[count] = last_three | _SPACE << 48
            count += 1
        starts[place + 1] = count
    return keys[:count], starts


def _token_keys_plain(
    tokens: np.ndarray, terms: np.ndarray, is_stop: np.ndarray, extras: Arrays, forms: Arrays
) -> Arrays:
    extra_terms, extra_starts = gather(extras[0], extras[1], tokens)
    text, text_starts = gather(forms[0], forms[1], tokens[~is_stop])
    encoded = text.tobytes()
    words = [encoded[start:end].decode() for start, end in pairwise(text_starts.tolist())]
    grams, sizes = gram_keys(words)
    is_whole = (grams.view("<u2").reshape(-1, _GRAM_SIZE) != ord(_SEPARATOR)).all(axis=1)
    places = np.arange(len(tokens))
    keys = np.concatenate([terms, extra_terms, grams[is_whole]])
    owners = np.concatenate(
        [places, places.repeat(np.diff(extra_starts)), places[~is_stop].repeat(sizes)[is_whole]]
    )
    return keys[owners.argsort(kind="stable")], offsets(np.bincount(owners))


@compiled()
def _find_keys(keys: np.ndarray, starts: np.ndarray, sought: np.ndarray) -> Arrays:
    """For each token, the places in `sought` of its keys, in order, and where each list starts."""
    mask = 1023  # a table that is nearly empty refuses most keys at the first look
    while mask < 16 * len(sought):
        mask = 2 * mask + 1
    table = np.zeros(mask + 1, np.int32)  # one more than a place in `sought`, or 0 if free
    most_alike = 1
    for place, key in enumerate(sought):
        slot, alike = ((key ^ key >> 32) * _MIXER >> 40) & mask, 1
        while table[slot]:
            alike += sought[table[slot] - 1] == key
            slot = (slot + 1) & mask
        table[slot], most_alike = place + 1, max(most_alike, alike)
    found, count = np.empty(len(keys) * most_alike, np.int32), 0
    found_starts = np.zeros(len(starts), np.int64)
    for token in range(len(starts) - 1):
        for key in keys[starts[token] : starts[token + 1]]:
            slot = ((key ^ key >> 32) * _MIXER >> 40) & mask
            while table[slot]:
                if sought[table[slot] - 1] == key:
                    found[count] = table[slot] - 1
                    count += 1
                slot = (slot + 1) & mask
        found_starts[token + 1] = count
    return found[:count], found_starts


def _find_keys_plain(keys: np.ndarray, starts: np.ndarray, sought: np.ndarray) -> Arrays:
    order = sought.argsort(kind="stable")
    distinct, firsts = np.unique(sought[order], return_index=True)
    is_sought = np.isin(keys, distinct)
    found, edges = gather(
        order, np.append(firsts, len(sought)), distinct.searchsorted(keys[is_sought])
    )
    return found, edges[offsets(is_sought)[starts]]


number_tokens = Twins(_number_tokens, _number_tokens_plain)
token_keys = Twins(_token_keys, _token_keys_plain)
find_keys = Twins(_find_keys, _find_keys_plain)
