/* Resizing, one axis at a time.
 *
 * A scale is an exact ratio, and so the place that each output samples is a quotient of index
 * expressions. No rounding can move a sample across a pixel's border, nearest-neighbour resizing is
 * a view, and the other modes are weighted sums of views, for symbolic sizes too. Only a region to
 * crop, a scale that the run gives, or the attribute float32_coordinates needs floats and gathers.
 */
#include "ops/nn/resize.h"

#include <math.h>

#include "base/integer.h"
#include "graph/elements.h"
#include "graph/known_values.h"
#include "ops/call.h"

enum {
    REGION = 1,
    SCALES,
    SIZES
};

enum {
    MOST_UNROLLED_TAPS = 4 /* a cubic's. More are summed by a reduction, to keep kernels small */
};

typedef struct ratio {
    pb_index over, under;
} ratio;

typedef struct resized_axis {
    int32_t axis;
    pb_index input, output;
    ratio scale;
    pb_value factor; /* the scale, if coordinates are floats */
    pb_value place;  /* then, and when cropping: where each output samples the input */
} resized_axis;

/* ---- Sizes and scales ---- */

static ratio lowest_terms(pb_graph *graph, pb_index over, pb_index under) {
    pb_index_pool *pool = graph->indices;
    if (over == under) {
        return (ratio){fixed(graph, 1), fixed(graph, 1)};
    }
    int64_t common = pb_greatest_common_divisor(pb_index_at(pool, over)->divisor,
                                                pb_index_at(pool, under)->divisor);
    pb_index divisor = fixed(graph, pb_larger(common, 1));
    return (ratio){pb_index_div(pool, over, divisor), pb_index_div(pool, under, divisor)};
}

pb_fraction pb_scale_fraction(pb_graph *graph, double scale) {
    PB_REQUIRE(graph, scale >= 1.0 / INT32_MAX && scale <= INT32_MAX,
               "a scale must be positive and of a sensible size, but is %s",
               pb_format_real(graph->arena, scale, 9));
    double over[2] = {1, floor(scale)};
    double under[2] = {0, 1};
    double remainder = scale - floor(scale);
    while (remainder > 0 && (float)(over[1] / under[1]) != (float)scale) {
        double term = floor(1 / remainder);
        remainder = 1 / remainder - term;
        double next_over = term * over[1] + over[0];
        double next_under = term * under[1] + under[0];
        over[0] = over[1];
        under[0] = under[1];
        over[1] = next_over;
        under[1] = next_under;
    }
    return (pb_fraction){(int64_t)over[1], (int64_t)under[1]};
}

/* Exporters write an empty tensor for an input that is left out. */
static bool has_input(const pb_call *call, int32_t position) {
    pb_value input = pb_call_input(call, position, PB_NUMBER);
    return input && !is_fixed_at(call->graph, size_of(call->graph, input), 0);
}

/* Beside sizes, scales only say where the outputs sample, and so need not be known. */
static void size_by_scales(const pb_call *call, resized_axis *axes, int32_t count) {
    pb_graph *graph = call->graph;
    pb_call_shaped(call, SCALES, PB_ANY_CLASS, TUPLE(fixed(graph, count)));
    if (!has_input(call, SIZES) || pb_call_flag(call, "antialias")) {
        pb_call_known_reals(call, SCALES);
    }
    for (int32_t i = 0; i < count; i++) {
        pb_value factor = pb_element_of(graph, call->inputs[SCALES], i);
        const double *known = pb_known_reals(graph, factor);
        if (!known) {
            axes[i].factor = cast(graph, factor, PB_F32);
            continue;
        }
        pb_fraction scale = pb_scale_fraction(graph, *known);
        axes[i].scale = (ratio){fixed(graph, scale.over), fixed(graph, scale.under)};
        pb_index stretched = pb_index_mul(graph->indices, axes[i].input, axes[i].scale.over);
        if (!has_input(call, SIZES)) {
            axes[i].output = pb_index_div(graph->indices, stretched, axes[i].scale.under);
        }
    }
}

/* Gives every axis the least or the greatest of their scales, and rounds the sizes. */
static void keep_aspect_ratio(pb_graph *graph, resized_axis *axes, int32_t count, bool least) {
    pb_index_pool *pool = graph->indices;
    ratio common = axes[0].scale;
    for (int32_t i = 1; i < count; i++) {
        pb_index ours = pb_index_mul(pool, common.over, axes[i].scale.under);
        pb_index theirs = pb_index_mul(pool, axes[i].scale.over, common.under);
        common = lowest_terms(
            graph, least ? pb_index_min(pool, ours, theirs) : pb_index_max(pool, ours, theirs),
            pb_index_mul(pool, common.under, axes[i].scale.under));
    }
    for (int32_t i = 0; i < count; i++) {
        pb_index doubled = pb_index_times(pool, pb_index_mul(pool, axes[i].input, common.over), 2);
        pb_index rounded = pb_index_div(pool, pb_index_add(pool, doubled, common.under),
                                        pb_index_times(pool, common.under, 2));
        /* The limit changes no value, but shows the size's range. */
        axes[i].output = least ? pb_index_min(pool, rounded, axes[i].output) : rounded;
        axes[i].scale = common;
    }
}

static void size_by_sizes(const pb_call *call, resized_axis *axes, int32_t count) {
    pb_graph *graph = call->graph;
    pb_call_shaped(call, SIZES, PB_ANY_CLASS, TUPLE(fixed(graph, count)));
    pb_tuple sizes = pb_call_known_shape(call, SIZES);
    for (int32_t i = 0; i < count; i++) {
        axes[i].output = sizes.at[i];
        axes[i].scale = lowest_terms(graph, sizes.at[i], axes[i].input);
    }
    if (!pb_call_chose(call, "keep_aspect_ratio_policy", "stretch")) {
        keep_aspect_ratio(graph, axes, count,
                          pb_call_chose(call, "keep_aspect_ratio_policy", "not_larger"));
    }
}

/* ---- Where outputs sample ---- */

static bool transforms_by(const pb_call *call, const char *mode) {
    return pb_call_chose(call, "coordinate_transformation_mode", mode);
}

/* The place in the input of the output at `position`. */
static ratio exact_place(const pb_call *call, const resized_axis *resized, pb_index position) {
    pb_graph *graph = call->graph;
    pb_index_pool *pool = graph->indices;
    pb_index one = fixed(graph, 1);
    ratio scale = resized->scale;
    pb_index last_output = pb_index_plus(pool, resized->output, -1);
    if (transforms_by(call, "asymmetric")) {
        return (ratio){pb_index_mul(pool, position, scale.under),
                       pb_index_max(pool, scale.over, one)};
    }
    if (transforms_by(call, "align_corners")) {
        return (ratio){pb_index_mul(pool, position, pb_index_plus(pool, resized->input, -1)),
                       pb_index_max(pool, last_output, one)};
    }
    /* (position + 1/2) / scale, over a divisor of 2 * scale.over. */
    pb_index place =
        pb_index_mul(pool, pb_index_plus(pool, pb_index_times(pool, position, 2), 1), scale.under);
    if (!transforms_by(call, "tf_half_pixel_for_nn")) {
        place = pb_index_sub(pool, place, scale.over);
    }
    if (transforms_by(call, "pytorch_half_pixel")) {
        place = pb_index_mul(pool, place, pb_index_min(pool, last_output, one));
    }
    if (transforms_by(call, "half_pixel_symmetric")) {
        place = pb_index_add(pool, place, pb_index_mul(pool, resized->input, scale.over));
        place = pb_index_sub(pool, place, pb_index_mul(pool, resized->output, scale.under));
    }
    return (ratio){place, pb_index_times(pool, pb_index_max(pool, scale.over, one), 2)};
}

/* The same for all outputs, in floats, from the factor. */
static pb_value scaled_places(const pb_call *call, const resized_axis *resized) {
    pb_graph *graph = call->graph;
    pb_value steps = cast(graph, positions(graph, TUPLE(resized->output), 0), PB_F32);
    if (transforms_by(call, "asymmetric")) {
        return divide(graph, steps, resized->factor);
    }
    pb_value centres = divide(graph, plus(graph, steps, 0.5), resized->factor);
    if (transforms_by(call, "tf_half_pixel_for_nn")) {
        return centres;
    }
    pb_value input = pb_size_value(graph, resized->input, PB_F32);
    pb_value output = pb_size_value(graph, resized->output, PB_F32);
    if (transforms_by(call, "half_pixel_symmetric")) {
        pb_value share = divide(graph, output, multiply(graph, resized->factor, input));
        centres =
            add(graph, multiply(graph, times(graph, input, 0.5), one_minus(graph, share)), centres);
    }
    pb_value places = plus(graph, centres, -0.5);
    return transforms_by(call, "pytorch_half_pixel")
               ? masked(graph, less(graph, number(graph, output, 1), output), places)
               : places;
}

/* The places, as floats, of all outputs in a region from `start` to `end`, as shares of the axis.
 */
static pb_value cropped_places(pb_graph *graph, const resized_axis *resized, pb_value start,
                               pb_value end) {
    pb_type type = type_of(graph, start);
    pb_value last_input = last_position(graph, resized->input, type);
    pb_value last_output = last_position(graph, resized->output, type);
    pb_value length = multiply(graph, subtract(graph, end, start), last_input);
    pb_value steps = cast(graph, positions(graph, TUPLE(resized->output), 0), type);
    pb_value offset = choose(graph, is_zero(graph, last_output),
                             pb_stretch(graph, times(graph, length, 0.5), shape_of(graph, steps)),
                             divide(graph, multiply(graph, steps, length), last_output));
    return add(graph, multiply(graph, start, last_input), offset);
}

/* x at whole-numbered `places` of an axis, or at its nearer end. */
static pb_value take_within(pb_graph *graph, pb_value x, pb_value places, int32_t axis) {
    pb_value last = last_position(graph, extent_of(graph, x, axis), PB_I64);
    pb_value indices = minimum(graph, cast(graph, places, PB_I64), last);
    return pb_take(graph, x, maximum(graph, indices, number(graph, indices, 0)), axis);
}

/* ---- Nearest neighbours ---- */

/* As in ONNX Runtime, what is within a millionth of a half counts as a tie. */
static pb_value nearest_whole(pb_graph *graph, pb_value place, bool ties_go_down) {
    const double slack = 1e-6;
    pb_value below = unary(graph, PB_FLOOR, place);
    pb_value excess = plus(graph, subtract(graph, place, below), -0.5);
    pb_value goes_up = less(graph, number(graph, excess, ties_go_down ? slack : -slack), excess);
    return add(graph, below, cast_like(graph, goes_up, below));
}

static pb_value resize_nearest(const pb_call *call, pb_value x, const resized_axis *resized) {
    pb_graph *graph = call->graph;
    pb_index_pool *pool = graph->indices;
    /* Each mode is the floor or the ceiling of the place, moved by half a pixel or not. */
    bool up = pb_call_chose(call, "nearest_mode", "ceil") ||
              pb_call_chose(call, "nearest_mode", "round_prefer_floor");
    bool rounds = !pb_call_chose(call, "nearest_mode", "ceil") &&
                  !pb_call_chose(call, "nearest_mode", "floor");
    int64_t halves = !rounds ? 0 : up ? -1 : 1;
    if (resized->place) {
        pb_value whole = rounds ? nearest_whole(graph, resized->place, up)
                                : unary(graph, up ? PB_CEIL : PB_FLOOR, resized->place);
        return take_within(graph, x, whole, resized->axis);
    }
    pb_tuple shape = replaced(shape_of(graph, x), resized->axis, resized->output);
    pb_tuple at = coordinates(graph, shape);
    ratio place = exact_place(call, resized, at.at[resized->axis]);
    pb_index divisor = pb_index_times(pool, place.under, 2);
    pb_index moved = pb_index_add(pool, pb_index_times(pool, place.over, 2),
                                  pb_index_times(pool, place.under, halves));
    moved = up ? pb_index_add(pool, moved, pb_index_plus(pool, divisor, -1)) : moved;
    pb_index nearest = nearest_position(graph, pb_index_div(pool, moved, divisor), resized->input);
    return view(graph, x, shape, replaced(at, resized->axis, nearest));
}

/* ---- Interpolation ---- */

pb_value pb_filter_weight(pb_graph *graph, pb_value distance, int32_t reach, double a) {
    pb_value d = unary(graph, PB_ABS, distance);
    if (reach == 1) {
        return maximum(graph, one_minus(graph, d), number(graph, d, 0));
    }
    /* The pieces are written by their roots, and so are exactly 0 at the other samples. */
    d = minimum(graph, d, number(graph, d, 2));
    pb_value inner = subtract(graph, times(graph, square(graph, d), a + 2), plus(graph, d, 1));
    pb_value outer = times(graph, square(graph, plus(graph, d, -2)), a);
    pb_value is_inner = less(graph, d, number(graph, d, 1));
    return multiply(graph, plus(graph, d, -1), choose(graph, is_inner, inner, outer));
}

/* The T inputs around each of the O outputs of an axis. */
typedef struct neighbours {
    pb_value samples;  /* x, with [T, O] for the axis; beyond an end, the last input repeats */
    pb_value place;    /* [T, O], before that clamping */
    pb_value distance; /* [T, O], from where the output samples */
} neighbours;

/* The place of neighbour `tap`, of the 2 * reach that surround `centre`. */
static pb_index neighbour_place(pb_graph *graph, ratio centre, pb_index tap, pb_index reach) {
    pb_index_pool *pool = graph->indices;
    pb_index below = pb_index_div(pool, centre.over, centre.under);
    return pb_index_add(pool, below, pb_index_plus(pool, pb_index_sub(pool, tap, reach), 1));
}

static neighbours exact_neighbours(const pb_call *call, pb_value x, const resized_axis *resized,
                                   pb_index reach) {
    pb_graph *graph = call->graph;
    pb_index_pool *pool = graph->indices;
    int32_t axis = resized->axis;
    pb_tuple table = TUPLE(pb_index_times(pool, reach, 2), resized->output);
    pb_tuple shape = spliced(graph, shape_of(graph, x), axis, axis + 1, table);
    pb_tuple at = coordinates(graph, shape);
    pb_index source =
        neighbour_place(graph, exact_place(call, resized, at.at[axis + 1]), at.at[axis], reach);
    pb_tuple subscripts =
        spliced(graph, at, axis, axis + 2, TUPLE(nearest_position(graph, source, resized->input)));

    at = coordinates(graph, table);
    ratio centre = exact_place(call, resized, at.at[1]);
    pb_index place = neighbour_place(graph, centre, at.at[0], reach);
    pb_value gap = indexed(
        graph, table, pb_index_sub(pool, pb_index_mul(pool, place, centre.under), centre.over));
    pb_value unit = pb_size_value(graph, centre.under, type_of(graph, x));
    return (neighbours){view(graph, x, shape, subscripts), indexed(graph, table, place),
                        divide(graph, cast_like(graph, gap, x), unit)};
}

static neighbours placed_neighbours(pb_graph *graph, pb_value x, const resized_axis *resized,
                                    pb_index reach) {
    pb_index_pool *pool = graph->indices;
    pb_tuple table = TUPLE(pb_index_times(pool, reach, 2), resized->output);
    pb_index step =
        pb_index_plus(pool, pb_index_sub(pool, coordinates(graph, table).at[0], reach), 1);
    pb_value below = cast(graph, unary(graph, PB_FLOOR, resized->place), PB_I64);
    pb_value place = add(graph, below, indexed(graph, table, step));
    pb_value distance = subtract(graph, cast_like(graph, place, resized->place), resized->place);
    return (neighbours){take_within(graph, x, place, resized->axis), place,
                        cast_like(graph, distance, x)};
}

static pb_value sum_of_taps(pb_graph *graph, pb_value samples, pb_value weights, int32_t axis) {
    int64_t taps = 0;
    if (!pb_index_is_constant(graph->indices, extent_of(graph, weights, 0), &taps) ||
        taps > MOST_UNROLLED_TAPS) {
        weights = pb_place(graph, weights, shape_of(graph, samples), axes_between(axis, axis + 2));
        return reduce(graph, PB_ADD, multiply(graph, samples, weights), axis_bit(axis));
    }
    pb_value sum = PB_NONE;
    for (int64_t tap = 0; tap < taps; tap++) {
        pb_value sample = pb_pick(graph, samples, axis, fixed(graph, tap));
        pb_value weight = pb_pick(graph, weights, 0, fixed(graph, tap));
        pb_value term = multiply(graph, sample,
                                 pb_place(graph, weight, shape_of(graph, sample), axis_bit(axis)));
        sum = sum ? add(graph, sum, term) : term;
    }
    return sum;
}

static pb_value interpolate(const pb_call *call, pb_value x, const resized_axis *resized) {
    pb_graph *graph = call->graph;
    pb_index_pool *pool = graph->indices;
    int32_t filter_reach = pb_call_chose(call, "mode", "cubic") ? 2 : 1;
    bool antialias = pb_call_flag(call, "antialias");
    bool exclude = pb_call_flag(call, "exclude_outside");

    /* Antialiasing widens the filter by the factor that the axis shrinks by. */
    pb_index over = pb_index_max(pool, resized->scale.over, fixed(graph, 1));
    pb_index widest = antialias ? pb_index_max(pool, resized->scale.under, over) : over;
    ratio widening = lowest_terms(graph, widest, over);
    pb_index span = pb_index_times(pool, widening.over, filter_reach);
    pb_index reach =
        pb_index_plus(pool, pb_index_div(pool, pb_index_plus(pool, span, -1), widening.under), 1);
    neighbours near = resized->place ? placed_neighbours(graph, x, resized, reach)
                                     : exact_neighbours(call, x, resized, reach);
    pb_value distance = near.distance;
    if (antialias) {
        pb_type type = type_of(graph, x);
        distance = multiply(graph, distance,
                            divide(graph, pb_size_value(graph, widening.under, type),
                                   pb_size_value(graph, widening.over, type)));
    }

    double slope = pb_call_real(call, "cubic_coeff_a");
    pb_value weights = pb_filter_weight(graph, distance, filter_reach, slope);
    if (exclude) {
        weights = masked(graph, pb_is_within(graph, near.place, resized->input), weights);
    }
    if (exclude || antialias) {
        weights = divide(graph, weights, reduce_across(graph, PB_ADD, weights, axis_bit(0)));
        /* These filters end where their weights do, and 0 times a NaN beyond would still be NaN. */
        pb_value counts =
            pb_place(graph, unequal(graph, weights, number(graph, weights, 0)),
                     shape_of(graph, near.samples), axes_between(resized->axis, resized->axis + 2));
        near.samples = masked(graph, counts, near.samples);
    }
    return sum_of_taps(graph, near.samples, weights, resized->axis);
}

/* ---- The op ---- */

static void place_crops(const pb_call *call, resized_axis *axes, int32_t count) {
    pb_graph *graph = call->graph;
    PB_REQUIRE(graph, has_input(call, REGION), "tf_crop_and_resize needs the input 'region'");
    pb_value region = widen(
        graph, pb_call_shaped(call, REGION, PB_FLOAT, TUPLE(fixed(graph, 2 * (int64_t)count))));
    for (int32_t i = 0; i < count; i++) {
        pb_value start = pb_pick(graph, region, 0, fixed(graph, i));
        axes[i].place = cropped_places(graph, &axes[i], start,
                                       pb_pick(graph, region, 0, fixed(graph, count + i)));
    }
}

static pb_value extrapolate(const pb_call *call, pb_value y, const resized_axis *resized) {
    pb_graph *graph = call->graph;
    pb_value last = last_position(graph, resized->input, type_of(graph, resized->place));
    pb_value outside =
        either(graph, is_negative(graph, resized->place), less(graph, last, resized->place));
    outside = pb_place(graph, outside, shape_of(graph, y), axis_bit(resized->axis));
    return choose(graph, outside, number(graph, y, pb_call_real(call, "extrapolation_value")), y);
}

/* Dividing by a scale that a float holds is exact wherever the result is whole. Otherwise rounding
 * may pick the next pixel, though it hardly changes an interpolation. With symbolic sizes, a table
 * of places is also much quicker than a division for each element. */
static void round_scale(const pb_call *call, resized_axis *resized) {
    pb_graph *graph = call->graph;
    int64_t under;
    bool is_known = pb_index_is_constant(graph->indices, resized->scale.over, NULL) &&
                    pb_index_is_constant(graph->indices, resized->scale.under, &under);
    bool stays_exact =
        is_known && (!pb_call_chose(call, "mode", "nearest") || (under & (under - 1)) == 0);
    if (!resized->factor && !stays_exact && !pb_call_flag(call, "antialias")) {
        resized->factor = divide(graph, pb_size_value(graph, resized->scale.over, PB_F32),
                                 pb_size_value(graph, resized->scale.under, PB_F32));
    }
}

static bool changes(const resized_axis *resized) {
    return resized->place || resized->output != resized->input ||
           resized->scale.over != resized->scale.under;
}

OP(resize) {
    bool nearest = pb_call_chose(call, "mode", "nearest");
    pb_value x = pb_call_ranked(call, 0, nearest ? PB_ANY_CLASS : PB_NUMBER, 1, PB_MAX_RANK);
    pb_axis_list list = pb_call_axes(call, "axes", rank_of(graph, x));
    list = list.count ? list : pb_leading_axes(rank_of(graph, x));
    resized_axis axes[PB_MAX_RANK] = {0};
    for (int32_t i = 0; i < list.count; i++) {
        axes[i] = (resized_axis){list.at[i], extent_of(graph, x, list.at[i])};
    }
    PB_REQUIRE(graph, has_input(call, SCALES) || has_input(call, SIZES),
               "resize needs scales or sizes");
    if (has_input(call, SIZES)) {
        size_by_sizes(call, axes, list.count);
    }
    if (has_input(call, SCALES)) {
        size_by_scales(call, axes, list.count);
    }
    bool crops = transforms_by(call, "tf_crop_and_resize");
    if (crops) {
        place_crops(call, axes, list.count);
    }
    for (int32_t i = 0; i < list.count && !crops && !transforms_by(call, "align_corners"); i++) {
        if (pb_call_flag(call, "float32_coordinates")) {
            round_scale(call, &axes[i]);
        }
        axes[i].place = axes[i].factor ? scaled_places(call, &axes[i]) : PB_NONE;
    }

    pb_type type = type_of(graph, x);
    pb_value y = nearest                    ? x
                 : pb_type_bits(type) <= 16 ? cast(graph, x, PB_F32)
                                            : to_float(graph, x);
    for (int32_t i = 0; i < list.count; i++) {
        if (!changes(&axes[i])) {
            continue;
        }
        pb_index filled_input =
            pb_index_sub(graph->indices, axes[i].input,
                         pb_index_min(graph->indices, axes[i].output, fixed(graph, 1)));
        pb_nonnegative_size(graph, filled_input, "an empty axis cannot be resized");
        y = nearest ? resize_nearest(call, y, &axes[i]) : interpolate(call, y, &axes[i]);
    }
    for (int32_t i = 0; i < list.count && crops; i++) {
        y = extrapolate(call, y, &axes[i]);
    }
    bool rounds = !nearest && !pb_type_is(type, PB_FLOAT);
    return cast(graph, rounds ? unary(graph, PB_ROUND, y) : y, type);
}
