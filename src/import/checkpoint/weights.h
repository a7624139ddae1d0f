/* A checkpoint's tensors as values of a graph. They stay in the type that they are stored in, and
 * are widened where they are used. */
#ifndef PB_IMPORT_CHECKPOINT_WEIGHTS_H
#define PB_IMPORT_CHECKPOINT_WEIGHTS_H

#include "import/checkpoint/contents.h"

/* A module's name in a folder, and in GGUF. Its tensors add ".weight" and ".bias" to that. */
typedef struct pb_module {
    const char *in_folder, *in_gguf;
} pb_module;

/* The modules of a layer, or with the layer -1 those outside all layers. */
typedef struct pb_scope {
    pb_graph *graph;
    pb_contents *contents;
    int64_t layer;
} pb_scope;

bool pb_has_module(pb_scope scope, pb_module module);

/* Whether two modules have the same weights. */
bool pb_modules_are_equal(pb_scope scope, pb_module a, pb_module b);

/* f32[size] */
pb_value pb_module_vector(pb_scope scope, pb_module module, int64_t size);

/* f32[..., width]: rows of a table of so many. */
pb_value pb_module_rows(pb_scope scope, pb_module module, int64_t rows, int64_t width,
                        pb_value ids);

/* Applies `count` linear modules to x[T, inputs], each with its bias if it has one, and gives their
 * results side by side. */
pb_value pb_apply_linear(pb_scope scope, const pb_module *modules, const int64_t *outputs,
                         int32_t count, pb_value x);

/* f32 of `shape`: [experts, outputs, inputs]. A folder has a module for each expert, and GGUF one
 * for all. */
pb_value pb_expert_matrices(pb_scope scope, pb_module module, const int64_t shape[3]);

#endif
