from indexer.arrays.pointers cimport f32, i32, i64, u32, u64


cdef struct Entry:
    u64 order  # the lowest comes first
    i32 row  # settles equal orders
    i32 place  # where its owner keeps the rest of it


cdef union Bits:
    f32 real
    u32 whole


cdef inline u32 bits_of(f32 real) noexcept nogil:
    # Those of numbers above 0 compare as the numbers do.
    cdef Bits bits
    bits.real = real
    return bits.whole

cdef inline u64 order_of(f32 score, u64 key) noexcept nogil:
    # The highest score comes first, and among equal scores the key with the lowest high half.
    cdef u32 bits = bits_of(score + <f32>0)  # which makes the two zeros one
    return <u64>(bits if bits >> 31 else bits ^ 0x7FFFFFFF) << 32 | key >> 32


cdef void sort_first(Entry *entries, Entry *spare, i64 size, i64 count) noexcept nogil
cdef i64 keep_best(Entry *entries, Entry *spare, i64 size, i64 count, u64 *keys) noexcept nogil
