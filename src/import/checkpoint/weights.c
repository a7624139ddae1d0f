#include "import/checkpoint/weights.h"

#include <string.h>

#include "ops/math/blocks.h"
#include "ops/tensor.h"

static const char *key_of(pb_scope scope, pb_module module, const char *suffix) {
    bool is_gguf = scope.contents->is_gguf;
    const char *name = is_gguf ? module.in_gguf : module.in_folder;
    return scope.layer < 0 ? pb_format(scope.graph->arena, "%s.%s", name, suffix)
                           : pb_format(scope.graph->arena, "%s.%d.%s.%s",
                                       is_gguf ? "blk" : "layers", (int)scope.layer, name, suffix);
}

static const pb_model_tensor *find_weight(pb_scope scope, pb_module module) {
    return pb_find_tensor(scope.contents, key_of(scope, module, "weight"));
}

static const pb_model_tensor *require_weight(pb_scope scope, pb_module module, const int64_t *shape,
                                             int32_t rank) {
    return pb_require_tensor(scope.contents, key_of(scope, module, "weight"), shape, rank);
}

bool pb_has_module(pb_scope scope, pb_module module) {
    return find_weight(scope, module) != NULL;
}

static bool are_stored_alike(const pb_model_tensor *a, const pb_model_tensor *b) {
    return a->type == b->type && a->blocks == b->blocks;
}

bool pb_modules_are_equal(pb_scope scope, pb_module a, pb_module b) {
    const pb_model_tensor *first = find_weight(scope, a);
    const pb_model_tensor *second = find_weight(scope, b);
    return first && second && are_stored_alike(first, second) &&
           first->bytes.size == second->bytes.size &&
           memcmp(first->bytes.data, second->bytes.data, first->bytes.size) == 0;
}

/* ---- Values ---- */

static pb_value stored(pb_graph *graph, const pb_model_tensor *tensor) {
    int64_t sizes[PB_MOST_STORED_AXES];
    pb_stored_shape(tensor, sizes);
    pb_tuple shape = pb_tuple_of_constants(graph->indices, sizes, tensor->rank);
    return pb_node_weight(graph, tensor->name, tensor->type, &shape, tensor->bytes.data);
}

/* The f32 weights that rows of a tensor's stored form stand for. */
static pb_value decoded(pb_graph *graph, const pb_model_tensor *tensor, pb_value rows) {
    return tensor->blocks ? pb_dequantize_blocks(graph, tensor->blocks, rows) : widen(graph, rows);
}

static pb_value vector_of(pb_scope scope, const char *key, int64_t size) {
    const pb_model_tensor *tensor = pb_require_tensor(scope.contents, key, &size, 1);
    return decoded(scope.graph, tensor, stored(scope.graph, tensor));
}

pb_value pb_module_vector(pb_scope scope, pb_module module, int64_t size) {
    return vector_of(scope, key_of(scope, module, "weight"), size);
}

pb_value pb_module_rows(pb_scope scope, pb_module module, int64_t rows, int64_t width,
                        pb_value ids) {
    pb_graph *graph = scope.graph;
    const pb_model_tensor *table = require_weight(scope, module, (int64_t[]){rows, width}, 2);
    return pb_take(graph, decoded(graph, table, stored(graph, table)), ids, 0);
}

/* ---- Products ---- */

static int64_t last_size(const pb_graph *graph, pb_value x) {
    return pb_index_typical(graph->indices, extent_of(graph, x, rank_of(graph, x) - 1));
}

static pb_value concatenated(pb_graph *graph, const pb_value *parts, int32_t count, int32_t axis) {
    return count == 1 ? parts[0] : pb_node_concat(graph, parts, count, axis);
}

/* Neighbours that are stored alike make one product, and so one launch. */
static pb_value multiply_all(pb_scope scope, const pb_module *modules, const int64_t *outputs,
                             int32_t count, pb_value x) {
    pb_graph *graph = scope.graph;
    pb_value_vector matrices = {0};
    pb_value_vector products = {0};
    for (int32_t i = 0; i < count; i++) {
        const pb_model_tensor *tensor =
            require_weight(scope, modules[i], (int64_t[]){outputs[i], last_size(graph, x)}, 2);
        PB_PUSH(graph->arena, matrices, stored(graph, tensor));
        const pb_model_tensor *next = i + 1 < count ? find_weight(scope, modules[i + 1]) : NULL;
        if (!next || !are_stored_alike(tensor, next)) {
            pb_value matrix =
                decoded(graph, tensor, concatenated(graph, matrices.items, matrices.count, 0));
            PB_PUSH(graph->arena, products, pb_rounded_product(graph, x, matrix));
            matrices.count = 0;
        }
    }
    return concatenated(graph, products.items, products.count, 1);
}

pb_value pb_apply_linear(pb_scope scope, const pb_module *modules, const int64_t *outputs,
                         int32_t count, pb_value x) {
    pb_graph *graph = scope.graph;
    pb_value y = multiply_all(scope, modules, outputs, count, x);
    if (!pb_find_tensor(scope.contents, key_of(scope, modules[0], "bias"))) {
        return y;
    }
    pb_value *biases = PB_NEW(graph->arena, pb_value, count);
    for (int32_t i = 0; i < count; i++) {
        biases[i] = vector_of(scope, key_of(scope, modules[i], "bias"), outputs[i]);
    }
    return add(graph, y, concatenated(graph, biases, count, 0));
}

pb_value pb_expert_matrices(pb_scope scope, pb_module module, const int64_t shape[3]) {
    pb_graph *graph = scope.graph;
    if (scope.contents->is_gguf) {
        const pb_model_tensor *all = require_weight(scope, module, shape, 3);
        return decoded(graph, all, stored(graph, all));
    }
    pb_value *matrices = PB_NEW(graph->arena, pb_value, shape[0]);
    for (int32_t i = 0; i < shape[0]; i++) {
        pb_module own = {pb_format(graph->arena, "mlp.experts.%d.%s", i, module.in_folder)};
        matrices[i] = stored(graph, require_weight(scope, own, shape + 1, 2));
    }
    return widen(graph, pb_stack(graph, matrices, (int32_t)shape[0], 0));
}
