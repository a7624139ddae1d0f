/* Determinants, by Gaussian elimination with partial pivoting, as a loop over columns. Rows are
 * never moved: a row that has been a pivot is marked as used, and the sign follows from how many
 * unused rows it passes over. */
#include "ops/call.h"
#include "ops/loop.h"

enum {
    MATRICES, /* [..., n, n] */
    UNUSED,   /* [..., n] */
    PRODUCT,  /* [...] */
    CARRIED_COUNT
};

static void eliminate(pb_graph *graph, const void *context, pb_index column_number,
                      pb_value *state) {
    (void)context;
    pb_tuple shape = shape_of(graph, state[MATRICES]);
    pb_tuple column_shape = shape_of(graph, state[UNUSED]);
    int32_t row_axis = shape.rank - 2;
    uint32_t rows = axis_bit(row_axis);
    pb_value column = pb_pick(graph, state[MATRICES], row_axis + 1, column_number);
    pb_value sizes =
        choose(graph, state[UNUSED], unary(graph, PB_ABS, column), number(graph, column, -1));
    pb_value best = pb_extreme_position(graph, PB_MAX, sizes, row_axis, false);
    best = unsqueezed(graph, best, row_axis);
    pb_value pivot = pb_take_along(graph, column, best, row_axis);
    pb_value row_number = positions(graph, column_shape, row_axis);

    pb_value passed =
        cast(graph, both(graph, state[UNUSED], less(graph, row_number, best)), PB_I64);
    pb_value parity = both(graph, reduce(graph, PB_ADD, passed, rows), number(graph, passed, 1));
    pb_value product =
        multiply(graph, state[PRODUCT], pb_pick(graph, pivot, row_axis, fixed(graph, 0)));
    state[PRODUCT] = choose(graph, is_zero(graph, parity), product, unary(graph, PB_NEG, product));
    state[UNUSED] = both(graph, state[UNUSED], unequal(graph, row_number, best));

    pb_value eliminates =
        both(graph, state[UNUSED], unequal(graph, pivot, number(graph, pivot, 0)));
    pb_value factors = masked(graph, eliminates, divide(graph, column, pivot));
    pb_value pivot_indices = pb_place(graph, best, replaced(shape, row_axis, fixed(graph, 1)),
                                      axes_between(0, row_axis + 1));
    pb_value pivot_row = pb_take_along(graph, state[MATRICES], pivot_indices, row_axis);
    pb_value removed = multiply(graph, unsqueezed(graph, factors, row_axis + 1), pivot_row);
    state[MATRICES] = subtract(graph, state[MATRICES], removed);
}

OP(det) {
    pb_tuple shape = shape_of(graph, pb_call_ranked(call, 0, PB_FLOAT, 2, PB_MAX_RANK));
    pb_index size = shape.at[shape.rank - 2];
    pb_value x =
        widen(graph, pb_call_shaped(call, 0, PB_ANY_CLASS, replaced(shape, shape.rank - 1, size)));
    pb_value state[CARRIED_COUNT] = {
        [MATRICES] = x,
        [UNUSED] = filled(graph, PB_BOOL, part(shape, 0, shape.rank - 1), 1),
        [PRODUCT] = filled(graph, type_of(graph, x), part(shape, 0, shape.rank - 2), 1),
    };
    pb_repeat(graph, size, state, CARRIED_COUNT, eliminate, NULL);
    return cast_like(graph, state[PRODUCT], call->inputs[0]);
}
