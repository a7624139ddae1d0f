/* The op table as JSON, from which the bindings make their functions. */
#include <string.h>

#include "base/json.h"
#include "ops/ops.h"

static void write_words(pb_json json, const char *key, const char *words) {
    pb_json list = pb_json_list(json, key);
    for (char *rest = pb_duplicate_string(json.arena, words); rest && *rest;) {
        pb_json_string(list, NULL, pb_next_field(&rest, " "));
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
    (void)subject;
    pb_json list = pb_json_list(json, NULL);
    for (int32_t i = 0; i < pb_op_count; i++) {
        const pb_op_info *op = &pb_op_infos[i];
        pb_json fields = pb_json_object(list, NULL);
        pb_json_string(fields, "name", op->name);
        pb_json_string(fields, "summary", op->summary);
        pb_json_flag(fields, "several", strcmp(op->form, "SEVERAL") == 0);
        pb_json_flag(fields, "takes_list", pb_op_takes_list(op));
        write_inputs(fields, op);
        write_words(fields, "results", op->results);
        write_words(fields, "attributes", op->attributes);
    }
}

pb_error *pb_ops_describe(char **json) {
    return pb_json_export(write_ops, NULL, json);
}
