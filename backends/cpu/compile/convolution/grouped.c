/* The method of kernels/grouped.c, for channels-last convolutions of narrow groups, and depthwise
 * ones with large windows. */
#include "base/integer.h"
#include "codegen/convolution.h"
#include "cpu/compile/emit.h"
#include "cpu/compile/machine.h"
#include "cpu/compile/selectors.h"
#include "select/packing.h"

enum {
    LONGEST_SPAN = 32, /* of pixels under a run, which the skeleton unrolls */
    LONGEST_RUN = 14,
    MOST_TAPS = 7,    /* along either axis */
    SMALL_WINDOW = 9, /* a depthwise one is as fast as a reduction */
};

PB_SETTINGS(grouped_tiling, run);

static void write_weights(pb_kernel *kernel, const pb_convolution *conv, const pb_axes *outputs) {
    pb_index_pool *indices = kernel->indices;
    pb_matrix weights = pb_matrix_of(kernel->schedule, kernel->plan, 1);
    pb_packing packing = {5,
                          {{outputs, pb_axes_tiles(indices, outputs, kernel->width), 0},
                           {&conv->down.tap, pb_axes_size(indices, &conv->down.tap), 1},
                           {&conv->planes, pb_axes_size(indices, &conv->planes), 2},
                           {&conv->across.tap, pb_axes_size(indices, &conv->across.tap), 3},
                           {outputs, pb_index_constant(indices, kernel->width), 4}}};
    pb_term term = weights.is_weights ? pb_packed_operand(kernel->schedule, &weights, &packing).term
                                      : weights.operand->term;
    pb_hook hook = {"weights", .result = pb_term_cast(kernel->terms, term, PB_F32)};
    pb_hook_axes(kernel, &hook, &conv->down.tap);
    pb_hook_axes(kernel, &hook, &conv->planes);
    pb_hook_axes(kernel, &hook, &conv->across.tap);
    pb_cpu_lane_hook(kernel, hook, outputs, PB_NO_TERM);
}

static void emit(pb_kernel *kernel, const void *settings) {
    pb_index_pool *indices = kernel->indices;
    const pb_plan *plan = kernel->plan;
    pb_convolution conv = pb_convolution_of(kernel->schedule, plan, true);
    pb_axes channels = pb_axes_join(indices, &plan->batch, &conv.planes);
    pb_axes outputs = pb_axes_join(indices, &plan->batch, &plan->columns);
    pb_cpu_begin(kernel, pb_cpu_machine_of(kernel->schedule->target)->width);
    write_weights(kernel, &conv, &outputs);

    pb_hook source = {"source", .result = pb_term_cast(kernel->terms, conv.source, PB_F32)};
    pb_hook_axes(kernel, &source, &conv.images);
    pb_hook_axes(kernel, &source, &conv.down.source);
    pb_hook_axes(kernel, &source, &conv.across.source);
    pb_cpu_lane_hook(kernel, source, &channels, PB_NO_TERM);

    pb_hook store = {"store", .stores = plan->stores};
    pb_hook_axes(kernel, &store, &conv.images);
    pb_hook_axes(kernel, &store, &conv.down.place);
    pb_hook_axes(kernel, &store, &conv.across.place);
    pb_hook_take(kernel, &store, pb_term_given(kernel->terms, PB_F32, 0), true);
    pb_cpu_lane_hook(kernel, store, &outputs, PB_NO_TERM);

    pb_index lines = pb_axes_size(indices, &conv.down.place);
    pb_define_convolution(kernel, &conv);
    pb_kernel_constant(kernel, "RUN", ((const grouped_tiling *)settings)->run);
    pb_kernel_constant(kernel, "STRIDE", conv.across.stride);
    pb_kernel_size(kernel, "CHUNKS", pb_axes_tiles(indices, &outputs, kernel->width));
    pb_kernel_size(kernel, "LINES", lines);
    pb_kernel_size(kernel, "LINE_LENGTH", pb_axes_size(indices, &conv.across.place));
    pb_kernel_size(kernel, "SOURCE_LENGTH", pb_axes_size(indices, &conv.across.source));
    pb_cpu_finish(kernel, "cpu/kernels/grouped.c",
                  pb_index_mul(indices, pb_axes_size(indices, &conv.images), lines), 0);
}

static bool suits(pb_schedule *schedule, const pb_plan *plan, const pb_convolution *conv) {
    pb_index_pool *indices = schedule->indices;
    int64_t width = pb_cpu_machine_of(schedule->target)->width;
    int64_t planes = pb_axes_most(indices, &conv->planes);
    pb_axes channels = pb_axes_join(indices, &plan->batch, &conv->planes);
    bool has_fast_weights = planes > 1 ? plan->operands[1].constant != PB_NONE
                                       : pb_axes_most(indices, &plan->inner) > SMALL_WINDOW;
    return planes == pb_axes_most(indices, &plan->columns) && width % planes == 0 &&
           pb_shape_is_static(indices, &channels.extents) &&
           pb_axes_most(indices, &channels) % width == 0 && has_fast_weights &&
           pb_load_along(schedule, conv->source, &channels) && conv->across.tap.extents.rank > 0 &&
           conv->down.place.extents.rank > 0 &&
           pb_axes_most(indices, &conv->across.tap) <= MOST_TAPS &&
           pb_axes_most(indices, &conv->down.tap) <= MOST_TAPS;
}

bool pb_cpu_propose_grouped(pb_candidates *list, const pb_plan *given) {
    static const pb_method method = {"grouped", PB_WITH_SETTINGS(grouped_tiling), .emit = emit};
    pb_schedule *schedule = list->schedule;
    pb_index_pool *indices = schedule->indices;
    const pb_plan *plan = pb_as_narrow_contraction(schedule, given);
    if (!plan) {
        return false;
    }
    pb_convolution conv = pb_convolution_of(schedule, plan, true);
    if (!suits(schedule, plan, &conv)) {
        return false;
    }

    /* Besides the sums and the weights, registers hold a plane and the picks of its shuffle. */
    int64_t most = pb_smaller(LONGEST_RUN, pb_cpu_machine_of(schedule->target)->registers - 2 -
                                               pb_axes_most(indices, &conv.across.tap));
    while (most > 0 && pb_window_reach_of(indices, &conv.across, most) > LONGEST_SPAN) {
        most--;
    }
    int64_t length = pb_axes_planned(indices, &conv.across.place);
    return most >= PB_CPU_MULTIPLY_ADD_LATENCY &&
           pb_offer(list, &method, plan, &(grouped_tiling){pb_even_part(length, most)}, 0);
}
