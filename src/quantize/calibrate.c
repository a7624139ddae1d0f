/* The graph gains the least and the greatest of each channel as outputs, and runs on each sample.
 */
#include "quantize/calibrate.h"

#include <math.h>

#include "ops/tensor.h"
#include "passes/quantized.h"

int32_t pb_channel_axis(const pb_graph *graph, const pb_node *contraction) {
    pb_value operand = contraction->inputs[0];
    const pb_node *view = pb_node_at(graph, operand);
    const pb_tuple *source = &pb_node_at(graph, pb_operand_source(graph, operand))->shape;
    int32_t last = view->shape.rank - 1;
    if (pb_operand_source(graph, operand) == operand) {
        return last;
    }
    pb_index channel = pb_shape_coordinates(graph->indices, &view->shape).at[last];
    for (int32_t axis = 0; axis < source->rank; axis++) {
        if (view->subscripts.at[axis] == channel && source->at[axis] == view->shape.at[last]) {
            return axis;
        }
    }
    return -1;
}

static void include(const pb_graph *graph, pb_value contraction, pb_ranges *ranges,
                    const float *lows, const float *highs) {
    for (int64_t i = 0; i < ranges->channels; i++) {
        if (isnan(lows[i]) || lows[i] == -INFINITY || highs[i] == INFINITY) {
            pb_refuse_sample(graph->arena, pb_node_at(graph, contraction)->origin);
        }
        ranges->lows[i] = fminf(ranges->lows[i], lows[i]);
        ranges->highs[i] = fmaxf(ranges->highs[i], highs[i]);
    }
}

pb_ranges *pb_calibrate(pb_graph *graph, const pb_options *options, pb_value_vector contractions) {
    pb_arena *arena = graph->arena;
    pb_ranges *ranges = PB_NEW(arena, pb_ranges, contractions.count);
    pb_value_vector extremes = {0};
    for (int32_t i = 0; i < contractions.count; i++) {
        const pb_node *node = pb_node_at(graph, contractions.items[i]);
        pb_value source = widen(graph, pb_operand_source(graph, node->inputs[0]));
        int32_t channel = pb_channel_axis(graph, node);
        uint32_t others =
            axes_between(0, rank_of(graph, source)) & ~(channel < 0 ? 0 : axis_bit(channel));
        PB_PUSH(arena, extremes, reduce(graph, PB_MIN, source, others));
        PB_PUSH(arena, extremes, reduce(graph, PB_MAX, source, others));
        int64_t count =
            channel < 0 ? 1 : pb_index_typical(graph->indices, extent_of(graph, source, channel));
        ranges[i] = (pb_ranges){count, PB_NEW(arena, float, count), PB_NEW(arena, float, count)};
    }

    pb_trial *trial = pb_trial_start(graph, options, extremes);
    pb_arena *round = pb_inner_arena(arena);
    int32_t samples = pb_count_samples(graph, options);
    for (int32_t sample = 0; sample < samples; sample++) {
        pb_raise_if(arena, pb_options_report(options, "calibrating", sample, samples));
        const pb_buffer *found = pb_trial_run(trial, round, sample);
        for (int32_t i = 0; i < contractions.count; i++, found += 2) {
            include(graph, contractions.items[i], &ranges[i], found[0].data, found[1].data);
        }
        pb_arena_release(round);
    }
    pb_trial_end(trial);
    return ranges;
}
