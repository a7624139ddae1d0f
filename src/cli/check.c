/* pb check: compares a compiled model with the reference interpreter.
 *
 * pb_check runs symbolic dimensions at their typical sizes. So where an input file has another
 * size, the model is imported again with that dimension fixed. Inputs with no file are random. */
#include <inttypes.h>
#include <string.h>

#include "files.h"
#include "model.h"
#include "platform/standalone.h"
#include "tensor.h"

static const cJSON *first_entry(const cJSON *model) {
    return cJSON_GetArrayItem(json_member(model, "entries"), 0);
}

/* The symbolic dimension that an entry of a described shape names, or NULL. */
static const cJSON *dimension_of(const cJSON *model, const cJSON *size) {
    const char *name = cJSON_GetStringValue(size);
    return name ? json_find_named(json_member(model, "dimensions"), name) : NULL;
}

static tensor typical_tensor(const cJSON *model, const cJSON *input) {
    tensor value = {.type = pb_type_find(json_string(input, "type"))};
    const cJSON *size = NULL;
    cJSON_ArrayForEach(size, json_member(input, "shape")) {
        const cJSON *dimension = dimension_of(model, size);
        if (!dimension && !cJSON_IsNumber(size)) {
            fail("the size \"%s\" of the input \"%s\" is not known; fix it with --shape",
                 cJSON_GetStringValue(size), json_string(input, "name"));
        }
        double extent = dimension ? json_number(dimension, "typical") : size->valuedouble;
        value.shape[value.rank++] = (int64_t)extent;
    }
    return value;
}

/* Says whether it had to fix any. */
static bool fix_dimensions(const cJSON *model, const cJSON *input, const tensor *value,
                           pb_options *options) {
    bool fixed = false;
    for (size_t axis = 0; axis < value->rank; axis++) {
        const cJSON *size = cJSON_GetArrayItem(json_member(input, "shape"), (int)axis);
        const cJSON *dimension = dimension_of(model, size);
        if (dimension && (int64_t)json_number(dimension, "typical") != value->shape[axis]) {
            pb_options_set(options, "dim",
                           format_text("%s=%" PRId64, size->valuestring, value->shape[axis]));
            fixed = true;
        }
    }
    return fixed;
}

/* `given` has data if `path` is not NULL. */
static pb_bytes input_bytes(const cJSON *model, const cJSON *input, const char *path,
                            const tensor *given, uint64_t seed) {
    tensor wanted = typical_tensor(model, input);
    if (!path) {
        fill_at_random(&wanted, seed);
    } else if (strcmp(shape_text(given), shape_text(&wanted)) != 0) {
        fail("%s has the shape %s, but the input \"%s\" has %s", path, shape_text(given),
             json_string(input, "name"), shape_text(&wanted));
    }
    return (pb_bytes){path ? given->data : wanted.data, tensor_size(&wanted)};
}

void check_command(const arguments *call) {
    pb_options *options = import_options(call);
    const pb_graph *graph = import_model(call->path, options);
    const cJSON *model = describe_graph(graph);
    const cJSON *inputs = json_member(first_entry(model), "inputs");
    const char **paths = values_by_input(call, "--input", first_entry(model));
    int count = cJSON_GetArraySize(inputs);

    tensor *given = allocate(count, sizeof *given);
    bool must_import_again = false;
    for (int i = 0; i < count; i++) {
        if (!paths[i]) {
            continue;
        }
        const cJSON *input = cJSON_GetArrayItem(inputs, i);
        pb_type type = pb_type_find(json_string(input, "type"));
        size_t rank = (size_t)cJSON_GetArraySize(json_member(input, "shape"));
        given[i] = read_input(json_string(input, "name"), type, rank, paths[i]);
        must_import_again |= fix_dimensions(model, input, &given[i], options);
    }
    if (must_import_again) {
        graph = import_model(call->path, options);
        model = describe_graph(graph);
        inputs = json_member(first_entry(model), "inputs");
    }

    pb_bytes *data = allocate(count, sizeof *data);
    for (int i = 0; i < count; i++) {
        data[i] = input_bytes(model, cJSON_GetArrayItem(inputs, i), paths[i], &given[i], i);
    }
    pb_confine_temporary_files(&command_arena);
    char *report = NULL;
    require(pb_check(graph, compile_options(call, PB_FOR_CONTEXT), data, count, &report));
    clear_progress();
    print_lines(keep(report));
}
