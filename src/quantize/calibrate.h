/* The ranges that the layers' activations have on the samples. */
#ifndef PB_QUANTIZE_CALIBRATE_H
#define PB_QUANTIZE_CALIBRATE_H

#include "quantize/trial.h"

/* A channel is a position of the last summed axis. Where that is no axis of the activation itself,
 * there is one channel for all. Each range includes 0. */
typedef struct pb_ranges {
    int64_t channels;
    float *lows, *highs;
} pb_ranges;

/* The axis of a contraction's left source that its last sum walks, or -1. */
int32_t pb_channel_axis(const pb_graph *graph, const pb_node *contraction);

/* For each of the contractions, which the first entry point's top level must compute. */
pb_ranges *pb_calibrate(pb_graph *graph, const pb_options *options, pb_value_vector contractions);

#endif
