/* Cholesky, LU and substitution by blocks. Each is one loop, so a large matrix has no more kernels
 * than a small one. The sizes in its body follow the counter, so that no product is wasted. */
#include "ops/loop.h"
#include "passes/factors/expansions.h"

typedef struct blocking {
    int64_t block;
    pb_value a, b; /* padded to whole blocks */
} blocking;

/* The places of one trip's block, along either axis. */
typedef struct span {
    pb_index start, size, end;
} span;

static span span_of(pb_graph *graph, const blocking *plan, pb_index trip) {
    pb_index start = pb_index_times(graph->indices, trip, plan->block);
    return (span){start, fixed(graph, plan->block),
                  pb_index_plus(graph->indices, start, plan->block)};
}

static pb_index count_from(pb_graph *graph, pb_index start, pb_index end) {
    return at_least_zero(graph, pb_index_sub(graph->indices, end, start));
}

/* In zeros of the size of `like`, with its first element at that place. */
static pb_value placed(pb_graph *graph, pb_value x, pb_index row, pb_index column, pb_value like) {
    pb_index_pool *pool = graph->indices;
    return pb_submatrix(graph, x,
                        (pb_area){pb_index_times(pool, row, -1), pb_index_times(pool, column, -1),
                                  height_of(graph, like), width_of(graph, like)});
}

/* ---- Results that grow by rows. They are stacks [blocks, ..., block, columns]. ---- */

static pb_value padded_with_identity(pb_graph *graph, pb_value a, pb_index size) {
    pb_index given = height_of(graph, a);
    pb_value padded = resized(graph, a, size, size);
    return size == given ? a
                         : choose(graph, is_before(graph, row_numbers(graph, padded), given),
                                  padded, pb_identity_like(graph, a, size, size));
}

static pb_value first_rows(pb_graph *graph, pb_value stack, pb_index count) {
    pb_tuple shape = rest(shape_of(graph, stack), 1);
    int32_t rows = shape.rank - 2;
    pb_index block = shape.at[rows];
    shape.at[rows] = count;
    pb_tuple at = coordinates(graph, shape);
    pb_index trip = pb_index_div(graph->indices, at.at[rows], block);
    at.at[rows] = pb_index_mod(graph->indices, at.at[rows], block);
    return view(graph, stack, shape, joined(graph, TUPLE(trip), at));
}

/* Gives the first rows of a result in the shape of `b`. */
static pb_value stack_rows(pb_graph *graph, int64_t block, pb_value a, pb_value b,
                           pb_loop_step *step) {
    pb_index trips = pb_index_ceiling_div(graph->indices, height_of(graph, a), block);
    pb_index size = pb_index_times(graph->indices, trips, block);
    blocking plan = {block, padded_with_identity(graph, a, size)};
    plan.b = b ? resized(graph, b, size, width_of(graph, b)) : plan.a;
    pb_tuple shape = replaced(shape_of(graph, plan.b), row_axis(graph, a), fixed(graph, block));
    pb_value stack = filled(graph, type_of(graph, a), joined(graph, TUPLE(trips), shape), 0);
    pb_repeat(graph, trips, &stack, 1, step, &plan);
    return first_rows(graph, stack, height_of(graph, a));
}

static void solve_block(pb_graph *graph, const void *context, pb_index trip, pb_value *stack) {
    const blocking *plan = context;
    span own = span_of(graph, plan, trip);
    pb_value rows = pb_node_slice(graph, plan->a, row_axis(graph, plan->a), own.start, own.size);
    pb_value known = product(graph, resized(graph, rows, own.size, own.start),
                             first_rows(graph, *stack, own.start));
    pb_value b = pb_node_slice(graph, plan->b, row_axis(graph, plan->b), own.start, own.size);
    pb_value corner = pb_node_slice(graph, rows, row_axis(graph, rows) + 1, own.start, own.size);
    *stack =
        pb_with_row(graph, *stack, trip, pb_solve_lower(graph, corner, subtract(graph, b, known)));
}

pb_value pb_solve_in_blocks(pb_graph *graph, pb_value lower, pb_value b, int64_t block) {
    return stack_rows(graph, block, lower, b, solve_block);
}

/* The stack has the rows of L's transpose. */
static void cholesky_block(pb_graph *graph, const void *context, pb_index trip, pb_value *stack) {
    const blocking *plan = context;
    span own = span_of(graph, plan, trip);
    pb_index zero = fixed(graph, 0);
    pb_index width = count_from(graph, own.start, width_of(graph, plan->a));
    pb_value above = pb_submatrix(graph, first_rows(graph, *stack, own.start),
                                  (pb_area){zero, own.start, own.start, width});
    /* Read in place, its elements would be whole rows apart, and evict each other. */
    pb_value left = unary(graph, PB_COPY, resized(graph, above, own.start, own.size));
    pb_value known = product(graph, transposed(graph, left), above);
    pb_value given = pb_submatrix(graph, transposed(graph, plan->a),
                                  (pb_area){own.start, own.start, own.size, width});
    pb_value panel = subtract(graph, given, known);

    pb_value corner = transposed(graph, resized(graph, panel, own.size, own.size));
    corner = pb_node_factor(graph, PB_CHOLESKY, corner);
    pb_area beside = {zero, own.size, own.size, count_from(graph, own.size, width)};
    pb_value solved = pb_solve_lower(graph, corner, pb_submatrix(graph, panel, beside));
    pb_value row = pb_pick(graph, *stack, 0, trip);
    row = add(graph, placed(graph, transposed(graph, corner), zero, own.start, row),
              placed(graph, solved, zero, own.end, row));
    *stack = pb_with_row(graph, *stack, trip, row);
}

pb_value pb_cholesky_in_blocks(pb_graph *graph, pb_value a, int64_t block) {
    pb_value upper = stack_rows(graph, block, a, PB_NONE, cholesky_block);
    return transposed(graph, resized(graph, upper, height_of(graph, a), height_of(graph, a)));
}

/* ---- LU, whose rows move. Each trip writes the whole matrix again. ---- */

enum {
    PACKED,
    PERMUTATION, /* i64 [..., m, 1] */
    PIVOTS,      /* likewise */
    CARRIED_COUNT
};

/* A panel's row numbers as those of the whole matrix, and `above` for the rows above the panel. */
static pb_value renumbered(pb_graph *graph, pb_value numbers, pb_index start, pb_value above) {
    numbers = unsqueezed(graph, numbers, rank_of(graph, numbers));
    numbers = add(graph, placed(graph, numbers, start, fixed(graph, 0), above),
                  pb_size_value(graph, start, PB_I64));
    return choose(graph, is_before(graph, row_numbers(graph, above), start), above, numbers);
}

static void lu_block(pb_graph *graph, const void *context, pb_index trip, pb_value *state) {
    span own = span_of(graph, context, trip);
    pb_index zero = fixed(graph, 0);
    pb_value a = state[PACKED];
    pb_index height = count_from(graph, own.start, height_of(graph, a));
    pb_value columns = pb_submatrix(graph, a, (pb_area){own.start, own.start, height, own.size});
    pb_lu_factors panel = pb_unpack_lu(graph, pb_node_factor(graph, PB_LU, columns));
    pb_value order =
        renumbered(graph, panel.permutation, own.start, row_numbers(graph, state[PIVOTS]));
    order = pb_pick(graph, order, rank_of(graph, order) - 1, zero);
    state[PERMUTATION] = pb_permute_rows(graph, state[PERMUTATION], order);
    state[PIVOTS] = renumbered(graph, panel.pivots, own.start, state[PIVOTS]);

    pb_value moved = pb_permute_rows(graph, a, order);
    pb_index width = count_from(graph, own.end, width_of(graph, a));
    pb_value corner = with_unit_diagonal(graph, resized(graph, panel.packed, own.size, own.size));
    pb_value upper = pb_solve_lower(
        graph, corner, pb_submatrix(graph, moved, (pb_area){own.start, own.end, own.size, width}));
    pb_index below = count_from(graph, own.size, height);
    pb_value lower = pb_submatrix(graph, panel.packed, (pb_area){own.size, zero, below, own.size});
    pb_value rest = pb_submatrix(graph, moved, (pb_area){own.end, own.end, below, width});
    rest = subtract(graph, rest, product(graph, lower, upper));

    /* Each piece's own kernel writes it into its place. */
    int32_t rows = row_axis(graph, a);
    const pb_value pieces[] = {
        pb_submatrix(graph, moved, (pb_area){own.start, zero, height, own.start}), panel.packed,
        pb_node_concat(graph, (pb_value[]){upper, rest}, 2, rows)};
    const pb_value bands[] = {resized(graph, a, own.start, width_of(graph, a)),
                              pb_node_concat(graph, pieces, PB_COUNT(pieces), rows + 1)};
    pb_tuple shape = shape_of(graph, a);
    state[PACKED] =
        pb_node_conform(graph, pb_node_concat(graph, bands, PB_COUNT(bands), rows), &shape);
}

/* A row of padding is never a pivot's before a real one, and a column of it changes nothing. */
pb_value pb_lu_in_blocks(pb_graph *graph, pb_value a, int64_t block) {
    pb_index_pool *pool = graph->indices;
    pb_index m = height_of(graph, a);
    pb_index n = width_of(graph, a);
    pb_index trips = pb_index_ceiling_div(pool, shorter_side(graph, a), block);
    pb_index size = pb_index_times(pool, trips, block);
    pb_index height = pb_index_max(pool, m, size);
    pb_tuple column = joined(graph, batch_of(graph, a), TUPLE(height, fixed(graph, 1)));
    pb_value numbers = positions(graph, column, row_axis(graph, a));
    pb_value state[CARRIED_COUNT] = {
        [PACKED] = resized(graph, a, height, pb_index_max(pool, n, size)),
        [PERMUTATION] = numbers,
        [PIVOTS] = numbers,
    };
    pb_repeat(graph, trips, state, CARRIED_COUNT, lu_block, &(blocking){block});
    for (int32_t i = 0; i < CARRIED_COUNT; i++) {
        state[i] =
            cast_like(graph, resized(graph, state[i], m, i == PACKED ? n : fixed(graph, 1)), a);
    }
    return pb_node_concat(graph, state, CARRIED_COUNT, row_axis(graph, a) + 1);
}
