"""The kernel that finds which of the candidates' tokens match the query.

Each distinct token is looked at once. Terms and character grams are both sought as 64-bit *keys*.
A term's key is its number, and a gram's is its four characters, of 16 bits each.
"""

from itertools import pairwise

import numpy as np

from indexer.analysis.tokens import STOP_MARK
from indexer.arrays.ragged import gather, offsets
from indexer.compiling import Twins, compiled, inlined, prefetch, subroutine

Arrays = tuple[np.ndarray, ...]

_GRAM_SIZE, GRAM_BYTES = 4, 8
_SPACE, _FILLER = np.int64(ord(" ")), np.int64(ord("_"))
_STOP_MARK = ord(STOP_MARK)
_MIXER = 0x5851F42D4C957F2D  # an odd multiplier, which spreads keys over a hash table
_RECENT = 4095  # a mask. The commonest tokens have the lowest numbers, and never collide.


def grams_of(form: str) -> bytes:
    """The keys of its grams. It has a space at each end, and is filled up to one whole gram."""
    wide = f" {form:_<2} ".encode("utf-32-le")
    narrow = memoryview(wide).cast("H")[::2].tobytes()
    return b"".join([narrow[at : at + GRAM_BYTES] for at in range(0, len(narrow) - 6, 2)])


@compiled()
def _match_tokens(
    tokens: np.ndarray,
    token_terms: np.ndarray,
    names: Arrays,
    extras: Arrays,
    forms: Arrays,
    sought: np.ndarray,
) -> Arrays:
    """Number the distinct tokens, and find the keys of each: its term, its extras and its grams.

    `names` is a ragged array over all terms, and `extras` and `forms` are over all tokens. It
    returns the stream under the new numbers, which tokens are stop words, and a ragged array of
    each one's keys as places in `sought`. Stop words have no grams.
    """
    (extra_terms, extra_starts), (text, text_starts) = extras, forms
    distinct, stream = _renumbered(tokens)
    # Each of these loops waits for memory, but for many tokens at a time.
    terms, is_stop = np.empty(len(distinct), np.int64), np.empty(len(distinct), np.bool_)
    for place, token in enumerate(distinct):
        terms[place] = token_terms[token]
        prefetch(text_starts, token)
        prefetch(extra_starts, token)
    for term in terms:
        prefetch(names[1], term)
    room = 2 * len(distinct)
    for place, token in enumerate(distinct):
        # A damaged file must not make it read outside the names.
        start = names[1][min(max(int(terms[place]), 0), len(names[1]) - 1)]
        is_stop[place] = 0 <= start < len(names[0]) and names[0][start] == _STOP_MARK
        prefetch(text, text_starts[token])
        room += _size(extra_terms, extra_starts, token) + _size(text, text_starts, token)

    table, most_alike = _hash_table(sought)
    found, count = np.empty(room * most_alike, np.int32), 0
    starts = np.zeros(len(distinct) + 1, np.int32)
    for place, token in enumerate(distinct):
        count = _find(terms[place], table, sought, found, count)
        for extra in range(_size(extra_terms, extra_starts, token)):
            count = _find(extra_terms[extra_starts[token] + extra], table, sought, found, count)
        if not is_stop[place]:
            start = int(text_starts[token])
            end = start + _size(text, text_starts, token)
            count = _find_grams(text, start, end, table, sought, found, count)
        starts[place + 1] = count
    return stream, is_stop, found[:count], starts


@subroutine
def _renumbered(tokens: np.ndarray) -> Arrays:
    """The distinct tokens, and each token's place among them. A rare one may be listed twice."""
    recent = np.full(_RECENT + 1, -1, np.int64)  # a token in the high half, and its place below
    distinct, places = np.empty(len(tokens) + 1, np.uint32), np.empty(len(tokens), np.uint32)
    count = 0
    for position, token in enumerate(tokens):  # It takes no branch.
        slot = np.uint64(token & _RECENT)
        is_new = recent[slot] >> 32 != token
        recent[slot] = entry = np.int64(token) << 32 | count if is_new else recent[slot]
        distinct[np.uint64(count)], places[position] = token, entry & 0xFFFFFFFF
        count += is_new
    return distinct[:count], places


@inlined
def _size(values: np.ndarray, starts: np.ndarray, row: int) -> int:
    """Of a row of a ragged array. It is 0 if a damaged file puts the row outside the values."""
    start, end = int(starts[row]), int(starts[row + np.uint32(1)])
    return end - start if 0 <= start <= end <= len(values) else 0


@subroutine
def _hash_table(sought: np.ndarray) -> tuple[np.ndarray, int]:
    """Each slot has one more than a place in `sought`, or 0. Also the most keys that are equal."""
    size = 4096  # A table that is nearly empty refuses most keys at the first look.
    while size < 32 * len(sought):
        size *= 2
    table, most_alike = np.zeros(size, np.int32), 1
    for place, key in enumerate(sought):
        slot, alike = _slot(key, size), 1
        while table[slot]:
            alike += sought[table[slot] - 1] == key
            slot = (slot + np.uint64(1)) & np.uint64(size - 1)
        table[slot], most_alike = place + 1, max(most_alike, alike)
    return table, most_alike


@inlined
def _slot(key: np.int64, size: int) -> np.uint64:
    return np.uint64(((key ^ key >> 32) * _MIXER >> 40) & (size - 1))


@inlined
def _find(
    key: np.int64, table: np.ndarray, sought: np.ndarray, found: np.ndarray, count: int
) -> int:
    """Append the key's places in `sought` to the `count` that were found, and count them too."""
    slot = _slot(np.int64(key), len(table))
    while table[slot]:
        if sought[np.uint64(table[slot] - 1)] == key:
            found[np.uint64(count)] = table[slot] - 1
            count += 1
        slot = (slot + np.uint64(1)) & np.uint64(len(table) - 1)
    return count


@inlined
def _find_grams(
    text: np.ndarray,
    at: int,
    end: int,
    table: np.ndarray,
    sought: np.ndarray,
    found: np.ndarray,
    count: int,
) -> int:
    """`_find` for each gram of the form that lies between these offsets in UTF-8 `text`."""
    last_three, length = _SPACE << 32, 1
    while at < end:
        character = np.int64(text[np.uint64(at)])
        at += 1
        if character >= 0x80:  # Each further byte has six more bits.
            character &= 0x1F
            while at < end and text[at] & 0xC0 == 0x80:
                character = (character << 6 | text[at] & 0x3F) & 0xFFFF
                at += 1
        length += 1
        if length >= _GRAM_SIZE:
            count = _find(last_three | character << 48, table, sought, found, count)
        last_three = last_three >> 16 | character << 32
    for _ in range(length, _GRAM_SIZE - 1):
        last_three = last_three >> 16 | _FILLER << 32
    return _find(last_three | _SPACE << 48, table, sought, found, count)


def _match_tokens_plain(
    tokens: np.ndarray,
    token_terms: np.ndarray,
    names: Arrays,
    extras: Arrays,
    forms: Arrays,
    sought: np.ndarray,
) -> Arrays:
    distinct, stream = np.unique(tokens, return_inverse=True)
    terms = token_terms[distinct]
    is_stop = names[0][names[1][terms]] == _STOP_MARK
    keys, starts = _token_keys(distinct, terms, is_stop, extras, forms)
    return stream, is_stop, *_find_keys(keys, starts, sought)


def _token_keys(
    tokens: np.ndarray, terms: np.ndarray, is_stop: np.ndarray, extras: Arrays, forms: Arrays
) -> Arrays:
    extra_terms, extra_starts = gather(extras[0], extras[1], tokens)
    text, text_starts = gather(forms[0], forms[1], tokens[~is_stop])
    encoded = text.tobytes()
    each = [grams_of(encoded[start:end].decode()) for start, end in pairwise(text_starts.tolist())]
    sizes = np.fromiter(map(len, each), np.int64, len(each)) // GRAM_BYTES
    places = np.arange(len(tokens))
    keys = np.concatenate([terms, extra_terms, np.frombuffer(b"".join(each), "<i8")])
    owners = np.concatenate(
        [places, places.repeat(np.diff(extra_starts)), places[~is_stop].repeat(sizes)]
    )
    return keys[owners.argsort(kind="stable")], offsets(np.bincount(owners))


def _find_keys(keys: np.ndarray, starts: np.ndarray, sought: np.ndarray) -> Arrays:
    order = sought.argsort(kind="stable")
    distinct, firsts = np.unique(sought[order], return_index=True)
    is_sought = np.isin(keys, distinct)
    found, edges = gather(
        order, np.append(firsts, len(sought)), distinct.searchsorted(keys[is_sought])
    )
    return found, edges[offsets(is_sought)[starts]]


match_tokens = Twins(_match_tokens, _match_tokens_plain)
