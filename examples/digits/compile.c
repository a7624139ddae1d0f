/* Compiles a small convolutional network, with one entry point that trains it and one that uses it.
 *
 *     digits_compile OUT.pbart [TARGET] */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "building.h"
#include "digits.h"

enum {
    CHANNELS = 32,
    HIDDEN = 96,
    LAYERS = 4,
};

typedef struct layer {
    pb_value weights, bias;
} layer;

/* The weights start at random, with a variance that keeps the size of what relu lets through. */
static layer declare_layer(pb_graph *g, const char *name, const pb_dim *shape, size_t rank) {
    static uint32_t state = 1;
    size_t count = 1;
    for (size_t axis = 0; axis < rank; axis++) {
        count *= (size_t)shape[axis];
    }
    float reach = sqrtf(6 * (float)shape[0] / (float)count);
    float *elements = allocate(count, sizeof *elements);
    for (size_t i = 0; i < count; i++) {
        state = state * 1664525 + 1013904223;
        elements[i] = reach * ((float)state * 0x1p-31f - 1);
    }
    char bias_name[64];
    snprintf(bias_name, sizeof bias_name, "%s.bias", name);
    layer made = {pb_variable(g, name, PB_F32, shape, rank, elements, count * sizeof *elements),
                  pb_variable(g, bias_name, PB_F32, shape, 1, NULL, 0)};
    free(elements);
    return made;
}

/* With a key, dropout is on. */
static pb_value scores_of(pb_graph *g, const layer *layers, pb_value images, pb_value key) {
    pb_value x = pb_mul(g, images, pb_scalar(g, PB_F32, 1.0 / 16));
    for (int i = 0; i < 2; i++) {
        x = pb_relu(g, pb_conv(g, x, layers[i].weights, layers[i].bias, "pads=1,1,1,1"));
    }
    x = pb_flatten(g, pb_max_pool(g, x, "kernel_shape=2,2 strides=2,2"), NULL);
    x = pb_relu(g, pb_gemm(g, x, layers[2].weights, layers[2].bias, "transB=1"));
    x = pb_dropout(g, x, pb_scalar(g, PB_F32, 0.3), PB_NONE, key, NULL);
    return pb_gemm(g, x, layers[3].weights, layers[3].bias, "transB=1");
}

static void add_training(pb_graph *g, const layer *layers) {
    pb_graph_entry(g, "train");
    pb_value images = pb_input(g, "images", PB_F32, SHAPE(BATCH, 1, SIDE, SIDE));
    pb_value labels = pb_input(g, "labels", PB_I64, SHAPE(BATCH));
    pb_value step = pb_variable(g, "step", PB_I64, NULL, 0, NULL, 0);
    pb_assign(g, step, pb_add(g, step, pb_scalar(g, PB_I64, 1)));
    pb_value loss =
        pb_softmax_cross_entropy_loss(g, scores_of(g, layers, images, step), labels, PB_NONE, NULL);
    pb_output(g, "loss", loss);

    pb_value decay = pb_pow(g, pb_scalar(g, PB_F32, 0.997), pb_cast(g, step, "to=f32"));
    pb_options *options = pb_options_create();
    pb_options_set(options, "optimizer", "adam");
    pb_options_set(options, "clip_norm", "1");
    pb_minimize(g, loss, pb_mul(g, decay, pb_scalar(g, PB_F32, 0.004)), NULL, 0, options);
    pb_options_free(options);
}

int main(int count, char **arguments) {
    if (count < 2 || count > 3) {
        die("usage: digits_compile OUT.pbart [TARGET]");
    }
    pb_graph *g = pb_graph_create();
    layer layers[LAYERS];
    layers[0] = declare_layer(g, "first", SHAPE(CHANNELS, 1, 3, 3));
    layers[1] = declare_layer(g, "second", SHAPE(CHANNELS, CHANNELS, 3, 3));
    layers[2] =
        declare_layer(g, "hidden", SHAPE(HIDDEN, (pb_dim)CHANNELS * (SIDE / 2) * (SIDE / 2)));
    layers[3] = declare_layer(g, "last", SHAPE(CLASSES, HIDDEN));
    add_training(g, layers);

    pb_graph_entry(g, "predict");
    pb_value image = pb_input(g, "image", PB_F32, SHAPE(1, 1, SIDE, SIDE));
    pb_output(g, "digit", pb_arg_max(g, scores_of(g, layers, image, PB_NONE), "axis=1"));

    compile_and_save(g, arguments[2], arguments[1]);
    pb_graph_free(g);
    return 0;
}
