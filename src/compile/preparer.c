/* Compiles the preparer like any other graph, and makes the program's constants with it, by the
 * same code that binds weights at run time.
 *
 * With the option weights=stored it is compiled for this machine and then dropped. Otherwise it
 * stays in the program, so it is compiled for the least processor of each family that may run it.
 */
#include <string.h>

#include "compile/compilation.h"
#include "compile/dump.h"
#include "platform/processor.h"
#include "runtime/weights.h"
#include "serialize/safetensors.h"

/* Portable's targets pack in many ways. A library, though, is to load no code. */
static pb_weight_mode usual_mode(const pb_compilation *compilation) {
    const char *target;
    for (int32_t i = 0; (target = pb_options_get_nth(compilation->options, "target", i)); i++) {
        if (strncmp(target, "portable", strlen("portable")) == 0 && !compilation->library) {
            return PB_WEIGHTS_UNPACKED;
        }
    }
    return PB_WEIGHTS_STORED;
}

pb_weight_mode pb_weight_mode_from_options(const pb_compilation *compilation) {
    static const char *const names[] = {[PB_WEIGHTS_STORED] = "stored",
                                        [PB_WEIGHTS_REPLACEABLE] = "replaceable",
                                        [PB_WEIGHTS_EXTERNAL] = "external",
                                        [PB_WEIGHTS_UNPACKED] = "unpacked"};
    const char *name =
        pb_options_get(compilation->options, "weights", names[usual_mode(compilation)]);
    for (int32_t i = 0; i < PB_COUNT(names); i++) {
        if (strcmp(names[i], name) == 0) {
            return (pb_weight_mode)i;
        }
    }
    pb_fail(compilation->arena, PB_INVALID,
            "when compiling, the option 'weights' is stored, replaceable, external or unpacked, "
            "not '%s'",
            name);
}

static bool is_bindable(pb_weight_mode mode) {
    return mode == PB_WEIGHTS_REPLACEABLE || mode == PB_WEIGHTS_EXTERNAL;
}

bool pb_weights_go_by_name(const pb_compilation *compilation) {
    return is_bindable(compilation->weight_mode) || compilation->weights_path;
}

/* ---- The preparer ---- */

static const char *baseline_of(const char *architecture) {
    return strncmp(architecture, "x86", strlen("x86")) == 0 ? "x86-64-v2" : architecture;
}

static pb_target preparing_target(pb_arena *arena, const char *architecture,
                                  const pb_options *options) {
    PB_CATCH(arena, error) {
        pb_raise(arena, pb_error_wrap(error, "preparing the weights"));
    }
    pb_target target = {.backend = &pb_cpu_backend, .precision = PB_F32, .is_preparing = true};
    pb_cpu_backend.describe(arena, architecture, options, &target);
    return target;
}

static pb_target_vector choose_targets(const pb_compilation *compilation, pb_target_vector served) {
    pb_weight_mode mode = compilation->weight_mode;
    pb_arena *arena = compilation->arena;
    const char *native = baseline_of(pb_host_architecture());
    const char *foreign = NULL;
    PB_EACH (target, served) {
        if (target->backend == &pb_cpu_backend &&
            strcmp(baseline_of(target->architecture), native) != 0) {
            foreign = baseline_of(target->architecture);
        }
    }
    /* The option "cc" of a cross-compilation names a compiler whose code cannot run here. */
    const pb_options *native_options = foreign ? NULL : compilation->options;
    pb_target_vector targets = {0};
    PB_PUSH(arena, targets,
            preparing_target(arena, mode == PB_WEIGHTS_STORED ? NULL : native, native_options));
    if (foreign && mode != PB_WEIGHTS_STORED) {
        PB_PUSH(arena, targets, preparing_target(arena, foreign, compilation->options));
    }
    return targets;
}

/* The compilation's arena holds a reference to the result. */
static pb_program *compile_preparer(pb_compilation *outer, pb_target_vector targets) {
    pb_dump_graph(outer, "prepare", outer->preparation.graph);
    pb_compilation inner = {outer->arena, outer->options, .indices = outer->indices};
    pb_compile_for(&inner, outer->preparation.graph, targets);
    return inner.program;
}

/* ---- The program's tables ---- */

static const char *name_of(const pb_prepared_weight *weight) {
    return weight->leaf->kind == PB_NODE_WEIGHT ? weight->leaf->name : "";
}

static void check_names(pb_arena *arena, const pb_preparation *preparation) {
    pb_map seen = {0};
    PB_EACH (weight, preparation->weights) {
        const char *name = name_of(weight);
        if (weight->leaf->kind == PB_NODE_WEIGHT &&
            (!*name || pb_map_get(&seen, name, strlen(name), false))) {
            pb_fail(
                arena, PB_INVALID,
                "to be saved or replaced, each weight needs a name of its own, and '%s' is not one",
                name);
        }
        pb_map_set(arena, &seen, name, strlen(name), true);
    }
}

/* Gives where each weight's elements are. */
static pb_supply *declare_weights(pb_compilation *compilation) {
    pb_weight_mode mode = compilation->weight_mode;
    pb_program *program = compilation->program;
    pb_supply *supplies =
        PB_NEW(compilation->arena, pb_supply, compilation->preparation.weights.count);
    PB_EACH (weight, compilation->preparation.weights) {
        const pb_node *leaf = weight->leaf;
        pb_bytes elements = pb_node_bytes(compilation, leaf);
        pb_port port = pb_port_of(compilation, name_of(weight), leaf);
        port.initial = weight->constant;
        if ((mode == PB_WEIGHTS_UNPACKED && port.initial < 0) ||
            (mode != PB_WEIGHTS_STORED && leaf->kind == PB_NODE_LITERAL)) {
            port.initial = pb_add_constant(compilation, elements);
        } else if (mode != PB_WEIGHTS_EXTERNAL) {
            supplies[program->weights.count] = (pb_supply){
                pb_source_in_memory(compilation->arena, elements), 0, compilation->mappings};
        }
        PB_PUSH(&program->arena, program->weights, port);
    }
    return supplies;
}

static pb_stored_tensor tensor_of(const pb_compilation *compilation, const pb_node *leaf) {
    int64_t *shape = PB_NEW(compilation->arena, int64_t, PB_MAX_RANK);
    for (int32_t axis = 0; axis < leaf->shape.rank; axis++) {
        shape[axis] = pb_index_typical(compilation->indices, leaf->shape.at[axis]);
    }
    const pb_source *source =
        pb_source_in_memory(compilation->arena, pb_node_bytes(compilation, leaf));
    return (pb_stored_tensor){leaf->name,       leaf->type, pb_type_name(leaf->type),
                              leaf->shape.rank, shape,      source};
}

/* A name may come again for another value, which is then "name#2". */
static void declare_digest(pb_compilation *compilation, const pb_node *leaf, pb_map *counts) {
    pb_arena *arena = compilation->arena;
    pb_program *program = compilation->program;
    int64_t count = pb_map_get(counts, leaf->name, strlen(leaf->name), 0) + 1;
    pb_map_set(arena, counts, leaf->name, strlen(leaf->name), count);
    pb_stored_tensor tensor = tensor_of(compilation, leaf);
    tensor.name = count > 1 ? pb_format(arena, "%s#%d", leaf->name, (int)count) : leaf->name;
    pb_tensor_digest digest = pb_digest_of(arena, &tensor);
    PB_PUSH(&program->arena, program->folded,
            {pb_duplicate_string(&program->arena, digest.name),
             pb_duplicate_string(&program->arena, digest.text)});
}

void pb_declare_folded(pb_compilation *compilation, const pb_graph *graph) {
    if (!pb_weights_go_by_name(compilation)) {
        return;
    }
    pb_map counts = {0};
    PB_EACH (variable, graph->variables) { /* binding does not change what they start as */
        if (pb_node_at(graph, *variable)->data) {
            declare_digest(compilation, pb_node_at(graph, *variable), &counts);
        }
    }
    pb_map declared_weights = {0}; /* by their data, since one may be noted many times */
    PB_EACH (each, graph->folded) {
        const pb_node *leaf = *each;
        if (leaf->kind == PB_NODE_WEIGHT) {
            if (pb_map_get(&declared_weights, &leaf->data, sizeof leaf->data, false)) {
                continue;
            }
            pb_map_set(compilation->arena, &declared_weights, &leaf->data, sizeof leaf->data, true);
        }
        declare_digest(compilation, leaf, &counts);
    }
}

static void save_weights(const pb_compilation *compilation) {
    pb_checkpoint checkpoint = {.is_complete = true, .folded = compilation->program->folded};
    PB_EACH (weight, compilation->preparation.weights) {
        if (weight->leaf->kind == PB_NODE_WEIGHT) {
            PB_PUSH(compilation->arena, checkpoint.tensors, tensor_of(compilation, weight->leaf));
        }
    }
    pb_safetensors_write(compilation->arena, compilation->weights_path, &checkpoint);
}

void pb_finish_constants(pb_compilation *compilation, pb_target_vector targets) {
    pb_arena *arena = compilation->arena;
    pb_program *program = compilation->program;
    pb_weight_mode mode = compilation->weight_mode;
    program->is_unpacked = mode == PB_WEIGHTS_UNPACKED;
    if (pb_weights_go_by_name(compilation)) {
        check_names(arena, &compilation->preparation);
    }
    const pb_supply *supplies = declare_weights(compilation);
    if (program->recipes.count > 0) {
        program->preparer = compile_preparer(compilation, choose_targets(compilation, targets));
    }
    pb_constants_make(arena, program, supplies, compilation->options);
    if (compilation->weights_path) {
        save_weights(compilation);
    }

    program->is_bindable = is_bindable(mode);
    if (mode == PB_WEIGHTS_STORED) {
        program->weights.count = program->recipes.count = 0;
        program->preparer = NULL;
    } else if (program->preparer) {
        pb_adopt_program(&program->arena, pb_program_retain(program->preparer));
    }
}
