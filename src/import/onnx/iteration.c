/* Lowers an iteration to the graph's loop, whose carried values have fixed shapes, or unrolls it.
 *
 * The loop carries: whether to go on, the number of iterations so far, the model's carried values,
 * and a buffer for each collected one. Buffers have room for the most iterations there can be, and
 * are cropped afterwards. A carried value may grow by the same amount in every iteration, as a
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
    FIRST_CARRIED,

    MOST_UNROLLED = 1024, /* each iteration adds to the time of compiling */
};

typedef struct rolling {
    const pb_onnx_iteration *iteration;
    pb_graph *graph;
    pb_index_pool *pool;
    pb_index trip_count; /* PB_NO_INDEX unless it is known before a run */
    pb_index capacity;   /* the iterations that buffers have room for */
    pb_tuple *growth;    /* of each carried value's shape, in one iteration */

    bool checks_sizes; /* the last resort */

    pb_index counter;
    int32_t block;
    pb_value *parameters;
    pb_onnx_step step;
    pb_onnx_step result;
} rolling;

static pb_onnx_step new_step(const pb_onnx_iteration *iteration) {
    pb_arena *arena = iteration->call->graph->arena;
    pb_onnx_step step = iteration->initial;
    step.carried =
        pb_duplicate(arena, step.carried, (size_t)iteration->carried_count, sizeof *step.carried);
    step.collected = PB_NEW(arena, pb_value, iteration->collected_count);
    return step;
}

static pb_value initial_tensor(const rolling *roll, int32_t carried) {
    return roll->iteration->initial.carried[carried].tensor;
}

/* The shape of a carried value after some iterations. */
static pb_tuple shape_after(const rolling *roll, int32_t carried, pb_index iterations) {
    pb_tuple shape = shape_of(roll->graph, initial_tensor(roll, carried));
    for (int32_t axis = 0; axis < roll->growth[carried].rank; axis++) {
        pb_index added = pb_index_mul(roll->pool, roll->growth[carried].at[axis], iterations);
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
            pb_index_at(roll->pool, roll->counter)->number) {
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
    pb_index first = pb_index_substitute(roll->pool, size, &roll->counter, &zero, 1);
    bool is_steady = roll->checks_sizes && is_invariant(roll, first) &&
                     pb_assume_equal(roll->graph, size, first);
    return is_steady ? first : PB_NO_INDEX;
}

/* Leaves the block open. */
static void translate_body(rolling *roll) {
    const pb_onnx_iteration *iteration = roll->iteration;
    pb_graph *graph = roll->graph;
    roll->counter = pb_loop_counter(graph, iteration->trip_count);
    roll->block = pb_block_begin(graph);
    roll->step = new_step(iteration);
    for (int32_t i = 0; i < iteration->carried_count; i++) {
        pb_tuple room = shape_after(roll, i, roll->capacity);
        pb_tuple shape = shape_after(roll, i, roll->counter);
        pb_type type = pb_node_at(graph, initial_tensor(roll, i))->type;
        pb_value parameter = pb_node_parameter(graph, FIRST_CARRIED + i, type, &room);
        roll->parameters[FIRST_CARRIED + i] = parameter;
        roll->step.carried[i] = pb_onnx_value_of(fitted(graph, parameter, shape));
    }
    iteration->apply(iteration->body, roll->counter, &roll->step);
}

static _Noreturn void refuse_change(const rolling *roll, int32_t carried) {
    pb_graph_fail(roll->graph, PB_UNSUPPORTED,
                  "a carried value changes from %s to %s; that needs a constant number of "
                  "iterations, of at most %d",
                  pb_value_format(roll->graph, initial_tensor(roll, carried)),
                  pb_value_format(roll->graph, roll->step.carried[carried].tensor), MOST_UNROLLED);
}

/* Sets `growth` from a translation that assumed none. True if there is any. */
static bool find_growth(rolling *roll) {
    bool grows = false;
    for (int32_t i = 0; i < roll->iteration->carried_count; i++) {
        pb_value next = pb_onnx_require_tensor(roll->iteration->call, roll->step.carried[i]);
        pb_tuple before = shape_of(roll->graph, initial_tensor(roll, i));
        pb_tuple after = shape_of(roll->graph, next);
        if (before.rank != after.rank) {
            refuse_change(roll, i);
        }
        for (int32_t axis = 0; axis < before.rank; axis++) {
            pb_index added =
                steady_size(roll, pb_index_sub(roll->pool, after.at[axis], before.at[axis]));
            if (!added || !pb_index_proves_nonnegative(roll->pool, added)) {
                refuse_change(roll, i);
            }
            pb_tuple_append(roll->pool, &roll->growth[i], added);
            grows |= !is_fixed_at(roll->graph, added, 0);
        }
    }
    return grows;
}

static pb_value next_carried(const rolling *roll, int32_t carried) {
    pb_value next = pb_onnx_require_tensor(roll->iteration->call, roll->step.carried[carried]);
    pb_tuple expected = shape_after(roll, carried, pb_index_plus(roll->pool, roll->counter, 1));
    pb_tuple shape = shape_of(roll->graph, next);
    for (int32_t axis = 0; axis < expected.rank; axis++) {
        pb_index excess =
            shape.rank == expected.rank
                ? steady_size(roll, pb_index_sub(roll->pool, shape.at[axis], expected.at[axis]))
                : PB_NO_INDEX;
        if (!excess || !is_fixed_at(roll->graph, excess, 0)) {
            refuse_change(roll, carried);
        }
    }
    return fitted(roll->graph, next,
                  shape_of(roll->graph, roll->parameters[FIRST_CARRIED + carried]));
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
    pb_value counter = pb_size_value(graph, roll->counter, PB_I64);
    return pb_node_scatter(graph, PB_COPY, roll->parameters[position], fitted(graph, row, shape),
                           &counter, 1);
}

static void check_capacity(const rolling *roll) {
    pb_index left =
        pb_index_sub(roll->pool, pb_index_plus(roll->pool, roll->capacity, -1), roll->counter);
    pb_assume(roll->graph, left,
              "the loop's results outgrow their room: raise the dimension " PB_ONNX_DATA_BOUND);
}

/* Closes the block and makes the loop. */
static pb_value finish_loop(const rolling *roll, int32_t count) {
    const pb_onnx_iteration *iteration = roll->iteration;
    pb_graph *graph = roll->graph;
    int32_t first_buffer = FIRST_CARRIED + iteration->carried_count;
    pb_value *next = PB_NEW(graph->arena, pb_value, count);
    roll->parameters[GOES_ON] = pb_node_parameter(graph, GOES_ON, PB_BOOL, &(pb_tuple){0});
    roll->parameters[DONE_COUNT] = pb_node_parameter(graph, DONE_COUNT, PB_I64, &(pb_tuple){0});
    next[GOES_ON] = roll->step.goes_on;
    next[DONE_COUNT] = pb_size_value(graph, pb_index_plus(roll->pool, roll->counter, 1), PB_I64);
    for (int32_t i = FIRST_CARRIED; i < count; i++) {
        next[i] = i < first_buffer ? next_carried(roll, i - FIRST_CARRIED)
                                   : next_buffer(roll, i, roll->step.collected[i - first_buffer]);
    }
    pb_block_end(graph);

    pb_value *initial = PB_NEW(graph->arena, pb_value, count);
    initial[GOES_ON] = iteration->initial.goes_on;
    for (int32_t i = DONE_COUNT; i < count; i++) {
        const pb_node *parameter = pb_node_at(graph, roll->parameters[i]);
        initial[i] = i >= FIRST_CARRIED && i < first_buffer
                         ? fitted(graph, initial_tensor(roll, i - FIRST_CARRIED), parameter->shape)
                         : pb_node_splat(graph, parameter->type, &parameter->shape, 0);
    }
    return pb_node_loop(graph, iteration->trip_count, roll->block, roll->counter, initial,
                        roll->parameters, next, count);
}

static bool is_true(const pb_onnx_call *call, pb_value condition) {
    int64_t holds;
    return pb_onnx_is_constant(call, condition, &holds) && holds;
}

/* Crops the results to the iterations that ran. */
static void take_results(rolling *roll, pb_value loop, pb_index done) {
    const pb_onnx_iteration *iteration = roll->iteration;
    pb_graph *graph = roll->graph;
    roll->result = new_step(iteration);
    for (int32_t i = 0; i < iteration->carried_count; i++) {
        pb_tuple shape = shape_after(roll, i, done);
        pb_value padded = pb_node_result(graph, loop, FIRST_CARRIED + i);
        roll->result.carried[i] = pb_onnx_value_of(fitted(graph, padded, shape));
    }
    for (int32_t i = 0; i < iteration->collected_count; i++) {
        pb_value buffer = pb_node_result(graph, loop, FIRST_CARRIED + iteration->carried_count + i);
        roll->result.collected[i] = pb_node_slice(graph, buffer, 0, fixed(graph, 0), done);
    }
}

static void roll_up(void *data) {
    rolling *roll = data;
    const pb_onnx_iteration *iteration = roll->iteration;
    pb_graph *graph = roll->graph;
    int32_t count = FIRST_CARRIED + iteration->carried_count + iteration->collected_count;
    roll->parameters = PB_NEW(graph->arena, pb_value, count);
    roll->growth = PB_NEW(graph->arena, pb_tuple, iteration->carried_count);
    for (int32_t i = 0; i < iteration->carried_count; i++) {
        pb_onnx_require_tensor(iteration->call, iteration->initial.carried[i]);
    }

    pb_onnx_mark start = pb_onnx_mark_here(graph);
    translate_body(roll);
    bool grows = find_growth(roll);
    if (grows) {
        pb_onnx_go_back(graph, start);
        translate_body(roll);
    }
    bool needs_room = grows || iteration->collected_count > 0;
    if (needs_room && !roll->trip_count) {
        check_capacity(roll);
    }
    bool runs_to_the_end = roll->trip_count &&
                           is_true(iteration->call, iteration->initial.goes_on) &&
                           is_true(iteration->call, roll->step.goes_on);
    pb_value loop = finish_loop(roll, count);
    pb_index done = runs_to_the_end ? roll->trip_count : roll->capacity;
    if (needs_room && !runs_to_the_end) {
        done = pb_add_size(graph, pb_node_result(graph, loop, DONE_COUNT), roll->capacity);
    }
    take_results(roll, loop, done);
}

/* False if the number of iterations turns out not to be a small constant. */
static bool unroll(const pb_onnx_iteration *iteration, pb_onnx_step *step) {
    const pb_onnx_call *call = iteration->call;
    pb_graph *graph = call->graph;
    pb_value_vector *rows = PB_NEW(graph->arena, pb_value_vector, iteration->collected_count);
    int64_t trip_count;
    if (!pb_onnx_is_constant(call, iteration->trip_count, &trip_count)) {
        return false;
    }
    *step = new_step(iteration);
    for (int64_t counter = 0; counter < trip_count; counter++) {
        int64_t goes_on;
        if (counter == MOST_UNROLLED || !pb_onnx_is_constant(call, step->goes_on, &goes_on)) {
            return false;
        }
        if (!goes_on) {
            break;
        }
        iteration->apply(iteration->body, fixed(graph, counter), step);
        for (int32_t i = 0; i < iteration->collected_count; i++) {
            PB_PUSH(graph->arena, rows[i], step->collected[i]);
        }
    }
    for (int32_t i = 0; i < iteration->collected_count; i++) {
        pb_onnx_value list = {PB_ONNX_SEQUENCE, PB_NONE, rows[i].items, rows[i].count};
        step->collected[i] = pb_onnx_sequence_stack(graph, list);
    }
    return true;
}

pb_onnx_step pb_onnx_iterate(const pb_onnx_iteration *iteration) {
    const pb_onnx_call *call = iteration->call;
    pb_index_pool *pool = call->graph->indices;
    rolling roll = {.iteration = iteration,
                    .graph = call->graph,
                    .pool = pool,
                    .capacity = pb_index_constant(pool, call->importer->data_bound)};
    /* A while loop is exported with the largest integer as its trip count, which bounds nothing. */
    pb_index known = pb_onnx_known_scalar(call, iteration->trip_count);
    if (known && pb_index_at(pool, known)->high < INT32_MAX) {
        roll.trip_count = pb_index_max(pool, known, pb_index_constant(pool, 0));
        roll.capacity =
            pb_index_max(pool, pb_index_upper_bound(pool, known), pb_index_constant(pool, 1));
    }
    pb_onnx_mark start = pb_onnx_mark_here(call->graph);
    if (pb_onnx_attempt(call->graph, roll_up, &roll) && !unroll(iteration, &roll.result)) {
        pb_onnx_go_back(call->graph, start);
        roll.checks_sizes = true;
        roll_up(&roll);
    }
    return roll.result;
}
