/* Broadcasting, where a symbolic size may turn out to be 1.
 *
 * Such an axis is read with a stride that is 0 or 1, so one kernel serves both cases. The size of
 * the result is one of the operands' wherever that is known to be right: a second expression would
 * keep what follows from fusing with what came before. */
#include "graph/shorthand.h"

enum {
    /* Each broadcast holds its operands twice, so a chain of them must be cut short. */
    MOST_WRITTEN_OUT = 16,
    /* What strided layers halve, pool and patch, this divides evenly. */
    ROUND_SIZE = 3 * 5 * 7 << 10,
};

static bool may_be_one(pb_graph *graph, pb_index size) {
    pb_index_pool *pool = graph->indices;
    const pb_index_node *range = pb_index_at(pool, size);
    return range->divisor == 1 && range->high >= 1 &&
           !pb_index_proves_less(pool, fixed(graph, 1), size);
}

/* Negative unless the two are equal. */
static pb_index agreement(pb_index_pool *pool, pb_index a, pb_index b) {
    return pb_index_min(pool, pb_index_sub(pool, a, b), pb_index_sub(pool, b, a));
}

/* Negative unless `size` is 1 or `whole`. */
static pb_index fit(pb_graph *graph, pb_index size, pb_index whole) {
    pb_index_pool *pool = graph->indices;
    return pb_index_max(pool, agreement(pool, size, fixed(graph, 1)), agreement(pool, size, whole));
}

static pb_index_vector symbols_of(pb_index_pool *pool, pb_index index) {
    pb_index_vector symbols = {0};
    pb_index_collect(pool, index, PB_INDEX_SYMBOL, &symbols);
    return symbols;
}

/* Two formulas in the same symbols that agree at a round size, as h and 2 * ceil(h / 2) do where a
 * U-Net joins its paths. One is 1 and the other not only for an input that is too small for the
 * model, which is not worth a stride at every join. */
static bool are_meant_equal(pb_graph *graph, pb_index a, pb_index b) {
    pb_index_pool *pool = graph->indices;
    pb_index_vector symbols = symbols_of(pool, a);
    bool share_all = symbols.count > 0 && symbols.count == symbols_of(pool, b).count;
    PB_EACH (symbol, symbols) {
        share_all &= pb_index_uses(pool, b, *symbol);
    }
    if (!share_all) {
        return false;
    }
    int64_t *round = PB_NEW(graph->arena, int64_t, pool->symbols.count);
    for (int32_t i = 0; i < pool->symbols.count; i++) {
        round[i] = ROUND_SIZE;
    }
    return pb_index_typical(pool, a) == pb_index_typical(pool, b) ||
           pb_index_evaluate(pool, a, round, NULL) == pb_index_evaluate(pool, b, round, NULL);
}

/* Whether `size` must be `whole`, and cannot be a 1 that stretches to it. */
static bool must_equal(pb_graph *graph, pb_index size, pb_index whole) {
    pb_index_pool *pool = graph->indices;
    if (size == whole || !may_be_one(graph, size)) {
        return true;
    }
    return pb_index_at(pool, size)->high > 1 &&
           (pb_is_assumed_equal(graph, size, whole) || are_meant_equal(graph, size, whole));
}

/* Whether `size` is known to be 1 or `whole`. */
static bool is_within(pb_graph *graph, pb_index size, pb_index whole) {
    if (size == whole || pb_is_assumed(graph, fit(graph, size, whole))) {
        return true;
    }
    pb_tuple operands = pb_index_broadcast_operands(graph->indices, whole);
    return operands.rank > 0 &&
           (is_within(graph, size, operands.at[0]) || is_within(graph, size, operands.at[1]));
}

/* Whether the two broadcast to `whole`, if they broadcast at all. That is also taken of a formula
 * that usually is one of the sizes which `whole` was made from, such as that of a slice of a table
 * of positions. */
static bool gives_way(pb_graph *graph, pb_index size, pb_index whole) {
    pb_index_pool *pool = graph->indices;
    if (!may_be_one(graph, whole) || is_within(graph, size, whole)) {
        return true;
    }
    if (pb_index_at(pool, size)->high == 1) {
        return pb_index_at(pool, whole)->high > 1;
    }
    pb_tuple operands = pb_index_broadcast_operands(pool, whole);
    for (int32_t i = 0; i < operands.rank; i++) {
        if (are_meant_equal(graph, size, operands.at[i])) {
            return true;
        }
    }
    return false;
}

static pb_index new_size(pb_graph *graph, pb_index a, pb_index b) {
    pb_index_pool *pool = graph->indices;
    if (pb_index_upper_bound(pool, a) == a && pb_index_upper_bound(pool, b) == b) {
        return pb_index_broadcast(pool, a, b);
    }
    pb_index larger = pb_index_max(pool, a, b);
    pb_index is_filled = pb_index_min(pool, pb_index_min(pool, a, b), fixed(graph, 1));
    pb_index size = pb_index_mul(pool, larger, is_filled);
    return pb_index_at(pool, size)->complexity <= MOST_WRITTEN_OUT
               ? size
               : pb_add_size(graph, indexed(graph, (pb_tuple){0}, size), larger);
}

/* `other` is the size that the message holds it against. */
static bool assume_fit(pb_graph *graph, pb_index size, pb_index whole, pb_index other) {
    if (must_equal(graph, size, whole)) {
        return pb_assume_equal(graph, size, whole);
    }
    return is_fixed_at(graph, size, 1) || pb_is_assumed(graph, fit(graph, size, whole)) ||
           pb_assume(graph, fit(graph, size, whole),
                     pb_format(graph->arena,
                               "the size %s must be 1, or equal the other operand's, %s",
                               index_text(graph, size), index_text(graph, other)));
}

pb_index pb_broadcast_size(pb_graph *graph, pb_index a, pb_index b) {
    if (a == b || is_fixed_at(graph, a, 1) || is_fixed_at(graph, b, 1)) {
        return is_fixed_at(graph, a, 1) ? b : a;
    }
    pb_index size = must_equal(graph, a, b) && must_equal(graph, b, a)
                        ? pb_simpler_size(graph, a, b)
                    : gives_way(graph, b, a) ? a
                    : gives_way(graph, a, b) ? b
                                             : new_size(graph, a, b);
    return assume_fit(graph, a, size, b) && assume_fit(graph, b, size, a) ? size : PB_NO_INDEX;
}

/* pb_find_readers knows a stride that may be 0 by its clamp. A size of at most 2 would leave none,
 * so there the position is clamped. */
static pb_index stretched_subscript(pb_graph *graph, pb_index position, pb_index size) {
    pb_index_pool *pool = graph->indices;
    pb_index last = at_least_zero(graph, pb_index_plus(pool, size, -1));
    return pb_index_at(pool, last)->high <= 1
               ? pb_index_min(pool, position, last)
               : pb_index_mul(pool, position, pb_index_min(pool, last, fixed(graph, 1)));
}

pb_value pb_node_broadcast(pb_graph *graph, pb_value source, const pb_tuple *shape) {
    pb_index_pool *pool = graph->indices;
    pb_tuple from = shape_of(graph, source);
    bool fits = from.rank <= shape->rank;
    int32_t added = fits ? shape->rank - from.rank : 0;
    pb_tuple subscripts = rest(coordinates(graph, *shape), added);
    for (int32_t axis = 0; fits && axis < from.rank; axis++) {
        pb_index size = from.at[axis];
        pb_index whole = shape->at[added + axis];
        fits = assume_fit(graph, size, whole, whole);
        if (!must_equal(graph, size, whole)) {
            subscripts.at[axis] = stretched_subscript(graph, subscripts.at[axis], size);
        }
    }
    PB_REQUIRE(graph, fits, "%s cannot be broadcast to %s", pb_value_format(graph, source),
               pb_tuple_format(pool, shape));
    return view(graph, source, *shape, subscripts);
}
