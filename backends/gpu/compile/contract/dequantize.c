#include "gpu/compile/contract/dequantize.h"

#include "gpu/compile/machine.h"

bool pb_gpu_read_codes(pb_schedule *schedule, pb_gpu_matrix *matrix) {
    if (matrix->of.kind != PB_MATRIX_DEQUANTIZED || !pb_gpu_of(schedule)->copies_asynchronously) {
        return false;
    }
    const pb_dequantization *codes = &matrix->of.operand->dequantization;
    *matrix =
        (pb_gpu_matrix){matrix->of,          matrix->type,
                        PB_GPU_COPIED,       .along_sum = true,
                        .lanes = PB_GPU_RUN, .is_runs = true,
                        .is_packed = true,   .is_early = true,
                        .codes = codes,      .strips = pb_strip_layout_of(schedule->graph, codes)};
    return true;
}

int64_t pb_gpu_warp_depth(const pb_gpu_matrix *matrix) {
    return matrix->codes ? matrix->strips.step_depth : PB_GPU_FRAGMENT;
}

/* A pair takes a shift, a mask, a sum and a product, and a shift and a mask for its high bits. */
double pb_gpu_dequantizing_instructions(const pb_gpu_matrix *matrix) {
    return !matrix->codes ? 0 : matrix->strips.high_bits ? 3.5 : 2.5;
}

/* Lowering the operand has packed it already. */
void pb_gpu_write_codes(pb_kernel *kernel, const pb_gpu_matrix *matrix) {
    pb_schedule *schedule = kernel->schedule;
    const pb_dequantization *codes = matrix->codes;
    const pb_tuple *shape = &pb_node_at(schedule->graph, codes->codes)->shape;
    pb_kernel_size(kernel, "STRIPS", pb_index_ceiling_div(kernel->indices, shape->at[1], PB_STRIP));
    pb_kernel_size(kernel, "CODED_DEPTH", shape->at[0]);
    pb_kernel_reach(kernel, pb_shape_size(kernel->indices, shape));
    pb_kernel_pointer(kernel, "low_plane", pb_strip_low_plane(schedule, codes), PB_READS);
    if (matrix->strips.high_bits > 0) {
        pb_kernel_pointer(kernel, "high_plane", pb_strip_high_plane(schedule, codes), PB_READS);
    }
    pb_kernel_pointer(kernel, "groups", pb_strip_groups(schedule, codes, matrix->type), PB_READS);
    pb_kernel_constant(kernel, "LOW_BITS", matrix->strips.low_bits);
    pb_kernel_constant(kernel, "HIGH_BITS", matrix->strips.high_bits);
    pb_kernel_constant(kernel, "GROUP_DEPTH", codes->group);
    pb_kernel_constant(kernel, "HAS_ZEROS", matrix->strips.has_zeros);
    pb_kernel_constant(kernel, "HAS_OFFSETS", codes->offsets != PB_NONE);
    pb_kernel_constant(kernel, "ZERO", (int64_t)matrix->strips.zero);
    pb_kernel_define(kernel, "RIGHT", "coded");
}
