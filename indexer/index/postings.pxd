cimport cython

from indexer.arrays.pointers cimport Offsets, f32, i32, i64, u16, u32, u64


# Some of one term's postings, in the order of their rows.
cdef struct PostingList:
    u32 *first
    u32 *end


@cython.final
cdef class Postings:
    cdef readonly object arrays
    cdef u32 *entries
    cdef Offsets starts
    cdef readonly i32 shift
    cdef readonly object counts
    cdef dict _by_row

    cdef PostingList list_of(self, i64 term) noexcept nogil
    cdef u16 *codes_by_row(self, i64 term, i64 size) except? NULL
    cpdef i64 frequency(self, i64 term) noexcept


cdef inline u32 *gallop(u32 *first, u32 *end, u64 entry) noexcept nogil:
    # The first posting that is not below `entry`, or `end`. It is likely to be near the start.
    cdef i64 size = 8, half
    while size < end - first and first[size - 1] < entry:
        first += size
        size *= 4
    size = min(size, end - first)
    while size > 1:
        half = size >> 1
        first += half * (first[half - 1] < entry)
        size -= half
    return first + (size > 0 and first[0] < entry)
