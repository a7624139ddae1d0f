/* Convolutions, as contractions of views:
 *
 *     x as [G | N, P... | K..., C]   times   w as [G | K..., C | M]   is   [G | N, P... | M]
 *
 * for G groups of C channels and M outputs, window positions P and taps K. The axis G is left out
 * when there is one group. Padding is the first view's guard. Channels come last among the sums,
 * so that they are contiguous in a channels-last layout.
 */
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

/* Builds either op. With a bias, the sum is rounded once, after it. */
static pb_value with_bias(pb_graph *graph, const pb_call *call,
                          pb_value (*convolve)(pb_graph *, const pb_call *, pb_value, pb_value,
                                               pb_type)) {
    pb_value x = pb_call_input(call, 0, PB_FLOAT);
    pb_value w = pb_call_input(call, 1, LIKE(0));
    if (!pb_call_input(call, 2, LIKE(0))) {
        return convolve(graph, call, x, w, type_of(graph, x));
    }
    pb_value y = convolve(graph, call, x, w, pb_type_widened(type_of(graph, x)));
    return cast_like(graph, pb_add_channel_bias(graph, call, y, 2, LIKE(0)), x);
}

FAMILY_OP(conv, with_bias, pb_convolve)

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

/* Along each axis, `count` phases from `first` on, each of which has `taps` taps. */
typedef struct phase_range {
    pb_tuple first, count, taps;
} phase_range;

/* What all phases of one transposed convolution share. */
typedef struct transposition {
    pb_value x, w;
    pb_type type;
    pb_window window;
    grouping split;
    pb_tuple output;
} transposition;

/* The window that some phases slide over the input. Its taps run forwards, so j is the last tap's
 * number minus its own, and its positions start at the first q that the output needs. */
static pb_window phase_window(pb_graph *graph, const transposition *conv, pb_tuple taps) {
    pb_index_pool *pool = graph->indices;
    const pb_window *window = &conv->window;
    int64_t *ones = PB_NEW(graph->arena, int64_t, window->rank);
    pb_window phase = {
        .rank = window->rank, .kernel = taps, .strides = ones, .dilations = window->dilations};
    for (int32_t axis = 0; axis < window->rank; axis++) {
        int64_t stride = window->strides[axis];
        pb_index before = window->before.at[axis];
        pb_index first = pb_index_div(pool, before, fixed(graph, stride));
        pb_index end =
            pb_index_ceiling_div(pool, pb_index_add(pool, conv->output.at[axis], before), stride);
        pb_index reach = pb_index_plus(pool, pb_window_span(graph, &phase, axis), -1);
        ones[axis] = 1;
        append(graph, &phase.before, pb_index_sub(pool, reach, first));
        append(graph, &phase.positions, at_least_zero(graph, pb_index_sub(pool, end, first)));
    }
    return phase;
}

/* w as [G | J..., C | R..., M]. */
static pb_value phase_filters(pb_graph *graph, const transposition *conv,
                              const phase_range *phases) {
    pb_index_pool *pool = graph->indices;
    const grouping *split = &conv->split;
    int32_t rank = conv->window.rank;
    pb_tuple sums = joined(graph, phases->taps, TUPLE(split->channels));
    pb_tuple shape = joined(graph, joined(graph, split->groups, sums),
                            joined(graph, phases->count, TUPLE(split->outputs)));
    pb_tuple at = coordinates(graph, shape);
    pb_tuple sum = rest(at, split->groups.rank);
    pb_tuple column = rest(sum, sums.rank);

    pb_index channel = across_groups(graph, split, at, sum.at[rank], split->channels);
    pb_tuple subscripts = TUPLE(channel, column.at[rank]);
    for (int32_t axis = 0; axis < rank; axis++) {
        pb_index j =
            pb_index_sub(pool, pb_index_plus(pool, phases->taps.at[axis], -1), sum.at[axis]);
        pb_index phase = pb_index_add(pool, phases->first.at[axis], column.at[axis]);
        append(graph, &subscripts,
               pb_index_add(pool, phase, pb_index_times(pool, j, conv->window.strides[axis])));
    }
    return view(graph, conv->w, shape, subscripts);
}

/* [G | N, P... | R..., M], for the phases that are given along the axes before `axis`, and all
 * along the others. */
static pb_value phase_products(pb_graph *graph, const transposition *conv, phase_range phases,
                               int32_t axis) {
    pb_index_pool *pool = graph->indices;
    int32_t rank = conv->window.rank;
    pb_contraction axes = {conv->split.groups.rank, 1 + rank, rank + 1, rank + 1};
    if (axis == rank) {
        pb_window window = phase_window(graph, conv, phases.taps);
        return pb_node_contract(graph, patches(graph, conv->x, &window, &conv->split),
                                phase_filters(graph, conv, &phases), axes, conv->type);
    }
    pb_index stride = fixed(graph, conv->window.strides[axis]);
    pb_index fewer_taps = pb_index_div(pool, conv->window.kernel.at[axis], stride);
    pb_index longer = pb_index_mod(pool, conv->window.kernel.at[axis], stride);
    pb_value pieces[2];
    int32_t piece_count = 0;
    for (int32_t is_short = is_fixed_at(graph, longer, 0); is_short < 2; is_short++) {
        phase_range some = phases;
        append(graph, &some.first, is_short ? longer : fixed(graph, 0));
        append(graph, &some.count, is_short ? pb_index_sub(pool, stride, longer) : longer);
        append(graph, &some.taps, pb_index_plus(pool, fewer_taps, !is_short));
        pieces[piece_count++] = phase_products(graph, conv, some, axis + 1);
    }
    return pb_node_concat(graph, pieces, piece_count, axes.batch + axes.rows + axis);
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

static pb_value convolve_transposed(pb_graph *graph, const pb_call *call, pb_value x, pb_value w,
                                    pb_type type) {
    pb_index_pool *pool = graph->indices;
    pb_window window = read_window(graph, call, x, w);
    pb_tuple output = fit_transposed(call, &window, rest(shape_of(graph, x), 2));
    pb_index channels = pb_same_size(graph, extent_of(graph, x, 1), extent_of(graph, w, 0),
                                     "the channels of x and the first axis of w");
    grouping split = {.groups = group_axis(call), .outputs = extent_of(graph, w, 1)};
    pb_index groups = volume(graph, split.groups);
    split.channels = pb_exact_quotient(graph, channels, groups, "the number of channels");

    transposition conv = {x, w, type, window, split, output};
    insert_zeros(graph, &conv);
    pb_value product = phase_products(graph, &conv, (phase_range){0}, 0);

    pb_tuple shape = joined(
        graph, TUPLE(extent_of(graph, x, 0), pb_index_mul(pool, groups, split.outputs)), output);
    pb_tuple at = coordinates(graph, shape);
    pb_tuple quotients = {0};
    pb_tuple phases = {0};
    for (int32_t axis = 0; axis < window.rank; axis++) {
        pb_index stride = fixed(graph, conv.window.strides[axis]);
        pb_index shifted =
            pb_index_add(pool, at.at[2 + axis], pb_index_mod(pool, window.before.at[axis], stride));
        append(graph, &quotients, pb_index_div(pool, shifted, stride));
        append(graph, &phases, pb_index_mod(pool, shifted, stride));
    }
    return view(graph, product, shape,
                product_subscripts(graph, &split, at, joined(graph, quotients, phases)));
}

FAMILY_OP(conv_transpose, with_bias, convolve_transposed)
