/* What the sort skeletons of all back ends share.
 *
 * Each of ROWS has LENGTH keys, which a skeleton handles as their BITS, an unsigned integer. Of the
 * sorted row, a window of COUNT from FIRST is wanted. DROPS_FIRST and DROPS_LAST are false where
 * nothing can sort before it, or after it. The hooks are
 *
 *     BITS load_key(a, row, place)
 *     POSITION load_origin(a, row, place)        where an earlier launch took that key from
 *     void store(a, row, slot, origin, bits)     the origin matters only if HAS_POSITIONS */
#ifndef PB_KERNELS_SORT_KEY_H
#define PB_KERNELS_SORT_KEY_H

#if KEY_BITS == 64
typedef u64 sort_key;
#else
typedef u32 sort_key;
#endif

#define SIGN_BIT ((sort_key)1 << (KEY_BITS - 1))
#define LAST_KEY ((sort_key)(SIGN_BIT - 1 + SIGN_BIT))

#define DIGIT_BITS 8
#define RADIX (1 << DIGIT_BITS)
#define DIGITS (KEY_BITS / DIGIT_BITS)

/* A number from 0 to LAST_KEY that grows in the order that is wanted. Zeros of both signs get the
 * same one, and so do all NaNs. Nothing gives the bits back, so a skeleton carries those. */
HOOK sort_key key_of(sort_key bits) {
#if INFINITY_BITS
    const sort_key infinity = INFINITY_BITS;
    sort_key size = bits & (SIGN_BIT - 1);
    sort_key negative = 0 - (bits >> (KEY_BITS - 1));
    sort_key key = size > infinity ? LAST_KEY : infinity + ((size ^ negative) - negative);
#else
    sort_key key = IS_SIGNED ? bits ^ SIGN_BIT : bits;
#endif
    return DESCENDING ? key ^ LAST_KEY : key;
}

/* The bits whose key is LAST_KEY. As the end of a row, they stay there in any stable sort. */
#if INFINITY_BITS
#define PADDING ((sort_key)(DESCENDING ? SIGN_BIT | INFINITY_BITS : LAST_KEY))
#else
#define PADDING key_of(LAST_KEY)
#endif

/* Digit 0 is the least significant. */
HOOK int digit_of(sort_key key, int number) {
    return (int)(key >> number * DIGIT_BITS) & (RADIX - 1);
}

HOOK bool is_in_window(const arguments *a, index_t rank) {
    return (!DROPS_FIRST || rank >= FIRST) && (!DROPS_LAST || rank < FIRST + COUNT);
}

/* Of a piece of a row that has this length, the window can hold only the ranks between these. */
HOOK index_t first_candidate(const arguments *a, index_t piece) {
    return DROPS_FIRST ? larger(FIRST - (LENGTH - piece), 0) : 0;
}

HOOK index_t end_candidate(const arguments *a, index_t piece) {
    return DROPS_LAST ? smaller(FIRST + COUNT, piece) : piece;
}

#endif
