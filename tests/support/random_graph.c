/* Each step takes an earlier value, usually the latest, and tries one of a table of moves on it. A
 * move that does not suit the value's shape gives PB_NONE, and another is tried. */
#include "support/random_graph.h"

#include <math.h>

#include "support/random.h"

enum {
    LARGEST_TENSOR = 60000, /* elements, with symbols at their maxima */
    HIGHEST_RANK = 5,
};

typedef struct generator {
    pb_graph *graph;
    pb_index_pool *pool;
    uint64_t seed;
    pb_value_vector values;
} generator;

const void *random_input(pb_arena *arena, uint64_t *seed, const char *name, pb_type type,
                         int64_t count) {
    void *data = pb_allocate(arena, (size_t)count, pb_type_size(type));
    const char *range = strpbrk(name, "<~");
    int32_t end = range ? (int32_t)strtol(range + 1, NULL, 10) : type == PB_BOOL ? 2 : 0;
    for (int64_t i = 0; i < count; i++) {
        pb_bits bits = random_bits(seed);
        if (end > 0) {
            int32_t start = range && *range == '~' ? -end : 0;
            bits = pb_bits_from_integer(type, random_between(seed, start, end - 1));
        } else if (pb_type_is(type, PB_FLOAT)) {
            bits = pb_bits_from_real(type, random_real(seed));
        }
        pb_bits_store(type, data, i, bits);
    }
    return data;
}

/* ---- Ingredients ---- */

static int32_t below(generator *make, int32_t count) {
    return random_between(&make->seed, 0, count - 1);
}

static pb_index number(generator *make, int64_t value) {
    return pb_index_constant(make->pool, value);
}

static pb_tuple shape_of(const generator *make, pb_value value) {
    return pb_node_at(make->graph, value)->shape;
}

static pb_index fixed_extent(generator *make) {
    static const int32_t extents[] = {1, 2, 3, 3, 4, 5, 7, 8, 8, 12, 16, 17, 24, 32, 33, 64, 70};
    return number(make, extents[below(make, PB_COUNT(extents))]);
}

static pb_tuple with_axis(pb_tuple tuple, int32_t axis, pb_index inserted) {
    memmove(&tuple.at[axis + 1], &tuple.at[axis], (size_t)(tuple.rank++ - axis) * sizeof inserted);
    tuple.at[axis] = inserted;
    return tuple;
}

static pb_tuple without_axis(pb_tuple tuple, int32_t axis) {
    memmove(&tuple.at[axis], &tuple.at[axis + 1], (size_t)(--tuple.rank - axis) * sizeof *tuple.at);
    tuple.at[tuple.rank] = PB_NO_INDEX;
    return tuple;
}

static bool is_modest(generator *make, const pb_tuple *shape) {
    return shape->rank <= HIGHEST_RANK &&
           pb_index_at(make->pool, pb_shape_size(make->pool, shape))->high <= LARGEST_TENSOR;
}

static pb_value binary(generator *make, pb_scalar_op op, pb_value a, pb_value b) {
    return pb_node_map(make->graph, op, a, b, PB_NONE);
}

static pb_value splat(generator *make, pb_value like, double value) {
    pb_tuple shape = shape_of(make, like);
    return pb_node_splat(make->graph, PB_F32, &shape, pb_bits_from_real(PB_F32, value));
}

/* A sum of `count` terms, brought back to the size of one. */
static pb_value shrunk(generator *make, pb_value sum, pb_index count) {
    return binary(make, PB_DIV, sum,
                  splat(make, sum, pow((double)pb_index_at(make->pool, count)->high, 0.75)));
}

/* A new input or weight, broadcast along the axes that it cannot have and sometimes others. */
static pb_value fresh(generator *make, pb_type type, pb_tuple shape, const char *range) {
    pb_graph *graph = make->graph;
    bool is_weight = below(make, 2);
    bool is_sparse = below(make, 4) == 0;
    pb_tuple own = shape;
    for (int32_t axis = 0; axis < own.rank; axis++) {
        pb_index_kind kind = pb_index_at(make->pool, own.at[axis])->kind;
        if ((kind != PB_INDEX_CONSTANT && (is_weight || kind != PB_INDEX_SYMBOL)) ||
            (is_sparse && below(make, 2))) {
            own.at[axis] = number(make, 1);
        }
    }
    const char *name =
        pb_format(graph->arena, "%c%d%s", is_weight ? 'w' : 'x', graph->nodes.count, range);
    int64_t count = pb_index_typical(make->pool, pb_shape_size(make->pool, &own));
    pb_value leaf = is_weight
                        ? pb_node_weight(graph, name, type, &own,
                                         random_input(graph->arena, &make->seed, name, type, count))
                        : pb_node_input(graph, name, type, &own);
    return pb_node_broadcast(graph, leaf, &shape);
}

/* An earlier value of this shape if there is one, usually; else a fresh one. */
static pb_value partner(generator *make, pb_tuple shape) {
    for (int32_t i = 0, start = below(make, make->values.count); i < make->values.count; i++) {
        pb_value value = make->values.items[(start + i) % make->values.count];
        if (pb_tuple_equal(&pb_node_at(make->graph, value)->shape, &shape) && below(make, 3)) {
            return value;
        }
    }
    return fresh(make, PB_F32, shape, "");
}

static pb_value positions(generator *make, pb_tuple shape, pb_index extent) {
    const char *range =
        pb_format(make->graph->arena, "~%d", (int)pb_index_at(make->pool, extent)->low);
    return fresh(make, below(make, 2) ? PB_I64 : PB_I32, shape, range);
}

/* Repeats a value along a new axis of `shape`. */
static pb_value spread(generator *make, pb_value reduced, pb_tuple shape, int32_t axis) {
    pb_tuple subscripts = without_axis(pb_shape_coordinates(make->pool, &shape), axis);
    return pb_node_view(make->graph, reduced, &shape, &subscripts);
}

/* ---- Moves. Each gets a value of at least one axis, its shape, and one of its axes. ---- */

static pb_value apply_function(generator *make, pb_value x, pb_tuple shape, int32_t axis) {
    (void)shape, (void)axis;
    static const pb_scalar_op ops[] = {PB_NEG, PB_ABS, PB_TANH, PB_ERF, PB_ATAN, PB_COPY};
    return below(make, 4) ? binary(make, ops[below(make, PB_COUNT(ops))], x, PB_NONE)
                          : binary(make, PB_MAX, x, splat(make, x, 0));
}

static pb_value combine(generator *make, pb_value x, pb_tuple shape, int32_t axis) {
    (void)axis;
    static const pb_scalar_op ops[] = {PB_ADD, PB_ADD, PB_SUB, PB_MUL, PB_MAX, PB_MIN};
    pb_scalar_op op = ops[below(make, PB_COUNT(ops))];
    return binary(make, op, x, partner(make, shape));
}

static pb_value mask(generator *make, pb_value x, pb_tuple shape, int32_t axis) {
    pb_tuple own = pb_shape_coordinates(make->pool, &shape);
    pb_value row = pb_node_index(make->graph, &shape, own.at[axis]);
    pb_value column = pb_node_index(make->graph, &shape, own.at[below(make, shape.rank)]);
    pb_value condition =
        below(make, 2) ? binary(make, PB_LE, row, column) : fresh(make, PB_BOOL, shape, "");
    return pb_node_map(make->graph, PB_SELECT, condition, x, partner(make, shape));
}

static pb_value transpose(generator *make, pb_value x, pb_tuple shape, int32_t axis) {
    (void)axis;
    int32_t order[PB_MAX_RANK];
    random_order(&make->seed, order, shape.rank);
    return pb_node_transpose(make->graph, x, order);
}

/* Merges the axis with the next, splits a factor from it, or both. */
static pb_value reshape(generator *make, pb_value x, pb_tuple shape, int32_t axis) {
    if (axis + 1 < shape.rank && below(make, 3)) {
        shape.at[axis] = pb_index_mul(make->pool, shape.at[axis], shape.at[axis + 1]);
        shape = without_axis(shape, axis + 1);
    }
    int32_t factor = random_between(&make->seed, 2, 8);
    if (pb_index_at(make->pool, shape.at[axis])->divisor % factor == 0) {
        shape.at[axis] = pb_index_div(make->pool, shape.at[axis], number(make, factor));
        shape = with_axis(shape, axis + below(make, 2), number(make, factor));
    }
    return pb_node_reshape(make->graph, x, &shape);
}

static pb_value broadcast(generator *make, pb_value x, pb_tuple shape, int32_t axis) {
    axis += below(make, 2);
    return spread(make, x, with_axis(shape, axis, fixed_extent(make)), axis);
}

/* Steps along one axis, forwards or backwards, from a start that may lie in padding. With
 * `width` above 0, each step takes a window of that many, as a last axis. */
static pb_value stride_along(generator *make, pb_value x, pb_tuple shape, int32_t axis,
                             int32_t width) {
    pb_index_pool *pool = make->pool;
    pb_index extent = shape.at[axis];
    int32_t rank = shape.rank;
    int32_t step = 1 + (below(make, 3) == 0);
    int32_t start = width ? -(width / 2) : random_between(&make->seed, -2, 2);
    int32_t end = width ? start : random_between(&make->seed, -1, 1);
    shape.at[axis] = pb_index_ceiling_div(pool, pb_index_plus(pool, extent, end - start), step);
    if (pb_index_at(pool, shape.at[axis])->low < 1) {
        return PB_NONE;
    }
    shape = width ? with_axis(shape, rank, number(make, width)) : shape;
    pb_tuple own = pb_shape_coordinates(pool, &shape);
    pb_index at = pb_index_plus(pool, pb_index_times(pool, own.at[axis], step), start);
    at = width ? pb_index_add(pool, at, own.at[rank]) : at;
    pb_tuple subscripts = pb_tuple_slice(&own, 0, rank);
    subscripts.at[axis] =
        below(make, 6) ? at : pb_index_sub(pool, pb_index_plus(pool, extent, -1), at);
    return pb_node_guarded_view(make->graph, x, &shape, &subscripts,
                                pb_guard_require_within(pool, (pb_guard){0}, at, extent),
                                pb_bits_from_real(PB_F32, below(make, 4) ? 0 : -0.5));
}

static pb_value slice_or_pad(generator *make, pb_value x, pb_tuple shape, int32_t axis) {
    return stride_along(make, x, shape, axis, 0);
}

static pb_value concatenate(generator *make, pb_value x, pb_tuple shape, int32_t axis) {
    pb_value pieces[3];
    int32_t count = random_between(&make->seed, 2, 3);
    for (int32_t i = 0; i < count; i++) {
        shape.at[axis] = below(make, 2) ? shape.at[axis] : fixed_extent(make);
        pieces[i] = partner(make, shape);
    }
    pieces[below(make, count)] = x;
    return pb_node_concat(make->graph, pieces, count, axis);
}

static pb_value gather(generator *make, pb_value x, pb_tuple shape, int32_t axis) {
    pb_tuple picks = {1, {below(make, 2) ? shape.at[axis] : fixed_extent(make)}};
    pb_value indices = positions(make, picks, shape.at[0]);
    return pb_node_gather(make->graph, x, &indices, 1);
}

static pb_value scatter(generator *make, pb_value x, pb_tuple shape, int32_t axis) {
    (void)axis;
    static const pb_scalar_op ops[] = {PB_COPY, PB_ADD, PB_MAX};
    pb_tuple picks = {1, {number(make, random_between(&make->seed, 1, 5))}};
    pb_value indices = positions(make, picks, shape.at[0]);
    shape.at[0] = picks.at[0];
    pb_value updates = partner(make, shape);
    return pb_node_scatter(make->graph, ops[below(make, PB_COUNT(ops))], x, updates, &indices, 1);
}

static pb_value reduce_axes(generator *make, pb_value x, uint32_t axes) {
    pb_tuple shape = shape_of(make, x);
    pb_value result = pb_node_reduce(make->graph, below(make, 3) ? PB_ADD : PB_MAX, x, axes);
    pb_tuple kept = shape_of(make, result);
    return shrunk(make, result,
                  pb_index_div(make->pool, pb_shape_size(make->pool, &shape),
                               pb_shape_size(make->pool, &kept)));
}

static pb_value reduce(generator *make, pb_value x, pb_tuple shape, int32_t axis) {
    return reduce_axes(make, x, 1U << axis | (below(make, 3) ? 0 : 1U << below(make, shape.rank)));
}

static pb_value centre(generator *make, pb_value x, pb_tuple shape, int32_t axis) {
    return binary(make, PB_SUB, x, spread(make, reduce_axes(make, x, 1U << axis), shape, axis));
}

static pb_value softmax(generator *make, pb_value x, pb_tuple shape, int32_t axis) {
    pb_value most = spread(make, pb_node_reduce(make->graph, PB_MAX, x, 1U << axis), shape, axis);
    pb_value powers = binary(make, PB_EXP, binary(make, PB_SUB, x, most), PB_NONE);
    pb_value total = pb_node_reduce(make->graph, PB_ADD, powers, 1U << axis);
    return binary(make, PB_DIV, powers, spread(make, total, shape, axis));
}

static pb_value scan(generator *make, pb_value x, pb_tuple shape, int32_t axis) {
    return shrunk(make, pb_node_scan(make->graph, below(make, 2) ? PB_ADD : PB_MAX, x, axis),
                  shape.at[axis]);
}

/* Only a leaf is sorted, since rounding could reorder anything else. */
static pb_value add_ranks(generator *make, pb_value x, pb_tuple shape, int32_t axis) {
    pb_value keys = fresh(make, PB_I32, shape, "<9");
    pb_value order = pb_node_sort(make->graph, keys, axis, below(make, 2));
    return binary(make, PB_ADD, x,
                  shrunk(make, pb_node_cast(make->graph, order, PB_F32), shape.at[axis]));
}

static pb_value pool(generator *make, pb_value x, pb_tuple shape, int32_t axis) {
    pb_value windows = stride_along(make, x, shape, axis, random_between(&make->seed, 2, 3));
    return reduce_axes(make, windows, 1U << shape.rank);
}

/* x times a new operand with one column axis, over x's last `sums` axes. */
static pb_value multiply(generator *make, pb_value x, int32_t batch, int32_t sums,
                         pb_index columns) {
    pb_tuple shape = shape_of(make, x);
    pb_tuple summed = pb_tuple_slice(&shape, shape.rank - sums, sums);
    pb_tuple other = pb_tuple_slice(&shape, 0, batch);
    other = pb_tuple_join(make->pool, &other, &summed);
    pb_tuple_append(make->pool, &other, columns);
    if (!is_modest(make, &other)) {
        return PB_NONE;
    }
    pb_contraction axes = {batch, shape.rank - batch - sums, 1, sums};
    return shrunk(make, pb_node_contract(make->graph, x, partner(make, other), axes, PB_F32),
                  pb_shape_size(make->pool, &summed));
}

static pb_value contract(generator *make, pb_value x, pb_tuple shape, int32_t axis) {
    int32_t sums = shape.rank > 2 && below(make, 4) == 0 ? 2 : 1;
    int32_t batch = below(make, 2) ? 0 : below(make, shape.rank - sums + 1);
    return multiply(make, x, batch, sums, below(make, 3) ? fixed_extent(make) : shape.at[axis]);
}

/* Channels are last. */
static pb_value convolve(generator *make, pb_value x, pb_tuple shape, int32_t axis) {
    if (axis + 1 >= shape.rank) {
        return PB_NONE;
    }
    pb_value windows = stride_along(make, x, shape, axis, 3);
    bool is_square = axis + 2 < shape.rank;
    if (is_square) {
        windows = stride_along(make, windows, shape_of(make, windows), axis + 1, 3);
    }
    return multiply(make, windows, 0, 2 + is_square, fixed_extent(make));
}

static pb_value attend(generator *make, pb_value x, pb_tuple shape, int32_t axis) {
    if (shape.rank < 2) {
        return PB_NONE;
    }
    pb_value scores =
        multiply(make, x, shape.rank - 2, 1, below(make, 2) ? shape.at[axis] : fixed_extent(make));
    if (!scores || !is_modest(make, &pb_node_at(make->graph, scores)->shape)) {
        return PB_NONE;
    }
    scores = below(make, 3) ? scores : mask(make, scores, shape_of(make, scores), shape.rank - 1);
    pb_tuple values = shape_of(make, scores);
    pb_value weights = softmax(make, scores, values, shape.rank - 1);
    values =
        with_axis(without_axis(values, shape.rank - 2), shape.rank - 1, shape.at[shape.rank - 1]);
    return pb_node_contract(make->graph, weights, partner(make, values),
                            (pb_contraction){shape.rank - 2, 1, 1, 1}, PB_F32);
}

/* ---- The graph ---- */

static pb_value first_input(generator *make) {
    static const pb_symbol symbols[] = {{"n", PB_SYMBOL_DIMENSION, 1, 8, 19},
                                        {"m", PB_SYMBOL_DIMENSION, 2, 3, 9}};
    pb_tuple shape;
    do {
        shape = (pb_tuple){0};
        for (int32_t rank = random_between(&make->seed, 1, 4); shape.rank < rank;) {
            pb_tuple_append(make->pool, &shape, fixed_extent(make));
        }
    } while (pb_index_typical(make->pool, pb_shape_size(make->pool, &shape)) > LARGEST_TENSOR / 16);
    for (int32_t i = 0, axis = below(make, shape.rank); i < PB_COUNT(symbols) && i < shape.rank;
         i++) {
        if (below(make, 3) == 0) {
            shape.at[(axis + i) % shape.rank] = pb_index_symbol(make->pool, symbols[i]);
        }
    }
    return pb_node_input(make->graph, "x", PB_F32, &shape);
}

void build_random_graph(pb_graph *graph, uint64_t seed, int32_t steps) {
    static pb_value (*const moves[])(generator *, pb_value, pb_tuple, int32_t) = {
        apply_function, apply_function, combine,  combine,   combine,   mask,
        transpose,      transpose,      reshape,  reshape,   broadcast, slice_or_pad,
        slice_or_pad,   concatenate,    gather,   scatter,   reduce,    reduce,
        centre,         softmax,        scan,     add_ranks, pool,      contract,
        contract,       contract,       convolve, attend};
    const int32_t attempts = 20;
    generator make = {graph, graph->indices, seed};
    PB_PUSH(graph->arena, make.values, first_input(&make));
    bool *is_inner = PB_NEW(graph->arena, bool, steps + 1);
    for (int32_t attempt = 0; make.values.count <= steps && attempt < attempts * steps; attempt++) {
        int32_t chosen = below(&make, 4) ? make.values.count - 1 : below(&make, make.values.count);
        pb_value x = make.values.items[chosen];
        pb_tuple shape = shape_of(&make, x);
        if (shape.rank == 0) {
            shape = with_axis(shape, 0, fixed_extent(&make));
            x = pb_node_broadcast(graph, x, &shape);
        }
        int32_t axis = below(&make, shape.rank);
        pb_value y = moves[below(&make, PB_COUNT(moves))](&make, x, shape, axis);
        if (y && y != x && is_modest(&make, &pb_node_at(graph, y)->shape)) {
            is_inner[chosen] = below(&make, 8) != 0;
            PB_PUSH(graph->arena, make.values, y);
        }
    }
    for (int32_t i = 0; i < make.values.count; i++) {
        if (!is_inner[i]) {
            pb_add_output(graph, pb_format(graph->arena, "y%d", i), make.values.items[i]);
        }
    }
}
