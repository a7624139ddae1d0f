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
 * does nothing else with it, it is collected like a scan output, and its length may be symbolic. */

enum {
    FIRST_STATE = 2
};

typedef struct loop_body {
    const pb_onnx_call *call;
    const pb_onnx_graph *graph;
    int32_t state_count;
    bool *is_collected; /* for each state and scan output */
} loop_body;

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
static pb_onnx_value as_declared(const loop_body *body, int32_t input, pb_value scalar) {
    bool is_vector = body->graph->inputs.items[input].dims.count == 1;
    return pb_onnx_value_of(is_vector ? unsqueezed(body->call->graph, scalar, 0) : scalar);
}

static void apply_loop_body(const void *data, pb_index counter, pb_onnx_step *step) {
    const loop_body *body = data;
    const pb_onnx_call *call = body->call;
    pb_onnx_value *inputs = PB_NEW(call->graph->arena, pb_onnx_value, body->graph->inputs.count);
    inputs[0] = as_declared(body, 0, pb_size_value(call->graph, counter, PB_I64));
    inputs[1] = as_declared(body, 1, always(call));
    const pb_onnx_value *current = step->carried;
    for (int32_t i = 0; i < body->state_count; i++) {
        inputs[FIRST_STATE + i] =
            body->is_collected[i] ? (pb_onnx_value){.kind = PB_ONNX_SEQUENCE} : *current++;
    }
    const pb_onnx_value *outputs = pb_onnx_translate_subgraph(call, body->graph, inputs);
    step->goes_on = scalar_of(call, pb_onnx_require_tensor(call, *outputs++));
    pb_onnx_value *carried = step->carried;
    pb_value *collected = step->collected;
    for (int32_t i = 0; i < call->output_count; i++) {
        if (!body->is_collected[i]) {
            *carried++ = outputs[i];
        } else if (i < body->state_count) {
            *collected++ = outputs[i].elements[0];
        } else {
            *collected++ = pb_onnx_require_tensor(call, outputs[i]);
        }
    }
}

static pb_onnx_value append_rows(pb_graph *graph, pb_onnx_value sequence, pb_value rows) {
    if (sequence.tensor || sequence.length > 0) {
        rows = PB_APPLY(graph, "concat", "axis=0", pb_onnx_sequence_stack(graph, sequence), rows);
    }
    return (pb_onnx_value){.kind = PB_ONNX_SEQUENCE, .tensor = rows};
}

typedef struct loop_attempt {
    const pb_onnx_call *call;
    bool collects_sequences;
} loop_attempt;

static void translate_loop(void *data) {
    const loop_attempt *attempt = data;
    const pb_onnx_call *call = attempt->call;
    pb_graph *graph = call->graph;
    static const int64_t endless = INT64_MAX;
    loop_body body = {call, pb_onnx_subgraph(call, "body"), call->input_count - FIRST_STATE,
                      PB_NEW(graph->arena, bool, call->output_count)};
    pb_onnx_iteration iteration = {
        .call = call,
        .trip_count = pb_onnx_input(call, 0).kind
                          ? scalar_of(call, pb_onnx_tensor_input(call, 0))
                          : pb_node_literal(graph, PB_I64, &(pb_tuple){0}, &endless),
        .initial.goes_on = pb_onnx_input(call, 1).kind
                               ? scalar_of(call, pb_onnx_tensor_input(call, 1))
                               : always(call),
        .initial.carried = PB_NEW(graph->arena, pb_onnx_value, body.state_count),
        .apply = apply_loop_body,
        .body = &body};
    const pb_onnx_value *states = call->inputs + FIRST_STATE;
    for (int32_t i = 0; i < call->output_count; i++) {
        body.is_collected[i] = i >= body.state_count ||
                               (attempt->collects_sequences && states[i].kind == PB_ONNX_SEQUENCE &&
                                only_appends(body.graph, i));
        if (body.is_collected[i]) {
            iteration.collected_count++;
        } else {
            iteration.initial.carried[iteration.carried_count++] = states[i];
        }
    }
    pb_onnx_step last = pb_onnx_iterate(&iteration);
    for (int32_t i = 0; i < call->output_count; i++) {
        if (!body.is_collected[i]) {
            call->outputs[i] = *last.carried++;
        } else if (i < body.state_count) {
            call->outputs[i] = append_rows(graph, states[i], *last.collected++);
        } else {
            call->outputs[i] = pb_onnx_value_of(*last.collected++);
        }
    }
}

void pb_onnx_loop(const pb_onnx_call *call) {
    const pb_onnx_graph *body = pb_onnx_subgraph(call, "body");
    if (call->input_count < FIRST_STATE || body->inputs.count != call->input_count ||
        body->outputs.count != call->output_count + 1 ||
        call->output_count < call->input_count - FIRST_STATE) {
        refuse_counts(call, body);
    }
    bool carries_sequences = false;
    for (int32_t i = FIRST_STATE; i < call->input_count; i++) {
        carries_sequences |= call->inputs[i].kind == PB_ONNX_SEQUENCE;
    }
    /* Appended elements that differ in shape cannot be stacked, and need the list itself. */
    if (!carries_sequences ||
        pb_onnx_attempt(call->graph, translate_loop, &(loop_attempt){call, true})) {
        translate_loop(&(loop_attempt){call, false});
    }
}

/* ---- Scan ----
 *
 * The node takes (states..., sequences...) and gives (states..., scan outputs...). The body takes
 * one slice of each sequence, and gives one of each scan output. */

typedef struct scan_body {
    const pb_onnx_call *call;
    const pb_onnx_graph *graph;
    int32_t state_count;
    pb_value *sequences; /* each with the scanned axis first, and in the order of scanning */
} scan_body;

static void apply_scan_body(const void *data, pb_index counter, pb_onnx_step *step) {
    const scan_body *body = data;
    const pb_onnx_call *call = body->call;
    pb_onnx_value *inputs = PB_NEW(call->graph->arena, pb_onnx_value, body->graph->inputs.count);
    for (int32_t i = 0; i < body->graph->inputs.count; i++) {
        inputs[i] = i < body->state_count
                        ? step->carried[i]
                        : pb_onnx_value_of(pb_pick(
                              call->graph, body->sequences[i - body->state_count], 0, counter));
    }
    const pb_onnx_value *outputs = pb_onnx_translate_subgraph(call, body->graph, inputs);
    for (int32_t i = 0; i < call->output_count; i++) {
        if (i < body->state_count) {
            step->carried[i] = outputs[i];
        } else {
            step->collected[i - body->state_count] = pb_onnx_require_tensor(call, outputs[i]);
        }
    }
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
    scan_body body = {call, pb_onnx_subgraph(call, "body")};
    int64_t sequence_count = pb_onnx_integer(call, "num_scan_inputs", 0, 0);
    if (sequence_count < 1 || sequence_count > call->input_count ||
        body.graph->inputs.count != call->input_count ||
        body.graph->outputs.count != call->output_count ||
        call->output_count < call->input_count - sequence_count) {
        refuse_counts(call, body.graph);
    }
    body.state_count = call->input_count - (int32_t)sequence_count;
    body.sequences = PB_NEW(graph->arena, pb_value, sequence_count);
    pb_index length = PB_NO_INDEX;
    for (int32_t i = 0; i < sequence_count; i++) {
        pb_value given = pb_onnx_tensor_input(call, body.state_count + i);
        pb_value rows =
            pb_move_axis(graph, given, scanned_axis(call, given, "scan_input_axes", i), 0);
        body.sequences[i] =
            directed(call, rows, call->opset < 9 ? "directions" : "scan_input_directions", i);
        length = length ? length : extent_of(graph, rows, 0);
        PB_REQUIRE(graph, pb_assume_equal(graph, length, extent_of(graph, rows, 0)),
                   "the scanned inputs differ in length");
    }
    pb_onnx_step last = pb_onnx_iterate(&(pb_onnx_iteration){
        .call = call,
        .trip_count = pb_size_value(graph, length, PB_I64),
        .carried_count = body.state_count,
        .collected_count = call->output_count - body.state_count,
        .initial = {always(call), pb_duplicate(graph->arena, call->inputs, (size_t)body.state_count,
                                               sizeof *call->inputs)},
        .apply = apply_scan_body,
        .body = &body});
    memcpy(call->outputs, last.carried, (size_t)body.state_count * sizeof *call->outputs);
    for (int32_t i = 0; i < call->output_count - body.state_count; i++) {
        pb_value rows = directed(call, last.collected[i], "scan_output_directions", i);
        int32_t axis = scanned_axis(call, rows, "scan_output_axes", i);
        call->outputs[body.state_count + i] = pb_onnx_value_of(pb_move_axis(graph, rows, 0, axis));
    }
}

/* In opset 8, every input and output has a batch axis first, after an input of lengths. This is the
 * body of a loop over that axis. */
static void apply_to_sample(const void *data, pb_index counter, pb_onnx_step *step) {
    const pb_onnx_call *batch = data;
    pb_graph *graph = batch->graph;
    pb_index samples = extent_of(graph, pb_onnx_tensor_input(batch, 1), 0);
    pb_onnx_value *inputs = PB_NEW(graph->arena, pb_onnx_value, batch->input_count - 1);
    for (int32_t i = 1; i < batch->input_count; i++) {
        pb_value input = pb_onnx_tensor_input(batch, i);
        PB_REQUIRE(graph,
                   rank_of(graph, input) != 0 &&
                       pb_assume_equal(graph, samples, extent_of(graph, input, 0)),
                   "the inputs differ in their batch size");
        inputs[i - 1] = pb_onnx_value_of(pb_pick(graph, input, 0, counter));
    }
    pb_onnx_call sample = *batch;
    sample.inputs = inputs;
    sample.input_count--;
    sample.outputs = PB_NEW(graph->arena, pb_onnx_value, batch->output_count);
    scan_sample(&sample);
    for (int32_t i = 0; i < batch->output_count; i++) {
        step->collected[i] = pb_onnx_require_tensor(batch, sample.outputs[i]);
    }
}

void pb_onnx_scan(const pb_onnx_call *call) {
    if (call->opset >= 9) {
        scan_sample(call);
        return;
    }
    if (pb_onnx_input(call, 0).kind != PB_ONNX_NOTHING) {
        pb_graph_fail(call->graph, PB_UNSUPPORTED, "pb has no Scan of opset 8 with sequence_lens");
    }
    pb_tuple shape = shape_of(call->graph, pb_onnx_tensor_input(call, 1));
    pb_index samples = shape.at[pb_resolve_axis(call->graph, 0, shape.rank)];
    pb_onnx_step last = pb_onnx_iterate(
        &(pb_onnx_iteration){.call = call,
                             .trip_count = pb_size_value(call->graph, samples, PB_I64),
                             .collected_count = call->output_count,
                             .initial.goes_on = always(call),
                             .apply = apply_to_sample,
                             .body = call});
    for (int32_t i = 0; i < call->output_count; i++) {
        call->outputs[i] = pb_onnx_value_of(last.collected[i]);
    }
}
