/* Lowers an iteration to the graph's loop, whose carried values have fixed shapes, or unrolls it.
 *
 * The loop carries: whether to go on, the number of iterations so far, the states, and a buffer for
 * each output that is collected. Whatever changes size lies at the start of a tensor with room to
 * spare, and is cropped where it is used.
 *
 * The body is translated as if each state kept its shape, and again until what was assumed of the
 * states holds for their next values. An axis is steady; or grows by the same amount each time, so
 * that the counter gives its size; or varies freely, and then its size is carried and read too.
 *
 * A loop of a few iterations whose shapes are all constants is better unrolled than made to vary.
 */
#include "import/onnx/iteration.h"

#include <string.h>

#include "base/integer.h"
#include "ops/loop.h"

enum {
    GOES_ON,
    DONE_COUNT,
};

enum {
    MOST_UNROLLED = 1024, /* each iteration adds to the time of compiling */

    /* The room to start with. Every iteration copies all of a varying state's, so it is modest. */
    TYPICAL_ITERATIONS = 256,
    TYPICAL_VARYING_SIZE = 64,
};

static const char outgrown[] =
    "the loop's results outgrow their room: raise the dimension " PB_ONNX_DATA_BOUND;

/* A tensor that passes from one iteration to the next. */
typedef struct carry {
    pb_value initial;
    pb_tuple shape;  /* at the start */
    pb_tuple growth; /* in one iteration */
    pb_tuple room;   /* of the axes that vary; else PB_NO_INDEX */
    int32_t slot;    /* among the loop's carried values. The sizes that vary follow it */
} carry;

/* How one of the call's outputs is carried: as a tensor, or as a stack and perhaps its shapes. */
typedef struct lane {
    pb_onnx_value_kind kind;
    carry tensor, shapes; /* without an initial value, if there is nothing to carry */
    uint32_t ragged_axes;
} lane;

typedef struct rolling {
    const pb_onnx_iteration *iteration;
    pb_graph *graph;
    pb_index_pool *pool;
    pb_index trip_count; /* PB_NO_INDEX unless an expression gives it */
    pb_index capacity;   /* the iterations that buffers have room for */
    bool may_vary;
    bool follows_data; /* a size that had to be steady was read in the body */

    lane *lanes;
    int32_t symbol_count; /* before the body */
    int32_t block;
    pb_value_vector parameters, next;
    pb_onnx_step step;
} rolling;

static bool is_appended(const pb_onnx_iteration *iteration, int32_t output) {
    return output < iteration->state_count && iteration->is_appended &&
           iteration->is_appended[output];
}

static bool is_collected(const pb_onnx_iteration *iteration, int32_t output) {
    return output >= iteration->state_count || is_appended(iteration, output);
}

/* Translates the body once, on these states. */
static void take_step(const pb_onnx_iteration *iteration, const pb_onnx_value *states,
                      pb_onnx_step *step) {
    pb_graph *graph = iteration->call->graph;
    int32_t count = iteration->state_count;
    pb_onnx_value *inputs = PB_NEW(graph->arena, pb_onnx_value, count + iteration->scanned.count);
    for (int32_t i = 0; i < count; i++) {
        inputs[i] = states[i];
    }
    PB_EACH (rows, iteration->scanned) {
        inputs[count++] = pb_onnx_value_of(pb_pick(graph, *rows, 0, step->counter));
    }
    step->inputs = inputs;
    iteration->apply(iteration->call, step);
}

/* ---- Sizes in the body ---- */

static bool is_invariant(const rolling *roll, pb_index size) {
    return pb_onnx_is_set_before(roll->graph, size, roll->symbol_count);
}

static pb_index in_first_iteration(const rolling *roll, pb_index size) {
    pb_index zero = fixed(roll->graph, 0);
    return pb_index_substitute(roll->pool, size, &roll->step.counter, &zero, 1);
}

/* A size that only seems to depend on the counter, like that of x[i:i+1] where i might pass the
 * end, is taken to stay as it starts, and checked. Gives that start, or else the size itself. */
static pb_index steadied(const rolling *roll, pb_index size, bool must_be_steady) {
    pb_index first = in_first_iteration(roll, size);
    bool is_steady = roll->may_vary && is_invariant(roll, first) &&
                     (must_be_steady || pb_index_at(roll->pool, size)->high == 1) &&
                     pb_assume_equal(roll->graph, size, first);
    return is_steady ? first : size;
}

static _Noreturn void refuse_change(const rolling *roll, pb_value before, pb_value after) {
    pb_graph_fail(roll->graph, PB_UNSUPPORTED,
                  "a carried value changes from %s to %s; that needs a constant number of "
                  "iterations, of at most %d",
                  pb_value_format(roll->graph, before), pb_value_format(roll->graph, after),
                  MOST_UNROLLED);
}

/* Room for an axis of `value` whose size varies, which fails unless sizes may. */
static pb_index varying_room(rolling *roll, pb_value value, int32_t axis, pb_index start) {
    pb_index size = extent_of(roll->graph, value, axis);
    if (!roll->may_vary) {
        roll->follows_data = !is_invariant(roll, in_first_iteration(roll, size));
        refuse_change(roll, value, value);
    }
    int64_t typical = pb_larger(pb_index_typical(roll->pool, start), TYPICAL_VARYING_SIZE);
    return pb_onnx_room(roll->iteration->call->importer, typical, start);
}

/* ---- Carried tensors ---- */

static carry carry_from(const pb_graph *graph, pb_value initial) {
    carry made = {initial, shape_of(graph, initial)};
    for (int32_t axis = 0; axis < made.shape.rank; axis++) {
        append(graph, &made.growth, fixed(graph, 0));
    }
    return made;
}

/* With the room of the axes that vary. */
static pb_tuple shape_after(const rolling *roll, const carry *carried, pb_index iterations) {
    pb_tuple shape = carried->shape;
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        pb_index added = pb_index_mul(roll->pool, carried->growth.at[axis], iterations);
        shape.at[axis] = carried->room.at[axis] ? carried->room.at[axis]
                                                : pb_index_add(roll->pool, shape.at[axis], added);
    }
    return shape;
}

static bool grows(const pb_graph *graph, const carry *carried) {
    bool found = false;
    for (int32_t axis = 0; axis < carried->growth.rank; axis++) {
        found |= !is_fixed_at(graph, carried->growth.at[axis], 0);
    }
    return found;
}

static int32_t add_slot(rolling *roll, pb_type type, pb_tuple shape) {
    pb_graph *graph = roll->graph;
    int32_t slot = roll->parameters.count;
    PB_PUSH(graph->arena, roll->parameters, pb_node_parameter(graph, slot, type, &shape));
    PB_PUSH(graph->arena, roll->next, PB_NONE);
    return slot;
}

/* The tensor without its spare room, given the loop's parameters or its results. */
static pb_value unpacked(const rolling *roll, const carry *carried, const pb_value *slots,
                         pb_index iterations) {
    pb_tuple shape = shape_after(roll, carried, iterations);
    const pb_value *size = &slots[carried->slot + 1];
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        if (carried->room.at[axis]) {
            shape.at[axis] = pb_add_size(roll->graph, *size++, carried->room.at[axis]);
        }
    }
    return fitted(roll->graph, slots[carried->slot], shape);
}

/* The reverse, for the loop's initial values or its next ones. */
static void pack(const rolling *roll, const carry *carried, pb_value value, pb_value *slots) {
    pb_graph *graph = roll->graph;
    pb_value *size = &slots[carried->slot + 1];
    for (int32_t axis = 0; axis < carried->shape.rank; axis++) {
        if (carried->room.at[axis]) {
            *size++ = pb_size_value(graph, extent_of(graph, value, axis), PB_I64);
        }
    }
    slots[carried->slot] = fitted(graph, value, shape_after(roll, carried, roll->capacity));
}

static pb_value enter_carry(rolling *roll, carry *carried) {
    if (!carried->initial) {
        return PB_NONE;
    }
    carried->slot = add_slot(roll, type_of(roll->graph, carried->initial),
                             shape_after(roll, carried, roll->capacity));
    for (int32_t axis = 0; axis < carried->shape.rank; axis++) {
        if (carried->room.at[axis]) {
            add_slot(roll, PB_I64, (pb_tuple){0});
        }
    }
    return unpacked(roll, carried, roll->parameters.items, roll->step.counter);
}

/* Whether a state that starts with one symbolic size is meant to have the other throughout. */
static bool is_same_dimension(const rolling *roll, pb_index start, pb_index next) {
    return pb_index_as_symbol(roll->pool, start) &&
           (pb_index_broadcast_operands(roll->pool, next).rank > 0 ||
            strcmp(index_text(roll->graph, start), index_text(roll->graph, next)) == 0);
}

/* True if `next` is as the translation assumed. Otherwise this assumes less for the next one. */
static bool confirm_carry(rolling *roll, carry *carried, pb_value next) {
    pb_graph *graph = roll->graph;
    if (rank_of(graph, next) != carried->shape.rank) {
        refuse_change(roll, carried->initial, next);
    }
    pb_tuple expected =
        shape_after(roll, carried, pb_index_plus(roll->pool, roll->step.counter, 1));
    bool holds = true;
    for (int32_t axis = 0; axis < expected.rank; axis++) {
        pb_index size = extent_of(graph, next, axis);
        if (carried->room.at[axis] || size == expected.at[axis] ||
            steadied(roll, size, false) == expected.at[axis]) {
            continue;
        }
        holds = false;
        pb_index *start = &carried->shape.at[axis];
        pb_index added = pb_index_sub(roll->pool, size, *start);
        bool was_steady =
            is_fixed_at(graph, carried->growth.at[axis], 0) && is_invariant(roll, size);
        if (was_steady && *start == extent_of(graph, carried->initial, axis) &&
            is_same_dimension(roll, *start, size)) {
            *start = size;
        } else if (was_steady && pb_index_proves_nonnegative(roll->pool, added)) {
            carried->growth.at[axis] = added;
        } else {
            carried->growth.at[axis] = fixed(graph, 0);
            carried->room.at[axis] = varying_room(roll, next, axis, *start);
        }
    }
    return holds;
}

/* ---- States ---- */

static pb_onnx_value value_of_lane(const lane *own, pb_value tensor, pb_value shapes) {
    return (pb_onnx_value){own->kind, tensor, .shapes = shapes, .ragged_axes = own->ragged_axes};
}

static void start_lane(pb_graph *graph, lane *own, pb_onnx_value initial) {
    own->kind = initial.kind;
    own->ragged_axes = initial.ragged_axes;
    own->tensor = carry_from(graph, initial.tensor);
    if (initial.shapes) {
        own->shapes = carry_from(graph, initial.shapes);
    }
}

static bool is_empty_list(pb_onnx_value value) {
    return value.kind == PB_ONNX_SEQUENCE && !value.tensor && value.length == 0;
}

/* An empty list has no rank, so its stack is made once the body has shown an element. */
static bool confirm_sequence(rolling *roll, lane *own, pb_onnx_value before, pb_onnx_value next) {
    pb_graph *graph = roll->graph;
    if (is_empty_list(before) && is_empty_list(next)) {
        return true;
    }
    next = pb_onnx_as_stack(graph, next);
    if (is_empty_list(before)) {
        int32_t body = graph->block;
        graph->block = graph->block_parents.items[body];
        start_lane(graph, own, pb_onnx_empty_stack(graph, next, roll->symbol_count));
        graph->block = body;
        return false;
    }
    uint32_t ragged_axes = pb_onnx_differing_axes(graph, before, next);
    bool holds = ragged_axes == own->ragged_axes;
    holds &= confirm_carry(roll, &own->tensor, next.tensor);
    if (own->ragged_axes) {
        holds &= confirm_carry(roll, &own->shapes, pb_onnx_stack_shapes(graph, next));
    }
    own->ragged_axes = ragged_axes;
    return holds;
}

static bool confirm_states(rolling *roll) {
    const pb_onnx_iteration *iteration = roll->iteration;
    bool holds = true;
    for (int32_t i = 0; i < iteration->state_count; i++) {
        lane *own = &roll->lanes[i];
        pb_onnx_value next = roll->step.outputs[i];
        if (is_collected(iteration, i)) {
            continue;
        }
        holds &=
            own->kind == PB_ONNX_SEQUENCE && next.kind == PB_ONNX_SEQUENCE
                ? confirm_sequence(roll, own, roll->step.inputs[i], next)
                : confirm_carry(roll, &own->tensor, pb_onnx_require_tensor(iteration->call, next));
    }
    return holds;
}

/* Leaves the block open. */
static void translate_body(rolling *roll) {
    const pb_onnx_iteration *iteration = roll->iteration;
    pb_graph *graph = roll->graph;
    for (lane *own = roll->lanes; own < roll->lanes + iteration->state_count; own++) {
        if (own->ragged_axes && !own->shapes.initial) {
            pb_onnx_value initial = value_of_lane(own, own->tensor.initial, PB_NONE);
            own->shapes = carry_from(graph, pb_onnx_stack_shapes(graph, initial));
        }
    }
    roll->symbol_count = roll->pool->symbols.count;
    roll->step = (pb_onnx_step){pb_loop_counter(graph, iteration->trip_count),
                                .goes_on = iteration->goes_on};
    roll->block = pb_block_begin(graph);
    roll->parameters.count = roll->next.count = 0;
    add_slot(roll, PB_BOOL, (pb_tuple){0});
    add_slot(roll, PB_I64, (pb_tuple){0});
    pb_onnx_value *states = PB_NEW(graph->arena, pb_onnx_value, iteration->state_count);
    for (int32_t i = 0; i < iteration->state_count; i++) {
        lane *own = &roll->lanes[i];
        if (!roll->trip_count && (grows(graph, &own->tensor) || grows(graph, &own->shapes))) {
            pb_reserve(graph, roll->capacity, pb_index_plus(roll->pool, roll->step.counter, 1),
                       outgrown);
        }
        pb_value tensor = enter_carry(roll, &own->tensor);
        states[i] = value_of_lane(own, tensor, enter_carry(roll, &own->shapes));
    }
    take_step(iteration, states, &roll->step);
}

static void pass_on_state(rolling *roll, const lane *own, pb_onnx_value next) {
    if (own->tensor.initial) {
        next = pb_onnx_as_stack(roll->graph, next);
        pack(roll, &own->tensor, next.tensor, roll->next.items);
    }
    if (own->shapes.initial) {
        pack(roll, &own->shapes, pb_onnx_stack_shapes(roll->graph, next), roll->next.items);
    }
}

/* ---- Collected rows ---- */

/* Gives the slot of a new buffer, in which this iteration writes its row. */
static int32_t add_buffer(rolling *roll, pb_value row) {
    pb_graph *graph = roll->graph;
    int32_t slot = add_slot(roll, type_of(graph, row),
                            joined(graph, TUPLE(roll->capacity), shape_of(graph, row)));
    pb_index place = roll->trip_count ? roll->step.counter
                                      : nearest_position(graph, roll->step.counter, roll->capacity);
    pb_value counter = pb_size_value(graph, place, PB_I64);
    roll->next.items[slot] =
        pb_node_scatter(graph, PB_COPY, roll->parameters.items[slot], row, &counter, 1);
    return slot;
}

static void collect_row(rolling *roll, int32_t output) {
    pb_graph *graph = roll->graph;
    lane *own = &roll->lanes[output];
    bool is_element = is_appended(roll->iteration, output);
    pb_onnx_value given = roll->step.outputs[output];
    pb_value row =
        is_element ? given.elements[0] : pb_onnx_require_tensor(roll->iteration->call, given);
    const pb_tuple shape = shape_of(graph, row);
    pb_tuple room = shape;
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        room.at[axis] = steadied(roll, shape.at[axis], !is_element);
        if (!is_invariant(roll, room.at[axis])) {
            own->ragged_axes |= axis_bit(axis);
            room.at[axis] = varying_room(roll, row, axis, fixed(graph, 0));
            pb_reserve(graph, room.at[axis], shape.at[axis], outgrown);
        }
    }
    own->tensor.slot = add_buffer(roll, fitted(graph, row, room));
    if (own->ragged_axes) {
        own->shapes.slot = add_buffer(roll, pb_sizes_value(graph, shape.at, shape.rank));
    }
}

/* Rows are clamped to their buffers, so a kernel can check those, or their count can raise a
 * capacity afterwards. A GPU can then run the loop without the host. */
static void check_rows(const rolling *roll) {
    pb_graph *graph = roll->graph;
    if (!roll->trip_count && !pb_index_is_capacity(roll->pool, roll->capacity)) {
        pb_value counter = pb_size_value(graph, roll->step.counter, PB_I64);
        pb_add_check(graph, less(graph, counter, pb_size_value(graph, roll->capacity, PB_I64)),
                     outgrown);
    }
}

static pb_onnx_value collected(const rolling *roll, int32_t output, const pb_value *results,
                               pb_index done) {
    pb_graph *graph = roll->graph;
    const lane *own = &roll->lanes[output];
    pb_onnx_value rows = {PB_ONNX_SEQUENCE, .ragged_axes = own->ragged_axes};
    rows.tensor = pb_node_slice(graph, results[own->tensor.slot], 0, fixed(graph, 0), done);
    if (own->ragged_axes) {
        rows.shapes = pb_node_slice(graph, results[own->shapes.slot], 0, fixed(graph, 0), done);
    }
    return is_appended(roll->iteration, output)
               ? pb_onnx_stack_join(graph, roll->iteration->states[output], rows)
               : pb_onnx_value_of(pb_onnx_stacked_evenly(graph, rows));
}

/* ---- The loop ---- */

static void pack_initial(const rolling *roll, const carry *carried, pb_value *slots) {
    if (carried->initial) {
        pack(roll, carried, pb_node_conform(roll->graph, carried->initial, &carried->shape), slots);
    }
}

/* Closes the block, makes the loop, and gives its results. */
static const pb_value *finish_loop(rolling *roll) {
    const pb_onnx_iteration *iteration = roll->iteration;
    pb_graph *graph = roll->graph;
    for (int32_t i = 0; i < iteration->call->output_count; i++) {
        if (is_collected(iteration, i)) {
            collect_row(roll, i);
            check_rows(roll);
        } else {
            pass_on_state(roll, &roll->lanes[i], roll->step.outputs[i]);
        }
    }
    roll->next.items[GOES_ON] = roll->step.goes_on;
    roll->next.items[DONE_COUNT] =
        pb_size_value(graph, pb_index_plus(roll->pool, roll->step.counter, 1), PB_I64);
    pb_block_end(graph);

    int32_t count = roll->parameters.count;
    pb_value *initial = PB_NEW(graph->arena, pb_value, count);
    initial[GOES_ON] = iteration->goes_on;
    for (int32_t i = 0; i < iteration->state_count; i++) {
        pack_initial(roll, &roll->lanes[i].tensor, initial);
        pack_initial(roll, &roll->lanes[i].shapes, initial);
    }
    for (int32_t i = 0; i < count; i++) {
        const pb_node *parameter = pb_node_at(graph, roll->parameters.items[i]);
        initial[i] =
            initial[i] ? initial[i] : pb_node_splat(graph, parameter->type, &parameter->shape, 0);
    }
    return pb_node_results(graph, pb_node_loop(graph, iteration->trip_count, roll->block,
                                               roll->step.counter, initial, roll->parameters.items,
                                               roll->next.items, count));
}

static bool is_true(const pb_onnx_call *call, pb_value condition) {
    int64_t holds;
    return pb_onnx_is_constant(call, condition, &holds) && holds;
}

static void start_lanes(rolling *roll) {
    const pb_onnx_iteration *iteration = roll->iteration;
    pb_graph *graph = roll->graph;
    roll->lanes = PB_NEW(graph->arena, lane, iteration->call->output_count);
    for (int32_t i = 0; i < iteration->state_count; i++) {
        pb_onnx_value initial = iteration->states[i];
        roll->lanes[i].kind = initial.kind;
        if (!is_appended(iteration, i) && !(roll->may_vary && initial.kind == PB_ONNX_SEQUENCE)) {
            pb_onnx_require_tensor(iteration->call, initial);
        }
        if (!is_appended(iteration, i) && !is_empty_list(initial)) {
            start_lane(graph, &roll->lanes[i], pb_onnx_as_stack(graph, initial));
        }
    }
}

static void roll_up(void *data) {
    rolling *roll = data;
    const pb_onnx_iteration *iteration = roll->iteration;
    const pb_onnx_call *call = iteration->call;
    pb_graph *graph = roll->graph;
    start_lanes(roll);
    pb_onnx_mark start = pb_onnx_mark_here(graph);
    for (translate_body(roll); !confirm_states(roll); translate_body(roll)) {
        pb_onnx_go_back(graph, start);
    }
    bool runs_to_the_end =
        roll->trip_count && is_true(call, iteration->goes_on) && is_true(call, roll->step.goes_on);
    const pb_value *results = finish_loop(roll);

    bool counts = false;
    for (int32_t i = 0; i < call->output_count; i++) {
        counts |= is_collected(iteration, i) || grows(graph, &roll->lanes[i].tensor);
    }
    pb_index done = runs_to_the_end ? roll->trip_count
                    : counts        ? pb_add_size(graph, results[DONE_COUNT], roll->capacity)
                                    : fixed(graph, 0);
    for (int32_t i = 0; i < call->output_count; i++) {
        const lane *own = &roll->lanes[i];
        if (is_collected(iteration, i)) {
            call->outputs[i] = collected(roll, i, results, done);
            continue;
        }
        pb_value tensor =
            own->tensor.initial ? unpacked(roll, &own->tensor, results, done) : PB_NONE;
        pb_value shapes =
            own->shapes.initial ? unpacked(roll, &own->shapes, results, done) : PB_NONE;
        call->outputs[i] = value_of_lane(own, tensor, shapes);
    }
}

/* False, with nothing built, if the number of iterations turns out not to be a small constant. */
static bool unroll(const pb_onnx_iteration *iteration) {
    const pb_onnx_call *call = iteration->call;
    pb_graph *graph = call->graph;
    pb_onnx_mark start = pb_onnx_mark_here(graph);
    pb_value_vector *rows = PB_NEW(graph->arena, pb_value_vector, call->output_count);
    int64_t trip_count;
    if (!pb_onnx_is_constant(call, iteration->trip_count, &trip_count)) {
        return false;
    }
    pb_onnx_step step = {.outputs = iteration->states, iteration->goes_on};
    for (int64_t counter = 0; counter < trip_count; counter++) {
        int64_t goes_on;
        if (counter == MOST_UNROLLED || !pb_onnx_is_constant(call, step.goes_on, &goes_on)) {
            pb_onnx_go_back(graph, start);
            return false;
        }
        if (!goes_on) {
            break;
        }
        step.counter = fixed(graph, counter);
        take_step(iteration, step.outputs, &step);
        for (int32_t i = iteration->state_count; i < call->output_count; i++) {
            PB_PUSH(graph->arena, rows[i], pb_onnx_require_tensor(call, step.outputs[i]));
        }
    }
    for (int32_t i = 0; i < call->output_count; i++) {
        pb_onnx_value list = {PB_ONNX_SEQUENCE, PB_NONE, rows[i].items, rows[i].count};
        call->outputs[i] = i < iteration->state_count
                               ? step.outputs[i]
                               : pb_onnx_value_of(pb_onnx_stacked_evenly(graph, list));
    }
    return true;
}

void pb_onnx_iterate(const pb_onnx_iteration *iteration) {
    const pb_onnx_call *call = iteration->call;
    pb_graph *graph = call->graph;
    pb_index_pool *pool = graph->indices;
    rolling roll = {iteration, graph, pool};
    /* A while loop is exported with the largest integer as its trip count, which bounds nothing. */
    pb_index known = pb_onnx_known_scalar(call, iteration->trip_count);
    if (known && pb_index_typical(pool, known) < INT32_MAX) {
        roll.trip_count = at_least_zero(graph, known);
        roll.capacity = pb_index_max(pool, pb_index_data_bound(pool, known), fixed(graph, 1));
    } else {
        roll.capacity = pb_onnx_room(call->importer, TYPICAL_ITERATIONS, fixed(graph, 0));
    }
    if (!pb_onnx_attempt(graph, roll_up, &roll) || (!roll.follows_data && unroll(iteration))) {
        return;
    }
    roll.may_vary = true;
    const pb_error *error = pb_onnx_attempt(graph, roll_up, &roll);
    if (error && !(roll.follows_data && unroll(iteration))) {
        pb_raise(graph->arena, pb_error_copy(error));
    }
}
