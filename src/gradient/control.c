/* The gradients of branches and loops.
 *
 * That of an if is another if. That of a loop is two loops: one runs it again and tapes what each
 * trip starts with, and one takes the trips in reverse. Both hand out the gradients of the values
 * that the bodies use from outside. */
#include "gradient/rules.h"
#include "gradient/sweep.h"
#include "ops/tensor.h"

/* Appends every input of the node, and of all that its blocks hold. */
static void list_uses(const pb_sweep *sweep, const pb_node *node, pb_value_vector *uses) {
    for (int32_t i = 0; i < node->input_count; i++) {
        PB_PUSH(sweep->graph->arena, *uses, node->inputs[i]);
    }
    for (int32_t side = 0; side < 2 && node->blocks[side]; side++) {
        PB_EACH (member, sweep->members[node->blocks[side]]) {
            list_uses(sweep, pb_node_at(sweep->graph, *member), uses);
        }
    }
}

/* The active values from outside that are among its uses, after its first `skipped` inputs. */
static pb_value_vector captured_by(const pb_sweep *sweep, const pb_node *control, int32_t skipped) {
    pb_graph *graph = sweep->graph;
    pb_value_vector uses = {0};
    list_uses(sweep, control, &uses);
    pb_value_vector captured = {0};
    pb_map seen = {0};
    PB_EACH (use, uses) {
        pb_value value = *use;
        if (use - uses.items >= skipped && sweep->is_active[value] &&
            pb_block_encloses(graph, pb_node_at(graph, value)->block, control->block) &&
            !pb_map_get(&seen, &value, sizeof value, false)) {
            pb_map_set(graph->arena, &seen, &value, sizeof value, true);
            PB_PUSH(graph->arena, captured, value);
        }
    }
    return captured;
}

/* The gradient so far, as a tensor. The value is left with none. */
static pb_value take_gradient(pb_sweep *sweep, pb_value value) {
    pb_value gradient = pb_or_zeros(sweep->graph, sweep->gradients[value], sweep->moved[value]);
    sweep->gradients[value] = PB_NONE;
    return gradient;
}

static pb_value result_gradient(const pb_sweep *sweep, pb_value control, int32_t position) {
    return sweep->gradients[sweep->results[control][position]];
}

void pb_sweep_if(pb_sweep *sweep, pb_value value) {
    pb_graph *graph = sweep->graph;
    const pb_node *node = pb_node_at(graph, value);
    int32_t count = pb_control_result_count(node);
    pb_value_vector captured = captured_by(sweep, node, 1);
    pb_value *before = PB_NEW(graph->arena, pb_value, captured.count);
    for (int32_t i = 0; i < captured.count; i++) {
        before[i] = sweep->gradients[captured.items[i]];
    }
    int32_t blocks[2];
    pb_value *after[2];
    for (int32_t side = 0; side < 2; side++) {
        blocks[side] = pb_block_begin(graph);
        pb_replay_block(sweep, node->blocks[side]);
        for (int32_t i = 0; i < count; i++) {
            pb_sweep_add(sweep, node->inputs[1 + side * count + i],
                         result_gradient(sweep, value, i));
        }
        pb_sweep_block(sweep, node->blocks[side]);
        after[side] = PB_NEW(graph->arena, pb_value, captured.count);
        for (int32_t i = 0; i < captured.count; i++) {
            after[side][i] = take_gradient(sweep, captured.items[i]);
            sweep->gradients[captured.items[i]] = before[i];
        }
        pb_block_end(graph);
    }
    pb_value backward = pb_node_if(graph, sweep->moved[node->inputs[0]], blocks, after[0], after[1],
                                   captured.count);
    for (int32_t i = 0; i < captured.count; i++) {
        sweep->gradients[captured.items[i]] = pb_node_result(graph, backward, i);
    }
}

/* ---- Loops ---- */

/* The values that the body's backward pass reads. A stack of outputs is rarely among them, which
 * keeps the tapes linear in the trips. */
static pb_map values_read(const pb_sweep *sweep, const pb_node *loop) {
    pb_graph *graph = sweep->graph;
    pb_value_vector members = sweep->members[loop->blocks[0]];
    pb_map is_read = {0};
    for (int32_t i = members.count - 1; i >= 0; i--) {
        pb_value value = members.items[i];
        const pb_node *node = pb_node_at(graph, value);
        bool is_active = sweep->is_active[value];
        bool reads_all = !node->type || pb_map_get(&is_read, &value, sizeof value, false) ||
                         (is_active && !pb_is_linear(node));
        pb_value_vector uses = {0};
        list_uses(sweep, node, &uses);
        PB_EACH (use, uses) {
            pb_type type = type_of(graph, *use);
            if (reads_all || (is_active && !pb_type_is(type, PB_FLOAT))) {
                pb_map_set(graph->arena, &is_read, use, sizeof *use, true);
            }
        }
    }
    return is_read;
}

typedef struct recording {
    pb_index trips;
    pb_value *tapes; /* for each carried value: [trip, ...], or PB_NONE if it is never read */
} recording;

static pb_index most_trips(pb_graph *graph, const pb_node *loop) {
    pb_index_pool *pool = graph->indices;
    pb_index last = pb_index_upper_bound(pool, loop->expression);
    if (pb_index_typical(pool, last) >= INT32_MAX) {
        pb_graph_fail(graph, PB_UNSUPPORTED,
                      "a loop's gradient needs a trip count that is a constant or comes from "
                      "shapes; its condition may still end it sooner");
    }
    return pb_index_plus(pool, at_least_zero(graph, last), 1);
}

static recording record_loop(pb_sweep *sweep, const pb_node *node) {
    pb_graph *graph = sweep->graph;
    int32_t count = pb_control_result_count(node);
    pb_index room = most_trips(graph, node);
    pb_map is_read = values_read(sweep, node);

    /* It carries the loop's own values, the number of trips, and then the tapes. */
    pb_value *initial = pb_moved_inputs(sweep, node, 1, count, 1 + count);
    int32_t *places = PB_NEW(graph->arena, int32_t, count);
    int32_t total = count;
    initial[total++] = pb_real_literal(graph, PB_I64, 0);
    for (int32_t i = 0; i < count; i++) {
        if (pb_map_get(&is_read, &node->inputs[1 + count + i], sizeof(pb_value), false)) {
            places[i] = total;
            initial[total++] = filled(graph, type_of(graph, initial[i]),
                                      joined(graph, TUPLE(room), shape_of(graph, initial[i])), 0);
        }
    }
    pb_open_loop loop = pb_loop_open(graph, sweep->moved[node->inputs[0]], initial, total);
    pb_replay_body(sweep, node, loop.carried, loop.counter);
    pb_value *next = pb_moved_inputs(sweep, node, 1 + 2 * count, count, total - count);
    next[count] = plus(graph, loop.carried[count], 1);
    for (int32_t i = 0; i < count; i++) {
        if (places[i]) {
            next[places[i]] = pb_node_scatter(graph, PB_COPY, loop.carried[places[i]],
                                              loop.carried[i], &loop.carried[total], 1);
        }
    }
    const pb_value *results = pb_loop_close(graph, &loop, next);

    recording made = {pb_add_size(graph, results[count], room),
                      PB_NEW(graph->arena, pb_value, count)};
    for (int32_t i = 0; i < count; i++) {
        made.tapes[i] = places[i] ? results[places[i]] : PB_NONE;
    }
    return made;
}

/* The trip that is `counter` from the last, from what it started with. */
static void replay_trip(pb_sweep *sweep, const pb_node *node, recording taped, pb_index counter) {
    pb_graph *graph = sweep->graph;
    pb_index_pool *pool = graph->indices;
    int32_t count = pb_control_result_count(node);
    pb_index trip = pb_index_sub(pool, pb_index_plus(pool, taped.trips, -1), counter);
    trip = at_least_zero(graph, trip);
    pb_value *carried = pb_moved_inputs(sweep, node, 1, count, 0); /* an unread one may be any */
    for (int32_t i = 0; i < count; i++) {
        carried[i] = taped.tapes[i] ? pb_pick(graph, taped.tapes[i], 0, trip) : carried[i];
    }
    pb_replay_body(sweep, node, carried, trip);
}

/* A gradient that the backward loop carries. In each trip it enters the body's backward pass at
 * one original value and leaves at another, and in the end it goes to a third. */
typedef struct carried_gradient {
    pb_value enters, leaves, ends;
} carried_gradient;

void pb_sweep_loop(pb_sweep *sweep, pb_value value) {
    pb_graph *graph = sweep->graph;
    const pb_node *node = pb_node_at(graph, value);
    int32_t count = pb_control_result_count(node);
    recording taped = record_loop(sweep, node);

    /* It carries its condition, the gradients of the captured values, and those of the carried. */
    pb_value_vector captured = captured_by(sweep, node, 1 + count);
    PB_VECTOR(carried_gradient) routes = {0};
    pb_value_vector values = {0};
    PB_PUSH(graph->arena, values, pb_real_literal(graph, PB_BOOL, 1));
    PB_EACH (outer, captured) {
        PB_PUSH(graph->arena, routes, {*outer, *outer, *outer});
        PB_PUSH(graph->arena, values, take_gradient(sweep, *outer));
    }
    for (int32_t i = 0; i < count; i++) {
        const pb_value *own = node->inputs + 1 + i; /* initial value, parameter and next value */
        pb_value gradient = result_gradient(sweep, value, i);
        if (gradient || sweep->is_active[own[count]]) {
            PB_PUSH(graph->arena, routes, {own[2 * count], own[count], own[0]});
            PB_PUSH(graph->arena, values, pb_or_zeros(graph, gradient, sweep->moved[own[0]]));
        }
    }

    pb_value trips = pb_size_value(graph, taped.trips, PB_I64);
    pb_open_loop loop = pb_loop_open(graph, trips, values.items, values.count);
    replay_trip(sweep, node, taped, loop.counter);
    for (int32_t i = 0; i < routes.count; i++) {
        pb_sweep_add(sweep, routes.items[i].enters, loop.carried[1 + i]);
    }
    pb_sweep_block(sweep, node->blocks[0]);
    for (int32_t i = 0; i < routes.count; i++) {
        values.items[1 + i] = take_gradient(sweep, routes.items[i].leaves);
    }
    const pb_value *results = pb_loop_close(graph, &loop, values.items);
    for (int32_t i = 0; i < routes.count; i++) {
        pb_sweep_add(sweep, routes.items[i].ends, results[1 + i]);
    }
}
