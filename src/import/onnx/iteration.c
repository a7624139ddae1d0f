/* Lowers an iteration to the graph's loop, whose carried values have fixed shapes, or unrolls it.
 *
 * The loop carries: whether to go on, the number of iterations so far, and for each output either a
 * state or a buffer that collects it. Buffers have room for the most iterations there can be, and
 * are cropped afterwards. A state may grow by the same amount in every iteration, as a
 * concatenation makes it: a first translation of the body finds that amount, and a second sees the
 * value as the start of a buffer, with a shape that depends on the counter.
 *
 * Whatever that cannot express (sequences, other changes of shape) works if the number of
 * iterations is a constant, by unrolling. As a last resort, a size that only seems to depend on the
 * counter, like that of x[i:i+1] where i might pass the end, is taken to stay as it starts, and
 * checked. */
#include "import/onnx/iteration.h"

#include "ops/loop.h"

enum {
    GOES_ON,
    DONE_COUNT,
    FIRST_OUTPUT,

    MOST_UNROLLED = 1024, /* each iteration adds to the time of compiling */
};

typedef struct rolling {
    const pb_onnx_iteration *iteration;
    pb_graph *graph;
    pb_index_pool *pool;
    pb_index trip_count; /* PB_NO_INDEX unless it is known before a run */
    pb_index capacity;   /* the iterations that buffers have room for */
    pb_tuple *growth;    /* of each state's shape, in one iteration */

    bool checks_sizes; /* the last resort */

    int32_t block;
    pb_value *parameters;
    pb_onnx_step step;
} rolling;

static bool is_collected(const pb_onnx_iteration *iteration, int32_t output) {
    return output >= iteration->state_count ||
           (iteration->is_appended && iteration->is_appended[output]);
}

/* Translates the body once, on the outputs that `step` holds from the time before. */
static void take_step(const pb_onnx_iteration *iteration, pb_onnx_step *step) {
    pb_graph *graph = iteration->call->graph;
    int32_t count = iteration->state_count;
    pb_onnx_value *inputs = PB_NEW(graph->arena, pb_onnx_value, count + iteration->scanned.count);
    for (int32_t i = 0; i < count; i++) {
        inputs[i] =
            is_collected(iteration, i) ? (pb_onnx_value){PB_ONNX_SEQUENCE} : step->outputs[i];
    }
    PB_EACH (rows, iteration->scanned) {
        inputs[count++] = pb_onnx_value_of(pb_pick(graph, *rows, 0, step->counter));
    }
    step->inputs = inputs;
    iteration->apply(iteration->call, step);
}

/* A state's next value, or the row to collect. */
static pb_value tensor_from(const pb_onnx_iteration *iteration, pb_onnx_step step, int32_t output) {
    return output < iteration->state_count && is_collected(iteration, output)
               ? step.outputs[output].elements[0]
               : pb_onnx_require_tensor(iteration->call, step.outputs[output]);
}

static pb_value initial_tensor(const rolling *roll, int32_t state) {
    return roll->iteration->states[state].tensor;
}

/* The shape of a state after some iterations. */
static pb_tuple shape_after(const rolling *roll, int32_t state, pb_index iterations) {
    pb_tuple shape = shape_of(roll->graph, initial_tensor(roll, state));
    for (int32_t axis = 0; axis < roll->growth[state].rank; axis++) {
        pb_index added = pb_index_mul(roll->pool, roll->growth[state].at[axis], iterations);
        shape.at[axis] = pb_index_add(roll->pool, shape.at[axis], added);
    }
    return shape;
}

/* Whether an expression has the same value in every iteration: it uses neither the counter nor a
 * size that the body reads, which are the symbols declared since. */
static bool is_invariant(const rolling *roll, pb_index index) {
    pb_index_vector symbols = {0};
    pb_index_collect(roll->pool, index, PB_INDEX_SYMBOL, &symbols);
    PB_EACH (symbol, symbols) {
        if (pb_index_at(roll->pool, *symbol)->number >=
            pb_index_at(roll->pool, roll->step.counter)->number) {
            return false;
        }
    }
    return true;
}

/* A size in the body that must not vary, as an invariant expression; or else PB_NO_INDEX. */
static pb_index steady_size(const rolling *roll, pb_index size) {
    if (is_invariant(roll, size)) {
        return size;
    }
    pb_index zero = fixed(roll->graph, 0);
    pb_index first = pb_index_substitute(roll->pool, size, &roll->step.counter, &zero, 1);
    bool is_steady = roll->checks_sizes && is_invariant(roll, first) &&
                     pb_assume_equal(roll->graph, size, first);
    return is_steady ? first : PB_NO_INDEX;
}

/* Leaves the block open. */
static void translate_body(rolling *roll) {
    const pb_onnx_iteration *iteration = roll->iteration;
    pb_graph *graph = roll->graph;
    pb_onnx_value *states = PB_NEW(graph->arena, pb_onnx_value, iteration->state_count);
    roll->step = (pb_onnx_step){pb_loop_counter(graph, iteration->trip_count), .outputs = states,
                                iteration->goes_on};
    roll->block = pb_block_begin(graph);
    for (int32_t i = 0; i < iteration->state_count; i++) {
        if (!is_collected(iteration, i)) {
            pb_tuple room = shape_after(roll, i, roll->capacity);
            pb_tuple shape = shape_after(roll, i, roll->step.counter);
            pb_type type = type_of(graph, initial_tensor(roll, i));
            roll->parameters[FIRST_OUTPUT + i] =
                pb_node_parameter(graph, FIRST_OUTPUT + i, type, &room);
            states[i] = pb_onnx_value_of(fitted(graph, roll->parameters[FIRST_OUTPUT + i], shape));
        }
    }
    take_step(iteration, &roll->step);
}

/* How much larger than `shape` a state's next value is. That must be the same in every iteration,
 * and must be nothing unless the state may grow. */
static pb_tuple excess_over(const rolling *roll, int32_t state, pb_tuple shape, bool may_grow) {
    pb_graph *graph = roll->graph;
    pb_value next = tensor_from(roll->iteration, roll->step, state);
    pb_tuple excess = shape_of(graph, next);
    bool fits = excess.rank == shape.rank;
    for (int32_t axis = 0; fits && axis < shape.rank; axis++) {
        pb_index added =
            steady_size(roll, pb_index_sub(roll->pool, excess.at[axis], shape.at[axis]));
        fits = added && (may_grow ? pb_index_proves_nonnegative(roll->pool, added)
                                  : is_fixed_at(graph, added, 0));
        excess.at[axis] = added;
    }
    if (!fits) {
        pb_graph_fail(graph, PB_UNSUPPORTED,
                      "a carried value changes from %s to %s; that needs a constant number of "
                      "iterations, of at most %d",
                      pb_value_format(graph, initial_tensor(roll, state)),
                      pb_value_format(graph, next), MOST_UNROLLED);
    }
    return excess;
}

/* Sets `growth` from a translation that assumed none. True if there is any. */
static bool find_growth(rolling *roll) {
    bool grows = false;
    for (int32_t i = 0; i < roll->iteration->state_count; i++) {
        if (!is_collected(roll->iteration, i)) {
            roll->growth[i] =
                excess_over(roll, i, shape_of(roll->graph, initial_tensor(roll, i)), true);
        }
        for (int32_t axis = 0; axis < roll->growth[i].rank; axis++) {
            grows |= !is_fixed_at(roll->graph, roll->growth[i].at[axis], 0);
        }
    }
    return grows;
}

static pb_value next_state(const rolling *roll, int32_t state, pb_value next) {
    pb_index done = pb_index_plus(roll->pool, roll->step.counter, 1);
    excess_over(roll, state, shape_after(roll, state, done), false);
    return fitted(roll->graph, next, shape_after(roll, state, roll->capacity));
}

/* Makes the buffer's parameter, and returns the buffer with this iteration's row written. */
static pb_value next_buffer(const rolling *roll, int32_t position, pb_value row) {
    pb_graph *graph = roll->graph;
    const pb_node *node = pb_node_at(graph, row);
    pb_tuple shape = node->shape;
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        shape.at[axis] = steady_size(roll, shape.at[axis]);
        if (!shape.at[axis]) {
            pb_graph_fail(graph, PB_UNSUPPORTED,
                          "the loop collects %s, whose shape may differ between iterations",
                          pb_value_format(graph, row));
        }
    }
    pb_tuple room = joined(graph, TUPLE(roll->capacity), shape);
    roll->parameters[position] = pb_node_parameter(graph, position, node->type, &room);
    pb_index place = roll->trip_count ? roll->step.counter
                                      : nearest_position(graph, roll->step.counter, roll->capacity);
    pb_value counter = pb_size_value(graph, place, PB_I64);
    return pb_node_scatter(graph, PB_COPY, roll->parameters[position], fitted(graph, row, shape),
                           &counter, 1);
}

/* Closes the block and makes the loop. */
static pb_value finish_loop(const rolling *roll) {
    const pb_onnx_iteration *iteration = roll->iteration;
    pb_graph *graph = roll->graph;
    int32_t count = FIRST_OUTPUT + iteration->call->output_count;
    pb_value *next = PB_NEW(graph->arena, pb_value, count);
    roll->parameters[GOES_ON] = pb_node_parameter(graph, GOES_ON, PB_BOOL, &(pb_tuple){0});
    roll->parameters[DONE_COUNT] = pb_node_parameter(graph, DONE_COUNT, PB_I64, &(pb_tuple){0});
    next[GOES_ON] = roll->step.goes_on;
    next[DONE_COUNT] =
        pb_size_value(graph, pb_index_plus(roll->pool, roll->step.counter, 1), PB_I64);
    for (int32_t i = 0; i < iteration->call->output_count; i++) {
        pb_value given = tensor_from(iteration, roll->step, i);
        next[FIRST_OUTPUT + i] = is_collected(iteration, i)
                                     ? next_buffer(roll, FIRST_OUTPUT + i, given)
                                     : next_state(roll, i, given);
    }
    pb_block_end(graph);

    pb_value *initial = PB_NEW(graph->arena, pb_value, count);
    initial[GOES_ON] = iteration->goes_on;
    for (int32_t i = DONE_COUNT; i < count; i++) {
        const pb_node *parameter = pb_node_at(graph, roll->parameters[i]);
        initial[i] = i == DONE_COUNT || is_collected(iteration, i - FIRST_OUTPUT)
                         ? pb_node_splat(graph, parameter->type, &parameter->shape, 0)
                         : fitted(graph, initial_tensor(roll, i - FIRST_OUTPUT), parameter->shape);
    }
    return pb_node_loop(graph, iteration->trip_count, roll->block, roll->step.counter, initial,
                        roll->parameters, next, count);
}

static bool is_true(const pb_onnx_call *call, pb_value condition) {
    int64_t holds;
    return pb_onnx_is_constant(call, condition, &holds) && holds;
}

/* Sizes that grow are checked before any kernel uses them. Rows are clamped to their buffers, so a
 * kernel can check those, or their count can raise a capacity afterwards. A GPU can then run the
 * loop without the host. */
static void check_room(const rolling *roll, bool grows) {
    const char *what =
        "the loop's results outgrow their room: raise the dimension " PB_ONNX_DATA_BOUND;
    pb_graph *graph = roll->graph;
    pb_index last = pb_index_plus(roll->pool, roll->capacity, -1);
    pb_index spare = pb_index_sub(roll->pool, last, roll->step.counter);
    if (grows) {
        pb_reserve(graph, roll->capacity, pb_index_plus(roll->pool, roll->step.counter, 1), what);
    } else if (!pb_index_is_capacity(roll->pool, roll->capacity)) {
        pb_value left = pb_size_value(graph, spare, PB_I64);
        pb_add_check(graph, at_most(graph, number(graph, left, 0), left), what);
    }
}

static void roll_up(void *data) {
    rolling *roll = data;
    const pb_onnx_iteration *iteration = roll->iteration;
    const pb_onnx_call *call = iteration->call;
    pb_graph *graph = roll->graph;
    roll->parameters = PB_NEW(graph->arena, pb_value, FIRST_OUTPUT + call->output_count);
    roll->growth = PB_NEW(graph->arena, pb_tuple, iteration->state_count);
    bool needs_room = false;
    for (int32_t i = 0; i < call->output_count; i++) {
        if (is_collected(iteration, i)) {
            needs_room = true;
        } else {
            pb_onnx_require_tensor(call, iteration->states[i]);
        }
    }

    pb_onnx_mark start = pb_onnx_mark_here(graph);
    translate_body(roll);
    bool grows = find_growth(roll);
    if (grows) {
        needs_room = true;
        pb_onnx_go_back(graph, start);
        translate_body(roll);
    }
    if (needs_room && !roll->trip_count) {
        check_room(roll, grows);
    }
    bool runs_to_the_end =
        roll->trip_count && is_true(call, iteration->goes_on) && is_true(call, roll->step.goes_on);
    pb_value loop = finish_loop(roll);

    /* The results are cropped to the iterations that ran. */
    pb_index done = runs_to_the_end ? roll->trip_count : roll->capacity;
    if (needs_room && !runs_to_the_end) {
        done = pb_add_size(graph, pb_node_result(graph, loop, DONE_COUNT), roll->capacity);
    }
    for (int32_t i = 0; i < call->output_count; i++) {
        pb_value padded = pb_node_result(graph, loop, FIRST_OUTPUT + i);
        call->outputs[i] = pb_onnx_value_of(
            is_collected(iteration, i) ? pb_node_slice(graph, padded, 0, fixed(graph, 0), done)
                                       : fitted(graph, padded, shape_after(roll, i, done)));
    }
}

/* False if the number of iterations turns out not to be a small constant. */
static bool unroll(const pb_onnx_iteration *iteration) {
    const pb_onnx_call *call = iteration->call;
    pb_graph *graph = call->graph;
    pb_value_vector *rows = PB_NEW(graph->arena, pb_value_vector, call->output_count);
    int64_t trip_count;
    if (!pb_onnx_is_constant(call, iteration->trip_count, &trip_count)) {
        return false;
    }
    pb_onnx_step step = {.outputs = iteration->states, iteration->goes_on};
    for (int64_t counter = 0; counter < trip_count; counter++) {
        int64_t goes_on;
        if (counter == MOST_UNROLLED || !pb_onnx_is_constant(call, step.goes_on, &goes_on)) {
            return false;
        }
        if (!goes_on) {
            break;
        }
        step.counter = fixed(graph, counter);
        take_step(iteration, &step);
        for (int32_t i = 0; i < call->output_count; i++) {
            if (is_collected(iteration, i)) {
                PB_PUSH(graph->arena, rows[i], tensor_from(iteration, step, i));
            }
        }
    }
    for (int32_t i = 0; i < call->output_count; i++) {
        pb_onnx_value list = {PB_ONNX_SEQUENCE, PB_NONE, rows[i].items, rows[i].count};
        call->outputs[i] = is_collected(iteration, i)
                               ? pb_onnx_value_of(pb_onnx_sequence_stack(graph, list))
                               : step.outputs[i];
    }
    return true;
}

void pb_onnx_iterate(const pb_onnx_iteration *iteration) {
    const pb_onnx_call *call = iteration->call;
    pb_index_pool *pool = call->graph->indices;
    rolling roll = {iteration, call->graph, pool};
    /* A while loop is exported with the largest integer as its trip count, which bounds nothing. */
    pb_index known = pb_onnx_known_scalar(call, iteration->trip_count);
    if (known && pb_index_typical(pool, known) < INT32_MAX) {
        roll.trip_count = at_least_zero(call->graph, known);
        roll.capacity =
            pb_index_max(pool, pb_index_upper_bound(pool, known), fixed(call->graph, 1));
    } else {
        roll.capacity = pb_onnx_data_bound(call->importer);
    }
    pb_onnx_mark start = pb_onnx_mark_here(call->graph);
    if (pb_onnx_attempt(call->graph, roll_up, &roll) && !unroll(iteration)) {
        pb_onnx_go_back(call->graph, start);
        roll.checks_sizes = true;
        roll_up(&roll);
    }
}
