#include "passes/quantized_matrix.h"

#include "graph/shorthand.h"
#include "passes/quantized.h"

enum {
    MOST_FIXED_NODES = 512,       /* behind the weights, counting each use */
    SHORTEST_GROUP_OF_SCALES = 8, /* that are quantised in their turn */
};

static bool is_fixed(const pb_graph *graph, pb_value value) {
    pb_value pending[MOST_FIXED_NODES] = {value};
    for (int32_t count = 1, next = 0; next < count; next++) {
        const pb_node *node = pb_node_at(graph, pending[next]);
        bool is_leaf = node->kind == PB_NODE_WEIGHT || node->kind == PB_NODE_LITERAL;
        if (!(is_leaf || pb_node_computes(node)) || pb_node_has_symbols(graph, node) ||
            count + node->input_count > MOST_FIXED_NODES) {
            return false;
        }
        for (int32_t i = 0; i < node->input_count; i++) {
            pending[count++] = node->inputs[i];
        }
    }
    return true;
}

/* ---- One matrix ---- */

/* Whether a [depth, columns] value is the same within each `group` of the depth. */
static bool is_grouped(pb_graph *graph, pb_value value, int64_t group) {
    pb_tuple shape = shape_of(graph, value);
    pb_tuple split = TUPLE(pb_index_ceiling_div(graph->indices, shape.at[0], group),
                           fixed(graph, group), shape.at[1]);
    return pb_index_at(graph->indices, shape.at[0])->divisor % group == 0 &&
           !has_axis(pb_varying_axes(graph, reshape(graph, value, split)), 1);
}

/* The first of each group, as f32. A splat stays one. */
static pb_value one_a_group(pb_graph *graph, pb_value value, int64_t group) {
    pb_tuple shape = shape_of(graph, value);
    shape.at[0] = pb_index_ceiling_div(graph->indices, shape.at[0], group);
    pb_bits bits;
    if (pb_node_is_splat(graph, value, &bits)) {
        return filled(graph, PB_F32, shape, pb_bits_to_real(type_of(graph, value), bits));
    }
    pb_tuple at = coordinates(graph, shape);
    at.at[0] = pb_index_times(graph->indices, at.at[0], group);
    return cast(graph, view(graph, value, shape, at), PB_F32);
}

/* The 16-bit float that it was widened from, or else f32. */
static pb_type narrowest_type(pb_graph *graph, pb_value value) {
    for (pb_viewed_map top;
         (top = pb_map_under(graph, value)).op == PB_CAST && type_of(graph, value) == PB_F32;) {
        value = top.operands[0];
    }
    return pb_type_widened(type_of(graph, value)) == PB_F32 ? type_of(graph, value) : PB_F32;
}

static bool find_groups(pb_graph *graph, pb_value matrix, int64_t shortest_group,
                        pb_dequantization *found) {
    pb_viewed_map top = pb_map_under(graph, pb_under_casts(graph, matrix));
    pb_value offsets = top.op == PB_ADD ? top.operands[1] : PB_NONE;
    pb_quantized number;
    if (!pb_as_quantized(graph, offsets ? top.operands[0] : matrix, &number) ||
        number.format->class == PB_FLOAT || !number.scale) {
        return false;
    }
    int32_t group = PB_LONGEST_GROUP;
    while (group >= shortest_group &&
           !(is_grouped(graph, number.scale, group) && is_grouped(graph, number.zero, group) &&
             (!offsets || is_grouped(graph, offsets, group)))) {
        group /= 2;
    }
    if (group < shortest_group) {
        return false;
    }
    pb_quantized biased = pb_bias_codes(graph, number);
    pb_type type = narrowest_type(graph, number.scale);
    *found = (pb_dequantization){
        .format = number.format,
        .codes = cast(graph, biased.codes, PB_U8),
        .zeros = one_a_group(graph, biased.zero, group),
        .scales = one_a_group(graph, number.scale, group),
        .offsets = offsets ? one_a_group(graph, offsets, group) : PB_NONE,
        .group = group,
        .scale_type = !offsets || narrowest_type(graph, offsets) == type ? type : PB_F32,
    };
    return true;
}

static const pb_dequantization *find_coded(pb_graph *graph, pb_value scales) {
    pb_dequantization found;
    return scales && find_groups(graph, scales, SHORTEST_GROUP_OF_SCALES, &found)
               ? pb_duplicate(graph->arena, &found, 1, sizeof found)
               : NULL;
}

/* The first `sums` axes of the weights are the depth. */
static bool find_matrix(pb_graph *graph, pb_value weights, int32_t sums, pb_dequantization *found) {
    pb_tuple shape = shape_of(graph, weights);
    if (pb_type_widened(type_of(graph, weights)) != PB_F32 || pb_value_size(graph, weights) == 0 ||
        !is_fixed(graph, weights)) {
        return false;
    }
    shape = TUPLE(volume(graph, part(shape, 0, sums)), volume(graph, rest(shape, sums)));
    if (!find_groups(graph, reshape(graph, weights, shape), PB_SHORTEST_GROUP, found)) {
        return false;
    }
    found->coded_scales = find_coded(graph, found->scales);
    found->coded_offsets = find_coded(graph, found->offsets);
    return true;
}

/* ---- Several, side by side ---- */

static bool are_alike_or_absent(const pb_dequantization *a, const pb_dequantization *b) {
    return a && b ? pb_are_quantized_alike(a, b) : a == b;
}

bool pb_are_quantized_alike(const pb_dequantization *a, const pb_dequantization *b) {
    return a->format->bits == b->format->bits && a->group == b->group &&
           !a->offsets == !b->offsets && are_alike_or_absent(a->coded_scales, b->coded_scales) &&
           are_alike_or_absent(a->coded_offsets, b->coded_offsets);
}

static pb_value side_by_side(pb_graph *graph, pb_value a, pb_value b) {
    pb_value both = pb_node_concat(graph, (pb_value[]){a, b}, 2, 1);
    pb_bits bits[2];
    bool is_splat = pb_node_is_splat(graph, a, &bits[0]) && pb_node_is_splat(graph, b, &bits[1]) &&
                    bits[0] == bits[1];
    return is_splat
               ? pb_node_splat(graph, type_of(graph, a), &pb_node_at(graph, both)->shape, *bits)
               : both;
}

const pb_dequantization *pb_join_quantized(pb_graph *graph, const pb_dequantization *a,
                                           const pb_dequantization *b) {
    if (!a || !b) {
        return NULL;
    }
    pb_dequantization *both = pb_duplicate(graph->arena, a, 1, sizeof *a);
    both->codes = side_by_side(graph, a->codes, b->codes);
    both->zeros = side_by_side(graph, a->zeros, b->zeros);
    both->scales = side_by_side(graph, a->scales, b->scales);
    both->offsets = a->offsets ? side_by_side(graph, a->offsets, b->offsets) : PB_NONE;
    both->scale_type = a->scale_type == b->scale_type ? a->scale_type : PB_F32;
    both->coded_scales = pb_join_quantized(graph, a->coded_scales, b->coded_scales);
    both->coded_offsets = pb_join_quantized(graph, a->coded_offsets, b->coded_offsets);
    return both;
}

static pb_value interleaved(pb_graph *graph, pb_value matrix, int64_t parts) {
    if (!matrix || pb_node_is_splat(graph, matrix, &(pb_bits){0})) {
        return matrix;
    }
    pb_tuple shape = shape_of(graph, matrix);
    pb_index count = fixed(graph, parts);
    pb_tuple cut = TUPLE(shape.at[0], count, pb_index_div(graph->indices, shape.at[1], count));
    pb_value turned =
        pb_node_transpose(graph, reshape(graph, matrix, cut), (const int32_t[]){0, 2, 1});
    return reshape(graph, turned, shape);
}

const pb_dequantization *pb_interleave_quantized(pb_graph *graph, const pb_dequantization *matrix,
                                                 int64_t parts) {
    if (!matrix) {
        return NULL;
    }
    pb_dequantization *made = pb_duplicate(graph->arena, matrix, 1, sizeof *matrix);
    made->codes = interleaved(graph, matrix->codes, parts);
    made->zeros = interleaved(graph, matrix->zeros, parts);
    made->scales = interleaved(graph, matrix->scales, parts);
    made->offsets = interleaved(graph, matrix->offsets, parts);
    made->coded_scales = pb_interleave_quantized(graph, matrix->coded_scales, parts);
    made->coded_offsets = pb_interleave_quantized(graph, matrix->coded_offsets, parts);
    return made;
}

/* Merged projections are a concatenation. */
static bool find_operand(pb_graph *graph, const pb_node *contraction, pb_dequantization *found) {
    pb_contraction axes = contraction->contraction;
    const pb_node *right = pb_node_at(graph, contraction->inputs[1]);
    bool is_merged = right->kind == PB_NODE_CONCAT && axes.columns == 1 && right->axis == axes.sums;
    const pb_value *pieces = is_merged ? right->inputs : &contraction->inputs[1];
    if (axes.batch > 0 || axes.format || !find_matrix(graph, pieces[0], axes.sums, found)) {
        return false;
    }
    for (int32_t i = 1; is_merged && i < right->input_count; i++) {
        pb_dequantization piece;
        if (!find_matrix(graph, pieces[i], axes.sums, &piece) ||
            !pb_are_quantized_alike(found, &piece)) {
            return false;
        }
        *found = *pb_join_quantized(graph, found, &piece);
    }
    return true;
}

bool pb_find_dequantization(pb_graph *graph, const pb_node *reader, pb_dequantization *found) {
    if (reader->kind == PB_NODE_CONTRACT) {
        return find_operand(graph, reader, found);
    }
    return reader->kind == PB_NODE_GATHER && reader->input_count == 2 &&
           rank_of(graph, reader->inputs[0]) == 2 && is_fixed(graph, reader->inputs[0]) &&
           find_matrix(graph, pb_node_transpose(graph, reader->inputs[0], (const int32_t[]){1, 0}),
                       1, found);
}
