/* Fourier transforms and their windows. A window is computed in f64 and rounded once. */
#include <math.h>

#include "graph/fourier.h"
#include "ops/call.h"

typedef struct transform {
    pb_index length;
    bool inverse;
    bool one_sided; /* the spectrum, whether input or output, is that of a real signal */
} transform;

/* One part of x[..., samples, parts], cut short or padded with zeros. */
static pb_value part_of(pb_graph *graph, pb_value x, int32_t number, pb_index samples) {
    pb_tuple shape = part(shape_of(graph, x), 0, rank_of(graph, x) - 1);
    shape.at[shape.rank - 1] = samples;
    return pb_padded_view(graph, x, shape,
                          joined(graph, coordinates(graph, shape), TUPLE(fixed(graph, number))), 0);
}

/* Transforms x[..., samples, 1 or 2] along its last axis but one. */
static pb_value fourier(pb_graph *graph, pb_value x, const transform *kind) {
    int32_t last = rank_of(graph, x) - 1;
    pb_index parts = extent_of(graph, x, last);
    PB_REQUIRE(graph, is_fixed_at(graph, parts, 1) || is_fixed_at(graph, parts, 2),
               "the last axis must have size 1 for real numbers or 2 for complex ones, but has %s",
               index_text(graph, parts));
    pb_nonnegative_size(graph, pb_index_plus(graph->indices, kind->length, -1),
                        "a transform's length must be positive");
    bool is_real = is_fixed_at(graph, parts, 1);
    pb_index length = at_least_zero(graph, kind->length);
    pb_index bins = pb_fourier_bins(graph->indices, length);
    pb_fourier_form form =
        kind->inverse ? (kind->one_sided ? PB_FOURIER_TO_REAL : PB_FOURIER_INVERSE)
                      : (kind->one_sided && is_real ? PB_FOURIER_FROM_REAL : PB_FOURIER_FORWARD);
    pb_index samples = form == PB_FOURIER_TO_REAL ? bins : length;
    pb_complex z = {part_of(graph, x, 0, samples),
                    is_real ? PB_NONE : part_of(graph, x, 1, samples)};
    z = pb_node_fourier(graph, form, z, length);

    pb_value results[] = {z.real, z.imaginary};
    int32_t count = z.imaginary ? 2 : 1;
    for (int32_t i = 0; i < count; i++) {
        if (kind->inverse) {
            results[i] = divide(graph, results[i], pb_size_value(graph, length, type_of(graph, x)));
        } else if (kind->one_sided) {
            results[i] = pb_node_slice(graph, results[i], last - 1, fixed(graph, 0), bins);
        }
    }
    return pb_stack(graph, results, count, last);
}

OP(dft) {
    pb_value x = pb_call_ranked(call, 0, PB_FLOAT, 2, PB_MAX_RANK);
    int32_t rank = rank_of(graph, x);
    int32_t axis = pb_resolve_axis(
        graph, pb_call_input(call, 2, PB_INTEGER) ? pb_call_known_integer(call, 2) : -2, rank);
    PB_REQUIRE(graph, axis < rank - 1,
               "the last axis holds real and imaginary parts, and cannot be transformed");
    transform kind = {extent_of(graph, x, axis), pb_call_flag(call, "inverse"),
                      pb_call_flag(call, "onesided")};
    if (pb_call_input(call, 1, PB_INTEGER)) {
        kind.length = pb_call_known_scalar(call, 1);
    } else if (kind.inverse && kind.one_sided) {
        kind.length =
            pb_index_times(graph->indices, pb_index_plus(graph->indices, kind.length, -1), 2);
    }
    pb_value y = fourier(graph, pb_move_axis(graph, widen(graph, x), axis, rank - 2), &kind);
    return cast_like(graph, pb_move_axis(graph, y, rank - 2, axis), x);
}

OP(stft) {
    pb_index_pool *pool = graph->indices;
    pb_value signal = pb_call_ranked(call, 0, PB_FLOAT, 2, 3);
    signal = rank_of(graph, signal) == 2 ? unsqueezed(graph, signal, 2) : signal;
    pb_tuple given = shape_of(graph, signal);
    pb_index step = pb_call_known_scalar(call, 1);
    pb_nonnegative_size(graph, pb_index_plus(pool, step, -1), "the frame step must be positive");
    pb_value window = pb_call_ranked(call, 2, LIKE(0), 1, 1);
    pb_index length = window ? extent_of(graph, window, 0) : given.at[1];
    if (pb_call_input(call, 3, PB_INTEGER)) {
        length = pb_call_known_size(call, 3, "the frame length is negative");
    }
    pb_index room = pb_nonnegative_size(graph, pb_index_sub(pool, given.at[1], length),
                                        "the signal is shorter than a frame");

    pb_tuple shape = TUPLE(given.at[0], pb_index_plus(pool, pb_index_div(pool, room, step), 1),
                           length, given.at[2]);
    pb_tuple at = coordinates(graph, shape);
    pb_index sample = pb_index_add(pool, pb_index_mul(pool, at.at[1], step), at.at[2]);
    pb_value frames = view(graph, widen(graph, signal), shape, TUPLE(at.at[0], sample, at.at[3]));
    if (window) {
        window = widen(graph, pb_call_shaped(call, 2, PB_ANY_CLASS, TUPLE(length)));
        frames = multiply(graph, frames, pb_place(graph, window, shape, axis_bit(2)));
    }
    transform kind = {.length = length, .one_sided = pb_call_flag(call, "onesided")};
    return cast_like(graph, fourier(graph, frames, &kind), signal);
}

/* ---- Windows ---- */

/* cos(2 * pi * turns / period) throughout a shape, in f64. */
static pb_value cosines(pb_graph *graph, pb_tuple shape, pb_index turns, pb_index period) {
    period = pb_index_max(graph->indices, period, fixed(graph, 1));
    pb_value phase =
        cast(graph, indexed(graph, shape, pb_index_mod(graph->indices, turns, period)), PB_F64);
    return unary(
        graph, PB_COS,
        divide(graph, times(graph, phase, 2 * M_PI), pb_size_value(graph, period, PB_F64)));
}

/* a - b * cos(t) + c * cos(2 * t), where t makes one turn in a period. */
static pb_value cosine_window(pb_graph *graph, const pb_call *call, double a, double b, double c) {
    pb_index size = pb_call_known_size(call, 0, "the size is negative");
    pb_index period = pb_index_plus(graph->indices, size, pb_call_flag(call, "periodic") ? 0 : -1);
    const double coefficients[] = {a, -b, c};
    pb_value sum = pb_real_literal(graph, PB_F64, a);
    for (int32_t k = 1; k <= (c == 0 ? 1 : 2); k++) {
        pb_index turns = pb_index_times(graph->indices, coordinates(graph, TUPLE(size)).at[0], k);
        sum = add(graph, sum,
                  times(graph, cosines(graph, TUPLE(size), turns, period), coefficients[k]));
    }
    /* A copy is stored, and so is not computed again for every frame. */
    return unary(graph, PB_COPY, cast(graph, sum, pb_call_type(call, "output_datatype", 0)));
}

FAMILY_OP(hann_window, cosine_window, 0.5, 0.5, 0)
FAMILY_OP(blackman_window, cosine_window, 0.42, 0.5, 0.08)

OP(hamming_window) {
    return cosine_window(graph, call, pb_call_real(call, "alpha"), pb_call_real(call, "beta"), 0);
}

/* The spectrum's bin at each corner of the mel bands. The mel scale is a multiple of
 * log(1 + hertz / 700), and the multiple cancels. */
static pb_value band_corners(const pb_call *call, pb_index bands, pb_index length) {
    const double break_hertz = 700;
    pb_graph *graph = call->graph;
    pb_value rate = cast(graph, pb_call_scalar(call, 2, PB_NUMBER), PB_F64);
    pb_value edges[2];
    for (int32_t i = 0; i < 2; i++) {
        pb_value hertz = cast(graph, pb_call_scalar(call, 3 + i, PB_FLOAT), PB_F64);
        edges[i] = unary(graph, PB_LOG1P, times(graph, hertz, 1 / break_hertz));
    }
    pb_index count = pb_index_plus(graph->indices, bands, 2);
    pb_value step =
        divide(graph, subtract(graph, edges[1], edges[0]), pb_size_value(graph, count, PB_F64));
    pb_value mels =
        add(graph, edges[0],
            multiply(graph, cast(graph, positions(graph, TUPLE(count), 0), PB_F64), step));
    pb_value hertz = times(graph, unary(graph, PB_EXPM1, mels), break_hertz);
    pb_value scaled = multiply(
        graph, hertz, pb_size_value(graph, pb_index_plus(graph->indices, length, 1), PB_F64));
    return unary(graph, PB_FLOOR, divide(graph, scaled, rate));
}

OP(mel_weight_matrix) {
    pb_index bands = pb_call_known_size(call, 0, "the number of bands is negative");
    pb_index length = pb_call_known_size(call, 1, "the length is negative");
    pb_value corners = band_corners(call, bands, length);
    pb_value low = pb_node_slice(graph, corners, 0, fixed(graph, 0), bands);
    pb_value peak = pb_node_slice(graph, corners, 0, fixed(graph, 1), bands);
    pb_value high = pb_node_slice(graph, corners, 0, fixed(graph, 2), bands);
    pb_value bin = cast(
        graph, positions(graph, TUPLE(pb_fourier_bins(graph->indices, length), bands), 0), PB_F64);

    pb_value rising = divide(graph, subtract(graph, bin, low), subtract(graph, peak, low));
    pb_value falling = divide(graph, subtract(graph, high, bin), subtract(graph, high, peak));
    pb_value slope = choose(graph, less(graph, bin, peak), rising, falling);
    slope = masked(graph, both(graph, less(graph, low, bin), less(graph, bin, high)), slope);
    pb_value weights = choose(graph, equal(graph, bin, peak), number(graph, bin, 1), slope);
    return cast(graph, weights, pb_call_type(call, "output_datatype", 0));
}
