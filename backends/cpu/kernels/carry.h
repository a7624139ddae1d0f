/* A running total, a vector at a time, for the combiner that codegen/combiner.h describes. */
#ifndef PB_CPU_KERNELS_CARRY_H
#define PB_CPU_KERNELS_CARRY_H

typedef VECTOR(ELEMENT) elements;

/* A sum of floats also keeps what rounding has taken from its total. */
typedef struct carry {
    elements total, lost;
} carry;

HOOK carry no_carry(void) {
    return (carry){SPLAT(ELEMENT, IDENTITY), SPLAT(ELEMENT, IDENTITY)};
}

HOOK elements apply(const arguments *a, const carry *before, elements values) {
    return combine(a, before->total, IS_COMPENSATED ? before->lost + values : values);
}

HOOK void advance(const arguments *a, carry *so_far, elements part) {
    elements grown = apply(a, so_far, part);
    if (IS_COMPENSATED) {
        /* Knuth's two-sum. It gives NaN once the total is infinite, which must not be carried. */
        elements added = grown - so_far->total;
        elements error = (so_far->total - (grown - added)) + ((so_far->lost + part) - added);
        __auto_type is_number = error == error;
        so_far->lost = (elements)((__typeof__(is_number))error & is_number);
    }
    so_far->total = grown;
}

#endif
