/* Rewrites the Fourier transforms that no kernel takes in terms of those that one does.
 *
 * A kernel takes a static length that has only small factors and fits its fast memory. A longer one
 * is split in two steps. Any other is a matrix product if it is short, and otherwise Bluestein's
 * convolution. What lies between the new transforms is elementwise, and so fuses into them. Roots
 * of unity are computed in f64, from angles that are reduced exactly, as integers. */
#include <math.h>

#include "base/integer.h"
#include "graph/fourier.h"
#include "ops/tensor.h"
#include "passes/passes.h"
#include "passes/rewrite.h"
#include "plan/axes.h"
#include "plan/fourier.h"

enum {
    /* Up to here, a product with the whole matrix is no dearer than a convolution. */
    LONGEST_PRODUCT = 64,
    /* Of the second of the two tables whose product is a twiddle factor: a few vectors wide. */
    FINE_TWIDDLES = 32,
    /* A convolution of symbolic length goes by blocks, and takes quadratic time in their number.
     * At the typical length it has a few. They fill a kernel unless it can never have many. */
    TYPICAL_BLOCKS = 2,
    FEW_BLOCKS = 32,
};

typedef struct splitter {
    pb_graph *graph;
    pb_index_pool *pool;
    pb_type type;
    int64_t most_points; /* that one kernel takes */
} splitter;

static pb_complex start_of_transform(const splitter *state, pb_fourier_form form, pb_complex z,
                                     pb_index length, pb_index count);

static pb_complex transform(const splitter *state, pb_fourier_form form, pb_complex z,
                            pb_index length) {
    return start_of_transform(state, form, z, length,
                              pb_fourier_results(state->pool, form, length));
}

/* ---- Complex tensors ---- */

static int32_t last_axis(const splitter *state, pb_complex z) {
    return rank_of(state->graph, z.real) - 1;
}

/* The shape of z with these extents in the place of its last `count`. */
static pb_tuple ending_in(const splitter *state, pb_complex z, int32_t count, pb_tuple extents) {
    pb_tuple shape = shape_of(state->graph, z.real);
    return spliced(state->graph, shape, shape.rank - count, shape.rank, extents);
}

/* A view of the last axes, with zeros outside z. `subscripts` is in the coordinates of `shape`. */
static pb_complex seen_as(const splitter *state, pb_complex z, pb_tuple shape,
                          pb_tuple subscripts) {
    pb_graph *graph = state->graph;
    int32_t rows = rank_of(graph, z.real) - subscripts.rank;
    subscripts = joined(graph, part(coordinates(graph, shape), 0, rows), subscripts);
    return (pb_complex){pb_padded_view(graph, z.real, shape, subscripts, 0),
                        z.imaginary ? pb_padded_view(graph, z.imaginary, shape, subscripts, 0)
                                    : PB_NONE};
}

/* Cut short, or padded with zeros. */
static pb_complex resized(const splitter *state, pb_complex z, pb_index length) {
    pb_tuple shape = ending_in(state, z, 1, TUPLE(length));
    return seen_as(state, z, shape, rest(coordinates(state->graph, shape), shape.rank - 1));
}

static pb_complex reshaped(const splitter *state, pb_complex z, int32_t count, pb_tuple extents) {
    pb_tuple shape = ending_in(state, z, count, extents);
    return (pb_complex){reshape(state->graph, z.real, shape),
                        z.imaginary ? reshape(state->graph, z.imaginary, shape) : PB_NONE};
}

static pb_complex transposed(const splitter *state, pb_complex z) {
    int32_t last = last_axis(state, z);
    return (pb_complex){pb_move_axis(state->graph, z.real, last, last - 1),
                        z.imaginary ? pb_move_axis(state->graph, z.imaginary, last, last - 1)
                                    : PB_NONE};
}

/* If it is stored, then row-major; and if it is constant, then it is prepared. */
static pb_complex copied(const splitter *state, pb_complex z) {
    return (pb_complex){unary(state->graph, PB_COPY, z.real),
                        unary(state->graph, PB_COPY, z.imaginary)};
}

static pb_complex product(const splitter *state, pb_complex a, pb_complex b) {
    pb_graph *graph = state->graph;
    pb_complex result = {multiply(graph, a.real, b.real), multiply(graph, a.real, b.imaginary)};
    if (a.imaginary) {
        result.real = subtract(graph, result.real, multiply(graph, a.imaginary, b.imaginary));
        result.imaginary = add(graph, result.imaginary, multiply(graph, a.imaginary, b.real));
    }
    return result;
}

/* exp(sign * 2 pi i * turns / period), where `turns` is in the shape's coordinates. Both parts are
 * in one table of sines, the real one a quarter of a turn ahead. */
static pb_complex roots(const splitter *state, pb_tuple shape, int32_t sign, pb_index turns,
                        pb_index period) {
    pb_graph *graph = state->graph;
    pb_index_pool *pool = state->pool;
    period = pb_index_max(pool, period, fixed(graph, 1));
    pb_tuple table = joined(graph, TUPLE(fixed(graph, 2)), shape);
    pb_tuple own = coordinates(graph, shape);
    pb_tuple at = coordinates(graph, table);
    turns = pb_index_substitute(pool, turns, own.at, at.at + 1, own.rank);
    turns = pb_index_mod(pool, pb_index_times(pool, turns, sign), period);
    pb_index ahead = pb_index_sub(pool, period, pb_index_mul(pool, at.at[0], period));
    pb_value quarters =
        indexed(graph, table, pb_index_add(pool, pb_index_times(pool, turns, 4), ahead));
    pb_value angle = divide(graph, times(graph, cast(graph, quarters, PB_F64), M_PI / 2),
                            pb_size_value(graph, period, PB_F64));
    pb_value sines = unary(graph, PB_COPY, cast(graph, unary(graph, PB_SIN, angle), state->type));
    return (pb_complex){pb_pick(graph, sines, 0, fixed(graph, 0)),
                        pb_pick(graph, sines, 0, fixed(graph, 1))};
}

/* For the bins of a real signal's spectrum: positive before the middle, negative after it, and 0
 * for those that are their own mirror images, and so are real. */
static pb_value sides_of_middle(const splitter *state, pb_tuple shape, pb_index length) {
    pb_index bin = coordinates(state->graph, shape).at[shape.rank - 1];
    pb_index to_middle = pb_index_sub(state->pool, length, pb_index_times(state->pool, bin, 2));
    return indexed(state->graph, shape, pb_index_min(state->pool, bin, to_middle));
}

/* The whole spectrum of a real signal, from its first bins. */
static pb_complex mirrored(const splitter *state, pb_complex z, pb_index length) {
    pb_graph *graph = state->graph;
    pb_tuple shape = ending_in(state, z, 1, TUPLE(length));
    pb_index bin = coordinates(graph, shape).at[shape.rank - 1];
    pb_index image = pb_index_sub(state->pool, length, bin);
    z = seen_as(state, z, shape, TUPLE(pb_index_min(state->pool, bin, image)));
    pb_value side = sides_of_middle(state, shape, length);
    return (pb_complex){z.real, choose(graph, is_zero(graph, side), number(graph, z.real, 0),
                                       with_sign_of(graph, z.imaginary, side))};
}

/* ---- A matrix product ---- */

static pb_complex by_product(const splitter *state, int32_t sign, pb_complex z, pb_index outputs) {
    pb_graph *graph = state->graph;
    int32_t last = last_axis(state, z);
    pb_index length = extent_of(graph, z.real, last);
    pb_tuple at = coordinates(graph, TUPLE(length, outputs));
    pb_complex matrix = roots(state, TUPLE(length, outputs), sign,
                              pb_index_mul(state->pool, at.at[0], at.at[1]), length);
    pb_value left = z.real;
    if (z.imaginary) {
        pb_value minus_sines = unary(graph, PB_NEG, matrix.imaginary);
        left = pb_node_concat(graph, (pb_value[]){z.real, z.imaginary}, 2, last);
        matrix =
            (pb_complex){pb_node_concat(graph, (pb_value[]){matrix.real, minus_sines}, 2, 0),
                         pb_node_concat(graph, (pb_value[]){matrix.imaginary, matrix.real}, 2, 0)};
    }
    pb_contraction axes = {.rows = last, .columns = 1, .sums = 1};
    return (pb_complex){pb_node_contract(graph, left, matrix.real, axes, state->type),
                        pb_node_contract(graph, left, matrix.imaginary, axes, state->type)};
}

/* ---- Two steps ----
 *
 * With the signal as a matrix [height, width], transforms down its columns, twiddle factors and
 * transforms along its rows give the spectrum, transposed. A real signal needs only half the rows.
 */

static int64_t largest_divisor(int64_t number, int64_t most) {
    while (number % most != 0) {
        most--;
    }
    return most;
}

/* Multiplies z[..., row, column] by the root of unity for row * column turns. One table would be as
 * large as the signal, so the column is split into a coarse and a fine part, each with its own. */
static pb_complex twiddled(const splitter *state, int32_t sign, pb_complex z, pb_index length) {
    pb_graph *graph = state->graph;
    pb_index_pool *pool = state->pool;
    pb_tuple shape = rest(shape_of(graph, z.real), last_axis(state, z) - 1);
    pb_tuple at = coordinates(graph, shape);
    int64_t width = pb_index_typical(pool, shape.at[1]);
    int64_t fine = largest_divisor(width, FINE_TWIDDLES);
    const int64_t counts[] = {width / fine, fine};
    const pb_index places[] = {pb_index_div(pool, at.at[1], fixed(graph, fine)),
                               pb_index_mod(pool, at.at[1], fixed(graph, fine))};
    pb_complex factors[2];
    for (int32_t i = 0; i < 2; i++) {
        pb_tuple table = TUPLE(shape.at[0], fixed(graph, counts[i]));
        pb_tuple own = coordinates(graph, table);
        pb_index turns =
            pb_index_times(pool, pb_index_mul(pool, own.at[0], own.at[1]), i == 0 ? fine : 1);
        factors[i] = seen_as(state, roots(state, table, sign, turns, length), shape,
                             TUPLE(at.at[0], places[i]));
    }
    return product(state, product(state, z, factors[0]), factors[1]);
}

/* Completes each row of a real signal's spectrum z[..., width, bins] from the conjugates in the
 * opposite row. */
static pb_complex with_whole_rows(const splitter *state, pb_complex z, pb_index height) {
    pb_graph *graph = state->graph;
    int32_t last = last_axis(state, z);
    pb_index missing = pb_index_sub(state->pool, height, extent_of(graph, z.real, last));
    pb_tuple shape = ending_in(state, z, 1, TUPLE(missing));
    pb_tuple at = coordinates(graph, shape);
    pb_index last_row = pb_index_plus(state->pool, shape.at[last - 1], -1);
    pb_complex image = seen_as(state, z, shape,
                               TUPLE(pb_index_sub(state->pool, last_row, at.at[last - 1]),
                                     pb_index_sub(state->pool, missing, at.at[last])));
    image.imaginary = unary(graph, PB_NEG, image.imaginary);
    return (pb_complex){pb_node_concat(graph, (pb_value[]){z.real, image.real}, 2, last),
                        pb_node_concat(graph, (pb_value[]){z.imaginary, image.imaginary}, 2, last)};
}

/* It gives `height * width` results, whatever the form. */
static pb_complex in_two_steps(const splitter *state, pb_fourier_form form, pb_complex z,
                               pb_index height, pb_index width) {
    int32_t sign = pb_fourier_sign(form);
    pb_fourier_form along_rows = sign > 0 ? PB_FOURIER_INVERSE : PB_FOURIER_FORWARD;
    pb_index length = pb_index_mul(state->pool, height, width);
    if (form == PB_FOURIER_TO_REAL) { /* the same steps, backwards */
        z = reshaped(state, mirrored(state, z, length), 1, TUPLE(width, height));
        z = transposed(state, resized(state, z, pb_fourier_bins(state->pool, height)));
        z = twiddled(state, sign, transform(state, along_rows, z, width), length);
        z = transposed(state, transform(state, form, transposed(state, z), height));
        return reshaped(state, z, 2, TUPLE(length));
    }
    z = transposed(state, reshaped(state, z, 1, TUPLE(height, width)));
    z = transform(state, form, z, height);
    z = transform(state, along_rows, twiddled(state, sign, transposed(state, z), length), width);
    z = copied(state, transposed(state, z));
    z = form == PB_FOURIER_FROM_REAL ? with_whole_rows(state, z, height) : z;
    return reshaped(state, z, 2, TUPLE(length));
}

/* ---- Bluestein's convolution ----
 *
 * 2jk = j^2 + k^2 - (k - j)^2, so a transform is a convolution with a chirp, between two products
 * with its conjugate. The convolution is circular, and so may have any length that is enough. That
 * must be static, so a signal of symbolic length is cut into blocks, and so is its result. */

/* Of the signal or the result. */
typedef struct blocks {
    pb_index count;
    int64_t length;
} blocks;

/* The least power of two times 1, 3 or 5 that is at least `least`. */
static int64_t convenient_length(int64_t least) {
    int64_t best = INT64_MAX;
    for (int64_t odd = 1; odd <= 5; odd += 2) {
        int64_t length = odd;
        while (length < least) {
            length *= 2;
        }
        best = pb_smaller(best, length);
    }
    return best;
}

/* `length` is the signal's. */
static blocks cut_into_blocks(const splitter *state, pb_index length, pb_index size) {
    pb_graph *graph = state->graph;
    int64_t most = pb_index_at(state->pool, length)->high;
    int64_t block =
        convenient_length(pb_larger(pb_index_typical(state->pool, length) / TYPICAL_BLOCKS,
                                    pb_smaller(most / FEW_BLOCKS, state->most_points / 2)));
    if (most / 2 <= pb_index_typical(state->pool, length)) {
        return (blocks){fixed(graph, 1), pb_index_at(state->pool, size)->high};
    }
    pb_index count = pb_index_ceiling_div(state->pool, size, block);
    return (blocks){pb_index_max(state->pool, count, fixed(graph, 1)), block};
}

/* The spectrum [distances, padded] of the chirp, for each distance from a block of the signal to
 * one of the result. It has the inverse transform's divisor too. */
static pb_complex chirp_spectra(const splitter *state, int32_t sign, pb_index length, blocks inputs,
                                blocks outputs, pb_index padded) {
    pb_graph *graph = state->graph;
    pb_index_pool *pool = state->pool;
    pb_index before = pb_index_plus(pool, inputs.count, -1);
    pb_tuple shape = TUPLE(pb_index_add(pool, before, outputs.count), padded);
    pb_tuple at = coordinates(graph, shape);
    /* The lags below 0 wrap to the end. */
    pb_index lag = pb_index_mod(pool, pb_index_plus(pool, at.at[1], inputs.length - 1), padded);
    lag = pb_position_in_tile(pool, pb_index_sub(pool, at.at[0], before), inputs.length,
                              pb_index_plus(pool, lag, 1 - inputs.length));
    pb_complex chirp =
        roots(state, shape, -sign, pb_index_mul(pool, lag, lag), pb_index_times(pool, length, 2));
    pb_complex spectra = transform(state, PB_FOURIER_FORWARD, chirp, padded);
    pb_value divisor = pb_size_value(graph, padded, state->type);
    return copied(state, (pb_complex){divide(graph, spectra.real, divisor),
                                      divide(graph, spectra.imaginary, divisor)});
}

/* From the spectra z[..., blocks, padded] of the signal's blocks, those of the result's. */
static pb_complex filter_blocks(const splitter *state, pb_complex z, pb_complex spectra,
                                pb_index output_count) {
    pb_graph *graph = state->graph;
    int32_t last = last_axis(state, z);
    pb_tuple shape = joined(graph, TUPLE(output_count), rest(shape_of(graph, z.real), last - 1));
    if (is_fixed_at(graph, shape.at[0], 1) && is_fixed_at(graph, shape.at[1], 1)) {
        return product(state, z, spectra);
    }
    pb_tuple at = coordinates(graph, shape);
    pb_index distance = pb_index_add(state->pool, pb_index_sub(state->pool, at.at[0], at.at[1]),
                                     pb_index_plus(state->pool, shape.at[1], -1));
    z = product(state, reshaped(state, z, 2, replaced(shape, 0, fixed(graph, 1))),
                seen_as(state, spectra, shape, TUPLE(distance, at.at[2])));
    return (pb_complex){reduce(graph, PB_ADD, z.real, axis_bit(last)),
                        reduce(graph, PB_ADD, z.imaginary, axis_bit(last))};
}

static pb_complex by_convolution(const splitter *state, int32_t sign, pb_complex z,
                                 pb_index count) {
    pb_graph *graph = state->graph;
    pb_index_pool *pool = state->pool;
    pb_index length = extent_of(graph, z.real, last_axis(state, z));
    blocks inputs = cut_into_blocks(state, length, length);
    blocks outputs = cut_into_blocks(state, length, count);
    pb_index padded = fixed(graph, convenient_length(inputs.length + outputs.length - 1));
    pb_complex spectra = chirp_spectra(state, sign, length, inputs, outputs, padded);
    pb_index sample = coordinates(graph, TUPLE(length)).at[0];
    pb_complex chirp = roots(state, TUPLE(length), sign, pb_index_mul(pool, sample, sample),
                             pb_index_times(pool, length, 2));

    z = resized(state, product(state, z, chirp), pb_index_times(pool, inputs.count, inputs.length));
    z = reshaped(state, z, 1, TUPLE(inputs.count, fixed(graph, inputs.length)));
    z = transform(state, PB_FOURIER_FORWARD, resized(state, z, padded), padded);
    z = filter_blocks(state, z, spectra, outputs.count);
    z = start_of_transform(state, PB_FOURIER_INVERSE, z, padded, fixed(graph, outputs.length));
    z = reshaped(state, z, 2, TUPLE(pb_index_times(pool, outputs.count, outputs.length)));
    return product(state, resized(state, z, count), resized(state, chirp, count));
}

/* ---- Choosing ---- */

static pb_complex by_kernel(const splitter *state, pb_fourier_form form, pb_complex z,
                            pb_index length, pb_index count) {
    int64_t kept =
        pb_round_up(pb_index_at(state->pool, count)->high, form == PB_FOURIER_TO_REAL ? 2 : 1);
    kept = pb_smaller(kept,
                      pb_index_typical(state->pool, pb_fourier_results(state->pool, form, length)));
    z = pb_node_fourier_start(state->graph, form, z, length, fixed(state->graph, kept));
    return resized(state, z, count);
}

/* The first `count` results. */
static pb_complex start_of_transform(const splitter *state, pb_fourier_form form, pb_complex z,
                                     pb_index length, pb_index count) {
    pb_graph *graph = state->graph;
    int64_t known = 0;
    bool has_radices =
        pb_index_is_constant(state->pool, length, &known) && pb_fourier_has_radices(known);
    if (known == 1) {
        z.imaginary =
            z.imaginary ? z.imaginary : filled(graph, state->type, shape_of(graph, z.real), 0);
        return z;
    }
    int64_t points = pb_fourier_points(form, known);
    if (has_radices && points > state->most_points) {
        int64_t height = largest_divisor(known, (int64_t)sqrt((double)known));
        z = in_two_steps(state, form, z, fixed(graph, height), fixed(graph, known / height));
        return resized(state, z, count);
    }
    if (form == PB_FOURIER_TO_REAL && !(has_radices && points < known)) {
        z = mirrored(state, z, length);
        return (pb_complex){start_of_transform(state, PB_FOURIER_INVERSE, z, length, count).real};
    }
    if (has_radices) {
        return by_kernel(state, form, z, length, count);
    }
    z = pb_index_at(state->pool, length)->high <= LONGEST_PRODUCT
            ? by_product(state, pb_fourier_sign(form), z, count)
            : by_convolution(state, pb_fourier_sign(form), z, count);
    if (form == PB_FOURIER_FROM_REAL) { /* a rounding error there would decide the bin's angle */
        pb_value is_real = is_zero(graph, sides_of_middle(state, shape_of(graph, z.real), length));
        z.imaginary = choose(graph, is_real, number(graph, z.real, 0), z.imaginary);
    }
    return z;
}

/* By value: the last position along its last axis that is read. A kernel that stores just that much
 * can have the readers of the slice for its epilogue. The parts of a transform get the same. */
static int64_t *find_reaches(const pb_rewrite *rewrite) {
    const pb_graph *graph = rewrite->from;
    int64_t *reaches = PB_NEW(graph->arena, int64_t, graph->nodes.count);
    PB_EACH (output, rewrite->entry->outputs) {
        reaches[output->value] = INT64_MAX;
    }
    PB_EACH (assignment, rewrite->entry->assignments) {
        reaches[assignment->value] = INT64_MAX;
    }
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        int32_t last = node->subscripts.rank - 1;
        int64_t reach =
            last < 0 ? INT64_MAX : pb_index_at(graph->indices, node->subscripts.at[last])->high;
        for (int32_t i = 0; rewrite->live[value] && i < node->input_count; i++) {
            reaches[node->inputs[i]] = pb_larger(reaches[node->inputs[i]], reach);
        }
    }
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        if (pb_node_at(graph, value)->kind == PB_NODE_FOURIER) {
            pb_value other = pb_fourier_earlier_part(graph, value);
            reaches[value] = reaches[other ? other : value] =
                pb_larger(reaches[value], reaches[other]);
        }
    }
    return reaches;
}

/* Both parts of a transform build the same nodes, which the graph holds once. */
static pb_value split(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    if (node->kind != PB_NODE_FOURIER) {
        return PB_NONE;
    }
    pb_graph *graph = rewrite->to;
    rewrite->entry_state = rewrite->entry_state ? rewrite->entry_state : find_reaches(rewrite);
    int64_t reach = ((const int64_t *)rewrite->entry_state)[original];
    pb_index results = node->shape.at[node->shape.rank - 1];
    bool is_cut = reach < pb_index_at(graph->indices, results)->low;

    int64_t point_bytes = 2 * (int64_t)pb_type_size(node->type);
    splitter state = {graph, graph->indices, node->type, *(int64_t *)rewrite->state / point_bytes};
    pb_complex z = start_of_transform(&state, node->form, pb_fourier_operand(node),
                                      pb_fourier_length(graph, node),
                                      is_cut ? fixed(graph, reach + 1) : results);
    z = resized(&state, z, results);
    return node->position == 0 ? z.real : z.imaginary;
}

const pb_graph *pb_split_transforms(const pb_graph *graph, int64_t most_bytes) {
    PB_EACH (node, graph->nodes) {
        if ((*node)->kind == PB_NODE_FOURIER) {
            return pb_rewrite_graph(graph->arena, graph->indices, graph, split, &most_bytes);
        }
    }
    return graph;
}
