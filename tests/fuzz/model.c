/* ONNX models and the text form, which pb_import tells apart. */
#include "fuzzing.h"
#include "graph/text/text_form.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    pb_graph *graph = pb_graph_create();
    pb_import(graph, as_file(data, size), NULL);
    if (!pb_is_text_form((pb_bytes){data, size})) { /* which is trusted */
        require_views_in_bounds(graph);
    }
    digest_graph(graph);
    return 0;
}
