"""Put the best few of many scored passages in order, in linear time.

A passage's *key* is equal for the passages of one document. Its high half is a hash of the id,
which orders equal scores, so that the order does not depend on an index's history.
"""

import cython
import numpy as np
from cython import cast, pointer, sizeof
from cython.cimports.indexer.arrays.ordering import Entry, order_of
from cython.cimports.indexer.arrays.pointers import (
    bools,
    f32s,
    i32,
    i64,
    i64s,
    leading_zeros,
    new_i64s,
    p_i32,
    p_i64,
    p_u64,
    room,
    u64,
    u64s,
)
from cython.cimports.libc.string import memcpy, memmove, memset

_FEW = cython.declare(i64, 24)  # entries, up to which insertion is the quickest sort


def best_places(
    scores: np.ndarray, keys: np.ndarray, count: i64, by_document: cython.bint = False
) -> np.ndarray:
    """The places of the best `count` scores, best first, or of each document's best."""
    size: i64 = min(len(scores), len(keys))
    own_scores, own_keys = f32s(scores), u64s(keys)
    memory: list = []
    entries = cast(pointer[Entry], room(memory, 2 * size, sizeof(Entry)))
    for place in range(size):
        entries[place] = Entry(order_of(own_scores[place], own_keys[place]), place, place)
    size = keep_best(entries, entries + size, size, count, own_keys if by_document else cython.NULL)
    places = new_i64s(size)
    found = i64s(places)
    for place in range(size):
        found[place] = entries[place].place
    return places


def few_marked(marks: np.ndarray, most: i64) -> np.ndarray | None:
    """The places at which a mask is true; None if there are more than `most`."""
    own, size = bools(marks), cast(i64, len(marks))
    memory: list = []
    found = cast(p_i64, room(memory, most + 32, sizeof(i64)))
    words = cython.declare(u64[4])
    count: i64 = 0
    for start in range(0, size, 32):
        if start + 32 <= size:
            memcpy(words, own + start, 32)
            if not words[0] | words[1] | words[2] | words[3]:
                continue
        for place in range(start, min(start + 32, size)):
            found[count], count = place, count + (own[place] != 0)
        if count > most:
            return None
    places = new_i64s(count)
    memcpy(i64s(places), found, count * sizeof(i64))
    return places


def keep_best(
    entries: pointer[Entry], spare: pointer[Entry], size: i64, count: i64, keys: p_u64
) -> i64:
    """Sort the best `count` to the front, and return how many there are. `spare` is as long.

    With `keys`, which follow the entries' places, only each document's best entry counts.
    """
    count = min(count, size)
    if not keys:
        sort_first(entries, spare, size, count)
        return count
    kept: i64 = 0
    done: i64 = 0
    while kept < count and done < size:
        end: i64 = min(size, 2 * (done + count - kept))
        sort_first(entries + done, spare, size - done, end - done)
        memmove(entries + kept, entries + done, (end - done) * sizeof(Entry))
        kept, done = _first_of_each(entries, kept + end - done, keys, spare), end
    return min(kept, count)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _first_of_each(entries: pointer[Entry], size: i64, keys: p_u64, spare: pointer[Entry]) -> i64:
    """Move each key's first entry up. `spare` has room for a hash table of them."""
    slots: u64 = 4 * size
    table = cast(p_i32, memset(spare, -1, slots * sizeof(i32)))
    kept: i64 = 0
    for place in range(size):
        key = keys[entries[place].place]
        slot: u64 = (key >> 32) * slots >> 32
        while table[slot] >= 0 and keys[table[slot]] != key:
            slot = slot + 1 if slot + 1 < slots else 0
        if table[slot] < 0:
            table[slot], entries[kept] = entries[place].place, entries[place]
            kept += 1
    return kept


def sort_first(
    entries: pointer[Entry], spare: pointer[Entry], size: i64, count: i64
) -> cython.void:
    """A radix sort that leaves alone whatever comes after the first `count`."""
    if size <= _FEW:
        _insert_each(entries, size)
        return
    lowest = highest = entries[0].order
    for place in range(size):
        lowest, highest = min(lowest, entries[place].order), max(highest, entries[place].order)
    if lowest == highest:
        for place in range(size):
            entries[place].order = cast(u64, entries[place].row) << 32 | place
        sort_first(entries, spare, size, count)
        for place in range(size):
            entries[place].order = lowest
        return
    shift: i32 = max(56 - leading_zeros(highest - lowest), 0)
    ends = cython.declare(i32[257])
    memset(ends, 0, sizeof(ends))
    for place in range(size):
        ends[((entries[place].order - lowest) >> shift) + 1] += 1
    for bucket in range(256):
        ends[bucket + 1] += ends[bucket]
    for place in range(size):
        own: u64 = (entries[place].order - lowest) >> shift
        spare[ends[own]] = entries[place]
        ends[own] += 1
    memcpy(entries, spare, size * sizeof(Entry))
    start: i64 = 0
    for bucket in range(256):
        if start >= count:
            break
        if ends[bucket] - start > _FEW:
            sort_first(entries + start, spare, ends[bucket] - start, count - start)
        else:
            _insert_each(entries + start, ends[bucket] - start)
        start = ends[bucket]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _insert_each(entries: pointer[Entry], size: i64) -> cython.void:
    for start in range(1, size):
        entry, place = entries[start], start
        while place and (
            entry.order < entries[place - 1].order
            or (entry.order == entries[place - 1].order and entry.row < entries[place - 1].row)
        ):
            entries[place] = entries[place - 1]
            place -= 1
        entries[place] = entry
