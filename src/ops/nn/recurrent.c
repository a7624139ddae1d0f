/* Recurrent layers, over T steps of a batch of B, with a hidden size of H.
 *
 * The input's share of every gate at every step is one large product, made before the loop and
 * kept in the input's type. The loop then carries the states and the outputs so far, and each kind
 * of layer supplies only its cell. States stay in f32 between steps. Both directions share one loop
 * if they have the same activations, so values have an axis for the D directions in hand.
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

typedef struct layer {
    const pb_call *call;
    const struct layer_kind *kind;
    pb_value x; /* [T, B, inputs] */
    pb_index directions, hidden;
    int32_t direction_axis; /* of the initial and final states */
    pb_value lengths;       /* [B, 1], or none */

    /* Of the directions in hand. */
    int32_t first_direction, direction_count;
    const activation *activations;
    pb_value projected;     /* [T, B, D, gates * H] */
    pb_value state_weights; /* [D, gates * H, H] */
    pb_value state_bias;    /* [D, 1, gates * H], or none */
    pb_value peepholes;     /* [D, 1, 3 * H], or none */
} layer;

typedef struct layer_kind {
    int32_t gate_count;
    int32_t state_count;
    int32_t activation_count;
    const char *default_activations[MOST_ACTIVATIONS];
    /* Updates the states, each [D, B, H], given the input's share of the gates. */
    void (*cell)(pb_graph *graph, const layer *run, pb_value projected, pb_value *states);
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
static pb_value gate(pb_graph *graph, const layer *run, int32_t function, pb_value sum) {
    if (pb_call_attribute(run->call, "clip")) {
        double limit = pb_call_real(run->call, "clip");
        sum = clamp(graph, sum, -limit, limit);
    }
    return activate(graph, &run->activations[function], sum);
}

static bool are_same(const activation *a, const activation *b, int32_t count) {
    bool same = true;
    for (int32_t i = 0; i < count; i++) {
        same &= strcmp(a[i].name, b[i].name) == 0 && a[i].parameters[0] == b[i].parameters[0] &&
                a[i].parameters[1] == b[i].parameters[1];
    }
    return same;
}

/* ---- Cells ---- */

enum {
    GATE_AXIS = 2, /* of all but the weights */
    WEIGHTS_GATE_AXIS = 1,
};

/* Gates `first` to `first + count` of an axis that holds H elements for each. */
static pb_value gates_along(pb_graph *graph, const layer *run, pb_value x, int32_t axis,
                            int64_t first, int64_t count) {
    return pb_node_slice(graph, x, axis, pb_index_times(graph->indices, run->hidden, first),
                         pb_index_times(graph->indices, run->hidden, count));
}

static pb_value gate_of(pb_graph *graph, const layer *run, pb_value x, int64_t which) {
    return gates_along(graph, run, x, GATE_AXIS, which, 1);
}

/* A state's share of those gates: [D, B, count * H]. */
static pb_value recurrence(pb_graph *graph, const layer *run, pb_value state, int64_t first,
                           int64_t count) {
    pb_value weights = gates_along(graph, run, run->state_weights, WEIGHTS_GATE_AXIS, first, count);
    pb_value product = pb_sum_products(graph, cast_like(graph, state, weights), "dbh", weights,
                                       "dgh", "dbg", pb_type_widened(type_of(graph, weights)));
    return run->state_bias ? add(graph, product,
                                 gates_along(graph, run, run->state_bias, GATE_AXIS, first, count))
                           : product;
}

static void rnn_cell(pb_graph *graph, const layer *run, pb_value projected, pb_value *states) {
    states[0] = gate(graph, run, 0, add(graph, projected, recurrence(graph, run, states[0], 0, 1)));
}

/* The gates are update, reset and candidate. */
static void gru_cell(pb_graph *graph, const layer *run, pb_value projected, pb_value *states) {
    bool reset_last = pb_call_flag(run->call, "linear_before_reset");
    pb_value recurrent = recurrence(graph, run, states[0], 0, reset_last ? 3 : 2);
    pb_value gates[2];
    for (int32_t i = 0; i < PB_COUNT(gates); i++) {
        pb_value sum =
            add(graph, gate_of(graph, run, projected, i), gate_of(graph, run, recurrent, i));
        gates[i] = gate(graph, run, 0, sum);
    }
    pb_value update = gates[0];
    pb_value reset = gates[1];
    pb_value remembered = reset_last
                              ? multiply(graph, reset, gate_of(graph, run, recurrent, 2))
                              : recurrence(graph, run, multiply(graph, reset, states[0]), 2, 1);
    pb_value candidate =
        gate(graph, run, 1, add(graph, gate_of(graph, run, projected, 2), remembered));
    states[0] = add(graph, multiply(graph, one_minus(graph, update), candidate),
                    multiply(graph, update, states[0]));
}

static pb_value peeping_gate(pb_graph *graph, const layer *run, pb_value sums, int64_t which,
                             pb_value cell) {
    pb_value sum = gate_of(graph, run, sums, which);
    if (run->peepholes) {
        sum = add(graph, sum, multiply(graph, gate_of(graph, run, run->peepholes, which), cell));
    }
    return gate(graph, run, 0, sum);
}

/* The gates are input, output, forget and candidate. */
static void lstm_cell(pb_graph *graph, const layer *run, pb_value projected, pb_value *states) {
    pb_value sums = add(graph, projected, recurrence(graph, run, states[0], 0, 4));
    pb_value input = peeping_gate(graph, run, sums, 0, states[1]);
    pb_value forget = pb_call_flag(run->call, "input_forget")
                          ? one_minus(graph, input)
                          : peeping_gate(graph, run, sums, 2, states[1]);
    pb_value candidate = gate(graph, run, 1, gate_of(graph, run, sums, 3));
    states[1] = add(graph, multiply(graph, forget, states[1]), multiply(graph, input, candidate));
    pb_value output = peeping_gate(graph, run, sums, 1, states[1]);
    states[0] = multiply(graph, output, activate(graph, &run->activations[2], states[1]));
}

/* ---- Layers ---- */

/* What a layer carries: the outputs in the order of the steps, [T, D, B, H], and then its states.
 */
enum {
    OUTPUTS,
    STATES
};

static bool is_reversed(const layer *run, int32_t direction) {
    return run->first_direction + direction == 1 ||
           pb_call_chose(run->call, "direction", "reverse");
}

/* The place in the sequence that one of the directions in hand reaches at a step. */
static pb_index time_at(pb_graph *graph, const layer *run, pb_index number, pb_index direction) {
    pb_index_pool *pool = graph->indices;
    pb_index last = pb_index_plus(pool, extent_of(graph, run->x, 0), -1);
    pb_index backwards = pb_index_sub(pool, last, number);
    if (is_reversed(run, 0)) {
        return backwards;
    }
    return pb_index_add(pool, number,
                        pb_index_mul(pool, direction, pb_index_sub(pool, backwards, number)));
}

/* Past the end of a sequence, the states stand still and the output is 0. */
static void step(pb_graph *graph, const void *context, pb_index number, pb_value *carried) {
    const layer *run = context;
    pb_value *states = carried + STATES;
    pb_tuple shape =
        replaced(shape_of(graph, states[0]), GATE_AXIS, extent_of(graph, run->projected, 3));
    pb_tuple own = coordinates(graph, shape);
    pb_index time = time_at(graph, run, number, own.at[0]);
    pb_value projected =
        view(graph, run->projected, shape, TUPLE(time, own.at[1], own.at[0], own.at[GATE_AXIS]));
    pb_value *next =
        pb_duplicate(graph->arena, states, (size_t)run->kind->state_count, sizeof *states);
    run->kind->cell(graph, run, widen(graph, projected), next);
    pb_value active =
        run->lengths ? less(graph, indexed(graph, shape_of(graph, states[0]), time), run->lengths)
                     : PB_NONE;
    for (int32_t i = 0; i < run->kind->state_count; i++) {
        states[i] = active ? choose(graph, active, next[i], states[i]) : next[i];
    }
    pb_value output = cast_like(graph, active ? masked(graph, active, next[0]) : next[0], run->x);
    carried[OUTPUTS] = pb_with_row(graph, carried[OUTPUTS], number, output);
}

/* The part in hand, with its directions first, of an input that has them at `axis` of a shape; or
 * PB_NONE. */
static pb_value direction_input(pb_graph *graph, const layer *run, int32_t position, int32_t axis,
                                pb_tuple shape) {
    shape = spliced(graph, shape, axis, axis, TUPLE(run->directions));
    pb_value input = pb_call_shaped(run->call, position, LIKE(INPUT), shape);
    return input ? pb_node_slice(graph, pb_move_axis(graph, input, axis, 0), 0,
                                 fixed(graph, run->first_direction),
                                 fixed(graph, run->direction_count))
                 : PB_NONE;
}

static void read_weights(pb_graph *graph, layer *run) {
    pb_index_pool *pool = graph->indices;
    pb_index width = pb_index_times(pool, run->hidden, run->kind->gate_count);
    pb_value weights =
        direction_input(graph, run, INPUT_WEIGHTS, 0, TUPLE(width, extent_of(graph, run->x, 2)));
    run->projected = pb_sum_products(graph, run->x, "tbi", weights, "dgi", "tbdg",
                                     pb_type_widened(type_of(graph, weights)));
    run->state_weights = direction_input(graph, run, STATE_WEIGHTS, 0, TUPLE(width, run->hidden));
    pb_value peepholes =
        direction_input(graph, run, PEEPHOLES, 0, TUPLE(pb_index_times(pool, run->hidden, 3)));
    run->peepholes = peepholes ? unsqueezed(graph, widen(graph, peepholes), 1) : PB_NONE;
    pb_value biases =
        widen(graph, direction_input(graph, run, BIASES, 0, TUPLE(pb_index_times(pool, width, 2))));
    if (biases) {
        run->projected =
            add(graph, run->projected, pb_node_slice(graph, biases, 1, fixed(graph, 0), width));
        run->state_bias = unsqueezed(graph, pb_node_slice(graph, biases, 1, width, width), 1);
    }
    run->projected = cast_like(graph, run->projected, run->x);
    pb_value lengths = pb_call_indices(run->call, LENGTHS, TUPLE(extent_of(graph, run->x, 1)));
    run->lengths = lengths ? unsqueezed(graph, lengths, 1) : PB_NONE;
}

/* Writes each of the layer's results for the directions in hand. */
static void run_directions(pb_graph *graph, layer *run, pb_value results[][2]) {
    read_weights(graph, run);
    pb_type type = type_of(graph, run->x);
    pb_index steps = extent_of(graph, run->x, 0);
    pb_tuple shape =
        TUPLE(fixed(graph, run->direction_count), extent_of(graph, run->x, 1), run->hidden);
    int32_t count = run->kind->state_count;
    pb_value carried[STATES + MOST_STATES] = {0};
    for (int32_t i = 0; i < count; i++) {
        pb_value given =
            direction_input(graph, run, INITIAL_STATES + i, run->direction_axis, rest(shape, 1));
        carried[STATES + i] =
            given ? widen(graph, given) : filled(graph, pb_type_widened(type), shape, 0);
    }
    carried[OUTPUTS] = filled(graph, type, joined(graph, TUPLE(steps), shape), 0);
    pb_repeat(graph, steps, carried, STATES + count, step, run);
    for (int32_t i = STATES; run->lengths && i < STATES + count; i++) {
        /* An empty sequence ends with zeros, as in ONNX Runtime. */
        carried[i] =
            masked(graph, less(graph, number(graph, run->lengths, 0), run->lengths), carried[i]);
    }
    for (int32_t own = 0; own < run->direction_count; own++) {
        int32_t direction = run->first_direction + own;
        pb_value outputs = pb_pick(graph, carried[OUTPUTS], 1, fixed(graph, own));
        results[OUTPUTS][direction] = is_reversed(run, own) ? pb_flip(graph, outputs, 0) : outputs;
        for (int32_t i = STATES; i < STATES + count; i++) {
            results[i][direction] =
                cast(graph, pb_pick(graph, carried[i], 0, fixed(graph, own)), type);
        }
    }
}

static pb_value build_layer(pb_graph *graph, const pb_call *call, const layer_kind *kind) {
    int32_t directions = pb_call_chose(call, "direction", "bidirectional") ? 2 : 1;
    pb_value x = pb_call_ranked(call, INPUT, PB_FLOAT, 3, 3);
    bool batch_first = pb_call_flag(call, "layout");
    layer run = {
        .call = call,
        .kind = kind,
        .x = batch_first ? pb_move_axis(graph, x, 0, 1) : x,
        .directions = fixed(graph, directions),
        .hidden =
            pb_call_attribute(call, "hidden_size")
                ? fixed(graph, pb_call_size(call, "hidden_size", 1))
                : extent_of(graph, pb_call_ranked(call, STATE_WEIGHTS, PB_ANY_CLASS, 3, 3), 2),
        .direction_axis = batch_first ? 1 : 0,
        .activations = read_activations(call, kind, directions),
    };
    pb_value results[STATES + MOST_STATES][2] = {0};
    bool are_alike =
        directions == 2 &&
        are_same(run.activations, run.activations + kind->activation_count, kind->activation_count);
    run.direction_count = are_alike ? 2 : 1;
    for (; run.first_direction < directions; run.first_direction += run.direction_count) {
        run_directions(graph, &run, results);
        run.activations += kind->activation_count;
    }
    for (int32_t i = STATES; i < STATES + kind->state_count; i++) {
        pb_call_give(call, i, pb_stack(graph, results[i], directions, run.direction_axis));
    }
    pb_value y = pb_stack(graph, results[OUTPUTS], directions, 1);
    return batch_first ? pb_move_axis(graph, y, 2, 0) : y;
}

FAMILY_OP(rnn, build_layer, &(layer_kind){1, 1, 1, {"Tanh"}, rnn_cell})
FAMILY_OP(gru, build_layer, &(layer_kind){3, 1, 2, {"Sigmoid", "Tanh"}, gru_cell})
FAMILY_OP(lstm, build_layer, &(layer_kind){4, 2, 3, {"Sigmoid", "Tanh", "Tanh"}, lstm_cell})
