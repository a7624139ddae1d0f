/* usage: program ARTIFACT VARIABLES [save]
 *
 * Builds a model with a symbolic size, a weight, a variable and a loop. Prints two runs of it, and
 * two of the artifact that go on from the variables' file. `save` first writes both files. */
#include <pb.h>
#include <stdio.h>
#include <stdlib.h>

static void require(pb_error *error) {
    if (error) {
        printf("%d %s\n", pb_error_code(error), pb_error_message(error));
        exit(1);
    }
}

static void twice(void *user, pb_graph *graph, const pb_value *carried, pb_value *next) {
    (void)user;
    next[0] = carried[0];
    next[1] = pb_op(graph, "add", (pb_value[]){carried[1], carried[1]}, 2, NULL, NULL, 0);
}

static pb_program *build(void) {
    const float w[] = {1, -1, 2, 0, 3, 1};
    pb_graph *graph = pb_graph_create();
    pb_value factors[] = {
        pb_input(graph, "x", PB_F32, (pb_dim[]){pb_graph_dim(graph, "n", 1, 1, 9), 3}, 2),
        pb_weight(graph, "w", PB_F32, (pb_dim[]){3, 2}, 2, w, sizeof w)};
    pb_value total = pb_variable(graph, "total", PB_F32, NULL, 0, NULL, 0);
    pb_value state[] = {pb_scalar(graph, PB_BOOL, 1),
                        pb_op(graph, "matmul", factors, 2, NULL, NULL, 0)};
    pb_loop(graph, pb_scalar(graph, PB_I64, 3), state, twice, NULL, state, 2);
    pb_assign(graph, total, pb_op(graph, "reduce_sum", &state[1], 1, "keepdims=0", NULL, 0));
    pb_output(graph, "y", pb_op(graph, "sub", (pb_value[]){state[1], total}, 2, NULL, NULL, 0));

    pb_options *options = pb_options_create();
    pb_options_set(options, "target", "cpu:x86-64-v2");
    pb_options_set(options, "weights", "replaceable");
    pb_program *program;
    require(pb_compile(graph, options, &program));
    pb_options_free(options);
    pb_graph_free(graph);
    return program;
}

static void print_runs(pb_program *program, const char *from, const char *to) {
    const float x[] = {1, 2, 3, 0, 0, 1};
    float y[4];
    pb_context *context;
    require(pb_context_create(program, NULL, &context));
    require(from ? pb_variables_load(context, from) : NULL);
    require(pb_set_shape(context, 0, 0, (int64_t[]){2, 3}, 2));
    for (int run = 0; run < 2; run++) {
        require(pb_run(context, 0, &(pb_bytes){x, sizeof x}, 1, &(pb_buffer){y, sizeof y}, 1));
        printf("%g %g %g %g\n", y[0], y[1], y[2], y[3]);
    }
    require(to ? pb_variables_save(context, to) : NULL);
    pb_context_free(context);
    pb_program_free(program);
}

int main(int count, char **words) {
    pb_program *program = build();
    require(count > 3 ? pb_save(program, words[1]) : NULL);
    print_runs(program, NULL, count > 3 ? words[2] : NULL);
    require(pb_load(words[1], NULL, &program));
    print_runs(program, words[2], NULL);
}
