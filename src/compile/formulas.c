/* Writes index expressions into the program's formulas. Rows are shared, and constants fold. */
#include "compile/compilation.h"

static pb_slot add_row(pb_compilation *compilation, pb_formula row) {
    pb_program *program = compilation->program;
    int64_t key[] = {row.kind, row.left, row.right};
    pb_slot slot =
        (pb_slot)pb_map_get(&compilation->formula_slots, key, sizeof key, program->formulas.count);
    if (slot == program->formulas.count) {
        pb_map_set(compilation->arena, &compilation->formula_slots, key, sizeof key, slot);
        PB_PUSH(&program->arena, program->formulas, row);
    }
    return slot;
}

pb_slot pb_slot_constant(pb_compilation *compilation, int64_t value) {
    return add_row(compilation, (pb_formula){PB_FORMULA_CONSTANT, value, 0});
}

static bool is_neutral(pb_formula_kind kind, pb_formula row) {
    return row.kind == PB_FORMULA_CONSTANT &&
           ((kind == PB_FORMULA_ADD && row.left == 0) || (kind == PB_FORMULA_MUL && row.left == 1));
}

pb_slot pb_slot_combine(pb_compilation *compilation, pb_formula_kind kind, pb_slot a, pb_slot b) {
    const pb_formula *rows = compilation->program->formulas.items;
    pb_formula table[] = {rows[a], rows[b], {kind, 0, 1}};
    int64_t values[PB_COUNT(table)];
    if (rows[a].kind == PB_FORMULA_CONSTANT && rows[b].kind == PB_FORMULA_CONSTANT) {
        if (!pb_formulas_evaluate(table, PB_COUNT(table), NULL, values)) {
            pb_fail(compilation->arena, PB_LIMIT, "a size does not fit in 64 bits");
        }
        return pb_slot_constant(compilation, values[2]);
    }
    if (is_neutral(kind, rows[a])) {
        return b;
    }
    if (is_neutral(kind, rows[b]) || (kind == PB_FORMULA_MAX && a == b)) {
        return a;
    }
    return add_row(compilation, (pb_formula){kind, a, b});
}

static pb_slot slot_of_sum(pb_compilation *compilation, const pb_index_node *sum) {
    pb_slot total = pb_slot_constant(compilation, sum->constant);
    for (int32_t i = 0; i < sum->product_count; i++) {
        pb_slot product = pb_slot_constant(compilation, sum->products[i].coefficient);
        for (int32_t k = 0; k < sum->products[i].factor_count; k++) {
            pb_slot factor = pb_slot_of(compilation, sum->products[i].factors[k]);
            product = pb_slot_combine(compilation, PB_FORMULA_MUL, product, factor);
        }
        total = pb_slot_combine(compilation, PB_FORMULA_ADD, total, product);
    }
    return total;
}

static pb_slot translate(pb_compilation *compilation, const pb_index_node *node) {
    static const pb_formula_kind kinds[] = {
        [PB_INDEX_DIV] = PB_FORMULA_DIV,
        [PB_INDEX_MOD] = PB_FORMULA_MOD,
        [PB_INDEX_MIN] = PB_FORMULA_MIN,
        [PB_INDEX_MAX] = PB_FORMULA_MAX,
    };
    PB_ASSERT(compilation->arena, !node->has_variables);
    if (node->kind == PB_INDEX_CONSTANT || node->kind == PB_INDEX_SUM) {
        return slot_of_sum(compilation, node);
    }
    if (node->kind == PB_INDEX_SYMBOL) {
        const pb_index *operands = compilation->indices->symbols.items[node->number].operands;
        if (operands[0]) {
            pb_slot first = pb_slot_of(compilation, operands[0]);
            return pb_slot_combine(compilation, PB_FORMULA_BROADCAST, first,
                                   pb_slot_of(compilation, operands[1]));
        }
        return add_row(compilation, (pb_formula){PB_FORMULA_SYMBOL, node->number, 0});
    }
    pb_slot left = pb_slot_of(compilation, node->left);
    return pb_slot_combine(compilation, kinds[node->kind], left,
                           pb_slot_of(compilation, node->right));
}

pb_slot pb_slot_of(pb_compilation *compilation, pb_index index) {
    pb_slot slot = (pb_slot)pb_map_get(&compilation->index_slots, &index, sizeof index, -1);
    if (slot < 0) {
        slot = translate(compilation, pb_index_at(compilation->indices, index));
        pb_map_set(compilation->arena, &compilation->index_slots, &index, sizeof index, slot);
    }
    return slot;
}
