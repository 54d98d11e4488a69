"""Find a pattern in compressed token streams, while decoding very little of them.

The bytes are searched for the pattern's openings, and read token by token only from there.
"""

import numpy as np

from indexer.compiling import compiled, inlined, prefetch, trailing_zeros
from indexer.index.openings import ANY_SECOND, TokenTable
from indexer.index.patterns import AFTER, FIRST, TERM

LONGEST_PATTERN = 62  # positions, each of which is a bit of one number
_AHEAD = 8  # passages, whose text is asked for before it is needed
_BLOCK = 64  # bytes that are compared with the usual openings at once
_STRIDE = 16  # bytes that are looked up among all the openings at once


@compiled()
def scan(
    text: tuple[np.ndarray, np.ndarray, int],
    table: TokenTable,
    forms: tuple[np.ndarray, np.ndarray],
    rows: np.ndarray,
    steps: np.ndarray,
    length: int,
    field: int,
    prefix: bytes,
    openings: np.ndarray,
    usual_openings: np.ndarray,
    is_usual: np.ndarray,
) -> np.ndarray:
    """Those of the rows that have the pattern in this field or, if it is -1, in any.

    `text` is the streams' bytes, where each field starts in them, and the number of fields. Where
    `is_usual` is true of one of `rows`, only the few `usual_openings` can start a match in it.
    """
    data, starts, fields = text
    first_field, after_field = (0, fields) if field < 0 else (field, field + 1)
    is_opening = np.zeros(1 << 16, np.uint8)
    for opening in openings:
        for second in range(256 if opening & ANY_SECOND else 1):
            is_opening[opening & 0xFFFF | second << 8] = 1
    pending = np.zeros(256, np.int64)
    matched, found = np.empty(len(rows), np.int32), 0
    for number, row in enumerate(rows):
        if number + 2 * _AHEAD < len(rows):
            prefetch(starts, rows[number + 2 * _AHEAD] * fields)
        if number + _AHEAD < len(rows):
            soon = starts[rows[number + _AHEAD] * fields + first_field]
            for line in range(3):
                prefetch(data, soon + 64 * line)
        cell = row * fields + first_field
        first, end = max(starts[cell], 0), min(starts[row * fields + after_field], len(data))
        block, is_match = first, False
        while block < end and not is_match:
            if is_usual[number] and not _has_any(data, block, usual_openings):
                block += _BLOCK
                continue
            block_end = min(block + _BLOCK, end)
            while block < block_end and not is_match:
                places = _openings_at(data, block, is_opening)
                places &= (1 << min(end - block, _STRIDE)) - 1
                while places and not is_match:
                    at, places = block + trailing_zeros(places), places & (places - 1)
                    if at == first or data[np.uint64(at - 1)] < 128:  # A token starts here.
                        while starts[cell + 1] <= at:
                            cell += 1
                        stop = min(starts[cell + 1], end)
                        is_match = _matches(
                            data, at, stop, table, forms, steps, length, prefix, pending
                        )
                block += _STRIDE
        matched[found] = row
        found += is_match
    return matched[:found]


@inlined
def _has_any(data: np.ndarray, block: int, openings: np.ndarray) -> bool:
    """Whether one of them starts in the block. The inner loop compiles to vector instructions."""
    if block + _BLOCK >= len(data):
        return True
    for number in range(len(openings)):
        opening = openings[number]
        first, second = np.uint8(opening & 255), np.uint8(opening >> 8 & 255)
        needed, found = np.uint8(0 if opening & ANY_SECOND else 255), False
        for place in range(_BLOCK):
            one, other = data[np.uint64(block + place)], data[np.uint64(block + place + 1)]
            found |= (one == first) & (np.uint8(other & needed) == second)
        if found:
            return True
    return False


@inlined
def _openings_at(data: np.ndarray, block: int, is_opening: np.ndarray) -> int:
    """A bit for each of the next `_STRIDE` bytes, which is set if a match may start there."""
    if block + _STRIDE >= len(data):
        return -1
    places = 0
    for place in range(_STRIDE):
        first, second = data[np.uint64(block + place)], data[np.uint64(block + place + 1)]
        places |= int(is_opening[np.uint64(int(first) | int(second) << 8)]) << place
    return places


@inlined
def _matches(
    data: np.ndarray,
    at: int,
    end: int,
    table: TokenTable,
    forms: tuple[np.ndarray, np.ndarray],
    steps: np.ndarray,
    length: int,
    prefix: bytes,
    pending: np.ndarray,
) -> bool:
    """Whether the pattern starts at this byte, and is over by `end`.

    For each token to come, `pending` has a bit for each position of the pattern before which all
    has matched. It is a ring, longer than any term is wide, and is left empty.
    """
    token_terms, extra_starts, extra_terms, extra_widths = table
    place, furthest, is_match = 0, 0, False
    pending[0] = 1
    while place <= furthest:
        reached, pending[np.uint8(place)] = pending[np.uint8(place)], 0
        token, shift = 0, 0
        if at >= end:
            reached = 0
        while at < end:
            byte = int(data[np.uint64(at)])
            token, shift, at = token | (byte & 127) << (shift & 31), shift + 7, at + 1
            if byte < 128:
                break
        if reached and token < len(token_terms):
            term, width = int(token_terms[np.uint64(token)]), 1
            extra = max(int(extra_starts[np.uint64(token)]), 0)
            while True:
                onward = _advanced(steps, term, reached)
                if onward >> length and (width > 1 or _starts_with(forms, token, prefix)):
                    is_match = True
                if onward & ((1 << length) - 1):
                    pending[np.uint8(place + width)] |= onward & ((1 << length) - 1)
                    furthest = max(furthest, place + width)
                if extra >= min(extra_starts[np.uint64(token + 1)], len(extra_terms)):
                    break
                term, width, extra = int(extra_terms[extra]), int(extra_widths[extra]), extra + 1
        place += 1
    return is_match


@inlined
def _advanced(steps: np.ndarray, term: int, reached: int) -> int:
    """The positions that this term leads to, from those that are reached."""
    low, high = 0, len(steps)
    while high - low > 8:  # A prefix may have a thousand terms.
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if steps[middle, TERM] < term else (low, middle)
    onward = 0
    while high < len(steps) and steps[np.uint64(high), TERM] == term:
        high += 1
    for step in range(np.uint64(low), np.uint64(high)):
        is_taken = int(steps[step, TERM] == term) & reached >> steps[step, FIRST]
        onward |= is_taken << steps[step, AFTER]
    return onward


@inlined
def _starts_with(forms: tuple[np.ndarray, np.ndarray], token: int, prefix: bytes) -> bool:
    if not len(prefix):
        return True
    letters, offsets = forms
    first, after = offsets[token], min(offsets[token + 1], len(letters))
    if first < 0 or after - first < len(prefix):
        return False
    differing = 0
    for place in range(len(prefix)):
        differing += letters[first + place] != prefix[place]
    return not differing
