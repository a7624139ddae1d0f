/* The formulas are those of PyTorch's SGD, AdamW and clip_grad_norm_. What an optimizer remembers
 * is in further variables, so it is saved and loaded with the model's own. */
#include "gradient/optimizers.h"

#include <math.h>
#include <string.h>

#include "ops/call.h"

static const double norm_epsilon = 1e-6;

typedef struct descent {
    pb_graph *graph;
    bool is_adam;
    double momentum, beta1, beta2, epsilon, weight_decay, clip_norm;
    pb_value steps; /* of Adam: how many there have been, this one included */
} descent;

/* It must be at least 0 and below `end`. */
static double read_real(pb_graph *graph, const pb_options *options, const char *key,
                        double fallback, double end) {
    const char *text = pb_options_get(options, key, NULL);
    const char *cursor = text;
    double value = fallback;
    PB_REQUIRE(graph,
               !text || (pb_parse_real(graph->arena, &cursor, &value) && !*cursor && value >= 0 &&
                         value < end),
               "the option '%s' must be a number that is at least 0%s, not '%s'", key,
               end == 1 ? " and less than 1" : "", text);
    return value;
}

static descent read_descent(pb_graph *graph, const pb_options *options) {
    static const char *const of_adam[] = {"beta1", "beta2", "epsilon"};
    const char *name = pb_options_get(options, "optimizer", "sgd");
    bool is_adam = strcmp(name, "adam") == 0;
    PB_REQUIRE(graph, is_adam || strcmp(name, "sgd") == 0,
               "the option 'optimizer' is sgd or adam, not '%s'", name);
    for (int32_t i = 0; i < PB_COUNT(of_adam); i++) {
        const char *foreign = is_adam ? "momentum" : of_adam[i];
        PB_REQUIRE(graph, !pb_options_get(options, foreign, NULL),
                   "the optimizer %s has no option '%s'", name, foreign);
    }
    return (descent){
        .graph = graph,
        .is_adam = is_adam,
        .momentum = read_real(graph, options, "momentum", 0, 1),
        .beta1 = read_real(graph, options, "beta1", 0.9, 1),
        .beta2 = read_real(graph, options, "beta2", 0.999, 1),
        .epsilon = read_real(graph, options, "epsilon", 1e-8, INFINITY),
        .weight_decay = read_real(graph, options, "weight_decay", 0, INFINITY),
        .clip_norm = read_real(graph, options, "clip_norm", 0, INFINITY),
    };
}

static pb_value memory_of(pb_graph *graph, pb_value variable, const char *what, pb_type type,
                          pb_tuple shape) {
    const char *name = pb_format(graph->arena, "%s/%s", pb_node_at(graph, variable)->name, what);
    return pb_node_variable(graph, name, type, &shape, NULL);
}

/* Keeps `kept` of a remembered tensor and adds `term`. Gives the new value. */
static pb_value remember(pb_graph *graph, pb_value variable, const char *what, double kept,
                         pb_value term) {
    pb_value memory = memory_of(graph, variable, what, type_of(graph, term), shape_of(graph, term));
    pb_value next = add(graph, times(graph, memory, kept), term);
    pb_add_assignment(graph, memory, next);
    return next;
}

static pb_value sgd_direction(const descent *way, pb_value variable, pb_value gradient) {
    pb_graph *graph = way->graph;
    if (way->weight_decay > 0) {
        gradient = add(graph, gradient, times(graph, widen(graph, variable), way->weight_decay));
    }
    return way->momentum > 0 ? remember(graph, variable, "velocity", way->momentum, gradient)
                             : gradient;
}

/* A running mean starts at 0, so early on it holds only 1 - beta^steps of the whole. */
static pb_value running_mean(const descent *way, pb_value variable, const char *what, double beta,
                             pb_value x) {
    pb_graph *graph = way->graph;
    pb_value mean = remember(graph, variable, what, beta, times(graph, x, 1 - beta));
    pb_value missing =
        unary(graph, PB_EXPM1, times(graph, cast_like(graph, way->steps, x), log(beta)));
    return multiply(graph, mean, divide(graph, number(graph, x, -1), missing));
}

static pb_value adam_direction(const descent *way, pb_value variable, pb_value gradient) {
    pb_graph *graph = way->graph;
    pb_value mean = running_mean(way, variable, "mean", way->beta1, gradient);
    pb_value squares =
        running_mean(way, variable, "mean_square", way->beta2, square(graph, gradient));
    pb_value direction =
        divide(graph, mean, plus(graph, unary(graph, PB_SQRT, squares), way->epsilon));
    return way->weight_decay > 0
               ? add(graph, direction, times(graph, widen(graph, variable), way->weight_decay))
               : direction;
}

/* What brings the norm of all the gradients together down to `limit`. */
static pb_value clipping_factor(pb_graph *graph, const pb_value *gradients, int32_t count,
                                double limit) {
    pb_value *sums = PB_NEW(graph->arena, pb_value, count);
    for (int32_t i = 0; i < count; i++) {
        pb_value squares = square(graph, widen(graph, gradients[i]));
        sums[i] = cast_like(
            graph, reduce(graph, PB_ADD, squares, axes_between(0, rank_of(graph, squares))),
            widen(graph, gradients[0]));
    }
    pb_value norm =
        unary(graph, PB_SQRT, reduce(graph, PB_ADD, pb_stack(graph, sums, count, 0), axis_bit(0)));
    pb_value factor = divide(graph, number(graph, norm, limit), plus(graph, norm, norm_epsilon));
    return minimum(graph, factor, number(graph, factor, 1));
}

void pb_descend(pb_graph *graph, pb_value_vector variables, const pb_value *gradients,
                pb_value rate, const pb_options *options) {
    descent way = read_descent(graph, options);
    if (way.is_adam) {
        pb_value steps = memory_of(graph, variables.items[0], "steps", PB_I64, (pb_tuple){0});
        way.steps = plus(graph, steps, 1);
        pb_add_assignment(graph, steps, way.steps);
    }
    pb_value factor = way.clip_norm > 0
                          ? clipping_factor(graph, gradients, variables.count, way.clip_norm)
                          : PB_NONE;
    for (int32_t i = 0; i < variables.count; i++) {
        pb_value variable = variables.items[i];
        graph->origin = pb_format(graph->arena, "%s/update", pb_node_at(graph, variable)->name);
        pb_value gradient = widen(graph, gradients[i]);
        gradient =
            factor ? multiply(graph, gradient, cast_like(graph, factor, gradient)) : gradient;
        pb_value direction =
            (way.is_adam ? adam_direction : sgd_direction)(&way, variable, gradient);
        pb_value step = multiply(graph, direction, cast_like(graph, rate, direction));
        pb_add_assignment(
            graph, variable,
            cast_like(graph, subtract(graph, widen(graph, variable), step), variable));
    }
}
