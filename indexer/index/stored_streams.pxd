cimport cython

from indexer.arrays.pointers cimport Offsets, i32, i64, u8
from indexer.arrays.strings cimport Strings


cdef enum:  # a token's flags
    IS_STOP = 1
    HAS_EXTRAS = 2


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
    cdef object _flags

    cdef u8 *flags(self) except NULL
    cdef i64 decode(self, i64 cell, i32 *tokens) noexcept nogil
