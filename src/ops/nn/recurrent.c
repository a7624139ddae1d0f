/* Recurrent layers, over T steps of a batch of B, with a hidden size of H.
 *
 * The input's share of every gate at every step is one large product, made before the loop. The
 * loop then carries the states and the outputs so far, and each kind of layer supplies only its
 * cell. States stay in f32 between steps. A single step, as in streaming, makes no loop.
 */
#include <string.h>

#include "base/text.h"
#include "ops/linalg/product.h"
#include "ops/loop.h"

enum {
    INPUT,
    INPUT_WEIGHTS,
    STATE_WEIGHTS,
    BIASES,
    LENGTHS,
    INITIAL_STATES,
    PEEPHOLES = INITIAL_STATES + 2
};

enum {
    MOST_STATES = 2,
    MOST_ACTIVATIONS = 3
};

typedef struct activation {
    const char *name;
    int32_t parameter_count;
    double parameters[2]; /* alpha and beta */
} activation;

/* One direction of a layer. */
typedef struct layer_run {
    const pb_call *call;
    pb_index hidden;
    bool reverse;
    pb_value projected;     /* [T, B, gates * H] */
    pb_value state_weights; /* [gates * H, H] */
    pb_value state_bias;    /* [gates * H] */
    pb_value peepholes;     /* [3 * H], or none */
    pb_value lengths;       /* [B, 1], or none */
    activation activations[MOST_ACTIVATIONS];
} layer_run;

typedef struct layer_kind {
    int32_t gate_count;
    int32_t state_count;
    int32_t activation_count;
    const char *default_activations[MOST_ACTIVATIONS];
    /* Updates the states, each [B, H], given the input's share of the gates. */
    void (*cell)(const layer_run *run, pb_value projected, pb_value *states);
} layer_kind;

/* ---- Activations ---- */

static activation find_activation(pb_graph *graph, const char *name) {
    static const activation known[] = {
        {"Relu"},
        {"Tanh"},
        {"Sigmoid"},
        {"Softsign"},
        {"Softplus"},
        {"Elu", 1, {1}},
        {"LeakyRelu", 1, {0.01}},
        {"ThresholdedRelu", 1, {1}},
        {"HardSigmoid", 2, {0.2, 0.5}},
        {"Affine", 2, {1, 0}},
        {"ScaledTanh", 2, {1, 1}},
    };
    pb_text names = {.arena = graph->arena};
    for (int32_t i = 0; i < PB_COUNT(known); i++) {
        if (pb_equal_in_any_case(name, known[i].name)) {
            return known[i];
        }
        pb_print(&names, "%s%s", i > 0 ? ", " : "", known[i].name);
    }
    pb_graph_fail(graph, PB_INVALID, "unknown activation '%s'; there are %s", name,
                  pb_text_string(&names));
}

/* Those of every direction. Each takes the next alpha and beta if it has such a parameter. */
static const activation *read_activations(const pb_call *call, const layer_kind *kind,
                                          int32_t directions) {
    pb_graph *graph = call->graph;
    int32_t count = directions * kind->activation_count;
    const pb_attribute *names = pb_call_attribute(call, "activations");
    PB_REQUIRE(graph, !names || (names->words && names->count >= count),
               "attribute 'activations' must be %d names", count);
    int32_t left[2];
    const double *next[2] = {pb_call_reals(call, "activation_alpha", &left[0]),
                             pb_call_reals(call, "activation_beta", &left[1])};
    activation *all = PB_NEW(graph->arena, activation, count);
    for (int32_t i = 0; i < count; i++) {
        all[i] = find_activation(
            graph, names ? names->words[i] : kind->default_activations[i % kind->activation_count]);
        for (int32_t p = 0; p < PB_COUNT(left); p++) {
            if (p < all[i].parameter_count && left[p] > 0) {
                all[i].parameters[p] = *next[p]++;
                left[p]--;
            }
        }
    }
    return all;
}

static pb_value activate(pb_graph *graph, const activation *function, pb_value x) {
    const double *parameters = function->parameters;
    if (strcmp(function->name, "Affine") == 0) {
        return plus(graph, times(graph, x, parameters[0]), parameters[1]);
    }
    if (strcmp(function->name, "ScaledTanh") == 0) {
        return times(graph, unary(graph, PB_TANH, times(graph, x, parameters[1])), parameters[0]);
    }
    pb_attribute named[] = {{"alpha", 1, .reals = &parameters[0]},
                            {"beta", 1, .reals = &parameters[1]}};
    pb_value y = PB_NONE;
    pb_op_apply(graph, pb_op_find_onnx(function->name), &x, 1,
                (pb_attribute_vector){named, function->parameter_count}, &y, 1);
    return y;
}

/* A gate from its sum, which the attribute "clip" limits. */
static pb_value gate(const layer_run *run, int32_t function, pb_value sum) {
    pb_graph *graph = run->call->graph;
    if (pb_call_attribute(run->call, "clip")) {
        double limit = pb_call_real(run->call, "clip");
        sum = clamp(graph, sum, -limit, limit);
    }
    return activate(graph, &run->activations[function], sum);
}

/* ---- Cells ---- */

/* Gates `first` to `first + count` of an axis that holds H elements for each. */
static pb_value gates_of(const layer_run *run, pb_value x, int32_t axis, int64_t first,
                         int64_t count) {
    pb_graph *graph = run->call->graph;
    return pb_node_slice(graph, x, axis, pb_index_times(graph->indices, run->hidden, first),
                         pb_index_times(graph->indices, run->hidden, count));
}

/* The state's share of those gates: [B, count * H]. */
static pb_value recurrence(const layer_run *run, pb_value state, int64_t first, int64_t count) {
    pb_graph *graph = run->call->graph;
    pb_value weights = gates_of(run, run->state_weights, 0, first, count);
    pb_value product = pb_sum_products(graph, cast_like(graph, state, weights), "bh", weights, "gh",
                                       "bg", type_of(graph, state));
    return run->state_bias ? add(graph, product, gates_of(run, run->state_bias, 0, first, count))
                           : product;
}

static void rnn_cell(const layer_run *run, pb_value projected, pb_value *states) {
    states[0] = gate(run, 0, add(run->call->graph, projected, recurrence(run, states[0], 0, 1)));
}

/* The gates are update, reset and candidate. */
static void gru_cell(const layer_run *run, pb_value projected, pb_value *states) {
    pb_graph *graph = run->call->graph;
    bool reset_last = pb_call_flag(run->call, "linear_before_reset");
    pb_value recurrent = recurrence(run, states[0], 0, reset_last ? 3 : 2);
    pb_value sums =
        add(graph, gates_of(run, projected, 1, 0, 2), gates_of(run, recurrent, 1, 0, 2));
    pb_value update = gate(run, 0, gates_of(run, sums, 1, 0, 1));
    pb_value reset = gate(run, 0, gates_of(run, sums, 1, 1, 1));
    pb_value remembered = reset_last ? multiply(graph, reset, gates_of(run, recurrent, 1, 2, 1))
                                     : recurrence(run, multiply(graph, reset, states[0]), 2, 1);
    pb_value candidate = gate(run, 1, add(graph, gates_of(run, projected, 1, 2, 1), remembered));
    states[0] = add(graph, multiply(graph, one_minus(graph, update), candidate),
                    multiply(graph, update, states[0]));
}

static pb_value peeping_gate(const layer_run *run, pb_value sums, int64_t which, pb_value cell) {
    pb_graph *graph = run->call->graph;
    pb_value sum = gates_of(run, sums, 1, which, 1);
    if (run->peepholes) {
        sum = add(graph, sum, multiply(graph, gates_of(run, run->peepholes, 0, which, 1), cell));
    }
    return gate(run, 0, sum);
}

/* The gates are input, output, forget and candidate. */
static void lstm_cell(const layer_run *run, pb_value projected, pb_value *states) {
    pb_graph *graph = run->call->graph;
    pb_value sums = add(graph, projected, recurrence(run, states[0], 0, 4));
    pb_value input = peeping_gate(run, sums, 0, states[1]);
    pb_value forget = pb_call_flag(run->call, "input_forget")
                          ? one_minus(graph, input)
                          : peeping_gate(run, sums, 2, states[1]);
    pb_value candidate = gate(run, 1, gates_of(run, sums, 1, 3, 1));
    states[1] = add(graph, multiply(graph, forget, states[1]), multiply(graph, input, candidate));
    pb_value output = peeping_gate(run, sums, 1, states[1]);
    states[0] = multiply(graph, output, activate(graph, &run->activations[2], states[1]));
}

/* ---- The loop ---- */

/* Updates the states by the input at `time`, and gives the output. Past the end of a sequence, the
 * states stand still and the output is 0. */
static pb_value step(const layer_run *run, const layer_kind *kind, pb_index time,
                     pb_value *states) {
    pb_graph *graph = run->call->graph;
    pb_value next[MOST_STATES] = {states[0], states[1]};
    kind->cell(run, pb_pick(graph, run->projected, 0, time), next);
    pb_value active =
        run->lengths ? less(graph, pb_size_value(graph, time, PB_I64), run->lengths) : PB_NONE;
    for (int32_t i = 0; i < kind->state_count; i++) {
        states[i] = active ? choose(graph, active, next[i], states[i]) : next[i];
    }
    return cast_like(graph, active ? masked(graph, active, next[0]) : next[0], run->state_weights);
}

/* Runs every step, and gives the outputs: [T, B, H]. */
static pb_value run_steps(const layer_run *run, const layer_kind *kind, pb_value *states) {
    enum {
        GOING,
        OUTPUTS,
        STATES
    };
    pb_graph *graph = run->call->graph;
    pb_index_pool *pool = graph->indices;
    pb_index steps = extent_of(graph, run->projected, 0);
    if (is_fixed_at(graph, steps, 1)) {
        return unsqueezed(graph, step(run, kind, fixed(graph, 0), states), 0);
    }
    pb_tuple shape = joined(graph, TUPLE(steps), shape_of(graph, states[0]));
    pb_value carried[STATES + MOST_STATES] = {
        pb_real_literal(graph, PB_BOOL, 1),
        filled(graph, type_of(graph, run->state_weights), shape, 0), states[0], states[1]};
    if (is_fixed_at(graph, steps, 0)) {
        return carried[OUTPUTS];
    }
    int32_t count = STATES + kind->state_count;
    pb_open_loop loop = pb_loop_open(graph, pb_size_value(graph, steps, PB_I64), carried, count);
    memcpy(carried, loop.carried, (size_t)count * sizeof *carried);
    pb_index time = run->reverse ? pb_index_sub(pool, pb_index_plus(pool, steps, -1), loop.counter)
                                 : loop.counter;
    pb_value output = step(run, kind, time, carried + STATES);
    pb_value slot = pb_size_value(graph, time, PB_I64);
    carried[OUTPUTS] = pb_node_scatter(graph, PB_COPY, carried[OUTPUTS], output, &slot, 1);
    const pb_value *results = pb_loop_close(graph, &loop, carried);
    memcpy(states, results + STATES, (size_t)kind->state_count * sizeof *states);
    return results[OUTPUTS];
}

/* ---- Layers ---- */

typedef struct layer {
    const pb_call *call;
    const layer_kind *kind;
    pb_value x; /* [T, B, inputs] */
    pb_index directions, hidden;
    bool batch_first;
} layer;

/* One direction's part of an input [directions, shape...], or PB_NONE. */
static pb_value direction_input(const layer *whole, int32_t position, int32_t direction,
                                pb_tuple shape) {
    pb_graph *graph = whole->call->graph;
    pb_value input = pb_call_shaped_like(whole->call, position, INPUT,
                                         joined(graph, TUPLE(whole->directions), shape));
    return input ? pb_pick(graph, input, 0, fixed(graph, direction)) : PB_NONE;
}

static layer_run prepare_run(const layer *whole, int32_t direction) {
    const pb_call *call = whole->call;
    pb_graph *graph = call->graph;
    pb_index_pool *pool = graph->indices;
    pb_index width = pb_index_times(pool, whole->hidden, whole->kind->gate_count);
    pb_value weights = direction_input(whole, INPUT_WEIGHTS, direction,
                                       TUPLE(width, extent_of(graph, whole->x, 2)));
    layer_run run = {
        .call = call,
        .hidden = whole->hidden,
        .reverse = direction == 1 || pb_call_chose(call, "direction", "reverse"),
        .projected = pb_sum_products(graph, whole->x, "tbi", weights, "gi", "tbg",
                                     pb_type_widened(type_of(graph, weights))),
        .state_weights =
            direction_input(whole, STATE_WEIGHTS, direction, TUPLE(width, whole->hidden)),
        .peepholes = widen(graph, direction_input(whole, PEEPHOLES, direction,
                                                  TUPLE(pb_index_times(pool, whole->hidden, 3)))),
    };
    pb_value biases = widen(
        graph, direction_input(whole, BIASES, direction, TUPLE(pb_index_times(pool, width, 2))));
    if (biases) {
        run.projected =
            add(graph, run.projected, pb_node_slice(graph, biases, 0, fixed(graph, 0), width));
        run.state_bias = pb_node_slice(graph, biases, 0, width, width);
    }
    pb_value lengths = pb_call_indices(call, LENGTHS, TUPLE(extent_of(graph, whole->x, 1)));
    run.lengths = lengths ? unsqueezed(graph, lengths, 1) : PB_NONE;
    return run;
}

static pb_value initial_state(const layer *whole, int32_t state, int32_t direction) {
    pb_graph *graph = whole->call->graph;
    pb_tuple shape = TUPLE(extent_of(graph, whole->x, 1), whole->hidden);
    if (!pb_call_input_like(whole->call, INITIAL_STATES + state, INPUT)) {
        return filled(graph, pb_type_widened(type_of(graph, whole->x)), shape, 0);
    }
    int32_t axis = whole->batch_first ? 1 : 0;
    pb_value given = pb_call_shaped(whole->call, INITIAL_STATES + state,
                                    spliced(graph, shape, axis, axis, TUPLE(whole->directions)));
    return widen(graph, pb_pick(graph, given, axis, fixed(graph, direction)));
}

static pb_value build_layer(const pb_call *call, const layer_kind *kind) {
    pb_graph *graph = call->graph;
    int32_t directions = pb_call_chose(call, "direction", "bidirectional") ? 2 : 1;
    layer whole = {
        .call = call,
        .kind = kind,
        .x = pb_call_floats(call, INPUT, 3, 3),
        .directions = fixed(graph, directions),
        .hidden = pb_call_attribute(call, "hidden_size")
                      ? fixed(graph, pb_call_size(call, "hidden_size", 1))
                      : extent_of(graph, pb_call_ranked(call, STATE_WEIGHTS, 3, 3), 2),
        .batch_first = pb_call_flag(call, "layout"),
    };
    whole.x = whole.batch_first ? pb_move_axis(graph, whole.x, 0, 1) : whole.x;
    const activation *activations = read_activations(call, kind, directions);

    pb_value outputs[2] = {0};
    pb_value finals[MOST_STATES][2] = {0};
    for (int32_t direction = 0; direction < directions; direction++) {
        layer_run run = prepare_run(&whole, direction);
        for (int32_t i = 0; i < kind->activation_count; i++) {
            run.activations[i] = *activations++;
        }
        pb_value states[MOST_STATES] = {0};
        for (int32_t i = 0; i < kind->state_count; i++) {
            states[i] = initial_state(&whole, i, direction);
        }
        outputs[direction] = run_steps(&run, kind, states);
        for (int32_t i = 0; i < kind->state_count; i++) {
            /* An empty sequence ends with zeros, as in ONNX Runtime. */
            pb_value last =
                run.lengths ? masked(graph, less(graph, number(graph, run.lengths, 0), run.lengths),
                                     states[i])
                            : states[i];
            finals[i][direction] = cast_like(graph, last, whole.x);
        }
    }
    for (int32_t i = 0; i < kind->state_count; i++) {
        pb_call_give(call, 1 + i,
                     pb_stack(graph, finals[i], directions, whole.batch_first ? 1 : 0));
    }
    pb_value y = pb_stack(graph, outputs, directions, 1);
    return whole.batch_first ? pb_move_axis(graph, y, 2, 0) : y;
}

pb_value pb_op_rnn(const pb_call *call) {
    static const layer_kind rnn = {1, 1, 1, {"Tanh"}, rnn_cell};
    return build_layer(call, &rnn);
}

pb_value pb_op_gru(const pb_call *call) {
    static const layer_kind gru = {3, 1, 2, {"Sigmoid", "Tanh"}, gru_cell};
    return build_layer(call, &gru);
}

pb_value pb_op_lstm(const pb_call *call) {
    static const layer_kind lstm = {4, 2, 3, {"Sigmoid", "Tanh", "Tanh"}, lstm_cell};
    return build_layer(call, &lstm);
}
