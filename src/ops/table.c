/* The op table as data, and applying a row: check the call against the row's signature, then hand
 * it to the row's builder. */
#include <string.h>

#include "ops/call.h"

const pb_op_info pb_op_infos[] = {
#define X(form, name, onnx_name, inputs, results, attributes, summary)                             \
    {#name, #onnx_name, #inputs, results, attributes, #form, summary, pb_op_##name},
    PB_OPS(X)
#undef X
};

const int32_t pb_op_count = PB_COUNT(pb_op_infos);

const pb_op_info *pb_op_find(const char *name) {
    for (int32_t i = 0; i < pb_op_count; i++) {
        if (strcmp(pb_op_infos[i].name, name) == 0) {
            return &pb_op_infos[i];
        }
    }
    return NULL;
}

const pb_op_info *pb_op_find_onnx(const char *onnx_name) {
    for (int32_t i = 0; *onnx_name && i < pb_op_count; i++) {
        if (strcmp(pb_op_infos[i].onnx_name, onnx_name) == 0) {
            return &pb_op_infos[i];
        }
    }
    return NULL;
}

const pb_op_info *pb_op_named(pb_graph *graph, const char *name) {
    const pb_op_info *op = pb_op_find(name);
    if (op) {
        return op;
    }
    const char *names[PB_COUNT(pb_op_infos)];
    for (int32_t i = 0; i < pb_op_count; i++) {
        names[i] = pb_op_infos[i].name;
    }
    op = pb_op_find_onnx(name);
    const char *nearest = op ? op->name : pb_nearest_word(name, names, pb_op_count);
    if (nearest) {
        pb_graph_fail(graph, PB_INVALID, "unknown op '%s'; did you mean '%s'?", name, nearest);
    }
    pb_graph_fail(graph, PB_INVALID, "unknown op '%s'; pb_ops.h lists the ops", name);
}

bool pb_op_takes_list(const pb_op_info *op) {
    return strcmp(op->inputs, "(inputs)") == 0;
}

bool pb_op_input_at(const pb_op_info *op, int32_t position, pb_op_input *input) {
    static const char separators[] = "(, )";
    static const char known_mark[] = "known_";
    static const char optional_mark[] = "_or_none";

    const char *word = op->inputs;
    size_t size = 0;
    for (int32_t i = 0; i <= (pb_op_takes_list(op) ? 0 : position); i++) {
        word += size + strspn(word + size, separators);
        size = strcspn(word, separators);
        if (size == 0) {
            return false;
        }
    }
    size_t prefix = strlen(known_mark);
    size_t suffix = strlen(optional_mark);
    input->known = strncmp(word, known_mark, prefix) == 0;
    input->optional = size > suffix && strncmp(word + size - suffix, optional_mark, suffix) == 0;
    input->name = word + (input->known ? prefix : 0);
    input->name_size = (int32_t)(word + size - input->name - (input->optional ? suffix : 0));
    return true;
}

int32_t pb_op_result_limit(const pb_op_info *op) {
    if (strstr(op->results, "...")) {
        return INT32_MAX;
    }
    int32_t count = 1;
    for (const char *space = strchr(op->results, ' '); space; space = strchr(space + 1, ' ')) {
        count++;
    }
    return count;
}

static void check_inputs(pb_graph *graph, const pb_call *call) {
    const pb_op_info *op = call->op;
    if (pb_op_takes_list(op)) {
        PB_REQUIRE(graph, call->input_count > 0, "%s needs at least one input", op->name);
        for (int32_t i = 0; i < call->input_count; i++) {
            PB_REQUIRE(graph, call->inputs[i], "input %d of %s is missing", i, op->name);
        }
        return;
    }
    int32_t count = 0;
    for (pb_op_input input; pb_op_input_at(op, count, &input); count++) {
        bool given = count < call->input_count && call->inputs[count];
        PB_REQUIRE(graph, given || input.optional, "input '%.*s' is missing from %s%s",
                   input.name_size, input.name, op->name, op->inputs);
    }
    PB_REQUIRE(graph, call->input_count <= count, "%d inputs are too many for %s%s",
               call->input_count, op->name, op->inputs);
}

void pb_op_apply(pb_graph *graph, const pb_op_info *op, const pb_value *inputs, int32_t input_count,
                 pb_attribute_vector attributes, pb_value *results, int32_t result_count) {
    PB_REQUIRE(graph, result_count <= pb_op_result_limit(op),
               "%d results are too many for %s, which gives: %s", result_count, op->name,
               op->results);
    pb_call call = {
        .graph = graph,
        .op = op,
        .inputs = inputs,
        .input_count = input_count,
        .attributes = pb_attributes_complete(graph, op, attributes),
        .results = PB_NEW(graph->arena, pb_value, result_count), /* `results` may be `inputs` */
        .result_count = result_count,
    };
    check_inputs(graph, &call);
    pb_call_give(&call, 0, op->build(graph, &call));
    for (int32_t i = 0; i < result_count; i++) {
        PB_ASSERT(graph->arena, call.results[i] != PB_NONE);
        results[i] = call.results[i];
    }
}

pb_value pb_op_apply_named(pb_graph *graph, const char *name, const char *attributes,
                           const pb_value *inputs, int32_t input_count) {
    pb_value result = PB_NONE;
    pb_op_apply(graph, pb_op_named(graph, name), inputs, input_count,
                pb_attributes_parse(graph, attributes), &result, 1);
    return result;
}
