from indexer.arrays.pointers cimport i32, i64, u8, u64


# A string of up to 8 bytes is its own code, so most searches read nothing but their slot.
cdef struct Key:
    u8 *text
    i64 size
    u64 code

cdef struct Slot:
    u64 code
    i32 size  # 0 if the slot is empty, and else 1 more than the key's
    i32 number
