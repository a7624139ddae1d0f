/* The public calls that add ops and control flow.
 *
 * A body is the caller's code, which a failure must not unwind through. So an if or a loop is
 * built in steps, each an attempt of its own, and its bodies are called between them.
 */
#include <inttypes.h>
#include <string.h>

#include "custom/definitions.h"
#include "ops/call.h"
#include "ops/loop.h"

/* The label, or else the op's name and a count, such as "conv_3". */
static const char *next_origin(pb_graph *graph, const char *name) {
    int64_t count = pb_map_get(&graph->op_counts, name, strlen(name), 0) + 1;
    pb_map_set(graph->arena, &graph->op_counts, name, strlen(name), count);
    return graph->label ? graph->label : pb_format(graph->arena, "%s_%" PRId64, name, count);
}

static int32_t checked_count(const pb_graph *graph, const void *items, size_t count,
                             const char *what) {
    PB_REQUIRE(graph, items || count == 0, "`%s` is NULL, but its count is %zu", what, count);
    PB_REQUIRE(graph, count < INT32_MAX, "`%s` has a count of %zu, which is too many", what, count);
    return (int32_t)count;
}

/* Copies results to the caller, or PB_NONE for each after a failure. */
static void hand_over(pb_value *results, size_t count, const pb_value *made) {
    for (size_t i = 0; results && count < INT32_MAX && i < count; i++) {
        results[i] = made ? made[i] : PB_NONE;
    }
}

/* ---- Ops ---- */

typedef struct op_request {
    pb_graph *graph;
    const char *name;
    const pb_value *inputs;
    size_t input_count;
    const char *attributes;
    const pb_value *results;
    size_t result_count;
    pb_value *made;
} op_request;

static void add_op(void *data) {
    op_request *asked = data;
    pb_graph *graph = asked->graph;
    graph->origin = graph->label ? graph->label : "pb_op";
    PB_REQUIRE(graph, asked->name, "the op's name is NULL");
    const pb_definition *defined = pb_definition_find(graph, asked->name);
    const pb_op_info *op = defined ? NULL : pb_op_named(graph, asked->name);
    graph->origin = next_origin(graph, asked->name);

    int32_t input_count = checked_count(graph, asked->inputs, asked->input_count, "inputs");
    for (int32_t i = 0; i < input_count; i++) {
        if (asked->inputs[i] != PB_NONE) {
            pb_require_value(graph, asked->inputs[i], pb_format(graph->arena, "input %d", i));
        }
    }
    int32_t result_count = asked->result_count <= 1 ? 1
                                                    : checked_count(graph, asked->results,
                                                                    asked->result_count, "results");
    asked->made = PB_NEW(graph->arena, pb_value, result_count);
    pb_attribute_vector attributes = pb_attributes_parse(graph, asked->attributes);
    if (defined) {
        pb_definition_apply(graph, defined, asked->inputs, input_count, attributes, asked->made,
                            result_count);
    } else {
        pb_op_apply(graph, op, asked->inputs, input_count, attributes, asked->made, result_count);
    }
}

pb_value pb_op(pb_graph *graph, const char *name, const pb_value *inputs, size_t input_count,
               const char *attributes, pb_value *results, size_t result_count) {
    op_request asked = {graph, name, inputs, input_count, attributes, results, result_count};
    bool done = pb_graph_attempt(graph, add_op, &asked);
    hand_over(results, result_count, done ? asked.made : NULL);
    return done ? asked.made[0] : PB_NONE;
}

/* ---- Control flow ---- */

typedef struct control {
    pb_graph *graph;
    pb_value selector; /* the condition, or the trip count */
    const pb_value *initial;
    bool has_bodies;
    const pb_value *results;
    size_t given_count;

    const char *origin;
    int32_t count;
    pb_value *yielded[2]; /* what each body wrote */
    int32_t blocks[2];
    pb_open_loop loop;
    const pb_value *made;
} control;

static void begin_control(control *flow, const char *name) {
    pb_graph *graph = flow->graph;
    flow->origin = next_origin(graph, name);
    graph->origin = flow->origin;
    PB_REQUIRE(graph, flow->has_bodies, "a body is NULL");
    flow->count = checked_count(graph, flow->results, flow->given_count, "results");
    PB_REQUIRE(graph, flow->count > 0, "there must be at least one result");
    for (int32_t i = 0; i < PB_COUNT(flow->yielded); i++) {
        flow->yielded[i] = PB_NEW(graph->arena, pb_value, flow->count);
    }
}

static pb_value read_selector(pb_graph *graph, pb_value value, pb_type_class classes,
                              const char *what) {
    pb_require_value(graph, value, what);
    PB_REQUIRE(graph,
               pb_type_is(type_of(graph, value), classes) &&
                   is_fixed_at(graph, size_of(graph, value), 1),
               "%s must be one %s, but is %s", what, classes == PB_BOOLEAN ? "bool" : "integer",
               pb_value_format(graph, value));
    return reshape(graph, value, (pb_tuple){0});
}

static void require_values(const control *flow, const pb_value *values, const char *what) {
    pb_graph *graph = flow->graph;
    graph->origin = flow->origin;
    for (int32_t i = 0; i < flow->count; i++) {
        pb_require_value(graph, values[i], pb_format(graph->arena, "%s %d", what, i));
    }
}

static void enter_then(void *data) {
    control *flow = data;
    begin_control(flow, "if");
    flow->selector = read_selector(flow->graph, flow->selector, PB_BOOLEAN, "the condition");
    flow->blocks[0] = pb_block_begin(flow->graph);
}

static void enter_else(void *data) {
    control *flow = data;
    require_values(flow, flow->yielded[0], "the first body's result");
    pb_block_end(flow->graph);
    flow->blocks[1] = pb_block_begin(flow->graph);
}

static void leave_if(void *data) {
    control *flow = data;
    pb_graph *graph = flow->graph;
    require_values(flow, flow->yielded[1], "the second body's result");
    pb_block_end(graph);
    pb_value node = pb_node_if(graph, flow->selector, flow->blocks, flow->yielded[0],
                               flow->yielded[1], flow->count);
    flow->made = pb_node_results(graph, node);
}

void pb_if(pb_graph *graph, pb_value condition, pb_body then_body, pb_body else_body, void *user,
           pb_value *results, size_t count) {
    control flow = {graph, condition, NULL, then_body && else_body, results, count};
    if (pb_graph_attempt(graph, enter_then, &flow) && then_body) {
        then_body(user, graph, NULL, flow.yielded[0]);
    }
    if (pb_graph_attempt(graph, enter_else, &flow) && else_body) {
        else_body(user, graph, NULL, flow.yielded[1]);
    }
    pb_graph_attempt(graph, leave_if, &flow);
    hand_over(results, count, flow.made);
}

static void enter_loop(void *data) {
    control *flow = data;
    pb_graph *graph = flow->graph;
    begin_control(flow, "loop");
    pb_value trip_count = read_selector(graph, flow->selector, PB_INTEGER, "the trip count");
    checked_count(graph, flow->initial, flow->given_count, "initial");
    require_values(flow, flow->initial, "initial value");
    flow->loop = pb_loop_open(graph, cast(graph, trip_count, PB_I64), flow->initial, flow->count);
}

static void leave_loop(void *data) {
    control *flow = data;
    require_values(flow, flow->yielded[0], "the body's result");
    flow->made = pb_loop_close(flow->graph, &flow->loop, flow->yielded[0]);
}

void pb_loop(pb_graph *graph, pb_value trip_count, const pb_value *initial, pb_body body,
             void *user, pb_value *results, size_t count) {
    control flow = {graph, trip_count, initial, body != NULL, results, count};
    if (pb_graph_attempt(graph, enter_loop, &flow) && body) {
        body(user, graph, flow.loop.carried, flow.yielded[0]);
    }
    pb_graph_attempt(graph, leave_loop, &flow);
    hand_over(results, count, flow.made);
}
