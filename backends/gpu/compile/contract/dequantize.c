#include "gpu/compile/contract/dequantize.h"

#include "gpu/compile/machine.h"
#include "layout/dequantize.h"

enum {
    UNIT_BITS = 16,
    CODE_BIAS = 1024, /* an f16 from here to twice as much holds a whole number in its low bits */
};

bool pb_gpu_read_codes(pb_schedule *schedule, pb_gpu_matrix *matrix) {
    if (matrix->of.kind != PB_MATRIX_DEQUANTIZED || !pb_gpu_of(schedule)->copies_asynchronously ||
        matrix->type != PB_F16 || matrix->of.operand->dequantization.offsets) {
        return false;
    }
    *matrix = (pb_gpu_matrix){matrix->of,
                              PB_F16,
                              PB_GPU_COPIED,
                              .along_sum = true,
                              .lanes = PB_GPU_RUN,
                              .is_runs = true,
                              .is_packed = true,
                              .is_early = true,
                              .codes = &matrix->of.operand->dequantization};
    return true;
}

int64_t pb_gpu_warp_depth(const pb_gpu_matrix *matrix) {
    return (int64_t)PB_GPU_FRAGMENT *
           (matrix->codes ? UNIT_BITS / matrix->codes->format->stored_bits : 1);
}

/* As [strip][warp depth][column][unit]. */
static pb_value pack_codes(pb_graph *graph, const pb_gpu_matrix *matrix, pb_index strips) {
    pb_index_pool *indices = graph->indices;
    int32_t depth = (int32_t)pb_gpu_warp_depth(matrix);
    pb_value codes = matrix->codes->codes;
    pb_index side = pb_index_constant(indices, PB_GPU_FRAGMENT);
    pb_tuple shape = {4,
                      {strips,
                       pb_index_ceiling_div(indices, pb_node_at(graph, codes)->shape.at[0], depth),
                       side, side}};
    pb_tuple at = pb_shape_coordinates(indices, &shape);
    pb_index column = pb_index_add(indices, pb_index_mul(indices, at.at[0], side), at.at[2]);
    pb_index first = pb_index_add(indices, pb_index_times(indices, at.at[1], depth), at.at[3]);
    pb_value fields[UNIT_BITS];
    for (int32_t i = 0; i < depth / PB_GPU_FRAGMENT; i++) {
        fields[i] =
            pb_matrix_view(graph, codes, &shape,
                           pb_index_plus(indices, first, (int64_t)i * PB_GPU_FRAGMENT), column);
    }
    return pb_pack_fields(graph, fields, depth / PB_GPU_FRAGMENT, PB_U16);
}

/* As [strip][group][column]. */
static pb_value pack_groups(pb_graph *graph, const pb_dequantization *dequantization,
                            pb_index strips) {
    pb_index_pool *indices = graph->indices;
    const pb_tuple *groups = &pb_node_at(graph, dequantization->zeros)->shape;
    pb_value bias = pb_node_splat(graph, PB_F32, groups, pb_bits_from_real(PB_F32, CODE_BIAS));
    pb_value fields[] = {dequantization->scales,
                         pb_node_map(graph, PB_ADD, dequantization->zeros, bias, PB_NONE)};
    pb_tuple shape = {3, {strips, groups->at[0], pb_index_constant(indices, PB_GPU_FRAGMENT)}};
    pb_tuple at = pb_shape_coordinates(indices, &shape);
    pb_index column =
        pb_index_add(indices, pb_index_times(indices, at.at[0], PB_GPU_FRAGMENT), at.at[2]);
    for (int32_t i = 0; i < PB_COUNT(fields); i++) {
        pb_value bits = pb_node_bitcast(graph, pb_node_cast(graph, fields[i], PB_F16), PB_U16);
        fields[i] = pb_matrix_view(graph, bits, &shape, at.at[1], column);
    }
    return pb_pack_fields(graph, fields, PB_COUNT(fields), PB_U32);
}

void pb_gpu_pack_codes(pb_schedule *schedule, const pb_gpu_matrix *matrix, pb_operand *operand) {
    pb_graph *graph = schedule->graph;
    const pb_node *codes = pb_node_at(graph, matrix->codes->codes);
    pb_index strips = pb_index_ceiling_div(schedule->indices, codes->shape.at[1], PB_GPU_FRAGMENT);
    graph->origin = codes->origin;
    operand->packed = pb_storage_constant(schedule, pack_codes(graph, matrix, strips), PB_U16);
    operand->packed_scales =
        pb_storage_constant(schedule, pack_groups(graph, matrix->codes, strips), PB_U32);
}

void pb_gpu_write_codes(pb_kernel *kernel, const pb_gpu_matrix *matrix) {
    const pb_tuple *shape = &pb_node_at(kernel->schedule->graph, matrix->codes->codes)->shape;
    pb_kernel_size(kernel, "STRIPS",
                   pb_index_ceiling_div(kernel->indices, shape->at[1], PB_GPU_FRAGMENT));
    pb_kernel_size(kernel, "CODED_DEPTH", shape->at[0]);
    pb_kernel_reach(kernel, pb_shape_size(kernel->indices, shape));
    pb_kernel_pointer(kernel, "codes", matrix->of.operand->packed, PB_READS);
    pb_kernel_pointer(kernel, "groups", matrix->of.operand->packed_scales, PB_READS);
    pb_kernel_constant(kernel, "GROUP_DEPTH", matrix->codes->group);
    pb_kernel_define(kernel, "RIGHT", "coded");
}
