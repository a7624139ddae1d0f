/* The op table as JSON, from which the bindings make their functions. */
#include <string.h>

#include "base/json.h"
#include "ops/signature.h"

static void write_words(pb_json *json, const char *key, const char *words) {
    pb_json_open(json, key, '[');
    for (const char *word = words; *word; word += strspn(word, " ")) {
        int size = (int)strcspn(word, " ");
        pb_json_string(json, NULL, pb_format(json->text.arena, "%.*s", size, word));
        word += size;
    }
    pb_json_close(json, ']');
}

static void write_inputs(pb_json *json, const pb_op_info *op) {
    pb_json_open(json, "inputs", '[');
    pb_op_input input;
    for (int32_t i = 0; !pb_op_takes_list(op) && pb_op_input_at(op, i, &input); i++) {
        pb_json_open(json, NULL, '{');
        pb_json_string(json, "name",
                       pb_format(json->text.arena, "%.*s", input.name_size, input.name));
        pb_json_literal(json, "optional", input.optional ? "true" : "false");
        pb_json_literal(json, "known", input.known ? "true" : "false");
        pb_json_close(json, '}');
    }
    pb_json_close(json, ']');
}

static void write_ops(pb_json *json, const void *subject) {
    static const struct {
        const char *form, *summary;
    } rows[] = {
#define X(form, name, onnx_name, inputs, results, attributes, summary) {#form, summary},
        PB_OPS(X)
#undef X
    };
    (void)subject;
    pb_json_open(json, NULL, '[');
    for (int32_t i = 0; i < pb_op_count; i++) {
        const pb_op_info *op = &pb_op_infos[i];
        pb_json_open(json, NULL, '{');
        pb_json_string(json, "name", op->name);
        pb_json_string(json, "summary", rows[i].summary);
        pb_json_literal(json, "several", strcmp(rows[i].form, "SEVERAL") == 0 ? "true" : "false");
        pb_json_literal(json, "takes_list", pb_op_takes_list(op) ? "true" : "false");
        write_inputs(json, op);
        write_words(json, "results", op->results);
        write_words(json, "attributes", op->attributes);
        pb_json_close(json, '}');
    }
    pb_json_close(json, ']');
}

pb_error *pb_ops_describe(char **json) {
    return pb_json_export(write_ops, NULL, json);
}
