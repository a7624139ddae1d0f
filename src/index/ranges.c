/* The least and the greatest value of each expression, by interval arithmetic that saturates.
 *
 * A range holds under one of two assumptions: that symbols are anywhere in their ranges, or in the
 * usual part. The pool has a list of nodes for each. Changing the assumption swaps the lists, and
 * gives ranges to the nodes that were made in the meantime. */
#include "base/integer.h"
#include "index/polynomial.h"

enum {
    /* Sizes with no limit are usual up to this multiple of the typical one, or up to that size. */
    USUAL_SCALE = 256,
    LEAST_USUAL_MAXIMUM = 4096,
};

__extension__ typedef __int128 wide;

typedef struct range {
    int64_t low, high;
} range;

static int64_t saturate(wide value) {
    return value > INT64_MAX ? INT64_MAX : value < INT64_MIN ? INT64_MIN : (int64_t)value;
}

static range multiply(range a, range b) {
    int64_t corners[] = {saturate((wide)a.low * b.low), saturate((wide)a.low * b.high),
                         saturate((wide)a.high * b.low), saturate((wide)a.high * b.high)};
    return (range){
        pb_smaller(pb_smaller(corners[0], corners[1]), pb_smaller(corners[2], corners[3])),
        pb_larger(pb_larger(corners[0], corners[1]), pb_larger(corners[2], corners[3]))};
}

static range range_of_sum(const pb_index_pool *pool, const pb_index_node *sum) {
    wide low = sum->constant;
    wide high = sum->constant;
    for (int32_t i = 0; i < sum->product_count; i++) {
        const pb_product *product = &sum->products[i];
        range whole = {product->coefficient, product->coefficient};
        for (int32_t k = 0; k < product->factor_count; k++) {
            const pb_index_node *factor = pb_index_at(pool, product->factors[k]);
            whole = multiply(whole, (range){factor->low, factor->high});
        }
        low += whole.low;
        high += whole.high;
    }
    return (range){saturate(low), saturate(high)};
}

int64_t pb_usual_maximum(const pb_symbol *symbol) {
    if (symbol->maximum != PB_UNBOUNDED || symbol->kind == PB_SYMBOL_DATA ||
        symbol->kind == PB_SYMBOL_COUNTER) {
        return symbol->maximum;
    }
    int64_t scaled = saturate((wide)symbol->typical * USUAL_SCALE);
    return pb_smaller(pb_larger(scaled, LEAST_USUAL_MAXIMUM), symbol->maximum);
}

static int64_t usual_least(const pb_symbol *symbol) {
    return pb_larger(symbol->minimum, pb_smaller(symbol->usual_minimum, 1));
}

/* It keeps two values, since a symbol with one would be a constant. */
static range usual_range(const pb_index_pool *pool, const pb_symbol *symbol) {
    int64_t bound = symbol->bound ? pb_index_at(pool, symbol->bound)->high : INT64_MAX;
    return (range){usual_least(symbol),
                   pb_smaller(symbol->usual_maximum, pb_larger(bound, usual_least(symbol) + 1))};
}

static range range_of_quotient(const pb_index_pool *pool, const pb_index_node *atom) {
    const pb_index_node *x = pb_index_at(pool, atom->left);
    const pb_index_node *by = pb_index_at(pool, atom->right);
    int64_t least = pb_larger(by->low, 1);
    int64_t most = pb_larger(by->high, 1);
    range result = {pb_floor_divide(x->low, x->low < 0 ? least : most),
                    pb_floor_divide(x->high, x->high < 0 ? most : least)};
    if (atom->ceiling) {
        result.high = pb_smaller(result.high, pb_index_at(pool, atom->ceiling)->high - 1);
    }
    return by->low > 0 ? result : (range){pb_smaller(result.low, 0), pb_larger(result.high, 0)};
}

static range range_of(const pb_index_pool *pool, const pb_index_node *node) {
    if (node->kind == PB_INDEX_CONSTANT || node->kind == PB_INDEX_SUM) {
        return range_of_sum(pool, node);
    }
    if (node->kind == PB_INDEX_SYMBOL) {
        const pb_symbol *symbol = &pool->symbols.items[node->number];
        return pool->assumes_usual ? usual_range(pool, symbol)
                                   : (range){symbol->minimum, symbol->maximum};
    }
    if (node->kind == PB_INDEX_VARIABLE) {
        return (range){0, pb_larger(pb_index_at(pool, node->extent)->high, 1) - 1};
    }
    const pb_index_node *x = pb_index_at(pool, node->left);
    const pb_index_node *y = pb_index_at(pool, node->right);
    switch (node->kind) {
    case PB_INDEX_DIV:
        return range_of_quotient(pool, node);
    case PB_INDEX_MOD: {
        int64_t high = pb_larger(y->high - pb_greatest_common_divisor(x->divisor, y->divisor), 0);
        return (range){0, x->low >= 0 ? pb_smaller(high, x->high) : high};
    }
    case PB_INDEX_MIN:
        return (range){pb_smaller(x->low, y->low), pb_smaller(x->high, y->high)};
    default:
        return (range){pb_larger(x->low, y->low), pb_larger(x->high, y->high)};
    }
}

pb_index_node pb_with_range(const pb_index_pool *pool, pb_index_node node) {
    range found = range_of(pool, &node);
    node.low = found.low;
    node.high = found.high;
    return node;
}

/* ---- The usual ranges ---- */

/* What was found for all sizes still holds for the usual ones, but not the other way round. */
static const pb_index_node *reassessed(pb_index_pool *pool, const pb_index_node *node) {
    pb_polynomial copy = *(const pb_polynomial *)node;
    copy.node.ceiling = pool->assumes_usual ? node->ceiling : PB_NO_INDEX;
    copy.node = pb_with_range(pool, copy.node);
    if (pool->assumes_usual) {
        copy.node.low = pb_larger(copy.node.low, node->low);
        copy.node.high = pb_smaller(copy.node.high, node->high);
    }
    bool is_same = copy.node.low == node->low && copy.node.high == node->high;
    return is_same ? node : pb_duplicate(pool->arena, &copy, 1, sizeof copy);
}

void pb_index_assume_usual(pb_index_pool *pool, bool assumes) {
    if (pool->assumes_usual == assumes) {
        return;
    }
    pb_index_nodes made = pool->nodes;
    pool->nodes = pool->other_nodes;
    pool->other_nodes = made;
    pool->assumes_usual = assumes;
    while (pool->nodes.count < made.count) {
        const pb_index_node *node = made.items[pool->nodes.count];
        node = node ? reassessed(pool, node) : NULL;
        PB_PUSH(pool->arena, pool->nodes, node);
    }
}

static int64_t usual_limit(const pb_index_pool *pool, const pb_symbol *symbol) {
    return pb_index_is_capacity(pool, symbol->bound)
               ? pb_index_as_symbol(pool, symbol->bound)->usual_maximum
               : symbol->usual_maximum;
}

/* A symbol with a bound is usual where the bound is. A capacity is passed over, for the size
 * itself: it depends on earlier runs, which must not change the choice of kernels. */
pb_index pb_index_usual_margin(pb_index_pool *pool, pb_index_vector indices) {
    PB_ASSERT(pool->arena, !pool->assumes_usual);
    pb_index_vector symbols = {0};
    PB_EACH (index, indices) {
        pb_index_collect(pool, *index, PB_INDEX_SYMBOL, &symbols);
    }
    pb_index margin = pb_index_constant(pool, 0);
    for (int32_t i = 0; i < symbols.count; i++) {
        pb_index size = symbols.items[i];
        const pb_symbol *symbol = pb_index_as_symbol(pool, size);
        bool has_capacity = pb_index_is_capacity(pool, symbol->bound);
        if (symbol->bound && !has_capacity) {
            pb_index_collect(pool, symbol->bound, PB_INDEX_SYMBOL, &symbols);
        }
        pb_index above = pb_index_plus(pool, size, -usual_least(symbol));
        pb_index below =
            pb_index_sub(pool, pb_index_constant(pool, usual_limit(pool, symbol)), size);
        if (pb_index_at(pool, above)->low < 0) {
            margin = pb_index_min(pool, margin, above);
        }
        if (pb_index_at(pool, below)->low < 0) {
            margin = pb_index_min(pool, margin, below);
        }
    }
    return margin;
}
