/* Index expressions as a program keeps them: a flat table in which each row uses earlier rows.
 * This is the only part of src/index that the runtime needs. */
#ifndef PB_INDEX_FORMULA_H
#define PB_INDEX_FORMULA_H

#include <stdbool.h>
#include <stdint.h>

/* A row of the table. */
typedef int32_t pb_slot;

typedef enum pb_formula_kind {
    PB_FORMULA_CONSTANT, /* `left` is the value */
    PB_FORMULA_SYMBOL,   /* `left` is the symbol's number */
    PB_FORMULA_ADD,      /* from here on, `left` and `right` are slots */
    PB_FORMULA_MUL,
    PB_FORMULA_DIV, /* rounds down; 0 for a divisor that is not positive */
    PB_FORMULA_MOD, /* never negative; likewise */
    PB_FORMULA_MIN,
    PB_FORMULA_MAX,
    PB_FORMULA_BROADCAST, /* `right` if `left` is 1, else `left` */
} pb_formula_kind;

typedef struct pb_formula {
    pb_formula_kind kind;
    int64_t left, right;
} pb_formula;

/* What a capacity becomes when a size exceeds it. Doubling keeps the runs that start again, and
 * the copies of a growing state, to a constant share of the work. */
static inline int64_t pb_raised_capacity(int64_t capacity, int64_t size, int64_t maximum) {
    int64_t doubled = capacity > maximum / 2 ? maximum : 2 * capacity;
    return size > doubled ? size : doubled;
}

/* Writes every row's value. False if one overflows. */
bool pb_formulas_evaluate(const pb_formula *formulas, int32_t count, const int64_t *symbols,
                          int64_t *values);

#endif
