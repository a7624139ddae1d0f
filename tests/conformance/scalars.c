/* Every kernel costs a run of the compiler, so one kernel computes all the operations of a type,
 * and an input chooses among them for each element. */
#include <float.h>
#include <math.h>

#include "conformance/cases.h"

typedef PB_VECTOR(pb_bits) bits_vector;

/* No subnormals, which a device may flush. */
static bits_vector edge_values(pb_arena *arena, pb_type type) {
    static const double reals[] = {0,   -0.0,    1,      -1,      0.5,      -0.5,      1.5,
                                   2.5, -2,      3,      0.1,     -0.75,    1e-4,      -7.25,
                                   20,  -100,    88.5,   300.75,  65504,    -1e4,      1e-30,
                                   3e9, -0x1p31, 0x1p63, FLT_MAX, INFINITY, -INFINITY, NAN};
    static const int64_t integers[] = {0,  1,  -1,  2,      -2,       3,
                                       7,  8,  -9,  15,     31,       32,
                                       63, 64, 100, -12345, 16777217, INT64_C(0x123456789abcdef)};
    bits_vector values = {0};
    if (pb_type_is(type, PB_FLOAT)) {
        for (int32_t i = 0; i < PB_COUNT(reals); i++) {
            PB_PUSH(arena, values, pb_bits_from_real(type, reals[i]));
        }
        return values;
    }
    for (int32_t i = 0; i < (type == PB_BOOL ? 2 : PB_COUNT(integers)); i++) {
        PB_PUSH(arena, values, pb_bits_from_integer(type, integers[i]));
    }
    PB_PUSH(arena, values, pb_bits_from_real(type, INFINITY));
    PB_PUSH(arena, values, pb_bits_from_real(type, -INFINITY));
    return values;
}

typedef struct operands {
    pb_value choice, a, b;
} operands;

/* Inputs that run through each choice below `choice_count` with each edge value, or pair of them.
 */
static operands add_operands(trial *test, pb_type type, const char *choice_name,
                             int32_t choice_count, bool takes_pairs) {
    pb_graph *graph = test->graph;
    bits_vector edges = edge_values(graph->arena, type);
    int64_t per_choice = (int64_t)edges.count * (takes_pairs ? edges.count : 1);
    int64_t count = choice_count * per_choice + 1; /* odd, so that a vector loop has a tail */
    int32_t *choices = PB_NEW(graph->arena, int32_t, count);
    void *a = pb_allocate(graph->arena, (size_t)count, pb_type_size(type));
    void *b = pb_allocate(graph->arena, (size_t)count, pb_type_size(type));
    for (int64_t i = 0; i < count; i++) {
        choices[i] = (int32_t)(i / per_choice);
        pb_bits_store(type, a, i, edges.items[i % edges.count]);
        pb_bits_store(type, b, i, edges.items[i / edges.count % edges.count]);
    }
    pb_tuple shape = pb_tuple_of_constants(graph->indices, &count, 1);
    test->fixed_inputs[0] = choices;
    test->fixed_inputs[1] = a;
    test->fixed_inputs[2] = takes_pairs ? b : NULL;
    operands made = {pb_node_input(graph, choice_name, PB_I32, &shape)};
    made.a = pb_node_input(graph, "a", type, &shape);
    made.b = takes_pairs ? pb_node_input(graph, "b", type, &shape) : PB_NONE;
    return made;
}

static pb_value choose(pb_graph *graph, pb_value choice, int32_t number, pb_value chosen,
                       pb_value otherwise) {
    pb_value wanted =
        pb_node_splat(graph, PB_I32, &pb_node_at(graph, choice)->shape, (pb_bits)number);
    pb_value matches = pb_node_map(graph, PB_EQ, choice, wanted, PB_NONE);
    return otherwise ? pb_node_map(graph, PB_SELECT, matches, chosen, otherwise) : chosen;
}

void build_operations(trial *test, pb_type type) {
    pb_graph *graph = test->graph;
    operands in = add_operands(test, type, "pb_scalar_op", PB_SCALAR_OP_COUNT, true);
    pb_value result = in.b;
    for (pb_scalar_op op = PB_NEG; op < PB_SELECT; op++) {
        if (pb_type_is(type, pb_scalar_infos[op].classes)) {
            pb_value value = pb_node_cast(graph, pb_node_map(graph, op, in.a, in.b, PB_NONE), type);
            result = choose(graph, in.choice, (int32_t)op, value, result);
        }
    }
    pb_add_output(graph, "result", result);
}

/* Results are compared as integers, so exactly. A float's NaN, whose bits vary, becomes 1. */
static pb_value as_integer(pb_graph *graph, pb_value value) {
    const pb_node *node = pb_node_at(graph, value);
    if (pb_type_is(node->type, PB_FLOAT)) {
        pb_value one =
            pb_node_splat(graph, node->type, &node->shape, pb_bits_from_real(node->type, 1));
        value = pb_node_map(graph, PB_SELECT, pb_node_map(graph, PB_EQ, value, value, PB_NONE),
                            value, one);
        int32_t bits = pb_type_bits(node->type);
        value = pb_node_bitcast(graph, value, bits == 16 ? PB_U16 : bits == 32 ? PB_I32 : PB_I64);
    }
    return pb_node_cast(graph, value, PB_I64);
}

void build_casts(trial *test, pb_type type) {
    pb_graph *graph = test->graph;
    operands in = add_operands(test, type, "pb_type", PB_TYPE_END, false);
    pb_value result = PB_NONE;
    for (pb_type to = 1; to < PB_TYPE_END; to++) {
        result =
            choose(graph, in.choice, to, as_integer(graph, pb_node_cast(graph, in.a, to)), result);
    }
    pb_add_output(graph, "result", result);
}
