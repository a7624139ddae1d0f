/* The public calls that add ops and control flow. */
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

void pb_hand_over(pb_value *results, size_t count, const pb_value *made) {
    for (size_t i = 0; results && count < INT32_MAX && i < count; i++) {
        results[i] = made ? made[i] : PB_NONE;
    }
}

pb_value pb_op(pb_graph *graph, const char *name, const pb_value *inputs, size_t input_count,
               const char *attributes, pb_value *results, size_t result_count) {
    PB_CATCH_IN_GRAPH(graph) {
        pb_hand_over(results, result_count, NULL);
        return PB_NONE;
    }
    PB_REQUIRE(graph, name, "the op's name is NULL");
    const pb_definition *defined = pb_definition_find(graph, name);
    const pb_op_info *op = defined ? NULL : pb_op_named(graph, name);
    graph->origin = next_origin(graph, name);

    int32_t given = checked_count(graph, inputs, input_count, "inputs");
    for (int32_t i = 0; i < given; i++) {
        if (inputs[i] != PB_NONE) {
            pb_require_value(graph, inputs[i], pb_format(graph->arena, "input %d", i));
        }
    }
    int32_t wanted = result_count <= 1 ? 1 : checked_count(graph, results, result_count, "results");
    pb_value *made = PB_NEW(graph->arena, pb_value, wanted);
    pb_attribute_vector parsed = pb_attributes_parse(graph, attributes);
    if (defined) {
        pb_definition_apply(graph, defined, inputs, given, parsed, made, wanted);
    } else {
        pb_op_apply(graph, op, inputs, given, parsed, made, wanted);
    }
    pb_hand_over(results, result_count, made);
    return made[0];
}

/* ---- Control flow ---- */

/* Gives the number of results. */
static int32_t begin_control(pb_graph *graph, const char *name, bool has_bodies,
                             const pb_value *results, size_t count) {
    graph->origin = next_origin(graph, name);
    PB_REQUIRE(graph, has_bodies, "a body is NULL");
    PB_REQUIRE(graph, count > 0, "there must be at least one result");
    return checked_count(graph, results, count, "results");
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

static void require_values(pb_graph *graph, const pb_value *values, int32_t count,
                           const char *what) {
    for (int32_t i = 0; i < count; i++) {
        pb_require_value(graph, values[i], pb_format(graph->arena, "%s %d", what, i));
    }
}

/* A body is the caller's code. Each call that it makes catches its own failure, so none unwinds
 * through it; the first is raised again once it has returned. */
static const pb_value *run_body(pb_graph *graph, pb_body body, void *user, const pb_value *carried,
                                int32_t count, const char *what) {
    pb_value *yielded = PB_NEW(graph->arena, pb_value, count);
    body(user, graph, carried, yielded);
    pb_raise_if(graph->arena, graph->error);
    require_values(graph, yielded, count, what);
    return yielded;
}

void pb_if(pb_graph *graph, pb_value condition, pb_body then_body, pb_body else_body, void *user,
           pb_value *results, size_t count) {
    PB_CATCH_IN_GRAPH(graph) {
        pb_hand_over(results, count, NULL);
        return;
    }
    int32_t wanted = begin_control(graph, "if", then_body && else_body, results, count);
    pb_value selector = read_selector(graph, condition, PB_BOOLEAN, "the condition");
    int32_t blocks[2];
    const pb_value *yielded[2];
    for (int32_t side = 0; side < 2; side++) {
        blocks[side] = pb_block_begin(graph);
        yielded[side] =
            run_body(graph, side == 0 ? then_body : else_body, user, NULL, wanted,
                     side == 0 ? "the first body's result" : "the second body's result");
        pb_block_end(graph);
    }
    pb_value node = pb_node_if(graph, selector, blocks, yielded[0], yielded[1], wanted);
    pb_hand_over(results, count, pb_node_results(graph, node));
}

void pb_loop(pb_graph *graph, pb_value trip_count, const pb_value *initial, pb_body body,
             void *user, pb_value *results, size_t count) {
    PB_CATCH_IN_GRAPH(graph) {
        pb_hand_over(results, count, NULL);
        return;
    }
    int32_t wanted = begin_control(graph, "loop", body != NULL, results, count);
    pb_value trips = read_selector(graph, trip_count, PB_INTEGER, "the trip count");
    checked_count(graph, initial, count, "initial");
    require_values(graph, initial, wanted, "initial value");
    pb_open_loop loop = pb_loop_open(graph, cast(graph, trips, PB_I64), initial, wanted);
    const pb_value *next = run_body(graph, body, user, loop.carried, wanted, "the body's result");
    pb_hand_over(results, count, pb_loop_close(graph, &loop, next));
}
