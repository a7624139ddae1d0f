/* ONNX models and the text form, which pb_import tells apart. */
#include "fuzzing.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    pb_graph *graph = pb_graph_create();
    pb_import(graph, as_file(data, size), NULL);
    digest_graph(graph);
    return 0;
}
