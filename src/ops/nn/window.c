/* The geometry of sliding windows. Sizes and padding are index expressions, so "same" padding
 * follows a symbolic image size. */
#include "ops/nn/window.h"

pb_window pb_window_read(pb_graph *graph, const pb_call *call, pb_tuple kernel) {
    int32_t rank = kernel.rank;
    for (int32_t axis = 0; axis < rank; axis++) {
        pb_nonnegative_size(graph, pb_index_plus(graph->indices, kernel.at[axis], -1),
                            "the kernel is empty");
    }
    const int64_t *pads = pb_call_sizes(call, "pads", 2 * rank, 0, 0);
    bool dilates = pb_op_has_attribute(call->op, "dilations");
    static const int64_t ones[PB_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    return (pb_window){
        .rank = rank,
        .kernel = kernel,
        .strides = pb_call_sizes(call, "strides", rank, 1, 1),
        .dilations = dilates ? pb_call_sizes(call, "dilations", rank, 1, 1) : ones,
        .before = pb_tuple_of_constants(graph->indices, pads, rank),
        .after = pb_tuple_of_constants(graph->indices, pads + rank, rank),
    };
}

pb_index pb_window_span(pb_graph *graph, const pb_window *window, int32_t axis) {
    pb_index_pool *pool = graph->indices;
    pb_index gaps = pb_index_plus(pool, window->kernel.at[axis], -1);
    return pb_index_plus(pool, pb_index_times(pool, gaps, window->dilations[axis]), 1);
}

pb_index pb_window_reach(pb_graph *graph, const pb_window *window, int32_t axis, pb_index count) {
    pb_index_pool *pool = graph->indices;
    pb_index last = pb_index_times(pool, pb_index_plus(pool, count, -1), window->strides[axis]);
    return pb_index_add(pool, last, pb_window_span(graph, window, axis));
}

void pb_window_share_padding(pb_graph *graph, pb_window *window, int32_t axis, pb_index total,
                             bool more_after) {
    pb_index smaller = pb_index_div(graph->indices, total, fixed(graph, 2));
    pb_index larger = pb_index_sub(graph->indices, total, smaller);
    window->before.at[axis] = more_after ? smaller : larger;
    window->after.at[axis] = more_after ? larger : smaller;
}

/* Pads so that there is a window for each stride of the image, and gives their number. */
static pb_index fit_same(pb_graph *graph, pb_window *window, int32_t axis, pb_index size,
                         bool more_after) {
    pb_index_pool *pool = graph->indices;
    pb_index count = pb_index_ceiling_div(pool, size, window->strides[axis]);
    pb_index reach = pb_window_reach(graph, window, axis, count);
    pb_index total = at_least_zero(graph, pb_index_sub(pool, reach, size));
    pb_window_share_padding(graph, window, axis, total, more_after);
    return count;
}

static pb_index count_windows(pb_graph *graph, const pb_window *window, int32_t axis, pb_index size,
                              bool round_up) {
    pb_index_pool *pool = graph->indices;
    int64_t stride = window->strides[axis];
    pb_index span = pb_window_span(graph, window, axis);
    pb_index image_end = pb_index_add(pool, size, window->before.at[axis]);
    pb_index padded = pb_index_add(pool, image_end, window->after.at[axis]);
    pb_index room =
        pb_index_plus(pool, pb_index_sub(pool, padded, span), round_up ? stride - 1 : 0);
    pb_index checked = pb_nonnegative_size(
        graph, room,
        pb_format(graph->arena, "a window of %s does not fit axis %d, whose padded size is %s",
                  index_text(graph, span), axis + 2, index_text(graph, padded)));
    /* Where the count cannot be negative anyway, it stays a plain formula: the size itself, say. */
    room = pb_index_proves_nonnegative(pool, pb_index_plus(pool, room, stride)) ? room : checked;
    pb_index count = pb_index_plus(pool, pb_index_div(pool, room, fixed(graph, stride)), 1);
    /* A window that rounding adds must still start within the image. */
    return round_up ? pb_index_min(pool, count, pb_index_ceiling_div(pool, image_end, stride))
                    : count;
}

void pb_window_fit(pb_graph *graph, const pb_call *call, pb_window *window, pb_tuple image,
                   bool round_up) {
    bool automatic =
        pb_op_has_attribute(call->op, "auto_pad") && !pb_call_chose(call, "auto_pad", "NOTSET");
    bool same = automatic && !pb_call_chose(call, "auto_pad", "VALID");
    for (int32_t axis = 0; axis < window->rank; axis++) {
        if (automatic) {
            pb_window_share_padding(graph, window, axis, fixed(graph, 0), true);
        }
        pb_index count = same ? fit_same(graph, window, axis, image.at[axis],
                                         pb_call_chose(call, "auto_pad", "SAME_UPPER"))
                              : count_windows(graph, window, axis, image.at[axis], round_up);
        append(graph, &window->positions, count);
    }
}

pb_tuple pb_window_subscripts(pb_graph *graph, const pb_window *window, pb_tuple position,
                              pb_tuple taps) {
    pb_index_pool *pool = graph->indices;
    pb_tuple subscripts = {0};
    for (int32_t axis = 0; axis < window->rank; axis++) {
        pb_index start = pb_index_times(pool, position.at[axis], window->strides[axis]);
        pb_index offset = pb_index_times(pool, taps.at[axis], window->dilations[axis]);
        append(graph, &subscripts,
               pb_index_sub(pool, pb_index_add(pool, start, offset), window->before.at[axis]));
    }
    return subscripts;
}
