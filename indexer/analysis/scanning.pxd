from indexer.arrays.pointers cimport i64, u64


# A plain run counts as one chunk, with the key 0.
cdef struct Chunk:
    i64 start
    i64 end
    u64 key
