/* The definitions of custom ops. */
#include <stdlib.h>
#include <string.h>

#include "fuzzing.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    pb_graph *graph = pb_graph_create();
    pb_dim n = pb_graph_dim(graph, "n", 0, 4, 9);
    pb_value inputs[] = {pb_input(graph, "a", PB_F32, (pb_dim[]){n, 5}, 2),
                         pb_input(graph, "b", PB_F32, (pb_dim[]){5, 3}, 2),
                         pb_input(graph, "c", PB_I64, &n, 1)};
    pb_define_ops(graph, text);
    pb_output(graph, "y", pb_op(graph, "f", inputs, 3, NULL, NULL, 0));
    require_views_in_bounds(graph);
    digest_graph(graph);
    free(text);
    return 0;
}
