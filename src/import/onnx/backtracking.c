/* Trying one translation of a node before another. */
#include "import/onnx/importer.h"

pb_onnx_mark pb_onnx_mark_here(const pb_graph *graph) {
    return (pb_onnx_mark){graph->block, pb_current_entry(graph)->effects.count, graph->origin};
}

void pb_onnx_go_back(pb_graph *graph, pb_onnx_mark mark) {
    graph->block = mark.block;
    graph->origin = mark.origin;
    pb_current_entry(graph)->effects.count = mark.effect_count;
}

const pb_error *pb_onnx_attempt(pb_graph *graph, void (*body)(void *data), void *data) {
    pb_onnx_mark mark = pb_onnx_mark_here(graph);
    pb_error *error = pb_try(graph->arena, body, data);
    if (!error) {
        return NULL;
    }
    if (pb_error_code(error) != PB_INVALID && pb_error_code(error) != PB_UNSUPPORTED) {
        pb_raise(graph->arena, error);
    }
    pb_adopt_error(graph->arena, error);
    pb_onnx_go_back(graph, mark);
    return error;
}
