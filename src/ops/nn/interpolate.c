/* Ops that read images at places computed at run time.
 *
 * All share one interpolation: a gather of the taps around each point, times their weights. The
 * taps are leading axes, and everything broadcasts, so each index and weight is computed at the
 * smallest shape that it varies over.
 */
#include <math.h>

#include "ops/linalg/product.h"
#include "ops/nn/resize.h"
#include "ops/nn/window.h"

typedef enum border {
    BORDER_ZEROS,
    BORDER_REPEAT,
    BORDER_REFLECT_AT_CENTRES, /* of the end pixels */
    BORDER_REFLECT_AT_EDGES,
} border;

/* Points in an image [N, C, S...]. The values broadcast to `shape`. */
typedef struct points {
    pb_tuple shape;
    pb_value batch, channel;
    pb_value places[PB_MAX_RANK]; /* in pixels, along each spatial axis */
    int32_t reach;                /* taps to either side: 0 is nearest, 1 linear and 2 cubic */
    border border;
} points;

/* A vector laid along `axis` of `rank` axes, the others of size 1. */
static pb_value along(pb_graph *graph, pb_value vector, int32_t axis, int32_t rank) {
    return pb_unsqueeze(graph, vector, axes_between(1, rank - axis));
}

/* 0, 1, 2, ... laid out that way. */
static pb_value count_along(pb_graph *graph, pb_index count, int32_t axis, int32_t rank) {
    return along(graph, positions(graph, TUPLE(count), 0), axis, rank);
}

static pb_value pixel_for(pb_graph *graph, pb_value tap, pb_index size, border rule) {
    pb_index_pool *pool = graph->indices;
    pb_index last = pb_index_plus(pool, size, -1);
    if (rule == BORDER_ZEROS || rule == BORDER_REPEAT) {
        return maximum(graph, minimum(graph, tap, pb_size_value(graph, last, type_of(graph, tap))),
                       number(graph, tap, 0));
    }
    pb_index period = pb_index_times(pool, rule == BORDER_REFLECT_AT_CENTRES ? last : size, 2);
    pb_index mirror = rule == BORDER_REFLECT_AT_CENTRES ? period : pb_index_plus(pool, period, -1);
    pb_value phase = pb_floored_remainder(graph, tap, pb_size_value(graph, period, PB_I64));
    return minimum(graph, phase, subtract(graph, pb_size_value(graph, mirror, PB_I64), phase));
}

/* 1 - |distance|, written so that at a pixel's very centre the slope is that towards the next one.
 * An identity grid and offsets of zero lie there, and training starts from those. */
static pb_value linear_share(pb_graph *graph, pb_value distance) {
    pb_value is_ahead = less(graph, number(graph, distance, 0), distance);
    return choose(graph, is_ahead, one_minus(graph, distance), plus(graph, distance, 1));
}

/* The weighted taps of each point: [T for each spatial axis..., points...]. With a reach of 0, just
 * the nearest pixel of each. */
static pb_value weighted_taps(pb_graph *graph, pb_value x, const points *at) {
    const double cubic_slope = -0.75; /* as ONNX defines grid_sample */
    int32_t spatial_rank = rank_of(graph, x) - 2;
    pb_value indices[PB_MAX_RANK] = {at->batch, at->channel};
    pb_value weight = PB_NONE;
    pb_value inside = PB_NONE;
    for (int32_t axis = 0; axis < spatial_rank; axis++) {
        pb_value place = at->places[axis];
        pb_value tap = unary(graph, at->reach > 0 ? PB_FLOOR : PB_ROUND, place);
        if (at->reach > 0) {
            pb_value steps = count_along(graph, fixed(graph, 2 * (int64_t)at->reach), axis,
                                         spatial_rank + at->shape.rank);
            tap = add(graph, tap, plus(graph, cast_like(graph, steps, place), 1 - at->reach));
            pb_value distance = subtract(graph, tap, place);
            pb_value share = at->reach == 1
                                 ? linear_share(graph, distance)
                                 : pb_filter_weight(graph, distance, at->reach, cubic_slope);
            weight = weight ? multiply(graph, weight, share) : share;
        }
        pb_index size = extent_of(graph, x, 2 + axis);
        /* A tap that is clamped may saturate first. */
        bool is_narrow =
            (at->border == BORDER_ZEROS || at->border == BORDER_REPEAT) &&
            pb_assume(graph, pb_index_sub(graph->indices, fixed(graph, INT32_MAX), size),
                      "an axis that is sampled must have fewer than 2^31 elements");
        tap = cast(graph, tap, is_narrow ? PB_I32 : PB_I64);
        indices[2 + axis] = pixel_for(graph, tap, size, at->border);
        if (at->border == BORDER_ZEROS) {
            pb_value within = pb_is_within(graph, tap, size);
            inside = inside ? both(graph, inside, within) : within;
        }
    }
    pb_value taps = pb_look_up(graph, x, indices, 2 + spatial_rank);
    if (weight) {
        taps = widen(graph, taps);
        taps = multiply(graph, taps, cast_like(graph, weight, taps));
    }
    return inside ? masked(graph, inside, taps) : taps;
}

static pb_value interpolate(pb_graph *graph, pb_value x, const points *at) {
    uint32_t tap_axes = at->reach > 0 ? axes_between(0, rank_of(graph, x) - 2) : 0;
    return reduce(graph, PB_ADD, weighted_taps(graph, x, at), tap_axes);
}

/* ---- Grids, whose coordinates run from -1 to 1 and list the last axis first ---- */

static border grid_border(const pb_call *call) {
    if (pb_call_chose(call, "padding_mode", "reflection")) {
        return pb_call_flag(call, "align_corners") ? BORDER_REFLECT_AT_CENTRES
                                                   : BORDER_REFLECT_AT_EDGES;
    }
    return pb_call_chose(call, "padding_mode", "border") ? BORDER_REPEAT : BORDER_ZEROS;
}

/* How many pixels lie between -1 and 1. */
static pb_value grid_length(const pb_call *call, pb_index size, pb_type type) {
    pb_graph *graph = call->graph;
    return pb_size_value(
        graph, pb_index_plus(graph->indices, size, pb_call_flag(call, "align_corners") ? -1 : 0),
        type);
}

/* Moves a place to the one within the image that it stands for. */
static pb_value folded_place(pb_graph *graph, pb_value place, pb_index size, border rule) {
    pb_value last =
        pb_size_value(graph, pb_index_plus(graph->indices, size, -1), type_of(graph, place));
    if (rule != BORDER_REPEAT) {
        double margin = rule == BORDER_REFLECT_AT_EDGES ? 0.5 : 0;
        pb_value period =
            maximum(graph, times(graph, plus(graph, last, 2 * margin), 2), number(graph, last, 1));
        pb_value distance = unary(graph, PB_ABS, plus(graph, place, margin));
        pb_value periods = unary(graph, PB_FLOOR, divide(graph, distance, period));
        pb_value phase = subtract(graph, distance, multiply(graph, periods, period));
        place = plus(graph, minimum(graph, phase, subtract(graph, period, phase)), -margin);
    }
    return minimum(graph, maximum(graph, place, number(graph, place, 0)), last);
}

OP(grid_sample) {
    pb_value x = pb_call_ranked(call, 0, PB_ANY_CLASS, 3, PB_MAX_RANK);
    pb_tuple image = shape_of(graph, x);
    int32_t rank = image.rank;
    pb_tuple output =
        part(shape_of(graph, pb_call_ranked(call, 1, PB_FLOAT, rank, rank)), 1, rank - 1);
    pb_tuple grid_shape =
        joined(graph, joined(graph, TUPLE(image.at[0]), output), TUPLE(fixed(graph, rank - 2)));
    pb_value grid = widen(graph, pb_call_shaped(call, 1, PB_ANY_CLASS, grid_shape));

    points at = {
        .shape = joined(graph, part(image, 0, 2), output),
        .batch = count_along(graph, image.at[0], 0, rank),
        .channel = count_along(graph, image.at[1], 1, rank),
        .reach = pb_call_chose(call, "mode", "cubic") ? 2 : pb_call_chose(call, "mode", "linear"),
        .border = grid_border(call),
    };
    /* A linear tap beyond the border has no weight once its place is folded. It is left out, since
     * it would repeat an edge pixel, and make NaN of an infinite one. */
    border folding = at.reach == 1 ? at.border : BORDER_ZEROS;
    at.border = at.reach == 1 ? BORDER_ZEROS : at.border;
    for (int32_t axis = 0; axis < rank - 2; axis++) {
        pb_value given = pb_pick(graph, grid, rank - 1, fixed(graph, rank - 3 - axis));
        pb_value length = grid_length(call, image.at[2 + axis], type_of(graph, grid));
        pb_value doubled = multiply(graph, plus(graph, unsqueezed(graph, given, 1), 1), length);
        at.places[axis] =
            times(graph, plus(graph, doubled, pb_call_flag(call, "align_corners") ? 0 : -1), 0.5);
        if (folding != BORDER_ZEROS) {
            at.places[axis] = folded_place(graph, at.places[axis], image.at[2 + axis], folding);
        } else if (at.border == BORDER_ZEROS || at.border == BORDER_REPEAT) {
            /* Further out no tap changes, but a float could no longer tell the taps apart. */
            const int32_t margin = at.reach + 1;
            pb_value end =
                pb_size_value(graph, pb_index_plus(graph->indices, image.at[2 + axis], margin),
                              type_of(graph, grid));
            at.places[axis] =
                minimum(graph, maximum(graph, at.places[axis], number(graph, end, -margin)), end);
        }
    }
    pb_value pixels =
        at.reach > 0 && !pb_type_is(type_of(graph, x), PB_FLOAT) ? to_float(graph, x) : x;
    return cast_like(graph, interpolate(graph, pixels, &at), x);
}

OP(affine_grid) {
    pb_tuple size = pb_call_known_shape(call, 1);
    PB_REQUIRE(graph, size.rank >= 3, "the size must be [batch, channels, spatial axes...]");
    int32_t rank = size.rank - 2;
    pb_value theta =
        widen(graph, pb_call_shaped(call, 0, PB_FLOAT,
                                    TUPLE(size.at[0], fixed(graph, rank), fixed(graph, rank + 1))));
    pb_tuple shape =
        joined(graph, spliced(graph, size, 1, 2, (pb_tuple){0}), TUPLE(fixed(graph, rank)));
    uint32_t column_axes = axis_bit(0) | axis_bit(rank + 1);

    pb_value grid =
        pb_place(graph, pb_pick(graph, theta, 2, fixed(graph, rank)), shape, column_axes);
    for (int32_t axis = 0; axis < rank; axis++) {
        pb_value steps =
            cast_like(graph, count_along(graph, size.at[2 + axis], 1 + axis, shape.rank), theta);
        pb_value doubled =
            plus(graph, times(graph, steps, 2), pb_call_flag(call, "align_corners") ? 0 : 1);
        pb_value length =
            maximum(graph, grid_length(call, size.at[2 + axis], type_of(graph, theta)),
                    number(graph, theta, 1));
        pb_value column = pb_pick(graph, theta, 2, fixed(graph, rank - 1 - axis));
        pb_value coordinate = plus(graph, divide(graph, doubled, length), -1);
        grid = add(graph, grid,
                   multiply(graph, pb_place(graph, column, shape, column_axes), coordinate));
    }
    return cast_like(graph, grid, call->inputs[0]);
}

/* ---- Regions of interest, each [x1, y1, x2, y2] ---- */

enum {
    ALIGNED_RANK = 6 /* of the points [samples in a bin: y, x | regions, channels | bins: y, x] */
};

/* The samples of each region's bins along one axis. */
typedef struct bin_samples {
    pb_index most;   /* in any region's bin */
    pb_value count;  /* in this region's bins */
    pb_value place;  /* within the image */
    pb_value counts; /* whether it is among the first `count` */
    pb_value inside; /* whether it was within a pixel of the image */
} bin_samples;

static bin_samples sample_bins(const pb_call *call, pb_value regions, int32_t axis, pb_index bins) {
    pb_graph *graph = call->graph;
    pb_type type = type_of(graph, regions);
    pb_index size = extent_of(graph, call->inputs[0], 2 + axis);
    bool half_pixel = pb_call_chose(call, "coordinate_transformation_mode", "half_pixel");
    pb_value scaled = plus(graph, times(graph, regions, pb_call_real(call, "spatial_scale")),
                           half_pixel ? -0.5 : 0);
    pb_value start =
        along(graph, pb_pick(graph, scaled, 1, fixed(graph, 1 - axis)), 2, ALIGNED_RANK);
    pb_value end = along(graph, pb_pick(graph, scaled, 1, fixed(graph, 3 - axis)), 2, ALIGNED_RANK);
    pb_value length = subtract(graph, end, start);
    length = half_pixel ? length : maximum(graph, length, number(graph, length, 1));
    pb_value bin_length = divide(graph, length, pb_size_value(graph, bins, type));

    bin_samples samples = {.most = fixed(graph, pb_call_size(call, "sampling_ratio", 0))};
    samples.count = pb_size_value(graph, samples.most, type);
    if (is_fixed_at(graph, samples.most, 0)) {
        /* About one sample a pixel. A region may reach far beyond the image. */
        int64_t usual_most = 2 * pb_index_typical(graph->indices, size);
        samples.count = maximum(graph, unary(graph, PB_CEIL, bin_length), number(graph, length, 0));
        pb_value most = reduce(graph, PB_MAX, cast(graph, samples.count, PB_I64),
                               axes_between(0, rank_of(graph, samples.count)));
        samples.most = pb_add_size(graph, maximum(graph, most, number(graph, most, 0)),
                                   pb_add_capacity(graph, NULL, usual_most));
    }
    pb_value step = cast(graph, count_along(graph, samples.most, axis, ALIGNED_RANK), type);
    pb_value bin = cast(graph, count_along(graph, bins, 4 + axis, ALIGNED_RANK), type);
    pb_value within_bin = divide(graph, multiply(graph, plus(graph, step, 0.5), bin_length),
                                 maximum(graph, samples.count, number(graph, samples.count, 1)));
    pb_value place = add(graph, add(graph, start, multiply(graph, bin, bin_length)), within_bin);
    pb_value limit = pb_size_value(graph, size, type);
    samples.counts = less(graph, step, samples.count);
    samples.inside =
        both(graph, at_most(graph, number(graph, place, -1), place), at_most(graph, place, limit));
    samples.place =
        minimum(graph, maximum(graph, place, number(graph, place, 0)), plus(graph, limit, -1));
    return samples;
}

/* Input 1, which has a row of `width` floats for each region. */
static pb_value read_regions(const pb_call *call, int64_t width) {
    pb_graph *graph = call->graph;
    pb_call_ranked(call, 0, PB_FLOAT, 4, 4);
    return widen(graph, pb_call_shaped(call, 1, LIKE(0), TUPLE(ANY_SIZE, fixed(graph, width))));
}

OP(roi_align) {
    pb_value x = call->inputs[0];
    pb_value regions = read_regions(call, 4);
    pb_index count = extent_of(graph, regions, 0);
    pb_value batch = pb_call_indices(call, 2, TUPLE(count));
    pb_index height = fixed(graph, pb_call_size(call, "output_height", 1));
    pb_index width = fixed(graph, pb_call_size(call, "output_width", 1));
    bin_samples rows = sample_bins(call, regions, 0, height);
    bin_samples columns = sample_bins(call, regions, 1, width);
    points at = {
        .shape = TUPLE(rows.most, columns.most, count, extent_of(graph, x, 1), height, width),
        .batch = along(graph, batch, 2, ALIGNED_RANK),
        .channel = count_along(graph, extent_of(graph, x, 1), 3, ALIGNED_RANK),
        .places = {rows.place, columns.place},
        .reach = 1,
        .border = BORDER_REPEAT,
    };
    if (!pb_index_is_constant(graph->indices, rows.most, NULL)) {
        /* Each pixel is read many times over, and whole vectors of channels can be, once they are
         * neighbours. With a fixed number of samples, a map shares the taps instead. */
        x = pb_move_axis(graph, unary(graph, PB_COPY, pb_move_axis(graph, x, 1, 3)), 3, 1);
    }
    pb_value taps =
        masked(graph, both(graph, rows.inside, columns.inside), weighted_taps(graph, x, &at));
    pb_value counts = both(graph, rows.counts, columns.counts);
    pb_value total = multiply(graph, rows.count, columns.count);
    uint32_t axes = axes_between(0, 4); /* the taps and the samples */
    if (pb_call_chose(call, "mode", "max")) {
        pb_value peak = reduce(graph, PB_MAX,
                               choose(graph, counts, taps, number(graph, taps, -INFINITY)), axes);
        return cast_like(graph, masked(graph, less(graph, number(graph, total, 0), total), peak),
                         x);
    }
    pb_value sum = reduce(graph, PB_ADD, masked(graph, counts, taps), axes);
    return cast_like(graph, divide(graph, sum, maximum(graph, total, number(graph, total, 1))), x);
}

/* Whether each pixel of an axis is in each bin, within [regions, channels, bins: y, x, pixels: y,
 * x]. */
static pb_value bin_membership(const pb_call *call, pb_value regions, int32_t axis, int64_t bins) {
    pb_graph *graph = call->graph;
    const int32_t rank = 6;
    pb_value scaled = times(graph, regions, pb_call_real(call, "spatial_scale"));
    pb_value magnitude = unary(graph, PB_FLOOR, plus(graph, unary(graph, PB_ABS, scaled), 0.5));
    pb_value rounded = with_sign_of(graph, magnitude, scaled);
    pb_value start = along(graph, pb_pick(graph, rounded, 1, fixed(graph, 2 - axis)), 0, rank);
    pb_value last = along(graph, pb_pick(graph, rounded, 1, fixed(graph, 4 - axis)), 0, rank);
    pb_value length =
        plus(graph, maximum(graph, subtract(graph, last, start), number(graph, start, 0)), 1);

    /* Pixel p overlaps bin b if (p + 1) * bins > b * length and p * bins < (b + 1) * length. */
    pb_value bin = cast_like(graph, count_along(graph, fixed(graph, bins), 2 + axis, rank), start);
    pb_value pixel = cast_like(
        graph, count_along(graph, extent_of(graph, call->inputs[0], 2 + axis), 4 + axis, rank),
        start);
    pb_value offset = subtract(graph, times(graph, subtract(graph, pixel, start), (double)bins),
                               multiply(graph, bin, length));
    return both(graph, less(graph, number(graph, offset, (double)-bins), offset),
                less(graph, offset, length));
}

OP(max_roi_pool) {
    pb_value regions = read_regions(call, 5);
    const int64_t *bins = pb_call_sizes(call, "pooled_shape", 2, 1, 1);
    pb_value batch = cast(graph, pb_pick(graph, regions, 1, fixed(graph, 0)), PB_I64);
    pb_value images = pb_take(graph, call->inputs[0], batch, 0);
    pb_tuple shape = spliced(graph, shape_of(graph, images), 2, 2,
                             pb_tuple_of_constants(graph->indices, bins, 2));
    pb_value member = both(graph, bin_membership(call, regions, 0, bins[0]),
                           bin_membership(call, regions, 1, bins[1]));
    pb_value pixels = pb_place(graph, images, shape, ~axes_between(2, 4));
    uint32_t axes = axes_between(4, 6);
    pb_value peak = reduce(graph, PB_MAX,
                           choose(graph, member, pixels, number(graph, pixels, -INFINITY)), axes);
    return masked(graph, reduce(graph, PB_OR, member, axes), peak);
}

/* ---- Deformable convolution ---- */

/* The input at each moved tap of each window: [N, offset groups, their channels, K..., P...]. */
static pb_value deformed_patches(const pb_call *call, const pb_window *window) {
    pb_graph *graph = call->graph;
    pb_value x = call->inputs[0];
    pb_index batch = extent_of(graph, x, 0);
    pb_index groups = fixed(graph, pb_call_size(call, "offset_group", 1));
    pb_index members =
        pb_exact_quotient(graph, extent_of(graph, x, 1), groups, "the number of channels");
    pb_index taps = pb_index_mul(graph->indices, groups, volume(graph, window->kernel));
    pb_tuple grid = joined(graph, window->kernel, window->positions);
    pb_tuple shared = joined(graph, TUPLE(batch, groups, fixed(graph, 1)), grid);

    points at = {.shape = replaced(shared, 2, members), .reach = 1, .border = BORDER_ZEROS};
    at.batch = count_along(graph, batch, 0, shared.rank);
    pb_value first_channel = multiply(graph, count_along(graph, groups, 1, shared.rank),
                                      pb_size_value(graph, members, PB_I64));
    at.channel = add(graph, first_channel, count_along(graph, members, 2, shared.rank));

    pb_tuple given = joined(graph, TUPLE(batch, pb_index_times(graph->indices, taps, window->rank)),
                            window->positions);
    int32_t component_axis = 3 + window->rank;
    pb_value offsets = reshape(
        graph, widen(graph, pb_call_shaped(call, 2, LIKE(0), given)),
        spliced(graph, shared, component_axis, component_axis, TUPLE(fixed(graph, window->rank))));
    pb_tuple grid_at = coordinates(graph, grid);
    pb_tuple unmoved = pb_window_subscripts(graph, window, rest(grid_at, window->rank), grid_at);
    for (int32_t axis = 0; axis < window->rank; axis++) {
        pb_value offset = pb_pick(graph, offsets, component_axis, fixed(graph, axis));
        at.places[axis] =
            add(graph, offset, cast_like(graph, indexed(graph, grid, unmoved.at[axis]), offset));
    }
    pb_value patches = interpolate(graph, x, &at);
    pb_value mask = widen(graph, pb_call_shaped(call, 4, LIKE(0), replaced(given, 1, taps)));
    patches = mask ? multiply(graph, patches, reshape(graph, mask, shared)) : patches;
    return cast_like(graph, patches, x);
}

OP(deform_conv) {
    pb_value x = pb_call_input(call, 0, PB_FLOAT);
    pb_value w = pb_call_input(call, 1, LIKE(0));
    pb_window window = pb_convolution_window(graph, call, x, w);
    pb_index batch = extent_of(graph, x, 0);
    pb_index groups = fixed(graph, pb_call_size(call, "group", 1));
    pb_index outputs = pb_index_div(graph->indices, extent_of(graph, w, 0), groups);

    pb_index depth = volume(graph, rest(shape_of(graph, w), 1));
    pb_value patches = reshape(graph, deformed_patches(call, &window),
                               TUPLE(batch, groups, depth, volume(graph, window.positions)));
    pb_value y =
        pb_sum_products(graph, patches, "ngkp", reshape(graph, w, TUPLE(groups, outputs, depth)),
                        "gmk", "ngmp", pb_type_widened(type_of(graph, x)));
    y = reshape(graph, y, joined(graph, TUPLE(batch, extent_of(graph, w, 0)), window.positions));
    return cast_like(graph, pb_add_channel_bias(graph, call, y, 3, LIKE(0)), x);
}
