cimport cython

from indexer.arrays.pointers cimport Offsets, f32, i32, i64, u32, u64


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

    cdef PostingList list_of(self, i64 term) noexcept nogil
    cpdef i64 frequency(self, i64 term) noexcept


cdef inline u32 *seek(u32 *first, u32 *end, u64 entry) noexcept nogil:
    # The first posting that is not below `entry`, or `end`. It takes no branch on the postings.
    cdef i64 size = end - first, half
    if size <= 0:
        return end
    while size > 1:
        half = size >> 1
        first += half * (first[half - 1] < entry)
        size -= half
    return first + (first[0] < entry)

cdef inline u32 *gallop(u32 *first, u32 *end, u64 entry) noexcept nogil:
    # The same, for one that is likely to be near the start.
    cdef i64 step = 8
    while step < end - first and first[step - 1] < entry:
        first += step
        step *= 4
    return seek(first, first + min(step, end - first), entry)
