/* The op table as JSON, from which the bindings make their functions. */
#include <string.h>

#include "base/json.h"
#include "ops/signature.h"

static void write_words(pb_json json, const char *key, const char *words) {
    pb_json list = pb_json_list(json, key);
    for (const char *word = words; *word; word += strspn(word, " ")) {
        int size = (int)strcspn(word, " ");
        pb_json_string(list, NULL, pb_format(json.arena, "%.*s", size, word));
        word += size;
    }
}

static void write_inputs(pb_json json, const pb_op_info *op) {
    pb_json list = pb_json_list(json, "inputs");
    pb_op_input input;
    for (int32_t i = 0; !pb_op_takes_list(op) && pb_op_input_at(op, i, &input); i++) {
        pb_json fields = pb_json_object(list, NULL);
        pb_json_string(fields, "name", pb_format(json.arena, "%.*s", input.name_size, input.name));
        pb_json_flag(fields, "optional", input.optional);
        pb_json_flag(fields, "known", input.known);
    }
}

static void write_ops(pb_json json, const void *subject) {
    static const struct {
        const char *form, *summary;
    } rows[] = {
#define X(form, name, onnx_name, inputs, results, attributes, summary) {#form, summary},
        PB_OPS(X)
#undef X
    };
    (void)subject;
    pb_json list = pb_json_list(json, NULL);
    for (int32_t i = 0; i < pb_op_count; i++) {
        const pb_op_info *op = &pb_op_infos[i];
        pb_json fields = pb_json_object(list, NULL);
        pb_json_string(fields, "name", op->name);
        pb_json_string(fields, "summary", rows[i].summary);
        pb_json_flag(fields, "several", strcmp(rows[i].form, "SEVERAL") == 0);
        pb_json_flag(fields, "takes_list", pb_op_takes_list(op));
        write_inputs(fields, op);
        write_words(fields, "results", op->results);
        write_words(fields, "attributes", op->attributes);
    }
}

pb_error *pb_ops_describe(char **json) {
    return pb_json_export(write_ops, NULL, json);
}
