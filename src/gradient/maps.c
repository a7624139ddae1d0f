/* The derivatives of the scalar operations. */
#include <math.h>

#include "gradient/rules.h"
#include "ops/tensor.h"

static pb_value negated(pb_graph *graph, pb_value x) {
    return unary(graph, PB_NEG, x);
}

pb_value pb_unless_unused(pb_graph *graph, pb_value gradient, pb_value product) {
    return choose(graph, is_zero(graph, gradient), gradient, product);
}

static pb_value unless_unused(const pb_backward_step *step, pb_value product) {
    return pb_unless_unused(step->graph, step->gradient, product);
}

static pb_value through_power(const pb_backward_step *step, int32_t input) {
    pb_graph *graph = step->graph;
    pb_value base = step->node->inputs[0];
    pb_value exponent = step->node->inputs[1];
    pb_value slope = input == 0
                         ? multiply(graph, exponent, power(graph, base, plus(graph, exponent, -1)))
                         : multiply(graph, step->result, unary(graph, PB_LOG, base));
    slope =
        choose(graph, is_zero(graph, input == 0 ? exponent : base), number(graph, base, 0), slope);
    return unless_unused(step, multiply(graph, step->gradient, slope));
}

/* A tie is shared, unless it is with a constant: so relu's slope at 0 is 0. */
static pb_value through_extreme(const pb_backward_step *step, int32_t input) {
    pb_graph *graph = step->graph;
    pb_value own = step->node->inputs[input];
    pb_value other = step->node->inputs[!input];
    pb_value won = masked(graph, unequal(graph, step->result, other), step->gradient);
    if (step->has_constant_input) {
        return won;
    }
    return choose(graph, equal(graph, own, other), times(graph, step->gradient, 0.5), won);
}

pb_value pb_pull_back_map(const pb_backward_step *step, int32_t input) {
    pb_graph *graph = step->graph;
    const pb_value *x = step->node->inputs;
    pb_value y = step->result;
    pb_value g = step->gradient;
    switch (step->node->op) {
    case PB_COPY:
    case PB_ADD:
        return g;
    case PB_SUB:
        return input == 0 ? g : negated(graph, g);
    case PB_MUL:
        return multiply(graph, g, x[!input]);
    case PB_DIV:
        return unless_unused(
            step, divide(graph, input == 0 ? g : negated(graph, multiply(graph, g, y)), x[1]));
    case PB_REM:
        return input == 0 ? g : multiply(graph, g, divide(graph, subtract(graph, y, x[0]), x[1]));
    case PB_DEQUANTIZE:
        return multiply(graph, g,
                        input == 1
                            ? negated(graph, x[2])
                            : pb_node_dequantize(graph, step->node->format, x[0], x[1], PB_NONE));
    case PB_POW:
        return through_power(step, input);
    case PB_MIN:
    case PB_MAX:
        return through_extreme(step, input);
    case PB_SELECT:
        return input == 1 ? masked(graph, x[0], g) : choose(graph, x[0], number(graph, g, 0), g);
    case PB_CAST:
    case PB_NARROW:
        return pb_node_narrow(graph, g, type_of(graph, x[0]));
    case PB_NEG:
        return negated(graph, g);
    case PB_ABS:
        return choose(graph, is_negative(graph, x[0]), negated(graph, g),
                      masked(graph, unequal(graph, x[0], number(graph, x[0], 0)), g));
    case PB_SQRT:
        return unless_unused(step, divide(graph, times(graph, g, 0.5), y));
    case PB_EXP:
        return unless_unused(step, multiply(graph, g, y));
    case PB_EXP2:
        return unless_unused(step, multiply(graph, g, times(graph, y, M_LN2)));
    case PB_EXPM1:
        return unless_unused(step, multiply(graph, g, unary(graph, PB_EXP, x[0])));
    case PB_LOG:
        return unless_unused(step, divide(graph, g, x[0]));
    case PB_LOG1P:
        return unless_unused(step, divide(graph, g, plus(graph, x[0], 1)));
    case PB_TANH:
        return multiply(graph, g, one_minus(graph, square(graph, y)));
    case PB_ERF:
        return multiply(graph, times(graph, g, M_2_SQRTPI),
                        unary(graph, PB_EXP, negated(graph, square(graph, x[0]))));
    case PB_SIN:
        return multiply(graph, g, unary(graph, PB_COS, x[0]));
    case PB_COS:
        return negated(graph, multiply(graph, g, unary(graph, PB_SIN, x[0])));
    case PB_TAN:
        return multiply(graph, g, plus(graph, square(graph, y), 1));
    case PB_ATAN:
        return divide(graph, g, plus(graph, square(graph, x[0]), 1));
    default:
        pb_graph_fail(graph, PB_INTERNAL, "%s has no derivative",
                      pb_scalar_infos[step->node->op].name);
    }
}
