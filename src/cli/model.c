/* Imports and loads through the library, and matches flags with the inputs that it describes. */
#include "model.h"

#include <string.h>

#include "files.h"
#include "tensor.h"

pb_options *import_options(const arguments *call) {
    pb_options *options = options_from_flags(call, FOR_IMPORT);
    pb_options_set(options, "map", "on"); /* the process is our own, and the graph is short-lived */
    const binding *constant = flag_bindings(call, "--constant", NULL);
    for (; constant->name; constant++) {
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
    pb_options *options = options_from_flags(call, FOR_COMPILE | other_uses);
    const binding *sample = repeated_bindings(call, "--sample", NULL);
    for (; sample->name; sample++) {
        tensor value = read_tensor(sample->value);
        pb_options_add_sample(options, sample->name, value.type, value.shape, value.rank,
                              value.data, tensor_size(&value));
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
    for (const binding *given = flag_bindings(call, flag, inputs); given->name; given++) {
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
