/* Evaluates the table in one pass, since each row uses only earlier ones. */
#include "index/formula.h"

#include "base/integer.h"

static bool combine(pb_formula_kind kind, int64_t left, int64_t right, int64_t *value) {
    switch (kind) {
    case PB_FORMULA_ADD:
        return !__builtin_add_overflow(left, right, value);
    case PB_FORMULA_MUL:
        return !__builtin_mul_overflow(left, right, value);
    case PB_FORMULA_DIV:
        *value = right > 0 ? pb_floor_divide(left, right) : 0;
        return true;
    case PB_FORMULA_MOD:
        *value = right > 0 ? pb_floor_modulo(left, right) : 0;
        return true;
    case PB_FORMULA_MIN:
        *value = pb_smaller(left, right);
        return true;
    case PB_FORMULA_BROADCAST:
        *value = left == 1 ? right : left;
        return true;
    default:
        *value = pb_larger(left, right);
        return true;
    }
}

bool pb_formulas_evaluate(const pb_formula *formulas, int32_t count, const int64_t *symbols,
                          int64_t *values) {
    for (int32_t slot = 0; slot < count; slot++) {
        const pb_formula *row = &formulas[slot];
        if (row->kind == PB_FORMULA_CONSTANT) {
            values[slot] = row->left;
        } else if (row->kind == PB_FORMULA_SYMBOL) {
            values[slot] = symbols[row->left];
        } else if (!combine(row->kind, values[row->left], values[row->right], &values[slot])) {
            return false;
        }
    }
    return true;
}
