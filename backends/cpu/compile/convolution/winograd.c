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
 * Bytes that are multiplied as i16 have bits to spare for mixing. Their weights are scaled to stay
 * integers, and the results divided again, so those are exact.
 *
 * Mixing spreads a NaN, an infinity or the rounding error of a huge value to the whole patch. So
 * the second map watches its results, and if one is huge or no number, a last launch does the
 * convolution again directly. Otherwise that launch returns at once. */

#include <math.h>

#include "base/integer.h"
#include "cpu/compile/convolution/mixing.h"
#include "cpu/compile/machine.h"
#include "cpu/compile/selectors.h"
#include "layout/dequantize.h"
#include "passes/quantized.h"
#include "select/packing.h"

enum {
    TAPS = PB_WINOGRAD_TAPS,

    MIXING_CYCLES = 10, /* for each vector of products, on its way in or out */
    WEIGHT_BYTES_PER_CYCLE = 2 * PB_CPU_MEMORY_BYTES_PER_CYCLE, /* they are only read */
    MAP_CYCLES = 3 * PB_CPU_LAUNCH_CYCLES, /* to start, to refill the caches and to end */
};

/* Far above any activation, and far below the numbers that images use for "no data". */
static const double huge_result = 0x1p40;

/* ---- Recognising and estimating ---- */

typedef struct convolution {
    pb_selection *selection;
    const pb_plan *plan;
    pb_matrix input;
    pb_type type;             /* of mixed inputs and weights: f32 or i16 */
    pb_axes images, channels; /* the rows and the inner axes that the window leaves */
    struct {
        pb_index place, extent; /* a row axis */
        pb_index tap;           /* the inner axis that is added to it */
        const pb_mixing *mixing;
    } sides[2];

    pb_axes corners; /* which patch of an image */
    pb_tuple corner;
    pb_axes patches;  /* images and corners */
    pb_storage alarm; /* whether the results must be computed again; integers have none */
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

/* The type that it was cast from, or else its own. */
static pb_type source_type(const pb_graph *graph, pb_value value) {
    const pb_node *node = pb_node_at(graph, pb_under_views(graph, value));
    return pb_node_is_map(node, PB_CAST) ? pb_node_at(graph, node->inputs[0])->type : node->type;
}

/* Whether an i16 is a byte, or the difference of two of one type. */
static bool is_byte_less_zero(const pb_graph *graph, pb_value operand) {
    const pb_node *node = pb_node_at(graph, pb_operand_source(graph, operand));
    while (pb_node_is_map(node, PB_COPY)) {
        node = pb_node_at(graph, pb_operand_source(graph, node->inputs[0]));
    }
    if (!pb_node_is_map(node, PB_DEQUANTIZE)) {
        return pb_node_is_map(node, PB_CAST) &&
               pb_type_size(pb_node_at(graph, node->inputs[0])->type) == 1;
    }
    pb_type type = pb_node_at(graph, node->inputs[0])->type;
    pb_bits zero;
    bool is_byte = pb_node_is_splat(graph, node->inputs[1], &zero)
                       ? pb_bits_cast(PB_I16, type, pb_bits_cast(type, PB_I16, zero)) == zero
                       : source_type(graph, node->inputs[1]) == type;
    return is_byte && node->format == pb_format_of_type(type) &&
           pb_is_splat_of(graph, node->inputs[2], 1);
}

/* Whether these weights are bytes, and meet only such differences. */
static bool multiplies_bytes(const pb_graph *graph, pb_value weights) {
    bool does = pb_node_at(graph, weights)->type == PB_I8;
    for (pb_value value = weights; does && value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        does = node->kind != PB_NODE_CONTRACT || node->inputs[1] != weights ||
               is_byte_less_zero(graph, node->inputs[0]);
    }
    return does;
}

/* 0 if it cannot be mixed, or the target has a faster instruction for it as it is. */
static pb_type mixed_type(pb_schedule *schedule, const pb_plan *plan, pb_type input) {
    bool has_instruction = pb_target_takes(schedule->target, pb_format_of_type(input));
    if (plan->accumulator == PB_F32) {
        return pb_type_widened(input) == PB_F32 && !has_instruction ? PB_F32 : 0;
    }
    return plan->accumulator == PB_I32 && input == PB_I16 && has_instruction &&
                   multiplies_bytes(schedule->graph, plan->operands[1].constant)
               ? PB_I16
               : 0;
}

static bool recognise(pb_schedule *schedule, const pb_plan *plan, convolution *conv) {
    *conv = (convolution){.plan = plan,
                          .input = pb_matrix_of(schedule, plan, 0),
                          .images = plan->rows,
                          .channels = plan->inner};
    bool slides = !plan->operands[0].format && plan->batch.extents.rank == 0 &&
                  plan->operands[1].constant != PB_NONE &&
                  plan->rows.extents.rank + plan->inner.extents.rank < PB_MAX_RANK &&
                  pb_shape_is_static(schedule->indices, &plan->inner.extents) &&
                  pb_shape_is_static(schedule->indices, &plan->columns.extents) &&
                  find_side(schedule->indices, conv, 0) && find_side(schedule->indices, conv, 1);
    conv->type = slides ? mixed_type(schedule, plan, conv->input.type) : 0;
    return conv->type != 0;
}

static int32_t power_of_two_in(int32_t divisor) {
    return divisor & -divisor;
}

/* Sums may wrap on the way. Dividing undoes that, but for the high bits that a shift loses. */
static bool is_exact(pb_schedule *schedule, const convolution *conv, const pb_mixing *down,
                     const pb_mixing *across) {
    const int64_t largest_input = UINT8_MAX;
    const int64_t largest_weight = -INT8_MIN;
    int64_t terms = pb_axes_typical(schedule->indices, &conv->plan->inner);
    return largest_input * down->input_growth * across->input_growth <= INT16_MAX &&
           largest_weight * down->tap_growth * across->tap_growth <= INT16_MAX &&
           terms <= INT32_MAX / (largest_input * largest_weight *
                                 power_of_two_in(down->divisor * across->divisor));
}

/* Of `matrices` products with `rows` rows each. Fetching weights overlaps multiplying, mostly. */
static double product_cycles(pb_schedule *schedule, const convolution *conv, double matrices,
                             double rows, pb_type stored) {
    double weights = matrices * (double)pb_axes_typical(schedule->indices, &conv->channels) *
                     (double)pb_axes_typical(schedule->indices, &conv->plan->columns);
    double multiplying =
        weights * rows /
        (PB_CPU_INSTRUCTIONS_PER_CYCLE * pb_cpu_machine_of(schedule->target)->width);
    return hypot(multiplying, weights * (double)pb_type_size(stored) / WEIGHT_BYTES_PER_CYCLE);
}

static double transformed_cycles(pb_schedule *schedule, const convolution *conv,
                                 const pb_mixing *down, const pb_mixing *across) {
    double products = down->span * across->span;
    double patches =
        (double)pb_axes_typical(schedule->indices, &conv->images) *
        ceil((double)pb_index_typical(schedule->indices, conv->sides[0].extent) / down->results) *
        ceil((double)pb_index_typical(schedule->indices, conv->sides[1].extent) / across->results);
    double width = pb_cpu_machine_of(schedule->target)->width;
    double vectors = ceil((double)pb_axes_typical(schedule->indices, &conv->channels) / width) +
                     ceil((double)pb_axes_typical(schedule->indices, &conv->plan->columns) / width);
    return product_cycles(schedule, conv, products, patches, conv->type) +
           products * patches * vectors * MIXING_CYCLES + 2 * MAP_CYCLES;
}

/* ---- Rewriting ---- */

static int32_t product_count(const convolution *conv) {
    return conv->sides[0].mixing->span * conv->sides[1].mixing->span;
}

/* A position along one side, `step` into the patch. */
static pb_index place_in_patch(pb_index_pool *indices, const convolution *conv, int32_t side,
                               int32_t step) {
    int32_t results = conv->sides[side].mixing->results;
    return pb_index_plus(indices, pb_index_times(indices, conv->corner.at[side], results), step);
}

/* An offset in a temporary of [product, patch, channel]. Each matrix is a cache line longer than it
 * need be, so that one patch's elements do not all compete for the same set of the cache. */
static pb_index matrix_stride(pb_index_pool *indices, const convolution *conv,
                              const pb_axes *channels) {
    pb_index size = pb_index_mul(indices, pb_axes_size(indices, &conv->patches),
                                 pb_axes_size(indices, channels));
    return pb_index_plus(indices, size, PB_ALIGNMENT / (int64_t)pb_type_size(conv->type));
}

static pb_index offset_of(pb_index_pool *indices, const convolution *conv, pb_index product,
                          const pb_axes *channels) {
    pb_axes matrix = pb_axes_join(indices, &conv->patches, channels);
    return pb_index_add(indices,
                        pb_index_mul(indices, product, matrix_stride(indices, conv, channels)),
                        pb_axes_position(indices, &matrix));
}

static pb_storage new_matrices(pb_schedule *schedule, const convolution *conv, pb_type type,
                               const pb_axes *channels) {
    pb_index stride = matrix_stride(schedule->indices, conv, channels);
    return pb_storage_temporary(schedule, type,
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
    pb_term_pool *terms = &schedule->terms;
    pb_term loaded = pb_term_load(terms, conv->input.type, conv->input.access.storage, offset);
    return pb_term_guard(terms, guard, pb_term_cast(terms, loaded, conv->type),
                         pb_term_constant(terms, conv->type, 0));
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
    const pb_mixing *down = conv->sides[0].mixing;
    const pb_mixing *across = conv->sides[1].mixing;
    pb_patch values = {0};
    for (int32_t i = 0; i < product_count(conv); i++) {
        values.at[i / across->span][i % across->span] =
            load_input(schedule, conv, i / across->span, i % across->span);
    }
    values = pb_mix_and_transpose(&schedule->terms, &values, down->span, across->mix_inputs);
    values = pb_mix_and_transpose(&schedule->terms, &values, across->span, down->mix_inputs);

    pb_storage mixed = new_matrices(schedule, conv, conv->type, &conv->channels);
    pb_plan *plan = new_map(schedule, conv, &conv->channels);
    for (int32_t i = 0; i < product_count(conv); i++) {
        pb_index product = pb_index_constant(schedule->indices, i);
        PB_PUSH(schedule->arena, plan->stores,
                {mixed, offset_of(schedule->indices, conv, product, &conv->channels),
                 values.at[i / across->span][i % across->span]});
    }
    if (conv->alarm) {
        PB_PUSH(schedule->arena, plan->stores, clear_alarm(schedule, conv));
    }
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
    return pb_node_cast(schedule->graph,
                        pb_storage_node(schedule, pb_pack_weights(schedule, &weights, &packing)),
                        PB_F32);
}

/* As [product, channel, column]. Integers are not divided. */
static pb_value mix_weights(pb_schedule *schedule, const convolution *conv) {
    const pb_mixing *down = conv->sides[0].mixing;
    const pb_mixing *across = conv->sides[1].mixing;
    int64_t sizes[] = {product_count(conv), (int64_t)TAPS * TAPS};
    float *mix = PB_NEW(schedule->arena, float, sizes[0] * sizes[1]);
    double divisor = conv->type == PB_F32 ? down->divisor * across->divisor : 1;
    for (int32_t i = 0; i < sizes[0]; i++) {
        for (int32_t tap = 0; tap < sizes[1]; tap++) {
            int32_t multiple = down->mix_taps[i / across->span][tap / TAPS] *
                               across->mix_taps[i % across->span][tap % TAPS];
            mix[i * sizes[1] + tap] = (float)(multiple / divisor);
        }
    }
    pb_tuple shape = pb_tuple_of_constants(schedule->indices, sizes, PB_COUNT(sizes));
    pb_value mixed =
        pb_node_contract(schedule->graph, pb_node_literal(schedule->graph, PB_F32, &shape, mix),
                         weights_by_tap(schedule, conv),
                         (pb_contraction){.rows = 1, .columns = 2, .sums = 1}, PB_F32);
    return pb_node_cast(schedule->graph, mixed, conv->type);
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
        .accumulator = conv->plan->accumulator,
    };
    pb_index product = plan->batch.variables.at[0];
    plan->operands[0].term =
        pb_term_load(terms, conv->type, inputs, offset_of(indices, conv, product, &plan->inner));

    pb_value weights = mix_weights(schedule, conv);
    pb_axes axes = pb_axes_join(indices, &plan->batch, &plan->inner);
    axes = pb_axes_join(indices, &axes, &plan->columns);
    plan->operands[1].constant = weights;
    plan->operands[1].term =
        pb_term_load(terms, conv->type, pb_storage_constant(schedule, weights, conv->type),
                     pb_axes_position(indices, &axes));

    pb_storage sums = new_matrices(schedule, conv, plan->accumulator, &plan->columns);
    PB_PUSH(schedule->arena, plan->stores,
            {sums, offset_of(indices, conv, product, &plan->columns),
             pb_term_given(terms, plan->accumulator, 0)});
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

/* An odd factor has an inverse modulo 2^32, and each step of Newton's method doubles its bits. */
static pb_term divide_exactly(pb_term_pool *terms, pb_term multiple, int32_t divisor) {
    uint32_t odd = (uint32_t)(divisor / power_of_two_in(divisor));
    uint32_t inverse = odd;
    while (inverse * odd != 1) {
        inverse *= 2 - inverse * odd;
    }
    return pb_term_with_integer(terms, PB_SHR,
                                pb_term_with_integer(terms, PB_MUL, multiple, inverse),
                                __builtin_ctz((unsigned)divisor));
}

static void mix_sums(pb_schedule *schedule, const convolution *conv, pb_storage sums) {
    const pb_mixing *down = conv->sides[0].mixing;
    const pb_mixing *across = conv->sides[1].mixing;
    const pb_axes *columns = &conv->plan->columns;
    pb_patch values = {0};
    for (int32_t i = 0; i < product_count(conv); i++) {
        pb_index product = pb_index_constant(schedule->indices, i);
        values.at[i / across->span][i % across->span] =
            pb_term_load(&schedule->terms, conv->plan->accumulator, sums,
                         offset_of(schedule->indices, conv, product, columns));
    }
    values = pb_mix_and_transpose(&schedule->terms, &values, down->span, across->mix_sums);
    values = pb_mix_and_transpose(&schedule->terms, &values, across->results, down->mix_sums);

    pb_plan *plan = new_map(schedule, conv, columns);
    pb_term_pool *terms = &schedule->terms;
    pb_term squares = PB_NO_TERM;
    for (int32_t y = 0; y < down->results; y++) {
        for (int32_t x = 0; x < across->results; x++) {
            pb_term result = values.at[y][x];
            if (conv->type == PB_F32) {
                pb_term square = pb_term_op(terms, PB_MUL, result, result, PB_NO_TERM);
                squares = squares ? pb_term_op(terms, PB_ADD, squares, square, PB_NO_TERM) : square;
            } else {
                result = divide_exactly(terms, result, down->divisor * across->divisor);
            }
            store_result(schedule, conv, (int32_t[]){y, x}, result, plan);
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
        conv.sides[side].mixing = &pb_mixings[results != pb_mixings[0].results];
        counts.at[side] = pb_index_ceiling_div(indices, conv.sides[side].extent, results);
    }
    conv.corners = pb_plan_fresh_axes(indices, plan, &counts, 0);
    conv.corner = pb_unflatten(indices, pb_axes_position(indices, &conv.corners), &counts);
    conv.patches = pb_axes_join(indices, &conv.images, &conv.corners);
    if (conv.type == PB_F32) {
        conv.alarm = pb_storage_temporary(schedule, PB_I32, pb_index_constant(indices, 1));
    }
    mix_sums(schedule, &conv, multiply(schedule, &conv, mix_inputs(schedule, &conv)));
    if (conv.alarm) {
        redo_on_alarm(&conv);
    }
}

static const pb_method method = {"winograd", PB_WITH_SETTINGS(patch_settings), 2, .expand = expand};

bool pb_cpu_propose_winograd(pb_candidates *list, const pb_plan *plan) {
    pb_schedule *schedule = list->schedule;
    convolution conv;
    if (!recognise(schedule, plan, &conv)) {
        return false;
    }
    double rows = (double)pb_axes_typical(schedule->indices, &plan->rows);
    pb_matrix weights = pb_matrix_of(schedule, plan, 1);
    pb_type stored = pb_packed_type(schedule, &weights);
    double direct = fmax(1, product_cycles(schedule, &conv, TAPS * TAPS, rows, stored));
    for (const pb_mixing *down = pb_mixings; down < pb_mixings + PB_MIXING_COUNT; down++) {
        for (const pb_mixing *across = pb_mixings; across < pb_mixings + PB_MIXING_COUNT;
             across++) {
            if (conv.type == PB_F32 || is_exact(schedule, &conv, down, across)) {
                pb_offer(list, &method, plan, &(patch_settings){down->results, across->results},
                         transformed_cycles(schedule, &conv, down, across) / direct);
            }
        }
    }
    return false; /* the direct ways compete */
}
