/* Finds the layers: contractions with float weights on their right, and look-ups in tables of such
 * weights. */
#ifndef PB_QUANTIZE_LAYERS_H
#define PB_QUANTIZE_LAYERS_H

#include "quantize/calibrate.h"
#include "quantize/matrix.h"

/* A layer whose activations stay floats needs more: with fewer, nothing is saved. */
enum {
    PB_FEWEST_WEIGHTS = 1 << 14
};

typedef struct pb_layer_formats {
    const pb_format_info *both;    /* of weights and activations, or NULL */
    const pb_format_info *grouped; /* of weights whose activations stay floats */
    int64_t group;
} pb_layer_formats;

typedef struct pb_layer {
    pb_weight_matrix *matrix; /* NULL if it stays as it is */
    const pb_ranges *ranges;  /* NULL if its activations stay floats */
} pb_layer;

typedef struct pb_layers {
    pb_layer *by_value;
    pb_weight_matrix_vector matrices; /* layers may share one */
} pb_layers;

/* Adds nodes that no entry point uses. To round activations it runs the options' samples. */
pb_layers pb_find_layers(pb_graph *graph, const pb_options *options, pb_layer_formats formats);

/* From a layer's matrix back to the shape of its weights. */
pb_value pb_weights_from_matrix(pb_graph *graph, const pb_node *layer, pb_value matrix);

#endif
