/* Keys in vectors. Besides the hooks of sort_key.h there is load_keys, for a chunk of a row. */
#ifndef PB_CPU_KERNELS_SORT_KEYS_H
#define PB_CPU_KERNELS_SORT_KEYS_H

#include "codegen/kernels/sort_key.h"

typedef VECTOR(sort_key) key_vector;

/* Past the row's end, it repeats the last element. */
HOOK VECTOR(BITS) load_bits(const arguments *a, index_t row, index_t chunk) {
    return (VECTOR(BITS))ON_CHUNK(load_keys, chunk == quotient(LENGTH, WIDTH), a, row, chunk);
}

/* key_of, in each lane. */
HOOK key_vector keys_of(VECTOR(BITS) narrow) {
    key_vector bits = CONVERT(narrow, sort_key);
#if INFINITY_BITS
    const sort_key infinity = INFINITY_BITS;
    key_vector size = bits & (SIGN_BIT - 1);
    key_vector negative = 0 - (bits >> (KEY_BITS - 1));
    key_vector is_nan = (key_vector)(size > infinity);
    key_vector keys = ((infinity + ((size ^ negative) - negative)) | is_nan) & LAST_KEY;
#else
    key_vector keys = bits ^ (IS_SIGNED ? SIGN_BIT : 0);
#endif
    return keys ^ (DESCENDING ? LAST_KEY : 0);
}

#endif
