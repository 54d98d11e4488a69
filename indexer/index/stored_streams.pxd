cimport cython

from indexer.arrays.pointers cimport Offsets, i32, i64, u8, u64
from indexer.arrays.strings cimport Strings


cdef enum:
    MOST_GRAMS = 128  # of one word
    MOST_KEYS = 138  # of one token that are looked at
    # A token's signature is two numbers. Each has five hashes, and above them a flag.
    HASH_BITS = 12
    FLAG_SHIFT = 60


cdef struct Signature:
    u64 first  # Its flag says that the token is a stop word.
    u64 second  # Its flag says that the token has more keys than these hashes stand for.


cdef inline u64 hash_of(u64 key) noexcept nogil:
    # The high bits are the well-mixed ones.
    return key * <u64>0x5851F42D4C957F2D


cdef i64 grams_of(const u8 *form, i64 size, u64 *keys) noexcept nogil


@cython.final
cdef class StoredStreams:
    cdef readonly object table, arrays
    cdef readonly i64 fields
    cdef i64 tokens  # how many distinct ones there are
    cdef u8 *data
    cdef Offsets cells
    cdef Strings forms
    cdef i32 *token_terms
    cdef Offsets extras
    cdef i32 *extra_terms
    cdef u8 *extra_widths
    cdef Signature *signatures

    cdef i64 decode(self, i64 cell, i32 *tokens) noexcept nogil
    cdef void _sign(self)
