cimport cython

from indexer.arrays.pointers cimport Offsets, i32, i64, u32, u64


# Some of one term's postings, in the order of their rows.
cdef struct PostingList:
    u32 *first
    u32 *end

# 32 rows, with a bit for each that holds a term, and how many of its postings come before them.
cdef struct RowBlock:
    u32 bits
    u32 before


@cython.final
cdef class Postings:
    cdef readonly object arrays
    cdef u32 *entries
    cdef Offsets starts
    cdef readonly i32 shift
    cdef readonly object counts
    cdef dict _blocks

    cdef PostingList list_of(self, i64 term) noexcept nogil
    cdef RowBlock *row_blocks(self, i64 term, i64 size) except? NULL
    cpdef i64 frequency(self, i64 term) noexcept


cdef inline u32 holds(RowBlock *blocks, i64 row) noexcept nogil:
    return blocks[row >> 5].bits >> (row & 31) & 1

cdef inline u32 count_bits(u32 bits) noexcept nogil:
    bits -= bits >> 1 & <u32>0x55555555
    bits = (bits & <u32>0x33333333) + (bits >> 2 & <u32>0x33333333)
    return ((bits + (bits >> 4)) & <u32>0x0F0F0F0F) * <u32>0x01010101 >> 24

cdef inline u32 place_of(RowBlock *blocks, i64 row) noexcept nogil:
    # Among the term's postings, that of a row which holds it.
    cdef RowBlock block = blocks[row >> 5]
    return block.before + count_bits(block.bits & ((<u32>1 << (row & 31)) - 1))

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
