/* Broadcasting, common views and small literals. Sizes that must agree but cannot be proved equal
 * are checked at run time, and from then on are spelled one way, so that shapes compare by id. */
#include "ops/tensor.h"

#include "graph/known_values.h"

/* ---- Sizes and tuples ---- */

pb_index pb_same_size(pb_graph *graph, pb_index a, pb_index b, const char *what) {
    PB_REQUIRE(graph, pb_assume_equal(graph, a, b), "%s must agree, but are %s and %s", what,
               index_text(graph, a), index_text(graph, b));
    return pb_simpler_size(graph, a, b);
}

pb_index pb_nonnegative_size(pb_graph *graph, pb_index size, const char *message) {
    PB_REQUIRE(graph, pb_assume(graph, size, message), "%s", message);
    return at_least_zero(graph, size);
}

pb_index pb_from_end(pb_graph *graph, pb_index position, pb_index size) {
    pb_index_pool *pool = graph->indices;
    if (pb_index_proves_nonnegative(pool, position)) {
        return position;
    }
    pb_index sign =
        pb_index_max(pool, pb_index_min(pool, position, fixed(graph, 0)), fixed(graph, -1));
    return pb_index_sub(pool, position, pb_index_mul(pool, sign, size));
}

pb_index pb_exact_quotient(pb_graph *graph, pb_index size, pb_index divisor, const char *what) {
    pb_index_pool *pool = graph->indices;
    pb_index quotient = pb_index_div(pool, size, divisor);
    PB_REQUIRE(graph, pb_assume_equal(graph, pb_index_mul(pool, quotient, divisor), size),
               "%s must be a multiple of %s, but is %s", what, index_text(graph, divisor),
               index_text(graph, size));
    return quotient;
}

bool pb_known_scalar(pb_graph *graph, pb_value value, double *real) {
    const double *known =
        is_fixed_at(graph, size_of(graph, value), 1) ? pb_known_reals(graph, value) : NULL;
    if (known) {
        *real = *known;
    }
    return known != NULL;
}

/* ---- Views ---- */

pb_value pb_padded_view(pb_graph *graph, pb_value source, pb_tuple shape, pb_tuple subscripts,
                        pb_bits fill) {
    pb_guard guard = {0};
    for (int32_t axis = 0; axis < subscripts.rank; axis++) {
        guard = pb_guard_require_within(graph->indices, guard, subscripts.at[axis],
                                        extent_of(graph, source, axis));
    }
    return pb_node_guarded_view(graph, source, &shape, &subscripts, guard, fill);
}

pb_tuple pb_common_shape(pb_graph *graph, pb_tuple a, pb_tuple b) {
    pb_tuple common = a.rank >= b.rank ? a : b;
    pb_tuple shorter = a.rank >= b.rank ? b : a;
    for (int32_t axis = 0; axis < shorter.rank; axis++) {
        pb_index *size = &common.at[common.rank - shorter.rank + axis];
        *size = pb_broadcast_size(graph, *size, shorter.at[axis]);
        PB_REQUIRE(graph, *size,
                   "the shapes %s and %s do not broadcast: counting from the last axis, sizes "
                   "must be equal or 1",
                   pb_tuple_format(graph->indices, &a), pb_tuple_format(graph->indices, &b));
    }
    return common;
}

pb_value pb_pick(pb_graph *graph, pb_value source, int32_t axis, pb_index position) {
    pb_tuple shape = pb_entries_at(graph, shape_of(graph, source), ~axis_bit(axis));
    pb_tuple at = coordinates(graph, shape);
    return view(graph, source, shape, spliced(graph, at, axis, axis, TUPLE(position)));
}

pb_value pb_neighbours(pb_graph *graph, pb_value source, int32_t axis, int64_t offset,
                       pb_bits fill) {
    pb_tuple at = coordinates(graph, shape_of(graph, source));
    at.at[axis] = pb_index_plus(graph->indices, at.at[axis], offset);
    return pb_padded_view(graph, source, shape_of(graph, source), at, fill);
}

pb_value pb_split_axis(pb_graph *graph, pb_value x, int32_t axis, pb_index count,
                       const char *what) {
    pb_tuple parts = TUPLE(count, pb_exact_quotient(graph, extent_of(graph, x, axis), count, what));
    return reshape(graph, x, spliced(graph, shape_of(graph, x), axis, axis + 1, parts));
}

pb_value pb_flip(pb_graph *graph, pb_value source, int32_t axis) {
    pb_index_pool *pool = graph->indices;
    pb_tuple shape = shape_of(graph, source);
    pb_tuple at = coordinates(graph, shape);
    at.at[axis] = pb_index_sub(pool, pb_index_plus(pool, shape.at[axis], -1), at.at[axis]);
    return view(graph, source, shape, at);
}

pb_value pb_move_axis(pb_graph *graph, pb_value source, int32_t from, int32_t to) {
    int32_t order[PB_MAX_RANK] = {0};
    for (int32_t axis = 0; axis < rank_of(graph, source); axis++) {
        int32_t among_others = axis - (axis > to);
        order[axis] = axis == to ? from : among_others + (among_others >= from);
    }
    return pb_node_transpose(graph, source, order);
}

pb_value pb_unsqueeze(pb_graph *graph, pb_value x, uint32_t axes) {
    pb_tuple shape = shape_of(graph, x);
    for (int32_t axis = 0; axis <= shape.rank; axis++) {
        if (has_axis(axes, axis)) {
            shape = spliced(graph, shape, axis, axis, TUPLE(fixed(graph, 1)));
        }
    }
    return pb_place(graph, x, shape, ~axes);
}

pb_value pb_stack(pb_graph *graph, const pb_value *values, int32_t count, int32_t axis) {
    pb_tuple shape = spliced(graph, shape_of(graph, values[0]), axis, axis, TUPLE(fixed(graph, 1)));
    pb_value *layers = PB_NEW(graph->arena, pb_value, count);
    for (int32_t i = 0; i < count; i++) {
        layers[i] = pb_place(graph, values[i], shape, ~axis_bit(axis));
    }
    return pb_node_concat(graph, layers, count, axis);
}

/* ---- New values ---- */

pb_value pb_real_literal(pb_graph *graph, pb_type type, double value) {
    return filled(graph, type, (pb_tuple){0}, value);
}

pb_value pb_integers_literal(pb_graph *graph, const int64_t *values, int32_t count) {
    pb_tuple shape = TUPLE(fixed(graph, count));
    return pb_node_literal(graph, PB_I64, &shape,
                           pb_duplicate(graph->arena, values, (size_t)count, sizeof *values));
}

pb_value pb_size_value(pb_graph *graph, pb_index size, pb_type type) {
    const pb_tuple scalar = {0};
    int64_t constant = 0;
    if (pb_index_is_constant(graph->indices, size, &constant)) {
        return pb_node_splat(graph, type, &scalar, pb_bits_from_integer(type, constant));
    }
    return cast(graph, indexed(graph, scalar, size), type);
}

pb_value pb_sizes_value(pb_graph *graph, const pb_index *sizes, int32_t count) {
    int64_t *constants = PB_NEW(graph->arena, int64_t, count);
    bool all_fixed = true;
    for (int32_t i = 0; i < count; i++) {
        all_fixed = all_fixed && pb_index_is_constant(graph->indices, sizes[i], &constants[i]);
    }
    if (all_fixed) {
        return pb_integers_literal(graph, constants, count);
    }
    pb_value *elements = PB_NEW(graph->arena, pb_value, count);
    for (int32_t i = 0; i < count; i++) {
        elements[i] = pb_size_value(graph, sizes[i], PB_I64);
    }
    return pb_stack(graph, elements, count, 0);
}

/* ---- Arithmetic, reductions and lookups ---- */

static bool comes_from_scores(const pb_graph *graph, pb_value value, int32_t steps_left) {
    const pb_node *node = pb_node_at(graph, pb_under_views(graph, value));
    bool found = node->kind == PB_NODE_CONTRACT && node->contraction.batch > 0 &&
                 !pb_shape_is_static(graph->indices, &pb_node_at(graph, node->inputs[1])->shape);
    for (int32_t i = 0; node->kind == PB_NODE_MAP && steps_left > 0 && i < node->input_count; i++) {
        found = found || comes_from_scores(graph, node->inputs[i], steps_left - 1);
    }
    return found;
}

bool pb_is_like_scores(const pb_graph *graph, pb_value value) {
    const int32_t most_steps = 6; /* a scale, a soft cap, a bias and a cast */
    return comes_from_scores(graph, value, most_steps);
}

/* Attention's scores fuse only if they keep their shape, so it is the mask that must stretch. */
static void keep_scores(pb_graph *graph, pb_value *values, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        pb_tuple kept = shape_of(graph, values[i]);
        for (int32_t k = 0; k < count; k++) {
            pb_tuple shape = shape_of(graph, values[k]);
            pb_tuple stretched = shape;
            for (int32_t back = 1; back <= shape.rank && back <= kept.rank; back++) {
                pb_index *size = &stretched.at[shape.rank - back];
                pb_index theirs = kept.at[kept.rank - back];
                bool are_symbolic = !pb_index_is_constant(graph->indices, *size, NULL) &&
                                    pb_index_at(graph->indices, theirs)->high > 1;
                *size = are_symbolic ? theirs : *size;
            }
            if (!pb_tuple_equal(&shape, &stretched) && pb_is_like_scores(graph, values[i]) &&
                !pb_is_like_scores(graph, values[k])) {
                values[k] = pb_stretch(graph, values[k], stretched);
            }
        }
    }
}

static pb_value *stretch_together(pb_graph *graph, const pb_value *values, int32_t count) {
    pb_value *stretched = pb_duplicate(graph->arena, values, (size_t)count, sizeof *values);
    keep_scores(graph, stretched, count);
    pb_tuple shape = {0};
    for (int32_t i = 0; i < count; i++) {
        shape = pb_common_shape(graph, shape, shape_of(graph, stretched[i]));
    }
    for (int32_t i = 0; i < count; i++) {
        stretched[i] = pb_stretch(graph, stretched[i], shape);
    }
    return stretched;
}

pb_value pb_elementwise(pb_graph *graph, pb_scalar_op op, pb_value a, pb_value b, pb_value c) {
    const pb_value *operands = stretch_together(graph, (pb_value[]){a, b, c}, c ? 3 : 2);
    return pb_node_map(graph, op, operands[0], operands[1], c ? operands[2] : PB_NONE);
}

pb_value pb_is_within(pb_graph *graph, pb_value position, pb_index size) {
    pb_value from_start = at_most(graph, number(graph, position, 0), position);
    return both(graph, from_start,
                less(graph, position, pb_size_value(graph, size, type_of(graph, position))));
}

pb_scalar_op pb_combiner_for(pb_scalar_op combiner, pb_type type) {
    if (type != PB_BOOL || combiner == PB_COPY) {
        return combiner;
    }
    return combiner == PB_ADD || combiner == PB_MAX ? PB_OR : PB_AND;
}

pb_value pb_mean_over(pb_graph *graph, pb_value x, uint32_t axes) {
    pb_index count = volume(graph, pb_entries_at(graph, shape_of(graph, x), axes));
    pb_value sum = reduce(graph, PB_ADD, x, axes);
    return divide(graph, sum, pb_size_value(graph, count, type_of(graph, x)));
}

pb_value pb_look_up(pb_graph *graph, pb_value data, const pb_value *indices, int32_t count) {
    return pb_node_gather(graph, data, stretch_together(graph, indices, count), count);
}

pb_value pb_without_gradient(pb_graph *graph, pb_value x) {
    pb_type type = type_of(graph, x);
    if (!pb_type_is(type, PB_FLOAT)) {
        return x;
    }
    pb_type bits = type == PB_F64 ? PB_U64 : type == PB_F32 ? PB_U32 : PB_U16;
    return pb_node_bitcast(graph, pb_node_bitcast(graph, x, bits), type);
}
