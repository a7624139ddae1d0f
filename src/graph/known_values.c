/* Nodes are classified once each, in order, as far as the latest question reaches. A constant one
 * is computed by the interpreter's primitives, and only when something asks for it, since it may be
 * as large as a weight. A small one that depends on symbols is computed at once, as expressions. */
#include "graph/known_values.h"

#include <math.h>

#include "graph/primitives.h"
#include "graph/symbolic.h"

typedef struct known_value {
    bool is_constant;
    const void *data;        /* once computed */
    const pb_index *indices; /* likewise */
    pb_guard premises;       /* on which the indices are right */
    bool is_relied_on;       /* an answer has come from it */
} known_value;

struct pb_known_values {
    PB_VECTOR(known_value) values;
    pb_value_vector pending;
    pb_arena *scratch;
};

static const pb_type id_type = PB_I32; /* of a pb_index */

static known_value *known_at(const pb_graph *graph, pb_value value) {
    return &graph->known->values.items[value];
}

static pb_array array_for(const pb_graph *graph, pb_value value) {
    pb_array array = pb_array_for(graph->arena, graph->indices, pb_node_at(graph, value), NULL);
    array.data = known_at(graph, value)->data;
    return array;
}

/* Runs the interpreter on `node`, whose first `id_count` inputs hold the ids of expressions. An
 * index out of range gives NULL: the value stays unknown, to fail the run if it gets that far. */
static const void *compute(pb_graph *graph, const pb_node *node, int32_t id_count) {
    pb_arena *scratch = graph->known->scratch;
    pb_array *inputs = PB_NEW(scratch, pb_array, node->input_count);
    for (int32_t i = 0; i < node->input_count; i++) {
        inputs[i] = array_for(graph, node->inputs[i]);
        if (i < id_count) {
            inputs[i].type = id_type;
            inputs[i].data = known_at(graph, node->inputs[i])->indices;
        }
    }
    pb_array result = pb_array_for(graph->arena, graph->indices, node, NULL);
    void *elements = pb_allocate(graph->arena, (size_t)result.count, pb_type_size(node->type));
    bool has_failed = pb_compute(
        &(pb_computation){scratch, graph->indices, NULL, node, inputs, result, elements});
    pb_arena_release(scratch);
    return has_failed ? NULL : elements;
}

static const void *data_of(pb_graph *graph, pb_value root) {
    pb_value_vector *pending = &graph->known->pending;
    pending->count = 0;
    PB_PUSH(graph->arena, *pending, root);
    while (pending->count > 0) {
        pb_value value = pending->items[pending->count - 1];
        const pb_node *node = pb_node_at(graph, value);
        known_value *known = known_at(graph, value);
        if (known->data || !known->is_constant) {
            pending->count--;
            continue;
        }
        int32_t waiting = pending->count;
        for (int32_t i = 0; i < node->input_count; i++) {
            const known_value *input = known_at(graph, node->inputs[i]);
            known->is_constant &= input->is_constant;
            if (input->is_constant && !input->data) {
                PB_PUSH(graph->arena, *pending, node->inputs[i]);
            }
        }
        if (known->is_constant && pending->count == waiting) {
            known->data = compute(graph, node, 0);
            known->is_constant = known->data != NULL;
        }
    }
    return known_at(graph, root)->data;
}

/* NULL for a constant with an element that is no i64, such as 0.5. */
static const pb_index *indices_of(pb_graph *graph, pb_value value) {
    known_value *known = known_at(graph, value);
    if (known->indices || !data_of(graph, value)) {
        return known->indices;
    }
    pb_array array = array_for(graph, value);
    pb_index *indices = PB_NEW(graph->arena, pb_index, array.count);
    for (int64_t i = 0; i < array.count; i++) {
        pb_bits bits = pb_bits_load(array.type, array.data, i);
        int64_t number = pb_bits_to_integer(array.type, bits);
        if (pb_bits_from_integer(array.type, number) != bits ||
            (array.type == PB_U64 && number < 0)) {
            return NULL;
        }
        indices[i] = pb_index_constant(graph->indices, number);
    }
    return known->indices = indices;
}

static bool is_small(const pb_graph *graph, pb_value value) {
    int64_t count;
    const pb_tuple *shape = &pb_node_at(graph, value)->shape;
    return pb_shape_is_static(graph->indices, shape) &&
           pb_index_is_constant(graph->indices, pb_shape_size(graph->indices, shape), &count) &&
           count <= PB_SMALL_TENSOR;
}

static bool is_followed(const pb_graph *graph, pb_value value) {
    const known_value *known = known_at(graph, value);
    return known->indices || (known->is_constant && is_small(graph, value));
}

static void inherit_premises(const pb_graph *graph, const pb_node *node, pb_guard *premises) {
    for (int32_t i = 0; i < node->input_count; i++) {
        pb_guard theirs = known_at(graph, node->inputs[i])->premises;
        for (int32_t k = 0; k < theirs.count; k++) {
            *premises = pb_guard_require(graph->indices, *premises, theirs.conditions[k]);
        }
    }
}

/* What the map `rounding` makes of the float map `fraction`, which multiplies or divides `size` by
 * a constant; or PB_NO_INDEX. While the numerator is a whole number that the type holds, rounding
 * the quotient to the type never carries it across a whole number. */
static pb_index rounded_element(pb_index_pool *pool, const pb_node *rounding,
                                const pb_node *fraction, pb_index size, double constant,
                                pb_guard *premises) {
    const int64_t finest = 1 << 10; /* a finer constant, such as 0.1, leaves no room for a size */
    int64_t scale = 1;
    while (scale < finest && constant * (double)scale != floor(constant * (double)scale)) {
        scale *= 2;
    }
    double whole = constant * (double)scale;
    bool truncates = rounding->op == PB_CAST && pb_type_is(rounding->type, PB_INTEGER);
    if (!pb_type_is(fraction->type, PB_FLOAT) || whole != floor(whole) || whole < 1 ||
        whole > INT32_MAX || !pb_index_proves_nonnegative(pool, size) ||
        !(truncates || rounding->op == PB_FLOOR || rounding->op == PB_CEIL)) {
        return PB_NO_INDEX;
    }
    int64_t divisor = fraction->op == PB_DIV ? (int64_t)whole : scale;
    pb_index factors[] = {size,
                          pb_index_constant(pool, fraction->op == PB_DIV ? scale : (int64_t)whole)};
    pb_index numerator = pb_scalar_premised(pool, PB_MUL, fraction->type, factors, premises);
    if (!numerator) {
        return PB_NO_INDEX;
    }
    pb_index result = rounding->op == PB_CEIL
                          ? pb_index_ceiling_div(pool, numerator, divisor)
                          : pb_index_div(pool, numerator, pb_index_constant(pool, divisor));
    return pb_scalar_premised(pool, PB_CAST, rounding->type, &result, premises);
}

/* Exporters compute sizes as floor(h / 2.0) or ceil(h * 0.75). The fraction itself is no index, so
 * the rounding looks past it, at its operands. */
static const pb_index *rounded_fraction(pb_graph *graph, const pb_node *node, pb_guard *premises) {
    if (node->kind != PB_NODE_MAP) {
        return NULL;
    }
    const pb_node *fraction = pb_node_at(graph, node->inputs[0]);
    if (fraction->kind != PB_NODE_MAP || (fraction->op != PB_DIV && fraction->op != PB_MUL) ||
        !is_followed(graph, fraction->inputs[0]) || !is_followed(graph, fraction->inputs[1])) {
        return NULL;
    }
    bool swaps = fraction->op == PB_MUL && known_at(graph, fraction->inputs[0])->is_constant;
    const pb_index *sizes = indices_of(graph, fraction->inputs[swaps]);
    const void *constants = data_of(graph, fraction->inputs[!swaps]);
    inherit_premises(graph, fraction, premises);
    int64_t count = array_for(graph, node->inputs[0]).count;
    pb_index *elements = sizes && constants ? PB_NEW(graph->arena, pb_index, count) : NULL;
    for (int64_t i = 0; elements && i < count; i++) {
        double constant =
            pb_bits_to_real(fraction->type, pb_bits_load(fraction->type, constants, i));
        elements[i] = rounded_element(graph->indices, node, fraction, sizes[i], constant, premises);
        elements = elements[i] ? elements : NULL;
    }
    return elements;
}

/* A view, a concatenation or a gather only moves elements, and can move ids as well. */
static const pb_index *moved_elements(pb_graph *graph, pb_node node) {
    int32_t id_count = node.kind == PB_NODE_GATHER ? 1 : node.input_count;
    int64_t fill = pb_bits_to_integer(node.type, node.fill);
    bool is_known =
        !pb_node_has_symbols(graph, &node) && pb_bits_from_integer(node.type, fill) == node.fill;
    for (int32_t i = id_count; i < node.input_count; i++) {
        is_known &= known_at(graph, node.inputs[i])->is_constant;
    }
    node.type = id_type;
    node.fill = (pb_bits)pb_index_constant(graph->indices, fill);
    return is_known ? compute(graph, &node, id_count) : NULL;
}

static const pb_index *symbolic_elements(pb_graph *graph, const pb_node *node, pb_guard *premises) {
    for (int32_t i = 0; i < node->input_count; i++) {
        if (!is_followed(graph, node->inputs[i])) {
            return rounded_fraction(graph, node, premises);
        }
    }
    const pb_index **inputs = PB_NEW(graph->arena, const pb_index *, node->input_count);
    for (int32_t i = 0; i < node->input_count; i++) {
        inputs[i] = indices_of(graph, node->inputs[i]);
        if (!inputs[i]) {
            return NULL;
        }
    }
    inherit_premises(graph, node, premises);
    bool moves =
        node->kind == PB_NODE_VIEW || node->kind == PB_NODE_CONCAT || node->kind == PB_NODE_GATHER;
    return moves ? moved_elements(graph, *node)
                 : pb_compute_symbolic(graph, node, inputs, premises);
}

static void compute_symbolic(pb_graph *graph, pb_value value) {
    const pb_node *node = pb_node_at(graph, value);
    known_value *known = known_at(graph, value);
    known->indices = symbolic_elements(graph, node, &known->premises);
    if (!known->indices) {
        return;
    }

    /* The fixed entries of a symbolic shape are constants again. */
    pb_array array = array_for(graph, value);
    void *elements = pb_allocate(graph->arena, (size_t)array.count, pb_type_size(node->type));
    known->is_constant = true;
    for (int64_t i = 0; known->is_constant && i < array.count; i++) {
        int64_t number = 0;
        known->is_constant = pb_index_is_constant(graph->indices, known->indices[i], &number);
        pb_bits_store(node->type, elements, i, pb_bits_from_integer(node->type, number));
    }
    known->data = known->is_constant ? elements : NULL;
    known->premises.count = known->is_constant ? 0 : known->premises.count;
}

static void classify(pb_graph *graph, pb_value value) {
    const pb_node *node = pb_node_at(graph, value);
    known_value *known = known_at(graph, value);
    if (node->kind == PB_NODE_LITERAL || node->kind == PB_NODE_WEIGHT) {
        *known = (known_value){true, node->data ? node->data : ""};
        return;
    }
    if (!pb_node_computes(node) || !pb_shape_is_static(graph->indices, &node->shape)) {
        return;
    }
    bool is_constant = true;
    for (int32_t i = 0; i < node->input_count; i++) {
        is_constant &= known_at(graph, node->inputs[i])->is_constant;
    }
    known->is_constant = is_constant && !pb_node_has_symbols(graph, node);
    if (!known->is_constant && is_small(graph, value)) {
        compute_symbolic(graph, value);
    }
}

static void classify_up_to(pb_graph *graph, pb_value value) {
    if (!graph->known) {
        struct pb_known_values *known = PB_NEW(graph->arena, struct pb_known_values, 1);
        known->scratch = pb_inner_arena(graph->arena);
        graph->known = known;
    }
    while (graph->known->values.count <= value) {
        PB_PUSH(graph->arena, graph->known->values, (known_value){0});
        classify(graph, graph->known->values.count - 1);
    }
}

/* The caller builds the answer into the graph, and with it the weights that it came from. */
static void rely_on(pb_graph *graph, pb_value root) {
    pb_value_vector *pending = &graph->known->pending;
    pending->count = 0;
    PB_PUSH(graph->arena, *pending, root);
    while (pending->count > 0) {
        pb_value value = pending->items[--pending->count];
        const pb_node *node = pb_node_at(graph, value);
        if (known_at(graph, value)->is_relied_on) {
            continue;
        }
        known_at(graph, value)->is_relied_on = true;
        if (node->kind == PB_NODE_WEIGHT) {
            pb_note_folded(graph, node->name, value);
        }
        for (int32_t i = 0; i < node->input_count; i++) {
            PB_PUSH(graph->arena, *pending, node->inputs[i]);
        }
    }
}

const void *pb_known_data(pb_graph *graph, pb_value value) {
    classify_up_to(graph, value);
    const void *data = data_of(graph, value);
    if (data) {
        rely_on(graph, value);
    }
    return data;
}

const double *pb_known_reals(pb_graph *graph, pb_value value) {
    if (!pb_known_data(graph, value)) {
        return NULL;
    }
    pb_array array = array_for(graph, value);
    double *reals = PB_NEW(graph->arena, double, array.count);
    for (int64_t i = 0; i < array.count; i++) {
        reals[i] = pb_bits_to_real(array.type, pb_bits_load(array.type, array.data, i));
    }
    return reals;
}

const pb_index *pb_known_indices(pb_graph *graph, pb_value value) {
    classify_up_to(graph, value);
    bool is_float = pb_type_is(pb_node_at(graph, value)->type, PB_FLOAT);
    const pb_index *indices = is_float ? NULL : indices_of(graph, value);
    if (!indices) {
        return NULL;
    }
    rely_on(graph, value);
    pb_guard premises = known_at(graph, value)->premises;
    for (int32_t i = 0; i < premises.count; i++) {
        pb_assume(graph, premises.conditions[i],
                  "a size is too large for the type that the model computes it in: give the "
                  "dimension a maximum that allows it");
    }
    return indices;
}

const pb_index *pb_proved_indices(pb_graph *graph, pb_value value) {
    classify_up_to(graph, value);
    return known_at(graph, value)->premises.count == 0 ? pb_known_indices(graph, value) : NULL;
}
