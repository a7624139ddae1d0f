/* Rewrites a convolution as three plans, by Winograd's minimal filtering.
 *
 * Along one axis, m results of a 3-tap filter are a fixed mix of m + 2 products, each of a mix of
 * the taps with a mix of m + 2 inputs. In two axes a patch of 4 x 4 results so takes 36 products in
 * place of 144. A map mixes the inputs of each patch; a contraction with one matrix for each of the
 * products sums them over the channels; a second map mixes those sums and makes the original
 * stores. The weights are mixed when compiling.
 *
 * Mixed weights are larger, and have to come from memory, so small images get smaller patches or
 * none. Patches beyond 4 would lose too many digits.
 *
 * Mixing spreads a NaN, an infinity or the rounding error of a huge value to the whole patch. So
 * the second map watches its results, and if one is huge or no number, a last launch does the
 * convolution again directly. Otherwise that launch returns at once. */

#include <math.h>

#include "base/integer.h"
#include "cpu/compile/machine.h"
#include "cpu/compile/selectors.h"
#include "select/packing.h"

enum {
    TAPS = 3,
    WIDEST_SPAN = 6, /* inputs along one axis of a patch */

    MIXING_CYCLES = 10, /* for each vector of products, on its way in or out */
    WEIGHT_BYTES_PER_CYCLE = 2 * PB_CPU_MEMORY_BYTES_PER_CYCLE, /* they are only read */
    MAP_CYCLES = 3 * PB_CPU_LAUNCH_CYCLES, /* to start, to refill the caches and to end */
};

/* Far above any activation, and far below the numbers that images use for "no data". */
static const double huge_result = 0x1p40;

/* ---- The mixes along one axis ---- */

static pb_term plus(pb_term_pool *terms, pb_term a, pb_term b) {
    return pb_term_op(terms, PB_ADD, a, b, PB_NO_TERM);
}

static pb_term minus(pb_term_pool *terms, pb_term a, pb_term b) {
    return pb_term_op(terms, PB_SUB, a, b, PB_NO_TERM);
}

static pb_term times(pb_term_pool *terms, double factor, pb_term a) {
    return pb_term_op(terms, PB_MUL, a, pb_term_real(terms, PB_F32, factor), PB_NO_TERM);
}

static void mix_inputs_for_2(pb_term_pool *terms, const pb_term *in, pb_term *out) {
    out[0] = minus(terms, in[0], in[2]);
    out[1] = plus(terms, in[1], in[2]);
    out[2] = minus(terms, in[2], in[1]);
    out[3] = minus(terms, in[1], in[3]);
}

static void mix_sums_for_2(pb_term_pool *terms, const pb_term *in, pb_term *out) {
    out[0] = plus(terms, plus(terms, in[1], in[2]), in[0]);
    out[1] = minus(terms, minus(terms, in[1], in[2]), in[3]);
}

static void mix_inputs_for_4(pb_term_pool *terms, const pb_term *in, pb_term *out) {
    pb_term near_even = minus(terms, in[4], times(terms, 4, in[2]));
    pb_term near_odd = minus(terms, in[3], times(terms, 4, in[1]));
    pb_term far_even = minus(terms, in[4], in[2]);
    pb_term far_odd = minus(terms, in[3], in[1]);
    out[0] = plus(terms, far_even, times(terms, 4, minus(terms, in[0], in[2])));
    out[1] = plus(terms, near_even, near_odd);
    out[2] = minus(terms, near_even, near_odd);
    out[3] = plus(terms, far_even, times(terms, 2, far_odd));
    out[4] = minus(terms, far_even, times(terms, 2, far_odd));
    out[5] = minus(terms, minus(terms, in[5], in[3]), times(terms, 4, far_odd));
}

static void mix_sums_for_4(pb_term_pool *terms, const pb_term *in, pb_term *out) {
    pb_term near_even = plus(terms, in[1], in[2]);
    pb_term near_odd = minus(terms, in[1], in[2]);
    pb_term far_even = plus(terms, in[3], in[4]);
    pb_term far_odd = minus(terms, in[3], in[4]);
    out[0] = plus(terms, plus(terms, near_even, far_even), in[0]);
    out[1] = plus(terms, near_odd, times(terms, 2, far_odd));
    out[2] = plus(terms, near_even, times(terms, 4, far_even));
    out[3] = plus(terms, plus(terms, near_odd, times(terms, 8, far_odd)), in[5]);
}

typedef void mixer(pb_term_pool *terms, const pb_term *in, pb_term *out);

typedef struct transform {
    int32_t results, span;
    mixer *mix_inputs, *mix_sums;
    double mix_taps[WIDEST_SPAN][TAPS];
} transform;

/* They interpolate at 0, 1, -1 and infinity, and the second at 2 and -2 as well. */
static const transform transforms[] = {
    {2,
     4,
     mix_inputs_for_2,
     mix_sums_for_2,
     {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}}},
    {4,
     6,
     mix_inputs_for_4,
     mix_sums_for_4,
     {{1.0 / 4, 0, 0},
      {-1.0 / 6, -1.0 / 6, -1.0 / 6},
      {-1.0 / 6, 1.0 / 6, -1.0 / 6},
      {1.0 / 24, 1.0 / 12, 1.0 / 6},
      {1.0 / 24, -1.0 / 12, 1.0 / 6},
      {0, 0, 1}}},
};

typedef struct patch {
    pb_term at[WIDEST_SPAN][WIDEST_SPAN];
} patch;

/* Mixes each of the first `rows` rows, and transposes. Twice over, that mixes along both axes. */
static patch mix_and_transpose(pb_term_pool *terms, const patch *in, int32_t rows, mixer *mix) {
    patch out = {0};
    for (int32_t row = 0; row < rows; row++) {
        pb_term mixed[WIDEST_SPAN] = {0};
        mix(terms, in->at[row], mixed);
        for (int32_t i = 0; i < WIDEST_SPAN; i++) {
            out.at[i][row] = mixed[i];
        }
    }
    return out;
}

/* ---- Recognising and estimating ---- */

typedef struct convolution {
    pb_selection *selection;
    const pb_plan *plan;
    pb_matrix input;
    pb_axes images, channels; /* the rows and the inner axes that the window leaves */
    struct {
        pb_index place, extent; /* a row axis */
        pb_index tap;           /* the inner axis that is added to it */
        const transform *transform;
    } sides[2];

    pb_axes corners; /* which patch of an image */
    pb_tuple corner;
    pb_axes patches;  /* images and corners */
    pb_storage alarm; /* whether the results must be computed again */
} convolution;

static bool find_side(pb_index_pool *indices, convolution *conv, int32_t side) {
    for (int32_t row = 0; row < conv->images.extents.rank; row++) {
        for (int32_t inner = 0; inner < conv->channels.extents.rank; inner++) {
            conv->sides[side].place = conv->images.variables.at[row];
            conv->sides[side].extent = conv->images.extents.at[row];
            conv->sides[side].tap = conv->channels.variables.at[inner];
            if (pb_index_equals(indices, conv->channels.extents.at[inner], TAPS) &&
                pb_matrix_slides(indices, &conv->input, conv->sides[side].place,
                                 conv->sides[side].tap)) {
                pb_axes_take(indices, &conv->images, row);
                pb_axes_take(indices, &conv->channels, inner);
                return true;
            }
        }
    }
    return false;
}

static bool recognise(pb_schedule *schedule, const pb_plan *plan, convolution *conv) {
    *conv = (convolution){.plan = plan,
                          .input = pb_matrix_of(schedule, plan, 0),
                          .images = plan->rows,
                          .channels = plan->inner};
    return conv->input.type == PB_F32 && plan->accumulator == PB_F32 &&
           plan->batch.extents.rank == 0 && plan->operands[1].constant != PB_NONE &&
           plan->rows.extents.rank + plan->inner.extents.rank < PB_MAX_RANK &&
           pb_shape_is_static(schedule->indices, &plan->inner.extents) &&
           pb_shape_is_static(schedule->indices, &plan->columns.extents) &&
           find_side(schedule->indices, conv, 0) && find_side(schedule->indices, conv, 1);
}

/* Of `matrices` products with `rows` rows each. Fetching weights overlaps multiplying, mostly. */
static double product_cycles(pb_schedule *schedule, const convolution *conv, double matrices,
                             double rows) {
    double weights = matrices * (double)pb_axes_typical(schedule->indices, &conv->channels) *
                     (double)pb_axes_typical(schedule->indices, &conv->plan->columns);
    double multiplying =
        weights * rows /
        (PB_CPU_INSTRUCTIONS_PER_CYCLE * pb_cpu_machine_of(schedule->target)->width);
    return hypot(multiplying, weights * sizeof(float) / WEIGHT_BYTES_PER_CYCLE);
}

static double transformed_cycles(pb_schedule *schedule, const convolution *conv,
                                 const transform *down, const transform *across) {
    double products = down->span * across->span;
    double patches =
        (double)pb_axes_typical(schedule->indices, &conv->images) *
        ceil((double)pb_index_typical(schedule->indices, conv->sides[0].extent) / down->results) *
        ceil((double)pb_index_typical(schedule->indices, conv->sides[1].extent) / across->results);
    double width = pb_cpu_machine_of(schedule->target)->width;
    double vectors = ceil((double)pb_axes_typical(schedule->indices, &conv->channels) / width) +
                     ceil((double)pb_axes_typical(schedule->indices, &conv->plan->columns) / width);
    return product_cycles(schedule, conv, products, patches) +
           products * patches * vectors * MIXING_CYCLES + 2 * MAP_CYCLES;
}

/* ---- Rewriting ---- */

static int32_t product_count(const convolution *conv) {
    return conv->sides[0].transform->span * conv->sides[1].transform->span;
}

/* A position along one side, `step` into the patch. */
static pb_index place_in_patch(pb_index_pool *indices, const convolution *conv, int32_t side,
                               int32_t step) {
    int32_t results = conv->sides[side].transform->results;
    return pb_index_plus(indices, pb_index_times(indices, conv->corner.at[side], results), step);
}

/* An offset in a temporary of [product, patch, channel]. Each matrix is a cache line longer than it
 * need be, so that one patch's elements do not all compete for the same set of the cache. */
static pb_index matrix_stride(pb_index_pool *indices, const convolution *conv,
                              const pb_axes *channels) {
    pb_index size = pb_index_mul(indices, pb_axes_size(indices, &conv->patches),
                                 pb_axes_size(indices, channels));
    return pb_index_plus(indices, size, PB_ALIGNMENT / sizeof(float));
}

static pb_index offset_of(pb_index_pool *indices, const convolution *conv, pb_index product,
                          const pb_axes *channels) {
    pb_axes matrix = pb_axes_join(indices, &conv->patches, channels);
    return pb_index_add(indices,
                        pb_index_mul(indices, product, matrix_stride(indices, conv, channels)),
                        pb_axes_position(indices, &matrix));
}

static pb_storage new_matrices(pb_schedule *schedule, const convolution *conv,
                               const pb_axes *channels) {
    pb_index stride = matrix_stride(schedule->indices, conv, channels);
    return pb_storage_temporary(schedule, PB_F32,
                                pb_index_times(schedule->indices, stride, product_count(conv)));
}

static pb_plan *new_map(pb_schedule *schedule, const convolution *conv, const pb_axes *channels) {
    pb_plan *plan = PB_NEW(schedule->arena, pb_plan, 1);
    *plan = (pb_plan){PB_PLAN_MAP, conv->plan->label,
                      .rows = pb_axes_join(schedule->indices, &conv->patches, channels)};
    return plan;
}

/* Zero beyond what any real result reads. */
static pb_term load_input(pb_schedule *schedule, const convolution *conv, int32_t y, int32_t x) {
    pb_index_pool *indices = schedule->indices;
    pb_index zero = pb_index_constant(indices, 0);
    pb_index from[] = {conv->sides[0].place, conv->sides[1].place, conv->sides[0].tap,
                       conv->sides[1].tap};
    pb_index to[] = {place_in_patch(indices, conv, 0, y), place_in_patch(indices, conv, 1, x), zero,
                     zero};
    pb_guard guard =
        pb_guard_substitute(indices, conv->input.access.guard, from, to, PB_COUNT(from));
    for (int32_t side = 0; side < 2; side++) {
        pb_index last = pb_index_plus(indices, conv->sides[side].extent, TAPS - 2);
        guard = pb_guard_require(indices, guard, pb_index_sub(indices, last, to[side]));
    }
    pb_index offset =
        pb_index_substitute(indices, conv->input.access.offset, from, to, PB_COUNT(from));
    return pb_term_guard(&schedule->terms, guard,
                         pb_term_load(&schedule->terms, PB_F32, conv->input.access.storage, offset),
                         pb_term_real(&schedule->terms, PB_F32, 0));
}

/* Only the first patch does, but for all its channels, so that the lanes share one test. */
static pb_store clear_alarm(pb_schedule *schedule, const convolution *conv) {
    pb_index_pool *indices = schedule->indices;
    pb_index is_first = pb_index_times(indices, pb_axes_position(indices, &conv->patches), -1);
    return (pb_store){conv->alarm, pb_index_constant(indices, 0),
                      pb_term_constant(&schedule->terms, PB_I32, 0),
                      pb_guard_require(indices, (pb_guard){0}, is_first)};
}

static pb_storage mix_inputs(pb_schedule *schedule, const convolution *conv) {
    const transform *down = conv->sides[0].transform;
    const transform *across = conv->sides[1].transform;
    patch values = {0};
    for (int32_t i = 0; i < product_count(conv); i++) {
        values.at[i / across->span][i % across->span] =
            load_input(schedule, conv, i / across->span, i % across->span);
    }
    values = mix_and_transpose(&schedule->terms, &values, down->span, across->mix_inputs);
    values = mix_and_transpose(&schedule->terms, &values, across->span, down->mix_inputs);

    pb_storage mixed = new_matrices(schedule, conv, &conv->channels);
    pb_plan *plan = new_map(schedule, conv, &conv->channels);
    for (int32_t i = 0; i < product_count(conv); i++) {
        pb_index product = pb_index_constant(schedule->indices, i);
        PB_PUSH(schedule->arena, plan->stores,
                {mixed, offset_of(schedule->indices, conv, product, &conv->channels),
                 values.at[i / across->span][i % across->span]});
    }
    PB_PUSH(schedule->arena, plan->stores, clear_alarm(schedule, conv));
    pb_select(conv->selection, plan);
    return mixed;
}

/* The node of the weights as [tap, channel, column]. */
static pb_value weights_by_tap(pb_schedule *schedule, const convolution *conv) {
    pb_index_pool *indices = schedule->indices;
    pb_matrix weights = pb_matrix_of(schedule, conv->plan, 1);
    pb_index side = pb_index_constant(indices, TAPS);
    pb_axes taps = {{2, {conv->sides[0].tap, conv->sides[1].tap}}, {2, {side, side}}};
    pb_packing packing = {3,
                          {{&taps, pb_axes_size(indices, &taps), 0},
                           {&conv->channels, pb_axes_size(indices, &conv->channels), 1},
                           {weights.free, pb_axes_size(indices, weights.free), 2}}};
    return pb_storage_node(schedule, pb_pack_weights(schedule, &weights, &packing));
}

/* As [product, channel, column]. */
static pb_value mix_weights(pb_schedule *schedule, const convolution *conv) {
    const transform *down = conv->sides[0].transform;
    const transform *across = conv->sides[1].transform;
    int64_t sizes[] = {product_count(conv), (int64_t)TAPS * TAPS};
    float *mix = PB_NEW(schedule->arena, float, sizes[0] * sizes[1]);
    for (int32_t i = 0; i < sizes[0]; i++) {
        for (int32_t tap = 0; tap < sizes[1]; tap++) {
            mix[i * sizes[1] + tap] = (float)(down->mix_taps[i / across->span][tap / TAPS] *
                                              across->mix_taps[i % across->span][tap % TAPS]);
        }
    }
    pb_tuple shape = pb_tuple_of_constants(schedule->indices, sizes, PB_COUNT(sizes));
    return pb_node_contract(schedule->graph, pb_node_literal(schedule->graph, PB_F32, &shape, mix),
                            weights_by_tap(schedule, conv),
                            (pb_contraction){.rows = 1, .columns = 2, .sums = 1}, PB_F32);
}

static pb_storage multiply(pb_schedule *schedule, const convolution *conv, pb_storage inputs) {
    pb_index_pool *indices = schedule->indices;
    pb_term_pool *terms = &schedule->terms;
    pb_tuple count = {1, {pb_index_constant(indices, product_count(conv))}};
    pb_plan *plan = PB_NEW(schedule->arena, pb_plan, 1);
    *plan = (pb_plan){
        .kind = PB_PLAN_CONTRACT,
        .label = conv->plan->label,
        .batch =
            pb_plan_fresh_axes(schedule->indices, conv->plan, &count, conv->corners.extents.rank),
        .rows = conv->patches,
        .columns = conv->plan->columns,
        .inner = conv->channels,
        .accumulator = PB_F32,
    };
    pb_index product = plan->batch.variables.at[0];
    plan->operands[0].term =
        pb_term_load(terms, PB_F32, inputs, offset_of(indices, conv, product, &plan->inner));

    pb_value weights = mix_weights(schedule, conv);
    pb_axes axes = pb_axes_join(indices, &plan->batch, &plan->inner);
    axes = pb_axes_join(indices, &axes, &plan->columns);
    plan->operands[1].constant = weights;
    plan->operands[1].term =
        pb_term_load(terms, PB_F32, pb_storage_constant(schedule, weights, PB_F32),
                     pb_axes_position(indices, &axes));

    pb_storage sums = new_matrices(schedule, conv, &plan->columns);
    PB_PUSH(
        schedule->arena, plan->stores,
        {sums, offset_of(indices, conv, product, &plan->columns), pb_term_given(terms, PB_F32, 0)});
    pb_plan_normalize(terms, plan);
    pb_select(conv->selection, plan);
    return sums;
}

/* The original stores for one result of a patch. Where a patch overhangs the image they are guarded
 * off, and whatever else they read is that of the image's edge. */
static void store_result(pb_schedule *schedule, const convolution *conv, const int32_t steps[2],
                         pb_term result, pb_plan *plan) {
    pb_index_pool *indices = schedule->indices;
    pb_index from[2];
    pb_index to[2];
    pb_index is_real[2];
    for (int32_t side = 0; side < 2; side++) {
        pb_index place = place_in_patch(indices, conv, side, steps[side]);
        pb_index last = pb_index_plus(indices, conv->sides[side].extent, -1);
        from[side] = conv->sides[side].place;
        to[side] = pb_index_min(indices, place, last);
        is_real[side] = pb_index_sub(indices, last, place);
    }
    pb_substitution there = {&schedule->terms, from, to, 2};
    pb_substitute_given(&there, 0, result);
    pb_store_vector stores = pb_substitute_stores(&there, conv->plan->stores);
    PB_EACH (store, stores) {
        store->guard = pb_guard_require(indices, store->guard, is_real[0]);
        store->guard = pb_guard_require(indices, store->guard, is_real[1]);
        PB_PUSH(schedule->arena, plan->stores, *store);
    }
}

static void mix_sums(pb_schedule *schedule, const convolution *conv, pb_storage sums) {
    const transform *down = conv->sides[0].transform;
    const transform *across = conv->sides[1].transform;
    const pb_axes *columns = &conv->plan->columns;
    patch values = {0};
    for (int32_t i = 0; i < product_count(conv); i++) {
        pb_index product = pb_index_constant(schedule->indices, i);
        values.at[i / across->span][i % across->span] = pb_term_load(
            &schedule->terms, PB_F32, sums, offset_of(schedule->indices, conv, product, columns));
    }
    values = mix_and_transpose(&schedule->terms, &values, down->span, across->mix_sums);
    values = mix_and_transpose(&schedule->terms, &values, across->results, down->mix_sums);

    pb_plan *plan = new_map(schedule, conv, columns);
    pb_term squares = PB_NO_TERM;
    for (int32_t y = 0; y < down->results; y++) {
        for (int32_t x = 0; x < across->results; x++) {
            store_result(schedule, conv, (int32_t[]){y, x}, values.at[y][x], plan);
            pb_term square =
                pb_term_op(&schedule->terms, PB_MUL, values.at[y][x], values.at[y][x], PB_NO_TERM);
            squares = squares ? plus(&schedule->terms, squares, square) : square;
        }
    }
    plan->watch = (pb_watch){squares, huge_result * huge_result, conv->alarm};
    pb_select(conv->selection, plan);
}

/* It seldom runs, so its weights are not packed beforehand. */
static void redo_on_alarm(const convolution *conv) {
    pb_selection *selection = conv->selection;
    pb_plan direct = *conv->plan;
    direct.operands[1].constant = PB_NONE;
    int32_t first = selection->launches.count;
    pb_select(selection, &direct);
    for (int32_t i = first; i < selection->launches.count; i++) {
        selection->launches.items[i].plan.only_if = conv->alarm;
    }
}

/* The results of a patch. */
PB_SETTINGS(patch_settings, down, across);

static void expand(pb_selection *selection, const pb_plan *plan, const void *settings) {
    const patch_settings *chosen = settings;
    pb_schedule *schedule = selection->schedule;
    pb_index_pool *indices = schedule->indices;
    convolution conv;
    recognise(schedule, plan, &conv);
    conv.selection = selection;
    pb_tuple counts = {2};
    for (int32_t side = 0; side < 2; side++) {
        int64_t results = side == 0 ? chosen->down : chosen->across;
        conv.sides[side].transform = &transforms[results != transforms[0].results];
        counts.at[side] = pb_index_ceiling_div(indices, conv.sides[side].extent, results);
    }
    conv.corners = pb_plan_fresh_axes(indices, plan, &counts, 0);
    conv.corner = pb_unflatten(indices, pb_axes_position(indices, &conv.corners), &counts);
    conv.patches = pb_axes_join(indices, &conv.images, &conv.corners);
    conv.alarm = pb_storage_temporary(schedule, PB_I32, pb_index_constant(indices, 1));
    mix_sums(schedule, &conv, multiply(schedule, &conv, mix_inputs(schedule, &conv)));
    redo_on_alarm(&conv);
}

static const pb_method method = {"winograd", PB_WITH_SETTINGS(patch_settings), 2, .expand = expand};

bool pb_cpu_propose_winograd(pb_candidates *list, const pb_plan *plan) {
    pb_schedule *schedule = list->schedule;
    convolution conv;
    if (!recognise(schedule, plan, &conv)) {
        return false;
    }
    double rows = (double)pb_axes_typical(schedule->indices, &plan->rows);
    double direct = fmax(1, product_cycles(schedule, &conv, TAPS * TAPS, rows));
    for (const transform *down = transforms; down < transforms + PB_COUNT(transforms); down++) {
        for (const transform *across = transforms; across < transforms + PB_COUNT(transforms);
             across++) {
            pb_offer(list, &method, plan, &(patch_settings){down->results, across->results},
                     transformed_cycles(schedule, &conv, down, across) / direct);
        }
    }
    return false; /* the direct ways compete */
}
