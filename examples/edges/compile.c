/* Builds an edge filter as a graph, compiles it, and saves it as edges.pbart. */
#include <pb.h>
#include <stdio.h>

int main(void) {
    const float sobel[] = {-1, 0, 1, -2, 0, 2, -1, 0, 1, -1, -2, -1, 0, 0, 0, 1, 2, 1};
    pb_graph *g = pb_graph_create();
    pb_value image = pb_input(g, "image", PB_F32, (pb_dim[]){1, 1, 32, 78}, 4);
    pb_value taps = pb_weight(g, "sobel", PB_F32, (pb_dim[]){2, 1, 3, 3}, 4, sobel, sizeof sobel);
    pb_value slopes = pb_conv(g, image, taps, PB_NONE, "pads=1,1,1,1");
    pb_output(g, "edges", pb_reduce_l2(g, slopes, pb_dims(g, (pb_dim[]){1}, 1), NULL));

    pb_program *program = NULL;
    pb_error *error = pb_compile(g, NULL, &program);
    if (!error) {
        error = pb_save(program, "edges.pbart");
    }
    int status = error != NULL;
    if (error) {
        fprintf(stderr, "%s\n", pb_error_message(error));
    }
    pb_error_free(error);
    pb_program_free(program);
    pb_graph_free(g);
    return status;
}
