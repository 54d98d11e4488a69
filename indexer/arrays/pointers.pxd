# How kernels reach NumPy's arrays. Unlike a typed memoryview, a pointer costs nothing to get, which
# matters in a query. Each of these functions checks the array's type and that it is contiguous.

cimport numpy as np
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

ctypedef int8_t i8
ctypedef int16_t i16
ctypedef int32_t i32
ctypedef int64_t i64
ctypedef uint8_t u8
ctypedef uint16_t u16
ctypedef uint32_t u32
ctypedef uint64_t u64
ctypedef float f32
ctypedef double f64
ctypedef i8 *p_i8
ctypedef i16 *p_i16
ctypedef i32 *p_i32
ctypedef i64 *p_i64
ctypedef u8 *p_u8
ctypedef u16 *p_u16
ctypedef u32 *p_u32
ctypedef u64 *p_u64
ctypedef f32 *p_f32
ctypedef f64 *p_f64


cdef extern from *:
    """
    #ifdef _MSC_VER
    #include <intrin.h>
    #define __builtin_prefetch(address)
    #define __builtin_ctzll _tzcnt_u64
    #define __builtin_clzll _lzcnt_u64
    #endif
    """
    void prefetch "__builtin_prefetch"(const void *address) noexcept nogil
    int trailing_zeros "__builtin_ctzll"(u64 bits) noexcept nogil
    int leading_zeros "__builtin_clzll"(u64 bits) noexcept nogil
    # Each extension has its own copy of NumPy's C API. Once that is loaded, this costs nothing.
    int load_numpy "PyArray_ImportNumPyAPI"() except -1


cdef inline void *data_of(np.ndarray array, char kind, int size) except NULL:
    load_numpy()
    if array is None:
        raise TypeError("a kernel needs an array, not None")
    if array.descr.kind != kind or np.PyArray_ITEMSIZE(array) != size:
        raise TypeError(f"a kernel needs an array of {chr(kind)}{size}, not of {array.dtype}")
    if not np.PyArray_ISCARRAY_RO(array):
        raise TypeError("a kernel needs a contiguous array")
    return np.PyArray_DATA(array)

cdef inline u8 *bools(array) except NULL:
    return <u8 *>data_of(array, b"b", 1)

cdef inline i8 *i8s(array) except NULL:
    return <i8 *>data_of(array, b"i", 1)

cdef inline i32 *i32s(array) except NULL:
    return <i32 *>data_of(array, b"i", 4)

cdef inline i64 *i64s(array) except NULL:
    return <i64 *>data_of(array, b"i", 8)

cdef inline u8 *u8s(array) except NULL:
    return <u8 *>data_of(array, b"u", 1)

cdef inline u32 *u32s(array) except NULL:
    return <u32 *>data_of(array, b"u", 4)

cdef inline u64 *u64s(array) except NULL:
    return <u64 *>data_of(array, b"u", 8)

cdef inline f32 *f32s(array) except NULL:
    return <f32 *>data_of(array, b"f", 4)

cdef inline f64 *f64s(array) except NULL:
    return <f64 *>data_of(array, b"f", 8)


cdef inline object new_i64s(np.npy_intp size):
    load_numpy()
    return np.PyArray_ZEROS(1, &size, np.NPY_INT64, 0)

cdef inline object new_f32s(np.npy_intp size):
    load_numpy()
    return np.PyArray_ZEROS(1, &size, np.NPY_FLOAT32, 0)

cdef inline object new_f32_matrix(np.npy_intp rows, np.npy_intp columns):
    cdef np.npy_intp[2] shape = [rows, columns]
    load_numpy()
    return np.PyArray_ZEROS(2, shape, np.NPY_FLOAT32, 0)


# Working memory, which lasts as long as the list that owns it.
cdef inline void *room(list owner, i64 count, i64 size) except NULL:
    block = PyBytes_FromStringAndSize(NULL, (count + 1) * size)
    owner.append(block)
    return PyBytes_AS_STRING(block)

cdef inline void *zeroed(list owner, i64 count, i64 size) except NULL:
    return memset(room(owner, count, size), 0, (count + 1) * size)


# Where the rows of a ragged array start. They are stored in 32 bits wherever those are enough.
cdef struct Offsets:
    const void *starts
    bint is_wide
    i64 rows
    i64 values  # how many there are in all the rows

cdef struct Span:
    i64 start
    i64 end

cdef inline Offsets offsets_of(np.ndarray starts, i64 values) except *:
    load_numpy()
    cdef bint is_wide = np.PyArray_ITEMSIZE(starts) == 8
    cdef char kind = b"u" if starts.descr.kind == b"u" else b"i"
    cdef i64 rows = max(np.PyArray_SIZE(starts) - 1, 0)
    return Offsets(data_of(starts, kind, 8 if is_wide else 4), is_wide, rows, values)

cdef inline Span span_of(const Offsets *offsets, i64 row) noexcept nogil:
    # It is empty if there is no such row, or if a damaged file puts the row outside the values.
    cdef Span span = Span(0, 0)
    if <u64>row >= <u64>offsets.rows:
        return span
    if offsets.is_wide:
        span = Span((<const i64 *>offsets.starts)[row], (<const i64 *>offsets.starts)[row + 1])
    else:
        span = Span((<const u32 *>offsets.starts)[row], (<const u32 *>offsets.starts)[row + 1])
    return span if 0 <= span.start <= span.end <= offsets.values else Span(0, 0)

cdef inline void prefetch_span(const Offsets *offsets, i64 row) noexcept nogil:
    prefetch(<const char *>offsets.starts + row * (8 if offsets.is_wide else 4))
