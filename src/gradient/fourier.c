/* A transform is linear, and its adjoint is the transform the other way. */
#include "gradient/rules.h"

#include "graph/fourier.h"
#include "ops/tensor.h"

static bool is_zeros(const pb_graph *graph, pb_value value) {
    pb_bits bits;
    return pb_node_is_splat(graph, value, &bits) && bits == 0;
}

/* Every bin of a real signal's spectrum stands for its mirror image too, but for the first and the
 * middle one. This multiplies those that do by `factor`. */
static pb_value weigh_mirrored(pb_graph *graph, pb_value spectrum, pb_index length, double factor) {
    pb_index_pool *pool = graph->indices;
    pb_tuple bins = rest(shape_of(graph, spectrum), rank_of(graph, spectrum) - 1);
    pb_index bin = coordinates(graph, bins).at[0];
    pb_index to_middle = pb_index_sub(pool, length, pb_index_times(pool, bin, 2));
    pb_value is_single = is_zero(graph, indexed(graph, bins, pb_index_min(pool, bin, to_middle)));
    return multiply(
        graph, spectrum,
        choose(graph, is_single, number(graph, spectrum, 1), number(graph, spectrum, factor)));
}

/* The two parts of a transform pull back one after the other. If `total` ends in what the other
 * part gave, this gives that transform with the new gradient in its empty place, so that one does
 * for both. Otherwise it gives PB_NONE. */
static pb_value merge(pb_graph *graph, pb_value total, pb_value term, int32_t part) {
    const pb_node *node = pb_node_at(graph, total);
    const pb_node *added = pb_node_at(graph, term);
    if (pb_node_is_map(node, PB_ADD) && pb_node_at(graph, node->inputs[1])->kind == added->kind) {
        pb_value merged = merge(graph, node->inputs[1], term, part);
        return merged ? add(graph, node->inputs[0], merged) : PB_NONE;
    }
    if (node->kind != added->kind || node->form != added->form ||
        node->position != added->position ||
        !pb_tuple_equal(&pb_node_at(graph, node->inputs[0])->shape,
                        &pb_node_at(graph, added->inputs[0])->shape) ||
        !is_zeros(graph, node->inputs[part])) {
        return PB_NONE;
    }
    pb_value parts[] = {node->inputs[0], node->inputs[1]};
    parts[part] = added->inputs[part];
    pb_node both_parts = *added;
    both_parts.inputs = parts;
    return pb_node_add(graph, &both_parts);
}

pb_value pb_pull_back_fourier(const pb_backward_step *step, int32_t input, pb_value total) {
    static const pb_fourier_form adjoints[] = {[PB_FOURIER_FORWARD] = PB_FOURIER_INVERSE,
                                               [PB_FOURIER_INVERSE] = PB_FOURIER_FORWARD,
                                               [PB_FOURIER_FROM_REAL] = PB_FOURIER_TO_REAL,
                                               [PB_FOURIER_TO_REAL] = PB_FOURIER_FROM_REAL};
    pb_graph *graph = step->graph;
    const pb_node *node = step->node;
    pb_index length = pb_fourier_length(graph, node);
    pb_tuple whole = replaced(node->shape, node->shape.rank - 1,
                              pb_fourier_results(graph->indices, node->form, length));
    pb_value gradient = pb_padded_view(graph, step->gradient, whole, coordinates(graph, whole), 0);
    if (node->form == PB_FOURIER_FROM_REAL) {
        gradient = weigh_mirrored(graph, gradient, length, 0.5);
    }
    pb_value zeros = pb_or_zeros(graph, PB_NONE, gradient);
    pb_complex z =
        node->position == 0 ? (pb_complex){gradient, zeros} : (pb_complex){zeros, gradient};
    z = pb_node_fourier(graph, adjoints[node->form], z, length);
    pb_value term = input == 0 ? z.real : z.imaginary;
    if (node->form == PB_FOURIER_TO_REAL) {
        return pb_accumulate(graph, total, weigh_mirrored(graph, term, length, 2));
    }
    pb_value merged = total ? merge(graph, total, term, node->position) : PB_NONE;
    return merged ? merged : pb_accumulate(graph, total, term);
}
