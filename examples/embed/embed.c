/* usage: embed MINILM.pbart
 *
 * Builds and runs a small graph. Then runs MiniLM on four tokens, and prints a hash of the bits.
 * It is both C and C++, and embed.py and the Rust and Go examples print the same. */
#include <pb.h>
#include <stdio.h>
#include <stdlib.h>

static void require(pb_error *error) {
    if (error) {
        fprintf(stderr, "%s\n", pb_error_message(error));
        exit(1);
    }
}

static pb_context *open_and_drop(pb_program *program) {
    pb_context *context;
    require(pb_context_create(program, NULL, &context));
    pb_program_free(program);
    return context;
}

static void run_a_graph(void) {
    const pb_dim x_shape[] = {1, 3}, w_shape[] = {3, 2};
    const float x[] = {1, 2, 3}, w[] = {1, -1, 2, 0, 3, 1};
    pb_graph *graph = pb_graph_create();
    pb_value input = pb_input(graph, "x", PB_F32, x_shape, 2);
    pb_value weight = pb_weight(graph, "w", PB_F32, w_shape, 2, w, sizeof w);
    pb_output(graph, "y", pb_relu(graph, pb_matmul(graph, input, weight)));
    pb_program *program;
    require(pb_compile(graph, NULL, &program));
    pb_graph_free(graph);

    float y[2];
    pb_bytes from = {x, sizeof x};
    pb_buffer to = {y, sizeof y};
    pb_context *context = open_and_drop(program);
    require(pb_run(context, 0, &from, 1, &to, 1));
    printf("%s %g %g\n", pb_context_device(context), y[0], y[1]);
    pb_context_free(context);
}

static void run_minilm(const char *path) {
    const int64_t shape[] = {1, 4};
    const int64_t tokens[3][4] = {{101, 7592, 2088, 102}, {1, 1, 1, 1}, {0}};
    pb_program *program;
    require(pb_load(path, NULL, &program));
    pb_context *context = open_and_drop(program);
    pb_bytes inputs[3];
    for (int i = 0; i < 3; i++) {
        require(pb_set_shape(context, 0, i, shape, 2));
        inputs[i].data = tokens[i];
        inputs[i].size = sizeof tokens[i];
    }
    uint32_t states[4 * 384];
    pb_buffer output = {states, sizeof states};
    require(pb_run(context, 0, inputs, 3, &output, 1));
    pb_context_free(context);

    uint32_t hash = 0;
    for (size_t i = 0; i < sizeof states / sizeof *states; i++) {
        hash = hash * 31 + states[i];
    }
    printf("%08x\n", hash);
}

int main(int count, char **words) {
    if (count != 2) {
        fputs("usage: embed MINILM.pbart\n", stderr);
        return 2;
    }
    run_a_graph();
    run_minilm(words[1]);
}
