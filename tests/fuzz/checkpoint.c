/* A GGUF file; or a folder, as config.json, a zero byte and the weights. Those are the index of
 * shards if they are JSON. */
#include <string.h>

#include "base/file_kind.h"
#include "fuzzing.h"
#include "graph/graph.h"
#include "platform/folder.h"

static void write_file(pb_arena *arena, const char *folder, const char *name, pb_bytes contents) {
    const char *path = pb_format(arena, "%s/%s", folder, name);
    pb_raise_if(arena, pb_file_replace(path, &contents, 1, false));
}

static const char *as_folder(pb_arena *arena, const uint8_t *data, size_t size) {
    const char *folder = pb_temporary_folder(arena);
    size_t length = strnlen((const char *)data, size);
    size_t skipped = length + (length < size);
    pb_bytes weights = {data + skipped, size - skipped};
    write_file(arena, folder, "config.json", (pb_bytes){data, length});
    write_file(arena, folder,
               pb_starts_as_json(weights) ? "model.safetensors.index.json" : "model.safetensors",
               weights);
    return folder;
}

/* Every weight must lie within its file. */
static void read_weights(void *data) {
    const pb_graph *graph = data;
    pb_graph_verify(graph);
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        if (node->kind == PB_NODE_WEIGHT) {
            pb_duplicate(graph->arena, node->data, (size_t)pb_value_size(graph, value),
                         pb_type_size(node->type));
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    PB_LOCAL_ARENA(arena);
    PB_CATCH(&arena, error) {
        survives(error);
        return 0;
    }
    bool is_gguf = pb_starts_as_gguf((pb_bytes){data, size});
    const char *path = is_gguf ? as_file(data, size) : as_folder(&arena, data, size);
    pb_graph *graph = pb_graph_create();
    pb_import(graph, path, NULL);
    if (survives(pb_error_copy(pb_graph_error(graph)))) {
        survives(pb_try(graph->arena, read_weights, graph));
    }
    pb_graph_free(graph);
    return 0;
}
