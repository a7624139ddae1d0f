/* Finds the rule for a node, and refuses a node that asks for more than its rule names. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "import/onnx/importer.h"

static void pass_on(const pb_onnx_call *call) {
    call->outputs[0] = pb_onnx_input(call, 0);
}

/* The type that Optional names is that of an element that is not there. */
static const pb_onnx_rule structural_rules[] = {
    {"Constant", pb_onnx_constant, 0, 1,
     "value sparse_value value_float value_floats value_int value_ints"},
    {"Identity", pass_on, 1, 1, ""},
    {"If", pb_onnx_if, 1, PB_ONNX_MANY, "then_branch else_branch"},
    {"Loop", pb_onnx_loop, PB_ONNX_MANY, PB_ONNX_MANY, "body"},
    {"Optional", pass_on, 1, 1, "type"},
    {"Scan", pb_onnx_scan, PB_ONNX_MANY, PB_ONNX_MANY, "body num_scan_inputs directions",
     .before_opset = 9},
    {"Scan", pb_onnx_scan, PB_ONNX_MANY, PB_ONNX_MANY,
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions"},
    {0},
};

static const pb_onnx_rule table_rule = {"", pb_onnx_apply_op, PB_ONNX_MANY, PB_ONNX_MANY};
static const pb_onnx_rule definition_rule = {"", pb_onnx_apply_definition, PB_ONNX_MANY,
                                             PB_ONNX_MANY};

static const pb_onnx_rule *find_among(const pb_onnx_rule *rules, const char *op_type,
                                      int64_t opset) {
    for (const pb_onnx_rule *rule = rules; rule->op_type; rule++) {
        if (strcmp(rule->op_type, op_type) == 0 &&
            (rule->before_opset == 0 || opset < rule->before_opset)) {
            return rule;
        }
    }
    return NULL;
}

const pb_onnx_rule *pb_onnx_find_rule(const pb_graph *graph, const pb_onnx_node *node,
                                      int64_t opset) {
    const pb_onnx_rule *found = NULL;
    if (!node->domain[0]) {
        found = find_among(structural_rules, node->op_type, opset);
        found = found ? found : find_among(pb_onnx_sequence_rules, node->op_type, opset);
        found = !found && pb_onnx_op_find(node->op_type) ? &table_rule : found;
    } else if (strcmp(node->domain, "com.microsoft") == 0) {
        found = find_among(pb_onnx_microsoft_rules, node->op_type, opset);
    }
    return !found && pb_onnx_definition_find(graph, node) ? &definition_rule : found;
}

static bool honours(const pb_onnx_rule *rule, const pb_onnx_attribute *attribute) {
    const char *after = pb_find_declaration(rule->attributes, attribute->name);
    return after &&
           (*after != '=' || (attribute->integers.count == 1 &&
                              attribute->integers.items[0] == strtoll(after + 1, NULL, 10)));
}

static void require_at_most(const pb_onnx_call *call, pb_name_vector names, int32_t most,
                            const char *what) {
    for (int32_t i = most; i < names.count; i++) {
        if (names.items[i][0]) {
            pb_graph_fail(call->graph, PB_UNSUPPORTED, "pb's %s has no %s %d, which is '%s' here",
                          call->node->op_type, what, i, names.items[i]);
        }
    }
}

void pb_onnx_apply_rule(const pb_onnx_call *call, const pb_onnx_rule *rule) {
    require_at_most(call, call->node->inputs, rule->most_inputs, "input");
    require_at_most(call, call->node->outputs, rule->most_outputs, "output");
    PB_EACH (attribute, call->attributes) {
        PB_REQUIRE(call->graph,
                   attribute == pb_onnx_attribute_find(call->attributes, attribute->name),
                   "attribute '%s' is given twice", attribute->name);
        if (rule->attributes && !honours(rule, attribute)) {
            pb_graph_fail(call->graph, PB_UNSUPPORTED,
                          "pb cannot honour the attribute '%s' of %s in opset %" PRId64,
                          attribute->name, call->node->op_type, call->opset);
        }
    }
    rule->translate(call);
}
