/* Finds the rule for a node, and refuses a node that asks for more than its rule names. */
#include <inttypes.h>
#include <string.h>

#include "import/onnx/microsoft/microsoft.h"
#include "import/onnx/ml/ml.h"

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

static const struct {
    const char *domain;
    const pb_onnx_rule *rules;
} rule_lists[] = {
    {"", structural_rules},
    {"", pb_onnx_sequence_rules},
    {"", pb_onnx_random_rules},
    {"", pb_onnx_experimental_rules},
    {"ai.onnx.ml", pb_ml_feature_rules},
    {"ai.onnx.ml", pb_ml_linear_rules},
    {"ai.onnx.ml", pb_ml_tree_rules},
    {"com.microsoft", pb_microsoft_attention_rules},
    {"com.microsoft", pb_microsoft_expert_rules},
    {"com.microsoft", pb_microsoft_fused_rules},
    {"com.microsoft", pb_microsoft_normalization_rules},
    {"com.microsoft", pb_microsoft_quantized_rules},
    {"com.microsoft", pb_microsoft_block_rules},
};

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
    for (int32_t i = 0; !found && i < PB_COUNT(rule_lists); i++) {
        if (strcmp(rule_lists[i].domain, node->domain) == 0) {
            found = find_among(rule_lists[i].rules, node->op_type, opset);
        }
    }
    found = !found && !node->domain[0] && pb_onnx_op_find(node->op_type) ? &table_rule : found;
    return !found && pb_onnx_definition_find(graph, node) ? &definition_rule : found;
}

static bool honours(pb_graph *graph, const pb_onnx_rule *rule, const pb_onnx_attribute *attribute) {
    const char *after = pb_find_declaration(rule->attributes, attribute->name);
    if (!after || *after != '=') {
        return after != NULL;
    }
    const char *text = pb_format(graph->arena, "only%.*s", (int)strcspn(after, " "), after);
    pb_attribute only = pb_attributes_parse(graph, text).items[0];
    return (attribute->integers.count == 1 && only.integers &&
            attribute->integers.items[0] == only.integers[0]) ||
           (attribute->reals.count == 1 && only.reals &&
            attribute->reals.items[0] == only.reals[0]) ||
           (attribute->words.count == 1 && strcmp(attribute->words.items[0], only.words[0]) == 0);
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
        if (rule->attributes && !honours(call->graph, rule, attribute)) {
            pb_graph_fail(call->graph, PB_UNSUPPORTED,
                          "pb cannot honour the attribute '%s' of %s in opset %" PRId64,
                          attribute->name, call->node->op_type, call->opset);
        }
    }
    rule->translate(call);
}

pb_value pb_onnx_delegate(const pb_onnx_call *call, const char *op_type, int64_t opset,
                          const pb_value *inputs, int32_t count) {
    pb_arena *arena = call->graph->arena;
    pb_onnx_node node = *call->node;
    node.domain = "";
    node.op_type = op_type;
    pb_onnx_value *values = PB_NEW(arena, pb_onnx_value, count);
    for (int32_t i = 0; i < count; i++) {
        values[i] = pb_onnx_value_of(inputs[i]);
    }
    pb_onnx_call own = *call;
    own.node = &node;
    own.opset = opset;
    own.inputs = values;
    own.input_count = count;
    own.attributes = (pb_onnx_attribute_vector){0};
    const pb_onnx_rule *rule = pb_onnx_find_rule(call->graph, &node, opset);
    const char *names = rule->attributes ? rule->attributes : pb_onnx_op_find(op_type)->attributes;
    PB_EACH (attribute, call->attributes) {
        if (pb_find_declaration(names, attribute->name)) {
            PB_PUSH(arena, own.attributes, *attribute);
        }
    }
    rule->translate(&own);
    return call->outputs[0].tensor;
}
