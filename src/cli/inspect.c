/* pb inspect: prints the library's description of an artifact or of a model, which have the same
 * form, as it is or as tables. pb devices does the same for that of the devices. */
#include <stdio.h>
#include <string.h>

#include "base/file_kind.h"
#include "files.h"
#include "model.h"
#include "table.h"

/* Such as "batch x 3 x 224 x 224". */
static const char *described_shape(const cJSON *shape) {
    const char *text = "scalar";
    const cJSON *size = NULL;
    cJSON_ArrayForEach(size, shape) {
        const char *word =
            cJSON_IsString(size) ? size->valuestring : format_text("%.0f", size->valuedouble);
        text = size == shape->child ? word : format_text("%s x %s", text, word);
    }
    return text;
}

static void add_tensors(table *rows, const char *role, const cJSON *tensors) {
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, tensors) {
        add_row(rows, role, json_string(item, "name"), json_string(item, "type"),
                described_shape(json_member(item, "shape")));
    }
}

static void print_entry(const cJSON *entry, const cJSON *variables) {
    printf("entry point %s\n", json_string(entry, "name"));
    table rows = {"llll"};
    add_tensors(&rows, "input", json_member(entry, "inputs"));
    add_tensors(&rows, "output", json_member(entry, "outputs"));
    add_tensors(&rows, "variable", variables);
    print_table(&rows);
}

static const char *count_text(const cJSON *object, const char *key) {
    return format_text("%.0f", json_number(object, key));
}

static void print_dimensions(const cJSON *dimensions) {
    puts("dimensions");
    table rows = {"lrrr"};
    add_row(&rows, "name", "minimum", "typical", "maximum");
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, dimensions) {
        add_row(&rows, json_string(item, "name"), count_text(item, "minimum"),
                count_text(item, "typical"),
                json_number(item, "maximum") == PB_UNBOUNDED ? "none"
                                                             : count_text(item, "maximum"));
    }
    print_table(&rows);
}

static void print_targets(const cJSON *targets) {
    puts("targets");
    table rows = {"lrrl"};
    add_row(&rows, "name", "launches", "workspace", "compiled by");
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, targets) {
        add_row(&rows, json_string(item, "name"), count_text(item, "launches"),
                size_text(json_number(item, "workspace_bytes")), json_string(item, "toolchain"));
    }
    print_table(&rows);
}

/* A value may be a whole vocabulary, so only the start of its first line shows. */
static void print_metadata(const cJSON *metadata) {
    const size_t most_shown = 72;
    puts("metadata");
    table rows = {"ll"};
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, metadata) {
        const char *value = item->valuestring;
        size_t shown = strcspn(value, "\r\n");
        while (shown > most_shown || (shown > 0 && (value[shown] & 0xc0) == 0x80)) {
            shown--; /* to the start of a character of UTF-8 */
        }
        add_row(&rows, item->string,
                format_text("%.*s%s", (int)shown, value, value[shown] ? "... (see --json)" : ""));
    }
    print_table(&rows);
}

static void print_description(const cJSON *description) {
    const cJSON *entry = NULL;
    cJSON_ArrayForEach(entry, json_member(description, "entries")) {
        print_entry(entry, json_member(description, "variables"));
    }
    if (cJSON_GetArraySize(json_member(description, "dimensions")) > 0) {
        print_dimensions(json_member(description, "dimensions"));
    }
    if (cJSON_GetArraySize(json_member(description, "metadata")) > 0) {
        print_metadata(json_member(description, "metadata"));
    }
    if (json_member(description, "targets")) {
        print_targets(json_member(description, "targets"));
    }
    if (json_member(description, "nodes")) {
        printf("nodes: %s\n", count_text(description, "nodes"));
    }
    printf("weights: %s\n", size_text(json_number(description, "weight_bytes")));
    if (cJSON_IsTrue(json_member(description, "needs_weights"))) {
        puts("Its weights are external: give them with --weights. --json lists them.");
    }
}

static bool is_artifact(const char *path) {
    if (has_suffix(path, ".pbart")) {
        return true;
    }
    if (is_stream(path)) {
        return pb_starts_as_artifact(read_file(path));
    }
    char start[PB_TELLING_BYTES];
    FILE *file = fopen(path, "rb");
    size_t size = file ? fread(start, 1, sizeof start, file) : 0;
    if (file) {
        fclose(file);
    }
    return pb_starts_as_artifact((pb_bytes){start, size});
}

/* NULL if the file is not an artifact, and so may be a model. */
static const pb_program *load_if_artifact(const arguments *call) {
    if (!is_artifact(call->path)) {
        return NULL;
    }
    pb_options *options = options_from_flags(call, PB_FOR_LOAD);
    /* Every byte is still checked, but none is copied. */
    pb_options_set(options, "map", is_stream(call->path) ? "off" : "on");
    return load_artifact(call->path, options);
}

void inspect_command(const arguments *call) {
    bool as_json = flag_value(call, "--json") != NULL;
    bool as_dot = flag_value(call, "--dot") != NULL;
    if (as_json && as_dot) {
        fail_usage("give either --json or --dot");
    }

    const pb_program *program = load_if_artifact(call);
    char *text = NULL;
    if (program && as_dot) {
        fail("an artifact holds kernels, not the graph; give --dot the model that %s came from",
             call->path);
    }
    if (program) {
        require(pb_program_describe(program, &text));
    } else {
        const pb_graph *graph = import_model(call->path, import_options(call));
        require(pb_graph_describe(graph, as_dot ? "dot" : "json", &text));
    }
    if (as_json || as_dot) {
        print_lines(keep(text));
    } else {
        print_description(parse_description(text));
    }
}

void devices_command(const arguments *call) {
    char *text = NULL;
    require(pb_devices_describe(&text));
    if (flag_value(call, "--json")) {
        print_lines(keep(text));
        return;
    }
    table rows = {"ll"};
    const cJSON *devices = parse_description(text);
    const cJSON *device = NULL;
    cJSON_ArrayForEach(device, devices) {
        const char *reason = json_string(device, "unavailable");
        add_row(&rows, json_string(device, "name"),
                *reason ? format_text("unavailable: %s", reason)
                        : json_string(device, "description"));
    }
    print_table(&rows);
}
