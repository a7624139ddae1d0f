#include "support/onnx_writer.h"

#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "platform/file.h"

static pb_arena *test_arena;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

static void remove_folder(void *path) {
    enum {
        OPEN_FOLDERS = 8
    };
    assert_int_equal(chdir(PB_BINARY_DIR), 0);
    assert_int_equal(nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS), 0);
}

void onnx_test_begin(pb_arena *arena) {
    test_arena = arena;
    char *folder = pb_duplicate_string(arena, PB_BINARY_DIR "/import-XXXXXX");
    assert_non_null(mkdtemp(folder));
    pb_defer(arena, remove_folder, folder);
    assert_int_equal(chdir(folder), 0);
}

/* The next word of a list, or NULL. */
static const char *next_word(const char **list) {
    size_t length = strcspn(*list, " ");
    const char *word = **list ? pb_format(test_arena, "%.*s", (int)length, *list) : NULL;
    *list += length + ((*list)[length] == ' ');
    return word;
}

/* ---- Protocol buffers ---- */

pb_bytes proto_join(const pb_bytes *parts, size_t count) {
    pb_text joined = {.arena = test_arena};
    for (size_t i = 0; i < count; i++) {
        pb_append(&joined, parts[i].data, parts[i].size);
    }
    return (pb_bytes){pb_text_string(&joined), joined.size};
}

pb_bytes proto_varint(uint64_t value) {
    uint8_t *bytes = PB_NEW(test_arena, uint8_t, 10);
    size_t size = 0;
    for (; value >= 0x80; value >>= 7) {
        bytes[size++] = (uint8_t)(value | 0x80);
    }
    bytes[size++] = (uint8_t)value;
    return (pb_bytes){bytes, size};
}

static pb_bytes key(int32_t field, int32_t wire_type) {
    return proto_varint((uint64_t)field << 3 | (uint64_t)wire_type);
}

pb_bytes proto_integer(int32_t field, int64_t value) {
    return JOIN(key(field, 0), proto_varint((uint64_t)value));
}

pb_bytes proto_integers(int32_t field, const char *values) {
    pb_bytes fields = NOTHING;
    for (const char *word = next_word(&values); word; word = next_word(&values)) {
        fields = JOIN(fields, proto_integer(field, strtoll(word, NULL, 10)));
    }
    return fields;
}

pb_bytes proto_float(int32_t field, float value) {
    return JOIN(key(field, 5), RAW(float, value));
}

pb_bytes proto_bytes(int32_t field, pb_bytes bytes) {
    return JOIN(key(field, 2), proto_varint(bytes.size), bytes);
}

pb_bytes proto_string(int32_t field, const char *string) {
    return proto_bytes(field, (pb_bytes){string, strlen(string)});
}

static pb_bytes proto_strings(int32_t field, const char *strings) {
    pb_bytes fields = NOTHING;
    for (const char *word = next_word(&strings); word; word = next_word(&strings)) {
        fields = JOIN(fields, proto_string(field, word));
    }
    return fields;
}

/* ---- ONNX ---- */

pb_bytes onnx_tensor(const char *name, int32_t type, const char *dims, pb_bytes elements) {
    return JOIN(proto_integers(1, dims), proto_integer(2, type), proto_string(8, name), elements);
}

pb_bytes onnx_raw(pb_bytes elements) {
    return proto_bytes(9, elements);
}

static pb_bytes external_entry(const char *name, const char *value) {
    return value ? proto_bytes(13, JOIN(proto_string(1, name), proto_string(2, value))) : NOTHING;
}

pb_bytes onnx_external(const char *location, const char *offset, const char *length) {
    return JOIN(external_entry("location", location), external_entry("offset", offset),
                external_entry("length", length), proto_integer(14, 1));
}

static pb_bytes shape_field(const char *dims) {
    pb_bytes shape = NOTHING;
    for (const char *word = next_word(&dims); word; word = next_word(&dims)) {
        const char *cursor = word;
        int64_t size;
        bool is_fixed = pb_parse_integer(&cursor, &size);
        shape =
            JOIN(shape, proto_bytes(1, is_fixed ? proto_integer(1, size) : proto_string(2, word)));
    }
    return proto_bytes(2, shape);
}

pb_bytes onnx_input(const char *name, int32_t type, const char *dims) {
    pb_bytes tensor = JOIN(proto_integer(1, type), dims ? shape_field(dims) : NOTHING);
    return proto_bytes(11, JOIN(proto_string(1, name), proto_bytes(2, proto_bytes(1, tensor))));
}

pb_bytes onnx_output(const char *name) {
    return proto_bytes(12, proto_string(1, name));
}

pb_bytes onnx_initializer(pb_bytes tensor) {
    return proto_bytes(5, tensor);
}

pb_bytes onnx_node(const char *op_type, const char *inputs, const char *outputs, pb_bytes more) {
    return proto_bytes(1, JOIN(proto_strings(1, inputs), proto_strings(2, outputs),
                               proto_string(4, op_type), more));
}

pb_bytes onnx_integer_attribute(const char *name, int64_t value) {
    return proto_bytes(5,
                       JOIN(proto_string(1, name), proto_integer(3, value), proto_integer(20, 2)));
}

pb_bytes onnx_graph_attribute(const char *name, pb_bytes graph) {
    return proto_bytes(5, JOIN(proto_string(1, name), proto_bytes(6, graph), proto_integer(20, 5)));
}

pb_bytes onnx_domain(const char *domain) {
    return proto_string(7, domain);
}

pb_bytes onnx_model(int64_t opset, pb_bytes graph) {
    return JOIN(proto_integer(1, 10), proto_bytes(7, graph),
                proto_bytes(8, proto_integer(2, opset)));
}

/* ---- Importing ---- */

void write_file(const char *path, pb_bytes contents) {
    assert_ok(pb_file_replace(path, &contents, 1, false));
}

static void free_options(void *options) {
    pb_options_free(options);
}

pb_options *options_from(const char *settings) {
    pb_options *options = pb_options_create();
    pb_defer(test_arena, free_options, options);
    for (const char *name = next_word(&settings); name; name = next_word(&settings)) {
        int length = (int)strcspn(settings, ";");
        pb_options_set(options, name, pb_format(test_arena, "%.*s", length, settings));
        settings += length + strspn(settings + length, "; ");
    }
    return options;
}

static void free_graph(void *graph) {
    pb_graph_free(graph);
}

pb_graph *new_graph(void) {
    pb_graph *graph = pb_graph_create();
    pb_defer(test_arena, free_graph, graph);
    return graph;
}

pb_graph *import_as(const char *path, pb_bytes model, const char *settings) {
    write_file(path, model);
    pb_graph *graph = new_graph();
    pb_import(graph, path, options_from(settings));
    return graph;
}

pb_graph *import_model(pb_bytes model, const char *settings) {
    return import_as("model.onnx", model, settings);
}

pb_error *error_of(const pb_graph *graph) {
    return pb_error_copy(pb_graph_error(graph));
}

pb_array array_of(pb_type type, const char *dims, pb_bytes elements) {
    pb_array array = {.type = type, .count = 1, .data = elements.data};
    for (const char *word = next_word(&dims); word; word = next_word(&dims)) {
        array.shape[array.rank] = strtoll(word, NULL, 10);
        array.count *= array.shape[array.rank++];
    }
    assert_int_equal((size_t)array.count * pb_type_size(type), elements.size);
    return array;
}

const char *array_text(const pb_array *array) {
    pb_text text = {.arena = test_arena};
    pb_print(&text, "%s[", pb_type_name(array->type));
    for (int32_t axis = 0; axis < array->rank; axis++) {
        pb_print(&text, "%s%" PRId64, axis ? ", " : "", array->shape[axis]);
    }
    pb_print(&text, "]");
    for (int64_t i = 0; i < array->count; i++) {
        double element = pb_bits_to_real(array->type, pb_bits_load(array->type, array->data, i));
        pb_print(&text, " %s", pb_format_real(test_arena, element, 10));
    }
    return pb_text_string(&text);
}
