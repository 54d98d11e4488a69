cimport cython

from indexer.arrays.pointers cimport Offsets, i32, i64, u8


cdef class Strings:
    cdef readonly object arrays
    cdef const u8 *text
    cdef Offsets offsets

    cdef str at(self, i64 number)


@cython.final
cdef class Vocabulary(Strings):
    cdef Offsets buckets
    cdef const i32 *members

    cpdef i64 find(self, str string) except -2
    cdef i64 find_bytes(self, const u8 *sought, i64 size) noexcept nogil
