/* The plain constructors, and the walks over an expression: substituting, searching, evaluating and
 * printing. polynomial.c interns, division.c divides and bounds.c proves. */
#include "index/index.h"

#include <inttypes.h>
#include <string.h>

#include "base/integer.h"
#include "index/polynomial.h"

pb_index pb_index_symbol_at(pb_index_pool *pool, int32_t number) {
    return pb_atom(pool,
                   pb_with_range(pool, (pb_index_node){.kind = PB_INDEX_SYMBOL, .number = number}));
}

pb_index pb_index_symbol(pb_index_pool *pool, pb_symbol symbol) {
    if (symbol.minimum == symbol.maximum) {
        return pb_index_constant(pool, symbol.minimum);
    }
    symbol.name = pb_duplicate_string(pool->arena, symbol.name);
    if (symbol.usual_maximum == 0) {
        symbol.usual_minimum = symbol.minimum;
        symbol.usual_maximum = pb_usual_maximum(&symbol);
    }
    PB_PUSH(pool->arena, pool->symbols, symbol);
    return pb_index_symbol_at(pool, pool->symbols.count - 1);
}

static pb_index find_symbol(pb_index_pool *pool, pb_symbol_kind kind, const char *name) {
    PB_EACH (symbol, pool->symbols) {
        if (symbol->kind == kind && strcmp(symbol->name, name) == 0) {
            return pb_index_symbol_at(pool, (int32_t)(symbol - pool->symbols.items));
        }
    }
    return PB_NO_INDEX;
}

pb_index pb_index_find_dimension(pb_index_pool *pool, const char *name) {
    return find_symbol(pool, PB_SYMBOL_DIMENSION, name);
}

pb_index pb_index_find_capacity(pb_index_pool *pool, const char *name) {
    return find_symbol(pool, PB_SYMBOL_CAPACITY, name);
}

pb_index pb_index_variable(pb_index_pool *pool, int32_t number, pb_index extent) {
    PB_ASSERT(pool->arena, !pb_index_at(pool, extent)->has_variables);
    pb_index_node variable = {.kind = PB_INDEX_VARIABLE, .number = number, .extent = extent};
    return pb_atom(pool, pb_with_range(pool, variable));
}

pb_index pb_index_add(pb_index_pool *pool, pb_index a, pb_index b) {
    return pb_join_digits(pool, pb_polynomial_add(pool, a, 1, b));
}

pb_index pb_index_sub(pb_index_pool *pool, pb_index a, pb_index b) {
    return pb_join_digits(pool, pb_polynomial_add(pool, a, -1, b));
}

pb_index pb_index_mul(pb_index_pool *pool, pb_index a, pb_index b) {
    return pb_join_digits(pool, pb_polynomial_mul(pool, a, b));
}

pb_index pb_index_plus(pb_index_pool *pool, pb_index a, int64_t constant) {
    return pb_polynomial_checked(pool, pb_polynomial_plus(pool, a, constant));
}

pb_index pb_index_times(pb_index_pool *pool, pb_index a, int64_t constant) {
    return pb_index_mul(pool, a, pb_index_constant(pool, constant));
}

/* ---- Substitution ---- */

enum {
    REMEMBERED_ATOMS = 64 /* digits share their dividends, and few expressions have more */
};

typedef struct substitution {
    pb_index_pool *pool;
    const pb_index *from, *to;
    int32_t count;
    uint64_t leaves;
    struct {
        pb_index atom, result;
    } recent[REMEMBERED_ATOMS];
} substitution;

static pb_index substitute(void *data, pb_index index) {
    substitution *change = data;
    static pb_index (*const constructors[])(pb_index_pool *, pb_index,
                                            pb_index) = {[PB_INDEX_DIV] = pb_index_div,
                                                         [PB_INDEX_MOD] = pb_index_mod,
                                                         [PB_INDEX_MIN] = pb_index_min,
                                                         [PB_INDEX_MAX] = pb_index_max};
    const pb_index_node *node = pb_index_at(change->pool, index);
    if (!(pb_polynomial_at(change->pool, index)->leaves & change->leaves)) {
        return index;
    }
    if (node->kind == PB_INDEX_SUM) {
        return pb_join_digits(change->pool,
                              pb_polynomial_map_factors(change->pool, node, substitute, change));
    }
    if (!node->left) {
        for (int32_t i = 0; i < change->count; i++) {
            if (change->from[i] == index) {
                return change->to[i];
            }
        }
        return index;
    }
    int32_t place = index % REMEMBERED_ATOMS;
    if (change->recent[place].atom != index) {
        pb_index left = substitute(change, node->left);
        pb_index right = substitute(change, node->right);
        change->recent[place].atom = index;
        change->recent[place].result = constructors[node->kind](change->pool, left, right);
    }
    return change->recent[place].result;
}

pb_index pb_index_substitute(pb_index_pool *pool, pb_index index, const pb_index *from,
                             const pb_index *to, int32_t count) {
    substitution change = {pool, from, to, count};
    for (int32_t i = 0; i < count; i++) {
        change.leaves |= from[i] == to[i] ? 0 : pb_polynomial_at(pool, from[i])->leaves;
    }
    return substitute(&change, index);
}

/* ---- Questions ---- */

bool pb_index_is_constant(const pb_index_pool *pool, pb_index index, int64_t *value) {
    const pb_index_node *node = pb_index_at(pool, index);
    if (node->kind == PB_INDEX_CONSTANT && value) {
        *value = node->constant;
    }
    return node->kind == PB_INDEX_CONSTANT;
}

bool pb_index_equals(const pb_index_pool *pool, pb_index index, int64_t value) {
    const pb_index_node *node = pb_index_at(pool, index);
    return node->kind == PB_INDEX_CONSTANT && node->constant == value;
}

const pb_symbol *pb_index_as_symbol(const pb_index_pool *pool, pb_index index) {
    const pb_index_node *node = pb_index_at(pool, index);
    return node->kind == PB_INDEX_SYMBOL ? &pool->symbols.items[node->number] : NULL;
}

bool pb_index_is_capacity(const pb_index_pool *pool, pb_index index) {
    const pb_symbol *symbol = index ? pb_index_as_symbol(pool, index) : NULL;
    return symbol && symbol->kind == PB_SYMBOL_CAPACITY;
}

bool pb_index_uses(const pb_index_pool *pool, pb_index index, pb_index atom) {
    if (!(pb_polynomial_at(pool, index)->leaves & pb_polynomial_at(pool, atom)->leaves)) {
        return false;
    }
    const pb_index_node *node = pb_index_at(pool, index);
    bool found = index == atom;
    for (int32_t i = 0; i < node->product_count; i++) {
        for (int32_t j = 0; j < node->products[i].factor_count; j++) {
            found = found || pb_index_uses(pool, node->products[i].factors[j], atom);
        }
    }
    return found || (node->left && (pb_index_uses(pool, node->left, atom) ||
                                    pb_index_uses(pool, node->right, atom)));
}

void pb_index_collect(pb_index_pool *pool, pb_index index, pb_index_kind kind,
                      pb_index_vector *atoms) {
    const pb_index_node *node = pb_index_at(pool, index);
    for (int32_t i = 0; i < node->product_count; i++) {
        for (int32_t j = 0; j < node->products[i].factor_count; j++) {
            pb_index_collect(pool, node->products[i].factors[j], kind, atoms);
        }
    }
    if (node->left) {
        pb_index_collect(pool, node->left, kind, atoms);
        pb_index_collect(pool, node->right, kind, atoms);
    }
    bool is_new = node->kind == kind;
    for (int32_t i = 0; is_new && i < atoms->count; i++) {
        is_new = atoms->items[i] != index;
    }
    if (is_new) {
        PB_PUSH(pool->arena, *atoms, index);
    }
}

pb_index pb_index_stride(pb_index_pool *pool, pb_index index, pb_index variable) {
    if (!pb_index_uses(pool, index, variable)) {
        return pb_index_constant(pool, 0);
    }
    pb_division parts = pb_polynomial_divide(pool, index, variable);
    if (pb_index_uses(pool, parts.quotient, variable) ||
        pb_index_uses(pool, parts.remainder, variable)) {
        return PB_NO_INDEX;
    }
    return pb_join_digits(pool, parts.quotient);
}

/* Sums wrap, so a result is right whenever it fits. */
int64_t pb_index_evaluate(const pb_index_pool *pool, pb_index index, const int64_t *symbols,
                          const int64_t *variables) {
    const pb_index_node *node = pb_index_at(pool, index);
    if (node->kind == PB_INDEX_SYMBOL) {
        const pb_symbol *symbol = &pool->symbols.items[node->number];
        if (symbols && symbol->operands[0]) {
            int64_t first = pb_index_evaluate(pool, symbol->operands[0], symbols, NULL);
            return first == 1 ? pb_index_evaluate(pool, symbol->operands[1], symbols, NULL) : first;
        }
        return symbols ? symbols[node->number] : symbol->typical;
    }
    if (node->kind == PB_INDEX_VARIABLE) {
        return variables ? variables[node->number] : 0;
    }
    if (!node->left) {
        uint64_t sum = (uint64_t)node->constant;
        for (int32_t i = 0; i < node->product_count; i++) {
            const pb_product *product = &node->products[i];
            uint64_t value = (uint64_t)product->coefficient;
            for (int32_t j = 0; j < product->factor_count; j++) {
                value *= (uint64_t)pb_index_evaluate(pool, product->factors[j], symbols, variables);
            }
            sum += value;
        }
        return (int64_t)sum;
    }
    int64_t left = pb_index_evaluate(pool, node->left, symbols, variables);
    int64_t right = pb_index_evaluate(pool, node->right, symbols, variables);
    switch (node->kind) {
    case PB_INDEX_DIV:
        return right > 0 ? pb_floor_divide(left, right) : 0;
    case PB_INDEX_MOD:
        return right > 0 ? pb_floor_modulo(left, right) : 0;
    case PB_INDEX_MIN:
        return pb_smaller(left, right);
    default:
        return pb_larger(left, right);
    }
}

int64_t pb_index_typical(const pb_index_pool *pool, pb_index index) {
    return pb_index_evaluate(pool, index, NULL, NULL);
}

/* ---- Printing ---- */

static void print_operand(pb_text *text, const pb_index_pool *pool, pb_index index,
                          const char *const *names) {
    pb_index_kind kind = pb_index_at(pool, index)->kind;
    bool brackets = kind == PB_INDEX_SUM || kind == PB_INDEX_DIV || kind == PB_INDEX_MOD;
    pb_append(text, "(", brackets);
    pb_index_print(text, pool, index, names);
    pb_append(text, ")", brackets);
}

static void print_product(pb_text *text, const pb_index_pool *pool, const pb_product *product,
                          bool is_first, const char *const *names) {
    bool negative = product->coefficient < 0;
    uint64_t size = negative ? 0 - (uint64_t)product->coefficient : (uint64_t)product->coefficient;
    pb_print(text, "%s", is_first ? (negative ? "-" : "") : (negative ? " - " : " + "));
    if (size == 1 && product->factor_count == 1 && !(is_first && negative)) {
        pb_index_print(text, pool, product->factors[0], names);
        return;
    }
    bool shows_size = size != 1 || product->factor_count == 0;
    if (shows_size) {
        pb_print(text, "%" PRIu64, size);
    }
    for (int32_t i = 0; i < product->factor_count; i++) {
        pb_append(text, "*", i > 0 || shows_size);
        print_operand(text, pool, product->factors[i], names);
    }
}

void pb_index_print(pb_text *text, const pb_index_pool *pool, pb_index index,
                    const char *const *names) {
    const pb_index_node *node = pb_index_at(pool, index);
    switch (node->kind) {
    case PB_INDEX_CONSTANT:
    case PB_INDEX_SUM:
        for (int32_t i = 0; i < node->product_count; i++) {
            print_product(text, pool, &node->products[i], i == 0, names);
        }
        if (node->constant != 0 || node->product_count == 0) {
            print_product(text, pool, &(pb_product){node->constant}, !node->product_count, names);
        }
        break;
    case PB_INDEX_SYMBOL:
        pb_print(text, "%s", names ? names[node->number] : pool->symbols.items[node->number].name);
        break;
    case PB_INDEX_VARIABLE:
        pb_print(text, "i%d", node->number);
        break;
    case PB_INDEX_DIV:
    case PB_INDEX_MOD:
        print_operand(text, pool, node->left, names);
        pb_append(text, node->kind == PB_INDEX_DIV ? "/" : "%", 1);
        print_operand(text, pool, node->right, names);
        break;
    case PB_INDEX_MIN:
    case PB_INDEX_MAX:
        pb_print(text, "%s(", node->kind == PB_INDEX_MIN ? "min" : "max");
        pb_index_print(text, pool, node->left, names);
        pb_print(text, ", ");
        pb_index_print(text, pool, node->right, names);
        pb_print(text, ")");
        break;
    }
}

const char *pb_index_format(const pb_index_pool *pool, pb_index index) {
    pb_text text = {.arena = pool->arena};
    pb_index_print(&text, pool, index, NULL);
    return pb_text_string(&text);
}
