/* Imports and loads through the library, and matches flags with the inputs that it describes. */
#include "model.h"

#include <string.h>

#include "files.h"
#include "tensor.h"

/* A flag's value of the form NAME=VALUE. */
typedef struct binding {
    const char *name;
    const char *value;
} binding;

typedef PB_VECTOR(binding) binding_vector;

/* A tensor's name may hold "=", and so may a path. The one that splits them is the last that
 * follows the name of a described tensor, or else the last before the path of a file, or else the
 * last. `tensors` is NULL where they are not known yet. */
static binding split_binding(const char *text, const cJSON *tensors) {
    const char *chosen = strrchr(text, '=');
    int best = 0;
    for (const char *equals = strchr(text, '='); equals; equals = strchr(equals + 1, '=')) {
        const char *name = format_text("%.*s", (int)(equals - text), text);
        int fit = 2 * (json_find_named(tensors, name) != NULL) + file_exists(equals + 1);
        if (fit > 0 && fit >= best) {
            chosen = equals;
            best = fit;
        }
    }
    return (binding){format_text("%.*s", (int)(chosen - text), text), chosen + 1};
}

static binding_vector distinct_bindings(const arguments *call, const char *flag,
                                        const cJSON *tensors) {
    binding_vector bindings = {0};
    text_vector values = flag_values(call, flag);
    PB_EACH (value, values) {
        binding later = split_binding(*value, tensors);
        PB_EACH (earlier, bindings) {
            if (strcmp(earlier->name, later.name) == 0) {
                fail_usage("%s gives \"%s\" twice", flag, later.name);
            }
        }
        PB_PUSH(&command_arena, bindings, later);
    }
    return bindings;
}

pb_options *import_options(const arguments *call) {
    pb_options *options = options_from_flags(call, PB_FOR_IMPORT);
    pb_options_set(options, "map", "on"); /* the process is our own, and the graph is short-lived */
    binding_vector constants = distinct_bindings(call, "--constant", NULL);
    PB_EACH (constant, constants) {
        if (is_written_out(constant->value)) {
            pb_options_set(options, "constant",
                           format_text("%s=%s", constant->name, constant->value));
            continue;
        }
        tensor value = read_tensor(constant->value);
        pb_options_set_constant(options, constant->name, value.type, value.shape, value.rank,
                                value.data, tensor_size(&value));
    }
    return options;
}

pb_options *compile_options(const arguments *call, unsigned other_uses) {
    pb_options *options = options_from_flags(call, PB_FOR_COMPILE | other_uses);
    text_vector samples = flag_values(call, "--sample");
    PB_EACH (text, samples) {
        binding sample = split_binding(*text, NULL);
        tensor value = read_tensor(sample.value);
        pb_options_add_sample(options, sample.name, value.type, value.shape, value.rank, value.data,
                              tensor_size(&value));
    }
    return options;
}

static void release_graph(void *graph) {
    pb_graph_free(graph);
}

const pb_graph *import_model(const char *path, const pb_options *options) {
    pb_graph *graph = pb_graph_create();
    pb_defer(&command_arena, release_graph, graph);
    if (is_stream(path)) {
        pb_bytes contents = read_file(path);
        pb_import_memory(graph, contents.data, contents.size, options);
    } else {
        pb_import(graph, path, options);
    }
    clear_progress();
    if (pb_graph_error(graph)) {
        fail("%s", pb_error_message(pb_graph_error(graph)));
    }
    for (int32_t i = 0; pb_graph_file(graph, i); i++) {
        const char *file = pb_graph_file(graph, i);
        declare_input(file, strcmp(file, path) == 0 ? "the model" : "a file that the model needs");
    }
    return graph;
}

static void release_program(void *program) {
    pb_program_free(program);
}

const pb_program *keep_program(pb_program *program) {
    pb_defer(&command_arena, release_program, program);
    return program;
}

const pb_program *load_artifact(const char *path, const pb_options *options) {
    pb_program *program = NULL;
    declare_input(path, "the artifact");
    if (is_stream(path)) {
        pb_bytes contents = read_file(path);
        require(pb_load_memory(contents.data, contents.size, options, &program));
    } else {
        require(pb_load(path, options, &program));
    }
    clear_progress();
    return keep_program(program);
}

cJSON *describe_graph(const pb_graph *graph) {
    char *text = NULL;
    require(pb_graph_describe(graph, "json", &text));
    return parse_description(text);
}

cJSON *describe_program(const pb_program *program) {
    char *text = NULL;
    require(pb_program_describe(program, &text));
    return parse_description(text);
}

const char *names_of(const cJSON *list) {
    const char *names = "none";
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, list) {
        const char *name = format_text("\"%s\"", json_string(item, "name"));
        names = item == list->child ? name : format_text("%s, %s", names, name);
    }
    return names;
}

const char **values_by_input(const arguments *call, const char *flag, const cJSON *entry) {
    const cJSON *inputs = json_member(entry, "inputs");
    const char **values = allocate(cJSON_GetArraySize(inputs), sizeof *values);
    binding_vector bindings = distinct_bindings(call, flag, inputs);
    PB_EACH (given, bindings) {
        const cJSON *input = inputs->child;
        const char **value = values;
        for (; input && strcmp(json_string(input, "name"), given->name) != 0; input = input->next) {
            value++;
        }
        if (!input) {
            fail("%s: %s has no input \"%s\"; it has %s", flag, call->path, given->name,
                 names_of(inputs));
        }
        *value = given->value;
    }
    return values;
}
