#include "graph/fourier.h"

#include <math.h>
#include <string.h>

#include "graph/shorthand.h"
#include "graph/type_check.h"

const char *const pb_fourier_form_names[] = {[PB_FOURIER_FORWARD] = "forward",
                                             [PB_FOURIER_INVERSE] = "inverse",
                                             [PB_FOURIER_FROM_REAL] = "from_real",
                                             [PB_FOURIER_TO_REAL] = "to_real"};

/* ---- Nodes ---- */

pb_index pb_fourier_bins(pb_index_pool *indices, pb_index length) {
    return pb_index_plus(indices, pb_index_div(indices, length, pb_index_constant(indices, 2)), 1);
}

pb_index pb_fourier_results(pb_index_pool *indices, pb_fourier_form form, pb_index length) {
    return form == PB_FOURIER_FROM_REAL ? pb_fourier_bins(indices, length) : length;
}

pb_complex pb_fourier_operand(const pb_node *node) {
    return (pb_complex){node->inputs[0], node->input_count > 1 ? node->inputs[1] : PB_NONE};
}

pb_index pb_fourier_length(const pb_graph *graph, const pb_node *node) {
    const pb_tuple *shape = &pb_node_at(graph, node->inputs[0])->shape;
    return node->form == PB_FOURIER_TO_REAL ? node->expression : shape->at[shape->rank - 1];
}

pb_value pb_fourier_earlier_part(const pb_graph *graph, pb_value value) {
    const pb_node *node = pb_node_at(graph, value);
    for (pb_value earlier = value - 1; earlier > node->inputs[0]; earlier--) {
        const pb_node *other = pb_node_at(graph, earlier);
        if (other->kind == PB_NODE_FOURIER && other->form == node->form &&
            other->block == node->block && other->position != node->position &&
            pb_tuple_equal(&other->shape, &node->shape) &&
            memcmp(other->inputs, node->inputs, (size_t)node->input_count * sizeof value) == 0) {
            return earlier;
        }
    }
    return PB_NONE;
}

void pb_complete_fourier(const pb_graph *graph, pb_node *node) {
    const pb_node *real = pb_tensor_node(graph, node->inputs[0]);
    const pb_node *imaginary = pb_tensor_node(graph, node->inputs[node->input_count - 1]);
    const char *given = pb_value_format(graph, node->inputs[0]);
    PB_REQUIRE(graph, (real->type == PB_F32 || real->type == PB_F64) && real->shape.rank > 0,
               "fourier takes f32 or f64 with at least one axis, not %s", given);
    PB_REQUIRE(graph,
               imaginary->type == real->type && pb_tuple_equal(&imaginary->shape, &real->shape),
               "fourier needs parts of one type and shape, but got %s and %s", given,
               pb_value_format(graph, node->inputs[node->input_count - 1]));
    pb_index count = node->shape.rank > 0 ? node->shape.at[node->shape.rank - 1] : PB_NO_INDEX;
    node->type = real->type;
    node->shape = real->shape;
    pb_index *last = &node->shape.at[node->shape.rank - 1];
    pb_index length = pb_fourier_length(graph, node);
    PB_REQUIRE(graph, pb_index_at(graph->indices, length)->high > 0,
               "a transform's length must be positive");
    pb_index bins = pb_fourier_bins(graph->indices, length);
    PB_REQUIRE(graph, node->form != PB_FOURIER_TO_REAL || *last == bins,
               "a real signal of length %s needs %s bins, but got %s", index_text(graph, length),
               index_text(graph, bins), given);
    pb_index results = pb_fourier_results(graph->indices, node->form, length);
    *last = count ? count : results;
    PB_REQUIRE(graph,
               *last == results || (pb_shape_is_static(graph->indices, &TUPLE(count, length)) &&
                                    pb_index_at(graph->indices, count)->low > 0 &&
                                    pb_index_proves_less(graph->indices, count, results)),
               "a transform cannot keep the first %s of its %s results", index_text(graph, *last),
               index_text(graph, results));
}

pb_complex pb_node_fourier(pb_graph *graph, pb_fourier_form form, pb_complex z, pb_index length) {
    return pb_node_fourier_start(graph, form, z, length, PB_NO_INDEX);
}

pb_complex pb_node_fourier_start(pb_graph *graph, pb_fourier_form form, pb_complex z,
                                 pb_index length, pb_index count) {
    const pb_node *real = pb_tensor_node(graph, z.real);
    pb_value parts[] = {z.real, z.imaginary};
    if (form != PB_FOURIER_FROM_REAL && z.imaginary == PB_NONE) {
        parts[1] = filled(graph, real->type, real->shape, 0);
    }
    pb_node node = {.kind = PB_NODE_FOURIER,
                    .shape = {count ? 1 : 0, {count}},
                    .input_count = form == PB_FOURIER_FROM_REAL ? 1 : 2,
                    .inputs = parts,
                    .expression = form == PB_FOURIER_TO_REAL ? length : PB_NO_INDEX,
                    .form = form};
    pb_complex result = {pb_node_add(graph, &node)};
    node.position = 1;
    result.imaginary = form == PB_FOURIER_TO_REAL ? PB_NONE : pb_node_add(graph, &node);
    return result;
}

/* ---- The interpreter's transform ---- */

pb_complex_number pb_root_of_unity(int64_t turns, int64_t period) {
    turns = (turns % period + period) % period;
    int64_t quarters = (8 * turns + period) / (2 * period); /* the nearest */
    double angle = M_PI / 2 * (double)(4 * turns - quarters * period) / (double)period;
    pb_complex_number root = {cos(angle), sin(angle)};
    for (; quarters > 0; quarters--) {
        root = (pb_complex_number){-root.imaginary, root.real};
    }
    return root;
}

typedef struct reference {
    int64_t length;
    const pb_complex_number *roots; /* each power of the first, for the whole length */
    pb_complex_number *spare;
} reference;

/* Transforms every `step`th element of x into y. It is Cooley and Tukey's recursion on the least
 * factor, so a prime length takes quadratic time. */
static void transform(const reference *state, const pb_complex_number *x, int64_t step,
                      pb_complex_number *y) {
    int64_t length = state->length / step;
    if (length == 1) {
        y[0] = x[0];
        return;
    }
    int64_t factor = 2;
    while (length % factor != 0) {
        factor++;
    }
    int64_t rest = length / factor;
    for (int64_t j = 0; j < factor; j++) {
        transform(state, x + j * step, step * factor, y + j * rest);
    }
    for (int64_t k = 0; k < length; k++) {
        pb_complex_number sum = y[k % rest];
        for (int64_t j = 1; j < factor; j++) {
            pb_complex_number term = y[j * rest + k % rest];
            pb_complex_number root = state->roots[j * k % length * step];
            sum.real += term.real * root.real - term.imaginary * root.imaginary;
            sum.imaginary += term.real * root.imaginary + term.imaginary * root.real;
        }
        state->spare[k] = sum;
    }
    memcpy(y, state->spare, (size_t)length * sizeof *y);
}

static double element_of(const pb_array *array, int64_t position) {
    return pb_bits_to_real(array->type, pb_bits_load(array->type, array->data, position));
}

/* Of a real signal's spectrum, the first and the middle element are their own conjugates. */
static bool is_real_bin(int64_t bin, int64_t length) {
    return 2 * bin % length == 0;
}

static void read_row(const pb_computation *work, int64_t row, int64_t length,
                     pb_complex_number *x) {
    const pb_array *parts = work->inputs;
    int64_t given = parts[0].shape[parts[0].rank - 1];
    pb_fourier_form form = work->node->form;
    for (int64_t j = 0; j < given; j++) {
        bool is_real =
            form == PB_FOURIER_FROM_REAL || (form == PB_FOURIER_TO_REAL && is_real_bin(j, length));
        x[j] = (pb_complex_number){element_of(&parts[0], row * given + j),
                                   is_real ? 0 : element_of(&parts[1], row * given + j)};
    }
    for (int64_t j = given; j < length; j++) {
        x[j] = (pb_complex_number){x[length - j].real, -x[length - j].imaginary};
    }
}

void pb_compute_fourier(const pb_computation *work) {
    const pb_array *result = &work->result;
    pb_fourier_form form = work->node->form;
    int64_t outputs = result->shape[result->rank - 1];
    int64_t length =
        form == PB_FOURIER_TO_REAL
            ? pb_index_evaluate(work->pool, work->node->expression, work->symbols, NULL)
            : work->inputs[0].shape[result->rank - 1];
    pb_complex_number *roots = PB_NEW(work->scratch, pb_complex_number, length);
    pb_complex_number *x = PB_NEW(work->scratch, pb_complex_number, length + 1);
    pb_complex_number *y = PB_NEW(work->scratch, pb_complex_number, length + 1);
    reference state = {length, roots, PB_NEW(work->scratch, pb_complex_number, length)};
    for (int64_t j = 0; j < length; j++) {
        roots[j] = pb_root_of_unity(pb_fourier_sign(form) * j, length);
    }
    for (int64_t row = 0; row * outputs < result->count; row++) {
        if (length > 0) {
            read_row(work, row, length, x);
            transform(&state, x, 1, y);
        }
        for (int64_t k = 0; k < outputs; k++) {
            bool is_real = form == PB_FOURIER_FROM_REAL && (k == 0 || is_real_bin(k, length));
            double part = work->node->position == 0 ? y[k].real : is_real ? 0 : y[k].imaginary;
            pb_bits_store(result->type, work->elements, row * outputs + k,
                          pb_bits_from_real(result->type, part));
        }
    }
}
