/* Small integer arithmetic. Divisors are positive. */
#ifndef PB_BASE_INTEGER_H
#define PB_BASE_INTEGER_H

#include <stdint.h>

static inline int64_t pb_smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t pb_larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* -1, 0 or 1, as qsort wants. */
static inline int pb_compare(int64_t a, int64_t b) {
    return (a > b) - (a < b);
}

static inline int64_t pb_floor_divide(int64_t dividend, int64_t divisor) {
    return dividend / divisor - (dividend % divisor < 0);
}

static inline int64_t pb_floor_modulo(int64_t dividend, int64_t divisor) {
    return dividend % divisor + (dividend % divisor < 0 ? divisor : 0);
}

static inline int64_t pb_ceiling_divide(int64_t dividend, int64_t divisor) {
    return dividend / divisor + (dividend % divisor > 0);
}

static inline int64_t pb_round_up(int64_t value, int64_t multiple) {
    return pb_ceiling_divide(value, multiple) * multiple;
}

/* The size of as few even parts of `count`, which is positive, as have at most `most` each. */
static inline int64_t pb_even_part(int64_t count, int64_t most) {
    return pb_ceiling_divide(count, pb_ceiling_divide(count, most));
}

/* Of numbers that are not negative. */
static inline int64_t pb_greatest_common_divisor(int64_t a, int64_t b) {
    while (b != 0) {
        int64_t remainder = a % b;
        a = b;
        b = remainder;
    }
    return a;
}

#endif
