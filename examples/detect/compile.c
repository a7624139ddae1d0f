/* Wraps an imported detector in the work that comes before and after it, and saves all of that as
 * one artifact, which takes a camera's frame of any size as it is:
 *
 *     detect_compile DETR.onnx OUT.pbart [TARGET]
 *
 * For each of the detector's guesses, the outputs give a class, its probability, and a box as its
 * left, top, right and bottom in fractions of the frame. */
#include "building.h"

enum {
    SIDE = 512, /* of the detector's square input, as in export_detr.py */
    CHANNELS = 3,
    LARGEST_SIDE = 8192
};

/* From u8 [height, width, 3] to f32 [1, 3, SIDE, SIDE], standardised as ImageNet's pictures are. */
static pb_value prepare(pb_graph *g, pb_value frame) {
    const float means[CHANNELS] = {0.485F, 0.456F, 0.406F};
    const float deviations[CHANNELS] = {0.229F, 0.224F, 0.225F};
    pb_value x = pb_cast(g, frame, "to=f32");
    x = pb_resize(g, x, PB_NONE, PB_NONE, DIMS(g, SIDE, SIDE), "mode=linear axes=0,1");
    x = pb_div(g, x, pb_scalar(g, PB_F32, UINT8_MAX));
    x = pb_sub(g, x, pb_literal(g, PB_F32, SHAPE(CHANNELS), means, sizeof means));
    x = pb_div(g, x, pb_literal(g, PB_F32, SHAPE(CHANNELS), deviations, sizeof deviations));
    return pb_unsqueeze(g, pb_transpose(g, x, "perm=2,0,1"), DIMS(g, 0));
}

/* `logits` is [1, guesses, classes + 1], where the last class means that there is no object. */
static void add_classes(pb_graph *g, pb_value logits) {
    pb_value all = pb_softmax(g, pb_squeeze(g, logits, DIMS(g, 0)), NULL);
    pb_value objects = pb_slice(g, all, DIMS(g, 0), DIMS(g, -1), DIMS(g, 1), PB_NONE);
    pb_output(g, "classes", pb_arg_max(g, objects, "axis=1 keepdims=0"));
    pb_output(g, "probabilities", pb_reduce_max(g, objects, DIMS(g, 1), "keepdims=0"));
}

/* `boxes` is [1, guesses, 4]: a centre, and then a width and a height. */
static void add_corners(pb_graph *g, pb_value boxes) {
    pb_value parts[2];
    pb_split(g, pb_squeeze(g, boxes, DIMS(g, 0)), PB_NONE, "axis=1 num_outputs=2", parts, 2);
    pb_value half = pb_mul(g, parts[1], pb_scalar(g, PB_F32, 0.5));
    pb_value first = pb_sub(g, parts[0], half);
    pb_value last = pb_add(g, parts[0], half);
    pb_output(g, "boxes", pb_concat(g, (pb_value[]){first, last}, 2, "axis=1"));
}

int main(int count, char **arguments) {
    if (count != 3 && count != 4) {
        die("usage: detect_compile DETR.onnx OUT.pbart [TARGET]");
    }
    pb_graph *g = pb_graph_create();
    pb_dim height = pb_graph_dim(g, "height", 1, 720, LARGEST_SIDE);
    pb_dim width = pb_graph_dim(g, "width", 1, 1280, LARGEST_SIDE);
    pb_graph_label(g, "prepare");
    pb_value image = prepare(g, pb_input(g, "frame", PB_U8, SHAPE(height, width, CHANNELS)));

    pb_value found[2];
    pb_import_call(g, arguments[1], NULL, &image, 1, found, 2);

    pb_graph_label(g, "interpret");
    add_classes(g, found[0]);
    add_corners(g, found[1]);
    compile_and_save(g, arguments[3], arguments[2]);
    pb_graph_free(g);
    return 0;
}
