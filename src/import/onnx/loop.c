/* Loop and Scan, each described as an iteration (iteration.h). */
#include <string.h>

#include "import/onnx/iteration.h"

static pb_value scalar_of(const pb_onnx_call *call, pb_value value) {
    return pb_node_reshape(call->graph, value, &(pb_tuple){0});
}

static pb_value always(const pb_onnx_call *call) {
    return pb_real_literal(call->graph, PB_BOOL, 1);
}

static _Noreturn void refuse_counts(const pb_onnx_call *call, const pb_onnx_graph *body) {
    pb_graph_fail(call->graph, PB_INVALID,
                  "a body with %d inputs and %d outputs does not fit a %s with %d and %d",
                  body->inputs.count, body->outputs.count, call->node->op_type, call->input_count,
                  call->output_count);
}

/* ---- Loop ----
 *
 * The node takes (trip count, condition, states...) and gives (states..., scan outputs...). The
 * body takes (counter, condition, states...) and gives (condition, states..., scan outputs...).
 *
 * A list that a script appends to in a loop is exported as a state that is a sequence. If the body
 * does nothing else with it, it is collected like a scan output, which copies far less. */

enum {
    FIRST_STATE = 2
};

static int32_t count_name(pb_name_vector names, const char *name) {
    int32_t count = 0;
    PB_EACH (other, names) {
        count += strcmp(*other, name) == 0;
    }
    return count;
}

static int32_t count_uses(const pb_onnx_graph *graph, const char *name) {
    int32_t uses = 0;
    PB_EACH (node, graph->nodes) {
        uses += count_name(node->inputs, name);
        PB_EACH (attribute, node->attributes) {
            uses += attribute->graph ? count_name(attribute->graph->captures, name) : 0;
        }
    }
    PB_EACH (output, graph->outputs) {
        uses += strcmp(output->name, name) == 0;
    }
    return uses;
}

static bool only_appends(const pb_onnx_graph *graph, int32_t state) {
    const char *before = graph->inputs.items[FIRST_STATE + state].name;
    const char *after = graph->outputs.items[1 + state].name;
    PB_EACH (node, graph->nodes) {
        if (strcmp(node->op_type, "SequenceInsert") == 0 && !node->domain[0] &&
            node->inputs.count == 2 && strcmp(node->inputs.items[0], before) == 0 &&
            strcmp(node->outputs.items[0], after) == 0) {
            return count_uses(graph, before) == 1 && count_uses(graph, after) == 1;
        }
    }
    return false;
}

/* Old exporters declare the counter and the condition as vectors of one element. */
static pb_onnx_value as_declared(pb_graph *graph, const pb_onnx_port *input, pb_value scalar) {
    return pb_onnx_value_of(input->dims.count == 1 ? unsqueezed(graph, scalar, 0) : scalar);
}

static void apply_loop_body(const pb_onnx_call *call, pb_onnx_step *step) {
    pb_graph *graph = call->graph;
    const pb_onnx_graph *body = pb_onnx_subgraph(call, "body");
    pb_onnx_value *inputs = PB_NEW(graph->arena, pb_onnx_value, call->input_count);
    inputs[0] =
        as_declared(graph, &body->inputs.items[0], pb_size_value(graph, step->counter, PB_I64));
    inputs[1] = as_declared(graph, &body->inputs.items[1], always(call));
    memcpy(inputs + FIRST_STATE, step->inputs,
           (size_t)(call->input_count - FIRST_STATE) * sizeof *inputs);
    const pb_onnx_value *outputs = pb_onnx_translate_subgraph(call, body, inputs);
    step->goes_on = scalar_of(call, pb_onnx_require_tensor(call, outputs[0]));
    step->outputs = outputs + 1;
}

void pb_onnx_loop(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    const pb_onnx_graph *body = pb_onnx_subgraph(call, "body");
    int32_t state_count = call->input_count - FIRST_STATE;
    if (state_count < 0 || body->inputs.count != call->input_count ||
        body->outputs.count != call->output_count + 1 || call->output_count < state_count) {
        refuse_counts(call, body);
    }
    pb_onnx_iteration iteration = {call, apply_loop_body, .states = call->inputs + FIRST_STATE,
                                   state_count};
    iteration.trip_count = call->inputs[0].kind
                               ? scalar_of(call, pb_onnx_tensor_input(call, 0))
                               : pb_size_value(graph, fixed(graph, INT64_MAX), PB_I64);
    iteration.goes_on =
        call->inputs[1].kind ? scalar_of(call, pb_onnx_tensor_input(call, 1)) : always(call);
    bool *is_appended = PB_NEW(graph->arena, bool, state_count);
    for (int32_t i = 0; i < state_count; i++) {
        is_appended[i] = iteration.states[i].kind == PB_ONNX_SEQUENCE && only_appends(body, i);
    }
    iteration.is_appended = is_appended;
    pb_onnx_iterate(&iteration);
}

/* ---- Scan ----
 *
 * The node takes (states..., sequences...) and gives (states..., scan outputs...). The body takes
 * one slice of each sequence, and gives one of each scan output. */

static void apply_scan_body(const pb_onnx_call *call, pb_onnx_step *step) {
    step->outputs = pb_onnx_translate_subgraph(call, pb_onnx_subgraph(call, "body"), step->inputs);
}

/* Iterates along the first axis of the scanned tensors, or fails with `mismatch`. */
static void scan(pb_onnx_iteration *iteration, const char *mismatch) {
    pb_graph *graph = iteration->call->graph;
    pb_tuple first = shape_of(graph, iteration->scanned.items[0]);
    pb_index length = first.at[pb_resolve_axis(graph, 0, first.rank)];
    PB_EACH (rows, iteration->scanned) {
        PB_REQUIRE(graph,
                   rank_of(graph, *rows) > 0 &&
                       pb_assume_equal(graph, length, extent_of(graph, *rows, 0)),
                   "%s", mismatch);
    }
    iteration->trip_count = pb_size_value(graph, length, PB_I64);
    iteration->goes_on = always(iteration->call);
    pb_onnx_iterate(iteration);
}

/* Reverses the first axis if the attribute says so. */
static pb_value directed(const pb_onnx_call *call, pb_value value, const char *attribute,
                         int32_t position) {
    return pb_onnx_integer(call, attribute, position, 0) ? pb_flip(call->graph, value, 0) : value;
}

static int32_t scanned_axis(const pb_onnx_call *call, pb_value value, const char *attribute,
                            int32_t position) {
    return pb_resolve_axis(call->graph, pb_onnx_integer(call, attribute, position, 0),
                           rank_of(call->graph, value));
}

static void scan_sample(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    const pb_onnx_graph *body = pb_onnx_subgraph(call, "body");
    int64_t sequence_count = pb_onnx_integer(call, "num_scan_inputs", 0, 0);
    if (sequence_count < 1 || sequence_count > call->input_count ||
        body->inputs.count != call->input_count || body->outputs.count != call->output_count ||
        call->output_count < call->input_count - sequence_count) {
        refuse_counts(call, body);
    }
    int32_t state_count = call->input_count - (int32_t)sequence_count;
    pb_onnx_iteration iteration = {call, apply_scan_body, .states = call->inputs, state_count};
    for (int32_t i = 0; i < sequence_count; i++) {
        pb_value given = pb_onnx_tensor_input(call, state_count + i);
        pb_value rows =
            pb_move_axis(graph, given, scanned_axis(call, given, "scan_input_axes", i), 0);
        PB_PUSH(graph->arena, iteration.scanned,
                directed(call, rows, call->opset < 9 ? "directions" : "scan_input_directions", i));
    }
    scan(&iteration, "the scanned inputs differ in length");
    for (int32_t i = 0; i < call->output_count - state_count; i++) {
        pb_value *output = &call->outputs[state_count + i].tensor;
        pb_value rows = directed(call, *output, "scan_output_directions", i);
        *output = pb_move_axis(graph, rows, 0, scanned_axis(call, rows, "scan_output_axes", i));
    }
}

/* In opset 8, every input and output has a batch axis first, after an input of lengths. This is the
 * body of a loop over that axis. */
static void apply_to_sample(const pb_onnx_call *batch, pb_onnx_step *step) {
    pb_onnx_call sample = *batch;
    sample.inputs = step->inputs;
    sample.input_count--;
    step->outputs = sample.outputs =
        PB_NEW(batch->graph->arena, pb_onnx_value, batch->output_count);
    scan_sample(&sample);
}

void pb_onnx_scan(const pb_onnx_call *call) {
    if (call->opset >= 9) {
        scan_sample(call);
        return;
    }
    if (pb_onnx_input(call, 0).kind != PB_ONNX_NOTHING) {
        pb_graph_fail(call->graph, PB_UNSUPPORTED, "pb has no Scan of opset 8 with sequence_lens");
    }
    pb_onnx_iteration iteration = {call, apply_to_sample};
    PB_PUSH(call->graph->arena, iteration.scanned, pb_onnx_tensor_input(call, 1));
    for (int32_t i = 2; i < call->input_count; i++) {
        PB_PUSH(call->graph->arena, iteration.scanned, pb_onnx_tensor_input(call, i));
    }
    scan(&iteration, "the inputs differ in their batch size");
}
