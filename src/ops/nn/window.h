/* Sliding windows over the spatial axes of [N, C, S...], for convolution and pooling. */
#ifndef PB_OPS_NN_WINDOW_H
#define PB_OPS_NN_WINDOW_H

#include "ops/call.h"

/* Tap k of the window at position p reads p * stride + k * dilation - before. */
typedef struct pb_window {
    int32_t rank; /* the number of spatial axes */
    pb_tuple kernel;
    const int64_t *strides;
    const int64_t *dilations;
    pb_tuple before, after; /* padding */
    pb_tuple positions;     /* how many windows there are along each axis */
} pb_window;

/* Reads the attributes strides, dilations and pads, and leaves `positions` empty. */
pb_window pb_window_read(pb_graph *graph, const pb_call *call, pb_tuple kernel);

/* The fitted window of a convolution, after checking x, w and the groups against each other. */
pb_window pb_convolution_window(pb_graph *graph, const pb_call *call, pb_value x, pb_value w);

/* Applies the attribute auto_pad for an image of these spatial sizes, and sets `positions`. With
 * `round_up`, a last window may hang over the padding's end. */
void pb_window_fit(pb_graph *graph, const pb_call *call, pb_window *window, pb_tuple image,
                   bool round_up);

/* Divides an axis's padding between its ends. */
void pb_window_share_padding(pb_graph *graph, pb_window *window, int32_t axis, pb_index total,
                             bool more_after);

/* The distance from the first tap to the last, inclusive. */
pb_index pb_window_span(pb_graph *graph, const pb_window *window, int32_t axis);

/* The same from the first of `count` windows to the last. */
pb_index pb_window_reach(pb_graph *graph, const pb_window *window, int32_t axis, pb_index count);

/* The spatial subscripts that these taps of the window at this position read. */
pb_tuple pb_window_subscripts(pb_graph *graph, const pb_window *window, pb_tuple position,
                              pb_tuple taps);

#endif
