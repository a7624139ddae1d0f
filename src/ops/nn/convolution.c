/* Convolutions, as contractions of views:
 *
 *     x as [G | N, P... | K..., C]   times   w as [G | K..., C | M]   is   [G | N, P... | M]
 *
 * for G groups of C channels and M outputs, window positions P and taps K. The axis G is left out
 * when there is one group. Padding is the first view's guard. Channels come last among the sums,
 * so that they are contiguous in a channels-last layout.
 */
#include "base/integer.h"
#include "ops/linalg/product.h"
#include "ops/nn/window.h"

typedef struct grouping {
    pb_tuple groups; /* [G], or [] for one group */
    pb_index channels;
    pb_index outputs;
} grouping;

/* The number among all groups' of a member of the group that `at` starts with. */
static pb_index across_groups(pb_graph *graph, const grouping *split, pb_tuple at, pb_index member,
                              pb_index group_size) {
    pb_index group = split->groups.rank ? at.at[0] : fixed(graph, 0);
    return pb_index_add(graph->indices, pb_index_mul(graph->indices, group, group_size), member);
}

static pb_tuple group_axis(const pb_call *call) {
    int64_t count = pb_call_size(call, "group", 1);
    return count > 1 ? TUPLE(fixed(call->graph, count)) : (pb_tuple){0};
}

static pb_window read_window(pb_graph *graph, const pb_call *call, pb_value x, pb_value w) {
    PB_REQUIRE(graph, rank_of(graph, x) >= 3 && rank_of(graph, w) == rank_of(graph, x),
               "x must be [batch, channels, spatial axes...] and w of the same rank, but they are "
               "%s and %s",
               pb_value_format(graph, x), pb_value_format(graph, w));
    pb_tuple kernel = rest(shape_of(graph, w), 2);
    const int64_t *stated = pb_call_sizes(call, "kernel_shape", kernel.rank, 1, 0);
    for (int32_t axis = 0; axis < kernel.rank && stated[axis]; axis++) {
        pb_same_size(graph, fixed(graph, stated[axis]), kernel.at[axis],
                     "attribute 'kernel_shape' and the shape of w");
    }
    return pb_window_read(graph, call, kernel);
}

pb_window pb_convolution_window(pb_graph *graph, const pb_call *call, pb_value x, pb_value w) {
    pb_window window = read_window(graph, call, x, w);
    pb_window_fit(graph, call, &window, rest(shape_of(graph, x), 2), false);
    pb_index groups = volume(graph, group_axis(call));
    pb_exact_quotient(graph, extent_of(graph, w, 0), groups, "the number of filters");
    pb_index channels = pb_index_mul(graph->indices, groups, extent_of(graph, w, 1));
    PB_REQUIRE(graph, pb_assume_equal(graph, extent_of(graph, x, 1), channels),
               "x is %s, but w, %s with group=%s, expects %s channels", pb_value_format(graph, x),
               pb_value_format(graph, w), index_text(graph, groups), index_text(graph, channels));
    return window;
}

/* x as [G | N, P... | K..., C]. */
static pb_value patches(pb_graph *graph, pb_value x, const pb_window *window,
                        const grouping *split) {
    pb_tuple rows = joined(graph, TUPLE(extent_of(graph, x, 0)), window->positions);
    pb_tuple sums = joined(graph, window->kernel, TUPLE(split->channels));
    pb_tuple shape = joined(graph, split->groups, joined(graph, rows, sums));
    pb_tuple at = coordinates(graph, shape);
    pb_tuple row = rest(at, split->groups.rank);
    pb_tuple sum = rest(row, rows.rank);
    pb_index channel = across_groups(graph, split, at, sum.at[window->rank], split->channels);
    pb_tuple pixel = pb_window_subscripts(graph, window, rest(row, 1), sum);
    return pb_padded_view(graph, x, shape, joined(graph, TUPLE(row.at[0], channel), pixel), 0);
}

/* The subscripts in a product [G | N, P... | columns..., M] of an element of [N, G * M, ...]. */
static pb_tuple product_subscripts(pb_graph *graph, const grouping *split, pb_tuple at,
                                   pb_tuple middle) {
    pb_index_pool *pool = graph->indices;
    pb_tuple row = joined(graph, TUPLE(at.at[0]), middle);
    if (split->groups.rank == 0) {
        return joined(graph, row, TUPLE(at.at[1]));
    }
    pb_tuple grouped = joined(graph, TUPLE(pb_index_div(pool, at.at[1], split->outputs)), row);
    return joined(graph, grouped, TUPLE(pb_index_mod(pool, at.at[1], split->outputs)));
}

pb_value pb_convolve(pb_graph *graph, const pb_call *call, pb_value x, pb_value w, pb_type type) {
    pb_window window = pb_convolution_window(graph, call, x, w);
    pb_tuple groups = group_axis(call);
    grouping split = {groups, extent_of(graph, w, 1),
                      pb_index_div(graph->indices, extent_of(graph, w, 0), volume(graph, groups))};

    pb_tuple filter_shape = joined(graph, joined(graph, split.groups, window.kernel),
                                   TUPLE(split.channels, split.outputs));
    pb_tuple at = coordinates(graph, filter_shape);
    pb_index output = across_groups(graph, &split, at, at.at[at.rank - 1], split.outputs);
    pb_tuple taps = part(at, split.groups.rank, at.rank - 2);
    pb_value filters =
        view(graph, w, filter_shape, joined(graph, TUPLE(output, at.at[at.rank - 2]), taps));

    pb_contraction axes = {split.groups.rank, 1 + window.rank, 1, window.rank + 1};
    pb_value product =
        pb_node_contract(graph, patches(graph, x, &window, &split), filters, axes, type);
    pb_tuple shape =
        joined(graph, TUPLE(extent_of(graph, x, 0), extent_of(graph, w, 0)), window.positions);
    at = coordinates(graph, shape);
    return view(graph, product, shape, product_subscripts(graph, &split, at, rest(at, 2)));
}

pb_value pb_add_channel_bias(pb_graph *graph, const pb_call *call, pb_value y, int32_t position,
                             pb_allowed_types types) {
    pb_value bias = pb_call_shaped(call, position, types, TUPLE(extent_of(graph, y, 1)));
    if (!bias) {
        return y;
    }
    return add(graph, y,
               pb_place(graph, cast_like(graph, bias, y), shape_of(graph, y), axis_bit(1)));
}

/* With a bias, the sum is rounded once, after it. */
OP(conv) {
    pb_value x = pb_call_input(call, 0, PB_FLOAT);
    pb_value w = pb_call_input(call, 1, LIKE(0));
    if (!pb_call_input(call, 2, LIKE(0))) {
        return pb_convolve(graph, call, x, w, type_of(graph, x));
    }
    pb_value y = pb_convolve(graph, call, x, w, pb_type_widened(type_of(graph, x)));
    return cast_like(graph, pb_add_channel_bias(graph, call, y, 2, LIKE(0)), x);
}

/* ---- Transposed convolution ----
 *
 * Input i reaches output o through the tap at offset o + before - i * stride. Write o + before as
 * q * stride + r: then the offsets are r + j * stride, from inputs q - j. So each phase r is an
 * ordinary convolution with a short kernel, and the phases are further columns of a contraction.
 * Where the stride does not divide the kernel, the first phases have one tap more than the rest.
 * Those get separate contractions, since a tap of zero would spread a NaN to outputs that it does
 * not reach.
 */

/* Gives the output's spatial sizes, and sets the padding that those imply. */
static pb_tuple fit_transposed(const pb_call *call, pb_window *window, pb_tuple image) {
    pb_graph *graph = call->graph;
    pb_index_pool *pool = graph->indices;
    const int64_t *extra = pb_call_sizes(call, "output_padding", window->rank, 0, 0);
    const pb_attribute *stated = pb_call_attribute(call, "output_shape");
    int32_t skipped = stated && stated->count == window->rank + 2 ? 2 : 0; /* N and C are allowed */
    const int64_t *asked =
        pb_call_sizes(call, "output_shape", skipped + window->rank, 1, 0) + skipped;
    bool upper = pb_call_chose(call, "auto_pad", "SAME_UPPER");
    bool same = upper || pb_call_chose(call, "auto_pad", "SAME_LOWER");

    pb_tuple output = {0};
    for (int32_t axis = 0; axis < window->rank; axis++) {
        pb_index full =
            pb_index_plus(pool, pb_window_reach(graph, window, axis, image.at[axis]), extra[axis]);
        pb_index size = asked[axis] ? fixed(graph, asked[axis])
                                    : pb_index_times(pool, image.at[axis], window->strides[axis]);
        if (asked[axis] || same) {
            pb_index total = at_least_zero(graph, pb_index_sub(pool, full, size));
            pb_window_share_padding(graph, window, axis, total, upper);
        } else {
            size = pb_index_sub(
                pool, full, pb_index_add(pool, window->before.at[axis], window->after.at[axis]));
        }
        append(graph, &output, pb_nonnegative_size(graph, size, "the padding exceeds the output"));
    }
    return output;
}

/* What all phases of one transposed convolution share. */
typedef struct transposition {
    pb_value x, w, bias; /* the bias may be PB_NONE */
    pb_window window;
    grouping split;
    pb_tuple output;

    /* Along each axis: the phase that comes first in a row of the product, and whether the row's
     * two halves are a batch axis. */
    int64_t rotations[PB_MAX_RANK];
    bool is_halved[PB_MAX_RANK];
} transposition;

/* The places before the output's first, in the product. */
static pb_index surplus(pb_graph *graph, const transposition *conv, int32_t axis) {
    pb_index stride = fixed(graph, conv->window.strides[axis]);
    return pb_index_plus(graph->indices,
                         pb_index_mod(graph->indices, conv->window.before.at[axis], stride),
                         -conv->rotations[axis]);
}

/* A product whose rows start with the output's first phase needs no cropping, so that what follows
 * can be its epilogue. But phases of different q are then no columns of one contraction, which
 * pays only if there are enough columns left. */
static void choose_rotations(pb_graph *graph, transposition *conv) {
    const int64_t fewest_outputs = 32;
    for (int32_t axis = 0; axis < conv->window.rank; axis++) {
        int64_t stride = conv->window.strides[axis];
        int64_t before;
        int64_t taps;
        if (pb_index_at(graph->indices, conv->split.outputs)->low >= fewest_outputs &&
            pb_index_is_constant(graph->indices, conv->window.before.at[axis], &before) &&
            pb_index_is_constant(graph->indices, conv->window.kernel.at[axis], &taps)) {
            int64_t first = pb_floor_modulo(before, stride);
            conv->is_halved[axis] = taps % stride == 0 && 2 * first == stride;
            conv->rotations[axis] = conv->is_halved[axis] || first == taps % stride ? first : 0;
        }
    }
}

/* Along each axis, `count` phases from `first` on, each of which has `taps` taps. They are of a q
 * that is `late` beyond their row's. */
typedef struct phase_range {
    pb_tuple first, count, taps, late;
} phase_range;

/* The batch axes: the groups, and then each axis's halves. */
static pb_tuple phase_batch(pb_graph *graph, const transposition *conv) {
    pb_tuple batch = conv->split.groups;
    for (int32_t axis = 0; axis < conv->window.rank; axis++) {
        if (conv->is_halved[axis]) {
            append(graph, &batch, fixed(graph, 2));
        }
    }
    return batch;
}

/* For each axis, the half that a point of the batch is in. */
static pb_tuple halves_at(pb_graph *graph, const transposition *conv, pb_tuple at) {
    pb_tuple halves = {0};
    for (int32_t axis = 0, next = conv->split.groups.rank; axis < conv->window.rank; axis++) {
        append(graph, &halves, conv->is_halved[axis] ? at.at[next++] : fixed(graph, 0));
    }
    return halves;
}

/* x as [B... | N, P... | J..., C]. The taps run forwards, so j is the last tap's number minus their
 * own, and the positions start at the first q that the output needs. */
static pb_value phase_patches(pb_graph *graph, const transposition *conv,
                              const phase_range *phases) {
    pb_index_pool *pool = graph->indices;
    const pb_window *window = &conv->window;
    pb_tuple batch = phase_batch(graph, conv);
    pb_tuple rows = TUPLE(extent_of(graph, conv->x, 0));
    for (int32_t axis = 0; axis < window->rank; axis++) {
        pb_index places = pb_index_add(pool, conv->output.at[axis], surplus(graph, conv, axis));
        append(graph, &rows, pb_index_ceiling_div(pool, places, window->strides[axis]));
    }
    pb_tuple sums = joined(graph, phases->taps, TUPLE(conv->split.channels));
    pb_tuple shape = joined(graph, batch, joined(graph, rows, sums));
    pb_tuple at = coordinates(graph, shape);
    pb_tuple halves = halves_at(graph, conv, at);
    pb_tuple row = rest(at, batch.rank);
    pb_tuple sum = rest(row, rows.rank);

    pb_tuple subscripts =
        TUPLE(row.at[0],
              across_groups(graph, &conv->split, at, sum.at[window->rank], conv->split.channels));
    for (int32_t axis = 0; axis < window->rank; axis++) {
        pb_index q =
            pb_index_div(pool, window->before.at[axis], fixed(graph, window->strides[axis]));
        q = pb_index_add(pool, q, pb_index_add(pool, phases->late.at[axis], halves.at[axis]));
        pb_index j =
            pb_index_sub(pool, pb_index_plus(pool, phases->taps.at[axis], -1), sum.at[axis]);
        append(graph, &subscripts,
               pb_index_sub(pool, pb_index_add(pool, row.at[1 + axis], q),
                            pb_index_times(pool, j, window->dilations[axis])));
    }
    return pb_padded_view(graph, conv->x, shape, subscripts, 0);
}

/* w as [B... | J..., C | R..., M]. */
static pb_value phase_filters(pb_graph *graph, const transposition *conv,
                              const phase_range *phases) {
    pb_index_pool *pool = graph->indices;
    const grouping *split = &conv->split;
    int32_t rank = conv->window.rank;
    pb_tuple batch = phase_batch(graph, conv);
    pb_tuple sums = joined(graph, phases->taps, TUPLE(split->channels));
    pb_tuple shape = joined(graph, joined(graph, batch, sums),
                            joined(graph, phases->count, TUPLE(split->outputs)));
    pb_tuple at = coordinates(graph, shape);
    pb_tuple halves = halves_at(graph, conv, at);
    pb_tuple sum = rest(at, batch.rank);
    pb_tuple column = rest(sum, sums.rank);

    pb_index channel = across_groups(graph, split, at, sum.at[rank], split->channels);
    pb_tuple subscripts = TUPLE(channel, column.at[rank]);
    for (int32_t axis = 0; axis < rank; axis++) {
        pb_index j =
            pb_index_sub(pool, pb_index_plus(pool, phases->taps.at[axis], -1), sum.at[axis]);
        pb_index first = pb_index_sub(pool, phases->first.at[axis],
                                      pb_index_mul(pool, halves.at[axis], phases->count.at[axis]));
        pb_index phase = pb_index_add(pool, first, column.at[axis]);
        append(graph, &subscripts,
               pb_index_add(pool, phase, pb_index_times(pool, j, conv->window.strides[axis])));
    }
    return view(graph, conv->w, shape, subscripts);
}

/* [B... | N, P... | R..., M], with the bias, and rounded once. */
static pb_value phase_product(pb_graph *graph, const transposition *conv,
                              const phase_range *phases) {
    int32_t rank = conv->window.rank;
    pb_contraction axes = {phase_batch(graph, conv).rank, 1 + rank, rank + 1, rank + 1};
    pb_type type = type_of(graph, conv->x);
    pb_value product = pb_node_contract(graph, phase_patches(graph, conv, phases),
                                        phase_filters(graph, conv, phases), axes,
                                        conv->bias ? pb_type_widened(type) : type);
    if (!conv->bias) {
        return product;
    }
    pb_tuple shape = shape_of(graph, product);
    pb_tuple at = coordinates(graph, shape);
    pb_index output =
        across_groups(graph, &conv->split, at, at.at[at.rank - 1], conv->split.outputs);
    pb_value bias = view(graph, cast_like(graph, conv->bias, product), shape, TUPLE(output));
    return cast(graph, add(graph, product, bias), type);
}

/* The same for the phases that are given along the axes before `axis`, and all along the others. */
static pb_value phase_products(pb_graph *graph, const transposition *conv, phase_range phases,
                               int32_t axis) {
    pb_index_pool *pool = graph->indices;
    if (axis == conv->window.rank) {
        return phase_product(graph, conv, &phases);
    }
    pb_index stride = fixed(graph, conv->window.strides[axis]);
    pb_index fewer_taps = pb_index_div(pool, conv->window.kernel.at[axis], stride);
    pb_index longer = pb_index_mod(pool, conv->window.kernel.at[axis], stride);
    pb_index first_short = conv->is_halved[axis] ? fixed(graph, conv->rotations[axis]) : longer;
    bool is_rotated = conv->rotations[axis] > 0;
    pb_value pieces[2];
    int32_t piece_count = is_fixed_at(graph, longer, 0) ? 1 : 2;
    for (int32_t i = 0; i < piece_count; i++) {
        bool is_short = piece_count == 1 || i == !is_rotated;
        phase_range some = phases;
        append(graph, &some.first, is_short ? first_short : fixed(graph, 0));
        append(graph, &some.count, is_short ? pb_index_sub(pool, stride, first_short) : longer);
        append(graph, &some.taps, pb_index_plus(pool, fewer_taps, !is_short));
        append(graph, &some.late, fixed(graph, is_rotated && !is_short));
        pieces[i] = phase_products(graph, conv, some, axis + 1);
    }
    int32_t rows = 1 + conv->window.rank;
    return pb_node_concat(graph, pieces, piece_count, phase_batch(graph, conv).rank + rows + axis);
}

/* The taps of a phase are evenly spaced only if an axis has no stride or no dilation. Where it has
 * both, the stride becomes zeros between the inputs. */
static void insert_zeros(pb_graph *graph, transposition *conv) {
    pb_window *window = &conv->window;
    int64_t *strides = PB_NEW(graph->arena, int64_t, window->rank);
    int64_t factors[PB_MAX_RANK] = {1, 1};
    for (int32_t axis = 0; axis < window->rank; axis++) {
        factors[2 + axis] = window->dilations[axis] > 1 ? window->strides[axis] : 1;
        strides[axis] = window->strides[axis] / factors[2 + axis];
    }
    conv->x = pb_dilate(graph, conv->x, factors, PB_NONE);
    window->strides = strides;
}

/* The subscripts in the product of an element of [N, G * M, O...]. */
static pb_tuple phase_subscripts(pb_graph *graph, const transposition *conv, pb_tuple at) {
    pb_index_pool *pool = graph->indices;
    pb_tuple halves = {0};
    pb_tuple quotients = {0};
    pb_tuple phases = {0};
    for (int32_t axis = 0; axis < conv->window.rank; axis++) {
        int64_t stride = conv->window.strides[axis];
        pb_index count = fixed(graph, conv->is_halved[axis] ? stride / 2 : stride);
        pb_index place = pb_index_add(pool, at.at[2 + axis], surplus(graph, conv, axis));
        append(graph, &quotients, pb_index_div(pool, place, fixed(graph, stride)));
        append(graph, &phases, pb_index_mod(pool, place, count));
        if (conv->is_halved[axis]) {
            append(graph, &halves,
                   pb_index_mod(pool, pb_index_div(pool, place, count), fixed(graph, 2)));
        }
    }
    int32_t groups = conv->split.groups.rank;
    return spliced(graph,
                   product_subscripts(graph, &conv->split, at, joined(graph, quotients, phases)),
                   groups, groups, halves);
}

OP(conv_transpose) {
    pb_index_pool *pool = graph->indices;
    pb_value x = pb_call_input(call, 0, PB_FLOAT);
    pb_value w = pb_call_input(call, 1, LIKE(0));
    pb_window window = read_window(graph, call, x, w);
    pb_tuple output = fit_transposed(call, &window, rest(shape_of(graph, x), 2));
    pb_index channels = pb_same_size(graph, extent_of(graph, x, 1), extent_of(graph, w, 0),
                                     "the channels of x and the first axis of w");
    grouping split = {.groups = group_axis(call), .outputs = extent_of(graph, w, 1)};
    pb_index groups = volume(graph, split.groups);
    split.channels = pb_exact_quotient(graph, channels, groups, "the number of channels");
    pb_index outputs = pb_index_mul(pool, groups, split.outputs);

    transposition conv = {x,      w,     pb_call_shaped(call, 2, LIKE(0), TUPLE(outputs)),
                          window, split, output};
    insert_zeros(graph, &conv);
    choose_rotations(graph, &conv);
    pb_value product = phase_products(graph, &conv, (phase_range){0}, 0);
    pb_tuple shape = joined(graph, TUPLE(extent_of(graph, x, 0), outputs), output);
    return view(graph, product, shape, phase_subscripts(graph, &conv, coordinates(graph, shape)));
}
